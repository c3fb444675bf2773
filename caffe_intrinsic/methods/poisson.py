"""Least-squares integration of gradients over a mask."""

import cv2
import numpy as np
import qdldl
from scipy import fft, sparse
from scipy.sparse.linalg import LinearOperator, cg

from .grid_laplacian import build_laplacian, list_grid_edges

TOLERANCE = 1e-4
MAX_ITERATIONS = 120
_NEIGHBOURS = np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]], np.float32)


def _sum_neighbours(plane: np.ndarray) -> np.ndarray:
    return cv2.filter2D(plane, -1, _NEIGHBOURS, borderType=cv2.BORDER_CONSTANT)


class PoissonSolver:
    """Works on planes cropped to `box`, the mask's bounding box.

    One solve is fastest by conjugate gradients, which slow down on an irregular mask.
    After `factorise`, each solve takes the same short time whatever the mask's shape.
    """

    def __init__(self, mask: np.ndarray) -> None:
        self.mask = mask
        left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
        self.box = np.s_[top : top + height, left : left + width]
        self.inside = inside = np.ascontiguousarray(mask[self.box])
        self.edges = np.zeros((2, height, width), bool)  # to the pixel below, and to the right
        self.edges[0, :-1] = inside[:-1] & inside[1:]
        self.edges[1, :, :-1] = inside[:, :-1] & inside[:, 1:]
        self.weight = inside.astype(np.float32)
        self.degree = _sum_neighbours(self.weight) * self.weight
        self.component = (
            cv2.connectedComponents(inside.view(np.uint8), connectivity=4)[1][inside] - 1
        )
        self.factorisation: qdldl.Solver | None = None
        self.fills_box = bool(inside.all())
        size = (
            inside.shape if self.fills_box else [fft.next_fast_len(n, True) for n in inside.shape]
        )
        rows, columns = ((2 * np.sin(np.pi / 2 * np.arange(n, dtype="f4") / n)) ** 2 for n in size)
        self.eigenvalues = rows[:, None] + columns
        self.eigenvalues[0, 0] = np.inf

    def compute_differences(self, plane: np.ndarray) -> np.ndarray:
        """Return (2, H, W) forward differences, down and right. Only those on `edges` count."""
        gradients = np.zeros(self.edges.shape, np.float32)
        np.subtract(plane[1:], plane[:-1], out=gradients[0, :-1])
        np.subtract(plane[:, 1:], plane[:, :-1], out=gradients[1, :, :-1])
        return gradients

    def divergence(self, gradients: np.ndarray) -> np.ndarray:
        down, right = gradients * self.edges
        total = -down - right
        total[1:] += down[:-1]
        total[:, 1:] += right[:, :-1]
        return total

    def laplacian(self) -> sparse.csc_matrix:
        """Over the mask's pixels, with one of each component pinned to fix its free constant."""
        edges = list_grid_edges(self.inside)
        pinned = np.zeros(len(self.component))
        pinned[np.unique(self.component, return_index=True)[1]] = 1
        return build_laplacian(edges, np.ones(len(edges[0])), pinned)

    def factorise(self) -> None:
        if self.factorisation is None and not self.fills_box:
            self.factorisation = qdldl.Solver(self.laplacian())

    def _solve_rectangle(self, vector: np.ndarray) -> np.ndarray:
        """Exact if the mask fills its box, whose Laplacian the cosine transform diagonalises."""
        height, width = self.inside.shape
        spectrum = fft.dctn(vector.reshape(height, width), s=self.eigenvalues.shape, workers=-1)
        spectrum /= self.eigenvalues
        return (
            fft.idctn(spectrum, overwrite_x=True, workers=-1)[:height, :width] * self.weight
        ).ravel()

    def _apply_laplacian(self, vector: np.ndarray) -> np.ndarray:
        plane = vector.reshape(self.inside.shape)
        return (self.degree * plane - _sum_neighbours(plane) * self.weight).ravel()

    def _solve(self, divergence: np.ndarray) -> np.ndarray:
        if self.factorisation is None:
            system, preconditioner = (
                LinearOperator((divergence.size,) * 2, function, dtype=np.float32)
                for function in (self._apply_laplacian, self._solve_rectangle)
            )
            values, has_not_converged = cg(
                system, divergence.ravel(), rtol=TOLERANCE, maxiter=MAX_ITERATIONS, M=preconditioner
            )
            if not has_not_converged:
                return values[self.inside.ravel()]
            self.factorise()  # the rectangle is a poor preconditioner for this mask
        assert self.factorisation is not None
        return self.factorisation.solve(divergence[self.inside].astype(float))

    def integrate(self, gradients: np.ndarray) -> np.ndarray:
        """Return the least-squares values at the mask's pixels. Each component has mean zero."""
        if self.fills_box:
            return self._solve_rectangle(self.divergence(gradients))
        values = self._solve(self.divergence(gradients))
        means = np.bincount(self.component, values) / np.bincount(self.component)
        return (values - means[self.component]).astype(np.float32)
