"""The mean of a metric over subjects, with a bootstrap confidence interval."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

CONFIDENCE = 0.95
RESAMPLE_COUNT = 2000


class MeanEstimate(NamedTuple):
    """The interval is `mean` ± `margin`. `margin` is NaN for fewer than two subjects."""

    mean: float
    margin: float

    @property
    def excludes_zero(self) -> bool:
        return abs(self.mean) > self.margin


def estimate_mean(values: np.ndarray) -> MeanEstimate:
    """Estimate the mean of `values`, one for each subject. NaN values are left out.

    The interval is a symmetric bootstrap one, with a fixed seed. That is too narrow for the ten or
    so subjects of a set like MIT, so it is widened as Student's t widens a normal interval.
    """
    values = values[np.isfinite(values)]
    count = len(values)
    if count < 2:
        return MeanEstimate(float(values[0]) if count else math.nan, math.nan)
    mean = values.mean()
    resampled_means = np.random.default_rng(0).choice(values, (RESAMPLE_COUNT, count)).mean(1)
    margin = np.quantile(np.abs(resampled_means - mean), CONFIDENCE)
    upper_quantile = (1 + CONFIDENCE) / 2
    student_factor = special.stdtrit(count - 1, upper_quantile) / special.ndtri(upper_quantile)
    bessel_factor = math.sqrt(count / (count - 1))
    return MeanEstimate(float(mean), float(margin * student_factor * bessel_factor))
