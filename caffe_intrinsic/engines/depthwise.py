"""Depthwise convolution with a fast gradient for its filters."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F  # noqa: N812


class Depthwise(torch.autograd.Function):
    """Stride 1 and no bias. On a CPU, PyTorch's own gradient takes up to ten times as long."""

    @staticmethod
    def forward(context: Any, x: Tensor, filters: Tensor, pad: tuple[int, int]) -> Tensor:
        context.save_for_backward(x, filters)
        context.pad = pad
        return F.conv2d(x, filters, padding=pad, groups=len(filters))

    @staticmethod
    def backward(context: Any, grad_output: Tensor) -> tuple[Tensor, Tensor, None]:
        x, filters = context.saved_tensors
        batch_size, channel_count = x.shape[:2]
        grad_input = F.conv_transpose2d(
            grad_output, filters, padding=context.pad, groups=channel_count
        )
        # Correlate each channel of each input with the same channel of `grad_output`.
        input_channels = x.permute(2, 3, 0, 1).flatten(2)[None].permute(0, 3, 1, 2)
        grad_kernels = grad_output.flatten(0, 1)[:, None]
        grad_filters = F.conv2d(
            input_channels, grad_kernels, padding=context.pad, groups=batch_size * channel_count
        )
        return grad_input, grad_filters.reshape(batch_size, *filters.shape).sum(0), None
