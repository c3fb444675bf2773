"""Reads the TIFF fields that libvips does not expose, and writes float TIFF."""

import os
import struct
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from .encoded_image import SOFTWARE_NAME, EncodedImage, wrap_array
from .exif import ASCII, EXIF_DIRECTORY, LONG, Fields, pack_directory
from .exif_colour import apply_exif_colour_space
from .metadata import ImageMetadata, read_directory, read_tiff_metadata

MAGICS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_SUBFILE_TYPE = 254
_SUB_DIRECTORIES = 330
_EXTRA_SAMPLES = 338
_DNG_VERSION = 50706
_ICC_PROFILE = 34675
_UNSPECIFIED = 0
_PREMULTIPLIED = 1  # values of ExtraSamples


def is_raw(path: Path) -> bool:
    """Detect TIFF-based camera RAW: a DNG, or a file whose first IFD is a thumbnail."""
    with path.open("rb") as file:
        fields = read_directory(file)
        return _DNG_VERSION in fields or (
            fields.get(_SUBFILE_TYPE) == 1 and _SUB_DIRECTORIES in fields
        )


def interpret_tiff_pixels(
    path: Path, pixels: np.ndarray, colour_channel_count: int
) -> EncodedImage:
    """Separate colour from alpha, which is the first extra sample that the file marks as alpha."""
    with path.open("rb") as file:
        fields = read_directory(file)
        metadata = read_tiff_metadata(file)
        extra_samples = fields.get(_EXTRA_SAMPLES, ())
    colour_channel_count = 1 if pixels.shape[2] - len(extra_samples) == 1 else colour_channel_count
    encoded = wrap_array(pixels, colour_channel_count)
    encoded.metadata = metadata
    if extra_samples:
        extra_channels = zip(
            np.moveaxis(pixels[..., colour_channel_count:], 2, 0), extra_samples, strict=False
        )
        encoded.alpha = next(
            (plane for plane, sample_type in extra_channels if sample_type != _UNSPECIFIED), None
        )
    if _PREMULTIPLIED in extra_samples and colour_channel_count == 1 and pixels.dtype.kind == "f":
        encoded.colour = encoded.colour / 255  # libvips divided by alpha as if it were in 0..255
    if EXIF_DIRECTORY in fields and _ICC_PROFILE not in fields:
        with path.open("rb") as file:
            apply_exif_colour_space(encoded, file)
    return encoded


def _append_subdirectories(path: Path, subdirectories: Mapping[int, Fields]) -> None:
    """Append each IFD, and turn the placeholder field `tag - 1` into the pointer `tag` to it.

    tifffile does not write these pointers itself.
    """
    import tifffile

    with tifffile.TiffFile(path) as tiff:
        entry_offsets = {tag: tiff.pages.first.tags[tag - 1].offset for tag in subdirectories}
    with path.open("r+b") as file:
        for tag, fields in subdirectories.items():
            position = file.seek(0, os.SEEK_END)
            file.write(pack_directory(fields, position))
            file.seek(entry_offsets[tag])
            file.write(struct.pack("<HHII", tag, LONG, 1, position))


def write_tiff(
    path: Path, pixels: np.ndarray, metadata: ImageMetadata, profile: bytes | None = None
) -> None:
    """Write grey or RGB, with or without straight alpha, as uncompressed float32.

    Without an ICC `profile`, the values are linear sRGB.
    """
    import tifffile

    pixels = np.atleast_3d(pixels)
    channel_count = pixels.shape[2]
    is_bigtiff = 4 * pixels.size > 4e9
    subdirectories = {} if is_bigtiff else metadata.get_subdirectories()
    extra_tags: list[tuple[int, str, int, bytes | int, bool]] = [
        (tag, "s", 0, bytes(value.values), True)
        for tag, value in metadata.get_primary_fields().items()
        if value.field_type == ASCII
    ]
    extra_tags += [(tag - 1, "I", 1, 0, True) for tag in subdirectories]
    tifffile.imwrite(
        path,
        # Bytes, because NumPy's `tofile` drops the errno of a short write.
        (row.astype("<f4").tobytes() for row in pixels),
        shape=pixels.shape if channel_count > 1 else pixels.shape[:2],
        dtype="<f4",
        byteorder="<",
        bigtiff=is_bigtiff,
        photometric="rgb" if channel_count > 2 else "minisblack",
        extrasamples=None if channel_count % 2 else ["unassalpha"],
        rowsperstrip=1,
        iccprofile=profile,
        resolution=metadata.dpi,
        description=f"Linear {'RGB' if profile else 'sRGB'}, by {SOFTWARE_NAME}",
        software=False,
        metadata=None,
        extratags=extra_tags,
    )
    if subdirectories:
        _append_subdirectories(path, subdirectories)
