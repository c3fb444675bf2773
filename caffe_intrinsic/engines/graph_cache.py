"""A disk cache of what is slow to derive from a bundled model, such as its optimised graph.

An entry is its content, followed by a checksum of that content and of everything it depends on.
So a stale entry and a damaged one both fail one comparison, and are rebuilt.
"""

import platform
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

import cv2
import xxhash

from ..system.files import get_cache_directory, write_atomic

CHECKSUM_SIZE = 16
READ_SIZE = 2**18  # fits in the CPU cache
CPU_FEATURE_COUNT = 512  # OpenCV's CV_HARDWARE_MAX_FEATURE
SOURCE_DIRECTORIES = ("engines", "formats")


def hash_files(paths: Iterable[Path]) -> bytes:
    hasher = xxhash.xxh3_128()
    for path in paths:
        with path.open("rb", buffering=0) as file:
            while block := file.read(READ_SIZE):
                hasher.update(block)
    return hasher.digest()


@cache
def _hash_environment() -> bytes:
    """Hash the code that builds an entry, and the instruction sets that it is optimised for."""
    package = Path(__file__).parents[1]
    sources = sorted(path for name in SOURCE_DIRECTORIES for path in package.glob(f"{name}/*.py"))
    features = bytes(map(cv2.checkHardwareSupport, range(CPU_FEATURE_COUNT)))
    return hash_files(sources) + platform.machine().encode() + features


def _compute_checksum(key: bytes, content: bytes) -> bytes:
    return xxhash.xxh3_128_digest(_hash_environment() + key + xxhash.xxh3_128_digest(content))


def load_cached(name: str, key: bytes, build: Callable[[], bytes]) -> bytes:
    """Return the entry `name` if it was stored with `key`. Otherwise `build` it, and store it."""
    path = get_cache_directory() / "graphs" / name
    with suppress(OSError), path.open("rb") as file:
        content = file.read(max(path.stat().st_size - CHECKSUM_SIZE, 0))
        if file.read() == _compute_checksum(key, content):
            return content
    content = build()
    with suppress(OSError):
        write_atomic(path, content + _compute_checksum(key, content))
    return content
