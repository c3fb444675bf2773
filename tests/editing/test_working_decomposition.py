"""One decomposition and one selection, rendered at several resolutions."""

import cv2
import numpy as np
import pytest
import skimage.data
from hypothesis import given
from hypothesis import strategies as st

from caffe_intrinsic import Decomposer
from caffe_intrinsic.images.colour import decode_to_linear
from caffe_intrinsic.images.resize import resize_image
from caffe_intrinsic.jobs.stroke_files import RegionStroke, apply_region_strokes
from caffe_intrinsic.jobs.working_decomposition import ImageView, WorkingDecomposition


@pytest.mark.parametrize("is_masked", [False, True])
@pytest.mark.parametrize("model", ["unet-small", "retinex"])
def test_a_view_has_the_layers_of_the_full_size_decomposition(model, is_masked):
    pixels = decode_to_linear(cv2.resize(skimage.data.coffee(), (900, 600)))
    mask = None
    if is_masked:
        mask = cv2.circle(np.zeros((600, 900), np.uint8), (560, 330), 230, 1, -1) > 0
    full = Decomposer(model, pixels=100_000)(pixels, mask)
    full_view = ImageView(pixels, mask)
    working = WorkingDecomposition(full, full_view.downsample(135_000))
    assert working.view.size == (300, 450)
    inside = np.s_[90:240, 200:360]
    expected = resize_image(full.shading, 300, 450)[inside]
    assert np.abs(working.decomposition.shading[inside] / expected - 1).mean() < 0.02
    restored = working.resample(working.decomposition, full_view)
    np.testing.assert_array_equal(restored.shading, full.shading)
    np.testing.assert_array_equal(restored.highlights, full.highlights)


points = st.tuples(st.integers(-50, 450), st.integers(-50, 350))


@given(st.lists(points, min_size=1, max_size=5), st.sampled_from([0, 12, 60]))
def test_a_stroke_covers_the_same_area_at_two_resolutions(points, width):
    strokes = [RegionStroke("add", width, tuple(points))]
    full = apply_region_strokes(np.zeros((300, 400), np.float32), strokes, np.ones(2))
    quarter = apply_region_strokes(np.zeros((75, 100), np.float32), strokes, np.full(2, 0.25))
    assert np.abs(resize_image(full, 75, 100) - quarter).max() < 0.5
