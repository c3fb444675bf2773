import pickle
import tracemalloc

import cv2
import numpy as np
import pytest
import skimage.data
from hypothesis import given
from hypothesis import strategies as st

from caffe_intrinsic import Decomposer, VideoDecomposer
from caffe_intrinsic.images.colour import decode_to_linear, encode_srgb
from caffe_intrinsic.images.resize import RowInterpolator, downsample_rows

sides = st.integers(1, 90)


@pytest.fixture(scope="module")
def decomposer():
    return Decomposer("unet-small")


@pytest.fixture(params=["image", "video"])
def decompose(request, decomposer):
    return decomposer if request.param == "image" else VideoDecomposer(decomposer)


@pytest.mark.parametrize("is_masked", [False, True])
def test_lazy_codes_are_those_of_the_layers(decompose, is_masked):
    photo = skimage.data.coffee()
    mask = np.hypot(*np.ogrid[-200:200, -350:250]) < 190 if is_masked else None
    result = decompose(photo, mask)
    albedo, shading = (result.to_uint8(name).astype(int) for name in ("albedo", "shading"))
    assert np.abs(albedo - encode_srgb(result.albedo)).max() <= 1
    assert np.abs(shading - result.to_uint8("shading")).mean() < 3  # white is found otherwise


def test_8_bit_input_gives_the_layers_of_its_linear_values(decomposer):
    photo = skimage.data.coffee()
    lazy, eager = decomposer(photo), decomposer(decode_to_linear(photo))
    np.testing.assert_array_equal(lazy.albedo, eager.albedo)
    np.testing.assert_array_equal(lazy.highlights, eager.highlights)


@pytest.mark.parametrize("convert", [np.copy, decode_to_linear])
def test_the_caller_may_reuse_its_buffer(decompose, convert, photo):
    buffer = convert(photo)
    result = decompose(buffer)
    buffer[:] = 0
    result = pickle.loads(pickle.dumps(result))
    np.testing.assert_allclose(result.image, decode_to_linear(photo), atol=1e-5)


def test_a_change_to_a_layer_shows_in_its_codes(decompose, photo):
    result = decompose(photo)
    result.albedo[:] = 1
    assert (result.to_uint8("albedo") == 255).all()


def test_8_bit_output_needs_no_full_size_float_layer(decomposer):
    frame = cv2.resize(skimage.data.coffee(), (3840, 2160))
    decomposer(frame[:8, :8])
    tracemalloc.start()
    decomposer(frame).to_uint8("albedo")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * frame.size


@given(sides, sides, st.integers(0, 200), st.integers(0, 200))
def test_resizing_by_rows_agrees_with_opencv(height, width, extra_height, extra_width):
    size = height + extra_height, width + extra_width
    image = np.random.default_rng(0).random((*size, 3), np.float32)
    small = downsample_rows(image.__getitem__, size, (height, width))
    expected = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
    np.testing.assert_allclose(small, expected, atol=2e-3)
    interpolator = RowInterpolator(small, size)
    blocks = [interpolator[top : top + 7] for top in range(0, size[0], 7)]
    np.testing.assert_allclose(np.vstack(blocks), cv2.resize(small, size[::-1]), atol=1e-4)
