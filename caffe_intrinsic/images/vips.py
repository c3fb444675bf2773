"""JPEG, PNG, TIFF, WebP, GIF and AVIF files, and ICC profiles, through libvips."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyvips

from ..errors import IntrinsicError
from .colour import (
    ADOBE_RGB_GAMMA,
    SRGB_PRIMARIES,
    TransferFunction,
    compute_primaries,
    decode_to_linear,
)
from .encoded_image import DAMAGED_FILE_MESSAGE, EncodedImage, check_size, wrap_array
from .exif import open_exif_block
from .exif_colour import apply_exif_colour_space
from .metadata import ImageMetadata, parse_exif_metadata, parse_xmp_metadata, validate_dpi
from .png import read_chunks
from .tiff import interpret_tiff_pixels

pyvips.cache_set_max(0)  # the cache would return stale pixels for a modified file
logging.getLogger("pyvips").setLevel(logging.ERROR)

_VIPS_ERRORS = (pyvips.Error, UnicodeDecodeError)  # its message may quote a name that is not UTF-8
_LOADERS = ("jpeg", "png", "tiff", "webp", "gif", "uhdr")


def _open_source(path: Path) -> pyvips.Source:
    """Open `path` as a source, because libvips parses brackets in a file name as options."""
    return pyvips.Source.new_from_file(os.fsencode(path))


def open_header(path: Path) -> pyvips.Image | None:
    """Open `path` without decoding it. Return None if its format is not in `_LOADERS`."""
    try:
        image = pyvips.Image.new_from_source(
            _open_source(path), "", access="sequential", fail_on="error"
        )
    except _VIPS_ERRORS:
        return None
    return image if image.get("vips-loader").startswith(_LOADERS) else None


def _get_field(image: pyvips.Image, name: str) -> Any:
    return image.get(name) if image.get_typeof(name) else None


def _read_metadata(image: pyvips.Image) -> ImageMetadata:
    # libvips reports a default resolution for a file that has none.
    has_resolution = _get_field(image, "resolution-unit") and image.xres != 1
    metadata = ImageMetadata(
        validate_dpi(image.xres * 25.4, image.yres * 25.4) if has_resolution else None
    )
    metadata |= parse_exif_metadata(_get_field(image, "exif-data"))
    return metadata | parse_xmp_metadata(_get_field(image, "xmp-data"))


def _decode_pixels(image: pyvips.Image, orientation: int) -> np.ndarray:
    try:
        upright = image.copy_memory().autorot() if orientation > 1 else image
        return np.reshape(upright.numpy(), (upright.height, upright.width, upright.bands))
    except _VIPS_ERRORS:
        raise IntrinsicError(DAMAGED_FILE_MESSAGE) from None


def decode_avif(path: Path) -> np.ndarray:
    try:
        # libheif's default limits reject an image that is stored as a grid of many tiles.
        return _decode_pixels(pyvips.Image.heifload_source(_open_source(path), unlimited=True), 1)
    except _VIPS_ERRORS:
        raise IntrinsicError(DAMAGED_FILE_MESSAGE) from None


def read_vips(path: Path) -> EncodedImage:
    if (image := open_header(path)) is None:
        raise IntrinsicError("not an image in a supported format, or its header is damaged")
    check_size(image.width, image.height)
    loader = image.get("vips-loader")
    orientation = _get_field(image, "orientation") or 1
    profile = _get_field(image, "icc-profile-data")
    if image.interpretation in ("lab", "labs", "labq"):
        image = image.colourspace("scrgb")
        profile = None
    colour_channel_count = 4 if image.interpretation == "cmyk" else 1 if image.bands < 3 else 3
    pixels = _decode_pixels(image, orientation)
    is_tiff = loader.startswith("tiff")
    encoded = (
        interpret_tiff_pixels(path, pixels, colour_channel_count)
        if is_tiff
        else wrap_array(pixels, colour_channel_count)
    )
    encoded.profile = profile
    encoded.metadata = encoded.metadata | _read_metadata(image)
    if loader.startswith("png"):
        read_chunks(path, encoded)
    apply_exif_colour_space(encoded, open_exif_block(_get_field(image, "exif-data")))
    if orientation > 4 and encoded.metadata.dpi:
        encoded.metadata = replace(encoded.metadata, dpi=encoded.metadata.dpi[::-1])
    return encoded


@cache
def load_srgb_profile() -> bytes:
    return bytes(pyvips.Operation.call("profile_load", "srgb"))


def _transform_to_linear_srgb(pixels: np.ndarray, profile: bytes | None) -> np.ndarray:
    is_16_bit = pixels.dtype == np.uint16
    interpretations = {
        1: "grey16" if is_16_bit else "b-w",
        3: "rgb16" if is_16_bit else "srgb",
        4: "cmyk",
    }
    image = pyvips.Image.new_from_array(
        pixels, interpretation=interpretations[pixels.shape[2]]
    ).copy()
    if profile:
        image.set_type(pyvips.GValue.blob_type, "icc-profile-data", profile)
    try:
        xyz = image.icc_import(embedded=True, pcs="xyz", intent="relative")
        linear: np.ndarray = xyz.colourspace("scrgb").numpy().reshape(*pixels.shape[:2], 3)
    except _VIPS_ERRORS:
        raise IntrinsicError("its ICC profile is damaged") from None
    return linear


def apply_profile(pixels: np.ndarray, profile: bytes | None) -> np.ndarray:
    """Convert grey, RGB or CMYK to unclipped linear sRGB. Untagged CMYK uses a press profile."""
    if pixels.dtype.kind == "f":  # profiles cover [0, 1], so normalise each brighter pixel
        peak = pixels.max(2, keepdims=True).clip(1)
        return apply_profile((pixels / peak * 65535 + 0.5).astype(np.uint16), profile) * peak
    return _transform_to_linear_srgb(pixels, profile)


def measure_primaries(profile: bytes | None) -> list[float]:
    """Measure the chromaticities of pure red, green and blue in an RGB `profile`."""
    return compute_primaries(
        _transform_to_linear_srgb(np.eye(3, dtype=np.uint16)[None] * 65535, profile)[0]
    )


@lru_cache(16)
def fit_matrix_profile(
    profile: bytes, channel_count: int
) -> tuple[TransferFunction, Sequence[float]] | None:
    """Return the transfer function and primaries, if `profile` is a common matrix/TRC profile.

    Most are, such as sRGB, Display P3 and Adobe RGB. These are decoded exactly and much faster.
    """
    levels = np.array([0, 12, 40, 100, 180, 255], np.uint16) * 257
    probe = np.stack(np.meshgrid(*[levels] * channel_count), -1).reshape(1, -1, channel_count)
    primary_codes = np.eye(channel_count, dtype=np.uint16)[None] * 65535
    actual, primary_colours = (
        _transform_to_linear_srgb(pixels, profile)[0] for pixels in (probe, primary_codes)
    )
    if not np.allclose(primary_colours.sum(0), 1, atol=0.004):
        return None
    candidates: tuple[TransferFunction, ...] = ("srgb", 1, ADOBE_RGB_GAMMA, 1.8)
    for transfer_function in candidates:
        linear = decode_to_linear(probe, transfer_function)[0]
        if np.all(
            np.abs(actual - linear @ primary_colours) < 0.004 * linear.max(1, keepdims=True) + 3e-4
        ):
            return transfer_function, compute_primaries(
                primary_colours
            ) if channel_count == 3 else SRGB_PRIMARIES
    return None


def fit_srgb_transfer_function(profile: bytes, channel_count: int) -> TransferFunction | None:
    """Return the transfer function of a matrix/TRC `profile` with sRGB primaries, or None."""
    matrix_profile = fit_matrix_profile(profile, channel_count)
    return (
        matrix_profile[0]
        if matrix_profile and np.allclose(matrix_profile[1], SRGB_PRIMARIES, atol=2e-3)
        else None
    )
