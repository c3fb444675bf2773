"""Files that an earlier release wrote open without loss."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import read_npz, run_cli

from caffe_intrinsic import decompose
from caffe_intrinsic.datasets.renders import find_samples
from caffe_intrinsic.datasets.shards import Shards
from caffe_intrinsic.formats.caffemodel import read_weights
from caffe_intrinsic.images.read import read_image

FIXTURES = Path(__file__).with_name("format-1")
EXPECTED = read_npz(FIXTURES / "expected.npz")
PASSES = ["albedo", "shading", "mask", "normals", "depth"]


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FIXTURES, tmp_path / "stored"))


def test_renders_read_as_they_did():
    samples = [files.read() for files in find_samples(Path("renders"))]
    for name in PASSES:
        means = np.stack([getattr(sample, name) for sample in samples]).astype("f4").mean((1, 2))
        np.testing.assert_allclose(means, EXPECTED[f"renders_{name}"], rtol=1e-5)


def test_renders_can_be_extended():
    before = {path: path.read_bytes() for path in Path("renders").glob("*/*/*")}
    run_cli("render", "-o", "renders", "--count", 6, "--size", "16x12", "--seed", 5, "--jobs", 1)
    assert len([files.read() for files in find_samples(Path("renders"))]) == 6
    assert before == {path: path.read_bytes() for path in before}


@pytest.mark.parametrize("part", ["train", "val"])
def test_shards_read_as_they_did(part):
    names = ["image", *PASSES]
    rows = Shards(Path(f"shards/{part}.txt"), names)
    assert {path.parent for path in rows.paths} == {Path("shards").absolute()}
    means = [[rows[k][name].mean() for name in names] for k in range(rows.rows)]
    np.testing.assert_allclose(means, EXPECTED[part], rtol=1e-5)


def test_shards_can_be_regenerated_in_their_directory():
    run_cli("make-hdf5", "renders", "-o", "shards", "--crop", 4)
    assert Shards(Path("shards/train.txt"), ["image"]).shapes == {"image": (3, 4, 4)}
    assert len(list(Path("shards").glob("*.h5"))) == 2


@pytest.mark.parametrize("solver", ["recipe/solver.prototxt", "{run}/solver.prototxt"])
@pytest.mark.parametrize("engine", ["caffe", "torch"])
def test_an_unfinished_run_ends_where_an_uninterrupted_one_did(caffe, engine, solver):
    run = Path(f"run-{engine}")
    history = (run / "history.csv").read_text()
    run_cli("train", solver.format(run=run), "-o", run, "--data", "shards", "--engine", engine)
    assert (run / "history.csv").read_text().startswith(history)
    actual_blob, expected_blob = map(
        read_weights, [run / "weights.caffemodel", Path("model/unbroken.caffemodel")]
    )
    for actual, expected in zip(actual_blob["conv"], expected_blob["conv"], strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_a_model_directory_decomposes_as_it_did_and_installs(empty_cache):
    run_cli("zoo", "download", "model/readme.md")
    for model in (Path("model"), "unbroken"):
        shading = decompose("layers/photo.png", model).shading
        np.testing.assert_allclose(shading, EXPECTED["model_shading"], rtol=1e-4)


@pytest.mark.parametrize("suffix", ["png", "tiff", "exr", "npy"])
def test_layer_files_multiply_back(suffix):
    albedo, shading = (f"layers/photo_{layer}.{suffix}" for layer in ("albedo", "shading"))
    run_cli("compose", "--albedo", albedo, "--shading", shading, "-o", "out.npy")
    photo = read_image("layers/photo.png").pixels
    np.testing.assert_allclose(np.load("out.npy"), photo, atol=2e-4)
