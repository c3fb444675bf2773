"""Installs conda-forge programs into the per-user cache, with no conda on the machine."""

import asyncio
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import rattler
from filelock import FileLock

from ..errors import IntrinsicError
from .files import get_cache_directory

CHANNELS = ["conda-forge"]


def ensure_environment(
    name: str, specs: Sequence[str], no_deps_specs: Mapping[str, str] | None = None
) -> Path:
    """Return the prefix that contains `specs`, and install it on first use.

    `no_deps_specs` maps additional specs to their SHA-256. Their dependencies are not installed.
    """
    prefix = get_cache_directory() / name
    # A conda prefix cannot be renamed, so a marker file signals completion.
    marker = prefix / ".complete"
    if marker.exists():
        return prefix
    prefix.mkdir(parents=True, exist_ok=True)
    with FileLock(prefix / ".lock"):
        if not marker.exists():
            print(f"Installing {name} into {prefix} (once)", file=sys.stderr)
            try:
                asyncio.run(_install(prefix, specs, no_deps_specs or {}))
            except Exception as error:  # rattler's errors share no base class
                reason = str(error).strip().partition("\n")[0]
                raise IntrinsicError(f"could not install {name}: {reason}") from error
            marker.touch()
            time.sleep(0.3)  # rattler's threads crash a Python that exits before they are idle
    return prefix


async def _install(prefix: Path, specs: Sequence[str], no_deps_specs: Mapping[str, str]) -> None:
    records = await rattler.solve(CHANNELS, specs, virtual_packages=rattler.VirtualPackage.detect())
    for spec, sha256 in no_deps_specs.items():
        record_groups = await rattler.Gateway().query(
            CHANNELS, [rattler.Subdir.current()], [spec], recursive=False
        )
        matching = [
            record
            for group in record_groups
            for record in group
            if record.sha256 == bytes.fromhex(sha256)
        ]
        if not matching:
            raise IntrinsicError(f"the channel has no {spec} with the expected checksum")
        records.append(matching[0])
    await rattler.install(records, prefix, show_progress=sys.stderr.isatty())
