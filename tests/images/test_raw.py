"""Camera RAW: crop, white balance, lens corrections and clipped highlights."""

import struct
from types import SimpleNamespace

import numpy as np
import pytest
import tifffile
from patches import LINEAR_PATCHES, SAMPLES, assert_patches, sample_quadrants

from caffe_intrinsic import IntrinsicError
from caffe_intrinsic.images.raw import _crop_image
from caffe_intrinsic.images.read import read_image

XYZ_TO_SRGB = np.array(
    [[3.2405, -1.5371, -0.4985], [-0.9693, 1.8760, 0.0416], [0.0556, -0.2040, 1.0572]]
)
ORIENTATION = 274
BLACK_LEVEL_REPEAT = 50713
BLACK_LEVEL = 50714
WHITE_LEVEL = 50717
CROP_ORIGIN = 50719
CROP_SIZE = 50720
USER_CROP = 51125
ACTIVE_AREA = 50829
COLOUR_MATRIX_1 = 50721
COLOUR_MATRIX_2 = 50722
ILLUMINANT_2 = 50779
ANALOG_BALANCE = 50727
NEUTRAL = 50728
WHITE_XY = 50729
RESPONSE_LIMIT = 50734
OPCODE_LISTS = {1: 51008, 2: 51009, 3: 51022}
LEVELS = [(0, 65535), (256, 4095), (64, 1023)]


def make_rationals(values, tiff_type="2I"):
    pairs = [number for value in np.ravel(values) for number in (round(value * 10_000), 10_000)]
    return tiff_type, np.size(values), pairs


def make_opcode_list(*opcodes, flags=0):
    data = struct.pack(">I", len(opcodes))
    for opcode_id, parameters in opcodes:
        data += struct.pack(">4I", opcode_id, 0x01030000, flags, len(parameters)) + parameters
    return 7, len(data), data


def write_dng(path, image, fields, levels=(0, 65535), mosaic=True, byte_order="<"):
    """Write `image` as a DNG whose camera space is linear sRGB, with an RGGB mosaic."""
    black, white = levels
    metadata = {
        50706: ("B", 4, b"\1\4\0\0"),
        50708: ("s", 0, "Synthetic camera"),
        50778: ("H", 1, 21),
        COLOUR_MATRIX_1: make_rationals(XYZ_TO_SRGB, "2i"),
        WHITE_LEVEL: ("I", 1, white) if mosaic else ("I", 3, (white,) * 3),
        BLACK_LEVEL: ("I", 3, (black,) * 3),
    }
    if WHITE_XY not in fields:
        metadata[NEUTRAL] = make_rationals([1, 1, 1])
    if mosaic:
        rows, columns = np.indices(image.shape[:2])
        image = image[rows, columns, rows % 2 + columns % 2]
        metadata[33421] = ("H", 2, (2, 2))
        metadata[33422] = ("B", 4, b"\0\1\1\2")
        metadata[BLACK_LEVEL_REPEAT] = ("H", 2, (2, 2))
        metadata[BLACK_LEVEL] = ("I", 4, (black,) * 4)
    tifffile.imwrite(
        path,
        np.rint(black + image * (white - black)).astype(np.uint16),
        photometric="cfa" if mosaic else "linear_raw",
        planarconfig=None if mosaic else "contig",
        byteorder=byte_order,
        metadata=None,
        extratags=[(tag, *value, False) for tag, value in (metadata | fields).items()],
    )
    return path


@pytest.mark.parametrize(("orientation", "rotation_count"), [(1, 0), (3, 2), (6, -1), (8, 1)])
@pytest.mark.parametrize("margin", [0, 4])
def test_default_crop_is_applied_before_rotation(orientation, rotation_count, margin, tmp_path):
    sensor = np.full((64 + margin, 90 + margin, 3), (0.8, 0, 0.8))
    sensor[margin + 3 :, margin + 7 :][:48, :64] = LINEAR_PATCHES
    fields = {
        ORIENTATION: ("H", 1, orientation),
        ACTIVE_AREA: ("I", 4, (margin, margin, *sensor.shape[:2])),
        CROP_ORIGIN: make_rationals([7, 3]),
        CROP_SIZE: ("I", 2, (64, 48)),
    }
    actual = read_image(write_dng(tmp_path / "a.dng", sensor, fields)).pixels
    expected = np.rot90(LINEAR_PATCHES, rotation_count)
    assert actual.shape == expected.shape
    assert np.mean(np.abs(actual - expected).max(2) < 0.01) > 0.75  # demosaicing blurs the edges


def test_user_crop_selects_the_aspect_ratio(tmp_path):
    path = write_dng(
        tmp_path / "a.dng", LINEAR_PATCHES, {USER_CROP: make_rationals([0, 0.125, 1, 0.875])}
    )
    assert read_image(path).pixels.shape == (48, 48, 3)


def test_crop_of_other_formats_is_relative_to_the_whole_sensor():
    sizes = SimpleNamespace(height=48, width=64, top_margin=10, left_margin=20, pixel_aspect=1)
    vars(sizes).update(crop_top_margin=12, crop_left_margin=24, crop_height=40, crop_width=56)
    np.testing.assert_array_equal(
        _crop_image(LINEAR_PATCHES, sizes, {}), LINEAR_PATCHES[2:42, 4:60]
    )


@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize(("x", "y"), [(0.4, 0.39), (0.29, 0.31)])
def test_white_xy_balances_as_the_equivalent_neutral(x, y, byte_order, tmp_path):
    neutral = XYZ_TO_SRGB @ [x, y, 1 - x - y]
    sensor = LINEAR_PATCHES * neutral / neutral.max()
    fields = {WHITE_XY: make_rationals([x, y])}
    path = write_dng(tmp_path / "a.dng", sensor, fields, byte_order=byte_order)
    assert_patches(read_image(path).pixels, 2e-3)


def test_white_xy_uses_the_calibration_of_its_illuminant(tmp_path):
    tungsten_matrix = np.diag([0.7, 1, 2]) @ XYZ_TO_SRGB
    balance = np.array([1.1, 1, 0.9])
    neutral = balance * (tungsten_matrix @ [0.4476, 0.4074, 0.145])
    fields = {
        WHITE_XY: make_rationals([0.4476, 0.4074]),
        ILLUMINANT_2: ("H", 1, 17),
        COLOUR_MATRIX_2: make_rationals(tungsten_matrix, "2i"),
        ANALOG_BALANCE: make_rationals(balance),
    }
    sensor = np.full(LINEAR_PATCHES.shape, 0.4 * neutral / neutral.max())
    actual = read_image(write_dng(tmp_path / "a.dng", sensor, fields)).pixels
    np.testing.assert_allclose(sample_quadrants(actual), 0.4, atol=3e-3)


@pytest.mark.parametrize("levels", LEVELS)
@pytest.mark.parametrize("is_stated", [False, True])
def test_highlights_that_clip_below_the_white_level_are_white(levels, is_stated, tmp_path):
    neutral = [0.5, 1, 0.65]
    sensor = LINEAR_PATCHES * neutral * 0.88
    sensor[24:, 32:] = 0.88
    fields = {NEUTRAL: make_rationals(neutral)}
    if is_stated:
        fields[RESPONSE_LIMIT] = make_rationals(0.88)
    actual = sample_quadrants(
        read_image(write_dng(tmp_path / "a.dng", sensor, fields, levels)).pixels
    )
    np.testing.assert_allclose(actual[1, 1], 1, atol=3e-3)
    np.testing.assert_allclose(actual[0], sample_quadrants(LINEAR_PATCHES)[0], atol=5e-3)


def test_gain_map_sample_is_uniform():
    np.testing.assert_allclose(read_image(SAMPLES / "gain-map.dng").pixels, 0.3, atol=0.01)


def pack_gain_map(corner_gains, top=0, left=0, plane_count=1, pitch=1):
    header = (top, left, 48, 64, 0, plane_count, pitch, pitch, 2, 2, 1, 1, 0, 0, plane_count)
    return 9, struct.pack(">10I4dI", *header) + np.asarray(corner_gains, ">f4").tobytes()


@pytest.mark.parametrize("levels", LEVELS)
@pytest.mark.parametrize(("list_number", "mosaic"), [(2, True), (3, True), (2, False)])
def test_gain_maps_remove_lens_shading(list_number, mosaic, levels, tmp_path):
    corners = np.random.default_rng(0).uniform(1, 2.5, (2, 2, 3))
    y, x = ((np.arange(size) + 0.5) / size for size in (48, 64))
    gains = np.einsum("iy,jx,ijc->yxc", [1 - y, y], [1 - x, x], corners)
    opcodes = [pack_gain_map(corners, plane_count=3)]
    if list_number == 2 and mosaic:  # as phones write it: one map for each position in the mosaic
        opcodes = [
            pack_gain_map(corners[..., top + left], top, left, pitch=2)
            for top, left in np.ndindex(2, 2)
        ]
    fields = {OPCODE_LISTS[list_number]: make_opcode_list(*opcodes)}
    path = write_dng(tmp_path / "a.dng", LINEAR_PATCHES / gains, fields, levels, mosaic)
    assert_patches(read_image(path).pixels, 4e-3)


def test_radial_vignette_and_distortion_are_corrected(tmp_path):
    y, x = (np.indices((48, 64)) + 0.5 - np.reshape([24, 32], (2, 1, 1))) / 40
    radius_squared = x * x + y * y
    sensor = np.dstack([(0.3 + 0.2 * x) / (1 + 0.8 * radius_squared)] * 3)
    vignette = 3, struct.pack(">7d", 0.8, 0, 0, 0, 0, 0.5, 0.5)
    warp = 1, struct.pack(">I8d", 1, 0.9, -0.1, 0, 0, 0, 0, 0.5, 0.5)
    path = write_dng(
        tmp_path / "a.dng", sensor, {OPCODE_LISTS[3]: make_opcode_list(vignette, warp)}
    )
    expected = 0.3 + 0.2 * x * (0.9 - 0.1 * radius_squared)
    np.testing.assert_allclose(read_image(path).pixels[..., 1], expected, atol=3e-3)


@pytest.mark.parametrize(
    "opcode", [(4, struct.pack(">2I", 0, 0)), (5, struct.pack(">5I", 0, 1, 0, 10, 21))]
)
def test_bad_pixels_are_interpolated(opcode, tmp_path):
    sensor = np.full(LINEAR_PATCHES.shape, 0.3)
    sensor[10, 21] = 0
    path = write_dng(tmp_path / "a.dng", sensor, {OPCODE_LISTS[1]: make_opcode_list(opcode)})
    np.testing.assert_allclose(read_image(path).pixels, 0.3, atol=1e-3)


def test_unsupported_opcode_is_rejected_unless_it_is_optional(tmp_path):
    path = tmp_path / "a.dng"
    fisheye = (2, bytes(52))
    write_dng(path, LINEAR_PATCHES, {OPCODE_LISTS[3]: make_opcode_list(fisheye, flags=1)})
    assert_patches(read_image(path).pixels)
    write_dng(path, LINEAR_PATCHES, {OPCODE_LISTS[3]: make_opcode_list(fisheye)})
    with pytest.raises(IntrinsicError, match="WarpFisheye in OpcodeList3"):
        read_image(path)


def test_truncated_gain_map_is_rejected(tmp_path):
    opcode_id, parameters = pack_gain_map(np.ones((2, 2)))
    fields = {OPCODE_LISTS[2]: make_opcode_list((opcode_id, parameters[:-4]))}
    with pytest.raises(IntrinsicError, match="damaged metadata"):
        read_image(write_dng(tmp_path / "a.dng", LINEAR_PATCHES, fields))
