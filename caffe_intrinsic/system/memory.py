"""Tunes glibc's allocator, which by default returns freed blocks to the kernel."""

import ctypes
import platform

import numpy as np

_TRIM_THRESHOLD = -1
_MMAP_THRESHOLD = -3
_MMAP_MAX = -4


def retain_freed_memory(retain_all: bool = False) -> None:
    """Reuse freed blocks of up to 32 MB or, with `retain_all`, of any size, at a higher peak."""
    if platform.libc_ver()[0] == "glibc":
        set_option = ctypes.CDLL(None).mallopt
        set_option(_TRIM_THRESHOLD, 2**31 - 1 if retain_all else 128 << 20)
        set_option(*((_MMAP_MAX, 0) if retain_all else (_MMAP_THRESHOLD, 32 << 20)))


def raise_trim_threshold() -> None:
    """Avoid thousands of page faults for each frame, without overriding the program's settings.

    When glibc frees a mapped block of up to 32 MB, it raises its own thresholds to that size.
    """
    np.empty(31 << 20, np.uint8)
