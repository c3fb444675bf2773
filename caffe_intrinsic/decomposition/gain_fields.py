"""Solves for a smooth gain on each view's albedo, so that the views agree where they overlap.

A gain field is a bilinear grid of log gains for each channel. The grids minimise a robust sum of
the disagreements, plus their roughness, plus their magnitude. The last term fixes the free scale at
the consensus of the views, and keeps errors from accumulating along a sequence.
"""

from collections.abc import Mapping

import cv2
import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from .view_matching import Correspondences

GRID_SIZE = 12  # cells along each side
SMOOTHNESS_WEIGHT = 0.7  # of each pair of adjacent nodes, relative to one sample
MAGNITUDE_WEIGHT = 0.002  # of each node
RESIDUAL_SCALES = (np.inf, 0.15, 0.08)  # of the Cauchy loss, in each round of reweighting
NODE_COUNT = GRID_SIZE**2


def _compute_bilinear_weights(positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (N, 4) nodes and weights that interpolate a grid as `cv2.resize` does."""
    coordinates = (positions * GRID_SIZE - 0.5).clip(0, GRID_SIZE - 1)
    corners = coordinates.astype(np.int32).clip(0, GRID_SIZE - 2)
    x, y = (coordinates - corners).T
    nodes = (corners[:, 1] * GRID_SIZE + corners[:, 0])[:, None] + [0, 1, GRID_SIZE, GRID_SIZE + 1]
    return nodes, np.stack([(1 - x) * (1 - y), x * (1 - y), (1 - x) * y, x * y], 1)


def _build_difference_matrix(
    matches: Mapping[tuple[int, int], Correspondences], offsets: Mapping[int, int]
) -> sparse.csr_array:
    """Return the matrix from all nodes to each sample's second log gain minus its first."""
    sample_count = sum(len(match.log_ratios) for match in matches.values())
    columns = np.empty((sample_count, 2, 4), np.int32)
    values = np.empty((sample_count, 2, 4), np.float32)
    start = 0
    for pair, match in matches.items():
        rows = slice(start, start + len(match.log_ratios))
        for side, positions in enumerate((match.first_positions, match.second_positions)):
            nodes, weights = _compute_bilinear_weights(positions)
            columns[rows, side] = nodes + offsets[pair[side]]
            values[rows, side] = weights if side else -weights
        start = rows.stop
    row_starts = np.arange(0, columns.size + 1, 8, dtype=np.int32)
    shape = sample_count, len(offsets) * NODE_COUNT
    return sparse.csr_array((values.ravel(), columns.ravel(), row_starts), shape)


def _build_regulariser(view_count: int) -> sparse.csr_array:
    difference = np.diff(np.eye(GRID_SIZE), axis=0)
    line_laplacian = sparse.csr_array(difference.T @ difference)
    block = SMOOTHNESS_WEIGHT * sparse.kronsum(line_laplacian, line_laplacian)
    block += MAGNITUDE_WEIGHT * sparse.eye_array(NODE_COUNT)
    return sparse.kron(sparse.eye_array(view_count), block, "csr").astype(np.float32)


def _solve_least_squares(
    matrix: sparse.csr_array,
    targets: np.ndarray,
    weights: np.ndarray,
    regulariser: sparse.csr_array,
    initial: np.ndarray,
) -> np.ndarray:
    """Solve for all three channels at once, without forming the normal matrix."""

    def multiply_vector(vector: np.ndarray) -> np.ndarray:
        gains = vector.reshape(-1, 3)
        differences = matrix @ gains
        differences *= weights
        return (matrix.T @ differences + regulariser @ gains).ravel()

    operator = LinearOperator((initial.size, initial.size), multiply_vector, dtype=np.float32)
    right_hand_side = (matrix.T @ (targets * weights)).ravel()
    solution, _ = cg(operator, right_hand_side, initial.ravel(), rtol=2e-3, maxiter=100)
    return solution.reshape(-1, 3)


def solve_gain_fields(matches: Mapping[tuple[int, int], Correspondences]) -> dict[int, np.ndarray]:
    """Return a (GRID_SIZE, GRID_SIZE, 3) grid of log gains for each view index in `matches`."""
    if not matches:
        return {}
    indices = sorted({index for pair in matches for index in pair})
    offsets = {index: position * NODE_COUNT for position, index in enumerate(indices)}
    matrix = _build_difference_matrix(matches, offsets)
    targets = np.concatenate([match.log_ratios for match in matches.values()])
    regulariser = _build_regulariser(len(indices))
    gains = np.zeros((matrix.shape[1], 3), np.float32)
    for scale in RESIDUAL_SCALES:
        squared_residuals = np.square(matrix @ gains - targets).mean(1, keepdims=True)
        weights = np.repeat(1 / (1 + squared_residuals / scale**2), 3, axis=1)
        gains = _solve_least_squares(matrix, targets, weights, regulariser, gains)
    return dict(zip(indices, gains.reshape(-1, GRID_SIZE, GRID_SIZE, 3), strict=True))


def apply_gain_field(shading: np.ndarray, log_gains: np.ndarray) -> np.ndarray:
    """Return the (h, w, 3) `shading` that multiplies the albedo by the gain field."""
    return shading * cv2.exp(cv2.resize(-log_gains, shading.shape[1::-1]))
