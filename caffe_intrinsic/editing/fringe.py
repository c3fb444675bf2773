"""Composites a new albedo along a region's outline, where a pixel mixes two surfaces.

Such a pixel is alpha × foreground + (1 - alpha) × background. Blending toward its recoloured self
would leave a fringe of the old colour, and give the background's brightness the new one. Only the
foreground is replaced here, and it is estimated from the region's interior.
"""

import cv2
import numpy as np

from ..images.colour import replicate_channels
from .layers import DIVISION_EPSILON, Box, Layers

GRID_SIDE = 340  # the interior is sampled on about this many pixels across the image
WINDOW = (7, 7)  # in those samples
SOFTNESS_GAIN = 10  # a pixel counts as fully mixed from an alpha × (1 - alpha) of 1 ÷ this
FULL_SUPPORT = 0.1  # a window with less interior is in a feathered region, which blends as it is


def _sample_image(layers: Layers, step: int) -> np.ndarray:
    # Taking whole rows and then columns is several times as fast as a strided copy.
    albedo, shading = (
        layer[::step].take(np.arange(0, layer.shape[1], step), 1) for layer in layers[:2]
    )
    return albedo * shading


def remove_fringe(before: Layers, after: Layers, weights: np.ndarray, box: Box) -> None:
    """Correct `after` in place, along the soft outline of `weights`, inside its bounding `box`."""
    before, after, alpha = before.crop(box), after.crop(box), weights[box]
    step = max(1, round(max(weights.shape) / GRID_SIDE))
    interior = cv2.erode((alpha[::step, ::step] >= 1).view(np.uint8), None).astype(np.float32)
    support = cv2.blur(interior, WINDOW)
    # A matte often reaches 1 too early, so the neighbours of its soft pixels count as mixed too.
    softness = cv2.multiply(alpha, 1 - alpha, scale=SOFTNESS_GAIN * 255, dtype=cv2.CV_8U)
    window = (2 * max(1, step // 2) + 1,) * 2
    mixedness = cv2.max(softness, cv2.convertScaleAbs(cv2.blur(softness, window), alpha=3))
    rows, columns = np.divmod(np.flatnonzero((mixedness > 0) & (alpha > 0)), alpha.shape[1])
    is_supported = support[rows // step, columns // step] > 1e-3
    pixels = rows[is_supported], columns[is_supported]
    cells = pixels[0] // step, pixels[1] // step
    support = support[cells][:, None]
    old, new = (
        cv2.blur(_sample_image(layers, step) * replicate_channels(interior), WINDOW)[cells].clip(0)
        / support
        for layers in (before, after)
    )
    mixed = before.albedo[pixels] * before.shading[pixels]
    # A pixel that is darker than the interior cannot hold all of the foreground that alpha says.
    offset = 0.05 * old.max(1, keepdims=True) + DIVISION_EPSILON
    coverage = np.minimum(alpha[pixels], ((mixed + offset) / (old + offset)).min(1))[:, None]
    composite = (mixed + coverage * (new - old)).clip(0)
    image = after.albedo[pixels] * after.shading[pixels]
    strength = (support / FULL_SUPPORT).clip(0, 1) * mixedness[pixels][:, None] / 255
    image += strength * (composite - image)
    shading = np.maximum(after.shading[pixels], image) + np.float32(DIVISION_EPSILON)
    after.albedo[pixels] = image / shading
    after.shading[pixels] = shading
