"""The last step of a decomposition: albedo = image ÷ shading."""

import cv2
import numpy as np

from ..editing.layers import DIVISION_EPSILON
from ..images.row_blocks import map_row_blocks


def divide_rows(
    image: np.ndarray, shading: np.ndarray, albedo_out: np.ndarray, shading_out: np.ndarray
) -> None:
    np.maximum(shading, image, out=shading_out)
    shading_out += DIVISION_EPSILON
    np.divide(image, shading_out, out=albedo_out)


def clear_outside_mask(mask: np.ndarray | None, *layers: np.ndarray) -> None:
    if mask is not None:
        outside = (~mask).view(np.uint8)
        for layer in layers:  # far faster than boolean indexing
            cv2.subtract(layer, layer, layer, outside)


def divide_layers(
    image: np.ndarray,
    shading: np.ndarray,
    mask: np.ndarray | None = None,
    *,
    overwrite_image: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Return albedo and shading, whose product is `image`.

    Parameters
    ----------
    image : (H, W, 3) float32
        Linear RGB.
    shading : (H, W, 3) float32
        Modified in place: clamped to at least `image`, so that albedo is at most 1.
    mask : (H, W) bool, optional
        Both layers are 0 where it is False.
    overwrite_image : bool
        Write the albedo into the buffer of `image`.
    """
    albedo = image if overwrite_image else np.empty_like(shading)
    map_row_blocks(
        lambda rows: divide_rows(image[rows], shading[rows], albedo[rows], shading[rows]), image
    )
    clear_outside_mask(mask, albedo, shading)
    return albedo, shading
