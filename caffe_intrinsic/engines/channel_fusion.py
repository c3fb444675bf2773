"""Removes the copies that Caffe's layers make to sum channels or to broadcast one channel."""

from collections.abc import Sequence

import numpy as np

from .nodes import Node, sort_topologically


def _fuse_channel_sum(node: Node) -> None:
    """Rewrite a left-to-right Eltwise sum of a Slice's single channels as "channel_sum"."""
    terms = []
    first = node
    while first.op == "add" and first.inputs[1].op == "chunk":
        first, last = first.inputs
        terms.append(last)
    terms = [first, *terms[::-1]]
    expected_attrs = [{"count": len(terms), "axis": 1, "index": k} for k in range(len(terms))]
    has_one_source = all(term.inputs == first.inputs for term in terms)
    if has_one_source and [term.attrs for term in terms] == expected_attrs and first.shape[1] == 1:
        node.rewrite("channel_sum", first.inputs, node.attrs)


def _strip_channel_tile(node: Node) -> Node:
    tiles_one_channel = node.op == "tile" and node.inputs[0].shape == node.get_resized_shape(1, 1)
    return node.inputs[0] if tiles_one_channel else node


def _broadcast_tiled_inputs(node: Node) -> None:
    """Apply `node` to the single channel that a Tile repeats; tile the result only if needed."""
    sources = tuple(map(_strip_channel_tile, node.inputs))
    if sources == node.inputs or any(0 < len(source.shape) != 4 for source in sources):
        return
    if np.broadcast_shapes(*(source.shape for source in sources))[1] == node.shape[1]:
        node.inputs = sources
    else:
        single_channel = Node(node.op, node.get_resized_shape(1, 1), sources, node.attrs)
        node.rewrite("tile", (single_channel,), {"repeats": (1, node.shape[1], 1, 1)})


def fuse_channel_operations(outputs: Sequence[Node]) -> None:
    """Rewrite in place the nodes that `outputs` depend on."""
    for node in sort_topologically(outputs):
        if node.op == "add":
            _fuse_channel_sum(node)
        if node.op in ("add", "sub", "mul", "upsample2x"):
            _broadcast_tiled_inputs(node)
