"""An image at inference resolution, and the mapping of layers to and from that resolution."""

from collections.abc import Callable

import cv2
import numpy as np

from ..images.colour import decode_if_uint8
from ..images.resize import downsample_rows, resize_image
from .upsample import ShadingUpsampler, upsample_highlights

MAX_INTENSITY = 1e12  # higher values are clipped, so that a method's sums stay finite


def _compute_padded_box(mask: np.ndarray) -> tuple[slice, slice]:
    """Return the mask's bounding box, with enough margin for a network to see the outline."""
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    margin = 4 + max(width, height) // 40
    rows = slice(max(top - margin, 0), top + height + margin)
    columns = slice(max(left - margin, 0), left + width + margin)
    return rows, columns


class DownsampledImage:
    """An image cropped to its mask, so that a small object gets all of the resolution, and resized.

    Parameters
    ----------
    image : (H, W, 3) linear float32, or sRGB uint8
        Not retained.
    mask : (H, W) bool or None
    get_size : function
        From the height and width of the crop to (h, w).
    crop : bool
        If False, the whole image is resized, whatever its mask.

    Attributes
    ----------
    pixels : (h, w, 3) float32
        Zero outside the mask.
    coverage : (h, w) float32 or None
        The fraction of each pixel that is inside the mask.
    box : pair of slices
        The crop.
    """

    def __init__(
        self,
        image: np.ndarray,
        mask: np.ndarray | None,
        get_size: Callable[[int, int], tuple[int, int]],
        crop: bool = True,
    ) -> None:
        self.box = np.s_[:, :] if mask is None or not crop else _compute_padded_box(mask)
        self.size = get_size(*image[self.box].shape[:2])
        self._cropped_mask = None if mask is None else mask[self.box]
        self.coverage = None
        if self._cropped_mask is not None:
            self.coverage = resize_image(self._cropped_mask.astype(np.float32), *self.size)
        self.pixels = np.minimum(self.downsample_layer(image), np.float32(MAX_INTENSITY))

    @property
    def mask(self) -> np.ndarray | None:
        """(h, w) bool: the pixels that are at least partly inside the mask."""
        return None if self.coverage is None else self.coverage > 0

    def downsample_layer(self, layer: np.ndarray) -> np.ndarray:
        """Return an (H, W, 3) layer at (h, w, 3), averaged inside the mask and zero outside it."""
        cropped = layer[self.box]

        def get_rows(rows: slice) -> np.ndarray:
            block = decode_if_uint8(cropped[rows])
            if self._cropped_mask is None:
                return block
            return cv2.copyTo(block, self._cropped_mask[rows].view(np.uint8))

        if self.size == cropped.shape[:2]:
            return get_rows(slice(None))
        downsampled = downsample_rows(get_rows, cropped.shape, self.size)
        if self.coverage is not None:
            downsampled /= self.coverage.clip(1e-6)[..., None]
        return downsampled

    def downsample_labels(self, labels: np.ndarray) -> np.ndarray:
        """Return (H, W) integer `labels` at (h, w). A thin line of non-zero labels survives."""
        cropped = labels[self.box]
        if self._cropped_mask is not None:
            cropped = cropped * self._cropped_mask
        y, x = np.nonzero(cropped)
        downsampled = np.zeros(self.size, labels.dtype)
        rows = y * self.size[0] // cropped.shape[0]
        columns = x * self.size[1] // cropped.shape[1]
        downsampled[rows, columns] = cropped[y, x]
        return downsampled

    def _uncrop_layer(self, layer: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        if layer.shape == shape:
            return layer
        uncropped = np.zeros(shape, np.float32)
        uncropped[self.box] = layer
        return uncropped

    def make_shading_upsampler(
        self, shading: np.ndarray, size: tuple[int, ...]
    ) -> Callable[[slice, np.ndarray], np.ndarray]:
        """Return a `ShadingUpsampler` of (h, w, 3) `shading`, for a crop of `size`."""
        shading = np.maximum(shading, self.pixels)
        if self.size == size[:2]:
            return lambda rows, _: shading[rows].copy()
        return ShadingUpsampler(shading, self.pixels, self.coverage, size)

    def upsample_highlights(self, highlights: np.ndarray, image: np.ndarray) -> np.ndarray:
        """Return (h, w, 3) `highlights` in the shape of `image`, which guides the upsampling."""
        if self.size != image[self.box].shape[:2]:
            highlights = highlights.clip(0, self.pixels)
            highlights = upsample_highlights(
                highlights, self.pixels, self.coverage, image[self.box]
            )
        return self._uncrop_layer(highlights, image.shape)
