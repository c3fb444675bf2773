"""Preserves the colours of a wide-gamut image, which non-negative linear sRGB cannot represent.

Reading clips negative components to 0 and records them. Writing adds them back to the pixels whose
chromaticity was not edited, and converts the image to its source primaries.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from .colour import (
    BT2020_PRIMARIES,
    SRGB_PRIMARIES,
    XYZ_PRIMARIES,
    TransferFunction,
    compute_conversion_matrix,
)

# L1 distances between RGB chromaticities. Quantised layers stay below the first.
UNEDITED_DISTANCE, EDITED_DISTANCE = 0.02, 0.3
_MIN_EXCURSION = 0.02  # primaries with no sRGB component below minus this are not wide-gamut


@dataclass(frozen=True, eq=False)
class SourceGamut:
    """The colour space of an input image, and its pixels outside the sRGB gamut.

    Attributes
    ----------
    primaries : 8 floats
        x and y of red, green, blue and white.
    transfer_function : TransferFunction or None
        Transfer function for integer output. None for a float input, whose integer output is sRGB.
    profile : bytes or None
        The input's ICC profile, if it consists of `primaries` and `transfer_function`.
    indices : (N,) int
        Flat indices of the pixels that have a negative component in sRGB.
    colours : (N, 3) float32
        Their unclipped values in linear sRGB.
    """

    primaries: Sequence[float]
    transfer_function: TransferFunction | None
    profile: bytes | None
    indices: np.ndarray
    colours: np.ndarray

    def convert_from_srgb(self, image: np.ndarray) -> np.ndarray:
        """Convert the edited (H, W, 3) linear sRGB `image` to linear RGB in `primaries`."""
        edited = image.reshape(-1, 3)[self.indices]
        original = self.colours.clip(0)
        edited_sum = edited.sum(1, keepdims=True) + 1e-20
        original_sum = original.sum(1, keepdims=True) + 1e-20
        distance = np.abs(edited / edited_sum - original / original_sum).sum(1, keepdims=True)
        weight = np.interp(distance, (UNEDITED_DISTANCE, EDITED_DISTANCE), (1, 0))
        residual = (self.colours - original) / original_sum * edited_sum * weight

        matrix = compute_conversion_matrix(SRGB_PRIMARIES, self.primaries)
        converted = cv2.transform(image, matrix)
        converted.reshape(-1, 3)[self.indices] += residual @ matrix.T
        return np.maximum(converted, 0, out=converted)


def record_gamut(
    image: np.ndarray,
    primaries: Sequence[float],
    transfer_function: TransferFunction | None,
    profile: bytes | None,
) -> SourceGamut | None:
    """Record the negative components of `image`, which is unclipped linear sRGB.

    Returns None if the source `primaries` lie within the sRGB gamut.
    """
    if compute_conversion_matrix(primaries, SRGB_PRIMARIES).min() > -_MIN_EXCURSION:
        return None
    if np.allclose(primaries, XYZ_PRIMARIES, atol=2e-3):  # viewers need an RGB space
        primaries = BT2020_PRIMARIES
    in_gamut = cv2.inRange(image, (0.0,) * 3, (float(np.finfo(np.float32).max),) * 3)
    indices = np.flatnonzero(in_gamut == 0)
    return SourceGamut(
        primaries, transfer_function, profile, indices, image.reshape(-1, 3)[indices]
    )
