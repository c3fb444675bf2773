"""Estimates the motion between video frames at low resolution, and applies it at full size."""

from dataclasses import dataclass

import cv2
import numpy as np

from ..images.colour import average_channels
from ..images.resize import limit_image_size, resize_image

LOG_CHANGE_SCALE = 0.09  # the change in log intensity at which confidence falls to 1/e
MIN_MEAN_CONFIDENCE = 0.35  # a frame with less starts a new shot
MAX_TRACKING_SIDE = 320
MIN_TRACKING_SIDE = 32


@dataclass
class TrackingFrame:
    log_intensity: np.ndarray  # downsampled, and divided by its mean
    codes: np.ndarray  # the same in 8 bits, for optical flow

    @classmethod
    def from_image(cls, image: np.ndarray) -> "TrackingFrame":
        """`image` is the whole linear frame at any resolution."""
        intensity = limit_image_size(average_channels(image), MAX_TRACKING_SIDE)
        size = (max(side, MIN_TRACKING_SIDE) for side in intensity.shape)
        intensity = resize_image(intensity, *size)
        log_intensity = cv2.log(intensity / np.float32(intensity.mean() + 1e-20) + 0.1)
        return cls(log_intensity, cv2.convertScaleAbs(log_intensity + 2.31, alpha=55))


def warp_by_flow(values: np.ndarray, flow: np.ndarray) -> np.ndarray:
    flags = cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP
    return cv2.remap(values, flow, None, flags, borderMode=cv2.BORDER_REPLICATE)


class MotionEstimator:
    def __init__(self) -> None:
        self._optical_flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
        self._optical_flow.setFinestScale(1)

    def estimate(
        self, frame: TrackingFrame, previous: TrackingFrame
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """Return the flow from `frame` to `previous` and its confidence, or None at a cut."""
        if previous.codes.shape != frame.codes.shape:
            return None
        flow = self._optical_flow.calc(frame.codes, previous.codes, None)
        change = frame.log_intensity - warp_by_flow(previous.log_intensity, flow)
        change -= np.median(change[::4, ::4])
        error = cv2.blur(np.abs(cv2.blur(change, (3, 3))), (3, 3))
        confidence = cv2.exp(-np.square(error / LOG_CHANGE_SCALE))
        if confidence.mean() < MIN_MEAN_CONFIDENCE or confidence[::3, ::3].max() <= 0.5:
            return None
        return flow, confidence


class MotionCompensator:
    """Warps the full-size (H, W, 3) `previous` by a low-resolution `flow`, in blocks of rows.

    Pixels move by whole steps, as repeated interpolation would blur them. They are copied in runs
    as wide as one flow vector's cell, which is several times as fast as one by one. Longer runs
    leave streaks behind a moving object.
    """

    def __init__(self, previous: np.ndarray, flow: np.ndarray) -> None:
        height, width = previous.shape[:2]
        self._width = width
        self._dtype = previous.dtype
        flow_height, flow_width = flow.shape[:2]
        run_length = min(-(-width // flow_width), width)
        self._runs = np.ndarray(  # a view of the run that starts at each pixel
            height * width - run_length + 1,
            (np.void, run_length * previous.strides[1]),
            previous,
            strides=previous.strides[1:2],
        )
        starts = np.arange(0, width, run_length)
        cell_columns = (starts + run_length // 2).clip(max=width - 1) * flow_width // width
        flow_x, flow_y = cv2.split(flow.take(cell_columns, axis=1))
        x = starts + np.rint(flow_x * (width / flow_width)).astype(np.intp)
        # The last run may be cut short, so its end may be read from the next row.
        x = x.clip(0, np.maximum(starts, width - run_length))
        # The rows of one flow cell share an offset, which must keep them all inside the frame.
        cell_edges = -(-np.arange(flow_height + 1)[:, None] * height // flow_height)
        y_offsets = np.rint(flow_y * (height / flow_height)).astype(np.intp)
        y_offsets = y_offsets.clip(-cell_edges[:-1], height - cell_edges[1:])
        self._offsets = y_offsets * width + x
        self._cell_rows = np.arange(height) * flow_height // height
        self._row_starts = np.arange(height)[:, None] * width

    def __getitem__(self, rows: slice) -> np.ndarray:
        """Return `rows` as a new array."""
        indices = self._offsets[self._cell_rows[rows]]
        indices += self._row_starts[rows]
        runs = self._runs[np.minimum(indices, len(self._runs) - 1, out=indices)]
        return runs.view(self._dtype).reshape(len(runs), -1, 3)[:, : self._width]
