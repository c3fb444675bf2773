"""A run directory: its metadata, its lock, and what a rerun may change."""

import errno
import hashlib
import json
import shutil
from pathlib import Path

import pytest
from helpers import run_cli, run_cli_expecting_error, write_shards

from caffe_intrinsic import __version__
from caffe_intrinsic.cli.main import main
from caffe_intrinsic.formats.caffemodel import read_weights
from caffe_intrinsic.system.output_manifest import lock_directory
from caffe_intrinsic.training import run
from caffe_intrinsic.training.torch_engine import TorchEngine

NET = """
layer { name: "data" type: "HDF5Data" top: "x" top: "y" hdf5_data_param { source: "data/train.txt" batch_size: 2 } }
layer { name: "conv" type: "Convolution" bottom: "x" top: "guess" convolution_param { num_output: 1 kernel_size: 1 } }
layer { name: "loss" type: "EuclideanLoss" bottom: "guess" bottom: "y" top: "loss" }
"""
SOLVER = (
    'net: "net.prototxt" base_lr: 0.01 lr_policy: "fixed" max_iter: 4 snapshot: 2 random_seed: 7'
)
TRAIN = ["train", "solver.prototxt", "-o", "out", "--engine", "torch"]
OUT = Path("out")
WEIGHTS = Path("out/weights.caffemodel")


@pytest.fixture(autouse=True)
def recipe(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(run, "plot_losses", lambda _: None)  # most of a tiny run's time
    Path("net.prototxt").write_text(NET)
    Path("solver.prototxt").write_text(SOLVER)
    Path("data").mkdir()
    write_shards(Path("data"), 4, x=(1, 2, 2), y=(1, 2, 2))


def read_run_files():
    return {path: path.read_bytes() for path in OUT.rglob("*") if path.is_file()}


def train_expecting_error(*options):
    before = read_run_files()
    message = run_cli_expecting_error(*TRAIN, *options)
    assert read_run_files() == before
    return message


def replace_in_file(path, old, new):
    Path(path).write_text(Path(path).read_text().replace(old, new))


def call_at_step(monkeypatch, iteration, callback):
    step = TorchEngine.step

    def step_with_callback(engine):
        if engine.iteration == iteration:
            monkeypatch.setattr(TorchEngine, "step", step)
            callback()
        return step(engine)

    monkeypatch.setattr(TorchEngine, "step", step_with_callback)


def make_failing_function(error):
    def fail(*_):
        raise error

    return fail


@pytest.mark.parametrize(
    "name",
    "history.csv loss.png samples.png run.json weights.caffemodel solver.prototxt snapshots/iter_2.solverstate".split(),
)
def test_a_file_of_the_users_stops_a_run_before_it_starts(name):
    (OUT / name).parent.mkdir(parents=True)
    (OUT / name).write_text("mine")
    train_expecting_error()
    run_cli(*TRAIN, "--overwrite")
    assert read_weights(WEIGHTS)


def test_a_log_of_the_users_is_kept(caffe):
    OUT.mkdir()
    (OUT / "caffe.log").write_text("mine")
    for iterations in (1, 2):
        run_cli(*TRAIN[:4], "--iterations", iterations)
    assert (OUT / "caffe.log").read_text() == "mine"
    assert sorted(path.name for path in OUT.glob("*.log")) == ["caffe-2.log", "caffe.log"]


@pytest.mark.parametrize("lost", ["*", "iter_4.*"])
def test_finished_weights_outlive_their_snapshots(lost):
    run_cli(*TRAIN)
    for path in (OUT / "snapshots").glob(lost):
        path.unlink()
    assert "would lose it" in train_expecting_error()
    assert "one of the inputs" in train_expecting_error("--overwrite", "--weights", WEIGHTS)


def test_a_rerun_reports_what_changed():
    run_cli(*TRAIN)
    assert "other starting weights" in train_expecting_error(
        "--weights", shutil.copy(WEIGHTS, "w.caffemodel")
    )
    replace_in_file("solver.prototxt", "0.01", "0.02")
    assert (
        "base_lr 0.02 instead of 0.01" in train_expecting_error()
        and "base_lr" in train_expecting_error("--iterations", 8)
    )
    replace_in_file("solver.prototxt", "0.02", "0.01")
    Path("other").mkdir()
    write_shards(Path("other"), 4, y=(1, 2, 2), x=(1, 2, 2))
    assert "other data (by its checksum)" in train_expecting_error("--data", "other")
    run_cli(*TRAIN, "--data", "other", "--overwrite", "--iterations", 1)
    assert {path.stem for path in (OUT / "snapshots").iterdir()} == {"iter_1"}


def test_an_edit_of_the_runs_own_copies_is_a_change_too():
    run_cli(*TRAIN)
    own = ["train", "out/solver.prototxt", *TRAIN[2:]]
    run_cli(*own, "--iterations", 5)
    replace_in_file("out/train_val.prototxt", "batch_size: 2", "batch_size: 1")
    assert "another net" in run_cli_expecting_error(*own)


def test_an_unfinished_run_accepts_a_new_solver_and_records_it(monkeypatch, capsys):
    call_at_step(monkeypatch, 2, make_failing_function(MemoryError))
    run_cli_expecting_error(*TRAIN)
    halfway = WEIGHTS.read_bytes()
    replace_in_file("solver.prototxt", "0.01", "0")
    with pytest.raises(SystemExit) as exit:
        main(TRAIN)
    assert not exit.value.code and "base_lr 0.0 instead of 0.01" in capsys.readouterr().err
    assert WEIGHTS.read_bytes() == halfway and (OUT / "snapshots/iter_4.caffemodel").exists()
    starts = json.loads((OUT / "run.json").read_text())["starts"]
    assert [(s["iteration"], s["solver"]["base_lr"]) for s in starts] == [(0, 0.01), (2, 0)]


def test_a_run_is_extended_with_moved_data_and_keeps_its_metadata(tmp_path):
    run_cli(*TRAIN[:3], "first", *TRAIN[4:])
    start = Path("first/weights.caffemodel")
    run_cli(*TRAIN, "--weights", start.absolute(), "--data", tmp_path / "data")
    shutil.copytree("data", "moved", copy_function=shutil.copyfile)
    shutil.rmtree("data")
    replace_in_file("net.prototxt", "data/", "moved/")
    replace_in_file("solver.prototxt", "snapshot: 2", "snapshot: 1  # more often\n")
    (OUT / "deploy.prototxt").write_text("mine")
    run_cli(*TRAIN, "--iterations", 6)
    assert (OUT / "history.csv").read_text().split()[-1].startswith("6,")
    assert (OUT / "deploy.prototxt").read_text() == "mine"
    text = (OUT / "run.json").read_text()
    metadata = json.loads(text)
    assert metadata["starting_weights_sha256"] == hashlib.sha256(start.read_bytes()).hexdigest()
    assert metadata["feeds"][0]["files"] == 2 and tmp_path.name not in text
    last = metadata["starts"][-1]
    assert (last["iteration"], last["seed"], last["solver"]["max_iter"]) == (4, 7, 6)
    assert last["software"]["caffe-intrinsic"] == __version__ and last["software"]["torch"]


def test_an_edit_during_training_survives_and_so_does_the_training(monkeypatch):
    call_at_step(monkeypatch, 3, lambda: (OUT / "history.csv").write_text("mine"))
    assert "history.csv has been changed" in run_cli_expecting_error(*TRAIN)
    assert (OUT / "history.csv").read_text() == "mine"
    assert WEIGHTS.read_bytes() == (OUT / "snapshots/iter_4.caffemodel").read_bytes()


def test_a_second_writer_is_rejected():
    with lock_directory(OUT):
        assert "another command" in run_cli_expecting_error(*TRAIN)


def test_a_full_disk_leaves_a_run_that_resumes(monkeypatch):
    run_cli(*TRAIN)
    finished = WEIGHTS.read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(
            TorchEngine, "save", make_failing_function(OSError(errno.ENOSPC, "No space left"))
        )
        assert "iter_6.caffemodel: No space left" in run_cli_expecting_error(
            *TRAIN, "--iterations", 6
        )
    assert WEIGHTS.read_bytes() == finished and not list(OUT.rglob(".partial-*"))
    run_cli(*TRAIN, "--iterations", 6)
    assert WEIGHTS.read_bytes() != finished
