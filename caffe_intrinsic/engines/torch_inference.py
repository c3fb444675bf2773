"""A deploy net as a self-contained PyTorch module, for inputs of any size."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from .fillers import run_filler
from .fusion import compute_batch_norm_affine, fold_batch_norms, fuse_operations
from .graph import Arrays, Graph, build_graph
from .model import Model
from .nodes import Node, sort_topologically
from .to_torch import TorchNet, make_parameter, promote_to_float32

BLOB_NAMES = ("weight", "bias")


def _remove_batch_norms(
    graph: Graph, outputs: Sequence[Node], arrays: Arrays
) -> list[tuple[str, Sequence[Node]]]:
    """Fold each inference "batch_norm" into its convolution, or else into a scale and an offset.

    Caffe's moving sums would overflow float16. Add the new values to `arrays`, and return the new
    parameters with the name of the layer that they replace.
    """
    layer_names = {blob: name for name, blobs in graph.params.items() for blob in blobs}
    sources = {
        node: node.inputs[0]
        for node in sort_topologically(outputs)
        if node.op == "batch_norm" and node.attrs["use_global_stats"]
    }
    arrays |= fold_batch_norms(outputs, arrays)
    layers: list[tuple[str, Sequence[Node]]] = []
    for node, source in sources.items():
        if node.op == "conv":
            layers.append((layer_names[source.inputs[1]], node.inputs[1:]))
            continue
        blobs = [Node("param", node.shape[1:2]) for _ in BLOB_NAMES]
        arrays |= zip(blobs, compute_batch_norm_affine(node, arrays), strict=True)
        layers.append((layer_names[node.inputs[1]], blobs))
        factor, offset = (blob.append_axes(len(node.shape) - 2) for blob in blobs)
        node.rewrite("add", (node.inputs[0] * factor, offset), {})
    return layers


def _register_blob(layer: nn.Module, name: str, node: Node, array: np.ndarray) -> None:
    """Register a parameter or, if the prototxt freezes `node`, a buffer."""
    parameter = make_parameter(node, array.astype(np.float32), torch.device("cpu"))
    if parameter.requires_grad:
        layer.register_parameter(name, parameter)
    else:
        layer.register_buffer(name, parameter.data)


class InferenceNet(TorchNet):
    """Computes the blobs `output_names` of `model`, in Caffe's TEST phase.

    `layers` holds the weights by layer name. The graph takes them as inputs at each call, so they
    follow `to`, `load_state_dict` and `functional_call`. Convolutions run in the autocast type, or
    else in that of their weights. Images stay in float32.
    """

    def __init__(self, model: Model, output_names: Sequence[str]) -> None:
        graph = build_graph(model.net)  # a copy, as it is rewritten in place
        arrays = graph.match_weights(model.weights)
        outputs = [graph.blobs[name] for name in output_names]
        fuse_operations(outputs, arrays)
        new_layers = _remove_batch_norms(graph, outputs, arrays)
        nodes = sort_topologically(outputs)
        for node in nodes:
            if node.op == "fill":
                rng = np.random.default_rng(0)
                arrays[node] = run_filler(node.shape, node.attrs["filler"], rng)
                node.rewrite("param", (), {"lr_mult": 0})
                new_layers.append(("dummy_data", [node]))
        used_nodes = set(nodes)
        layers = nn.ModuleDict()
        self.blob_paths: list[tuple[str, str]] = []  # the names of a layer and of its attribute
        for name, blobs in [*graph.params.items(), *new_layers]:
            layer_name = name.replace(".", "_")
            while hasattr(layers, layer_name):
                layer_name += "_"
            layer = nn.Module()
            for index, blob in enumerate(blobs):
                if blob.op == "param" and blob in used_nodes:
                    blob_name = BLOB_NAMES[index] if index < len(BLOB_NAMES) else f"blob{index}"
                    _register_blob(layer, blob_name, blob, arrays[blob])
                    blob.rewrite("input", (), {"name": f"{layer_name}.{blob_name}"})
                    self.blob_paths.append((layer_name, blob_name))
                    layers[layer_name] = layer
        super().__init__(outputs, {})
        self.layers = layers
        self.filter_names = {
            blob.attrs["name"]
            for node in nodes
            if node.op in ("conv", "deconv")
            for blob in node.inputs[1:]
        }

    def _select_convolution_dtype(self, filters: Tensor) -> torch.dtype:
        device_type = filters.device.type
        if torch.amp.is_autocast_available(device_type) and torch.is_autocast_enabled(device_type):
            return torch.get_autocast_dtype(device_type)
        return filters.dtype

    def forward(self, inputs: Mapping[str, Tensor]) -> list[Tensor]:
        blobs = {}
        for layer_name, blob_name in self.blob_paths:
            name = f"{layer_name}.{blob_name}"
            blob = getattr(self.layers[layer_name], blob_name)
            blobs[name] = blob if name in self.filter_names else promote_to_float32(blob)
        return super().forward({**inputs, **blobs})
