"""Keeps objects in an unnamed temporary file, so that memory does not grow with their number."""

import mmap
import os
import pickle
import threading
import weakref
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO


def _close_file(file: IO[bytes]) -> None:
    with suppress(OSError):  # on a full disk, closing repeats the error of the failed write
        file.close()


class RecordStore[Record]:
    """A thread-safe mapping from an index to a record. The file is gone when the process ends."""

    def __init__(self, directory: Path | None = None) -> None:
        self._file = TemporaryFile(dir=directory)  # noqa: SIM115
        weakref.finalize(self, _close_file, self._file)
        self._extents: dict[int, tuple[int, int]] = {}
        self._lock = threading.Lock()

    def __contains__(self, index: int) -> bool:
        return index in self._extents

    def __setitem__(self, index: int, record: Record) -> None:
        data = pickle.dumps(record)
        with self._lock:
            offset = self._file.seek(0, os.SEEK_END)
            self._file.write(data)
            self._file.flush()
            self._extents[index] = offset, len(data)

    def __getitem__(self, index: int) -> Record:
        offset, size = self._extents[index]
        # Unlike a seek, a mapping is safe in forked processes, which share the file position.
        padding = offset % mmap.ALLOCATIONGRANULARITY
        with mmap.mmap(
            self._file.fileno(), padding + size, access=mmap.ACCESS_READ, offset=offset - padding
        ) as mapping:
            record: Record = pickle.loads(mapping[padding:])
        return record

    def list_indices(self) -> list[int]:
        return sorted(self._extents)
