"""Layers that are lowered to a faster ONNX operator than their namesake."""

import numpy as np
import pytest

from caffe_intrinsic.engines.runtime import CaffeNet
from caffe_intrinsic.formats.caffemodel import write_weights

HALVING_POOL = """layer { name: "y" type: "Pooling" bottom: "x" top: "y"
    pooling_param { pool: AVE kernel_size: 2 stride: 2 } }"""
CHANNEL_SUM = """layer { name: "slice" type: "Slice" bottom: "x" top: "r" top: "g" top: "b" }
    layer { name: "y" type: "Eltwise" bottom: "r" bottom: "g" bottom: "b" top: "y" }"""


def run_layers(directory, layers, x):
    dims = " ".join(f"dim: {length}" for length in x.shape)
    (directory / "net").write_text(f'input: "x" input_shape {{ {dims} }} {layers}')
    write_weights(directory / "weights", {"unused": [np.zeros(1)]})
    return CaffeNet(directory / "net", directory / "weights").forward({"x": x})["y"]


@pytest.mark.parametrize("shape", [(1, 3, 4, 6), (2, 3, 5, 7), (1, 16, 1, 3), (2, 1, 2, 1)])
def test_average_pooling_ignores_pixels_past_an_odd_side(tmp_path, shape):
    x = np.random.default_rng(0).random(shape, np.float32)
    actual = run_layers(tmp_path, HALVING_POOL, x)
    assert actual.shape == (*shape[:2], (shape[2] + 1) // 2, (shape[3] + 1) // 2)
    for row, column in np.ndindex(actual.shape[2:]):
        window = x[:, :, 2 * row : 2 * row + 2, 2 * column : 2 * column + 2]
        np.testing.assert_allclose(actual[:, :, row, column], window.mean((2, 3)), rtol=1e-6)


@pytest.mark.parametrize("shape", [(2, 3), (2, 3, 5), (1, 3, 1, 1), (2, 3, 5, 7), (2, 3, 2, 4, 3)])
def test_a_channel_sum_accepts_any_rank_and_batch_size(tmp_path, shape):
    x = np.random.default_rng(0).random(shape, np.float32)
    actual = run_layers(tmp_path, CHANNEL_SUM, x)
    np.testing.assert_allclose(actual, x.sum(1, keepdims=True), rtol=1e-6, strict=True)
