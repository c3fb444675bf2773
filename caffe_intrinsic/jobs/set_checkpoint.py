"""The solved gain fields of `decompose --consistent`, from which an interrupted run resumes."""

import zipfile
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

import numpy as np
import xxhash

from .. import __version__
from ..system.files import open_atomic_path
from ..system.output_manifest import MANIFEST_NAME, compute_checksum
from ..zoo.catalogue import DEFAULT_MODEL, RETINEX_NAMES, find_model
from .batch_options import BatchOptions

CHECKPOINT_NAME = f"{MANIFEST_NAME}-set.npz"


class SetCheckpoint:
    """A hidden file in the output directory. It is valid only for the same `key`.

    Attributes
    ----------
    key : str
        A hash of `input_hashes`, the options, the model's files and the version.
    """

    def __init__(self, options: BatchOptions, input_hashes: Iterable[str]) -> None:
        self._path = options.output_directory / CHECKPOINT_NAME
        parts = [__version__, repr(replace(options, overwrite=False)), *input_hashes]
        if options.model not in RETINEX_NAMES:
            files = find_model(options.model or DEFAULT_MODEL)
            parts += map(compute_checksum, (files.deploy, files.weights))
        self.key = xxhash.xxh3_128_hexdigest(ascii(parts).encode())

    def load(self) -> dict[int, np.ndarray] | None:
        """Return the gain fields by view index, or None if there is no valid checkpoint."""
        with (
            suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile),
            self._path.open("rb") as file,
            np.load(file) as archive,
        ):
            if archive["key"] == self.key:
                return dict(zip(archive["indices"].tolist(), archive["fields"], strict=True))
        return None

    def save(self, gain_fields: dict[int, np.ndarray]) -> None:
        with open_atomic_path(self._path) as path:
            np.savez(path, key=self.key, indices=[*gain_fields], fields=[*gain_fields.values()])

    def remove(self) -> None:
        self._path.unlink(missing_ok=True)
