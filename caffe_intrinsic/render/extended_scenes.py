"""Scene types beyond the paper's: streets, landscapes, ground, heaps and figurines."""

from dataclasses import replace
from functools import partial

import cv2
import numpy as np
from numpy.random import Generator

from ..materials import surfaces, textures
from ..materials.distributions import sample_log_uniform
from ..materials.models import Models
from . import lights, meshes
from .fixtures import FixtureFactory
from .lights import Lighting, LightSource, compute_direction
from .materials import Material, sample_material
from .meshes import make_box
from .props import Parts, make_prop, transform_parts
from .scenes import Camera, Scene, isolate_object, make_room_scene


def _sample_outdoor_lighting(
    rng: Generator, centre: np.ndarray, radius: float, sun_direction: np.ndarray | None = None
) -> Lighting:
    """Return sunny, overcast or dusk lighting. Lamps lie within `radius` of `centre`."""
    selector = rng.random()
    if sun_direction is None:
        sun_direction = compute_direction(rng.uniform(0, 7), rng.uniform(0.15, 1.3))
    sun_colour = lights.compute_daylight_colour(rng.uniform(4000, 6000)) * np.array(
        [1.15, 1, 0.75]
    ) ** rng.uniform(0, 2)
    sky_colour = lights.compute_daylight_colour(sample_log_uniform(rng, 6500, 25000))
    if selector < 0.6:
        sources = [lights.sample_distant_source(rng, sun_direction, sun_colour, 0.9)]
        sky_gain = sample_log_uniform(rng, 0.02, 0.25)
    else:
        sources = [lights.sample_distant_source(rng, sun_direction, sun_colour * 0.3, 0)]
        sky_gain = sample_log_uniform(rng, 0.05, 1)
    for _ in range(rng.integers(1, 3) if selector > 0.8 else 0):
        position = centre + rng.uniform([-1, 0.2, -1], 1) * radius
        intensity = lights.sample_lamp_colour(rng) * radius**2 * sample_log_uniform(rng, 0.2, 3)
        sources.append(LightSource(position, np.array([0.0, -1, 0]), 0.05 * radius, intensity, 0))
    return Lighting(sources, sky_colour * sky_gain, sky_colour * rng.uniform(0.5, 1.5))


def _make_facade(
    factory: FixtureFactory, width: float, wall_material: Material, trim_material: Material
) -> Parts:
    """Return piers and lintels in front of a recess, in the xy plane and facing +z."""
    rng = factory.rng
    storey_count = factory.rng.integers(1, 4)
    height = 2.8 * storey_count
    recess_depth = rng.choice([0.15, 0.3, 1.5])
    recess_material = (factory.sample_dark_material(), factory.choose_wood(), wall_material)[
        rng.integers(3)
    ]
    parts = [(make_box([width, height, 2], [0, height / 2, -1 - recess_depth]), recess_material)]
    pier_width = rng.uniform(0.3, 1.3)
    lintel_height = rng.uniform(0.5, 1.6)
    for x in np.linspace(pier_width - width, width - pier_width, rng.integers(2, 5)) / 2:
        parts.append(
            (
                make_box([pier_width, height, recess_depth], [x, height / 2, -recess_depth / 2]),
                wall_material,
            )
        )
    for y in 2.8 * np.arange(1, storey_count + 1):
        parts.append(
            (
                make_box([width, lintel_height, recess_depth], [0, y, 0.01 - recess_depth / 2]),
                wall_material,
            )
        )
        ledge_size = [width, rng.uniform(0.05, 0.25), sample_log_uniform(rng, 0.1, 1.2)]
        parts.append((make_box(ledge_size, [0, y + lintel_height / 2, 0]), trim_material))
    for _ in range(rng.integers(4)):
        position = rng.uniform([-width / 2, 1.2, 0.1], [width / 2, 3, 0.3])
        selector = rng.random()
        if selector < 0.3:
            cloth = meshes.make_sheet(rng, rng.uniform(1, 2.5), 1.4, 40, "draped")
            parts.append(
                (
                    cloth.transform(np.add(position, [0, 0, 0.4]), pitch=-rng.uniform(0, 1.2)),
                    factory.choose_fabric(),
                )
            )
        elif selector < 0.55:
            parts += transform_parts(factory.make_wall_print(), position)
        else:
            end_points = np.array(
                [position * [1, 0, 1], position + rng.normal(0, 0.5, 3) * [1, 1, 0] + [0, 2, 0]]
            )
            parts.append(
                (
                    meshes.make_tube(end_points, sample_log_uniform(rng, 0.02, 0.2), 2),
                    factory.choose_wood(),
                )
            )
    return parts


def _sample_camera(rng: Generator, camera_position: np.ndarray, target: np.ndarray) -> Camera:
    return Camera(camera_position, target, rng.uniform(28, 65), rng.normal(0, 0.05))


def make_street_scene(rng: Generator, models: Models | None = None) -> Scene:
    factory = FixtureFactory(rng, models)
    half_width = sample_log_uniform(rng, 1.8, 6)
    masonry_materials = [
        sample_material(rng, 2.5, surfaces.MASONRY_PATTERNS, 0.8, 0.7) for _ in range(4)
    ]
    parts = [(make_box([60, 0.1, 60], [0, -0.05, 0]), masonry_materials[0])]
    for side in (-1, 1):
        z = -10.0
        while z < 8:
            width = rng.uniform(3, 7)
            wall_index, trim_index = rng.integers(4, size=2)
            position = [side * (half_width + rng.uniform(0, 1)), 0, z + width / 2]
            parts += transform_parts(
                _make_facade(
                    factory, width, masonry_materials[wall_index], masonry_materials[trim_index]
                ),
                position,
                -side * np.pi / 2,
            )
            z += width
    parts += transform_parts(
        _make_facade(factory, 2 * half_width + 2, masonry_materials[1], masonry_materials[2]),
        [0, 0, -10],
    )
    positions = rng.uniform(
        [-half_width * 0.9, 0, -6], [half_width * 0.9, 0, 2], (rng.integers(4, 12), 3)
    )
    for position in positions:
        item = factory.make_tree(rng.uniform(2, 6)) if rng.random() < 0.15 else factory.make_piece()
        parts += transform_parts(item, position, rng.normal(0, 1))
    target = positions[0] + [0, rng.uniform(0.5, 1.8), 0]
    camera_position = rng.uniform([-half_width * 0.8, 0.6, 0], [half_width * 0.8, 3, 0])
    camera_position[2] = target[2] + sample_log_uniform(rng, 1.5, 7)
    return Scene(
        parts,
        _sample_camera(rng, camera_position, target),
        lambda rng: _sample_outdoor_lighting(rng, positions[0], 2.5),
    )


def make_landscape_scene(rng: Generator, models: Models | None = None) -> Scene:
    factory = FixtureFactory(rng, models)
    heights = cv2.resize(textures.generate_noise(rng, 2, rng.uniform(1.8, 2.8)), (160, 160))
    heights *= sample_log_uniform(rng, 0.1, 1.2)
    x, z = np.meshgrid(*[np.linspace(-12, 12, 160)] * 2)
    terrain = np.dstack([x, heights, z])
    parts = [
        (meshes.triangulate_grid(terrain), sample_material(rng, 4, surfaces.SOIL_PATTERNS, 1, 0.8))
    ]
    rock_material = sample_material(rng, 1.5, surfaces.MASONRY_PATTERNS, 0.9, 0.9)
    for row, column in rng.integers([30, 45], [100, 115], (rng.integers(6, 22), 2)):
        selector = rng.random()
        if selector < 0.35:
            item = [
                (
                    meshes.make_rock(rng, 40).transform(scale=sample_log_uniform(rng, 0.4, 4)),
                    rock_material,
                )
            ]
        elif selector < 0.85:
            item = (
                factory.make_tree(sample_log_uniform(rng, 1, 7))
                if selector < 0.65
                else factory.make_grass()
            )
        else:
            item = factory.make_piece()
        parts += transform_parts(item, terrain[row, column], rng.normal(0, 1))
    target = terrain[70, 80] + [0, 0.5, 0]
    camera_position = terrain[rng.integers(100, 125), 80] + [0, sample_log_uniform(rng, 1.2, 6), 0]
    return Scene(
        parts,
        _sample_camera(rng, camera_position, target),
        lambda rng: _sample_outdoor_lighting(rng, target, 4),
    )


def make_heap_scene(rng: Generator, models: Models | None = None) -> Scene:
    """Return a close view of many objects against a wall."""
    factory = FixtureFactory(rng, models)
    floor_material, wall_material = (
        sample_material(rng, 2, surfaces.ALL_PATTERNS, 0.5, 0.4) for _ in range(2)
    )
    parts = [
        (make_box([14, 0.1, 14], [0, -0.05, 0]), floor_material),
        (make_box([14, 6, 0.1], [0, 3, -1.8]), wall_material),
    ]
    for _ in range(rng.integers(6, 15)):
        position = rng.uniform([-2, 0, -1.5], [2, 0, 0])
        parts += transform_parts(
            factory.make_piece(), position, rng.normal(0, 0.6), rng.uniform(0.6, 1.1)
        )
    subject = (factory.make_person, factory.make_bicycle, factory.make_stack, factory.make_piece)[
        rng.integers(4)
    ]()
    parts += transform_parts(subject, [0, 0, 0.6], rng.normal(0, 0.5))
    subject_height = max(mesh.points[:, 1].max() for mesh, _ in subject)
    target = np.array([0, subject_height * rng.uniform(0.5, 0.9), 0.6])
    yaw = rng.normal(0, 0.35)
    camera_position = target + compute_direction(yaw, rng.uniform(0, 0.6)) * sample_log_uniform(
        rng, 0.9, 3
    )

    def sample_lighting(rng: Generator) -> Lighting:
        return (
            lights.sample_open_air_lighting(rng, yaw, False)
            if rng.random() < 0.5
            else _sample_outdoor_lighting(rng, camera_position, 1.5)
        )

    return Scene(parts, _sample_camera(rng, camera_position, target), sample_lighting)


def make_ground_scene(rng: Generator, models: Models | None = None) -> Scene:
    """Return a few metres of ground with kerbs, walls, objects and off-screen occluders."""
    factory = FixtureFactory(rng, models)
    parts = [
        (
            make_box([80, 0.1, 80], [0, -0.05, 0]),
            sample_material(rng, 2, surfaces.GROUND_PATTERNS, 0.9, 0.8),
        )
    ]
    masonry_materials = [
        sample_material(rng, 2, surfaces.MASONRY_PATTERNS, 0.9, 0.8) for _ in range(3)
    ]
    radius = sample_log_uniform(rng, 0.7, 2.5)
    layout_yaw = rng.normal(0, 0.7)
    for _ in range(rng.integers(4)):  # paint, paths, kerbs and steps
        width = radius * sample_log_uniform(rng, 0.05, 1.2)
        height = sample_log_uniform(rng, 0.004, 0.25)
        material = (
            factory.sample_plain_material() if width < 0.15 else masonry_materials[rng.integers(3)]
        )
        strip = make_box([30, 2 * height, width], [0, 0, rng.normal(0, 0.6 * radius)])
        parts.append((strip.transform(yaw=layout_yaw), material))
    has_wall = rng.random() < 0.4
    if has_wall:
        facade = _make_facade(factory, 9, masonry_materials[rng.integers(3)], masonry_materials[0])
        parts += transform_parts(
            transform_parts(facade, [0, 0, -radius * rng.uniform(0.2, 1)]), 0, layout_yaw
        )
    for _ in range(rng.integers(5)):
        position = rng.normal(0, 0.5 * radius, 3) * [1, 0, 1]
        selector = rng.random()
        if selector < 0.35:
            rock = meshes.make_rock(rng, 64).transform(
                scale=radius * sample_log_uniform(rng, 0.2, 1.1)
            )
            item = [(rock, masonry_materials[rng.integers(3)])]
        else:
            item = factory.make_stack() if selector < 0.7 else factory.make_piece()
        parts += transform_parts(item, position, rng.normal(0, 1), rng.uniform(0.5, 1))
    yaw = rng.normal(0, 0.3)
    target = np.array([0, 0.25 * radius * has_wall, 0])
    camera_position = (
        target + compute_direction(yaw, rng.uniform(0.25, 0.6 if has_wall else 1.2)) * radius * 2.2
    )
    sun_yaw = yaw + rng.choice([-1, 1]) * rng.uniform(0.5, 1.2 if has_wall else 2.4)
    for _ in range(rng.integers(1, 4)):
        occluder_factories = (
            factory.make_person,
            factory.make_railing,
            factory.make_bicycle,
            partial(factory.make_tree, rng.uniform(2, 5)),
        )
        position = compute_direction(rng.normal(sun_yaw, 0.25), 0) * radius * rng.uniform(0.7, 1.4)
        parts += transform_parts(occluder_factories[rng.integers(4)](), position, rng.uniform(0, 7))

    def sample_lighting(rng: Generator) -> Lighting:
        sun_direction = compute_direction(rng.normal(sun_yaw, 0.35), rng.uniform(0.3, 0.9))
        return _sample_outdoor_lighting(rng, camera_position, radius, sun_direction)

    return Scene(
        parts,
        Camera(camera_position, target, rng.uniform(28, 48), rng.normal(0, 0.05)),
        sample_lighting,
    )


def make_cluttered_room_scene(rng: Generator, models: Models | None = None) -> Scene:
    """Return a room that also has people, lamps, railings and bicycles."""
    return make_room_scene(rng, models, factory_class=FixtureFactory)


def make_figure_scene(rng: Generator) -> Scene:
    """Return one object with many concavities, on black."""
    materials = [sample_material(rng, 0.9, surfaces.ALL_PATTERNS, 0.9, 0.8) for _ in range(2)]
    if rng.random() < 0.4:
        materials[0] = sample_material(rng, 1.1, (surfaces.generate_fur,), 1, 0.9)
    parts = make_prop(rng, materials, 160) if rng.random() < 0.5 else []
    body_count = 0 if parts else rng.integers(2, 5)
    for _ in range(body_count):  # intersecting bodies form creases
        body = meshes.make_figurine(rng, 56).transform(
            rng.normal(0, 0.13, 3), *rng.uniform(0, 7, 2)
        )
        parts.append((body, materials[int(rng.random() < 0.2)]))
    scene = isolate_object(rng, parts)
    if rng.random() < 0.6:
        return replace(
            scene, sample_lighting=partial(lights.sample_single_lamp, scene.camera.compute_axes())
        )
    return scene
