import json
import resource
import subprocess
import sys

import numpy as np
import pytest

from caffe_intrinsic import Decomposer
from caffe_intrinsic.engines import graph_cache
from caffe_intrinsic.engines.runtime import CaffeNet
from caffe_intrinsic.formats.caffemodel import read_weights, write_weights
from caffe_intrinsic.zoo.catalogue import find_model

FILES = find_model("unet-small")
INPUTS = {"image": np.random.default_rng(0).random((1, 3, 37, 50), np.float32)}


def compute_shading(weights=FILES.weights, range_factor=1, cache_name="net"):
    net = CaffeNet(FILES.deploy, weights, cache_name=cache_name)
    ranges = json.loads(FILES.ranges.read_bytes())
    net.ranges = {name: np.multiply(span, range_factor).tolist() for name, span in ranges.items()}
    return net.forward(INPUTS)["shading"]


@pytest.fixture(scope="module")
def expected():
    return compute_shading(cache_name=None)


def test_a_cached_model_runs_at_any_size_without_being_parsed(empty_cache, photo):
    first = Decomposer("unet-small")(photo).shading
    decomposer = Decomposer("unet-small")
    np.testing.assert_array_equal(decomposer(photo).shading, first)
    decomposer(photo[:33, :70])
    assert "model" not in vars(decomposer.method.net)


@pytest.mark.parametrize("damage", ["flipped byte", "truncated", "empty"])
def test_a_damaged_entry_is_rebuilt(empty_cache, expected, damage):
    compute_shading()
    entries = {path: path.read_bytes() for path in (empty_cache / "graphs").iterdir()}
    assert len(entries) == 2
    for path, content in entries.items():
        middle = len(content) // 2
        flipped = content[:middle] + bytes([content[middle] ^ 64]) + content[middle + 1 :]
        variants = {"flipped byte": flipped, "truncated": content[:middle], "empty": b""}
        path.write_bytes(variants[damage])
    np.testing.assert_array_equal(compute_shading(), expected)
    assert all(path.stat().st_size == len(content) for path, content in entries.items())


def test_other_weights_or_ranges_do_not_use_the_entry(empty_cache, expected, tmp_path):
    weights = {
        name: [blob * 1.01 for blob in blobs] for name, blobs in read_weights(FILES.weights).items()
    }
    write_weights(tmp_path / "other", weights)
    for options in ({"weights": tmp_path / "other"}, {"range_factor": 2}):
        np.testing.assert_array_equal(compute_shading(), expected)
        actual = compute_shading(**options)
        np.testing.assert_array_equal(actual, compute_shading(**options, cache_name=None))
        assert (actual != expected).any()


def test_another_cpu_or_release_does_not_use_the_entry(empty_cache, monkeypatch):
    assert graph_cache.load_cached("entry", b"key", lambda: b"old") == b"old"
    assert graph_cache.load_cached("entry", b"key", lambda: b"new") == b"old"
    monkeypatch.setattr(graph_cache, "_hash_environment", lambda: b"other")
    assert graph_cache.load_cached("entry", b"key", lambda: b"new") == b"new"


def test_an_unwritable_cache_changes_no_result(empty_cache, expected):
    empty_cache.write_text("a file in place of the directory")
    np.testing.assert_array_equal(compute_shading(), expected)


def test_a_full_disk_changes_no_result(empty_cache, photo, tmp_path):
    np.save(tmp_path / "photo.npy", photo)
    script = """import sys, numpy as np, caffe_intrinsic
sys.stdout.buffer.write(caffe_intrinsic.decompose(np.load("photo.npy"), "unet-small").shading.tobytes())"""
    process = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10**5, 10**5)),
    )
    assert not process.stderr
    assert process.stdout == Decomposer("unet-small")(photo).shading.tobytes()
