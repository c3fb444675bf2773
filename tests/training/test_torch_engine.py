"""Compares the PyTorch engine with Caffe, and with itself under other options."""

import re
import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import (
    ROOT,
    compute_relative_error,
    run_cli,
    run_cli_expecting_error,
    run_in_caffe,
    write_shards,
)
from hypothesis import given
from hypothesis import strategies as st

from caffe_intrinsic.engines.depthwise import Depthwise
from caffe_intrinsic.formats.caffemodel import read_weights

DATA = """layer { name: "data" type: "HDF5Data" top: "image" top: "shading" top: "mask"
    hdf5_data_param { source: "train.txt" batch_size: 4 } }"""
LOSSES = """
layer { name: "l2" type: "EuclideanLoss" bottom: "result" bottom: "shading" top: "l2" loss_weight: 0.01 }
layer { name: "unused" type: "Silence" bottom: "mask" }
layer { name: "l1" type: "Reduction" bottom: "result" top: "l1" loss_weight: 0.0002 reduction_param { operation: ASUM } }
layer { name: "energy" type: "Reduction" bottom: "fit" top: "energy" reduction_param { operation: SUMSQ } }
layer { name: "root" type: "Power" bottom: "energy" top: "root" loss_weight: 0.01 power_param { power: 0.5 } }
layer { name: "each" type: "Reduction" bottom: "result" top: "each" loss_weight: 0.02 reduction_param { operation: MEAN axis: 1 } }
layer { name: "held" type: "EuclideanLoss" bottom: "a" bottom: "b" top: "held" loss_weight: 0.002 propagate_down: true propagate_down: false }
layer { name: "test_only" type: "EuclideanLoss" bottom: "a" bottom: "c" top: "test_only" include { phase: TEST } }
"""
NETS = {
    "paper": (ROOT / "prototxt/paper-shading/train_val.prototxt")
    .read_text()
    .replace("work/hdf5/", "")
    .replace("0.00016276", "0.004"),
    "every-layer": DATA + (ROOT / "tests/engines/every_layer.prototxt").read_text() + LOSSES,
}
SOLVERS = {
    "SGD": 'base_lr: 0.03 momentum: 0.9 lr_policy: "step" stepsize: 8 gamma: 0.5 iter_size: 2 clip_gradients: 1.5',
    "Adam": 'type: "Adam" base_lr: 0.004 momentum: 0.9 delta: 1e-3 lr_policy: "poly" power: 0.5',
}


def write_recipe(directory, net, solver):
    write_shards(directory, 22, image=(3, 13, 18), shading=(3, 13, 18), mask=(1, 13, 18))
    (directory / "net.prototxt").write_text(net)
    common = 'net: "net.prototxt" max_iter: 20 weight_decay: 0.01 random_seed: 3 solver_mode: CPU'
    (directory / "solver.prototxt").write_text(f"{common}\n{solver}")


def train(directory, name, *options):
    engine = () if "--engine" in options else ("--engine", "torch")
    run_cli("train", directory / "solver.prototxt", "-o", directory / name, *engine, *options)
    return read_weights(directory / name / "weights.caffemodel")


def compute_blob_errors(actual, expected):
    assert actual.keys() == expected.keys()
    return {
        (name, k): compute_relative_error(actual[name][k], blob)
        for name, blobs in expected.items()
        for k, blob in enumerate(blobs)
    }


def assert_matches_caffe(caffe, directory):
    script = """
        solver = caffe.get_solver("solver.prototxt")
        solver.net.save("start.caffemodel")
        solver.step(20)
        solver.net.save("end.caffemodel")
    """
    run_in_caffe(caffe, script, directory)
    torch_result = train(directory, "run", "--weights", directory / "start.caffemodel")
    start, end = (read_weights(directory / f"{name}.caffemodel") for name in ("start", "end"))
    errors = compute_blob_errors(torch_result, end)
    updates = compute_blob_errors(start, end)
    assert max(errors.values()) < 1e-4, errors
    assert min(updates.values()) > 1e-2, updates


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("net", NETS)
def test_twenty_steps_match_caffe(caffe, net, solver, tmp_path):
    write_recipe(tmp_path, NETS[net], SOLVERS[solver])
    assert_matches_caffe(caffe, tmp_path)


@pytest.mark.parametrize(
    "settings",
    [
        'lr_policy: "fixed" type: "Nesterov"',
        'lr_policy: "exp" gamma: 0.95 regularization_type: "L1"',
        'lr_policy: "inv" gamma: 0.1 power: 0.75',
        'lr_policy: "multistep" gamma: 0.3 stepvalue: 9 stepvalue: 15',
        'lr_policy: "sigmoid" gamma: -0.5 stepsize: 12',
    ],
)
def test_other_policies_match_caffe(caffe, settings, tmp_path):
    write_recipe(tmp_path, NETS["every-layer"], f"base_lr: 0.02 momentum: 0.9 {settings}")
    assert_matches_caffe(caffe, tmp_path)


def test_two_processes_match_one(tmp_path):
    without_statistics = re.sub(r'"BatchNorm"', '"Power"', NETS["every-layer"])
    write_recipe(tmp_path, without_statistics, SOLVERS["SGD"])
    one = train(tmp_path, "one")
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    job = ["-m", "caffe_intrinsic", "train", "solver.prototxt", "-o", "two", "--engine", "torch"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
        subprocess.run(launcher + loopback + job, cwd=tmp_path, check=True, timeout=200)
    assert (
        max(compute_blob_errors(read_weights(tmp_path / "two/weights.caffemodel"), one).values())
        < 1e-4
    )


def test_snapshots_pass_between_the_engines(caffe, tmp_path):
    write_recipe(tmp_path, NETS["every-layer"], SOLVERS["Adam"].replace('"poly"', '"fixed"'))
    uninterrupted = train(tmp_path, "unbroken")
    train(tmp_path, "relay", "--iterations", 7)
    train(tmp_path, "relay", "--iterations", 14, "--engine", "caffe")
    assert max(compute_blob_errors(train(tmp_path, "relay"), uninterrupted).values()) < 1e-4


@given(
    st.tuples(*[st.integers(1, 3)] * 2, *[st.integers(5, 9)] * 2),
    st.tuples(*[st.integers(1, 5)] * 2),
    st.tuples(*[st.integers(0, 3)] * 2),
)
def test_depthwise_gradients_are_pytorchs_own(shape, kernel, pad):
    torch.manual_seed(0)
    inputs = [torch.randn(s, requires_grad=True) for s in (shape, (shape[1], 1, *kernel))]
    torch_result = Depthwise.apply(*inputs, pad)
    caffe_result = torch.conv2d(*inputs, None, 1, pad, 1, shape[1])
    grad_output = torch.randn_like(caffe_result)
    torch.testing.assert_close(
        *([y, *torch.autograd.grad(y, inputs, grad_output)] for y in (torch_result, caffe_result))
    )


def test_bfloat16_stays_near_float32(tmp_path):
    write_recipe(tmp_path, NETS["paper"], SOLVERS["SGD"])
    errors = compute_blob_errors(train(tmp_path, "half", "--bfloat16"), train(tmp_path, "full"))
    assert 1e-6 < np.median(list(errors.values())) < 0.05


@pytest.mark.parametrize(
    ("layer", "solver", "option", "expected_message"),
    [
        ('layer { name: "x" type: "SPP" bottom: "image" top: "x" }', "", [], "SPP"),
        ("", 'type: "AdaGrad"', [], "AdaGrad"),
        ("", "", ["--gpu", 63], "no GPU 63"),
    ],
)
def test_what_the_engine_cannot_do_is_named(layer, solver, option, expected_message, tmp_path):
    write_recipe(tmp_path, NETS["paper"] + layer, f'base_lr: 0.01 lr_policy: "fixed" {solver}')
    arguments = ["train", tmp_path / "solver.prototxt", "-o", tmp_path / "run", "--engine", "torch"]
    assert expected_message in run_cli_expecting_error(*arguments, *option)


TWO_LOADERS = """
import sys, time, cv2, numpy as np, torch
from pathlib import Path
from caffe_intrinsic.training.config import load_training_config
from caffe_intrinsic.training.options import TrainingOptions
from caffe_intrinsic.training.torch_loader import load_batches

data_sources = load_training_config(Path(sys.argv[1]), TrainingOptions(Path(sys.argv[2]), "torch", crop=32)).train.data_sources
cv2.resize(np.zeros((999, 999)), None, fx=2, fy=2)  # starts OpenCV's threads
alone, shared = (load_batches(data_sources, range(3, 40), 0, 1, torch.device("cpu"), n) for n in (0, 2))
for expected, actual in zip(alone, shared, strict=True):
    time.sleep(0.005)  # lets the workers run as far ahead as they may
    assert all(torch.equal(actual[name], blob) for name, blob in expected.items())
"""


@pytest.mark.parametrize("data", ["shards", "renders"])
def test_workers_give_the_batches_that_one_process_does(data, request):
    arguments = [ROOT / "solvers/paper-shading.prototxt", request.getfixturevalue(data)]
    subprocess.run([sys.executable, "-c", TWO_LOADERS, *arguments], check=True, timeout=60)
