"""A coarse grid on which to correct a layer, where high-frequency texture has averaged out."""

from functools import partial

import cv2
import numpy as np

from ..images.resize import resize_image
from ..methods.downsampling import DownsampledImage
from ..methods.guided_filter import fit_local_regression
from ..methods.method import fit_to_pixel_count

MAX_GUIDE_PIXELS = 500_000  # a correction's edges follow the layer's at this resolution
VARIANCE_EPSILON = 2e-3  # a window with a lower variance of the log has no edge to follow


def apply_median_filter(log_layer: np.ndarray) -> np.ndarray:
    """Remove texture, and keep the edges of shadows sharp."""
    return cv2.medianBlur(log_layer, 5)


class CoarseGrid:
    """About `cell_count` cells over an (H, W, 3) `layer`, or over the bounding box of `mask`.

    Attributes
    ----------
    log_layer : (rows, columns, 3) float32
        The logarithm of the mean of `layer` in each cell.
    """

    def __init__(self, layer: np.ndarray, mask: np.ndarray | None, cell_count: int) -> None:
        get_guide_size = partial(fit_to_pixel_count, pixels=MAX_GUIDE_PIXELS)
        self._guide = DownsampledImage(layer, mask, get_guide_size)
        self.box = self._guide.box
        self.size = fit_to_pixel_count(*self._guide.size, cell_count)
        self._nearest_valid = None
        if self._guide.coverage is not None:
            from scipy.ndimage import distance_transform_edt

            is_outside = self._guide.coverage == 0
            indices = distance_transform_edt(is_outside, None, False, return_indices=True)
            self._nearest_valid = tuple(indices)
        extended = self._extend_layer(self._guide.pixels)
        self._log_guide = np.log(extended)
        self.log_layer = np.log(resize_image(extended, *self.size))

    def _extend_layer(self, layer: np.ndarray) -> np.ndarray:
        """Fill the outside of the mask from inside, so that its outline is no edge, and offset."""
        layer = layer if self._nearest_valid is None else layer[self._nearest_valid]
        return layer + np.float32(0.01 * layer.mean() + 1e-20)

    def downsample_to_log(self, layer: np.ndarray) -> np.ndarray:
        """Return another (H, W, 3) layer in the form of `log_layer`."""
        extended = self._extend_layer(self._guide.downsample_layer(layer))
        return np.log(resize_image(extended, *self.size))

    def upsample_log_layer(self, log_values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """Return exp(`log_values`) at the full `shape`, by a guided filter; 1 outside the grid."""
        local_mean = partial(cv2.blur, ksize=(3, 3))
        level = self.log_layer.mean()
        fit = fit_local_regression(self.log_layer - level, log_values, local_mean, VARIANCE_EPSILON)
        slope = resize_image(local_mean(fit.slope), *self._guide.size)
        intercept = fit.target_mean - fit.slope * fit.guide_mean
        intercept = resize_image(local_mean(intercept), *self._guide.size)
        values = np.exp(slope * (apply_median_filter(self._log_guide) - level) + intercept)
        upsampled = np.ones(shape, np.float32)
        upsampled[self.box] = resize_image(values, *upsampled[self.box].shape[:2])
        return upsampled
