"""Shards, and the split of renders."""

import shutil

import h5py
import numpy as np
from helpers import run_cli, run_cli_expecting_error
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from caffe_intrinsic.datasets.renders import SampleFiles, find_samples, split_by_scene
from caffe_intrinsic.datasets.shards import Shards, read_shard_list
from caffe_intrinsic.training import hdf5_conversion


def test_shards_hold_every_sample_once_shuffled_and_split_by_scene(renders, tmp_path, monkeypatch):
    monkeypatch.setattr(hdf5_conversion, "SHARD_BYTES", 700_000)
    run_cli("make-hdf5", renders, "-o", tmp_path, "--validation", 0.25)
    index_by_shading = {
        files.read().shading.tobytes(): index for index, files in enumerate(find_samples(renders))
    }
    indices = {}
    for name in ("train", "val"):
        shards = Shards(tmp_path / f"{name}.txt", ["image", "albedo", "shading"])
        indices[name] = [
            index_by_shading[shards[index]["shading"].transpose(1, 2, 0).tobytes()]
            for index in range(shards.rows)
        ]
        np.testing.assert_array_equal(
            shards[0]["image"], shards[0]["albedo"] * shards[0]["shading"]
        )
    assert len(read_shard_list(tmp_path / "train.txt")) == 3
    assert sorted(indices["train"] + indices["val"]) == list(range(16))
    assert indices["train"] != sorted(indices["train"])
    assert not {index // 2 for index in indices["train"]} & {index // 2 for index in indices["val"]}

    run_cli("make-hdf5", renders, "-o", tmp_path, "--crop", 8)
    assert len(list(tmp_path.glob("*.h5"))) == 2


def test_a_moved_shard_directory_is_readable(renders, tmp_path):
    run_cli("make-hdf5", renders, "-o", tmp_path / "old", "--crop", 8)
    (tmp_path / "old").rename(tmp_path / "new")
    shards = Shards(tmp_path / "new/train.txt", ["image"], shuffle=True)
    assert sorted(shards.locate(index) for index in range(14, 28)) == [
        (0, index) for index in range(14)
    ]


def test_png_renders_convert_and_invalid_ones_are_reported(tmp_path):
    for scene in ("kitchen", "Büro 2"):
        (tmp_path / "in" / scene).mkdir(parents=True)
        Image.new("RGB", (6, 4), (188,) * 3).save(tmp_path / "in" / scene / "Albedo.PNG")
        np.save(tmp_path / "in" / scene / "shading.npy", np.full((4, 6, 3), 3.0))
    arguments = ["make-hdf5", tmp_path / "in", "-o", tmp_path / "out"]
    run_cli(*arguments)
    with h5py.File(read_shard_list(tmp_path / "out/train.txt")[0]) as file:
        np.testing.assert_allclose(file["image"], 1.509, atol=1e-3)

    np.save(tmp_path / "in/kitchen/shading.npy", np.ones((5, 6, 3)))
    assert "kitchen/shading.npy: the shading is 6×5" in run_cli_expecting_error(*arguments)
    (tmp_path / "in/kitchen/shading.npy").unlink()
    assert "kitchen/shading.exr (or .png, .tif) is missing" in run_cli_expecting_error(*arguments)
    shutil.rmtree(tmp_path / "in/kitchen")
    assert "two scenes" in run_cli_expecting_error(*arguments)
    assert not list((tmp_path / "out").glob(".partial*"))


@given(
    st.lists(st.text("abc", min_size=1, max_size=2), min_size=2).filter(lambda s: len(set(s)) > 1),
    st.floats(0, 1),
)
def test_no_scene_is_in_both_splits(scenes, fraction):
    train, val = split_by_scene([SampleFiles(scene, None, {}) for scene in scenes], fraction)
    assert train and val and len(train) + len(val) == len(scenes)
    assert not {s.scene for s in train} & {s.scene for s in val}


def test_other_shards_and_edited_lists_are_not_overwritten(renders, tmp_path):
    run_cli("make-hdf5", renders, "-o", tmp_path / "out", "--crop", 8)
    other = shutil.copytree(renders, tmp_path / "other")
    assert "another input" in run_cli_expecting_error(
        "make-hdf5", other, "-o", tmp_path / "out", "--crop", 8
    )
    (tmp_path / "out/val.txt").write_text("user data")
    assert "changed" in run_cli_expecting_error(
        "make-hdf5", renders, "-o", tmp_path / "out", "--crop", 9
    )
    run_cli("make-hdf5", other, "-o", tmp_path / "out", "--crop", 9, "--overwrite")
    assert len(list((tmp_path / "out").glob("*.h5"))) == 2
