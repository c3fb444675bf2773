"""A directory of environment maps, each separated into a sun and a background."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.random import Generator

from ..errors import IntrinsicError
from ..images.read import read_image
from ..images.resize import resize_image
from .scanned_materials import find_images

PANORAMA_HEIGHT = 128
IRRADIANCE_MAP_HEIGHT = 16
SUN_RADIUS = 0.1  # radians about the brightest direction
MIN_SUN_FRACTION = 0.18  # of the total radiance, for a map to count as sunny


def compute_directions(row_count: int) -> np.ndarray:
    """Return the unit vector of each pixel of an equirectangular map, with y up."""
    polar, yaw = (np.mgrid[:row_count, : 2 * row_count] + 0.5) * (np.pi / row_count)
    return np.dstack([np.sin(polar) * np.sin(yaw), np.cos(polar), np.sin(polar) * np.cos(yaw)])


@dataclass(frozen=True)
class EnvironmentMap:
    """An equirectangular map, scaled so that its radiance integrates to 1 over the sphere."""

    sun_direction: np.ndarray  # (3,) unit vector to the sun, or to the brightest lamp
    sun_irradiance: np.ndarray
    irradiance_map: np.ndarray  # `background` at a low resolution, for diffuse lighting
    panorama: np.ndarray  # with the sun, for reflections
    background: np.ndarray  # the panorama without the sun

    @property
    def is_sunny(self) -> bool:
        return bool(self.sun_irradiance.mean() > MIN_SUN_FRACTION)

    @property
    def fill_colour(self) -> np.ndarray:
        """Return the RGB of the background's irradiance on level ground, scaled to a mean of 1."""
        cosine = compute_directions(IRRADIANCE_MAP_HEIGHT)[..., 1:2].clip(0)
        irradiance = (self.irradiance_map * cosine * np.sqrt(1 - cosine * cosine)).sum((0, 1))
        return irradiance / (irradiance.mean() + 1e-12)


@lru_cache(1000)
def _read_environment_map(path: Path) -> EnvironmentMap:
    pixels = read_image(path).pixels
    height, width = pixels.shape[:2]
    if abs(width - 2 * height) > 2:
        raise IntrinsicError(
            f"{path}: an environment map must be twice as wide as high, got {width}×{height}"
        )
    if not pixels.any():
        raise IntrinsicError(f"{path}: the environment map is entirely black")
    panorama = resize_image(pixels, PANORAMA_HEIGHT, 2 * PANORAMA_HEIGHT)
    directions = compute_directions(PANORAMA_HEIGHT)
    solid_angle = np.sqrt(1 - directions[..., 1:2] ** 2) * (np.pi / PANORAMA_HEIGHT) ** 2
    panorama = panorama / np.float32((panorama * solid_angle).sum() / 3)
    sun_direction = directions[
        np.unravel_index(panorama[: PANORAMA_HEIGHT // 2].sum(2).argmax(), directions.shape[:2])
    ]
    angle = np.arccos((directions @ sun_direction).clip(-1, 1))
    halo_radiance = np.median(panorama[(angle > SUN_RADIUS) & (angle < 2 * SUN_RADIUS)], axis=0)
    background = np.where(
        (angle <= SUN_RADIUS)[..., None], np.minimum(panorama, halo_radiance), panorama
    )
    sun_irradiance = ((panorama - background) * solid_angle).sum((0, 1)) + 1e-6
    return EnvironmentMap(
        sun_direction,
        sun_irradiance,
        resize_image(background, IRRADIANCE_MAP_HEIGHT, 2 * IRRADIANCE_MAP_HEIGHT),
        panorama,
        background,
    )


class EnvironmentMaps:
    def __init__(self, directory: Path) -> None:
        # Low-dynamic-range images are previews.
        self.paths = [p for p in find_images(directory) if p.suffix.lower() in (".hdr", ".exr")]
        if not self.paths:
            raise IntrinsicError(f"{directory} has no environment maps (.hdr or .exr)")

    def list_files(self) -> list[Path]:
        return self.paths

    def sample(self, rng: Generator, prefer_sunny: bool = False) -> EnvironmentMap:
        """Return a random map. With `prefer_sunny`, a sunny one if the directory has any."""
        for index in rng.permutation(len(self.paths)):
            if (
                environment_map := _read_environment_map(self.paths[index])
            ).is_sunny or not prefer_sunny:
                break
        return environment_map
