"""`Decomposer.decompose_set`, its matching and its solver."""

from itertools import combinations

import cv2
import numpy as np
import pytest
import skimage.data
from hypothesis import given
from hypothesis import strategies as st
from photo_helpers import make_views, measure_level_spread

from caffe_intrinsic import Decomposer, IntrinsicError
from caffe_intrinsic.decomposition.gain_fields import solve_gain_fields
from caffe_intrinsic.decomposition.view_graph import connect_views
from caffe_intrinsic.decomposition.view_matching import Correspondences
from caffe_intrinsic.images.colour import decode_to_linear


@pytest.fixture(scope="module")
def decomposer():
    return Decomposer("unet-small")


@pytest.fixture(scope="module")
def views():
    return make_views(4)


def test_a_shared_surface_gets_one_albedo(decomposer, views):
    plain = [result.albedo for result in decomposer.map(views)]
    results = decomposer.decompose_set(views)
    assert len(results) == 4 and results.unmatched == []
    assert measure_level_spread(plain) > 0.06
    assert measure_level_spread([result.albedo for result in results]) < 0.03
    for view, result in zip(views, results, strict=True):
        np.testing.assert_allclose(result.image, decode_to_linear(view), atol=1e-5)
        assert result.albedo.max() <= 1
    albedos = np.array([result.albedo for result in results])
    np.testing.assert_allclose(albedos.mean((0, 1, 2)), np.mean(plain, (0, 1, 2)), rtol=0.05)
    np.testing.assert_allclose(results[-1].albedo, albedos[3], atol=1e-6)
    np.testing.assert_allclose(results[1].highlights, decomposer(views[1]).highlights, atol=2e-3)


def test_a_view_that_matches_nothing_is_left_alone_and_named(decomposer, views, photo, caplog):
    strangers = [photo, skimage.data.astronaut()[::2, ::2], np.zeros((1, 9, 3), np.uint8)]
    results = decomposer.decompose_set([*views[:2], *strangers, np.zeros((40, 40, 4), np.uint8)])
    assert results.unmatched == [2, 3, 4, 5]
    assert "images[2] matches no other view" in caplog.text
    for image, result in zip(strangers, results[2:5], strict=True):
        np.testing.assert_allclose(result.albedo, decomposer(image).albedo, atol=1e-5)


def test_views_may_be_masked_rotated_and_scaled(decomposer, views):
    mask = np.zeros(views[0].shape[:2], bool)
    mask[20:, 30:] = True
    images = [views[0], np.rot90(views[1]), cv2.resize(views[2], None, fx=2, fy=2)]
    first, second, third = decomposer.decompose_set(iter(images), [mask, None, None])
    assert not first.albedo[~mask].any()
    albedos = [
        first.albedo,
        np.rot90(second.albedo, -1),
        cv2.resize(third.albedo, mask.shape[::-1]),
    ]
    assert measure_level_spread(albedos) < 0.03


def test_bad_arguments_are_named(decomposer, views):
    with pytest.raises(IntrinsicError, match="masks has 1 items, but images has 4"):
        decomposer.decompose_set(views, [None])
    with pytest.raises(IntrinsicError, match="got the path photos"):
        decomposer.decompose_set("photos")
    assert list(decomposer.decompose_set([])) == []


@given(st.integers(2, 6), st.integers(0, 99))
def test_the_solver_recovers_the_gains_despite_outliers(view_count, seed):
    rng = np.random.default_rng(seed)
    levels = rng.normal(0, 0.3, (view_count, 3))
    matches = {}
    for first, second in combinations(range(view_count), 2):
        log_ratios = np.tile(levels[first] - levels[second], (300, 1))
        log_ratios[:30] += rng.normal(0, 1, (30, 1))
        positions = rng.random((2, 300, 2))
        matches[first, second] = Correspondences(*np.float32(positions), np.float32(log_ratios))
    fields = solve_gain_fields(matches)
    actual = [np.median(fields[index], (0, 1)) for index in range(view_count)]
    np.testing.assert_allclose(actual, levels.mean(0) - levels, atol=0.015)


def test_a_shuffled_sequence_is_connected_with_few_pairs():
    rng = np.random.default_rng(0)
    descriptors = rng.integers(0, 256, (4000, 32), np.uint8)
    positions = rng.permutation(60)
    tried = []

    def load_descriptors(index):
        return descriptors[positions[index] * 60 :][:240]

    def match_pairs(pairs):
        tried.extend(pairs)
        return [pair for pair in pairs if np.ptp(positions[list(pair)]) <= 2]

    connect_views(60, load_descriptors, match_pairs)
    assert len(tried) == len(set(tried)) < 5 * 60
    spans = [sorted(positions[list(pair)]) for pair in match_pairs(tried.copy())]
    assert {gap for start, stop in spans for gap in range(start, stop)} == set(range(59))
