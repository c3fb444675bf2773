"""A coarse graph of an image, whose couplings are weak across the edges of materials."""

import threading
from typing import Any

import cv2
import numpy as np

from ..images.resize import resize_image

NODE_SIDE = 3  # in cells
EDGE_STEP = 0.012  # the step in the features at which a coupling starts to fall
SMOOTHING_AREA = 100  # in nodes: the squared distance that a value spreads without an edge


def _average_nodes(values: np.ndarray) -> np.ndarray:
    """Return the mean of (h, w, ...) `values` around the centre of each node."""
    blurred = cv2.blur(values, (NODE_SIDE, NODE_SIDE))
    size = [-(-side // NODE_SIDE) for side in values.shape[1::-1]]
    return cv2.resize(blurred, size, interpolation=cv2.INTER_NEAREST_EXACT)


class RegionGraph:
    """Made from (h, w, c) `features`, the (h, w) `confidence` in them, and a bool `mask`."""

    def __init__(self, features: np.ndarray, confidence: np.ndarray, mask: np.ndarray) -> None:
        from ..methods.grid_laplacian import build_laplacian, list_grid_edges  # imports SciPy

        self._weights = (confidence * mask + np.float32(1e-7)) / SMOOTHING_AREA
        coverage = _average_nodes(mask.astype(np.float32))
        features = _average_nodes(features * mask[..., None]) / (coverage[..., None] + 1e-6)
        features = features.reshape(coverage.size, -1)
        first, second = edges = list_grid_edges(np.ones(coverage.shape, bool))
        squared_steps = np.square(features[first] - features[second]).sum(1, float)
        couplings = (1 + squared_steps / EDGE_STEP**2) ** -2
        couplings *= np.minimum(coverage.take(first), coverage.take(second)) > 0.01
        self._matrix = build_laplacian(edges, couplings, _average_nodes(self._weights).ravel())
        self._factorise()

    def _factorise(self) -> None:
        import qdldl

        self._solver = qdldl.Solver(self._matrix)
        self._lock = threading.Lock()

    def __getstate__(self) -> dict[str, Any]:
        return {"_weights": self._weights, "_matrix": self._matrix}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._factorise()

    def smooth_values(self, values: np.ndarray) -> np.ndarray:
        """Average (h, w) `values` within regions, by weighted least squares."""
        weighted = _average_nodes(values * self._weights)
        with self._lock:
            smoothed = self._solver.solve(weighted.ravel().astype(float))
        return resize_image(smoothed.astype(np.float32).reshape(weighted.shape), *values.shape)
