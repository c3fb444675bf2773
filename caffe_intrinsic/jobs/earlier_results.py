"""The files that an earlier `decompose` left under the same stem."""

import os
from collections.abc import Collection
from pathlib import Path

from ..errors import IntrinsicError
from ..system.output_manifest import OutputManifest
from .result_names import (
    LAYER_SUFFIXES,
    OPTIONAL_LAYERS,
    SINGLE_LAYER_LABEL,
    get_pair_paths,
    iter_result_names,
    parse_result_name,
)

MIN_MATCHING_FRACTION = 0.98


def verify_source(result_path: Path, source: Path) -> bool:
    """Return whether the result that includes `result_path` multiplies back to `source`."""
    from ..decomposition.result import Decomposition
    from ..images.read import read_image
    from .layer_recovery import measure_agreement

    stem = parse_result_name(result_path)[0]
    suffixes = dict.fromkeys([result_path.suffix, *LAYER_SUFFIXES, ".psd"])
    for suffix in [".psd"] if result_path.suffix == ".psd" else suffixes:
        try:
            if suffix == ".psd":
                product = Decomposition.open_layers(result_path.with_name(f"{stem}.psd")).image
            else:
                paths = get_pair_paths(result_path.parent, stem, suffix)
                albedo = read_image(paths["albedo"]).pixels
                shading = read_image(paths["shading"]).pixels
                product = albedo * shading if albedo.shape == shading.shape else albedo
            image = read_image(source).pixels
        except (IntrinsicError, OSError):
            continue
        if product.shape != image.shape or not product.any():
            return False
        inside_mask = product.any(axis=2, keepdims=True)
        return measure_agreement(product, image * inside_mask) >= MIN_MATCHING_FRACTION
    return False


def clean_stale_layers(
    outputs: OutputManifest, stem: str, new_names: Collection[str], source: Path, replaced: bool
) -> str:
    """Remove the optional layers of a result that was replaced, and list other stale files.

    Parameters
    ----------
    outputs, stem, new_names, source
        The directory, stem, file names and input of the result that was just written.
    replaced : bool
        Whether it replaced different layers.

    Returns
    -------
    str
        A message that names what was removed or kept, or "" if nothing is stale. Edited files and
        results in other formats are kept.
    """
    removed = []
    kept = []
    new_suffixes = {Path(name).suffix.replace(".psd", ".png") for name in new_names}
    for name in iter_result_names(stem):
        # A string is much faster than a `Path`, and nearly every name is absent.
        if name in new_names or not os.path.isfile(f"{outputs.directory}/{name}"):
            continue
        if not outputs.is_recorded(name):
            continue
        path = outputs.directory / name
        layer = parse_result_name(path)[1]
        is_optional = layer in OPTIONAL_LAYERS
        is_orphan = replaced and is_optional and (layer == "compare" or path.suffix in new_suffixes)
        if is_orphan and outputs.is_unedited(name) and not outputs.find_conflict(name):
            outputs.remove(name)
            removed.append(name)
        elif is_orphan or not outputs.is_unedited(name, source):
            kept.append(name)
    sentences = []
    if removed:
        sentences.append(f"Removed {', '.join(removed)}, of the result that was replaced")
    if kept:
        sentences.append(f"Kept {', '.join(kept)}, of an earlier result that may not match")
    return ". ".join(sentences)


def describe_other_formats(outputs: OutputManifest, stem: str, new_suffix: str) -> str:
    """Name the results of `--only` with this stem, which a reader would take for more views."""
    names = (stem + suffix for suffix in (*LAYER_SUFFIXES, ".jpg") if suffix != new_suffix)
    kept = [name for name in names if outputs.has_label(name, SINGLE_LAYER_LABEL)]
    return f"Kept {', '.join(kept)}, of an earlier result in another format" if kept else ""
