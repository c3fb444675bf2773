"""The interface that networks and Retinex share."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

import numpy as np


class Estimate(NamedTuple):
    """Newly allocated (h, w, 3) layers at inference resolution."""

    shading: np.ndarray
    highlights: np.ndarray | None = None  # None from a method that does not predict them


class Method(Protocol):
    name: str
    needs: tuple[str, ...]  # inputs besides the image: "depth", "normals"
    has_highlights: bool

    def get_inference_size(self, height: int, width: int) -> tuple[int, int]:
        """Return the height and width at which to run on an image of this size."""

    def estimate(
        self, image: np.ndarray, mask: np.ndarray | None, geometry: Mapping[str, np.ndarray]
    ) -> Estimate:
        """Estimate the layers of a linear (h, w, 3) `image` that is zero outside `mask`."""


def fit_to_pixel_count(height: int, width: int, pixels: int, multiple: int = 1) -> tuple[int, int]:
    """Return a size of at most about `pixels` pixels, with the same aspect ratio.

    A smaller size is unchanged. Otherwise the sides are rounded to a `multiple`.
    """
    if height * width <= pixels:
        return height, width
    short_side, long_side = sorted((height, width))
    ideal_short_side = (pixels * short_side / long_side) ** 0.5
    short_side = min(short_side, max(1, round(ideal_short_side / multiple)) * multiple)
    long_side = min(long_side, round(pixels / short_side / multiple) * multiple)
    return (short_side, long_side) if height <= width else (long_side, short_side)
