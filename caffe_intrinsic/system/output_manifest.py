"""The overwrite policy for output files.

A command replaces only an unedited file that it wrote from the same input content. For each file
that it writes, it adds entries to the directory's manifest.
"""

import copy
import hashlib
import os
import stat
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import xxhash

from ..errors import IntrinsicError
from .files import create_temporary_path, hold_lock, remove_stale_temporary_files, replace_file
from .manifest_file import FILE_NAME, Entry, ManifestFile

MANIFEST_NAME = FILE_NAME


def compute_checksum(path: Path) -> str:
    """Compute the XXH3-128 hash of the file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


def has_label(manifest: ManifestFile, path: Path, label: str) -> bool:
    """Return whether `path` is unedited since `OutputManifest.open_files` gave it `label`."""
    if (path.name, "label", label) not in manifest or not path.is_file():
        return False
    return (path.name, compute_checksum(path), "label", label) in manifest


def _get_inode(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _describe_inode(path: Path) -> str:
    """Return an identifier that is unchanged by a rename, and changed by any write."""
    status = path.stat()
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns}"


def _is_protected_by_sticky_bit(path: Path) -> bool:
    """In a directory such as /tmp, only root and the two owners may replace `path`."""
    directory = path.parent.stat()
    owners = 0, directory.st_uid, path.lstat().st_uid
    return bool(directory.st_mode & stat.S_ISVTX) and os.geteuid() not in owners


class OutputManifest:
    """The files that one command writes into one directory. Thread-safe.

    `inputs` are the files that the command reads. They are never replaced, through any link.
    `overwrite` disables the rest of the policy.

    The `source` parameter of a method is the input of a result: a file, identified by its content,
    or a directory, identified by its path. Omit it if the user named the result; any unedited
    recorded file may then be replaced.

    Manifests up to version 0.4.0 identified a file by its path too. For such an entry,
    `verify_source(result, source)` returns whether `source` still has the content of `result`.
    """

    def __init__(
        self,
        directory: Path,
        inputs: Iterable[Path | None] = (),
        overwrite: bool = False,
        verify_source: Callable[[Path, Path], bool] = lambda result, source: False,
    ) -> None:
        self.directory = directory
        self.overwrite = overwrite
        self._inputs = {_get_inode(path) for path in inputs if path and os.path.exists(path)}
        self._manifest = ManifestFile(directory)
        self._verify_source = verify_source
        self._source_hashes: dict[Path, str] = {}
        self._lock = threading.RLock()
        remove_stale_temporary_files(directory)

    def open_subdirectory(self, subdirectory: Path) -> "OutputManifest":
        """Return the manifest of a relative `subdirectory`, which protects the same inputs."""
        if subdirectory == Path():
            return self
        outputs = copy.copy(self)
        outputs.directory = self.directory / subdirectory
        outputs._manifest = ManifestFile(outputs.directory)
        remove_stale_temporary_files(outputs.directory)
        return outputs

    def _list_locations(self, source: Path) -> list[str]:
        """List the absolute and relative paths of `source`; results may move with it or alone."""
        path = source.resolve()
        with suppress(ValueError):  # on Windows, between drives
            return [str(path), os.path.relpath(path, self.directory.resolve())]
        return [str(path)]

    def _list_identities(self, source: Path) -> list[str]:
        if not source.is_file():
            return [*self._list_locations(source), _describe_inode(source)]
        return [f"content {self.hash_source(source)}"]

    def hash_source(self, source: Path) -> str:
        """Return the checksum that the file `source` had when it was first seen."""
        if source not in self._source_hashes:
            self._source_hashes[source] = compute_checksum(source)
        return self._source_hashes[source]

    def _was_made_from(self, name: str, checksum: str, source: Path) -> bool:
        def is_recorded(identities: list[str]) -> bool:
            return any((name, checksum, identity) in self._manifest for identity in identities)

        if is_recorded([*self._list_identities(source), _describe_inode(source)]):
            return True
        locations = self._list_locations(source)
        return is_recorded(locations) and self._verify_source(self.directory / name, source)

    def _add_entries(
        self, name: str, checksum: str, source: Path | None, labels: Iterable[str] = ()
    ) -> None:
        identities = self._list_identities(source) if source else ()
        entries: list[Entry] = [(name,), (name, checksum)]
        entries += [(name, checksum, identity) for identity in identities]
        for label in labels:
            entries += [(name, "label", label), (name, checksum, "label", label)]
        self._manifest.add_entries(entries)

    def has_label(self, name: str, label: str) -> bool:
        return has_label(self._manifest, self.directory / name, label)

    def is_recorded(self, name: str) -> bool:
        """Return whether the manifest lists `name`, even if the file was edited since."""
        return (name,) in self._manifest

    def is_unedited(self, name: str, source: Path | None = None) -> bool:
        """Return whether `name` is unchanged since it was written, from `source` if given."""
        path = self.directory / name
        if path.is_symlink() or not path.is_file():
            return False
        checksum = compute_checksum(path)
        if source:
            return self._was_made_from(name, checksum, source)
        return (name, checksum) in self._manifest

    def is_input(self, name: str) -> bool:
        return (self.directory / name).exists() and _get_inode(
            self.directory / name
        ) in self._inputs

    def find_conflict(self, name: str, source: Path | None = None) -> str | None:
        """Return the error message if `name` may not be written, and otherwise None."""
        path = self.directory / name
        if not os.path.lexists(path):
            return None
        if self.is_input(name):
            return f"{path} is one of the inputs; choose another name or directory"
        if path.exists() and not path.is_file():
            return f"{path} is not a file; choose another name or directory"
        if _is_protected_by_sticky_bit(path):
            return f"{path} belongs to another user; choose another name or directory"
        if self.overwrite:
            return None
        if path.is_symlink() or not self.is_recorded(name):
            reason = "is not a file that this program is known to have written"
        elif (name, checksum := compute_checksum(path)) not in self._manifest:
            reason = "has been changed since it was written"
        elif source and not self._was_made_from(name, checksum, source):
            reason = "was made from another input"
        else:
            return None
        return f"{path} {reason}; move it, or add --overwrite"

    def check(self, *names: str, source: Path | None = None) -> None:
        """Raise if any of `names` may not be written. Call it before long computations."""
        if source:
            self._list_identities(source)  # hashes it now, as it may be replaced during the work
        for name in names:
            if conflict := self.find_conflict(name, source):
                raise IntrinsicError(conflict)

    @contextmanager
    def open_files(
        self, *names: str, source: Path | None = None, labels: Sequence[str] = ()
    ) -> Iterator[list[Path]]:
        """Yield a temporary path for each of `names`, and rename all of them on success.

        The manifest records `labels` for each file; see `has_label`.
        """
        self.check(*names, source=source)
        with create_temporary_path(self.directory / names[0]) as temporary_directory:
            temporary_directory.mkdir(0o700)  # the replaced files may be private
            temporary_paths = {name: temporary_directory / Path(name).name for name in names}
            try:
                yield list(temporary_paths.values())
            except IntrinsicError as error:
                raise IntrinsicError(
                    str(error).replace(str(temporary_directory), str(temporary_directory.parent))
                ) from None
            checksums = {
                name: compute_checksum(temporary_path)
                for name, temporary_path in temporary_paths.items()
            }
            with self._lock, hold_lock(self.directory / f"{MANIFEST_NAME}-lock"):
                self.check(*names, source=source)  # the files may have changed meanwhile
                for name, checksum in checksums.items():
                    self._add_entries(name, checksum, source, labels)
                for name, temporary_path in temporary_paths.items():
                    replace_file(temporary_path, self.directory / name)

    def write(self, name: str, content: str | bytes, source: Path | None = None) -> None:
        with self.open_files(name, source=source) as (temporary_path,):
            temporary_path.write_bytes(content.encode() if isinstance(content, str) else content)

    def remove(self, name: str) -> None:
        """Delete `name` if the policy allows replacing it."""
        if not self.find_conflict(name):
            (self.directory / name).unlink(missing_ok=True)

    def register_file(self, name: str, source: Path | None = None) -> None:
        """Record a file that had to be written in place, such as a log."""
        if (self.directory / name).is_file():
            self._add_entries(name, compute_checksum(self.directory / name), source)

    def register_existing_files(self, *names: str, source: Path | None = None) -> None:
        """Register `names` if the directory has no manifest, as after a copy by `cp *`.

        The caller must have verified that this program wrote the directory, such as by run.json.
        """
        if not (self.directory / MANIFEST_NAME).exists():
            for name in names:
                self.register_file(name, source)


@contextmanager
def open_named_output(path: Path, inputs: Iterable[Path | None], overwrite: bool) -> Iterator[Path]:
    """Yield a temporary path for the single output file `path`, which the user named with -o."""
    with OutputManifest(path.parent, inputs, overwrite).open_files(path.name) as (temporary_path,):
        yield temporary_path


@contextmanager
def lock_directory(directory: Path, part: str = "all") -> Iterator[None]:
    """Lock `part` of `directory`, or raise if it is locked. Remove stale temporary files."""
    directory.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(hold_lock(directory / f"{MANIFEST_NAME}-{part}-lock", wait=False))
        except TimeoutError:
            raise IntrinsicError(f"another command is writing into {directory}") from None
        for subdirectory in (directory, *directory.glob("*/")):
            remove_stale_temporary_files(subdirectory)
        yield
