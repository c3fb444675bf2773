"""The model-labelled judgements in benchmarks/judgements/, and the script that scores them."""

import json
import runpy
import zlib
from collections import Counter

import numpy as np
import pytest
from helpers import ROOT

from caffe_intrinsic.datasets.benchmarks.iiw import Judgement
from caffe_intrinsic.images.write import write_image

PATHS = sorted((ROOT / "benchmarks/judgements").glob("*.json"))


@pytest.fixture(scope="module")
def script():
    return runpy.run_path(str(ROOT / "benchmarks/score_judgements.py"))


def read_labels(path):
    return [pair["darker"] for pair in json.loads(path.read_text())["intrinsic_comparisons"]]


def test_judgements_match_their_readme():
    assert len(PATHS) == 52
    assert Counter(label for path in PATHS for label in read_labels(path)) == {"1": 221, "E": 197}
    assert {zlib.crc32(f"{path.stem}.jpg".encode()) % 6 for path in PATHS} == {0}


def test_darker_and_equal_pairs_are_scored_separately(script):
    albedo = np.dstack([[[0.1, 0.4]]] * 3)
    left = (0.25, 0.5)
    right = (0.75, 0.5)
    judgements = [
        Judgement([left, right], "1", 1),
        Judgement([left, right], "E", 1),
        Judgement([left, left], "E", 1),
    ]
    assert script["score_albedo"](albedo, judgements) == pytest.approx([1 / 3, 0, 0.5, 2])


def test_constant_albedo_fails_exactly_the_darker_pairs(script, tmp_path):
    for path in PATHS:
        write_image(tmp_path / f"{path.stem}.jpg", np.full((8, 8, 3), 0.5, np.float32))
    darker_fraction = np.mean(
        [labels.count("1") / len(labels) for labels in map(read_labels, PATHS)]
    )
    scores = script["compute_scores"](tmp_path, [])
    assert scores["albedo is constant"] == pytest.approx([darker_fraction, 1, 0, 0])
