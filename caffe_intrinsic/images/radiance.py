"""Reads Radiance HDR files."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import IntrinsicError
from .colour import XYZ_PRIMARIES
from .encoded_image import DAMAGED_FILE_MESSAGE, EncodedImage, check_size, wrap_array

MAGIC = b"#?"
_HEADER = re.compile(rb"(.*?\n)\n([-+][XY]) (\d{1,9}) ([-+][XY]) (\d{1,9})\n", re.DOTALL)
_PRIMARIES = re.compile(rb"^PRIMARIES=((?:\s*-?\d*\.?\d+){8})", re.MULTILINE)


def _decode_scanlines(data: bytes, scanline_count: int, scanline_length: int) -> np.ndarray:
    """Decode run-length encoded RGBE with FFmpeg, which accepts only one header layout."""
    import av

    header = b"#?RADIANCE\nFORMAT=32-bit_rle_rgbe\n\n-Y %d +X %d\n" % (
        scanline_count,
        scanline_length,
    )
    # FFmpeg fills a truncated scanline with black. This padding decodes to about 1e38 instead.
    packet = av.Packet(header + data + b"\xff" * (4 * scanline_length + 512))
    with suppress(av.FFmpegError, IndexError):
        decoder: Any = av.CodecContext.create("hdr", "r")
        pixels: np.ndarray = decoder.decode(packet)[0].to_ndarray()
        if pixels[-1].max() < 1e35:
            return pixels
    raise IntrinsicError(DAMAGED_FILE_MESSAGE)


def read_radiance(path: Path) -> EncodedImage:
    data = path.read_bytes()
    if not (header := _HEADER.match(data)):
        raise IntrinsicError("the file's header is damaged")
    variables, major_axis, scanline_count, minor_axis, scanline_length = header.groups()
    check_size(int(scanline_length), int(scanline_count))
    pixels = _decode_scanlines(data[header.end() :], int(scanline_count), int(scanline_length))
    pixels = pixels.swapaxes(0, 1) if b"X" in major_axis else pixels
    step_y = -1 if b"+Y" in (major_axis, minor_axis) else 1
    step_x = -1 if b"-X" in (major_axis, minor_axis) else 1
    encoded = wrap_array(pixels[::step_y, ::step_x])
    if b"32-bit_rle_xyze" in variables:
        encoded.primaries = XYZ_PRIMARIES
    elif primaries := _PRIMARIES.search(variables):
        encoded.primaries = [float(value) for value in primaries[1].split()]
    return encoded
