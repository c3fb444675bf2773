"""Compares GPU results with the CPU's."""

import numpy as np
import pytest
import torch
from helpers import compute_relative_error, run_cli
from test_torch_engine import NETS, SOLVERS, compute_blob_errors, train, write_recipe

from caffe_intrinsic.datasets.renders import find_samples

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("net", NETS)
def test_training_matches(net, solver, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    write_recipe(tmp_path, NETS[net], SOLVERS[solver])
    errors = compute_blob_errors(train(tmp_path, "gpu", "--gpu", 0), train(tmp_path, "cpu"))
    assert max(errors.values()) < 1e-3, errors


def test_rendering_repeats_and_is_lit(tmp_path):
    for name in "ab":
        run_cli("render", "-o", tmp_path / name, "--count", 2, "--kind", "room", "--gpu", 0)
    first, second = (find_samples(tmp_path / name)[1].read() for name in "ab")
    assert compute_relative_error(first.image, second.image) < 1e-2
    assert 0.6 < np.quantile(first.shading.mean(2)[first.mask], 0.97) < 1.3
