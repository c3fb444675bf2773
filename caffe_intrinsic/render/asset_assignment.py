"""Assigns scanned materials and environment maps to a scene."""

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from ..images.colour import decode_to_linear, scale_channels
from ..materials import surfaces, textures
from ..materials.distributions import sample_log_uniform
from ..materials.environment_maps import EnvironmentMaps
from ..materials.scanned_materials import ScannedMaterials
from ..materials.textures import MAX_ALBEDO, MIN_ALBEDO
from .lights import Lighting, LightSource
from .props import Parts

# For a material's `patterns`: the matching categories, and the probability of replacing it.
_CATEGORIES_BY_PATTERNS = {
    textures.FLOOR_PATTERNS: ("floor", 0.8),
    textures.FLOOR_PATTERNS + textures.FABRIC_PATTERNS: ("floor wood cloth", 0.8),
    textures.WALL_PATTERNS: ("wall", 0.3),
    textures.FABRIC_PATTERNS: ("cloth", 0.45),
    (textures.generate_wood,): ("wood", 0.6),
    surfaces.MASONRY_PATTERNS: ("wall paving stone", 0.9),
    surfaces.SOIL_PATTERNS: ("soil", 0.95),
    surfaces.GROUND_PATTERNS: ("soil paving", 0.95),
    surfaces.ALL_PATTERNS: ("", 0.35),
    textures.BASIC_PATTERNS: ("", 0.15),
}


def assign_scanned_materials(
    rng: Generator, parts: Parts, scanned_materials: ScannedMaterials
) -> None:
    """Replace the textures of some materials of `parts`, in place."""
    for material in dict.fromkeys(material for _, material in parts):
        categories, probability = _CATEGORIES_BY_PATTERNS.get(material.patterns, ("", 0))
        if rng.random() >= probability:
            continue
        scanned_material = scanned_materials.sample(rng, categories)
        # Many scanned materials are mid-grey, so widen the distribution of mean albedo.
        gains = np.exp(rng.normal(0.1, 0.4) + rng.normal(0, 0.06, 3))
        material.albedo = scale_channels(
            decode_to_linear(scanned_material.read_albedo()), gains
        ).clip(MIN_ALBEDO / 2, MAX_ALBEDO)
        material.size = material.bump_size = scanned_material.tile_size * sample_log_uniform(
            rng, 0.7, 1.5
        )
        gradient = scanned_material.read_height_gradient()
        material.height_gradient = np.zeros((1, 1, 2), np.float32) if gradient is None else gradient


def apply_environment_map(
    rng: Generator, lighting: Lighting, environment_maps: EnvironmentMaps
) -> Lighting:
    """Replace 3 in 4 open-air lightings by an environment map, its sun at the key light's yaw."""
    key_light = lighting.sources[0]
    if not lighting.background.any() or not lighting.sky_radiance.any() or rng.random() < 0.25:
        return lighting
    environment_map = environment_maps.sample(rng, prefer_sunny=rng.random() < 0.7)
    column_count = environment_map.irradiance_map.shape[1]
    yaw_offset = np.arctan2(*key_light.centre[::2]) - np.arctan2(
        *environment_map.sun_direction[::2]
    )
    column_shift = round(yaw_offset / (2 * np.pi) * column_count)
    sun_direction = Rotation.from_euler("y", column_shift * 2 * np.pi / column_count).apply(
        environment_map.sun_direction
    )
    sun_direction[1] = max(
        sun_direction[1], 0.15
    )  # a sun on the horizon would leave most views in shade
    sun_direction /= np.linalg.norm(sun_direction)
    width = 50 * (0.0093 if environment_map.is_sunny else 0.15)  # the sun is half a degree across
    sun = LightSource(
        sun_direction * 50, -sun_direction, width, environment_map.sun_irradiance * 50**2, 0
    )
    return Lighting(
        [sun],
        background=environment_map.fill_colour * rng.uniform(0.5, 1.2),
        irradiance_map=np.roll(environment_map.irradiance_map, column_shift, 1),
        reflection_map=np.roll(
            environment_map.background,
            column_shift * environment_map.background.shape[1] // column_count,
            1,
        ),
    )
