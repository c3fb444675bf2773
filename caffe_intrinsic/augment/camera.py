"""Camera transforms: tone curves, exposure, lens, sensor and compression."""

from functools import reduce

import cv2
import numpy as np
from numpy.random import Generator

from ..images.colour import average_channels, decode_to_linear, encode_srgb, replicate_channels
from ..materials.distributions import sample_log_uniform
from .crop import Crop


def disable_tone_curves(crop: Crop, _: Generator, __: float) -> None:
    crop.is_raw = True


def add_contrast_curve(crop: Crop, _: Generator, exponent: float) -> None:
    crop.tone_curves.append(lambda radiance: cv2.pow(radiance, exponent))


def add_toe_curve(crop: Crop, _: Generator, threshold: float) -> None:
    """Append a tone curve that darkens linear intensities below about `threshold`."""
    crop.tone_curves.append(
        lambda radiance: radiance * (radiance + 0.15 * threshold) / (radiance + threshold)
    )


def add_shoulder_curve(crop: Crop, _: Generator, curvature: float) -> None:
    crop.tone_curves.append(
        lambda radiance: radiance / np.sqrt(1 + radiance * radiance * curvature)
    )


def apply_exposure(crop: Crop, rng: Generator, target_level: float) -> None:
    """Expose the crop so that a high quantile of its radiance is `target_level`.

    Set `crop.radiance` and `crop.image`, and update the shading and highlights to match them.
    """

    def apply_tone_curves(radiance: np.ndarray) -> np.ndarray:
        return (
            radiance
            if crop.is_raw
            else reduce(lambda x, curve: curve(x), crop.tone_curves, radiance)
        )

    albedo = crop.view.albedo
    valid = crop.view.valid[::4, ::4]
    diffuse = albedo * crop.shading
    radiance = diffuse if crop.highlights is None else diffuse + crop.highlights
    brightness = average_channels(radiance)[::4, ::4][valid]
    high_quantile = (
        float(np.quantile(brightness, 1 - sample_log_uniform(rng, 0.002, 0.1)))
        if brightness.size
        else 1
    )
    exposure = target_level / (high_quantile + 1e-6)
    # Tone-map the albedo under one reference shading, so that dark albedo does not darken the
    # shading, and shadows do not saturate the albedo.
    reference_shading = (
        float(np.quantile(average_channels(crop.shading)[::4, ::4], 0.75)) * exposure + 1e-3
    )
    anchor = np.full((1, 1), min(0.5 * reference_shading, 0.7), np.float32)
    albedo = apply_tone_curves(albedo * reference_shading) * float(
        (anchor / apply_tone_curves(anchor)).item() / reference_shading
    )
    diffuse = apply_tone_curves(diffuse * exposure)
    crop.radiance = np.minimum(
        diffuse if crop.highlights is None else apply_tone_curves(radiance * exposure), 1
    )
    if crop.highlights is not None:
        crop.highlights = (crop.radiance - diffuse).clip(0)
    # Highlights and clipping change only the shading's brightness. Reproducing their
    # desaturation too would need extreme shading colours.
    gain = average_channels(crop.radiance) / (average_channels(diffuse) + 1e-9)
    crop.shading = diffuse / (albedo + 1e-9) * replicate_channels(gain)
    crop.image = crop.radiance


def apply_blur(crop: Crop, _: Generator, sigma: float) -> None:
    def blur(image: np.ndarray) -> np.ndarray:
        return cv2.GaussianBlur(image, (7, 7), sigma)

    crop.image = crop.radiance = blur(crop.radiance)
    crop.shading = blur(crop.shading)
    crop.highlights = None if crop.highlights is None else blur(crop.highlights)


# The remaining transforms change only `crop.image`, and leave the ground truth unchanged.


def add_flare(crop: Crop, _: Generator, fraction: float) -> None:
    crop.image = crop.image + float(crop.image.mean()) * fraction


def add_noise(crop: Crop, rng: Generator, strength: float) -> None:
    uniform_noise = np.frombuffer(rng.bytes(crop.image.size), np.int8).reshape(crop.image.shape)
    noise = uniform_noise * np.float32(strength / 256) * np.sqrt(crop.image + 0.002)
    crop.image = (crop.image + noise).clip(0)


def apply_sharpening(crop: Crop, _: Generator, amount: float) -> None:
    encoded = encode_srgb(crop.image)
    crop.image = decode_to_linear(
        cv2.addWeighted(encoded, 1 + amount, cv2.blur(encoded, (3, 3)), -amount, 0)
    )


def apply_jpeg_compression(crop: Crop, _: Generator, quality: float) -> None:
    jpeg = cv2.imencode(".jpg", encode_srgb(crop.image), [cv2.IMWRITE_JPEG_QUALITY, int(quality)])
    crop.image = decode_to_linear(cv2.imdecode(jpeg[1], cv2.IMREAD_COLOR))
