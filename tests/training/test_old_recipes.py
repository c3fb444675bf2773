"""Recipes as people wrote them for earlier Caffes. The expected weights are real Caffe's."""

import shutil
from pathlib import Path

import pytest
from helpers import run_cli, run_cli_expecting_error

from caffe_intrinsic.formats.caffemodel import read_weights

SOLVER = 'base_lr: 0.01 momentum: 0.9 lr_policy: "fixed" max_iter: 10  # Réglages\n'
STAGED = """
layer { name: "other" type: "Power" bottom: "loss" top: "other" loss_weight: 1 power_param { scale: 0 shift: 100 }
  include { phase: TEST min_level: 2 stage: "late" } }
"""


@pytest.fixture
def train(caffe, tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).with_name("one-weight"), tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)

    def arguments(settings):
        Path("solver").write_text(SOLVER + settings, "latin-1")
        return ["train", "solver", "-o", "run"]

    return arguments


@pytest.mark.parametrize("engine", ["caffe", "torch"])
@pytest.mark.parametrize(
    ("settings", "options", "weight"),
    [
        ('net: "net.prototxt" solver_type: NESTEROV debug_info: false', [], 0.36178),
        ('net: "net.prototxt" test_iter: 0 test_interval: 5', [], 0.33647),
        ('net: "v1-net.prototxt" test_iter: 1', ["--data", "double"], 2.32706),
    ],
)
def test_old_recipes_train_alike(train, engine, settings, options, weight):
    run_cli(*train(settings), "--engine", engine, *options)
    actual = read_weights(Path("run/weights.caffemodel"))["conv"][0]
    assert actual.item() == pytest.approx(weight, abs=1e-5)
    assert "nan" not in Path("run/history.csv").read_text()


def test_caffe_validates_at_the_solvers_level_and_stage(train):
    net = Path("net.prototxt").read_text() + STAGED
    run_cli(*train(f'net_param {{ {net} }} test_iter: 1 test_state {{ level: 2 stage: "late" }}'))
    _, training, validation = Path("run/history.csv").read_text().split()[-1].split(",")
    assert float(training) < 100 <= float(validation)


def test_data_that_no_layer_would_read_is_rejected(train):
    arguments = train('net_param { layer { type: "Data" top: "x" data_param { source: "db" } } }')
    assert "HDF5Data" in run_cli_expecting_error(*arguments, "--data", "double")


@pytest.mark.parametrize("engine", ["caffe", "torch"])
def test_a_run_with_a_separate_test_net_resumes_from_its_own_copies(train, engine):
    shutil.copy("net.prototxt", "validation.prototxt")
    settings = 'train_net: "net.prototxt" test_net: "validation.prototxt" test_iter: 1'
    run_cli(*train(settings), "--engine", engine)
    Path("validation.prototxt").unlink()
    run_cli("train", "run/solver.prototxt", "-o", "run", "--engine", engine, "--iterations", 12)
    iteration, _, validation = Path("run/history.csv").read_text().split()[-1].split(",")
    assert iteration == "12" and float(validation) > 0
