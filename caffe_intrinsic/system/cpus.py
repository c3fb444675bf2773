"""The number of CPUs that the current thread may use."""

import os
import threading

import cv2

_thread_state = threading.local()


def count_usable_cpus() -> int:
    """Count the CPUs that the affinity mask and the container's quota allow."""
    if getattr(_thread_state, "is_limited", False):
        return 1
    initial_count = int(cv2.getNumberOfCPUs())
    if hasattr(os, "sched_getaffinity"):
        return min(initial_count, len(os.sched_getaffinity(0)))
    return initial_count


def limit_thread_to_one_cpu() -> None:
    """Make `count_usable_cpus` return 1 in this thread, for a pool with one thread per CPU."""
    _thread_state.is_limited = True
