"""Compares the default 8-bit inference with float32, which other tests compare with Caffe."""

import json
import subprocess
import sys

import cv2
import numpy as np
import pytest
import skimage.data
from helpers import ROOT, run_cli
from hypothesis import given
from hypothesis import strategies as st

from caffe_intrinsic import Decomposer
from caffe_intrinsic.engines.quantisation import quantise_filters
from caffe_intrinsic.engines.runtime import CaffeNet
from caffe_intrinsic.formats import caffemodel
from caffe_intrinsic.images.colour import decode_to_linear
from caffe_intrinsic.zoo.catalogue import find_model

CALIBRATED = ["paper-shading", "unet-large", "unet-small"]


def compute_relative_change(ours, exact):
    return np.abs(ours - exact).sum() / np.abs(exact).sum()


@given(st.integers(0, 999), st.integers(1, 40), st.sampled_from([1, 3, 5]), st.integers(-20, 20))
def test_rounded_filters_keep_their_sums_and_cannot_overflow(seed, channels, side, power):
    filters = np.random.default_rng(seed).standard_t(3, (4, channels, side, side)) * 2.0**power
    filters = filters.astype(np.float32)
    filters[0] = 0
    integer_filters, scales = quantise_filters(filters)
    assert 2 * 255 * np.abs(integer_filters.astype(int)).max() < 2**15
    errors = (integer_filters.T - filters.T / scales).T.reshape(4, -1)
    assert np.abs(errors.cumsum(1)).max() < 0.51
    assert (quantise_filters((integer_filters.T * scales).T)[0] == integer_filters).all()


@pytest.mark.parametrize("name", CALIBRATED)
def test_quantisation_changes_the_shading_of_photos_by_under_one_percent(name):
    fast = Decomposer(name)
    exact = Decomposer(name, exact=True)
    photos = [skimage.data.coffee(), skimage.data.chelsea(), skimage.data.astronaut()]
    photos += [skimage.data.rocket()[100:253, 200:411], skimage.data.stereo_motorcycle()[0]]
    changes = [
        compute_relative_change(fast(photo).shading, exact(photo).shading) for photo in photos
    ]
    assert min(changes) > 0 and np.mean(changes) < 0.01 and max(changes) < 0.03


def make_unusual_images():
    cup, astronaut = (
        cv2.resize(decode_to_linear(photo), (160, 120), interpolation=cv2.INTER_AREA)
        for photo in (skimage.data.coffee(), skimage.data.astronaut())
    )
    for shading in [(0.02, 0, 1), (1, 0.05, 0), (1, 0.4, 0.01), (0.1, 1, 0.1), (0.004,) * 3]:
        yield cup * np.float32(shading)
        yield astronaut * np.float32(shading)
    yield np.hstack([astronaut * np.float32([1, 0.02, 0]), astronaut * np.float32([0, 0.02, 1])])
    yield cv2.circle(cup * 0.004, (100, 30), 5, (1, 1, 1), -1)
    screenshot = np.full((120, 160, 3), 28, np.uint8)
    for y in range(20, 120, 20):
        cv2.putText(screenshot, "albedo * shading", (5, y), 0, 0.5, (225, 205, 225))
    yield decode_to_linear(screenshot)
    yield np.linspace([0.1, 0.25, 0.8], [0.7, 0.8, 0.9], 120, dtype="f4")[:, None].repeat(160, 1)


@pytest.mark.parametrize("name", CALIBRATED)
def test_the_default_is_within_three_percent_of_exact_on_unusual_images(name):
    default = Decomposer(name)
    exact = Decomposer(name, exact=True)
    for index, image in enumerate(make_unusual_images()):
        assert compute_relative_change(default(image).shading, exact(image).shading) < 0.03, index


@pytest.mark.parametrize("name", CALIBRATED)
def test_the_result_is_independent_of_earlier_calls_and_thread_count(name):
    photo = skimage.data.chelsea()[:192, :256]
    used = Decomposer(name, threads=1)
    for side in range(4):
        used(photo[: 8 + side, :8])
    np.testing.assert_array_equal(used(photo).shading, Decomposer(name, threads=2)(photo).shading)


@pytest.mark.parametrize("size", [(1, 1), (2, 37), (33, 17)])
def test_quantised_inference_accepts_any_size(photo, size):
    small = photo[: size[0], : size[1]]
    actual, exact = (Decomposer(exact=exact)(small).shading for exact in (False, True))
    assert compute_relative_change(actual, exact) < 0.05


def test_input_above_one_is_not_clipped_to_the_ranges(photo):
    bright = decode_to_linear(photo) * 50
    actual, exact = (Decomposer("paper-shading", exact=e)(bright).shading for e in (False, True))
    np.testing.assert_array_equal(actual, exact)


def test_exact_on_the_command_line_is_what_the_exported_model_gives(photo, tmp_path):
    np.save(tmp_path / "photo.npy", decode_to_linear(photo))
    run_cli("zoo", "export", "unet-small", "-o", tmp_path / "copy")
    variants = {"a": ["unet-small", "--exact"], "b": [tmp_path / "copy"], "c": ["unet-small"]}
    for out, model in variants.items():
        options = ["-o", tmp_path / out, "--format", "npy", "--model", *model]
        run_cli("decompose", tmp_path / "photo.npy", *options)
    exact, copy, default = (np.load(tmp_path / out / "photo_shading.npy") for out in variants)
    assert (exact == copy).all() and (exact != default).any()


def test_a_zero_filter_keeps_its_bias(tmp_path):
    (tmp_path / "net").write_text("""
        input: "x" input_dim: 1 input_dim: 4 input_dim: 5 input_dim: 5
        layer { name: "y" type: "Convolution" bottom: "x" top: "y"
                convolution_param { num_output: 2 kernel_size: 3 } }""")
    filters = np.stack([np.zeros((4, 3, 3)), np.full((4, 3, 3), 1e-12)])
    caffemodel.write_weights(tmp_path / "weights", {"y": [filters, np.array([-1.0, 3.0])]})
    net = CaffeNet(tmp_path / "net", tmp_path / "weights")
    net.ranges = {"x": (0, 1), "y": (-2, 4)}
    actual = net.forward({"x": np.ones((1, 4, 5, 5), np.float32)})["y"]
    np.testing.assert_allclose(actual[0, :, 1, 1], [-1, 3], atol=6 / 255)


def test_calibrating_keeps_what_a_net_computes(renders, photo, tmp_path):
    tool = ROOT / "tools/maintain/calibrate.py"
    files = find_model("unet-small")
    command = [sys.executable, tool, "unet-small", renders, tmp_path, "--rewrite", "--crops", "12"]
    subprocess.run(command, check=True)
    inputs = {"image": np.ascontiguousarray(decode_to_linear(photo).transpose(2, 0, 1)[None])}
    old = CaffeNet(files.deploy, files.weights)
    exact, fast = (CaffeNet(files.deploy, tmp_path / files.weights.name) for _ in range(2))
    fast.ranges = json.loads((tmp_path / "ranges.json").read_text())
    assert not np.allclose(*(net.model.weights["encode4/scale"][0] for net in (old, exact)), 0.1)
    before, after, rounded = (net.forward(inputs)["shading"] for net in (old, exact, fast))
    assert (
        compute_relative_change(after, before) < 0.05
        and 0 < compute_relative_change(rounded, after) < 0.1
    )
