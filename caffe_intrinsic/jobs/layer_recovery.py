"""Recover the decomposition that one layer came from, using its unedited pixels."""

import sys
from collections.abc import Callable
from itertools import product
from pathlib import Path

import numpy as np

from ..decomposition.decomposer import Decomposer
from ..decomposition.result import Decomposition
from ..errors import IntrinsicError
from ..images.colour import average_channels
from ..images.read import LinearImage, read_image
from ..images.resize import resize_image
from ..system.output_manifest import OutputManifest
from ..zoo.catalogue import DEFAULT_MODEL, RETINEX_NAMES, VIDEO_MODEL, list_bundled_names
from .result_names import IMAGE_LAYER_SUFFIXES, get_pair_paths, parse_layer_name

MIN_AGREEMENT = 0.1  # the least agreement that is not chance
EARLY_STOP_AGREEMENT = 0.5
IDENTICAL_AGREEMENT = 0.99
MIN_DETAIL = 0.02  # a smaller estimate is noise


def estimate_shading_scale(input_image: np.ndarray, composite: np.ndarray) -> float:
    """Return the mode of `input_image / composite`, assuming that most pixels are unedited."""
    reference, estimate = (average_channels(image)[::2, ::2] for image in (input_image, composite))
    usable = (reference > 0.1 * reference.mean()) & (estimate > 0)
    if not usable.any():
        return 1.0
    ratios = np.sort(np.log(reference[usable] / estimate[usable]))
    window_size = len(ratios) // 5
    window_start = np.argmin(ratios[window_size:] - ratios[: len(ratios) - window_size])
    return float(np.exp(ratios[window_start + window_size // 2]))


def measure_agreement(estimate: np.ndarray, reference: np.ndarray, block_size: int = 8) -> float:
    """Return the fraction of mid-tone blocks whose means agree to about one 8-bit level."""
    size = [-(-side // block_size) for side in estimate.shape[:2]]
    white = max(1, estimate.max())
    estimate, reference = (
        np.sqrt(resize_image(layer, *size) / white) for layer in (estimate, reference)
    )
    is_mid_tone = (estimate.max(2) > 0.1) & (estimate.min(2) < 0.98)
    return (
        float(np.mean(np.abs(estimate - reference).max(2)[is_mid_tone] < 0.003))
        if is_mid_tone.any()
        else 1.0
    )


def _find_stored_pair(
    path: Path, name: str, input_image: LinearImage, input_path: Path
) -> tuple[Decomposition, Path] | None:
    """Find the stored layers of `input_image` beside `path`, and the other layer's file."""
    other_name = "shading" if name == "albedo" else "albedo"
    layer_name = parse_layer_name(path)
    layer_stem = layer_name.stem if layer_name and layer_name.layer == name else path.stem
    stems = dict.fromkeys([layer_stem, input_path.stem])
    suffixes = sorted(IMAGE_LAYER_SUFFIXES, key=lambda suffix: suffix != path.suffix)
    for stem, suffix in product(stems, suffixes):
        files = get_pair_paths(path.parent, stem, suffix)
        if not all(file.is_file() for file in files.values()):
            continue
        albedo, shading = (read_image(file).pixels for file in files.values())
        if not albedo.shape == shading.shape == input_image.pixels.shape:
            continue
        outputs = OutputManifest(path.parent)
        if (
            outputs.is_unedited(files[other_name].name, input_path)
            or measure_agreement(albedo * shading, input_image.pixels) > MIN_AGREEMENT
        ):
            return Decomposition(albedo, shading).copy_metadata_from(input_image), files[other_name]
    return None


def _estimate_detail(result: Decomposition, name: str, pixels: np.ndarray) -> float:
    """Estimate the `detail` that gives `pixels` from `result`. Shading is linear in it."""
    step = max(1, max(pixels.shape) // 512)
    layers = result.shading, result.with_detail(1).shading, result.image, pixels
    start, end, image, layer_pixels = (layer[::step, ::step, 1] for layer in layers)
    shading = layer_pixels if name == "shading" else image / layer_pixels.clip(1e-4)
    informative = (np.abs(end - start) > 0.05 * start) & (end > 1.01 * image)
    if not informative.any():
        return 0.0
    amount = np.median((shading - start)[informative] / (end - start)[informative])
    return float(np.clip(amount, 0, 1))


def recover_decomposition(
    name: str,
    layer: LinearImage,
    path: Path,
    input_image: LinearImage,
    input_path: Path,
    model: str | None,
    decompose: Callable[[Decomposer], Decomposition],
) -> Decomposition:
    """Recover the decomposition that this "albedo" or "shading" layer came from.

    The pair stored beside `path` comes first, as it holds the effect of every option. Otherwise it
    is computed by `model`, or else by the bundled model that gives the layer.
    """

    def compare_layer(result: Decomposition, block_size: int) -> float:
        pixels = layer.pixels
        if name == "shading" and not layer.has_absolute_scale:
            pixels = pixels * max(1, result.shading.max())
        return measure_agreement(getattr(result, name), pixels, block_size)

    def use_stored_pair(result: Decomposition, other_path: Path) -> Decomposition:
        print(f"Using {other_path} for the other layer", file=sys.stderr)
        return result

    stored = _find_stored_pair(path, name, input_image, input_path)
    stored_agreement = compare_layer(stored[0], 1) if stored else 0.0
    if stored and stored_agreement > IDENTICAL_AGREEMENT:
        return use_stored_pair(*stored)
    best = None
    best_agreement = -1.0
    names = (
        [model] if model else [DEFAULT_MODEL, VIDEO_MODEL, *RETINEX_NAMES, *list_bundled_names()]
    )
    for candidate in map(Decomposer, dict.fromkeys(names)):
        if candidate.method.needs and not model:
            continue
        result = decompose(candidate)
        if (plain_agreement := compare_layer(result, 1)) <= IDENTICAL_AGREEMENT:
            detail = _estimate_detail(result, name, layer.pixels)
            if detail >= MIN_DETAIL:
                detailed = result.with_detail(detail)
                result = detailed if compare_layer(detailed, 1) > plain_agreement else result
        if (agreement := compare_layer(result, 8)) > best_agreement:
            best = result
            best_agreement = agreement
        if best_agreement > EARLY_STOP_AGREEMENT:
            break
    assert best is not None
    if stored and stored_agreement > max(MIN_AGREEMENT, compare_layer(best, 1)):
        return use_stored_pair(*stored)
    if best_agreement >= MIN_AGREEMENT:
        return best
    if model:
        print(
            f"No part of {path} is as {model} gives it, so its light may not fit", file=sys.stderr
        )
        return best
    if stored:
        return use_stored_pair(*stored)
    raise IntrinsicError(
        f"no part of {path} is as a bundled model gives it; give both --albedo and --shading, "
        "or the --model and other options that made it"
    )
