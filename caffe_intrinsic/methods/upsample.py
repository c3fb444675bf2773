"""Guided upsampling of shading and highlights, from inference resolution to the image's."""

import cv2
import numpy as np

from ..images.colour import average_channels, replicate_channels
from ..images.resize import RowInterpolator, resize_image
from ..images.row_blocks import iter_row_blocks
from .guided_filter import LocalMean, fit_local_regression

# A window with a lower variance of log intensity counts as flat, and its detail as albedo.
VARIANCE_EPSILON = 1.5e-3


def _blur_plane(plane: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(plane, (3, 3), 0)


def _make_local_mean(weights: np.ndarray | None) -> LocalMean:
    if weights is None:
        return _blur_plane
    total_weight = _blur_plane(weights) + 1e-9
    return lambda plane: _blur_plane(plane * weights) / total_weight


class ShadingUpsampler:
    """Upsamples shading, guided by the image.

    The detail that downsampling removed goes to the shading in proportion to the local slope of
    log shading on log intensity.

    Parameters
    ----------
    shading, downsampled : (h, w, 3) float32
        The estimate, and the image that it was made from.
    coverage : (h, w) float32 or None
        The fraction of each pixel that is inside the mask.
    size : (H, W)
    """

    def __init__(
        self,
        shading: np.ndarray,
        downsampled: np.ndarray,
        coverage: np.ndarray | None,
        size: tuple[int, ...],
    ) -> None:
        weights = np.ones(downsampled.shape[:2], np.float32) if coverage is None else coverage
        intensity = average_channels(downsampled)
        self._offset = np.float32(0.01 * (intensity * weights).sum() / weights.sum() + 1e-20)
        log_intensity = cv2.log(intensity / self._offset + 1)
        log_shading = cv2.log(average_channels(shading) / self._offset + 1)
        local_mean = _make_local_mean(coverage)
        fit = fit_local_regression(log_intensity, log_shading, local_mean, VARIANCE_EPSILON)
        slope = local_mean(fit.slope.clip(0, 1))
        if coverage is not None:  # interpolation reads one pixel past the mask
            dilated = np.dstack([local_mean(shading[..., channel]) for channel in range(3)])
            shading = np.where(weights[..., None] > 0, shading, dilated)
            intensity = np.where(weights > 0, intensity, local_mean(intensity))
        self._smooth_intensity = RowInterpolator(intensity + self._offset, size)
        self._exponent = RowInterpolator(slope, size)
        self._shading = RowInterpolator(shading, size)

    def __call__(self, rows: slice, image_rows: np.ndarray) -> np.ndarray:
        """Return `rows` of the shading as a new array, given those of the linear image."""
        detail = average_channels(image_rows)
        detail += self._offset
        detail /= self._smooth_intensity[rows]
        log_gain = cv2.log(detail, detail)
        log_gain *= self._exponent[rows]
        shading = replicate_channels(cv2.exp(log_gain, log_gain))
        shading *= self._shading[rows]
        return shading


def upsample_highlights(
    highlights: np.ndarray,
    downsampled: np.ndarray,
    coverage: np.ndarray | None,
    image: np.ndarray,
) -> np.ndarray:
    """Like `ShadingUpsampler`, but highlights are additive, so the regression is in linear light.

    Plain interpolation would spread a small highlight over its neighbours, and removing it would
    leave a dark ring.
    """
    local_mean = _make_local_mean(coverage)
    intensity = average_channels(downsampled)
    level = np.float32(intensity.mean() + 1e-20)
    target = average_channels(highlights) / level
    fit = fit_local_regression(intensity / level, target, local_mean, 1e-9, VARIANCE_EPSILON)
    slope = resize_image(local_mean(fit.slope.clip(0, 1)), *image.shape[:2])
    smooth_intensity = resize_image(intensity, *image.shape[:2])
    upsampled = resize_image(highlights, *image.shape[:2])
    for rows in iter_row_blocks(image):
        detail = average_channels(image[rows]) - smooth_intensity[rows]
        upsampled[rows] += replicate_channels(slope[rows] * detail)
    return upsampled
