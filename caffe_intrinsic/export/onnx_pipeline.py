"""The end-to-end `decompose` pipeline as one ONNX graph of standard operators.

This reimplements downsampling, guided upsampling and `build_decomposition`. Their NumPy forms use
OpenCV and in-place operations, which a graph cannot. A test asserts that both agree.
"""

from collections.abc import Callable

import numpy as np

from ..editing.layers import DIVISION_EPSILON
from ..engines.model import read_model
from ..engines.to_onnx import add_net
from ..errors import IntrinsicError
from ..formats.onnx_schema import FLOAT, INT32, INT64, UINT8, make_value_info
from ..formats.onnx_writer import CHANNELS_FIRST, CHANNELS_LAST, OnnxWriter, Tensor
from ..images.colour import decode_to_linear
from ..methods.network import MIN_ALBEDO, SIZE_MULTIPLE, Network
from ..methods.upsample import VARIANCE_EPSILON
from ..zoo.catalogue import ModelFiles

AXES = ("batch", "height", "width")


def _get_size(planes: Tensor) -> list[Tensor]:
    """Return height and width as float scalars."""
    return [planes.op("Shape", start=k, end=k + 1).op("Squeeze").cast(FLOAT) for k in (2, 3)]


def _make_range(stop: Tensor, start: int = 0) -> Tensor:
    return stop.convert_operand(start).op("Range", stop, 1)


def _decode_srgb(srgb: Tensor) -> Tensor:
    """Decode uint8 sRGB by a lookup table. GatherElements is several times as fast as Gather."""
    table = srgb.convert_operand(decode_to_linear(np.arange(256, dtype=np.uint8)))
    values = table.op("GatherElements", srgb.op("Reshape", [-1]).cast(INT32))
    return values.op("Reshape", srgb.op("Shape"))


def _compute_inference_size(image: Tensor, pixel_count: int) -> list[Tensor]:
    def round_to_multiple(length: Tensor) -> Tensor:
        return (length / SIZE_MULTIPLE).op("Round").op("Max", 1) * SIZE_MULTIPLE

    height, width = _get_size(image)
    short = height.op("Min", width)
    long = height.op("Max", width)
    new_short = round_to_multiple((short * pixel_count / long).op("Sqrt")).op("Min", short)
    new_long = round_to_multiple(short.convert_operand(pixel_count) / new_short).op("Min", long)
    fits = (height * width).op("LessOrEqual", pixel_count)
    is_landscape = height.op("LessOrEqual", width)
    return [
        fits.op("Where", height, is_landscape.op("Where", new_short, new_long)),
        fits.op("Where", width, is_landscape.op("Where", new_long, new_short)),
    ]


def _downsample_rows(planes: Tensor, count: Tensor) -> Tensor:
    """Downsample to `count` rows by area averaging, which no mode of Resize implements."""
    height = _get_size(planes)[0]
    step = height / count
    top = (_make_range(count) * step).op("Unsqueeze", [1])
    rows = top.op("Floor") + _make_range(step.op("Ceil") + 1)
    weights = ((rows + 1).op("Min", top + step) - rows.op("Max", top)).op("Relu") / step
    covered = planes.op("Gather", rows.op("Min", height - 1).cast(INT64), axis=2)
    return weights.op("Unsqueeze", [1]).op("MatMul", covered).op("Squeeze", [3])


def _downsample(planes: Tensor, size: list[Tensor]) -> Tensor:
    for count in size:
        planes = _downsample_rows(planes, count).op("Transpose", perm=(0, 1, 3, 2))
    return planes


def _average_channels(planes: Tensor) -> Tensor:
    """A matrix product does this several times as fast as ReduceMean."""
    rows = planes.op("Reshape", [0, 0, -1])
    size = planes.op("Shape", start=2)
    shape = planes.convert_operand([0, 1]).op("Concat", size, axis=0)
    return planes.convert_operand(np.full((1, 3), 1 / 3)).op("MatMul", rows).op("Reshape", shape)


def _blur(plane: Tensor) -> Tensor:
    """Apply a 3×3 binomial blur with reflected borders. Pad cannot reflect a single row."""
    for axis, length in enumerate(_get_size(plane), 2):
        last = length - 1
        mirrored = last - (last - _make_range(length + 1, -1).op("Abs")).op("Abs")
        plane = plane.op("Gather", mirrored.cast(INT64), axis=axis)
    return plane.op("Conv", np.outer([1, 2, 1], [1, 2, 1])[None, None] / 16)


def _compute_local_slope(
    x: Tensor, y: Tensor, get_epsilon: Callable[[Tensor], Tensor | float]
) -> Tensor:
    """Return the guided filter's local slope of `y` against `x`, clipped to 0..1.

    `get_epsilon` maps the local mean of `x` to the regularisation of its variance.
    """
    mean = _blur(x)
    variance = (_blur(x * x) - mean * mean).op("Abs") + get_epsilon(mean)
    return _blur(((_blur(x * y) - mean * _blur(y)) / variance).op("Clip", 0, 1))


class _Upsampler:
    def __init__(self, downsampled: Tensor, image: Tensor) -> None:
        self.downsampled = downsampled
        self.image = image
        self.size = image.op("Shape", start=2)
        self.brightness = _average_channels(downsampled)
        self.mean_brightness = self.brightness.op("ReduceMean", [2, 3])
        self.full_brightness = _average_channels(image)
        self.upsampled_brightness = self._upsample(self.brightness)

    def _upsample(self, planes: Tensor) -> Tensor:
        sizes = planes.op("Shape", end=2).op("Concat", self.size, axis=0)
        return planes.op("Resize", None, None, sizes, mode="linear")

    def upsample_shading(self, estimate: Tensor) -> Tensor:
        estimate = estimate.op("Max", self.downsampled)
        log_offset = self.mean_brightness * 0.01 + 1e-20
        x, y = (
            (plane / log_offset + 1).op("Log")
            for plane in (self.brightness, _average_channels(estimate))
        )
        slope = self._upsample(_compute_local_slope(x, y, lambda _: VARIANCE_EPSILON))
        detail = (
            slope
            * ((self.full_brightness + log_offset) / (self.upsampled_brightness + log_offset)).op(
                "Log"
            )
        ).op("Exp")
        return (self._upsample(estimate + DIVISION_EPSILON) * detail).op("Max", self.image)

    def upsample_highlights(self, estimate: Tensor) -> Tensor:
        estimate = estimate.op("Relu").op("Min", self.downsampled)
        mean_brightness = self.mean_brightness + 1e-20
        x = self.brightness / mean_brightness
        y = _average_channels(estimate) / mean_brightness
        slope = self._upsample(
            _compute_local_slope(x, y, lambda mean: mean * mean * VARIANCE_EPSILON + 1e-9)
        )
        full = self._upsample(estimate) + slope * (self.full_brightness - self.upsampled_brightness)
        return full.op("Relu").op("Min", self.image)


def build_pipeline_graph(files: ModelFiles) -> bytes:
    """Return a serialised model from N×H×W×3 uint8 sRGB images to their linear layers."""
    network = Network(files, "cpu", None, 0, exact=True)
    model = read_model(files.deploy, files.weights)
    graph = model.graph
    writer = OnnxWriter()
    image_node = graph.inputs[network.input]
    results = {name: graph.blobs[name] for name in network.net.outputs}
    if model.infer_dynamic_shapes()[image_node] != ["batch", 3, "height", "width"]:
        raise IntrinsicError(f"{files.deploy} does not take images of any number and size")
    for name, blob in results.items():
        if blob.shape[2:] != image_node.shape[2:] or blob.shape[1] not in (1, 3):
            raise IntrinsicError(
                f"{files.deploy} gives {name} of {blob.shape} for {image_node.shape}"
            )

    image = _decode_srgb(Tensor(writer, "image").op("Transpose", perm=CHANNELS_FIRST))
    size = _compute_inference_size(image, network.pixels)
    downsampled = _downsample(image, size)
    input_names = {image_node: downsampled.name}
    inputs = [make_value_info("image", (*AXES, 3), UINT8)]
    for name in network.needs:
        planes = Tensor(writer, name).op("Transpose", perm=CHANNELS_FIRST)
        input_names[graph.inputs[name]] = _downsample(planes, size).name
        inputs.append(make_value_info(name, (*AXES, graph.inputs[name].shape[1])))
    output_names = add_net(writer, input_names, [*results.values()], model.arrays)
    estimates = {
        name: Tensor(writer, blob) for name, blob in zip(results, output_names, strict=True)
    }
    if "albedo" in estimates:
        estimates["shading"] = downsampled / estimates["albedo"].op("Clip", MIN_ALBEDO, 1)

    upsampler = _Upsampler(downsampled, image)
    shading = upsampler.upsample_shading(estimates["shading"])
    layers = {"albedo": image / shading, "shading": shading}
    if "highlights" in estimates:
        layers["highlights"] = upsampler.upsample_highlights(estimates["highlights"])
    outputs = [
        (planes.op("Transpose", perm=CHANNELS_LAST).name, make_value_info(name, (*AXES, 3)))
        for name, planes in layers.items()
    ]
    return writer.serialise(inputs, outputs)
