"""Strokes as JSON polylines, which can be rasterised at any resolution."""

import json
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal, get_args

import cv2
import numpy as np

from ..editing.scribbles import Stroke
from ..errors import IntrinsicError, prefix_errors

FORMAT_VERSION = 1
MAX_COORDINATE = 10**6
MAX_LINE_THICKNESS = 32_767  # OpenCV's limit
FRACTION_BITS = 4  # of OpenCV's fixed-point coordinates

Point = tuple[float, float]
StrokeMode = Literal["add", "subtract", "intersect"]


@dataclass(frozen=True)
class RegionStroke:
    """A polyline of `width` pixels or, with a `width` of 0, a filled polygon."""

    mode: StrokeMode
    width: float
    points: tuple[Point, ...]


def is_stroke_file(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() == ".json"


def format_strokes(strokes: Iterable[Stroke | RegionStroke]) -> str:
    document = {"version": FORMAT_VERSION, "strokes": [asdict(stroke) for stroke in strokes]}
    return json.dumps(document, separators=(",", ":"))


def _parse_geometry(entry: dict[str, Any]) -> tuple[float, tuple[Point, ...]]:
    width = float(entry["width"])
    points = tuple((float(x), float(y)) for x, y in entry["points"])
    if not 0 <= width <= MAX_COORDINATE:
        raise ValueError(f"width must be from 0 to {MAX_COORDINATE}, got {width}")
    if not points or not np.all(np.abs(points) <= MAX_COORDINATE):
        raise ValueError(f"points needs at least one [x, y], all within ±{MAX_COORDINATE}")
    return width, points


def _parse_scribble(entry: dict[str, Any]) -> Stroke:
    red, green, blue = map(int, entry.get("colour", (0, 0, 0)))
    return Stroke((red, green, blue), *_parse_geometry(entry))


def _parse_region_stroke(entry: dict[str, Any]) -> RegionStroke:
    if entry["mode"] not in get_args(StrokeMode):
        raise ValueError(f"mode must be add, subtract or intersect, got {entry['mode']!r}")
    return RegionStroke(entry["mode"], *_parse_geometry(entry))


def _read_strokes[Item](path: Path, parse: Callable[[dict[str, Any]], Item]) -> tuple[Item, ...]:
    with prefix_errors(path):
        try:
            document = json.loads(path.read_bytes())
            if document["version"] != FORMAT_VERSION:
                raise ValueError(f"version must be {FORMAT_VERSION}, got {document['version']!r}")
            return tuple(map(parse, document["strokes"]))
        except KeyError as error:
            raise IntrinsicError(f"invalid stroke file: the key {error} is missing") from None
        except (AttributeError, OverflowError, TypeError, ValueError) as error:
            raise IntrinsicError(f"invalid stroke file: {error}") from None


def read_scribbles(path: Path) -> tuple[Stroke, ...]:
    return _read_strokes(path, _parse_scribble)


def read_region_strokes(path: Path) -> tuple[RegionStroke, ...]:
    return _read_strokes(path, _parse_region_stroke)


def _rasterise_polygon(points: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    coverage = np.zeros(shape, np.uint8)
    vertices = np.rint(points * 2**FRACTION_BITS).astype(np.int32)
    return cv2.fillPoly(coverage, [vertices], 255, cv2.LINE_8, FRACTION_BITS)


def _rasterise_polyline(points: np.ndarray, width: float, shape: tuple[int, ...]) -> np.ndarray:
    coverage = np.zeros(shape, np.uint8)
    # The first point is repeated, so that a single point leaves a dot.
    vertices = np.rint(np.vstack([points[:1], points]) * 2**FRACTION_BITS).astype(np.int32)
    thickness = round(np.clip(width - 1, 1, MAX_LINE_THICKNESS))  # OpenCV adds about a pixel
    return cv2.polylines(coverage, [vertices], False, 255, thickness, cv2.LINE_8, FRACTION_BITS)


def _compute_coverage(
    stroke: RegionStroke, scale: np.ndarray, size: tuple[int, ...]
) -> tuple[tuple[slice, slice], np.ndarray] | None:
    """Return the stroke's bounding box within `size` and its antialiased coverage, if visible."""
    points = (np.array(stroke.points) + 0.5) * scale  # from the image's corner
    width = stroke.width * scale.mean()
    start = np.floor(points.min(0) - width / 2 - 1).clip(0).astype(int)
    stop = np.minimum(np.ceil(points.max(0) + width / 2 + 1), size[::-1]).astype(int)
    if (stop <= start).any():
        return None
    extent = stop - start
    # OpenCV's antialiasing widens a shape, by more at a low resolution. Supersampling does not.
    factor = 4 if extent.prod() < 10**6 else 2
    points = (points - start) * factor - 0.5
    shape = tuple(extent[::-1] * factor)
    if stroke.width:
        coverage = _rasterise_polyline(points, width * factor, shape)
    else:
        coverage = _rasterise_polygon(points, shape)
    coverage = cv2.resize(coverage, extent.tolist(), interpolation=cv2.INTER_AREA)
    return np.s_[start[1] : stop[1], start[0] : stop[0]], coverage / np.float32(255)


def apply_region_strokes(
    weights: np.ndarray, strokes: Iterable[RegionStroke], scale: np.ndarray
) -> np.ndarray:
    """Return a copy of the (H, W) `weights` with `strokes` applied in order.

    `scale` is the (x, y) ratio of the size of `weights` to the size that the strokes were drawn at.
    """
    weights = weights.copy()
    for stroke in strokes:
        previous = weights
        if stroke.mode == "intersect":
            weights = np.zeros_like(previous)
        if (rasterised := _compute_coverage(stroke, scale, weights.shape)) is None:
            continue
        box, coverage = rasterised
        if stroke.mode == "add":
            weights[box] = np.maximum(previous[box], coverage)
        elif stroke.mode == "subtract":
            weights[box] = np.minimum(previous[box], 1 - coverage)
        else:
            weights[box] = np.minimum(previous[box], coverage)
    return weights
