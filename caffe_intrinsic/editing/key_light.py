"""Estimates the main light of an image from its layers."""

from typing import NamedTuple

import numpy as np

from .layers import DIVISION_EPSILON, Layers, get_whole_box, make_sample_grid, normalise_colours

KEY_QUANTILE = 0.8  # of the shading's intensity
WELL_LIT_FRACTION = 0.6  # of the key light's level
NEUTRAL_SATURATION = 0.25  # the shading of an albedo this near to grey has the light's own colour


class KeyLight(NamedTuple):
    level: float  # 0 in a black image
    colour: np.ndarray  # (3,), with a mean of 1
    lit_albedos: np.ndarray  # (N, 3) samples of the well-lit pixels
    lit_tints: np.ndarray  # (N, 3): their shading ÷ its intensity


def estimate_key_light(layers: Layers) -> KeyLight:
    """The colour is the shading's on well-lit, light, neutral albedos; white if there are none."""
    grid = make_sample_grid(get_whole_box(layers.albedo))
    albedo = layers.albedo[grid].reshape(-1, 3)
    shading = layers.shading[grid].reshape(-1, 3)
    intensity = shading.mean(1)
    is_visible = albedo.mean(1) * intensity > 0
    if not is_visible.any():
        return KeyLight(0, np.ones(3), albedo[:0], shading[:0])
    level = float(np.quantile(intensity[is_visible], KEY_QUANTILE))
    is_lit = is_visible & (intensity >= WELL_LIT_FRACTION * level)
    albedo = albedo[is_lit]
    lightness = albedo.mean(1, float)
    squared_saturation = np.square(normalise_colours(albedo) - 1).sum(1)
    weights = lightness * np.exp(-squared_saturation / NEUTRAL_SATURATION**2)
    prior_weight = 0.01 * lightness.sum() + DIVISION_EPSILON
    tints = normalise_colours(shading[is_lit])
    colour = weights @ tints + prior_weight
    return KeyLight(level, colour / colour.mean(), albedo, tints)
