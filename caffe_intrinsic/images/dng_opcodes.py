"""DNG opcode lists: lens shading, distortion and defective pixels. LibRaw applies none of them."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from ..errors import IntrinsicError
from .dng import Fields

_OPCODE_LISTS = {1: 51008, 2: 51009, 3: 51022}  # as stored, linearised, and demosaiced
_OPCODE_NAMES = dict(
    enumerate(
        """WarpRectilinear WarpFisheye FixVignetteRadial FixBadPixelsConstant FixBadPixelsList
        TrimBounds MapTable MapPolynomial GainMap DeltaPerRow DeltaPerColumn ScalePerRow
        ScalePerColumn WarpRectilinear2""".split(),
        start=1,
    )
)
_SUPPORTED_LISTS = {
    "FixBadPixelsConstant": (1,),
    "FixBadPixelsList": (1,),
    "GainMap": (2, 3),
    "FixVignetteRadial": (2, 3),
    "WarpRectilinear": (3,),
}
_OPTIONAL_FLAG = 1
_COMPRESSION = 259
_LOSSY_JPEG = 34892
_GAIN_MAP_HEADER = struct.Struct(">4i6I4dI")


@dataclass(frozen=True)
class Opcode:
    name: str
    list_number: int
    parameters: bytes


def read_opcodes(fields: Fields) -> Iterator[Opcode]:
    """Yield the supported opcodes, and raise for any other that the file marks as mandatory."""
    for list_number, tag in _OPCODE_LISTS.items():
        data = fields.get(tag, b"")
        offset = 4
        for _ in range(int.from_bytes(data[:4])):
            opcode_id, _, flags, size = struct.unpack_from(">4I", data, offset)
            offset += 16 + size
            name = _OPCODE_NAMES.get(opcode_id, f"number {opcode_id}")
            if name == "MapPolynomial" and fields.get(_COMPRESSION) == _LOSSY_JPEG:
                continue  # part of the lossy encoding, which LibRaw decodes
            if list_number in _SUPPORTED_LISTS.get(name, ()):
                yield Opcode(name, list_number, data[offset - size : offset])
            elif not flags & _OPTIONAL_FLAG:
                raise IntrinsicError(
                    f"the mandatory DNG opcode {name} in OpcodeList{list_number} is not supported"
                )


def fix_bad_pixels(mosaic: np.ndarray, opcode: Opcode) -> None:
    """Replace the listed pixels of a Bayer `mosaic` by the mean of their same-colour neighbours."""
    if opcode.name == "FixBadPixelsConstant":
        is_bad = mosaic == int.from_bytes(opcode.parameters[:4])
    else:
        is_bad = np.zeros(mosaic.shape, bool)
        values = np.frombuffer(opcode.parameters, ">u4")
        points, rectangles = np.split(values[3:], [2 * values[1]])
        is_bad[points[::2], points[1::2]] = True
        for top, left, bottom, right in rectangles.reshape(-1, 4):
            is_bad[top:bottom, left:right] = True
    for row, column in np.ndindex(2, 2):
        plane = mosaic[row::2, column::2]
        is_good = ~is_bad[row::2, column::2]
        total = cv2.boxFilter(plane * is_good, cv2.CV_32F, (3, 3), normalize=False)
        count = cv2.boxFilter(is_good.view(np.uint8), cv2.CV_32F, (3, 3), normalize=False)
        plane[~is_good] = np.rint(total[~is_good] / count[~is_good].clip(1))


def _compute_interpolation_weights(positions: np.ndarray, point_count: int) -> np.ndarray:
    """Compute the (len(positions), point_count) matrix of clamped linear interpolation."""
    distances = np.abs(positions.clip(0, point_count - 1)[:, None] - np.arange(point_count))
    return (1 - distances).clip(0).astype(np.float32)


def _multiply_gain_map(gains: np.ndarray, planes: np.ndarray, parameters: bytes) -> None:
    header = _GAIN_MAP_HEADER.unpack_from(parameters)
    top, left, bottom, right, first_plane, plane_count, row_pitch, column_pitch = header[:8]
    point_counts = header[8:10]
    spacings = header[10:12]
    origins = header[12:14]
    if min(spacings) <= 0 and min(point_counts) > 1:
        raise ValueError(f"GainMap has spacing {spacings}")
    values = np.frombuffer(parameters, ">f4", offset=_GAIN_MAP_HEADER.size)
    table: np.ndarray = values.reshape(*point_counts, header[14]).astype(np.float32)
    area = np.s_[top:bottom:row_pitch, left:right:column_pitch]
    weights = []
    for axis in (0, 1):
        size = gains.shape[axis]
        centres = (np.arange(size)[area[axis]] + 0.5) / size
        positions = (centres - origins[axis]) / (spacings[axis] or 1)
        weights.append(_compute_interpolation_weights(positions, point_counts[axis]))
    for plane in range(first_plane, min(first_plane + plane_count, 4)):
        gain = weights[0] @ table[..., min(plane, table.shape[2] - 1)] @ weights[1].T
        np.multiply(gains[area], gain[..., None], out=gains[area], where=planes[area] == plane)


def _compute_offsets(
    shape: tuple[int, ...], centre_x: float, centre_y: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """Compute x and y from the optical centre, in units of the distance to the farthest corner."""
    height, width = shape[:2]
    radius = float(
        np.hypot(max(centre_x, 1 - centre_x) * width, max(centre_y, 1 - centre_y) * height)
    )
    x = (np.arange(width, dtype=np.float32) + 0.5 - centre_x * width) / radius
    y = (np.arange(height, dtype=np.float32) + 0.5 - centre_y * height) / radius
    return x[None], y[:, None], radius


def compute_gains(opcodes: list[Opcode], colours: np.ndarray) -> np.ndarray:
    """Compute the product of the GainMap and FixVignetteRadial `opcodes` for each raw sample.

    `colours` is (H, W, C): each sample's colour plane, with C = 1 for a mosaic. Gains are smooth,
    so those of OpcodeList3 can be applied before demosaicing too.
    """
    gains = np.ones(colours.shape, np.float32)
    for opcode in opcodes:
        if opcode.name == "GainMap":
            is_mosaic = opcode.list_number == 2 and colours.shape[2] == 1  # it has one plane
            planes = np.zeros_like(colours) if is_mosaic else colours
            _multiply_gain_map(gains, planes, opcode.parameters)
        else:
            *coefficients, centre_x, centre_y = struct.unpack(">7d", opcode.parameters)
            x, y, _ = _compute_offsets(gains.shape, centre_x, centre_y)
            gains *= np.polyval(np.float32([*coefficients[::-1], 1]), x * x + y * y)[..., None]
    if not np.all(np.isfinite(gains)):
        raise ValueError("the lens shading gains are not finite")
    return gains


def warp_rectilinear(pixels: np.ndarray, opcode: Opcode) -> np.ndarray:
    """Correct the radial and tangential distortion of (H, W, C) `pixels`."""
    values = np.frombuffer(opcode.parameters, ">f8", offset=4)
    coefficient_sets = values[:-2].reshape(-1, 6).tolist()
    x, y, radius = _compute_offsets(pixels.shape, *values[-2:].tolist())
    radius_squared = x * x + y * y
    warped = np.empty_like(pixels)
    for plane in range(pixels.shape[2]):
        coefficients = coefficient_sets[min(plane, len(coefficient_sets) - 1)]
        *radial, tangential_0, tangential_1 = coefficients
        stretch = np.polyval(np.float32(radial[::-1]), radius_squared) - 1
        shift_x = (
            stretch * x + 2 * tangential_0 * x * y + tangential_1 * (radius_squared + 2 * x * x)
        )
        shift_y = (
            stretch * y + 2 * tangential_1 * x * y + tangential_0 * (radius_squared + 2 * y * y)
        )
        warped[..., plane] = cv2.remap(
            pixels[..., plane],
            shift_x * radius,
            shift_y * radius,
            cv2.INTER_CUBIC | cv2.WARP_RELATIVE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
    return warped
