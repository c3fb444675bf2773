"""Moves a marked thing from the shading to the albedo, where a model took it for a shadow.

A stroke grows over the connected cells of its colours. The shading there is interpolated from
the surroundings, so all of the thing's contrast becomes albedo.
"""

import cv2
import numpy as np

from ..images.colour import replicate_channels
from ..images.resize import resize_image
from .coarse_grid import CoarseGrid
from .edge_aware_solver import solve_edge_aware

CELL_COUNT = 24_000
SAMPLES_PER_STROKE = 16
BLACK_OFFSET = 0.05  # of the image's mean; added before the log, so that noise in black is no edge
# The log differences from a stroke's colours at which a cell is another material.
MAX_INTENSITY_DIFFERENCE = 0.55
MAX_TINT_DIFFERENCE = 0.3
MAX_SHADING_QUANTILE = 0.9  # a glint on the thing must not light the rest of it
MARGIN_WINDOW = np.ones((5, 5), np.uint8)  # covers the blur of the thing's outline in the shading


def _grow_strokes(log_image: np.ndarray, is_stroke: np.ndarray) -> np.ndarray:
    """Return the cells that are connected to a stroke, and like a colour under it."""
    grey_projection = np.full((3, 3), 1 / 3)
    metric = grey_projection / (3**0.5 * MAX_INTENSITY_DIFFERENCE)
    metric += (np.eye(3) - grey_projection) / MAX_TINT_DIFFERENCE
    features = cv2.transform(log_image, metric)
    region = is_stroke.copy()
    label_count, strokes = cv2.connectedComponents(is_stroke.view(np.uint8))
    for label in range(1, label_count):
        samples = features[strokes == label]
        is_similar = np.zeros_like(region)
        for sample in samples[:: -(-len(samples) // SAMPLES_PER_STROKE)]:
            offsets = features - sample
            is_similar |= np.einsum("yxc,yxc->yx", offsets, offsets) < 1
        components = cv2.connectedComponents(is_similar.view(np.uint8), connectivity=4)[1]
        region |= np.isin(components, components[strokes == label]) & is_similar
    return region


def apply_keep_strokes(
    image: np.ndarray, shading: np.ndarray, mask: np.ndarray | None, is_stroke: np.ndarray
) -> np.ndarray:
    """Return the corrected (H, W, 3) `shading` of `image`. `is_stroke` is (H, W) bool."""
    grid = CoarseGrid(shading, mask, CELL_COUNT)
    linear_cells = np.exp(grid.downsample_to_log(image))
    log_image = cv2.medianBlur(np.log(linear_cells + BLACK_OFFSET * linear_cells.mean()), 3)
    is_stroke = (is_stroke if mask is None else is_stroke & mask)[grid.box]
    region = _grow_strokes(log_image, resize_image(is_stroke.astype(np.float32), *grid.size) > 0)
    region = cv2.dilate(region.view(np.uint8), MARGIN_WINDOW)

    log_shading = grid.log_layer.reshape(-1, 3)
    log_shading = np.minimum(log_shading, np.quantile(log_shading, MAX_SHADING_QUANTILE, axis=0))
    data_weights = np.where(region.ravel(), 1e-7, 10)
    no_edges = np.zeros((*grid.size, 1))
    solution = solve_edge_aware(no_edges, 1, data_weights, data_weights[:, None] * log_shading)
    interpolated = np.exp(solution).reshape(*grid.size, 3)

    corrected = shading.copy()
    size = corrected[grid.box].shape[:2]
    weights = replicate_channels(resize_image(cv2.blur(region.astype(np.float32), (3, 3)), *size))
    corrected[grid.box] += weights * (resize_image(interpolated, *size) - corrected[grid.box])
    return corrected
