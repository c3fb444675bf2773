"""Image grids for comparing results."""

from collections.abc import Sequence

import numpy as np

from .resize import limit_image_size

GRID_SPACING = 4


def normalise_exposure(shading: np.ndarray) -> np.ndarray:
    """Scale `shading` so that the 98th percentile of its positive values is 1."""
    positive_values = shading[shading > 0]
    return shading / np.quantile(positive_values, 0.98) if positive_values.size else shading


def make_image_grid(rows: Sequence[Sequence[np.ndarray]]) -> np.ndarray:
    """Arrange `rows` of linear images in a grid on a white background."""
    heights = [max(len(tile) for tile in row) + GRID_SPACING for row in rows]
    width = max(tile.shape[1] for row in rows for tile in row) + GRID_SPACING
    grid = np.ones((sum(heights), width * max(map(len, rows)), 3), np.float32)
    for row, top in zip(rows, np.cumsum([0, *heights]), strict=False):
        for column, tile in enumerate(row):
            left = column * width
            grid[top : top + len(tile), left : left + tile.shape[1]] = np.atleast_3d(tile)
    return grid[:-GRID_SPACING, :-GRID_SPACING]


def make_comparison_row(
    image: np.ndarray, albedo: np.ndarray, shading: np.ndarray, max_side_length: int
) -> list[np.ndarray]:
    return [
        limit_image_size(image, max_side_length),
        limit_image_size(albedo, max_side_length),
        normalise_exposure(limit_image_size(shading, max_side_length)),
    ]
