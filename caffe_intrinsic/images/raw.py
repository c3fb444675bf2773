"""Camera RAW, through rawpy."""

import io
import struct
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ..errors import IntrinsicError
from . import dng, dng_opcodes
from .encoded_image import EncodedImage, check_size, wrap_array
from .metadata import read_tiff_metadata

MIN_SATURATION_FRACTION = 0.5  # of the white level; a lower stated limit is for another bit depth
MIN_DETECTED_FRACTION = 0.75  # the same for a limit that is detected in the samples


def _get_samples(raw: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return a writable (H, W, C) view of the samples, and the index of each one's colour."""
    samples = raw.raw_image_visible
    if samples.ndim == 2:
        return samples[..., None], raw.raw_colors_visible[..., None]
    samples = samples[..., : raw.num_colors]
    return samples, np.broadcast_to(np.arange(raw.num_colors, dtype=np.uint8), samples.shape)


def _get_black_level(raw: Any) -> int:
    return int(min(raw.black_level_per_channel[: raw.num_colors]))


def _find_saturation_level(raw: Any) -> int:
    """Find the raw value at which the sensor clips, which may be below the nominal white level.

    White balance would turn highlights that clip below the white level pink.
    """
    black = _get_black_level(raw)
    white = int(raw.white_level)
    stated = min((raw.camera_white_level_per_channel or [white])[:3])
    if black + MIN_SATURATION_FRACTION * (white - black) <= stated < white:
        return int(stated)
    multipliers = raw.camera_whitebalance[:3]
    if max(multipliers) < 1.1 * min(multipliers):
        return white
    # A block with the image's maximum in every colour is clipped.
    samples = _get_samples(raw)[0]
    maximum = int(samples.max())
    plateau = int(cv2.erode(samples.min(2), np.ones((3, 3), np.uint8)).max())
    is_clipped = plateau >= max(0.99 * maximum, black + MIN_DETECTED_FRACTION * (white - black))
    return min(plateau, white) if is_clipped else white


def _correct_lens_shading(raw: Any, opcodes: list[dng_opcodes.Opcode], saturation: int) -> None:
    samples, colours = _get_samples(raw)
    black = np.array(raw.black_level_per_channel, np.float32)[colours]
    planes = np.where(colours == 3, 1, colours)  # LibRaw's colour 3 is the second green
    corrected = (samples - black) * dng_opcodes.compute_gains(opcodes, planes) + black
    np.copyto(samples, np.rint(corrected).clip(0, saturation), "unsafe", samples < saturation)


def _crop_image(pixels: np.ndarray, sizes: Any, dng_fields: dng.Fields) -> np.ndarray:
    """Crop the unrotated `pixels` to the area that the camera shows."""
    if dng_fields:
        box = dng.get_default_crop(dng_fields, sizes.height, sizes.width)
    elif sizes.pixel_aspect == 1 and pixels.shape[:2] != (sizes.height, sizes.width):
        return pixels  # LibRaw has rotated a diagonal sensor, so the stated crop does not apply
    else:
        top = sizes.crop_top_margin - sizes.top_margin
        left = sizes.crop_left_margin - sizes.left_margin
        box = np.array([top, left, top + sizes.crop_height, left + sizes.crop_width])
    corners = box.reshape(2, 2) / (sizes.height, sizes.width)
    if not (np.all(corners[0] < corners[1]) and corners.min() >= 0 and corners.max() <= 1):
        return pixels  # no crop is stated
    # LibRaw stretches the image if its pixels are not square.
    (top, left), (bottom, right) = np.rint(corners * pixels.shape[:2]).astype(int)
    return pixels[top:bottom, left:right]


def _orient_image(pixels: np.ndarray, flip: int) -> np.ndarray:
    """Apply LibRaw's `flip` bits: 1 mirrors x, 2 mirrors y, and 4 then transposes."""
    pixels = pixels[:: -1 if flip & 2 else 1, :: -1 if flip & 1 else 1]
    return pixels.swapaxes(0, 1) if flip & 4 else pixels


def _develop_image(raw: Any, dng_fields: dng.Fields) -> np.ndarray:
    sizes = raw.sizes
    check_size(sizes.width, sizes.height)
    opcodes = list(dng_opcodes.read_opcodes(dng_fields))
    for opcode in opcodes:
        if opcode.name.startswith("FixBadPixels"):
            dng_opcodes.fix_bad_pixels(raw.raw_image, opcode)
    saturation = _find_saturation_level(raw)
    gain_opcodes = [opcode for opcode in opcodes if opcode.name in ("GainMap", "FixVignetteRadial")]
    if gain_opcodes:
        _correct_lens_shading(raw, gain_opcodes, saturation)
    # LibRaw applies `user_sat` after it subtracts the black level.
    user_saturation = saturation - _get_black_level(raw)
    pixels = raw.postprocess(
        gamma=(1, 1),
        output_bps=16,
        use_camera_wb=True,
        no_auto_bright=True,
        adjust_maximum_thr=0,
        user_flip=0,
        user_sat=user_saturation,
    )
    for opcode in opcodes:
        if opcode.name == "WarpRectilinear":
            pixels = dng_opcodes.warp_rectilinear(pixels, opcode)
    return _orient_image(_crop_image(pixels, sizes, dng_fields), sizes.flip)


def read_raw(path: Path) -> EncodedImage:
    """Develop to linear light with the camera's white balance and crop, and saturation at 1."""
    try:
        import rawpy
    except ImportError:
        raise IntrinsicError(
            "camera RAW needs an extra: in a clone of caffe-intrinsic, run pip install '.[raw]'"
        ) from None
    data = path.read_bytes()
    try:
        with rawpy.imread(io.BytesIO(data)) as raw:
            if (rewritten := dng.replace_white_xy(data)) is not data:
                raw.open_buffer(io.BytesIO(rewritten))
            pixels = _develop_image(raw, dng.read_raw_fields(data))
    except rawpy.LibRawError:
        raise IntrinsicError(
            "the camera RAW file is damaged, or LibRaw does not support its format"
        ) from None
    except IntrinsicError:
        raise
    except (ArithmeticError, LookupError, TypeError, ValueError, struct.error) as error:
        raise IntrinsicError(f"the camera RAW file has damaged metadata ({error})") from None
    encoded = wrap_array(pixels)
    encoded.transfer_function = 1
    encoded.metadata = read_tiff_metadata(io.BytesIO(data))
    return encoded
