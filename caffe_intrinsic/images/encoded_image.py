"""Decoded pixels that are not yet linear, with their colour space and metadata."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..errors import IntrinsicError
from .colour import TransferFunction
from .metadata import NO_METADATA, ImageMetadata

MAX_PIXELS = 400_000_000
SOFTWARE_NAME = "caffe-intrinsic"  # in the metadata of every output file
SCALE_KEY = f"{SOFTWARE_NAME}-scale"
DAMAGED_FILE_MESSAGE = "the file is damaged or cut short"


@dataclass
class EncodedImage:
    colour: np.ndarray  # H×W×1, H×W×3, or H×W×4 for CMYK
    alpha: np.ndarray | None = None
    transfer_function: TransferFunction | None = None
    primaries: Sequence[float] | None = None
    profile: bytes | None = None
    scale: float | None = None  # the value of SCALE_KEY in a PNG layer
    premultiplied: bool = False  # `colour` is multiplied by `alpha`
    limited_range: bool = False  # black is 16 and white is 235, as in video
    metadata: ImageMetadata = NO_METADATA


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise IntrinsicError(
            f"{width}×{height} is over the limit of {MAX_PIXELS // 10**6} megapixels"
        )


def wrap_array(array: np.ndarray, colour_channel_count: int | None = None) -> EncodedImage:
    """Separate an (H, W) or (H, W, C) `array` into colour and alpha, without copying.

    By default there is 1 colour channel if C < 3, and otherwise 3. The next channel is alpha.
    """
    pixels = array[..., None] if array.ndim == 2 else array
    if (
        pixels.ndim != 3
        or not pixels.size
        or (colour_channel_count is None and pixels.shape[2] > 4)
    ):
        raise IntrinsicError(f"expected an H×W, H×W×3 or H×W×4 image, not shape {array.shape}")
    check_size(pixels.shape[1], pixels.shape[0])
    colour_channel_count = colour_channel_count or (1 if pixels.shape[2] < 3 else 3)
    alpha = pixels[..., colour_channel_count] if pixels.shape[2] > colour_channel_count else None
    return EncodedImage(pixels[..., :colour_channel_count], alpha)
