"""Scenes that were each photographed from one viewpoint under several lightings."""

from functools import partial
from pathlib import Path

from ...errors import IntrinsicError
from .benchmark import (
    Benchmark,
    BenchmarkScene,
    GroundTruthType,
    find_shallowest_directories,
    list_photos,
    read_photo,
)

LAYOUT = "relit scenes (<scene>/<light>.jpg)"


def find_benchmark(root: Path) -> Benchmark | None:
    # Exclude `root`, or any directory of photos would be detected as a scene.
    scenes = find_shallowest_directories(
        root, 2, lambda directory: directory != root and list_photos(directory)
    )
    paths_by_scene = {scene.relative_to(root).as_posix(): list_photos(scene) for scene in scenes}
    single_images = [paths[0] for paths in paths_by_scene.values() if len(paths) == 1]
    if len(single_images) == len(paths_by_scene):
        return None
    if single_images:
        raise IntrinsicError(
            f"{single_images[0]} is its scene's only image; a relit scene needs two lights"
        )
    return Benchmark(
        "relit scenes",
        {
            name: partial(BenchmarkScene, {GroundTruthType.RELIT: scene_paths}, read_photo)
            for name, scene_paths in paths_by_scene.items()
        },
    )
