#!/usr/bin/env python3
"""How much the albedo of a shared surface varies between rendered views of one scene.

Usage: benchmarks/set_consistency.py [MODEL]
Needs the render extra.
"""

import sys
from collections.abc import Sequence

import numpy as np
from rendered_views import RenderedView, render_views

from caffe_intrinsic import Decomposer
from caffe_intrinsic.evaluation.metrics import ShadowPair, compute_squared_errors
from caffe_intrinsic.images.colour import decode_to_linear

# The scene type, its seed, and the angle that the cameras span.
SCENES = (
    ("table", 1, 70),
    ("street", 2, 40),
    ("den", 3, 25),
    ("heap", 4, 70),
    ("yard", 5, 25),
    ("figure", 6, 70),
    ("room", 11, 25),
    ("ground", 12, 60),
    ("clutter", 13, 50),
)
VIEW_COUNT = 8
VOXELS_PER_VIEW = 16  # about this many span the width of a view
MIN_PATCH_PIXEL_COUNT = 100
MIN_SHARED_PATCH_COUNT = 20


def compute_patch_errors(
    views: Sequence[RenderedView], albedos: Sequence[np.ndarray]
) -> np.ndarray:
    """Return log(albedo ÷ true albedo) as (view, patch, 3), with NaN for an unseen patch.

    A patch is the surface inside one voxel. Its pixels must be neither clipped nor nearly black.
    """
    pixel_pitch = np.nanmedian(np.linalg.norm(np.diff(views[0].positions, axis=1), axis=2))
    voxel_size = pixel_pitch * views[0].albedo.shape[1] / VOXELS_PER_VIEW
    photos = np.stack([view.photos[0] for view in views])
    positions = np.stack([view.positions for view in views])
    is_valid = np.isfinite(positions[..., 0]) & (photos.max(3) < 255) & (photos.min(3) > 15)
    voxels = np.floor(positions[is_valid] / voxel_size + 0.37).astype(np.int64)
    _, patches = np.unique(voxels @ [1, 1 << 20, 1 << 40], return_inverse=True)
    bins = patches * len(views) + np.nonzero(is_valid)[0]
    bin_count = (patches.max() + 1) * len(views)

    def sum_patches(layers: Sequence[np.ndarray]) -> np.ndarray:
        channels = np.stack(layers)[is_valid].T
        return np.stack([np.bincount(bins, channel, bin_count) for channel in channels], 1)

    is_seen = np.bincount(bins, minlength=bin_count) >= MIN_PATCH_PIXEL_COUNT
    true_sums = np.where(is_seen[:, None], sum_patches([view.albedo for view in views]), np.nan)
    errors = np.log(sum_patches(albedos) / true_sums)
    return errors.reshape(-1, len(views), 3).swapaxes(0, 1)


def measure_variation(
    views: Sequence[RenderedView], albedos: Sequence[np.ndarray]
) -> tuple[float, float]:
    """Return two relative variations, each in its worst channel.

    The first is the largest difference between any two views over the surface that they share
    (the median over its patches). The second is the standard deviation of one patch over the
    views that see it, averaged over the patches.
    """
    errors = compute_patch_errors(views, albedos)
    is_seen = np.isfinite(errors[..., 0])
    worst_difference = max(
        np.abs(np.median((errors[first] - errors[second])[is_shared], axis=0)).max()
        for first in range(len(views))
        for second in range(first)
        if (is_shared := is_seen[first] & is_seen[second]).sum() >= MIN_SHARED_PATCH_COUNT
    )
    deviation = np.nanstd(errors[:, is_seen.sum(0) >= 3], axis=0).mean(0).max()
    return float(np.expm1(worst_difference)), float(deviation)


def score_albedos(
    views: Sequence[RenderedView], albedos: Sequence[Sequence[np.ndarray]]
) -> list[float]:
    """Score `albedos`, which has a list over the views for each of the two lightings."""
    shadow_scores = [
        ShadowPair(second, first).relative_to(ShadowPair(*map(decode_to_linear, view.photos[::-1])))
        for view, first, second in zip(views, *albedos, strict=True)
    ]
    shadow_left, _, texture_kept = np.mean(shadow_scores, axis=0)
    squared_errors = [
        compute_squared_errors(view.albedo, albedo, np.isfinite(view.positions[..., 0]))[1]
        for view, albedo in zip(views, albedos[0], strict=True)
    ]
    return [
        *measure_variation(views, albedos[0]),
        shadow_left,
        texture_kept,
        np.sqrt(np.mean(squared_errors)),
    ]


def score_scene(decomposer: Decomposer, views: Sequence[RenderedView]) -> np.ndarray:
    """Return the scores without and with set consistency. Each lighting is a set of its own."""
    photo_sets = list(zip(*(view.photos for view in views), strict=True))
    return np.array(
        [
            score_albedos(
                views, [[result.albedo for result in method(photos)] for photos in photo_sets]
            )
            for method in (decomposer.map, decomposer.decompose_set)
        ]
    )


def format_scores(label: str, scores: np.ndarray) -> str:
    formats = (".1%", ".1%", ".3f", ".3f", ".3f")
    cells = [
        f"{plain:{spec}} → {consistent:{spec}}"
        for plain, consistent, spec in zip(*scores, formats, strict=True)
    ]
    return f"| {label} | {' | '.join(cells)} |"


def main(model: str = "unet-large") -> None:
    decomposer = Decomposer(model)
    print("| Scene | Worst pair of views | One patch | Shadow left | Texture kept | Albedo RMSE |")
    print("| --- " * 6 + "|")
    scores = []
    for scene_type, seed, orbit_degrees in SCENES:
        views = render_views(scene_type, seed, VIEW_COUNT, orbit_degrees, 512, 384)
        scores.append(score_scene(decomposer, views))
        print(format_scores(f"`{scene_type}`", scores[-1]), flush=True)
    print(format_scores("Mean", np.mean(scores, axis=0)))


if __name__ == "__main__":
    main(*sys.argv[1:])
