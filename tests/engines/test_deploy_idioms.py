"""Deploy nets that rely on how pycaffe is used."""

import numpy as np
import onnxruntime
import pytest
from helpers import run_cli, run_cli_expecting_error

from caffe_intrinsic.formats.caffemodel import write_weights

SHAPE = "shape { dim: 1 dim: 1 dim: 8 dim: 8 }"
LEGACY_SHAPE = "num: 1 channels: 1 height: 8 width: 8"


def format_input(name):
    return f'layer {{ name: "{name}" type: "Input" top: "{name}" input_param {{ {SHAPE} }} }}'


def format_dummy(name, settings=SHAPE):
    return f'layer {{ name: "{name}" type: "DummyData" top: "{name}" dummy_data_param {{ {settings} }} }}'


def format_convolution(bottom, top, param=""):
    settings = "convolution_param { num_output: 1 kernel_size: 1 bias_term: false }"
    return f'layer {{ name: "conv" type: "Convolution" bottom: "{bottom}" top: "{top}" {param} {settings} }}'


def write_model(directory, *layers):
    (directory / "deploy.prototxt").write_text("\n".join(layers))
    write_weights(directory / "w.caffemodel", {"conv": [np.full((1, 1, 1, 1), 2, np.float32)]})
    return "zoo", "onnx", directory, "-o", directory / "net.onnx"


def run_on_ones(directory, *layers):
    """Return the exported net's input names, and the mean of each output."""
    run_cli(*write_model(directory, *layers))
    session = onnxruntime.InferenceSession(directory / "net.onnx")
    feeds = {blob.name: np.ones((1, 1, 8, 8), np.float32) for blob in session.get_inputs()}
    outputs = zip(session.get_outputs(), session.run(None, feeds), strict=True)
    return list(feeds), {blob.name: values.mean() for blob, values in outputs}


@pytest.mark.parametrize("settings", [SHAPE, LEGACY_SHAPE, SHAPE + " data_filler { value: 7 }"])
def test_dummy_data_is_the_input_of_a_net_without_another(tmp_path, settings):
    layers = format_dummy("data", settings), format_convolution("data", "gain")
    assert run_on_ones(tmp_path, *layers) == (["data"], {"gain": 2})


@pytest.mark.parametrize(
    ("filler", "inputs", "expected"), [("", ["a", "b"], 4), ("data_filler { value: 3 }", ["a"], 8)]
)
def test_dummy_data_beside_an_input_is_constant_only_with_a_filler(
    tmp_path, filler, inputs, expected
):
    add = 'layer { name: "sum" type: "Eltwise" bottom: "a" bottom: "b" top: "sum" }'
    layers = format_input("a"), format_dummy("b", f"{SHAPE} {filler}"), add
    assert run_on_ones(tmp_path, *layers, format_convolution("sum", "gain")) == (
        inputs,
        {"gain": expected},
    )


def test_a_silenced_blob_is_the_output_of_a_net_without_another(tmp_path):
    silence = 'layer { name: "silence" type: "Silence" bottom: "chroma" bottom: "label" }'
    layers = format_input("data"), format_input("label"), format_convolution("data", "chroma")
    assert run_on_ones(tmp_path, *layers, silence)[1] == {"chroma": 2}


def test_layers_of_one_name_must_share_their_weights(tmp_path):
    def list_layers(param):
        convolutions = [format_convolution(name, f"conv_{name}", param) for name in "ab"]
        return format_input("a"), format_input("b"), *convolutions

    outputs = run_on_ones(tmp_path, *list_layers('param { name: "weights" }'))[1]
    assert outputs == {"conv_a": 2, "conv_b": 2}
    assert "would never be loaded" in run_cli_expecting_error(
        *write_model(tmp_path, *list_layers(""))
    )
