"""Reads and checks an input image, and the inputs that accompany it."""

import os
from dataclasses import replace

import cv2
import numpy as np

from ..errors import IntrinsicError, prefix_errors
from ..images.encoded_image import EncodedImage
from ..images.read import (
    LinearImage,
    decode_source,
    read_depth,
    read_image,
    read_mask,
    read_normals,
)
from ..methods.method import Method
from .tensors import Source, convert_tensor, get_relative_precision, is_tensor

MIN_INFERENCE_PIXELS = 256
SAMPLED_SIDE_LENGTH = 48  # of the grid of pixels that is tested for 8-bit codes
MIN_DISTINCT_CODES = 16  # fewer occur by chance in synthetic images: 0.2 is 51 / 255
SRGB_FLOAT_RANGE = (-0.5, 2)  # 0..1, with a margin for the overshoot of resampling


def _are_8_bit_codes(values: np.ndarray, relative_precision: float) -> bool:
    codes = np.rint(values)
    return bool(
        codes.min() >= 0
        and codes.max() <= 255
        and (np.abs(values - codes) <= relative_precision * codes).all()
        and np.count_nonzero(np.bincount(codes.astype(np.uint8).ravel())) >= MIN_DISTINCT_CODES
    )


def _reject_ambiguous_floats(pixels: np.ndarray, relative_precision: float) -> None:
    """Raise if the float (H, W, C) `pixels` are 8-bit codes, as they are or divided by 255."""
    row_step, column_step = (-(-side // SAMPLED_SIDE_LENGTH) for side in pixels.shape[:2])
    sample = pixels[::row_step, ::column_step].astype(np.float64)
    if _are_8_bit_codes(sample * 255, relative_precision):
        raise IntrinsicError(
            "the image is ambiguous: its floats are 8-bit codes divided by 255. "
            "Pass srgb=True if they are sRGB, as in a photo, or linear=True if they are linear"
        )
    if _are_8_bit_codes(sample, 0):
        raise IntrinsicError(
            "the image is ambiguous: its floats are 8-bit codes in 0..255. Divide them by 255, and "
            "pass srgb=True if they are sRGB, as in a photo, or linear=True if they are linear"
        )


def _mark_as_srgb(encoded: EncodedImage) -> EncodedImage:
    colour = encoded.colour
    if colour.dtype.kind == "f" and (
        colour.min() < SRGB_FLOAT_RANGE[0] or colour.max() > SRGB_FLOAT_RANGE[1]
    ):
        raise IntrinsicError(
            f"srgb=True needs floats in 0..1, got {colour.min():.3g} to {colour.max():.3g}"
        )
    is_cmyk = colour.shape[2] == 4
    return encoded if is_cmyk else replace(encoded, transfer_function="srgb", profile=None)


def _reverse_channels(colour: np.ndarray) -> np.ndarray:
    if colour.shape[2] == 3 and colour.dtype in (np.uint8, np.uint16, np.float32):
        return cv2.cvtColor(colour, cv2.COLOR_BGR2RGB)  # far faster than copying a reversed view
    return colour[..., ::-1]


def read_encoded_input(
    source: Source, *, linear: bool = False, srgb: bool = False, bgr: bool = False
) -> EncodedImage:
    """Return `source` in RGB order, for `read_image(encoded, linear)`. The flags are `decompose`'s.

    Integer pixels keep their type, and an RGB array is not copied.
    """
    if linear and srgb:
        raise IntrinsicError("linear=True and srgb=True contradict each other: pass one of them")
    is_array = isinstance(source, np.ndarray) or is_tensor(source)
    if bgr and not is_array:
        raise IntrinsicError(
            f"bgr=True applies only to arrays and tensors, got {type(source).__name__}"
        )
    with prefix_errors(source):
        encoded = decode_source(convert_tensor(source))
        if srgb:
            encoded = _mark_as_srgb(encoded)
        elif is_array and not linear and encoded.colour.dtype.kind == "f":
            _reject_ambiguous_floats(encoded.colour, get_relative_precision(source))
    return replace(encoded, colour=_reverse_channels(encoded.colour)) if bgr else encoded


def read_input_image(
    source: Source | LinearImage, *, linear: bool = False, srgb: bool = False, bgr: bool = False
) -> tuple[LinearImage, bool]:
    """Return `source` as linear float32 or sRGB uint8, and whether its pixels are a new buffer."""
    if isinstance(source, LinearImage):
        return source, False
    encoded = read_encoded_input(source, linear=linear, srgb=srgb, bgr=bgr)
    with prefix_errors(source):
        image = read_image(encoded, linear, keep_codes=True)
    is_copy = isinstance(source, str | os.PathLike) or (bgr and encoded.colour.base is None)
    return image, is_copy or not np.may_share_memory(image.pixels, encoded.colour)


def check_inference_pixels(pixels: int | None) -> None:
    if pixels is not None and pixels < MIN_INFERENCE_PIXELS:
        raise IntrinsicError(
            f"pixels must be a count of at least {MIN_INFERENCE_PIXELS}, got {pixels}"
        )


def check_unit_interval(name: str, value: float) -> float:
    if not 0 <= value <= 1:
        raise IntrinsicError(f"{name} must be between 0 and 1, got {value}")
    return float(value)


def compute_valid_mask(image: LinearImage, mask: Source | None) -> np.ndarray | None:
    """Return the (H, W) pixels that are in `mask` and not transparent, or None for all."""
    valid = None
    if mask is not None:
        weights = read_mask(convert_tensor(mask), image.pixels.shape)
        valid = weights > weights.max() / 2
        if not valid.any():
            raise IntrinsicError("the mask is empty: white marks the pixels to decompose")
    if image.alpha is not None:
        is_visible = image.alpha > 0
        valid = is_visible if valid is None else valid & is_visible
    return None if valid is None or valid.all() else valid


def read_geometry(
    method: Method,
    size: tuple[int, ...],
    depth: Source | None = None,
    normals: Source | None = None,
) -> dict[str, np.ndarray]:
    """Read those of `depth` and `normals` that `method` needs. They must have the given `size`."""
    sources = {"depth": (depth, read_depth), "normals": (normals, read_normals)}
    geometry = {
        name: read_layer(convert_tensor(source), size)
        for name, (source, read_layer) in sources.items()
        if name in method.needs and source is not None
    }
    if missing := [name for name in method.needs if name not in geometry]:
        arguments = " and ".join(f"{name}= (--{name})" for name in missing)
        raise IntrinsicError(
            f"{method.name} needs {' and '.join(missing)}: pass {arguments}, or use another model"
        )
    return geometry
