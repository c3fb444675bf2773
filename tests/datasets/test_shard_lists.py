import shutil
from pathlib import Path

import pytest
from helpers import ROOT, write_shards

from caffe_intrinsic import IntrinsicError
from caffe_intrinsic.datasets.shards import read_shard_list


def test_a_copied_directory_reads_its_own_shards(tmp_path):
    (original := tmp_path / "original").mkdir()
    write_shards(original, 4, image=(1,))
    copy = Path(shutil.copytree(original, tmp_path / "copy"))
    assert read_shard_list(copy / "train.txt") == [copy / "a.h5", copy / "b.h5"]


def test_a_shard_of_make_hdf5_is_never_read_from_another_directory(tmp_path):
    original = ROOT / "tests/released/0.4.0/shards"
    copy = Path(shutil.copytree(original, tmp_path / "copy"))
    (shard,) = original.glob("train-*.h5")
    (copy / "train.txt").write_text(f"{shard}\n")
    assert read_shard_list(copy / "train.txt") == [copy / shard.name]
    (copy / shard.name).unlink()
    with pytest.raises(IntrinsicError, match="does not exist"):
        read_shard_list(copy / "train.txt")


def test_external_shards_take_precedence_over_local_files_of_the_same_name(tmp_path):
    expected = [tmp_path / name / "rows.h5" for name in ("first", "second")]
    for path in (*expected, tmp_path / "rows.h5"):
        path.parent.mkdir(exist_ok=True)
        path.touch()
    (tmp_path / "train.txt").write_text("".join(f"{path}\n" for path in expected))
    assert read_shard_list(tmp_path / "train.txt") == expected
