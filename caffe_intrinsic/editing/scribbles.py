"""User scribbles: rasterised from polylines, and read as one label for each material."""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from ..errors import IntrinsicError, prefix_errors
from ..images.read import ImageSource, check_image_size, read_image, read_mask

MAX_COLOUR_COUNT = 32
KEEP_LABEL = 255  # of strokes on things that belong in the albedo
MAX_SAME_COLOUR_DISTANCE = 12  # 8-bit levels


@dataclass(frozen=True)
class Stroke:
    colour: tuple[int, int, int]
    width: float
    points: tuple[tuple[float, float], ...]


def rasterise_strokes(
    strokes: Iterable[Stroke], size: tuple[int, ...], scale: float = 1
) -> np.ndarray:
    """Return an (H, W, 4) uint8 image of `size`, with coordinates and widths times `scale`."""
    marks = np.zeros((*size[:2], 4), np.uint8)
    longest_side = max(size)
    for stroke in strokes:
        # The first point is repeated, so that a single point leaves a dot.
        line = np.reshape(stroke.points[:1] + stroke.points, (-1, 2)) * scale
        line = line.clip(-longest_side, 2 * longest_side)
        width = np.clip(stroke.width * scale, 1, 1000)
        cv2.polylines(marks, [line.astype(np.int32)], False, (*stroke.colour, 255), round(width))
    return marks


def read_scribble_labels(
    marks: ImageSource | None, size: tuple[int, ...], keep: ImageSource | None = None
) -> np.ndarray:
    """Return (H, W) uint8 labels: one from 1 up for each colour of `marks`, KEEP_LABEL, or 0."""
    labels = np.zeros(size[:2], np.uint8) if marks is None else _read_colour_labels(marks, size)
    if keep is not None:
        labels[read_mask(keep, size) > 0.5] = KEEP_LABEL
    return labels


def _read_colour_labels(source: ImageSource, size: tuple[int, ...]) -> np.ndarray:
    image = read_image(source, linear=True)
    labels = np.zeros(size[:2], np.uint8)
    with prefix_errors(source):
        check_image_size("image of marks", image.pixels, size)
        if image.alpha is None:
            raise IntrinsicError("marks must be strokes on a transparent background")
        is_stroke = image.alpha > image.alpha.max() / 2
        codes = (image.pixels[is_stroke].clip(0, 1) * 255 + 0.5).astype(np.int32)
        _, first_indices, colour_indices, counts = np.unique(
            codes @ [1, 256, 65536], return_index=True, return_inverse=True, return_counts=True
        )
        colours = codes[first_indices]
        colour_labels = np.zeros(len(first_indices), np.uint8)
        # The most frequent colours come first, so only blends of crossing strokes stay unlabelled.
        for label in range(1, min(MAX_COLOUR_COUNT, len(colours)) + 1):
            distances = np.abs(colours - colours[np.argmax(counts * (colour_labels == 0))]).max(1)
            colour_labels[(distances <= MAX_SAME_COLOUR_DISTANCE) & (colour_labels == 0)] = label
        if counts[colour_labels == 0].sum() > 0.1 * counts.sum():
            raise IntrinsicError(f"marks may have at most {MAX_COLOUR_COUNT} colours")
    labels[is_stroke] = colour_labels[colour_indices]
    return labels
