"""Gives the views of one scene one albedo, by refining their low-resolution estimates.

The first pass estimates and stores each view. The views are then matched, and a gain field is
solved for each. The second pass decodes each view again, and upsamples its corrected estimate.
"""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np
from tqdm import tqdm

from ..images.read import LinearImage
from ..methods.method import Estimate, Method
from ..system.record_store import RecordStore
from .estimation import estimate_layers
from .gain_fields import apply_gain_field, solve_gain_fields
from .inputs import compute_valid_mask, read_geometry
from .parallel_map import map_in_order
from .tensors import Source
from .view_features import ViewFeatures, extract_features
from .view_graph import Pair, connect_views
from .view_matching import Correspondences, match_views

if TYPE_CHECKING:
    from .decomposer import Decomposer

# The pairs of a large set keep fewer samples each, which bounds the memory of the solver.
SAMPLE_BUDGET = 100_000  # divided by the view count, for each pair
MIN_SAMPLES_PER_PAIR = 48


def _convert_layer(layer: np.ndarray, factor: float, cv_depth: int) -> np.ndarray:
    return cv2.addWeighted(layer, factor, layer, 0, 0, dtype=cv_depth)  # far faster than NumPy


class _HalfLayer(NamedTuple):
    """A layer in float16, scaled to use the whole range of that type."""

    values: np.ndarray
    scale: float

    @classmethod
    def encode(cls, layer: np.ndarray) -> "_HalfLayer":
        scale = max(float(layer.max()), 1e-20) / 2**15
        return cls(_convert_layer(np.maximum(layer, 0), 1 / scale, cv2.CV_16F), scale)

    def decode(self) -> np.ndarray:
        return _convert_layer(self.values, self.scale, cv2.CV_32F)


@dataclass
class _CorrectedMethod:
    """A method for one view: its `stored` layers, or else those of `method`, with a gain field."""

    method: Method
    stored: list[_HalfLayer]
    log_gains: np.ndarray

    def __post_init__(self) -> None:
        self.name = self.method.name
        self.needs = self.method.needs
        self.has_highlights = self.method.has_highlights

    def get_inference_size(self, height: int, width: int) -> tuple[int, int]:
        return self.method.get_inference_size(height, width)

    def estimate(
        self, image: np.ndarray, mask: np.ndarray | None, geometry: Mapping[str, np.ndarray]
    ) -> Estimate:
        if self.stored and self.stored[0].values.shape == image.shape:
            estimate = Estimate(*(layer.decode() for layer in self.stored))
        else:
            estimate = self.method.estimate(image, mask, geometry)
        shading = apply_gain_field(np.maximum(estimate.shading, image), self.log_gains)
        return Estimate(shading, estimate.highlights)


class ViewSet:
    """The views of one scene, by index. Threads may add and decompose views concurrently.

    Parameters
    ----------
    temporary_directory : Path, optional
        Where the estimates are stored between the passes; by default, the system's.
    keep_highlights : bool
        Store the highlights too. Otherwise corrected views have none.

    Attributes
    ----------
    gain_fields : dict
        After `solve`, the grid of log gains of each view that overlaps another.
    """

    def __init__(
        self,
        decomposer: "Decomposer",
        temporary_directory: Path | None = None,
        keep_highlights: bool = True,
    ) -> None:
        self.gain_fields: dict[int, np.ndarray] = {}
        self._decomposer = decomposer
        self._keep_highlights = keep_highlights
        self._estimates = RecordStore[list[_HalfLayer]](temporary_directory)
        self._features = RecordStore[ViewFeatures](temporary_directory)

    def add_view(self, index: int, image: LinearImage, mask: Source | None) -> None:
        method = self._decomposer.method
        valid = compute_valid_mask(image, mask)
        geometry = read_geometry(method, image.pixels.shape)
        if valid is not None and not valid.any():
            return
        estimate = estimate_layers(method, image.pixels, valid, geometry)
        layers = estimate.shading, estimate.highlights if self._keep_highlights else None
        features = extract_features(estimate)
        if len(features.points):
            self._estimates[index] = [
                _HalfLayer.encode(layer) for layer in layers if layer is not None
            ]
            self._features[index] = features

    def solve(self) -> None:
        """Match the views that were added, and set `gain_fields`."""
        indices = self._features.list_indices()
        max_sample_count = max(MIN_SAMPLES_PER_PAIR, SAMPLE_BUDGET // max(len(indices), 1))
        matches: dict[Pair, Correspondences] = {}
        progress = tqdm(desc="match", total=0, unit="pair", disable=None)

        def match_pair(pair: Pair) -> Correspondences | None:
            first, second = (self._features[indices[position]] for position in pair)
            match = match_views(first, second)
            return match and match.subsample(max_sample_count, seed=pair)

        def match_pairs(pairs: list[Pair]) -> list[Pair]:
            progress.total = progress.n + len(pairs)
            matched_pairs = []
            for pair, match in zip(pairs, map_in_order(match_pair, pairs), strict=True):
                progress.update()
                if match:
                    matches[indices[pair[0]], indices[pair[1]]] = match
                    matched_pairs.append(pair)
            return matched_pairs

        def load_descriptors(position: int) -> np.ndarray:
            return self._features[indices[position]].descriptors

        with progress:
            connect_views(len(indices), load_descriptors, match_pairs)
        self.gain_fields = solve_gain_fields(matches)

    def get_decomposer(self, index: int) -> "Decomposer":
        """Return a decomposer for the image and mask of view `index` alone."""
        if index not in self.gain_fields:
            return self._decomposer
        is_stored = index in self._estimates
        stored = self._estimates[index] if is_stored else []
        decomposer = copy.copy(self._decomposer)
        decomposer.method = _CorrectedMethod(decomposer.method, stored, self.gain_fields[index])
        return decomposer
