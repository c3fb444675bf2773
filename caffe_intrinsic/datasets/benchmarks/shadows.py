"""Views with and without a cast shadow, as SRD and ISTD lay them out."""

import re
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

LAYOUT = "shadow pairs (shadow/ and shadow_free/, or test_A/ and test_C/)"
SHADOW_FREE_DIRECTORIES = {"shadow": "shadow_free", "test_A": "test_C", "train_A": "train_C"}
_STEM_SUFFIX_PATTERN = re.compile(r"(_no_shadow|_free)$")  # SRD's training and test parts


def _find_pairs(shadow_directory: Path) -> dict[str, list[Path]]:
    shadow_free_directory = shadow_directory.with_name(
        SHADOW_FREE_DIRECTORIES[shadow_directory.name]
    )
    if not shadow_free_directory.is_dir():
        raise IntrinsicError(
            f"{shadow_free_directory} is missing: it holds the views without their shadow"
        )
    shadow_free_paths = {
        _STEM_SUFFIX_PATTERN.sub("", path.stem): path for path in list_photos(shadow_free_directory)
    }
    pairs = {}
    for path in list_photos(shadow_directory):
        if (
            shadow_free_path := shadow_free_paths.get(_STEM_SUFFIX_PATTERN.sub("", path.stem))
        ) is None:
            raise IntrinsicError(f"{path} has no image of the same name in {shadow_free_directory}")
        pairs[path.stem] = [path, shadow_free_path]
    return pairs


def find_benchmark(root: Path) -> Benchmark | None:
    shadow_directories = find_shallowest_directories(
        root,
        4,
        lambda directory: directory.name in SHADOW_FREE_DIRECTORIES and list_photos(directory),
    )
    if not shadow_directories:
        return None
    benchmark = Benchmark("shadow pairs", {})
    for shadow_directory in shadow_directories:
        group = (
            shadow_directory.parent.relative_to(root).as_posix().lower()
            if len(shadow_directories) > 1
            else ""
        )
        group = next(
            (split for split in ("test", "train") if split in group + shadow_directory.name), group
        )
        for stem, pair in _find_pairs(shadow_directory).items():
            name = f"{group}/{stem}" if len(shadow_directories) > 1 else stem
            benchmark.scenes[name] = partial(
                BenchmarkScene, {GroundTruthType.SHADOW_PAIR: pair}, read_photo
            )
            if len(shadow_directories) > 1:
                benchmark.groups.setdefault(group, []).append(name)
    benchmark.default_group = "test" if "test" in benchmark.groups else "all"
    return benchmark
