"""HEIC and AVIF, which share a container, through pillow-heif."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import IntrinsicError
from .colour import parse_cicp
from .encoded_image import DAMAGED_FILE_MESSAGE, EncodedImage, check_size, wrap_array
from .exif import open_exif_block
from .exif_colour import apply_exif_colour_space
from .metadata import parse_exif_metadata, parse_xmp_metadata

MAGIC = re.compile(rb"....ftyp(hei[cxms]|hev[cx]|m[is]f1|avi[fs])", re.DOTALL)
_DECODER_ERRORS = (ValueError, EOFError, SyntaxError, RuntimeError)


def open_heif(path: Path) -> Any:
    """Open the primary image without decoding it."""
    import pillow_heif

    try:
        heif = pillow_heif.open_heif(path, convert_hdr_to_8bit=False)
        return heif[heif.primary_index]
    except (*_DECODER_ERRORS, IndexError):
        raise IntrinsicError(DAMAGED_FILE_MESSAGE) from None


def _decode_pixels(path: Path, heif: Any) -> np.ndarray:
    try:
        return np.array(heif)  # a copy, as the decoded pixels are freed with `heif`
    except _DECODER_ERRORS:  # pillow-heif has no AV1 decoder, and libvips has none for HEVC
        from .vips import decode_avif

        return decode_avif(path)


def read_heif(path: Path) -> EncodedImage:
    heif = open_heif(path)
    check_size(*heif.size)
    pixels = _decode_pixels(path, heif)
    bit_depth = heif.info["bit_depth"]
    if 8 < bit_depth < 16:  # the decoder only shifts left; replicate bits so that white is 65535
        pixels = pixels | pixels >> bit_depth
    encoded = wrap_array(pixels)
    encoded.premultiplied = heif.premultiplied_alpha
    encoded.profile = heif.info.get("icc_profile")
    encoded.metadata = parse_exif_metadata(heif.info["exif"]) | parse_xmp_metadata(
        heif.info.get("xmp")
    )
    if nclx := heif.info.get("nclx_profile"):
        encoded.primaries, encoded.transfer_function = parse_cicp(
            nclx["color_primaries"], nclx["transfer_characteristics"]
        )
    apply_exif_colour_space(encoded, open_exif_block(heif.info["exif"]))
    return encoded
