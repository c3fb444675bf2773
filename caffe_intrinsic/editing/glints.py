"""Fills clipped glints with the colour around them. Subtracting a highlight would leave grey."""

import cv2
import numpy as np

from ..images.colour import decode_to_linear, encode_srgb

# A glint's core is above these fractions of white: in one channel, and in all.
CLIPPING_LEVEL = 0.75  # a camera compresses what is above this
MIN_CORE_LEVEL = 0.45
MIN_SPECULAR_FRACTION = 0.08  # of a core, by the model, which underestimates what is clipped
MAX_CORE_SIDE = 0.12  # of the image's longer side
HALO_FACTOR = 1.5  # the reach of a glint beyond its core, in the core's half-widths


def _fill_glint(diffuse: np.ndarray, is_core: np.ndarray, white: float) -> np.ndarray:
    """Return the (h, w, 3) patch `diffuse` with the glint around the uint8 `is_core` inpainted."""
    half_width = cv2.distanceTransform(is_core, cv2.DIST_L2, 3).max()
    reach = HALO_FACTOR * half_width + 1.5
    distance = cv2.distanceTransform(1 - is_core, cv2.DIST_L2, 3)
    whiteness = diffuse.min(2)
    is_beyond = distance > reach
    if not is_beyond.any():
        return diffuse
    background = np.median(whiteness[is_beyond])
    is_glint = ~is_beyond & (whiteness > 1.3 * background + 0.01 * white)
    is_glint = cv2.dilate(is_glint.view(np.uint8) | is_core, None)
    codes = cv2.inpaint(encode_srgb(diffuse, scale=white), is_glint, 3, cv2.INPAINT_TELEA)
    filled = cv2.GaussianBlur(decode_to_linear(codes), (0, 0), half_width / 4 + 0.3) * white
    return np.where(is_glint[..., None], np.minimum(filled, diffuse), diffuse)


def estimate_diffuse_image(image: np.ndarray, highlights: np.ndarray, white: float) -> np.ndarray:
    """Return the (H, W, 3) `image` without its `highlights`. It clips at `white`."""
    diffuse = image - highlights
    is_bright = cv2.inRange(image, (MIN_CORE_LEVEL * white,) * 3, (np.inf,) * 3)
    is_unclipped = cv2.inRange(image, (0, 0, 0), (CLIPPING_LEVEL * white,) * 3)
    is_core = is_bright & ~is_unclipped
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(is_core)
    pixels = np.divmod(np.flatnonzero(is_core > 0), is_core.shape[1])
    excess = (highlights[pixels] - MIN_SPECULAR_FRACTION * image[pixels]) @ np.ones(3)
    for label in np.flatnonzero(np.bincount(labels[pixels], excess) > 0):
        left, top, width, height, _ = statistics[label].tolist()
        if max(width, height) <= MAX_CORE_SIDE * max(image.shape):
            margin = min(width, height) + 5
            rows = slice(max(top - margin, 0), top + height + margin)
            columns = slice(max(left - margin, 0), left + width + margin)
            patch = diffuse[rows, columns]
            patch[:] = _fill_glint(patch, (labels[rows, columns] == label).view(np.uint8), white)
    return diffuse
