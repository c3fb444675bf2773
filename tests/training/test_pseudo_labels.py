"""`label`, and training on what it writes."""

import json
import runpy
import shutil
from pathlib import Path

import cv2
import huggingface_hub
import numpy as np
import pytest
import skimage.data
from helpers import ROOT, compute_relative_error, run_cli, run_cli_expecting_error

from caffe_intrinsic import Decomposer
from caffe_intrinsic.augment.sampler import Sampler
from caffe_intrinsic.augment.settings import CROP_TYPES, Setting, read_settings
from caffe_intrinsic.datasets.renders import find_samples
from caffe_intrinsic.datasets.shards import Shards
from caffe_intrinsic.engines.dinov2 import load_backbone
from caffe_intrinsic.images.colour import decode_to_linear
from caffe_intrinsic.training.albedo_pooling import pool_albedo
from caffe_intrinsic.zoo.catalogue import find_model

CAT = cv2.resize(skimage.data.chelsea(), (480, 336))


def write_photo(path, pixels):
    cv2.imwrite(path, pixels[..., ::-1])


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    """photos/ has the cat and its mirror image, and labels/ their labels."""
    directory = tmp_path_factory.mktemp("labelled")
    (directory / "photos").mkdir()
    write_photo(directory / "photos/cat.png", CAT)
    write_photo(directory / "photos/mirrored.png", CAT[:, ::-1])
    run_cli("label", directory / "photos", "-o", directory / "labels", "--model", "unet-small")
    return directory


def test_a_label_multiplies_back_and_is_symmetric_under_mirroring(labelled):
    cat, mirrored = (files.read() for files in find_samples(labelled / "labels"))
    np.testing.assert_allclose(cat.image, decode_to_linear(CAT), rtol=3e-3, atol=1e-4)
    assert compute_relative_error(mirrored.albedo[:, ::-1], cat.albedo) < 0.01
    assert 0.005 < compute_relative_error(cat.albedo, Decomposer("unet-small")(CAT).albedo) < 0.3


def test_a_rerun_labels_only_new_content_and_reports_bad_files(labelled, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(labelled, tmp_path / "copy"))
    times = {path: path.stat().st_mtime_ns for path in Path("labels").glob("*/*")}
    write_photo("photos/cat.png", CAT[:100, :60])
    Path("photos/broken.jpg").write_text("not a photo")
    assert "broken.jpg" in run_cli_expecting_error(
        "label", "photos", "-o", "labels", "--model", "unet-small"
    )
    assert times == {path: path.stat().st_mtime_ns for path in times}
    shapes = sorted(files.read().mask.shape for files in find_samples(Path("labels")))
    assert shapes == [(336, 480), (336, 480), (576, 336)]
    assert "other weights" in run_cli_expecting_error(
        "label", "photos", "-o", "labels", "--model", "paper-shading"
    )


def test_pooling_removes_leaked_light_and_keeps_the_contrast_between_materials():
    gravel, grass = (
        decode_to_linear(np.dstack([texture[:224, :160]] * 3))
        for texture in (skimage.data.gravel(), skimage.data.grass())
    )
    albedo = np.hstack([gravel, 0.4 * grass])
    light = np.linspace(0.4, 1, 224, dtype=np.float32)[:, None, None]
    image = albedo * light
    pooled = image / pool_albedo(image, np.ones_like(image))

    def compute_leak(estimate):
        top_gain = estimate[:112].sum() / albedo[:112].sum()
        bottom_gain = estimate[112:].sum() / albedo[112:].sum()
        return np.log(bottom_gain / top_gain)

    def compute_contrast(estimate):
        return np.log(estimate[:, :160].mean() / estimate[:, 160:].mean())

    assert abs(compute_leak(pooled)) < 0.7 * compute_leak(image)
    assert compute_contrast(pooled) == pytest.approx(compute_contrast(albedo), rel=0.25)


def test_a_black_background_does_not_brighten_the_pooled_albedo():
    image = np.zeros((224, 320, 3), np.float32)
    image[64:160, 96:224] = decode_to_linear(CAT[:96, :128])
    pooled = image / pool_albedo(image, np.ones_like(image))
    assert pooled.mean() == pytest.approx(image.mean(), rel=0.1)


@pytest.mark.parametrize("level", [0, 0.3])
def test_pooling_leaves_a_uniform_image_unchanged(level):
    image = np.full((37, 50, 3), level, np.float32)
    np.testing.assert_allclose(pool_albedo(image, np.ones_like(image)), 1, atol=1e-3)


def test_pooled_labels_multiply_back_and_are_not_mixed_with_others(labelled, tmp_path):
    arguments = ["label", labelled / "photos", "--model", "unet-small", "-o"]
    run_cli(*arguments, tmp_path, "--pool-albedo")
    pooled, plain = (find_samples(root)[0].read() for root in (tmp_path, labelled / "labels"))
    np.testing.assert_allclose(pooled.image, decode_to_linear(CAT), rtol=3e-3, atol=1e-4)
    assert 0.02 < compute_relative_error(pooled.albedo, plain.albedo) < 0.4
    assert "labelled with --pool-albedo" in run_cli_expecting_error(*arguments, tmp_path)
    assert "labelled without --pool-albedo" in run_cli_expecting_error(
        *arguments, labelled / "labels", "--pool-albedo"
    )


def test_score_pooling_applies_the_correction_to_the_suffixed_model_only():
    load_decomposer = runpy.run_path(str(ROOT / "benchmarks/score_pooling.py"))["load_decomposer"]
    plain, pooled = (load_decomposer(name)(CAT) for name in ("unet-small", "unet-small, pooled"))
    np.testing.assert_array_equal(plain.albedo, Decomposer("unet-small")(CAT).albedo)
    assert 0.02 < compute_relative_error(pooled.albedo, plain.albedo) < 0.4


def test_a_failed_download_of_the_backbone_writes_nothing(labelled, tmp_path, monkeypatch):
    def fail_download(*_, **__):
        raise RuntimeError("no route")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", fail_download)
    load_backbone.cache_clear()
    assert "could not download facebook/dinov2-small: no route" in run_cli_expecting_error(
        "label", labelled / "photos", "-o", tmp_path / "labels", "--pool-albedo"
    )
    assert not (tmp_path / "labels").exists()


def test_an_untransformed_crop_has_the_labels_shading(labelled, renders):
    """The sampler takes the highlights out and puts them back."""
    never = Setting(dict.fromkeys(CROP_TYPES, 0), (0, 0))
    settings = dict.fromkeys(read_settings(), never)
    for key in ("photo", "window", "expose", "raw"):
        settings[key] = Setting(dict.fromkeys(CROP_TYPES, 1), (1, 1))
    photos = find_samples(labelled / "labels")
    sampler = Sampler(find_samples(renders), 336, 0, settings=settings, photos=photos)
    crop = sampler[0]
    label = photos[0].read()
    assert np.median(crop["albedo"]) == pytest.approx(np.median(label.albedo), rel=0.25)
    assert crop["highlights"].any() and (crop["highlights"] <= crop["image"] + 1e-4).all()
    assert compute_relative_error(crop["albedo"] * crop["shading"], crop["image"]) < 1e-3


def test_photos_replace_about_their_fraction_of_pairs(labelled, renders, tmp_path):
    rows = []
    for name, options in (("plain", []), ("mixed", ["--photos", labelled / "labels"])):
        arguments = ["-o", tmp_path / name, "--augment", "--crop", 16, "--per-sample", 10]
        run_cli("make-hdf5", renders, *arguments, *options)
        shards = Shards(tmp_path / name / "train.txt", ["image"])
        rows.append([shards[index]["image"] for index in range(shards.rows)])
    replaced = np.array([not np.array_equal(a, b) for a, b in zip(*rows, strict=True)])
    assert 0.3 < replaced.mean() < 0.6
    np.testing.assert_array_equal(replaced[::2], replaced[1::2])


def test_train_records_the_photos_and_rejects_unlabelled_ones(labelled, renders, tmp_path):
    arguments = ["train", "unet-small-last", "-o", tmp_path, "--engine", "torch", "--crop", 48]
    arguments += [
        "--data",
        renders,
        "--iterations",
        1,
        "--weights",
        find_model("unet-small").weights,
    ]
    assert "`caffe-intrinsic label`" in run_cli_expecting_error(
        *arguments, "--photos", labelled / "photos"
    )
    run_cli(*arguments, "--photos", labelled / "labels")
    assert json.loads((tmp_path / "run.json").read_text())["data"].endswith("and 1 photos")
    assert "other data" in run_cli_expecting_error(*arguments)
