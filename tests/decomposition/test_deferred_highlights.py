import pickle
import weakref

import numpy as np
import pytest
from helpers import run_cli
from PIL import Image

from caffe_intrinsic import Decomposer
from caffe_intrinsic.decomposition.estimation import estimate_layers
from caffe_intrinsic.engines.runtime import CaffeNet
from caffe_intrinsic.images.colour import decode_to_linear


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("name", ["unet-small", "unet-large"])
def test_deferring_the_highlights_changes_no_layer(photo, name, exact):
    method = Decomposer(name, exact=exact).method
    image = decode_to_linear(photo[:75, :98])
    deferred = estimate_layers(method, image, None, {})
    expected = method.estimate(image, None, {})
    assert callable(deferred.highlights_source)
    np.testing.assert_array_equal(deferred.shading, expected.shading)
    np.testing.assert_array_equal(deferred.highlights, expected.highlights)


@pytest.fixture
def output_counts(monkeypatch):
    """The number of blobs that each forward pass returns."""
    forward = CaffeNet.forward
    counts = []

    def record_forward(*arguments):
        blobs = forward(*arguments)
        counts.append(len(blobs))
        return blobs

    monkeypatch.setattr(CaffeNet, "forward", record_forward)
    return counts


@pytest.mark.parametrize(("options", "expected"), [([], [1]), (["--highlights"], [2])])
def test_the_command_runs_the_net_once(photo, tmp_path, output_counts, options, expected):
    Image.fromarray(photo).save(tmp_path / "photo.png")
    run_cli("decompose", tmp_path / "photo.png", "-o", tmp_path / "out", *options)
    assert output_counts == expected


def test_highlights_cost_one_extra_forward_pass_for_any_number_of_images(photo, output_counts):
    decomposer = Decomposer("unet-small")
    for _ in range(3):
        assert decomposer(photo).highlights.any()
    assert output_counts == [1, 2, 2, 2]


def test_a_result_outlives_its_decomposer_and_its_input(photo):
    expected = Decomposer("unet-small")(photo).highlights
    decomposer = Decomposer("unet-small")
    pixels = photo.copy()
    result = decomposer(pixels)
    network = weakref.ref(decomposer.method)
    pixels[:] = 0
    del decomposer
    assert network() is None
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(result)).highlights, expected)
    np.testing.assert_array_equal(result.highlights, expected)
