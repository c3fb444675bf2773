#!/usr/bin/env python3
"""Recolour three products, two walls and a floor by object selection, to look at at full size.

Usage: benchmarks/recolouring_examples.py OUTPUT_DIRECTORY [--rooms DIR]
DIR holds 60006.png and 84622.png of Intrinsic Images in the Wild. It needs the `segment` extra.
"""

import argparse
from functools import cache
from pathlib import Path

import skimage.data

from caffe_intrinsic import Decomposition, decompose

SAMPLE_PHOTOS = {
    "coffee": skimage.data.coffee,
    "motorcycle": lambda: skimage.data.stereo_motorcycle()[0],
    "astronaut": skimage.data.astronaut,
}
# The photo, the clicks, the colour, and the tolerance of a material selection within the object.
EXAMPLES = {
    "saucer": ("coffee", [(150, 280)], "#1c4587", None),
    "cup-and-saucer": ("coffee", [(150, 280), (200, 200), (215, 250)], "#1c4587", None),
    "tank": ("motorcycle", [(410, 190)], "#ffd800", None),
    "suit": ("astronaut", [(100, 330), (254, 400)], "#208050", 0.5),
    "orange-wall": ("60006", [(130, 60), (466, 165)], "#9fc5e8", None),
    "kitchen-wall": ("84622", [(130, 160), (440, 130)], "#7fa6c8", None),
    "red-floor": ("84622", [(200, 320)], "#ffffff", None),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--rooms", type=Path)
    arguments = parser.parse_args()
    arguments.output_directory.mkdir(parents=True, exist_ok=True)

    @cache
    def decompose_photo(name: str) -> Decomposition:
        is_sample = name in SAMPLE_PHOTOS
        return decompose(SAMPLE_PHOTOS[name]() if is_sample else arguments.rooms / f"{name}.png")

    for name, (photo, points, colour, tolerance) in EXAMPLES.items():
        if photo in SAMPLE_PHOTOS or arguments.rooms:
            result = decompose_photo(photo)
            region = result.select_object(points)
            if tolerance is not None:
                region *= result.select(points[0], tolerance)
            result.recolour(region, colour).save_image(arguments.output_directory / f"{name}.png")


if __name__ == "__main__":
    main()
