"""Lifts shadows toward the key light, without greying black things or amplifying colour noise."""

import cv2
import numpy as np

from ..images.colour import average_channels, replicate_channels
from ..images.resize import resize_image
from ..methods.method import fit_to_pixel_count
from .key_light import KeyLight, estimate_key_light
from .layers import Box, Layers, Radiance, apply_in_region, normalise_colours

FULL_TINT_DEFICIT = 0.3  # shading this far below the key light takes its colour fully
# Intensities of the image, as fractions of the key light:
BLACK_LEVEL = 0.005  # what is this dark gets half of the lift, in stops
KNOWN_MATERIAL_BLACK_LEVEL = 0.0007  # the same, for an albedo that is also seen in the key light
NOISE_LEVEL = 0.01  # a pixel this dark takes half of its colour from its neighbourhood
CELL_COUNT = 20_000
LIT_SAMPLE_COUNT = 64
SAME_ALBEDO_SIGMA = 0.25  # of the log albedo
KEY_COLOUR_WEIGHT = 0.1  # in samples; an albedo that is never well lit gets the key light's colour
KNOWN_MATERIAL_FRACTION = 0.1  # of the well-lit pixels


def _match_lit_materials(albedo: np.ndarray, key_light: KeyLight) -> tuple[np.ndarray, np.ndarray]:
    """Compare each cell of an (h, w, 3) `albedo` with the albedos that are well lit.

    Returns
    -------
    black_levels : (h, w) float32
        A model cannot tell black from deep shadow, but a shadow's albedo is common in light.
    light_tints : (h, w, 3) float32
        The shading's tint on the most similar ones. A model's errors depend on the albedo.
    """
    step = -(-len(key_light.lit_albedos) // LIT_SAMPLE_COUNT)
    cells, samples = (
        np.log(colours.reshape(-1, 3) + 0.003) / SAME_ALBEDO_SIGMA
        for colours in (albedo, key_light.lit_albedos[::step])
    )
    distances = np.square(cells).sum(1)[:, None] + np.square(samples).sum(1) - 2 * cells @ samples.T
    similarity = np.square(1 / (1 + np.square(distances / 4)))
    density = similarity.mean(1).reshape(albedo.shape[:2])
    is_known = cv2.blur((density / KNOWN_MATERIAL_FRACTION).clip(0, 1), (3, 3))
    black_levels = BLACK_LEVEL + is_known * (KNOWN_MATERIAL_BLACK_LEVEL - BLACK_LEVEL)
    prior = (KEY_COLOUR_WEIGHT * key_light.colour).astype(np.float32)
    light_tints = normalise_colours(similarity @ key_light.lit_tints[::step] + prior)
    return black_levels, light_tints.reshape(albedo.shape)


def soften_shadows(layers: Layers, weights: np.ndarray | None, amount: float) -> Layers:
    """Raise shading toward the key light, by a fraction `amount` of the difference in stops.

    `weights` is the (H, W) region, or None for the whole image.
    """
    key_light = estimate_key_light(layers)
    if not amount or not key_light.level:
        return layers
    size = layers.albedo.shape[:2]
    grid_size = fit_to_pixel_count(size[0], size[1], CELL_COUNT)
    cell_albedo, cell_shading = (
        cv2.medianBlur(resize_image(layer, *grid_size), 3) for layer in layers[:2]
    )
    cell_brightness = average_channels(cell_albedo * cell_shading) / key_light.level
    black_levels, light_tints = _match_lit_materials(cell_albedo, key_light)
    lit_shading = resize_image(light_tints * key_light.level, *size)
    confidence = cell_brightness**2 / (cell_brightness**2 + black_levels**2)
    local_tints = 1 + (normalise_colours(cell_albedo) - 1) * confidence[..., None]
    local_tints = resize_image(local_tints, *size)
    local_brightness = resize_image(cell_brightness / black_levels**2, *size)

    def edit(old: Radiance, box: Box) -> Radiance:
        level = (average_channels(old.shading) / key_light.level).clip(1e-4, 1)
        brightness = average_channels(old.image) / key_light.level
        # The neighbourhood's brightness alone would leave halos, and the pixel's alone speckle.
        signal = brightness * local_brightness[box]
        lift = amount * signal / (signal + 1)
        gain = cv2.exp(-lift * cv2.log(level))
        tint_weight = lift * ((1 - level) / FULL_TINT_DEFICIT).clip(0, 1)
        shading = old.shading * replicate_channels(gain * (1 - tint_weight))
        shading += lit_shading[box] * replicate_channels(gain * level * tint_weight)
        albedo = layers.albedo[box]
        noise_weight = (1 - 1 / gain) / (np.square(brightness / NOISE_LEVEL) + 1)
        denoised = local_tints[box] * replicate_channels(average_channels(albedo))
        image = (albedo + replicate_channels(noise_weight) * (denoised - albedo)) * shading
        return Radiance(image, shading, old.highlights)

    return apply_in_region(layers, weights, edit)
