"""Assigns specular finishes to a scene's materials, and a realistic range of albedo."""

import cv2
import numpy as np
from numpy.random import Generator

from ..images.colour import adjust_saturation
from ..materials import surfaces
from ..materials.distributions import sample_log_uniform
from ..materials.textures import MAX_ALBEDO, WALL_PATTERNS
from .materials import Finish, Material
from .props import Parts

MIN_BLACK_ALBEDO = 0.008
MIN_BACKGROUND_EXTENT = 2.6  # metres: walls, floors and ground
OUTDOOR_PATTERNS = (surfaces.MASONRY_PATTERNS, surfaces.SOIL_PATTERNS, surfaces.GROUND_PATTERNS)
METAL_COLOURS = np.array(
    [[0.56, 0.57, 0.58], [0.85, 0.86, 0.87], [0.3, 0.3, 0.31], [0.85, 0.66, 0.3], [0.85, 0.5, 0.38]]
)
GLASS_COLOURS = np.array(
    [[0.2, 0.06, 0.01], [0.04, 0.2, 0.04], [0.05, 0.12, 0.5], [0.8, 0.85, 0.85]]
)


def set_mean_albedo(material: Material, level: float, saturation: float) -> None:
    """Scale the albedo to a mean of about `level`, keeping a fraction of its `saturation`."""
    albedo = adjust_saturation(np.float32(material.albedo), saturation)
    mean = np.mean(cv2.mean(albedo)[:3])
    material.albedo = (albedo * np.float32(level / mean)).clip(MIN_BLACK_ALBEDO, MAX_ALBEDO)


def sample_coat(rng: Generator, min_alpha: float = 0.015) -> Finish:
    """Return a dielectric coat with a roughness between `min_alpha` and 0.45."""
    return Finish(
        "coat", sample_log_uniform(rng, min_alpha, 0.45), sample_log_uniform(rng, 0.018, 0.055)
    )


def _make_metal(rng: Generator, material: Material) -> None:
    colour = METAL_COLOURS[rng.choice(len(METAL_COLOURS), p=[0.4, 0.25, 0.15, 0.13, 0.07])]
    material.albedo = np.float32(colour * rng.uniform(0.7, 1)).reshape(1, 1, 3)
    material.height_gradient = material.height_gradient * 0.15
    material.finish = Finish("metal", sample_log_uniform(rng, 0.03, 0.4))


def _make_glass(rng: Generator, material: Material) -> None:
    colour = GLASS_COLOURS[rng.choice(len(GLASS_COLOURS), p=[0.4, 0.3, 0.1, 0.2])]
    material.albedo = (
        np.float32(colour ** rng.uniform(0.7, 1.4)).clip(MIN_BLACK_ALBEDO).reshape(1, 1, 3)
    )
    material.height_gradient = material.height_gradient * 0
    material.finish = Finish(
        "glass", sample_log_uniform(rng, 0.012, 0.05), 0.05, rng.uniform(1.03, 1.4)
    )


def assign_finishes(rng: Generator, parts: Parts, isolated: bool) -> None:
    """Change the materials of `parts` in place. An `isolated` object is alone on black."""
    extents: dict[Material, float] = {}
    for mesh, material in parts:
        extents[material] = max(extents.get(material, 0), np.ptp(mesh.points[::3], axis=0).max())
    black_fraction = rng.uniform(0.08, 0.4)
    white_fraction = rng.uniform(0.08, 0.28)
    coated_fraction = float(rng.random() < 0.55) if isolated else rng.uniform(0.25, 0.9)
    for material, extent in extents.items():
        is_background = extent > MIN_BACKGROUND_EXTENT
        is_plain = len(material.albedo) == 1
        black_weight = white_weight = 1.0
        if material.is_authored and not is_plain:  # its texture is a real albedo already
            black_weight = white_weight = 0.3
        elif is_background:  # seldom black; walls are often white
            black_weight = 0.2
            white_weight = 2 if material.patterns == WALL_PATTERNS else 0.5
        selector = rng.random()
        if selector < black_fraction * black_weight:
            set_mean_albedo(material, sample_log_uniform(rng, 0.012, 0.09), rng.random() ** 2)
        elif selector > 1 - white_fraction * white_weight:
            set_mean_albedo(material, rng.uniform(0.6, 0.88), 0.4 * rng.random() ** 2)
        if material.finish.category == "metal":
            continue
        selector = rng.random()
        is_small_and_plain = is_plain and extent < 0.7 and not isolated
        if is_small_and_plain and selector < 0.06:
            _make_glass(rng, material)
        elif is_plain and not is_background and not isolated and selector > 0.91:
            _make_metal(rng, material)
        elif rng.random() > coated_fraction * (0.3 if material.patterns in OUTDOOR_PATTERNS else 1):
            material.finish = Finish()
        elif material.finish.category == "matte":
            material.finish = sample_coat(rng, 0.06 if is_background or isolated else 0.015)
            if material.finish.alpha < 0.08 and not isolated:
                material.height_gradient = material.height_gradient * rng.random() ** 2
