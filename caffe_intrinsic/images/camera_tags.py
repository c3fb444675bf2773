"""The EXIF fields that describe the camera and the capture.

They are an allowlist, because serial numbers are also in maker notes, XMP and vendors' own tags,
and a thumbnail would show the input image.
"""

import math
from dataclasses import dataclass, field
from typing import BinaryIO

from .exif import ASCII, EXIF_DIRECTORY, GPS_DIRECTORY, UNDEFINED, Field, Fields, read_fields

MAX_FIELD_LENGTH = 256
PRIMARY_TAGS = {0x010F: "Make", 0x0110: "Model", 0x0132: "DateTime"}
EXIF_TAGS = {
    0x829A: "ExposureTime",
    0x829D: "FNumber",
    0x8827: "PhotographicSensitivity",
    0x9003: "DateTimeOriginal",
    0x9004: "DateTimeDigitized",
    0x9011: "OffsetTimeOriginal",
    0x920A: "FocalLength",
    0x9291: "SubsecTimeOriginal",
    0xA002: "PixelXDimension",
    0xA003: "PixelYDimension",
    0xA20E: "FocalPlaneXResolution",
    0xA20F: "FocalPlaneYResolution",
    0xA210: "FocalPlaneResolutionUnit",
    0xA404: "DigitalZoomRatio",
    0xA405: "FocalLengthIn35mmFilm",
    0xA432: "LensSpecification",
    0xA433: "LensMake",
    0xA434: "LensModel",
}
_GPS_TAGS = range(0x20)
_EXIF_VERSION = {0x9000: Field(UNDEFINED, tuple(b"0232"))}
_DIMENSION_TAGS = (0xA002, 0xA003)
_RESOLUTION_TAGS = (0xA20E, 0xA20F)
SQUARE_PIXEL_TOLERANCE = 0.03


@dataclass(frozen=True)
class CameraTags:
    """The fields of the primary, EXIF and GPS directories, for the upright image."""

    primary: Fields = field(default_factory=dict, hash=False)
    exif: Fields = field(default_factory=dict, hash=False)
    gps: Fields = field(default_factory=dict, compare=False, repr=False)

    def __bool__(self) -> bool:
        return bool(self.primary or self.exif or self.gps)

    def get_subdirectories(self, keep_location: bool) -> dict[int, Fields]:
        """Return the non-empty subdirectories to write, by pointer tag."""
        subdirectories: dict[int, Fields] = {}
        if self.exif:
            subdirectories[EXIF_DIRECTORY] = {**self.exif, **_EXIF_VERSION}
        if self.gps and keep_location:
            subdirectories[GPS_DIRECTORY] = self.gps
        return subdirectories

    def to_attributes(self) -> dict[str, str | float]:
        """Return the strings and single numbers under the names that OpenImageIO uses in EXR."""
        named = {PRIMARY_TAGS[tag]: value for tag, value in self.primary.items()}
        for tag, value in self.exif.items():
            name = EXIF_TAGS[tag]
            named[name if name in ("ExposureTime", "FNumber") else f"Exif:{name}"] = value
        attributes: dict[str, str | float] = {}
        for name, value in named.items():
            if value.field_type == ASCII:
                attributes[name] = value.to_text().encode(errors="replace").decode()
            elif value.is_rational and len(value.values) == 2:
                attributes[name] = float(value.to_number())
            elif len(value.values) == 1 and value.values[0] < 2**31:
                attributes[name] = value.values[0]
        return attributes


def _sanitise_fields(fields: Fields) -> Fields:
    """Drop oversized fields, and the bytes that follow the terminator of a string."""
    return {
        tag: Field.from_text(value.to_text().partition("\0")[0])
        if value.field_type == ASCII
        else value
        for tag, value in fields.items()
        if len(value.values) <= MAX_FIELD_LENGTH
    }


def _transpose_fields(fields: Fields) -> dict[int, Field]:
    """Swap the fields for x and y, except for the focal plane resolutions of square pixels.

    Cameras state slightly different ones for x and y, and COLMAP's focal length uses that for x.
    """
    x, y = (fields[tag].to_number() if tag in fields else 0 for tag in _RESOLUTION_TAGS)
    pairs = [_DIMENSION_TAGS]
    if x and y and not math.isclose(x, y, rel_tol=SQUARE_PIXEL_TOLERANCE):
        pairs.append(_RESOLUTION_TAGS)
    new_tags = {tag: other for pair in pairs for tag, other in (pair, pair[::-1])}
    return {new_tags.get(tag, tag): value for tag, value in fields.items()}


def read_camera_tags(file: BinaryIO, is_transposed: bool) -> CameraTags:
    """Read a TIFF file or EXIF block. With `is_transposed`, swap the fields for x and y."""
    first = read_fields(file, {*PRIMARY_TAGS, *EXIF_TAGS, EXIF_DIRECTORY, GPS_DIRECTORY})
    primary = {tag: first[tag] for tag in PRIMARY_TAGS if tag in first}
    exif = {tag: first[tag] for tag in EXIF_TAGS if tag in first}  # where TIFF/EP stores them
    if EXIF_DIRECTORY in first:
        exif |= read_fields(file, EXIF_TAGS, first[EXIF_DIRECTORY])
    if is_transposed:
        exif = _transpose_fields(exif)
    gps = read_fields(file, _GPS_TAGS, first[GPS_DIRECTORY]) if GPS_DIRECTORY in first else {}
    return CameraTags(*map(_sanitise_fields, (primary, exif, gps)))
