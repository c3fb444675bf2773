"""The package's exception type, and helpers that format error messages."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager


class IntrinsicError(ValueError):
    """An error that the user can correct. The message is one line that names the cause."""


@contextmanager
def prefix_errors(source: object) -> Iterator[None]:
    """Prefix the message of any `IntrinsicError` with `source`, if that is a path."""
    try:
        yield
    except IntrinsicError as error:
        if isinstance(source, str | os.PathLike):
            raise IntrinsicError(f"{os.fspath(source)}: {error}") from None
        raise


def describe_error(error: BaseException) -> str:
    """Format an expected `error` as one line."""
    if isinstance(error, MemoryError):
        return "there is not enough memory"
    if isinstance(error, OSError) and (name := error.filename2 or error.filename):
        has_surrogates = re.search("[\udc80-\udcff]", str(name))
        if isinstance(error, FileNotFoundError) and has_surrogates:
            return f"{name}: {error.strerror} (the name is not UTF-8)"
        return f"{name}: {error.strerror}"
    return " ".join(str(error).split("\n"))
