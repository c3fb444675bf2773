"""The hidden files of hashes by which commands recognise their own output."""

import os
import stat
import threading
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from itertools import count
from pathlib import Path

import xxhash

FILE_NAME = ".caffe-intrinsic"
# Neither follow a symbolic link nor wait on a FIFO. Windows has neither flag.
_OPEN_FLAGS = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)
Entry = tuple[str, ...]


def _hash_entry(entry: Entry) -> bytes:
    return xxhash.xxh3_64_hexdigest(os.fsencode("\0".join(entry))).encode()


def _open_regular_file(path: str, flags: int) -> int:
    descriptor = os.open(path, flags | _OPEN_FLAGS, 0o666)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise PermissionError(f"{path} is not a regular file")
    return descriptor


class ManifestFile:
    """An append-only set of hashed entries, stored in `directory`. Threads may share it.

    A user who cannot append to `FILE_NAME` appends to `FILE_NAME-2`, and so on. All are read.
    """

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._hashes: set[bytes] = set()
        self._offsets: Counter[Path] = Counter()
        self._lock = threading.Lock()

    def _get_path(self, file_number: int) -> Path:
        return self._directory / (FILE_NAME if file_number == 1 else f"{FILE_NAME}-{file_number}")

    def _read_new_lines(self) -> None:
        for path in map(self._get_path, count(1)):
            if not os.path.lexists(path):
                return
            with suppress(OSError), open(path, "rb", opener=_open_regular_file) as file:
                file.seek(self._offsets[path])
                lines, newline, _ = file.read().rpartition(b"\n")
                self._offsets[path] += len(lines + newline)
                self._hashes.update(lines.split())

    def __contains__(self, entry: Entry) -> bool:
        with self._lock:
            self._read_new_lines()
            return _hash_entry(entry) in self._hashes

    def add_entries(self, entries: Iterable[Entry]) -> None:
        hashes = [_hash_entry(entry) for entry in entries]
        if self._hashes.issuperset(hashes):
            return
        for path in map(self._get_path, count(1)):
            try:
                descriptor = _open_regular_file(str(path), os.O_WRONLY | os.O_APPEND | os.O_CREAT)
            except OSError:
                if os.path.lexists(path):
                    continue
                raise
            with open(descriptor, "ab") as file:
                file.write(b" " + b" ".join(hashes) + b"\n")
            return
