"""Reads a path, an array or a PIL image as linear pixels."""

import os
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Union

import cv2
import numpy as np

from ..errors import IntrinsicError, prefix_errors
from ..system.files import PathLike
from . import heif, netpbm, radiance, tiff
from .colour import (
    SRGB_PRIMARIES,
    compute_conversion_matrix,
    decode_to_linear,
    encode_srgb,
    replicate_channels,
)
from .encoded_image import EncodedImage, wrap_array
from .file_types import EXR_MAGIC, RAW_SUFFIXES
from .gamut import SourceGamut, record_gamut
from .masks import compute_mask_weights
from .metadata import NO_METADATA, ImageMetadata
from .pillow import convert_pillow_image, read_pillow

if TYPE_CHECKING:
    import PIL.Image

ImageSource = Union[PathLike, np.ndarray, "PIL.Image.Image", EncodedImage]


@dataclass
class LinearImage:
    pixels: np.ndarray
    alpha: np.ndarray | None = None  # (H, W) in [0, 1]; None if every pixel is opaque
    has_absolute_scale: bool = True  # False for integer pixels without a stored scale
    high_bit_depth: bool = False  # the source has more than 8 bits per channel
    metadata: ImageMetadata = NO_METADATA
    gamut: SourceGamut | None = None  # of a wide-gamut image


def _read_magic(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(12)


def _read_npy(path: Path) -> EncodedImage:
    try:
        mapped = np.load(path, mmap_mode="r")
    except (ValueError, EOFError):
        raise IntrinsicError("the NPY file is cut short or holds no numbers") from None
    wrap_array(mapped)  # validates the shape before the data is read
    return wrap_array(np.array(mapped))


def _decode_file(path: Path, pass_names: tuple[str, ...]) -> EncodedImage:
    if not (magic := _read_magic(path)):
        raise IntrinsicError("the file is empty")
    if magic.startswith(EXR_MAGIC):
        from .exr import read_exr

        return read_exr(path, pass_names)
    if magic.startswith(b"\x93NUMPY"):
        return _read_npy(path)
    if heif.MAGIC.match(magic):
        return heif.read_heif(path)
    if magic.startswith(netpbm.MAGICS):
        return netpbm.read_netpbm(path)
    if magic.startswith(radiance.MAGIC):
        return radiance.read_radiance(path)
    if magic.startswith((b"BM", b"P1", b"P4")):
        return read_pillow(path)
    if path.suffix.lower() in RAW_SUFFIXES or (magic.startswith(tiff.MAGICS) and tiff.is_raw(path)):
        from .raw import read_raw

        return read_raw(path)
    from .vips import read_vips

    return read_vips(path)


def read_pixel_count(path: Path) -> int:
    """Read the pixel count from the header or, if that fails, estimate it from the file size."""
    from .vips import open_header

    if path.suffix.lower() in RAW_SUFFIXES:  # its header may be a thumbnail's
        return path.stat().st_size
    if heif.MAGIC.match(_read_magic(path)):
        with suppress(IntrinsicError):
            return int(np.prod(heif.open_heif(path).size))
    header = open_header(path)
    return path.stat().st_size // 4 if header is None else int(header.width * header.height)


def decode_source(source: ImageSource, pass_names: tuple[str, ...] = ()) -> EncodedImage:
    """Decode `source`. `pass_names` selects the pass of a multi-layer EXR file."""
    if isinstance(source, EncodedImage):
        return source
    if isinstance(source, str | os.PathLike):
        return _decode_file(Path(source), pass_names)
    if hasattr(source, "getbands"):
        return convert_pillow_image(source)
    return wrap_array(np.asarray(source))


def _normalise_dtype(pixels: np.ndarray) -> np.ndarray:
    if pixels.dtype.kind in "fb":
        return pixels.astype(np.float32, copy=False)
    if pixels.dtype.kind != "u" or pixels.itemsize > 2:
        raise IntrinsicError(
            f"{pixels.dtype} pixels have no known range: use uint8, uint16 or floats"
        )
    return pixels.astype(pixels.dtype.newbyteorder("="), copy=False)


def _normalise_colour(encoded: EncodedImage, alpha: np.ndarray | None) -> np.ndarray:
    """Return the colour channels in the full range of their dtype, with straight alpha."""
    pixels = np.ascontiguousarray(_normalise_dtype(encoded.colour))
    if encoded.premultiplied and alpha is not None:
        values = pixels / np.where(alpha > 0, alpha, 1)[..., None]
    elif encoded.limited_range:
        code_scale = 256 ** (pixels.itemsize - 1)
        values = (pixels / np.float32(code_scale) - 16) * (np.iinfo(pixels.dtype).max / 219)
    else:
        return pixels
    if pixels.dtype.kind == "f":
        return values
    return np.rint(values).clip(0, np.iinfo(pixels.dtype).max).astype(pixels.dtype)


def _convert_to_linear_srgb(
    pixels: np.ndarray, encoded: EncodedImage, linear: bool
) -> tuple[np.ndarray, SourceGamut | None]:
    """Convert to non-negative linear sRGB, and record the colours that this clips."""
    is_float = pixels.dtype.kind == "f"
    channel_count = pixels.shape[2]
    if is_float:
        min_value = pixels.min()
        max_value = pixels.max()
        if not np.isfinite([min_value, max_value]).all():
            raise IntrinsicError("the image has NaN or infinite values")
        pixels = np.maximum(pixels, 0) if min_value < 0 else pixels
    transfer_function = 1 if linear else encoded.transfer_function or (1 if is_float else "srgb")
    primaries = encoded.primaries
    profile = None
    if channel_count == 4 or (encoded.profile and not linear):
        from .vips import fit_matrix_profile

        if channel_count == 4 or not (
            matrix_profile := fit_matrix_profile(encoded.profile, channel_count)
        ):
            return _apply_general_profile(pixels, encoded.profile)
        (transfer_function, primaries) = matrix_profile
        profile = encoded.profile
    image = decode_to_linear(pixels, transfer_function)
    if channel_count == 1:
        return replicate_channels(image), None
    if primaries is None or np.allclose(primaries, SRGB_PRIMARIES, atol=2e-3):
        return image, None
    image = cv2.transform(image, compute_conversion_matrix(primaries, SRGB_PRIMARIES))
    if not profile and transfer_function in (1, "pq", "hlg"):  # unsuitable for 8-bit output
        transfer_function = "srgb"
    gamut = record_gamut(image, primaries, None if is_float else transfer_function, profile)
    return np.maximum(image, 0, out=image), gamut


def _apply_general_profile(
    pixels: np.ndarray, profile: bytes | None
) -> tuple[np.ndarray, SourceGamut | None]:
    """Convert CMYK, or pixels whose profile is not matrix/TRC, as `_convert_to_linear_srgb`."""
    from .vips import apply_profile, measure_primaries

    image = apply_profile(pixels, profile)
    gamut = None
    if pixels.shape[2] == 3:
        transfer_function = None if pixels.dtype.kind == "f" else "srgb"
        gamut = record_gamut(image, measure_primaries(profile), transfer_function, None)
    return np.maximum(image, 0, out=image), gamut


def _decode_alpha(encoded: EncodedImage) -> np.ndarray | None:
    """Return (H, W) alpha in [0, 1], or None if every pixel is opaque."""
    if encoded.alpha is None:
        return None
    alpha = decode_to_linear(_normalise_dtype(encoded.alpha), 1).clip(0, 1)
    if np.isnan(alpha).any():
        raise IntrinsicError("the alpha channel has NaN values")
    return None if alpha.min() == 1 else alpha


def _holds_srgb_codes(encoded: EncodedImage) -> bool:
    """Return whether `encoded` is 8-bit RGB with the sRGB transfer function and primaries."""
    if encoded.colour.dtype != np.uint8 or encoded.colour.shape[2] != 3 or encoded.scale:
        return False
    if encoded.profile:
        from .vips import fit_srgb_transfer_function

        return fit_srgb_transfer_function(encoded.profile, 3) == "srgb"
    has_srgb_primaries = encoded.primaries is None or np.allclose(
        encoded.primaries, SRGB_PRIMARIES, atol=2e-3
    )
    return has_srgb_primaries and encoded.transfer_function in (None, "srgb")


def read_image(source: ImageSource, linear: bool = False, keep_codes: bool = False) -> LinearImage:
    """Read `source` as linear sRGB, according to its colour tags.

    Untagged integers are sRGB, and untagged floats are linear. `linear` overrides the transfer
    function and the ICC profile, except for CMYK. With `keep_codes`, 8-bit sRGB pixels are
    returned as (H, W, 3) uint8 codes, which may share memory with `source`.
    """
    with prefix_errors(source):
        encoded = decode_source(source)
        alpha = _decode_alpha(encoded)
        pixels = _normalise_colour(encoded, alpha)
        gamut = None
        if linear or not keep_codes or not _holds_srgb_codes(encoded):
            pixels, gamut = _convert_to_linear_srgb(pixels, encoded, linear)
    if encoded.scale:
        pixels *= np.float32(encoded.scale)
    has_absolute_scale = encoded.scale is not None or encoded.colour.dtype.kind == "f"
    high_bit_depth = encoded.colour.itemsize > 1
    return LinearImage(pixels, alpha, has_absolute_scale, high_bit_depth, encoded.metadata, gamut)


def check_image_size(name: str, array: np.ndarray, size: tuple[int, ...]) -> None:
    """Raise unless the height and width of `array` equal `size[:2]`."""
    if array.shape[:2] != size[:2]:
        actual_size = f"{array.shape[1]}×{array.shape[0]}"
        expected_size = f"{size[1]}×{size[0]}"
        raise IntrinsicError(f"the {name} is {actual_size}, but the image is {expected_size}")


def _orient_mask(mask: EncodedImage, size: tuple[int, ...], orientation: int) -> EncodedImage:
    """Apply the image's EXIF `orientation` to a `mask` of its stored size that has no such tag."""
    stored_size = size[1::-1] if orientation > 4 else size[:2]
    if mask.metadata.orientation > 1 or mask.colour.shape[:2] != stored_size:
        return mask

    def orient_plane(plane: np.ndarray) -> np.ndarray:
        plane = plane.swapaxes(0, 1) if orientation > 4 else plane
        row_step = -1 if orientation in (3, 4, 7, 8) else 1
        column_step = -1 if orientation in (2, 3, 6, 7) else 1
        return plane[::row_step, ::column_step]

    alpha = None if mask.alpha is None else orient_plane(mask.alpha)
    return replace(mask, colour=orient_plane(mask.colour), alpha=alpha)


def read_mask(source: ImageSource, size: tuple[int, ...], orientation: int = 1) -> np.ndarray:
    """Read (H, W) weights in [0, 1]. White is inside or, for a cut-out, opaque is.

    Pass the image's EXIF `orientation` if the mask was drawn on its stored, unrotated pixels.
    """
    with prefix_errors(source):
        encoded = _orient_mask(decode_source(source), size, orientation)
        check_image_size("mask", encoded.colour, size)
        is_cmyk = encoded.colour.shape[2] == 4
        colour = encode_srgb(read_image(encoded).pixels) if is_cmyk else encoded.colour
        levels = reduce(np.maximum, np.moveaxis(colour, 2, 0))
        if not all(plane is None or np.isfinite(plane).all() for plane in (levels, encoded.alpha)):
            raise IntrinsicError("the mask has NaN or infinite values")
    return compute_mask_weights(levels, encoded.alpha)


def read_depth(source: ImageSource, size: tuple[int, ...]) -> np.ndarray:
    """Read (H, W) depth in metres, from float metres or uint16 millimetres. 0 means unknown."""
    with prefix_errors(source):
        channels = decode_source(source, ("depth", "z")).colour
        values = channels[..., 0]
        check_image_size("depth", values, size)
        if values.dtype.kind != "f" and values.dtype != np.uint16:
            raise IntrinsicError("depth must be floats in metres or 16-bit millimetres")
        for channel in np.moveaxis(channels[..., 1:], 2, 0):
            if channel.any() and not np.array_equal(channel, values, equal_nan=True):
                raise IntrinsicError("depth must have one channel, but this is a colour image")
    metres = values.astype(np.float32) * (1 if values.dtype.kind == "f" else 0.001)
    # Renderers mark the background with infinity or a huge number.
    return np.where((metres > 0) & (metres < 6e4), metres, 0)


def _check_unit_length(normals: np.ndarray) -> None:
    lengths = np.linalg.norm(normals, axis=2)
    if lengths.any() and abs((median := np.median(lengths[lengths > 0])) - 1) > 0.1:
        raise IntrinsicError(
            f"normals must be unit vectors, but their median length is {median:.2f}"
        )


def read_normals(source: ImageSource, size: tuple[int, ...]) -> np.ndarray:
    """Read (H, W, 3) camera-space normals. Integer pixels encode (n + 1) / 2."""
    with prefix_errors(source):
        values = _normalise_dtype(decode_source(source, ("normals", "normal", "n")).colour)
        check_image_size("normal map", values, size)
        if values.shape[2] != 3 or not np.isfinite(values).all():
            raise IntrinsicError("normals need three channels of finite values")
        if isinstance(source, str | os.PathLike) and _read_magic(Path(source)).startswith(
            EXR_MAGIC
        ):
            _check_unit_length(values)  # an unnamed layer may be the rendered image
    return values if values.dtype.kind == "f" else decode_to_linear(values, 1) * 2 - 1
