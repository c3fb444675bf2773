"""The cache directory, file locks and atomic writes."""

import os
import re
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PathLike = str | os.PathLike[str]
_TEMPORARY_NAME = re.compile(r"(\.partial-[0-9a-f]{12})(-lock|\.[^.]+)?")


def get_cache_directory() -> Path:
    """Return the per-user directory for Caffe, LLVM, and downloaded data and models."""
    import platformdirs

    override = os.environ.get("CAFFE_INTRINSIC_CACHE")
    return (
        Path(override).absolute() if override else platformdirs.user_cache_path("caffe-intrinsic")
    )


@contextmanager
def hold_lock(lock_path: Path, wait: bool = True) -> Iterator[None]:
    """Hold a lock that is released if the process dies.

    Without `wait`, raise TimeoutError if it is already held.
    """
    from filelock import FileLock

    # Mode 666 lets another user of a shared directory wait for the lock, or take a stale one.
    with FileLock(lock_path, -1 if wait else 0, mode=0o666, poll_interval=0.002):
        try:
            yield
        finally:
            with suppress(OSError):
                lock_path.unlink()


def _remove_path(temporary_path: Path) -> None:
    if temporary_path.is_dir():
        shutil.rmtree(temporary_path)
    temporary_path.unlink(missing_ok=True)


@contextmanager
def create_temporary_path(target: Path) -> Iterator[Path]:
    """Yield a hidden path beside `target`, locked against clean-up, and remove it on exit."""
    target.parent.mkdir(parents=True, exist_ok=True)
    stem = f".partial-{os.urandom(6).hex()}"
    temporary_path = target.with_name(stem + target.suffix)
    try:
        with hold_lock(target.with_name(f"{stem}-lock")):
            try:
                yield temporary_path
            finally:
                _remove_path(temporary_path)
    except OSError as error:
        if error.strerror and stem in str(error.filename or stem):
            raise OSError(error.errno, error.strerror, str(target)) from None
        raise


def remove_stale_temporary_files(directory: Path) -> None:
    """Remove the temporary files that killed processes left in `directory`."""
    for temporary_path in directory.glob(".partial-*"):
        if match := _TEMPORARY_NAME.fullmatch(temporary_path.name):
            with suppress(OSError), hold_lock(directory / f"{match[1]}-lock", wait=False):
                if not temporary_path.name.endswith("-lock"):
                    _remove_path(temporary_path)


def replace_file(temporary_path: Path, target: Path) -> None:
    """Rename `temporary_path` to `target`, keeping a regular file's mode, group and owner."""
    if target.is_file() and not target.is_symlink():
        status = target.stat()
        if os.name == "posix":
            with suppress(OSError):  # a user can set only their own groups, and only root an owner
                os.chown(temporary_path, -1, status.st_gid)
                os.chown(temporary_path, status.st_uid, -1)
        with suppress(OSError):  # FAT and some network file systems have no modes
            temporary_path.chmod(stat.S_IMODE(status.st_mode) & 0o777)
    temporary_path.replace(target)


@contextmanager
def open_atomic_path(target: Path) -> Iterator[Path]:
    """Yield a temporary path for a file or directory, and rename it to `target` on success."""
    if _TEMPORARY_NAME.fullmatch(target.parent.name):  # the parent is itself renamed atomically
        yield target
        return
    with create_temporary_path(target) as temporary_path:
        yield temporary_path
        replace_file(temporary_path, target)


def write_atomic(target: Path, content: str | bytes) -> None:
    with open_atomic_path(target) as temporary_path:
        temporary_path.write_bytes(content.encode() if isinstance(content, str) else content)
