"""Each dataset type from its files to its scores, and other tools' predictions on it."""

import csv
import json
import shutil
import tracemalloc
from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers import run_cli, run_cli_expecting_error
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

from caffe_intrinsic.datasets.benchmarks import iiw, open_benchmark
from caffe_intrinsic.evaluation import metrics, scoring
from caffe_intrinsic.images.write import write_image

CASES = Path(__file__).parent / "cases"
ALBEDO = np.random.default_rng(0).uniform(0.2, 0.9, (32, 40, 3)).astype("f4")
SHADOW = np.where(np.arange(40)[:, None] < 20, [0.1, 0.15, 0.3], 1).astype("f4")


def save_image(root, images):
    for name, pixels in images.items():
        write_image(root / name, np.ascontiguousarray(pixels, "f4"))
    return root


def compute_scores(data, *predictions, only=None):
    benchmark = open_benchmark(data, only)
    return scoring.evaluate(benchmark, [], predictions=predictions).compute_summary()["all"]


@given(st.integers(0, 99), st.integers(2, 5))
def test_the_metrics_on_photos_equal_their_definitions(seed, lights):
    def log(x, sigma):
        return np.log(gaussian_filter(x, (sigma, sigma, 0), mode="mirror") / x.mean() + 0.02)

    def compute_deviations(shaded, lit):
        change = log(shaded, 1.5) - log(lit, 1.5)
        tint = change - change.mean(2, keepdims=True)
        return np.sqrt([change.var((0, 1)).mean(), tint.var((0, 1)).mean()])

    images = np.random.default_rng(seed).random((6, 36, 40, 3), "f4") ** 3
    photos = images[:2]
    albedos = images[:2] * (1 + images[2:4])
    fine, actual = (log(x[1], 1) - log(x[1], 8) for x in (photos, albedos))
    expected = [
        *compute_deviations(*albedos) / compute_deviations(*photos),
        np.sum(actual * fine) / np.sum(fine**2),
    ]
    measured = metrics.ShadowPair(*albedos).relative_to(metrics.ShadowPair(*photos))
    assert measured == pytest.approx(expected, rel=1e-3)

    leak = metrics.AlbedoVariance()
    logs = np.array([log(x, 1) for x in images[:lights]])
    for image in images[:lights]:
        leak.add(metrics.compute_blurred_log(image, 1))
    logs -= logs.mean((1, 2, 3), keepdims=True)
    expected = np.sqrt(logs.var(0).mean() / logs.mean(0).var((0, 1)).mean())
    assert leak.compute_ratio() == pytest.approx(expected, rel=1e-3)


def test_retinex_and_the_photo_have_their_known_colour_leak(outside_data):
    actual = scoring.evaluate(
        open_benchmark(outside_data / "relit"), ["retinex"]
    ).compute_summary()["all"]
    leaks = [actual[method]["colour_leak"] for method in ("retinex", "albedo is the image")]
    assert leaks == pytest.approx([0.452, 0.385], abs=0.005)


@pytest.mark.parametrize(
    ("shaded", "lit"),
    [
        ("shadow/_MG_1", "shadow_free/_MG_1_no_shadow"),
        ("SRD/test_data/shadow/1", "SRD/test_data/shadow_free/1_free"),
        ("ISTD_Dataset/test/test_A/90-1", "ISTD_Dataset/test/test_C/90-1"),
    ],
)
def test_shadow_pairs_tell_a_true_albedo_from_the_photo(shaded, lit, tmp_path):
    data = save_image(tmp_path / "data", {f"{shaded}.png": ALBEDO * SHADOW, f"{lit}.png": ALBEDO})
    truth = {f"{shaded}_albedo.exr": ALBEDO / 2, f"{lit}_albedo.npy": ALBEDO}
    actual = compute_scores(data, save_image(tmp_path / "truth", truth))
    assert list(actual["truth"].values()) == pytest.approx([0, 0, 1], abs=0.01)
    assert list(actual["albedo is the image"].values()) == pytest.approx([1, 1, 1], abs=1e-4)
    assert actual["albedo is constant"]["texture_kept"] == pytest.approx(0, abs=1e-4)
    save_image(data, {f"{lit}.png": ALBEDO[:20]})
    assert "is not the same view as" in run_cli_expecting_error("eval", data, "--model", "retinex")
    save_image(data, {f"{shaded}-other.png": ALBEDO})
    assert "-other.png has no image of the same name" in run_cli_expecting_error("eval", data)


def test_a_published_dataset_is_scored_on_its_test_split(tmp_path):
    parts = ("train", "test")
    save_image(tmp_path, {f"{part}/{part}_{k}/1.png": ALBEDO for part in parts for k in "ABC"})
    assert list(open_benchmark(tmp_path).scenes) == ["test/1"]
    assert list(open_benchmark(tmp_path, "train").scenes) == ["train/1"]
    assert list(open_benchmark(tmp_path, "all").scenes) == ["test/1", "train/1"]
    assert "only: all, test, train" in run_cli_expecting_error(
        "eval", tmp_path, "--only", "choosing"
    )


def test_relit_scenes_have_any_number_of_lights(tmp_path):
    lights = {
        "a/sun": 1,
        "a/lamp": SHADOW,
        "a/flash": SHADOW[::-1],
        "b/image1": 0.5,
        "b/image2": SHADOW,
    }
    data = save_image(tmp_path / "data", {f"{name}.exr": ALBEDO * k for name, k in lights.items()})
    save_image(data, {f"{name}_albedo.exr": ALBEDO for name in lights})
    actual = compute_scores(data, data)
    assert actual["data"]["colour_leak"] < 1e-3 < 0.5 < actual["albedo is the image"]["colour_leak"]
    assert "holds no set" in run_cli_expecting_error("eval", data / "a")
    save_image(data, {"c/only.png": ALBEDO})
    assert "needs two lights" in run_cli_expecting_error("eval", data)


def write_judgements(path, comparisons):
    """Points 1 to 4 lie in the four quarters, and point 5 is on glass."""
    positions = [(0.1, 0.1), (1, 0.2), (0.2, 0.9), (0.9, 1), (0.5, 0.5)]
    points = [{"id": k, "x": x, "y": y, "opaque": k < 5} for k, (x, y) in enumerate(positions, 1)]
    keys = ("point1", "point2", "darker", "darker_score")
    listed = [dict(zip(keys, comparison, strict=True)) for comparison in comparisons]
    path.write_text(json.dumps({"intrinsic_points": points, "intrinsic_comparisons": listed}))


def test_whdr_weighs_the_judgements_that_count(tmp_path):
    quarters = np.kron([[0.2, 0.215], [0.23, 0.6]], np.ones((16, 20)))
    data = (
        save_image(tmp_path, {f"data/{k}.png": np.dstack([quarters] * 3) for k in (54, 60)})
        / "data"
    )
    right = [(1, 2, "E", 1), (1, 3, "1", 2), (4, 2, "2", 4)]
    wrong = [(1, 2, "1", 0.5), (1, 4, "2", 1.5), (3, 4, "E", 1)]
    void = [(1, 5, "1", 9), (1, 4, None, 9), (1, 4, "2", None), (1, 4, "2", -1)]
    write_judgements(data / "54.json", right + wrong + void)
    write_judgements(data / "60.json", void)
    actual = compute_scores(tmp_path)
    assert actual["albedo is the image"]["whdr"] == pytest.approx(0.3)
    assert actual["albedo is constant"]["whdr"] == pytest.approx(0.8)
    (data / "60.json").write_text("{")
    assert "60.json does not hold" in run_cli_expecting_error(
        "eval", tmp_path, "--model", "retinex"
    )


def test_iiws_test_split_is_every_fifth_name_of_the_whole_set(tmp_path, monkeypatch):
    for number in range(5, 17):
        write_judgements(save_image(tmp_path, {f"{number}.png": ALBEDO}) / f"{number}.json", [])
    assert len(open_benchmark(tmp_path).scenes) == 12
    monkeypatch.setattr(iiw, "FULL_IMAGE_COUNT", 12)
    assert list(open_benchmark(tmp_path).scenes) == ["10", "15", "8"]
    assert run_cli("eval", tmp_path, "--model", "retinex").startswith("| IIW, test split (3)")


@pytest.mark.parametrize("directory", ["sintel", "sintel/training/clean", "sintel-extras"])
def test_sintel_is_scored_where_it_has_truth(directory):
    actual = compute_scores(CASES / directory)["albedo is the image"]
    assert actual["albedo_rmse"] == pytest.approx(0.1482, abs=1e-4)


@pytest.mark.parametrize("directory", ["sintel/test", "sintel/training/albedo"])
def test_sintel_needs_both_of_its_passes(directory):
    assert "clean and albedo passes" in run_cli_expecting_error("eval", CASES / directory)


def test_a_longer_shot_takes_no_more_memory(tmp_path):
    def measure_peak_memory(frames):
        large = np.tile(ALBEDO, (3, 3, 1))
        for k in range(frames):
            save_image(
                tmp_path, {f"{part}/one/frame_{k}.png": large for part in ("clean", "albedo")}
            )
        tracemalloc.start()
        compute_scores(tmp_path)
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    short = measure_peak_memory(4)
    assert measure_peak_memory(24) < 1.3 * short


def write_glossy_mit(root, specular):
    for name, strength in specular.items():
        stems = ["reflectance", "diffuse", "shading", *(f"light{k:02d}" for k in range(1, 11))]
        files = dict.fromkeys(stems, ALBEDO / 2) | {"original": ALBEDO / 2 + strength}
        (root / name).mkdir(parents=True)
        for stem, pixels in (files | {"mask": np.ones_like(ALBEDO) * (SHADOW == 1)}).items():
            cv2.imwrite(root / name / f"{stem}.png", (pixels * 65535).round().astype(np.uint16))
    return root


def test_gloss_left_covers_the_glossy_objects_inside_their_masks(tmp_path):
    data = write_glossy_mit(tmp_path / "mit", {"apple": 0.2, "box": 0.005})
    tool = save_image(
        tmp_path / "tool", {f"{name}/original_albedo.npy": ALBEDO for name in ("apple", "box")}
    )
    assert compute_scores(data, tool)["tool"]["gloss_left"] == 1
    actual = np.ones_like(ALBEDO) * np.where(SHADOW == 1, 0.15, 9)
    save_image(tool, {f"{name}/original_highlights.npy": actual for name in ("apple", "box")})
    actual = compute_scores(data, tool)["tool"]
    assert actual["gloss_left"] == pytest.approx(0.25, abs=1e-3) and np.isnan(actual["lmse"])


def test_the_validation_split_leaves_the_test_split_unread(tmp_path):
    write_glossy_mit(tmp_path, {"box": 0, "cup1": 0, "deer": 0})
    for path in (tmp_path / "deer").iterdir():
        path.write_text("damaged")
    table = run_cli("eval", tmp_path, "--only", "choosing", "--model", "retinex")
    assert table.startswith("| MIT, choosing half (2)") and table.count("| retinex") == 1


def test_decomposes_results_score_as_the_model_does(tmp_path):
    data = save_image(
        tmp_path / "data", {"shadow/a.png": ALBEDO * SHADOW, "shadow_free/a.png": ALBEDO}
    )
    for directory in data.iterdir():
        run_cli(
            "decompose",
            directory,
            "-o",
            tmp_path / "retinex" / directory.name,
            "--model",
            "retinex",
        )
    out = tmp_path / "out"
    run_cli("eval", data, "--model", "retinex", "--predictions", tmp_path / "retinex", "-o", out)
    rows = list(csv.reader((out / "results.csv").read_text().splitlines()))
    assert [row[0] for row in rows[:3]] == ["method", "retinex", f"{tmp_path / 'retinex'}/"]
    assert np.array(rows[1][2:], float) == pytest.approx(np.array(rows[2][2:], float), abs=1e-3)
    assert (out / "report.html").read_text().count("<img") == 2 * (1 + 2 + 3)


@pytest.mark.parametrize("start", ["training/clean/one", "clean/one", "one"])
def test_predictions_start_at_any_level_and_have_any_size(start, tmp_path):
    [view] = open_benchmark(CASES / "sintel").scenes["one"]().views
    save_image(tmp_path, {f"{start}/frame_0001_albedo.exr": view.albedo.repeat(2, 0).repeat(2, 1)})
    actual = compute_scores(CASES / "sintel", tmp_path)[tmp_path.name]
    assert [actual["albedo_rmse"], actual["lighting_rmse"]] == pytest.approx([0, 0], abs=1e-5)
    save_image(tmp_path, {f"{start}/frame_0001_shading.exr": view.shading + 0.5})
    assert compute_scores(CASES / "sintel", tmp_path)[tmp_path.name][
        "lighting_rmse"
    ] == pytest.approx(0.5)


def test_unusable_predictions_are_named(tmp_path):
    data = save_image(tmp_path / "data", {"test_A/a.png": ALBEDO * SHADOW, "test_C/a.png": ALBEDO})
    tool = tmp_path / "tool"
    for name, pixels, message in (
        ("a_albedo.png", ALBEDO, "tool/test_A/a_albedo.* is missing, as are 1 more"),
        ("test_A/a_albedo.png", ALBEDO, "tool/test_C/a_albedo.* is missing"),
        ("test_C/a_albedo.png", ALBEDO.transpose(1, 0, 2), "is 32×40, not the shape of"),
        ("test_C/a_albedo.exr", ALBEDO, "keep one"),
    ):
        assert message in run_cli_expecting_error(
            "eval", data, "--predictions", save_image(tool, {name: pixels})
        )


def test_an_output_conflict_is_detected_before_scoring(tmp_path):
    data = shutil.copytree(CASES / "sintel", tmp_path / "data")
    out = tmp_path / "out"
    command = ("eval", data, "--model", "retinex", "-o", out)
    run_cli(*command)
    run_cli(*command)
    header = (out / "results.csv").read_text().splitlines()[0]
    assert header == (
        "method,subject,albedo_rmse,lighting_rmse,albedo_rmse_aligned,lighting_rmse_aligned,"
        "albedo_mse_aligned,lmse,light_leak,contrast_slope"
    )
    (out / "results.csv").write_text("mine")
    assert "results.csv has been changed" in run_cli_expecting_error(
        *command, "--model", "no-such-model"
    )
    assert (out / "results.csv").read_text() == "mine"
    run_cli(*command, "--overwrite")
    assert (out / "results.csv").read_text().startswith(header)
