"""The local linear regression of a guided filter (He, Sun and Tang)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

LocalMean = Callable[[np.ndarray], np.ndarray]


class LocalFit(NamedTuple):
    """Around each pixel, target ≈ target_mean + slope × (guide - guide_mean)."""

    slope: np.ndarray
    guide_mean: np.ndarray
    target_mean: np.ndarray


def fit_local_regression(
    guide: np.ndarray,
    target: np.ndarray,
    compute_local_mean: LocalMean,
    epsilon: float,
    relative_epsilon: float = 0,
) -> LocalFit:
    """Regress `target` on `guide`, which has the same shape, in the window of each pixel.

    Parameters
    ----------
    compute_local_mean : function
        Averages an array over the window.
    epsilon : float
        Added to the variance of `guide`. The slope goes to 0 where that variance is far lower.
    relative_epsilon : float
        Added likewise, times the squared mean of `guide`.
    """
    guide_mean = compute_local_mean(guide)
    target_mean = compute_local_mean(target)
    squared_mean = guide_mean * guide_mean
    variance = abs(compute_local_mean(guide * guide) - squared_mean)
    if relative_epsilon:
        variance = variance + relative_epsilon * squared_mean
    covariance = compute_local_mean(guide * target) - guide_mean * target_mean
    return LocalFit(covariance / (variance + epsilon), guide_mean, target_mean)
