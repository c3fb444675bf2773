"""Close views: cluttered counters and shelves in a room, and products on a plain background."""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.random import Generator

from ..materials import surfaces, textures
from ..materials.distributions import sample_log_uniform
from ..materials.models import Models
from . import lights, meshes
from .fixtures import FixtureFactory
from .lights import Lighting, LightSource, compute_direction
from .materials import make_plain_material, sample_material
from .meshes import make_box
from .props import Parts, instantiate_model, make_prop, measure_extent, transform_parts
from .scenes import Camera, Scene, isolate_object, sample_room_lighting

COUNTER_HEIGHT = 0.85
PLACEMENT_ATTEMPTS = 6


def _make_item(factory: FixtureFactory) -> Parts:
    """Return an object for a table top, at its real size."""
    rng = factory.rng
    selector = rng.random()
    if factory.models and selector < 0.68:
        return instantiate_model(rng, factory.models, small=True)
    if selector > 0.87:
        body = meshes.make_bottle(rng) if rng.random() < 0.7 else meshes.make_vessel(rng, 40)
        return [(body.transform(scale=rng.uniform(0.12, 0.32)), factory.sample_plain_material())]
    materials = [
        *factory.prop_materials,
        factory.sample_plain_material(),
        factory.sample_dark_material(),
    ]
    return transform_parts(
        make_prop(rng, materials, 32), 0, scale=sample_log_uniform(rng, 0.08, 0.35)
    )


def _scatter_items(
    factory: FixtureFactory, centre: np.ndarray, size: np.ndarray, count: int
) -> Parts:
    """Put up to `count` items on a horizontal rectangle, with little overlap."""
    rng = factory.rng
    parts: Parts = []
    footprints: list[tuple[np.ndarray, float]] = []
    for _ in range(count):
        item = _make_item(factory)
        radius = 0.36 * float(measure_extent(item)[::2].mean())
        for position in centre + rng.uniform(-0.5, 0.5, (PLACEMENT_ATTEMPTS, 3)) * size:
            if all(
                np.linalg.norm(position - other) > radius + other_radius
                for other, other_radius in footprints
            ):
                footprints.append((position, radius))
                parts += transform_parts(item, position, rng.normal(0, 1.2))
                break
    return parts


def _sample_bounce_flash(
    rng: Generator, half_size: np.ndarray, camera_position: np.ndarray
) -> Lighting:
    """Return the patch of wall or ceiling that a flash at `eye` lights."""
    flash_direction = compute_direction(rng.normal(0, 1.2), rng.uniform(0, 1.4))
    wall_coordinates = np.where(flash_direction > 0, half_size * [1, 2, 1], -half_size * [1, 0, 1])
    distances = np.abs((wall_coordinates - camera_position) / (flash_direction + 1e-9))
    axis = distances.argmin()
    inward_normal = -np.sign(flash_direction[axis]) * np.eye(3)[axis]
    centre = camera_position + flash_direction * distances[axis] + 0.05 * inward_normal
    intensity = np.exp(rng.normal(0, 0.1, 3)) * 6
    patch = LightSource(centre, inward_normal, rng.uniform(0.3, 1.3), intensity, 1)
    return Lighting([patch], background=np.full(3, 0.02))


def make_clutter_scene(rng: Generator, models: Models | None = None) -> Scene:
    """Return a counter full of objects, often under shelves, against the wall of a room."""
    factory = FixtureFactory(rng, models)
    half_size = rng.uniform([1.6, 1.25, 1.6], [2.6, 1.5, 2.6])
    wall_colour = (
        textures.sample_pale_colour(rng)
        if rng.random() < 0.65
        else textures.sample_colour(rng) ** 0.8
    )
    wall_material = sample_material(rng, 1.2, textures.WALL_PATTERNS, 0.2, 0.2, wall_colour)
    floor_material = sample_material(rng, 2, textures.FLOOR_PATTERNS, 0.85, 0.3)
    parts = [
        (make_box(2 * half_size, half_size * [0, 1, 0]), wall_material),
        (make_box(half_size * [2, 0.01, 2]), floor_material),
    ]
    back_z = -half_size[2]
    width, depth = rng.uniform([1.2, 0.5], [2.6, 0.95])
    centre = np.array([0, COUNTER_HEIGHT, back_z + depth / 2 + rng.choice([0, 0, 0.6])])
    top_material = sample_material(
        rng, 1, textures.FLOOR_PATTERNS + textures.FABRIC_PATTERNS, 0.5, 0.15
    )
    parts.append((make_box([width, 0.04, depth], centre - [0, 0.02, 0]), top_material))
    if rng.random() < 0.6:
        cabinet = make_box(
            [width - 0.05, COUNTER_HEIGHT - 0.04, depth - 0.06], centre * [1, 0.475, 1]
        )
        parts.append((cabinet, factory.choose_wood()))
    area = np.array([min(width, 1.5), 0, depth]) * 0.85
    parts += _scatter_items(factory, centre, area, int(rng.integers(6, 26)))
    for _ in range(rng.integers(3)):  # paper, mats and trays
        size = rng.uniform([0.15, 0.002, 0.15], [0.5, 0.02, 0.35])
        mat = make_box(size).transform(
            centre + rng.uniform(-0.4, 0.4, 3) * area, rng.normal(0, 0.5)
        )
        parts.append((mat, sample_material(rng, 0.4, textures.PRINT_PATTERNS, 0.5, 0.1)))
    shelf_material = factory.choose_wood()
    for level in range(rng.choice([0, 0, 1, 2])):
        position = np.array([0, COUNTER_HEIGHT + 0.42 + 0.36 * level, back_z + 0.14])
        parts.append((make_box([width, 0.025, 0.28], position - [0, 0.0125, 0]), shelf_material))
        parts += _scatter_items(factory, position, area * [1, 0, 0.1], int(rng.integers(3, 10)))
    if rng.random() < 0.4:
        position = np.array([rng.normal(0, 0.5), rng.uniform(1.1, 1.5), back_z])
        parts += transform_parts(factory.make_wall_print(), position, scale=0.6)
    for side in (-1, 1):  # seen beside the counter, and in reflections
        position = np.array([side * (width / 2 + 0.6), 0, back_z + rng.uniform(0.5, 2)])
        parts += transform_parts(factory.make_piece(), position, rng.normal(-side, 0.5))
    target = centre + rng.normal([0, 0.13, 0], [0.12, 0.08, 0.05])
    distance = sample_log_uniform(rng, 0.65, 1.7)
    camera_position = target + distance * compute_direction(
        rng.normal(0, 0.35), rng.uniform(0.05, 0.85)
    )
    camera_position = camera_position.clip(0.1 - half_size, half_size * [1, 2, 1] - 0.1)
    window_side = rng.choice([-1, 1])
    window_centre = np.array([window_side * (half_size[0] - 0.05), 1.6, rng.uniform(-0.5, 1)])
    window = window_centre, np.array([-window_side, 0.0, 0]), rng.uniform(0.7, 1.4, 2)

    def sample_lighting(rng: Generator) -> Lighting:
        if rng.random() < 0.4:
            return _sample_bounce_flash(rng, half_size, camera_position)
        return sample_room_lighting(rng, half_size, camera_position, [window])

    camera = Camera(camera_position, target, rng.uniform(30, 55), rng.normal(0, 0.04))
    return Scene(parts, camera, sample_lighting)


def _make_subject(factory: FixtureFactory) -> Parts:
    """Return one object, scaled to a longest side of 1."""
    rng = factory.rng
    if factory.models and rng.random() < 0.85:
        parts = instantiate_model(rng, factory.models, small=rng.random() < 0.65)
    else:
        parts = _make_item(factory)
    return transform_parts(parts, 0, rng.normal(0, 0.8), 1 / measure_extent(parts).max())


def make_product_scene(rng: Generator, models: Models | None = None) -> Scene:
    """Return one to three objects on a seamless studio background."""
    factory = FixtureFactory(rng, models)
    colour = textures.sample_pale_colour(rng) if rng.random() < 0.6 else textures.sample_colour(rng)
    background = (
        sample_material(rng, 3, surfaces.ALL_PATTERNS, 0.2, 0.1)
        if rng.random() < 0.25
        else make_plain_material(colour)
    )
    angle = np.linspace(0, np.pi / 2, 12)
    y = np.r_[0, 1 - np.cos(angle), 9]
    z = np.r_[12, -0.7 - np.sin(angle), -1.7]
    sweep = np.stack([np.c_[np.full_like(y, x), y, z] for x in (-12, 12)], axis=1)
    subject = _make_subject(factory)
    target = measure_extent(subject) * [0, 0.45, 0]
    parts = [(meshes.triangulate_grid(sweep), background), *subject]
    for side in rng.permutation([-1, 1])[: rng.choice([0, 0, 1, 2])]:
        position = np.array([side * rng.uniform(0.6, 0.9), 0, rng.normal(0, 0.25)])
        parts += transform_parts(_make_subject(factory), position, scale=rng.uniform(0.4, 1))
    yaw = rng.normal(0, 0.25)
    field_of_view = rng.uniform(18, 42)
    distance = rng.uniform(0.4, 0.8) / np.tan(np.radians(field_of_view / 2)) + 0.3
    camera_position = target + distance * compute_direction(yaw, rng.uniform(0.05, 0.9))
    camera = Camera(camera_position, target, field_of_view, rng.normal(0, 0.03))
    return Scene(
        parts,
        camera,
        partial(lights.sample_open_air_lighting, mean_yaw=yaw, studio=False, yaw_deviation=0.7),
    )


def make_isolated_scene(rng: Generator, models: Models | None = None) -> Scene:
    """Return one object on black."""
    scene = isolate_object(rng, _make_subject(FixtureFactory(rng, models)))
    if rng.random() < 0.5:
        return scene
    return replace(
        scene, sample_lighting=partial(lights.sample_single_lamp, scene.camera.compute_axes())
    )
