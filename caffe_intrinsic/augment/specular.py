"""The specular part of a crop: from its render, or else synthesised from the normals."""

import cv2
import numpy as np
from numpy.random import Generator

from ..images.colour import average_channels, replicate_channels
from ..materials.distributions import sample_log_uniform
from ..materials.textures import generate_smooth_noise
from .crop import Crop

MAX_RELATIVE_GAIN = 1.5  # added light, such as a flash, does not brighten other lights' reflections


def add_stored_highlights(crop: Crop, lighting_index: int) -> None:
    """Add the view's own highlights, changed by the same factors as the crop's shading."""
    if not crop.view.highlights:
        return
    original = crop.view.shadings[lighting_index]
    gain = crop.shading / (original + 1e-6)
    mean_gain = float(crop.shading.mean() / (original.mean() + 1e-6))
    crop.highlights = crop.view.highlights[lighting_index] * gain.clip(
        0, MAX_RELATIVE_GAIN * mean_gain
    )


def _estimate_light_direction(crop: Crop, normals: np.ndarray) -> np.ndarray:
    """Fit a light direction to the shading by least squares, so that highlights agree with it."""
    valid = crop.view.valid[::4, ::4]
    valid_normals = normals[::4, ::4][valid]
    brightness = average_channels(crop.shading)[::4, ::4][valid]
    light_direction = np.linalg.solve(
        valid_normals.T @ valid_normals + np.eye(3), valid_normals.T @ brightness
    )
    return light_direction / (np.linalg.norm(light_direction) + 1e-9)


def _add_specular(crop: Crop, rng: Generator, intensity: np.ndarray) -> None:
    if crop.view.crop_type != "object" or rng.random() < 0.3:
        intensity = intensity * np.maximum(
            crop.view.sample_material_mask(rng), crop.view.sample_material_mask(rng)
        )
    highlights = crop.shading * replicate_channels(intensity * crop.view.valid)
    crop.highlights = highlights if crop.highlights is None else crop.highlights + highlights


def add_highlight(crop: Crop, rng: Generator, strength: float) -> None:
    """Add a GGX highlight of the main light, with random roughness and fine relief."""
    if (normals := crop.view.normals) is None:
        return
    if crop.view.highlights and crop.light_direction is None:  # only a synthetic flash needs one
        return
    assets = crop.view.assets
    light_direction = (
        _estimate_light_direction(crop, normals)
        if crop.light_direction is None
        else crop.light_direction
    )
    # The view direction varies across a wide image, so planar surfaces have highlights too.
    view_angle = 0.1 if crop.view.crop_type == "object" else 0.5
    x, y, z = (light_direction + rng.normal([0, 0, 1], 0.15)).tolist()
    halfway = cv2.merge(
        [x - view_angle * assets.x, y - view_angle * assets.y, np.full_like(assets.x, z)]
    )
    lengths = (
        np.sqrt(average_channels(halfway * halfway) * average_channels(normals * normals)) + 1e-6
    )
    angle = np.sqrt(2 * (1 - average_channels(halfway * normals) / lengths).clip(0))
    angle += assets.sample_relief_shading(rng) * (0.08 * rng.random() ** 2)
    roughness = sample_log_uniform(rng, 0.06, 0.45)
    lobe = np.square(1 / (1 + np.square(angle / roughness)))  # GGX, with its long tail
    _add_specular(crop, rng, lobe * (strength / roughness**1.5))


def add_reflection(crop: Crop, rng: Generator, strength: float) -> None:
    """Add a mirror reflection of an environment map, or of smooth noise."""
    if crop.view.normals is None or crop.view.highlights:
        return
    if environment_maps := crop.view.assets.environment_maps:
        panorama = average_channels(environment_maps.sample(rng).panorama)
        environment = cv2.resize(np.roll(panorama, rng.integers(256), 1), (64, 64))
        environment = cv2.GaussianBlur(
            environment / (environment.mean() + 1e-9), (0, 0), rng.uniform(0.5, 3)
        )
    else:
        environment = np.exp(generate_smooth_noise(rng, int(rng.integers(4, 14)), 64) * 1.3 - 0.8)
    x, y, _ = cv2.split(crop.view.normals * -31 + 31.5)
    _add_specular(crop, rng, cv2.remap(environment.clip(0, 30) * strength, x, y, cv2.INTER_LINEAR))
