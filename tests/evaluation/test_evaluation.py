import csv
import json
import shutil
import tarfile

import cv2
import numpy as np
import pytest
from helpers import run_cli, run_cli_expecting_error
from hypothesis import given
from hypothesis import strategies as st

from caffe_intrinsic.datasets.benchmarks import open_benchmark
from caffe_intrinsic.evaluation import metrics, scoring
from caffe_intrinsic.methods.retinex import TUNED_THRESHOLDS


@pytest.fixture(scope="module")
def mit_evaluation(outside_data):
    return scoring.evaluate(open_benchmark(outside_data / "mit"), ["retinex", "paper-geometry"])


def test_retinex_matches_grosse_et_als_code(mit_evaluation, outside_data):
    for row in csv.DictReader((outside_data / "mit-reference-lmse.csv").read_text().splitlines()):
        for method, column in (
            ("retinex", "colour_retinex"),
            ("albedo is constant", "all_shading"),
            ("albedo is the image", "all_albedo"),
        ):
            assert mit_evaluation.scores[method][row["object"]]["lmse"] == pytest.approx(
                float(row[column]), abs=1e-3
            ), (method, row)
    means = [scores["retinex"]["lmse"] for scores in mit_evaluation.compute_summary().values()]
    assert means == pytest.approx([0.0298, 0.0288, 0.0308], abs=2e-4)
    assert all(
        actual == pytest.approx(TUNED_THRESHOLDS) for actual in mit_evaluation.thresholds.values()
    )
    assert "depth and normals" in mit_evaluation.skipped["paper-geometry"]


def test_baselines_have_their_known_rmse(mit_evaluation):
    for method, expected in (
        ("albedo is constant", [0.3028, 0.3663]),
        ("albedo is the image", [0.3063, 0.5623]),
    ):
        scores = mit_evaluation.compute_summary()["all"][method]
        assert [scores["albedo_rmse"], scores["lighting_rmse"]] == pytest.approx(expected, abs=1e-4)


def test_networks_beat_the_baselines_on_unseen_renders(tmp_path):
    run_cli("render", "-o", tmp_path, "--count", 20, "--size", "160x120", "--seed", 77)
    scores = scoring.evaluate(
        open_benchmark(tmp_path), ["paper-shading", "unet-small", "unet-large"]
    ).compute_summary()["all"]
    for model in ("paper-shading", "unet-small", "unet-large"):
        for metric in ("albedo_rmse", "lmse"):
            assert scores[model][metric] < min(
                scores[g][metric] for g in ("albedo is constant", "albedo is the image")
            )


@given(st.integers(0, 99), st.integers(20, 55), st.integers(20, 55))
def test_local_error_equals_its_definition(seed, height, width):
    truth, estimate, chance = np.random.default_rng(seed).random((3, height, width))
    mask = chance > 0.3
    error = 0
    total = 0
    for top in range(0, height - 19, 10):
        for left in range(0, width - 19, 10):
            window = np.s_[top : top + 20, left : left + 20]
            t = truth[window][mask[window]]
            e = estimate[window][mask[window]]
            error = error + np.sum((t - e * (t @ e) / (e @ e)) ** 2)
            total = total + t @ t
    assert metrics.compute_local_error(truth, 7 * estimate, mask) == pytest.approx(error / total)


def compute_light_leak(albedos):
    actual = metrics.AlbedoVariance()
    for albedo in albedos:
        actual.add(metrics.compute_masked_log(albedo.astype("f4"), np.ones(len(albedo), bool)))
    return actual.compute_ratio()


def test_light_leak_is_the_ratio_of_two_deviations():
    rng = np.random.default_rng(0)
    true_albedo = np.exp(rng.normal(0, 0.4, (5000, 3)))
    assert compute_light_leak([true_albedo, 3 * true_albedo]) < 1e-6
    lit = [true_albedo * np.exp(rng.normal(0, 0.1, true_albedo.shape)) for _ in range(40)]
    assert compute_light_leak(lit) == pytest.approx(0.25, abs=0.01)


def write_synthetic_mit(root, name="cup1"):
    directory = root / "MIT-intrinsic/data" / name
    directory.mkdir(parents=True)
    rng = np.random.default_rng(0)
    for stem in [
        "reflectance",
        "diffuse",
        "shading",
        "mask",
        *(f"light{k:02d}" for k in range(1, 11)),
    ]:
        cv2.imwrite(directory / f"{stem}.png", rng.integers(9000, 60000, (24, 24, 3), np.uint16))
    return directory


def test_mit_is_found_at_every_level(tmp_path):
    directory = write_synthetic_mit(tmp_path)
    for level in (directory, *directory.parents[:3]):
        assert list(open_benchmark(level).scenes) == ["cup1"]
    (directory / "light07.png").unlink()
    assert "light07.png" in run_cli_expecting_error("eval", tmp_path, "--model", "retinex")


def test_reports_keep_names_as_text(tmp_path):
    name = "=1+1<script>"
    write_synthetic_mit(tmp_path, name)
    table = run_cli("eval", tmp_path, "--model", "retinex", "-o", tmp_path / "out")
    scores = json.loads((tmp_path / "out/results.json").read_text())["subjects"]["retinex"][name]
    assert f"{scores['lmse']:.4f}" in table
    assert "<script>" not in (tmp_path / "out/report.html").read_text()
    assert f"retinex,'{name}," in (tmp_path / "out/results.csv").read_text()


def test_mit_is_offered_and_downloaded(server, empty_cache, tmp_path):
    write_synthetic_mit(tmp_path)
    with tarfile.open(server.directory / "mit.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "MIT-intrinsic", "MIT-intrinsic")
        archive.add(tmp_path / "MIT-intrinsic/data/cup1/mask.png", "../outside.png")
    (server.directory / "page").write_text("<html>")
    assert "--download" in run_cli_expecting_error("eval")
    for path, message in (("gone", "HTTP 404"), ("cut/x", "cut"), ("page", "not a sound archive")):
        assert message in run_cli_expecting_error(
            "eval", "--download", "--url", f"{server.url}/{path}"
        )
        assert not list(empty_cache.iterdir())
    assert "MIT, all (1)" in run_cli(
        "eval", "--download", "--url", f"{server.url}/moved/mit.tar.gz", "--model", "retinex"
    )
    assert [path.name for path in empty_cache.iterdir()] == ["mit"]
    shutil.rmtree(server.directory)
    assert "MIT, all (1)" in run_cli("eval", "--model", "retinex")
