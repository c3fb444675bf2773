"""Forward passes beside real Caffe, whole calls, and video frames."""

import os
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import cycle, product
from operator import attrgetter, methodcaller
from pathlib import Path

import numpy as np
import onnxruntime
from timing import CLI, Timing, format_row, make_test_image, time_alternately, time_call

from caffe_intrinsic import Decomposer, Decomposition, VideoDecomposer
from caffe_intrinsic.training.caffe_install import build_caffe_environment, find_caffe_python
from caffe_intrinsic.zoo.catalogue import ModelFiles, find_model, list_bundled_names

Timer = Callable[[], Timing]
# Prints the time of a forward pass for each line that it reads.
_CAFFE_FORWARD = """
import caffe, numpy, sys, timeit
net = caffe.Net(sys.argv[1], caffe.TEST, weights=sys.argv[2])
for name in net.inputs:
    blob = net.blobs[name]
    blob.reshape(1, blob.channels, 240, 320)
    blob.data[...] = numpy.random.rand(*blob.data.shape)
for _ in sys.stdin:
    print(numpy.median(timeit.repeat(net.forward, number=1, repeat=4)[1:]), flush=True)
"""


@contextmanager
def open_caffe_timer(files: ModelFiles) -> Iterator[Timer]:
    command = [find_caffe_python(), "-c", _CAFFE_FORWARD, files.deploy, files.weights]
    environment = build_caffe_environment() | {"OPENBLAS_NUM_THREADS": str(os.cpu_count())}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=environment, text=True, **pipes) as process:

        def time_forward() -> Timing:
            print(file=process.stdin, flush=True)
            return Timing(float(process.stdout.readline()))

        yield time_forward


def make_call_timer(name: str, width: int, height: int, repeats: int, exact: bool = False) -> Timer:
    """Time a call from 8-bit pixels to both float32 layers, which are computed together."""
    decomposer = Decomposer(name, exact=exact)
    image = make_test_image(width, height)
    geometry = {"depth": np.ones(image.shape[:2], np.float32), "normals": image / np.float32(440)}
    options = {key: geometry[key] for key in decomposer.method.needs}
    return partial(time_call, lambda: decomposer(image, **options).albedo, repeats)


def make_panning_frames(width: int, height: int) -> list[np.ndarray]:
    scene = make_test_image(width + 60, height)
    return [scene[:, x : x + width].copy() for x in (*range(0, 60, 3), *range(60, 0, -3))]


def make_video_timer(
    width: int, height: int, get_layer: Callable[[Decomposition], object]
) -> Timer:
    video_decomposer = VideoDecomposer("unet-small")
    frames = cycle(make_panning_frames(width, height))
    return partial(time_call, lambda: get_layer(video_decomposer(next(frames))), 8)


def make_video_map_timer(width: int, height: int) -> Timer:
    """Time a whole clip, as `map` reads ahead and so yields single frames unevenly."""
    video_decomposer = VideoDecomposer("unet-small")
    frames = make_panning_frames(width, height)

    def decompose_clip() -> None:
        for result in video_decomposer.map(frames):
            result.to_uint8("albedo")

    return lambda: time_call(decompose_clip, 1).divide_by(len(frames))


def make_plain_onnx_timer(name: str, temporary_directory: Path) -> Timer:
    """Time our float32 export, in a session with ONNX Runtime's defaults."""
    path = temporary_directory / f"{name}.onnx"
    subprocess.run([*CLI, "zoo", "onnx", name, "-o", path], check=True, stdout=subprocess.DEVNULL)
    inputs = {"image": np.random.default_rng(0).random((1, 3, 240, 320), np.float32)}
    return partial(time_call, partial(onnxruntime.InferenceSession(path).run, None, inputs), 8)


def run_benchmarks(temporary_directory: Path) -> Iterator[str]:
    for files in map(find_model, list_bundled_names()):
        name = files.name
        label = f"`{name}`, 320×240"
        timers = [make_call_timer(name, 320, 240, 8)]
        if files.ranges:
            timers.append(make_call_timer(name, 320, 240, 8, exact=True))
            timers.append(make_plain_onnx_timer(name, temporary_directory))
        with open_caffe_timer(files) as time_caffe:
            caffe, default, *others = time_alternately(time_caffe, *timers)
        yield format_row(label, default, "Caffe's forward", caffe)
        if files.ranges:
            exact, plain = others
            yield format_row(label, default, "Plain ONNX Runtime", plain)
            yield format_row(f"{label}, `exact`", exact, "Caffe's forward", caffe)

    for name in ("unet-small", "unet-large"):
        for width, height, repeats in ((64, 48, 30), (1023, 769, 10), (8660, 5773, 3)):
            timer = make_call_timer(name, width, height, repeats)
            yield format_row(f"`{name}`, {width}×{height}", timer())

    outputs = {
        "8-bit albedo": methodcaller("to_uint8", "albedo"),
        "float32 layers": attrgetter("albedo"),
    }
    cases = list(product(((640, 480), (1920, 1080)), outputs))
    timers = [make_video_timer(*size, outputs[output]) for size, output in cases]
    with open_caffe_timer(find_model("paper-shading")) as time_caffe:
        caffe, mapped, *timings = time_alternately(
            time_caffe, make_video_map_timer(1920, 1080), *timers
        )
    for ((width, height), output), timing in zip(cases, timings, strict=True):
        label = f"`unet-small` video frame, {width}×{height}, to {output}"
        yield format_row(label, timing, "Caffe's forward of `paper-shading`", caffe)
    label = "`unet-small` video frame, 1920×1080, to 8-bit albedo, by `map`"
    yield format_row(label, mapped, "Caffe's forward of `paper-shading`", caffe)
