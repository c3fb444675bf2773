"""Maps files and EXR layers to render passes, by this package's names and Blender's."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from string import digits
from typing import NamedTuple

from ..errors import IntrinsicError, prefix_errors
from ..images.exr import read_pass_names

# The canonical name, then Blender 4's and 5's. Blender's "Normal" is omitted: it is in world space.
PASS_ALIASES = {
    "albedo": ("albedo", "diffcol", "diffusecolor"),
    "shading": ("shading", "diffuselight"),
    "direct": ("diffdir", "diffusedirect"),
    "indirect": ("diffind", "diffuseindirect"),
    "highlights": ("highlights",),
    "mask": ("mask", "alpha"),
    "normals": ("normals",),
    "depth": ("depth", "z"),
    "combined": ("combined", "image"),  # only its alpha is used
}
_PASSES_BY_ALIAS = {
    alias: (pass_name, rank)
    for pass_name, aliases in PASS_ALIASES.items()
    for rank, alias in enumerate(aliases)
}
DIFFUSE_PASSES = {"albedo", "shading", "direct", "indirect"}


class Frame(NamedTuple):
    """The passes of one sample."""

    number: str  # as written in the file names, or ""
    files: dict[str, Path]
    layers: dict[str, str]  # the layer name of each pass that is in a multilayer EXR


def _normalise_name(name: str) -> str:
    return re.sub(r"[ _.-]", "", name.lower())


def _parse_pass_path(path: Path) -> tuple[str, str, int] | None:
    """Return the frame number, pass name and alias rank of `path`, if it names a pass.

    The accepted forms are albedo0001.exr, 0001_albedo.exr and albedo/0001.exr.
    """
    name = path.parent.name + path.stem if path.stem.isdecimal() else path.stem
    match = re.fullmatch(r"(\d*)(\D+)(\d*)", _normalise_name(name))
    return (
        (match[1] + match[3], *_PASSES_BY_ALIAS[match[2]])
        if match and match[2] in _PASSES_BY_ALIAS
        else None
    )


def _group_by_frame(paths: list[Path]) -> dict[str, dict[str, Path]]:
    """Index `paths` by frame number and pass name. Of two aliases, the lower rank wins."""
    frames: dict[str, dict[str, Path]] = defaultdict(dict)
    paths_by_key: dict[tuple[str, str, int], Path] = {}
    for key, path in sorted((key, path) for path in paths if (key := _parse_pass_path(path))):
        frame_number, pass_name, _ = key
        if paths_by_key.setdefault(key, path) != path and pass_name != "combined":
            raise IntrinsicError(
                f"{path.parent} has both {paths_by_key[key].name} and {path.name}; keep one"
            )
        frames[frame_number].setdefault(pass_name, path)
    return frames


def _find_exr_layers(path: Path) -> dict[str, str]:
    """Return the layer name of each pass in a multilayer EXR, or {} for any other file."""
    parsed = _parse_pass_path(path)
    if path.suffix.lower() != ".exr" or (parsed and parsed[1] != "combined"):
        return {}
    with prefix_errors(path):
        names = read_pass_names(path)
    view_layers: dict[str, dict[str, str]] = defaultdict(dict)
    for name in names:
        view_layer, _, layer_name = name.rpartition(".")
        if _normalise_name(layer_name) in _PASSES_BY_ALIAS:
            view_layers[view_layer].setdefault(
                _PASSES_BY_ALIAS[_normalise_name(layer_name)][0], name
            )
    diffuse_view_layers = {
        view_layer: layers
        for view_layer, layers in view_layers.items()
        if DIFFUSE_PASSES & layers.keys()
    }
    if len(diffuse_view_layers) > 1:
        raise IntrinsicError(
            f"{path} has the view layers {', '.join(diffuse_view_layers)}; render one per file"
        )
    return next(iter(diffuse_view_layers.values()), {})


def get_sample_directory(path: Path, root: Path) -> Path:
    """Return the parent of `path`, or its grandparent if each pass has its own directory."""
    is_in_pass_directory = path.stem.isdecimal() and _parse_pass_path(path) and path.parent != root
    return path.parents[1] if is_in_pass_directory else path.parent


def iter_frames(paths: list[Path]) -> Iterator[Frame]:
    """Yield the frames in one directory's `paths`, including incomplete ones."""
    frames = _group_by_frame(paths)
    unnumbered = frames.pop("", {})  # a pass without a number applies to every frame
    if {"albedo", "shading"} <= unnumbered.keys():
        yield Frame("", unnumbered, {})
        return
    remaining = set(frames or [""])
    for path in paths:
        if layers := _find_exr_layers(path):
            frame_number = path.stem[len(path.stem.rstrip(digits)) :]
            remaining -= {frame_number, ""}
            separate_files = {
                pass_name: other_path
                for pass_name, other_path in (unnumbered | frames[frame_number]).items()
                if other_path != path
            }
            yield Frame(frame_number, separate_files | dict.fromkeys(layers, path), layers)
    for frame_number in sorted(
        remaining, key=lambda frame_number: (len(frame_number), frame_number)
    ):
        if (files := unnumbered | frames[frame_number]).keys() - {"combined"}:
            yield Frame(frame_number, files, {})
