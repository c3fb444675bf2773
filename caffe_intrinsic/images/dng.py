"""The DNG fields that LibRaw ignores or misreads: default crop, white point and opcode lists."""

import io
import struct
from collections.abc import Mapping
from typing import Any

import numpy as np

from .metadata import read_directory

_SUBFILE_TYPE = 254
_SUB_IFDS = 330
_DNG_VERSION = 50706
_CROP_ORIGIN = 50719
_CROP_SIZE = 50720
_USER_CROP = 51125
_ANALOG_BALANCE = 50727
_AS_SHOT_NEUTRAL = 50728
_AS_SHOT_WHITE_XY = 50729
# CalibrationIlluminant, ColorMatrix and CameraCalibration of each illuminant.
_CALIBRATION_FIELDS = ((50778, 50721, 50723), (50779, 50722, 50724))
# Correlated colour temperature in kelvins, by EXIF LightSource value.
_ILLUMINANT_TEMPERATURES = {
    **dict.fromkeys([3, 17], 2850),
    **dict.fromkeys([1, 4, 9, 18, 20], 5500),
    **dict.fromkeys([10, 19, 21], 6500),
    **dict.fromkeys([11, 22], 7500),
    **dict.fromkeys([2, 14], 4150),
    **{12: 6400, 13: 5050, 15: 3525, 16: 2925, 23: 5000, 24: 3200},
}
_RATIONAL_TYPE = 5
_ENTRY_SIZE = 12

Fields = Mapping[int, Any]


def read_raw_fields(data: bytes) -> Fields:
    """Read the IFD of a DNG's raw image. It is empty for any other format."""
    file = io.BytesIO(data)
    first_directory = read_directory(file)
    if _DNG_VERSION not in first_directory:
        return {}
    offsets = np.ravel(first_directory.get(_SUB_IFDS, ())).tolist()
    directories = [first_directory, *(read_directory(file, offset) for offset in offsets)]
    return next((fields for fields in directories if not fields.get(_SUBFILE_TYPE)), {})


def get_default_crop(fields: Fields, height: int, width: int) -> np.ndarray:
    """Return (top, left, bottom, right) within the active area of `height` × `width` pixels."""
    origin = np.array(fields.get(_CROP_ORIGIN, (0, 0)), float)[::-1]
    size = np.array(fields.get(_CROP_SIZE, (width, height)), float)[::-1]
    user_crop = np.array(fields.get(_USER_CROP, (0, 0, 1, 1)), float)  # the chosen aspect ratio
    return (origin + size * user_crop.reshape(2, 2)).ravel()


def _compute_neutral(fields: Fields) -> np.ndarray:
    """Convert AsShotWhiteXY to camera coordinates, as chapter 6 of the DNG specification does."""
    x, y = map(float, fields[_AS_SHOT_WHITE_XY])
    white = np.array([x, y, 1 - x - y])
    neutrals = {}
    for illuminant_tag, matrix_tag, calibration_tag in _CALIBRATION_FIELDS:
        if matrix_tag in fields:
            neutral = np.array(fields[matrix_tag], float).reshape(-1, 3) @ white
            if calibration_tag in fields:
                calibration = np.array(fields[calibration_tag], float).reshape(len(neutral), -1)
                neutral = calibration @ neutral
            illuminant = fields.get(illuminant_tag, 0)
            neutrals[1 / _ILLUMINANT_TEMPERATURES.get(illuminant, 5000)] = neutral
    slope = (x - 0.3320) / (0.1858 - y)
    temperature = np.polyval([449, 3525, 6823.3, 5520.33], slope)  # McCamy's approximation
    knots = sorted(neutrals)
    channels = np.transpose([neutrals[knot] for knot in knots])
    neutral = np.array([np.interp(1 / temperature, knots, channel) for channel in channels])
    neutral *= np.array(fields.get(_ANALOG_BALANCE, 1), float)
    if not np.all(neutral > 0):
        raise ValueError(f"AsShotWhiteXY=({x}, {y}) is outside the camera's gamut")
    return neutral / neutral.max()


def replace_white_xy(data: bytes) -> bytes:
    """Rewrite AsShotWhiteXY as the equivalent AsShotNeutral, which LibRaw applies correctly."""
    fields = read_directory(io.BytesIO(data))
    if _AS_SHOT_WHITE_XY not in fields or _AS_SHOT_NEUTRAL in fields:
        return data
    neutral = _compute_neutral(fields)
    byte_order = "<" if data.startswith(b"II") else ">"
    (ifd_offset,) = struct.unpack_from(f"{byte_order}I", data, 4)
    entry_offset = ifd_offset + 2
    while struct.unpack_from(f"{byte_order}H", data, entry_offset)[0] != _AS_SHOT_WHITE_XY:
        entry_offset += _ENTRY_SIZE
    entry = struct.pack(
        f"{byte_order}HHII", _AS_SHOT_NEUTRAL, _RATIONAL_TYPE, len(neutral), len(data)
    )
    rationals = np.array([(round(value * 10**6), 10**6) for value in neutral], f"{byte_order}u4")
    return data[:entry_offset] + entry + data[entry_offset + _ENTRY_SIZE :] + rationals.tobytes()
