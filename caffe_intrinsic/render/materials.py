"""Materials: a finish, and an albedo texture and a bump map that each tile at their own size."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.random import Generator

from ..materials import textures
from ..materials.distributions import sample_log_uniform
from ..materials.textures import Pattern


class Finish(NamedTuple):
    """How a surface reflects. The albedo is a metal's reflectance, and glass's transmittance."""

    category: Literal["matte", "coat", "metal", "glass"] = "matte"
    alpha: float = 0.3  # GGX roughness
    reflectance: float = 0  # of a coat or of glass, at normal incidence
    refractive_index: float = 1  # of glass, lowered for a hollow object


@dataclass(eq=False)
class Material:
    albedo: np.ndarray  # (N, N, 3), linear
    size: float  # metres that the albedo covers
    height_gradient: np.ndarray  # (M, M, 2), of the bump map along u and v
    bump_size: float
    patterns: tuple[Pattern, ...] = ()  # the candidates for its albedo, which identify its use
    finish: Finish = Finish()  # noqa: RUF009 (immutable)
    is_authored: bool = False  # part of a 3D model


def make_plain_material(colour: np.ndarray) -> Material:
    return Material(colour.reshape(1, 1, 3), 1, np.zeros((1, 1, 2), np.float32), 1)


def sample_height_gradient(rng: Generator, height: np.ndarray) -> np.ndarray:
    """Return the (M, M, 2) gradient of `height`, scaled to a random amplitude."""
    gradient = np.dstack(np.gradient(height)[::-1])
    gradient *= sample_log_uniform(rng, 0.06, 0.55) / (gradient.std() + 1e-6)
    return gradient.clip(-2, 2)


def sample_material(
    rng: Generator,
    size: float,
    patterns: tuple[Pattern, ...] = textures.BASIC_PATTERNS,
    pattern_probability: float = 0.6,
    bump_probability: float = 0.3,
    colour: np.ndarray | None = None,
) -> Material:
    """Return a random material whose textures tile about every `size` metres.

    With `pattern_probability`, its albedo is one of `patterns`. Otherwise it is `colour`, which is
    random by default. With `bump_probability`, it has a bump map.
    """
    material = make_plain_material(textures.sample_colour(rng) if colour is None else colour)
    material.patterns = patterns
    if rng.random() < pattern_probability:
        material.albedo = textures.generate_albedo(rng, patterns)
        material.size = size * sample_log_uniform(rng, 0.7, 1.5)
    if rng.random() < bump_probability:
        material.height_gradient = sample_height_gradient(rng, textures.generate_height_map(rng))
        material.bump_size = size * sample_log_uniform(rng, 0.7, 1.5)
    return material
