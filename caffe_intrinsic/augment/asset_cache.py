"""Caches of renders, and of seeded procedural textures, which are slow to generate."""

from dataclasses import dataclass
from functools import lru_cache
from weakref import WeakValueDictionary

import cv2
import numpy as np
import xxhash
from numpy.random import Generator

from ..datasets.renders import SampleFiles
from ..materials import surfaces, textures
from ..materials.distributions import sample_log_uniform
from ..materials.library import AssetLibrary

TEXTURE_COUNT = 1200
RELIEF_COUNT = 300
SCRIBBLE_COUNT = 300


@dataclass
class CachedRender:
    """A sample in float16, so that a whole dataset fits in memory."""

    albedo: np.ndarray
    shading: np.ndarray  # without the highlights
    highlights: np.ndarray | None
    mask: np.ndarray
    normals: np.ndarray | None
    depth: np.ndarray | None
    is_isolated: bool  # a single object on black, whose whole albedo can be replaced


_arrays_by_content: "WeakValueDictionary[object, np.ndarray]" = WeakValueDictionary()


def _intern_array(values: np.ndarray) -> np.ndarray:
    """Return `values` in float16. Equal arrays, as a scene's lightings have, share memory."""
    half = np.ascontiguousarray(cv2.multiply(values, (1.0, 1.0, 1.0, 1.0), dtype=cv2.CV_16F))
    return _arrays_by_content.setdefault((half.shape, xxhash.xxh3_128_digest(half.data)), half)


def _load_render(files: SampleFiles) -> CachedRender:
    sample = files.read()
    background_shading = sample.shading[::4, ::4][~sample.mask[::4, ::4]]
    is_isolated = background_shading.size > 0 and not np.median(background_shading)
    shading = sample.shading
    if sample.highlights is not None:
        # The subtraction loses precision where the highlights dominate.
        diffuse = shading - sample.highlights / (sample.albedo + 1e-6)
        shading = np.maximum(diffuse, shading * np.float32(1e-3))
    highlights, normals, depth = (
        None if values is None else _intern_array(values)
        for values in (sample.highlights, sample.normals, sample.depth)
    )
    albedo = _intern_array(sample.albedo)
    shading = _intern_array(shading)
    return CachedRender(albedo, shading, highlights, sample.mask, normals, depth, is_isolated)


class CropWindow:
    """A random square of a render, about `side` pixels wide, resized to `size`.

    Half of all windows are mirrored.
    """

    def __init__(self, rng: Generator, render: CachedRender, size: int, side: float) -> None:
        render_shape = np.array(render.mask.shape)
        # An isolated object can be padded with black, so its window may exceed the render.
        side = max(
            1, round(side * rng.uniform(1, 1.3) if render.is_isolated else min(side, *render_shape))
        )
        extent = np.minimum(side, render_shape)
        corners = rng.integers(render_shape - extent + 1, size=(2, 2))
        regions = [tuple(map(slice, corner, corner + extent)) for corner in corners]
        self.region = max(regions, key=lambda region: np.count_nonzero(render.mask[region]))
        scaled_shape = np.maximum(extent * size // side, 1)
        top, left = rng.integers(size - scaled_shape + 1).tolist()
        height, width = scaled_shape.tolist()
        self.scaled_size = (width, height)
        self.border = (top, size - top - height, left, size - left - width)
        self.is_mirrored = rng.random() < 0.5

    def extract(self, values: np.ndarray) -> np.ndarray:
        window = values[self.region]
        if window.dtype == np.float16:  # OpenCV converts these several times faster than NumPy
            window = cv2.multiply(window, (1.0, 1.0, 1.0, 1.0), dtype=cv2.CV_32F)
        window = cv2.resize(window.astype(np.float32, copy=False), self.scaled_size)
        if any(self.border):
            window = cv2.copyMakeBorder(window, *self.border, cv2.BORDER_CONSTANT, value=0)
        return cv2.flip(window, 1) if self.is_mirrored else window

    def extract_normals(self, normals: np.ndarray) -> np.ndarray:
        return cv2.multiply(
            self.extract(normals), (-1.0 if self.is_mirrored else 1.0, 1.0, 1.0, 1.0)
        )


class AssetCache:
    def __init__(self, size: int, seed: int, library: AssetLibrary, cache_size: int = 4000) -> None:
        self.size = size
        self.seed = seed
        self.scanned_materials = library.scanned_materials
        self.environment_maps = library.environment_maps
        self.load_render = lru_cache(cache_size)(_load_render)
        self._get_texture = lru_cache(TEXTURE_COUNT)(self._make_texture)
        self._get_relief_shading = lru_cache(RELIEF_COUNT)(self._make_relief_shading)
        self._get_scribble_mask = lru_cache(SCRIBBLE_COUNT)(self._make_scribble_mask)
        # From -0.5 to 0.5, to the right and upward.
        self.x, self.y = np.meshgrid(*np.linspace([-0.5, 0.5], [0.5, -0.5], size, dtype="f4").T)

    def preload_textures(self) -> None:
        for get_texture, count in (
            (self._get_texture, TEXTURE_COUNT),
            (self._get_relief_shading, RELIEF_COUNT),
            (self._get_scribble_mask, SCRIBBLE_COUNT),
        ):
            for index in range(count):
                get_texture(index)

    def _make_texture(self, index: int) -> np.ndarray:
        albedo = textures.generate_albedo(
            np.random.default_rng([self.seed, index, 1]), surfaces.ALL_PATTERNS
        )
        return (np.sqrt(albedo) * 255 + 0.5).astype(np.uint8)

    def _make_relief_shading(self, index: int) -> np.ndarray:
        rng = np.random.default_rng([self.seed, index, 2])
        height = textures.generate_height_map(rng)
        slope = np.gradient(height, axis=0)
        curvature = height - cv2.GaussianBlur(height, (0, 0), 3)
        detail = slope / (slope.std() + 1e-6) + rng.uniform(0, 1.2) * curvature / (
            curvature.std() + 1e-6
        )
        detail /= detail.std() + 1e-6
        return np.where(detail > 0, np.tanh(detail), detail).clip(-4).astype(np.float32)

    def _make_scribble_mask(self, index: int) -> np.ndarray:
        return textures.generate_scribble_mask(np.random.default_rng([self.seed, index, 3]))

    def _apply_random_affine(
        self, rng: Generator, texture: np.ndarray, *scale_range: float
    ) -> np.ndarray:
        matrix = cv2.getRotationMatrix2D(
            (0, 0), rng.uniform(0, 360), sample_log_uniform(rng, *scale_range)
        )
        matrix[:, 2] = rng.uniform(0, textures.TEXTURE_SIZE, 2)
        return cv2.warpAffine(
            texture, matrix, (self.size, self.size), borderMode=cv2.BORDER_REFLECT
        )

    def sample_pattern(self, rng: Generator) -> np.ndarray:
        sqrt_albedo = self._apply_random_affine(
            rng, self._get_texture(int(rng.integers(TEXTURE_COUNT))), 0.65, 2
        )
        return np.square(sqrt_albedo * np.float32(1 / 255))

    def sample_relief_shading(self, rng: Generator) -> np.ndarray:
        """Return the log shading of a fine height map: lit slopes and occluded concavities."""
        return self._apply_random_affine(
            rng, self._get_relief_shading(int(rng.integers(RELIEF_COUNT))), 0.2, 1.2
        )

    def sample_scribble_mask(self, rng: Generator) -> np.ndarray:
        return self._apply_random_affine(
            rng, self._get_scribble_mask(int(rng.integers(SCRIBBLE_COUNT))), 0.4, 1.6
        )

    def generate_noise(self, rng: Generator, cell_count: int | np.integer) -> np.ndarray:
        """Return smooth (size, size) noise, upsampled from `cell_count`² Gaussian values."""
        return textures.generate_smooth_noise(rng, int(cell_count), self.size)
