"""The command line on files, small, large and many."""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import av
import numpy as np
from PIL import Image
from timing import CLI, format_row, make_test_image, time_alternately, time_process

# Reads the photo and writes the same two files, from layers that are already on disk: how long a
# PNG takes depends on what is in it.
_READ_AND_WRITE = """
import sys, numpy
from pathlib import Path
from caffe_intrinsic.images.read import read_image
from caffe_intrinsic.images.write import write_layers
read_image(sys.argv[1])
write_layers({Path(name).with_suffix(".png"): numpy.load(name, "r") for name in sys.argv[2:]})
"""
# Decodes a video and encodes its frames unchanged, with the settings of our writer.
_TRANSCODE = """
import av, sys
with av.open(sys.argv[1]) as source, av.open(sys.argv[2], "w") as target:
    options = {"crf": "14", "preset": "veryfast", "bf": "0"}
    stream = target.add_stream("libx264", 30, options, width=1920, height=1080)
    for frame in source.decode(video=0):
        frame.pict_type = 0
        target.mux(stream.encode(frame))
    target.mux(stream.encode(None))
"""


def write_video(path: Path, frames: int, width: int, height: int) -> None:
    scene = make_test_image(width + frames, height)
    with av.open(path, "w") as container:
        stream = container.add_stream(
            "libx264", 30, {"preset": "veryfast"}, width=width, height=height
        )
        for x in range(frames):
            frame = av.VideoFrame.from_ndarray(
                np.ascontiguousarray(scene[:, x : x + width]), "rgb24"
            )
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))


def run_benchmarks(temporary_directory: Path) -> Iterator[str]:
    def save_test_image(name: str, width: int, height: int) -> Path:
        Image.fromarray(make_test_image(width, height)).save(temporary_directory / name, quality=92)
        return temporary_directory / name

    output_directory = temporary_directory / "out"
    decompose = [*CLI, "decompose", "-o", output_directory]
    single_timing, imports = time_alternately(
        partial(time_process, *decompose, save_test_image("small.jpg", 320, 240)),
        partial(time_process, sys.executable, "-c", "import numpy, onnxruntime"),
        round_count=15,
    )
    yield format_row(
        "`decompose`, one 320×240 JPEG", single_timing, "`import numpy, onnxruntime`", imports
    )

    for name, width, height in (("24", 6000, 4000), ("50", 8660, 5773)):
        path = save_test_image(f"{name}.jpg", width, height)
        timing = time_process(*decompose, path, repeats=3)
        time_process(*decompose, path, "--format", "npy")
        baseline = time_process(
            sys.executable,
            "-c",
            _READ_AND_WRITE,
            path,
            *output_directory.glob(f"{name}_*.npy"),
            repeats=3,
        )
        yield format_row(
            f"`decompose`, {name} megapixels",
            timing,
            "Read it, write the two files",
            baseline,
        )
    layers = [
        "--albedo",
        output_directory / "24_albedo.png",
        "--shading",
        output_directory / "24_shading.png",
    ]
    yield format_row(
        "`compose`, 24 megapixels",
        time_process(*CLI, "compose", *layers, "-o", output_directory / "composed.jpg"),
    )

    (temporary_directory / "many").mkdir()
    for index in range(1000):
        save_test_image(f"many/{index}.jpg", 301 + index % 50, 227 + index % 7)
    for model in ("unet-large", "unet-small"):
        options = ["-o", output_directory / model, "--model", model]
        timing = time_process(*CLI, "decompose", temporary_directory / "many", *options)
        label = f"`decompose`, 1,000 small JPEGs of 350 sizes, `{model}`, each"
        yield format_row(label, timing.divide_by(1000))

    clip = temporary_directory / "clip.mp4"
    write_video(clip, 200, 640, 480)
    label = "`decompose`, 640×480 H.264 video, each frame"
    yield format_row(label, time_process(*decompose, clip).divide_by(200))
    clip = temporary_directory / "hd.mp4"
    write_video(clip, 120, 1920, 1080)
    baseline = time_process(sys.executable, "-c", _TRANSCODE, clip, output_directory / "copy.mp4")
    yield format_row(
        "`decompose --only albedo`, 1080p H.264 video, each frame",
        time_process(*decompose, clip, "--only", "albedo").divide_by(120),
        "Decode and encode it",
        baseline.divide_by(120),
    )
