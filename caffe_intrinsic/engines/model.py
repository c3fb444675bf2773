"""A deploy prototxt and its caffemodel, read and checked against each other."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import IntrinsicError, prefix_errors
from ..formats.caffemodel import Weights, read_weights
from ..formats.prototxt import build_net_state, get_active_layers, read_net
from ..formats.schema import TEST, Message, new_message
from .graph import Arrays, Graph, build_graph
from .nodes import Node

AXIS_NAMES = {0: "batch", 2: "height", 3: "width"}


@dataclass
class Model:
    net: Message
    weights: Weights
    graph: Graph  # at the declared input size
    arrays: Arrays

    def __reduce__(self) -> tuple[Callable[..., "Model"], tuple[bytes, Weights]]:
        return _unpickle_model, (self.net.SerializeToString(), self.weights)

    def _build_doubled_graph(self, axes: Sequence[int]) -> Graph | None:
        """Build the graph for inputs twice as long on `axes`; None if the weights would not fit."""
        shapes = {
            name: tuple(length * (1 + (axis in axes)) for axis, length in enumerate(node.shape))
            for name, node in self.graph.inputs.items()
        }
        try:
            graph = build_graph(self.net, shapes)
        except IntrinsicError:
            return None
        expected = [param.shape for param in self.graph.list_parameters()]
        actual = [param.shape for param in graph.list_parameters()]
        return graph if actual == expected else None

    def infer_dynamic_shapes(self) -> dict[Node, list[int | str]]:
        """Return the shapes of inputs and outputs, with a name for each dynamic axis.

        Batch size, height and width are dynamic unless a layer fixes them, as an InnerProduct over
        the whole image fixes height and width.
        """

        def list_io_nodes(graph: Graph) -> list[Node]:
            return [*graph.inputs.values(), *(graph.blobs[name] for name in graph.outputs)]

        shapes: dict[Node, list[int | str]] = {
            node: [*node.shape] for node in list_io_nodes(self.graph)
        }
        prefixes = [""] * len(self.graph.inputs) + [f"{name}_" for name in self.graph.outputs]
        for doubled_graph in filter(None, map(self._build_doubled_graph, ([0], [2, 3]))):
            for prefix, node, doubled_node in zip(
                prefixes, list_io_nodes(self.graph), list_io_nodes(doubled_graph), strict=True
            ):
                for axis, (length, doubled_length) in enumerate(
                    zip(node.shape, doubled_node.shape, strict=True)
                ):
                    if length != doubled_length:
                        shapes[node][axis] = prefix + AXIS_NAMES.get(axis, f"axis{axis}")
        return shapes


def _unpickle_model(serialised_net: bytes, weights: Weights) -> Model:
    net = new_message("NetParameter").FromString(serialised_net)
    graph = build_graph(net)
    return Model(net, weights, graph, graph.match_weights(weights))


def _declare_dummy_inputs(net: Message, graph: Graph) -> None:
    """Rewrite as Input each DummyData layer that pycaffe users would fill before `forward`.

    Caffe writes a constant filler once, so it keeps what they store. In a net that has other
    inputs, a layer with an explicit `data_filler` stays a constant.
    """
    layers = list(get_active_layers(net, build_net_state(net, TEST)))
    # Crop uses only the shape of its second bottom.
    value_counts = {"Crop": 1, "Silence": 0}
    consumed = {name for layer in layers for name in layer.bottom[: value_counts.get(layer.type)]}
    for layer in layers:
        if layer.type != "DummyData" or consumed.isdisjoint(layer.top):
            continue
        fillers = layer.dummy_data_param.data_filler
        if fillers and (graph.inputs or any(filler.type != "constant" for filler in fillers)):
            continue
        for top in layer.top:
            layer.input_param.shape.add(dim=graph.blobs[top].shape)
        layer.type = "Input"
        layer.ClearField("dummy_data_param")


def read_model(deploy: Path, caffemodel: Path) -> Model:
    net = read_net(deploy)
    weights = read_weights(caffemodel)
    with prefix_errors(deploy):
        graph = build_graph(net)
        if any(layer.type == "DummyData" for layer in net.layer):
            _declare_dummy_inputs(net, graph)
            graph = build_graph(net)
        if not graph.outputs:
            raise IntrinsicError("the net has no layer that gives a result")
    with prefix_errors(caffemodel):
        return Model(net, weights, graph, graph.match_weights(weights))
