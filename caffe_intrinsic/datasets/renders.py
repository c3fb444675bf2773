"""A renders directory: `<scene>/<sample>/<pass>.<ext>`, or frames as Blender writes them."""

import hashlib
import os
import shutil
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import IntrinsicError, prefix_errors
from ..images import read
from ..images.exr import read_passes, write_exr
from ..images.file_types import IMAGE_SUFFIXES
from ..images.write import write_image
from ..system.files import open_atomic_path
from .passes import DIFFUSE_PASSES, PASS_ALIASES, get_sample_directory, iter_frames

OPTIONAL_PASSES = {"mask", "normals", "depth"}
BLENDER_PASS_NAMES = {
    "albedo": "Diffuse Color",
    "shading": "Diffuse Direct and Diffuse Indirect",
    "direct": "Diffuse Direct",
    "indirect": "Diffuse Indirect",
}
VALIDATION_FRACTION = 0.05  # of the scenes


class NoRendersError(IntrinsicError):
    """The directory contains no renders."""


@dataclass
class Sample:
    albedo: np.ndarray
    shading: np.ndarray
    mask: np.ndarray
    normals: np.ndarray | None = None
    depth: np.ndarray | None = None
    highlights: np.ndarray | None = None  # the specular part of `image`

    @property
    def image(self) -> np.ndarray:
        return self.albedo * self.shading


@dataclass(eq=False)
class SampleFiles:
    scene: str
    directory: Path
    passes: dict[str, Path]
    frame: str = ""  # the frame number, if the directory has several frames
    layers: dict[str, str] = field(default_factory=dict)  # each pass's name in a multilayer EXR

    @property
    def shading_passes(self) -> tuple[str, ...]:
        """Return the names of the passes whose sum is the shading."""
        is_separated = "shading" not in self.passes and {"direct", "indirect"} & self.passes.keys()
        return ("direct", "indirect") if is_separated else ("shading",)

    @property
    def multilayer_path(self) -> Path | None:
        return next((self.passes[name] for name in self.layers), None)

    def read(self, geometry: bool = True) -> Sample:
        """Read the passes, with normals and depth if `geometry` is set.

        Without a mask pass, pixels with an alpha of at most 0.5 or with no depth are masked out.
        """
        with prefix_errors(self.multilayer_path):
            exr_layers = read_passes(self.multilayer_path) if self.multilayer_path else {}

        def read_pass(name: str, reader: Callable[..., Any], *arguments: object) -> Any:
            if name not in self.layers:
                return reader(self.passes[name], *arguments)
            with prefix_errors(self.multilayer_path):
                return reader(exr_layers[self.layers[name]], *arguments)

        has_mask = "mask" in self.passes
        images = {
            name: read_pass(name, read.read_image) for name in ("albedo", *self.shading_passes)
        }
        albedo = images["albedo"].pixels
        for name in self.shading_passes:
            with prefix_errors(self.passes[name]):
                read.check_image_size("shading", images[name].pixels, albedo.shape)
        shading = reduce(np.add, (images[name].pixels for name in self.shading_passes))
        sample = Sample(albedo, shading, np.ones(albedo.shape[:2], bool))
        if "highlights" in self.passes:
            sample.highlights = read_pass("highlights", read.read_image).pixels
            with prefix_errors(self.passes["highlights"]):
                read.check_image_size("highlights pass", sample.highlights, albedo.shape)
        if has_mask:
            weights = read_pass("mask", read.read_mask, albedo.shape)
            sample.mask = weights > weights.max() / 2
        else:
            if "combined" in self.passes:
                images["combined"] = read_pass("combined", read.read_image)
            for alpha in (image.alpha for image in images.values()):
                if (
                    alpha is not None and alpha.shape == sample.mask.shape
                ):  # a preview's size differs
                    sample.mask &= alpha > 0.5
        if geometry and "normals" in self.passes:
            sample.normals = read_pass("normals", read.read_normals, albedo.shape)
        if (geometry or not has_mask) and "depth" in self.passes:
            depth = read_pass("depth", read.read_depth, albedo.shape)
            sample.depth = depth if geometry else None
            if not has_mask:
                sample.mask &= depth > 0
        return sample


def write_sample(directory: Path, sample: Sample) -> None:
    with open_atomic_path(directory) as temporary_path:
        temporary_path.mkdir()
        for name in ("albedo", "shading", "highlights", "normals", "depth"):
            if (values := getattr(sample, name)) is not None:
                write_exr(
                    temporary_path / f"{name}.exr", values.astype("f4" if name == "depth" else "f2")
                )
        write_image(temporary_path / "mask.png", sample.mask.astype("f4"))


def write_relit_sample(directory: Path, sample: Sample, source_directory: Path) -> None:
    """Copy the sample in `source_directory`, with the shading and highlights of `sample`."""
    with open_atomic_path(directory) as temporary_path:
        shutil.copytree(
            source_directory,
            temporary_path,
            ignore=shutil.ignore_patterns("shading.*", "highlights.*"),
        )
        for name in ("shading", "highlights"):
            if (values := getattr(sample, name)) is not None:
                write_exr(temporary_path / f"{name}.exr", values.astype("f2"))


def _make_missing_pass_error(sample: SampleFiles, name: str) -> IntrinsicError:
    if path := sample.multilayer_path:
        return IntrinsicError(f"{path} lacks a pass: {BLENDER_PASS_NAMES.get(name, name)}")
    stem = PASS_ALIASES[name][0] + sample.frame
    return IntrinsicError(f"{sample.directory / stem}.exr (or .png, .tif) is missing")


def find_samples(root: Path) -> list[SampleFiles]:
    """Return every sample under `root`. An optional pass must be in all samples or in none."""
    files = defaultdict(list)
    for parent, directories, names in os.walk(root, followlinks=True):
        directories[:] = sorted(
            name for name in directories if not name.startswith((".", "__MACOSX"))
        )
        for path in map(Path(parent).joinpath, sorted(names)):
            if path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith("."):
                files[get_sample_directory(path, root)].append(path)
    samples = [
        SampleFiles(
            (*directory.relative_to(root).parts, ".")[0], directory, passes, frame_number, layers
        )
        for directory, paths in files.items()
        for frame_number, passes, layers in iter_frames(paths)
    ]
    present_passes = {name for sample in samples for name in sample.passes}
    if not DIFFUSE_PASSES & present_passes:
        raise NoRendersError(
            f"{root} has no renders: expected <scene>/albedo.exr and shading.exr, or Blender's "
            "Diffuse Color, Direct and Indirect passes"
        )
    for sample in samples:
        if missing := sorted(
            {"albedo", *sample.shading_passes, *OPTIONAL_PASSES & present_passes}
            - set(sample.passes)
        ):
            raise _make_missing_pass_error(sample, missing[0])
    return samples


def split_photos(
    directory: Path | None, fraction: float
) -> tuple[list[SampleFiles], list[SampleFiles]]:
    """Return the training and validation samples among the pseudo-labels in `directory`."""
    if directory is None:
        return [], []
    try:
        return split_by_scene(find_samples(directory), fraction)
    except NoRendersError:
        raise IntrinsicError(
            f"{directory} has no labelled photos; `caffe-intrinsic label` writes them"
        ) from None


def split_by_scene(
    samples: list[SampleFiles], fraction: float
) -> tuple[list[SampleFiles], list[SampleFiles]]:
    """Return training and validation samples, with `fraction` of the scenes in validation.

    Scenes are ordered by a hash of their name, so adding scenes reassigns few existing ones.
    """
    scenes = sorted(
        {sample.scene for sample in samples},
        key=lambda name: hashlib.sha256(os.fsencode(name)).digest(),
    )
    if len(scenes) < 2:
        raise IntrinsicError(
            "training and validation need at least two scenes, in separate directories; "
            f"got {len(scenes)}"
        )
    validation_scenes = set(scenes[: min(max(1, round(len(scenes) * fraction)), len(scenes) - 1)])
    return [sample for sample in samples if sample.scene not in validation_scenes], [
        sample for sample in samples if sample.scene in validation_scenes
    ]
