"""The fixed-resolution grid on which selections are computed, and the points that prompt them."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ..errors import IntrinsicError
from ..methods.downsampling import DownsampledImage
from ..methods.method import fit_to_pixel_count
from .matting import Selection

Points = Sequence[float] | Sequence[Sequence[float]] | np.ndarray


def parse_points(points: Points, name: str) -> np.ndarray:
    """Return (N, 2) coordinates from one (x, y) or several."""
    try:
        pairs = np.array(points, float, ndmin=2)
        if (pairs.shape[1:] == (2,) or not pairs.size) and np.isfinite(pairs).all():
            return pairs.reshape(-1, 2)
    except (TypeError, ValueError):
        pass
    raise IntrinsicError(f"{name} must be (x, y) in pixels, or a list of those")


class SelectionGrid:
    """About `cell_count` cells over an (H, W, 3) `image`, or over the bounding box of `mask`."""

    def __init__(self, image: np.ndarray, mask: np.ndarray | None, cell_count: int) -> None:
        if mask is not None and not mask.any():
            raise IntrinsicError("the image is fully transparent, so nothing can be selected")
        self.image = DownsampledImage(image, mask, partial(fit_to_pixel_count, pixels=cell_count))
        self._mask = mask
        self._height, self._width = image.shape[:2]
        rows = range(self._height)[self.image.box[0]]
        columns = range(self._width)[self.image.box[1]]
        self._corners = np.array([[columns.start, rows.start], [columns.stop, rows.stop]])

    def normalise_points(self, points: np.ndarray) -> np.ndarray:
        """Return (N, 2) `points` as fractions of the grid. Whole numbers are pixel centres."""
        top_left, bottom_right = self._corners
        return (points + 0.5 - top_left) / (bottom_right - top_left)

    def locate_points(self, points: Points, name: str, required: bool = False) -> np.ndarray:
        """Return the normalised (N, 2) positions of those `points` that are inside the mask.

        With `required`, at least one must be.
        """
        pairs = parse_points(points, name)
        for x, y in pairs:
            if not (-0.5 <= x < self._width - 0.5 and -0.5 <= y < self._height - 0.5):
                raise IntrinsicError(
                    f"{x:g},{y:g} is outside the {self._width}×{self._height} image"
                )
        if required and not len(pairs):
            raise IntrinsicError(f"{name} must have at least one pixel")
        if self._mask is None:
            return self.normalise_points(pairs)
        columns, rows = (pairs + 0.5).astype(int).T
        is_inside = self._mask[rows, columns]
        if required and not is_inside.any():
            raise IntrinsicError(f"{pairs[0, 0]:g},{pairs[0, 1]:g} is outside the mask")
        return self.normalise_points(pairs[is_inside])

    def find_cells(self, positions: np.ndarray) -> list[tuple[int, int]]:
        """Return the (row, column) of each normalised position."""
        row_count, column_count = self.image.size
        return [(int(y * row_count), int(x * column_count)) for x, y in positions]

    def make_selection(self, weights: np.ndarray) -> Selection:
        left, top, right, bottom = (self._corners / (self._width, self._height)).ravel().tolist()
        return Selection(weights, (left, top, right, bottom))
