"""Masks as editors save them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from patches import CODES, LEFT_HALF_MASK
from PIL import Image

from caffe_intrinsic.images.read import read_mask

WHITE = LEFT_HALF_MASK.astype(np.uint8) * 255
OPAQUE = np.full(LEFT_HALF_MASK.shape, 255, np.uint8)


def read_weights(*planes):
    return read_mask(np.dstack(planes), LEFT_HALF_MASK.shape)


def add_outlier(plane, level, column):
    plane = plane.copy()
    plane[5, column] = level
    return plane


@given(
    arrays(bool, (3, 4)).filter(np.any),
    st.sampled_from(["bool", "uint8", "uint16", "int64", "float64"]),
    st.sampled_from([1, 255]),
)
def test_masks_mean_the_same_in_any_type(inside, dtype, white):
    np.testing.assert_array_equal(read_mask((inside * white).astype(dtype), (3, 4)), inside)


@pytest.mark.parametrize("level", [254, 130, 0])
def test_stray_transparency_does_not_hide_a_drawing(level):
    np.testing.assert_array_equal(
        read_weights(WHITE, add_outlier(OPAQUE, level, 40)), LEFT_HALF_MASK
    )


@pytest.mark.parametrize(("level", "weight"), [(1, 1), (3, 1), (51, 0.2)])
def test_a_white_outlier_does_not_hide_a_dim_region(level, weight):
    np.testing.assert_allclose(
        read_weights(add_outlier(WHITE // 255 * level, 255, 5)), LEFT_HALF_MASK * weight
    )


def test_a_white_patch_in_a_soft_region_keeps_its_weight():
    levels = WHITE // 5
    levels[:8, :8] = 255
    np.testing.assert_allclose(read_weights(levels), levels / 255, atol=1e-6)


@pytest.mark.parametrize("opacity", [1, 0.25])
@pytest.mark.parametrize("brightness", [CODES, OPAQUE, OPAQUE * 0, WHITE, 255 - WHITE])
def test_in_a_truncated_out_of_any_colour_opacity_counts(brightness, opacity):
    actual = read_weights(brightness, np.rint(WHITE * opacity).astype(np.uint8))
    np.testing.assert_allclose(actual, LEFT_HALF_MASK * opacity, atol=2e-3)


@pytest.mark.parametrize(("dtype", "level"), [("u1", 64), ("u2", 16384), ("f4", 0.25)])
def test_a_soft_mask_stays_soft(dtype, level):
    np.testing.assert_allclose(
        read_weights((LEFT_HALF_MASK * level).astype(dtype)), LEFT_HALF_MASK / 4, atol=2e-3
    )


def test_the_faint_edge_of_a_small_brush_stroke_is_not_labels():
    distance = np.hypot(*(np.indices(LEFT_HALF_MASK.shape) - 20))
    stroke = np.rint(255 / (1 + distance**2)).astype(np.uint8)
    np.testing.assert_allclose(read_weights(stroke), stroke / 255, atol=1e-6)


@pytest.mark.parametrize(
    ("mode", "suffix"), [("1", "png"), ("P", "gif"), ("RGB", "jpg"), ("CMYK", "tif"), ("1", "bmp")]
)
def test_every_image_mode_is_accepted(mode, suffix, tmp_path):
    Image.fromarray(WHITE).convert(mode).save(tmp_path / f"mask.{suffix}")
    np.testing.assert_array_equal(
        read_mask(tmp_path / f"mask.{suffix}", LEFT_HALF_MASK.shape) > 0.5, LEFT_HALF_MASK
    )
