"""Reads Netpbm files (PGM and PPM), in ASCII or binary."""

import re
from pathlib import Path

import numpy as np

from ..errors import IntrinsicError
from .encoded_image import DAMAGED_FILE_MESSAGE, EncodedImage, check_size, wrap_array

MAGICS = (b"P2", b"P3", b"P5", b"P6")
_HEADER = re.compile(rb"P\d" + rb"(?:\s|#[^\r\n]*+)++(\d{1,9}+)" * 3 + rb"\s")


def read_netpbm(path: Path) -> EncodedImage:
    data = path.read_bytes()
    if not (header := _HEADER.match(data)) or not 0 < int(header[3]) < 65536:
        raise IntrinsicError("the file's header is damaged")
    width, height, max_value = map(int, header.groups())
    check_size(width, height)
    sample_count = height * width * (3 if data[1] in b"36" else 1)
    samples: np.ndarray
    try:
        if data[1] in b"23":
            samples = np.fromstring(data[header.end() :], np.uint16, sep=" ")[:sample_count]
        else:
            samples = np.frombuffer(
                data, "u1" if max_value < 256 else ">u2", sample_count, header.end()
            )
        samples = samples.reshape(height, width, sample_count // (height * width or 1))
    except ValueError:
        raise IntrinsicError(DAMAGED_FILE_MESSAGE) from None
    if max_value == 255:
        return wrap_array(samples.astype(np.uint8))
    lookup_table = np.rint(np.arange(65536).clip(0, max_value) * (65535 / max_value)).astype(
        np.uint16
    )
    return wrap_array(lookup_table[samples])
