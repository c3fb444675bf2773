"""Detects Adobe RGB from the EXIF fields of a DCF option file, which has no ICC profile."""

from typing import BinaryIO

import numpy as np

from .colour import ADOBE_RGB_GAMMA, ADOBE_RGB_PRIMARIES
from .encoded_image import EncodedImage
from .exif import EXIF_DIRECTORY, Fields, read_fields

_INTEROPERABILITY_DIRECTORY = 0xA005
_COLOUR_SPACE = 0xA001
_INTEROPERABILITY_INDEX = 1
_PRIMARY_CHROMATICITIES = 319
_SRGB = 1
_ADOBE_RGB = 2  # the second value is not in the standard, but some cameras write it


def _is_adobe_rgb(exif: BinaryIO) -> bool:
    first = read_fields(exif, (EXIF_DIRECTORY, _PRIMARY_CHROMATICITIES))
    fields: Fields = {}
    if pointer := first.get(EXIF_DIRECTORY):
        fields = read_fields(exif, (_COLOUR_SPACE, _INTEROPERABILITY_DIRECTORY), pointer)
    colour_space = fields.get(_COLOUR_SPACE)
    if colour_space and colour_space.to_number() in (_SRGB, _ADOBE_RGB):
        return colour_space.to_number() == _ADOBE_RGB
    if pointer := fields.get(_INTEROPERABILITY_DIRECTORY):
        index = read_fields(exif, [_INTEROPERABILITY_INDEX], pointer).get(_INTEROPERABILITY_INDEX)
        if index and index.to_text() == "R03":
            return True
    primaries = first.get(_PRIMARY_CHROMATICITIES)
    if not primaries or len(primaries.values) != 12:
        return False
    numerators, denominators = np.reshape(primaries.values, (6, 2)).T
    return np.allclose(numerators / denominators.clip(1), ADOBE_RGB_PRIMARIES[:6], atol=2e-3)


def apply_exif_colour_space(encoded: EncodedImage, exif: BinaryIO) -> None:
    """Mark an otherwise untagged image as Adobe RGB if `exif`, a TIFF structure, says so."""
    if encoded.profile or encoded.transfer_function or encoded.primaries:
        return
    if encoded.colour.dtype.kind != "f" and _is_adobe_rgb(exif):
        encoded.primaries = ADOBE_RGB_PRIMARIES
        encoded.transfer_function = ADOBE_RGB_GAMMA
