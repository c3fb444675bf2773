"""One decomposition of a photo at a fixed resolution, from which every view of it is rendered.

The editing page's previews, its export and `compose` share this resolution, so that they share
their selections and scribble corrections.
"""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from ..decomposition.lazy_layers import upsample_estimate
from ..decomposition.result import Decomposition, build_decomposition, wrap_layers
from ..editing.matting import Selection
from ..editing.scribbles import rasterise_strokes
from ..errors import IntrinsicError
from ..images.resize import resize_image
from ..methods.downsampling import DownsampledImage
from ..methods.method import fit_to_pixel_count
from .step_cache import create_cache
from .stroke_files import Point, read_scribbles

WORKING_PIXEL_COUNT = 700_000
MAX_CACHED_SELECTION_COUNT = 64

Box = tuple[float, float, float, float]  # left, top, right, bottom


@dataclass(frozen=True, eq=False)
class ImageView:
    """An image at one resolution."""

    pixels: np.ndarray  # (H, W, 3) float32
    mask: np.ndarray | None  # (H, W) bool: the pixels to decompose

    @property
    def size(self) -> tuple[int, int]:
        return self.pixels.shape[0], self.pixels.shape[1]

    def downsample(self, pixel_count: int = WORKING_PIXEL_COUNT) -> "ImageView":
        """Return at most about `pixel_count` pixels, each averaged inside the mask."""
        size = fit_to_pixel_count(*self.size, pixel_count)
        if size == self.size:
            return self
        downsampled = DownsampledImage(self.pixels, self.mask, lambda *_: size, crop=False)
        return ImageView(downsampled.pixels, downsampled.mask)


class _ResizedSource(DownsampledImage):
    """`original`, which was made from an image of `original_size`, as if made from `view`."""

    def __init__(
        self, original: DownsampledImage, original_size: tuple[int, int], view: ImageView
    ) -> None:
        vars(self).update(vars(original))
        bounds = []
        for bound, old_side, new_side in zip(original.box, original_size, view.size, strict=True):
            start, stop, _ = bound.indices(old_side)
            start = min(round(start * new_side / old_side), new_side - 1)
            bounds.append(slice(start, max(round(stop * new_side / old_side), start + 1)))
        self.box = bounds[0], bounds[1]
        self._cropped_mask = None if view.mask is None else view.mask[self.box]


class WorkingDecomposition:
    """A full-size `decomposition` at the size of `view`, which has the working resolution.

    It keeps no full-size array of a larger image. Coordinates are pixels of the full-size image.

    Attributes
    ----------
    full_size : (height, width)
    view : ImageView
    decomposition : Decomposition
        Of `view`.
    object_source : Decomposition
        Finds the objects. It depends on the image alone, so decompositions of one image may share
        it, and with it the segmentation model's embedding.
    """

    def __init__(self, decomposition: Decomposition, view: ImageView) -> None:
        self.full_size = decomposition.albedo.shape[0], decomposition.albedo.shape[1]
        self.view = view
        self._source = decomposition.estimate.image if decomposition.estimate else None
        self._selection_cache = create_cache(MAX_CACHED_SELECTION_COUNT)
        self.decomposition = self.resample(decomposition, self.view)
        self.object_source = Decomposition(
            self.view.pixels, np.ones_like(self.view.pixels), self.view.mask
        )

    def get_scale(self, view: ImageView) -> np.ndarray:
        """Return the (x, y) ratio of the size of `view` to the full size."""
        return np.divide(view.size, self.full_size)[::-1]

    def resample(self, decomposition: Decomposition, view: ImageView) -> Decomposition:
        """Return `decomposition`, which is of the same image at any size, at the size of `view`."""
        if decomposition.albedo.shape[:2] == view.size:
            return decomposition
        estimate = decomposition.estimate
        if estimate and self._source:
            estimate = replace(estimate, image=_ResizedSource(self._source, self.full_size, view))
            layers = upsample_estimate(view.pixels, view.mask, estimate, is_own=False)
            result = wrap_layers(layers, view.mask)
        else:
            shading = resize_image(decomposition.shading, *view.size)
            result = build_decomposition(view.pixels, shading, view.mask)
        return replace(result, tileable=decomposition.tileable)

    def apply_stroke_files(
        self, decomposition: Decomposition, marks: Path | None, keep: Path | None
    ) -> Decomposition:
        """Call `decomposition.with_marks` with JSON strokes, rasterised at its size."""
        size = decomposition.albedo.shape
        scale = size[1] / self.full_size[1]
        marks_image, keep_image = (
            path and rasterise_strokes(read_scribbles(path), size, scale) for path in (marks, keep)
        )
        return decomposition.with_marks(marks_image, keep_image)

    def _scale_points(self, points: tuple[Point, ...]) -> list[Point]:
        height, width = self.full_size
        scale_x, scale_y = self.get_scale(self.view).tolist()
        for x, y in points:  # integers are the centres of pixels
            if not (-0.5 <= x < width - 0.5 and -0.5 <= y < height - 0.5):
                raise IntrinsicError(f"{x:g},{y:g} is outside the {width}×{height} image")
        return [((x + 0.5) * scale_x - 0.5, (y + 0.5) * scale_y - 0.5) for x, y in points]

    def find_material(
        self,
        points: tuple[Point, ...],
        tolerance: float,
        connected: bool,
        exclude: tuple[Point, ...],
    ) -> Selection:
        find = partial(
            self.decomposition.find_material,
            self._scale_points(points),
            tolerance,
            connected,
            exclude=self._scale_points(exclude),
        )
        return self._selection_cache(("material", points, tolerance, connected, exclude), find)

    def find_object(
        self, points: tuple[Point, ...], box: Box | None, exclude: tuple[Point, ...]
    ) -> Selection:
        scaled_box = box and tuple((np.tile(self.get_scale(self.view), 2) * box).tolist())
        find = partial(
            self.object_source.find_object,
            self._scale_points(points),
            scaled_box,
            self._scale_points(exclude),
        )
        return self._selection_cache(("object", points, box, exclude), find)
