"""`decompose --consistent` beside plain `decompose`, on shuffled views of one large surface."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from timing import CLI, format_row, time_process

from caffe_intrinsic.images.colour import decode_to_linear, encode_srgb

CASES = ((200, 320, 240), (2000, 320, 240), (16, 4000, 3000))  # view count, width, height
VIEW_SIZE = (320, 240)  # in pixels of the surface
VIEW_SPACING = 100  # about 65% overlap, as in an aerial survey


def _draw_surface(side: int, rng: np.random.Generator) -> np.ndarray:
    """Draw overlapping triangles of many sizes, so that no two regions are alike."""
    surface = np.full((side, side, 3), 128, np.uint8)
    for radius in (60, 20, 7):
        count = side * side // (radius * 12 + radius**2)
        triangles = rng.uniform(0, side, (count, 1, 2)) + rng.normal(0, radius / 2, (count, 3, 2))
        colours = rng.uniform(60, 190, (count, 1)) + rng.normal(0, 12, (count, 3))
        for corners, colour in zip(triangles.astype(np.int32), colours.tolist(), strict=True):
            cv2.fillConvexPoly(surface, corners, colour, cv2.LINE_AA)
    return surface


def write_survey(directory: Path, view_count: int, width: int, height: int) -> None:
    """Write JPEGs on a grid, in random order, with random rotation, exposure and white balance."""
    rng = np.random.default_rng(0)
    column_count = int(np.ceil(view_count**0.5))
    margin = VIEW_SIZE[0]
    surface = _draw_surface(column_count * VIEW_SPACING + 2 * margin, rng)
    directory.mkdir()
    for index, position in enumerate(rng.permutation(view_count)):
        centre = np.array(divmod(position, column_count), float) * VIEW_SPACING + margin
        scale = width / VIEW_SIZE[0] * rng.uniform(0.9, 1.1)
        matrix = cv2.getRotationMatrix2D(centre, rng.uniform(-15, 15), scale)
        matrix[:, 2] += (width / 2, height / 2) - centre
        view = decode_to_linear(cv2.warpAffine(surface, matrix, (width, height)))
        gains = 2 ** (rng.uniform(-0.7, 0.7) + rng.uniform(-0.2, 0.2, 3))
        cv2.imwrite(directory / f"{index:04d}.jpg", encode_srgb(view * np.float32(gains)))


def run_benchmarks(temporary_directory: Path) -> Iterator[str]:
    for view_count, width, height in CASES:
        directory = temporary_directory / str(view_count)
        write_survey(directory, view_count, width, height)
        command = [*CLI, "decompose", directory, "--only", "albedo", "--format", "jpg", "-o"]
        plain = time_process(*command, f"{directory}-plain")
        consistent = time_process(*command, f"{directory}-consistent", "--consistent")
        label = f"{view_count:,} JPEGs of {width}×{height}"
        yield format_row(f"`decompose --only albedo --format jpg`, {label}", plain)
        yield format_row(f"With `--consistent`, {label}", consistent, "Without", plain)
