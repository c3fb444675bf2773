"""Edge-aware weighted least squares on a grid."""

import numpy as np
import qdldl

from ..methods.grid_laplacian import build_laplacian, list_grid_edges


def solve_edge_aware(
    guide: np.ndarray, edge_threshold: float, data_weights: np.ndarray, right_hand_side: np.ndarray
) -> np.ndarray:
    """Return columns near `right_hand_side` ÷ `data_weights`, smooth but for the edges of `guide`.

    Parameters
    ----------
    guide : (h, w, c)
    edge_threshold : float
        The step of `guide`, beyond its texture's, at which two cells' coupling starts to fall.
    data_weights : (h × w,)
    right_hand_side : (h × w, n)
    """
    first, second = edges = list_grid_edges(np.ones(guide.shape[:2], bool))
    colours = guide.reshape(-1, guide.shape[2])
    squared_steps = np.square(colours[first] - colours[second]).mean(1, float)
    texture_variance = 4 * np.median(squared_steps) if squared_steps.size else 0
    edge_weights = (1 + squared_steps / (edge_threshold**2 + texture_variance)) ** -2
    solver = qdldl.Solver(build_laplacian(edges, edge_weights, data_weights))
    columns = [solver.solve(column) for column in right_hand_side.T.copy()]
    return np.stack(columns, 1).astype(np.float32)
