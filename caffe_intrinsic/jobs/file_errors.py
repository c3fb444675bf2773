"""Reports the failure of one file in a run over many."""

import errno
import os
import sys
from collections.abc import Callable
from pathlib import Path

from ..errors import IntrinsicError, describe_error


def log_message(message: str) -> None:
    """Print a line to standard error, above the progress bar if there is one."""
    from tqdm import tqdm

    tqdm.write(message, sys.stderr)


def try_process(process: Callable[[Path], None], file: Path) -> str | None:
    """Call `process` on `file`, and return the error message if that fails."""
    try:
        process(file)
    except (IntrinsicError, OSError, MemoryError) as error:
        error_message = describe_error(error)
        return error_message if f"{file}:" in error_message else f"{file}: {error_message}"
    return None


def report_failure(error_message: str) -> None:
    """Log `error_message`, or raise it if the disk is full, as every later file would fail too."""
    if os.strerror(errno.ENOSPC) in error_message:
        raise IntrinsicError(f"{error_message}; stopped there")
    log_message(f"error: {error_message}")
