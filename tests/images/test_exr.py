"""EXR as renderers and compositors write it."""

import numpy as np
import OpenEXR
import pytest
from hypothesis import given
from hypothesis import strategies as st
from patches import LEFT_HALF_MASK, LINEAR_PATCHES, assert_patches

from caffe_intrinsic import IntrinsicError
from caffe_intrinsic.images.exr import read_pass_names, read_passes
from caffe_intrinsic.images.read import read_depth, read_image, read_normals
from caffe_intrinsic.images.write import write_image

DEPTH = np.full(LEFT_HALF_MASK.shape, 3, np.float32)
ALPHA = np.where(LEFT_HALF_MASK, 0.5, 0.25).astype(np.float32)
TO_XYZ = np.float32([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])


def split_channels(layer, pixels, letters="RGBA"):
    prefix = f"{layer}." if layer else ""
    return {prefix + c: pixels[..., k].copy() for k, c in enumerate(letters[: pixels.shape[2]])}


def save_exr(path, channels, **header):
    OpenEXR.File(header, channels).write(str(path))
    return path


def save_parts(path, **parts):
    OpenEXR.File([OpenEXR.Part({}, part, name) for name, part in parts.items()]).write(str(path))
    return path


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_colours_are_premultiplied_in_the_file_and_straight_inside(dtype, tmp_path):
    encoded = np.dstack([LINEAR_PATCHES * ALPHA[..., None], ALPHA]).astype(dtype)
    image = read_image(save_exr(tmp_path / "in.exr", split_channels("", encoded)))
    assert_patches(image.pixels, 1e-3)
    np.testing.assert_array_equal(image.alpha, ALPHA)
    write_image(tmp_path / "out.exr", image.pixels, image.alpha)
    written = OpenEXR.File(str(tmp_path / "out.exr")).channels()["RGBA"].pixels
    np.testing.assert_allclose(written, encoded, rtol=1e-6)
    assert_patches(read_image(tmp_path / "out.exr").pixels, 1e-3)


def test_layers_of_the_first_release_have_straight_alpha(tmp_path):
    channels = split_channels("", np.dstack([LINEAR_PATCHES, ALPHA]))
    path = save_exr(tmp_path / "a.exr", channels, software="caffe-intrinsic")
    np.testing.assert_array_equal(read_image(path).pixels, LINEAR_PATCHES)


@given(st.integers(-80, 80), st.integers(-60, 60), st.integers(-9, 9))
def test_data_is_cropped_to_the_display_window(tmp_path_factory, x, y, origin):
    def make_window(x, y, width, height):
        return np.int32([x, y]), np.int32([x + width - 1, y + height - 1])

    path = save_exr(
        tmp_path_factory.getbasetemp() / "window.exr",
        split_channels("", LINEAR_PATCHES),
        dataWindow=make_window(x, y, 64, 48),
        displayWindow=make_window(origin, origin, 50, 70),
    )
    canvas = np.zeros((300, 300, 3), np.float32)
    canvas[100 + y :, 100 + x :][:48, :64] = LINEAR_PATCHES
    expected = canvas[100 + origin :, 100 + origin :][:70, :50]
    np.testing.assert_array_equal(read_image(path).pixels, expected)


def test_xyz_is_not_adapted_from_its_nominal_white(tmp_path):
    xyz = (1.0, 0.0, 0.0, 1.0, 0.0, 0.0, 1 / 3, 1 / 3)
    path = save_exr(
        tmp_path / "a.exr", split_channels("", LINEAR_PATCHES @ TO_XYZ.T), chromaticities=xyz
    )
    assert_patches(read_image(path).pixels, 1e-3)


@pytest.mark.parametrize("layer", ["ViewLayer", "my shot.001"])
@pytest.mark.parametrize("is_multipart", [False, True])
def test_each_of_blenders_passes_is_found(layer, is_multipart, tmp_path):
    passes = {
        f"{layer}.AO": split_channels(f"{layer}.AO", LINEAR_PATCHES * 0),
        f"{layer}.Combined": split_channels(
            f"{layer}.Combined", np.dstack([LINEAR_PATCHES, DEPTH / 3])
        ),
        f"{layer}.Depth": {f"{layer}.Depth.Z": DEPTH},
        f"{layer}.Normal": split_channels(f"{layer}.Normal", -LINEAR_PATCHES, "XYZ"),
    }
    path = tmp_path / "a.exr"
    if is_multipart:
        save_parts(path, **passes)
    else:
        save_exr(path, {name: plane for part in passes.values() for name, plane in part.items()})
    assert read_pass_names(path) == list(passes) == list(read_passes(path))
    np.testing.assert_array_equal(read_image(path).pixels, LINEAR_PATCHES)
    np.testing.assert_array_equal(read_depth(path, LEFT_HALF_MASK.shape), DEPTH)
    with pytest.raises(IntrinsicError, match=f"{layer}.Normal is in world space"):
        read_normals(path, LEFT_HALF_MASK.shape)


@pytest.mark.parametrize("name", ["rgba", "anything"])
def test_colour_is_preferred_to_depth(name, tmp_path):
    parts = save_parts(
        tmp_path / "parts.exr", depth={"Z": DEPTH}, **{name: split_channels("", LINEAR_PATCHES)}
    )
    flat_path = save_exr(tmp_path / "flat.exr", {"Z": DEPTH, **split_channels("", LINEAR_PATCHES)})
    for path in (parts, flat_path):
        np.testing.assert_array_equal(read_image(path).pixels, LINEAR_PATCHES)
        np.testing.assert_array_equal(read_depth(path, LEFT_HALF_MASK.shape), DEPTH)


def test_layers_with_no_image_among_them_are_listed(tmp_path):
    path = save_exr(
        tmp_path / "a.exr",
        split_channels("DiffCol", LINEAR_PATCHES) | split_channels("DiffDir", LINEAR_PATCHES),
    )
    with pytest.raises(IntrinsicError, match="DiffCol, DiffDir"):
        read_image(path)


@pytest.mark.parametrize("truncated_byte_count", [1, 10_000])
def test_truncated_last_part_is_rejected(truncated_byte_count, tmp_path):
    noise = np.random.default_rng(0).random(LINEAR_PATCHES.shape, np.float32)
    path = save_parts(tmp_path / "a.exr", depth={"Z": DEPTH}, rgba=split_channels("", noise))
    path.write_bytes(path.read_bytes()[:-truncated_byte_count])
    with pytest.raises(IntrinsicError, match="cut short"):
        read_image(path)


# From linear sRGB, as published to four decimal places.
TO_AP1 = np.float32([[0.6131, 0.3395, 0.0474], [0.0702, 0.9164, 0.0135], [0.0206, 0.1096, 0.8698]])
TO_AP0 = np.float32([[0.4396, 0.3830, 0.1774], [0.0898, 0.8134, 0.0968], [0.0175, 0.1115, 0.8709]])
TO_P3 = np.float32([[0.8225, 0.1775, 0], [0.0332, 0.9668, 0], [0.0171, 0.0724, 0.9105]])
NORMALS = np.full(LINEAR_PATCHES.shape, (0, 0.6, 0.8), np.float32)


@pytest.mark.parametrize(
    ("interop_id", "pixels"),
    [
        ("lin_ap1_scene", LINEAR_PATCHES @ TO_AP1.T),
        ("ocio:lin_ap1_scene", LINEAR_PATCHES @ TO_AP1.T),
        ("lin_ap0_scene", LINEAR_PATCHES @ TO_AP0.T),
        ("lin_p3d65_display", LINEAR_PATCHES @ TO_P3.T),
        ("lin_ciexyzd65_scene", LINEAR_PATCHES @ TO_XYZ.T),
        ("g22_ap1_scene", (LINEAR_PATCHES @ TO_AP1.T) ** (1 / 2.2)),
        ("srgb_rec709_scene", 1.055 * LINEAR_PATCHES ** (1 / 2.4) - 0.055),
        ("data", LINEAR_PATCHES),
        ("unknown", LINEAR_PATCHES),
    ],
)
def test_colour_interop_id_selects_the_colour_space(interop_id, pixels, tmp_path):
    path = save_exr(tmp_path / "a.exr", split_channels("", pixels), colorInteropID=interop_id)
    assert_patches(read_image(path).pixels, 1e-3)


def test_unsupported_interop_id_is_rejected_only_for_colours(tmp_path):
    path = save_exr(
        tmp_path / "a.exr",
        split_channels("", LINEAR_PATCHES) | {"Z": DEPTH},
        colorInteropID="acescct_ap1",
    )
    with pytest.raises(IntrinsicError, match="colorInteropID acescct_ap1"):
        read_image(path)
    assert_patches(read_image(path, linear=True).pixels)
    np.testing.assert_array_equal(read_depth(path, LEFT_HALF_MASK.shape), DEPTH)


@pytest.mark.parametrize("reader", [read_depth, read_normals])
@pytest.mark.parametrize("layers", [["View.Combined"], ["View.Combined", "View.DiffCol"]])
def test_missing_pass_is_rejected_with_the_layer_names(reader, layers, tmp_path):
    channels = {
        name: plane
        for layer in layers
        for name, plane in split_channels(layer, LINEAR_PATCHES).items()
    }
    with pytest.raises(IntrinsicError, match=f"pass; its layers are {', '.join(layers)}$"):
        reader(save_exr(tmp_path / "a.exr", channels), LEFT_HALF_MASK.shape)


def test_unnamed_layer_is_geometry_only_if_its_values_fit(tmp_path):
    depth_path = save_exr(tmp_path / "depth.exr", split_channels("", np.dstack([DEPTH] * 3)))
    np.testing.assert_array_equal(read_depth(depth_path, LEFT_HALF_MASK.shape), DEPTH)
    normals_path = save_exr(tmp_path / "normals.exr", split_channels("", NORMALS))
    np.testing.assert_array_equal(read_normals(normals_path, LEFT_HALF_MASK.shape), NORMALS)
    image_path = save_exr(tmp_path / "image.exr", split_channels("", LINEAR_PATCHES))
    with pytest.raises(IntrinsicError, match="colour image"):
        read_depth(image_path, LEFT_HALF_MASK.shape)
    with pytest.raises(IntrinsicError, match="unit vectors"):
        read_normals(image_path, LEFT_HALF_MASK.shape)


def test_camera_space_normals_are_preferred_to_world_space_normals(tmp_path):
    channels = split_channels("View.Normal", -NORMALS, "XYZ") | split_channels(
        "View.normals", NORMALS, "XYZ"
    )
    path = save_exr(tmp_path / "a.exr", channels)
    np.testing.assert_array_equal(read_normals(path, LEFT_HALF_MASK.shape), NORMALS)
