#!/usr/bin/env python3
"""How much 8-bit layers change the shading, against float32.

Usage: benchmarks/rounding.py IMAGE...
"""

import sys

import numpy as np

from caffe_intrinsic import Decomposer
from caffe_intrinsic.images.read import read_image
from caffe_intrinsic.images.resize import limit_image_size
from caffe_intrinsic.zoo.catalogue import find_model, list_bundled_names


def main(paths: list[str]) -> None:
    images = [limit_image_size(read_image(path).pixels, 640) for path in paths]
    print("| Model | Mean change | Of the worst image |\n| --- | --- | --- |")
    for name in list_bundled_names():
        if find_model(name).ranges:
            decompositions = (Decomposer(name, exact=exact).map(images) for exact in (False, True))
            changes = [
                np.abs(quantised.shading - exact.shading).sum() / exact.shading.sum()
                for quantised, exact in zip(*decompositions, strict=True)
            ]
            print(f"| `{name}` | {np.mean(changes):.2%} | {max(changes):.1%} |")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(sys.argv[1:])
