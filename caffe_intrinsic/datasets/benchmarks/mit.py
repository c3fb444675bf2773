"""MIT Intrinsic Images (Grosse et al., ICCV 2009). Its files are linear, though untagged."""

import tarfile
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np

from ...errors import IntrinsicError
from ...images.read import read_image, read_mask
from ...system.download import download_file
from ...system.files import get_cache_directory, open_atomic_path, remove_stale_temporary_files
from .benchmark import (
    Benchmark,
    BenchmarkImage,
    BenchmarkScene,
    GroundTruthType,
    View,
    find_shallowest_directories,
    make_view_from_albedo,
    read_matching_image,
)

LAYOUT = "MIT (<object>/reflectance.png)"
MIT_URL = "http://people.csail.mit.edu/rgrosse/intrinsic/intrinsic-data.tar.gz"
# Barron and Malik's split. Models and settings are chosen on this half alone.
VALIDATION_OBJECTS = "apple box cup1 dinosaur frog1 panther paper1 phone squirrel teabag2".split()
LMSE_EXCLUDED_OBJECTS = ("apple", "pear", "phone", "potato")


@dataclass
class SpecularImage(BenchmarkImage):
    highlights: np.ndarray


def _open_scene(directory: Path) -> BenchmarkScene:
    diffuse_path = directory / "diffuse.png"
    original_path = directory / "original.png"

    @cache
    def read_ground_truth() -> tuple[np.ndarray, np.ndarray]:
        albedo = read_image(directory / "reflectance.png", linear=True).pixels
        return albedo, read_mask(directory / "mask.png", albedo.shape) > 0

    def read_view(path: Path) -> BenchmarkImage:
        albedo, mask = read_ground_truth()
        image = read_matching_image(path, albedo, linear=True)
        if path == diffuse_path:
            shading = read_matching_image(directory / "shading.png", albedo, linear=True)
            return View(path, image, albedo, shading, mask, mask=mask)
        if path == original_path:  # at diffuse.png's exposure: their difference is specular.png
            return SpecularImage(
                path, image, image - read_matching_image(diffuse_path, albedo, True), mask=mask
            )
        return make_view_from_albedo(path, image, albedo, mask)

    image_paths = {
        GroundTruthType.MIT_LIGHTS: [directory / f"light{k:02d}.png" for k in range(1, 11)],
        GroundTruthType.MIT_DIFFUSE: []
        if directory.name in LMSE_EXCLUDED_OBJECTS
        else [diffuse_path],
        GroundTruthType.SPECULAR: [original_path] if original_path.exists() else [],
    }
    return BenchmarkScene(image_paths, read_view)


def find_benchmark(root: Path) -> Benchmark | None:
    directories = find_shallowest_directories(
        root, 3, lambda directory: (directory / "reflectance.png").exists()
    )
    if not directories:
        return None
    splits: dict[str, list[str]] = {"choosing half": [], "reporting half": []}
    for name in (directory.name for directory in directories):
        splits["choosing half" if name in VALIDATION_OBJECTS else "reporting half"].append(name)
    return Benchmark(
        "MIT",
        {directory.name: partial(_open_scene, directory) for directory in directories},
        {split: names for split, names in splits.items() if names},
    )


def get_mit_cache_directory() -> Path:
    return get_cache_directory() / "mit"


def _filter_png_files(member: tarfile.TarInfo, directory: str) -> tarfile.TarInfo | None:
    """Apply tarfile's "data" filter to regular PNG files. Skip any other or rejected member."""
    if not member.isfile() or not member.name.endswith(".png"):
        return None
    try:
        return tarfile.data_filter(member, directory)
    except tarfile.FilterError:
        return None


def download_mit(url: str = MIT_URL) -> Path:
    """Download and extract the MIT dataset into the cache. Its authors publish no checksum."""
    remove_stale_temporary_files(get_cache_directory())
    with open_atomic_path(get_mit_cache_directory()) as temporary_path:
        temporary_path.mkdir()
        download_file(url, temporary_path / "archive")
        try:
            with tarfile.open(temporary_path / "archive") as archive:
                archive.extractall(temporary_path, filter=_filter_png_files)
        except (tarfile.TarError, EOFError) as error:
            raise IntrinsicError(
                f"{url} is not a sound archive: {error}".partition("\n")[0]
            ) from None
        (temporary_path / "archive").unlink()
        if not find_benchmark(temporary_path):
            raise IntrinsicError(f"{url} does not contain the MIT dataset")
    return get_mit_cache_directory()
