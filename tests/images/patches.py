"""A test image of four uniform quadrants, which reveals colour and orientation errors."""

from pathlib import Path

import numpy as np

SAMPLES = Path(__file__).with_name("samples")
CODES = np.uint8([[[200, 60, 50], [60, 170, 80]], [[50, 90, 200], [180, 180, 180]]])
CODES = CODES.repeat(24, 0).repeat(32, 1)
LINEAR_PATCHES = (((CODES / 255 + 0.055) / 1.055) ** 2.4).astype(np.float32)
LEFT_HALF_MASK = np.indices(CODES.shape[:2])[1] < 32


def sample_quadrants(pixels):
    """Return the colours at the centres of the quadrants."""
    height, width = pixels.shape[:2]
    return pixels[height // 4 :: height // 2, width // 4 :: width // 2][:2, :2]


def assert_patches(pixels, tolerance=0.01, gain=1):
    np.testing.assert_allclose(
        sample_quadrants(pixels) / gain, sample_quadrants(LINEAR_PATCHES), atol=tolerance
    )
