"""A cache for the intermediate results of an edit."""

import threading
from collections.abc import Callable, Hashable
from typing import Any

import cachetools

CacheLookup = Callable[[Hashable, Callable[[], Any]], Any]  # returns a cached value, or computes it


def compute_uncached(key: Hashable, compute: Callable[[], Any]) -> Any:
    return compute()


def create_cache(max_size: int) -> CacheLookup:
    """Return a thread-safe `get_or_compute(key, compute)` that keeps the last `max_size` values."""
    return cachetools.cached(
        cachetools.LRUCache(max_size), key=lambda key, _: key, condition=threading.Condition()
    )(compute_uncached)
