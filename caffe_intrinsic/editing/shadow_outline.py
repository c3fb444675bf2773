"""Makes the albedo continuous across the outline of a marked shadow, on every material it crosses.

The shading gives the shadow's matte. Small steps of the albedo across its outline are the model's
errors, and are spread inward.
"""

from functools import partial

import cv2
import numpy as np

from ..images.colour import average_channels, replicate_channels
from ..images.resize import resize_image
from ..methods.downsampling import DownsampledImage
from ..methods.method import fit_to_pixel_count
from .edge_aware_solver import solve_edge_aware

PIXEL_COUNT = 200_000
CELL_SIDE = 4  # in those pixels
MIN_DEPTH = 0.4  # the log ratio of lit to shaded strokes, below which there is no shadow
PROBE_DISTANCE = 3  # in cells, to each side of the outline
MAX_ERROR_STEP = 0.25  # a larger log step across the outline is a change of material
EDGE_THRESHOLD = 0.05  # the log step between cells at which a correction starts to stop
# Data weights of cells:
OUTLINE_WEIGHT = 0.1
STROKE_WEIGHT = 0.02  # toward no correction, as the strokes' albedo is already right
DECAY_WEIGHT = 5e-5


def _blur(values: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(values, (0, 0), sigma)


def _spread_outline_steps(
    log_albedo: np.ndarray, matte: np.ndarray, is_shadow: np.ndarray, is_stroke: np.ndarray
) -> np.ndarray:
    """Return the log correction of the shadow's albedo. All arrays have one value for each cell."""
    slope_y, slope_x = (
        cv2.Sobel(_blur(is_shadow.astype(np.float32), 1.5), -1, dx, 1 - dx) for dx in (0, 1)
    )
    outline = np.nonzero(is_shadow & ~cv2.erode(is_shadow.view(np.uint8), None).view(bool))
    normals = np.array([slope_y[outline], slope_x[outline]])
    normals *= PROBE_DISTANCE / (np.hypot(*normals) + 1e-6)
    last_cell = np.subtract(matte.shape, 1)[:, None]
    inner, outer = (
        tuple(np.rint(outline + sign * normals).astype(int).clip(0, last_cell)) for sign in (1, -1)
    )
    steps = log_albedo[outer] - log_albedo[inner]
    weights = OUTLINE_WEIGHT * np.exp(-np.square(steps / MAX_ERROR_STEP).mean(1))
    weights *= ((matte[inner] - matte[outer]) / 0.6).clip(0, 1) ** 2
    data_weights = DECAY_WEIGHT + STROKE_WEIGHT * is_stroke
    right_hand_side = np.zeros(log_albedo.shape)
    np.add.at(data_weights, inner, weights)
    np.add.at(right_hand_side, inner, weights[:, None] * steps)
    correction = solve_edge_aware(
        log_albedo, EDGE_THRESHOLD, data_weights.ravel(), right_hand_side.reshape(-1, 3)
    )
    return correction.reshape(log_albedo.shape)


def match_across_outline(
    albedo: np.ndarray,
    shading: np.ndarray,
    mask: np.ndarray | None,
    is_lit: np.ndarray,
    is_shaded: np.ndarray,
) -> np.ndarray:
    """Return the corrected (H, W, 3) `shading`.

    `is_lit` and `is_shaded` are the strokes, on any grid over the crop that `mask` gives.
    """
    downsampled = DownsampledImage(shading, mask, partial(fit_to_pixel_count, pixels=PIXEL_COUNT))
    size = downsampled.size
    grid_size = [-(-side // CELL_SIDE) for side in size]
    intensity = average_channels(downsampled.pixels)
    log_shading = _blur(np.log(intensity + np.float32(0.002 * intensity.mean() + 1e-20)), 0.7)
    cell_shading = resize_image(log_shading, *grid_size)
    is_lit, is_shaded = (
        resize_image(strokes.astype(np.float32), *grid_size) > 0 for strokes in (is_lit, is_shaded)
    )
    if not (is_lit.any() and is_shaded.any()):
        return shading
    lit_level = np.median(cell_shading[is_lit])
    depth = lit_level - np.median(cell_shading[is_shaded])
    if depth < MIN_DEPTH:
        return shading
    cell_matte = (lit_level - cell_shading) / depth
    if downsampled.coverage is not None:
        cell_matte[resize_image(downsampled.coverage, *grid_size) < 0.99] = np.nan
    components = cv2.connectedComponents((cell_matte > 0.5).view(np.uint8))[1]
    is_shadow = np.isin(components, components[is_shaded]) & (components > 0)
    cell_matte = np.nan_to_num(cell_matte, nan=1)  # so the mask's outline is not the shadow's

    log_albedo = np.log(downsampled.downsample_layer(albedo) + np.float32(0.005))
    cell_albedo = cv2.medianBlur(resize_image(log_albedo, *grid_size), 3)
    correction = _spread_outline_steps(cell_albedo, cell_matte, is_shadow, is_shaded)
    support = _blur(cv2.dilate(is_shadow.astype(np.float32), np.ones((5, 5))), 0.8)
    support = resize_image(support, *size)
    matte = ((lit_level - log_shading) / depth).clip(0, 1)
    weights = support * ((matte - 0.1) / 0.6).clip(0, 1)
    correction = resize_image(correction, *size) * replicate_channels(weights)

    corrected = shading.copy()
    crop = corrected[downsampled.box]
    crop *= resize_image(np.exp(-correction), *crop.shape[:2])
    return corrected
