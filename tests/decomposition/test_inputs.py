"""Arrays and tensors in each encoding, channel order and layout."""

import threading

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from caffe_intrinsic import Decomposer, IntrinsicError, decompose
from caffe_intrinsic.decomposition.inputs import read_encoded_input, read_input_image
from caffe_intrinsic.decomposition.parallel_map import map_in_order
from caffe_intrinsic.images.colour import decode_to_linear


@pytest.fixture(scope="module")
def decomposer():
    return Decomposer("unet-small", exact=True)


def read_pixels(source, **flags):
    return read_input_image(source, **flags)[0].pixels


def test_srgb_floats_and_bgr_give_the_albedo_of_the_photo(decomposer, photo):
    expected = decomposer(photo).albedo
    np.testing.assert_allclose(decomposer(photo / 255, srgb=True).albedo, expected, atol=1e-4)
    np.testing.assert_array_equal(decomposer(photo[..., ::-1], bgr=True).albedo, expected)
    result = decompose(photo[..., ::-1] / 255, "unet-small", srgb=True, bgr=True)
    np.testing.assert_allclose(result.image, decode_to_linear(photo), atol=1e-6)


@pytest.mark.parametrize(
    "convert",
    [
        lambda codes: codes / 255,
        lambda codes: codes.astype("f4") * np.float32(1 / 255),
        lambda codes: (codes / 255).astype("f2"),
        lambda codes: codes[..., 0] / 255,
        lambda codes: codes.astype("f4"),
        lambda codes: torch.tensor(codes).permute(2, 0, 1) / 255,
        lambda codes: (torch.tensor(codes) / 255).bfloat16(),
    ],
)
def test_floats_that_hold_8_bit_codes_need_a_flag(convert, photo):
    with pytest.raises(IntrinsicError, match=r"ambiguous.*srgb=True.*linear=True"):
        decompose(convert(photo))
    assert read_pixels(convert(photo), linear=True).shape == photo.shape


@given(
    exposure=st.sampled_from([1e-9, 1e-3, 1, 255, 1e9]),
    dtype=st.sampled_from(["f4", "f8"]),
    side=st.integers(1, 60),
    seed=st.integers(0, 99),
)
def test_linear_floats_need_no_flag(exposure, dtype, side, seed):
    codes = np.random.default_rng(seed).integers(256, size=(side, side, 3), dtype=np.uint8)
    for image in (decode_to_linear(codes) * exposure, codes % 6 / 5):
        np.testing.assert_array_equal(read_pixels(image.astype(dtype)), image.astype("f4"))


def test_a_float_file_is_linear_unless_srgb_is_passed(photo, tmp_path):
    np.save(tmp_path / "a.npy", photo / 255)
    np.testing.assert_allclose(read_pixels(tmp_path / "a.npy"), photo / 255, atol=1e-6)
    actual = read_pixels(tmp_path / "a.npy", srgb=True)
    np.testing.assert_allclose(actual, decode_to_linear(photo), atol=1e-6)


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4", "f8"])
def test_bgra_keeps_its_alpha(dtype):
    bgra = np.array([[[0, 1, 2, 0], [3, 4, 5, 1]]], dtype)
    encoded = read_encoded_input(bgra, bgr=True)
    assert encoded.colour.tolist() == [[[2, 1, 0], [5, 4, 3]]]
    assert encoded.alpha.tolist() == [[0, 1]]


def test_8_bit_input_is_not_widened_or_copied(photo):
    for source in (photo, torch.from_numpy(photo)):
        assert np.shares_memory(read_encoded_input(source).colour, photo)
    assert read_encoded_input(photo, bgr=True, srgb=True).colour.dtype == np.uint8


@given(
    layout=st.sampled_from(["HWC", "CHW", "1CHW", "1HWC"]),
    channel_count=st.integers(1, 4),
    dtype=st.sampled_from([torch.uint8, torch.float16, torch.bfloat16, torch.float64]),
)
def test_a_tensor_is_read_like_its_array(layout, channel_count, dtype):
    values = torch.rand(7, 9, channel_count, generator=torch.Generator().manual_seed(0))
    is_integer = dtype == torch.uint8
    tensor = (values * 255 if is_integer else values.requires_grad_()).to(dtype)
    expected = read_pixels((tensor if is_integer else tensor.float()).numpy(force=True))
    tensor = tensor.permute(2, 0, 1).contiguous() if "CHW" in layout else tensor
    actual = read_pixels(tensor[None] if "1" in layout else tensor)
    np.testing.assert_array_equal(actual, expected)


def test_map_takes_a_batch_and_a_mask_as_tensors_and_modifies_neither(decomposer, photo):
    images = decode_to_linear(np.concatenate([photo, photo[::-1]])).reshape(2, *photo.shape)
    mask = np.indices(photo.shape[:2])[0] > 20
    batch = torch.tensor(images).permute(0, 3, 1, 2).requires_grad_()
    results = decomposer.map(batch, mask=torch.tensor(mask)[None])
    for image, result in zip(images, results, strict=True):
        np.testing.assert_allclose(result.albedo, decomposer(image, mask).albedo, atol=1e-5)
    decomposer(batch[0])
    np.testing.assert_array_equal(batch.permute(0, 2, 3, 1).numpy(force=True), images)


def test_a_source_may_reuse_its_tensor():
    is_exhausted = threading.Event()

    def iter_frames():
        frame = torch.zeros(3, 2, 2)
        yield frame
        frame += 1
        is_exhausted.set()

    results = map_in_order(lambda frame: is_exhausted.wait(30) and frame.max(), iter_frames())
    assert list(results) == [0]


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (np.ones((4, 4, 3)), {"srgb": True, "linear": True}, "contradict"),
        (np.full((4, 4, 3), 200.0), {"srgb": True}, "in 0..1, got 200 to 200"),
        (np.full((4, 4, 3), -1.0), {"srgb": True}, "in 0..1, got -1 to -1"),
        (np.full((4, 4, 3), np.nan), {"srgb": True}, "NaN"),
        (np.full((4, 4, 3), np.inf), {}, "infinite"),
        (Image.new("RGB", (4, 4)), {"bgr": True}, "only to arrays and tensors, got Image"),
        (torch.ones(2, 3, 8, 8), {}, r"batch of shape \(2, 3, 8, 8\)"),
        (torch.ones(5, 8, 8), {}, r"shape \(5, 8, 8\)"),
    ],
)
def test_bad_input_is_named(image, options, message):
    with pytest.raises(IntrinsicError, match=message):
        decompose(image, "unet-small", **options)
