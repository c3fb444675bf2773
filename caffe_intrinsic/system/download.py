"""HTTP downloads with retries, size limits and checksums."""

import hashlib
import re
import sys
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import TYPE_CHECKING

from .. import __version__
from ..errors import IntrinsicError
from .files import open_atomic_path

if TYPE_CHECKING:
    from requests import Response

TIMEOUT = 30  # seconds, for connecting and for each read
RETRY_DELAYS = (0.5, 2, 5)  # seconds before each retry
MAX_RETRY_DELAY = 310  # seconds; Hugging Face's rate limit window is five minutes
RETRYABLE_STATUS_CODES = (408, 429, 500, 502, 503, 504)
HEADERS = {"User-Agent": f"caffe-intrinsic/{__version__}"}  # Zenodo rejects library defaults


class NotFoundError(IntrinsicError):
    """The server responded with HTTP 404."""


def _write_response_body(
    response: "Response", target: Path, progress: bool, max_bytes: float
) -> str:
    """Write the body of `response` to `target`, and return its SHA-1."""
    from tqdm import tqdm

    digest = hashlib.sha1()
    content_length = response.raw.length_remaining
    with (
        target.open("wb") as file,
        tqdm(total=content_length, unit="B", unit_scale=True, disable=not progress) as progress_bar,
    ):
        for chunk in response.iter_content(1 << 16):
            if max(content_length or 0, file.tell() + len(chunk)) > max_bytes:
                raise IntrinsicError(f"{response.url} exceeds the limit of {max_bytes:,} bytes")
            digest.update(chunk)
            progress_bar.update(file.write(chunk))
    return digest.hexdigest()


def _parse_retry_delay(response: "Response") -> float | None:
    """Return the seconds that the server asks a client to wait, if it does."""
    headers = response.headers
    retry_after = headers.get("Retry-After", "").strip()
    if retry_after.isdecimal():
        return float(retry_after)
    with suppress(ValueError, OverflowError):
        return max(0, parsedate_to_datetime(retry_after).timestamp() - time.time())
    # Hugging Face, as in `"resolvers";r=0;t=55`. Other responses also have this header.
    reset = re.search(r";\s*t=(\d+)", headers.get("RateLimit", ""))
    if reset and response.status_code == 429:
        return float(reset[1]) + 1
    reset_time = headers.get("X-RateLimit-Reset", "")  # GitHub and Zenodo
    if headers.get("X-RateLimit-Remaining") == "0" and reset_time.isdecimal():
        return max(0, float(reset_time) - time.time()) + 1
    return None


def _explain_status(status_code: int, delay: float | None) -> tuple[str, bool]:
    """Return the reason for an HTTP error, and whether another attempt may succeed."""
    reason = f"HTTP {status_code}"
    advice = "try again later" if delay is None else f"try again in {delay:.0f} seconds"
    if status_code == 429 or (status_code == 403 and delay is not None):
        return f"{reason}, the server's rate limit is reached; {advice}", True
    if status_code == 401:
        return f"{reason}, it does not exist, or it is private and needs a login", False
    if status_code == 403:
        return f"{reason}, access is denied: it may be private or restricted", False
    if status_code in RETRYABLE_STATUS_CODES:
        return f"{reason}, the server is busy or failing; {advice}", True
    return reason, False


def _download_with_retries(url: str, target: Path, progress: bool, max_bytes: float) -> str:
    import requests
    from requests import exceptions

    for default_delay in (*RETRY_DELAYS, None):
        delay = None
        try:
            with requests.get(url, headers=HEADERS, stream=True, timeout=TIMEOUT) as response:
                if response.ok:
                    return _write_response_body(response, target, progress, max_bytes)
            delay = _parse_retry_delay(response)
            reason, is_transient = _explain_status(response.status_code, delay)
            if response.status_code == 404:
                raise NotFoundError(f"could not download {url}: {reason}")
        except exceptions.SSLError:
            reason = "its certificate or encryption was not accepted"
            is_transient = False
        except (exceptions.ConnectionError, exceptions.Timeout, exceptions.ChunkedEncodingError):
            reason = "the connection failed, timed out or was interrupted"
            is_transient = True
        except exceptions.RequestException as error:
            reason = str(error)
            is_transient = False
        if default_delay is None or not is_transient or (delay or 0) > MAX_RETRY_DELAY:
            break
        if delay and delay > max(RETRY_DELAYS):
            print(f"The server asks for a wait of {delay:.0f} seconds", file=sys.stderr)
        time.sleep(default_delay if delay is None else delay)
    raise IntrinsicError(f"could not download {url}: {reason}")


def download_file(
    url: str,
    target: Path,
    sha1: str | None = None,
    progress: bool = True,
    max_bytes: float = float("inf"),
) -> None:
    """Download `url` to `target` atomically, and retry after a transient error.

    Nothing is written if the transfer fails, exceeds `max_bytes`, or does not match `sha1`.
    """
    if not url.lower().startswith(("http://", "https://")):
        raise IntrinsicError(f"only http and https URLs are supported, not '{url}'")
    with open_atomic_path(target) as temporary_path:
        actual_sha1 = _download_with_retries(url, temporary_path, progress, max_bytes)
        if sha1 and actual_sha1 != sha1.lower():
            raise IntrinsicError(f"the file at {url} does not have the sha1 {sha1}")
