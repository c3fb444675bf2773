"""What matching needs from one view of a set: keypoints, and thumbnails in the log domain."""

from typing import NamedTuple

import cv2
import numpy as np

from ..images.colour import average_channels
from ..images.resize import resize_image
from .estimation import LowResolutionEstimate

DETECTION_PIXEL_COUNT = 100_000  # at most
THUMBNAIL_PIXEL_COUNT = 128 * 96
MIN_THUMBNAIL_SIDE = 32
MAX_THUMBNAIL_SIDE = 384
KEYPOINT_COUNT = 500
CORNER_THRESHOLD = 3  # in levels of `ViewFeatures.grey`
LOG_OFFSET = 0.02  # of the mean intensity; limits the contrast of noise in dark pixels
CLIPPED_INTENSITY = 0.98


class ViewFeatures(NamedTuple):
    points: np.ndarray  # (N, 2) float32: x and y, in thumbnail pixels
    descriptors: np.ndarray  # (N, 32) uint8
    grey: np.ndarray  # (h, w) uint8; independent of the exposure
    log_image: np.ndarray  # (h, w, 3) float32
    albedo: np.ndarray  # (h, w, 3) float32
    is_usable: np.ndarray  # (h, w) float32: 1 if inside the mask, and neither clipped nor black


def _detect_keypoints(grey: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions of ORB keypoints as fractions of the image, and their descriptors."""
    height, width = grey.shape
    scale = min(1, (DETECTION_PIXEL_COUNT / grey.size) ** 0.5)
    size = (
        max(round(height * scale), MIN_THUMBNAIL_SIDE),
        max(round(width * scale), MIN_THUMBNAIL_SIDE),
    )
    detector = cv2.ORB_create(
        KEYPOINT_COUNT, nlevels=6, edgeThreshold=12, patchSize=25, fastThreshold=CORNER_THRESHOLD
    )
    keypoints, descriptors = detector.detectAndCompute(
        resize_image(grey, *size), resize_image(mask, *size)
    )
    if not keypoints:
        return np.empty((0, 2), np.float32), np.empty((0, 32), np.uint8)
    return (cv2.KeyPoint_convert(keypoints) + 0.5) / size[::-1], descriptors


def extract_features(estimate: LowResolutionEstimate) -> ViewFeatures:
    pixels = estimate.image.pixels
    coverage = estimate.image.coverage
    height, width = pixels.shape[:2]
    is_inside = np.ones((height, width), bool) if coverage is None else coverage > 0.99
    mask = is_inside.view(np.uint8) * np.uint8(255)
    intensity = average_channels(pixels)
    offset = np.float32(LOG_OFFSET * cv2.mean(intensity, mask)[0] + 1e-20)
    grey = cv2.convertScaleAbs(cv2.log(intensity / offset + 1), alpha=45)
    fractions, descriptors = _detect_keypoints(grey, mask)

    scale = (THUMBNAIL_PIXEL_COUNT / (height * width)) ** 0.5
    size = [
        int(np.clip(round(side * scale), MIN_THUMBNAIL_SIDE, MAX_THUMBNAIL_SIDE))
        for side in (height, width)
    ]
    is_usable = is_inside & (intensity > offset)
    if pixels.max() <= 1:  # otherwise the image has a high dynamic range, and 1 is no limit
        is_usable &= cv2.inRange(pixels, (0, 0, 0), (CLIPPED_INTENSITY,) * 3) > 0
    albedo = pixels / (np.maximum(estimate.shading, pixels) + np.float32(1e-30))
    image = resize_image(pixels, *size) + offset / 10
    return ViewFeatures(
        (fractions * size[::-1] - 0.5).astype(np.float32),
        descriptors,
        resize_image(grey, *size),
        cv2.log(image),
        resize_image(albedo, *size) + np.float32(1e-4),
        (resize_image(is_usable.astype(np.float32), *size) > 0.9).astype(np.float32),
    )
