"""Colour Retinex (Grosse et al., ICCV 2009), and the per-channel form that the paper used."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np

from .method import Estimate, fit_to_pixel_count
from .poisson import PoissonSolver

MIN_INTENSITY = 3 * 255 / 65535  # Grosse et al. divide 16-bit values by 255 and clip below at 3
WHITE_ALBEDO = 0.9
WHITE_QUANTILE = 0.999
DEFAULT_INFERENCE_PIXELS = 1_000_000


class Thresholds(NamedTuple):
    """A log-gradient is albedo where its grey part or its colour part is larger than these."""

    grey: float
    colour: float


THRESHOLD_GRID = [Thresholds(*pair) for pair in product(np.logspace(-1.5, 0, 5).tolist(), repeat=2)]
TUNED_THRESHOLDS = Thresholds(1.0, 10**-1.125)  # what Grosse et al.'s tuning picks


class Gradients:
    """One image's log-gradients, ready for any thresholds."""

    def __init__(self, image: np.ndarray, poisson: PoissonSolver, per_channel: bool) -> None:
        self.poisson = poisson
        self.shape = image.shape
        pixels = cv2.split(image[poisson.box])
        clipped = [np.maximum(plane, np.float32(MIN_INTENSITY)) for plane in pixels]
        grey = (clipped[0] + clipped[1] + clipped[2]) / 3
        steps = [poisson.compute_differences(np.log(plane)) for plane in clipped]
        mean = (steps[0] + steps[1] + steps[2]) / 3
        self.grey_gradient = np.abs(mean)
        self.colour_gradient = np.sqrt(sum((step - mean) ** 2 for step in steps))
        self.steps = steps if per_channel else [poisson.compute_differences(np.log(grey))]
        # The rest is needed at the mask's pixels only.
        self.channels = [plane[poisson.inside] for plane in clipped]
        self.grey = grey[poisson.inside]
        self.clipping_ratio = (pixels[0] + pixels[1] + pixels[2])[poisson.inside] / 3 / self.grey

    def is_light(self, thresholds: Thresholds) -> np.ndarray:
        return (self.grey_gradient <= thresholds.grey) & (self.colour_gradient <= thresholds.colour)

    def shading(self, thresholds: Thresholds) -> np.ndarray:
        """Integrate the shading's gradients.

        They leave a free scale in each channel and each component of the mask. All get the same
        mean log shading, and the highest albedo is then set to `WHITE_ALBEDO`.
        """
        poisson = self.poisson
        is_light = self.is_light(thresholds)
        planes = [
            np.exp(poisson.integrate(step * is_light), dtype=np.float32) for step in self.steps
        ]
        planes *= 3 // len(planes)
        max_albedo = np.maximum.reduce([c / s for c, s in zip(self.channels, planes, strict=True)])
        scale = np.float32(np.quantile(max_albedo, WHITE_QUANTILE) / WHITE_ALBEDO)
        # The pair must multiply to the unclipped image: the darker layer takes the difference.
        intensity = planes[0] + planes[1] + planes[2]
        albedo = self.grey / intensity
        clipping_ratio = np.where(
            intensity / intensity.mean() < albedo / albedo.mean(), self.clipping_ratio, 1
        )
        shading = np.zeros(self.shape, np.float32)
        for channel, plane in enumerate(planes):
            shading[poisson.box][..., channel][poisson.inside] = plane * clipping_ratio * scale
        return shading


@dataclass
class Retinex:
    name: str
    pixels: int | None = None
    thresholds: Thresholds = TUNED_THRESHOLDS
    factorise: bool = False  # faster when many images or thresholds share a mask
    needs: tuple[str, ...] = ()
    has_highlights = False
    _poisson: PoissonSolver | None = None

    def get_inference_size(self, height: int, width: int) -> tuple[int, int]:
        return fit_to_pixel_count(height, width, self.pixels or DEFAULT_INFERENCE_PIXELS)

    def gradients(self, image: np.ndarray, mask: np.ndarray | None) -> Gradients:
        mask = np.ones(image.shape[:2], bool) if mask is None else mask
        poisson = self._poisson
        if poisson is None or not np.array_equal(poisson.mask, mask):
            poisson = self._poisson = PoissonSolver(mask.copy())
        if self.factorise:
            poisson.factorise()
        return Gradients(image, poisson, self.name == "retinex-per-channel")

    def estimate(
        self, image: np.ndarray, mask: np.ndarray | None, geometry: Mapping[str, np.ndarray]
    ) -> Estimate:
        return Estimate(self.gradients(image, mask).shading(self.thresholds))
