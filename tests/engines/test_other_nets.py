"""Third-party nets, in Caffe and in both of our engines."""

from contextlib import suppress

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from helpers import ROOT, read_npz, run_cli, run_in_caffe
from random_nets import make_random_net

from caffe_intrinsic import IntrinsicError
from caffe_intrinsic.engines import to_torch
from caffe_intrinsic.engines.graph import build_graph
from caffe_intrinsic.engines.model import read_model
from caffe_intrinsic.engines.runtime import CaffeNet
from caffe_intrinsic.engines.to_onnx import convert_to_onnx
from caffe_intrinsic.formats import prototxt
from caffe_intrinsic.formats.schema import new_message

SEEDS = [*range(40), 91, 300]  # the last two have a pooling window that starts in the padding
CLASSIFIER = (ROOT / "tests/engines/classifier_v1.prototxt").read_text()
NETS = [*map(str, SEEDS), "classifier"]


def list_input_shapes(net):
    """Return the declared shape, and a larger one if the same weights fit it."""
    graph = build_graph(net)
    batch, channels, height, width = declared = graph.inputs["data"].shape
    for other in ((batch + 1, channels, height + 3, width + 5), (batch + 1, *declared[1:])):
        with suppress(IntrinsicError):
            grown = build_graph(net, {"data": other})
            if [p.shape for p in grown.list_parameters()] == [
                p.shape for p in graph.list_parameters()
            ]:
                return [declared, other]
    return [declared]


@pytest.fixture(scope="module")
def caffe_outputs(caffe, tmp_path_factory):
    root = tmp_path_factory.mktemp("nets")
    shapes = {}
    for name in NETS:
        (root / name).mkdir()
        text = (
            CLASSIFIER
            if name == "classifier"
            else prototxt.format_message(make_random_net(int(name)))
        )
        (root / name / "deploy.prototxt").write_text(text)
        shapes[name] = list_input_shapes(prototxt.parse_message(text, "NetParameter", name))
    script = f"""
        import sys
        np.random.seed(0)
        for name, shapes in {shapes}.items():
            print(name, file=sys.stderr)
            net = caffe.Net(name + "/deploy.prototxt", caffe.TEST)
            for layer, blobs in net.params.items():
                for blob in blobs:
                    bound = 2 / np.sqrt(max(blob.data.size / len(np.atleast_1d(blob.data)), 4))
                    limits = (0.5, 2) if "BatchNorm" in layer else (-bound, bound)
                    blob.data[...] = np.random.uniform(*limits, blob.data.shape)
            net.save(name + "/net.caffemodel")
            for k, shape in enumerate(shapes):
                net.blobs["data"].reshape(*shape)
                net.blobs["data"].data[...] = np.random.randint(-4, 5, shape) / 4
                net.forward()
                np.savez("%s/%d.npz" % (name, k), **{{n: b.data for n, b in net.blobs.items() if "_split" not in n}})
    """
    run_in_caffe(caffe, script, root)
    return root


def assert_agree(actual, names, expected):
    for name, blob in zip(names, actual, strict=True):
        np.testing.assert_allclose(blob, expected[name], 1e-4, 1e-4, err_msg=name, strict=True)


@pytest.mark.parametrize("name", NETS)
def test_every_blob_agrees_with_caffe(caffe_outputs, name):
    expected = read_npz(caffe_outputs / name / "0.npz")
    inputs = {"data": expected.pop("data")}
    net = CaffeNet(
        caffe_outputs / name / "deploy.prototxt", caffe_outputs / name / "net.caffemodel"
    )
    net.outputs = list(expected)
    assert_agree(net.forward(inputs).values(), expected, expected)
    model = read_model(
        caffe_outputs / name / "deploy.prototxt", caffe_outputs / name / "net.caffemodel"
    )
    forward = to_torch.build_inference_function(
        model.graph, model.arrays, net.outputs, torch.device("cpu")
    )
    assert_agree(forward(inputs), expected, expected)


@pytest.mark.parametrize("name", NETS)
def test_exports_agree_with_caffe_at_the_sizes_that_they_declare(caffe_outputs, name, tmp_path):
    run_cli("zoo", "onnx", caffe_outputs / name, "-o", tmp_path / "net.onnx")
    onnx.checker.check_model(tmp_path / "net.onnx", full_check=True)
    session = onnxruntime.InferenceSession(tmp_path / "net.onnx")
    declared = session.get_inputs()[0].shape
    assert name != "classifier" or declared == ["batch", 3, 35, 35]
    for expected in map(read_npz, (caffe_outputs / name).glob("*.npz")):
        lengths = zip(declared, expected["data"].shape, strict=True)
        if all(
            isinstance(declared_length, str) or declared_length == length
            for declared_length, length in lengths
        ):
            actual = session.run(None, {"data": expected["data"]})
            assert_agree(actual, [output.name for output in session.get_outputs()], expected)


@pytest.mark.parametrize("method", ["MAX", "AVE"])
def test_pooling_agrees_at_every_size(method):
    """PyTorch follows Caffe's rounding and padding, as the tests above show."""
    windows = [(k, s, p) for k in range(1, 5) for s in range(1, k + 1) for p in range(k // 2 + 1)]
    net = new_message("NetParameter", input=["data"], input_shape=[{"dim": [1, 1, 4, 4]}])
    for k, s, p in windows:
        settings = {"pool": method, "kernel_size": k, "stride": s, "pad": p}
        net.layer.add(type="Pooling", bottom=["data"], top=[f"{k}{s}{p}"], pooling_param=settings)
    graph = build_graph(net)
    session = onnxruntime.InferenceSession(convert_to_onnx(graph, {}, graph.outputs))
    for size in ((4, 5), (6, 7)):
        inputs = {"data": np.random.default_rng(0).normal(size=(1, 1, *size)).astype(np.float32)}
        graph = build_graph(net, {"data": (1, 1, *size)})
        expected = to_torch.build_inference_function(graph, {}, graph.outputs, torch.device("cpu"))(
            inputs
        )
        expected_message = dict(zip(graph.outputs, expected, strict=True))
        assert_agree(session.run(None, inputs), expected_message, expected_message)
