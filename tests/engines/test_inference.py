"""Compares our inference with Caffe's on the same files."""

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from helpers import ROOT, read_npz, run_cli, run_cli_expecting_error, run_in_caffe

from caffe_intrinsic import IntrinsicError
from caffe_intrinsic.engines import to_torch
from caffe_intrinsic.engines.fillers import run_filler
from caffe_intrinsic.engines.graph import build_graph
from caffe_intrinsic.engines.layers import LAYERS
from caffe_intrinsic.engines.runtime import CaffeNet
from caffe_intrinsic.formats import caffemodel, prototxt
from caffe_intrinsic.zoo.catalogue import find_model, list_bundled_names

EVERY_LAYER = (ROOT / "tests/engines/every_layer.prototxt").read_text()
HEADER = 'input: "image" input_dim: 2 input_dim: 3 input_dim: 8 input_dim: 8\n'
SIZES = [(16, 24), (17, 23), (9, 30), (3, 3)]
CONVOLUTION = """layer { name: "conv" type: "Convolution" bottom: "image" top: "shading"
    convolution_param { num_output: 3 kernel_size: 1 } }"""


def test_the_fixture_has_every_layer():
    used = {layer.type for layer in prototxt.parse_message(EVERY_LAYER, "NetParameter", "").layer}
    # The training tests cover EuclideanLoss, and Caffe has no DINOv2 layer.
    assert set(LAYERS) - used == {"DINOv2", "EuclideanLoss"}


@pytest.fixture(scope="module")
def every_layer(caffe, tmp_path_factory):
    directory = tmp_path_factory.mktemp("every-layer")
    (directory / "deploy.prototxt").write_text(HEADER + EVERY_LAYER)
    script = f"""
        np.random.seed(0)
        net = caffe.Net("deploy.prototxt", caffe.TEST)
        for name, blobs in net.params.items():
            for blob in blobs:
                blob.data[...] += np.random.uniform(*((0.5, 2) if "norm" in name else (-0.1, 0.1)), blob.data.shape)
        net.save("net.caffemodel")
        for size in {SIZES}:
            net.blobs["image"].reshape(2, 3, *size)
            net.blobs["image"].data[...] = np.random.rand(2, 3, *size)
            net.forward()
            np.savez("%d.npz" % size[0], **{{k: b.data for k, b in net.blobs.items() if "_split" not in k}})
    """
    run_in_caffe(caffe, script, directory)
    return directory


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("engine", ["onnx", "torch"])
def test_every_blob_agrees_with_caffe(every_layer, size, engine):
    expected = read_npz(every_layer / f"{size[0]}.npz")
    inputs = {"image": expected.pop("image")}
    net = CaffeNet(every_layer / "deploy.prototxt", every_layer / "net.caffemodel")
    net.outputs = list(expected)
    if engine == "onnx":
        actual = net.forward(inputs).values()
    else:  # the code behind device="cuda"
        graph = build_graph(net.model.net, {"image": inputs["image"].shape})
        actual = to_torch.build_inference_function(
            graph, graph.match_weights(net.model.weights), net.outputs, torch.device("cpu")
        )(inputs)
    for name, blob in zip(expected, actual, strict=True):
        np.testing.assert_allclose(
            blob, expected[name], rtol=0, atol=1e-4, err_msg=name, strict=True
        )


def test_exported_onnx_takes_any_size(every_layer, tmp_path):
    run_cli("zoo", "onnx", every_layer, "-o", tmp_path / "net.onnx")
    onnx.checker.check_model(tmp_path / "net.onnx", full_check=True)
    session = onnxruntime.InferenceSession(tmp_path / "net.onnx")
    for size in SIZES:
        blobs = read_npz(every_layer / f"{size[0]}.npz")
        np.testing.assert_allclose(
            session.run(None, {"image": blobs["image"]})[0], blobs["result"], atol=1e-4
        )


@pytest.mark.parametrize("name", list_bundled_names())
def test_bundled_models_agree_in_caffe_onnx_runtime_and_opencv(caffe, name, photo, tmp_path):
    files = find_model(name)
    net = CaffeNet(files.deploy, files.weights)
    image = (photo[:75, :101].transpose(2, 0, 1)[None] / np.float32(255)) ** 2
    inputs = {key: image[:, : net.signature.shapes[key][1]].copy() for key in net.signature.inputs}
    np.savez(tmp_path / "in.npz", **inputs)
    script = f"""
        net = caffe.Net({str(files.deploy)!r}, caffe.TEST, weights={str(files.weights)!r})
        for name, blob in np.load("in.npz").items():
            net.blobs[name].reshape(*blob.shape)
            net.blobs[name].data[...] = blob
        np.savez("out.npz", **net.forward())
    """
    run_in_caffe(caffe, script, tmp_path)
    run_cli("zoo", "onnx", name, "-o", tmp_path / "net.onnx")
    opencv = cv2.dnn.readNetFromONNX(str(tmp_path / "net.onnx"))
    for key, blob in inputs.items():
        opencv.setInput(blob, key)
    exported = onnxruntime.InferenceSession(tmp_path / "net.onnx").run(None, inputs)
    expected = read_npz(tmp_path / "out.npz")
    assert sorted(net.outputs) == sorted(expected)
    for results in (net.forward(inputs).values(), exported, opencv.forward(net.outputs)):
        for output, actual in zip(net.outputs, results, strict=True):
            np.testing.assert_allclose(actual, expected[output], rtol=1e-4, atol=1e-4)
    # Programs that name no output get the shading or the albedo, never the highlights.
    for unnamed in (exported[0], opencv.forward()):
        np.testing.assert_allclose(unnamed, expected[net.outputs[0]], rtol=1e-4, atol=1e-4)
    assert net.outputs[0] != "highlights"


def test_fillers_have_caffes_distributions(caffe, tmp_path):
    fillers = [
        'type: "xavier"',
        'type: "msra" variance_norm: FAN_OUT',
        'type: "xavier" variance_norm: AVERAGE',
    ]
    fillers += [
        'type: "gaussian" mean: 1 std: 2',
        'type: "uniform" min: -3',
        'type: "positive_unitball"',
        'type: "bilinear"',
    ]
    text = HEADER + "".join(
        f"""layer {{ name: "{k}" type: "Convolution" bottom: "image" top: "{k}"
        convolution_param {{ num_output: 400 kernel_size: 5 weight_filler {{ {filler} }} }} }}"""
        for k, filler in enumerate(fillers)
    )
    (tmp_path / "net").write_text(text)
    run_in_caffe(
        caffe, "caffe.set_random_seed(0); caffe.Net('net', caffe.TEST).save('weights')", tmp_path
    )
    caffe_values = caffemodel.read_weights(tmp_path / "weights")
    for name, (param, _) in build_graph(prototxt.read_net(tmp_path / "net")).params.items():
        our_values = run_filler(param.shape, param.attrs["filler"], np.random.default_rng(0))
        levels = [0.05, 0.5, 0.95]
        np.testing.assert_allclose(
            np.quantile(our_values, levels),
            np.quantile(caffe_values[name][0], levels),
            atol=0.06 * our_values.std(),
        )


@pytest.mark.parametrize(
    ("old", "new", "expected_message"),
    [
        ('"Convolution"', '"SPP"', "SPP"),
        ("kernel_size: 1", "kernel_size: 1 axis: 2", "an axis other than 1"),
        ("kernel_size", "kernal_size", "'kernal_size' is misspelt"),
        ("num_output: 3", "num_output: 4", "layer 'conv' needs weights of"),
        ('name: "conv"', 'name: "renamed"', "no weights for layer 'renamed'"),
        ('bottom: "image"', 'bottom: "typo"', "typo"),
        ('top: "shading"', 'top: "out"', "'shading' or 'albedo'"),
        (CONVOLUTION, 'layers { layer { type: "conv" } }', "upgrade_net_proto_text"),
        ("} }", "} } layers { type: RELU }", "mixes 'layer' with the old 'layers'"),
        ("} }", "}", "line 3"),
        (CONVOLUTION, "", "no layer that gives a result"),
    ],
)
def test_unsupported_features_are_named_in_the_error(old, new, expected_message, tmp_path):
    (tmp_path / "deploy.prototxt").write_text(HEADER + CONVOLUTION.replace(old, new))
    caffemodel.write_weights(
        tmp_path / "w.caffemodel", {"conv": [np.ones((3, 3, 1, 1)), np.ones(3)]}
    )
    assert expected_message in run_cli_expecting_error(
        "decompose", "any.png", "-o", tmp_path / "out", "--model", tmp_path
    )


@pytest.mark.parametrize(
    ("layers", "expected_message"),
    [
        (CONVOLUTION.replace("kernel_size: 1", "kernel_size: 1 pad: 4000"), "2×3×8008×8008"),
        (CONVOLUTION.replace("num_output: 3", "num_output: 4000000000"), "weights"),
        ('layer { type: "Tile" bottom: "image" top: "x" tile_param { tiles: 99999999 } }', "limit"),
        ('layer { type: "DummyData" top: "x" dummy_data_param { shape { dim: 9999999999 } } }', "limit"),
        ("".join(f'layer {{ type: "Tile" bottom: "image" top: "{k}" tile_param {{ tiles: 300000 }} }}' for k in range(40)), "in all"),
    ],
)  # fmt: skip
def test_a_net_above_the_size_limit_is_rejected(layers, expected_message):
    with pytest.raises(IntrinsicError, match=expected_message):
        build_graph(prototxt.parse_message(HEADER + layers, "NetParameter", ""))


def test_the_size_limit_grows_with_the_input():
    net = prototxt.read_net(find_model("unet-large").deploy)
    assert build_graph(net, {"image": (1, 3, 4000, 6000)}).blobs["shading"].shape[2] == 4000


def test_layers_of_another_phase_do_not_matter(tmp_path):
    others = """
    layer { type: "MemoryData" top: "image" top: "label" include { phase: TRAIN } memory_data_param { batch_size: 2 } }
    layer { type: "Input" top: "image" exclude { phase: TEST } }
    layer { type: "Pooling" bottom: "image" top: "image" include { stage: "x" } pooling_param { pool: STOCHASTIC } }
    """
    (tmp_path / "deploy.prototxt").write_text(f"debug_info: true {HEADER}{others}{CONVOLUTION}")
    for name, level in (("a", 1), ("b", 2)):
        weights = {"conv": [np.zeros((3, 3, 1, 1)), np.full(3, level)]}
        caffemodel.write_weights(tmp_path / f"{name}.caffemodel", weights)
    run_cli("zoo", "onnx", tmp_path / "b.caffemodel", "-o", tmp_path / "net.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "net.onnx")
    assert (session.run(None, {"image": np.ones((5, 3, 2, 2), np.float32)})[0] == 2).all()
