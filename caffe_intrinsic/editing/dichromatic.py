"""Finds the highlights and white lettering on a saturated surface, by their lower saturation.

By the dichromatic model, a pixel is a multiple of the surface's colour plus one of the light's.
"""

import cv2
import numpy as np

from ..images.colour import average_channels, replicate_channels
from ..images.resize import resize_image
from .layers import Box, Layers, normalise_colours

MIN_SATURATION = 0.5  # of the surface; the estimate counts fully at twice this
GRID_SIDE = 200
MIN_PATCH_CELLS = 5  # an unsaturated patch this wide is another material, not a highlight


class WhiteExcess:
    """Fitted to a region with the bounding `box`, from (N, 3) samples of its `colours`."""

    def __init__(
        self, layers: Layers, box: Box, colours: np.ndarray, light_colour: np.ndarray
    ) -> None:
        tints = normalise_colours(colours / light_colour)
        direction = tints.mean(0) - 1
        direction /= np.linalg.norm(direction) + 1e-9
        saturation = np.quantile(tints @ direction, 0.25)
        confidence = float(np.clip(saturation / MIN_SATURATION - 1, 0, 1))
        row = (1 / 3 - direction / max(saturation, MIN_SATURATION)) / light_colour
        self._matrix = np.outer(light_colour, row)

        step = max(1, round(max(layers.albedo.shape) / GRID_SIDE))
        image = layers.albedo[box][::step, ::step] * layers.shading[box][::step, ::step]
        is_unsaturated = image @ row > 0.5 * average_channels(image)
        window = np.ones((MIN_PATCH_CELLS, MIN_PATCH_CELLS), np.uint8)
        patches = cv2.morphologyEx(is_unsaturated.view(np.uint8), cv2.MORPH_OPEN, window)
        gate = 1 - cv2.blur(cv2.dilate(patches, window).astype(np.float32), (3, 3))
        self._gate = resize_image(gate.clip(0) * confidence, *layers.albedo[box].shape[:2])

    def extract(self, image: np.ndarray, box: Box) -> np.ndarray:
        """Return the excess in `image`, which is `box` of the region's bounding box."""
        excess = np.minimum(np.maximum(cv2.transform(image, self._matrix), 0), image)
        return excess * replicate_channels(np.ascontiguousarray(self._gate[box]))
