"""Correlates the colours of a scene's materials, as they are correlated in real scenes."""

import cv2
import numpy as np
from numpy.random import Generator

from ..materials import surfaces, textures
from ..materials.distributions import sample_log_uniform
from ..materials.textures import MAX_ALBEDO, MIN_ALBEDO
from .materials import Material, sample_height_gradient
from .props import Parts


def _add_weathering(
    rng: Generator, material: Material, probability: float, stains: list[np.ndarray]
) -> None:
    """With `probability`, stain a uniform albedo, or derive a bump map from a textured one."""
    if rng.random() > probability:
        return
    if len(material.albedo) == 1:
        stain = stains[rng.integers(len(stains))]
        material.albedo = material.albedo * cv2.pow(stain, sample_log_uniform(rng, 0.1, 0.8))
    elif rng.random() < 0.5:
        height = cv2.GaussianBlur(material.albedo[..., 1], (0, 0), rng.uniform(0.7, 2))
        material.height_gradient = sample_height_gradient(rng, height)
        material.bump_size = material.size


def apply_theme(rng: Generator, parts: Parts, outdoors: bool) -> None:
    """Shift the materials of `parts` toward one random colour theme, in place."""
    materials = list(dict.fromkeys(material for _, material in parts if not material.is_authored))
    wall_materials = {material for mesh, material in parts if np.ptp(mesh.points, axis=0).max() > 3}
    patterns = (textures.generate_mottling, surfaces.generate_weathering)
    stains = [textures.generate_albedo(rng, patterns)[::2, ::2] for _ in range(2)]
    stains = [stain / stain.mean((0, 1)) for stain in stains]
    theme_selector = rng.random()
    strength = rng.uniform(0.4, 0.95)
    weathering_probability = rng.uniform(0.3, 1) if outdoors else rng.random() ** 2
    theme_colour = textures.sample_desaturated_colour(
        rng,
        (textures.sample_brown_colour, textures.sample_pale_colour, textures.sample_colour),
        min_saturation=0.2,
        level_range=(0.1, 0.6),
    )
    for material in materials:
        _add_weathering(rng, material, weathering_probability, stains)
        mean = np.array(cv2.mean(material.albedo)[:3])
        selector = rng.random()
        target_mean = mean
        contrast = 1.0
        if theme_selector < (0.5 if outdoors else 0.2):  # near one colour
            if selector < 0.88:
                target_mean = mean ** (1 - strength) * theme_colour**strength
                contrast = 1 - 0.6 * strength
        elif theme_selector < 0.62:  # desaturated, with some black materials
            target_mean = mean.mean() * (mean / mean.mean()) ** rng.uniform(0.1, 1)
            if selector < (0.03 if material in wall_materials else 0.22):
                target_mean = (target_mean / target_mean.mean()) ** 0.3 * sample_log_uniform(
                    rng, 0.012, 0.05
                )
        elif theme_selector < 0.74 and selector < strength:  # black, white and grey
            levels = [0.02, 0.06, 0.25, 0.75, 0.85, 0.85]
            level = rng.choice(levels[2:] if material in wall_materials else levels)
            target_mean = (mean / mean.mean()) ** 0.1 * level
        albedo = (material.albedo / mean.astype(np.float32)) ** contrast * target_mean.astype(
            np.float32
        )
        material.albedo = albedo.clip(MIN_ALBEDO, MAX_ALBEDO)
