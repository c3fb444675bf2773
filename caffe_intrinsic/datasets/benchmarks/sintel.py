"""MPI-Sintel (Butler et al., ECCV 2012): its clean pass, wherever an albedo pass lies beside it."""

from functools import partial
from pathlib import Path

from ...errors import IntrinsicError
from ...images.read import read_image
from .benchmark import (
    Benchmark,
    BenchmarkScene,
    GroundTruthType,
    View,
    filter_hidden_paths,
    iter_directory_levels,
    make_view_from_albedo,
    read_matching_image,
)

LAYOUT = "Sintel (clean/<scene>/frame_*.png)"
PASS_NAMES = ("clean", "final", "albedo")
FRAME_PATTERN = "frame_*.png"


def _get_albedo_directory(clean_directory: Path) -> Path:
    """Replace the prefix "clean", and keep a variant's suffix such as `_noshadingtextures`."""
    return clean_directory.with_name("albedo" + clean_directory.name.removeprefix("clean"))


def _read_frame(frame: Path) -> View:
    image = read_image(frame).pixels
    scene = frame.parent
    albedo = read_matching_image(
        _get_albedo_directory(scene.parent) / scene.name / frame.name, image
    )
    return make_view_from_albedo(frame, image, albedo, None)


def find_benchmark(root: Path) -> Benchmark | None:
    directories = (directory for level in iter_directory_levels(root, 3) for directory in level)
    pass_directories = [
        path
        for path in directories
        if path.name.startswith(PASS_NAMES) and any(path.glob(f"*/{FRAME_PATTERN}"))
    ]
    if not pass_directories:
        return None
    clean_directory = next(
        (
            path
            for path in pass_directories
            if path.name.startswith("clean") and _get_albedo_directory(path).is_dir()
        ),
        None,
    )
    if clean_directory is None:
        raise IntrinsicError(
            f"{root} lacks Sintel's clean and albedo passes side by side, as in its training part"
        )
    frames_by_scene = {
        scene.name: filter_hidden_paths(scene.glob(FRAME_PATTERN))
        for scene in filter_hidden_paths(clean_directory.glob("*/"))
    }
    return Benchmark(
        "Sintel",
        {
            name: partial(BenchmarkScene, {GroundTruthType.LAYERS: frames}, _read_frame)
            for name, frames in frames_by_scene.items()
            if frames
        },
    )
