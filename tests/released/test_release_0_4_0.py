"""Files that version 0.4.0 wrote open whole."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import read_npz, run_cli, run_cli_expecting_error
from PIL import Image

from caffe_intrinsic import Decomposition, decompose
from caffe_intrinsic.datasets.shards import Shards
from caffe_intrinsic.formats.caffemodel import read_weights
from caffe_intrinsic.images.colour import encode_srgb
from caffe_intrinsic.images.read import read_image

FIXTURES = Path(__file__).with_name("0.4.0")
RENDERS = Path(__file__).with_name("format-1") / "renders"
EXPECTED = read_npz(FIXTURES / "expected.npz")
LAYERS = ("albedo", "shading", "highlights")


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FIXTURES, tmp_path / "workspace"))


def assert_same_image(actual_path, expected_path):
    actual = read_image(actual_path)
    expected = read_image(expected_path)
    assert (actual.alpha is None) == (expected.alpha is None)
    visible = np.s_[:]
    if expected.alpha is not None:
        np.testing.assert_allclose(actual.alpha, expected.alpha, atol=1e-3)
        visible = expected.alpha > 0
    levels = [encode_srgb(image.pixels, np.uint8).astype(int) for image in (actual, expected)]
    assert np.abs(levels[0] - levels[1])[visible].max() <= 1


@pytest.mark.parametrize("name", ["opaque.png", "opaque.tiff", "opaque.exr", "transparent.png"])
def test_layers_keep_their_values_and_multiply_back(name):
    stem, suffix = name.split(".")
    paths = {layer: f"results/{stem}_{layer}.{suffix}" for layer in LAYERS}
    for layer, path in paths.items():
        pixels = read_image(path).pixels
        np.testing.assert_allclose(pixels, EXPECTED[f"{stem}_{layer}"], rtol=1e-3, atol=1e-4)
    run_cli("compose", "--albedo", paths["albedo"], "--shading", paths["shading"], "-o", "out.png")
    assert_same_image("out.png", f"photos/{stem}.png")


@pytest.mark.parametrize("stem", ["opaque", "transparent"])
def test_an_albedo_and_its_photo_give_the_photo(stem):
    photo = f"photos/{stem}.png"
    run_cli("compose", "--albedo", f"results/{stem}_albedo.png", "--photo", photo, "-o", "out.png")
    assert_same_image("out.png", photo)


def test_the_manifest_tells_unedited_results_from_edited_ones():
    command = "decompose", "-o", "results", "--model", "retinex"
    albedo = Path("results/opaque_albedo.png")
    before = albedo.read_bytes()
    run_cli(*command, "photos/opaque.png")
    assert albedo.read_bytes() != before
    Path("results/transparent_albedo.png").write_bytes(before)
    assert "has been changed" in run_cli_expecting_error(*command, "photos/transparent.png")


@pytest.mark.parametrize("options", [["-o", "results"], ["-o", "psd", "--format", "psd"]])
def test_the_manifest_tells_the_same_input_from_another_at_its_path(options):
    command = "decompose", "--model", "retinex", *options
    run_cli(*command, "photos/transparent.png")
    Image.open("photos/opaque.png").rotate(180).save("photos/opaque.png")
    assert "another input" in run_cli_expecting_error(*command, "photos/opaque.png")


@pytest.mark.parametrize("stem", ["opaque", "transparent"])
def test_a_psd_gives_its_albedo_and_its_image(stem):
    run_cli("compose", "--layers", f"psd/{stem}.psd", "-o", "out.png")
    assert_same_image("out.png", f"photos/{stem}.png")
    albedo = Decomposition.open_layers(f"psd/{stem}.psd").albedo
    np.testing.assert_allclose(albedo[:, 3:], EXPECTED[f"{stem}_albedo"][:, 3:], atol=0.006)


@pytest.mark.parametrize("split", ["train", "val"])
def test_augmented_shards_keep_every_dataset(split):
    names = [key.removeprefix(f"{split}_") for key in EXPECTED if key.startswith(f"{split}_")]
    assert {"image", "shading", "highlights", "mask"} <= set(names)
    shards = Shards(Path(f"shards/{split}.txt"), names)
    for name in names:
        means = [shards[index][name].mean() for index in range(shards.rows)]
        np.testing.assert_allclose(means, EXPECTED[f"{split}_{name}"], rtol=1e-5)


def resume_run(name, *options):
    run = Path(f"run-{name}")
    history = (run / "history.csv").read_text()
    run_cli("train", "recipe/solver.prototxt", "-o", run, *options)
    assert (run / "history.csv").read_text().startswith(history)
    assert (run / "snapshots/iter_30.solverstate").exists()
    return np.concatenate([b.ravel() for b in read_weights(run / "weights.caffemodel")["conv"]])


@pytest.mark.parametrize("engine", ["caffe", "torch"])
def test_an_unfinished_run_ends_where_an_uninterrupted_one_did(caffe, engine):
    weights = resume_run(engine, "--engine", engine, "--data", "shards")
    np.testing.assert_allclose(weights, EXPECTED[f"unbroken_{engine}"], atol=1e-4)


def test_an_unfinished_run_on_augmented_crops_resumes():
    weights = resume_run("sampler", "--engine", "torch", "--data", RENDERS, "--crop", 8)
    # The 19 remaining Adam steps move a weight by about 0.001 each, whatever the crops are.
    np.testing.assert_allclose(weights, EXPECTED["unbroken_sampler"], atol=0.04)


@pytest.mark.parametrize("name", ["one-pass", "two-pass"])
def test_an_exported_unet_installs_and_gives_the_same_layers(empty_cache, name):
    run_cli("zoo", "download", name)
    for model in (Path(name), name):
        result = decompose("large.png", model)
        for layer in ("shading", "highlights"):
            actual = getattr(result, layer)[::3, ::3]
            np.testing.assert_allclose(actual, EXPECTED[f"{name}_{layer}"], rtol=1e-3, atol=1e-5)
