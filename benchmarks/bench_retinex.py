"""Retinex beside algebraic multigrid, and a whole evaluation."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyamg
from scipy import sparse
from timing import CLI, format_row, make_test_image, time_call, time_process

from caffe_intrinsic import Decomposer, decompose
from caffe_intrinsic.images.colour import decode_to_linear
from caffe_intrinsic.methods.poisson import TOLERANCE
from caffe_intrinsic.methods.retinex import TUNED_THRESHOLDS, Retinex


def build_normal_equations(
    image: np.ndarray, mask: np.ndarray
) -> tuple[sparse.csr_matrix, np.ndarray]:
    gradients = Retinex("retinex").gradients(image, mask)
    poisson = gradients.poisson
    divergence = poisson.divergence(gradients.steps[0] * gradients.is_light(TUNED_THRESHOLDS))
    return poisson.laplacian().tocsr(), divergence[poisson.inside].astype(float)


def solve_multigrid(laplacian: sparse.csr_matrix, divergence: np.ndarray) -> np.ndarray:
    """Only set-up and solve are timed for the peer, at our tolerance; for us, the whole call."""
    return pyamg.ruge_stuben_solver(laplacian).solve(divergence, tol=TOLERANCE)


def run_benchmarks(temporary_directory: Path) -> Iterator[str]:
    for width, height in ((467, 400), (1153, 865)):
        image = decode_to_linear(make_test_image(width, height))
        y, x = np.ogrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j]
        blob = np.hypot(x, y) < 0.75 + 0.15 * np.sin(5 * np.arctan2(y, x))
        for name, mask in (("no mask", np.ones_like(blob)), ("masked", blob)):
            timing = time_call(partial(decompose, image, "retinex", mask), 3)
            baseline = time_call(partial(solve_multigrid, *build_normal_equations(image, mask)), 2)
            yield format_row(
                f"`retinex`, {width}×{height}, {name}", timing, "PyAMG Ruge-Stüben", baseline
            )
            if name == "masked":
                decomposer = Decomposer("retinex")
                decomposer.method.factorise = True
                timing = time_call(partial(decomposer, image, mask), 5)
                yield format_row(
                    f"`retinex`, {width}×{height}, mask factorised as in `eval`",
                    timing,
                    "PyAMG Ruge-Stüben",
                    baseline,
                )
    yield format_row(
        "`retinex`, 6000×4000",
        time_call(partial(decompose, make_test_image(6000, 4000), "retinex"), 1),
    )


def time_mit_evaluation(mit: Path) -> str:
    models = [f"--model={name}" for name in ("unet-large", "retinex", "retinex-per-channel")]
    return format_row(
        "`eval` on MIT: `unet-large` and both Retinexes",
        time_process(*CLI, "eval", mit, *models),
    )
