import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from psd_tools import PSDImage
from psd_tools.constants import BlendMode

from caffe_intrinsic import Decomposition, IntrinsicError, decompose
from caffe_intrinsic.images.colour import decode_to_linear, encode_srgb
from caffe_intrinsic.images.metadata import ImageMetadata

SAMPLES = Path(__file__).with_name("samples")


@pytest.fixture
def decomposition(photo):
    """Its shading runs from far under 1 to far over."""
    image = decode_to_linear(photo)
    shading = np.maximum(image, np.geomspace(0.05, 8, 150, dtype="f4")[:, None])
    return Decomposition(image / shading, shading, metadata=ImageMetadata((300, 300), "A. Painter"))


@pytest.fixture
def path(decomposition, tmp_path):
    decomposition.save_layers(tmp_path / "edit.psd")
    return tmp_path / "edit.psd"


def test_the_layers_blend_to_the_photo(path, decomposition, photo):
    with Image.open(path) as flat:
        assert np.array_equal(flat, photo) and flat.info["icc_profile"]
    document = PSDImage.open(path)
    assert [layer.name for layer in document] == ["albedo", "shading", "shading above white"]
    assert np.abs(document[0].numpy("color") * 255 - encode_srgb(decomposition.albedo)).max() < 1.01
    blended = document.composite(ignore_preview=True).convert("RGB")
    assert np.abs(np.asarray(blended, int) - photo).max() <= 1


@pytest.mark.parametrize("deep", [False, True])
def test_imagemagick_blends_them_to_the_photo_too(decomposition, photo, tmp_path, deep):
    if not (magick := shutil.which("magick") or shutil.which("convert-im6")):
        pytest.skip("ImageMagick is not installed")
    replace(decomposition, high_bit_depth=deep).save_layers(tmp_path / "edit.psd")
    without_flat_copy = [magick, "edit.psd", "-delete", "0", "-flatten", "png24:blended.png"]
    subprocess.run(without_flat_copy, cwd=tmp_path, check=True)
    assert np.abs(np.asarray(Image.open(tmp_path / "blended.png"), int) - photo).max() <= 2


def test_shading_under_white_needs_two_layers(photo, tmp_path):
    decompose(decode_to_linear(photo) / 20, "retinex").save_layers(tmp_path / "dim.psd")
    layers = [(layer.name, layer.blend_mode.name) for layer in PSDImage.open(tmp_path / "dim.psd")]
    assert layers == [("albedo", "NORMAL"), ("shading", "MULTIPLY")]


@pytest.mark.parametrize("position", [1, 3])
def test_an_edited_albedo_comes_back_as_the_editor_shows_it(path, photo, position):
    document = PSDImage.open(path)
    document.insert(position, document.create_pixel_layer(Image.new("RGB", (50, 30), "teal")))
    document.save(path)
    result = Decomposition.open_layers(path)
    seen, shown = (
        encode_srgb(result.image).astype(int),
        PSDImage.open(path).composite().convert("RGB"),
    )
    assert np.abs(seen - np.asarray(shown)).max() <= 1 and np.abs(seen - photo)[30:].max() <= 1
    assert (encode_srgb(result.albedo)[5, 5].tolist() == [0, 128, 128]) == (position == 1)


def test_depth_alpha_tags_and_light_above_white_come_back(decomposition, tmp_path):
    alpha = np.linspace(0.2, 1, 100 * 150, dtype="f4").reshape(100, 150)
    bright = replace(
        decomposition, shading=decomposition.shading * 3, alpha=alpha, high_bit_depth=True
    )
    bright.save_layers(tmp_path / "deep.psd")
    back = Decomposition.open_layers(tmp_path / "deep.psd")
    np.testing.assert_allclose(back.image, bright.image, rtol=1e-3, atol=2e-5)
    np.testing.assert_allclose(back.alpha, alpha, atol=1e-4)
    assert back.high_bit_depth and back.metadata == decomposition.metadata


def test_a_flattened_or_cut_document_is_refused(path, photo):
    path.write_bytes(path.read_bytes()[:20_000])
    with pytest.raises(IntrinsicError, match="damaged"):
        Decomposition.open_layers(path)
    PSDImage.fromarray(photo).save(path)
    with pytest.raises(IntrinsicError, match="no layer named 'shading'"):
        Decomposition.open_layers(path)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("balance.psd", "'Colour Balance' has a ColorBalance"), ("glow.psd", "'label'.*InnerGlow")],
)
def test_unsupported_layer_is_refused_unless_it_is_hidden(name, expected, tmp_path):
    with pytest.raises(IntrinsicError, match=expected):
        Decomposition.open_layers(SAMPLES / name)
    document = PSDImage.open(SAMPLES / name)
    document[1].visible = False
    document.save(tmp_path / name)
    assert encode_srgb(Decomposition.open_layers(tmp_path / name).image)[-5, -5, 0] == 180


@pytest.mark.parametrize("feature", ["Dissolve", "Blend If", "fill opacity"])
def test_unsupported_blending_is_refused_by_name(feature, path):
    document = PSDImage.open(path)
    layer = document[2]
    if feature == "Dissolve":
        layer.blend_mode = BlendMode.DISSOLVE
    elif feature == "Blend If":
        layer.low_level.blending_ranges.composite_ranges = [(0x4040, 65535), (0, 65535)]
    else:
        layer.fill_opacity = 128
    document.save(path)
    with pytest.raises(IntrinsicError, match=f"'shading above white' has .*{feature}"):
        Decomposition.open_layers(path)


def test_blend_mode_of_the_shading_layer_is_obeyed():
    image = encode_srgb(Decomposition.open_layers(SAMPLES / "soft_light.psd").image)
    assert image[-5, -5].tolist() == [199] * 3


def test_layer_between_the_shading_layers_is_blended_in_order():
    patch = PSDImage.open(SAMPLES / "between.psd")[2]
    image = encode_srgb(Decomposition.open_layers(SAMPLES / "between.psd").image)
    np.testing.assert_allclose(image[patch.top + 1, patch.left + 1], 200, atol=1)


@pytest.fixture
def alpha():
    return np.linspace(-0.2, 1.2, 150, dtype="f4").clip(0, 1) * np.ones((100, 1), "f4")


def test_transparency_needs_no_clipping_flag(decomposition, photo, alpha, tmp_path):
    replace(decomposition, alpha=alpha).save_layers(tmp_path / "a.psd")
    document = PSDImage.open(tmp_path / "a.psd")
    assert not any(layer.clipping for layer in document.descendants())
    blended = np.asarray(document.composite(ignore_preview=True), int)
    assert np.abs(blended[..., 3] - alpha * 255).max() <= 1
    assert np.abs(blended[..., :3] - photo)[alpha > 0.01].max() <= 1


@pytest.mark.parametrize("editor", ["none", "krita", "gimp"])
def test_clipped_layers_come_back_from_each_editor(editor, path, photo, alpha):
    """Version 0.4.0 clipped the shading to the albedo. Krita drops the flag; GIMP adds a group."""
    document = PSDImage.open(path)
    albedo = np.dstack([document[0].numpy("color"), alpha])
    document.remove(document[0])
    document.insert(0, document.create_pixel_layer_from_array(albedo, "albedo"))
    for layer in list(document)[1:]:
        layer.clipping = editor != "krita"
    if editor == "gimp":
        document.create_group(list(document), blend_mode=BlendMode.NORMAL)
    document.save(path)
    result = Decomposition.open_layers(path)
    np.testing.assert_allclose(result.alpha, alpha, atol=0.003)
    assert np.abs(encode_srgb(result.image).astype(int) - photo)[alpha > 0.01].max() <= 1
