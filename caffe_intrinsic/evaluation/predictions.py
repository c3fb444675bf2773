"""Another tool's results, read from a directory with the same structure as the dataset."""

import os
from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from pathlib import Path

import numpy as np

from ..datasets.benchmarks.benchmark import BenchmarkImage, GroundTruthType, list_images
from ..errors import IntrinsicError
from ..images.read import read_image
from ..images.resize import resize_image
from .baselines import Layers

MAX_ASPECT_RATIO_CHANGE = 1.2  # allows for rounding of each side, but not for rotation
MIN_ALBEDO = 1e-4
LAYER_SUFFIXES = ("albedo", "shading", "highlights")


class Predictions:
    """Reads each image's `<stem>_albedo.*`, and any `<stem>_shading.*` and `<stem>_highlights.*`.

    The images of one ground-truth type must be all present or all absent, so that means compare.
    """

    def __init__(
        self, directory: Path, image_paths: Mapping[GroundTruthType, list[Path]], linear: bool
    ) -> None:
        self.directory = directory
        self.linear = linear
        self._get_files_by_stem = cache(self._list_files_by_stem)
        all_paths = [path for paths in image_paths.values() for path in paths]
        # The directory may correspond to any common ancestor of the images.
        common_parent = Path(os.path.commonpath([path.parent for path in all_paths]))
        self.base = max(
            [common_parent, *common_parent.parents],
            key=lambda base: sum(bool(self._find_file(path, "albedo", base)) for path in all_paths),
        )
        missing = {
            truth_type: [path for path in paths if not self._find_file(path, "albedo", self.base)]
            for truth_type, paths in image_paths.items()
        }
        self.truth_types = {
            truth_type
            for truth_type in image_paths
            if missing[truth_type] != image_paths[truth_type]
        }
        missing_paths = [
            path for truth_type in self.truth_types or image_paths for path in missing[truth_type]
        ]
        if missing_paths:
            first = self._get_stem(missing_paths[0], "albedo", self.base)
            others = f", as are {len(missing_paths) - 1} more" if missing_paths[1:] else ""
            raise IntrinsicError(f"the prediction {first}.* is missing{others}")

    @staticmethod
    def _list_files_by_stem(directory: Path) -> dict[str, list[Path]]:
        by_stem = defaultdict(list)
        for path in list_images(directory) if directory.is_dir() else ():
            by_stem[path.stem].append(path)
        return by_stem

    def _get_stem(self, image_path: Path, layer: str, base: Path) -> Path:
        return self.directory / image_path.parent.relative_to(base) / f"{image_path.stem}_{layer}"

    def _find_file(self, image_path: Path, layer: str, base: Path) -> Path | None:
        stem = self._get_stem(image_path, layer, base)
        matches = self._get_files_by_stem(stem.parent).get(stem.name, [])
        if len(matches) > 1:
            raise IntrinsicError(f"there are both {matches[0]} and {matches[1].name}; keep one")
        return matches[0] if matches else None

    def _read_layer(self, sample: BenchmarkImage, layer: str) -> np.ndarray | None:
        if (path := self._find_file(sample.path, layer, self.base)) is None:
            return None
        pixels = read_image(path, self.linear).pixels
        height, width = sample.image.shape[:2]
        if (
            not 1 / MAX_ASPECT_RATIO_CHANGE
            < pixels.shape[1] / pixels.shape[0] * height / width
            < MAX_ASPECT_RATIO_CHANGE
        ):
            raise IntrinsicError(
                f"{path} is {pixels.shape[1]}×{pixels.shape[0]}, not the shape of {sample.path}"
            )
        return resize_image(pixels, height, width)

    def __call__(self, sample: BenchmarkImage) -> Layers:
        albedo, shading, highlights = (self._read_layer(sample, layer) for layer in LAYER_SUFFIXES)
        assert albedo is not None
        if shading is None:
            shading = sample.image / albedo.clip(MIN_ALBEDO)
        return Layers(albedo, shading, highlights)
