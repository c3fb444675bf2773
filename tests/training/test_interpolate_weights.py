"""The tool that interpolates between a model and its fine-tuned weights."""

import shutil
import subprocess
import sys

import numpy as np
from helpers import ROOT

from caffe_intrinsic.formats.caffemodel import read_weights, write_weights
from caffe_intrinsic.zoo.catalogue import find_model


def run_tool(*arguments):
    command = [sys.executable, ROOT / "tools/maintain/interpolate_weights.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_every_layer_but_the_highlights_branch_is_interpolated(tmp_path):
    model = find_model("unet-small")
    start = read_weights(model.weights)
    end = {name: [blob + 1 for blob in blobs] for name, blobs in start.items()}
    write_weights(tmp_path / "weights.caffemodel", end)
    shutil.copy(model.deploy, tmp_path)
    run_tool("unet-small", tmp_path, tmp_path / "out", "--fraction=0.25", "--highlights-gain=0.5")
    weights = read_weights(find_model(tmp_path / "out").weights)
    np.testing.assert_allclose(weights["down2"][0], start["down2"][0] + 0.25, atol=1e-5)
    np.testing.assert_array_equal(weights["gloss4a"][0], start["gloss4a"][0])
    np.testing.assert_allclose(weights["gloss_head"][1], start["gloss_head"][1] - np.log(2))


def test_models_with_different_layers_are_refused(tmp_path):
    process = run_tool("unet-small", "paper-shading", tmp_path / "out")
    assert process.stderr == "error: unet-small and paper-shading have different layers\n"
    assert process.returncode == 1 and not (tmp_path / "out").exists()
