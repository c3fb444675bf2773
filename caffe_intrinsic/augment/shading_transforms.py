"""Transforms of a crop's shading."""

import cv2
import numpy as np
from numpy.random import Generator

from ..images.colour import average_channels, replicate_channels, scale_channels
from ..materials.distributions import sample_log_uniform
from .crop import Crop

WARM_COOL_AXIS = np.array([1, 0, -1])


def add_second_light(crop: Crop, rng: Generator, strength: float) -> None:
    """Add the view's other shading, tinted and scaled by `strength`."""
    tint = np.exp(rng.normal(0, 0.25) * WARM_COOL_AXIS + rng.normal(0, 0.04, 3))
    for other in crop.view.shadings:
        if other is not crop.shading:
            crop.shading = crop.shading + scale_channels(other, tint * strength)
            return


def increase_shading_contrast(crop: Crop, _: Generator, exponent: float) -> None:
    crop.shading = cv2.pow(crop.shading, exponent)


def add_relief_shading(crop: Crop, rng: Generator, strength: float) -> None:
    """Multiply by the shading of fine relief, most strongly in dim regions."""
    assets = crop.view.assets
    amplitude = (assets.generate_noise(rng, 3) * 0.6 + 0.8).clip(0, 1.5)
    brightness = cv2.blur(average_channels(crop.shading), (5, 5))
    grazing = 1.5 - brightness / (brightness.max() + 1e-9)
    crop.shading = crop.shading * replicate_channels(
        np.exp(assets.sample_relief_shading(rng) * amplitude * grazing * strength)
    )


def add_side_light(crop: Crop, rng: Generator, fill_level: float) -> None:
    """Scale the shading by `fill_level` where the normal faces away from a grazing light."""
    if crop.view.normals is None:
        return
    angle = rng.uniform(0, 2 * np.pi)
    light_direction = np.array([[np.cos(angle), np.sin(angle), rng.uniform(0.1, 0.8)]])
    cosine = cv2.transform(crop.view.normals, light_direction)
    cosine += crop.view.assets.generate_noise(rng, 6) * rng.uniform(0, 0.2)
    lit_fraction = replicate_channels((cosine * sample_log_uniform(rng, 2, 20)).clip(0, 1))
    fill_shading = cv2.GaussianBlur(crop.shading, (5, 5), 0) * (1 - lit_fraction)
    crop.shading = crop.shading * lit_fraction + scale_channels(
        fill_shading, np.exp(rng.normal(0, 0.07, 3)) * fill_level
    )


def _sample_radial_falloff(crop: Crop, rng: Generator, strength: float) -> np.ndarray:
    assets = crop.view.assets
    x, y = rng.normal(0, 0.3, 2).tolist()
    return np.exp((np.square(assets.x - x) + np.square(assets.y - y)) * -strength)


def add_flash(crop: Crop, rng: Generator, ambient_gain: float) -> None:
    """Add an on-camera flash, with distance falloff and thin shadows at depth edges."""
    view = crop.view
    if view.normals is None or view.depth is None or not view.valid.any():
        return
    depth = np.where(view.valid, view.depth, 1e3).clip(1e-3)
    inverse_depth = (float(np.quantile(depth[view.valid], 0.3)) / depth).clip(0, 2.5)
    crop.light_direction = np.array([*rng.normal(0, 0.15, 2), 1])
    cosine = cv2.transform(view.normals, crop.light_direction[None]).clip(0) * 0.9 + 0.1
    translation = np.array([[1, 0, rng.integers(-4, 5)], [0, 1, rng.integers(5)]], np.float32)
    shifted_inverse_depth = cv2.warpAffine(
        inverse_depth, translation, inverse_depth.shape, borderMode=cv2.BORDER_REPLICATE
    )
    shadow = cv2.blur(((shifted_inverse_depth - inverse_depth) * 8 - 0.7).clip(0, 0.9), (2, 2))
    flash_shading = cosine * cv2.pow(inverse_depth, rng.uniform(1.3, 2.4)) * (1 - shadow)
    flash_shading *= _sample_radial_falloff(crop, rng, rng.uniform(0, 2.5))
    flash_shading *= float(crop.shading.mean()) / (float(flash_shading.mean()) + 1e-9)
    ambient_shading = scale_channels(
        crop.shading, ambient_gain * np.exp(rng.normal(0.1, 0.15) * WARM_COOL_AXIS)
    )
    crop.shading = ambient_shading + replicate_channels(flash_shading)


def vary_light_colour(crop: Crop, rng: Generator, strength: float) -> None:
    """Tint the shading as a function of its brightness, or of smooth noise."""
    if rng.random() < 0.55:
        log_brightness = np.log(average_channels(crop.shading) + 1e-6)
        threshold = float(np.quantile(log_brightness[::8, ::8], rng.uniform(0.3, 0.85)))
        weight = np.tanh((log_brightness - threshold) * rng.uniform(0.5, 2.5))
        mean_log_gain = 0.0
    else:
        weight = crop.view.assets.generate_noise(rng, rng.integers(2, 5))
        mean_log_gain = rng.normal(0, 0.4)
    tint = rng.normal(0.07, 0.15) * WARM_COOL_AXIS + rng.normal(mean_log_gain, 0.04, 3)
    crop.shading = crop.shading * np.exp(
        scale_channels(replicate_channels(weight), tint * strength)
    )


def add_vignette(crop: Crop, rng: Generator, strength: float) -> None:
    crop.shading = crop.shading * replicate_channels(
        _sample_radial_falloff(crop, rng, 2 * strength)
    )


def apply_white_balance(crop: Crop, _: Generator, strength: float) -> None:
    mean = np.array(cv2.mean(crop.shading)[:3]) + 1e-6
    crop.shading = scale_channels(crop.shading, (mean.mean() / mean) ** strength)


def add_colour_cast(crop: Crop, rng: Generator, strength: float) -> None:
    warmth = rng.normal(0.2, 1.2)
    green = rng.normal(0, 0.35)
    crop.shading = scale_channels(
        crop.shading, np.exp(np.array([warmth, green, -warmth]) * strength)
    )
