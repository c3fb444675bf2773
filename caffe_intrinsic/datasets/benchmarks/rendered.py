"""A renders directory as a benchmark."""

from functools import partial
from itertools import groupby
from pathlib import Path

from ..renders import NoRendersError, SampleFiles, find_samples
from .benchmark import Benchmark, BenchmarkScene, GroundTruthType, View

LAYOUT = "renders (<scene>/albedo.exr and shading.exr)"


def _get_image_path(files: SampleFiles) -> Path:
    """Return a path to name predictions by. The image, albedo × shading, has no file."""
    return files.multilayer_path or files.directory / f"image{files.frame}"


def _open_scene(samples: list[SampleFiles]) -> BenchmarkScene:
    by_path = {_get_image_path(files): files for files in samples}

    def read_view(path: Path) -> View:
        sample = by_path[path].read()
        geometry = {
            name: values
            for name in ("depth", "normals")
            if (values := getattr(sample, name)) is not None
        }
        return View(
            path, sample.image, sample.albedo, sample.shading, sample.mask, geometry=geometry
        )

    return BenchmarkScene({GroundTruthType.LAYERS: list(by_path)}, read_view)


def find_benchmark(root: Path) -> Benchmark | None:
    try:
        samples = find_samples(root)
    except NoRendersError:
        return None
    scenes = groupby(samples, lambda sample: sample.scene)
    return Benchmark(
        "renders",
        {name: partial(_open_scene, list(scene_samples)) for name, scene_samples in scenes},
        has_geometry={"depth", "normals"} <= set(samples[0].passes),
    )
