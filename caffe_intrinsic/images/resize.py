"""Resizes linear images."""

import math
from collections.abc import Callable

import cv2
import numpy as np

from .row_blocks import map_row_blocks


def resize_image(image: np.ndarray, height: int, width: int) -> np.ndarray:
    """Downsample by area averaging, or upsample by bilinear interpolation."""
    if image.shape[:2] == (height, width):
        return image
    is_downsampling = height * width < image.shape[0] * image.shape[1]
    interpolation = cv2.INTER_AREA if is_downsampling else cv2.INTER_LINEAR
    return cv2.resize(image, (width, height), interpolation=interpolation)


class RowInterpolator:
    """Upsamples a float32 `layer` bilinearly to `size`, one block of rows at a time."""

    def __init__(self, layer: np.ndarray, size: tuple[int, ...]) -> None:
        self._layer = layer
        self._height, self._width = size[:2]

    def __getitem__(self, rows: slice) -> np.ndarray:
        """Return `rows` as a new array."""
        top, bottom, _ = rows.indices(self._height)
        scale_x = self._layer.shape[1] / self._width
        scale_y = self._layer.shape[0] / self._height
        to_source = np.array(
            [[scale_x, 0, 0.5 * scale_x - 0.5], [0, scale_y, (top + 0.5) * scale_y - 0.5]]
        )
        return cv2.warpAffine(
            self._layer,
            to_source,
            (self._width, bottom - top),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )


def downsample_rows(
    get_rows: Callable[[slice], np.ndarray], source_size: tuple[int, ...], size: tuple[int, int]
) -> np.ndarray:
    """Downsample by area averaging a float32 RGB image that `get_rows` gives in blocks.

    The image need never be in memory as a whole. Averaging the rows first is also twice as fast as
    OpenCV's general case.
    """
    source_height, source_width = source_size[:2]
    height, width = size
    scale = source_height / height
    edges = np.arange(height + 1) * source_height / height
    starts = edges[:-1].astype(int)
    row_edges = starts[:, None] + np.arange(math.ceil(scale) + 2)
    overlaps = np.diff(row_edges.clip(edges[:-1, None], edges[1:, None]))
    weights = (overlaps / scale).astype(np.float32)
    stops = np.ceil(edges[1:]).astype(int)
    downsampled = np.empty((height, width, 3), np.float32)

    def downsample_block(rows: slice) -> None:
        top = starts[rows][0]
        block = get_rows(slice(top, stops[rows][-1]))
        block = block.reshape(len(block), -1)
        averaged = np.empty((len(starts[rows]), source_width * 3), np.float32)
        spans = zip((starts[rows] - top).tolist(), (stops[rows] - top).tolist(), strict=True)
        for (start, stop), row_weights, row in zip(spans, weights[rows], averaged, strict=True):
            # Not a matrix product, as the threads of BLAS would compete with ours.
            np.einsum("i,ij->j", row_weights[: stop - start], block[start:stop], out=row)
        downsampled[rows] = resize_image(
            averaged.reshape(-1, source_width, 3), len(averaged), width
        )

    map_row_blocks(downsample_block, downsampled, round(source_width * scale))
    return downsampled


def limit_image_size(image: np.ndarray, max_side_length: int) -> np.ndarray:
    factor = min(1, max_side_length / max(image.shape[:2]))
    return resize_image(image, *(max(1, round(side * factor)) for side in image.shape[:2]))
