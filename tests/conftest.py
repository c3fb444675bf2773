import os
from pathlib import Path

import cv2
import numpy as np
import pytest
import skimage.data
from filelock import FileLock
from helpers import Server, run_cli
from hypothesis import settings

from caffe_intrinsic import IntrinsicError
from caffe_intrinsic.training.caffe_install import find_caffe_python

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes():
    """With a worker on each core, the idle threads of PyTorch and BLAS would spin on the others."""
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")


@pytest.fixture(scope="session")
def outside_data():
    if not os.environ.get("INTRINSIC_TEST_DATA"):
        pytest.skip("INTRINSIC_TEST_DATA does not name a directory with MIT, PngSuite and the rest")
    return Path(os.environ["INTRINSIC_TEST_DATA"])


@pytest.fixture(scope="session")
def caffe():
    try:
        return find_caffe_python()
    except IntrinsicError as error:
        if os.environ.get("CI") or "no Caffe package" not in str(error):
            raise
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def renders(tmp_path_factory):
    """Rendered once for all workers. Tests must not modify it."""
    base_directory = tmp_path_factory.getbasetemp()
    is_worker = "PYTEST_XDIST_WORKER" in os.environ
    directory = (base_directory.parent if is_worker else base_directory) / "renders"
    with FileLock(directory.with_suffix(".lock")):
        if not (directory / "contact-sheet.png").exists():
            run_cli("render", "-o", directory, "--count", 16, "--size", "64x48", "--seed", 5)
    return directory


@pytest.fixture(scope="session")
def shards(renders, tmp_path_factory):
    directory = tmp_path_factory.mktemp("data") / "my shards"
    run_cli("make-hdf5", renders, "-o", directory, "--crop", 24, "--per-sample", 3)
    return directory


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    """materials/ has one green scan, and skies/ a blue sky with a red sun at 45 degrees."""
    directory = tmp_path_factory.mktemp("library")
    for name in ("materials", "skies"):
        (directory / name).mkdir()
    noise = np.random.default_rng(0).integers(30, size=(32, 32, 3))
    cv2.imwrite(directory / "materials/Grass001.png", np.uint8(np.add(noise, [30, 150, 20])))
    cv2.imwrite(
        directory / "materials/Grass001_normal.png", np.uint8(np.add(noise, [220, 113, 113]))
    )
    sky = np.full((128, 256, 3), [0.3, 0.2, 0.1], np.float32)
    sky[31:33, 100:102] = [1000, 2000, 4000]
    cv2.imwrite(directory / "skies/noon.hdr", sky)
    return directory


@pytest.fixture
def photo():
    return np.ascontiguousarray(skimage.data.coffee()[::4, ::4])


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path / "served") as running:
        yield running


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CAFFE_INTRINSIC_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"
