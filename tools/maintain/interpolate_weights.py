#!/usr/bin/env python3
"""Write a model directory whose weights lie between a model's and those fine-tuned from it."""

import argparse
import math
import shutil
import sys
from pathlib import Path

from caffe_intrinsic.errors import IntrinsicError, describe_error
from caffe_intrinsic.formats.caffemodel import read_weights, write_weights
from caffe_intrinsic.zoo.catalogue import ModelFiles, find_model

HIGHLIGHTS_LAYER_NAME = "gloss"  # in the name of each layer of a U-Net's highlights branch


def interpolate_weights(
    start: ModelFiles, end: ModelFiles, output_directory: Path, fraction: float, gain: float
) -> None:
    """Move every layer but the highlights branch by `fraction` of the way from `start` to `end`.

    The odds of the highlights' sigmoid are multiplied by `gain`.
    """
    weights, end_weights = read_weights(start.weights), read_weights(end.weights)
    shapes, end_shapes = (
        {name: [blob.shape for blob in blobs] for name, blobs in layers.items()}
        for layers in (weights, end_weights)
    )
    if shapes != end_shapes:
        raise IntrinsicError(f"{start.name} and {end.name} have different layers")
    for name, blobs in weights.items():
        if HIGHLIGHTS_LAYER_NAME not in name:
            pairs = zip(blobs, end_weights[name], strict=True)
            weights[name] = [blob + fraction * (end_blob - blob) for blob, end_blob in pairs]
        elif name.endswith("gloss_head"):
            weights[name] = [blobs[0], blobs[1] + math.log(gain)]
    output_directory.mkdir(parents=True)
    write_weights(output_directory / "weights.caffemodel", weights)
    shutil.copy(end.deploy, output_directory / "deploy.prototxt")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("start", help="a zoo name or model directory")
    parser.add_argument("end", help="the run that was fine-tuned from it")
    parser.add_argument("out", type=Path, help="a new directory")
    parser.add_argument("--fraction", type=float, default=0.6, help="0 is start, and 1 is end")
    parser.add_argument("--highlights-gain", type=float, default=1)
    args = parser.parse_args()
    if not args.highlights_gain > 0:
        parser.error(f"--highlights-gain must be positive, got {args.highlights_gain}")
    try:
        start, end = find_model(args.start), find_model(args.end)
        interpolate_weights(start, end, args.out, args.fraction, args.highlights_gain)
    except (IntrinsicError, OSError) as error:
        sys.exit(f"error: {describe_error(error)}")


if __name__ == "__main__":
    main()
