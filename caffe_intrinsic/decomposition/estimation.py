"""The low-resolution steps that images and video frames share: downsample, estimate, refine."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol, runtime_checkable

import numpy as np

from ..images.resize import resize_image
from ..methods.downsampling import DownsampledImage
from ..methods.method import Method
from ..methods.tiling import MARGIN_DIVISOR, blend_seams, estimate_seam_light, pad_periodic
from .refinement import Refinement

PADDING_FACTOR = 1 + 2 / MARGIN_DIVISOR  # of each side of a tileable image
HighlightsSource = np.ndarray | Callable[[], np.ndarray | None] | None


@runtime_checkable
class LazyMethod(Protocol):
    """A method that computes highlights on request, while `defers_highlights` is set."""

    defers_highlights: bool

    def estimate_lazily(
        self, image: np.ndarray, geometry: Mapping[str, np.ndarray]
    ) -> tuple[np.ndarray, HighlightsSource]:
        """Return the shading, and the highlights or a memoised function that computes them."""


@dataclass(frozen=True, eq=False)
class LowResolutionEstimate:
    """A method's (h, w, 3) layers, with the image that it saw."""

    image: DownsampledImage
    shading: np.ndarray
    highlights_source: HighlightsSource

    @property
    def has_highlights(self) -> bool:
        return self.highlights_source is not None

    @property
    def highlights(self) -> np.ndarray | None:
        source = self.highlights_source
        return source() if callable(source) else source

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.image, self.shading, self.highlights)

    def refine(self, refinement: Refinement) -> "LowResolutionEstimate":
        if refinement.is_empty():
            return self
        refinement = refinement.downsample_to(self.image)
        shading = refinement.apply(self.image.pixels, self.shading, self.image.mask)
        return replace(self, shading=shading)


def _get_unpadded_size(method: Method, height: int, width: int) -> tuple[int, int]:
    """Return the size that periodic padding brings to the method's inference size."""
    padded_size = round(height * PADDING_FACTOR), round(width * PADDING_FACTOR)
    padded_height, padded_width = method.get_inference_size(*padded_size)
    if (padded_height, padded_width) == padded_size:
        return height, width
    return round(padded_height / PADDING_FACTOR), round(padded_width / PADDING_FACTOR)


def estimate_layers(
    method: Method,
    image: np.ndarray,
    mask: np.ndarray | None,
    geometry: Mapping[str, np.ndarray],
    tileable: bool = False,
) -> LowResolutionEstimate:
    """Downsample `image`, and run `method` on it.

    Parameters
    ----------
    image : (H, W, 3) float32
        Linear RGB.
    mask : (H, W) bool or None
        With at least one True pixel.
    geometry : mapping
        The full-size inputs that `method.needs` names.
    tileable : bool
        Let the method see past each edge to the opposite one.
    """
    get_size = partial(_get_unpadded_size, method) if tileable else method.get_inference_size
    downsampled = DownsampledImage(image, mask, get_size, crop=not tileable)
    geometry = {
        name: resize_image(layer[downsampled.box], *downsampled.size)
        for name, layer in geometry.items()
    }
    if not tileable and isinstance(method, LazyMethod):
        layers = method.estimate_lazily(downsampled.pixels, geometry)
        return LowResolutionEstimate(downsampled, *layers)
    if not tileable:
        estimate = method.estimate(downsampled.pixels, downsampled.mask, geometry)
        return LowResolutionEstimate(downsampled, *estimate)
    light = estimate_seam_light(downsampled.pixels, downsampled.mask)
    pixels = pad_periodic(downsampled.pixels / light)
    geometry = {name: pad_periodic(layer) for name, layer in geometry.items()}
    shading, highlights = method.estimate(pixels, pad_periodic(downsampled.mask), geometry)
    shading = blend_seams(np.maximum(shading, pixels), downsampled.size) * light
    if highlights is not None:
        highlights = blend_seams(highlights.clip(0, pixels), downsampled.size) * light
    return LowResolutionEstimate(downsampled, shading, highlights)
