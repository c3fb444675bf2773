"""Post-training quantisation of a graph's convolutions and the operations between them.

A quantised node is uint8 in N×H×W×C layout, though its `shape` stays N×C×H×W.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .fusion import count_consumers
from .graph import Arrays
from .nodes import Node, sort_topologically

Range = tuple[float, float]  # minimum and maximum of a blob; values outside are clipped
# Without VNNI, x86 adds two products in 16 bits, which weights past 64 could overflow.
MAX_QUANTISED_WEIGHT = 63


class QuantisationParameters(NamedTuple):
    """real value = (uint8 value - zero_point) × scale."""

    scale: float
    zero_point: int

    @classmethod
    def from_range(cls, low: float, high: float) -> "QuantisationParameters":
        scale = (high - low) / 255
        return cls(scale, round(-low / scale))


def quantise_filters(filters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the int8 filters and the scale of each, for float `filters` of shape (O, I, H, W).

    Each tap's rounding error is diffused to the next tap. Adjacent pixels are correlated, so the
    errors cancel instead of accumulating.
    """
    taps = filters.reshape(len(filters), -1)
    scales = np.abs(taps).max(axis=1).clip(1e-30) / MAX_QUANTISED_WEIGHT
    cumulative = np.rint(np.cumsum(taps / scales[:, None], axis=1)).astype(np.int32)
    return np.diff(cumulative, prepend=np.int32(0)).astype(np.int8).reshape(filters.shape), scales


def _is_pointwise(conv: Node) -> bool:
    pointwise_attrs = {"stride": (1, 1), "pad": (0, 0), "dilation": (1, 1), "group": 1}
    return conv.attrs == pointwise_attrs and conv.inputs[1].shape[2:] == (1, 1)


class _Quantiser:
    def __init__(self, arrays: Arrays, ranges: Mapping[Node, Range]) -> None:
        self.arrays = arrays
        self.quantisations = {
            node: QuantisationParameters.from_range(*value_range)
            for node, value_range in ranges.items()
        }
        self.quantised: dict[Node, Node] = {}

    def _is_quantisable(self, node: Node) -> bool:
        return node in self.quantised or node in self.quantisations

    def _quantise_input(self, node: Node) -> Node:
        if node not in self.quantised:
            self.quantised[node] = node.apply("quantise", quantisation=self.quantisations[node])
        return self.quantised[node]

    def _add_params(self, *arrays: np.ndarray) -> list[Node]:
        params = {Node("param", array.shape): array for array in arrays}
        self.arrays |= params
        return list(params)

    def _quantise_conv(self, conv: Node, quantisation: QuantisationParameters) -> Node:
        x = self._quantise_input(conv.inputs[0])
        filters, *bias = (self.arrays[blob] for blob in conv.inputs[1:])
        integer_filters, scales = quantise_filters(filters)
        if bias:  # added to the int32 accumulator, so it must fit even if its filter is zero
            input_scale = x.attrs["quantisation"].scale
            scales = np.maximum(scales, np.abs(bias[0]) / (input_scale * 2**30))
            bias = [np.rint(bias[0] / (scales * input_scale)).astype(np.int32)]
        params = self._add_params(integer_filters, scales, *bias)
        return x.apply(
            "conv_u8", *params, shape=conv.shape, **conv.attrs, quantisation=quantisation
        )

    def quantise_node(self, node: Node, operation: Node) -> Node | None:
        """Return the uint8 form of `node`, if any. `operation` is `node` or its ReLU's input."""
        quantisation = self.quantisations.get(node)
        sources = operation.inputs
        if quantisation and operation.op == "conv" and self._is_quantisable(sources[0]):
            return self._quantise_conv(operation, quantisation)
        if quantisation and operation.op == "add" and all(map(self._is_quantisable, sources)):
            return Node(
                "add_u8",
                operation.shape,
                tuple(map(self._quantise_input, sources)),
                {"quantisation": quantisation},
            )
        is_nearest_upsampling = node.op == "upsample2x" and not node.attrs["linear"]
        if (is_nearest_upsampling or node.op == "crop") and sources[0] in self.quantised:
            x = self.quantised[sources[0]]
            reference = sources[1:]
            if not reference or (
                node.attrs["offsets"] == [0, 0] and self._is_quantisable(reference[0])
            ):
                reference = tuple(map(self._quantise_input, reference))
                return x.apply(
                    f"{node.op}_u8",
                    *reference,
                    shape=node.shape,
                    quantisation=x.attrs["quantisation"],
                )
        return None

    def fuse_dequantisation(self, conv: Node) -> None:
        """Rewrite a 1×1 convolution to compute float output directly from uint8 input."""
        filters, *bias = (self.arrays[blob] for blob in conv.inputs[1:])
        integer_filters, scales = quantise_filters(filters)
        params = self._add_params(integer_filters[..., 0, 0].T.copy(), scales, *bias)
        conv.rewrite("pointwise_u8_to_float", (self.quantised[conv.inputs[0]], *params), conv.attrs)


def quantise_graph(outputs: Sequence[Node], arrays: Arrays, ranges: Mapping[Node, Range]) -> Arrays:
    """Quantise in place the operations between nodes that have a range; return all the weights.

    Each range must include 0, and that of a ReLU's output must start at 0.
    """
    quantiser = _Quantiser(dict(arrays), ranges)
    consumer_counts = count_consumers(outputs)
    for node in sort_topologically(outputs):
        # Clipping to a range that starts at 0 implements the ReLU.
        is_fusable_relu = (
            node.op == "relu" and not node.attrs["slope"] and consumer_counts[node.inputs[0]] == 1
        )
        if quantised := quantiser.quantise_node(node, node.inputs[0] if is_fusable_relu else node):
            quantiser.quantised[node] = quantised
            node.rewrite("dequantise", (quantised,), {})
    for node in sort_topologically(outputs):
        if node.op == "conv" and node.inputs[0].op == "dequantise" and _is_pointwise(node):
            quantiser.fuse_dequantisation(node)
    return quantiser.arrays
