"""Renders one scene under several lightings, denoised and exposed."""

from functools import partial

import mitsuba
import numpy as np
import pyoidn

from ..datasets.renders import Sample
from ..materials.library import AssetLibrary
from .asset_assignment import apply_environment_map, assign_scanned_materials
from .finishes import assign_finishes
from .scene_types import SPECULAR_KINDS, sample_scene
from .tracer import TraceResult, trace_scene

BACKGROUND_ALBEDO = 0.8
# Lightings are always traced in pairs, so that one compiled kernel serves every count.
LIGHTINGS_PER_TRACE = 2
MAX_HIGHLIGHT = 30  # times white; keeps the shading of a black surface within float16


def _denoise_layer(traced: TraceResult, layer: np.ndarray) -> np.ndarray:
    # The guide holds coverage, not albedo, so that no texture is copied into the shading.
    guide = np.repeat(traced.coverage[..., None] > 0, 3, axis=2).astype(np.float32)
    mean_level = np.float32(layer.sum() / guide.sum().clip(1) + 1e-9)
    denoise = partial(pyoidn.denoise, hdr=True, quality="balanced")
    inputs = layer / mean_level, guide, traced.normals
    if mitsuba.variant().startswith("cuda"):
        import torch

        denoised = denoise(*(torch.from_numpy(array).cuda() for array in inputs)).numpy(force=True)
    else:
        denoised = denoise(*inputs)
    return denoised.clip(0) * mean_level


def render_scene(
    seed: int,
    scene_index: int,
    lighting_count: int,
    width: int,
    height: int,
    scene_type: str,
    library: AssetLibrary,
) -> list[Sample]:
    """Return one sample of scene `scene_index` for each of `lighting_count` lightings."""
    rng = np.random.default_rng([seed, scene_index])
    scene = sample_scene(rng, scene_type, library.models)
    path_seed = int(rng.integers(2**31))
    if library.scanned_materials:
        assign_scanned_materials(
            np.random.default_rng([seed, scene_index, 0, 1]), scene.parts, library.scanned_materials
        )
    specular = scene_type in SPECULAR_KINDS
    if specular:
        assign_finishes(
            np.random.default_rng([seed, scene_index, 0, 2]), scene.parts, scene.isolated
        )
    samples = []
    for first_index in range(0, lighting_count, LIGHTINGS_PER_TRACE):
        rngs = [
            np.random.default_rng([seed, scene_index, 1 + first_index + offset])
            for offset in range(LIGHTINGS_PER_TRACE)
        ]
        lightings = [scene.sample_lighting(rng).apply_white_balance(rng) for rng in rngs]
        if library.environment_maps:
            lightings = [
                apply_environment_map(*pair, library.environment_maps)
                for pair in zip(rngs, lightings, strict=True)
            ]
        traced = trace_scene(scene, lightings, width, height, path_seed, specular)
        mask = traced.coverage == 1
        coverage = traced.coverage[..., None]
        albedo = np.where(coverage > 0, traced.albedo, np.float32(BACKGROUND_ALBEDO))
        for offset, (rng, lighting) in enumerate(zip(rngs, lightings, strict=True)):
            shading = _denoise_layer(traced, traced.noisy_shadings[offset])
            # Scale the 97th percentile of the shading to about 1.
            high_quantile = np.quantile(shading.mean(2)[mask], 0.97) if mask.any() else 1
            exposure = rng.uniform(0.7, 1.2) / max(high_quantile, 1e-6)
            shading *= exposure
            shading = shading * coverage + lighting.background * (1 - coverage)
            shading = shading.clip(0, 1000).astype(np.float32)
            sample = Sample(albedo, shading, mask, traced.normals, traced.depth)
            if specular:
                highlights = traced.noisy_highlights[offset]
                if highlights.any():
                    highlights = _denoise_layer(traced, highlights)
                sample.highlights = np.float32(highlights * exposure * coverage).clip(
                    0, MAX_HIGHLIGHT
                )
                sample.shading = shading + sample.highlights / albedo
            samples.append(sample)
    return samples[:lighting_count]
