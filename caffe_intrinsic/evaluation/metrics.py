"""The evaluation metrics. docs/evaluation.md defines each."""

from collections.abc import Sequence

import cv2
import numpy as np

from ..datasets.benchmarks import View
from ..datasets.benchmarks.iiw import Judgement
from ..images.colour import average_channels, replicate_channels

LMSE_WINDOW_SIZE = 20
# Offsets before a logarithm, as fractions of the mean, so that noise in dark pixels has no weight.
LOG_OFFSET = 0.01
PHOTO_LOG_OFFSET = 0.02
EQUAL_ALBEDO_RATIO = 1.1  # the ratio up to which Bell et al. treat two albedos as equal
MIN_SPECULAR_FRACTION = 0.05  # of the image's L2 norm; an object with less counts as matte
CONTRAST_SIGMA = 2  # of the Gaussian blur before the contrast slope, in pixels


def _sum_windows(plane: np.ndarray) -> np.ndarray:
    """Return the sum of each LMSE window. Adjacent windows overlap by half."""
    integral = cv2.integral(plane, sdepth=cv2.CV_64F)[
        :: LMSE_WINDOW_SIZE // 2, :: LMSE_WINDOW_SIZE // 2
    ]
    return integral[2:, 2:] - integral[:-2, 2:] - integral[2:, :-2] + integral[:-2, :-2]


def compute_local_error(truth: np.ndarray, estimate: np.ndarray, mask: np.ndarray) -> float:
    """Compute Grosse et al.'s LMSE of one H×W layer, with a least-squares scale per window."""
    truth = truth * mask
    estimate = estimate * mask
    truth_energy, cross_term, estimate_energy = (
        _sum_windows(a * b) for a, b in ((truth, truth), (truth, estimate), (estimate, estimate))
    )
    explained = np.divide(
        cross_term * cross_term,
        estimate_energy,
        out=np.zeros_like(estimate_energy),
        where=estimate_energy > 1e-12 * estimate_energy.max(initial=0),
    )
    return (
        float((truth_energy - explained).sum() / truth_energy.sum())
        if truth_energy.any()
        else np.nan
    )


def compute_lmse(view: View, albedo: np.ndarray, shading: np.ndarray) -> float:
    pairs = ((view.albedo, albedo), (view.shading, shading))
    return (
        sum(
            compute_local_error(average_channels(truth), average_channels(estimate), view.valid)
            for truth, estimate in pairs
        )
        / 2
    )


def _sum_squares(values: np.ndarray, valid: np.ndarray | None = None) -> float:
    return cv2.norm(values, cv2.NORM_L2SQR, None if valid is None else valid.view(np.uint8))


def _compute_variance(values: np.ndarray) -> float:
    """Return the variance over pixels, averaged over channels."""
    return float(np.mean(cv2.meanStdDev(values)[1] ** 2))


def _compute_sqrt_ratio(numerator: float, denominator: float) -> float:
    return float(np.sqrt(max(numerator, 0) / denominator)) if denominator > 1e-8 else np.nan


def compute_squared_errors(
    truth: np.ndarray, estimate: np.ndarray, valid: np.ndarray | None = None
) -> tuple[float, float]:
    """Return the MSE and the scale-invariant MSE of H×W×3 arrays, over the H×W mask `valid`."""
    value_count = truth.size if valid is None else 3 * int(np.count_nonzero(valid))
    truth_energy, estimate_energy, error = (
        _sum_squares(values, valid) for values in (truth, estimate, truth - estimate)
    )
    cross_term = (truth_energy + estimate_energy - error) / 2
    return error / value_count, max(
        truth_energy - (cross_term * cross_term / estimate_energy if estimate_energy else 0), 0
    ) / value_count


def compute_specular_residual(
    image: np.ndarray, truth: np.ndarray, estimate: np.ndarray | None, mask: np.ndarray | None
) -> float:
    """Return ‖truth − estimate‖ / ‖truth‖ of the highlights; NaN for a matte object."""
    specular_energy = _sum_squares(truth, mask)
    if specular_energy < MIN_SPECULAR_FRACTION**2 * _sum_squares(image, mask):
        return np.nan
    return _compute_sqrt_ratio(
        specular_energy if estimate is None else _sum_squares(truth - estimate, mask),
        specular_energy,
    )


def sample_point_pairs(albedo: np.ndarray, judgements: Sequence[Judgement]) -> np.ndarray:
    """Return the positive grey albedo at points 1 and 2 of N judgements, with shape (2, N)."""
    points = np.array([judgement.points for judgement in judgements])
    size = np.array(albedo.shape[1::-1])
    x, y = np.minimum((points * size).astype(int), size - 1).T
    return albedo[y, x].mean(2, dtype=float).clip(1e-10)


def compute_whdr(albedo: np.ndarray, judgements: Sequence[Judgement]) -> float:
    """Compute Bell et al.'s weighted human disagreement rate, in 0..1; NaN without judgements."""
    if not judgements:
        return np.nan
    _, darker, weights = zip(*judgements, strict=True)
    first, second = sample_point_pairs(albedo, judgements)
    predicted = np.select(
        [second / first > EQUAL_ALBEDO_RATIO, first / second > EQUAL_ALBEDO_RATIO], ["1", "2"], "E"
    )
    return float(np.average(predicted != np.array(darker), weights=weights))


def compute_blurred_log(image: np.ndarray, sigma: float) -> np.ndarray:
    """Return the log of the mean-normalised `image`, after a Gaussian blur of `sigma` pixels."""
    blurred = cv2.GaussianBlur(image, (0, 0), sigma)
    blurred /= np.float32(np.mean(cv2.mean(image)[:3]) + 1e-20)
    blurred += PHOTO_LOG_OFFSET
    return np.log(blurred, out=blurred)


def _compute_log_intensity(albedo: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Return the log of the blurred, mean-normalised grey albedo at the `valid` pixels.

    The blur is a normalised convolution, so that pixels outside `valid` have no influence.
    """
    intensity = np.where(valid, average_channels(albedo), 0)
    weights = cv2.GaussianBlur(valid.astype(np.float32), (0, 0), CONTRAST_SIGMA)[valid]
    blurred = cv2.GaussianBlur(intensity, (0, 0), CONTRAST_SIGMA)[valid] / weights
    mean = intensity[valid].mean(dtype=float)
    return np.log(blurred / (mean + 1e-20) + PHOTO_LOG_OFFSET)


def compute_contrast_slope(truth: np.ndarray, estimate: np.ndarray, valid: np.ndarray) -> float:
    """Compute the least-squares slope of the estimated on the true log albedo.

    Parameters
    ----------
    truth, estimate : (H, W, 3) float32
        Linear albedos, each at any scale.
    valid : (H, W) bool
        The pixels to score. At least one is True.

    Returns
    -------
    float
        1 if the contrast is preserved, 0 if `estimate` is constant, NaN if `truth` is constant.
    """
    true_log = _compute_log_intensity(truth, valid)
    estimated_log = _compute_log_intensity(estimate, valid)
    true_log -= true_log.mean()
    variance = np.mean(true_log**2)
    covariance = np.mean(true_log * estimated_log)
    return float(covariance / variance) if variance > 1e-8 else np.nan


def compute_masked_log(albedo: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Return the log of the N `valid` pixels, with shape (N, 1, 3)."""
    pixels = albedo.reshape(-1, 1, 3).compress(valid.ravel(), axis=0)
    return np.log(pixels + (LOG_OFFSET * pixels.mean() + 1e-20))


class ShadowPair:
    """Log-domain statistics of one view with and without a cast shadow: images or albedos."""

    def __init__(self, shaded: np.ndarray, lit: np.ndarray) -> None:
        difference = compute_blurred_log(shaded, 1.5) - compute_blurred_log(lit, 1.5)
        self.shadow_variance = _compute_variance(difference)
        self.tint_variance = _compute_variance(
            difference - replicate_channels(average_channels(difference))
        )
        self.texture = compute_blurred_log(lit, 1) - compute_blurred_log(lit, 8)

    def relative_to(self, inputs: "ShadowPair") -> tuple[float, float, float]:
        """Return `shadow_left`, `tint_left` and `texture_kept`, given the input images' pair."""
        cross_term = float(np.vdot(self.texture, inputs.texture))
        input_energy = _sum_squares(inputs.texture)
        return (
            _compute_sqrt_ratio(self.shadow_variance, inputs.shadow_variance),
            _compute_sqrt_ratio(self.tint_variance, inputs.tint_variance),
            cross_term / input_energy if input_energy > 1e-8 * self.texture.size else np.nan,
        )


class AlbedoVariance:
    """The deviation of log albedo across lightings, relative to its deviation across pixels.

    Accumulates one lighting at a time by Welford's algorithm, after removing its overall scale.
    """

    def __init__(self) -> None:
        self.lighting_count = 0
        self.squared_deviation_sum = 0.0
        self.mean = np.zeros(1, np.float32)

    def add(self, log_albedo: np.ndarray) -> None:
        deviation = log_albedo - log_albedo.mean() - self.mean
        self.lighting_count += 1
        self.mean = self.mean + deviation / self.lighting_count
        self.squared_deviation_sum += (
            _sum_squares(deviation) / deviation.size * (1 - 1 / self.lighting_count)
        )

    def compute_ratio(self) -> float:
        if self.lighting_count < 2:
            return np.nan
        return _compute_sqrt_ratio(
            self.squared_deviation_sum / self.lighting_count, _compute_variance(self.mean)
        )
