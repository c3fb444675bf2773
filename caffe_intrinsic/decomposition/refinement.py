"""Changes to the shading that the user asks for: less fine detail, and scribbles."""

from dataclasses import dataclass, replace

import numpy as np

from ..editing.detail import smooth_shading
from ..editing.scribbles import KEEP_LABEL
from ..methods.downsampling import DownsampledImage
from ..methods.tiling import blend_seams, estimate_seam_light, pad_periodic
from .division import divide_layers


@dataclass(frozen=True)
class Refinement:
    """The `tileable`, `detail` and `marks` arguments of `decompose`."""

    tileable: bool = False
    detail: float = 0
    scribble_labels: np.ndarray | None = None  # (H, W) uint8; 0 where there is no stroke

    def is_empty(self) -> bool:
        return not self.detail and self.scribble_labels is None

    def downsample_to(self, image: DownsampledImage) -> "Refinement":
        if self.scribble_labels is None:
            return self
        return replace(self, scribble_labels=image.downsample_labels(self.scribble_labels))

    def apply(self, image: np.ndarray, shading: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        """Return the refined `shading` of `image`. All arrays have the size of the labels."""
        labels = self.scribble_labels
        if self.tileable:
            light = estimate_seam_light(image, mask)
            padded = replace(self, tileable=False, scribble_labels=pad_periodic(labels))
            shading = padded.apply(*map(pad_periodic, (image / light, shading / light, mask)))
            return blend_seams(shading, image.shape) * light
        shading = np.maximum(shading, image)
        if self.detail:
            shading = smooth_shading(shading, mask, self.detail)
        if labels is None:
            return shading
        from ..editing.keep_strokes import apply_keep_strokes  # SciPy is slow to import
        from ..editing.scribble_solver import apply_scribbles

        is_kept = labels == KEEP_LABEL
        if (material_labels := labels * ~is_kept).any():
            shading = apply_scribbles(*divide_layers(image, shading, mask), mask, material_labels)
        if is_kept.any():
            shading = apply_keep_strokes(image, shading, mask, is_kept)
        return shading
