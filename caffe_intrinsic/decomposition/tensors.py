"""Accepts PyTorch tensors as sources, without importing PyTorch."""

import sys
from typing import Any, Protocol, Self

import numpy as np

from ..errors import IntrinsicError
from ..images.read import ImageSource

MAX_CHANNEL_COUNT = 4


class TensorLike(Protocol):
    """Matches `torch.Tensor`, so that type checking needs no PyTorch."""

    def detach(self) -> Self: ...

    def numel(self) -> int: ...


Source = ImageSource | TensorLike


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def convert_tensor(source: Any) -> Any:
    """Return a tensor as an (H, W[, C]) array, which may share its memory; anything else as it is.

    Channels may come first or last, after a batch axis of length 1.
    """
    if not is_tensor(source):
        return source
    tensor = source.detach()
    if tensor.ndim == 4:
        if len(tensor) != 1:
            raise IntrinsicError(
                f"expected one image, got a batch of shape {tuple(tensor.shape)}: "
                "use Decomposer.map or caffe_intrinsic.torch.load_module"
            )
        tensor = tensor[0]
    if tensor.ndim == 3:
        first_length, _, last_length = tensor.shape
        if first_length == 3 or first_length <= MAX_CHANNEL_COUNT < last_length:
            tensor = tensor.permute(1, 2, 0)
    if tensor.is_floating_point():
        tensor = tensor.float()  # NumPy has no bfloat16
    return tensor.contiguous().numpy(force=True)


def get_relative_precision(source: Any) -> float:
    """Return the machine epsilon of a float array or tensor, and at least that of float32."""
    finfo = sys.modules["torch"].finfo if is_tensor(source) else np.finfo
    return max(float(finfo(getattr(source, "dtype", np.float32)).eps), 2.0**-23)
