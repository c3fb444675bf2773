"""Prevents a deadlock in libvips after a fork.

Its thread pool assigns work to idle threads, which a child process does not inherit. It starts new
threads only when all are busy, so this handler blocks every worker during the fork.
"""

import ctypes
import os
import sys
import time
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from threading import Event, get_native_id

_blocked_thread_ids: SimpleQueue[int] = SimpleQueue()
_fork_done = Event()


@ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)
def _block_worker(*_: object) -> None:
    fork_done = _fork_done
    _blocked_thread_ids.put(get_native_id())
    fork_done.wait()


def _list_thread_ids() -> set[int]:
    return set(map(int, os.listdir("/proc/self/task")))


def _is_worker(thread_id: int) -> bool:
    with suppress(OSError):  # the thread has exited
        return Path(f"/proc/self/task/{thread_id}/comm").read_bytes() == b"libvips worker\n"
    return False


def _block_all_workers() -> None:
    global _fork_done
    if not (binding := sys.modules.get("_libvips")):
        return
    _fork_done = Event()
    initial_thread_ids = _list_thread_ids()
    handled_thread_ids = {
        thread_id for thread_id in initial_thread_ids if not _is_worker(thread_id)
    }
    execute = ctypes.CDLL(binding.__file__).vips_thread_execute
    # A request may start a new worker while an old one is still returning to the pool.
    for _ in range(2 * len(initial_thread_ids) + 32):
        if _list_thread_ids() <= handled_thread_ids or execute(b"fork", _block_worker, None):
            return
        handled_thread_ids.add(thread_id := _blocked_thread_ids.get())
        if thread_id not in initial_thread_ids:
            time.sleep(0.002)


if sys.platform == "linux":
    os.register_at_fork(before=_block_all_workers, after_in_parent=lambda: _fork_done.set())
