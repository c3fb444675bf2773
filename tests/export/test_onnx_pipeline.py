"""Compares `zoo onnx --whole` with `decompose`."""

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
import skimage.data
from helpers import run_cli, run_cli_expecting_error

from caffe_intrinsic import Decomposer
from caffe_intrinsic.formats.caffemodel import write_weights

NET = """input: "photo" input_dim: 4 input_dim: 3 input_dim: 8 input_dim: 8
layer { name: "light" type: "Convolution" bottom: "photo" top: "shading"
  convolution_param { num_output: 1 kernel_size: 3 pad: 1 } }
layer { name: "gloss" type: "Power" bottom: "photo" top: "highlights" power_param { power: 2 scale: 1.2 } }
"""


def write_small_model(directory, net=NET):
    directory.mkdir()
    (directory / "deploy.prototxt").write_text(net)
    blobs = [np.random.default_rng(0).random((1, 3, 3, 3)) / 9, np.full(1, 0.05)]
    write_weights(directory / "w.caffemodel", {"light": blobs})
    return directory


def assert_matches_decomposer(model, directory, sizes, **geometry):
    run_cli("zoo", "onnx", model, "-o", directory / "whole.onnx", "--whole")
    onnx.checker.check_model(directory / "whole.onnx", full_check=True)
    assert {node.domain for node in onnx.load(directory / "whole.onnx").graph.node} == {""}
    session = onnxruntime.InferenceSession(directory / "whole.onnx")
    decomposer = Decomposer(model, exact=True)
    names = [output.name for output in session.get_outputs()]
    for size in sizes:
        photos = [skimage.data.coffee(), skimage.data.chelsea() // 3]
        batch = np.stack([cv2.resize(photo, size) for photo in photos])
        more = {name: make(batch) for name, make in geometry.items()}
        actual = session.run(None, {"image": batch, **more})
        for k, photo in enumerate(batch):
            result = decomposer(photo, **{name: values[k] for name, values in more.items()})
            for name, layer in zip(names, actual, strict=True):
                expected = getattr(result, name)
                np.testing.assert_allclose(layer[k], expected, 5e-3, 2e-3, strict=True)
                assert np.abs(layer[k] - expected).mean() < 1e-4, (name, size)
    return names, session


def test_the_default_model_at_a_photos_size(tmp_path):
    assert_matches_decomposer("unet-large", tmp_path, [(1501, 997), (37, 50)])


def test_every_size_and_highlights(tmp_path):
    sizes = [(1, 1), (9, 1), (320, 240), (321, 240), (450, 700), (640, 480), (3, 30000), (9000, 20)]
    names, session = assert_matches_decomposer(
        write_small_model(tmp_path / "model"), tmp_path, sizes
    )
    assert names == ["albedo", "shading", "highlights"]
    black = session.run(None, {"image": np.zeros((1, 300, 400, 3), np.uint8)})
    assert np.isfinite(black).all()


def test_a_net_that_predicts_albedo(tmp_path):
    assert assert_matches_decomposer("paper-albedo", tmp_path, [(400, 300)])[0] == [
        "albedo",
        "shading",
    ]


def test_a_net_that_takes_geometry(tmp_path):
    def normals(batch):
        directions = batch + np.float32(1)
        return directions / np.linalg.norm(directions, axis=3, keepdims=True)

    def depth(batch):
        return batch[..., :1] / np.float32(50)

    assert_matches_decomposer(
        "paper-geometry", tmp_path, [(400, 300)], depth=depth, normals=normals
    )


@pytest.mark.parametrize(
    ("old", "new", "expected_message"),
    [
        ("pad: 1", "pad: 2", "gives shading of"),
        ('top: "shading"', 'top: "other"', "'shading' or 'albedo'"),
        (
            '"Power"',
            '"Reshape" reshape_param { shape { dim: 4 dim: 3 dim: 8 dim: 8 } }',
            "any number",
        ),
    ],
)
def test_a_net_that_cannot_decompose_is_rejected(old, new, expected_message, tmp_path):
    model = write_small_model(tmp_path / "model", NET.replace(old, new))
    assert expected_message in run_cli_expecting_error(
        "zoo", "onnx", model, "-o", tmp_path / "whole.onnx", "--whole"
    )
