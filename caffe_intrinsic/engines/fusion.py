"""Operator fusion: replaces multi-layer Caffe idioms by single operations."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from .fillers import make_bilinear_kernel
from .graph import Arrays
from .nodes import Node, sort_topologically


def _is_upsampling_deconv(node: Node, kernel: np.ndarray, frozen_params: Arrays) -> bool:
    """Test whether `node` is a depthwise stride-2 deconvolution with `kernel` and no bias."""
    if node.op != "deconv" or len(node.inputs) != 2 or node.inputs[1] not in frozen_params:
        return False
    channel_count = node.shape[1]
    pad = len(kernel) // 2 - 1
    expected_attrs = {
        "stride": (2, 2),
        "pad": (pad, pad),
        "dilation": (1, 1),
        "group": channel_count,
    }
    expected_filters = np.broadcast_to(kernel, (channel_count, 1, *kernel.shape))
    return node.attrs == expected_attrs and np.array_equal(
        frozen_params[node.inputs[1]], expected_filters
    )


def _is_bilinear_upsampling(node: Node, frozen_params: Arrays) -> bool:
    """Match up(x) × up(ones)^-1, where the second factor normalises the border weights."""
    if node.op != "mul" or node.inputs[1].op != "pow":
        return False
    upsampled = node.inputs[0]
    coverage, exponent = node.inputs[1].inputs
    return (
        exponent.attrs["value"] == -1
        and all(
            _is_upsampling_deconv(part, make_bilinear_kernel(4), frozen_params)
            for part in (upsampled, coverage)
        )
        and coverage.inputs[0].op == "ones"
    )


def _fuse_batch_norm(node: Node, consumer_counts: Counter[Node]) -> None:
    """Fuse batch_norm(x) × γ + β, if the intermediate nodes have no other consumer."""
    if node.op != "add" or node.inputs[0].op != "mul":
        return
    scaled, offset = node.inputs
    normalised, factor = scaled.inputs
    per_channel = all(
        operand.op == "unsqueeze"
        and operand.inputs[0].op == "param"
        and operand.shape == (*node.shape[1:2], 1, 1)
        for operand in (factor, offset)
    )
    has_no_affine = normalised.op == "batch_norm" and len(normalised.inputs) == 4
    if (
        has_no_affine
        and per_channel
        and consumer_counts[scaled] == consumer_counts[normalised] == 1
    ):
        inputs = (*normalised.inputs, factor.inputs[0], offset.inputs[0])
        node.rewrite("batch_norm", inputs, normalised.attrs)


def count_consumers(outputs: Sequence[Node]) -> Counter[Node]:
    """Count each node's uses as an input. Being in `outputs` counts as one use."""
    return Counter(
        [*outputs, *(source for node in sort_topologically(outputs) for source in node.inputs)]
    )


def compute_batch_norm_affine(node: Node, arrays: Arrays) -> tuple[np.ndarray, np.ndarray]:
    """Return the per-channel scale and offset that a "batch_norm" applies at inference."""
    mean, variance, weight_sum, *affine = (arrays[blob] for blob in node.inputs[1:])
    scale, shift = affine or (1, 0)
    normaliser = 1 / weight_sum if weight_sum else 0
    factor = scale / np.sqrt(variance * normaliser + node.attrs["eps"])
    return factor, shift - mean * normaliser * factor


def fold_batch_norms(outputs: Sequence[Node], arrays: Arrays) -> Arrays:
    """Fold each inference "batch_norm" into the preceding convolution; return the new weights.

    ONNX Runtime can do this too, but takes longer than a forward pass on a small image.
    """
    consumer_counts = count_consumers(outputs)
    folded: Arrays = {}
    for node in sort_topologically(outputs):
        conv = (
            node.inputs[0] if node.op == "batch_norm" and node.attrs["use_global_stats"] else None
        )
        if conv and conv.op == "conv" and consumer_counts[conv] == 1:
            factor, offset = compute_batch_norm_affine(node, arrays)
            kernel, *bias = (arrays[blob] for blob in conv.inputs[1:])
            blobs = kernel * factor[:, None, None, None], offset + factor * sum(bias)
            params = {Node("param", blob.shape): blob for blob in blobs}
            node.rewrite("conv", (conv.inputs[0], *params), conv.attrs)
            folded |= params
    return folded


def fuse_operations(outputs: Sequence[Node], frozen_params: Arrays) -> list[Node]:
    """Rewrite in place the nodes that `outputs` depend on; return them in topological order.

    `frozen_params` holds the values of the parameters that are never updated.
    """
    consumer_counts = count_consumers(outputs)
    for node in sort_topologically(outputs):
        if _is_upsampling_deconv(node, np.ones((2, 2)), frozen_params):
            node.rewrite("upsample2x", node.inputs[:1], {"linear": False})
        elif _is_bilinear_upsampling(node, frozen_params):
            node.rewrite("upsample2x", node.inputs[0].inputs[:1], {"linear": True})
        else:
            _fuse_batch_norm(node, consumer_counts)
    return sort_topologically(outputs)
