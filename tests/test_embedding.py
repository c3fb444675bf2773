"""Inside other programs: forks, threads, pickles, CPUs and telemetry."""

import os
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from caffe_intrinsic import Decomposer, IntrinsicError
from caffe_intrinsic.engines.runtime import CaffeNet
from caffe_intrinsic.formats.caffemodel import write_weights
from caffe_intrinsic.zoo.catalogue import find_model

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and /proc")


@pytest.fixture
def run_script(photo, tmp_path):
    Image.fromarray(photo).save(tmp_path / "photo.png")
    settings = {k: v for k, v in os.environ.items() if k != "ORT_DISABLE_TELEMETRY"}

    def run(script):
        completed = subprocess.run(
            [sys.executable, "-c", f"if True:{script}"],
            cwd=tmp_path,
            env=settings,
            capture_output=True,
            text=True,
            timeout=200,
        )
        assert completed.returncode == 0, completed.stderr
        return completed.stdout.split()

    return run


@linux_only
def test_forked_children_read_decompose_write_and_exit(run_script):
    means = run_script("""
        import multiprocessing, os, signal, sys, time, cv2
        from caffe_intrinsic import Decomposer, decompose

        cv2.setNumThreads(2)
        split = Decomposer("unet-small", threads=2)

        def job(name):
            signal.alarm(60)
            decompose("photo.png", "unet-small").save(f"{name}.png", f"{name}.exr")
            return split("photo.png").albedo.mean()

        for pause in (0, 0.7):  # libvips' threads rest in two ways
            print(job("parent"), flush=True)
            time.sleep(pause)
            if not os.fork():
                sys.exit(print(job("child")))
            assert os.wait()[1] == 0
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(*pool.map_async(job, "ab").get(60))
    """)
    assert len(means) == 6 and len(set(means)) == 1


@pytest.mark.parametrize(
    "use",
    [
        "from caffe_intrinsic import decompose; decompose('photo.png')",
        "from caffe_intrinsic.cli.main import main; main('decompose photo.png -o out'.split())",
    ],
)
def test_telemetry_is_off_before_the_runtime_loads(run_script, use):
    assert run_script(f"""
        import os, sys

        def watch(event, arguments):
            if event == "import" and arguments[0] == "onnxruntime":
                print(os.environ.get("ORT_DISABLE_TELEMETRY"), flush=True)
                os._exit(0)

        sys.addaudithook(watch)
        {use}
    """) == ["1"]


@linux_only
def test_threads_keep_to_the_cpus_of_their_process(run_script):
    assert run_script("""
        import os
        given = {min(os.sched_getaffinity(0))}
        os.sched_setaffinity(0, given)
        from caffe_intrinsic import decompose
        decompose("photo.png", "unet-small")
        print(all(os.sched_getaffinity(int(t)) == given for t in os.listdir("/proc/self/task")))
    """) == ["True"]


def test_a_pickle_needs_no_model_files(photo, tmp_path):
    files = find_model("unet-small")
    for file in (files.deploy, files.weights):
        shutil.copy(file, tmp_path)
    decomposer = Decomposer(tmp_path)
    before, pickled = decomposer(photo), pickle.dumps(decomposer)
    shutil.rmtree(tmp_path)
    np.testing.assert_array_equal(pickle.loads(pickled)(photo).albedo, before.albedo)


@pytest.mark.parametrize("model", ["unet-small", "retinex"])
def test_threads_share_a_decomposer(model, photo):
    images = [photo[: 20 + k % 7, :30] for k in range(21)]
    decomposer = pickle.loads(pickle.dumps(Decomposer(model)))
    with ThreadPoolExecutor(4) as pool:
        shared = list(pool.map(decomposer, images))
    for image, result in zip(images, shared, strict=True):
        np.testing.assert_allclose(result.albedo, decomposer(image).albedo, atol=1e-4)


def test_a_size_that_the_net_cannot_take_is_named_in_a_shared_session_too(tmp_path, capfd):
    (tmp_path / "deploy").write_text("""
        input: "x" input_shape { dim: 1 dim: 1 dim: 8 dim: 8 }
        layer { name: "a" type: "Pooling" bottom: "x" top: "a" pooling_param { kernel_size: 2 stride: 2 } }
        layer { name: "b" type: "Convolution" bottom: "x" top: "b"
                convolution_param { num_output: 1 kernel_size: 2 stride: 2 bias_term: false } }
        layer { name: "sum" type: "Eltwise" bottom: "a" bottom: "b" top: "sum" }""")
    write_weights(tmp_path / "weights", {"b": [np.ones((1, 1, 2, 2), "f4")]})
    net = CaffeNet(tmp_path / "deploy", tmp_path / "weights")
    for side in range(20, 4, -2):
        found = net.forward({"x": np.ones((1, 1, side, side), "f4")})["sum"]
        np.testing.assert_array_equal(found, np.full((1, 1, side // 2, side // 2), 5))
    with pytest.raises(IntrinsicError, match="layer 'sum'"):
        net.forward({"x": np.ones((1, 1, 9, 9), "f4")})
    assert not capfd.readouterr().err


@linux_only
def test_the_runtimes_lack_of_memory_is_a_memory_error(run_script, tmp_path):
    (tmp_path / "deploy").write_text("""
        input: "x" input_shape { dim: 1 dim: 1 dim: 8 dim: 8 }
        layer { name: "a" type: "Tile" bottom: "x" top: "a" tile_param { tiles: 4096 } }""")
    write_weights(tmp_path / "weights", {"unused": [np.ones(1, "f4")]})
    assert run_script("""
        import resource, numpy as np
        from pathlib import Path
        from caffe_intrinsic.engines.runtime import CaffeNet

        net = CaffeNet(Path("deploy"), Path("weights"), threads=1)
        net.forward({"x": np.ones((1, 1, 8, 8), "f4")})
        used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 10**8,) * 2)
        try:
            net.forward({"x": np.ones((1, 1, 128, 128), "f4")})
        except MemoryError:
            print("refused")
    """) == ["refused"]
