"""Caffe's weight fillers."""

import math

import numpy as np

from ..errors import IntrinsicError
from ..formats.schema import Message, get_enum_name
from .nodes import Shape


def make_bilinear_kernel(size: int) -> np.ndarray:
    factor = math.ceil(size / 2)
    centre = (2 * factor - 1 - factor % 2) / (2 * factor)  # Caffe 1.0's rule, odd factors included
    taps = 1 - np.abs(np.arange(size) / factor - centre)
    return np.outer(taps, taps)


def _compute_fan(shape: Shape, filler: Message) -> float:
    fan_in, fan_out = (math.prod(shape) / length for length in (*shape, 1, 1)[:2])
    fans = {"FAN_IN": fan_in, "FAN_OUT": fan_out, "AVERAGE": (fan_in + fan_out) / 2}
    return fans[get_enum_name(filler, "variance_norm")]


def run_filler(shape: Shape, filler: Message, rng: np.random.Generator) -> np.ndarray:
    """Return a float32 array of `shape`, initialised as the FillerParameter `filler` specifies."""
    match filler.type:
        case "constant":
            values = np.full(shape, filler.value)
        case "uniform":
            values = rng.uniform(filler.min, filler.max, shape)
        case "gaussian":
            values = rng.normal(filler.mean, filler.std, shape)
            if filler.sparse >= 0 and shape:
                values *= rng.random(shape) < filler.sparse / shape[0]
        case "xavier":
            values = rng.uniform(-1, 1, shape) * math.sqrt(3 / _compute_fan(shape, filler))
        case "msra":
            values = rng.normal(0, math.sqrt(2 / _compute_fan(shape, filler)), shape)
        case "positive_unitball":
            values = rng.random(shape)
            values /= values.sum(tuple(range(1, len(shape))), keepdims=True)
        case "bilinear" if len(shape) == 4 and shape[2] == shape[3]:
            values = np.broadcast_to(make_bilinear_kernel(shape[3]), shape)
        case _:
            raise IntrinsicError(f"the filler '{filler.type}' is not supported for shape {shape}")
    return np.array(values, np.float32)
