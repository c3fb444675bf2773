"""The state that the sampler's transforms modify."""

from collections.abc import Callable
from dataclasses import dataclass, field

import cv2
import numpy as np
from numpy.random import Generator

from ..datasets.renders import SampleFiles
from ..images.colour import average_channels, scale_channels
from ..materials.distributions import sample_log_uniform
from .asset_cache import AssetCache, CachedRender


@dataclass
class View:
    """The state shared by both crops of a pair. Transforms replace arrays, never modify them."""

    assets: AssetCache
    other_samples: list[SampleFiles]  # the source of prints, foreground objects and shadow shapes
    crop_type: str
    albedo: np.ndarray
    shadings: list[np.ndarray]  # one for each crop
    valid: np.ndarray
    highlights: list[np.ndarray] | None = None  # traced or labelled, for each shading
    normals: np.ndarray | None = None
    depth: np.ndarray | None = None
    output_mask: np.ndarray | None = None  # pixels outside it are set to 0
    occluder_alpha: np.ndarray | None = None  # of a foreground object that casts a shadow

    def sample_other_render(self, rng: Generator) -> CachedRender:
        return self.assets.load_render(self.other_samples[rng.integers(len(self.other_samples))])

    def sample_material_mask(self, rng: Generator) -> np.ndarray:
        """Return an (H, W) mask in [0, 1] of the pixels whose albedo is near a random pixel's."""
        reference = self.albedo[*rng.integers(self.assets.size, size=2)]
        distance = average_channels(
            np.abs(np.sqrt(scale_channels(self.albedo, 1 / (reference + 1e-3))) - 1)
        )
        # The opening keeps fine texture from making holes in the mask.
        distance = cv2.morphologyEx(distance, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
        return (2 - distance * sample_log_uniform(rng, 3, 12)).clip(0, 1)


@dataclass
class Crop:
    """A view with one lighting and one camera."""

    view: View
    shading: np.ndarray
    light_direction: np.ndarray | None = None  # set by a transform that adds a main light
    highlights: np.ndarray | None = None
    is_raw: bool = False
    tone_curves: list[Callable[[np.ndarray], np.ndarray]] = field(default_factory=list)
    # Set by `apply_exposure`. Only `image` gets flare, noise, sharpening and compression.
    radiance: np.ndarray = field(init=False)
    image: np.ndarray = field(init=False)
