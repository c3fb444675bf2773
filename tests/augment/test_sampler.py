"""The sampler and its transforms."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from helpers import run_cli, run_cli_expecting_error

from caffe_intrinsic import IntrinsicError
from caffe_intrinsic.augment import albedo_transforms, camera, foreground, shadows, specular
from caffe_intrinsic.augment.asset_cache import AssetCache
from caffe_intrinsic.augment.crop import Crop, View
from caffe_intrinsic.augment.sampler import (
    CAMERA_TRANSFORMS,
    LIGHT_TRANSFORMS,
    PARTITION_COUNT,
    VIEW_TRANSFORMS,
    Sampler,
)
from caffe_intrinsic.augment.settings import (
    CROP_TYPES,
    DEFAULT_SETTINGS_PATH,
    MAX_STRENGTH_FACTOR,
    Setting,
    read_settings,
)
from caffe_intrinsic.datasets.renders import find_samples
from caffe_intrinsic.datasets.shards import Shards
from caffe_intrinsic.materials.library import AssetLibrary


def make_wall_view(renders):
    ones = np.ones((64, 64, 3), np.float32)
    assets = AssetCache(64, 0, AssetLibrary())
    normals = ones * np.float32([0, 0, 1])
    return View(
        assets,
        find_samples(renders),
        "scene",
        ones * 0.7,
        [ones * 2],
        ones[..., 0] > 0,
        normals=normals,
    )


@pytest.mark.parametrize("size", [17, 64])
@pytest.mark.parametrize("has_assets", [False, True])
def test_sampled_crops_are_valid_and_deterministic(renders, library, size, has_assets):
    assets = AssetLibrary(library / "materials", library / "skies") if has_assets else None
    sampler, second_sampler = (
        Sampler(find_samples(renders), size, 1, library=assets) for _ in range(2)
    )
    crops = [sampler[index] for index in range(120)]
    for crop in crops:
        assert all(np.isfinite(blob).all() and blob.min() >= 0 for blob in crop.values())
        assert all(blob.dtype == np.float32 for blob in crop.values())
        assert crop["mask"].shape == (1, size, size) and crop["mask"].max() <= 1
        product = crop["albedo"] * crop["shading"]
        assert (np.abs(crop["image"] - product) * crop["mask"]).mean() < 0.06  # sensor and JPEG
        assert (crop["highlights"] <= product + 1e-4).all()
    assert np.mean([crop["image"].mean((1, 2)) for crop in crops], axis=0).min() > 0.1
    assert any(crop["highlights"].max() > 0.1 for crop in crops)
    np.testing.assert_array_equal(second_sampler[77]["image"], crops[77]["image"])


def test_a_pair_shows_one_albedo_under_two_lights(renders):
    sampler = Sampler(find_samples(renders), 48, 2)
    pairs = [(sampler[index], sampler[index + 1]) for index in range(0, 60, 2)]
    albedo, shading = (
        np.median([np.log((a[name] + 0.01) / (b[name] + 0.01)).std() for a, b in pairs])
        for name in ("albedo", "shading")
    )
    assert albedo < 0.15 and shading > 2 * albedo


def test_settings_list_every_transform_in_order():
    transform_keys = [*VIEW_TRANSFORMS, *LIGHT_TRANSFORMS, *CAMERA_TRANSFORMS]
    assert list(read_settings()) == [
        "photo",
        "flat",
        "single_object",
        "window",
        "other_lighting",
        *transform_keys,
    ]


def test_disabling_one_transform_does_not_affect_the_others(renders, tmp_path):
    (tmp_path / "custom.toml").write_bytes(b"\xef\xbb\xbfnoise.chance = 0  # caf\xe9\r\n")
    rows = []
    for options in ([], ["--augmentations", tmp_path / "custom.toml"]):
        run_cli("make-hdf5", renders, "-o", tmp_path / "out", "--augment", "--crop", 24, *options)
        shards = Shards(tmp_path / "out/train.txt", ["image", "shading"])
        rows.append([shards[index] for index in range(shards.rows)])
    is_equal = {
        name: [np.array_equal(a[name], b[name]) for a, b in zip(*rows, strict=True)]
        for name in ("image", "shading")
    }
    assert all(is_equal["shading"]) and any(is_equal["image"]) and not all(is_equal["image"])
    assert "need --augment" in run_cli_expecting_error(
        "make-hdf5", renders, "-o", tmp_path, *options
    )


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("nosie.chance = 0", "no transform 'nosie'"),
        ("noise = 0", "takes a table"),
        ("noise.chance = 30", "from 0 to 1"),
        ("noise.chance = { room = 1 }", "unknown crop type 'room'"),
        ("noise.strength = [2, 1]", "needs low <= high"),
        ("noise.strength = [1, 2, 3]", "must be a number or"),
        ("noise.strength = -1", "not negative, got -1"),
        ("expose.chance = 0", "takes a table of strength"),
        ("noise.chance = 0,5", "not TOML"),
        ("contrast = { chance = 1, strength = 200 }", "at most 6.5, got 200"),
        ("compress.strength = [90, 101]", "at most 100, got 101"),
        ("noise.chance = " + "[" * 5000 + "]" * 5000, "nested too deeply|not TOML"),
    ],
    ids=lambda text: text[:40],
)
def test_invalid_settings_are_reported(text, expected_message, tmp_path):
    (tmp_path / "custom.toml").write_text(text)
    with pytest.raises(IntrinsicError, match=f"custom.toml: .*({expected_message})"):
        read_settings(tmp_path / "custom.toml")
    assert read_settings(DEFAULT_SETTINGS_PATH) == read_settings()


def test_overriding_one_crop_types_probability_keeps_the_others(tmp_path):
    (tmp_path / "custom.toml").write_text("cast_shadow.chance.scene = 0.5\nnoise.chance.flat = 0")
    actual = read_settings(tmp_path / "custom.toml")
    defaults = read_settings()
    assert actual["cast_shadow"].probability == defaults["cast_shadow"].probability | {"scene": 0.5}
    assert actual["noise"].probability == {"object": 0.45, "scene": 0.45, "flat": 0, "photo": 0.45}


def test_crops_are_finite_at_the_highest_strength_of_any_transform(renders):
    samples = find_samples(renders)
    defaults = read_settings()
    for key, setting in defaults.items():
        limit = 100 if key == "compress" else MAX_STRENGTH_FACTOR * setting.strength[1]
        strongest = Setting(dict.fromkeys(CROP_TYPES, 1), (limit, limit))
        sampler = Sampler(samples, 24, 0, settings=defaults | {key: strongest})
        for index in range(4):
            assert all(np.isfinite(blob).all() for blob in sampler[index].values()), key


def test_round_robin_workers_load_disjoint_scenes(renders):
    sample = find_samples(renders)[0]
    samples = [replace(sample, scene=str(index)) for index in range(20 * PARTITION_COUNT)]
    loaded = [set(), set()]
    for worker, scenes in enumerate(loaded):
        sampler = Sampler(samples, 8, seed=0, batch=6)
        render = sampler.assets.load_render(sample)
        sampler.assets.load_render = lambda files, scene_set=scenes, render=render: (
            scene_set.add(files.scene) or render
        )
        for batch in range(worker, 64, 2):
            for index in range(6):
                sampler[6 * batch + index]
    assert min(map(len, loaded)) > 50 and loaded[0].isdisjoint(loaded[1])


def test_a_wall_print_stays_behind_an_occluder(renders):
    original = make_wall_view(renders)
    original.albedo[:, 30:32] = 0.05
    for seed in range(20):
        albedo_transforms.add_wall_print(view := replace(original), np.random.default_rng(seed), 0)
        assert (view.albedo != original.albedo).any()
        assert (view.albedo[:, 30:32] == original.albedo[:, 30:32]).all()


def test_a_foreground_object_changes_albedo_more_than_shading(renders):
    original = make_wall_view(renders)
    measurements = []
    for rng in map(np.random.default_rng, range(30)):
        foreground.add_foreground_object(view := replace(original), rng, 0)
        covered = np.abs(view.albedo - original.albedo).max(2) > 1e-4
        np.testing.assert_allclose(view.shadings[0][~covered], 2, rtol=0.01)
        interior = cv2.erode(covered.view(np.uint8), np.ones((3, 3))) > 0
        measurements += np.c_[view.albedo[interior].mean(1), view.shadings[0][interior].mean(1)][
            ::9
        ].tolist()
    albedo, shading = np.median(measurements, 0)
    assert albedo < 0.15 and 1.5 < shading < 2.5


def test_a_cast_shadow_is_blue_and_barely_darkens_existing_shadows(renders):
    view = make_wall_view(renders)
    minima = []
    view.shadings[0][:8] = 0.02
    for rng in map(np.random.default_rng, range(30)):
        shadows.add_cast_shadow(crop := Crop(view, view.shadings[0]), rng, 0.2)
        lit_pixels = crop.shading[8:].reshape(-1, 3)
        minima.append(lit_pixels[lit_pixels.sum(1).argmin()])
        assert crop.shading[:8].mean() > 0.01
    red, _, blue = np.median(minima, 0)
    assert 0.2 < red < 0.8 * blue < 0.6


def test_an_object_shadow_does_not_darken_the_object(renders):
    original = make_wall_view(renders)
    minima = []
    for rng in map(np.random.default_rng, range(30)):
        foreground.add_shadow_caster(view := replace(original), rng, 0)
        shadows.add_object_shadow(crop := Crop(view, view.shadings[0]), rng, 0.2)
        gain = (crop.shading / view.shadings[0]).mean(2)
        assert np.isfinite(view.albedo).all() and (gain[view.occluder_alpha == 1] == 1).all()
        minima.append(gain.min())
    assert np.median(minima) < 0.3
    shadows.add_object_shadow(unshadowed := Crop(original, original.shadings[0]), rng, 0.2)
    assert (unshadowed.shading == 2).all()


def test_tone_curves_keep_dark_albedo_out_of_the_shading(renders):
    view = make_wall_view(renders)
    view.albedo[:, :32] = 0.03
    rng = np.random.default_rng(0)
    crop = Crop(view, view.shadings[0])
    camera.add_toe_curve(crop, rng, 0.15)
    camera.add_shoulder_curve(crop, rng, 0.5)
    camera.apply_exposure(crop, rng, 0.8)
    assert (
        crop.image[:, 32:].mean() / crop.image[:, :32].mean() > 2 * 0.7 / 0.03
    )  # the toe curve increases the contrast
    np.testing.assert_allclose(crop.shading, crop.shading.mean(), rtol=0.01)


def test_a_highlight_lies_on_the_side_of_the_light(renders):
    view = make_wall_view(renders)
    x = view.assets.x * 1.4
    y = view.assets.y * 1.4
    view.normals = np.dstack([x, y, np.sqrt(1 - x * x - y * y)])
    brightness = (view.normals @ np.float32([0.8, 0, 0.6])).clip(0.01)
    crop = Crop(view, np.dstack([brightness] * 3))
    specular.add_highlight(crop, np.random.default_rng(0), 0.02)
    assert 0.2 < x.ravel()[crop.highlights.sum(2).argmax()] < 0.65
