"""The metadata that outputs inherit: resolution, artist, copyright and camera tags."""

import struct
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, BinaryIO

from .camera_tags import CameraTags, read_camera_tags
from .exif import RATIONAL, SHORT, Field, Fields, open_exif_block, pack_exif, read_fields

ARTIST, COPYRIGHT = 315, 33432
ORIENTATION = 274
X_RESOLUTION, Y_RESOLUTION, RESOLUTION_UNIT = 282, 283, 296
_INCHES_PER_UNIT: dict[float, float] = {2: 1.0, 3: 1 / 2.54}  # by ResolutionUnit
_DUBLIN_CORE = "{http://purl.org/dc/elements/1.1/}"


@dataclass(frozen=True)
class ImageMetadata:
    dpi: tuple[float, float] | None = None  # x and y
    artist: str = ""
    copyright: str = ""
    camera: CameraTags = field(default_factory=CameraTags)
    # The input's EXIF orientation. It is never written, as decoding has applied it.
    orientation: int = field(default=1, compare=False)
    keep_location: bool = False  # write `camera.gps`

    def __or__(self, other: "ImageMetadata") -> "ImageMetadata":
        """Fill the empty fields from `other`."""
        return ImageMetadata(
            self.dpi or other.dpi,
            self.artist or other.artist,
            self.copyright or other.copyright,
            self.camera or other.camera,
            max(self.orientation, other.orientation),
        )

    def get_primary_fields(self) -> Fields:
        """Return the non-empty fields of the first IFD, except for the resolution."""
        texts = {ARTIST: self.artist, COPYRIGHT: self.copyright}
        fields = {tag: Field.from_text(text) for tag, text in texts.items() if text}
        return {**fields, **self.camera.primary}

    def get_subdirectories(self) -> dict[int, Fields]:
        return self.camera.get_subdirectories(self.keep_location)

    def has_exif(self) -> bool:
        """Return whether there is more to write than the resolution."""
        return bool(self.get_primary_fields() or self.get_subdirectories())

    def exif(self) -> bytes:
        """Serialise as an EXIF block."""
        fields = dict(self.get_primary_fields())
        if self.dpi:
            for tag, dpi in zip((X_RESOLUTION, Y_RESOLUTION), self.dpi, strict=True):
                fields[tag] = Field(RATIONAL, (round(dpi * 1000), 1000))
            fields[RESOLUTION_UNIT] = Field(SHORT, (2,))
        return pack_exif(fields, self.get_subdirectories())


NO_METADATA = ImageMetadata()


def read_directory(file: BinaryIO, offset: int | None = None) -> Mapping[int, Any]:
    """Read the IFD at `offset` of a TIFF file or an EXIF block; by default, the first.

    The result is empty if the IFD is damaged.
    """
    from PIL.TiffImagePlugin import ImageFileDirectory_v2

    file.seek(0)
    header = file.read(16)
    try:
        directory = ImageFileDirectory_v2(header if b"+" in header[2:4] else header[:8])
        file.seek(directory.next if offset is None else offset)
        directory.load(file)
    except (SyntaxError, struct.error, OSError, OverflowError, ValueError):
        return {}
    return directory


def validate_dpi(dpi_x: float, dpi_y: float) -> tuple[float, float] | None:
    """Return the rounded resolution, or None if it is out of range. 0 and 1 mean unknown."""
    return (round(dpi_x, 3), round(dpi_y, 3)) if 1 < dpi_x < 65536 and 1 < dpi_y < 65536 else None


def read_tiff_metadata(file: BinaryIO) -> ImageMetadata:
    """Read the metadata of a TIFF file, a TIFF-based RAW file or an EXIF block."""
    numeric_tags = (ORIENTATION, X_RESOLUTION, Y_RESOLUTION, RESOLUTION_UNIT)
    fields = read_fields(file, (ARTIST, COPYRIGHT, *numeric_tags))
    numbers = {tag: value.to_number() for tag, value in fields.items()}
    artist, rights = (fields[tag].to_text() if tag in fields else "" for tag in (ARTIST, COPYRIGHT))
    dpi = None
    if inches := _INCHES_PER_UNIT.get(numbers.get(RESOLUTION_UNIT, 2)):
        dpi = validate_dpi(*(numbers.get(tag, 0) / inches for tag in (X_RESOLUTION, Y_RESOLUTION)))
    orientation = int(numbers[ORIENTATION]) if numbers.get(ORIENTATION) in range(1, 9) else 1
    camera = read_camera_tags(file, is_transposed=orientation > 4)
    return ImageMetadata(dpi, artist, rights, camera, orientation)


def parse_exif_metadata(exif: bytes | None) -> ImageMetadata:
    if not exif:
        return NO_METADATA
    return read_tiff_metadata(open_exif_block(exif))


def parse_xmp_metadata(xmp: bytes | None) -> ImageMetadata:
    if not xmp or not (b"creator" in xmp or b"rights" in xmp):
        return NO_METADATA
    from xml.etree import ElementTree

    try:
        root = ElementTree.fromstring(xmp.strip(b"\0"))
    except ElementTree.ParseError:
        return NO_METADATA
    artist, rights = (
        root.findtext(f".//{_DUBLIN_CORE}{name}/*/*", "") for name in ("creator", "rights")
    )
    return ImageMetadata(None, artist, rights)
