"""Maps a function over images on every CPU, lazily, in order and in bounded memory."""

import copy
import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import IntrinsicError
from ..images.read import read_pixel_count
from ..system.cpus import count_usable_cpus, limit_thread_to_one_cpu
from .tensors import is_tensor

MAX_PIXELS_IN_FLIGHT = 50_000_000


def _count_pixels(image: Any) -> int:
    if isinstance(image, str | os.PathLike):
        with suppress(OSError, ValueError):  # reported in its turn, when it is read
            return read_pixel_count(Path(image))
        return 0
    if hasattr(image, "shape"):  # the two longest axes, as channels may come first or last
        return math.prod(sorted(image.shape)[-2:])
    return int(np.prod(getattr(image, "size", 0)))


def _copy_image(image: Any) -> Any:
    """Copy `image`: a camera or a PIL animation yields one object, modified each time."""
    return image.detach().to("cpu", copy=True) if is_tensor(image) else copy.copy(image)


def map_in_order[Item, Result](
    function: Callable[[Item], Result],
    images: Iterable[Item],
    max_pixel_count: int = MAX_PIXELS_IN_FLIGHT,
    get_image: Callable[[Item], object] = lambda item: item,
) -> Iterator[Result]:
    """Like `map`, with one image on each CPU, which is faster than dividing an image among them.

    At most two images a CPU are pending, with `max_pixel_count` pixels unless one alone has more.
    `get_image` returns the image of an item that is not one itself, such as an index.
    """
    if isinstance(images, str | os.PathLike):
        raise IntrinsicError("map takes many images, such as sorted(directory.glob('*.jpg'))")
    worker_count = count_usable_cpus()
    pool = ThreadPoolExecutor(worker_count, initializer=limit_thread_to_one_cpu)
    pending: deque[tuple[Future[Result], int]] = deque()

    def is_queue_full(pixel_count: int) -> bool:
        return (
            len(pending) >= 2 * worker_count
            or pixel_count + sum(size for _, size in pending) > max_pixel_count
        )

    iterator = iter(images)
    iteration_error = None
    try:
        while True:
            try:
                image = _copy_image(next(iterator))
            except Exception as error:  # the results before it are yielded first
                iteration_error = error
                break
            pixel_count = _count_pixels(get_image(image))
            while pending and is_queue_full(pixel_count):
                yield pending.popleft()[0].result()
            pending.append((pool.submit(function, image), pixel_count))
            while pending and pending[0][0].done():
                yield pending.popleft()[0].result()
        while pending:
            yield pending.popleft()[0].result()
        if not isinstance(iteration_error, StopIteration):
            raise iteration_error
    finally:
        pool.shutdown(cancel_futures=True)
