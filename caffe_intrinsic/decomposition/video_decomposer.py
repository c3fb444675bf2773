"""Decomposes the frames of a video with a temporally stable albedo."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..images.read import LinearImage
from ..system.files import PathLike
from ..zoo.catalogue import VIDEO_MODEL
from .decomposer import Decomposer
from .estimation import LowResolutionEstimate, estimate_layers
from .inputs import compute_valid_mask, read_geometry, read_input_image
from .parallel_map import map_in_order
from .result import Decomposition, make_empty_decomposition, wrap_layers
from .temporal_filter import TemporalFilter
from .tensors import Source

MAX_PIXELS_IN_FLIGHT = 20_000_000  # of the frames that `map` reads ahead


class _EstimatedFrame(NamedTuple):
    image: LinearImage  # owns its pixels
    mask: np.ndarray | None
    estimate: LowResolutionEstimate | None  # None if the frame is fully transparent
    is_8_bit: bool


def _get_pixels(frame: Source | LinearImage) -> Source:
    return frame.pixels if isinstance(frame, LinearImage) else frame


class VideoDecomposer:
    """Decomposes frames one by one, in constant memory.

    Albedo is tracked by optical flow and averaged over time, so noise and changes of exposure go
    to the shading. Where tracking fails, and after a cut, earlier frames are not used.

    Parameters
    ----------
    model : str, path or Decomposer
        As for `Decomposer`.
    """

    def __init__(self, model: PathLike | Decomposer = VIDEO_MODEL) -> None:
        self.decomposer = model if isinstance(model, Decomposer) else Decomposer(model)
        self._filter = TemporalFilter()

    def reset(self) -> None:
        """Discard earlier frames. Cuts are detected without this."""
        self._filter.reset()

    def __call__(
        self,
        frame: Source | LinearImage,
        mask: Source | None = None,
        *,
        linear: bool = False,
        srgb: bool = False,
        bgr: bool = False,
    ) -> Decomposition:
        """Decompose the next frame. The arguments are those of `decompose`."""
        return self._filter_frame(self._estimate_frame(frame, mask, linear, srgb, bgr))

    def map(
        self,
        frames: Iterable[Source | LinearImage],
        mask: Source | None = None,
        *,
        linear: bool = False,
        srgb: bool = False,
        bgr: bool = False,
    ) -> Iterator[Decomposition]:
        """Decompose consecutive frames, lazily and in order. The options are those of a call.

        The network runs on later frames while each is filtered, so `frames` is read ahead.
        """
        estimate = partial(self._estimate_frame, mask=mask, linear=linear, srgb=srgb, bgr=bgr)
        estimated_frames = map_in_order(estimate, frames, MAX_PIXELS_IN_FLIGHT, _get_pixels)
        return map(self._filter_frame, estimated_frames)

    def _estimate_frame(
        self, frame: Source | LinearImage, mask: Source | None, linear: bool, srgb: bool, bgr: bool
    ) -> _EstimatedFrame:
        """Run the steps that need no earlier frame. This is thread-safe."""
        image, is_own = read_input_image(frame, linear=linear, srgb=srgb, bgr=bgr)
        if not is_own:
            image = replace(image, pixels=image.pixels.copy())
        valid = compute_valid_mask(image, mask)
        estimate = None
        if valid is None or valid.any():
            method = self.decomposer.method
            geometry = read_geometry(method, image.pixels.shape)
            estimate = estimate_layers(method, image.pixels, valid, geometry)
        return _EstimatedFrame(image, valid, estimate, srgb or not image.high_bit_depth)

    def _filter_frame(self, frame: _EstimatedFrame) -> Decomposition:
        image, mask, estimate, is_8_bit = frame
        if estimate is None:
            self.reset()
            result = make_empty_decomposition(image.pixels.shape, mask)
        else:
            layers = self._filter.filter_frame(image.pixels, mask, estimate, is_8_bit)
            result = wrap_layers(layers, mask, is_filtered=True)
        return result.copy_metadata_from(image)
