"""Trivial baselines, which a useful method must beat."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..images.colour import average_channels, replicate_channels


class Layers(NamedTuple):
    """A method's output: H×W×3 linear float32 arrays."""

    albedo: np.ndarray
    shading: np.ndarray
    highlights: np.ndarray | None = None


def _predict_constant_albedo(image: np.ndarray) -> Layers:
    return Layers(np.full_like(image, 0.5), image * 2)


def _predict_constant_shading(image: np.ndarray) -> Layers:
    return Layers(image, np.ones_like(image))


def _predict_chromaticity_albedo(image: np.ndarray) -> Layers:
    shading = replicate_channels(2 * average_channels(image) + 1e-9)
    return Layers((image + 5e-10) / shading, shading)


BASELINES: dict[str, Callable[[np.ndarray], Layers]] = {
    "albedo is constant": _predict_constant_albedo,
    "albedo is the image": _predict_constant_shading,
    "albedo is chromaticity": _predict_chromaticity_albedo,
}
