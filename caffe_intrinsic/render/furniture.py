"""Furniture. Each piece stands on y = 0 about the origin and faces +z."""

import numpy as np
from numpy.random import Generator

from ..materials import textures
from ..materials.models import Models
from . import meshes
from .materials import Material, make_plain_material, sample_material
from .meshes import make_box, make_superellipsoid
from .props import (
    Parts,
    instantiate_model,
    make_plant,
    make_prop,
    sample_prop_materials,
    transform_parts,
)


class FurnitureFactory:
    """Makes the furniture of one scene from shared materials."""

    def __init__(self, rng: Generator, models: Models | None = None) -> None:
        self.rng = rng
        self.models = models
        self.wood_materials = [
            sample_material(rng, 1.2, (textures.generate_wood,), 0.55, 0.1) for _ in range(3)
        ]
        self.fabric_materials = [
            sample_material(rng, 1, textures.FABRIC_PATTERNS, 0.5, 0.6) for _ in range(3)
        ]
        self.prop_materials = sample_prop_materials(rng, 0.5, 3) + [
            self.sample_plain_material() for _ in range(4)
        ]

    def sample_plain_material(self) -> Material:
        return make_plain_material(textures.sample_colour(self.rng))

    def choose_wood(self) -> Material:
        return self.wood_materials[self.rng.integers(3)]

    def choose_fabric(self) -> Material:
        return self.fabric_materials[self.rng.integers(3)]

    def make_clutter(self, width: float, depth: float, y: float) -> Parts:
        """Return up to four props on a `width` × `depth` surface at height `y`."""
        rng = self.rng
        parts = []
        for _ in range(rng.integers(5)):
            position = [width * rng.uniform(-0.4, 0.4), y, depth * rng.uniform(-0.3, 0.3)]
            if self.models and rng.random() < 0.7:
                model = instantiate_model(rng, self.models, small=True)
                parts += transform_parts(model, position, rng.uniform(0, 7))
                continue
            item = make_prop(rng, self.prop_materials, 20)
            parts += transform_parts(item, position, rng.uniform(0, 7), rng.uniform(0.12, 0.4))
        return parts

    def _make_top_with_legs(
        self, width: float, depth: float, height: float, material: Material
    ) -> Parts:
        leg_width, top_thickness = self.rng.uniform(0.02, 0.07, 2)
        leg_material = material if self.rng.random() < 0.7 else self.sample_plain_material()
        return [
            (make_box([width, top_thickness, depth], [0, height - top_thickness / 2, 0]), material)
        ] + [
            (
                make_box(
                    [leg_width, height - top_thickness, leg_width],
                    [x, (height - top_thickness) / 2, z],
                ),
                leg_material,
            )
            for x in (leg_width - width / 2, width / 2 - leg_width)
            for z in (leg_width - depth / 2, depth / 2 - leg_width)
        ]

    def make_table(self) -> Parts:
        width, depth, height = self.rng.uniform([0.6, 0.5, 0.4], [1.7, 1, 0.8])
        parts = self._make_top_with_legs(width, depth, height, self.choose_wood())
        return parts + self.make_clutter(width, depth, height)

    def make_chair(self) -> Parts:
        material = self.choose_wood()
        back_height = self.rng.uniform(0.8, 1.05)
        parts = self._make_top_with_legs(0.45, 0.45, 0.45, material)
        parts.append(
            (make_box([0.45, self.rng.uniform(0.05, 0.3), 0.03], [0, back_height, -0.21]), material)
        )
        for x in np.linspace(-0.2, 0.2, self.rng.integers(2, 7)):
            parts.append(
                (
                    make_box(
                        [0.025, back_height - 0.45, 0.025], [x, (back_height + 0.45) / 2, -0.21]
                    ),
                    material,
                )
            )
        if self.rng.random() < 0.5:
            parts.append(
                (make_superellipsoid([0.42, 0.07, 0.42], [0, 0.47, 0], 4, 16), self.choose_fabric())
            )
        return parts

    def _make_cushions(self, width: float, y: float, z: float) -> Parts:
        rng = self.rng
        cushion = make_superellipsoid([0.48, 0.4, 0.16], 0, 3)
        return [
            (
                cushion.transform([x, y, z], rng.normal(0, 0.3), -rng.uniform(0.2, 1)),
                self.choose_fabric(),
            )
            for x in rng.uniform(-0.4, 0.4, rng.integers(4)) * width
        ]

    def make_sofa(self) -> Parts:
        seat_count = self.rng.integers(1, 4)
        exponent = self.rng.uniform(3.5, 10)
        material = self.choose_fabric()
        width = 0.62 * seat_count
        blocks = [make_superellipsoid([width + 0.3, 0.3, 0.85], [0, 0.2, 0], 12)]
        for x in (np.arange(seat_count) + 0.5) * 0.62 - width / 2:
            blocks.append(make_superellipsoid([0.64, 0.2, 0.7], [x, 0.42, 0.1], exponent))
            blocks.append(make_superellipsoid([0.66, 0.62, 0.26], [x, 0.66, -0.3], exponent))
        for side in (-1, 1):
            blocks.append(
                make_superellipsoid(
                    [0.22, 0.55, 0.88], [side * (width / 2 + 0.1), 0.4, 0], exponent
                )
            )
        return [(block, material) for block in blocks] + self._make_cushions(width, 0.68, -0.05)

    def make_bed(self) -> Parts:
        width, headboard_height = self.rng.uniform([1, 0.8], [1.8, 1.3])
        cover_material = self.choose_fabric()
        material = self.choose_wood()
        quilt = meshes.make_sheet(self.rng, width + 0.7, 1.7, 64, "wrinkled").transform(
            pitch=-np.pi / 2
        )
        overhang = (np.abs(quilt.points[:, 0]) - width / 2).clip(0)
        quilt.points[:, 0] -= np.sign(quilt.points[:, 0]) * overhang * 0.75
        quilt.points[:, 1] -= overhang**2 * 3.5
        return [
            (
                make_box([width + 0.05, headboard_height, 0.06], [0, headboard_height / 2, -1]),
                material,
            ),
            (make_box([width, 0.2, 2], [0, 0.2, 0]), material),
            (make_superellipsoid([width, 0.28, 2], [0, 0.42, 0], 10), cover_material),
            (
                quilt.transform([0, 0.6, 0.15]),
                cover_material if self.rng.random() < 0.5 else self.choose_fabric(),
            ),
            *self._make_cushions(width, 0.68, -0.75),
        ]

    def make_cabinet(self) -> Parts:
        rng = self.rng
        width, height, depth = rng.uniform([0.5, 0.5, 0.35], [2.2, 1.1, 0.6])
        height *= 2 if rng.random() < 0.3 else 1
        material = self.choose_wood()
        handle_material = self.sample_plain_material()
        gap = rng.uniform(0.008, 0.07)
        front_material = material if rng.random() < 0.7 else self.choose_wood()
        parts = [
            (make_box([width, height, depth], [0, height / 2, 0]), material),
            (
                make_box([width + 0.05, 0.03, depth + 0.07], [0, height + 0.015, 0]),
                self.choose_wood(),
            ),
        ]
        column_count = max(1, round(width / 0.5))
        row_count = rng.integers(1, 5)
        handle_size = rng.uniform(0.02, 0.12, 2)
        for x in ((np.arange(column_count) + 0.5) / column_count - 0.5) * width:
            for y in (np.arange(row_count) + 0.5) / row_count * height:
                size = [width / column_count - gap, height / row_count - gap, 0.04]
                parts.append((make_box(size, [x, y, depth / 2]), front_material))
                parts.append(
                    (
                        make_box([handle_size[0], 0.02, 0.03], [x, y, depth / 2 + 0.035]),
                        handle_material,
                    )
                )
        if height < 1.1 and rng.random() < 0.3:  # a dark screen
            screen_material = make_plain_material(np.full(3, rng.uniform(0.012, 0.04), np.float32))
            parts.append(
                (
                    make_box([width * 0.7, width * 0.4, 0.05], [0, height + width / 4, 0]),
                    screen_material,
                )
            )
        return parts + self.make_clutter(width, depth, height + 0.03)

    def make_shelves(self) -> Parts:
        rng = self.rng
        material = self.choose_wood()
        width = rng.uniform(0.6, 1.5)
        level_count = rng.integers(3, 7)
        height = 0.36 * level_count
        parts = [
            (make_box([0.03, height, 0.3], [x, height / 2, 0]), material)
            for x in (-width / 2, width / 2)
        ]
        if rng.random() < 0.6:
            parts.append((make_box([width, height, 0.01], [0, height / 2, -0.14]), material))
        for y in np.arange(level_count + 1) * 0.36:
            parts.append((make_box([width, 0.03, 0.29], [0, y, 0]), material))
            x = 0.03 - width / 2
            end_x = width * rng.uniform(-0.7, 0.45)
            while x < end_x and y < height:
                size = rng.uniform([0.02, 0.17, 0.15], [0.07, 0.3, 0.24])
                parts.append(
                    (
                        make_box(size, [x + size[0] / 2, y + size[1] / 2, 0]),
                        self.sample_plain_material(),
                    )
                )
                x += size[0] + 0.003
        return parts

    def make_stairs(self) -> Parts:
        material = self.choose_wood()
        rail_material = self.sample_plain_material()
        step_count = self.rng.integers(4, 10)
        x = (np.arange(step_count) - step_count / 2) * 0.26
        y = (np.arange(step_count) + 1) * 0.18
        parts = [
            (meshes.make_tube(np.c_[x, y + 0.8, np.full(step_count, 0.4)], 0.025, 4), rail_material)
        ]
        for step_x, step_height in zip(x, y, strict=True):
            parts.append(
                (make_box([0.26, step_height, 0.9], [step_x, step_height / 2, 0]), material)
            )
            parts.append(
                (make_box([0.02, 0.8, 0.02], [step_x, step_height + 0.4, 0.4]), rail_material)
            )
        return parts

    def make_wall_print(self) -> Parts:
        """Return a print, usually framed, in the xy plane."""
        rng = self.rng
        width, height = rng.uniform([0.3, 0.3], [1.5, 1.1])
        print_material = make_plain_material(textures.sample_colour(rng))
        print_material.albedo = textures.generate_albedo(rng, textures.PRINT_PATTERNS)
        print_material.size = max(width, height)
        border = 0.14 * rng.random() ** 2
        depth = rng.uniform(0.004, 0.06)
        parts = [(make_box([width, height, depth + 0.006]), print_material)]
        if rng.random() < 0.7:
            parts.append((make_box([width + border, height + border, depth]), self.choose_wood()))
        return parts

    def make_piece(self) -> Parts:
        """Return a random piece of furniture: a 3D model, or a procedural one."""
        if self.models and self.rng.random() < 0.55:
            return instantiate_model(self.rng, self.models, small=False)
        return self._make_procedural_piece()

    def _make_procedural_piece(self) -> Parts:
        rng = self.rng
        selector = self.rng.random()
        if selector < 0.1:
            return transform_parts(make_plant(rng), 0, scale=rng.uniform(0.8, 1.7))
        if selector < 0.24:
            materials = self.fabric_materials + self.prop_materials
            return transform_parts(make_prop(rng, materials, 72), 0, scale=rng.uniform(0.6, 1.5))
        factory_methods = [self.make_table, self.make_chair, self.make_sofa, self.make_cabinet] * 2
        factory_methods += [self.make_cabinet, self.make_bed, self.make_shelves, self.make_stairs]
        return factory_methods[rng.integers(len(factory_methods))]()
