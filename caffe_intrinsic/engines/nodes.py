"""Graph nodes: a small set of tensor operations, each with a static shape."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

Shape = tuple[int, ...]


@dataclass(eq=False, repr=False)
class Node:
    """The result of `op` on `inputs`. The leaves are "input", "param", "fill" and "constant"."""

    op: str
    shape: Shape
    inputs: tuple["Node", ...] = ()
    attrs: dict[str, Any] = field(default_factory=dict)

    def rewrite(self, op: str, inputs: tuple["Node", ...], attrs: dict[str, Any]) -> None:
        """Replace the operation in place by an equivalent one, for all of its consumers."""
        self.op = op
        self.inputs = inputs
        self.attrs = attrs

    def apply(self, op: str, *others: "Node", shape: Shape | None = None, **attrs: Any) -> "Node":
        """Return the node `op(self, *others)`. `shape` defaults to this node's."""
        return Node(op, self.shape if shape is None else shape, (self, *others), attrs)

    def _apply_binary(self, op: str, other: "Node | float", identity: float) -> "Node":
        if isinstance(other, Node):
            return self.apply(op, other, shape=np.broadcast_shapes(self.shape, other.shape))
        return self if other == identity else self.apply(op, make_constant(other))

    def __add__(self, other: "Node | float") -> "Node":
        return self._apply_binary("add", other, 0)

    def __sub__(self, other: "Node") -> "Node":
        return self._apply_binary("sub", other, 0)

    def __mul__(self, other: "Node | float") -> "Node":
        return self._apply_binary("mul", other, 1)

    def get_resized_shape(self, axis: int, length: int) -> Shape:
        """Return this node's shape, with `length` on `axis`."""
        return (*self.shape[:axis], length, *self.shape[axis + 1 :])

    def reduce(self, op: str, axis: int = 0) -> "Node":
        """Take the "sum" or "mean" over `axis` and all later axes."""
        if axis == len(self.shape):
            return self
        return self.apply(op, shape=self.shape[:axis], axes=tuple(range(axis, len(self.shape))))

    def reshape_axes(self, start: int, stop: int, lengths: Sequence[int]) -> "Node":
        """Replace axes `start:stop` by `lengths`. As in Caffe, 0 copies a length; -1 infers one."""
        dims = (0,) * start + tuple(lengths)
        known_lengths = [length or self.shape[axis] for axis, length in enumerate(dims)]
        inferred_length = math.prod(self.shape[:stop]) // abs(math.prod(known_lengths))
        shape = (
            *(inferred_length if length == -1 else length for length in known_lengths),
            *self.shape[stop:],
        )
        return self.apply(
            "reshape", shape=shape, dims=dims, trailing_axis_count=len(self.shape) - stop
        )

    def append_axes(self, count: int) -> "Node":
        """Append `count` axes of length 1, for broadcasting."""
        if not (count and self.shape):
            return self
        return self.apply("unsqueeze", shape=self.shape + (1,) * count, count=count)


def make_constant(value: float) -> Node:
    return Node("constant", (), attrs={"value": float(value)})


def sort_topologically(outputs: Iterable[Node]) -> list[Node]:
    """Return `outputs` and all their dependencies, each node after its inputs."""
    ordered: dict[Node, None] = {}
    stack = list(outputs)[::-1]
    while stack:
        unvisited = [node for node in stack[-1].inputs if node not in ordered]
        if unvisited:
            stack += unvisited[::-1]
        else:
            ordered[stack.pop()] = None
    return list(ordered)
