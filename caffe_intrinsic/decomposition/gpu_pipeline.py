"""`Decomposer(device="cuda")`: the steps of `DecompositionModule`, from arrays to arrays."""

import copy
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from threading import Lock
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..engines.cuda_graphs import GraphedNet
from ..errors import IntrinsicError
from ..images.read import LinearImage
from ..methods.downsampling import DownsampledImage
from ..methods.method import Estimate
from ..methods.network import Network
from ..methods.torch_resampling import GuidedUpsampler
from .estimation import LowResolutionEstimate
from .lazy_layers import EstimatedLayers
from .result import Decomposition, wrap_layers
from .torch_module import DecompositionModule, decode_tensor, divide_tensors

MAX_PINNED_PIXELS = 3840 * 2160  # PyTorch never returns pinned memory to the system
# From a module, (N, 3, h, w) shading and perhaps highlights, and any other layers.
Computation = Callable[[DecompositionModule], tuple[Tensor | None, ...]]


def _start_download(planes: Tensor | None, index: int) -> Any:
    """Return row `index` as an (H, W, 3) array, which is valid once the stream is synchronised."""
    if planes is None:
        return None
    pixels = planes[index].permute(1, 2, 0).contiguous()
    is_pinned = pixels.shape[0] * pixels.shape[1] <= MAX_PINNED_PIXELS
    return pixels.to("cpu", non_blocking=is_pinned).numpy()


def _estimate_layers(
    image: Tensor, geometry: Mapping[str, Tensor], module: DecompositionModule
) -> tuple[Tensor | None, ...]:
    return module.estimate_layers(image, geometry)


def _compute_all_layers(batch: Tensor, module: DecompositionModule) -> tuple[Tensor | None, ...]:
    image = decode_tensor(batch)
    downsampled = module.downsample(image)
    shading, highlights = module.estimate_layers(downsampled, {})
    upsampled = GuidedUpsampler(downsampled, image).upsample_shading(shading)
    return shading, highlights, downsampled, *divide_tensors(image, upsampled)


def _wrap_layers(
    estimated_shading: np.ndarray,
    highlights: np.ndarray | None,
    downsampled_pixels: np.ndarray,
    albedo: np.ndarray,
    shading: np.ndarray,
) -> Decomposition:
    downsampled = DownsampledImage(downsampled_pixels, None, lambda *size: size)
    estimate = LowResolutionEstimate(downsampled, estimated_shading, highlights)
    return wrap_layers(EstimatedLayers(estimate, albedo, shading), None)


class GpuPipeline:
    """A `Method` that can also do the full-size work. It is thread-safe, and can be pickled.

    Parameters
    ----------
    exact : bool
        Convolve in float32. Otherwise that is done only where float16 overflows.
    """

    def __init__(self, network: Network, device: torch.device, exact: bool) -> None:
        self.name = network.name
        self.needs = network.needs
        self.has_highlights = network.has_highlights
        self.device = device
        self.dtypes = [torch.float32] if exact else [torch.float16, torch.float32]
        self.module = DecompositionModule(network)
        self._device_modules: dict[torch.dtype, DecompositionModule] = {}
        self._lock = Lock()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_device_modules": {}, "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=Lock())

    def _get_device_module(self, dtype: torch.dtype) -> DecompositionModule:
        if dtype not in self._device_modules:
            module = copy.deepcopy(self.module).to(self.device, dtype)
            if self.device.type == "cuda":
                module.net = GraphedNet(module.net)
            self._device_modules[dtype] = module
        return self._device_modules[dtype]

    def _upload(self, images: Sequence[np.ndarray]) -> Tensor:
        """Return H×W or H×W×C `images` as one N×C×H×W tensor."""
        rows = [np.require(np.atleast_3d(image), requirements=["C", "W"]) for image in images]
        planes = [torch.from_numpy(row).to(self.device).permute(2, 0, 1) for row in rows]
        return torch.stack(planes).contiguous()

    def _run(self, computation: Computation, batch_size: int) -> list[list[Any]]:
        """Return the layers that `computation` gives, as arrays, for each row of the batch."""
        for dtype in self.dtypes:
            with (
                self._lock,
                torch.no_grad(),
                torch.autocast(self.device.type, enabled=False),
                torch.backends.cudnn.flags(enabled=True, allow_tf32=False),
            ):
                try:
                    layers = computation(self._get_device_module(dtype))
                    rows = [
                        [_start_download(planes, index) for planes in layers]
                        for index in range(batch_size)
                    ]
                except torch.OutOfMemoryError:
                    raise MemoryError from None
                estimates = torch.stack([planes for planes in layers[:2] if planes is not None])
                if estimates.isfinite().all().item():  # synchronises the stream
                    return rows
        raise IntrinsicError(f"{self.name} gives NaN or infinite values for this image")

    def get_inference_size(self, height: int, width: int) -> tuple[int, int]:
        return self.module.get_inference_size(height, width)

    def estimate(
        self, image: np.ndarray, mask: np.ndarray | None, geometry: Mapping[str, np.ndarray]
    ) -> Estimate:
        planes = {name: self._upload([layer]) for name, layer in geometry.items()}
        [layers] = self._run(partial(_estimate_layers, self._upload([image]), planes), 1)
        return Estimate(*layers)

    def decompose_batch(self, images: Sequence[LinearImage]) -> list[Decomposition]:
        """Decompose opaque `images` of one size and type, with a model that needs no geometry."""
        batch = self._upload([image.pixels for image in images])
        rows = self._run(partial(_compute_all_layers, batch), len(images))
        return [
            _wrap_layers(*layers).copy_metadata_from(image)
            for layers, image in zip(rows, images, strict=True)
        ]
