"""Limits the gain of noise where an 8-bit frame holds too little light to show its albedo.

Shading below MIN_SHADING is raised to it, and the light that this adds falls on an albedo with the
neighbourhood's colour and the pixel's own lightness, as compression damages colour the most.
A black material in good light has high shading, so it stays black.
"""

from functools import cached_property

import cv2
import numpy as np

from ..images.colour import average_channels, replicate_channels
from ..images.resize import RowInterpolator, limit_image_size
from .estimation import LowResolutionEstimate

MIN_SHADING = 0.025  # an error of two codes near black then changes the albedo by 0.025
NEIGHBOURHOOD_GRID_SIDE = 80
NEIGHBOURHOOD_SIGMA = 1.2  # in cells of that grid
NEUTRAL_WEIGHT = 0.004  # a neighbourhood with this shading keeps half of its colour
LIGHTNESS_WEIGHT = 0.001  # a pixel with this shading takes half of its neighbourhood's lightness


class DarkRegionFill:
    def __init__(self, estimate: LowResolutionEstimate, size: tuple[int, ...]) -> None:
        self._estimate = estimate
        self._size = size

    @cached_property
    def _mean_albedo(self) -> RowInterpolator:
        pixels = self._estimate.image.pixels
        image, shading = (
            cv2.GaussianBlur(
                limit_image_size(layer, NEIGHBOURHOOD_GRID_SIDE), (0, 0), NEIGHBOURHOOD_SIGMA
            )
            for layer in (pixels, np.maximum(self._estimate.shading, pixels))
        )
        grey = average_channels(image) / (average_channels(shading) + 1e-9)
        albedo = (image + NEUTRAL_WEIGHT * replicate_channels(grey)) / (shading + NEUTRAL_WEIGHT)
        return RowInterpolator(albedo, self._size)

    def apply(
        self, rows: slice, image: np.ndarray, shading: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return `image` and `shading`, which are `rows` of the layers, with the fill light."""
        if shading.min() >= MIN_SHADING:
            return image, shading
        raised = np.maximum(shading, MIN_SHADING)
        mean_albedo = self._mean_albedo[rows]
        mean_lightness = average_channels(mean_albedo) + 1e-9
        lightness = average_channels(image) + LIGHTNESS_WEIGHT * mean_lightness
        lightness /= average_channels(shading) + LIGHTNESS_WEIGHT
        fill = replicate_channels(lightness / mean_lightness)
        fill *= mean_albedo
        fill *= raised - shading
        fill += image
        return fill, raised
