"""Small objects, for tables, shelves and single-object scenes."""

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from ..images.colour import decode_to_linear
from ..materials import textures
from ..materials.distributions import sample_log_uniform
from ..materials.models import MAX_SMALL_EXTENT, Models
from . import meshes
from .materials import Finish, Material, make_plain_material, sample_material
from .meshes import Mesh

Parts = list[tuple[Mesh, Material]]


def transform_parts(parts: Parts, offset: ArrayLike, yaw: float = 0, scale: float = 1) -> Parts:
    """Scale `parts`, rotate them by `yaw` radians about y, and translate them by `offset`."""
    return [(mesh.transform(offset, yaw, scale=scale), material) for mesh, material in parts]


def measure_extent(parts: Parts) -> np.ndarray:
    """Return the size of the bounding box along x, y and z."""
    return np.ptp(np.concatenate([mesh.points for mesh, _ in parts]), axis=0)


def instantiate_model(rng: Generator, models: Models, small: bool) -> Parts:
    """Return a random 3D model with its own materials: for a table top if `small`, else a floor."""
    model = models.sample(rng, small)
    min_extent, max_extent = (0.08, MAX_SMALL_EXTENT) if small else (MAX_SMALL_EXTENT, 2.5)
    extent = model.extent.max()
    scale = np.clip(extent, min_extent, max_extent) / extent * rng.uniform(0.85, 1.2)
    channel_order = rng.permutation(3) if rng.random() < 0.15 else np.arange(3)
    parts = []
    for primitive in model.primitives:
        albedo = decode_to_linear(np.ascontiguousarray(primitive.base_colour[..., channel_order]))
        material = make_plain_material(np.ones(3, np.float32))
        material.albedo = albedo.clip(textures.MIN_ALBEDO / 2, textures.MAX_ALBEDO)
        material.is_authored = True
        if primitive.metallic:
            material.finish = Finish("metal", max(primitive.roughness**2, 0.03))
        elif primitive.roughness < 0.4:
            material.finish = Finish("coat", max(primitive.roughness**2, 0.02), 0.04)
        faces = np.arange(len(primitive.points)).reshape(-1, 3)
        mesh = Mesh(primitive.points * scale, faces, primitive.uv, primitive.normals)
        parts.append((mesh, material))
    return parts


def make_plant(rng: Generator) -> Parts:
    leaf_colour = textures.sample_green_colour(rng)
    parts = [
        (
            meshes.make_vessel(rng, 20).transform(scale=0.35),
            make_plain_material(textures.sample_colour(rng)),
        )
    ]
    materials = [make_plain_material(leaf_colour * np.float32(gain)) for gain in (0.75, 1, 1.3)]
    size = rng.uniform(0.08, 0.25)
    leaf = meshes.make_superellipsoid([size * rng.uniform(0.3, 0.7), 0.01, size], 0, 1.7, 7)
    for _ in range(rng.integers(4, 9)):
        stem = np.array([[0, 0.1, 0], rng.normal([0, 0.5, 0], 0.08), rng.normal([0, 0.8, 0], 0.2)])
        parts.append((meshes.make_tube(stem, 0.006, 6), materials[0]))
        for _ in range(rng.integers(3, 10)):
            position = stem[1] + (stem[2] - stem[1]) * rng.random() + rng.normal(0, 0.05, 3)
            parts.append(
                (
                    leaf.transform(position, rng.uniform(0, 7), rng.normal()),
                    materials[rng.integers(3)],
                )
            )
    return parts


def make_prop(rng: Generator, materials: list[Material], resolution: int) -> Parts:
    """Return an object with a diameter of about 1, on y = 0, with a choice of `materials`."""

    def choose_material() -> Material:
        return materials[rng.integers(len(materials))]

    selector = rng.random()
    if selector < 0.34:
        body = meshes.make_figurine(rng, max(20, resolution // 2)).align_to_ground()
        parts = [(body, choose_material())]
        for _ in range(
            rng.integers(5)
        ):  # attachments, whose albedo edges coincide with shape edges
            position = body.points[rng.integers(len(body.points))]
            size = rng.uniform(0.6, 1.4, 3) * sample_log_uniform(rng, 0.04, 0.3)
            parts.append((meshes.make_superellipsoid(size, position, 2, 20), choose_material()))
        return parts
    if selector < 0.45:
        return [(meshes.make_rock(rng, resolution).align_to_ground(), choose_material())]
    if selector < 0.62:
        parts = [(meshes.make_vessel(rng, min(resolution, 64)), choose_material())]
        if rng.random() < 0.3:
            handle = np.array([[0.2, 0.1, 0], [0.55, 0.2, 0], [0.55, 0.45, 0], [0.2, 0.5, 0]])
            parts.append((meshes.make_tube(handle, 0.035), parts[0][1]))
        return parts
    if selector < 0.8:
        fold_type = "creased" if rng.random() < 0.6 else "wrinkled"
        paper = meshes.make_sheet(
            rng, rng.uniform(0.7, 1), rng.uniform(0.7, 1), resolution, fold_type
        )
        return [
            (
                paper.transform(
                    pitch=-rng.uniform(0.1, 1.5 if resolution < 99 else 0.8)
                ).align_to_ground(),
                choose_material(),
            )
        ]
    if selector < 0.94:
        size = rng.uniform(0.2, 0.9, 3)
        block = (
            meshes.make_box(size)
            if rng.random() < 0.6
            else meshes.make_superellipsoid(size, 0, 10, 48)
        )
        return [(block.align_to_ground(), choose_material())]
    wire = rng.uniform(-0.4, 0.4, (rng.integers(4, 9), 3))
    return [
        (
            meshes.make_tube(wire, sample_log_uniform(rng, 0.015, 0.1), 64).align_to_ground(),
            choose_material(),
        )
    ]


def sample_prop_materials(
    rng: Generator, size: float, count: int, bump_probability: float = 0.3
) -> list[Material]:
    return [
        sample_material(rng, size, pattern_probability=0.7, bump_probability=bump_probability)
        for _ in range(count)
    ]
