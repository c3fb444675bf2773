"""One layered document that looks like the image in an editor, and reading it back.

Editors blend sRGB-encoded values, and Multiply cannot brighten. So the shading layer holds the
ratio of the encoded image to the encoded albedo, and a Colour Dodge layer holds the part above 1.
"""

import logging
import struct
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from psd_tools import PSDImage
from psd_tools.constants import BlendMode, ColorMode, Resource
from psd_tools.psd.image_resources import ImageResource

from ..errors import IntrinsicError, prefix_errors
from ..images.colour import decode_to_linear, encode_srgb
from ..images.encoded_image import check_size
from ..images.metadata import parse_exif_metadata
from ..images.read import LinearImage
from ..images.row_blocks import iter_row_blocks
from ..images.vips import fit_srgb_transfer_function, load_srgb_profile
from ..system.files import open_atomic_path
from .psd_support import check_layers_supported, get_layer_name

ALBEDO = "albedo"
SHADING = "shading"
SHADING_ABOVE_WHITE = "shading above white"
# The format's limits.
MAX_SIDE = 30_000
MAX_FILE_BYTES = 2**31
BLEND_MODES = {
    ALBEDO: BlendMode.NORMAL,
    SHADING: BlendMode.MULTIPLY,
    SHADING_ABOVE_WHITE: BlendMode.COLOR_DODGE,
}
ALPHA_GROUP = "transparency"
MATCH_TOLERANCE = 1e-3  # between two composites of encoded values in 0..1

logging.getLogger("psd_tools").setLevel(logging.ERROR)


def _encode_unclipped(linear: np.ndarray) -> np.ndarray:
    """Apply the sRGB transfer function, continued above white."""
    return np.where(linear <= 0.0031308, linear * 12.92, linear ** (1 / 2.4) * 1.055 - 0.055)


def _encode_layers(albedo: np.ndarray, image: np.ndarray, dtype: type) -> dict[str, np.ndarray]:
    """Return the codes of each layer. Each compensates for the rounding of the earlier ones."""
    max_code = np.iinfo(dtype).max
    encoded_albedo = encode_srgb(albedo, dtype).clip(1)
    multiply = np.empty_like(encoded_albedo)
    dodge = np.empty_like(encoded_albedo)
    for rows in iter_row_blocks(encoded_albedo):
        ratio = _encode_unclipped(image[rows]) * max_code / encoded_albedo[rows]
        dodge[rows] = np.ceil(max_code - max_code / ratio.clip(1) - 0.01).clip(0, max_code - 1)
        multiply[rows] = (ratio * (max_code - dodge[rows]) + 0.5).clip(0, max_code)
    return {
        ALBEDO: encoded_albedo,
        SHADING: multiply,
        **({SHADING_ABOVE_WHITE: dodge} if dodge.any() else {}),
    }


def write_psd(path: Path, albedo: np.ndarray, image: LinearImage) -> None:
    if path.suffix.lower() != ".psd":
        raise IntrinsicError(f"{path}: the name must end in .psd")
    dtype: Any = np.uint16 if image.high_bit_depth else np.uint8
    plane_count = 16  # four each for three layers and the flat image
    if (
        max(albedo.shape) > MAX_SIDE
        or albedo[..., 0].size * plane_count * dtype().itemsize > MAX_FILE_BYTES
    ):
        raise IntrinsicError(f"{path}: the image is too large for a PSD; save it as two layers")

    def append_alpha(pixels: np.ndarray) -> np.ndarray:
        if image.alpha is None:
            return pixels
        return np.dstack([pixels, (image.alpha * np.iinfo(dtype).max + 0.5).astype(dtype)])

    document = PSDImage.fromarray(append_alpha(encode_srgb(image.pixels, dtype)))
    parent: Any = document
    if image.alpha is not None:
        # Opaque layers in a masked group blend alike in all editors. Krita ignores clipping flags.
        parent = document.create_group(name=ALPHA_GROUP, blend_mode=BlendMode.NORMAL)
        parent.create_mask_from_array(image.alpha.astype(np.float32), top=0, left=0)
    for name, codes in _encode_layers(albedo, image.pixels, dtype).items():
        parent.create_pixel_layer_from_array(codes, name, blend_mode=BLEND_MODES[name])
    resources = {
        Resource.ICC_PROFILE: load_srgb_profile(),
        Resource.EXIF_DATA_1: image.metadata.exif(),
    }
    if image.metadata.dpi:
        dpi_x, dpi_y = (round(dpi * 65536) for dpi in image.metadata.dpi)
        resources[Resource.RESOLUTION_INFO] = struct.pack(">IHHIHH", dpi_x, 1, 1, dpi_y, 1, 1)
    for key, data in resources.items():
        document.image_resources[key] = ImageResource(key=key, data=data)
    with open_atomic_path(path) as temporary_path, temporary_path.open("wb") as file:
        document.low_level.write(file)  # `save` would slowly blend the image that it already has


def _composite_layers(
    document: PSDImage, is_included: Callable[[Any], bool]
) -> tuple[np.ndarray, np.ndarray]:
    """Composite the visible layers that `is_included` accepts. Returns encoded colour and alpha."""
    from psd_tools.composite import composite

    def filter_layer(layer: Any) -> bool:
        return bool(layer.is_visible() and (layer.is_group() or is_included(layer)))

    colour, _, alpha = composite(document, layer_filter=filter_layer)
    return colour, alpha


def _blend_unclipped(albedo: np.ndarray, shading_layers: Sequence[Any]) -> np.ndarray:
    """Composite only `shading_layers` over the encoded `albedo`, without clipping at white."""
    from psd_tools.composite import composite

    height, width = albedo.shape[:2]
    blended = albedo.copy()
    for layer in shading_layers:
        layer.clipping = False
        gain, _, opacity = composite(layer, viewport=(0, 0, width, height))
        if layer.blend_mode == BlendMode.COLOR_DODGE:
            gain = 1 / (1 - gain).clip(1 / 65535)
        blended *= 1 - opacity + gain * opacity
    return blended


def read_psd(path: Path) -> tuple[LinearImage, np.ndarray]:
    """Return the albedo, which is every layer under the shading layer, and the shading.

    Their product is what an editor shows, except that it is not clipped at white.
    """
    with prefix_errors(path), path.open("rb") as file:
        try:
            return _read_layers(PSDImage.open(file))
        except IntrinsicError:
            raise
        except ImportError:  # psd-tools draws vector strokes with an optional library
            raise IntrinsicError("it has a vector stroke with no pixels; rasterise it") from None
        except (AssertionError, EOFError, OSError, ValueError, struct.error):
            raise IntrinsicError("not a PSD file, or one that is damaged") from None


def _read_layers(document: PSDImage) -> tuple[LinearImage, np.ndarray]:
    check_size(*document.size)
    profile = document.image_resources.get_data(Resource.ICC_PROFILE)
    if (
        document.color_mode != ColorMode.RGB
        or document.depth > 16
        or (profile and fit_srgb_transfer_function(profile, 3) != "srgb")
    ):
        raise IntrinsicError("the document must stay sRGB, with 8 or 16 bits")
    check_layers_supported(document)
    layers = [layer for layer in document.descendants() if not layer.is_group()]
    shading_layers = [
        layer for layer in layers if get_layer_name(layer) in (SHADING, SHADING_ABOVE_WHITE)
    ]
    if not shading_layers or shading_layers[0] is layers[0]:
        raise IntrinsicError(f"it has no layer named '{SHADING}' above an albedo")
    albedo_layers = layers[: layers.index(shading_layers[0])]
    encoded_albedo, albedo_alpha = _composite_layers(document, albedo_layers.__contains__)
    encoded_albedo = encoded_albedo.clip(1e-4)  # painted black still has light on it
    if albedo_alpha.min() < 1 and list(document)[: 1 + len(shading_layers)] == [
        *albedo_layers,
        *shading_layers,
    ]:
        for layer in shading_layers:  # restores the flags of a version 0.4.0 file that Krita saved
            layer.clipping = True
    composite, alpha = _composite_layers(document, lambda _: True)
    # The editor's composite lacks the light above white and on black. It is recovered wherever
    # the shading layers alone explain that composite.
    if all(layer.blend_mode == BLEND_MODES[get_layer_name(layer)] for layer in shading_layers):
        unclipped = _blend_unclipped(encoded_albedo, shading_layers)
        matches = np.abs(unclipped.clip(0, 1) - composite).max(2, keepdims=True) < MATCH_TOLERANCE
        composite = np.where(matches | (alpha == 0), unclipped, composite)
    albedo = decode_to_linear(encoded_albedo)
    metadata = parse_exif_metadata(document.image_resources.get_data(Resource.EXIF_DATA_1))
    image = LinearImage(
        albedo,
        None if alpha.min() == 1 else alpha[..., 0],
        metadata=metadata,
        high_bit_depth=document.depth == 16,
    )
    return image, decode_to_linear(composite) / albedo
