"""Corrects the shading so that scribbles of one colour lie on one albedo.

The best-lit part of a colour's strokes gives the material's albedo. The error under its other
strokes is propagated by edge-aware weighted least squares. Wherever that reaches the same material,
the low-frequency albedo is also equalised, which removes the penumbra and the model's errors.

Colours here are logarithms, one row for each cell of a `CoarseGrid`.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from .coarse_grid import CoarseGrid, apply_median_filter
from .edge_aware_solver import solve_edge_aware
from .shadow_outline import match_across_outline

CELL_COUNT = 24_000
# The next three are fractions of the contrast between a material's lit and shaded strokes.
EDGE_THRESHOLD = 0.08  # the step between two cells at which their coupling starts to fall
SAME_SHADING_MARGIN = 0.25
INTENSITY_SIGMA = 0.2
TINT_SIGMA = 0.15
MIN_CONTRAST = 0.3
# The data weights of cells. A cell under a stroke has 1.
CONNECTED_WEIGHT = 1e-3  # toward a shaded stroke's correction, if similar and connected to it
LIT_WEIGHT = 3e-3  # toward no correction, if similar to a lit stroke
UNRELATED_WEIGHT = 1e-4  # toward no correction, if similar to no shaded stroke


@dataclass
class _Material:
    cells: np.ndarray  # indices of the cells under its strokes
    shaded_cells: np.ndarray  # those that are not the best lit
    albedo: np.ndarray
    lit_colour: np.ndarray  # of the image
    shaded_colour: np.ndarray

    @classmethod
    def from_cells(cls, cells: np.ndarray, image: np.ndarray, albedo: np.ndarray) -> "_Material":
        intensity = image[cells].mean(1)
        low, high = np.quantile(intensity, [0.03, 0.97], method="nearest")
        margin = SAME_SHADING_MARGIN * max(high - low, MIN_CONTRAST)
        is_lit = intensity >= high - margin
        is_darkest = intensity <= low + margin
        return cls(
            cells,
            shaded_cells=cells[~is_lit],
            albedo=albedo[cells[is_lit]].mean(0),
            lit_colour=image[cells[is_lit]].mean(0),
            shaded_colour=image[cells[is_darkest]].mean(0),
        )

    @property
    def contrast(self) -> float:
        return max(float(np.mean(self.lit_colour - self.shaded_colour)), MIN_CONTRAST)

    def compute_similarity(self, image: np.ndarray, start: float, stop: float) -> np.ndarray:
        """Return 0..1 for each cell, by its distance to a segment of the material's colours.

        `start` and `stop` are positions on the line from the shaded colour, 0, to the lit one, 1.
        """
        grey_projection = np.full((3, 3), 1 / 3, np.float32)
        metric = grey_projection / (3**0.5 * INTENSITY_SIGMA * self.contrast)
        metric += (np.eye(3) - grey_projection) / TINT_SIGMA
        offsets = (image - self.shaded_colour) @ metric
        direction = (self.lit_colour - self.shaded_colour) @ metric
        positions = offsets @ direction / (direction @ direction + 1e-6)
        offsets -= np.outer(positions.clip(start, stop), direction)
        return np.exp(-0.5 * np.einsum("ij,ij->i", offsets, offsets))


def _find_materials(
    labels: np.ndarray, grid_size: tuple[int, int], image: np.ndarray, albedo: np.ndarray
) -> list[_Material]:
    row_count, column_count = grid_size
    y, x = np.nonzero(labels)
    cells = y * row_count // labels.shape[0] * column_count + x * column_count // labels.shape[1]
    stroke_labels = labels[y, x]
    return [
        _Material.from_cells(np.unique(cells[stroke_labels == label]), image, albedo)
        for label in np.unique(stroke_labels)
    ]


def _build_data_terms(
    materials: list[_Material], grid_size: tuple[int, int], image: np.ndarray, albedo: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the data weights and the right-hand side.

    Its first three columns are for the correction, and one more is for each material's support.
    """
    right_hand_side = np.zeros((len(image), 3 + len(materials)))
    like_lit = np.max([material.compute_similarity(image, 1, 1.2) for material in materials], 0)
    like_shaded = [m.compute_similarity(image, -0.2, 0) * (1 - like_lit) for m in materials]
    unrelated = 1 - np.max(like_shaded, 0).astype(float)
    data_weights = UNRELATED_WEIGHT * unrelated**2 + LIT_WEIGHT * like_lit**2 + 1e-8
    for column, (material, similarity) in enumerate(zip(materials, like_shaded, strict=True), 3):
        # Lit strokes are corrected only if there are no shaded ones.
        corrected_cells = material.shaded_cells if material.shaded_cells.size else material.cells
        errors = material.albedo - albedo[corrected_cells]
        data_weights[material.cells] += 1
        right_hand_side[corrected_cells, :3] += errors
        right_hand_side[material.shaded_cells, column] += 1
        # Smoothness alone would decay along a long shadow, so its connected cells get a data term.
        is_similar = (similarity > 0.4).reshape(grid_size)
        components = cv2.connectedComponents(is_similar.view(np.uint8))[1].ravel()
        is_connected = np.isin(components, components[material.shaded_cells]) & (components > 0)
        weights = CONNECTED_WEIGHT * similarity * is_connected
        data_weights += weights
        right_hand_side[:, [0, 1, 2, column]] += np.outer(weights, [*errors.mean(0), 1])
    return data_weights, right_hand_side


def apply_scribbles(
    albedo: np.ndarray, shading: np.ndarray, mask: np.ndarray | None, labels: np.ndarray
) -> np.ndarray:
    """Return the corrected (H, W, 3) `shading`. `labels` is from `read_scribble_labels`."""
    grid = CoarseGrid(albedo, mask, CELL_COUNT)
    guide = apply_median_filter(grid.downsample_to_log(albedo * shading))
    log_image = guide.reshape(-1, 3)
    log_albedo = apply_median_filter(grid.log_layer).reshape(-1, 3)
    labels = (labels if mask is None else labels * mask)[grid.box]
    materials = _find_materials(labels, grid.size, log_image, log_albedo)
    if not materials:
        return shading.copy()

    data_terms = _build_data_terms(materials, grid.size, log_image, log_albedo)
    contrast = np.mean([material.contrast for material in materials])
    solution = solve_edge_aware(guide / contrast, EDGE_THRESHOLD, *data_terms)

    correction = solution[:, :3]
    residual_sum = np.zeros_like(log_albedo)
    weight_sum = np.zeros_like(log_albedo[:, 0])
    for material, support in zip(materials, solution[:, 3:].T, strict=True):
        with_penumbra = cv2.blur(cv2.dilate(support.reshape(grid.size), np.ones((5, 5))), (3, 3))
        weight = with_penumbra.ravel() * material.compute_similarity(log_image, -0.2, 1)
        residual_sum += weight[:, None] * (material.albedo - log_albedo - correction)
        weight_sum += weight
    correction = correction + residual_sum / weight_sum.clip(1)[:, None]
    gain = grid.upsample_log_layer(correction.reshape(*grid.size, 3), shading.shape)

    is_stroke, is_shaded = np.zeros((2, *grid.size), bool)
    for material in materials:
        is_stroke.put(material.cells, True)
        is_shaded.put(material.shaded_cells, True)
    is_lit = is_stroke & ~is_shaded
    return match_across_outline(albedo * gain, shading / gain, mask, is_lit, is_shaded)
