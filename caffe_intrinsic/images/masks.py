"""Interprets an image as a mask."""

import numpy as np

MAX_LABEL_VALUE = 8  # a mask with no higher value holds region labels, not intensities


def _clip_bright_outliers(levels: np.ndarray) -> np.ndarray:
    """Clip a few white pixels in a dim, uniform region on black, which they would mask out."""
    is_maximum = levels == levels.max()
    second_maximum = np.where(is_maximum, 0, levels).max()
    if not 0 < second_maximum < levels.max() / 2 or levels.min() > 0:
        return levels
    ratio = np.count_nonzero(levels == second_maximum) / np.count_nonzero(is_maximum)
    return (
        np.minimum(levels, second_maximum)
        if ratio > (1 if second_maximum <= MAX_LABEL_VALUE else 100)
        else levels
    )


def _normalise_levels(levels: np.ndarray) -> np.ndarray:
    """Scale `levels` to [0, 1]. The range is 0..1, 0..255 or 0..65535, whatever the dtype."""
    levels = _clip_bright_outliers(levels)
    max_level = levels.max()
    white = 1 if max_level <= MAX_LABEL_VALUE else 255 if max_level <= 255 else 65535
    return (levels.astype(np.float32) / white).clip(0, 1)


def _is_binary(weights: np.ndarray) -> bool:
    black_fraction = np.mean(weights == 0)
    white_fraction = np.mean(weights == 1)
    return bool(black_fraction and white_fraction and black_fraction + white_fraction > 0.9)


def compute_mask_weights(levels: np.ndarray, alpha: np.ndarray | None) -> np.ndarray:
    """Compute (H, W) weights in [0, 1] from brightness or, for a cut-out, from `alpha`."""
    brightness = _normalise_levels(levels)
    if alpha is None:
        return brightness
    opacity = _normalise_levels(alpha)
    is_opaque = opacity >= opacity.max() / 2
    uses_brightness = is_opaque.all() or _is_binary(brightness[is_opaque])
    return brightness * opacity if uses_brightness else opacity
