"""Synthesises views of ground and walls without a render: adjacent materials in perspective."""

import cv2
import numpy as np
from numpy.random import Generator

from ..datasets.renders import SampleFiles
from ..images.colour import average_channels, decode_to_linear, replicate_channels, scale_channels
from ..materials import textures
from ..materials.distributions import sample_log_uniform
from ..materials.textures import MAX_ALBEDO, MIN_ALBEDO
from .asset_cache import AssetCache
from .crop import View

Surface = tuple[np.ndarray, np.ndarray]  # albedo, and the height gradient to the right and upward


def composite_over(foreground: np.ndarray, background: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    return cv2.blendLinear(foreground, background, alpha, 1 - alpha)


def generate_uneven_colour(assets: AssetCache, rng: Generator, colour: np.ndarray) -> np.ndarray:
    """Return `colour` with slight smooth variation, as an (H, W, 3) albedo."""
    log_gain = assets.generate_noise(rng, int(sample_log_uniform(rng, 4, 50)))
    log_gain *= sample_log_uniform(rng, 0.01, 0.12)
    return cv2.merge(
        [np.exp(log_gain * rng.normal(1, 0.25)) * float(channel) for channel in colour]
    )


def sample_scanned_surface(assets: AssetCache, rng: Generator, homography: np.ndarray) -> Surface:
    """Warp a scanned material. The 3×3 `homography` maps pixels to surface coordinates."""
    assert assets.scanned_materials
    scanned_material = assets.scanned_materials.sample(
        rng, "soil paving stone wall" if rng.random() < 0.6 else ""
    )
    tile_side = int(sample_log_uniform(rng, 130, 700))  # pixels that one tile covers
    angle = rng.uniform(0, 360) if rng.random() < 0.6 else 90 * rng.integers(4) + rng.normal(0, 4)
    rotation = cv2.getRotationMatrix2D((0, 0), float(angle), 1)
    rotation[:, 2] = rng.uniform(0, tile_side, 2)

    def warp_texture(texture: np.ndarray) -> np.ndarray:
        while len(texture) > 1.7 * tile_side:
            texture = cv2.resize(texture, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        to_texture = np.vstack([rotation * len(texture) / tile_side, [0, 0, 1]]) @ homography
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        size = (assets.size, assets.size)
        return cv2.warpPerspective(texture, to_texture, size, None, flags, cv2.BORDER_WRAP)

    albedo = decode_to_linear(warp_texture(scanned_material.read_albedo()))
    # Real ground has more contrast than many scanned materials, and is often lighter.
    mean = np.array(cv2.mean(albedo)[:3]) + 1e-3
    contrast = rng.uniform(0.9, 1.5)
    level = (rng.uniform(0.08, 0.8) / mean.mean()) ** rng.uniform(0.2, 1)
    gains = mean ** (1 - contrast) * level * np.exp(rng.normal(0, 0.08, 3))
    albedo = scale_channels(cv2.pow(albedo, contrast), gains).clip(MIN_ALBEDO / 2, MAX_ALBEDO)
    if (gradient := scanned_material.read_height_gradient()) is None:
        return albedo, np.zeros((*albedo.shape[:2], 2), np.float32)
    return albedo, cv2.transform(warp_texture(gradient), rotation[:, :2])


def _sample_surface(
    assets: AssetCache, rng: Generator, homography: np.ndarray, procedural_probability: float
) -> Surface:
    if assets.scanned_materials and rng.random() > procedural_probability:
        return sample_scanned_surface(assets, rng, homography)
    is_plain = rng.random() < 0.5
    albedo = (
        generate_uneven_colour(assets, rng, textures.sample_colour(rng))
        if is_plain
        else assets.sample_pattern(rng)
    )
    bumps = assets.sample_relief_shading(rng) * (0.2 * rng.random() ** 3)
    return albedo, cv2.merge([bumps, bumps])


def _sample_region(
    assets: AssetCache, rng: Generator, homography: np.ndarray
) -> tuple[np.ndarray, bool]:
    """Return the alpha of the next material, and whether its region is a thin line."""
    pixels = cv2.merge([assets.x + 0.5, 0.5 - assets.y]) * assets.size
    positions = cv2.perspectiveTransform(pixels, homography)
    positions -= positions[*rng.integers(assets.size, size=2)].copy()
    angle = rng.uniform(0, 7) if rng.random() < 0.5 else rng.normal(np.pi / 2, 0.2)
    u, v = cv2.split(
        cv2.transform(positions, cv2.getRotationMatrix2D((0, 0), np.degrees(angle), 1))
    )
    selector = rng.random()
    if selector < 0.35:
        signed_distance = u
    elif selector < 0.65:
        signed_distance = sample_log_uniform(rng, 1.5, 30) - np.abs(u)
    elif selector < 0.83:
        width, height = rng.uniform(0.1, 0.5, 2) * assets.size
        signed_distance = np.minimum(float(width) - np.abs(u), float(height) - np.abs(v))
    else:
        signed_distance = assets.generate_noise(rng, rng.integers(3, 7)) * 30 - 10
    if selector > 0.83 or rng.random() < 0.3:
        noise = assets.generate_noise(rng, int(sample_log_uniform(rng, 10, 60)))
        signed_distance = signed_distance + noise * rng.uniform(0, 3)
    return (signed_distance * rng.uniform(0.5, 1) + 0.5).clip(0, 1), 0.35 < selector < 0.65


def _sample_sun_shading(rng: Generator, gradient: np.ndarray) -> np.ndarray:
    """Return grey shading for the height `gradient`, with ambient occlusion in concavities."""
    angle = rng.uniform(0, 7)
    grazing = rng.uniform(0.3, 1.5)
    cosine = 1 + cv2.transform(gradient, grazing * np.array([[np.cos(angle), np.sin(angle)]]))
    x, y = cv2.split(gradient)
    direct = cosine.clip(0) / np.sqrt(1 + x * x + y * y)
    curvature = cv2.Sobel(x, -1, 1, 0, scale=1 / 8) - cv2.Sobel(y, -1, 0, 1, scale=1 / 8)
    sky_fraction = rng.uniform(0.15, 0.5)
    return replicate_channels(
        direct * (1 - sky_fraction) + (1 - 2 * curvature).clip(0.3, 1.15) * sky_fraction
    )


def generate_planar_view(
    assets: AssetCache, other_samples: list[SampleFiles], rng: Generator, relief_scale: float
) -> View:
    tilt = rng.uniform(0, 0.9) * (rng.random() < 0.7)
    homography = np.array([[1, 0, 0], [0, 1 + 1.2 * tilt, 0], [0, 0.6 * tilt / assets.size, 1]])
    homography = homography @ [[1, 0, -assets.size / 2], [0, 1, -assets.size / 2], [0, 0, 1]]
    albedo, gradient = _sample_surface(assets, rng, homography, 0.15)
    for _ in range(rng.choice(4, p=[0.2, 0.4, 0.28, 0.12])):
        alpha, is_line = _sample_region(assets, rng, homography)
        new_albedo, new_gradient = _sample_surface(assets, rng, homography, 0.5 if is_line else 0.2)
        if rng.random() < 0.3:  # black albedo must be as frequent as shadows
            mean = np.array(cv2.mean(new_albedo)[:3])
            chroma = (mean / mean.mean()) ** rng.uniform(0, 0.6)
            dark_colour = chroma * sample_log_uniform(rng, 0.01, 0.07)
            new_albedo = scale_channels(new_albedo, dark_colour / mean)
        if is_line and rng.random() < 0.5:  # a painted line that keeps some of the ground's texture
            brightness = average_channels(albedo)
            new_albedo = new_albedo * replicate_channels(
                cv2.pow(brightness / brightness.mean(), 0.3)
            )
        else:
            # Kerbs and walls have a different orientation.
            gradient_offset = rng.normal(0, 0.35, 2) * (rng.random() < 0.3) / relief_scale
            gradient = composite_over(
                cv2.add(new_gradient, (*gradient_offset, 0, 0)), gradient, alpha
            )
        albedo = composite_over(new_albedo, albedo, alpha)
    gradient = gradient * relief_scale
    if rng.random() < 0.3:  # rock and cloth bulge
        bulge = assets.generate_noise(rng, int(sample_log_uniform(rng, 3, 14))) * rng.uniform(
            0.05, 0.3
        )
        gradient = gradient + cv2.merge([bulge, bulge.T * 0.7])
    x, y = cv2.split(-gradient)
    normals = cv2.merge([x, y, np.ones_like(x)]) / replicate_channels(np.sqrt(1 + x * x + y * y))
    shadings = [_sample_sun_shading(rng, gradient)] * 2
    if rng.random() < 0.3:
        shadings[1] = _sample_sun_shading(rng, gradient)
    return View(
        assets, other_samples, "flat", albedo, shadings, np.ones(x.shape, bool), normals=normals
    )
