"""Bootstrap intervals of means, and paired differences between methods."""

import json
import math

import numpy as np
import pytest
from scipy import stats

from caffe_intrinsic.datasets.benchmarks.benchmark import Benchmark
from caffe_intrinsic.evaluation.bootstrap import estimate_mean
from caffe_intrinsic.evaluation.report import REPORT_FORMATTERS, format_text_report
from caffe_intrinsic.evaluation.scoring import Evaluation


@pytest.mark.parametrize("subject_count", [3, 8, 40])
def test_an_interval_covers_the_true_mean_95_times_in_100(subject_count):
    samples = np.random.default_rng(0).normal(size=(2000, subject_count))
    false_positive_rate = np.mean([estimate_mean(values).excludes_zero for values in samples])
    assert false_positive_rate == pytest.approx(0.05, abs=0.015)


def test_missing_values_are_left_out_and_one_subject_has_no_interval():
    assert estimate_mean(np.array([1, np.nan, 2, 6])) == estimate_mean(np.array([1.0, 2, 6]))
    single = estimate_mean(np.array([np.nan, 2]))
    assert single.mean == 2 and math.isnan(single.margin) and not single.excludes_zero
    assert math.isnan(estimate_mean(np.array([np.nan])).mean)


def test_every_report_tells_a_small_consistent_gain_from_chance():
    """The subjects vary far more than the methods do, so only pairing can find the gain."""
    rng = np.random.default_rng(0)
    first = rng.uniform(0.1, 0.9, 30)
    noise = rng.normal(0, 0.002, 30)
    values = {"first": first, "better": first - 0.01 + noise, "equal": first + noise - noise.mean()}
    values["partial"] = np.where(first > 0.5, values["better"], np.nan)
    scenes = [f"scene{index}" for index in range(30)]
    scores = {
        method: {scene: {"lmse": value} for scene, value in zip(scenes, row, strict=True)}
        for method, row in values.items()
    }
    evaluation = Evaluation(Benchmark("renders", dict.fromkeys(scenes)), ["lmse"], scores)

    record = json.loads(REPORT_FORMATTERS["results.json"](evaluation))
    expected = stats.ttest_1samp(first, 0).confidence_interval()
    assert record["intervals"]["all"]["first"]["lmse"] == pytest.approx(expected, abs=0.005)
    assert record["differences_from"] == "first"
    differences = {method: row["lmse"] for method, row in record["differences"]["all"].items()}
    assert list(differences) == ["better", "equal", "partial"]
    expected = stats.ttest_rel(values["better"], first).confidence_interval()
    assert differences["better"]["interval"] == pytest.approx(expected, abs=5e-5)
    assert differences["partial"]["mean"] == pytest.approx(-0.01, abs=0.002)

    low, high = differences["better"]["interval"]
    margin = (high - low) / 2
    html = REPORT_FORMATTERS["report.html"](evaluation)
    for report in (format_text_report(evaluation), html):
        assert f"{first.mean():.4f} ±0.0" in report
        assert f"{differences['better']['mean']:.4f} ±{margin:.4f}*" in report
        assert f"+0.0000 ±{margin:.4f}" in report and f"+0.0000 ±{margin:.4f}*" not in report
    assert "of the 30 scenes" in html
