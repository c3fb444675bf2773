"""The exported whole graph in plain ONNX Runtime, and the export of a large classifier."""

import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
from timing import CLI, format_row, make_test_image, time_alternately, time_call, time_process

from caffe_intrinsic import Decomposer
from caffe_intrinsic.formats.caffemodel import write_weights

_DENSE_PROTOTXT = """input: "data" input_shape { dim: 1 dim: 256 dim: 6 dim: 6 }
layer { name: "fc6" type: "InnerProduct" bottom: "data" top: "fc6"
  inner_product_param { num_output: 4096 bias_term: false } }"""


def _compute_all_layers(decomposer: Decomposer, pixels: np.ndarray) -> np.ndarray:
    """The graph always gives highlights, for which a `Decomposition` computes both layers first."""
    return decomposer(pixels).highlights


def run_benchmarks(temporary_directory: Path) -> Iterator[str]:
    for model in ("unet-small", "unet-large"):
        graph = temporary_directory / f"{model}.onnx"
        export = [*CLI, "zoo", "onnx", model, "-o", graph, "--whole"]
        subprocess.run(export, check=True, capture_output=True)
        session, decomposer = onnxruntime.InferenceSession(graph), Decomposer(model, exact=True)
        for width, height in ((320, 240), (1920, 1080)):
            pixels = make_test_image(width, height)
            timing, baseline = time_alternately(
                partial(time_call, partial(session.run, None, {"image": pixels[None]}), 2),
                partial(time_call, partial(_compute_all_layers, decomposer, pixels), 2),
            )
            label = f"The whole graph of `{model}`, {width}×{height}"
            yield format_row(label, timing, "`Decomposer`, `exact`", baseline)
    (temporary_directory / "deploy.prototxt").write_text(_DENSE_PROTOTXT)
    write_weights(
        temporary_directory / "w.caffemodel", {"fc6": [np.ones((4096, 9216), np.float32)]}
    )
    export = [*CLI, "zoo", "onnx", temporary_directory, "-o", temporary_directory / "dense.onnx"]
    yield format_row("`zoo onnx` of AlexNet's largest layer, 151 MB", time_process(*export))
