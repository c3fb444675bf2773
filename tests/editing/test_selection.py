import pickle

import cv2
import numpy as np
import pytest
import skimage.data

from caffe_intrinsic import Decomposition, IntrinsicError, decompose
from caffe_intrinsic.images.colour import decode_to_linear
from caffe_intrinsic.images.read import read_image, read_mask
from caffe_intrinsic.images.resize import resize_image

RED, ROSE, GREEN = (0.6, 0.1, 0.1), (0.6, 0.1, 0.17), (0.1, 0.5, 0.2)


def discs(*colours, zoom=1):
    """Discs in a row on grey, and their masks. Their lower halves keep a trace of a blue shadow."""
    albedo, masks = np.full((60 * zoom, 60 * zoom * len(colours), 3), 0.4, np.float32), []
    for number, colour in enumerate(colours):
        disc = np.zeros(albedo.shape[:2], np.uint8)
        cv2.circle(disc, ((30 + 60 * number) * zoom, 30 * zoom), 20 * zoom, 255, -1, cv2.LINE_AA)
        masks.append(disc / np.float32(255))
        albedo += masks[-1][..., None] * (np.float32(colour) - albedo)
    shading = np.ones_like(albedo)
    shading[35 * zoom :] = 0.1, 0.13, 0.18
    albedo[35 * zoom :] *= np.float32([0.7, 0.75, 0.85])
    return Decomposition(albedo, shading), masks


def compute_iou(weights, truth):
    return np.minimum(weights, truth).sum() / np.maximum(weights, truth).sum()


def test_a_click_takes_its_material_in_light_and_shadow():
    decomposition, (first, green, second) = discs(RED, GREEN, RED)
    assert compute_iou(decomposition.select((30, 20)), first + second) > 0.97
    assert compute_iou(decomposition.select((30, 45), connected=True), first) > 0.97
    assert (
        compute_iou(decomposition.select([(30, 20), (90, 20)], connected=True), first + green)
        > 0.97
    )


def test_tolerance_and_exclusion_tell_similar_materials_apart():
    decomposition, (red, rose) = discs(RED, ROSE)
    assert compute_iou(decomposition.select((30, 20), 0.4), red + rose) > 0.95
    assert compute_iou(decomposition.select((30, 20), 0.2), red) > 0.95
    assert compute_iou(decomposition.select((30, 20), 0.4, exclude=(90, 20)), red) > 0.95


def test_a_crease_is_filled_and_lettering_is_not():
    decomposition, (disc,) = discs(RED, zoom=3)
    decomposition.albedo[60:63, 70:110] = ROSE
    decomposition.albedo[80:84, 70:110] = GREEN
    weights = decomposition.select((90, 45))
    assert weights[60:63, 70:110].min() == 1
    assert weights[80:84, 72:108].max() == 0
    assert not weights[disc == 0].round().any()


def test_a_selection_covers_the_same_area_at_any_size():
    image = decode_to_linear(cv2.resize(skimage.data.coffee(), (1500, 1000)))
    selection = Decomposition(image, np.ones_like(image)).find_material((375, 700))
    preview = selection.upsample(resize_image(image, 600, 900))
    exported = resize_image(selection.upsample(image), 600, 900)
    assert 0.05 < preview.mean() < 0.6
    assert compute_iou(preview > 0.5, exported > 0.5) > 0.98


def test_a_click_on_a_transparent_pixel_is_skipped():
    opaque, (red, _) = discs(RED, GREEN)
    mask = np.indices(red.shape)[1] < 60
    decomposition = Decomposition(opaque.albedo, opaque.shading, mask)
    assert compute_iou(decomposition.select([(90, 20), (30, 20)], exclude=(99, 9)), red) > 0.97
    with pytest.raises(IntrinsicError, match="90,20 is outside the mask"):
        decomposition.select((90, 20))


def test_a_result_can_be_pickled_after_a_selection():
    decomposition = discs(RED)[0]
    expected = decomposition.select((30, 20))
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(decomposition)).select((30, 20)), expected
    )


def test_the_outline_is_exact_at_full_size():
    decomposition, (disc,) = discs(RED, zoom=25)
    error = np.abs(decomposition.select((750, 500)) - disc)
    shadow_edge = np.s_[865:890]  # where three colours meet
    assert np.delete(error, shadow_edge, 0).max() < 0.3


@pytest.mark.parametrize("points", [(-1, 5), (5, 60), (), (1, 2, 3), "here", (np.nan, 1)])
def test_a_click_must_be_on_the_image(points):
    with pytest.raises(IntrinsicError):
        discs(RED)[0].select(points)


@pytest.mark.parametrize("name", ["cup1", "frog1", "paper1"])
def test_one_click_takes_one_of_two_albedos_under_real_shading(outside_data, name):
    shading = read_image(outside_data / "mit" / name / "shading.png", linear=True).pixels
    mask = read_mask(outside_data / "mit" / name / "mask.png", shading.shape) > 0
    left = mask & (np.arange(mask.shape[1]) < np.median(np.nonzero(mask)[1]))
    image = np.where(left[..., None], (0.6, 0.4, 0.2), (0.3, 0.45, 0.5)) * shading
    y, x = np.median(np.argwhere(left), 0)
    assert compute_iou(decompose(image, mask=mask).select((x, y)), left) >= 0.9
