"""Finds the material at a pixel, across light and shadow.

Each cell gets a distance from the clicked material. It is averaged within edge-bounded regions,
which fills holes and drops specks. Where it is near the threshold, the albedo's edges decide.
"""

import cv2
import numpy as np

from ..images.colour import average_channels, replicate_channels
from .layers import Box, Layers
from .matting import Selection, refine_outline
from .region_graph import RegionGraph
from .selection_grid import Points, SelectionGrid
from .specular import remove_specular

Cell = tuple[int, int]

ALL_CELLS = np.s_[:, :]
CELL_COUNT = 200_000
NEIGHBOURHOOD = np.ones((3, 3), np.uint8)
DEFAULT_TOLERANCE = 0.25
# The distance between features that each tolerance admits.
TOLERANCES, THRESHOLDS = (0, DEFAULT_TOLERANCE, 1), (0.001, 0.036, 0.28)
UNCERTAINTY_FACTOR = 1.5  # within this factor of the threshold, the albedo's edges decide
MAX_SMOOTHED_DISTANCE = 1.7  # in thresholds, so that a very different neighbour does not dominate
OWN_DISTANCE_WEIGHT = 0.5  # of a well-exposed cell's distance, against its region's
MAX_HOLE_DISTANCE = 3  # in thresholds; a narrow gap this similar is a crease or a sheen
MAX_HOLE_SIDE = 11  # in cells
DARK_LEVEL = 0.04  # of the image's mean; the colour of a darker cell is mostly noise
INTENSITY_WEIGHT = 0.2  # the weight of log albedo beside chromaticity
# A saturated colour varies more with gloss and interreflection, most in saturation and intensity.
SATURATION_TOLERANCE = 1.5
SATURATION_DAMPING = 4
# The blue tint and the darkness that a shadow may leave in the albedo, for each log unit of depth.
SHADOW_TINT = (-0.04, 0, 0.04, 0)
SHADOW_DARKNESS = (0, 0, 0, -0.08)
MIN_SHADOW_DEPTH = 0.7  # for that darkness; a model puts this much of a darker paint in the shading
MAX_INTERREFLECTION_POWER = 1.5  # of the colour, in a fold


def _compute_chromaticity(layer: np.ndarray) -> np.ndarray:
    layer = cv2.medianBlur(layer, 3) + np.float32(1e-4 * layer.mean() + 1e-20)
    return np.sqrt(layer / replicate_channels(3 * average_channels(layer)))


class MaterialSelector:
    """The features of one decomposition, computed once for any number of clicks."""

    def __init__(self, layers: Layers, mask: np.ndarray | None) -> None:
        self._grid = SelectionGrid(layers.albedo * layers.shading, mask, CELL_COUNT)
        downsampled = self._grid.image
        inside = downsampled.mask
        self._inside = np.ones(downsampled.size, bool) if inside is None else inside
        layers = Layers._make(
            None if layer is None else downsampled.downsample_layer(layer) for layer in layers
        )
        albedo, shading, _ = remove_specular(layers, None, 0.8)  # all of it would leave noise
        image = albedo * shading
        # The image's colour is free of the model's errors, and the albedo's of the light's tint.
        colour = (_compute_chromaticity(albedo) + _compute_chromaticity(image)) / 2
        intensity = INTENSITY_WEIGHT * np.log(cv2.medianBlur(average_channels(albedo), 3) + 0.02)
        self._features = cv2.merge([colour, intensity])
        offset = np.float32(0.01 * shading.mean() + 1e-20)
        self._log_shading = np.log(average_channels(shading) + offset)
        brightness = average_channels(image)
        signal = np.square(brightness / (DARK_LEVEL * brightness[self._inside].mean() + 1e-20))
        confidence = signal / (signal + 1)
        self._own_weight = OWN_DISTANCE_WEIGHT * confidence
        denoised = cv2.blendLinear(colour, cv2.blur(colour, (9, 9)), confidence, 1 - confidence)
        self._graph = RegionGraph(cv2.merge([denoised, intensity]), confidence, self._inside)
        edges = cv2.convertScaleAbs(np.sqrt(albedo), alpha=255)
        self._watershed_image = np.pad(edges, [(1, 1), (1, 1), (0, 0)], "edge")

    def _compute_distances(
        self, features: np.ndarray, log_shading: float, cells: Box = ALL_CELLS
    ) -> np.ndarray:
        """Return each cell's distance from the material that has `features` at `log_shading`."""
        colour = features[:3]
        tint = np.concatenate([colour - colour.mean(), [0]], dtype=np.float64)
        saturation = np.linalg.norm(tint) + 1e-9
        damping = 1 / (1 + SATURATION_DAMPING * saturation)
        metric = np.diag([1, 1, 1, damping]) - (1 - damping) * np.outer(tint, tint) / saturation**2
        metric /= 1 + SATURATION_TOLERANCE * saturation
        offsets = cv2.transform(self._features[cells], np.c_[metric, -metric @ features])
        folded = colour**MAX_INTERREFLECTION_POWER
        interreflection = folded / np.linalg.norm(folded) - colour
        shadow_depth = log_shading - self._log_shading[cells]
        deep_depth = shadow_depth - shadow_depth.clip(-MIN_SHADOW_DEPTH, MIN_SHADOW_DEPTH)
        residuals = np.array([SHADOW_TINT, SHADOW_DARKNESS, [*interreflection, 0]]) @ metric
        for residual, depth in zip(
            residuals, (shadow_depth, deep_depth, shadow_depth), strict=True
        ):
            step = (residual / (residual @ residual + 1e-9)).astype(np.float32)
            explained = cv2.min(cv2.max(offsets @ step, np.minimum(depth, 0)), np.maximum(depth, 0))
            offsets -= cv2.merge([explained * float(value) for value in residual])
        return np.sqrt(np.square(offsets, out=offsets) @ np.ones(4, np.float32))

    def _compute_distances_to_cell(self, cell: Cell, threshold: float) -> np.ndarray:
        """Measure from the median of the cells that resemble `cell`, which may be an outlier."""
        subgrid = np.s_[cell[0] % 4 :: 4, cell[1] % 4 :: 4]
        distance = self._compute_distances(self._features[cell], self._log_shading[cell], subgrid)
        is_similar = (distance <= threshold / UNCERTAINTY_FACTOR) & self._inside[subgrid]
        return self._compute_distances(
            np.median(self._features[subgrid][is_similar], 0),
            np.median(self._log_shading[subgrid][is_similar]),
        )

    def _compute_nearest_distances(self, cells: list[Cell]) -> np.ndarray:
        return np.minimum.reduce(
            [self._compute_distances(self._features[c], self._log_shading[c]) for c in cells]
        )

    def _place_seeds(
        self, included: list[Cell], excluded: list[Cell], threshold: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the watershed's markers (1 inside, 2 outside) and the distances in thresholds."""
        distances = [self._compute_distances_to_cell(cell, threshold) for cell in included]
        relative = np.minimum.reduce(distances) / threshold
        distance = self._graph.smooth_values(np.minimum(relative, MAX_SMOOTHED_DISTANCE))
        distance += self._own_weight * (relative - distance)
        # Beside a sharp edge there is no margin, so every outlined component gets a seed.
        is_sharp = cv2.morphologyEx(distance, cv2.MORPH_GRADIENT, NEIGHBOURHOOD) > 0.7
        margin = UNCERTAINTY_FACTOR + np.float32(1 - UNCERTAINTY_FACTOR) * is_sharp
        is_foreground = distance * margin < 1
        is_background = (distance > margin) | ~self._inside
        # A thin line of the right colour is only where two other materials blend.
        is_foreground &= cv2.morphologyEx(distance, cv2.MORPH_CLOSE, NEIGHBOURHOOD) < 1
        window = np.ones((MAX_HOLE_SIDE, MAX_HOLE_SIDE), np.uint8)
        is_gap = cv2.morphologyEx((distance < 1).view(np.uint8), cv2.MORPH_CLOSE, window).view(bool)
        is_gap &= (distance >= 1) & (relative < MAX_HOLE_DISTANCE) & self._inside
        is_background &= ~is_gap
        distance[is_gap] = 0
        if excluded:
            nearest, rival = map(self._compute_nearest_distances, (included, excluded))
            is_foreground &= nearest < rival
            is_background |= rival < np.maximum(nearest - threshold / 6, nearest / 2)
            is_background[tuple(np.transpose(excluded))] = True
            distance[rival < nearest] = 1
        return np.maximum(is_background * np.int32(2), is_foreground), distance

    def select(
        self, points: Points, tolerance: float, connected: bool, exclude: Points
    ) -> Selection:
        grid = self._grid
        cells = grid.find_cells(grid.locate_points(points, "points", required=True))
        excluded = grid.find_cells(grid.locate_points(exclude, "exclude"))
        threshold = float(np.interp(tolerance, TOLERANCES, THRESHOLDS))
        seeds, distance = self._place_seeds(cells, excluded, threshold)
        clicked = tuple(np.transpose(cells))
        seeds[clicked] = 1
        seeds = cv2.watershed(self._watershed_image, np.pad(seeds, 1))[1:-1, 1:-1]
        selected = (seeds == 1) | ((seeds < 1) & (distance < 1))
        if connected:
            components = cv2.connectedComponents(selected.view(np.uint8))[1]
            selected = np.isin(components, components[clicked], kind="table")
        prior = cv2.GaussianBlur(selected.astype(np.float32), (3, 3), 0.5)
        weights = refine_outline(prior, grid.image.pixels, 1)
        weights[clicked] = 1
        return grid.make_selection(weights)
