"""PIL images, and the formats that Pillow handles: reading BMP and PBM, writing JPEG and WebP."""

import io
import struct
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import IntrinsicError
from .colour import parse_png_gamma
from .encoded_image import DAMAGED_FILE_MESSAGE, EncodedImage, check_size, wrap_array
from .exif import open_exif_block
from .exif_colour import apply_exif_colour_space
from .metadata import ImageMetadata, parse_exif_metadata, parse_xmp_metadata, validate_dpi

_MAX_SIDE_LENGTHS = {"JPEG": 65500, "WEBP": 16383}


def _serialise_exif(image: Any) -> bytes:
    """Return the EXIF of an image that has no such block, such as a TIFF."""
    try:
        return bytes(image.getexif().tobytes())
    except (OSError, SyntaxError, TypeError, ValueError, struct.error):
        return b""  # viewers ignore damaged EXIF too


def convert_pillow_image(image: Any) -> EncodedImage:
    from PIL import ImageOps

    exif = image.info.get("exif") or _serialise_exif(image)
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):
        encoded = wrap_array(np.asarray(image).clip(0, 65535).astype(np.uint16))
    elif image.mode in ("F", "CMYK"):
        encoded = wrap_array(np.asarray(image), len(image.getbands()))
    else:
        mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
        encoded = wrap_array(np.asarray(image.convert(mode + "A" * image.has_transparency_data)))
    info = image.info
    encoded.profile = info.get("icc_profile")
    dpi = validate_dpi(*map(float, info.get("dpi", (0, 0))))
    encoded.metadata = (
        ImageMetadata(dpi) | parse_exif_metadata(exif) | parse_xmp_metadata(info.get("xmp"))
    )
    if info.get("gamma") and not encoded.profile and "srgb" not in info:
        encoded.transfer_function = parse_png_gamma(info["gamma"])
    if "srgb" not in info:
        apply_exif_colour_space(encoded, open_exif_block(exif))
    return encoded


def read_pillow(path: Path) -> EncodedImage:
    from PIL.BmpImagePlugin import BmpImageFile
    from PIL.PpmImagePlugin import PpmImageFile

    with path.open("rb") as file:
        try:
            # Image.open would apply Pillow's pixel limit instead of MAX_PIXELS.
            image = (BmpImageFile if file.peek().startswith(b"BM") else PpmImageFile)(file)
            check_size(*image.size)
            return convert_pillow_image(image)
        except IntrinsicError:
            raise
        except (OSError, SyntaxError, ValueError):
            raise IntrinsicError(DAMAGED_FILE_MESSAGE) from None


def write_pillow(
    path: Path, file_format: str, pixels: np.ndarray, profile: bytes | None, metadata: ImageMetadata
) -> None:
    """Write 8-bit pixels as "JPEG" or "WEBP"."""
    from PIL import Image

    if max(pixels.shape) > _MAX_SIDE_LENGTHS[file_format]:
        raise IntrinsicError(
            f"{file_format} holds at most {_MAX_SIDE_LENGTHS[file_format]} pixels a side; use PNG"
        )
    # Pillow ignores a short write to a file descriptor, so it encodes into memory.
    encoded = io.BytesIO()
    Image.fromarray(pixels).save(
        encoded,
        file_format,
        quality=95,
        subsampling="4:4:4",
        icc_profile=profile,
        dpi=metadata.dpi or (0, 0),
        exif=b"Exif\0\0" + metadata.exif() if metadata.has_exif() else b"",
    )
    path.write_bytes(encoded.getvalue())
