"""Averages albedo over time, along the optical flow."""

from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import cv2
import numpy as np

from ..editing.layers import DIVISION_EPSILON
from ..images.colour import (
    decode_if_uint8,
    encode_uint16_as_srgb,
    replicate_channels,
    scale_channels,
)
from ..images.resize import RowInterpolator
from ..images.row_blocks import map_row_blocks
from ..methods.downsampling import DownsampledImage
from ..methods.method import fit_to_pixel_count
from .dark_regions import DarkRegionFill
from .estimation import LowResolutionEstimate
from .lazy_layers import MAX_CODE, LazyLayers, RowConsumer
from .motion import (
    MAX_TRACKING_SIDE,
    MotionCompensator,
    MotionEstimator,
    TrackingFrame,
    warp_by_flow,
)

HISTORY_WEIGHT = 0.72  # of earlier frames, in the albedo of a well-tracked pixel
LEVEL_HISTORY_WEIGHT = 0.97  # likewise, in the albedo's overall level and tint
MAX_DEVIATION_DIVISOR = 3  # history is clamped to albedo ± albedo ÷ this, which prevents ghosting
WEIGHT_SCALE = 32767  # a weight of 1, as int16


def _blend_history(albedo: np.ndarray, history: np.ndarray, weight: np.ndarray) -> None:
    """Move `albedo` towards `history` by `weight`. Both (H, W, 3) uint16 arrays are modified.

    `weight` is (H, W) float32 in 0..1. 16-bit arithmetic is twice as fast as float32.
    """
    deviation = albedo // MAX_DEVIATION_DIVISOR
    cv2.min(history, cv2.add(albedo, deviation), history)
    cv2.max(history, cv2.subtract(albedo, deviation, deviation), history)
    history -= albedo  # wraps around, to the signed difference
    change = history.view(np.int16)
    weight_codes = replicate_channels((weight * WEIGHT_SCALE).astype(np.uint16)).view(np.int16)
    albedo += cv2.multiply(change, weight_codes, change, 1 / WEIGHT_SCALE).view(np.uint16)


class FilteredLayers(LazyLayers):
    """A frame's layers, with the albedo blended at once and the shading derived from it.

    The blend is at full resolution, so that it averages sensor noise too.

    Parameters
    ----------
    history : (MotionCompensator, RowInterpolator), optional
        The previous frame's `albedo_codes`, and their weight.
    is_8_bit : bool
        Apply `DarkRegionFill`.

    Attributes
    ----------
    albedo_codes : (H, W, 3) uint16
        Linear, with 1 at MAX_CODE.
    """

    def __init__(
        self,
        image: np.ndarray,
        mask: np.ndarray | None,
        estimate: LowResolutionEstimate,
        history: tuple[MotionCompensator, RowInterpolator] | None,
        is_8_bit: bool,
    ) -> None:
        super().__init__(image, mask, estimate)
        self.albedo_codes = self._allocate_layer(np.uint16)
        self._codes = self.albedo_codes[self._box]
        fill = DarkRegionFill(estimate, self._codes.shape)
        top = self._box[0].start or 0

        def blend_rows(rows: slice, image: np.ndarray, shading: np.ndarray) -> None:
            if is_8_bit:
                image, shading = fill.apply(rows, image, shading)
            else:
                shading += DIVISION_EPSILON
            albedo = self._codes[rows]
            cv2.divide(image, shading, albedo, MAX_CODE, cv2.CV_16U)
            if history:
                frame_rows = slice(top + rows.start, top + rows.start + len(image))
                _blend_history(albedo, *(layer[frame_rows][:, self._box[1]] for layer in history))

        self._map_rows(blend_rows)

    def _map_layer_rows(self, function: RowConsumer) -> None:
        cropped = self._image[self._box]
        # A black albedo says nothing about the shading, so there the estimate is used.
        get_upsampler = cache(self._make_upsampler)

        def process_rows(rows: slice) -> None:
            image = decode_if_uint8(cropped[rows])
            codes = self._codes[rows]
            albedo = codes.astype(np.float32)
            albedo *= np.float32(1 / MAX_CODE)
            shading = cv2.divide(image, albedo)
            if not codes.min():
                np.copyto(shading, get_upsampler()(rows, image), where=codes == 0)
            function(rows, albedo, shading)

        map_row_blocks(process_rows, cropped)

    def _write_srgb_albedo(self, encoded: np.ndarray) -> None:
        map_row_blocks(
            lambda rows: encode_uint16_as_srgb(self._codes[rows], encoded[rows]), encoded
        )


class _PreviousFrame(NamedTuple):
    tracking_frame: TrackingFrame
    coarse_albedo: np.ndarray  # at the tracking resolution, with its gains but not blended
    albedo_codes: np.ndarray


def _place_in_frame(
    layer: np.ndarray, box: tuple[slice, slice], frame_size: tuple[int, ...], size: tuple[int, ...]
) -> np.ndarray:
    """Return a frame, downsampled to `size`, that has `layer` in `box` and is zero elsewhere."""
    scaled_box = []
    for span, frame_length, length in zip(box, frame_size, size, strict=False):
        start, stop, _ = span.indices(frame_length)
        scaled_box.append(slice(start * length // frame_length, -(-stop * length // frame_length)))
    frame = np.zeros((*size, 3), np.float32)
    region = frame[tuple(scaled_box)]
    region[:] = cv2.resize(layer, region.shape[1::-1])
    return frame


def _compute_gains(
    albedo: np.ndarray, previous_albedo: np.ndarray, confidence: np.ndarray
) -> np.ndarray:
    """Return the factor for each channel that brings `albedo` to the previous level and tint."""
    is_tracked = confidence[::3, ::3] > 0.5
    previous, current = (layer[::3, ::3][is_tracked] for layer in (previous_albedo, albedo))
    is_valid = (previous[:, 1] > 0) & (current[:, 1] > 0)  # inside both masks
    if not is_valid.any():
        return np.ones(3, np.float32)
    log_drift = np.log((previous[is_valid] + 0.01) / (current[is_valid] + 0.01))
    return np.exp(np.median(log_drift, axis=0).clip(-0.7, 0.7) * LEVEL_HISTORY_WEIGHT)


class TemporalFilter:
    def __init__(self) -> None:
        self._motion_estimator = MotionEstimator()
        self._previous: _PreviousFrame | None = None

    def reset(self) -> None:
        self._previous = None

    def filter_frame(
        self,
        image: np.ndarray,
        mask: np.ndarray | None,
        estimate: LowResolutionEstimate,
        is_8_bit: bool,
    ) -> FilteredLayers:
        """Return the layers of the next frame. The arguments are those of `FilteredLayers`."""
        pixels = estimate.image.pixels
        shading = np.maximum(estimate.shading, pixels)
        whole = estimate.image
        if mask is not None:
            whole = DownsampledImage(
                image, None, partial(fit_to_pixel_count, pixels=MAX_TRACKING_SIDE**2)
            )
        frame = TrackingFrame.from_image(whole.pixels)
        albedo = _place_in_frame(
            pixels / (shading + DIVISION_EPSILON),
            estimate.image.box,
            image.shape,
            frame.codes.shape,
        )
        history = None
        previous = self._previous
        if (
            previous
            and previous.albedo_codes.shape == image.shape
            and (motion := self._motion_estimator.estimate(frame, previous.tracking_frame))
        ):
            flow, confidence = motion
            gains = _compute_gains(albedo, warp_by_flow(previous.coarse_albedo, flow), confidence)
            albedo = scale_channels(albedo, gains)
            estimate = replace(estimate, shading=scale_channels(shading, 1 / gains))
            history = (
                MotionCompensator(previous.albedo_codes, flow),
                RowInterpolator(confidence * HISTORY_WEIGHT, image.shape),
            )
        layers = FilteredLayers(image, mask, estimate, history, is_8_bit)
        self._previous = _PreviousFrame(frame, albedo, layers.albedo_codes)
        return layers
