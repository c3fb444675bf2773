"""Soft edges for a mask, from the colours on each side of its outline, at any resolution."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from ..images.resize import resize_image

PRIOR_VARIANCE = 0.25  # of alpha on the outline, before its colour is seen
# Least standard deviations of one side's colour, as fractions of that colour.
MIN_BRIGHTNESS_DEVIATION = 0.08
MIN_COLOUR_DEVIATION = 0.035
COLOUR_VARIANCE_FRACTION = 0.05  # of a side's variance; the rest is in its brightness
SNAP_MARGIN = 0.08  # an alpha this near 0 or 1 is noise


class _EdgeModel(NamedTuple):
    """At each of N pixels, alpha ≈ prior + slope · (colour - blend of the sides by the prior)."""

    foreground: np.ndarray  # (N, 3)
    background: np.ndarray
    slope: np.ndarray


def _dot_rows(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", first, second)


def _make_square(radius: int) -> np.ndarray:
    return np.ones((2 * radius + 1, 2 * radius + 1), np.uint8)


def _find_outline(weights: np.ndarray, radius: int) -> np.ndarray:
    """Return the flat indices of the pixels within `radius` of where `weights` crosses 0.5."""
    is_inside = (weights > 0.5).view(np.uint8)
    return np.flatnonzero(cv2.morphologyEx(is_inside, cv2.MORPH_GRADIENT, _make_square(radius)) > 0)


def _fit_edge_model(
    weights: np.ndarray, image: np.ndarray, radius: int, outline: np.ndarray
) -> _EdgeModel:
    """Fit a Gaussian to the colours on each side, and return the Bayesian estimator of alpha."""
    level = np.float32(image[::4, ::4].mean() + 1e-20)
    image = image / level
    moments = cv2.merge([image, cv2.transform(image * image, np.ones((1, 3)))])
    window = (4 * radius + 3,) * 2
    means = []
    covariance = np.zeros((len(outline), 3, 3))
    for is_side in ((weights > 0.5).view(np.uint8), (weights <= 0.5).view(np.uint8)):
        # The pixels on the outline count only where a side is too thin to have others.
        side_weights = cv2.erode(is_side, _make_square(radius)) + np.float32(0.02) * is_side
        total_weight = cv2.blur(side_weights, window).take(outline)[:, None].clip(1e-6)
        sums = cv2.blur(moments * cv2.merge([side_weights] * 4), window).reshape(-1, 4)
        averages = sums.take(outline, 0).astype(float) / total_weight
        mean = averages[:, :3]
        energy = _dot_rows(mean, mean) + 1e-6
        variance = (averages[:, 3] - energy).clip(0)
        brightness_variance = variance / energy + MIN_BRIGHTNESS_DEVIATION**2
        colour_variance = COLOUR_VARIANCE_FRACTION * variance + MIN_COLOUR_DEVIATION**2 * energy
        covariance += np.einsum("ni,nj->nij", mean * brightness_variance[:, None] / 2, mean)
        covariance[:, range(3), range(3)] += colour_variance[:, None] / 2 + 1e-5
        means.append(mean)
    direction = means[0] - means[1]
    gain = PRIOR_VARIANCE * np.linalg.solve(covariance, direction[..., None])[..., 0]
    slope = gain / (1 + _dot_rows(gain, direction))[:, None]
    return _EdgeModel(means[0] * level, means[1] * level, slope / level)


def _snap_alpha(alpha: np.ndarray) -> np.ndarray:
    return np.interp(alpha, (SNAP_MARGIN, 0.5, 1 - 2 * SNAP_MARGIN), (0, 0.5, 1))


def refine_outline(weights: np.ndarray, image: np.ndarray, radius: int) -> np.ndarray:
    """Return a matte from (h, w) `weights`, whose outline may be `radius` pixels off.

    `image` is (h, w, 3) and linear. Where the two sides look alike, `weights` decides.
    """
    outline = _find_outline(weights, radius)
    model = _fit_edge_model(weights, image, radius, outline)
    prior = weights.take(outline)
    expected = model.background + prior[:, None] * (model.foreground - model.background)
    residual = image.reshape(-1, 3).take(outline, 0) - expected
    matte = (weights > 0.5).astype(np.float32)
    matte.put(outline, _snap_alpha(prior + _dot_rows(model.slope, residual)))
    return matte


def upsample_mask(weights: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Return (h, w) `weights` at the size of the linear (H, W, 3) `image`, which sharpens its edge.

    Downsampling the result gives nearly `weights` again. Away from the outline it is interpolated.
    """
    size = image.shape[:2]
    if size[0] * size[1] <= weights.size:
        return resize_image(weights, *size).clip(0, 1)
    downsampled = resize_image(image, *weights.shape)
    outline = _find_outline(weights, 1)
    slopes = np.zeros((3, *weights.shape), np.float32)
    slopes.reshape(3, -1)[:, outline] = _fit_edge_model(weights, downsampled, 1, outline).slope.T
    upsampled = resize_image(weights - np.einsum("cyx,yxc->yx", slopes, downsampled), *size)
    for channel, slope in enumerate(slopes):
        upsampled += resize_image(slope, *size) * image[..., channel]
    upsampled *= 1 + 2e-4  # interpolation leaves rounding errors beside 0 and 1
    upsampled -= 1e-4
    return upsampled.clip(0, 1, out=upsampled)


@dataclass(frozen=True, eq=False)
class Selection:
    """A matte at a fixed resolution, from which a mask of any size is upsampled.

    Attributes
    ----------
    weights : (h, w) float32
    extent : (left, top, right, bottom)
        The part of the image that `weights` covers, as fractions of its width and height.
    """

    weights: np.ndarray
    extent: tuple[float, float, float, float] = (0, 0, 1, 1)

    def upsample(self, image: np.ndarray) -> np.ndarray:
        """Return (H, W) weights for the whole linear `image`, which may have been resized."""
        height, width = image.shape[:2]
        left, top, right, bottom = np.rint(np.multiply(self.extent, (width, height) * 2)).astype(
            int
        )
        box = np.s_[top:bottom, left:right]
        weights = np.zeros((height, width), np.float32)
        if weights[box].size:
            weights[box] = upsample_mask(self.weights, image[box])
        return weights
