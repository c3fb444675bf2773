"""Gives a region another albedo: a colour or a texture."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from ..errors import IntrinsicError
from ..images.colour import average_channels, decode_to_linear, replicate_channels, scale_channels
from .dichromatic import WhiteExcess
from .fringe import remove_fringe
from .key_light import estimate_key_light
from .layers import (
    DIVISION_EPSILON,
    Box,
    Layers,
    Radiance,
    apply_in_region,
    compute_bounding_box,
    compute_white_level,
    make_sample_grid,
    normalise_colours,
    offset_box,
)

Colour = str | Sequence[float]

# Saturation is the length of a colour's offset from grey, after division by its mean.
FULL_TINT_SATURATION = 0.5  # from here on, all of the shading's tint toward the albedo is removed
MAX_TINT_DAMPING = 0.7  # of the shading's other tints, which a saturated albedo makes unreliable
# As fractions of white:
MAX_BRIGHT_LEVEL = 0.92  # of a new albedo's well-lit part; its exposure is lowered to fit
SHOULDER_START = 0.7


def parse_colour(colour: Colour) -> np.ndarray:
    try:
        if isinstance(colour, str):
            levels = np.frombuffer(bytes.fromhex(colour.removeprefix("#")), np.uint8)
            return decode_to_linear(levels.reshape(1, 1, 3))[0, 0]
        values = np.array(colour, np.float32).reshape(3)
        if np.all((values >= 0) & (values <= 1)):
            return values
    except ValueError:
        pass
    raise IntrinsicError(f"a colour is '#rrggbb' or three linear values in 0..1, not {colour!r}")


def _compute_tint_removal(old_colour: np.ndarray, light_colour: np.ndarray) -> np.ndarray:
    """Return the 3×3 matrix that takes the old albedo's colour out of the shading.

    That colour is in the shading through interreflection and the model's errors. The matrix keeps
    intensity and `light_colour`, and is the identity if `old_colour`, the image's, is that too.
    """
    saturation = np.linalg.norm(normalise_colours(old_colour / light_colour) - 1)
    strength = min(1, saturation / FULL_TINT_SATURATION)
    direction = normalise_colours(old_colour) - light_colour
    direction /= np.linalg.norm(direction) + 1e-9
    kept = (np.eye(3) - strength * np.outer(direction, direction)) * (
        1 - MAX_TINT_DAMPING * strength**2
    )
    untinted = np.outer(light_colour, np.full(3, 1 / 3))
    return untinted + kept @ (np.eye(3) - untinted)


class _ToneCurve(NamedTuple):
    """An exposure, then a shoulder (extended Reinhard) that brings `peak` down to `white`."""

    exposure: float
    peak: float
    white: float

    @classmethod
    def fit(cls, diffuse: np.ndarray, total: np.ndarray, white: float) -> "_ToneCurve":
        """Fit to (N, 3) samples of the new region, without and with its highlights."""
        bright_level = float(np.quantile(diffuse.max(1), 0.9)) + DIVISION_EPSILON
        exposure = min(1, MAX_BRIGHT_LEVEL * white / bright_level)
        peak = float(np.quantile((total - (1 - exposure) * diffuse).max(1), 0.998))
        return cls(exposure, max(peak, white), white)

    def compute_shoulder_gain(self, image: np.ndarray) -> np.ndarray:
        knee = SHOULDER_START * self.white
        headroom = self.white - knee
        excess = np.maximum(image, knee) - knee
        compressed = excess * (headroom + excess * (headroom / (self.peak - knee)) ** 2)
        compressed /= headroom + excess
        return (knee + np.minimum(compressed, headroom)) / (knee + excess)


def replace_albedo(layers: Layers, weights: np.ndarray, new_albedo: np.ndarray) -> Layers:
    """Return `layers` with a region's albedo replaced, under shading without the old one's tint.

    Highlights keep their colour. The region's median specular albedo counts as diffuse, and is
    replaced. What would clip is darkened and rolled off instead.

    Parameters
    ----------
    weights : (H, W) float32
        The region, in 0..1.
    new_albedo : (3,) or (h, w, 3) float32
        A colour, which keeps the old texture, or a texture over the bounding box of `weights`.
    """
    is_colour = new_albedo.ndim == 1
    region_box = compute_bounding_box(weights)
    grid = make_sample_grid(region_box)
    if not weights[grid].any():
        grid = region_box
    is_sampled = weights[grid] >= 0.5 * weights[grid].max()
    sample = layers.get_radiance(grid)
    baseline = np.zeros(3)
    if layers.specular is not None:
        baseline = np.median(layers.specular[grid][is_sampled], 0)
    colours = sample.image[is_sampled].astype(float)
    light_colour = estimate_key_light(layers).colour
    tint_removal = _compute_tint_removal(colours.mean(0), light_colour)
    white_excess = WhiteExcess(layers, region_box, colours, light_colour)

    def separate_highlights(old: Radiance, box: Box) -> tuple[np.ndarray, np.ndarray]:
        """Return the highlights above the baseline, and the intensity of the diffuse albedo."""
        highlights = white_excess.extract(old.image, offset_box(box, region_box))
        if old.highlights is not None:
            highlights = np.maximum(
                old.highlights - scale_channels(old.shading, baseline), highlights
            )
        diffuse = np.maximum(average_channels(old.image - highlights), 0)
        return highlights, diffuse / (average_channels(old.shading) + DIVISION_EPSILON) + 1e-4

    reference = separate_highlights(sample, grid)[1][is_sampled].mean(dtype=float)

    def paint(old: Radiance, box: Box, exposure: float) -> tuple[np.ndarray, ...]:
        """Return the new diffuse image, shading and highlights, before the shoulder."""
        highlights, old_intensity = separate_highlights(old, box)
        shading = np.maximum(cv2.transform(old.shading, tint_removal * exposure), 0)
        if is_colour:
            albedo = scale_channels(replicate_channels(old_intensity), new_albedo / reference)
        else:
            albedo = new_albedo[offset_box(box, region_box)]
        return albedo * shading, shading, highlights

    diffuse, _, highlights = (layer[is_sampled] for layer in paint(sample, grid, 1))
    curve = _ToneCurve.fit(diffuse, diffuse + highlights, compute_white_level(layers))

    def edit(old: Radiance, box: Box) -> Radiance:
        image, shading, highlights = paint(old, box, curve.exposure)
        image += highlights
        if curve.peak > curve.white:
            gain = curve.compute_shoulder_gain(image)
            image, shading, highlights = image * gain, shading * gain, highlights * gain
        return Radiance(image, shading, None if old.highlights is None else highlights)

    result = apply_in_region(layers, weights, edit)
    if is_colour:
        remove_fringe(layers, result, weights, region_box)
    return result
