"""Random scenes: rooms, courtyards, table tops and single objects."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from ..materials import textures
from ..materials.distributions import sample_log_uniform
from ..materials.models import Models
from . import lights, meshes
from .furniture import FurnitureFactory
from .lights import Lighting, LightSource, compute_direction
from .materials import Material, make_plain_material, sample_material
from .meshes import make_box
from .props import Parts, make_plant, make_prop, sample_prop_materials, transform_parts


@dataclass
class Camera:
    position: np.ndarray
    target: np.ndarray
    field_of_view: float  # vertical, degrees
    roll: float

    def compute_axes(self) -> np.ndarray:
        """Return a 3×3 matrix whose rows are right, up and backward, in world space."""
        back = (self.position - self.target) / np.linalg.norm(self.position - self.target)
        right = np.cross([0, 1, 0], back)
        right /= np.linalg.norm(right)
        right = right * np.cos(self.roll) + np.cross(back, right) * np.sin(self.roll)
        return np.array([right, np.cross(back, right), back])


@dataclass
class Scene:
    parts: Parts
    camera: Camera
    sample_lighting: Callable[[Generator], Lighting]
    isolated: bool = False  # one object on black


def make_object_scene(rng: Generator) -> Scene:
    materials = [
        sample_material(rng, 0.8, pattern_probability=0.88, bump_probability=0.6) for _ in range(2)
    ]
    return isolate_object(rng, make_prop(rng, materials, 160))


def isolate_object(rng: Generator, parts: Parts) -> Scene:
    """Return a scene of `parts` on black, with a camera that fits them to the frame."""
    points = np.concatenate([mesh.points for mesh, _ in parts])
    yaw = rng.normal(0, 0.45)
    field_of_view = rng.uniform(15, 40)
    camera = Camera(
        compute_direction(yaw, rng.uniform(0, 0.7)), np.zeros(3), field_of_view, rng.normal(0, 0.2)
    )
    camera_points = points @ camera.compute_axes().T
    camera.target = (camera_points.min(0) + camera_points.max(0)) / 2 @ camera.compute_axes()
    radius = (np.ptp(camera_points, axis=0)[:2] * [0.375, 0.5]).max() * rng.uniform(0.75, 1.1)
    distance = max(radius / np.tan(np.radians(field_of_view / 2)), np.ptp(camera_points[:, 2]))
    camera.position = camera.target + camera.position * distance
    return Scene(
        parts,
        camera,
        lambda rng: lights.sample_open_air_lighting(rng, yaw, studio=True),
        isolated=True,
    )


def make_table_scene(rng: Generator) -> Scene:
    patterns = textures.FLOOR_PATTERNS + textures.FABRIC_PATTERNS
    parts = [(make_box([8, 0.1, 8], [0, -0.05, 0]), sample_material(rng, 0.9, patterns, 0.7))]
    parts.append(
        (make_box([8, 2, 0.1], [0, 1, -rng.uniform(0.6, 1.5)]), _sample_wall_material(rng, 1, 0.4))
    )
    if rng.random() < 0.3:
        cloth = (
            meshes.make_sheet(rng, 1.2, 1, 128, "wrinkled")
            .transform(pitch=-np.pi / 2)
            .align_to_ground()
        )
        parts.append((cloth, sample_material(rng, 0.6, textures.FABRIC_PATTERNS)))
    materials = sample_prop_materials(rng, 0.35, 6, 0.4)
    for _ in range(rng.integers(3, 11)):
        item = make_plant(rng) if rng.random() < 0.08 else make_prop(rng, materials, 80)
        position = rng.uniform(-0.45, 0.45, 3) * [1, 0, 0.8]
        parts += transform_parts(item, position, rng.normal(0, 1), rng.uniform(0.15, 0.5))
    if rng.random() < 0.3:  # out of view, to cast dappled shadows
        parts += transform_parts(
            make_plant(rng), [rng.choice([-1.2, 1.2]), 0, rng.uniform(0, 1)], scale=2
        )
    yaw = rng.normal(0, 0.4)
    field_of_view = rng.uniform(28, 55)
    distance = rng.uniform(0.28, 0.5) / np.tan(np.radians(field_of_view / 2)) + 0.25
    target = rng.normal([0, 0.12, 0], 0.04)
    camera_position = target + distance * compute_direction(yaw, rng.uniform(0.15, 1.2))
    camera = Camera(camera_position, target, field_of_view, rng.normal(0, 0.08))
    return Scene(parts, camera, lambda rng: lights.sample_open_air_lighting(rng, yaw, studio=False))


def _sample_wall_material(rng: Generator, size: float, pattern_probability: float) -> Material:
    colour = (
        textures.sample_pale_colour(rng)
        if rng.random() < 0.6
        else textures.sample_colour(rng) ** 0.8
    )
    return sample_material(
        rng, size, textures.WALL_PATTERNS, pattern_probability, pattern_probability * 0.8, colour
    )


def _make_window(factory: FurnitureFactory, size: np.ndarray, trim_material: Material) -> Parts:
    """Return a frame with bars, blinds or curtains, centred on the origin."""
    rng = factory.rng
    width, height = size
    parts = []
    for x in np.linspace(-width / 2, width / 2, rng.integers(2, 6)):
        parts.append((make_box([0.05, height, 0.06], [x, 0, -0.06]), trim_material))
    for y in np.linspace(-height / 2, height / 2, rng.choice([2, 3, 4, 14])):
        parts.append((make_box([width, 0.04, 0.05], [0, y, -0.06]), trim_material))
    parts.append((make_box([width + 0.15, 0.04, 0.2], [0, -height / 2, 0.02]), trim_material))
    if rng.random() < 0.5:
        curtain_height = height + rng.uniform(0.2, 0.9)
        material = factory.choose_fabric()
        for side in (-1, 1):
            curtain = meshes.make_sheet(rng, 0.7, curtain_height, 48, "draped")
            curtain.points[:, 2] *= 2.5
            position = [side * (width / 2 + 0.2), (height - curtain_height) / 2 + 0.1, 0.16]
            parts.append((curtain.transform(position), material))
    return parts


def _make_wall(
    factory: FurnitureFactory,
    length: float,
    height: float,
    material: Material,
    trim_material: Material,
    has_window: bool,
) -> tuple[Parts, np.ndarray]:
    """Return a wall in the xy plane that faces +z, and its window's x, y, width and height."""
    rng = factory.rng
    size = rng.uniform([0.8, 0.9], [length * 0.55, height - 1.1])
    x = rng.uniform(-0.4, 0.4) * (length - size[0])
    y = 0.85 + size[1] / 2
    left = x - size[0] / 2
    right = x + size[0] / 2
    bottom = 0.85
    top = 0.85 + size[1]
    half_span = length / 2 + 0.2
    spans = [(-half_span, left, 0, height), (right, half_span, 0, height)]
    spans += [(left, right, 0, bottom), (left, right, top, height)]
    parts = []
    for x0, x1, y0, y1 in spans if has_window else [(-half_span, half_span, 0, height)]:
        slab = make_box([x1 - x0, y1 - y0, 0.2], [(x0 + x1) / 2, (y0 + y1) / 2, -0.1])
        slab.uv[:] += [x0, y0]  # keep the texture continuous across the slabs
        parts.append((slab, material))
    parts.append((make_box([length, 0.2, 0.03]), trim_material))
    if rng.random() < 0.25:
        parts.append(
            (
                make_box([length, 0.07, 0.08], [0, rng.choice([0.8, height - 0.03]), 0]),
                trim_material,
            )
        )
    if has_window:
        parts += transform_parts(_make_window(factory, size, trim_material), [x, y, 0])
    else:
        for slot_x in rng.permutation([-0.3, 0, 0.3])[: rng.integers(4)] * length:
            selector = rng.random()
            if selector < 0.2:
                door_material = trim_material if rng.random() < 0.5 else factory.choose_wood()
                parts.append((make_box([0.95, 2.1, 0.04], [slot_x, 1.05, 0]), trim_material))
                parts += [
                    (make_box([0.75, 0.9, 0.07], [slot_x, panel_y, 0]), door_material)
                    for panel_y in (0.55, 1.52)
                ]
            elif selector < 0.35:
                parts += transform_parts(factory.make_cabinet(), [slot_x, 1.4, 0.12], scale=0.65)
            else:
                parts += transform_parts(
                    factory.make_wall_print(), [slot_x, rng.uniform(1.2, 1.9), 0]
                )
    return parts, np.r_[x, y, size]


def _arrange_furniture(
    factory: FurnitureFactory, half_size: np.ndarray, camera_position: np.ndarray
) -> tuple[Parts, list[np.ndarray]]:
    """Return furniture that overlaps neither itself nor the camera, and each piece's position."""
    rng = factory.rng
    parts = []
    centres = []
    occupied_bounds = [(camera_position[::2] - 0.55, camera_position[::2] + 0.55)]
    for _ in range(rng.integers(7, 15)):
        piece = factory.make_piece()
        points = np.concatenate([mesh.points for mesh, _ in piece])
        bounding_box = make_box(np.ptp(points, axis=0), (points.min(0) + points.max(0)) / 2)
        for _ in range(8):
            side = rng.integers(4)
            yaw = side * np.pi / 2
            position = rng.uniform(-0.7, 0.7, 3) * half_size * [1, 0, 1]
            if rng.random() < 0.65 or points[:, 1].max() > 1.4:
                axis = 0 if side % 2 else 2
                position[axis] = (half_size[axis] + points[:, 2].min() - 0.04) * (
                    1 if side > 1 else -1
                )
            else:
                yaw += rng.normal(0, 0.4)
            footprint = bounding_box.transform(position, yaw).points[:, ::2]
            footprint_min = footprint.min(0) + 0.05
            footprint_max = footprint.max(0) - 0.05
            if not any(
                np.all(footprint_min < other_max) and np.all(other_min < footprint_max)
                for other_min, other_max in occupied_bounds
            ):
                occupied_bounds.append((footprint_min, footprint_max))
                parts += transform_parts(piece, position, yaw)
                centres.append(position)
                break
    return parts, centres


def make_room_scene(
    rng: Generator,
    models: Models | None = None,
    has_roof: bool = True,
    factory_class: type[FurnitureFactory] = FurnitureFactory,
) -> Scene:
    factory = factory_class(rng, models)
    half_size = rng.uniform([1.7, 1.2, 1.7], [3.1, 1.6, 3.1]) * (1 if has_roof else 1.25)
    height = 2 * half_size[1]
    pattern_probability = 0.3 if has_roof else 0.85
    wall_material = _sample_wall_material(rng, 2, pattern_probability)
    trim_material = (
        make_plain_material(textures.sample_pale_colour(rng))
        if rng.random() < 0.6
        else factory.choose_wood()
    )
    floor_material = sample_material(rng, 2, textures.FLOOR_PATTERNS, 0.85, pattern_probability)
    parts = [(make_box([9, 0.1, 9], [0, -0.05, 0]), floor_material)]
    if has_roof:
        parts.append(
            (
                make_box(half_size * [2.1, 0.1, 2.1], [0, height + 0.05, 0]),
                make_plain_material(textures.sample_pale_colour(rng)),
            )
        )
    if rng.random() < 0.45:
        rug = make_box(
            rng.uniform([1.2, 0.02, 1.2], [2.8, 0.03, 2.8]), rng.normal(0, 0.4, 3) * [1, 0, 1]
        )
        parts.append((rug, sample_material(rng, 1.6, textures.FABRIC_PATTERNS, 0.9)))
    windows = []
    main_window_side = rng.integers(4)
    for side in range(4):
        half_length, wall_distance = (
            (half_size[2], half_size[0]) if side % 2 else (half_size[0], half_size[2])
        )
        inward_normal = compute_direction(side * np.pi / 2, 0)
        material = (
            wall_material
            if rng.random() < (0.85 if has_roof else 0.4)
            else _sample_wall_material(rng, 2, 0.6)
        )
        has_window = side == main_window_side or rng.random() < 0.15
        wall, (x, y, *size) = _make_wall(
            factory, 2 * half_length, height, material, trim_material, has_window
        )
        parts += transform_parts(wall, -wall_distance * inward_normal, side * np.pi / 2)
        if has_window:
            centre = (
                x * compute_direction((side + 1) * np.pi / 2, 0)
                - (wall_distance + 0.2) * inward_normal
                + [0, y, 0]
            )
            windows.append((centre, inward_normal, np.array(size)))
    corner = rng.uniform(0.4, 0.88, 2) * rng.choice([-1, 1], 2) * half_size[::2]
    camera_position = np.array([corner[0], rng.uniform(0.9, 1.85), corner[1]])
    furniture, centres = _arrange_furniture(factory, half_size, camera_position)
    target = (
        centres[rng.integers(len(centres))] if centres else -camera_position
    ) * 0.7 - camera_position * 0.25
    target[1] = rng.uniform(0.4, 1.3)
    camera = Camera(camera_position, target, rng.uniform(35, 68), rng.normal(0, 0.04))
    if not has_roof:
        return Scene(
            parts + furniture,
            camera,
            lambda rng: lights.sample_open_air_lighting(rng, 0, studio=False),
        )
    return Scene(
        parts + furniture,
        camera,
        lambda rng: sample_room_lighting(rng, half_size, camera_position, windows),
    )


def sample_room_lighting(
    rng: Generator,
    half_size: np.ndarray,
    camera_position: np.ndarray,
    windows: list[tuple[np.ndarray, np.ndarray, np.ndarray]],
) -> Lighting:
    """Return window light, lamps or both. Each of `windows` is a centre, a normal and a size."""
    sources = []
    background = np.full(3, 0.02)
    if rng.random() < 0.65:
        daylight_colour = lights.compute_daylight_colour(sample_log_uniform(rng, 5500, 12000))
        background = daylight_colour * rng.uniform(1, 3)
        centre, inward_normal, window_size = windows[rng.integers(len(windows))]
        sources.append(LightSource(centre, inward_normal, window_size, daylight_colour * 6, 1))
        if rng.random() < 0.4:
            yaw = np.arctan2(-inward_normal[0], -inward_normal[2]) + rng.uniform(-0.9, 0.9)
            sun_irradiance = lights.compute_daylight_colour(
                rng.uniform(4000, 6000)
            ) * sample_log_uniform(rng, 1.5, 10)
            sources.append(
                lights.sample_distant_source(
                    rng, compute_direction(yaw, rng.uniform(0.2, 0.9)), sun_irradiance, 0.9
                )
            )
    colour = lights.sample_lamp_colour(rng)
    while not sources or (len(sources) < lights.MAX_SOURCES and rng.random() < 0.5):
        selector = rng.random()
        down = np.array([0.0, -1, 0])
        position = rng.uniform(-0.85, 0.85, 3) * half_size
        intensity = colour * sample_log_uniform(rng, 0.8, 5)
        size = sample_log_uniform(rng, 0.04, 0.5)
        if selector < 0.1:  # a flash
            sources.append(
                LightSource(
                    camera_position + rng.normal([0, 0.15, 0], 0.05), down, 0.04, intensity, 0
                )
            )
        elif selector < 0.45:  # a ceiling panel or spotlight
            position[1] = 2 * half_size[1] - 0.05
            sources.append(
                LightSource(
                    position, down, 2 * size, 2 * intensity, float(rng.choice([1, 1, 3, 10]))
                )
            )
        else:
            position[1] = rng.uniform(1.2, 2 * half_size[1] - 0.25)
            sources.append(LightSource(position, down, size, intensity, 0))
    return Lighting(sources, background=background)
