"""Rendering and conversion."""

import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from timing import CLI, format_row, time_process

SAMPLE_COUNT = 40
# Decodes every pass on as many threads as we use, and writes as many bytes as the shards hold.
_READ_AND_WRITE = """
import os, sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from caffe_intrinsic.datasets.renders import find_samples
samples = find_samples(Path(sys.argv[1]))
block = bytes(int(sys.argv[3]) // len(samples))
with open(sys.argv[2], "wb") as file, ThreadPoolExecutor(os.cpu_count()) as pool:
    sum(pool.map(lambda sample: sample.read() and file.write(block), samples))
"""


def replicate_renders(renders: Path, output_directory: Path, copy_count: int) -> Path:
    for index in range(copy_count):
        for scene in renders.glob("scene-*"):
            shutil.copytree(
                scene, output_directory / f"{scene.name}-{index}", copy_function=os.link
            )
    return output_directory


def run_benchmarks(temporary_directory: Path) -> Iterator[str]:
    renders, shards = temporary_directory / "renders", temporary_directory / "shards"
    rendering = time_process(*CLI, "render", "-o", renders, "--count", SAMPLE_COUNT, "--seed", 9)
    yield format_row("`render`, each 320×240 sample", rendering.divide_by(SAMPLE_COUNT))

    # Three thousand samples are cropped, as for the paper's net.
    for copy_count, options in ((8, ""), (75, " --crop 64")):
        directory = replicate_renders(
            renders, temporary_directory / f"times-{copy_count}", copy_count
        )
        timing = time_process(*CLI, "make-hdf5", directory, "-o", shards, *options.split())
        size = sum(path.stat().st_size for path in shards.iterdir())
        shutil.rmtree(shards)
        baseline = time_process(
            sys.executable, "-c", _READ_AND_WRITE, directory, temporary_directory / "bytes", size
        )
        (temporary_directory / "bytes").unlink()
        label = f"`make-hdf5{options}`, {copy_count * SAMPLE_COUNT:,} samples"
        yield format_row(label, timing, "Read them, write the bytes", baseline)
