"""What `decompose` writes for HDR and transparent inputs."""

import numpy as np
import pytest
from helpers import run_cli, run_cli_expecting_error
from PIL import Image

from caffe_intrinsic import IntrinsicError, decompose
from caffe_intrinsic.images.colour import decode_to_linear, encode_srgb
from caffe_intrinsic.images.read import read_image


def add_sun(photo, intensity):
    image = decode_to_linear(photo)
    image[10:16, 100:106] = intensity
    return image


@pytest.mark.parametrize(("intensity", "suffix"), [(20, "png"), (2000, "exr"), (60_000, "exr")])
def test_default_format_holds_an_hdr_image(intensity, suffix, photo, tmp_path):
    image = add_sun(photo, intensity)
    np.save(tmp_path / "sun.npy", image)
    run_cli("decompose", tmp_path / "sun.npy", "-o", tmp_path, "--model", "unet-small")
    albedo, shading = (
        read_image(tmp_path / f"sun_{layer}.{suffix}").pixels for layer in ("albedo", "shading")
    )
    assert np.abs(encode_srgb(albedo * shading).astype(int) - encode_srgb(image)).max() <= 1
    assert (albedo * shading).max() == pytest.approx(intensity, rel=1e-3)


def test_explicit_png_is_refused_if_it_cannot_hold_the_shading(photo, tmp_path):
    image = add_sun(photo, 60_000)
    np.save(tmp_path / "sun.npy", image)
    options = ["--model", "retinex", "--format", "png"]
    assert "use EXR" in run_cli_expecting_error(
        "decompose", tmp_path / "sun.npy", "-o", tmp_path, *options
    )
    with pytest.raises(IntrinsicError, match="dynamic range of a PNG"):
        decompose(image, "retinex").save(tmp_path / "a.png", tmp_path / "s.png")
    assert not list(tmp_path.glob("*.png"))


@pytest.mark.parametrize("width", [60, 1000])
def test_comparison_hides_transparent_pixels(width, tmp_path):
    pixels = np.full((20, width, 4), (255, 0, 255, 0), np.uint8)
    pixels[:, width // 2 + 1 :] = 0, 150, 0, 255
    Image.fromarray(pixels).save(tmp_path / "a.png")
    run_cli("decompose", tmp_path / "a.png", "-o", tmp_path, "--model", "retinex", "--compare")
    with Image.open(tmp_path / "a_compare.png") as comparison:
        tile = np.asarray(comparison)[:, : min(width, 800)]
    assert not tile[..., [0, 2]].any()
    assert tile[5, 5].tolist() == [0, 0, 0, 0]
    assert tile[5, -5].tolist() == [0, 150, 0, 255]
