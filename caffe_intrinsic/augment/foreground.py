"""Foreground objects composited over a view: railings, cables and single objects."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from ..images.colour import average_channels, replicate_channels, scale_channels
from ..materials import textures
from ..materials.distributions import sample_log_uniform
from .asset_cache import CropWindow
from .crop import View
from .planar_surfaces import composite_over, generate_uneven_colour


@dataclass
class ForegroundObject:
    albedo: np.ndarray
    shading: np.ndarray
    normals: np.ndarray
    alpha: np.ndarray  # (H, W), in [0, 1]


def _sample_foreground_colour(rng: Generator) -> np.ndarray:
    colour = textures.sample_colour(rng)
    if rng.random() < 0.3:
        return colour
    return (colour / colour.mean()) ** (rng.random() ** 2) * sample_log_uniform(rng, 0.008, 0.06)


def generate_bars(rng: Generator, size: int) -> ForegroundObject:
    """Return cylindrical bars, straight or curved, single or in parallel groups."""
    mask = np.zeros((size, size), np.uint8)
    t = np.linspace(-0.5, 0.5, 16)
    max_width = sample_log_uniform(rng, 3, 26)
    for _ in range(rng.integers(1, 5)):
        angle = rng.normal(np.pi / 2, 0.1) if rng.random() < 0.4 else rng.uniform(0, np.pi)
        angles = angle + t * rng.normal(0, 2) * (rng.random() < 0.4)
        segments = np.c_[np.cos(angles), np.sin(angles)] * size * rng.uniform(0.3, 1.3) / len(t)
        path = segments.cumsum(0) - segments.sum(0) / 2 + rng.uniform(0, size, 2)
        width = max(1, round(max_width * rng.uniform(0.3, 1)))
        spacing = np.array([np.sin(angle), -np.cos(angle)]) * width * rng.uniform(2.5, 8)
        polylines = [
            (16 * (path + k * spacing)).astype(np.int32) for k in range(rng.choice([1, 1, 3, 6]))
        ]
        cv2.polylines(mask, polylines, False, 255, width, cv2.LINE_AA, shift=4)
    alpha = mask * np.float32(1 / 255)
    height = cv2.GaussianBlur(alpha, (0, 0), max_width / 5) * (max_width / 16)
    x = -cv2.Sobel(height, -1, 1, 0)
    y = cv2.Sobel(height, -1, 0, 1)
    normals = cv2.merge([x, y, np.ones_like(x)]) / replicate_channels(np.sqrt(x * x + y * y + 1))
    shading = cv2.transform(normals, rng.normal([[0, 0.4, 0.6]], [[0.5, 0.3, 0.1]])).clip(0.02)
    return ForegroundObject(
        scale_channels(np.ones_like(normals), _sample_foreground_colour(rng)),
        replicate_channels(shading),
        normals,
        alpha,
    )


def _sample_rendered_object(view: View, rng: Generator) -> ForegroundObject:
    """Return a recoloured isolated object from another render. For other renders, return bars."""
    render = view.sample_other_render(rng)
    size = view.assets.size
    if not render.is_isolated or render.normals is None:
        return generate_bars(rng, size)
    window = CropWindow(rng, render, size, max(render.mask.shape) * rng.uniform(0.7, 2))
    albedo, shading, alpha = map(window.extract, (render.albedo, render.shading, render.mask))
    pattern = cv2.pow(albedo / (albedo.max() + 1e-6) + 0.01, rng.uniform(0, 0.6))
    # The outermost pixels are mixed with the black behind them.
    alpha = cv2.erode(alpha.clip(0, 1), np.ones((3, 3), np.uint8))
    return ForegroundObject(
        scale_channels(pattern, _sample_foreground_colour(rng)),
        shading,
        window.extract_normals(render.normals),
        alpha,
    )


def _generate_convex_object(view: View, rng: Generator) -> ForegroundObject:
    """Return a rounded object with a uniform or patterned albedo."""
    assets = view.assets
    x, y = rng.uniform(-0.3, 0.3, 2).tolist()
    rotation = cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 180), 1)[:, :2]
    axes = rotation / np.exp(rng.uniform(-2.3, -0.9, (2, 1)))
    u, v = cv2.split(cv2.transform(cv2.merge([assets.x - x, assets.y - y]), axes))
    exponent = float(sample_log_uniform(rng, 1.5, 8))  # from pointed to square
    height = 1 - (np.abs(u) ** exponent + np.abs(v) ** exponent) ** (1 / exponent)
    height += assets.generate_noise(rng, int(rng.integers(3, 9))) * (0.15 * rng.random() ** 2)
    gradient = cv2.transform(cv2.merge([u, v]), rotation.T * rng.uniform(-0.8, 1.5))
    normals = cv2.merge([*cv2.split(gradient), np.ones_like(u)])
    normals /= replicate_channels(np.sqrt(3 * average_channels(normals * normals)))
    shading = cv2.transform(normals, rng.normal([[0, 0, 0.7]], [[0.5, 0.5, 0.1]])).clip(0.02)
    is_plain = rng.random() < 0.6
    albedo = (
        generate_uneven_colour(assets, rng, textures.sample_colour(rng))
        if is_plain
        else assets.sample_pattern(rng)
    )
    return ForegroundObject(
        albedo, replicate_channels(shading), normals, (height * (0.2 * assets.size)).clip(0, 1)
    )


def add_foreground_object(view: View, rng: Generator, _: float) -> None:
    """Add an object, usually dark. Renders have few of these, but many shadows of such shapes."""
    _composite_object(view, rng, _sample_rendered_object(view, rng))


def add_shadow_caster(view: View, rng: Generator, _: float) -> None:
    """Add an object, and record its alpha for `shadows.add_object_shadow`."""
    foreground = (
        _generate_convex_object(view, rng)
        if rng.random() < 0.5
        else _sample_rendered_object(view, rng)
    )
    if rng.random() < 0.4:
        foreground.albedo = scale_channels(
            foreground.albedo, textures.sample_colour(rng) / (foreground.albedo.max() + 1e-6)
        )
    _composite_object(view, rng, foreground)
    view.occluder_alpha = foreground.alpha


def _composite_object(view: View, rng: Generator, foreground: ForegroundObject) -> None:
    """Composite `foreground` over `view`, lit by the view's low-frequency shading."""
    relative_shading = average_channels(foreground.shading)
    ambient_fraction = rng.uniform(0.2, 0.7)
    relative_shading *= foreground.alpha.sum() / (
        (relative_shading * foreground.alpha).sum() + 1e-9
    )
    relative_shading = replicate_channels(
        (relative_shading * (1 - ambient_fraction) + ambient_fraction)
        * sample_log_uniform(rng, 0.6, 1.3)
    )

    def composite_shading(shading: np.ndarray) -> np.ndarray:
        ambient_shading = cv2.resize(shading, (3, 3), interpolation=cv2.INTER_AREA)
        return composite_over(
            cv2.resize(ambient_shading, foreground.alpha.shape) * relative_shading,
            shading,
            foreground.alpha,
        )

    view.albedo = composite_over(foreground.albedo, view.albedo, foreground.alpha)
    view.shadings = [composite_shading(shading) for shading in view.shadings]
    if view.highlights:
        view.highlights = [
            layer * replicate_channels(1 - foreground.alpha) for layer in view.highlights
        ]
    view.valid = view.valid | (foreground.alpha > 0.99)
    if view.normals is not None:
        view.normals = composite_over(foreground.normals, view.normals, foreground.alpha)
    if view.depth is not None:
        near_depth = float(np.quantile(view.depth[::4, ::4], 0.2))
        view.depth = np.where(foreground.alpha > 0.5, 0.9 * near_depth, view.depth)
