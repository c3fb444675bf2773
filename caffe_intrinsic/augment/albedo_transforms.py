"""Transforms of a view's albedo."""

import cv2
import numpy as np
from numpy.random import Generator

from ..images.colour import adjust_saturation, average_channels, replicate_channels, scale_channels
from ..materials import textures
from ..materials.distributions import sample_log_uniform
from ..materials.textures import MAX_ALBEDO, MIN_ALBEDO
from . import planar_surfaces
from .asset_cache import AssetCache, CropWindow
from .crop import View


def _sample_layer_albedo(assets: AssetCache, rng: Generator, colour: np.ndarray) -> np.ndarray:
    return (
        assets.sample_pattern(rng)
        if rng.random() < 0.2
        else planar_surfaces.generate_uneven_colour(assets, rng, colour)
    )


def _generate_patchy_albedo(view: View, rng: Generator) -> np.ndarray:
    """Return large light and dark regions with sharp, irregular or soft borders."""
    assets = view.assets
    albedo = _sample_layer_albedo(
        assets,
        rng,
        textures.sample_pale_colour(rng) if rng.random() < 0.6 else textures.sample_colour(rng),
    )
    for _ in range(rng.integers(1, 3)):
        level_set = assets.generate_noise(rng, rng.integers(2, 10)) + rng.normal(0, 0.4)
        if rng.random() < 0.3:  # patches separated by a line of the first layer
            level_set = np.abs(level_set) - rng.uniform(0.1, 0.5)
        if view.normals is not None and rng.random() < 0.4:  # align the border with the geometry
            normal_projection = cv2.blur(
                cv2.transform(view.normals, rng.normal(0, [[1, 1, 2]])), (9, 9)
            )
            level_set = np.minimum(
                level_set + rng.uniform(0, 2),
                normal_projection - np.median(normal_projection[::8, ::8]) + 0.2,
            )
        detail = assets.generate_noise(rng, int(sample_log_uniform(rng, 10, 60)))
        level_set += detail * (0.3 * rng.random() ** 3)
        alpha = (level_set * sample_log_uniform(rng, 2, 60) + 0.5).clip(0, 1)
        albedo = planar_surfaces.composite_over(
            _sample_layer_albedo(assets, rng, textures.sample_colour(rng)), albedo, alpha
        )
    return albedo


def _generate_countershaded_albedo(view: View, rng: Generator) -> np.ndarray:
    """Return dark and light regions of similar hue, which are easily mistaken for shading."""
    assets = view.assets
    dark_colour = textures.sample_desaturated_colour(
        rng,
        (textures.sample_brown_colour, textures.sample_green_colour, textures.sample_pale_colour),
        min_saturation=0.3,
        level_range=(0.03, 0.2),
    )
    light_colour = (
        textures.sample_pale_colour(rng)
        * (dark_colour / dark_colour.mean()) ** rng.uniform(0, 0.4)
        * rng.uniform(0.5, 1)
    )
    level_set = assets.generate_noise(rng, rng.integers(3, 8)) + rng.normal(0.3, 0.4)
    if view.normals is not None:
        level_set += cv2.blur(cv2.transform(view.normals, rng.normal(0, 1, (1, 3))), (7, 7))
    level_set += assets.generate_noise(rng, int(sample_log_uniform(rng, 20, 80))) * rng.uniform(
        0, 0.25
    )
    alpha = (level_set * sample_log_uniform(rng, 1.5, 15) + 0.5).clip(0, 1)
    log_gain = assets.generate_noise(rng, int(sample_log_uniform(rng, 15, 110)))
    log_gain *= sample_log_uniform(rng, 0.03, 0.2)
    dark_albedo = cv2.merge(
        [np.exp(log_gain * rng.normal(0.4, 0.7)) * float(level) for level in dark_colour]
    )
    return planar_surfaces.composite_over(
        dark_albedo, _sample_layer_albedo(assets, rng, light_colour), alpha
    )


def replace_albedo(view: View, rng: Generator, bounce_strength: float) -> None:
    """Replace the albedo, desaturate the old bounce light, and add the new albedo's."""
    selector = rng.random()
    if selector < 0.7:
        view.albedo = (
            _generate_countershaded_albedo if selector < 0.35 else _generate_patchy_albedo
        )(view, rng)
    else:
        view.albedo = view.assets.sample_pattern(rng)
    saturation = rng.uniform(0, 0.5)
    blur_sigma = rng.uniform(1.5, 6)

    def add_bounce_light(shading: np.ndarray) -> np.ndarray:
        bounce_light = cv2.GaussianBlur(
            view.albedo[::4, ::4] * shading[::4, ::4], (0, 0), blur_sigma
        )
        return shading + cv2.resize(bounce_light * bounce_strength, view.valid.shape)

    view.shadings = [
        add_bounce_light(adjust_saturation(shading, saturation)) for shading in view.shadings
    ]


def apply_scanned_material(view: View, rng: Generator, _: float) -> None:
    """Replace an object's albedo, or one material of a scene, by a scanned material."""
    if view.assets.scanned_materials:
        albedo = planar_surfaces.sample_scanned_surface(view.assets, rng, np.eye(3))[0]
        if view.crop_type == "object":
            view.albedo = albedo
        else:
            alpha = max((view.sample_material_mask(rng) for _ in range(2)), key=np.sum)
            view.albedo = planar_surfaces.composite_over(albedo, view.albedo, alpha)


def add_stains(view: View, rng: Generator, exponent: float) -> None:
    pattern = view.assets.sample_pattern(rng)
    pattern = scale_channels(pattern, 1 / np.array(cv2.mean(pattern)[:3]))
    view.albedo = view.albedo * cv2.pow(pattern, exponent)


def darken_albedo(view: View, _: Generator, exponent: float) -> None:
    """Multiply the albedo by its own brightness raised to `exponent`."""
    view.albedo = view.albedo * replicate_channels(
        cv2.pow(average_channels(view.albedo) / MAX_ALBEDO, exponent)
    )


def darken_material(view: View, rng: Generator, factor: float) -> None:
    """Multiply the albedo of one material by `factor`, and desaturate it."""
    dark_albedo = (adjust_saturation(view.albedo, rng.random() ** 2) * factor).clip(
        MIN_ALBEDO * 0.7
    )
    view.albedo = planar_surfaces.composite_over(
        dark_albedo, view.albedo, view.sample_material_mask(rng)
    )


def reduce_albedo_contrast(view: View, _: Generator, exponent: float) -> None:
    mean = np.array(cv2.mean(view.albedo)[:3])
    view.albedo = scale_channels(cv2.pow(view.albedo, exponent), mean ** (1 - exponent))


def scale_saturation(view: View, _: Generator, saturation: float) -> None:
    view.albedo = adjust_saturation(view.albedo, saturation).clip(MIN_ALBEDO / 2)


def jitter_albedo_colour(view: View, rng: Generator, deviation: float) -> None:
    gains = np.exp(rng.normal(0, deviation, 3) + rng.normal(0, deviation))
    view.albedo = scale_channels(view.albedo, gains).clip(MIN_ALBEDO / 2, MAX_ALBEDO)


def add_dark_markings(view: View, rng: Generator, gain: float) -> None:
    """Multiply the albedo by about `gain` under scribbles, or in one small material."""
    material_masks = [view.sample_material_mask(rng) for _ in range(3)]
    if rng.random() < 0.55:
        alpha = view.assets.sample_scribble_mask(rng) * max(material_masks, key=np.sum)
    else:
        alpha = min(material_masks, key=np.sum)
    channel_gains = gain * np.exp(rng.normal(0, 0.4 * rng.random() ** 2, 3))
    view.albedo = (
        view.albedo - scale_channels(view.albedo * replicate_channels(alpha), 1 - channel_gains)
    ).clip(MIN_ALBEDO / 2)


def _render_print(view: View, rng: Generator) -> np.ndarray:
    """Return a crop of another render as an albedo, including the shading that it depicts."""
    render = view.sample_other_render(rng)
    window = CropWindow(rng, render, 128, min(render.mask.shape))
    image = window.extract(render.albedo) * window.extract(render.shading)
    image *= rng.uniform(0.12, 0.4) / (float(image.mean()) + 1e-6)
    return (image + rng.uniform(0.012, 0.05)).clip(0, 0.85)


def add_wall_print(view: View, rng: Generator, _: float) -> None:
    """Composite a framed print onto a planar, uniform region, behind any occluders."""
    if view.normals is None:
        return
    size = view.assets.size
    for _ in range(8):
        extent = np.minimum((rng.uniform(0.15, 0.65, 2) * size).astype(int) + 2, size)
        top, left = rng.integers(size - extent + 1)
        region = np.s_[top : top + extent[0], left : left + extent[1]]
        wall_albedo = view.albedo[region]
        wall_normals = view.normals[region]
        centre = tuple(extent // 2)
        wall_mask = cv2.inRange(wall_albedo, *np.outer([0.6, 1.6], wall_albedo[centre]))
        wall_mask &= cv2.inRange(wall_normals, *(wall_normals[centre] + [[-0.25], [0.25]]))
        if wall_mask.mean() > 190:
            break
    else:
        return
    shape = extent[::-1].tolist()
    framed_print = cv2.resize(_render_print(view, rng), shape, interpolation=cv2.INTER_AREA)
    cv2.rectangle(
        framed_print, (0, 0), shape, textures.sample_colour(rng).tolist(), int(rng.integers(1, 9))
    )
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * shape
    corner_offsets = (corners.mean(0) - corners) * rng.uniform(0, [0.06, 0.45], (4, 2))
    homography = cv2.getPerspectiveTransform(
        corners.astype("f4"), (corners + corner_offsets).astype("f4")
    )
    warped_print = cv2.warpPerspective(
        framed_print, homography, shape, wall_albedo.copy(), borderMode=cv2.BORDER_TRANSPARENT
    )
    view.albedo = view.albedo.copy()
    view.albedo[region] = cv2.copyTo(warped_print, wall_mask, wall_albedo.copy())


def apply_random_mask(view: View, rng: Generator, _: float) -> None:
    view.output_mask = (
        view.valid if view.crop_type == "object" else view.assets.generate_noise(rng, 4) > -0.3
    )
