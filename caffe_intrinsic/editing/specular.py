"""Removes the specular component of an image."""

import cv2
import numpy as np

from ..images.colour import average_channels, replicate_channels
from .glints import estimate_diffuse_image
from .layers import (
    DIVISION_EPSILON,
    Box,
    Layers,
    Radiance,
    apply_in_region,
    compute_white_level,
    get_whole_box,
)


def remove_specular(layers: Layers, weights: np.ndarray | None, amount: float) -> Layers:
    """Remove a fraction `amount` of the highlights, under (H, W) `weights` or everywhere.

    Their intensity is removed from the shading, and their colour from the albedo. Clipped
    glints are inpainted.
    """
    image, _, highlights = layers.get_radiance(get_whole_box(layers.albedo))
    if highlights is None:
        return layers
    diffuse = estimate_diffuse_image(image, highlights, compute_white_level(layers))
    del image, highlights

    def edit(old: Radiance, box: Box) -> Radiance:
        assert old.highlights is not None
        image = cv2.addWeighted(old.image, 1 - amount, diffuse[box], amount, 0)
        gain = average_channels(image) / (average_channels(old.image) + DIVISION_EPSILON)
        shading = old.shading * replicate_channels(gain.clip(1e-4))
        return Radiance(image, shading, (1 - amount) * old.highlights)

    return apply_in_region(layers, weights, edit)
