"""Wide-gamut inputs: how they are marked, and that unedited pixels keep their colour."""

import io

import numpy as np
import pytest
import pyvips
from helpers import run_cli
from hypothesis import given
from hypothesis import strategies as st
from patches import CODES, LEFT_HALF_MASK, SAMPLES, assert_patches
from PIL import Image, ImageCms

from caffe_intrinsic import Decomposition, decompose
from caffe_intrinsic.images.colour import (
    ADOBE_RGB_GAMMA,
    ADOBE_RGB_PRIMARIES,
    BT2020_PRIMARIES,
    DISPLAY_P3_PRIMARIES,
    decode_to_linear,
)
from caffe_intrinsic.images.encoded_image import EncodedImage
from caffe_intrinsic.images.icc import build_icc_profile
from caffe_intrinsic.images.read import read_image

P3_PROFILE = bytes(pyvips.Operation.call("profile_load", "p3"))
SATURATED = np.uint8([[[30, 200, 60], [255, 0, 0]], [[10, 220, 200], [180, 180, 180]]])
SATURATED = SATURATED.repeat(24, 0).repeat(32, 1)


def read_codes(path):
    with Image.open(path) as image:
        return np.asarray(image, int), image.info["icc_profile"]


@pytest.mark.parametrize("suffix", ["jpg", "tif", "webp", "png"])
def test_adobe_rgb_is_recognised_by_exif_alone(suffix, tmp_path):
    path = tmp_path / f"a.{suffix}"
    with Image.open(SAMPLES / "dcf-adobe-rgb.jpg") as image:
        assert_patches(read_image(image).pixels)
        exif = image.getexif()
        fields = exif.get_ifd(0x8769)
        fields[0xA005] = exif.get_ifd(0xA005)
        image.save(path, exif=exif, **({} if suffix == "tif" else {"quality": 100}))
    assert_patches(read_image(path).pixels, 0.015)
    assert_patches(read_image(SAMPLES / "dcf-adobe-rgb.jpg").pixels)


def test_uncalibrated_colour_space_alone_is_srgb(tmp_path):
    exif = Image.Exif()
    exif[0x8769] = {0xA001: 65535}
    Image.fromarray(CODES).save(tmp_path / "a.jpg", exif=exif, quality=100)
    assert_patches(read_image(tmp_path / "a.jpg").pixels)


def test_built_profile_agrees_with_a_reference_profile():
    built, reference = (
        ImageCms.ImageCmsProfile(io.BytesIO(profile))
        for profile in (build_icc_profile(DISPLAY_P3_PRIMARIES, "srgb"), P3_PROFILE)
    )
    converted = ImageCms.profileToProfile(Image.fromarray(CODES), built, reference)
    assert np.abs(np.asarray(converted, int) - CODES).max() <= 1


@pytest.mark.parametrize(("suffix", "tolerance"), [("png", 0), ("jpg", 2)])
def test_recolouring_keeps_the_other_pixels_of_a_p3_image(suffix, tolerance, tmp_path):
    source, region, output = (tmp_path / name for name in ("p3.png", "region.png", f"a.{suffix}"))
    Image.fromarray(SATURATED).save(source, icc_profile=P3_PROFILE)
    is_edited = LEFT_HALF_MASK & (np.arange(48) >= 24)[:, None]
    Image.fromarray(is_edited).save(region)
    edit = ["--region", region, "--recolour", "#c04060", "--model", "retinex"]
    run_cli("compose", "--photo", source, *edit, "-o", output)
    codes, profile = read_codes(output)
    assert profile == P3_PROFILE
    assert np.abs(codes - SATURATED)[~is_edited].max() <= tolerance
    expected = decompose(source, "retinex").recolour(is_edited, "#c04060").image
    np.testing.assert_allclose(read_image(output).pixels[36, 16], expected[36, 16], atol=0.015)


def test_stored_layers_and_the_photo_restore_p3_colours(tmp_path):
    source = tmp_path / "p3.png"
    Image.fromarray(SATURATED).save(source, icc_profile=P3_PROFILE)
    run_cli("decompose", source, "-o", tmp_path, "--model", "retinex")
    layers = ["--albedo", tmp_path / "p3_albedo.png", "--shading", tmp_path / "p3_shading.png"]
    run_cli("compose", *layers, "--photo", source, "-o", tmp_path / "a.png")
    assert np.abs(read_codes(tmp_path / "a.png")[0] - SATURATED).max() <= 1


@given(
    st.integers(0, 999),
    st.sampled_from([(ADOBE_RGB_PRIMARIES, ADOBE_RGB_GAMMA), (BT2020_PRIMARIES, "srgb")]),
)
def test_any_unedited_code_round_trips(tmp_path_factory, seed, colour_space):
    primaries, transfer_function = colour_space
    codes = np.random.default_rng(seed).integers(0, 256, (16, 16, 3), np.uint8)
    image = read_image(
        EncodedImage(codes, primaries=primaries, transfer_function=transfer_function)
    )
    path = tmp_path_factory.getbasetemp() / "wide.png"
    Decomposition(image.pixels / 2, np.full_like(image.pixels, 2)).copy_metadata_from(
        image
    ).save_image(path)
    np.testing.assert_array_equal(read_codes(path)[0], codes)
    np.testing.assert_allclose(read_image(path).pixels, image.pixels, atol=4e-3)


@pytest.mark.parametrize("suffix", ["exr", "tif"])
def test_float_output_keeps_the_gamut_under_brighter_light(suffix, tmp_path):
    result = decompose(EncodedImage(SATURATED, profile=P3_PROFILE), "retinex").relight(
        None, strength=2
    )
    result.save_image(tmp_path / f"a.{suffix}")
    actual = read_image(tmp_path / f"a.{suffix}")
    np.testing.assert_allclose(actual.pixels, result.image, atol=3e-3)
    in_p3 = actual.gamut.convert_from_srgb(actual.pixels)
    np.testing.assert_allclose(in_p3, 2 * decode_to_linear(SATURATED), atol=3e-3)
