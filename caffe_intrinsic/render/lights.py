"""Light sources and their colours."""

from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from ..materials.distributions import sample_log_uniform

# CIE 1931 chromaticities of standard illuminants.
ILLUMINANT_A = (0.44757, 0.40745)
ILLUMINANTS_F = ((0.37208, 0.37529), (0.31292, 0.32933), (0.38052, 0.37713))  # F2, F7, F11
_XYZ_TO_RGB = np.array(
    [[3.2406, -1.5372, -0.4986], [-0.9689, 1.8758, 0.0415], [0.0557, -0.2040, 1.0570]]
)
MAX_SOURCES = 3


def _convert_xy_to_rgb(x: float, y: float) -> np.ndarray:
    return _XYZ_TO_RGB @ [x / y, 1, (1 - x - y) / y]


def compute_daylight_colour(kelvin: float) -> np.ndarray:
    """Return CIE illuminant D in linear sRGB, for `kelvin` from 4,000 to 25,000."""
    warm_coefficients = [-4.6070, 2.9678, 0.09911, 0.244063]
    cold_coefficients = [-2.0064, 1.9018, 0.24748, 0.237040]
    x = float(np.polyval(warm_coefficients if kelvin <= 7000 else cold_coefficients, 1000 / kelvin))
    return _convert_xy_to_rgb(x, -3 * x**2 + 2.87 * x - 0.275)


def sample_lamp_colour(rng: Generator) -> np.ndarray:
    """Return illuminant A or F in linear sRGB, or occasionally a random colour."""
    selector = rng.random()
    if selector < 0.08:
        return np.exp(rng.normal(0, 0.5, 3))
    return _convert_xy_to_rgb(*(ILLUMINANT_A if selector < 0.5 else ILLUMINANTS_F[rng.integers(3)]))


def compute_direction(yaw: float, elevation: float) -> np.ndarray:
    """Return a unit vector with y up. Angles are in radians, and a `yaw` of 0 is +z."""
    horizontal_length = np.cos(elevation)
    return np.array(
        [horizontal_length * np.sin(yaw), np.sin(elevation), horizontal_length * np.cos(yaw)]
    )


@dataclass
class LightSource:
    """A rectangle whose intensity is proportional to cos(angle to `normal`) ** `beam_exponent`."""

    centre: np.ndarray
    normal: np.ndarray
    size: ArrayLike
    intensity: np.ndarray
    beam_exponent: float

    def to_array(self) -> np.ndarray:
        """Return 17 values: centre, normal, two edges, intensity, beam exponent and area."""
        tangent = np.cross(self.normal, [1e-3, 1, 0])
        tangent /= np.linalg.norm(tangent)
        width, height = np.broadcast_to(self.size, 2)
        edges = np.r_[tangent * width, np.cross(self.normal, tangent) * height]
        return np.r_[
            self.centre, self.normal, edges, self.intensity, self.beam_exponent, width * height
        ]


def sample_distant_source(
    rng: Generator, direction: np.ndarray, irradiance: np.ndarray, hard_shadow_probability: float
) -> LightSource:
    """Return a sun or softbox, 50 m from the origin along the unit vector `direction`."""
    angular_size = (
        sample_log_uniform(rng, 0.01, 0.08)
        if rng.random() < hard_shadow_probability
        else rng.uniform(0.1, 0.8)
    )
    return LightSource(direction * 50, -direction, 50 * angular_size, irradiance * 50**2, 0)


@dataclass
class Lighting:
    sources: list[LightSource]
    sky_radiance: np.ndarray = field(default_factory=lambda: np.zeros(3))
    background: np.ndarray = field(default_factory=lambda: np.zeros(3))  # 1 is white
    irradiance_map: np.ndarray | None = None  # equirectangular; replaces `sky_radiance`
    reflection_map: np.ndarray | None = None  # the same at a higher resolution

    def apply_white_balance(self, rng: Generator) -> "Lighting":
        """Desaturate the sources and the sky in place, by a random amount."""
        saturation = 0.0 if rng.random() < 0.25 else rng.uniform(0.25, 1)

        def desaturate(colour: np.ndarray) -> np.ndarray:
            return colour.mean() * (colour / (colour.mean() + 1e-12)) ** saturation

        for source in self.sources:
            source.intensity = desaturate(source.intensity)
        self.sky_radiance = desaturate(self.sky_radiance)
        return self


def sample_single_lamp(camera_axes: np.ndarray, rng: Generator) -> Lighting:
    """Return a dark room with a lamp to one side of the camera."""
    local_direction = compute_direction(rng.uniform(-1.3, 1.3), rng.uniform(-0.1, 0.8))
    lamp = sample_distant_source(rng, local_direction @ camera_axes, np.ones(3), 0.7)
    return Lighting([lamp], np.full(3, sample_log_uniform(rng, 0.002, 0.04)))


def sample_open_air_lighting(
    rng: Generator, mean_yaw: float, studio: bool, yaw_deviation: float = 1.5
) -> Lighting:
    """Return a key light, up to two fill lights, and a sky, which is dim in a `studio`.

    The key light's yaw is normally distributed about `mean_yaw`, in radians.
    """
    colour = (
        sample_lamp_colour(rng)
        if rng.random() < 0.35
        else compute_daylight_colour(rng.uniform(4000, 6800))
    )
    direction = compute_direction(
        rng.normal(mean_yaw, 0.8 if studio else yaw_deviation), rng.uniform(0.15, 1.2)
    )
    sources = [sample_distant_source(rng, direction, colour, 0.6)]
    for _ in range(rng.choice([0, 0, 1, 2])):
        direction = compute_direction(rng.normal(mean_yaw, 1.3), rng.uniform(0, 1.2))
        fill_colour = (
            colour if rng.random() < 0.5 else compute_daylight_colour(rng.uniform(4500, 10000))
        )
        sources.append(
            sample_distant_source(
                rng, direction, fill_colour * sample_log_uniform(rng, 0.05, 0.7), 0.3
            )
        )
    sky_colour = (
        colour
        if rng.random() < 0.4
        else compute_daylight_colour(sample_log_uniform(rng, 6000, 16000))
    )
    sky_radiance = sky_colour * (
        sample_log_uniform(rng, 0.001, 0.15) if studio else sample_log_uniform(rng, 0.025, 0.7)
    )
    return Lighting(
        sources, sky_radiance, np.zeros(3) if studio else sky_colour * rng.uniform(0.5, 1.5)
    )
