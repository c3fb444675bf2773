"""The full-size steps, upsample and divide, in blocks of rows and only when they are needed."""

from collections.abc import Callable
from functools import cached_property

import cv2
import numpy as np

from ..editing.display import find_display_white
from ..editing.layers import DIVISION_EPSILON
from ..images.colour import decode_if_uint8, encode_uint16_as_srgb
from ..images.row_blocks import iter_row_blocks, map_row_blocks
from .division import clear_outside_mask, divide_rows
from .estimation import LowResolutionEstimate

MAX_CODE = 65535  # an albedo of 1, as linear uint16
RowConsumer = Callable[[slice, np.ndarray, np.ndarray], object]


class EstimatedLayers:
    """Full-size layers, with the `estimate` that they were made from."""

    def __init__(
        self, estimate: LowResolutionEstimate, albedo: np.ndarray, shading: np.ndarray
    ) -> None:
        self.estimate = estimate
        self._layers = albedo, shading

    @property
    def albedo(self) -> np.ndarray:
        return self._layers[0]

    @property
    def shading(self) -> np.ndarray:
        return self._layers[1]

    @cached_property
    def specular_albedo(self) -> np.ndarray:
        """Highlights ÷ shading. The estimate must have highlights."""
        assert self.estimate.highlights is not None
        image = self.albedo * self.shading
        highlights = self.estimate.image.upsample_highlights(self.estimate.highlights, image)
        for rows in iter_row_blocks(image):  # reuses the buffer of `image`
            clamped = highlights[rows].clip(0, image[rows])
            image[rows] = clamped / (self.shading[rows] + DIVISION_EPSILON)
        return image


class LazyLayers(EstimatedLayers):
    """The albedo and shading of `image`, computed from `estimate` on first access.

    Parameters
    ----------
    image : (H, W, 3) linear float32, or sRGB uint8
        Retained, so it must not change.
    mask : (H, W) bool or None
        Both layers are 0 where it is False.
    overwrite_image : bool
        Write the albedo into the buffer of a float32 `image`.
    """

    def __init__(
        self,
        image: np.ndarray,
        mask: np.ndarray | None,
        estimate: LowResolutionEstimate,
        overwrite_image: bool = False,
    ) -> None:
        self.estimate = estimate
        self._image = image
        self._mask = mask
        self._box = estimate.image.box  # `rows` always count from the top of this
        self._overwrite_image = overwrite_image

    def _allocate_layer(self, dtype: type) -> np.ndarray:
        return (np.empty if self._mask is None else np.zeros)(self._image.shape, dtype)

    def _make_upsampler(self) -> Callable[[slice, np.ndarray], np.ndarray]:
        size = self._image[self._box].shape
        return self.estimate.image.make_shading_upsampler(self.estimate.shading, size)

    def _map_rows(self, function: RowConsumer) -> None:
        """Call `function` with each row slice, its linear image, and its new upsampled shading."""
        cropped = self._image[self._box]
        upsample = self._make_upsampler()

        def process_rows(rows: slice) -> None:
            image = decode_if_uint8(cropped[rows])
            function(rows, image, upsample(rows, image))

        map_row_blocks(process_rows, cropped)

    def _map_layer_rows(self, function: RowConsumer) -> None:
        """Call `function` with each row slice, its albedo and its shading."""

        def process_rows(rows: slice, image: np.ndarray, shading: np.ndarray) -> None:
            albedo = np.empty_like(shading)
            divide_rows(image, shading, albedo, shading)
            function(rows, albedo, shading)

        self._map_rows(process_rows)

    @cached_property
    def _layers(self) -> tuple[np.ndarray, np.ndarray]:  # type: ignore[override]
        albedo = self._image if self._overwrite_image else self._allocate_layer(np.float32)
        shading = self._allocate_layer(np.float32)

        def store_rows(rows: slice, albedo_rows: np.ndarray, shading_rows: np.ndarray) -> None:
            albedo[self._box][rows] = albedo_rows
            shading[self._box][rows] = shading_rows

        self._map_layer_rows(store_rows)
        clear_outside_mask(self._mask, albedo, shading)
        return albedo, shading

    @property
    def is_computed(self) -> bool:
        return "_layers" in vars(self)

    def _write_srgb_albedo(self, encoded: np.ndarray) -> None:
        def encode_rows(rows: slice, image: np.ndarray, shading: np.ndarray) -> None:
            codes = cv2.divide(image, shading, scale=MAX_CODE, dtype=cv2.CV_16U)  # clips at 1
            encode_uint16_as_srgb(codes, encoded[rows])

        self._map_rows(encode_rows)

    def encode_albedo(self) -> np.ndarray:
        """Return the albedo as 8-bit sRGB, with no float32 layer at full size."""
        encoded = self._allocate_layer(np.uint8)
        self._write_srgb_albedo(encoded[self._box])
        clear_outside_mask(self._mask, encoded)
        return encoded

    def encode_shading(self, white: float | None = None) -> np.ndarray:
        """Like `encode_albedo`, for the shading ÷ `white`, which defaults to its display white."""
        if white is None:
            shading = np.maximum(self.estimate.shading, self.estimate.image.pixels)
            clear_outside_mask(self.estimate.image.mask, shading)
            white = find_display_white(shading)
        encoded = self._allocate_layer(np.uint8)

        def encode_rows(rows: slice, _: np.ndarray, values: np.ndarray) -> None:
            codes = cv2.addWeighted(values, MAX_CODE / white, values, 0, 0, dtype=cv2.CV_16U)
            encode_uint16_as_srgb(codes, encoded[self._box][rows])

        self._map_layer_rows(encode_rows)
        clear_outside_mask(self._mask, encoded)
        return encoded


def upsample_estimate(
    image: np.ndarray, mask: np.ndarray | None, estimate: LowResolutionEstimate, is_own: bool
) -> EstimatedLayers:
    """Return the layers of `image`. Without `is_own`, its buffer is neither kept nor changed.

    Only those of an 8-bit image are lazy: keeping a float32 one would cost a layer's memory.
    """
    if image.dtype == np.uint8:
        return LazyLayers(image if is_own else image.copy(), mask, estimate)
    layers = LazyLayers(image, mask, estimate, overwrite_image=is_own)
    return EstimatedLayers(estimate, layers.albedo, layers.shading)
