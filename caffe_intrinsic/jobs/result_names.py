"""Build and parse the file names of a result: `<stem>_<layer>.<ext>`, or `<stem>.psd`."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

REQUIRED_LAYERS = ("albedo", "shading")
OPTIONAL_LAYERS = ("highlights", "compare")
ALL_LAYERS = (*REQUIRED_LAYERS, *OPTIONAL_LAYERS)
IMAGE_LAYER_SUFFIXES = (".png", ".tiff", ".exr", ".npy")
LAYER_SUFFIXES = (*IMAGE_LAYER_SUFFIXES, ".mp4")
# The manifest label of a result of `--only`, whose name does not identify it as a result.
SINGLE_LAYER_LABEL = "single layer"

_LAYER_NAME_PATTERN = re.compile(rf"(.*)_({'|'.join(ALL_LAYERS)})(\.\w+)", re.DOTALL)


class LayerName(NamedTuple):
    stem: str
    layer: str
    suffix: str


def format_layer_name(stem: str, layer: str, suffix: str) -> str:
    return f"{stem}_{layer}{suffix}"


def parse_layer_name(path: Path) -> LayerName | None:
    match = _LAYER_NAME_PATTERN.fullmatch(path.name)
    return LayerName(*match.groups()) if match else None


def parse_result_name(path: Path) -> tuple[str, str | None]:
    """Return the stem and the layer in a result's name. A PSD has no layer in its name."""
    name = None if path.suffix == ".psd" else parse_layer_name(path)
    return (name.stem, name.layer) if name else (path.stem, None)


def get_pair_paths(directory: Path, stem: str, suffix: str) -> dict[str, Path]:
    """Return the paths of the albedo and the shading, by layer."""
    return {layer: directory / format_layer_name(stem, layer, suffix) for layer in REQUIRED_LAYERS}


def iter_result_names(stem: str) -> Iterator[str]:
    """Yield every file name that a result with this stem can have."""
    yield f"{stem}.psd"
    for layer in ALL_LAYERS:
        for suffix in LAYER_SUFFIXES:
            yield format_layer_name(stem, layer, suffix)
