"""Marks, detail and tiling: other decompositions of the same image."""

import cv2
import numpy as np
import pytest
import skimage.data

from caffe_intrinsic import Decomposer, Decomposition, IntrinsicError, decompose
from caffe_intrinsic.images.colour import decode_to_linear
from caffe_intrinsic.methods.tiling import estimate_seam_light

SHADOW, SUN, DARK_PATCH = np.s_[110:170, 20:380], np.s_[200:, :], np.s_[20:60, 280:360]


@pytest.fixture(scope="module")
def paving():
    """A textured albedo with a dark patch, and its photo under a long, soft, blue shadow."""
    fine_texture = np.exp(np.random.default_rng(0).normal(0, 0.15, (260, 400, 1)))
    albedo = (fine_texture * (0.5, 0.4, 0.3)).astype(np.float32)
    albedo[10:70, 270:370] *= 0.25
    light = np.ones_like(albedo)
    light[100:180] = 0.18, 0.22, 0.3
    return albedo, albedo * cv2.GaussianBlur(light, (0, 0), 2)


def draw_strokes(*lines, colour=(255, 0, 0)):
    marks = np.full((260, 400, 4), (*colour, 0), np.uint8)
    for start, end in lines:
        cv2.line(marks, start, end, (*colour, 255), 9, cv2.LINE_AA)
    return marks


DOTS = draw_strokes(((40, 140), (40, 140)), ((40, 220), (40, 220)))


@pytest.mark.parametrize("marks", [DOTS, draw_strokes(((40, 130), (60, 240)))])
def test_marks_remove_the_whole_shadow_and_nothing_else(paving, marks):
    truth, photo = paving
    result = Decomposition(photo, np.ones_like(photo)).with_marks(marks)
    error = np.abs(np.log(result.albedo / truth))
    assert error[SHADOW].mean() < 0.05  # pixel by pixel, so the texture has stayed
    assert error[SUN].mean() < 0.02 and error[DARK_PATCH].mean() < 0.05
    assert np.abs(np.log(result.albedo / truth).mean(1)).max() < 0.15  # no penumbra is left
    np.testing.assert_allclose(result.image, photo, rtol=1e-5)


@pytest.mark.parametrize("model", ["unet-large", "paper-shading", "retinex"])
def test_marks_work_with_any_model(paving, model):
    albedo = decompose(paving[1], model, marks=DOTS).albedo
    np.testing.assert_allclose(albedo[SHADOW].mean((0, 1)), albedo[SUN].mean((0, 1)), rtol=0.12)


def test_marks_correct_the_shadow_on_an_unmarked_material():
    truth = np.full((260, 400, 3), (0.5, 0.4, 0.3), np.float32)
    truth[:, 200:] = 0.1, 0.3, 0.1
    matte = np.zeros_like(truth)
    matte[90:190] = 1
    matte = cv2.GaussianBlur(matte, (0, 0), 2)
    residual = np.float32([0.75, 0.82, 1]) ** matte  # the model left this in the albedo
    wrong = Decomposition(truth * residual, 0.2**matte)
    error = np.abs(np.log(wrong.with_marks(DOTS).albedo / truth))
    assert error[100:180, 220:].mean() < 0.03  # 0.16 without the marks
    assert error[:, :190].max() < 0.08


def test_strokes_of_different_colours_are_not_joined(paving):
    decomposition = Decomposition(paving[1], np.ones_like(paving[1]))
    marks = DOTS.copy()
    marks[180:, :, 1] = 255
    for ineffective_marks in (marks, draw_strokes()):
        np.testing.assert_allclose(
            decomposition.with_marks(ineffective_marks).albedo, decomposition.albedo, rtol=0.05
        )


def test_a_image_that_is_not_strokes_is_refused(paving):
    noise = np.random.default_rng(0).integers(0, 256, DOTS.shape, np.uint8)
    for marks, message in ((DOTS[..., :3], "transparent"), (DOTS[1:], "400×259"), (noise, "32")):
        with pytest.raises(IntrinsicError, match=message):
            decompose(paving[1], "retinex", marks=marks)


def test_detail_moves_texture_to_the_albedo_but_not_the_shadow(paving):
    truth, photo = paving
    flat = np.full_like(photo, 0.4)
    errors = [
        np.log(Decomposition(flat, photo / flat).with_detail(detail).albedo / truth)[80:].std(
            (0, 1)
        )
        for detail in (0, 0.5, 1)
    ]
    np.testing.assert_allclose(np.mean(errors, 1), [0.15, 0.075, 0], atol=0.045)


def test_a_keep_stroke_moves_a_dark_thing_to_the_albedo(paving):
    truth, photo = paving
    flat = truth.copy()
    flat[10:70, 270:370] *= 4
    wrong = Decomposition(flat, photo / flat)
    result = wrong.with_marks(keep=draw_strokes(((300, 40), (310, 40))))
    np.testing.assert_allclose(result.albedo, truth, rtol=0.05)  # the shadow is still shading
    np.testing.assert_allclose(result.image, photo, rtol=1e-5)


def test_marks_and_keep_strokes_combine(paving):
    truth, photo = paving
    shading = np.ones_like(photo)
    shading[10:70, 270:370] = 0.25
    keep = draw_strokes(((300, 40), (310, 40)))[..., 3] > 0
    albedo = Decomposition(photo / shading, shading).with_marks(DOTS, keep).albedo
    assert np.abs(np.log(albedo / truth)).mean() < 0.03


def make_tiling_gravel():
    patch = decode_to_linear(skimage.data.gravel()[:100, :120, None].repeat(3, 2))
    return np.roll(np.pad(patch, [(0, 100), (0, 120), (0, 0)], "symmetric"), (35, 45), (0, 1))


def measure_seam_step(albedo):
    return max(abs(np.log(a[0].mean() / a[-1].mean())) for a in (albedo, albedo.swapaxes(0, 1)))


@pytest.mark.parametrize("model", ["unet-small", "retinex"])
@pytest.mark.parametrize("detail", [0, 1])
@pytest.mark.parametrize("pixels", [None, 16_000])
def test_the_albedo_tiles_under_light_that_does_not(model, detail, pixels):
    y, x = np.indices((200, 240), np.float32)[..., None] / 240
    texture = make_tiling_gravel()
    decomposer = Decomposer(model, pixels=pixels)
    for light in (2**-x, 1 - 0.8 * ((x - 0.3) ** 2 + (y - 0.5) ** 2)):
        scan = texture * light
        result = decomposer(scan, tileable=True, detail=detail)
        assert measure_seam_step(scan) > 0.3
        assert measure_seam_step(result.albedo) < measure_seam_step(texture) + 0.05
        np.testing.assert_allclose(result.image, scan, rtol=1e-5)


def test_a_joint_along_one_edge_is_not_taken_for_light():
    tile = np.full((200, 200, 3), 0.5, np.float32)
    tile[:, 0] = 0.05
    np.testing.assert_allclose(estimate_seam_light(tile, None), 1, atol=0.01)
