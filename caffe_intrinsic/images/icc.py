"""Builds matrix/TRC ICC profiles, for colour spaces that an input named without a profile."""

import struct
from collections.abc import Sequence

import numpy as np

from .colour import (
    XYZ_PRIMARIES,
    TransferFunction,
    compute_adaptation_matrix,
    compute_conversion_matrix,
)

_D50 = np.array([0.9642, 1, 0.8249])  # white of the profile connection space
_SRGB_PARAMETERS = (2.4, 1 / 1.055, 0.055 / 1.055, 1 / 12.92, 0.04045)
_HEADER_SIZE = 128


def _pack_fixed_point(values: np.ndarray | Sequence[float]) -> bytes:
    return np.rint(np.multiply(values, 65536)).astype(">i4").tobytes()


def _pack_text(text: str) -> bytes:
    encoded = text.encode("utf-16-be")
    return struct.pack(">4s4xII4sII", b"mluc", 1, 12, b"enUS", len(encoded), 28) + encoded


def _pack_transfer_function(transfer_function: TransferFunction) -> bytes:
    if transfer_function == "srgb":
        function_type = 3
        parameters: Sequence[float] = _SRGB_PARAMETERS
    else:
        function_type = 0
        parameters = (float(transfer_function),)
    return struct.pack(">4s4xH2x", b"para", function_type) + _pack_fixed_point(parameters)


def build_icc_profile(primaries: Sequence[float], transfer_function: TransferFunction) -> bytes:
    """Build an ICC v4 display profile. `transfer_function` is "srgb" or an exponent."""
    to_xyz = compute_conversion_matrix(primaries, XYZ_PRIMARIES)
    adaptation = compute_adaptation_matrix(to_xyz.sum(1), _D50)
    red, green, blue = (adaptation @ to_xyz).T
    colours = {b"wtpt": _D50, b"rXYZ": red, b"gXYZ": green, b"bXYZ": blue}
    metadata = {
        b"desc": _pack_text("Wide-gamut RGB"),
        b"cprt": _pack_text("No copyright"),
        b"chad": b"sf32\0\0\0\0" + _pack_fixed_point(adaptation),
        **{name: b"XYZ \0\0\0\0" + _pack_fixed_point(xyz) for name, xyz in colours.items()},
        **dict.fromkeys([b"rTRC", b"gTRC", b"bTRC"], _pack_transfer_function(transfer_function)),
    }
    table = struct.pack(">I", len(metadata))
    data_offset = _HEADER_SIZE + 4 + 12 * len(metadata)
    data = b""
    for name, value in metadata.items():
        table += struct.pack(">4sII", name, data_offset + len(data), len(value))
        data += value + bytes(-len(value) % 4)
    header = struct.pack(">I4xI12s", data_offset + len(data), 0x04300000, b"mntrRGB XYZ ")
    header += struct.pack(">3H6x4s28x", 2000, 1, 1, b"acsp")  # a fixed date: output is reproducible
    header += _pack_fixed_point(_D50)
    return header.ljust(_HEADER_SIZE, b"\0") + table + data
