"""Object selection, against the real SAM 2.1 tiny. The first run downloads it."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import cv2
import huggingface_hub
import numpy as np
import pytest
import skimage.data
from helpers import run_cli

from caffe_intrinsic import Decomposition, IntrinsicError
from caffe_intrinsic.editing import segmentation
from caffe_intrinsic.images.colour import decode_to_linear

SIZE = 1200, 1600
BALL_CENTRE = 500, 600


def compute_iou(weights, expected):
    return np.minimum(weights, expected).sum() / np.maximum(weights, expected).sum()


@pytest.fixture(scope="module")
def scene():
    """A two-coloured ball and a red slab on gravel, with the masks of ball, its red half and slab."""
    segmentation.download_model()
    ball, slab = np.zeros((2, *SIZE), np.float32)
    cv2.circle(ball, BALL_CENTRE, 300, 1, -1)
    slab[300:900, 1000:1400] = 1
    red_half = ball * (np.arange(SIZE[1]) < BALL_CENTRE[0])
    gravel = decode_to_linear(cv2.resize(skimage.data.gravel(), SIZE[::-1]))
    albedo = np.dstack([0.3 + 0.2 * gravel] * 3)
    albedo[ball > 0] = 0.05, 0.1, 0.6
    albedo[red_half + slab > 0] = 0.6, 0.05, 0.05
    return Decomposition(albedo, np.ones_like(albedo)), ball, red_half, slab


def test_threads_share_one_encoding(scene):
    objects = scene[0].objects
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: objects.encode(), range(2))
    assert first is second


def test_a_click_selects_one_object_with_an_exact_outline(scene):
    result, _, _, slab = scene
    weights = result.select_object((1200, 600))
    assert weights.dtype == np.float32 and weights.shape == SIZE
    assert compute_iou(weights, slab) > 0.995  # one cell of the model's mask is 0.02


def test_a_box_selects_both_materials_and_combines_with_select(scene):
    result, ball, red_half, _ = scene
    weights = result.select_object(box=(190, 290, 810, 910))
    assert compute_iou(weights, ball) > 0.99
    assert compute_iou(weights * result.select((1200, 600)), red_half) > 0.98


def test_points_add_and_exclude_parts(scene):
    result, ball, red_half, _ = scene
    assert compute_iou(result.select_object([(350, 600), (650, 600)]), ball) > 0.98
    assert compute_iou(result.select_object((350, 600), exclude=(650, 600)), red_half) > 0.98


def test_a_pickle_keeps_the_encoding(scene):
    expected = scene[0].find_object((1200, 600)).weights
    objects = pickle.loads(pickle.dumps(scene[0].objects))
    np.testing.assert_array_equal(objects.select((1200, 600), None, ()).weights, expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "at least one"),
        ({"points": (1600, 0)}, "1600,0 is outside the 1600×1200"),
        ({"box": (9, 9, 5, 20)}, "left < right"),
        ({"box": (1, 2, 3)}, "box must be"),
        ({"box": (2000, 0, 2100, 50)}, "outside the image"),
    ],
)
def test_a_bad_prompt_is_refused(scene, arguments, message):
    with pytest.raises(IntrinsicError, match=message):
        scene[0].select_object(**arguments)


def test_the_model_is_downloaded_only_on_request(monkeypatch, tmp_path):
    requests = []

    def fail_download(repository, _, revision):
        requests.append((repository, revision))
        raise OSError("no route\nto the hub")

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", fail_download)
    result = Decomposition(*np.ones((2, 8, 8, 3), np.float32))
    assert segmentation.get_model_status() == "needs-download"
    with pytest.raises(IntrinsicError, match=r"setup-segment.*download=True"):
        result.select_object((1, 1))
    assert not requests
    with pytest.raises(IntrinsicError, match=r"could not download .*: no route$"):
        result.select_object((1, 1), download=True)
    assert requests == [(segmentation.REPOSITORY, segmentation.REVISION)]


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(segmentation, "find_spec", lambda name: None)
    assert segmentation.get_model_status() == "needs-extra"
    with pytest.raises(IntrinsicError, match=r"\[segment\]"):
        segmentation.download_model()


def test_setup_segment_prints_the_path_of_the_weights():
    assert run_cli("setup-segment").strip().endswith(f"{segmentation.REVISION}/model.safetensors")
    assert segmentation.get_model_status() == "ready"
