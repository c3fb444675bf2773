"""A write that fails at any offset is one error line, and replaces nothing."""

import errno
import os
import resource
from contextlib import contextmanager

import numpy as np
import pytest
from helpers import run_cli, run_cli_expecting_error
from video_helpers import write_blank_video

from caffe_intrinsic import decompose


@contextmanager
def limit_file_size(byte_count):
    """Make the kernel truncate one write and fail the next, as on a full disk."""
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, hard_limit))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft_limit, hard_limit))


@pytest.mark.parametrize("suffix", ["jpg", "webp", "png", "tif", "exr", "npy", "psd"])
def test_short_write_keeps_the_previous_file(suffix, photo, tmp_path):
    result = decompose(photo, "retinex")
    path = tmp_path / f"a.{suffix}"
    save = result.save_layers if suffix == "psd" else result.save_image
    save(path)
    expected = path.read_bytes()
    for byte_count in (100, len(expected) // 2, len(expected) - 1):
        with pytest.raises(OSError) as error, limit_file_size(byte_count):
            save(path)
        assert error.value.errno == errno.EFBIG
        assert path.read_bytes() == expected
        assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("name", ["a.mp4", "a.npy"])
def test_short_write_of_layers_is_one_line_with_the_cause(name, photo, tmp_path):
    output_directory = tmp_path / "out"
    arguments = ["decompose", tmp_path / name, "-o", output_directory, "--model", "retinex"]
    if name == "a.mp4":
        write_blank_video(tmp_path / name, 60)
    else:
        np.save(tmp_path / name, photo)
        arguments += ["--format", "npy"]
    run_cli(*arguments)
    expected = {path: path.read_bytes() for path in output_directory.glob("a_*")}
    size = max(map(len, expected.values()))
    for byte_count in (20, size // 2, size - 1):
        with limit_file_size(byte_count):
            line = run_cli_expecting_error(*arguments)
        assert os.strerror(errno.EFBIG) in line and ".partial" not in line
        assert {path: path.read_bytes() for path in output_directory.glob("a_*")} == expected
