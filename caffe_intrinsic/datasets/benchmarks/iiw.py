"""Intrinsic Images in the Wild (Bell et al., SIGGRAPH 2014): photos with people's judgements."""

import json
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ...errors import IntrinsicError
from ...images.read import read_image
from .benchmark import (
    Benchmark,
    BenchmarkImage,
    BenchmarkScene,
    GroundTruthType,
    find_shallowest_directories,
    list_images,
)

LAYOUT = "IIW (<number>.png and <number>.json)"
FULL_IMAGE_COUNT = 5230  # photos


class Judgement(NamedTuple):
    points: list[tuple[float, float]]  # two (x, y) pairs, in [0, 1]
    darker: str  # "1", "2", or "E" for about equal
    weight: float


@dataclass
class AnnotatedImage(BenchmarkImage):
    judgements: list[Judgement]


def _read_judgements(path: Path) -> list[Judgement]:
    """Return the decided, positively weighted comparisons between two opaque points."""
    try:
        record = json.loads(path.read_bytes())
        points = {point["id"]: point for point in record["intrinsic_points"]}
        judgements = []
        for comparison in record["intrinsic_comparisons"]:
            pair = [points[comparison[end]] for end in ("point1", "point2")]
            darker = comparison["darker"]
            weight = comparison["darker_score"] or 0
            if darker in ("1", "2", "E") and weight > 0 and all(p["opaque"] for p in pair):
                coordinates = [(float(p["x"]), float(p["y"])) for p in pair]
                if not all(0 <= value <= 1 for point_xy in coordinates for value in point_xy):
                    raise ValueError(f"a point lies outside the photo: {coordinates}")
                judgements.append(Judgement(coordinates, darker, weight))
    except (ValueError, KeyError, TypeError) as error:
        raise IntrinsicError(f"{path} does not hold IIW's judgements: {error!r}") from None
    return judgements


def read_judged_photo(photo_path: Path, judgements_path: Path) -> AnnotatedImage:
    return AnnotatedImage(
        photo_path, read_image(photo_path).pixels, _read_judgements(judgements_path)
    )


def _read_annotated_image(path: Path) -> AnnotatedImage:
    return read_judged_photo(path, path.with_suffix(".json"))


def _list_judgement_files(directory: Path) -> list[Path]:
    """Return the numbered JSON files. Check the first's content, as renderers write such too."""
    json_paths = sorted(path for path in directory.glob("*.json") if path.stem.isdecimal())
    return json_paths if json_paths and b"intrinsic_" in json_paths[0].read_bytes() else []


def find_benchmark(root: Path) -> Benchmark | None:
    directories = find_shallowest_directories(root, 3, _list_judgement_files)
    if not directories:
        return None
    photos = {path.stem: path for path in list_images(directories[0])}
    names = [record.stem for record in _list_judgement_files(directories[0])]
    if missing := [name for name in names if name not in photos]:
        raise IntrinsicError(f"{directories[0] / missing[0]}.png is missing")
    # The split of Narihira et al. uses the index in the lexicographically sorted names,
    # so it is defined only for the complete dataset.
    is_complete = len(names) == FULL_IMAGE_COUNT
    return Benchmark(
        "IIW",
        {
            name: partial(
                BenchmarkScene, {GroundTruthType.JUDGEMENTS: [photos[name]]}, _read_annotated_image
            )
            for name in names
        },
        {"test split" if is_complete else "every fifth": names[::5]},
        "test" if is_complete else "all",
    )
