from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from caffe_intrinsic import Decomposition, IntrinsicError, decompose


@pytest.fixture
def scene():
    """Grey paint under warm light, with a shadow on the left."""
    shading = np.tile(np.float32([1.2, 1, 0.8]), (10, 10, 1))
    shading[:, :3] *= 0.1
    return Decomposition(np.full((10, 10, 3), 0.4, np.float32), shading)


def test_edits_change_what_they_say_and_no_more(scene):
    region = np.zeros((10, 10))
    region[:5] = 1
    red = scene.recolour(region, (0.7, 0, 0))
    np.testing.assert_allclose(red.image[:5], scene.shading[:5] * [0.7, 0, 0], atol=1e-4)
    np.testing.assert_array_equal(red.image[5:], scene.image[5:])
    striped = scene.retexture(region, np.float32([[0.1, 0.9]]))
    np.testing.assert_allclose(striped.albedo[0, :4, 0], [0.1, 0.9, 0.1, 0.9], atol=1e-6)
    np.testing.assert_allclose(scene.remove_cast().shading[0, 5], 1, atol=1e-6)
    np.testing.assert_allclose(
        scene.soften_shadows(1).shading[0, 0], scene.shading[0, 5], rtol=2e-3
    )
    np.testing.assert_allclose(
        scene.soften_shadows(0.5).shading[0, [0, 5], 1], [0.1**0.5, 1], rtol=2e-3
    )
    with pytest.raises(IntrinsicError, match="rrggbb"):
        scene.recolour(region, "crimson")


def test_shading_changes_in_its_region_alone(scene):
    region = np.zeros((10, 10))
    region[:5], region[5] = 1, 0.5
    lit = scene.relight(region, (1, 0.5, 0), strength=2)
    gains = (lit.shading / scene.shading)[[0, 5, 6], 0]
    np.testing.assert_allclose(gains, [[4, 2, 0], [2.5, 1.5, 0.5], [1, 1, 1]], atol=1e-5)
    assert lit.albedo is scene.albedo


def test_a_fully_transparent_image_is_unchanged():
    clear = decompose(np.zeros((8, 8, 4), np.uint8), "retinex")
    glossy = Decomposition(clear.albedo, clear.shading, clear.mask, specular=clear.albedo)
    assert not glossy.soften_shadows(1).remove_cast().remove_highlights().image.any()


def test_a_highlight_stays_white_on_new_albedo():
    gloss = np.zeros((20, 20, 3), np.float32)
    gloss[8:10, 8:10] = 0.5
    red = Decomposition(gloss + np.float32([0.4, 0.02, 0.02]), np.ones_like(gloss), specular=gloss)
    blue = red.recolour(np.ones((20, 20)), (0, 0, 0.4))
    np.testing.assert_allclose(blue.image, gloss + np.float32([0, 0, 0.4]), atol=1e-3)
    np.testing.assert_allclose(blue.highlights, gloss, atol=1e-6)


@pytest.fixture
def wall():
    return Decomposition(*np.ones((2, 200, 300, 3), np.float32))


def test_a_texture_fits_its_corners(wall):
    tile = np.float32([[0.1, 0.3], [0.7, 0.5]]).repeat(32, 0).repeat(32, 1)
    corners = np.float32([(110, 40), (190, 50), (280, 190), (20, 170)])
    albedo = wall.retexture(np.ones((200, 300)), tile, corners).albedo
    square = np.float32([(0, 0), (64, 0), (64, 64), (0, 64)])
    flat = cv2.warpPerspective(albedo, cv2.getPerspectiveTransform(corners, square), (64, 64))
    np.testing.assert_allclose(flat[16::32, 16::32, 0], [[0.1, 0.3], [0.7, 0.5]], atol=1e-3)


def test_a_far_texture_blurs_to_its_mean(wall):
    checks = (np.indices((64, 64)).sum(0) % 2).astype(np.float32)
    corners = [(140, 60), (160, 60), (300, 200), (0, 200)]
    albedo = wall.retexture(np.ones((200, 300)), checks, corners, scale=0.5).albedo
    np.testing.assert_allclose(albedo[:70], 0.5, atol=0.02)


@given(
    height=st.sampled_from([1, 2, 23]),
    width=st.sampled_from([1, 9, 40]),
    exposure=st.sampled_from([0, 1e-6, 1, 1e6]),
    masked=st.booleans(),
    tileable=st.booleans(),
    seed=st.integers(0, 99),
)
def test_every_edit_keeps_the_rules_of_the_data(height, width, exposure, masked, tileable, seed):
    rng = np.random.default_rng(seed)
    image = (rng.normal(0.5, 0.5, (height, width, 3)).clip(0, 1) * exposure).astype(np.float32)
    inside = rng.random((height, width)) < (0.6 if masked else 1)
    inside[0, 0] = True
    marks = rng.choice(np.uint8([0, 255]), (height, width, 4), p=[0.7, 0.3])
    marks[0, 0] = 0
    decomposition = decompose(image, "retinex", inside, marks=marks, tileable=tileable, detail=0.5)
    np.testing.assert_allclose(decomposition.image[inside], image[inside], rtol=1e-5)
    kept = decomposition.with_marks(keep=marks[..., 0])
    np.testing.assert_allclose(kept.image[inside], image[inside], rtol=1e-5)
    region = decomposition.select((0, 0), rng.random(), connected=seed % 2)
    assert region.dtype == np.float32 and 0 <= region.min() <= region.max() <= 1
    assert region[0, 0] > 0 and not region[~inside].any()
    for result in (
        decomposition,
        decomposition.recolour(region, "#336699"),
        decomposition.retexture(region, image, [(0, 0), (5, 1), (4, 3), (1, 3)]),
        decomposition.relight(region, "#ffeedd", 3),
        decomposition.soften_shadows(1, region),
        decomposition.remove_cast(1, region),
        replace(decomposition, specular=decomposition.albedo / 3).remove_highlights(1, region),
    ):
        for layer in (result.albedo, result.shading):
            assert layer.dtype == np.float32 and np.isfinite(layer).all() and layer.min() >= 0
        assert result.albedo.max() <= 1
        np.testing.assert_array_equal(result.image[region == 0], decomposition.image[region == 0])
