"""Objects other than furniture: people, railings, bicycles, lamps and vegetation."""

import numpy as np
from numpy.random import Generator

from ..materials import surfaces, textures
from ..materials.distributions import sample_log_uniform
from ..materials.models import Models
from . import meshes
from .furniture import FurnitureFactory
from .materials import Material, make_plain_material, sample_material
from .meshes import Mesh, make_box, make_superellipsoid, make_tube
from .props import Parts, make_prop, transform_parts


def _make_torus(radius: float, thickness: float) -> Mesh:
    """Return a torus in the xz plane, centred on the origin."""
    angle = np.linspace(0, 2 * np.pi, 12)
    return meshes.make_revolved_surface(
        radius + thickness * np.cos(angle), thickness * np.sin(angle)
    )


def _scatter_triangles(rng: Generator, centres: np.ndarray, size: np.ndarray) -> Mesh:
    """Return one random triangle at each of `centres`, with the standard deviation `size`."""
    points = (centres[:, None] + rng.normal(0, size, (len(centres), 3, 3))).reshape(-1, 3)
    return Mesh(points, np.arange(len(points)).reshape(-1, 3), points[:, :2])


class FixtureFactory(FurnitureFactory):
    def __init__(self, rng: Generator, models: Models | None = None) -> None:
        super().__init__(rng, models)
        self.fabric_materials[0] = sample_material(
            rng, 1, (surfaces.generate_ornament, surfaces.generate_fur), 0.7, 0.8
        )
        self.wood_materials[0] = self.sample_dark_material()
        self.prop_materials.append(sample_material(rng, 0.5, surfaces.ALL_PATTERNS, 1))

    def sample_dark_material(self) -> Material:
        """Return a dark, desaturated, uniform material, like rubber or iron."""
        colour = textures.sample_colour(self.rng)
        return make_plain_material(
            (colour / colour.mean()) ** 0.25 * sample_log_uniform(self.rng, 0.013, 0.12)
        )

    def _sample_frame_material(self) -> Material:
        return (
            self.sample_dark_material() if self.rng.random() < 0.6 else self.sample_plain_material()
        )

    def make_railing(self) -> Parts:
        rng = self.rng
        material = self._sample_frame_material()
        length = rng.uniform(1, 3)
        height = rng.uniform(0.8, 1.3)
        bar_radius = sample_log_uniform(rng, 0.01, 0.05)
        parts = [
            (make_box([length, 2 * bar_radius, 2 * bar_radius], [0, y, 0]), material)
            for y in (0.1, height)
        ]
        lean = rng.choice([0, 0, 0.3])
        bend = rng.choice([0, 0, 0.1])
        for index, x in enumerate(np.arange(-length / 2, length / 2, rng.uniform(0.1, 0.3))):
            x_offsets = np.array([0, bend, -bend, 0]) + np.linspace(-lean, lean, 4) * (-1) ** index
            parts.append(
                (
                    make_tube(
                        np.c_[x + x_offsets, np.linspace(0, height, 4), [0] * 4], bar_radius, 8
                    ),
                    material,
                )
            )
        return parts

    def make_bicycle(self) -> Parts:
        rng = self.rng
        tyre_material = self.sample_dark_material()
        frame_material = self.sample_plain_material()
        radius = rng.uniform(0.2, 0.36)
        width = rng.uniform(0.02, 0.09)
        hub_height = radius + width
        parts = []
        for x in (-0.55, 0.55):
            parts.append(
                (
                    _make_torus(radius, width).transform([x, hub_height, 0], pitch=np.pi / 2),
                    tyre_material,
                )
            )
            for angle in np.linspace(0, np.pi, rng.integers(3, 7), endpoint=False):
                spoke = np.outer([-radius, radius], [np.cos(angle), np.sin(angle), 0])
                parts.append(
                    (make_tube(spoke + np.array([x, hub_height, 0]), 0.008, 2), frame_material)
                )
        for _ in range(rng.integers(4, 12)):
            control_points = rng.uniform([-0.6, 0.3, -0.1], [0.6, 1, 0.1], (3, 3))
            parts.append(
                (
                    make_tube(control_points, sample_log_uniform(rng, 0.01, 0.04), 8),
                    self._sample_frame_material(),
                )
            )
            attachment = make_superellipsoid(
                rng.uniform(0.05, 0.4, 3), control_points[1], rng.uniform(2, 6), 12
            )
            parts.append((attachment, self._sample_frame_material()))
        return parts

    def make_lamp(self) -> Parts:
        height, shade_radius = self.rng.uniform([0.9, 0.12], [1.8, 0.3])
        shade = meshes.make_revolved_surface(
            np.array([shade_radius, shade_radius * 0.6]), np.array([height - 0.25, height])
        )
        stand = meshes.make_revolved_surface(
            np.array([0.15, 0.015, 0.015]), np.array([0, 0.04, height - 0.1]), 12
        )
        return [(shade, self.sample_plain_material()), (stand, self._sample_frame_material())]

    def make_person(self) -> Parts:
        rng = self.rng
        shirt_material = self.choose_fabric()
        trouser_material = self.choose_fabric()
        hair_material = self.sample_dark_material()
        skin_material = make_plain_material(
            np.array([1, 0.62, 0.45], np.float32) * sample_log_uniform(rng, 0.1, 0.75)
        )
        if rng.random() < 0.5:
            hair_material = sample_material(rng, 0.4, (textures.generate_wood,), 1, 1)
        parts = [
            (meshes.make_rock(rng, 32).transform([0, 1.18, 0], scale=0.52), shirt_material),
            (make_superellipsoid([0.18, 0.25, 0.21], [0, 1.6, 0], 2.2, 20), skin_material),
            (make_superellipsoid([0.035, 0.06, 0.05], [0, 1.59, 0.105], 1.6, 10), skin_material),
            (meshes.make_rock(rng, 24).transform([0, 1.66, -0.04], scale=0.29), hair_material),
            (
                make_superellipsoid([0.05, 0.014, 0.02], [0, 1.535, 0.088], 2, 8),
                make_plain_material(skin_material.albedo * 0.5),
            ),
        ]
        for side in (-1, 1):
            parts.append(
                (
                    make_superellipsoid([0.035, 0.016, 0.02], [side * 0.04, 1.62, 0.09], 2, 8),
                    hair_material,
                )
            )
            arm = np.array([[side * 0.18, 1.38, 0], [side * 0.32, 1.1, 0], [side * 0.3, 0.9, 0.2]])
            arm[1:] += rng.normal(0, 0.08, (2, 3))
            leg = np.array([[side * 0.09, 1, 0], [side * 0.13, 0.5, 0.05], [side * 0.15, 0.05, 0]])
            parts += [
                (make_tube(arm, 0.05, 10), shirt_material if rng.random() < 0.6 else skin_material),
                (make_superellipsoid([0.09, 0.12, 0.09], arm[2], 2, 10), skin_material),
                (make_tube(leg, 0.085, 10), trouser_material),
                (make_superellipsoid([0.12, 0.1, 0.28], leg[2], 3, 10), hair_material),
            ]
        return parts

    def make_stack(self) -> Parts:
        """Return two to four props on top of each other."""
        rng = self.rng
        parts = []
        height = 0.0
        for _ in range(rng.integers(2, 5)):
            item = make_prop(rng, self.prop_materials + self.wood_materials, 32)
            position = np.array([rng.normal(0, 0.1), height, rng.normal(0, 0.1)])
            item = transform_parts(item, position, rng.uniform(0, 7), rng.uniform(0.4, 0.9))
            height += 0.8 * (item[0][0].points[:, 1].max() - height)
            parts += item
        return parts

    def make_tree(self, height: float) -> Parts:
        rng = self.rng
        bark_material = self.choose_wood()
        leaf_colour = (
            textures.sample_green_colour(rng)
            if rng.random() < 0.8
            else textures.sample_brown_colour(rng)
        )
        fork = np.array([0, rng.uniform(0.1, 0.45), 0])
        leaf_size = sample_log_uniform(rng, 0.008, 0.03)
        parts = [(make_tube(np.array([[0, 0, 0], fork]), 0.025, 2), bark_material)]
        for tip in rng.normal([0, 0.7, 0], [0.22, 0.15, 0.22], (rng.integers(4, 10), 3)):
            branch = np.array([fork, (fork + tip) / 2 + rng.normal(0, 0.04, 3), tip])
            crown = _scatter_triangles(
                rng, rng.normal(tip, 0.08, (int(6 / leaf_size), 3)), np.full(3, leaf_size)
            )
            parts += [
                (make_tube(branch, 0.01, 6), bark_material),
                (crown, make_plain_material(leaf_colour * rng.uniform(0.7, 1.3))),
            ]
        return transform_parts(parts, 0, scale=height)

    def make_grass(self) -> Parts:
        roots = self.rng.normal(0, [0.7, 0, 0.7], (1500, 3))
        blades = _scatter_triangles(
            self.rng, roots, np.array([0.02, self.rng.uniform(0.03, 0.2), 0.02])
        )
        return [(blades, make_plain_material(textures.sample_green_colour(self.rng)))]

    def _make_procedural_piece(self) -> Parts:
        if self.rng.random() < 0.6:
            return super()._make_procedural_piece()
        factory_methods = [
            self.make_railing,
            self.make_bicycle,
            self.make_lamp,
            self.make_person,
            self.make_person,
            self.make_stack,
        ]
        return factory_methods[self.rng.integers(len(factory_methods))]()
