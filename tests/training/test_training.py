"""Training end to end, from shards to a model directory."""

import ast
import csv
import os
import shutil
import signal
import subprocess
import time

import h5py
import numpy as np
import pytest
from helpers import COMMAND, ROOT, run_cli, run_cli_expecting_error

from caffe_intrinsic import decompose
from caffe_intrinsic.engines.deploy import derive_deploy
from caffe_intrinsic.engines.graph import get_declared_inputs
from caffe_intrinsic.formats import prototxt
from caffe_intrinsic.formats.caffemodel import read_weights
from caffe_intrinsic.training import caffe_install
from caffe_intrinsic.training.config import load_training_config
from caffe_intrinsic.training.options import TrainingOptions
from caffe_intrinsic.zoo.catalogue import find_model, list_bundled_names

SOLVER = ROOT / "solvers/paper-shading.prototxt"


def write_edited_recipe(directory, net_edit=("", ""), solver_edit=("", "")):
    """An edited copy of the paper's recipe, as a researcher would make."""
    shutil.copytree(ROOT / "prototxt/paper-shading", directory)
    net = directory / "train_val.prototxt"
    net.write_text(net.read_text().replace(*net_edit))
    solver = prototxt.localise_solver(SOLVER.read_text()).replace(*solver_edit)
    (directory / "solver.prototxt").write_text(solver)
    return directory / "solver.prototxt"


def test_caffe_learns_from_our_renders_and_leaves_a_model(caffe, shards, photo, tmp_path):
    run = tmp_path / "my run"
    run_cli("train", SOLVER, "-o", run, "--data", shards, "--iterations", 120)
    history = list(csv.DictReader((run / "history.csv").read_text().splitlines()))
    assert float(history[-1]["train"]) < 0.85 * float(history[1]["train"])
    assert float(history[-1]["validation"]) < float(history[0]["validation"])
    assert (run / "loss.png").stat().st_size and (run / "samples.png").stat().st_size
    assert decompose(photo, run).albedo.shape == photo.shape
    run_cli("zoo", "export", run, "-o", tmp_path / "zoo")
    assert "120 iterations" in (tmp_path / "zoo/readme.md").read_text()


@pytest.mark.parametrize("name", list_bundled_names())
def test_the_stock_binary_trains_our_files(caffe, renders, name, tmp_path):
    options = ["--augment", "--crop", 64] if name.startswith("unet") else ["--crop", 16]
    run_cli("make-hdf5", renders, "-o", tmp_path / "work/hdf5", *options)
    shutil.copytree(ROOT / "prototxt", tmp_path / "prototxt")
    solver = prototxt.parse_message(find_model(name).solver.read_text(), "SolverParameter", name)
    solver.max_iter = 1
    solver.test_iter[:] = [1] * len(solver.test_iter)
    (tmp_path / "solver").write_text(prototxt.format_message(solver))
    command = [
        caffe.with_name("caffe"),
        "train",
        "--solver=solver",
        f"--weights={find_model(name).weights}",
    ]
    completed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert completed.returncode == 0, completed.stderr[-2000:]
    assert read_weights(tmp_path / f"{solver.snapshot_prefix}_iter_1.caffemodel")


@pytest.mark.parametrize("name", list_bundled_names())
def test_deploy_nets_are_their_training_nets(name):
    deploy, train_val = map(
        prototxt.read_net, (find_model(name).deploy, find_model(name).train_val)
    )
    assert derive_deploy(train_val, get_declared_inputs(deploy)) == deploy


def test_both_engines_compute_the_unets_loss_alike(caffe, renders, tmp_path):
    run_cli("make-hdf5", renders, "-o", tmp_path / "data", "--augment", "--crop", 67)
    # Replace the training shards with the first batch that `train` streams from the renders.
    solver = ROOT / "solvers/unet-small.prototxt"
    options = TrainingOptions(engine="torch", data=renders, crop=67)
    (stream,) = load_training_config(solver, options).train.data_sources
    rows = [stream.rows[index] for index in range(stream.batch)]
    with h5py.File(tmp_path / "batch.h5", "w") as shard:
        for name in stream.layer.top:
            shard[name] = np.stack([row[name] for row in rows])
    (tmp_path / "data/train.txt").write_text(f"{tmp_path / 'batch.h5'}\n")
    losses = []
    for engine, data in (
        ("caffe", tmp_path / "data"),
        ("torch", tmp_path / "data"),
        ("torch", renders),
    ):
        run = tmp_path / f"run{len(losses)}"
        start = ["--weights", find_model("unet-small").weights, "--iterations", 1, "--crop", 67]
        run_cli("train", "unet-small", "-o", run, "--data", data, "--engine", engine, *start)
        losses.append(float((run / "history.csv").read_text().split()[1].split(",")[1]))
    assert losses[1:] == pytest.approx([losses[0]] * 2, rel=1e-4)


@pytest.mark.parametrize("engine", ["caffe", "torch"])
def test_interrupted_and_killed_runs_resume_to_the_same_weights(caffe, shards, engine, tmp_path):
    solver = write_edited_recipe(tmp_path / "recipe", solver_edit=("snapshot: 500", "snapshot: 40"))
    arguments = ["train", solver, "--data", shards, "--engine", engine, "--iterations", 150, "-o"]
    run_cli(*arguments, tmp_path / "unbroken")
    run = tmp_path / "broken"
    for stop, after in ((signal.SIGINT, 40), (signal.SIGKILL, 80)):
        command = [*COMMAND, *map(str, arguments), run]
        with subprocess.Popen(
            command, stderr=subprocess.PIPE, text=True, start_new_session=True
        ) as process:
            while (
                process.poll() is None
                and not (run / f"snapshots/iter_{after}.solverstate").exists()
            ):
                time.sleep(0.005)
            os.killpg(process.pid, stop)
            log = process.stderr.read()
        assert process.returncode == (130 if stop == signal.SIGINT else -9), log
        assert stop == signal.SIGKILL or "the same command resumes" in log
    run_cli(*arguments, run)
    resumed, uninterrupted = (
        read_weights(f / "weights.caffemodel") for f in (run, tmp_path / "unbroken")
    )
    for name, blobs in uninterrupted.items():
        np.testing.assert_allclose(resumed[name][0], blobs[0], atol=1e-6)


def test_an_edited_net_gets_a_deploy_net_to_match(caffe, shards, photo, tmp_path):
    solver = write_edited_recipe(tmp_path / "recipe", net_edit=("num_output: 16", "num_output: 5"))
    run_cli("train", solver, "-o", tmp_path / "run", "--data", shards, "--iterations", 2)
    assert decompose(photo, tmp_path / "run").shading.shape == photo.shape
    assert "another net" in run_cli_expecting_error(
        "train", SOLVER, "-o", tmp_path / "run", "--data", shards
    )
    assert "not a run" in run_cli_expecting_error(
        "train", solver, "-o", solver.parent, "--data", shards
    )


def test_caffe_trains_layers_that_only_it_knows(caffe, tmp_path):
    (tmp_path / "solver").write_text(
        """type: "RMSProp" rms_decay: 0.9 base_lr: 0.1 lr_policy: "fixed" max_iter: 3 net_param {
        layer { name: "d" type: "DummyData" top: "x" top: "y"
          dummy_data_param { shape { dim: 2 dim: 4 } data_filler { value: 1 } } }
        layer { name: "fc" type: "InnerProduct" bottom: "x" top: "fc" inner_product_param { num_output: 4 } }
        layer { name: "loss" type: "EuclideanLoss" bottom: "fc" bottom: "y" top: "loss" } }"""
    )
    run_cli("train", tmp_path / "solver", "-o", tmp_path / "run")
    assert read_weights(tmp_path / "run/weights.caffemodel")["fc"][0].all()


@pytest.mark.parametrize(
    ("edits", "options", "message"),
    [
        ({}, ["--gpu", 0], "CPU-only: drop --gpu, set CAFFE_PYTHON"),
        ({"net_edit": ('"ReLU"', '"Relu"')}, [], "Unknown layer type: Relu"),
        ({"solver_edit": ("0.001", "1000")}, [], "diverged"),
        ({"solver_edit": ("train_val", "missing")}, [], "missing.prototxt"),
        ({"net_edit": ('"mask"', '"nothing"')}, [], "has no 'nothing'"),
    ],
)
def test_failures_become_one_line(caffe, shards, edits, options, message, tmp_path):
    solver = write_edited_recipe(tmp_path / "recipe", **edits)
    assert message in run_cli_expecting_error(
        "train", solver, "-o", tmp_path / "run", "--data", shards, *options
    )


def test_setup_caffe_prints_the_python_or_the_ways_out(caffe, monkeypatch):
    assert run_cli("setup-caffe").splitlines()[-1] == str(caffe)
    monkeypatch.setenv("CAFFE_PYTHON", COMMAND[0])
    assert "cannot import pycaffe" in run_cli_expecting_error("setup-caffe")
    monkeypatch.delenv("CAFFE_PYTHON")
    monkeypatch.setattr(caffe_install.platform, "system", lambda: "Darwin")
    assert "--engine torch" in run_cli_expecting_error("setup-caffe")


def test_the_worker_is_python_3_6_syntax():
    source = (ROOT / "caffe_intrinsic/training/caffe_worker.py").read_text()
    imports = [
        n
        for n in ast.walk(ast.parse(source, feature_version=(3, 6)))
        if isinstance(n, ast.ImportFrom)
    ]
    assert not any(node.level for node in imports)
