"""Replays a net's kernels as one CUDA graph, which removes the cost of launching each."""

from collections.abc import Mapping

import torch
from cachetools import LRUCache
from torch import Tensor, nn

MAX_GRAPH_COUNT = 16
MAX_COUNTED_SHAPES = 64
EAGER_CALL_COUNT = 2  # of each input shape, before it is captured


class _CapturedCall:
    """One call of `net`, with the buffers that its kernels read and write."""

    def __init__(self, net: nn.Module, inputs: Mapping[str, Tensor]) -> None:
        self.inputs = {name: blob.clone() for name, blob in inputs.items()}
        self.graph = torch.cuda.CUDAGraph()
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            net(self.inputs)  # cuDNN initialises itself for each thread, which capture forbids
        with torch.cuda.graph(self.graph, stream=stream, capture_error_mode="thread_local"):
            self.outputs: list[Tensor] = net(self.inputs)

    def replay(self, inputs: Mapping[str, Tensor]) -> list[Tensor]:
        for name, blob in inputs.items():
            self.inputs[name].copy_(blob)
        self.graph.replay()
        return [blob.clone() for blob in self.outputs]


class GraphedNet(nn.Module):
    """Runs `net` without gradients, by a CUDA graph for each input shape that recurs.

    It is not thread-safe.
    """

    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        self.net = net
        self.captured_calls: LRUCache[object, _CapturedCall] = LRUCache(MAX_GRAPH_COUNT)
        self.call_counts: LRUCache[object, int] = LRUCache(MAX_COUNTED_SHAPES)

    @torch.no_grad()
    def forward(self, inputs: Mapping[str, Tensor]) -> list[Tensor]:
        shapes = tuple(blob.shape for blob in inputs.values())
        with torch.cuda.device(next(iter(inputs.values())).device):
            if shapes not in self.captured_calls:
                call_count = self.call_counts.pop(shapes, 0)
                if call_count < EAGER_CALL_COUNT:
                    self.call_counts[shapes] = call_count + 1
                    return self.net(inputs)
                self.captured_calls[shapes] = _CapturedCall(self.net, inputs)
            return self.captured_calls[shapes].replay(inputs)
