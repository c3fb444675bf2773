"""Shadows of off-screen occluders and of composited foreground objects."""

import cv2
import numpy as np
from numpy.random import Generator

from ..images.colour import average_channels, replicate_channels, scale_channels
from ..materials.distributions import sample_log_uniform
from .asset_cache import CropWindow
from .crop import Crop, View


def _draw_branches(rng: Generator, mask: np.ndarray) -> None:
    """Draw a thick line that branches into thinner ones, like a person or a tree."""
    size = len(mask)
    start = rng.uniform(0.2, 0.8, 2) * size
    angle = rng.uniform(0, 7)
    width = sample_log_uniform(rng, 0.04, 0.5) * size
    direction = np.array([np.cos(angle), np.sin(angle)])
    pending = [(start - direction * size * rng.uniform(0.1, 1), start, angle, width)]
    for _ in range(rng.integers(1, 14)):
        root, tip, angle, width = pending.pop(rng.integers(len(pending)))
        end_points = (root.astype(int).tolist(), tip.astype(int).tolist())
        cv2.line(mask, *end_points, 255, max(1, int(width)), cv2.LINE_AA)
        for branch_angle in angle + rng.normal(0, 0.7, 2):
            length = (width + 0.05 * size) * rng.uniform(0.6, 2)
            joint = tip + rng.normal(0, 0.2 * width, 2)
            end = joint + length * np.array([np.cos(branch_angle), np.sin(branch_angle)])
            pending.append((joint, end, branch_angle, width * rng.uniform(0.25, 0.7)))


def _draw_rectangles(rng: Generator, mask: np.ndarray) -> None:
    """Draw one rectangle or a row of them, like a building or a fence."""
    size = len(mask)
    angle = rng.uniform(0, 180)
    centre = rng.uniform(0, size, 2)
    sides = size * np.exp(rng.uniform([-3.3, -1], [0.2, 1]))
    count = rng.integers(2, 9) if sides[0] < 0.1 * size and rng.random() < 0.6 else 1
    spacing = np.array([np.cos(np.radians(angle)), np.sin(np.radians(angle))]) * sides[0]
    for position in centre + np.outer(np.arange(count), spacing * rng.uniform(1.5, 4)):
        corners = cv2.boxPoints((position.tolist(), sides.tolist(), angle))
        cv2.fillConvexPoly(mask, (corners * 16).astype(np.int32), 255, cv2.LINE_AA, 4)


def _sample_occluder_mask(view: View, rng: Generator) -> np.ndarray:
    """Return the (H, W) fraction of the light that is occluded, in [0, 1]."""
    assets = view.assets
    selector = rng.random()
    if selector < 0.15:  # foliage
        leaves = assets.generate_noise(rng, int(sample_log_uniform(rng, 10, 45))) * rng.uniform(
            0.3, 1
        )
        return ((assets.generate_noise(rng, rng.integers(2, 6)) + leaves) * 8).clip(0, 1)
    if selector < 0.45 and (render := view.sample_other_render(rng)).is_isolated:
        side = max(render.mask.shape) * rng.uniform(0.4, 1)
        return CropWindow(rng, render, assets.size, side).extract(render.mask)
    mask = np.zeros((assets.size, assets.size), np.uint8)
    for _ in range(rng.integers(1, 3)):
        (_draw_branches if rng.random() < 0.6 else _draw_rectangles)(rng, mask)
    return mask * np.float32(1 / 255)


def _add_penumbra(view: View, rng: Generator, mask: np.ndarray) -> np.ndarray:
    """Blur `mask` by a spatially varying amount, as the distance to the occluder varies."""
    min_sigma = sample_log_uniform(rng, 0.6, 4.5)
    sharp, soft = (cv2.GaussianBlur(mask, (0, 0), min_sigma * k) for k in (1, rng.uniform(1, 2.2)))
    return sharp + (soft - sharp) * (view.assets.generate_noise(rng, 2) * 0.6 + 0.5).clip(0, 1)


def _warp_by_geometry(view: View, rng: Generator, shadow: np.ndarray) -> np.ndarray:
    """Displace `shadow` by the view's log depth and by its high-frequency normals."""
    offset = np.zeros_like(shadow)
    if view.depth is not None and view.valid.any():
        median_depth = float(np.median(view.depth[view.valid]))
        offset += np.log((view.depth + 1e-3) / (median_depth + 1e-3)).clip(-1, 1) * (
            0.8 * len(shadow)
        )
    if view.normals is not None:
        bumps = cv2.blur(cv2.transform(view.normals, rng.normal(0, 1, (1, 3))), (2, 2))
        offset += (bumps - cv2.blur(bumps, (15, 15))) * rng.uniform(0, 12)
    angle = rng.uniform(0, 7)
    displacement = cv2.merge([offset * float(np.cos(angle)), offset * float(np.sin(angle))])
    flags = cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP
    return cv2.remap(shadow, displacement, None, flags, borderMode=cv2.BORDER_REFLECT)


def _sample_fill_colour(view: View, rng: Generator) -> np.ndarray:
    """Return the colour ratio of shadowed to lit shading, scaled to a mean of 1."""
    if view.assets.environment_maps:
        environment_map = view.assets.environment_maps.sample(rng, prefer_sunny=True)
        ratio = (
            environment_map.fill_colour
            * environment_map.sun_irradiance.mean()
            / environment_map.sun_irradiance
        ).clip(0.4, 2.5)
    else:
        ratio = np.array([0.6, 0.95, 1.6])
    colour = ratio ** rng.uniform(-0.05, 0.75) * np.exp(rng.normal(0, 0.025, 3))
    return colour / colour.mean()


def add_cast_shadow(crop: Crop, rng: Generator, fill_level: float) -> None:
    view = crop.view
    shadow = _warp_by_geometry(
        view, rng, _add_penumbra(view, rng, _sample_occluder_mask(view, rng))
    )
    if rng.random() < 0.1:  # a patch of sun
        shadow = 1 - shadow
    _apply_shadow(crop, rng, shadow, fill_level)


def add_object_shadow(crop: Crop, rng: Generator, fill_level: float) -> None:
    """Add the shadow of the view's `occluder_alpha`, with a blur proportional to its length."""
    if (alpha := crop.view.occluder_alpha) is None:
        return
    size = len(alpha)
    angle = rng.uniform(0, 7)
    length = sample_log_uniform(rng, 0.05, 0.45) * size
    shadow = np.zeros_like(alpha)
    softness = sample_log_uniform(rng, 0.006, 0.1)
    stretch = np.eye(2) + rng.normal(0, 0.4 * length / size, (2, 2))
    end_matrix = np.c_[stretch, length * np.array([np.cos(angle), np.sin(angle)])]
    end_matrix[:, 2] += (np.eye(2) - stretch).sum(1) * size / 2
    # A standing object sweeps its silhouette along the ground. A suspended one only shifts it.
    for fraction in np.linspace(1, 0.1, 10 if rng.random() < 0.5 else 1):
        warped_alpha = cv2.warpAffine(
            alpha, np.eye(2, 3) * (1 - fraction) + end_matrix * fraction, alpha.shape
        )
        shadow = np.maximum(shadow, warped_alpha)
    shadow = cv2.GaussianBlur(shadow, (0, 0), max(0.3, softness * length))
    _apply_shadow(crop, rng, shadow * (1 - alpha), fill_level)


def _apply_shadow(crop: Crop, rng: Generator, shadow: np.ndarray, fill_level: float) -> None:
    view = crop.view
    # Regions already in shadow darken little, and relief has less contrast without the sun.
    brightness = average_channels(crop.shading)
    lit_level = float(np.quantile(brightness[::4, ::4], 0.8)) + 1e-6
    shadow_level = cv2.pow(brightness / lit_level + 1e-6, rng.uniform(0.3, 0.9)) * (
        fill_level * lit_level
    )
    shadow_level *= np.exp(cv2.blur(shadow, (41, 41)) * -rng.uniform(0, 0.3))  # ambient occlusion
    transmittance = np.minimum(shadow_level / (brightness + 1e-6), 1)
    sun_fraction = replicate_channels(
        np.minimum((1 - transmittance) / (1 - 0.95 * min(fill_level, 1)), 1)
    )
    tint = 1 + scale_channels(sun_fraction, _sample_fill_colour(view, rng) - 1)
    crop.shading = crop.shading * (
        1 + replicate_channels(shadow * view.valid) * (replicate_channels(transmittance) * tint - 1)
    )
