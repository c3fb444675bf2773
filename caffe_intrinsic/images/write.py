"""Writes linear pixels in the encoding that suits each format."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from ..errors import IntrinsicError
from ..system.cpus import count_usable_cpus
from ..system.files import open_atomic_path
from .colour import SRGB_PRIMARIES, TransferFunction, encode_from_linear, premultiply_alpha
from .encoded_image import SCALE_KEY, SOFTWARE_NAME
from .gamut import SourceGamut
from .icc import build_icc_profile
from .metadata import NO_METADATA, ImageMetadata
from .pillow import write_pillow
from .png import write_png
from .row_blocks import iter_row_blocks
from .tiff import write_tiff
from .vips import load_srgb_profile

FLOAT_SUFFIXES = (".exr", ".tif", ".tiff", ".npy")
DISPLAY_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp")
# With a larger scale, one 16-bit code of a PNG layer exceeds one 8-bit level of the image.
MAX_PNG_SCALE = 256


def check_shading_range(path: Path, albedo: np.ndarray, shading: np.ndarray) -> None:
    """Raise if the format of `path` lacks the dynamic range for `shading`."""
    if path.suffix.lower() != ".png" or shading.max() <= MAX_PNG_SCALE:
        return
    # An image that is above white throughout is viewed at a lower exposure.
    white = max(1, np.median(albedo[::4, ::4] * shading[::4, ::4]))
    if shading.max() > MAX_PNG_SCALE * white:
        raise IntrinsicError(
            f"{path}: the shading reaches {shading.max():.0f}, which exceeds the dynamic range "
            "of a PNG; use EXR, TIFF or NPY"
        )


def _append_alpha(pixels: np.ndarray, alpha: np.ndarray | None) -> np.ndarray:
    if alpha is None:
        return pixels
    if pixels.dtype.kind == "u":
        alpha = alpha * np.iinfo(pixels.dtype).max + 0.5
    return np.dstack([pixels, alpha.astype(pixels.dtype)])


def _encode_row_blocks(
    pixels: np.ndarray,
    alpha: np.ndarray | None,
    transfer_function: TransferFunction,
    dtype: type,
    scale: float,
) -> Iterator[np.ndarray]:
    for rows in iter_row_blocks(pixels):
        codes = encode_from_linear(pixels[rows], transfer_function, dtype, scale)
        yield codes if alpha is None else _append_alpha(codes, alpha[rows])


def _write_npy(path: Path, pixels: np.ndarray) -> None:
    with path.open("wb") as file:
        # Given the file itself, NumPy writes to its descriptor and drops a short write's errno.
        np.save(SimpleNamespace(write=file.write), pixels)


def _write_float_image(
    path: Path,
    pixels: np.ndarray,
    alpha: np.ndarray | None,
    metadata: ImageMetadata,
    gamut: SourceGamut | None,
) -> None:
    suffix = path.suffix.lower()
    if gamut and suffix != ".npy":  # NPY cannot name other primaries
        pixels = gamut.convert_from_srgb(pixels)
    if suffix == ".npy":
        _write_npy(path, _append_alpha(pixels, alpha))
    elif suffix == ".exr":
        from .exr import write_exr

        primaries = gamut.primaries if gamut else SRGB_PRIMARIES
        write_exr(path, _append_alpha(premultiply_alpha(pixels, alpha), alpha), metadata, primaries)
    else:
        profile = build_icc_profile(gamut.primaries, 1) if gamut else None
        write_tiff(path, _append_alpha(pixels, alpha), metadata, profile)


def _write_pixels(
    path: Path,
    pixels: np.ndarray,
    alpha: np.ndarray | None,
    metadata: ImageMetadata,
    high_bit_depth: bool,
    is_layer: bool,
    gamut: SourceGamut | None = None,
) -> None:
    suffix = path.suffix.lower()
    if suffix in FLOAT_SUFFIXES:
        _write_float_image(path, pixels, alpha, metadata, gamut)
        return
    transfer_function: TransferFunction = "srgb"
    profile = load_srgb_profile() if pixels.ndim == 3 else None
    if gamut and gamut.transfer_function:
        pixels = gamut.convert_from_srgb(pixels)
        transfer_function = gamut.transfer_function
        profile = gamut.profile or build_icc_profile(gamut.primaries, transfer_function)
    if suffix == ".png":
        scale = max(1.0, float(pixels.max())) if is_layer else 1
        encoded = _encode_row_blocks(
            pixels, alpha, transfer_function, np.uint16 if high_bit_depth else np.uint8, scale
        )
        texts = {SCALE_KEY: repr(scale)} if is_layer else {SOFTWARE_NAME: "picture"}
        write_png(path, len(pixels), encoded, profile, metadata, texts)
    elif suffix == ".webp":
        codes = _append_alpha(encode_from_linear(pixels, transfer_function, np.uint8), alpha)
        write_pillow(path, "WEBP", codes, profile, metadata)
    else:
        codes = encode_from_linear(premultiply_alpha(pixels, alpha), transfer_function, np.uint8)
        write_pillow(path, "JPEG", codes, profile, metadata)


def write_jpeg_codes(path: Path, codes: np.ndarray, metadata: ImageMetadata) -> None:
    """Write (H, W, 3) uint8 sRGB `codes` as a JPEG."""
    with open_atomic_path(path) as temporary_path:
        write_pillow(temporary_path, "JPEG", codes, load_srgb_profile(), metadata)


def _require_suffix(path: Path, suffixes: tuple[str, ...]) -> None:
    if path.suffix.lower() not in suffixes:
        raise IntrinsicError(f"{path}: the name must end in one of {' '.join(suffixes)}")


def write_layers(
    layers: Mapping[Path, np.ndarray],
    alpha: np.ndarray | None = None,
    metadata: ImageMetadata = NO_METADATA,
) -> None:
    """Write each of `layers` to its path, unclipped and atomically: all files or none.

    A PNG is 16-bit sRGB. Values above 1 are divided by a scale, which a text chunk records.
    """
    for path in layers:
        _require_suffix(path, (".png", *FLOAT_SUFFIXES))
    write_layer = partial(
        _write_pixels, alpha=alpha, metadata=metadata, high_bit_depth=True, is_layer=True
    )
    with ExitStack() as stack, ThreadPoolExecutor() as pool:
        paths = [stack.enter_context(open_atomic_path(path)) for path in layers]
        map_layers = pool.map if count_usable_cpus() > 1 else map
        list(map_layers(write_layer, paths, layers.values()))


def write_image(
    path: Path,
    pixels: np.ndarray,
    alpha: np.ndarray | None = None,
    *,
    metadata: ImageMetadata = NO_METADATA,
    high_bit_depth: bool = False,
    gamut: SourceGamut | None = None,
) -> None:
    """Write a display image: sRGB, clipped at 1, unless the format stores floats.

    Integer output has 8 bits, or 16 for a PNG with `high_bit_depth`.
    With `gamut`, the image is written in that colour space instead of sRGB.
    """
    _require_suffix(path, DISPLAY_SUFFIXES + FLOAT_SUFFIXES)
    with open_atomic_path(path) as temporary_path:
        _write_pixels(
            temporary_path, pixels, alpha, metadata, high_bit_depth, is_layer=False, gamut=gamut
        )
