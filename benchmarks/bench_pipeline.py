"""`Decomposer.map` beside a plain loop."""

import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from PIL import Image
from timing import Timing, format_row, make_test_image

from caffe_intrinsic import Decomposer, Decomposition


def _time_per_item(results: Iterator[Decomposition], count: int) -> Timing:
    start = time.perf_counter()
    deque((result.albedo for result in results), maxlen=0)
    return Timing(time.perf_counter() - start).divide_by(count)


def run_benchmarks(temporary_directory: Path) -> Iterator[str]:
    for width, height, count in ((320, 240, 300), (4000, 3000, 12)):
        path = temporary_directory / f"{width}.jpg"
        Image.fromarray(make_test_image(width, height)).save(path, quality=92)
        for model in ("unet-small", "unet-large"):
            decomposer, paths = Decomposer(model), [path] * count
            decomposer(path)  # each way makes its own session first
            next(decomposer.map([path]))
            yield format_row(
                f"`map`, {width}×{height} JPEGs, `{model}`, each",
                _time_per_item(decomposer.map(paths), count),
                "A plain loop",
                _time_per_item(map(decomposer, paths), count),
            )
