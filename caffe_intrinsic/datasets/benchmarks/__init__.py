"""Benchmark datasets. Each reader's `find_benchmark` returns None for another layout."""

from pathlib import Path

from ...errors import IntrinsicError
from . import iiw, mit, relit, rendered, shadows, sintel
from .benchmark import Benchmark, View

__all__ = ["Benchmark", "View", "open_benchmark"]

BENCHMARK_READERS = (mit, sintel, iiw, shadows, rendered, relit)  # the loosest layout comes last


def open_benchmark(root: Path, only: str | None = None) -> Benchmark:
    """Detect the benchmark at `root`, which may be any directory level of its archive.

    `only` is the first word of a group's name, or "all". Each dataset has a default.
    """
    if not root.is_dir():
        raise IntrinsicError(f"{root} is not a directory")
    for reader in BENCHMARK_READERS:
        if benchmark := reader.find_benchmark(root.resolve()):
            return benchmark.select_subset(only or benchmark.default_group)
    expected = "; ".join(reader.LAYOUT for reader in BENCHMARK_READERS)
    raise IntrinsicError(f"{root} holds no set to score on. Expected one of: {expected}")
