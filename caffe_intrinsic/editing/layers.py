"""The layers that an edit changes, and how an edit is confined to a region."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from ..images.colour import replicate_channels
from ..images.row_blocks import map_row_blocks

Box = tuple[slice, slice]

DIVISION_EPSILON = 1e-30
SAMPLE_COUNT = 20_000  # of the pixels from which an edit takes its statistics


class Radiance(NamedTuple):
    """Layers in the units of the image, in which they can be blended linearly."""

    image: np.ndarray
    shading: np.ndarray
    highlights: np.ndarray | None


class Layers(NamedTuple):
    """(H, W, 3) float32 arrays. No edit modifies them in place."""

    albedo: np.ndarray
    shading: np.ndarray
    specular: np.ndarray | None  # highlights ÷ shading, which follows any edit of the shading

    def crop(self, box: Box) -> "Layers":
        return Layers._make(None if layer is None else layer[box] for layer in self)

    def get_radiance(self, box: Box) -> Radiance:
        albedo = self.albedo[box]
        shading = self.shading[box]
        highlights = None
        if self.specular is not None:
            highlights = np.minimum(self.specular[box], albedo) * shading
        return Radiance(albedo * shading, shading, highlights)


def get_whole_box(array: np.ndarray) -> Box:
    return np.s_[0 : array.shape[0], 0 : array.shape[1]]


def compute_bounding_box(weights: np.ndarray) -> Box:
    left, top, width, height = cv2.boundingRect((weights > 0).view(np.uint8))
    return np.s_[top : top + height, left : left + width]


def offset_box(box: Box, outer: Box) -> Box:
    """Return `box` relative to the top left corner of `outer`."""
    rows, columns = (
        slice(inner.start - origin.start, inner.stop - origin.start, inner.step)
        for inner, origin in zip(box, outer, strict=True)
    )
    return rows, columns


def make_sample_grid(box: Box) -> Box:
    """Return strided slices that take about SAMPLE_COUNT pixels of `box`."""
    rows, columns = box
    area = (rows.stop - rows.start) * (columns.stop - columns.start)
    step = max(1, round((area / SAMPLE_COUNT) ** 0.5))
    return np.s_[rows.start : rows.stop : step, columns.start : columns.stop : step]


def normalise_colours(colours: np.ndarray) -> np.ndarray:
    """Divide each colour by its mean. Black becomes white."""
    colours = colours + DIVISION_EPSILON
    return colours / colours.mean(-1, keepdims=True)


def compute_white_level(layers: Layers) -> float:
    """Return the value at which the image clips: 1, or more if it has a high dynamic range."""
    grid = make_sample_grid(get_whole_box(layers.albedo))
    return max(1.0, float(np.quantile(layers.albedo[grid] * layers.shading[grid], 0.99)))


def apply_in_region(
    layers: Layers, weights: np.ndarray | None, edit: Callable[[Radiance, Box], Radiance]
) -> Layers:
    """Blend the result of `edit` into copies of `layers`. Pixels of weight 0 keep their values.

    Parameters
    ----------
    weights : (H, W) float32 or None
        The region, in 0..1; None is the whole image.
    edit : function
        Called with each block of rows, cropped to the region, and that block's slices.
    """
    result = Layers._make(None if layer is None else layer.copy() for layer in layers)

    def edit_block(rows: slice) -> None:
        box = (
            get_whole_box(layers.albedo[rows])
            if weights is None
            else compute_bounding_box(weights[rows])
        )
        box = slice(rows.start + box[0].start, rows.start + box[0].stop), box[1]
        if not layers.albedo[box].size:
            return
        before = layers.get_radiance(box)
        after = edit(before, box)
        is_changed = None
        if weights is not None:
            weight = replicate_channels(weights[box])
            after = Radiance._make(
                None if new is None else old + weight * (new - old)
                for old, new in zip(before, after, strict=True)
            )
            is_changed = (weights[box] > 0).view(np.uint8)
        shading = np.maximum(after.shading, after.image) + np.float32(DIVISION_EPSILON)
        specular = None if after.highlights is None else after.highlights / shading
        for layer, values in zip(result, (after.image / shading, shading, specular), strict=True):
            if layer is not None:
                cv2.copyTo(values, is_changed, layer[box])

    map_row_blocks(edit_block, layers.albedo)
    return result
