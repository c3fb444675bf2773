#!/usr/bin/env python3
"""How well selections, marks, PSD files and tiling work. docs/editing.md gives the methods.

Usage: benchmarks/editing_quality.py [--model M] [--mit DIR] [--shadows DIR] [--materials DIR]
"""

import argparse
import heapq
import itertools
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np
import skimage.data
from psd_tools import PSDImage

from caffe_intrinsic import Decomposer
from caffe_intrinsic.datasets.benchmarks import open_benchmark
from caffe_intrinsic.datasets.benchmarks.benchmark import GroundTruthType
from caffe_intrinsic.evaluation.metrics import ShadowPair, compute_blurred_log
from caffe_intrinsic.images.colour import average_channels
from caffe_intrinsic.images.read import read_image
from caffe_intrinsic.images.resize import resize_image
from caffe_intrinsic.zoo.catalogue import DEFAULT_MODEL

Rows = Iterator[tuple[str, str]]
DOT_RADIUS = 6
PAINT_CATEGORIES = ("two random colours", "two shades of one colour", "two greys")


def sample_paints(rng: np.random.Generator, category: str) -> np.ndarray:
    """Return two linear colours."""
    if category == "two greys":
        return rng.permutation([[0.6] * 3, [0.2] * 3])
    first, second = rng.uniform(0.08, 0.8, (2, 3))
    if category == "two shades of one colour":
        return rng.permutation([first, first / 2.5])
    return np.array([first, second])


def iter_painted_objects(mit: Path, half: str) -> Iterator[tuple]:
    """Yield a category, an image and its mask, the first paint's region, and a click in that."""
    rng = np.random.default_rng(0)
    for load_scene in open_benchmark(mit, half).scenes.values():
        scene = load_scene()
        for view in map(scene.read, scene.image_paths[GroundTruthType.MIT_DIFFUSE]):
            shading = view.shading / view.shading.max()
            y, x = np.indices(view.mask.shape)
            for category, is_striped in itertools.product(PAINT_CATEGORIES, (False, True)):
                angle = rng.uniform(0, 2 * np.pi)
                along = x * np.cos(angle) + y * np.sin(angle)
                first = along // 80 % 2 == 0 if is_striped else along > np.median(along[view.mask])
                first &= view.mask
                image = np.where(first[..., None], *sample_paints(rng, category)) * shading
                click = rng.choice(np.argwhere(cv2.erode(first.view(np.uint8), np.ones((9, 9)))))
                yield category, image, view.mask, first, click[::-1]


def compute_overlap(first: np.ndarray, second: np.ndarray) -> float:
    return np.count_nonzero(first & second) / np.count_nonzero(first | second)


def score_selections(decomposer: Decomposer, mit: Path) -> Rows:
    overlaps = {category: [] for category in PAINT_CATEGORIES}
    for category, image, mask, expected, click in iter_painted_objects(mit, "reporting"):
        selection = decomposer(image, mask).select(click) > 0.5
        overlaps[category].append(compute_overlap(selection, expected))
    for category, values in overlaps.items():
        good = sum(value >= 0.9 for value in values)
        yield (
            f"Overlap of one click, {category}",
            f"{np.mean(values):.2f} ({good} of {len(values)} reach 0.9)",
        )


def place_scribble_dots(shaded: np.ndarray, lit: np.ndarray) -> np.ndarray:
    """One in each third of the shadow, and one outside, on even patches that are alike if `lit`."""
    shaded, lit = (np.log(cv2.GaussianBlur(view, (0, 0), 4) + 0.003) for view in (shaded, lit))
    depth = average_channels(lit - shaded)
    depth -= np.median(depth)
    depth /= np.quantile(depth, 0.995)
    inward, outward = (
        cv2.distanceTransform(part.view(np.uint8), cv2.DIST_L2, 3)
        for part in (depth > 0.6, depth < 0.15)
    )
    inside, outside = (
        np.argwhere(inward >= min(8, 0.7 * inward.max())),
        np.argwhere(outward >= 10)[::23],
    )
    cv2.setRNGSeed(0)
    thirds = cv2.kmeans(inside.astype("f4"), 3, None, (3, 20, 0.1), 1, cv2.KMEANS_PP_CENTERS)[1]
    rng = np.random.default_rng(0)
    local_contrast = (
        cv2.morphologyEx(lit, cv2.MORPH_GRADIENT, np.ones((2 * DOT_RADIUS,) * 2)).mean(2) / 2
    )
    marks = np.zeros((*depth.shape, 4), np.uint8)
    for third, colour in enumerate(np.eye(3) * 255):
        candidates = rng.choice(inside[thirds.ravel() == third], 40)
        colour_distance = np.linalg.norm(lit[*candidates.T][:, None] - lit[*outside.T], axis=2)
        pixel_distance = np.linalg.norm(candidates[:, None] - outside, axis=2)
        cost = (
            colour_distance
            + pixel_distance / 1000
            + local_contrast[*candidates.T][:, None]
            + local_contrast[*outside.T]
        )
        dot, outside_index = np.unravel_index(np.argmin(cost), cost.shape)
        for y, x in (candidates[dot], outside[outside_index]):
            cv2.circle(marks, (x, y), DOT_RADIUS, (*colour, 255), -1)
    return marks


def iter_shadow_pairs(shadows: Path) -> Iterator[list[np.ndarray]]:
    """Yield each view with its shadow and without it."""
    for load_scene in open_benchmark(shadows).scenes.values():
        scene = load_scene()
        yield [scene.read(path).image for path in scene.image_paths[GroundTruthType.SHADOW_PAIR]]


def apply_oracle(
    albedo: np.ndarray, reference: np.ndarray, shadow_depth: np.ndarray, sigma: float | None
) -> np.ndarray:
    """Correct `albedo` in the true shadow by its true error: blurred, or with None its mean."""
    depth = shadow_depth - np.quantile(shadow_depth, 0.3)
    matte = (depth / np.quantile(depth, 0.97) / 0.7).clip(0, 1)[..., None]
    matte[matte < 0.15] = 0
    error = compute_blurred_log(reference, 1.5) - compute_blurred_log(albedo, 1.5)
    design = np.c_[np.ones(matte.size), matte.ravel()]
    offset, correction = np.linalg.lstsq(design, error.reshape(-1, 3))[0].astype(np.float32)
    if sigma is not None:
        correction = cv2.GaussianBlur((error - offset) * matte, (0, 0), sigma)
        correction /= cv2.GaussianBlur(matte, (0, 0), sigma)[..., None] + 1e-3
    return albedo * np.exp(matte * correction)


def score_shadow_pair(decomposer: Decomposer, shaded: np.ndarray, lit: np.ndarray) -> dict:
    """Return the shadow left and the tint left for each way of correcting the albedo."""
    result = decomposer(shaded)
    reference = decomposer(lit).albedo
    depth = average_channels(compute_blurred_log(lit, 2.5) - compute_blurred_log(shaded, 2.5))
    albedos = {
        "no marks": result.albedo,
        "three pairs of dots": result.with_marks(place_scribble_dots(shaded, lit)).albedo,
        "an oracle's one colour": apply_oracle(result.albedo, reference, depth, None),
        "an oracle's smooth field": apply_oracle(result.albedo, reference, depth, 20),
    }
    photos = ShadowPair(shaded, lit)
    return {name: ShadowPair(a, reference).relative_to(photos)[:2] for name, a in albedos.items()}


def score_scribbles(decomposer: Decomposer, shadows: Path) -> Rows:
    def measure_shadow_left(pair: list[np.ndarray]) -> float:
        albedos = ShadowPair(*(decomposer(view).albedo for view in pair))
        return albedos.relative_to(ShadowPair(*pair))[0]

    pairs = heapq.nlargest(12, iter_shadow_pairs(shadows), measure_shadow_left)
    scores = [score_shadow_pair(decomposer, *pair) for pair in pairs]
    means = {name: np.mean([score[name] for score in scores], 0) for name in scores[0]}
    for name, (shadow_left, tint_left) in means.items():
        cut = 1 - shadow_left / means["no marks"][0]
        yield (
            f"Shadow left and tint left in the worst twelve, {name}",
            f"{shadow_left:.2f}{f' ({cut:.0%} less)' if cut else ''} and {tint_left:.2f}",
        )


def score_selections_in_shadow(decomposer: Decomposer, shadows: Path) -> Rows:
    covered = []
    for shaded, lit in iter_shadow_pairs(shadows):
        result = decomposer(shaded)
        for dots in cv2.split(place_scribble_dots(shaded, lit))[:3]:
            centres = cv2.connectedComponentsWithStats(dots)[3][1:].round().astype(int)
            if len(centres) == 2:
                (x, y), click = sorted(centres, key=lambda c: shaded[c[1], c[0]].sum())
                covered.append(result.select(click)[y, x] > 0.5)
    yield (
        "A click in the sun selects its partner in the shadow",
        f"{sum(covered)} of {len(covered)}",
    )


def measure_seam_step(albedo: np.ndarray) -> float:
    """The relative difference of opposite edges' outer 3 pixels, for the worst of the two seams."""
    ratios = [layer[:3].mean() / layer[-3:].mean() for layer in (albedo, albedo.swapaxes(0, 1))]
    return max(max(ratio, 1 / ratio) - 1 for ratio in ratios)


def score_seams(decomposer: Decomposer, materials: Path) -> Rows:
    y, x = np.meshgrid(*[np.linspace(0, 1, 512, dtype=np.float32)] * 2, indexing="ij")
    lights = {
        "one stop of side light": 2**-x,
        "an off-centre vignette": 1 - 0.8 * ((x - 0.4) ** 2 + (y - 0.45) ** 2),
    }
    paths = [p for p in sorted(materials.glob("*.jpg")) if "_normal" not in p.name][::20]
    # Shifted, since many have a joint along their edge, where the albedo is right to step.
    textures = [np.roll(resize_image(read_image(p).pixels, 512, 512), 101, (0, 1)) for p in paths]

    def summarise(albedos: Iterable[np.ndarray]) -> str:
        steps = [measure_seam_step(albedo) for albedo in albedos]
        return f"{np.mean(steps):.1%} ({sum(s < 0.05 for s in steps)} of {len(steps)} under 5%)"

    yield "Step at the seam, in the materials themselves", summarise(textures)
    for name, light in lights.items():
        for tileable in (False, True):
            results = (decomposer(t * light[..., None], tileable=tileable) for t in textures)
            yield (
                f"Step at the seam, {name}, {'with' if tileable else 'without'} `tileable`",
                summarise(result.albedo for result in results),
            )


def score_psd_files(decomposer: Decomposer) -> Rows:
    errors = []
    with tempfile.TemporaryDirectory() as temporary_directory:
        for photo in (skimage.data.coffee(), skimage.data.astronaut(), skimage.data.chelsea()):
            decomposer(photo).save_layers(path := Path(temporary_directory, "layers.psd"))
            blended = PSDImage.open(path).composite(ignore_preview=True).convert("RGB")
            errors.append(np.abs(np.asarray(blended, int) - photo).max())
    yield "Largest error of a PSD's layers, blended by psd-tools", f"{max(errors)} of 255"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    metrics = {
        "mit": [score_selections],
        "shadows": [score_selections_in_shadow, score_scribbles],
        "materials": [score_seams],
    }
    for name in metrics:
        parser.add_argument(f"--{name}", type=Path)
    directories = vars(parser.parse_args())
    decomposer = Decomposer(directories["model"])
    print("| Measure | Result |\n| --- | --- |")
    tables = [
        score(decomposer, directories[name])
        for name, scores in metrics.items()
        if directories[name]
        for score in scores
    ]
    for row in itertools.chain(*tables, score_psd_files(decomposer)):
        print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
