"""HDF5 shards and their list files, as Caffe's HDF5Data layer reads them."""

import os
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import h5py
import numpy as np

from ..errors import IntrinsicError
from .records import read_record


def _read_entries(list_file: Path) -> list[Path]:
    lines = list_file.read_text("utf-8-sig", "surrogateescape").splitlines()
    return [Path(line) for line in map(str.strip, lines) if line]


def read_shard_list(path: Path) -> list[Path]:
    """Return the shards that `path` lists. In a moved or copied directory, use the local ones."""
    shards = []
    entries = _read_entries(path)
    is_copy = len({entry.parent for entry in entries}) == 1 and os.path.isfile(
        entries[0].parent / path.name
    )
    content_hash = (read_record(path.with_name("shards.json")) or {}).get("stamp")
    for entry in entries:
        beside_list = path.parent / entry.name
        if (
            content_hash and f"-{content_hash}-" in entry.name
        ):  # make-hdf5 wrote it into this directory
            candidates = [beside_list]
        elif is_copy:  # the list still names the original's shards
            candidates = [beside_list, entry]
        else:
            candidates = [entry, path.parent / entry, beside_list]
        shard_path = next((candidate for candidate in candidates if candidate.is_file()), None)
        if shard_path is None:
            raise IntrinsicError(f"{path} lists {entry}, but {candidates[0]} does not exist")
        shards.append(shard_path.absolute())
    if not shards:
        raise IntrinsicError(f"{path} lists no HDF5 files")
    return shards


def _open_shard(path: Path) -> h5py.File:
    try:
        return h5py.File(path, "r", locking=False)
    except OSError:
        raise IntrinsicError(f"{path} is damaged or is not an HDF5 file") from None


class Shards:
    """The cyclic sequence of rows that an HDF5Data layer reads, with random access."""

    def __init__(
        self, list_file: Path, names: Sequence[str], shuffle: bool = False, seed: int = 0
    ) -> None:
        self.paths = read_shard_list(list_file)
        self.names = list(names)
        self.shuffle = shuffle
        self.seed = seed
        self.shapes: dict[str, tuple[int, ...]] = {}
        self.row_counts = np.array([self._validate_shard(path) for path in self.paths])
        self.rows = int(self.row_counts.sum())
        self._get_datasets = lru_cache(4)(self._open_datasets)

    def _validate_shard(self, path: Path) -> int:
        """Check the shard's datasets against `self.shapes`, and return its row count."""
        with _open_shard(path) as file:
            for name in self.names:
                if name not in file:
                    raise IntrinsicError(f"{path} has no '{name}' (it has {', '.join(file)})")
                if self.shapes.setdefault(name, file[name].shape[1:]) != file[name].shape[1:]:
                    raise IntrinsicError(
                        f"{path}: '{name}' has shape {file[name].shape[1:]}, "
                        f"but {self.shapes[name]} in earlier shards"
                    )
            row_counts = {len(file[name]) for name in self.names}
        if len(row_counts) > 1:
            raise IntrinsicError(f"{path}: its datasets differ in length: {sorted(row_counts)}")
        if 0 in row_counts:
            raise IntrinsicError(f"{path}: its datasets are empty")
        return row_counts.pop()

    def _open_datasets(self, shard_index: int) -> dict[str, h5py.Dataset]:
        file = _open_shard(self.paths[shard_index])
        return {name: file[name] for name in self.names}

    def _compute_order(self, count: int, *key: int) -> np.ndarray:
        if not self.shuffle:
            return np.arange(count)
        return np.random.default_rng([self.seed, *key]).permutation(count)

    def locate(self, position: int) -> tuple[int, int]:
        """Return the shard index and row index of `position`."""
        epoch, row_index = divmod(position, self.rows)
        order = self._compute_order(len(self.paths), epoch)
        starts = np.r_[0, self.row_counts[order].cumsum()]
        order_index = np.searchsorted(starts, row_index, "right") - 1
        shard_index = int(order[order_index])
        row_count = int(self.row_counts[shard_index])
        return shard_index, int(
            self._compute_order(row_count, epoch, shard_index + 1)[row_index - starts[order_index]]
        )

    def rotate_to_position(self, position: int, stem: Path) -> list[Path]:
        """Return shards that continue the sequence from `position`.

        If that is inside an unshuffled shard, write its two parts to `stem`.head and `stem`.tail.
        """
        shard_index, row_index = self.locate(position)
        if self.shuffle or not row_index:
            return self.paths[shard_index:] + self.paths[:shard_index]
        head, tail = (stem.with_suffix(f".{part}") for part in ("head", "tail"))
        for path, rows in ((head, np.s_[:row_index]), (tail, np.s_[row_index:])):
            with h5py.File(path, "w") as file:
                file.update(
                    {name: data[rows] for name, data in self._get_datasets(shard_index).items()}
                )
        return [tail, *self.paths[shard_index + 1 :], *self.paths[:shard_index], head]

    def __getitem__(self, position: int) -> dict[str, np.ndarray]:
        shard_index, row_index = self.locate(position)
        return {
            name: np.asarray(data[row_index], np.float32)
            for name, data in self._get_datasets(shard_index).items()
        }
