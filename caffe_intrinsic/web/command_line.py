"""Format the `compose` command that repeats an export."""

import os
import shlex
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import fields, is_dataclass
from typing import Any

from ..jobs.compose import DecompositionSources
from ..jobs.edit_pipeline import RegionEdit


def _format_value(value: Any) -> str:
    if isinstance(value, tuple):
        return ",".join(map(_format_value, value))
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _iter_options(settings: Any) -> Iterator[list[str]]:
    """Yield an option and its values for each dataclass field that differs from its default."""
    for field in fields(settings):
        value = getattr(settings, field.name)
        option = f"--{field.name.replace('_', '-')}"
        if value == field.default:
            continue
        if is_dataclass(value):
            yield from _iter_options(value)
        elif value is True:
            yield [option]
        elif field.name == "corners":
            yield [option, *map(_format_value, value)]
        elif isinstance(value, tuple) and isinstance(value[0], tuple):
            yield from ([option, _format_value(point)] for point in value)
        else:
            yield [option, _format_value(value)]


def format_command(
    sources: DecompositionSources, edits: Sequence[RegionEdit], layer: str | None, output_name: str
) -> list[str]:
    """Return the command in quoted parts, one for each option, to be joined by spaces."""
    parts = [["caffe-intrinsic", "compose"], *_iter_options(sources)]
    for index, edit in enumerate(edits):
        if index and edit.area.is_whole_image:
            parts.append(["--everywhere"])
        parts.extend(_iter_options(edit))
    if layer:
        parts.append(["--only", layer])
    parts.append(["-o", output_name])
    return [
        subprocess.list2cmdline(part) if os.name == "nt" else shlex.join(part) for part in parts
    ]
