#!/usr/bin/env python3
"""Test the paper's claim that dark patches go into the shading.

For each model, prints the fraction of a dark material's log contrast that leaks into shading: 0 is
right, and 1 means that the material is taken for a shadow.
Usage: tools/dark_patches.py RENDERS MODEL...
"""

import sys
from pathlib import Path

import numpy as np

from caffe_intrinsic import Decomposer
from caffe_intrinsic.datasets.renders import Sample, find_samples
from caffe_intrinsic.images.colour import average_channels

MAX_DARK_ALBEDO = 0.08
MIN_LIGHT_ALBEDO = 0.3
MIN_PIXEL_COUNT = 200


def compute_shading_leakage(decomposer: Decomposer, sample: Sample) -> float:
    albedo = average_channels(sample.albedo)
    dark = sample.mask & (albedo < MAX_DARK_ALBEDO)
    light = sample.mask & (albedo > MIN_LIGHT_ALBEDO)
    if min(dark.sum(), light.sum()) < MIN_PIXEL_COUNT:
        return np.nan
    shading = decomposer(sample.image, depth=sample.depth, normals=sample.normals).shading
    error = np.log((average_channels(shading) + 1e-4) / (average_channels(sample.shading) + 1e-4))
    contrast = np.log(albedo[dark]).mean() - np.log(albedo[light]).mean()
    return float((error[dark].mean() - error[light].mean()) / contrast)


def main(renders: str, *models: str) -> None:
    for model in models:
        decomposer = Decomposer(model)
        leakages = [
            compute_shading_leakage(decomposer, files.read())
            for files in find_samples(Path(renders))
        ]
        count = np.isfinite(leakages).sum()
        leakage = np.nanmean(leakages)
        print(f"{model}: {leakage:.2f} of dark patches is in the shading ({count} samples)")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
