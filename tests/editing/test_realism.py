"""Edits must look real: no clipping, old tints, fringes, grey blacks or grey glints."""

import cv2
import numpy as np
import pytest

from caffe_intrinsic import Decomposition
from caffe_intrinsic.images.resize import resize_image

SIZE = 120, 200
RED, GREY = (0.5, 0.05, 0.04), (0.5, 0.5, 0.5)
LEFT, RIGHT = np.s_[:, :100], np.s_[:, 100:]


def fill_layer(colour, size=SIZE):
    return np.full((*size, 3), colour, np.float32)


def make_region(box):
    region = np.zeros(SIZE, np.float32)
    region[box] = 1
    return region


def test_a_light_colour_keeps_the_form_without_clipping():
    ramp = np.linspace(0.5, 4, SIZE[1], dtype=np.float32)[:, None]
    purple = Decomposition(fill_layer((0.12, 0.03, 0.2)), fill_layer(1) * ramp)
    row = purple.recolour(np.ones(SIZE), "#ffff00").image[0]
    assert 0.9 < row.max() <= 1 + 1e-6
    assert np.mean(row[:, 0] > 0.995) < 0.02
    assert (np.diff(row[:-1, 0]) > 0).all()
    assert row[100, 0] / row[0, 0] == pytest.approx(ramp[100, 0] / ramp[0, 0], rel=1e-3)
    assert row[:, 2].max() < 1e-3


@pytest.mark.parametrize("light", [(1, 1, 1), (1.15, 1, 0.85)])
def test_the_old_colour_leaves_the_shading_and_the_lights_colour_stays(light):
    albedo, shading = fill_layer(GREY), fill_layer(light) * 0.6
    albedo[LEFT] = RED
    shading[LEFT] *= np.float32([1.3, 0.85, 0.85])
    shading[90:, :100] *= np.float32([0.5, 0.2, 0.2])  # interreflection in a shadow
    image = Decomposition(albedo, shading).recolour(make_region(LEFT), "#ffffff").image
    for colour in image[[10, 110], 50]:
        np.testing.assert_allclose(colour / colour.mean(), light, atol=0.03)


def test_a_soft_outline_has_no_fringe():
    disc = np.zeros((SIZE[0] * 8, SIZE[1] * 8), np.float32)
    alpha = resize_image(cv2.circle(disc, (800, 480), 300, 1, -1), *SIZE)[..., None]
    blue = 0.02, 0.1, 0.6
    old, expected = (alpha * fill_layer(colour) + (1 - alpha) * 0.8 for colour in (RED, blue))
    actual = Decomposition(old, fill_layer(1)).recolour(alpha[..., 0], blue).image
    assert np.abs(actual - expected).max() < 0.03  # a plain blend is off by 0.15


def test_a_thin_white_reflection_stays_and_a_white_patch_is_recoloured():
    albedo = fill_layer(RED)
    albedo[20:22, 20:60] += 0.4
    albedo[60:100, 120:160] = 0.5
    image = Decomposition(albedo, fill_layer(1)).recolour(np.ones(SIZE), (0, 0, 0.2)).image
    assert image[20, 40, 0] == pytest.approx(0.4, abs=0.02)
    assert image[80, 140, 0] < 0.01 and image[80, 140, 2] > 0.3


def test_the_surface_shows_through_a_transparent_texture():
    texture = np.zeros((10, 10, 4), np.uint8)
    texture[:] = 0, 255, 0, 0  # a hidden colour must not bleed
    texture[:, :5] = 0, 0, 188, 255
    wall = Decomposition(fill_layer(GREY), fill_layer(1))
    row = wall.retexture(np.ones(SIZE), texture, scale=4).image[50]
    np.testing.assert_allclose(row[10], [0, 0, 0.503], atol=1e-3)
    np.testing.assert_allclose(row[30], GREY, atol=1e-5)
    np.testing.assert_allclose(row[:, 0], row[:, 1], atol=1e-5)
    texture[..., 3] = 0
    np.testing.assert_array_equal(wall.retexture(np.ones(SIZE), texture).image, wall.image)


@pytest.fixture
def shadowed_wall():
    """A wall under a soft blue shadow, and a black thing that is mostly in the shading."""
    albedo, shading = fill_layer(GREY), fill_layer(1)
    shading[70:] = 0.1, 0.14, 0.22
    shading = cv2.GaussianBlur(shading, (0, 0), 3)
    albedo[10:40, 20:60] = 0.08
    shading[10:40, 20:60] = 0.01
    return Decomposition(albedo, shading)


def test_a_lifted_shadow_leaves_no_tint_or_rim_and_black_stays_black(shadowed_wall):
    image = shadowed_wall.soften_shadows(1).image
    np.testing.assert_allclose(image[50:], 0.5, rtol=0.025)
    assert image[15:35, 25:55].max() < 0.002  # 0.0008 before, and 0.08 if it were lifted


def test_lifting_does_not_amplify_colour_noise():
    noise = np.random.default_rng(0).normal(0, 0.3, (60, 200, 3)).astype(np.float32)
    albedo, shading = fill_layer(0.2), fill_layer(1)
    albedo[60:] *= np.exp(noise)
    shading[60:] = 0.015
    lifted = Decomposition(albedo, shading).soften_shadows(1).image[65:]
    assert lifted.mean() > 0.12
    assert (
        np.log(lifted[..., 2] / lifted[..., 1]).std() < 0.4 * (noise[..., 2] - noise[..., 1]).std()
    )


@pytest.mark.parametrize("edit", ["soften_shadows", "remove_cast", "remove_highlights"])
def test_an_amount_keeps_to_its_region(shadowed_wall, edit):
    warm = shadowed_wall.shading * np.float32([1.2, 1, 0.7])
    result = Decomposition(shadowed_wall.albedo, warm, specular=fill_layer(0.05))
    image = getattr(result, edit)(0.8, make_region(LEFT)).image
    np.testing.assert_array_equal(image[RIGHT], result.image[RIGHT])
    np.testing.assert_allclose(image[LEFT], getattr(result, edit)(0.8).image[LEFT], rtol=1e-5)
    assert np.abs(image - result.image).max() > 0.03


def test_a_clipped_glint_gets_the_materials_colour_and_white_paint_stays():
    y, x = np.indices(SIZE, np.float32)[..., None]
    glint = 4 * np.exp(-((x - 60) ** 2 + (y - 60) ** 2) / 30)
    image = (fill_layer(RED) + glint).clip(0, 1)
    highlights = 0.4 * (image - fill_layer(RED)).min(2, keepdims=True).repeat(3, 2)
    image[50:60, 150:160] = 1
    matte = Decomposition(image, fill_layer(1), specular=highlights).remove_highlights()
    np.testing.assert_allclose(matte.image[LEFT], fill_layer(RED)[LEFT], atol=0.04)
    np.testing.assert_allclose(matte.image[50:60, 150:160], 1)


def test_edits_look_the_same_at_any_size(shadowed_wall):
    def edit_at_size(size):
        result = Decomposition(
            *(resize_image(layer, *size) for layer in (shadowed_wall.albedo, shadowed_wall.shading))
        )
        region = resize_image(make_region(RIGHT), *size)
        return resize_image(result.soften_shadows(0.7).recolour(region, "#ffe080").image, *SIZE)

    assert np.abs(edit_at_size((360, 600)) - edit_at_size((1080, 1800))).mean() < 0.002
