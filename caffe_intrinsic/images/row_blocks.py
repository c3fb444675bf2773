"""Processes a large image in blocks of rows that fit in the CPU cache."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from ..system.cpus import count_usable_cpus

MIN_BLOCKS_PER_THREAD = 3
MAX_THREAD_COUNT = 4  # more threads would only wait for the GIL


def iter_row_blocks(image: np.ndarray, pixels_per_row: int | None = None) -> Iterator[slice]:
    """Yield slices of rows that are small enough for temporaries to stay in the CPU cache.

    `pixels_per_row` is how many pixels are processed for each row, if not the image's width.
    """
    row_count = max(1, 80_000 // (pixels_per_row or image.shape[1]))
    return (slice(top, top + row_count) for top in range(0, len(image), row_count))


def map_row_blocks(
    function: Callable[[slice], object], image: np.ndarray, pixels_per_row: int | None = None
) -> None:
    """Call `function` with each row slice of `image`, in several threads if it is large."""
    blocks = list(iter_row_blocks(image, pixels_per_row))
    thread_count = min(count_usable_cpus(), len(blocks) // MIN_BLOCKS_PER_THREAD, MAX_THREAD_COUNT)

    def process_blocks(thread_index: int) -> None:
        for rows in blocks[thread_index :: max(thread_count, 1)]:
            function(rows)

    with ThreadPoolExecutor(max(thread_count - 1, 1)) as pool:  # no thread starts until it has work
        results = pool.map(process_blocks, range(1, thread_count))
        process_blocks(0)
        list(results)
