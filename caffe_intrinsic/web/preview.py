"""Render edits at several resolutions from one `WorkingDecomposition`, with cached steps."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Literal

import numpy as np

from ..decomposition.decomposer import Decomposer
from ..decomposition.inputs import compute_valid_mask
from ..decomposition.result import Decomposition
from ..images.colour import encode_srgb
from ..images.read import LinearImage, read_image
from ..images.resize import limit_image_size, resize_image
from ..jobs.compose import DecompositionSources
from ..jobs.edit_pipeline import RegionEdit, apply_edits
from ..jobs.region import Region, RegionRenderer
from ..jobs.step_cache import compute_uncached, create_cache
from ..jobs.working_decomposition import WORKING_PIXEL_COUNT, ImageView, WorkingDecomposition
from ..zoo.catalogue import DEFAULT_MODEL
from .preview_encoding import draw_selection, encode_jpeg

Layer = Literal["photo", "albedo", "shading", "highlights"]
Resolution = Literal["draft", "working", "sharp", "full"]

PIXEL_COUNTS: dict[Resolution, int] = {
    "draft": 200_000,  # while a slider moves
    "working": WORKING_PIXEL_COUNT,
    "sharp": 4_000_000,
    "full": 26_000_000,
}
LARGE_RESOLUTIONS = ("sharp", "full")  # their layers are too large to cache
THUMBNAIL_SIDE = 320
TRANSPARENT_LABEL = 255

load_decomposer = lru_cache(2)(Decomposer)


@dataclass(frozen=True, eq=False)
class PreviewImage:
    view: ImageView
    alpha: np.ndarray | None

    def downsample(self, resolution: Resolution) -> "PreviewImage":
        view = self.view.downsample(PIXEL_COUNTS[resolution])
        alpha = None if self.alpha is None else resize_image(self.alpha, *view.size)
        return PreviewImage(view, alpha)


def render_thumbnail(image: LinearImage) -> bytes:
    step = max(1, max(image.pixels.shape) // (4 * THUMBNAIL_SIDE))
    pixels = limit_image_size(image.pixels[::step, ::step], THUMBNAIL_SIDE)
    alpha = image.alpha
    if alpha is not None:
        alpha = resize_image(alpha[::step, ::step], *pixels.shape[:2])
    return encode_jpeg(encode_srgb(pixels), alpha)


class PreviewRenderer:
    """Thread-safe. A photo is identified by its path in the store, which never changes content."""

    def __init__(self) -> None:
        self.full_size_lock = threading.Lock()  # one full-size render at a time, to bound memory
        self._decoded_cache = create_cache(1)
        self._image_caches = {
            "draft": create_cache(4),
            "working": create_cache(4),
            "sharp": create_cache(1),
        }
        self._working_cache = create_cache(4)
        self._object_source_cache = create_cache(4)
        self._refinement_cache = create_cache(12)
        self._weight_cache = create_cache(64)
        self._step_caches = {"draft": create_cache(16), "working": create_cache(16)}

    def decode_photo(self, photo: Path, source: Path | None = None) -> LinearImage:
        """Read `photo`, or the file `source` that is about to be moved there."""
        return self._decoded_cache(photo, partial(read_image, source or photo))

    def _load_image(self, photo: Path | None, resolution: Resolution) -> PreviewImage:
        def downsample() -> PreviewImage:
            assert photo
            if resolution == "draft":
                return self._load_image(photo, "working").downsample(resolution)
            image = self.decode_photo(photo)
            view = ImageView(image.pixels, compute_valid_mask(image, None))
            return PreviewImage(view, image.alpha).downsample(resolution)

        return self._image_caches.get(resolution, compute_uncached)(photo, downsample)

    def load_working(self, sources: DecompositionSources) -> WorkingDecomposition:
        photo = sources.photo
        assert photo

        def decompose() -> WorkingDecomposition:
            image = self.decode_photo(photo)
            decomposition = sources.load_decomposition(image, load_decomposer)
            view = self._load_image(photo, "working").view
            working = WorkingDecomposition(decomposition, view)
            working.object_source = self._object_source_cache(photo, lambda: working.object_source)
            if working.view.mask is None or working.view.mask.any():
                _ = working.decomposition.materials  # so that the first selection is fast
            return working

        key = photo, sources.model or DEFAULT_MODEL, sources.tileable
        return self._working_cache(key, decompose)

    def _load_decomposition(
        self, sources: DecompositionSources, resolution: Resolution
    ) -> Decomposition:
        """Return the decomposition after `detail`, `marks` and `keep`, at `resolution`."""
        working = self.load_working(sources)
        view = self._load_image(sources.photo, resolution).view
        get_or_compute = self._refinement_cache
        has_marks = bool(sources.marks or sources.keep)
        result = working.decomposition
        if resolution == "draft" and not has_marks:  # `detail` gives one estimate at any size
            result = get_or_compute((result, view), partial(working.resample, result, view))
        result = get_or_compute(
            (result, sources.detail), partial(result.with_detail, sources.detail)
        )
        if has_marks:
            result = get_or_compute(
                (result, sources.marks, sources.keep),
                partial(working.apply_stroke_files, result, sources.marks, sources.keep),
            )
        if resolution in LARGE_RESOLUTIONS:
            return working.resample(result, view)
        return get_or_compute((result, view), partial(working.resample, result, view))

    def _create_region_renderer(
        self, sources: DecompositionSources, resolution: Resolution
    ) -> RegionRenderer:
        cache = create_cache(2) if resolution in LARGE_RESOLUTIONS else self._weight_cache
        view = self._load_image(sources.photo, resolution).view
        return RegionRenderer(self.load_working(sources), view, cache)

    def is_region_empty(
        self, sources: DecompositionSources, region: Region, resolution: Resolution
    ) -> bool:
        """Test `region` at `resolution` or the working resolution, whichever is lower."""
        regions = self._create_region_renderer(
            sources, "working" if resolution in LARGE_RESOLUTIONS else resolution
        )
        weights = regions.view.mask if region.is_whole_image else regions.compute_weights(region)
        return weights is not None and not weights.any()

    def render_region_map(
        self, sources: DecompositionSources, regions: Sequence[Region | None]
    ) -> np.ndarray:
        """Return (h, w) uint8 labels: 1 + the index of the last of `regions` there, or else 0."""
        renderer = self._create_region_renderer(sources, "working")
        view = renderer.view
        labels = np.zeros(view.size, np.uint8)
        for label, region in enumerate(regions, 1):
            if region and (weights := renderer.compute_weights(region)) is not None:
                is_inside = weights > 0.5
                np.maximum(labels, is_inside.view(np.uint8) * np.uint8(label), out=labels)
        if view.mask is not None:
            labels[~view.mask] = TRANSPARENT_LABEL
        return labels

    def render_original(self, photo: Path, resolution: Resolution) -> bytes:
        image = self._load_image(photo, resolution)
        return encode_jpeg(encode_srgb(image.view.pixels), image.alpha)

    def render_edited(
        self,
        sources: DecompositionSources,
        edits: Sequence[RegionEdit],
        layer: Layer,
        outlined_region: Region | None,
        resolution: Resolution,
    ) -> bytes:
        """Return a JPEG of `layer` after `edits`."""
        regions = self._create_region_renderer(sources, resolution)
        scale = regions.working.get_scale(regions.view).tolist()
        result = apply_edits(
            self._load_decomposition(sources, resolution),
            [edit.scale_texture(*scale) for edit in edits],
            regions.compute_weights,
            compute_uncached if resolution in LARGE_RESOLUTIONS else self._step_caches[resolution],
        )
        pixels = result.to_uint8("image" if layer == "photo" else layer)
        if outlined_region and (weights := regions.compute_weights(outlined_region)) is not None:
            pixels = draw_selection(pixels, weights)
        return encode_jpeg(pixels, self._load_image(sources.photo, resolution).alpha)
