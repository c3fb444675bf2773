#!/usr/bin/env python3
"""Score a model with and without the correction of `label --pool-albedo`."""

import argparse
import sys
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from caffe_intrinsic import Decomposer
from caffe_intrinsic.datasets.benchmarks import open_benchmark
from caffe_intrinsic.errors import IntrinsicError
from caffe_intrinsic.evaluation.report import format_text_report
from caffe_intrinsic.evaluation.scoring import evaluate
from caffe_intrinsic.methods.method import Estimate, Method
from caffe_intrinsic.training.albedo_pooling import pool_albedo, prepare_pooling

POOLED_SUFFIX = ", pooled"


class PooledMethod:
    def __init__(self, method: Method) -> None:
        self.method = method
        self.name = method.name + POOLED_SUFFIX
        self.needs = method.needs
        self.has_highlights = method.has_highlights
        self.get_inference_size = method.get_inference_size

    def estimate(
        self, image: np.ndarray, mask: np.ndarray | None, geometry: Mapping[str, np.ndarray]
    ) -> Estimate:
        estimate = self.method.estimate(image, mask, geometry)
        return estimate._replace(shading=pool_albedo(image, estimate.shading))


def load_decomposer(name: str) -> Decomposer:
    """`name` is a model, optionally followed by POOLED_SUFFIX."""
    decomposer = Decomposer(name.removesuffix(POOLED_SUFFIX))
    if name.endswith(POOLED_SUFFIX):
        decomposer.method = PooledMethod(decomposer.method)
    return decomposer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a set that `eval` reads")
    parser.add_argument("model", help="a model name or directory")
    parser.add_argument("--only", metavar="PART", help="as for `eval`")
    arguments = parser.parse_args()
    names = [arguments.model, arguments.model + POOLED_SUFFIX]
    try:
        benchmark = open_benchmark(arguments.data, arguments.only)
        prepare_pooling()
        print(format_text_report(evaluate(benchmark, names, load_decomposer=load_decomposer)))
    except (IntrinsicError, OSError) as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
