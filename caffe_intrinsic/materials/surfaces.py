"""Procedural albedo textures of natural and decorated surfaces."""

import cv2
import numpy as np
from numpy.random import Generator

from . import textures
from .distributions import sample_log_uniform
from .textures import (
    TEXTURE_SIZE,
    Canvas,
    Pattern,
    blend_colours,
    generate_noise,
    sample_palette,
    warp_texture,
)


def generate_dead_leaves(rng: Generator) -> np.ndarray:
    """Return a dead-leaves texture: occluding shapes with power-law sizes."""
    canvas = Canvas(rng, 12)
    min_radius = sample_log_uniform(rng, 3, 14)
    radii = min_radius / np.sqrt(rng.uniform(0.004, 1, int(1500 / min_radius)))
    corner_count = int(rng.choice([3, 4, 12]))
    for radius in np.sort(radii)[::-1]:
        canvas.draw_polygon(canvas.sample_position(), radius * 1.5, corner_count, False)
    return warp_texture(rng, canvas.to_albedo(), 4 * rng.random())


def generate_cobbles(rng: Generator) -> np.ndarray:
    """Return Voronoi cells with joints, like stones or scales."""
    cell_count = int(sample_log_uniform(rng, 15, 500))
    field = np.ones((TEXTURE_SIZE, TEXTURE_SIZE), np.uint8)
    field[*rng.integers(TEXTURE_SIZE, size=(2, cell_count))] = 0
    _, cell_labels = cv2.distanceTransformWithLabels(field, cv2.DIST_L2, 3)
    base_colour, joint_colour = sample_palette(rng, 2)
    log_gains = rng.normal(0, 1, (cell_count + 1, 1)) + rng.normal(0, 0.25, (cell_count + 1, 3))
    cell_colours = (base_colour * np.exp(log_gains * sample_log_uniform(rng, 0.05, 0.4))).astype(
        np.float32
    )
    border = (
        cv2.morphologyEx(cell_labels.astype(np.float32), cv2.MORPH_GRADIENT, np.ones((2, 2))) > 0
    )
    joint_alpha = cv2.GaussianBlur(border.astype(np.float32), (0, 0), rng.uniform(0.5, 2))
    return warp_texture(
        rng,
        blend_colours(cell_colours[cell_labels], joint_colour, joint_alpha * rng.uniform(0, 4)),
        1.5,
    )


def generate_fur(rng: Generator) -> np.ndarray:
    """Return streaked hair with stripes or spots, and often a pale region."""
    base_colour = (
        textures.sample_brown_colour(rng) if rng.random() < 0.7 else textures.sample_colour(rng)
    )
    hair_noise = generate_noise(rng, sample_log_uniform(rng, 25, 90), 1.5, rng.uniform(2, 8))
    texture = base_colour * np.exp(
        hair_noise[..., None] * rng.normal(1, 0.2, 3) * sample_log_uniform(rng, 0.05, 0.35)
    )
    if rng.random() < 0.6:
        stripe_noise = (
            generate_noise(rng, sample_log_uniform(rng, 6, 25), 5, sample_log_uniform(rng, 1, 5))
            + 0.25 * hair_noise
        )
        texture = blend_colours(
            texture, base_colour * sample_log_uniform(rng, 0.05, 0.5), (stripe_noise - 0.6) * 3
        )
    if rng.random() < 0.6:
        pale_weight = (
            generate_noise(rng, rng.uniform(1, 3), 4) + 0.1 * hair_noise - rng.uniform(0, 1)
        )
        texture = blend_colours(
            texture, textures.sample_pale_colour(rng), pale_weight * sample_log_uniform(rng, 2, 20)
        )
    return warp_texture(rng, texture.astype(np.float32), 6)


def generate_ornament(rng: Generator) -> np.ndarray:
    """Return a mirror-symmetric design, as on rugs and china."""
    motif = (generate_dead_leaves, textures.generate_patches, textures.generate_shapes)[
        rng.integers(3)
    ](rng)
    side = TEXTURE_SIZE // int(rng.choice([2, 4]))
    motif = cv2.resize(motif, (side, side), interpolation=cv2.INTER_AREA)
    return np.pad(motif, [(0, TEXTURE_SIZE - side)] * 2 + [(0, 0)], "symmetric")


def generate_weathering(rng: Generator) -> np.ndarray:
    """Return masonry or boards with stains, moss and flaking paint."""
    texture = (
        textures.generate_tiles,
        generate_cobbles,
        textures.generate_wood,
        textures.generate_mottling,
    )[rng.integers(4)](rng)
    flake_noise = generate_noise(
        rng, sample_log_uniform(rng, 2, 10), rng.uniform(1.3, 2.2), sample_log_uniform(rng, 1, 4)
    )
    flake_colour = texture.mean((0, 1)) ** 0.5 * textures.sample_colour(rng) ** 0.5
    return blend_colours(
        texture,
        flake_colour,
        (flake_noise - rng.uniform(0, 1.5)) * sample_log_uniform(rng, 0.5, 10),
    )


MASONRY_PATTERNS: tuple[Pattern, ...] = (
    generate_cobbles,
    generate_weathering,
    generate_weathering,
    textures.generate_mottling,
    textures.generate_tiles,
)
SOIL_PATTERNS: tuple[Pattern, ...] = (
    textures.generate_mottling,
    textures.generate_mottling,
    generate_weathering,
    generate_cobbles,
)
GROUND_PATTERNS: tuple[Pattern, ...] = (*SOIL_PATTERNS, textures.generate_tiles)
ALL_PATTERNS: tuple[Pattern, ...] = (
    *textures.BASIC_PATTERNS,
    generate_dead_leaves,
    generate_cobbles,
    generate_fur,
    generate_fur,
    generate_ornament,
    generate_weathering,
)
