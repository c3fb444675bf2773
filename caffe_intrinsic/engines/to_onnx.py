"""Lowers a graph to ONNX.

Models are written with `formats.onnx_writer`, not the `onnx` package: every CPU inference builds
one, and importing `onnx` would add to the start-up time of each command.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from ..errors import IntrinsicError
from ..formats.messages import Message
from ..formats.onnx_schema import FLOAT, make_value_info
from ..formats.onnx_writer import OnnxWriter
from .channel_fusion import fuse_channel_operations
from .fusion import compute_batch_norm_affine, fold_batch_norms, fuse_operations
from .graph import Arrays, Graph
from .nodes import Node, sort_topologically
from .quantisation import Range, quantise_graph
from .to_onnx_quantised import QUANTISED_OPS, get_conv_attributes, lower_quantised_node

_HALVING_POOL_ATTRS = {"kernel": (2, 2), "stride": (2, 2), "pad": (0, 0)}
_ONNX_OPS = {
    "abs": "Abs",
    "add": "Add",
    "concat": "Concat",
    "detach": "Identity",
    "elu": "Elu",
    "exp": "Exp",
    "global_ave_pool": "GlobalAveragePool",
    "global_max_pool": "GlobalMaxPool",
    "log": "Log",
    "lrn": "LRN",
    "max": "Max",
    "mul": "Mul",
    "pow": "Pow",
    "prelu": "PRelu",
    "sigmoid": "Sigmoid",
    "softmax": "Softmax",
    "softplus": "Softplus",
    "sqrt": "Sqrt",
    "sub": "Sub",
    "tanh": "Tanh",
}


class _Lowering:
    def __init__(self, writer: OnnxWriter, arrays: Arrays) -> None:
        self.writer = writer
        self.arrays = arrays
        self.emit = writer.node
        self.constant = writer.constant
        self.integers = writer.integers

    def lower(self, node: Node, inputs: list[str]) -> str:
        """Write the ONNX nodes for `node`, given its inputs' names; return its output's name."""
        attrs = node.attrs
        emit = self.emit
        integers = self.integers
        match node.op:
            case "param":
                array = self.arrays[node]
                return self.constant(array, array.dtype if array.dtype.kind == "i" else np.float32)
            case "constant":
                return self.constant(attrs["value"])
            case "fill" if attrs["filler"].type == "constant":
                return self.constant(np.full(node.shape, attrs["filler"].value))
            case "fill":
                raise IntrinsicError("DummyData with a random filler is for training only")
            case "dinov2":
                raise IntrinsicError("the DINOv2 layer runs in PyTorch only, and has no ONNX form")
            case "dropout":
                raise IntrinsicError("Dropout with phase: TRAIN is for training only")
            case "matmul" if len(node.shape) == 2:
                return emit("Gemm", *inputs, transB=int(attrs["transpose"]))
            case "matmul":
                rows, matrix = inputs
                return emit(
                    "MatMul", rows, emit("Transpose", matrix) if attrs["transpose"] else matrix
                )
            case "reshape":
                return self._lower_reshape(node, *inputs)
            case "top_k":
                return self._lower_top_k(node, *inputs)
            case "conv" | "deconv":
                op = "Conv" if node.op == "conv" else "ConvTranspose"
                return emit(op, *inputs, **get_conv_attributes(node))
            case op if op in QUANTISED_OPS:
                return lower_quantised_node(self.writer, node, inputs)
            case "ave_pool" if attrs == _HALVING_POOL_ATTRS:
                return self._lower_halving_pool(node, *inputs)
            case "max_pool" | "ave_pool":
                return self._lower_pooling(node, inputs[0])
            case "batch_norm":
                return self._lower_batch_norm(node, inputs)
            case "upsample2x":
                mode = "linear" if attrs["linear"] else "nearest"
                return emit(
                    "Resize",
                    inputs[0],
                    "",
                    self.constant([1, 1, 2, 2]),
                    mode=mode,
                    coordinate_transformation_mode="half_pixel"
                    if attrs["linear"]
                    else "asymmetric",
                    nearest_mode="floor",
                )
            case "relu" if attrs["slope"]:
                return emit("LeakyRelu", *inputs, alpha=attrs["slope"])
            case "relu":
                return emit("Relu", *inputs)
            case "pow" if node.inputs[1].attrs.get("value") == -1:
                return emit("Reciprocal", inputs[0])
            case "threshold":
                return emit("Cast", emit("Greater", *inputs), to=FLOAT)
            case "ones":
                return emit("ConstantOfShape", emit("Shape", *inputs), value=np.ones(1))
            case "sum" | "mean":
                op = f"Reduce{node.op.title()}"
                return emit(op, *inputs, integers(*attrs["axes"]), keepdims=0)
            case "channel_sum":
                return self._lower_channel_sum(node, *inputs)
            case "unsqueeze":
                rank = len(node.shape)
                return emit("Unsqueeze", *inputs, integers(*range(rank - attrs["count"], rank)))
            case "tile":
                return emit("Tile", *inputs, integers(*attrs["repeats"]))
            case "slice":
                start, stop = attrs["span"]
                return emit(
                    "Slice", *inputs, *map(integers, (start, stop or 2**31 - 1, attrs["axis"]))
                )
            case "chunk":
                count = attrs["count"]
                axis = attrs["axis"]
                parts = self.writer.add_multi_output_node(
                    count, "Split", *inputs, axis=axis, num_outputs=count
                )
                return parts[int(attrs["index"])]
            case "crop":
                return self._lower_crop(node, *inputs)
        return emit(_ONNX_OPS[node.op], *inputs, **attrs)

    def _lower_channel_sum(self, node: Node, x: str) -> str:
        """Multiply by a row of ones: over axis 1, ONNX Runtime's ReduceSum takes 5× as long."""
        emit = self.emit
        ones = self.constant(np.ones((1, node.inputs[0].shape[1])))
        sums = emit("MatMul", ones, emit("Reshape", x, self.integers(0, 0, -1)))
        shape = emit("Concat", self.integers(0, 1), emit("Shape", x, start=2), axis=0)
        return emit("Reshape", sums, shape)

    def _lower_halving_pool(self, node: Node, x: str) -> str:
        """Use a depthwise box filter: ONNX Runtime's AveragePool takes 2.5× as long."""
        channel_count = node.shape[1]
        # On an odd side, Caffe's last window has one pixel, which is the mean of two copies of it.
        padded = self.emit("Pad", x, self.integers(0, 0, 0, 0, 0, 0, 1, 1), mode="edge")
        filters = self.constant(np.full((channel_count, 1, 2, 2), 0.25))
        return self.emit(
            "Conv", padded, filters, kernel_shape=(2, 2), strides=(2, 2), group=channel_count
        )

    def _lower_pooling(self, node: Node, x: str) -> str:
        kernel, stride, pad = (node.attrs[key] for key in ("kernel", "stride", "pad"))
        window = {"kernel_shape": kernel, "strides": stride, "pads": pad * 2, "ceil_mode": 1}
        if any(p + s > k for k, s, p in zip(kernel, stride, pad, strict=True)):
            # Rounding up could start a window in the padding, which Caffe drops and ONNX's shape
            # inference keeps. Rounding down after more padding gives Caffe's windows.
            end_pads = np.minimum(np.add(pad, stride), kernel) - 1
            window |= {"ceil_mode": 0, "pads": (*pad, *end_pads)}
            if node.op == "ave_pool":  # only Caffe's own padding counts toward the mean
                x = self.emit("Pad", x, self.integers(0, 0, *pad, 0, 0, *pad))
                return self.emit("AveragePool", x, **window | {"pads": (0, 0, *(end_pads - pad))})
        if node.op == "max_pool":
            return self.emit("MaxPool", x, **window)
        return self.emit("AveragePool", x, count_include_pad=int(any(pad)), **window)

    def _lower_batch_norm(self, node: Node, inputs: list[str]) -> str:
        if not node.attrs["use_global_stats"]:
            raise IntrinsicError("BatchNorm with use_global_stats: false is for training only")
        shape = (-1,) + (1,) * (len(node.shape) - 2)
        factor, offset = (
            self.constant(array.reshape(shape))
            for array in compute_batch_norm_affine(node, self.arrays)
        )
        return self.emit("Add", self.emit("Mul", inputs[0], factor), offset)

    def _lower_reshape(self, node: Node, x: str) -> str:
        dims = self.integers(*node.attrs["dims"])
        if trailing_axis_count := node.attrs["trailing_axis_count"]:
            dims = self.emit(
                "Concat", dims, self.emit("Shape", x, start=-trailing_axis_count), axis=0
            )
        return self.emit("Reshape", x, dims)

    def _lower_top_k(self, node: Node, x: str) -> str:
        """Lower "top_k". Caffe breaks ties by the last index, and TopK by the first."""
        emit = self.emit
        integers = self.integers
        axis = node.attrs["axis"]
        count = node.shape[axis]
        if count == 1 and node.attrs["indices"]:
            return emit("Cast", emit("ArgMax", x, axis=axis, select_last_index=1), to=FLOAT)
        reversed_x = emit("Slice", x, *map(integers, (-1, -(2**31), axis, -1)))
        values, indices = self.writer.add_multi_output_node(
            2, "TopK", reversed_x, integers(count), axis=axis
        )
        if not node.attrs["indices"]:
            return values
        last_index = emit("Sub", emit("Shape", x, start=axis, end=axis + 1), integers(1))
        return emit("Cast", emit("Sub", last_index, indices), to=FLOAT)

    def _lower_crop(self, node: Node, x: str, reference: str) -> str:
        axis = node.attrs["axis"]
        rank = len(node.shape)
        starts = self.integers(*node.attrs["offsets"])
        axes = self.integers(*range(axis, rank))
        size = self.emit("Gather", self.emit("Shape", reference), axes)
        return self.emit("Slice", x, starts, self.emit("Add", starts, size), axes)


def add_net(
    writer: OnnxWriter,
    inputs: Mapping[Node, str],
    outputs: Sequence[Node],
    arrays: Arrays,
    ranges: Mapping[Node, Range] | None = None,
) -> list[str]:
    """Write the ONNX nodes from `inputs` to `outputs`, and return the outputs' names.

    `inputs` maps nodes to ONNX names. The graph is optimised in place.
    """
    fuse_operations(outputs, arrays)
    fuse_channel_operations(outputs)
    arrays = arrays | fold_batch_norms(outputs, arrays)
    if ranges:
        arrays = quantise_graph(outputs, arrays, ranges)
    lowering = _Lowering(writer, arrays)
    names = dict(inputs)
    for node in sort_topologically(outputs):
        if node not in inputs:
            names[node] = lowering.lower(node, [names[source] for source in node.inputs])
    return [names[node] for node in outputs]


def convert_to_onnx(
    graph: Graph,
    arrays: Arrays,
    outputs: Sequence[str],
    external_data: dict[str, np.ndarray] | None = None,
    shapes: Mapping[Node, Sequence[int | str]] | None = None,
    ranges: Mapping[str, Range] | None = None,
) -> bytes:
    """Return a serialised ONNX model that computes the blobs `outputs`, at any height and width.

    Parameters
    ----------
    external_data : dict, optional
        Receives the large weights by name, which are then not copied into the model.
    shapes : mapping, optional
        The input and output shapes to declare, with a name for each dynamic axis.
    ranges : mapping, optional
        Activation ranges by blob name. Layers between these blobs run in 8 bits, with operators
        that only ONNX Runtime has.
    """

    def describe_blob(name: str, node: Node) -> Message:
        if shapes is not None:
            return make_value_info(name, shapes[node])
        is_dynamic = len(node.shape) == 4
        return make_value_info(name, (*node.shape[:2], None, None) if is_dynamic else node.shape)

    writer = OnnxWriter()
    output_nodes = [graph.blobs[name] for name in outputs]
    inputs = {node: name for name, node in graph.inputs.items()}
    node_ranges = {graph.blobs[name]: value_range for name, value_range in (ranges or {}).items()}
    results = add_net(writer, inputs, output_nodes, arrays, node_ranges)
    # An in-place layer's output would otherwise have the name of an input.
    output_names = [f"{name}_out" if name in graph.inputs else name for name in outputs]
    return writer.serialise(
        [*map(describe_blob, graph.inputs, inputs)],
        [*zip(results, map(describe_blob, output_names, output_nodes), strict=True)],
        external_data,
    )
