"""The promises that every method keeps, and the quality of the bundled networks."""

import cv2
import numpy as np
import pytest
import skimage.data
from helpers import run_cli, run_cli_expecting_error
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from caffe_intrinsic import Decomposer, IntrinsicError, decompose
from caffe_intrinsic.images.colour import decode_to_linear
from caffe_intrinsic.images.read import read_image

MODELS = [
    "unet-large",
    "unet-small",
    "paper-shading",
    "paper-albedo",
    "retinex",
    "retinex-per-channel",
]


@pytest.fixture(scope="module", params=MODELS)
def decomposer(request):
    return Decomposer(request.param, pixels=1024)


@given(
    height=st.sampled_from([1, 2, 19, 70]),
    width=st.sampled_from([1, 33, 1500]),
    exposure=st.sampled_from([0, 1e-9, 1, 1e4, 1e30]),
    covered=st.sampled_from([None, 0.1, 0.9]),
    seed=st.integers(0, 99),
)
def test_the_rules_of_the_data_hold(decomposer, height, width, exposure, covered, seed):
    rng = np.random.default_rng(seed)
    image = (rng.normal(0.5, 0.5, (height, width, 3)).clip(0, 1) * exposure).astype(np.float32)
    inside = rng.random((height, width)) < (covered or 1)
    inside[0, 0], before = True, image.copy()
    result = decomposer(image, inside if covered else None)
    for layer in (result.albedo, result.shading):
        assert layer.dtype == np.float32 and layer.shape == image.shape
        assert np.isfinite(layer).all() and layer.min() >= 0 and not layer[~inside].any()
    assert result.albedo.max() <= 1
    np.testing.assert_allclose(result.image[inside], image[inside], rtol=1e-5)
    np.testing.assert_array_equal(image, before)


def test_what_lies_outside_the_mask_does_not_matter(decomposer, photo):
    mask = np.zeros(photo.shape[:2], bool)
    mask[20:80, 30:120] = True
    other = np.where(mask[..., None], photo, np.uint8(255))
    np.testing.assert_array_equal(decomposer(photo, mask).albedo, decomposer(other, mask).albedo)


def test_a_result_does_not_depend_on_the_sizes_seen_before(photo):
    seasoned = Decomposer("unet-small")
    for side in range(20, 26):
        seasoned(photo[:side, :side])
    np.testing.assert_allclose(
        seasoned(photo[:77]).albedo, Decomposer("unet-small")(photo[:77]).albedo, atol=1e-4
    )


def test_paths_arrays_and_pillow_agree(photo, tmp_path):
    Image.fromarray(photo).save(tmp_path / "p.png")
    expected = decompose(photo).albedo
    flipped_view = photo[::-1].copy()[::-1]
    for source in (
        tmp_path / "p.png",
        str(tmp_path / "p.png"),
        Image.fromarray(photo),
        decode_to_linear(photo),
        flipped_view,
    ):
        np.testing.assert_array_equal(decompose(source).albedo, expected)


@pytest.mark.parametrize("model", ["unet-large", "unet-small"])
def test_exposure_goes_to_the_shading(model, photo):
    bright, dark = (decompose(decode_to_linear(photo) * gain, model) for gain in (1, 0.25))
    np.testing.assert_allclose(dark.albedo, bright.albedo, atol=1e-3)


@pytest.mark.parametrize("model", ["unet-large", "unet-small"])
@pytest.mark.parametrize("corner", [0, 130])
def test_a_black_background_gets_no_light(model, corner, photo):
    image = np.zeros((336, 448, 3), np.uint8)
    image[corner : corner + 100, corner : corner + 150] = photo
    shading = decompose(image, model).shading
    black = cv2.erode((image == 0).all(2).view(np.uint8), np.ones((15, 15))) > 0
    assert shading[black].max() < 0.5 * np.median(shading[image.any(2)])


@pytest.mark.parametrize("model", ["unet-large", "unet-small"])
def test_a_large_image_matches_its_downsampled_image(model):
    small = decode_to_linear(skimage.data.coffee())
    large = cv2.resize(small, None, fx=4, fy=4)
    shrunk = cv2.resize(
        decompose(large, model).albedo, small.shape[1::-1], interpolation=cv2.INTER_AREA
    )
    assert np.abs(shrunk - decompose(small, model).albedo).mean() < 0.015


def test_retinex_recovers_flat_albedo_under_smooth_shading_in_a_disconnected_mask():
    albedo = np.full((40, 90, 3), 0.6, np.float32)
    albedo[10:30, 10:30] = albedo[10:30, 60:80] = 0.6, 0.2, 0.2
    mask = np.ones((40, 90), bool)
    mask[:, 44:46] = False
    image = albedo * np.linspace(0.3, 1, 40, dtype=np.float32)[:, None, None]
    for model in ("retinex", "retinex-per-channel"):
        for inside in (mask, None):
            ratio = (decompose(image, model, inside).albedo / albedo)[mask]
            assert ratio.std() / ratio.mean() < 0.02


def test_geometry_is_required_and_each_input_changes_the_result(renders, tmp_path):
    sample = renders / "scene-000000/light-00"
    arguments = [
        "decompose",
        sample / "albedo.exr",
        "--model",
        "paper-geometry",
        "-o",
        tmp_path,
        "--format",
        "npy",
    ]
    assert "needs depth and normals" in run_cli_expecting_error(*arguments)
    run_cli(*arguments, "--depth", sample / "depth.exr", "--normals", sample / "normals.exr")
    image = read_image(sample / "albedo.exr").pixels
    expected = np.load(tmp_path / "albedo_shading.npy")
    geometry = {"depth": sample / "depth.exr", "normals": sample / "normals.exr"}
    actual = decompose(image, "paper-geometry", **geometry).shading
    np.testing.assert_allclose(actual, expected, atol=1e-5)
    for name, replacement in (("depth", image[..., 0] * 0), ("normals", image * 0)):
        changed = decompose(image, "paper-geometry", **geometry | {name: replacement}).shading
        assert np.abs(changed - expected).mean() > 1e-3, name


def test_an_estimate_is_kept_until_a_layer_is_edited(photo):
    result = Decomposer("unet-small", pixels=64 * 96)(photo)
    assert result.estimate.shading.shape == (64, 96, 3)
    assert result.with_detail(0.5).estimate.image is result.estimate.image
    assert result.soften_shadows().estimate is None
    assert result.with_albedo(result.albedo / 2).estimate is None


@pytest.mark.parametrize("tileable", [False, True])
def test_refining_later_equals_refining_in_the_call(photo, tileable):
    decomposer = Decomposer("unet-small", pixels=64 * 96)
    expected = decomposer(photo, tileable=tileable, detail=0.6)
    actual = decomposer(photo, tileable=tileable).with_detail(0.6)
    np.testing.assert_allclose(actual.shading, expected.shading, rtol=1e-4)


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (np.full((4, 4, 3), np.nan), {}, "NaN"),
        (np.zeros((3, 40, 50)), {}, "shape"),
        (np.zeros((0, 4, 3)), {}, "shape"),
        (np.zeros((4, 4, 3), np.int64), {}, "no known range"),
        (np.ones((4, 4, 3)), {"mask": np.ones((4, 5))}, "the mask is 5×4, but the image is 4×4"),
        (np.ones((4, 4, 3)), {"mask": np.zeros((4, 4))}, "mask is empty"),
        (np.ones((4, 4, 3)), {"model": "unet"}, "unet-large"),
    ],
)
def test_bad_input_is_named(image, options, message):
    with pytest.raises(IntrinsicError, match=message):
        decompose(image, **options)
