"""Timers, table formatting and test images."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
import skimage.data

CLI = [sys.executable, "-m", "caffe_intrinsic"]
# A child inherits its parent's peak memory, so commands are started from a small process.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""


@dataclass
class Timing:
    seconds: float
    peak_bytes: float = 0

    def divide_by(self, count: int) -> "Timing":
        return Timing(self.seconds / count, self.peak_bytes)

    def __str__(self) -> str:
        return f"{self.seconds * 1000:.3g} ms" if self.seconds < 0.9995 else f"{self.seconds:.3g} s"


def time_call(function: Callable[[], object], repeats: int = 30) -> Timing:
    """Return the median time of `repeats` calls, after one warm-up call."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return Timing(statistics.median(times[1:]))


def time_alternately(*timers: Callable[[], Timing], round_count: int = 7) -> list[Timing]:
    """Return each timer's median over rounds in which they take turns.

    The speed of a shared machine drifts, so only neighbouring measurements can be compared.
    """
    rounds = []
    for _ in range(round_count):
        for timer in timers:
            time.sleep(0.1)  # idle thread pools spin for a while
            rounds.append(timer())
    return [
        sorted(rounds[index :: len(timers)], key=lambda timing: timing.seconds)[round_count // 2]
        for index in range(len(timers))
    ]


def time_process(*command: object, repeats: int = 1) -> Timing:
    runs = []
    for _ in range(repeats):
        completed = subprocess.run(
            [sys.executable, "-c", _LAUNCHER, *map(str, command)], capture_output=True, text=True
        )
        if completed.returncode:
            sys.exit(completed.stderr)
        runs.append(tuple(map(float, completed.stdout.split())))
    return Timing(*sorted(runs)[repeats // 2])


def format_row(
    label: str, timing: Timing, baseline_name: str = "", baseline: Timing | None = None
) -> str:
    ratio = ""
    if baseline:
        speedup = baseline.seconds / timing.seconds
        ratio = f"{speedup:.1f}× as fast" if speedup >= 1 else f"{1 / speedup:.2f}× the time"
    memory = f"{timing.peak_bytes / 1e6:,.0f} MB" if timing.peak_bytes else ""
    return (
        "| "
        + " | ".join(map(str, (label, timing, memory, baseline_name, baseline or "", ratio)))
        + " |"
    )


def make_test_image(width: int, height: int) -> np.ndarray:
    """A real photo at any size, with sensor noise so that it does not compress unnaturally."""
    pixels = cv2.resize(skimage.data.stereo_motorcycle()[0], (width, height))
    return cv2.add(pixels, np.random.default_rng(0).integers(0, 6, pixels.shape, np.uint8))
