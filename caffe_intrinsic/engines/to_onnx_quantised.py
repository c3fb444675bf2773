"""Lowers the operations of `quantisation` to ONNX Runtime's quantised operators."""

import numpy as np

from ..formats.onnx_writer import CHANNELS_FIRST, CHANNELS_LAST, RUNTIME_DOMAIN, OnnxWriter
from .nodes import Node

QUANTISED_OPS = (
    "quantise",
    "dequantise",
    "conv_u8",
    "pointwise_u8_to_float",
    "add_u8",
    "upsample2x_u8",
    "crop_u8",
)


def get_conv_attributes(conv: Node) -> dict[str, object]:
    return {
        "kernel_shape": conv.inputs[1].shape[2:],
        "strides": conv.attrs["stride"],
        "pads": conv.attrs["pad"] * 2,
        "dilations": conv.attrs["dilation"],
        "group": conv.attrs["group"],
    }


def lower_quantised_node(writer: OnnxWriter, node: Node, inputs: list[str]) -> str:
    """Write the ONNX nodes for one of QUANTISED_OPS, and return its output's name."""
    emit = writer.node
    integers = writer.integers

    def emit_quantisation(quantised: Node) -> tuple[str, str]:
        scale, zero_point = quantised.attrs["quantisation"]
        return writer.constant(scale), writer.constant(zero_point, np.uint8)

    x, *other_inputs = inputs
    match node.op:
        case "quantise":
            return emit(
                "QuantizeLinear", emit("Transpose", x, perm=CHANNELS_LAST), *emit_quantisation(node)
            )
        case "dequantise":
            floats = emit("DequantizeLinear", x, *emit_quantisation(node.inputs[0]))
            return emit("Transpose", floats, perm=CHANNELS_FIRST)
        case "conv_u8":
            filters, filter_scales, *bias = other_inputs
            weights = filters, filter_scales, writer.constant(0, np.int8)
            operands = (
                x,
                *emit_quantisation(node.inputs[0]),
                *weights,
                *emit_quantisation(node),
                *bias,
            )
            return emit(
                f"{RUNTIME_DOMAIN}.QLinearConv",
                *operands,
                **get_conv_attributes(node),
                channels_last=1,
            )
        case "pointwise_u8_to_float":
            matrix, filter_scales, *bias = other_inputs
            scale, zero_point = emit_quantisation(node.inputs[0])
            floats = emit(
                f"{RUNTIME_DOMAIN}.MatMulIntegerToFloat",
                x,
                matrix,
                scale,
                filter_scales,
                zero_point,
                "",
                *bias,
            )
            return emit("Transpose", floats, perm=CHANNELS_FIRST)
        case "add_u8":
            first, second = map(emit_quantisation, node.inputs)
            return emit(
                f"{RUNTIME_DOMAIN}.QLinearAdd",
                x,
                *first,
                *other_inputs,
                *second,
                *emit_quantisation(node),
            )
        case "upsample2x_u8":  # Resize copies byte by byte, and Concat whole pixels and rows
            rows = emit("Reshape", emit("Concat", x, x, axis=3), integers(0, 0, -1, node.shape[1]))
            size = emit("Mul", emit("Shape", rows), integers(1, 2, 1, 1))
            return emit("Reshape", emit("Concat", rows, rows, axis=2), size)
    return emit(
        "Slice", x, integers(0, 0), emit("Shape", *other_inputs, start=1, end=3), integers(1, 2)
    )
