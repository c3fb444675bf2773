import pickle

import cv2
import numpy as np
import pytest
from glossy import WHITE, write_glossy_model

from caffe_intrinsic import Decomposer, VideoDecomposer, decompose
from caffe_intrinsic.images.colour import average_channels, decode_to_linear


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_glossy_model(tmp_path_factory.mktemp("models") / "glossy")


def test_highlights_are_the_models_second_blob(model, photo):
    expected = (decode_to_linear(photo) - WHITE).clip(0)
    np.testing.assert_allclose(decompose(photo, model).highlights, expected, atol=1e-6)
    steady = VideoDecomposer(model)
    for _ in range(2):
        np.testing.assert_allclose(steady(photo).highlights, expected, atol=1e-6)


def test_a_model_without_the_blob_finds_none(photo):
    result = decompose(photo, "retinex")
    assert result.highlights.shape == photo.shape and not result.highlights.any()
    np.testing.assert_array_equal(result.remove_highlights().image, result.image)


@pytest.mark.parametrize("pixels", [None, 1024])
@pytest.mark.parametrize("amount", [0.4, 1])
def test_removing_highlights_subtracts_them(model, photo, pixels, amount):
    photo = np.minimum(photo, 220)  # nothing clips, so no glint is inpainted
    mask = np.zeros(photo.shape[:2], bool)
    mask[10:70, 40:120] = True
    result = pickle.loads(pickle.dumps(Decomposer(model, pixels=pixels)(photo, mask)))
    gloss, matte = result.highlights, result.remove_highlights(amount)
    assert gloss.dtype == np.float32 and gloss.max() > 0.15 and not gloss[~mask].any()
    assert gloss.min() >= 0 and (gloss <= result.image).all() and matte.albedo.max() <= 1
    np.testing.assert_allclose(matte.image, result.image - amount * gloss, atol=1e-6)
    np.testing.assert_allclose(matte.highlights, (1 - amount) * gloss, atol=1e-6)
    darkening = average_channels(matte.image)[mask] / average_channels(result.image)[mask]
    actual = (matte.shading[mask] / result.shading[mask]).min(1)
    np.testing.assert_allclose(actual, darkening, atol=1e-4)


def test_a_highlight_stays_sharp_at_full_size(model):
    image = np.full((256, 256, 3), WHITE, np.float32)
    cv2.circle(image, (100, 120), 5, (2, 2, 2), -1)
    matte = Decomposer(model, pixels=1024)(image).remove_highlights().image
    assert np.abs(matte - WHITE).max() < 0.2  # interpolation alone is off by 0.5 or more
