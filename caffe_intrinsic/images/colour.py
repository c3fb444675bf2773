"""Transfer functions, primaries and per-channel operations."""

from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np

from ..errors import IntrinsicError
from .row_blocks import iter_row_blocks

TransferFunction = str | float  # "srgb", "pq", "hlg", or the exponent that makes values linear
_D65 = (0.3127, 0.3290)
_ILLUMINANT_C = (0.310, 0.316)
SRGB_PRIMARIES = (0.64, 0.33, 0.30, 0.60, 0.15, 0.06, *_D65)  # x, y of R, G, B and white
XYZ_PRIMARIES = (1, 0, 0, 1, 0, 0, 1 / 3, 1 / 3)
ADOBE_RGB_PRIMARIES = (0.64, 0.33, 0.21, 0.71, 0.15, 0.06, *_D65)
ADOBE_RGB_GAMMA = 563 / 256
BT2020_PRIMARIES = (0.708, 0.292, 0.170, 0.797, 0.131, 0.046, *_D65)
DISPLAY_P3_PRIMARIES = (0.680, 0.320, 0.265, 0.690, 0.150, 0.060, *_D65)
# The code points of ITU-T H.273, which video, AVIF, HEIC and PNG share. 2 means unspecified.
_CICP_PRIMARIES: dict[int, Sequence[float]] = {
    **dict.fromkeys([0, 1, 2], SRGB_PRIMARIES),
    4: (0.67, 0.33, 0.21, 0.71, 0.14, 0.08, *_ILLUMINANT_C),
    5: (0.64, 0.33, 0.29, 0.60, 0.15, 0.06, *_D65),
    **dict.fromkeys([6, 7], (0.630, 0.340, 0.310, 0.595, 0.155, 0.070, *_D65)),
    8: (0.681, 0.319, 0.243, 0.692, 0.145, 0.049, *_ILLUMINANT_C),
    9: BT2020_PRIMARIES,
    10: XYZ_PRIMARIES,
    11: (0.680, 0.320, 0.265, 0.690, 0.150, 0.060, 0.314, 0.351),
    12: DISPLAY_P3_PRIMARIES,
    22: (0.630, 0.340, 0.295, 0.605, 0.155, 0.077, *_D65),
}
TRANSFER_FUNCTIONS: dict[int, TransferFunction] = {
    # Viewers display the television transfer functions as sRGB, or nearly so.
    **dict.fromkeys([0, 1, 2, 6, 7, 11, 12, 13, 14, 15], "srgb"),
    **{4: 2.2, 5: 2.8, 8: 1, 16: "pq", 18: "hlg"},
}
_BRADFORD = np.array(
    [[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]]
)
_CHANNEL_MEAN_MATRIX = np.full((1, 3), 1 / 3, np.float32)


def average_channels(image: np.ndarray) -> np.ndarray:
    """Compute the (H, W) mean of the channels of an (H, W, 3) image."""
    return cv2.transform(image, _CHANNEL_MEAN_MATRIX).reshape(image.shape[:2])


def compute_exposure_level(image: np.ndarray) -> float:
    """Compute the level that the U-Nets divide a linear `image` by. Black areas do not lower it."""
    return float((image.mean() / (np.sqrt(image).mean() + 1e-12)) ** 2)


def scale_channels(image: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Multiply each channel by its entry in `gains`, much faster than NumPy broadcasting."""
    return cv2.transform(image, np.diag(gains))


def adjust_saturation(image: np.ndarray, factor: float) -> np.ndarray:
    """Scale saturation by `factor`: 0 gives grey, and 1 leaves the image unchanged."""
    return cv2.transform(image, np.eye(3) * factor + (1 - factor) / 3)


def replicate_channels(plane: np.ndarray) -> np.ndarray:
    """Convert (H, W) to (H, W, 3), on which arithmetic is much faster than with a broadcast."""
    return cv2.cvtColor(plane, cv2.COLOR_GRAY2RGB)


def premultiply_alpha(image: np.ndarray, alpha: np.ndarray | None) -> np.ndarray:
    if alpha is None:
        return image
    return image * replicate_channels(alpha.astype(np.float32, copy=False))


def parse_png_gamma(gamma: float) -> TransferFunction:
    """Convert a gAMA value to a transfer function. By convention, 1/2.2 means sRGB."""
    return "srgb" if abs(gamma - 1 / 2.2) < 1e-3 else 1 / gamma


def parse_cicp(primaries: int, transfer: int) -> tuple[Sequence[float], TransferFunction]:
    """Convert the H.273 code points of an nclx or cICP tag to primaries and a transfer function."""
    if primaries not in _CICP_PRIMARIES:
        raise IntrinsicError(f"its colour tag names unknown primaries (CICP {primaries})")
    return _CICP_PRIMARIES[primaries], TRANSFER_FUNCTIONS.get(transfer, f"CICP transfer {transfer}")


def _linearise(values: np.ndarray, transfer_function: TransferFunction) -> np.ndarray:
    """Convert signal `values` in [0, 1] to linear intensity, with diffuse white at 1."""
    if transfer_function == "pq":  # white is 203 of 10,000 cd/m²
        root = values ** (32 / 2523)
        ratio = (root - 107 / 128).clip(0) / (2413 / 128 - 2392 / 128 * root)
        return ratio ** (8192 / 1305) / 0.0203
    if transfer_function == "hlg":  # white is at 75% of the signal
        upper = (np.exp((values - 0.55991073) / 0.17883277) + 0.28466892) / 12
        return np.where(values <= 0.5, values**2 / 3, upper) / 0.26496256
    if transfer_function == "srgb":
        return np.where(values <= 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)
    if isinstance(transfer_function, str):  # raised only here, so that `linear` can override it
        raise IntrinsicError(f"its colour tag names an unsupported encoding ({transfer_function})")
    return values if transfer_function == 1 else values**transfer_function


@cache
def _build_decoding_table(max_code: int, transfer_function: TransferFunction) -> np.ndarray:
    return _linearise(np.arange(max_code + 1) / max_code, transfer_function).astype(np.float32)


def decode_to_linear(
    pixels: np.ndarray, transfer_function: TransferFunction = "srgb"
) -> np.ndarray:
    """Convert uint8, uint16 or float `pixels` to linear float32."""
    if pixels.dtype.kind == "f":
        return _linearise(pixels.astype(np.float32, copy=False), transfer_function)
    return cv2.LUT(
        pixels, _build_decoding_table(np.iinfo(pixels.dtype).max, transfer_function)
    ).reshape(pixels.shape)


def decode_if_uint8(image: np.ndarray) -> np.ndarray:
    """Return linear float32 for an `image` that is either that, or 8-bit sRGB."""
    return decode_to_linear(image) if image.dtype == np.uint8 else image


@cache
def _build_sqrt_residual_table(transfer_function: TransferFunction) -> np.ndarray:
    """Tabulate signal - sqrt(linear / peak), indexed by that square root in 16 bits."""
    roots = np.linspace(0, 1, 65536)
    linear_values = _build_decoding_table(65535, transfer_function)
    return (np.interp(roots**2 * linear_values[-1], linear_values, roots) - roots).astype(
        np.float32
    )


def encode_from_linear(
    linear: np.ndarray, transfer_function: TransferFunction, dtype: type, scale: float = 1
) -> np.ndarray:
    """Encode `linear` / `scale` as clipped uint8 or uint16 codes; invert `decode_to_linear`.

    A square root and a lookup table of the residual are three times as fast as a power.
    """
    encoded: np.ndarray = np.empty(linear.shape, dtype)
    max_code, cv_depth = (255, cv2.CV_8U) if encoded.itemsize == 1 else (65535, cv2.CV_16U)
    peak = scale * float(_build_decoding_table(65535, transfer_function)[-1])
    for rows in iter_row_blocks(linear):
        values = linear[rows].astype(np.float32, copy=False).clip(0, peak)
        roots = np.sqrt(values, out=values).reshape(len(values), -1)
        indices = cv2.addWeighted(roots, 65535 / peak**0.5, roots, 0, 0, dtype=cv2.CV_16U)
        residual = cv2.LUT(indices, _build_sqrt_residual_table(transfer_function))
        cv2.addWeighted(
            roots,
            max_code / peak**0.5,
            residual,
            max_code,
            0,
            encoded[rows].reshape(roots.shape),
            cv_depth,
        )
    return encoded


def encode_srgb(linear: np.ndarray, dtype: type = np.uint8, scale: float = 1) -> np.ndarray:
    return encode_from_linear(linear, "srgb", dtype, scale)


@cache
def _build_srgb_encoding_table() -> np.ndarray:
    return encode_srgb(np.linspace(0, 1, 65536).reshape(256, 256)).ravel()


def encode_uint16_as_srgb(linear: np.ndarray, out: np.ndarray) -> None:
    """Write 8-bit sRGB to `out`, for `linear` values with white at 65,535."""
    cv2.LUT(linear, _build_srgb_encoding_table(), out)


def compute_adaptation_matrix(source_white: np.ndarray, target_white: np.ndarray) -> np.ndarray:
    """Compute the Bradford transform between two white points, which are given in XYZ."""
    gains = (_BRADFORD @ target_white) / (_BRADFORD @ source_white)
    return np.linalg.solve(_BRADFORD, _BRADFORD * gains[:, None])


def _compute_rgb_to_xyz_matrix(primaries: Sequence[float]) -> np.ndarray:
    """Compute the matrix from RGB to CIE XYZ, with Bradford adaptation of the white to D65."""
    if np.allclose(primaries, XYZ_PRIMARIES, atol=2e-3):  # this white point only marks XYZ data
        return np.eye(3)
    xy = np.reshape([*primaries, *_D65], (5, 2))
    xyz = np.c_[xy, 1 - xy.sum(1)].T
    matrix = xyz[:, :3] * np.linalg.solve(xyz[:, :3], xyz[:, 3])
    return compute_adaptation_matrix(xyz[:, 3], xyz[:, 4] / _D65[1]) @ matrix


def compute_primaries(primary_colours: np.ndarray) -> list[float]:
    """Compute the chromaticities of (3, 3) `primary_colours`: rows R, G and B in linear sRGB."""
    xyz = primary_colours @ _compute_rgb_to_xyz_matrix(SRGB_PRIMARIES).T
    return [*(xyz[:, :2] / xyz.sum(1, keepdims=True)).ravel(), *_D65]


def compute_conversion_matrix(source: Sequence[float], target: Sequence[float]) -> np.ndarray:
    """Compute the 3×3 matrix from linear RGB in `source` primaries to `target` primaries."""
    try:
        return np.linalg.solve(
            _compute_rgb_to_xyz_matrix(target), _compute_rgb_to_xyz_matrix(source)
        )
    except np.linalg.LinAlgError:
        raise IntrinsicError("the primaries in its colour tag are impossible") from None
