"""Generates an unbounded sequence of training crops from renders and labelled photos."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator

from ..datasets.renders import SampleFiles
from ..images.colour import average_channels
from ..materials.library import AssetLibrary
from . import (
    albedo_transforms,
    camera,
    foreground,
    planar_surfaces,
    shading_transforms,
    shadows,
    specular,
)
from .asset_cache import AssetCache, CropWindow
from .crop import Crop, View
from .settings import Setting, read_settings

BLOB_CHANNELS = {"image": 3, "albedo": 3, "shading": 3, "highlights": 3, "mask": 1}
DEFAULT_CROP_SIZE = 160
PARTITION_COUNT = 16

# A transform takes its target, a generator of its own, and a strength from settings.toml.
Transform = Callable[[Any, Generator, float], None]
# The keys are public: they are the TOML keys, and they seed each transform's generator.
VIEW_TRANSFORMS: dict[str, Transform] = {
    "repaint": albedo_transforms.replace_albedo,
    "rescan": albedo_transforms.apply_scanned_material,
    "stain": albedo_transforms.add_stains,
    "darken": albedo_transforms.darken_albedo,
    "darken_material": albedo_transforms.darken_material,
    "level_materials": albedo_transforms.reduce_albedo_contrast,
    "saturate": albedo_transforms.scale_saturation,
    "drift": albedo_transforms.jitter_albedo_colour,
    "hang_print": albedo_transforms.add_wall_print,
    "mark": albedo_transforms.add_dark_markings,
    "stand_in_front": foreground.add_foreground_object,
    "lay_on_top": foreground.add_shadow_caster,
    "cut_out": albedo_transforms.apply_random_mask,
}
LIGHT_TRANSFORMS: dict[str, Transform] = {
    "second_light": shading_transforms.add_second_light,
    "deepen": shading_transforms.increase_shading_contrast,
    "roughen": shading_transforms.add_relief_shading,
    "side_light": shading_transforms.add_side_light,
    "flash": shading_transforms.add_flash,
    "own_shadow": shadows.add_object_shadow,
    "cast_shadow": shadows.add_cast_shadow,
    "gel": shading_transforms.vary_light_colour,
    "vignette": shading_transforms.add_vignette,
    "white_balance": shading_transforms.apply_white_balance,
    "colour_cast": shading_transforms.add_colour_cast,
}
CAMERA_TRANSFORMS: dict[str, Transform] = {
    "highlight": specular.add_highlight,
    "reflection": specular.add_reflection,
    "raw": camera.disable_tone_curves,
    "contrast": camera.add_contrast_curve,
    "toe": camera.add_toe_curve,
    "shoulder": camera.add_shoulder_curve,
    "expose": camera.apply_exposure,
    "blur": camera.apply_blur,
    "flare": camera.add_flare,
    "noise": camera.add_noise,
    "sharpen": camera.apply_sharpening,
    "compress": camera.apply_jpeg_compression,
}


def _partition_by_scene(samples: Sequence[SampleFiles]) -> list[list[SampleFiles]]:
    """Return `PARTITION_COUNT` lists of whole scenes. For a small dataset, each has every scene."""
    by_scene = defaultdict(list)
    for sample in samples:
        by_scene[sample.scene].append(sample)
    scenes = list(by_scene.values())
    count = PARTITION_COUNT if len(scenes) >= 20 * PARTITION_COUNT else 1
    partitions = [[sample for scene in scenes[k::count] for sample in scene] for k in range(count)]
    return partitions * (PARTITION_COUNT // count)


def _build_blobs(crop: Crop) -> dict[str, np.ndarray]:
    view = crop.view
    # Sky and windows have no true albedo. A small weight trains the net to predict shading there.
    weight = np.maximum(view.valid, np.float32(0 if view.crop_type == "object" else 0.3))
    highlights = np.zeros_like(crop.radiance) if crop.highlights is None else crop.highlights
    layers = [crop.image.clip(0, 1), crop.radiance, crop.shading, highlights, weight]
    if view.output_mask is not None:
        layers = [cv2.copyTo(layer, view.output_mask.view(np.uint8)) for layer in layers]
    image, radiance, shading, highlights, weight = layers
    # Errors in near-black pixels are invisible in the shading, and mostly noise.
    brightness = average_channels(radiance)
    mean_brightness = float((brightness * weight).sum() / (weight.sum() + 1e-6))
    weight *= np.sqrt(np.minimum(brightness / (0.05 * mean_brightness + 1e-6), 1))
    # With a weight of 0, the net's output would be unconstrained and could diverge.
    blobs = (image, radiance / (shading + 1e-9), shading, highlights, np.maximum(weight, 0.04))
    return {
        name: np.atleast_3d(blob).transpose(2, 0, 1)
        for name, blob in zip(BLOB_CHANNELS, blobs, strict=True)
    }


class Sampler:
    """Generates crops. Crops 2k and 2k + 1 show one view under two lightings.

    A crop depends only on its index and on the constructor's arguments. Batches cycle through
    `PARTITION_COUNT` partitions of a large dataset, so each round-robin worker process caches only
    its own partitions.

    Parameters
    ----------
    size : int
        The side of a crop, in pixels.
    batch : int
        The number of crops in a batch.
    cached : int
        The maximum number of renders in memory.
    photos : sequence of SampleFiles
        Pseudo-labelled photos.
    """

    def __init__(
        self,
        samples: list[SampleFiles],
        size: int,
        seed: int,
        batch: int = 1,
        cached: int = 4000,
        library: AssetLibrary | None = None,
        settings: dict[str, Setting] | None = None,
        photos: Sequence[SampleFiles] = (),
    ) -> None:
        self.samples = samples
        self.size = size
        self.seed = seed
        self.batch = batch
        self.library = library or AssetLibrary()
        self.settings = settings or read_settings()
        self.samples_by_scene = defaultdict(list)
        for sample in samples:
            self.samples_by_scene[sample.scene].append(sample)
        self.photos = photos
        self.cache_size = cached
        self.partitions = _partition_by_scene(samples)
        self.photo_partitions = _partition_by_scene(photos)
        self.assets = AssetCache(size, seed, self.library, cached)
        self._get_view = lru_cache(1)(self._make_view)

    def preload(self, batch_indices: range) -> None:
        """Load what the batches of `batch_indices` draw from, as far as the cache holds it."""
        self.assets.preload_textures()
        partition_indices = sorted(
            {index % PARTITION_COUNT for index in batch_indices[:PARTITION_COUNT]}
        )
        samples = [
            sample
            for k in partition_indices
            for sample in self.partitions[k] + self.photo_partitions[k]
        ]
        for sample in samples[: self.cache_size]:
            self.assets.load_render(sample)

    def _sample_parameters(
        self, key: str, index: int, crop_type: str
    ) -> tuple[Generator, float] | None:
        """Return the generator and strength of transform `key`, or None if it is skipped.

        Each transform has its own generator, so changing its settings does not affect the others.
        """
        rng = np.random.default_rng([self.seed, index, zlib.crc32(key.encode())])
        setting = self.settings[key]
        return (
            (rng, setting.sample_strength(rng))
            if rng.random() < setting.probability[crop_type]
            else None
        )

    def _apply_transforms(
        self, transforms: dict[str, Transform], target: View | Crop, index: int, crop_type: str
    ) -> None:
        for key, transform in transforms.items():
            if parameters := self._sample_parameters(key, index, crop_type):
                transform(target, *parameters)

    def _make_photo_view(self, pair_index: int, partition_index: int) -> View:
        parameters = self._sample_parameters("window", pair_index, "photo")
        assert parameters
        rng, zoom = parameters
        photos = self.photo_partitions[partition_index]
        photo = self.assets.load_render(photos[rng.integers(len(photos))])
        window = CropWindow(rng, photo, self.size, self.size * zoom)
        albedo = window.extract(photo.albedo)
        shadings = [window.extract(photo.shading)] * 2
        valid = window.extract(photo.mask) > 0.99
        highlights = None if photo.highlights is None else [window.extract(photo.highlights)] * 2
        return View(
            self.assets,
            self.partitions[partition_index],
            "photo",
            albedo,
            shadings,
            valid,
            highlights,
        )

    def _make_rendered_view(self, pair_index: int, partition: list[SampleFiles]) -> View:
        parameters = self._sample_parameters("window", pair_index, "scene")
        assert parameters
        rng, zoom = parameters
        files = partition[rng.integers(len(partition))]
        if parameters := self._sample_parameters("single_object", pair_index, "object"):
            candidates = (partition[k] for k in parameters[0].integers(len(partition), size=30))
            files = next(
                (
                    candidate
                    for candidate in candidates
                    if self.assets.load_render(candidate).is_isolated
                ),
                files,
            )
        render = self.assets.load_render(files)
        crop_type = "object" if render.is_isolated else "scene"
        window = CropWindow(rng, render, self.size, self.size * zoom)
        shadings = [window.extract(render.shading)] * 2
        highlights = None if render.highlights is None else [window.extract(render.highlights)] * 2
        other_lightings = [
            other for other in self.samples_by_scene[files.scene] if other is not files
        ]
        if other_lightings and (
            parameters := self._sample_parameters("other_lighting", pair_index, crop_type)
        ):
            other = self.assets.load_render(
                other_lightings[parameters[0].integers(len(other_lightings))]
            )
            if np.array_equal(other.albedo[::16, ::16], render.albedo[::16, ::16]):  # the same view
                shadings[1] = window.extract(other.shading)
                if highlights and other.highlights is not None:
                    highlights[1] = window.extract(other.highlights)
        valid = window.extract(render.mask) > 0.99
        view = View(
            self.assets,
            partition,
            crop_type,
            window.extract(render.albedo),
            shadings,
            valid,
            highlights,
        )
        view.normals = None if render.normals is None else window.extract_normals(render.normals)
        view.depth = None if render.depth is None else window.extract(render.depth)
        return view

    def _make_view(self, pair_index: int) -> View:
        partition_index = 2 * pair_index // self.batch % PARTITION_COUNT
        if self.photos and self._sample_parameters("photo", pair_index, "photo"):
            view = self._make_photo_view(pair_index, partition_index)
        elif parameters := self._sample_parameters("flat", pair_index, "flat"):
            view = planar_surfaces.generate_planar_view(
                self.assets, self.partitions[partition_index], *parameters
            )
        else:
            view = self._make_rendered_view(pair_index, self.partitions[partition_index])
        self._apply_transforms(VIEW_TRANSFORMS, view, pair_index, view.crop_type)
        return view

    def __getitem__(self, index: int) -> dict[str, np.ndarray]:
        """Return (C, H, W) float32 blobs. `mask` is the loss weight of each pixel, in [0, 1]."""
        view = self._get_view(index // 2)
        crop = Crop(view, view.shadings[index % 2])
        self._apply_transforms(LIGHT_TRANSFORMS, crop, index, view.crop_type)
        specular.add_stored_highlights(crop, index % 2)
        self._apply_transforms(CAMERA_TRANSFORMS, crop, index, view.crop_type)
        return _build_blobs(crop)
