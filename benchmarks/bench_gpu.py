#!/usr/bin/env python3
"""Time `Decomposer(device="cuda")` and `load_module` on a GPU, and print one Markdown table.

Usage: PYTHONPATH=. benchmarks/bench_gpu.py
"""

from collections import deque
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from timing import Timing, format_row, make_test_image, time_call

from caffe_intrinsic import Decomposer
from caffe_intrinsic.torch import load_module

MODELS = ("unet-large", "unet-small", "paper-shading")
SIZES = ((320, 240), (1920, 1080))
MAP_IMAGE_COUNT = 64
MODULE_BATCH_SIZE = 16


def time_after_warm_up(function: Callable[[], object], repeats: int) -> Timing:
    """The warm-up calls capture the CUDA graph."""

    def run_and_wait() -> None:
        function()
        torch.cuda.synchronize()

    time_call(run_and_wait, 3)
    return time_call(run_and_wait, repeats)


def decompose_all(decomposer: Decomposer, images: list[np.ndarray]) -> None:
    deque(decomposer.map(images), maxlen=0)


def time_decomposer(model: str) -> Iterator[str]:
    half, exact = (Decomposer(model, "cuda", exact=exact) for exact in (False, True))
    for width, height in SIZES:
        image = make_test_image(width, height)
        label = f"`{model}`, {width}×{height}"
        expected = Decomposer(model, exact=True)(image).shading
        cpu = time_call(partial(Decomposer(model), image), 5)
        for precision, decomposer in (("float16", half), ("float32", exact)):
            timing = time_after_warm_up(partial(decomposer, image), 50)
            error = np.abs(decomposer(image).shading / expected - 1).mean()
            yield format_row(
                f"{label}, {precision} (shading differs by {error:.3%})", timing, "The CPU", cpu
            )
        timing = time_after_warm_up(partial(decompose_all, half, [image] * MAP_IMAGE_COUNT), 3)
        yield format_row(f"{label}, each in `map`", timing.divide_by(MAP_IMAGE_COUNT))


def time_module(model: str) -> str:
    module = load_module(model).cuda()
    batch = torch.rand(MODULE_BATCH_SIZE, 3, 240, 320, device="cuda")

    def run_training_step() -> None:
        with torch.autocast("cuda"):
            module(batch).albedo.mean().backward()

    label = f"`{model}` module, forward and backward, {MODULE_BATCH_SIZE} of 320×240"
    return format_row(label, time_after_warm_up(run_training_step, 10))


def main() -> None:
    if not torch.cuda.is_available():
        raise SystemExit(f"error: PyTorch {torch.__version__} sees no CUDA GPU")
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
    print("| What | Ours | Peak memory | Against | Theirs | Ratio |\n" + "| --- " * 6 + "|")
    for model in MODELS:
        for row in (*time_decomposer(model), time_module(model)):
            print(row, flush=True)


if __name__ == "__main__":
    main()
