"""Find each image's mask in a directory, by the names that photogrammetry programs use."""

import os
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from ..errors import IntrinsicError

MASK_NAME_TEMPLATES = (
    "{name}.png",  # COLMAP
    "{name}.mask.png",  # RealityScan
    "{stem}_mask.png",  # Metashape
    "{stem}.png",  # Meshroom
    "{stem}.exr",
    "{name}",
)


class MaskDirectory:
    """The masks in `directory` for `files`, which maps each image to its relative subdirectory.

    A mask is in the image's subdirectory of `directory` or, if no other subdirectory has an image
    with that stem, in `directory` itself.

    Attributes
    ----------
    paths : dict
        The mask of each image that has one.
    images : dict
        `files` without the masks, which may be in the same directory as the images.
    """

    def __init__(self, directory: Path, files: Mapping[Path, Path]) -> None:
        self._directory = directory
        self._files = files
        locations = {(file.stem, subdirectory) for file, subdirectory in files.items()}
        self._subdirectory_counts = Counter(stem for stem, _ in locations)
        self.paths = {file: mask for file in files if (mask := self._find_mask(file))}
        real_paths = set(map(os.path.realpath, self.paths.values()))
        self.images = {
            file: subdirectory
            for file, subdirectory in files.items()
            if os.path.realpath(file) not in real_paths
        }

    def _find_mask(self, file: Path) -> Path | None:
        directories = [self._directory / self._files[file]]
        if self._subdirectory_counts[file.stem] == 1:
            directories.append(self._directory)
        for directory in directories:
            for template in MASK_NAME_TEMPLATES:
                path = directory / template.format(name=file.name, stem=file.stem)
                if os.path.isfile(path) and os.path.realpath(path) != os.path.realpath(file):
                    return path
        return None

    def get_mask_path(self, file: Path) -> Path:
        """Return the mask of `file`, or raise if it has none."""
        if file not in self.paths:
            raise IntrinsicError(
                f"{file}: {self._directory / self._files[file]} has no mask for it, "
                f"such as {file.name}.png, {file.stem}_mask.png or {file.stem}.png"
            )
        return self.paths[file]
