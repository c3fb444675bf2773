"""Tells which images resemble those that the 8-bit activation ranges were calibrated on.

Others are computed in float32: they drive activations past their ranges, or have large areas
whose rounding errors all have one sign.
"""

import cv2
import numpy as np

from ..images.colour import average_channels, compute_exposure_level

SAMPLE_ROW_COUNT = 60
LOG_OFFSET = 0.006  # of the exposure level, as in the U-Nets' input
MIN_MEAN_INTENSITY = 0.04  # for a net that quantises its linear input
MAX_PEAK_TO_LEVEL = 20  # a lamp at night
MAX_CHANNEL_RATIO = 6  # between the means of two channels: saturated light
MAX_MEAN_LOG_CHROMA = 2.7  # the same, with several colours
MIN_MEDIAN_CURVATURE = 0.003  # of log intensity: screenshots, drawings and clear skies have none


def is_in_calibration_domain(image: np.ndarray) -> bool:
    """Return whether 8-bit inference suits a linear H×W×3 `image`."""
    step = max(len(image) // SAMPLE_ROW_COUNT, 1)
    sample = np.ascontiguousarray(image[::step, ::step])
    level = compute_exposure_level(sample)
    if sample.mean() < MIN_MEAN_INTENSITY or image.max() > MAX_PEAK_TO_LEVEL * level:
        return False
    channel_means = cv2.mean(sample)[:3]
    if max(channel_means) > MAX_CHANNEL_RATIO * min(channel_means):
        return False
    log_sample = np.log(sample / level + LOG_OFFSET)
    red, green, blue = cv2.split(log_sample)
    log_chroma = np.maximum(np.maximum(red, green), blue) - np.minimum(np.minimum(red, green), blue)
    if log_chroma.mean() > MAX_MEAN_LOG_CHROMA:
        return False
    curvature = np.abs(cv2.Laplacian(average_channels(log_sample), cv2.CV_32F))
    # np.median would import numpy.ma, which takes as long as a small net.
    return 2 * np.count_nonzero(curvature >= MIN_MEDIAN_CURVATURE) >= curvature.size
