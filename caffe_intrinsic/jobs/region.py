"""The region of an edit, and its weights at any resolution."""

from dataclasses import dataclass, replace
from functools import partial, reduce
from pathlib import Path

import numpy as np

from ..editing.selection import DEFAULT_TOLERANCE
from ..images.read import read_mask
from ..images.resize import resize_image
from .step_cache import CacheLookup
from .stroke_files import Point, apply_region_strokes, read_region_strokes
from .working_decomposition import Box, ImageView, WorkingDecomposition


@dataclass(frozen=True)
class Region:
    """The intersection of a mask, an object and a material, corrected by `strokes`.

    Each is optional; with none, the region is the whole image. Fields are named as `compose`'s
    options are.
    """

    region: Path | None = None
    select_object: tuple[Point, ...] = ()
    exclude_object: tuple[Point, ...] = ()
    object_box: Box | None = None
    select: tuple[Point, ...] = ()
    exclude: tuple[Point, ...] = ()
    tolerance: float = DEFAULT_TOLERANCE
    connected: bool = False
    strokes: Path | None = None

    @property
    def has_object(self) -> bool:
        return bool(self.select_object or self.object_box)

    @property
    def is_whole_image(self) -> bool:
        return not (self.region or self.has_object or self.select or self.strokes)


@dataclass(frozen=True)
class RegionRenderer:
    """Renders regions at the size of `view`, from the selections of `working`."""

    working: WorkingDecomposition
    view: ImageView
    get_or_compute: CacheLookup

    def _read_mask(self, path: Path) -> np.ndarray:
        return resize_image(read_mask(path, self.working.full_size), *self.view.size)

    def _compute_intersection(self, region: Region) -> np.ndarray:
        selections = []
        if region.has_object:
            selections.append(
                self.working.find_object(
                    region.select_object, region.object_box, region.exclude_object
                )
            )
        if region.select:
            selections.append(
                self.working.find_material(
                    region.select, region.tolerance, region.connected, region.exclude
                )
            )
        factors = [selection.upsample(self.view.pixels) for selection in selections]
        if region.region:
            read = partial(self._read_mask, region.region)
            factors.append(self.get_or_compute((self.view, region.region), read))
        return reduce(np.multiply, factors) if factors else np.zeros(self.view.size, np.float32)

    def _compute_masked_weights(self, region: Region) -> np.ndarray:
        if region.strokes:
            weights = apply_region_strokes(
                self._get_weights(replace(region, strokes=None)),
                read_region_strokes(region.strokes),
                self.working.get_scale(self.view),
            )
        else:
            weights = self._compute_intersection(region)
        return weights if self.view.mask is None else weights * self.view.mask

    def _get_weights(self, region: Region) -> np.ndarray:
        compute = partial(self._compute_masked_weights, region)
        return self.get_or_compute((self.working, self.view, region), compute)

    def compute_weights(self, region: Region) -> np.ndarray | None:
        """Return (H, W) weights in [0, 1], or None for the whole image."""
        return None if region.is_whole_image else self._get_weights(region)
