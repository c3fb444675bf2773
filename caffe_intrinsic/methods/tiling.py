"""Makes the albedo tileable.

The light on a scan does not tile, so its step across each seam is divided out first. What remains
is padded periodically, and the two results at each seam are blended.
"""

from typing import Any

import cv2
import numpy as np

MARGIN_DIVISOR = 8  # the margin is the side divided by this
# The widths of the strips that are compared across a seam, as fractions of the side.
STRIP_FRACTIONS = (0.015, 0.05)
JOINT_STEP = 0.3  # the outermost pixels are a joint if their log step is this far from the strips'
STEP_SIGMA_FRACTION = 0.06  # of the seam's length


def _fit_horizontal_ramp(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return an (h, w, 3) log ramp along x that has the smoothed step of `image` at its seam."""
    height, width = mask.shape
    offset = 0.002 * image.mean() + 1e-20

    def measure_step(left: slice, right: slice) -> np.ndarray:
        is_valid = mask[:, left].all(1) & mask[:, right].all(1)
        profiles = np.hstack([np.median(image[:, columns], 1) for columns in (left, right)])
        profiles = cv2.GaussianBlur(
            profiles * is_valid[:, None], (1, 0), 1, sigmaY=STEP_SIGMA_FRACTION * height
        )
        return np.log((profiles[:, 3:] + offset) / (profiles[:, :3] + offset))

    edge_step = measure_step(np.s_[:1], np.s_[-1:])
    steps = [edge_step]
    for fraction in STRIP_FRACTIONS:
        count = max(1, round(fraction * width))
        # The strips' centres are less than `width` apart.
        steps.append(measure_step(np.s_[:count], np.s_[-count:]) * width / max(width - count, 1))
    robust_step = np.median(steps, 0)
    if width > 2:  # extrapolate to the seam, so that the texture's own gradient is no step
        edge_step = 1.5 * edge_step - 0.5 * measure_step(np.s_[1:2], np.s_[-2:-1])
    excess = edge_step - robust_step
    step = robust_step + excess / (1 + (excess / JOINT_STEP) ** 4)
    x = (np.arange(width, dtype=np.float32) + 0.5) / width - 0.5
    return step[:, None] * x[:, None]


def estimate_seam_light(image: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
    """Return smooth (h, w, 3) light, near 1, such that `image` ÷ light has no step at its seams."""
    mask = np.ones(image.shape[:2], bool) if mask is None else mask
    horizontal = np.exp(_fit_horizontal_ramp(image, mask))
    vertical = np.exp(_fit_horizontal_ramp((image / horizontal).swapaxes(0, 1), mask.T))
    return horizontal * vertical.swapaxes(0, 1)


def pad_periodic(values: np.ndarray | None) -> Any:
    """Continue each edge of an (H, W, ...) array with the opposite one. None stays None."""
    if values is None:
        return None
    margins = [(side // MARGIN_DIVISOR,) * 2 for side in values.shape[:2]]
    return np.pad(values, margins + [(0, 0)] * (values.ndim - 2), "wrap")


def blend_seams(layer: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """Return a periodically padded `layer` at its unpadded `size`.

    A pixel near an edge occurs twice in `layer`. Cross-fading the two leaves no step at the seam.
    """
    for side in size[:2]:
        margin = side // MARGIN_DIVISOR
        phase = (np.arange(2 * margin, dtype="f4") + 0.5) * np.pi / max(4 * margin, 1)
        weight = np.sin(phase)[:, None, None] ** 2
        start = layer[: 2 * margin]
        end = layer[side:]
        seam = end + weight * (start - end)
        layer = np.concatenate([seam[margin:], layer[2 * margin : side], seam[:margin]])
        layer = layer.swapaxes(0, 1)
    return layer.copy()
