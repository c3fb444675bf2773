"""Finds the surfaces that two views share, and the ratio of their albedos there.

Keypoints establish that the views overlap. Optical flow then extends the correspondence to plain
surfaces, which have no keypoints, and the images themselves verify it.
"""

from typing import NamedTuple

import cv2
import numpy as np

from ..images.colour import average_channels
from .view_features import ViewFeatures

MAX_DISTANCE_RATIO = 0.85  # of the nearest descriptor to the second nearest
MIN_INLIER_COUNT = 10
INLIER_THRESHOLD = 4  # thumbnail pixels; allows for parallax
MAX_DISTORTION = 3  # the limit on the scale along each axis, its inverse, and their ratio
CELL_SIZE = 6  # thumbnail pixels; each cell gives at most one sample
MIN_CORRELATION = 0.85
MIN_TEXTURE_VARIANCE = 0.04**2  # of log intensity
MAX_COLOUR_DIFFERENCE = 0.15  # in the log domain, after the difference of exposure
MIN_TEXTURED_CELL_COUNT = 10


class Correspondences(NamedTuple):
    """N samples of the surface that two views share. Positions are fractions of the image."""

    first_positions: np.ndarray  # (N, 2): x and y
    second_positions: np.ndarray
    log_ratios: np.ndarray  # (N, 3): of the first albedo to the second

    def subsample(self, max_count: int, seed: tuple[int, int]) -> "Correspondences":
        if len(self.log_ratios) <= max_count:
            return self
        kept = np.random.default_rng(seed).choice(len(self.log_ratios), max_count, replace=False)
        return Correspondences(*(array[kept] for array in self))


def _match_keypoints(first: ViewFeatures, second: ViewFeatures) -> tuple[np.ndarray, np.ndarray]:
    """Return the points of both views whose descriptors match unambiguously and one to one."""
    distances, indices = cv2.batchDistance(
        first.descriptors, second.descriptors, cv2.CV_32S, normType=cv2.NORM_HAMMING, K=2
    )
    candidates = np.flatnonzero(distances[:, 0] < MAX_DISTANCE_RATIO * distances[:, 1])
    candidates = candidates[np.argsort(distances[candidates, 0], kind="stable")]
    targets, best = np.unique(indices[candidates, 0], return_index=True)
    return first.points[candidates[best]], second.points[targets]


def _is_plausible(homography: np.ndarray, point: np.ndarray) -> bool:
    """Reject a mirroring, or a scale or stretch at `point` that ORB could not have matched.

    Chance matches between unrelated views often fit such a homography.
    """
    corners = point + np.float32([[0, 0], [1, 0], [0, 1]])
    warped = cv2.perspectiveTransform(corners[None], homography)[0]
    jacobian = warped[1:] - warped[0]
    largest, smallest = np.linalg.svd(jacobian, compute_uv=False)
    distortion = max(largest, largest / (smallest + 1e-9), 1 / (smallest + 1e-9))
    return bool(np.linalg.det(jacobian) > 0 and distortion < MAX_DISTORTION)


def _estimate_homography(first: ViewFeatures, second: ViewFeatures) -> np.ndarray | None:
    if min(len(first.points), len(second.points)) < MIN_INLIER_COUNT:
        return None
    points = _match_keypoints(first, second)
    if len(points[0]) < MIN_INLIER_COUNT:
        return None
    homography, is_inlier = cv2.findHomography(
        *points, cv2.USAC_FAST, INLIER_THRESHOLD, maxIters=500
    )
    if homography is None or is_inlier.sum() < MIN_INLIER_COUNT:
        return None
    centre = points[0][is_inlier.ravel() > 0].mean(0)
    return homography if _is_plausible(homography, centre) else None


def _compute_warp(first: ViewFeatures, second: ViewFeatures, homography: np.ndarray) -> np.ndarray:
    """Return the (h, w, 2) position in `second` of each pixel of `first`."""
    height, width = first.grey.shape
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    warped = cv2.warpPerspective(
        second.grey, homography, (width, height), None, flags, cv2.BORDER_REPLICATE
    )
    solver = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    solver.setFinestScale(0)
    solver.setGradientDescentIterations(8)
    solver.setPatchStride(6)
    positions = solver.calc(first.grey, warped, None)
    positions[..., 0] += np.arange(width, dtype=np.float32)
    positions[..., 1] += np.arange(height, dtype=np.float32)[:, None]
    return cv2.perspectiveTransform(positions, homography)


def match_views(first: ViewFeatures, second: ViewFeatures) -> Correspondences | None:
    """Sample the surface that both views show, or return None if they do not overlap."""
    homography = _estimate_homography(first, second)
    if homography is None:
        return None
    warp = _compute_warp(first, second, homography)
    log_image, albedo, is_usable = (
        cv2.remap(layer, warp, None, cv2.INTER_LINEAR)
        for layer in (second.log_image, second.albedo, second.is_usable)
    )
    weights = first.is_usable * (is_usable > 0.99)
    height, width = weights.shape
    grid_size = width // CELL_SIZE, height // CELL_SIZE

    def pool_cells(layer: np.ndarray) -> np.ndarray:
        pooled = cv2.resize(layer, grid_size, interpolation=cv2.INTER_AREA)
        return pooled.reshape(grid_size[0] * grid_size[1], -1)

    coverage = pool_cells(weights)

    def average_cells(layer: np.ndarray) -> np.ndarray:
        return pool_cells(cv2.copyTo(layer, weights.astype(np.uint8))) / coverage.clip(1e-6)

    x = average_channels(first.log_image)
    y = average_channels(log_image)
    x -= cv2.mean(x)[0]
    y -= cv2.mean(y)[0]
    mean_x = average_cells(x)
    mean_y = average_cells(y)
    variance = (average_cells(x * x + y * y) - mean_x**2 - mean_y**2)[:, 0] / 2
    covariance = (average_cells(x * y) - mean_x * mean_y)[:, 0]
    is_covered = coverage[:, 0] > 0.5
    is_textured = variance > MIN_TEXTURE_VARIANCE
    is_correlated = is_covered & is_textured & (covariance > MIN_CORRELATION * variance)
    if np.count_nonzero(is_correlated) < MIN_TEXTURED_CELL_COUNT:
        return None
    log_gains = average_cells(first.log_image - log_image)
    colour_difference = np.abs(log_gains - np.median(log_gains[is_correlated], axis=0)).max(1)
    is_match = is_correlated | (is_covered & (colour_difference < MAX_COLOUR_DIFFERENCE))
    coordinates = cv2.merge(np.indices((height, width), np.float32)[::-1])
    return Correspondences(
        (average_cells(coordinates)[is_match] + 0.5) / np.float32([width, height]),
        (average_cells(warp)[is_match] + 0.5) / np.float32(second.grey.shape[::-1]),
        np.log(average_cells(first.albedo)[is_match] / average_cells(albedo)[is_match]),
    )
