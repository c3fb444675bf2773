"""The data model and file helpers that all benchmark readers share."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from pathlib import Path

import cv2
import numpy as np

from ...errors import IntrinsicError, prefix_errors
from ...images.file_types import IMAGE_SUFFIXES
from ...images.read import check_image_size, read_image
from ...images.resize import limit_image_size

MIN_TRUE_ALBEDO = 0.004  # below this, image ÷ albedo is noise
MAX_PHOTO_SIDE = 640  # the metrics on photos have fixed blur radii, so they need one scale
_AUXILIARY_STEM_PATTERN = re.compile(
    r"(^|_)(albedo|shading|highlights|compare|mask|depth|normals?)$"
)


class GroundTruthType(Enum):
    """The annotation of a group of images, which determines their metrics."""

    SHADOW_PAIR = auto()  # one view with a cast shadow, and then without
    RELIT = auto()  # one view under several lights
    JUDGEMENTS = auto()  # which of two points people found darker
    LAYERS = auto()  # albedo and shading
    MIT_LIGHTS = auto()  # the same, for the paper's RMSE
    MIT_DIFFUSE = auto()  # the same, for the LMSE of Grosse et al.
    SPECULAR = auto()  # the highlights


@dataclass
class BenchmarkImage:
    """The input of a decomposition method."""

    path: Path
    image: np.ndarray
    mask: np.ndarray | None = field(default=None, kw_only=True)
    geometry: dict[str, np.ndarray] = field(default_factory=dict, kw_only=True)


@dataclass
class View(BenchmarkImage):
    """An image with its ground-truth layers."""

    albedo: np.ndarray
    shading: np.ndarray
    valid: np.ndarray  # (H, W) bool, the pixels that are scored


@dataclass
class BenchmarkScene:
    """An object or a scene. Its images are read on demand, to bound memory use."""

    image_paths: dict[GroundTruthType, list[Path]]
    read: Callable[[Path], BenchmarkImage]

    @property
    def views(self) -> list[BenchmarkImage]:
        return [self.read(path) for paths in self.image_paths.values() for path in paths]


@dataclass
class Benchmark:
    kind: str
    scenes: dict[str, Callable[[], BenchmarkScene]]
    groups: dict[str, list[str]] = field(default_factory=dict)
    default_group: str = "all"  # the group that is scored unless another is asked for
    has_geometry: bool = False

    def select_subset(self, prefix: str) -> "Benchmark":
        """Return only the group whose name, or its first word, is `prefix`."""
        if prefix == "all":
            return replace(self, default_group="all")
        for group, names in self.groups.items():
            if prefix in (group, group.split()[0]):
                scenes = {name: self.scenes[name] for name in names}
                return replace(self, scenes=scenes, groups={group: names}, default_group=group)
        known_prefixes = ", ".join(["all", *(group.split()[0] for group in self.groups)])
        raise IntrinsicError(f"this {self.kind} set has no part '{prefix}', only: {known_prefixes}")


def filter_hidden_paths(paths: Iterable[Path]) -> list[Path]:
    """Return `paths` sorted, without dotfiles and `__MACOSX`."""
    return sorted(path for path in paths if not path.name.startswith((".", "__MACOSX")))


def iter_directory_levels(root: Path, max_depth: int) -> Iterator[list[Path]]:
    """Yield the directories at each depth from 0 (`root`) to `max_depth`."""
    directories = [root]
    yield directories
    for _ in range(max_depth):
        directories = filter_hidden_paths(
            path for directory in directories for path in directory.glob("*/")
        )
        yield directories


def find_shallowest_directories(
    root: Path, max_depth: int, predicate: Callable[[Path], object]
) -> list[Path]:
    """Return the directories that satisfy `predicate` at the smallest depth that has any."""
    return next(
        filter(
            None,
            (list(filter(predicate, level)) for level in iter_directory_levels(root, max_depth)),
        ),
        [],
    )


def list_images(directory: Path) -> list[Path]:
    return filter_hidden_paths(
        path for path in directory.iterdir() if path.suffix.lower() in IMAGE_SUFFIXES
    )


def list_photos(directory: Path) -> list[Path]:
    """Return the images in `directory`, except masks, geometry and decomposition outputs."""
    return [
        path
        for path in list_images(directory)
        if not _AUXILIARY_STEM_PATTERN.search(path.stem.lower())
    ]


def read_photo(path: Path) -> BenchmarkImage:
    return BenchmarkImage(path, limit_image_size(read_image(path).pixels, MAX_PHOTO_SIDE))


def read_matching_image(path: Path, reference: np.ndarray, linear: bool = False) -> np.ndarray:
    """Read an image, which must have the size of `reference`."""
    pixels = read_image(path, linear).pixels
    with prefix_errors(path):
        check_image_size("file", pixels, reference.shape)
    return pixels


def make_view_from_albedo(
    path: Path, image: np.ndarray, albedo: np.ndarray, mask: np.ndarray | None
) -> View:
    """Return a view whose ground-truth shading is `image` ÷ `albedo`."""
    valid = cv2.inRange(albedo, (MIN_TRUE_ALBEDO,) * 3, (np.inf,) * 3) > 0
    valid = valid if mask is None else valid & mask
    return View(path, image, albedo, image / albedo.clip(MIN_TRUE_ALBEDO), valid, mask=mask)
