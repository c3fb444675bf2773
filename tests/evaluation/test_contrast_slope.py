"""The contrast slope, on synthetic albedos with known slopes."""

import json
import re

import numpy as np
import pytest
from helpers import run_cli
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

from caffe_intrinsic.evaluation.metrics import compute_contrast_slope
from caffe_intrinsic.images.write import write_image

ALL_VALID = np.ones((16, 60), bool)


def create_stripes(left, right):
    albedo = np.full((16, 60, 3), left, np.float32)
    albedo[:, 30:] = right
    return albedo


@given(st.integers(0, 99), st.floats(1e-3, 1e3))
def test_slope_equals_its_definition_at_any_scale(seed, scale):
    def compute_log(albedo):
        return np.log(gaussian_filter(albedo.mean(2), 2, mode="mirror") / albedo.mean() + 0.02)

    truth, noise = np.random.default_rng(seed).random((2, 16, 60, 3), np.float32) ** 3
    estimate = truth + noise
    expected = np.polyfit(compute_log(truth).ravel(), compute_log(estimate).ravel(), 1)[0]
    slope = compute_contrast_slope(truth, scale * estimate, ALL_VALID)
    assert slope == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("exponent", [-1, 0, 0.5, 1, 1.5])
def test_slope_of_a_power_of_the_truth_is_the_exponent(exponent):
    truth = create_stripes(0.3, 0.6)
    slope = compute_contrast_slope(truth, truth**exponent, ALL_VALID)
    assert slope == pytest.approx(exponent, abs=0.01)


def test_invalid_pixels_have_no_influence():
    valid = ALL_VALID.copy()
    valid[:, 26:34] = False
    truth = create_stripes(0.2, 0.8)
    estimate = create_stripes(0.4, 0.6)
    truth[~valid] = 0
    estimate[~valid] = 100
    expected = np.log(1.22 / 0.82) / np.log(1.62 / 0.42)
    assert compute_contrast_slope(truth, estimate, valid) == pytest.approx(expected, abs=1e-4)


def test_constant_truth_has_no_slope_and_a_black_estimate_has_zero():
    stripes = create_stripes(0.2, 0.8)
    assert np.isnan(compute_contrast_slope(create_stripes(0.3, 0.3), stripes, ALL_VALID))
    assert compute_contrast_slope(stripes, 0 * stripes, ALL_VALID) == pytest.approx(0, abs=1e-6)


def test_report_marks_the_slope_nearest_to_one(tmp_path):
    truth = create_stripes(0.3, 0.6)
    for name in ("clean", "albedo"):
        write_image(tmp_path / "data" / name / "scene/frame_1.png", truth)
    exponents = {"low": 0.3, "nearest": 0.9, "high": 1.4}
    arguments = []
    for name, exponent in exponents.items():
        write_image(tmp_path / name / "clean/scene/frame_1_albedo.npy", truth**exponent)
        arguments += ["--predictions", tmp_path / name]

    table = run_cli("eval", tmp_path / "data", *arguments, "-o", tmp_path / "report")

    summary = json.loads((tmp_path / "report/results.json").read_text())["summary"]["all"]
    slopes = {name: summary[name]["contrast_slope"] for name in exponents}
    assert slopes == pytest.approx(exponents, abs=0.02)
    assert "Contrast slope" in table
    page = (tmp_path / "report/report.html").read_text()
    best_cells = re.findall(r'class="best">([^<]+)', page)
    assert [name for name, slope in slopes.items() if f"{slope:.4f}" in best_cells] == ["nearest"]
