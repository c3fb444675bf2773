"""Edits of the shading. A region is (H, W) `weights`, or None for the whole image."""

import numpy as np

from ..errors import IntrinsicError
from ..images.colour import average_channels, replicate_channels, scale_channels
from .layers import DIVISION_EPSILON

SAMPLE_SIDE = 256
MAX_LIGHT_STRENGTH = 100


def _sample_pixels(albedo: np.ndarray, shading: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return (N, 3) albedo and shading on a sparse grid, without the black pixels."""
    step = max(1, max(albedo.shape) // SAMPLE_SIDE)
    albedo = albedo[::step, ::step]
    shading = shading[::step, ::step]
    is_lit = average_channels(albedo * shading) > 0
    if not is_lit.any():
        return np.ones((1, 3), np.float32), np.ones((1, 3), np.float32)
    return albedo[is_lit], shading[is_lit]


def remove_colour_cast(
    albedo: np.ndarray, shading: np.ndarray, weights: np.ndarray | None, amount: float
) -> np.ndarray:
    """White-balance on the whitest tenth of the albedo, by a fraction `amount`."""
    sampled_albedo, sampled_shading = _sample_pixels(albedo, shading)
    whiteness = sampled_albedo.min(1)
    is_white = whiteness >= np.quantile(whiteness, 0.9)
    # A model leaves part of a cast in the albedo, so the cast is measured on the image.
    colours = (sampled_albedo * sampled_shading)[is_white] + DIVISION_EPSILON
    tint = np.median(colours / colours.mean(1, keepdims=True), axis=0).clip(0.2)
    return _scale_in_region(shading, weights, (tint.mean() / tint) ** amount)


def relight_region(
    shading: np.ndarray, weights: np.ndarray | None, colour: np.ndarray, strength: float
) -> np.ndarray:
    """Tint by the linear `colour` and scale by `strength`, under (H, W) `weights` or everywhere."""
    if not 0 <= strength <= MAX_LIGHT_STRENGTH:
        raise IntrinsicError(
            f"the light's strength must be from 0 to {MAX_LIGHT_STRENGTH}, got {strength}"
        )
    if not colour.any():
        raise IntrinsicError("the light needs a colour other than black")
    return _scale_in_region(shading, weights, colour / colour.mean() * strength)


def _scale_in_region(
    shading: np.ndarray, weights: np.ndarray | None, gains: np.ndarray
) -> np.ndarray:
    if weights is None:
        return scale_channels(shading, gains)
    return shading * (1 + scale_channels(replicate_channels(weights), gains - 1))
