"""Moves fine detail from the shading to the albedo."""

import cv2
import numpy as np

from .coarse_grid import CoarseGrid, apply_median_filter

CELL_COUNT = 8_000  # a feature narrower than about three cells counts as detail


def smooth_shading(shading: np.ndarray, mask: np.ndarray | None, amount: float) -> np.ndarray:
    """Blend `shading` toward its low frequencies and large shadows' edges, fully at `amount` 1."""
    grid = CoarseGrid(shading, mask, CELL_COUNT)
    filtered = apply_median_filter(apply_median_filter(grid.log_layer))
    smoothed = grid.upsample_log_layer(filtered, shading.shape)
    return cv2.addWeighted(smoothed, amount, shading, 1 - amount, 0)
