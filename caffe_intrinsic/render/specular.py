"""GGX reflection from coats and metals, and refraction into glass, on Dr.Jit arrays.

Each method returns two weights for the incoming light: `body`, which the albedo multiplies
(diffuse reflection, a metal's reflection, transmission), and `coat`, which it does not.
"""

from dataclasses import dataclass
from typing import Any

import drjit as dr
import mitsuba as mi

JitArray = Any  # a Dr.Jit array with one lane for each path
REFLECTION_PROBABILITY = 0.375  # of a path at a coat or at glass: 6 of a pixel's 16
MIN_COSINE = 0.03  # a bumped normal can face away from the camera


def _compute_masking(cosine: JitArray, alpha: JitArray) -> JitArray:
    """Return Smith's G1 for GGX."""
    return 2 * cosine / (cosine + dr.sqrt(dr.lerp(cosine * cosine, 1, alpha * alpha)))


@dataclass
class SpecularSurface:
    """The first hit of each path. The scalar fields are those of `materials.Finish`."""

    normal: JitArray
    to_camera: JitArray
    alpha: JitArray
    reflectance: JitArray
    refractive_index: JitArray
    is_metal: JitArray
    is_glass: JitArray

    def _compute_view_cosine(self) -> JitArray:
        return dr.maximum(dr.dot(self.normal, self.to_camera), MIN_COSINE)

    def _compute_fresnel(self, cosine: JitArray) -> JitArray:
        """Return Schlick's approximation, lowered at grazing angles for a rough coat."""
        grazing = dr.minimum(25 * self.reflectance, 1) * (1 - dr.minimum(1.5 * self.alpha, 0.9))
        return dr.lerp(self.reflectance, grazing, (1 - dr.clip(cosine, 0, 1)) ** 5)

    def _compute_transmittance(self) -> JitArray:
        return 1 - self._compute_fresnel(self._compute_view_cosine())

    def evaluate(self, to_light: JitArray, blur_angle: JitArray) -> tuple[JitArray, JitArray]:
        """Return `body` and `coat` for irradiance ÷ π from a source of width `blur_angle`."""
        alpha_squared = dr.minimum(dr.square(self.alpha) + dr.square(blur_angle / 4), 1)
        halfway = dr.normalize(to_light + self.to_camera)
        denominator = dr.square(dr.dot(self.normal, halfway)) * (alpha_squared - 1) + 1
        view_cosine = self._compute_view_cosine()
        light_cosine = dr.maximum(dr.dot(self.normal, to_light), MIN_COSINE)
        masking = _compute_masking(view_cosine, self.alpha)
        shadowing = _compute_masking(light_cosine, self.alpha)
        lobe = alpha_squared / dr.square(denominator) * masking * shadowing
        lobe = lobe / (4 * view_cosine * light_cosine)
        diffuse = dr.select(self.is_glass, 0, self._compute_transmittance())
        coat = lobe * self._compute_fresnel(dr.dot(halfway, self.to_camera))
        return dr.select(self.is_metal, lobe, diffuse), coat

    def sample(
        self, diffuse_direction: JitArray, direction_sample: JitArray, lobe_sample: JitArray
    ) -> tuple[JitArray, JitArray, JitArray, JitArray]:
        """Return the next ray's direction, `body`, `coat`, and whether it is a GGX reflection."""
        probability = dr.select(self.reflectance > 0, REFLECTION_PROBABILITY, 0)
        probability = dr.select(self.is_metal, 1, probability)
        is_reflected = lobe_sample < probability

        # Visible normals are a spherical cap, in the space where the roughness is 1.
        frame = mi.Frame3f(self.normal)
        view = frame.to_local(self.to_camera)
        view.z = self._compute_view_cosine()
        stretch = mi.Vector3f(self.alpha, self.alpha, 1)
        stretched_view = dr.normalize(view * stretch)
        z = (1 - direction_sample.y) * (1 + stretched_view.z) - stretched_view.z
        sine, cosine = dr.sincos(2 * dr.pi * direction_sample.x)
        radius = dr.safe_sqrt(1 - z * z)
        cap = mi.Vector3f(radius * cosine, radius * sine, z)
        facet = frame.to_world(dr.normalize((cap + stretched_view) * stretch))
        facet_cosine = dr.dot(facet, self.to_camera)
        reflected = 2 * facet_cosine * facet - self.to_camera
        shadowing = _compute_masking(dr.maximum(dr.dot(reflected, self.normal), 0), self.alpha)

        ratio = 1 / self.refractive_index
        inner_cosine = dr.safe_sqrt(1 - dr.square(ratio) * (1 - dr.square(view.z)))
        refracted = self.normal * (ratio * view.z - inner_cosine) - self.to_camera * ratio
        direction = dr.select(self.is_glass, dr.normalize(refracted), diffuse_direction)
        direction = dr.select(is_reflected, reflected, direction)

        body = dr.select(is_reflected, 0, self._compute_transmittance() / (1 - probability))
        body = dr.select(self.is_metal, shadowing, body)
        coat = shadowing * self._compute_fresnel(facet_cosine) / probability
        return direction, body, dr.select(is_reflected, coat, 0), is_reflected
