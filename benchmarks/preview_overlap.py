#!/usr/bin/env python3
"""The overlap of the region that the editing page previews with the one that its command exports.

Usage: benchmarks/preview_overlap.py PHOTO_DIRECTORY
The ten largest photos are resized to between 2 and 24 megapixels. Each gets ten random clicks of
the Material tool, every second one with "Only this patch". The preview's region map is compared
with the export's weights, averaged over each preview pixel.
"""

import shlex
import sys
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from caffe_intrinsic.cli.main import cli
from caffe_intrinsic.images.read import read_image, read_pixel_count
from caffe_intrinsic.images.resize import resize_image
from caffe_intrinsic.web.edit_state import EditState, RegionState
from caffe_intrinsic.web.editor import Editor, RenderRequest
from caffe_intrinsic.zoo.catalogue import DEFAULT_MODEL

PHOTO_COUNT = 10
CLICK_COUNT = 10
REQUIRED_OVERLAP = 0.97


def write_resized_photo(source: Path, pixel_count: float, rng: np.random.Generator) -> Path:
    """Add sensor noise, so that an enlarged photo has full-size detail. No pixel is black."""
    pixels = cv2.imread(source)
    scale = (pixel_count / pixels[..., 0].size) ** 0.5
    pixels = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)
    cv2.imwrite("photo.ppm", cv2.add(pixels, rng.integers(1, 7, pixels.shape, np.uint8)))
    return Path("photo.ppm")


def measure_overlaps(editor: Editor, photo: Path, rng: np.random.Generator) -> Iterator[float]:
    photo_id = editor.copy_photo(photo)
    original = read_image(photo).pixels[..., 1]
    for index in range(CLICK_COUNT):
        point = tuple(rng.integers(original.shape[::-1]).tolist())
        # Doubling the light makes export ÷ original - 1 the region's weights.
        region = RegionState("", select=(point,), connected=index % 2 == 1, light_strength=2)
        request = RenderRequest(EditState(regions=(region,)))
        content, metadata = editor.render_preview(photo_id, request)
        width, height = metadata["mapSize"]
        previewed = np.frombuffer(content[-width * height :], np.uint8).reshape(height, width) == 1
        arguments = shlex.split(" ".join(metadata["command"]))[1:-1]
        cli.main([*arguments, "export.npy"], standalone_mode=False)
        weights = np.load("export.npy")[..., 1] / original - 1
        exported = resize_image(weights, height, width) > 0.5
        yield (previewed & exported).sum() / (previewed | exported).sum()


def main(directory: Path) -> None:
    rng = np.random.default_rng(0)
    sources = sorted(path for path in directory.iterdir() if path.suffix in (".jpg", ".png"))
    sources = sorted(sources, key=read_pixel_count)[-PHOTO_COUNT:]
    pixel_counts = np.geomspace(2e6, 24e6, PHOTO_COUNT)
    overlaps = []
    print("| Photo | Megapixels | Median overlap | Minimum |\n| --- | --- | --- | --- |")
    with TemporaryDirectory() as scratch, chdir(scratch):
        editor = Editor(Path("store"), DEFAULT_MODEL)
        for source, pixel_count in zip(sources, pixel_counts, strict=False):
            photo = write_resized_photo(source, pixel_count, rng)
            values = list(measure_overlaps(editor, photo, rng))
            overlaps += values
            row = f"{pixel_count / 1e6:.1f} | {np.median(values):.3f} | {min(values):.3f}"
            print(f"| {source.name} | {row} |", flush=True)
    passing_count = sum(overlap >= REQUIRED_OVERLAP for overlap in overlaps)
    print(f"\n{passing_count} of {len(overlaps)} clicks reach {REQUIRED_OVERLAP}.")
    print(f"Median {np.median(overlaps):.3f}, minimum {min(overlaps):.3f}.")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]).resolve())
