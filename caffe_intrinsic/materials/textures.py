"""Procedural albedo textures and height maps.

A `Pattern` returns a (TEXTURE_SIZE, TEXTURE_SIZE, 3) linear albedo. Every function takes its
random numbers from `rng` only.
"""

import colorsys
import string
from collections.abc import Callable, Sequence

import cv2
import numpy as np
from numpy.random import Generator

from .distributions import sample_log_uniform

TEXTURE_SIZE = 256
MIN_ALBEDO = 0.012  # black velvet
MAX_ALBEDO = 0.92  # fresh white paint
_Y, _X = np.mgrid[:TEXTURE_SIZE, :TEXTURE_SIZE].astype(np.float32) / TEXTURE_SIZE
_FREQUENCY_Y = np.fft.fftfreq(TEXTURE_SIZE, 1 / TEXTURE_SIZE).astype(np.float32)[:, None]
_FREQUENCY_X = np.fft.rfftfreq(TEXTURE_SIZE, 1 / TEXTURE_SIZE).astype(np.float32)

Pattern = Callable[[Generator], np.ndarray]


def _convert_hsv_to_albedo(hue: float, saturation: float, value: float) -> np.ndarray:
    encoded = np.array(colorsys.hsv_to_rgb(hue % 1, saturation, value), np.float32)
    return np.clip(encoded**2.2, MIN_ALBEDO, MAX_ALBEDO)


def sample_desaturated_colour(
    rng: Generator,
    samplers: Sequence[Callable[[Generator], np.ndarray]],
    min_saturation: float,
    level_range: tuple[float, float],
) -> np.ndarray:
    """Return a colour from one of `samplers`, with a random saturation exponent and level."""
    colour = samplers[int(rng.integers(len(samplers)))](rng)
    chromaticity = (colour / colour.mean()) ** rng.uniform(min_saturation, 1)
    return chromaticity * sample_log_uniform(rng, *level_range)


def sample_pale_colour(rng: Generator) -> np.ndarray:
    hue = rng.normal(0.11, 0.04) if rng.random() < 0.6 else rng.random()
    return _convert_hsv_to_albedo(hue, 0.3 * rng.random() ** 2.5, rng.uniform(0.8, 0.96))


def sample_brown_colour(rng: Generator) -> np.ndarray:
    return _convert_hsv_to_albedo(
        rng.normal(0.075, 0.025), rng.uniform(0.2, 0.72), rng.uniform(0.2, 0.88)
    )


def sample_green_colour(rng: Generator) -> np.ndarray:
    return _convert_hsv_to_albedo(
        rng.normal(0.28, 0.07), rng.uniform(0.3, 0.75), rng.uniform(0.22, 0.62)
    )


def sample_colour(rng: Generator) -> np.ndarray:
    """Sample a (3,) linear albedo from a mixture that approximates real materials."""
    selector = rng.random()
    if selector < 0.2:
        return sample_pale_colour(rng)
    if selector < 0.4:
        return sample_brown_colour(rng)
    if selector < 0.52:
        return _convert_hsv_to_albedo(rng.random(), rng.uniform(0, 0.1), rng.uniform(0.25, 0.8))
    if selector < 0.64:
        return _convert_hsv_to_albedo(rng.random(), 0.5 * rng.random() ** 2, rng.uniform(0.13, 0.3))
    return _convert_hsv_to_albedo(rng.random(), rng.uniform(0.15, 0.85), rng.uniform(0.3, 0.92))


def sample_palette(rng: Generator, count: int | np.integer) -> np.ndarray:
    """Return (count, 3) related colours. Some palettes vary in lightness only, as shading does."""
    colours = np.array([sample_colour(rng) for _ in range(count)])
    selector = rng.random()
    if selector < 0.15:
        colours = colours[0] * np.exp(rng.normal(0, 0.6, (int(count), 1)))
    elif selector < 0.35:
        colours = colours[0] * (colours / colours[0]) ** rng.uniform(0.15, 0.6)
    elif selector < 0.6:
        colours[0] = sample_pale_colour(rng)
    return np.clip(colours, MIN_ALBEDO, MAX_ALBEDO).astype(np.float32)


def generate_noise(
    rng: Generator, cutoff_frequency: float, slope: float = 1.5, stretch: float = 1
) -> np.ndarray:
    """Return periodic (TEXTURE_SIZE, TEXTURE_SIZE) noise with unit variance.

    Parameters
    ----------
    cutoff_frequency : float
        In cycles per texture. The spectrum is flat below it.
    slope : float
        Above the cutoff, amplitude is proportional to frequency ** -slope.
    stretch : float
        Elongation of the features along x.
    """
    radius = np.hypot(_FREQUENCY_Y, _FREQUENCY_X * stretch) / np.float32(cutoff_frequency)
    amplitude = (1 + radius**2) ** (-slope / 2)
    amplitude[0, 0] = 0
    phases = rng.standard_normal((*amplitude.shape, 2), np.float32).view(np.complex64)[..., 0]
    field = np.fft.irfft2(amplitude * phases).astype(np.float32)
    return field / field.std()


def generate_smooth_noise(rng: Generator, cell_count: int, size: int) -> np.ndarray:
    """Upsample `cell_count`² Gaussian values to `size`². Faster than `generate_noise`."""
    coarse = rng.standard_normal((cell_count, cell_count), np.float32)
    return cv2.resize(coarse, (size, size), interpolation=cv2.INTER_CUBIC)


def blend_colours(first: np.ndarray, second: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Interpolate from `first` to `second` by the (H, W) `weight`, clamped to [0, 1]."""
    return first + (second - first) * np.clip(weight, 0, 1)[..., None]


def warp_texture(rng: Generator, texture: np.ndarray, displacement: float) -> np.ndarray:
    """Displace `texture` by smooth noise with a standard deviation of `displacement` pixels."""
    x, y = (
        TEXTURE_SIZE * axis + np.float32(displacement) * generate_noise(rng, 4, 3.5)
        for axis in (_X, _Y)
    )
    return cv2.remap(texture, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)


class Canvas:
    """An 8-bit, 2× supersampled image for OpenCV's drawing. `colours[0]` is the background."""

    def __init__(self, rng: Generator, colour_count: int | np.integer) -> None:
        self.rng = rng
        self.colours = (255 * np.sqrt(sample_palette(rng, colour_count))).tolist()
        self.pixels = np.empty((2 * TEXTURE_SIZE, 2 * TEXTURE_SIZE, 3), np.uint8)
        cv2.rectangle(
            self.pixels, (0, 0), (2 * TEXTURE_SIZE, 2 * TEXTURE_SIZE), self.colours[0], -1
        )

    def sample_foreground_colour(self) -> list[float]:
        return self.colours[self.rng.integers(1, len(self.colours))]

    def sample_position(self) -> np.ndarray:
        return self.rng.uniform(0, 2 * TEXTURE_SIZE, 2)

    def draw_polygon(
        self, centre: np.ndarray, radius: float, corner_count: int, is_star: bool
    ) -> None:
        angle = np.arange(corner_count) * 2 * np.pi / corner_count + self.rng.uniform(0, 7)
        vertex_radii = radius * (1 - 0.55 * is_star * (np.arange(corner_count) % 2))
        outline = (
            np.c_[np.cos(angle), np.sin(angle) * self.rng.uniform(0.5, 1)] * vertex_radii[:, None]
        )
        cv2.fillPoly(
            self.pixels,
            [(centre + outline).astype(np.int32)],
            self.sample_foreground_colour(),
            cv2.LINE_AA,
        )

    def draw_stroke(self, length: float, width: int) -> None:
        angle_offsets = self.rng.normal(0, self.rng.uniform(0, 0.15), 24).cumsum().cumsum() / 3
        angles = angle_offsets + self.rng.uniform(0, 7)
        path = (
            self.sample_position() + np.c_[np.cos(angles), np.sin(angles)].cumsum(0) * length / 24
        )
        cv2.polylines(
            self.pixels,
            [path.astype(np.int32)],
            False,
            self.sample_foreground_colour(),
            width,
            cv2.LINE_AA,
        )

    def draw_text(self, x: int, y: int, height: float) -> None:
        letters = string.ascii_uppercase if self.rng.random() < 0.5 else string.ascii_letters
        words = "".join(self.rng.choice(list(letters + " " * 5), self.rng.integers(4, 26)))
        font = int(self.rng.integers(8))
        weight = int(1 + height * self.rng.uniform(0, 0.14))
        cv2.putText(
            self.pixels,
            words,
            (x, y),
            font,
            height / 24,
            self.sample_foreground_colour(),
            weight,
            cv2.LINE_AA,
        )

    def to_albedo(self) -> np.ndarray:
        """Generate one of `patterns`, often with noise, clamped to [MIN_ALBEDO, MAX_ALBEDO]."""
        downsampled = cv2.resize(
            self.pixels, (TEXTURE_SIZE, TEXTURE_SIZE), interpolation=cv2.INTER_AREA
        )
        return (downsampled.astype(np.float32) / 255) ** 2


def generate_patches(rng: Generator) -> np.ndarray:
    colours = sample_palette(rng, rng.integers(2, 5))
    texture = colours[0]
    sharpness = sample_log_uniform(rng, 2, 80)
    for colour in colours[1:]:
        field = generate_noise(rng, sample_log_uniform(rng, 1, 8), rng.uniform(2.2, 5))
        if rng.random() < 0.25:
            field = 1.2 - 3 * np.abs(field)
        texture = blend_colours(texture, colour, (field - rng.uniform(0, 0.9)) * sharpness)
    return texture


def generate_shapes(rng: Generator) -> np.ndarray:
    canvas = Canvas(rng, rng.integers(2, 7))
    size = sample_log_uniform(rng, 8, 130)
    for _ in range(int(min(120, rng.uniform(1, 4) * (200 / size) ** 1.5))):
        corner_count = int(rng.choice([3, 4, 4, 10, 16, 24]))
        canvas.draw_polygon(
            canvas.sample_position(), size * rng.uniform(0.3, 1.5), corner_count, rng.random() < 0.3
        )
    return warp_texture(rng, canvas.to_albedo(), 6 * rng.random() ** 2)


def generate_strokes(rng: Generator) -> np.ndarray:
    canvas = Canvas(rng, rng.integers(2, 6))
    width = sample_log_uniform(rng, 1, 16)
    length = sample_log_uniform(rng, 30, 400)
    for _ in range(int(sample_log_uniform(rng, 10, 110) / width**0.5)):
        canvas.draw_stroke(length * rng.uniform(0.4, 1.4), round(width))
    for _ in range(rng.integers(4)):
        canvas.draw_polygon(canvas.sample_position(), rng.uniform(8, 60), 10, rng.random() < 0.5)
    return canvas.to_albedo()


def generate_text(rng: Generator) -> np.ndarray:
    canvas = Canvas(rng, rng.integers(2, 6))
    if rng.random() < 0.4:
        canvas.colours[0] = [235.0] * 3
        canvas.colours[1] = [float(rng.uniform(30, 90))] * 3
    for _ in range(rng.integers(4)):
        canvas.draw_polygon(
            canvas.sample_position(), rng.uniform(50, 220), int(rng.choice([4, 32])), False
        )
        canvas.colours.append(canvas.colours[0])
    y = 0.0
    size = sample_log_uniform(rng, 12, 50)
    while y < 2 * TEXTURE_SIZE:
        height = size * rng.uniform(0.6, 1.6)
        y += height * rng.uniform(1.3, 2.4)
        canvas.draw_text(int(rng.uniform(-20, 140)), int(y), height)
    return canvas.to_albedo()


def generate_wallpaper(rng: Generator) -> np.ndarray:
    repeat_count = int(rng.choice([2, 4]))
    motif = (generate_shapes if rng.random() < 0.6 else generate_strokes)(rng)[
        :: repeat_count // 2, :: repeat_count // 2
    ]
    motif = cv2.resize(motif, (TEXTURE_SIZE // repeat_count,) * 2, interpolation=cv2.INTER_AREA)
    return np.pad(motif, [(0, TEXTURE_SIZE - len(motif))] * 2 + [(0, 0)], "symmetric")


def generate_stripes(rng: Generator) -> np.ndarray:
    colours = sample_palette(rng, rng.integers(2, 5))
    edges = np.sort(rng.random(rng.integers(1, 6)))
    band = np.searchsorted(edges, _X[0] * rng.integers(1, 9) % 1)
    texture = np.tile(colours[band % len(colours)], (TEXTURE_SIZE, 1, 1))
    return (texture + texture.swapaxes(0, 1)) / 2 if rng.random() < 0.35 else texture


def generate_tiles(rng: Generator) -> np.ndarray:
    """Return tiles, bricks, planks or a chequerboard, with joints."""
    row_count = int(rng.choice([2, 4, 6, 8, 12]))
    column_count = max(1, row_count // int(rng.choice([1, 1, 2, 6])))
    y = _Y * row_count
    x = (_X * column_count + rng.choice([0, 0.5]) * np.floor(y)) % column_count
    base_colour, alternate_colour, joint_colour = sample_palette(rng, 3)
    tile_colours = base_colour * np.exp(
        rng.normal(0, rng.uniform(0.02, 0.35), (row_count, column_count, 1))
    )
    if rng.random() < 0.25:
        tile_colours[np.add.outer(np.arange(row_count), np.arange(column_count)) % 2 == 0] = (
            alternate_colour
        )
    texture = tile_colours.astype(np.float32)[y.astype(int), x.astype(int)]
    edge_distance = np.minimum(
        np.minimum(y % 1, -y % 1) / row_count, np.minimum(x % 1, -x % 1) / column_count
    )
    return blend_colours(
        texture, joint_colour, rng.uniform(0.5, 2.5) - edge_distance * TEXTURE_SIZE
    )


def generate_wood(rng: Generator) -> np.ndarray:
    grain = generate_noise(
        rng, sample_log_uniform(rng, 6, 40), rng.uniform(1, 2), sample_log_uniform(rng, 6, 30)
    )
    if rng.random() < 0.5:
        grain += np.sin(generate_noise(rng, 3, 4, 4) * rng.uniform(4, 14))
    if rng.random() < 0.5:
        plank_count = rng.integers(3, 12)
        grain += rng.normal(0, 1.3, plank_count).astype(np.float32)[(_Y * plank_count).astype(int)]
    darkening = np.array([1, 1.15, 1.3], np.float32) * sample_log_uniform(rng, 0.06, 0.3)
    return sample_brown_colour(rng) * np.exp(grain[..., None] * darkening)


def generate_mottling(rng: Generator) -> np.ndarray:
    """Return a texture like stone, skin, bark, fruit, rust or dirt."""
    base_colour = (sample_brown_colour, sample_green_colour, sample_colour, sample_colour)[
        rng.integers(4)
    ](rng)
    texture = np.log(base_colour)
    for strength in (sample_log_uniform(rng, 0.04, 0.4), sample_log_uniform(rng, 0.03, 0.3)):
        field = generate_noise(
            rng,
            sample_log_uniform(rng, 1, 30),
            rng.uniform(0.9, 2.5),
            sample_log_uniform(rng, 1, 3),
        )
        if rng.random() < 0.3:
            field = -2.5 * np.clip(3 * (field - rng.uniform(0.5, 1.8)), 0, 1)
        texture = texture + field[..., None] * (strength * rng.normal(1, 0.4, 3)).astype("f4")
    return np.exp(texture)


def generate_painting(rng: Generator) -> np.ndarray:
    """Return an image that depicts shading, all of which is albedo."""
    texture = blend_colours(
        sample_colour(rng), sample_colour(rng), _Y + 0.3 * generate_noise(rng, 2, 2)
    )
    for _ in range(rng.integers(2, 5)):
        field = generate_noise(rng, sample_log_uniform(rng, 1.5, 6), rng.uniform(2.2, 3.5))
        derivative = np.roll(field, 2, 0) - field
        foreground = sample_colour(rng) * np.exp(0.4 * derivative / derivative.std())[..., None]
        texture = blend_colours(
            texture, foreground, (field - rng.uniform(0, 1)) * sample_log_uniform(rng, 2, 30)
        )
    return texture


FABRIC_PATTERNS: tuple[Pattern, ...] = (
    generate_stripes,
    generate_wallpaper,
    generate_shapes,
    generate_mottling,
    generate_patches,
)
PRINT_PATTERNS: tuple[Pattern, ...] = (
    generate_text,
    generate_text,
    generate_painting,
    generate_painting,
    generate_painting,
    generate_shapes,
)
FLOOR_PATTERNS: tuple[Pattern, ...] = (
    generate_wood,
    generate_wood,
    generate_tiles,
    generate_tiles,
    generate_mottling,
)
WALL_PATTERNS: tuple[Pattern, ...] = (
    generate_tiles,
    generate_tiles,
    generate_wallpaper,
    generate_mottling,
    generate_mottling,
    generate_stripes,
    generate_strokes,
    generate_wood,
)
BASIC_PATTERNS: tuple[Pattern, ...] = (
    *(generate_patches, generate_shapes, generate_strokes, generate_text, generate_mottling) * 2,
    *(generate_wallpaper, generate_stripes, generate_tiles, generate_wood, generate_painting),
)


def generate_albedo(rng: Generator, patterns: tuple[Pattern, ...] = BASIC_PATTERNS) -> np.ndarray:
    """Generate one of `patterns`, often with noise, clamped to [MIN_ALBEDO, MAX_ALBEDO]."""
    texture = patterns[rng.integers(len(patterns))](rng)
    if rng.random() < 0.4:
        log_gain = generate_noise(rng, sample_log_uniform(rng, 3, 40), 1.2)
        log_gain = log_gain * sample_log_uniform(rng, 0.015, 0.12)
        texture = texture * np.exp(log_gain)[..., None]
    return np.clip(texture, MIN_ALBEDO, MAX_ALBEDO).astype(np.float32)


def generate_scribble_mask(rng: Generator) -> np.ndarray:
    """Return a square alpha mask in [0, 1] of scattered text, strokes and polygons."""
    canvas = Canvas(rng, 2)
    size = sample_log_uniform(rng, 10, 45)
    canvas.pixels[:] = 0
    canvas.colours[1] = [255.0] * 3
    for _ in range(int(sample_log_uniform(rng, 2, 20))):
        x, y = canvas.sample_position().astype(int).tolist()
        canvas.draw_text(x - TEXTURE_SIZE // 2, y, size * rng.uniform(0.5, 1.5))
    for _ in range(int(sample_log_uniform(rng, 3, 40))):
        canvas.draw_stroke(size * rng.uniform(1, 6), int(sample_log_uniform(rng, 1, 9)))
    for _ in range(rng.integers(8)):
        canvas.draw_polygon(
            canvas.sample_position(),
            sample_log_uniform(rng, 3, 25),
            int(rng.choice([4, 12])),
            False,
        )
    return warp_texture(rng, np.sqrt(canvas.to_albedo()[..., 0]), 3 * rng.random())


def generate_height_map(rng: Generator) -> np.ndarray:
    """Return a square height map with unit variance: grain, fur, wrinkles, scales or embossing."""
    selector = rng.integers(6)
    if selector == 0:
        height = generate_noise(rng, sample_log_uniform(rng, 4, 30), rng.uniform(2, 3.5))
    elif selector == 1:
        height = warp_texture(
            rng, generate_noise(rng, sample_log_uniform(rng, 15, 50), 3.5, rng.uniform(2, 7)), 7
        )
    elif selector == 2:
        wrinkles = generate_noise(
            rng, sample_log_uniform(rng, 3, 14), 4, sample_log_uniform(rng, 1, 5)
        )
        height = warp_texture(rng, np.abs(wrinkles) ** 0.8, 4) * rng.choice([-1, 1])
    elif selector == 3:
        seeds = (
            rng.random((TEXTURE_SIZE, TEXTURE_SIZE)) > sample_log_uniform(rng, 0.001, 0.02)
        ).astype(np.uint8)
        height = cv2.distanceTransform(seeds, cv2.DIST_L2, 5) ** 2 * -1
    else:
        height = generate_albedo(
            rng,
            (
                generate_strokes,
                generate_shapes,
                generate_tiles,
                generate_stripes,
                generate_wallpaper,
            ),
        ).mean(2)
    height = cv2.GaussianBlur(height.astype(np.float32), (0, 0), rng.uniform(0.6, 1.4))
    return (height - height.mean()) / (height.std() + 1e-6)
