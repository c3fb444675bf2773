"""Many images in a pipeline."""

import itertools
import subprocess
import sys
import threading

import numpy as np
import pytest
from helpers import ROOT
from PIL import Image

from caffe_intrinsic import Decomposer, decompose
from caffe_intrinsic.decomposition import parallel_map
from caffe_intrinsic.decomposition.parallel_map import map_in_order
from caffe_intrinsic.engines import onnx_session
from caffe_intrinsic.system.cpus import count_usable_cpus


@pytest.fixture(autouse=True)
def two_cpus(monkeypatch):
    monkeypatch.setattr(parallel_map, "count_usable_cpus", lambda: 2)


def test_work_overlaps_on_one_cpu_each_and_keeps_its_order():
    second_done = threading.Event()

    def work(number):
        assert second_done.wait(30) if number == 0 else not second_done.set()
        return number, count_usable_cpus()

    assert list(map_in_order(work, range(5))) == [(number, 1) for number in range(5)]


@pytest.mark.parametrize(("limit", "most_ahead"), [(10**6, 5), (250, 3), (10, 2)])
def test_an_endless_source_is_read_only_a_little_ahead(limit, most_ahead):
    taken = itertools.count(1)
    source = (np.full((10, 10), next(taken)) for _ in itertools.count())
    results = map_in_order(np.max, source, limit)
    assert list(itertools.islice(results, 20)) == list(range(1, 21))
    assert next(taken) - 1 < 20 + most_ahead


def test_a_source_may_reuse_its_buffer_and_fail():
    failed = threading.Event()

    def camera():
        frame = np.zeros((2, 2))
        for _ in range(3):
            frame += 1
            yield frame
        failed.set()
        raise OSError("unplugged")

    results = map_in_order(lambda frame: failed.wait(30) and frame.max(), camera())
    assert list(itertools.islice(results, 3)) == [1, 2, 3]
    with pytest.raises(OSError, match="unplugged"):
        next(results)


def test_an_error_is_raised_in_order():
    results = map_in_order(lambda number: 1 / number, [2, 1, 0, 4])
    assert [next(results), next(results)] == [0.5, 1]
    with pytest.raises(ZeroDivisionError):
        next(results)


@pytest.fixture
def photo_directory(photo, tmp_path):
    (tmp_path / "holiday").mkdir()
    paths = [tmp_path / f"holiday/{k}.jpg" for k in range(3)]
    for k, path in enumerate(paths):
        Image.fromarray(photo[10 * k :][:32, :32]).save(path)
    return paths


def test_map_gives_what_calls_give(photo_directory, photo):
    decomposer, images = Decomposer("unet-small"), [*photo_directory, photo, Image.fromarray(photo)]
    for image, result in zip(images, decomposer.map(images, linear=True), strict=True):
        np.testing.assert_allclose(result.albedo, decomposer(image, linear=True).albedo, atol=1e-5)


def test_the_manuals_data_loader_decomposes_a_directory(photo_directory, tmp_path):
    blocks = (ROOT / "docs/pictures.md").read_text().split("```")
    (tmp_path / "example.py").write_text(next(b for b in blocks if "DataLoader(" in b)[6:])
    said = subprocess.check_output(
        [sys.executable, "example.py"], cwd=tmp_path, timeout=200
    ).split()
    assert said[::2] == [path.name.encode() for path in photo_directory]
    expected = [decompose(path, "unet-small").albedo.mean() for path in photo_directory]
    np.testing.assert_allclose(list(map(float, said[1::2])), expected, rtol=1e-4)


def test_map_and_a_plain_call_each_get_their_own_thread_count(photo, monkeypatch):
    make_options = onnx_session.make_options
    cpu_counts = []

    def record_cpu_count(threads):
        if not threads:
            cpu_counts.append(count_usable_cpus())
        return make_options(threads)

    monkeypatch.setattr(onnx_session, "make_options", record_cpu_count)
    decomposer = Decomposer("paper-shading")
    for _ in range(2):
        decomposer(photo)
        list(decomposer.map([photo] * 3))
    assert sorted(cpu_counts) == sorted({1, count_usable_cpus()})
