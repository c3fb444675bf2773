"""A path tracer on Mitsuba 3.

Mitsuba's own integrators compile a new kernel whenever the shapes or lights differ, which costs
more than the render. Here a scene is one mesh and a few buffers, so one kernel serves all scenes,
and all lightings of a scene share its paths. Select a Mitsuba variant before tracing.

Specular reflection and refraction are traced at the first hit. Later hits are Lambertian.
"""

from dataclasses import dataclass
from typing import Any

import drjit as dr
import mitsuba as mi
import numpy as np

from ..materials.environment_maps import IRRADIANCE_MAP_HEIGHT, PANORAMA_HEIGHT
from .lights import MAX_SOURCES, Lighting
from .props import Parts
from .scenes import Scene
from .specular import SpecularSurface

STRATUM_COUNT = 4  # per axis, so a pixel has STRATUM_COUNT² paths
BOUNCE_COUNT = 3
GLASS_LAYER_COUNT = 3  # behind the first, through which a refracted ray passes straight
RAY_EPSILON = 1.5e-3  # metres; prevents self-intersection under smooth normals

JitArray = Any  # a Dr.Jit array with one lane for each path


@dataclass
class TraceResult:
    albedo: np.ndarray
    normals: np.ndarray
    depth: np.ndarray
    coverage: np.ndarray
    noisy_shadings: list[np.ndarray]
    noisy_highlights: list[np.ndarray]  # radiance from dielectric reflection; empty if not traced


def _make_buffer(values: Any) -> JitArray:
    return mi.Float(np.asarray(values, np.float32).ravel())


def _make_uniform(values: Any) -> JitArray:
    """Return a scalar or 3-vector as a kernel input, so that a new value needs no compilation."""
    components = [dr.opaque(mi.Float, float(value)) for value in np.ravel(values)]
    return mi.Vector3f(*components) if len(components) == 3 else components[0]


class _TextureAtlas:
    """Square, tileable textures with power-of-two sides, in one buffer."""

    def __init__(self, images: list[np.ndarray], sizes: list[float], texel_type: type) -> None:
        sides = np.array([len(image) for image in images])
        self.texel_type = texel_type
        self.texels = _make_buffer(np.concatenate([image.ravel() for image in images]))
        self.offsets = mi.UInt32(np.r_[0, np.cumsum(sides**2)].astype(np.uint32))
        self.sides = mi.UInt32(np.r_[sides, 1].astype(np.uint32))
        self.texels_per_metre = _make_buffer(np.r_[sides / sizes, 1])

    def sample(self, index: JitArray, uv: JitArray, active: JitArray) -> JitArray:
        offset, side = (
            dr.gather(mi.UInt32, buffer, index, active) for buffer in (self.offsets, self.sides)
        )
        position = uv * dr.gather(mi.Float, self.texels_per_metre, index, active)
        corner = mi.Vector2i(dr.floor(position))
        fraction = position - dr.floor(position)  # `corner` overflows on a huge coordinate

        def fetch_texel(dx: int, dy: int) -> JitArray:  # sides are powers of two, so & wraps
            x = mi.UInt32(corner.x + dx) & (side - 1)
            y = mi.UInt32(corner.y + dy) & (side - 1)
            return dr.gather(
                self.texel_type, self.texels, offset + (side - 1 - y) * side + x, active
            )

        rows = [dr.lerp(fetch_texel(0, dy), fetch_texel(1, dy), fraction.x) for dy in (0, 1)]
        return dr.lerp(rows[0], rows[1], fraction.y)


class _SceneBuffers:
    def __init__(self, parts: Parts) -> None:
        materials = list(dict.fromkeys(material for _, material in parts))
        meshes = [mesh for mesh, _ in parts]
        vertex_offsets = np.cumsum([0] + [len(mesh.points) for mesh in meshes])
        points = np.concatenate([mesh.points for mesh in meshes]).astype(np.float32)
        faces = np.concatenate(
            [item.faces + offset for item, offset in zip(meshes, vertex_offsets, strict=False)]
        )
        a, b, c = points[faces.T]
        area_vectors = np.cross(b - a, c - a)
        vertex_normals = np.stack(
            [
                np.bincount(faces.ravel(), np.repeat(axis, 3), len(points))
                for axis in area_vectors.T
            ],
            1,
        )
        for mesh, vertex_offset in zip(meshes, vertex_offsets, strict=False):
            if mesh.normals is not None:
                vertex_normals[vertex_offset : vertex_offset + len(mesh.points)] = mesh.normals
        merged = mi.Mesh("world", len(points), len(faces))
        buffers = mi.traverse(merged)
        self.faces = buffers["faces"] = mi.UInt32(faces.astype(np.uint32).ravel())
        buffers["vertex_positions"] = _make_buffer(points)
        buffers.update()
        self.scene = mi.load_dict({"type": "scene", "world": merged})
        self.face_normals, self.vertex_normals = (
            _make_buffer(n / (np.linalg.norm(n, axis=1, keepdims=True) + 1e-20))
            for n in (area_vectors, vertex_normals)
        )
        self.points = _make_buffer(points)
        self.uv = _make_buffer(np.concatenate([item.uv for item in meshes]))
        material_indices = np.array([materials.index(material) for _, material in parts], np.uint32)
        self.material_indices = mi.UInt32(
            np.repeat(material_indices, [len(mesh.faces) for mesh in meshes])
        )
        self.mean_albedo = _make_buffer(
            [material.albedo[::4, ::4].mean((0, 1)) for material in materials]
        )
        self.albedo = _TextureAtlas(
            [item.albedo for item in materials], [item.size for item in materials], mi.Vector3f
        )
        self.height_gradient = _TextureAtlas(
            [item.height_gradient for item in materials],
            [item.bump_size for item in materials],
            mi.Vector2f,
        )
        finishes = [material.finish for material in materials]
        self.finish_parameters = _make_buffer(
            [(f.alpha, f.reflectance, f.refractive_index) for f in finishes]
        )
        self.metal_flags = _make_buffer([finish.category == "metal" for finish in finishes])
        self.glass_flags = _make_buffer([finish.category == "glass" for finish in finishes])

    def is_glass(self, material_index: JitArray, active: JitArray) -> JitArray:
        return dr.gather(mi.Float, self.glass_flags, material_index, active) > 0

    def get_specular_surface(
        self, material_index: JitArray, active: JitArray, normal: JitArray, ray_direction: JitArray
    ) -> SpecularSurface:
        alpha, reflectance, refractive_index = dr.gather(
            mi.Vector3f, self.finish_parameters, material_index, active
        )
        is_metal = dr.gather(mi.Float, self.metal_flags, material_index, active) > 0
        is_glass = self.is_glass(material_index, active)
        return SpecularSurface(
            normal, -ray_direction, alpha, reflectance, refractive_index, is_metal, is_glass
        )

    def pass_through_glass(
        self, origin: JitArray, ray_direction: JitArray, active: JitArray
    ) -> JitArray:
        """Return `origin`, moved along `ray_direction` past the glass surfaces directly ahead."""
        for _ in range(GLASS_LAYER_COUNT):
            hit, active, _, _, material_index = self.intersect(origin, ray_direction, active, False)
            active = active & self.is_glass(material_index, active)
            origin = dr.select(active, origin + ray_direction * (hit.t + 1e-4), origin)
        return origin

    def intersect(
        self, origin: JitArray, ray_direction: JitArray, active: JitArray, coherent: bool
    ) -> JitArray:
        """Return the intersection, its validity, offset position, normal and material index."""
        hit = self.scene.ray_intersect_preliminary(
            mi.Ray3f(origin, ray_direction), coherent=coherent, active=active
        )
        active = active & hit.is_valid()
        normal = dr.gather(mi.Vector3f, self.face_normals, hit.prim_index, active)
        normal = dr.mulsign(normal, -dr.dot(normal, ray_direction))
        material_index = dr.gather(mi.UInt32, self.material_indices, hit.prim_index, active)
        position = origin + ray_direction * hit.t + normal * RAY_EPSILON
        return hit, active, position, normal, material_index

    def evaluate_surface(
        self, hit: JitArray, face_normal: JitArray, material_index: JitArray, active: JitArray
    ) -> JitArray:
        """Return the textured albedo, and the interpolated normal with the bump map applied."""
        corners = dr.gather(mi.Vector3u, self.faces, hit.prim_index, active)
        points, normals, uvs = (
            [dr.gather(vector_type, buffer, corner, active) for corner in corners]
            for vector_type, buffer in (
                (mi.Vector3f, self.points),
                (mi.Vector3f, self.vertex_normals),
                (mi.Vector2f, self.uv),
            )
        )
        u, v = hit.prim_uv
        normal = dr.normalize(
            normals[0] * (1 - u - v) + normals[1] * u + normals[2] * v + face_normal * 1e-6
        )
        normal = dr.mulsign(normal, dr.dot(normal, face_normal))
        uv = uvs[0] * (1 - u - v) + uvs[1] * u + uvs[2] * v
        uv_edge1 = uvs[1] - uvs[0]
        uv_edge2 = uvs[2] - uvs[0]
        tangent = dr.mulsign(
            (points[1] - points[0]) * uv_edge2.y - (points[2] - points[0]) * uv_edge1.y,
            uv_edge1.x * uv_edge2.y - uv_edge1.y * uv_edge2.x,
        )
        bitangent = dr.normalize(dr.cross(normal, tangent) + 1e-15)
        gradient = self.height_gradient.sample(material_index, uv, active)
        normal = dr.normalize(
            normal - dr.cross(bitangent, normal) * gradient.x + bitangent * gradient.y
        )
        return self.albedo.sample(material_index, uv, active), normal


class _LightSources:
    def __init__(self, lighting: Lighting) -> None:
        rows = [source.to_array() for source in lighting.sources]
        rows += [rows[0] * np.r_[[1] * 12, 0, 0, 0, 1, 1]] * (MAX_SOURCES - len(rows))
        self.sources = [
            [_make_uniform(v) for v in np.split(row, [3, 6, 9, 12, 15, 16])] for row in rows
        ]
        self.sky_radiance = _make_uniform(lighting.sky_radiance)
        # A lighting has a sky or a map. The other is 0, so one kernel serves both.
        self.radiance_maps = {
            row_count: _make_buffer(
                np.zeros((row_count, 2 * row_count, 3)) if radiance_map is None else radiance_map
            )
            for row_count, radiance_map in (
                (IRRADIANCE_MAP_HEIGHT, lighting.irradiance_map),
                (PANORAMA_HEIGHT, lighting.reflection_map),
            )
        }

    def evaluate_sky(
        self, ray_direction: JitArray, escaped: JitArray, row_count: int = IRRADIANCE_MAP_HEIGHT
    ) -> JitArray:
        gradient = dr.select(escaped, dr.clip(0.7 + 1.5 * ray_direction.y, 0.25, 1), 0)
        polar = dr.safe_acos(ray_direction.y)
        yaw = dr.atan2(ray_direction.x, ray_direction.z) + 2 * dr.pi
        row, column = (mi.UInt32(angle * (row_count / dr.pi)) for angle in (polar, yaw))
        index = dr.minimum(row, row_count - 1) * (2 * row_count) + column % (2 * row_count)
        map_radiance = dr.gather(mi.Vector3f, self.radiance_maps[row_count], index, escaped)
        return self.sky_radiance * gradient + map_radiance

    def sample_direct_light(
        self,
        scene_buffers: _SceneBuffers,
        position: JitArray,
        normal: JitArray,
        random_sample: JitArray,
        active: JitArray,
        coherent: bool,
    ) -> JitArray:
        """Trace one shadow ray, to a source that is picked by its unshadowed contribution.

        Returns the irradiance ÷ π, the ray's direction, and the source's width in radians.
        """
        offsets = []
        contributions = []
        areas = []
        for centre, source_normal, edge_u, edge_v, intensity, beam_exponent, area in self.sources:
            source_point = (
                centre + edge_u * (random_sample.x - 0.5) + edge_v * (random_sample.y - 0.5)
            )
            offset = source_point - position
            squared_distance = dr.squared_norm(offset)
            to_light = offset * dr.rsqrt(squared_distance)
            beam = dr.power(dr.maximum(-dr.dot(to_light, source_normal), 1e-4), beam_exponent)
            # The area term bounds the estimate next to a source.
            cosine = dr.maximum(dr.dot(to_light, normal), 0)
            falloff = cosine / (squared_distance + 0.05 * area + 0.01)
            offsets.append(offset)
            areas.append(area)
            contributions.append(intensity * (beam * falloff * dr.inv_pi))
        total = sum(dr.sum(contribution) for contribution in contributions)
        offset = offsets[0]
        contribution = contributions[0]
        cumulative = dr.sum(contributions[0])
        area = areas[0]
        candidates = list(zip(offsets, contributions, areas, strict=True))
        for other_offset, other_contribution, other_area in candidates[1:]:
            is_selected = cumulative < random_sample.z * total
            area = dr.select(is_selected, other_area, area)
            offset = dr.select(is_selected, other_offset, offset)
            contribution = dr.select(is_selected, other_contribution, contribution)
            cumulative = cumulative + dr.sum(other_contribution)
        active = active & (dr.sum(contribution) > 0)
        ray = mi.Ray3f(position, dr.normalize(offset))
        ray.maxt = dr.norm(offset) * 0.999
        is_unoccluded = active & ~scene_buffers.scene.ray_test(ray, coherent, active)
        irradiance = dr.select(is_unoccluded, contribution * (total / dr.sum(contribution)), 0)
        return irradiance, ray.d, dr.sqrt(area) / dr.norm(offset)


def _trace_indirect(
    scene_buffers: _SceneBuffers,
    light_sets: list[_LightSources],
    sampler: Any,
    origin: JitArray,
    ray_direction: JitArray,
    active: JitArray,
    is_reflected: JitArray,
    textured: bool,
) -> list[JitArray]:
    """Return the radiance that reaches `origin` from `ray_direction`, under each lighting.

    With `textured`, the nearest surface has its texture, as a mirror would show it.
    """
    radiance = [mi.Vector3f(0) for _ in light_sets]
    throughput = mi.Vector3f(1)
    normal = None
    for bounce in range(BOUNCE_COUNT):
        if bounce:  # Russian roulette: later bounces are dim and smooth
            active = active & (sampler.next_1d() < 0.5)
            throughput = throughput * 2
            local = mi.warp.square_to_cosine_hemisphere(sampler.next_2d())
            ray_direction = mi.Frame3f(normal).to_world(local)
            is_reflected = mi.Bool(False)
        hit, is_hit, origin, normal, material_index = scene_buffers.intersect(
            origin, ray_direction, active, False
        )
        escaped = active & ~is_hit
        for index, light_set in enumerate(light_sets):
            diffuse_sky = light_set.evaluate_sky(ray_direction, escaped & ~is_reflected)
            reflected_sky = light_set.evaluate_sky(
                ray_direction, escaped & is_reflected, PANORAMA_HEIGHT
            )
            radiance[index] += throughput * diffuse_sky
            radiance[index] += throughput * reflected_sky
        active = is_hit
        if textured and not bounce:
            throughput = (
                throughput * scene_buffers.evaluate_surface(hit, normal, material_index, active)[0]
            )
        else:
            throughput = throughput * dr.gather(
                mi.Vector3f, scene_buffers.mean_albedo, material_index, active
            )
        random_sample = mi.Vector3f(*sampler.next_2d(), sampler.next_1d())
        for index, light_set in enumerate(light_sets):
            radiance[index] += (
                throughput
                * light_set.sample_direct_light(
                    scene_buffers, origin, normal, random_sample, active, False
                )[0]
            )
    return radiance


def trace_scene(
    scene: Scene, lightings: list[Lighting], width: int, height: int, seed: int, specular: bool
) -> TraceResult:
    """Trace `scene` under each of `lightings`. Without `specular`, finishes are ignored."""
    scene_buffers = _SceneBuffers(scene.parts)
    light_sets = [_LightSources(lighting) for lighting in lightings]
    paths_per_pixel = STRATUM_COUNT**2
    sampler = mi.load_dict({"type": "ldsampler", "sample_count": paths_per_pixel})
    sampler.set_samples_per_wavefront(paths_per_pixel)
    sampler.seed(dr.opaque(mi.UInt32, seed), width * height * paths_per_pixel)

    pixel = dr.arange(mi.UInt32, width * height * paths_per_pixel) // paths_per_pixel
    jitter = sampler.next_2d()
    axes = [_make_uniform(axis) for axis in scene.camera.compute_axes()]
    pixel_pitch = _make_uniform(2 * np.tan(np.radians(scene.camera.field_of_view / 2)) / height)
    x = (mi.Float(pixel % width) + jitter.x - width / 2) * pixel_pitch
    y = (height / 2 - mi.Float(pixel // width) - jitter.y) * pixel_pitch
    ray_direction = dr.normalize(axes[0] * x + axes[1] * y - axes[2])

    hit, is_hit, position, face_normal, material_index = scene_buffers.intersect(
        _make_uniform(scene.camera.position), ray_direction, mi.Bool(True), True
    )
    albedo, normal = scene_buffers.evaluate_surface(hit, face_normal, material_index, is_hit)
    camera_normal = mi.Vector3f(*(dr.dot(normal, axis) for axis in axes))
    depth = -hit.t * dr.dot(ray_direction, axes[2])

    # Direct light. `radiance` is the part that the albedo multiplies, `highlights` the rest.
    surface = (
        scene_buffers.get_specular_surface(material_index, is_hit, normal, ray_direction)
        if specular
        else None
    )
    radiance = []
    highlights = []
    random_sample = mi.Vector3f(*sampler.next_2d(), sampler.next_1d())
    for light_set in light_sets:
        irradiance, to_light, angular_size = light_set.sample_direct_light(
            scene_buffers, position, normal, random_sample, is_hit, True
        )
        # Widen each source by one stratum, to reduce the variance of its highlight.
        body, coat = surface.evaluate(to_light, angular_size / STRATUM_COUNT) if surface else (1, 0)
        radiance.append(albedo * irradiance * body)
        highlights.append(irradiance * coat)

    random_sample = sampler.next_2d()
    ray_direction = mi.Frame3f(normal).to_world(mi.warp.square_to_cosine_hemisphere(random_sample))
    body = 1
    coat = 0
    is_reflected = mi.Bool(False)
    if surface:
        ray_direction, body, coat, is_reflected = surface.sample(
            ray_direction, random_sample, sampler.next_1d()
        )
        is_refracted = is_hit & surface.is_glass & ~is_reflected
        position = dr.select(is_refracted, position - face_normal * (RAY_EPSILON + 1e-4), position)
        position = scene_buffers.pass_through_glass(position, ray_direction, is_refracted)
    indirect = _trace_indirect(
        scene_buffers, light_sets, sampler, position, ray_direction, is_hit, is_reflected, specular
    )
    for index, incoming in enumerate(indirect):
        radiance[index] += albedo * incoming * body
        highlights[index] += incoming * coat

    colours = radiance + highlights * specular
    channels = [*albedo, *camera_normal, depth, mi.Float(1), *(c for rgb in colours for c in rgb)]
    channels = [dr.select(is_hit & dr.isfinite(channel), channel, 0) for channel in channels]
    dr.eval(channels)
    sums = np.dstack(
        [
            dr.block_sum(channel, paths_per_pixel).numpy().reshape(height, width)
            for channel in channels
        ]
    )
    albedo_sum = sums[..., :3]
    normals = sums[..., 3:6]
    hit_counts = sums[..., 7].clip(1)
    colours = np.split(sums[..., 8:], len(colours), 2)
    return TraceResult(
        albedo_sum / hit_counts[..., None],
        normals / np.linalg.norm(normals, axis=2, keepdims=True).clip(1e-9),
        sums[..., 6] / hit_counts,
        sums[..., 7] / paths_per_pixel,
        [rgb / albedo_sum.clip(1e-6) for rgb in colours[: len(light_sets)]],
        [rgb / hit_counts[..., None] for rgb in colours[len(light_sets) :]],
    )
