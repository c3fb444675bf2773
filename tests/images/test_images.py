"""Reading and writing images."""

import struct
import subprocess
import sys
import zlib

import cv2
import numpy as np
import pytest
import pyvips
from helpers import run_cli_expecting_error
from PIL import Image, ImageCms

from caffe_intrinsic import IntrinsicError, decompose
from caffe_intrinsic.images.colour import decode_to_linear, encode_srgb
from caffe_intrinsic.images.encoded_image import EncodedImage
from caffe_intrinsic.images.exr import write_exr
from caffe_intrinsic.images.read import read_image
from caffe_intrinsic.images.vips import apply_profile, fit_matrix_profile
from caffe_intrinsic.images.write import write_image


def decode_srgb(values):
    return np.where(values <= 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)


def test_pngsuite_matches_opencv_and_pillow(outside_data):
    files = sorted((outside_data / "pngsuite").glob("*.png"))
    assert len(files) == 161
    for path in files:
        raw = np.atleast_3d(cv2.imread(str(path), cv2.IMREAD_UNCHANGED))
        values = raw / np.iinfo(raw.dtype).max
        stored = values[..., 2::-1] if raw.shape[2] > 2 else values[..., :1]
        with Image.open(path) as image:
            gamma = image.info.get("gamma", 0.45455)
            alpha = np.asarray(image.convert("RGBA"))[..., 3] / 255
        linear_image = read_image(path)
        expected = decode_srgb(stored) if abs(gamma - 0.45455) < 1e-3 else stored ** (1 / gamma)
        np.testing.assert_allclose(
            linear_image.pixels, expected + np.zeros(3), atol=1e-5, err_msg=path.name
        )
        # Each of the two misses one kind of transparent colour.
        alpha = values[..., 3] if raw.shape[2] == 4 else alpha
        if path.name.startswith("tb") and "0g" in path.name:
            alpha = (stored[..., 0] != stored[0, 0, 0]).astype(float)
        np.testing.assert_allclose(
            1 if linear_image.alpha is None else linear_image.alpha,
            alpha,
            atol=1e-5,
            err_msg=path.name,
        )


def test_every_exif_orientation_is_applied(outside_data):
    upright = read_image(outside_data / "exif/Landscape_1.jpg").pixels
    assert np.abs(upright[:, ::-1] - upright).mean() > 0.1  # so a wrong orientation is detected
    for number in range(9):
        path = outside_data / f"exif/Landscape_{number}.jpg"
        with Image.open(path) as image:
            for source in (path, image):
                assert np.abs(read_image(source).pixels - upright).mean() < 0.02, path


def to_vips_image(photo):
    return pyvips.Image.new_from_array(photo, interpretation="srgb")


SRGB_PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
SAVE_FUNCTIONS = {
    "a[1].PNG": (lambda p, f: Image.fromarray(p).save(f), 0),
    "tagged.png": (lambda p, f: Image.fromarray(p).save(f, icc_profile=SRGB_PROFILE), 0),
    "opaque.png": (lambda p, f: Image.fromarray(p).convert("RGBA").save(f), 0),
    "deep.png": (lambda p, f: cv2.imwrite(str(f), p[..., ::-1].astype(np.uint16) * 257), 0),
    "写真.Tiff": (lambda p, f: Image.fromarray(p).save(f), 0),
    "misnamed.jpg": (lambda p, f: Image.fromarray(p).save(f, "png"), 0),
    "exact.webp": (lambda p, f: Image.fromarray(p).save(f, lossless=True), 0),
    "float.tif": (lambda p, f: write_image(f, decode_to_linear(p)), 0),
    "half.exr": (lambda p, f: write_exr(f, decode_to_linear(p).astype(np.float16)), 0.1),
    "p3.png": (
        lambda p, f: (
            to_vips_image(p).icc_transform("p3", input_profile="srgb", depth=16).pngsave(f)
        ),
        0.3,
    ),
    "lab.tif": (lambda p, f: to_vips_image(p).colourspace("lab").tiffsave(f), 0.3),
    "photo.avif": (
        lambda p, f: to_vips_image(p).heifsave(f, Q=98, compression="av1", effort=0),
        2.5,
    ),
    "photo.jpg": (lambda p, f: Image.fromarray(p).save(f, quality=100, subsampling=0), 1),
    "press.tif": (
        lambda p, f: to_vips_image(p).icc_transform("cmyk", input_profile="srgb").tiffsave(f),
        12,
    ),
}


@pytest.mark.parametrize("name", SAVE_FUNCTIONS)
def test_every_encoding_of_one_image_reads_the_same(name, photo, tmp_path):
    save, levels = SAVE_FUNCTIONS[name]
    save(photo, tmp_path / name)
    linear_image = read_image(tmp_path / name)
    assert linear_image.alpha is None and linear_image.pixels.dtype == np.float32
    assert np.abs(encode_srgb(linear_image.pixels).astype(int) - photo).mean() <= levels


def test_matrix_profile_fast_path_matches_the_general_path(photo):
    profile = bytes(pyvips.Operation.call("profile_load", "p3"))
    transfer_function, primaries = fit_matrix_profile(profile, 3)
    assert transfer_function == "srgb"
    np.testing.assert_allclose(primaries[:6], [0.68, 0.32, 0.265, 0.69, 0.15, 0.06], atol=2e-3)
    matrix_result = read_image(EncodedImage(photo, profile=profile)).pixels
    np.testing.assert_allclose(matrix_result, apply_profile(photo, profile).clip(0), atol=2e-3)


def test_linear_overrides_the_type(photo):
    np.testing.assert_allclose(read_image(photo, linear=True).pixels, photo / 255, atol=1e-7)
    np.testing.assert_allclose(read_image(photo).pixels, decode_srgb(photo / 255), atol=1e-7)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_every_code_round_trips(dtype):
    codes = np.arange(np.iinfo(dtype).max + 1, dtype=dtype).reshape(-1, 16)
    np.testing.assert_array_equal(encode_srgb(decode_to_linear(codes), dtype), codes)


@pytest.mark.parametrize("scale", [1, 37.5])
def test_encoding_is_within_a_16_bit_level_and_clips(scale):
    signal = np.random.default_rng(0).random((300, 200, 3))
    actual = encode_srgb(decode_srgb(signal) * scale, np.uint16, scale)
    assert np.abs(actual - signal * 65535).max() < 1.01
    assert encode_srgb(np.float32([[-1, 0, 1e30]]), scale=scale).tolist() == [[0, 0, 255]]


@pytest.mark.parametrize("suffix", ["png", "tiff", "exr", "npy"])
@pytest.mark.parametrize("exposure", [1, 40])
def test_saved_layers_multiply_back_and_keep_alpha(suffix, exposure, photo, tmp_path):
    alpha = np.ones(photo.shape[:2], np.float32)
    alpha[:20] = 0
    alpha[20:30] = 0.2
    image = decode_to_linear(photo) * exposure
    paths = [tmp_path / f"{name}.{suffix}" for name in "as"]
    decompose(np.dstack([image, alpha]), "retinex").save(*paths)
    albedo, shading = map(read_image, paths)
    tolerance = 2e-3 if suffix == "png" else 1e-6
    np.testing.assert_allclose(
        (albedo.pixels * shading.pixels)[20:],
        image[20:],
        rtol=tolerance,
        atol=tolerance * exposure / 10,
    )
    np.testing.assert_allclose(shading.alpha, alpha, atol=1e-5)
    assert not albedo.pixels[:20].any()


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "webp", "exr", "npy"])
def test_a_truncated_file_is_a_one_line_error_and_no_output(suffix, photo, tmp_path, capfd):
    path = tmp_path / f"cut.{suffix}"
    decompose(photo, "retinex").save_image(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    assert path.name in run_cli_expecting_error(
        "decompose", path, "-o", tmp_path / "out", "--model", "retinex"
    )
    assert not list((tmp_path / "out").iterdir())
    assert capfd.readouterr() == ("", "")


def test_a_huge_image_is_rejected_from_its_header(tmp_path):
    def pack_chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = pack_chunk(b"IHDR" + struct.pack(">IIBBBBB", 50_000, 50_000, 8, 2, 0, 0, 0))
    (tmp_path / "huge.png").write_bytes(
        b"\x89PNG\r\n\x1a\n"
        + header
        + pack_chunk(b"IDAT" + zlib.compress(b"\0" * 99))
        + pack_chunk(b"IEND")
    )
    with pytest.raises(IntrinsicError, match="400 megapixels"):
        read_image(tmp_path / "huge.png")


def test_common_formats_do_not_import_the_other_decoders(photo, tmp_path):
    paths = [tmp_path / f"a.{suffix}" for suffix in ("jpg", "png", "exr")]
    for path in paths:
        write_image(path, decode_to_linear(photo))
    code = """
import sys
from caffe_intrinsic.images.read import read_image
for path in sys.argv[1:]:
    read_image(path)
print(sorted({"av", "rawpy", "pillow_heif", "psd_tools"} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", code, *paths], text=True) == "[]\n"
