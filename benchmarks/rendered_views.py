"""Renders views of one scene with varying exposure and white balance, and their 3D positions."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from caffe_intrinsic.images.colour import encode_srgb
from caffe_intrinsic.render.llvm import configure_llvm
from caffe_intrinsic.render.scene_types import sample_scene
from caffe_intrinsic.render.scenes import Camera

MAX_EXPOSURE_STOPS = 0.7
MAX_WHITE_BALANCE_STOPS = 0.3  # of red and of blue


@dataclass
class RenderedView:
    """`photos` has one (H, W, 3) uint8 image for each of two lightings."""

    photos: list[np.ndarray]
    albedo: np.ndarray
    positions: np.ndarray  # (H, W, 3), in metres; NaN where there is no surface


def _move_camera(camera: Camera, orbit_degrees: float, rng: np.random.Generator) -> Camera:
    offset = camera.position - camera.target
    rotation = Rotation.from_euler("y", orbit_degrees, degrees=True)
    position = camera.target + rotation.apply(offset) * rng.uniform(0.8, 1)
    target = camera.target + rng.normal(0, 0.06, 3) * np.linalg.norm(offset)
    return replace(camera, position=position, target=target, roll=rng.normal(0, 0.05))


def _compute_positions(camera: Camera, depth: np.ndarray) -> np.ndarray:
    height, width = depth.shape
    pixel_pitch = 2 * np.tan(np.radians(camera.field_of_view / 2)) / height
    y, x = np.mgrid[:height, :width] + 0.5
    rays = np.dstack([x - width / 2, height / 2 - y, np.full_like(x, -1 / pixel_pitch)])
    return camera.position + rays @ camera.compute_axes() * pixel_pitch * depth[..., None]


def render_views(
    scene_type: str, seed: int, view_count: int, orbit_degrees: float, width: int, height: int
) -> list[RenderedView]:
    """Render `view_count` views, spread over `orbit_degrees` around the scene's own camera."""
    configure_llvm()  # before Mitsuba is imported
    import mitsuba

    mitsuba.set_variant("llvm_ad_rgb")
    from caffe_intrinsic.render.sample import _denoise_layer
    from caffe_intrinsic.render.tracer import trace_scene

    rng = np.random.default_rng(seed)
    scene = sample_scene(rng, scene_type)
    lightings = [scene.sample_lighting(rng).apply_white_balance(rng) for _ in range(2)]
    views = []
    for angle in np.linspace(-orbit_degrees / 2, orbit_degrees / 2, view_count):
        camera = _move_camera(scene.camera, angle, rng)
        traced = trace_scene(replace(scene, camera=camera), lightings, width, height, seed, False)
        is_surface = traced.coverage == 1
        photos = []
        for noisy_shading, lighting in zip(traced.noisy_shadings, lightings, strict=True):
            image = traced.albedo * _denoise_layer(traced, noisy_shading)
            image *= 0.5 / np.quantile(image[is_surface], 0.97)
            image[~is_surface] = 0.3 * lighting.background
            stops = rng.uniform(-1, 1, 3) * [MAX_WHITE_BALANCE_STOPS, 0, MAX_WHITE_BALANCE_STOPS]
            stops += rng.uniform(-1, 1) * MAX_EXPOSURE_STOPS
            photos.append(encode_srgb(image * 2**stops))
        positions = _compute_positions(camera, np.where(is_surface, traced.depth, np.nan))
        views.append(RenderedView(photos, traced.albedo, positions))
    return views
