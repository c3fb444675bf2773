"""Builds an ONNX model node by node."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .messages import Message
from .onnx_schema import (
    IR_VERSION,
    OPSET,
    make_attribute,
    make_external_tensor,
    make_tensor,
    new_onnx_message,
)

MAX_INLINE_ELEMENT_COUNT = 10_000  # a larger constant may be stored as external data
RUNTIME_DOMAIN = "com.microsoft"  # the domain of ONNX Runtime's own operators
CHANNELS_LAST, CHANNELS_FIRST = (0, 2, 3, 1), (0, 3, 1, 2)  # for Transpose


class OnnxWriter:
    """Each method adds a node or a constant to the graph, and returns its output name."""

    def __init__(self) -> None:
        self.nodes: list[Message] = []
        self.constants: dict[str, np.ndarray] = {}

    def add_multi_output_node(
        self, output_count: int, op: str, *inputs: str, **attributes: Any
    ) -> list[str]:
        """Add a node with `output_count` outputs. `op` may have a domain prefix."""
        domain, _, op = op.rpartition(".")
        name = f"/{len(self.nodes)}/{op}"
        output_names = [f"{name}/{index}" for index in range(output_count)]
        attribute_messages = [make_attribute(*item) for item in attributes.items()]
        fields = {"input": inputs, "output": output_names, "attribute": attribute_messages}
        self.nodes.append(new_onnx_message("Node", op_type=op, domain=domain, name=name, **fields))
        return output_names

    def node(self, op: str, *inputs: str, **attributes: Any) -> str:
        return self.add_multi_output_node(1, op, *inputs, **attributes)[0]

    def constant(self, values: Any, dtype: DTypeLike = np.float32) -> str:
        name = f"/constant/{len(self.constants)}"
        self.constants[name] = np.asarray(values, dtype)
        return name

    def integers(self, *values: int) -> str:
        return self.constant(values, np.int64)

    def serialise(
        self,
        inputs: Sequence[Message],
        outputs: Sequence[tuple[str, Message]],
        external_data: dict[str, np.ndarray] | None = None,
    ) -> bytes:
        """Serialise the model. `outputs` pairs each node output name with its ValueInfo.

        If `external_data` is given, large constants are stored in it by name, not in the model.
        """
        model = new_onnx_message("Model", ir_version=IR_VERSION, producer_name="caffe-intrinsic")
        model.opset_import.add(domain="", version=OPSET)
        if any(node.domain for node in self.nodes):
            model.opset_import.add(domain=RUNTIME_DOMAIN, version=1)
        graph = model.graph
        graph.name = "network"
        graph.node.extend(self.nodes)
        graph.input.extend(inputs)
        for source_name, value_info in outputs:
            graph.node.add(op_type="Identity", input=[source_name], output=[value_info.name])
            graph.output.append(value_info)
        used_names = {name for node in graph.node for name in node.input}
        for name, array in self.constants.items():
            if (
                name in used_names
                and external_data is not None
                and array.size > MAX_INLINE_ELEMENT_COUNT
            ):
                external_data[name] = array
                graph.initializer.append(make_external_tensor(array, name))
            elif name in used_names:
                graph.initializer.append(make_tensor(array, name))
        return bytes(model.SerializeToString())


@dataclass(frozen=True)
class Tensor:
    """A node output in the graph of `writer`, with arithmetic operators."""

    writer: OnnxWriter
    name: str

    def convert_operand(self, operand: Any) -> "Tensor":
        """Convert a list to int64, a number or array to float32, and None to an omitted input."""
        if isinstance(operand, Tensor):
            return operand
        dtype = np.int64 if isinstance(operand, list) else np.float32
        return Tensor(self.writer, "" if operand is None else self.writer.constant(operand, dtype))

    def op(self, op: str, *operands: Any, **attributes: Any) -> "Tensor":
        names = (self.convert_operand(operand).name for operand in operands)
        return Tensor(self.writer, self.writer.node(op, self.name, *names, **attributes))

    def cast(self, data_type: int) -> "Tensor":
        return self.op("Cast", to=data_type)

    def __add__(self, other: "Tensor | float") -> "Tensor":
        return self.op("Add", other)

    def __sub__(self, other: "Tensor | float") -> "Tensor":
        return self.op("Sub", other)

    def __mul__(self, other: "Tensor | float") -> "Tensor":
        return self.op("Mul", other)

    def __truediv__(self, other: "Tensor | float") -> "Tensor":
        return self.op("Div", other)
