"""Runs a graph in PyTorch."""

import operator
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F  # noqa: N812

from ..errors import IntrinsicError
from .depthwise import Depthwise
from .dinov2 import compute_features
from .fillers import run_filler
from .fusion import fuse_operations
from .graph import Arrays, Graph
from .nodes import Node

_TORCH_FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    "abs": torch.abs,
    "add": torch.add,
    "detach": torch.detach,
    "elu": F.elu,
    "exp": torch.exp,
    "log": torch.log,
    "max": torch.maximum,
    "mul": torch.mul,
    "ones": torch.ones_like,
    "pow": torch.pow,
    "sigmoid": torch.sigmoid,
    "softplus": F.softplus,
    "sqrt": torch.sqrt,
    "sub": torch.sub,
    "tanh": torch.tanh,
}
# Feature maps are fastest in channels-last layout. Blobs with fewer channels than this are images:
# they are faster in channels-first layout, and need float32.
MIN_FEATURE_CHANNELS = 12


def get_cuda_device(index: int) -> torch.device:
    if index >= (count := torch.cuda.device_count()):
        raise IntrinsicError(f"there is no GPU {index}: PyTorch {torch.__version__} sees {count}")
    return torch.device("cuda", index)


def promote_to_float32(x: Tensor) -> Tensor:
    """Convert a narrower type to float32. Unlike `float`, this keeps float64."""
    return x if x.dtype == torch.float64 else x.float()


def make_parameter(node: Node, array: np.ndarray, device: torch.device) -> torch.nn.Parameter:
    tensor = torch.tensor(array, device=device)
    if tensor.ndim == 4:
        tensor = tensor.contiguous(memory_format=torch.channels_last)
    return torch.nn.Parameter(tensor, requires_grad=node.attrs.get("lr_mult", 1) != 0)


class TorchNet(torch.nn.Module):
    """Computes `outputs` from named inputs.

    `tensors` holds each "param" node's value. With `bfloat16`, convolutions run in that type.
    Each batch is divided among `processes`, so reductions over the batch axis are all-reduced.
    """

    def __init__(
        self,
        outputs: Sequence[Node],
        tensors: Mapping[Node, torch.nn.Parameter],
        bfloat16: bool = False,
        processes: int = 1,
    ) -> None:
        super().__init__()
        frozen_params = {
            param: tensor.numpy(force=True)
            for param, tensor in tensors.items()
            if not tensor.requires_grad
        }
        self.steps = fuse_operations(outputs, frozen_params)
        self.outputs = outputs
        self.tensors = {node: tensors[node] for node in self.steps if node.op == "param"}
        self.blobs = torch.nn.ParameterList(self.tensors.values())
        self.feature_dtype = torch.bfloat16 if bfloat16 else torch.float32
        self.process_count = processes
        self.is_compiled = False
        self.rng = np.random.default_rng(0)
        self.is_deterministic = all(node.op not in ("fill", "dropout") for node in self.steps)
        self.batched_nodes: set[Node] = set()
        for node in self.steps:
            has_batched_input = node.shape and not self.batched_nodes.isdisjoint(node.inputs)
            if has_batched_input or node.op == "input" or node.attrs.get("batched"):
                self.batched_nodes.add(node)
        last_consumer = {source: node for node in self.steps for source in node.inputs}
        self.inputs_to_free = {
            node: {
                source
                for source in node.inputs
                if last_consumer[source] is node and source not in outputs
            }
            for node in self.steps
        }

    def forward(self, inputs: Mapping[str, Tensor]) -> list[Tensor]:
        device = next(iter([*inputs.values(), *self.blobs])).device
        results: dict[Node, Any] = {}
        for node in self.steps:
            if node.op == "input":
                results[node] = inputs[node.attrs["name"]]
            elif node.op == "fill":
                array = run_filler(node.shape, node.attrs["filler"], self.rng)
                results[node] = torch.from_numpy(array).to(device)
            else:
                results[node] = self._compute_node(
                    node, *(results[source] for source in node.inputs)
                )
            for source in self.inputs_to_free[node]:
                del results[source]
        return [results[node] for node in self.outputs]

    def compile_kernels(self) -> None:
        """Have `torch.compile` fuse the nodes. Requires `is_deterministic`."""
        # A DINOv2 layer compiles one block for all twelve, which takes far less time.
        backbones = [node for node in self.steps if node.op == "dinov2"]
        backbone_net = TorchNet(backbones, self.tensors)
        backbone_net.is_compiled = True
        leaves = [*self.tensors, *backbones]
        # The compiler cannot trace a table of nodes, so it is given straight-line code.
        graph = torch.fx.Graph()
        inputs = graph.placeholder("inputs")
        leaf_tensors = graph.placeholder("leaf_tensors")
        fx_nodes: dict[Node, Any] = {}
        for index, node in enumerate(self.steps):
            if node.op == "input":
                fx_nodes[node] = graph.call_function(operator.getitem, (inputs, node.attrs["name"]))
            elif node in leaves:
                position = leaves.index(node)
                fx_nodes[node] = graph.call_function(operator.getitem, (leaf_tensors, position))
            else:
                compute = _rename_function(partial(self._compute_node, node), f"step{index}")
                fx_nodes[node] = graph.call_function(compute, tuple(map(fx_nodes.get, node.inputs)))
        graph.output([fx_nodes[node] for node in self.outputs])
        compiled = torch.compile(torch.fx.GraphModule({}, graph), dynamic=False, fullgraph=True)

        def forward(inputs: Mapping[str, Tensor]) -> list[Tensor]:
            return list(compiled(inputs, [*self.tensors.values(), *backbone_net(inputs)]))

        self.forward = forward  # type: ignore[method-assign]

    def _compute_node(self, node: Node, x: Any = None, *operands: Any) -> Any:
        attrs = node.attrs
        match node.op:
            case "param":
                return self.tensors[node]
            case "constant":
                return attrs["value"]
            case "conv" | "deconv":
                return self._convolve(node, x, *operands)
            case "dinov2":
                return compute_features(x, *operands, compiled=self.is_compiled)
            case "matmul":
                return promote_to_float32(x) @ (
                    operands[0].T if attrs["transpose"] else operands[0]
                )
            case "lrn":
                return F.local_response_norm(
                    promote_to_float32(x),
                    attrs["size"],
                    attrs["alpha"],
                    attrs["beta"],
                    attrs["bias"],
                )
            case "reshape":
                lengths = [length or x.shape[axis] for axis, length in enumerate(attrs["dims"])]
                return x.reshape([*lengths, *x.shape[x.ndim - attrs["trailing_axis_count"] :]])
            case "top_k":  # among equal values, Caffe puts the last first
                axis = attrs["axis"]
                ascending = x.detach().sort(dim=axis, stable=True)[attrs["indices"]]
                return ascending.flip(axis).narrow(axis, 0, node.shape[axis]).float()
            case "batch_norm":
                return _apply_batch_norm(attrs, x, *operands)
            case "upsample2x":
                return F.interpolate(
                    x, scale_factor=2, mode="bilinear" if attrs["linear"] else "nearest"
                )
            case "max_pool" | "ave_pool":
                pool: Any = F.max_pool2d if node.op == "max_pool" else F.avg_pool2d
                return pool(x, attrs["kernel"], attrs["stride"], attrs["pad"], ceil_mode=True)
            case "global_max_pool":
                return F.adaptive_max_pool2d(x, 1)
            case "global_ave_pool":
                return x.mean((2, 3), keepdim=True)
            case "relu":
                return F.leaky_relu(x, attrs["slope"]) if attrs["slope"] else x.relu()
            case "prelu":
                return F.prelu(x, operands[0].flatten().to(x.dtype))
            case "threshold":
                return (x > operands[0]).to(x.dtype)
            case "softmax":
                return x.softmax(attrs["axis"])
            case "dropout":
                return F.dropout(x, attrs["ratio"])
            case "sum" | "mean":
                return self._reduce(node, x)
            case "unsqueeze":
                return x.reshape(*x.shape, *[1] * attrs["count"])
            case "tile":
                return x.repeat(attrs["repeats"])
            case "concat":
                return torch.cat([x, *operands], attrs["axis"])
            case "chunk":
                return x.chunk(attrs["count"], attrs["axis"])[attrs["index"]]
            case "slice":
                start, stop = attrs["span"]
                return x.narrow(attrs["axis"], start, (stop or x.shape[attrs["axis"]]) - start)
            case "crop":
                for axis, offset in enumerate(attrs["offsets"], attrs["axis"]):
                    if x.shape[axis] != (length := operands[0].shape[axis]):
                        x = x.narrow(axis, offset, length)
                return x
        return _TORCH_FUNCTIONS[node.op](x, *operands, **attrs)

    def _select_convolution_dtype(self, filters: Tensor) -> torch.dtype:
        return self.feature_dtype

    def _convolve(self, node: Node, x: Tensor, *blobs: Tensor) -> Tensor:
        attrs = node.attrs
        dtype = self._select_convolution_dtype(blobs[0])
        convolve: Any = F.conv2d if node.op == "conv" else F.conv_transpose2d
        x = x.to(dtype, memory_format=torch.channels_last)
        filters, *bias = (blob.to(dtype) for blob in blobs)
        stride, pad, dilation, group = (
            attrs[key] for key in ("stride", "pad", "dilation", "group")
        )
        is_unit_stride_without_bias = (
            node.op == "conv" and stride == dilation == (1, 1) and len(blobs) == 1
        )
        y: Tensor
        if is_unit_stride_without_bias and x.is_cpu and 1 < group == x.shape[1] == len(filters):
            y = Depthwise.apply(x, filters, pad)
        else:
            y = convolve(
                x, filters, *bias, stride=stride, padding=pad, dilation=dilation, groups=group
            )
        return y if node.shape[1] >= MIN_FEATURE_CHANNELS else promote_to_float32(y.contiguous())

    def _reduce(self, node: Node, x: Tensor) -> Tensor:
        dtype = torch.promote_types(x.dtype, torch.float32)
        total: Tensor = getattr(x, node.op)(node.attrs["axes"], dtype=dtype)
        if self.process_count > 1 and not node.shape and node.inputs[0] in self.batched_nodes:
            from torch.distributed.functional_collectives import all_reduce

            assert torch.distributed.group.WORLD is not None
            total = all_reduce(total, "sum", torch.distributed.group.WORLD)
            total = total / (self.process_count if node.op == "mean" else 1)
        return total


def _rename_function(function: Any, name: str) -> Any:
    """Give a callable the attributes by which `torch.fx` refers to it in generated code."""
    function.__name__ = name
    function.__module__ = __name__
    return function


def _apply_batch_norm(
    attrs: dict[str, Any],
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    weight_sum: Tensor,
    *affine: Tensor,
) -> Tensor:
    """Apply BatchNorm as Caffe does: `mean` and `variance` are moving sums over `weight_sum`."""
    factor, offset = affine or (None, None)
    if attrs["use_global_stats"]:
        normaliser = torch.where(weight_sum == 0, 0, 1 / weight_sum)
        return F.batch_norm(
            x, mean * normaliser, variance * normaliser, factor, offset, eps=attrs["eps"]
        )
    batch_mean = torch.zeros_like(mean)
    batch_variance = torch.zeros_like(variance)
    y = F.batch_norm(x, batch_mean, batch_variance, factor, offset, True, 1.0, attrs["eps"])
    with torch.no_grad():
        for total, increment in ((mean, batch_mean), (variance, batch_variance), (weight_sum, 1)):
            total.mul_(attrs["fraction"]).add_(increment)
    return y


def parse_device(device: str) -> torch.device:
    if device == "cpu":
        return torch.device(device)
    if not (match := re.fullmatch(r"cuda(?::(\d+))?", device)):
        raise IntrinsicError(f"the device must be 'cpu', 'cuda' or 'cuda:N', not '{device}'")
    return get_cuda_device(int(match[1] or 0))


def build_inference_function(
    graph: Graph, arrays: Arrays, outputs: Sequence[str], device: torch.device
) -> Callable[[Mapping[str, np.ndarray]], list[np.ndarray]]:
    """Return a function from input blobs to the blobs `outputs`, computed on `device`."""
    tensors = {
        param: make_parameter(param, array, device).requires_grad_(False)
        for param, array in arrays.items()
    }
    net = TorchNet([graph.blobs[name] for name in outputs], cast(Any, tensors))

    def forward(inputs: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        blobs = net({name: torch.tensor(blob, device=device) for name, blob in inputs.items()})
        return [blob.contiguous().numpy(force=True) for blob in blobs]

    return forward
