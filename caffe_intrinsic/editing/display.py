"""Chooses the exposure at which shading is displayed."""

import numpy as np

WHITE_QUANTILE = 0.98
SAMPLE_SIDE = 64


def find_display_white(shading: np.ndarray) -> float:
    """Return the WHITE_QUANTILE of the positive values of the (H, W, 3) `shading`, or else 1."""
    step = max(1, min(shading.shape[:2]) // SAMPLE_SIDE)
    samples = shading[::step, ::step]
    return float(np.quantile(samples[samples > 0], WHITE_QUANTILE)) if samples.any() else 1.0
