"""Builds the validated computation graph of a prototxt, for one phase and one input size."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from ..errors import IntrinsicError
from ..formats.caffemodel import Weights
from ..formats.prototxt import build_net_state, get_active_layers
from ..formats.schema import TEST, TRAIN, Message, new_message
from .layers import LAYERS, Layer, require
from .nodes import Node, Shape

Arrays = dict[Node, np.ndarray]  # the values of each "param" node

# Element counts above which a net is rejected before anything is allocated.
MAX_BLOB_SIZE = 2**31 - 1  # Caffe's own limit
ALWAYS_ALLOWED_BLOB_SIZE = 2**27
MAX_BLOB_TO_INPUT_RATIO = 100  # applies to blobs above ALWAYS_ALLOWED_BLOB_SIZE
MAX_TOTAL_TO_BLOB_RATIO = 32  # the limit for all blobs, as a multiple of that for one
MAX_WEIGHT_COUNT = 2**29  # a caffemodel cannot exceed 2 GiB


def _pad_to_four_axes(shapes: list[Shape]) -> list[Shape]:
    """Prepend axes of length 1, as legacy caffemodels do."""
    return [(1,) * (4 - len(shape)) + shape for shape in shapes]


@dataclass
class Graph:
    inputs: dict[str, Node] = field(default_factory=dict)
    blobs: dict[str, Node] = field(default_factory=dict)
    outputs: list[str] = field(default_factory=list)  # blobs that no layer reads
    params: dict[str, list[Node]] = field(default_factory=dict)  # by layer; shared ones recur
    losses: list[Node] = field(default_factory=list)  # weighted scalars

    def list_parameters(self) -> list[Node]:
        """Return each parameter once, in the order of Caffe's solver history."""
        return list(dict.fromkeys(blob for blobs in self.params.values() for blob in blobs))

    def match_weights(self, weights: Weights, complete: bool = True) -> Arrays:
        """Map parameters to a caffemodel's blobs. With `complete`, a missing layer is an error."""
        arrays = {}
        for name, params in self.params.items():
            if name not in weights:
                require(not complete, f"the caffemodel has no weights for layer '{name}'")
                continue
            expected = [param.shape for param in params]
            actual = [blob.shape for blob in weights[name]]
            require(
                _pad_to_four_axes(expected) == _pad_to_four_axes(actual),
                f"layer '{name}' needs weights of {expected}; the caffemodel has {actual}",
            )
            for param, blob in zip(params, weights[name], strict=True):
                require(np.isfinite(blob).all(), f"the weights of layer '{name}' are not finite")
                arrays[param] = blob.reshape(param.shape)
        return arrays


def get_declared_inputs(net: Message, state: Message | None = None) -> dict[str, Shape]:
    """Return the shapes in the legacy header and in the Input layers of `state` (default: TEST)."""
    state = build_net_state(net, TEST) if state is None else state
    dims = net.input_dim
    shapes = [s.dim for s in net.input_shape] or [dims[k : k + 4] for k in range(0, len(dims), 4)]
    require(len(shapes) == len(net.input), "each input needs an input_shape or four input_dim")
    declared = dict(zip(net.input, map(tuple, shapes), strict=True))
    for layer in get_active_layers(net, state):
        if layer.type == "Input":
            layer_shapes = layer.input_param.shape
            require(len(layer_shapes) in (1, len(layer.top)), f"layer '{layer.name}' needs a shape")
            declared |= {
                top: tuple(layer_shapes[k % len(layer_shapes)].dim)
                for k, top in enumerate(layer.top)
            }
    return declared


class _GraphBuilder:
    def __init__(self, shapes: Mapping[str, Shape], phase: int) -> None:
        self.graph = Graph()
        self.input_shapes = shapes
        self.phase = phase
        self.shared_params: dict[str, Node] = {}
        input_size = sum(map(math.prod, shapes.values()))
        relative_limit = MAX_BLOB_TO_INPUT_RATIO * input_size
        self.max_blob_size = min(max(ALWAYS_ALLOWED_BLOB_SIZE, relative_limit), MAX_BLOB_SIZE)
        self.total_blob_size = 0
        self.weight_count = 0
        self.layer_params: list[Node] = []  # of the layer being added
        self.silenced: list[str] = []  # blobs that no layer but Silence reads

    def add_blob(self, name: str, blob: Node) -> None:
        size = math.prod(blob.shape)
        require(min(blob.shape, default=1) > 0, f"'{name}' would be empty: {blob.shape}")
        require(
            size <= self.max_blob_size,
            f"'{name}' would be {'×'.join(map(str, blob.shape))}, "
            f"past the limit of {self.max_blob_size:,} values in a blob",
        )
        self.total_blob_size += 0 if name in self.graph.blobs else size
        max_total_size = MAX_TOTAL_TO_BLOB_RATIO * self.max_blob_size
        require(
            self.total_blob_size <= max_total_size,
            f"the blobs would pass the limit of {max_total_size:,} values in all",
        )
        self.graph.blobs[name] = blob

    def add_input(self, name: str) -> Node:
        self.graph.inputs[name] = Node("input", self.input_shapes[name], attrs={"name": name})
        return self.graph.inputs[name]

    def declare_param(self, spec: Message, shape: Shape, filler: Message) -> Node:
        layer_params = self.layer_params
        options = (
            spec.param[len(layer_params)]
            if len(layer_params) < len(spec.param)
            else new_message("ParamSpec")
        )
        # Caffe loads a caffemodel's blobs into the first layer of each name, and no other.
        is_first = self.graph.params.setdefault(spec.name, layer_params) is layer_params
        require(
            is_first or options.name in self.shared_params,
            "an earlier layer with weights has this name, "
            f"so blob {len(layer_params)} would never be loaded; "
            " rename the layer, or share the blob by a param name",
        )
        blob = Node("param", shape, attrs={"filler": filler})
        self.weight_count += 0 if options.name in self.shared_params else math.prod(shape)
        require(
            self.weight_count <= MAX_WEIGHT_COUNT,
            f"the net would have over {MAX_WEIGHT_COUNT:,} weights",
        )
        if options.name:
            blob = self.shared_params.setdefault(options.name, blob)
            require(blob.shape == shape, f"shares '{options.name}' with a blob of another shape")
        for multiplier in ("lr_mult", "decay_mult"):
            if options.HasField(multiplier):
                node = getattr(options, multiplier)
                is_consistent = blob.attrs.setdefault(multiplier, node) == node
                require(is_consistent, f"shares '{options.name}' but not its {multiplier}")
        layer_params.append(blob)
        return blob

    def add_layer(self, spec: Message) -> None:
        graph = self.graph
        if spec.type in ("Input", "HDF5Data"):
            require(set(spec.top) <= set(self.input_shapes), "belongs in a training net only")
            has_transform = spec.type == "HDF5Data" and spec.HasField("transform_param")
            require(not has_transform, "takes no transform_param")
            tops = [self.add_input(top) for top in spec.top]
        else:
            tops = self._lower_layer(spec)
        require(len(tops) == len(spec.top), f"has {len(spec.top)} tops but makes {len(tops)}")
        for name, top in zip(spec.top, tops, strict=True):
            self.add_blob(name, top)
        if spec.type == "Silence":
            self.silenced += [name for name in spec.bottom if name in graph.outputs]
        else:
            self.silenced = [name for name in self.silenced if name not in spec.bottom]
        graph.outputs = [name for name in graph.outputs if name not in spec.bottom] + [*spec.top]
        loss_weights = spec.loss_weight or [float(spec.type.endswith("Loss"))] * len(tops)
        require(len(loss_weights) == len(tops), "needs one loss_weight for each top")
        graph.losses += [
            top.reduce("sum") * weight
            for top, weight in zip(tops, loss_weights, strict=True)
            if weight
        ]

    def _lower_layer(self, spec: Message) -> list[Node]:
        require(spec.type in LAYERS, "this layer type is not supported")
        require(spec.bottom or spec.type == "DummyData", "has no bottom")
        require(not spec.blobs, "weights inside a prototxt are not supported")
        for name in spec.bottom:
            require(name in self.graph.blobs, f"no earlier layer makes its bottom '{name}'")
        bottoms = [self.graph.blobs[name] for name in spec.bottom]
        flags = spec.propagate_down or [True] * len(bottoms)
        require(len(flags) == len(bottoms), "needs one propagate_down for each bottom")
        bottoms = [
            bottom if flag else bottom.apply("detach")
            for bottom, flag in zip(bottoms, flags, strict=True)
        ]
        training = (spec.phase if spec.HasField("phase") else self.phase) == TRAIN
        self.layer_params = []
        layer = Layer(spec, bottoms, training, lambda *blob: self.declare_param(spec, *blob))
        tops = LAYERS[spec.type](layer)
        blob_count = len(self.layer_params)
        require(
            len(spec.param) <= blob_count,
            f"has {len(spec.param)} param entries for {blob_count} blobs",
        )
        if spec.type == "EuclideanLoss" and not spec.top:
            spec.top.append(spec.name)
        return tops if isinstance(tops, list) else [tops]


def build_graph(
    net: Message, shapes: Mapping[str, Shape] | None = None, state: Message | None = None
) -> Graph:
    """Build the graph for inputs of `shapes` (default: as declared) in `state` (default: TEST)."""
    require(
        not net.layers,
        "its layers are of Caffe's V0 format: convert it with upgrade_net_proto_text",
    )
    state = build_net_state(net, TEST) if state is None else state
    builder = _GraphBuilder(get_declared_inputs(net, state) | dict(shapes or {}), state.phase)
    for name in net.input:
        builder.add_blob(name, builder.add_input(name))
    for spec in get_active_layers(net, state):
        try:
            builder.add_layer(spec)
        except IntrinsicError as error:
            raise IntrinsicError(f"layer '{spec.name}' ({spec.type}): {error}") from None
    graph = builder.graph
    input_names = {name for name, node in graph.inputs.items() if graph.blobs[name] is node}
    silenced = [name for name in dict.fromkeys(builder.silenced) if name not in input_names]
    if silenced and input_names.issuperset(
        graph.outputs
    ):  # pycaffe users read these from net.blobs
        graph.outputs = silenced
    return graph
