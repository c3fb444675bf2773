#!/usr/bin/env python3
"""How much albedo changes when it should not: with exposure, and over time.

Usage: benchmarks/steadiness.py [SINTEL_DIR]
"""

import sys
from pathlib import Path

import numpy as np
import skimage.data

from caffe_intrinsic import Decomposer, VideoDecomposer
from caffe_intrinsic.datasets.benchmarks import View, open_benchmark
from caffe_intrinsic.evaluation.flicker import compute_flicker_ratio
from caffe_intrinsic.evaluation.metrics import compute_squared_errors
from caffe_intrinsic.images.colour import decode_to_linear, encode_srgb


def compute_exposure_sensitivity(decomposer: Decomposer, image: np.ndarray) -> float:
    """The relative change of albedo when a photo is saved two stops darker, in 8 bits."""
    bright, dark = (
        decomposer(image).albedo,
        decomposer(encode_srgb(decode_to_linear(image) / 4)).albedo,
    )
    return float(np.abs(dark - bright).mean() / bright.mean())


def compute_albedo_error(method: Decomposer | VideoDecomposer, views: list[View]) -> float:
    return float(
        np.mean([compute_squared_errors(v.albedo, method(v.image).albedo)[1] for v in views])
    )


def main(sintel: str | None = None) -> None:
    images = [
        skimage.data.coffee(),
        skimage.data.chelsea(),
        skimage.data.astronaut(),
        skimage.data.stereo_motorcycle()[0],
    ]
    print("| Model | Two stops darker | Flicker, still | Flicker, pan | Sintel error as video |")
    print("| --- " * 5 + "|")
    for name in ("unet-large", "unet-small"):
        decomposer = Decomposer(name)
        cells = [
            f"`{name}`",
            f"{np.mean([compute_exposure_sensitivity(decomposer, image) for image in images]):.1%}",
        ]
        scene = decode_to_linear(images[3])
        for speed in (0, 3):
            cells.append(f"{compute_flicker_ratio(decomposer, scene, (480, 640), speed):.2f}")
        if sintel:
            views = next(iter(open_benchmark(Path(sintel)).scenes.values()))().views
            video_error = compute_albedo_error(VideoDecomposer(decomposer), views)
            cells.append(f"{video_error / compute_albedo_error(decomposer, views):.3f}")
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
