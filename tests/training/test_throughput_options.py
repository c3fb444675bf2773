"""`--echo`, `--time-limit` and `--compile`."""

import json
from collections import Counter
from functools import partial
from itertools import count

import pytest
import torch
from helpers import run_cli_expecting_error
from hypothesis import given
from hypothesis import strategies as st
from test_torch_engine import DATA, NETS, SOLVERS, compute_blob_errors, train, write_recipe

from caffe_intrinsic.training import run
from caffe_intrinsic.training.data_echoing import echo_batches

NORMALISED_NET = """
layer { name: "conv" type: "Convolution" bottom: "image" top: "x" convolution_param { num_output: 3 kernel_size: 1 bias_term: false weight_filler { type: "xavier" } } }
layer { name: "bn" type: "BatchNorm" bottom: "x" top: "x" }
layer { name: "scale" type: "Scale" bottom: "x" top: "x" scale_param { bias_term: true } }
layer { name: "loss" type: "EuclideanLoss" bottom: "x" bottom: "shading" top: "loss" }
"""


@given(st.integers(2, 5), st.integers(1, 4), st.integers(0, 99))
def test_echoed_batches_keep_pairs_and_blobs_together(factor, pair_count, seed):
    def generate_batches():
        for index in range(80):
            rows = torch.arange(2.0 * pair_count) + 2 * pair_count * index
            image = torch.stack([rows, -torch.ones_like(rows)], 1)
            yield {"image": image, "mask": 2 * image}

    batches = list(echo_batches(generate_batches(), factor, seed))
    assert len(batches) == 80 * factor
    use_counts = Counter()
    for batch in batches:
        assert torch.equal(batch["mask"], 2 * batch["image"])
        rows, columns = batch["image"].max(1)
        assert (rows[::2] % 2 == 0).all() and torch.equal(rows[::2] + 1, rows[1::2])
        assert torch.equal(columns[::2], columns[1::2])
        assert columns.sum() == pair_count // 2 * 2
        use_counts.update(rows.tolist())
    assert len(use_counts) > 0.55 * 80 * 2 * pair_count


def test_a_time_limit_ends_the_schedule_early_and_is_recorded(tmp_path, monkeypatch):
    write_recipe(tmp_path, next(iter(NETS.values())), next(iter(SOLVERS.values())))
    clock = count()
    monkeypatch.setattr(run, "time", type("Clock", (), {"monotonic": lambda: next(clock)}))
    train(tmp_path, "limited", "--time-limit", 25)
    max_iter = json.loads((tmp_path / "limited/run.json").read_text())["solver"]["max_iter"]
    assert 5 < max_iter < 20
    assert (tmp_path / f"limited/snapshots/iter_{max_iter}.caffemodel").exists()
    assert f"max_iter: {max_iter}" in (tmp_path / "limited/solver.prototxt").read_text()


@pytest.mark.parametrize("option", [["--compile"], ["--time-limit", 5]])
def test_caffe_rejects_the_torch_engines_options(option, tmp_path):
    assert "need --engine torch" in run_cli_expecting_error(
        "train", "paper-shading", "-o", tmp_path, *option
    )


def test_a_compiled_net_trains_like_an_eager_one(tmp_path, monkeypatch):
    # This backend traces as the default does, but needs no C++ compiler.
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="aot_eager"))
    write_recipe(tmp_path, DATA + NORMALISED_NET, SOLVERS["Adam"])
    errors = compute_blob_errors(train(tmp_path, "compiled", "--compile"), train(tmp_path, "eager"))
    assert len(errors) == 6 and max(errors.values()) < 1e-4, errors
