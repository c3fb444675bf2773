"""The Laplacian of the 4-connected graph of a mask's pixels."""

import numpy as np
from scipy import sparse

Edges = tuple[np.ndarray, np.ndarray]  # the indices of each edge's two pixels


def list_grid_edges(mask: np.ndarray) -> Edges:
    """Return the vertical and then the horizontal edges. Indices count only the True pixels."""
    index = np.cumsum(mask, dtype=np.int32).reshape(mask.shape) - 1
    vertical = mask[:-1] & mask[1:]
    horizontal = mask[:, :-1] & mask[:, 1:]
    first = np.r_[index[:-1][vertical], index[:, :-1][horizontal]]
    second = np.r_[index[1:][vertical], index[:, 1:][horizontal]]
    return first, second


def build_laplacian(edges: Edges, weights: np.ndarray, diagonal: np.ndarray) -> sparse.csc_matrix:
    """Return the Laplacian for one weight on each edge, plus one `diagonal` term for each pixel."""
    adjacency = sparse.coo_array((weights, edges), (len(diagonal),) * 2)
    adjacency = adjacency + adjacency.T
    return sparse.csc_matrix(sparse.diags_array(adjacency.sum(1) + diagonal) - adjacency)
