"""Encode previews for the browser."""

import cv2
import numpy as np

from ..images.colour import replicate_channels

SELECTION_TINT = (64, 160, 255)
CHEQUER_SIZE = 12  # pixels; drawn behind transparent areas


def draw_selection(pixels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Tint and outline the region of `weights` in the (H, W, 3) uint8 `pixels`, in place."""
    inside = (weights > 0.5).view(np.uint8)
    tinted = cv2.transform(pixels, np.c_[np.eye(3) * 0.5, np.multiply(SELECTION_TINT, 0.5)])
    cv2.copyTo(tinted, inside, pixels)
    outlines = cv2.findContours(inside, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    return cv2.polylines(pixels, outlines, True, (255, 255, 255))


def encode_jpeg(pixels: np.ndarray, alpha: np.ndarray | None) -> bytes:
    if alpha is not None:
        y, x = (np.arange(side) // CHEQUER_SIZE % 2 == 0 for side in alpha.shape)
        chequer = replicate_channels(np.where(y[:, None] ^ x, np.uint8(60), np.uint8(80)))
        pixels = cv2.blendLinear(pixels, chequer, alpha, 1 - alpha)
    full_colour = cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444
    settings = [cv2.IMWRITE_JPEG_QUALITY, 92, *full_colour]
    return cv2.imencode(".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), settings)[1].tobytes()
