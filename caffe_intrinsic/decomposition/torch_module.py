"""The steps of `decompose` on batches of tensors, as a differentiable module."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor, nn

from ..editing.layers import DIVISION_EPSILON
from ..engines.to_torch import promote_to_float32
from ..engines.torch_inference import InferenceNet
from ..errors import IntrinsicError
from ..methods.downsampling import MAX_INTENSITY
from ..methods.method import fit_to_pixel_count
from ..methods.network import MIN_ALBEDO, SIZE_MULTIPLE, Network
from ..methods.torch_resampling import GuidedUpsampler, downsample_planes

MIN_INTENSITY = 1e-20  # the U-Nets take a square root, whose gradient is infinite at 0
CHANNEL_COUNTS = {"image": 3, "depth": 1, "normals": 3}


class Layers(NamedTuple):
    """N×3×H×W tensors in linear light. `albedo` × `shading` is the image."""

    albedo: Tensor
    shading: Tensor
    highlights: Tensor  # zero from a model that does not predict them


def decode_tensor(image: Tensor, srgb: bool = False) -> Tensor:
    """Convert `image` to non-negative linear floats. uint8 is sRGB, as are floats with `srgb`."""
    if image.dtype == torch.uint8:
        return decode_tensor(image / 255, srgb=True)
    if not image.is_floating_point():
        raise IntrinsicError(f"image must be uint8 or floating point, got {image.dtype}")
    values = promote_to_float32(image).clamp(min=0)
    if not srgb:
        return values
    return torch.where(values <= 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)


def divide_tensors(image: Tensor, shading: Tensor) -> tuple[Tensor, Tensor]:
    """Return albedo and shading, as `divide_layers` does."""
    shading = shading.maximum(image) + DIVISION_EPSILON
    return image / shading, shading


def _check_shape(name: str, planes: Tensor, image: Tensor) -> None:
    channel_count = CHANNEL_COUNTS[name]
    if planes.ndim != 4 or planes.shape != (len(image), channel_count, *image.shape[2:]):
        size = "" if planes is image else f" like the image, {tuple(image.shape)}"
        raise IntrinsicError(
            f"{name} must be N×{channel_count}×H×W{size}, got {tuple(planes.shape)}"
        )


class DecompositionModule(nn.Module):
    """Decomposes batches of images of any size. `load_module` makes one."""

    def __init__(self, network: Network, srgb: bool = False) -> None:
        super().__init__()
        self.name = network.name
        self.needs = network.needs
        self.pixels = network.pixels
        self.srgb = srgb
        self.input_name = network.input
        self.output_names = list(network.net.outputs)
        self.net: nn.Module = InferenceNet(network.net.model, self.output_names)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r}, pixels={self.pixels}, srgb={self.srgb})"

    def get_inference_size(self, height: int, width: int) -> tuple[int, int]:
        return fit_to_pixel_count(height, width, self.pixels, SIZE_MULTIPLE)

    def downsample(self, planes: Tensor) -> Tensor:
        return downsample_planes(planes, self.get_inference_size(*planes.shape[2:]))

    def estimate_layers(
        self, downsampled: Tensor, geometry: Mapping[str, Tensor]
    ) -> tuple[Tensor, Tensor | None]:
        """Run the network at inference resolution. Return its shading, and any highlights."""
        image = downsampled.clamp(MIN_INTENSITY, MAX_INTENSITY)
        outputs = self.net({self.input_name: image, **geometry})
        layers = {}
        for name, blob in zip(self.output_names, outputs, strict=True):
            if blob.shape[2:] != image.shape[2:] or blob.shape[1] not in (1, 3):
                raise IntrinsicError(
                    f"{self.name} gives {tuple(blob.shape)} for {tuple(image.shape)}"
                )
            layers[name] = blob.to(image.dtype).expand_as(image)
        if "albedo" in layers:
            layers["shading"] = downsampled / layers["albedo"].clamp(MIN_ALBEDO, 1)
        return layers["shading"], layers.get("highlights")

    def forward(
        self, image: Tensor, *, depth: Tensor | None = None, normals: Tensor | None = None
    ) -> Layers:
        """Decompose each image of a batch on its own.

        Parameters
        ----------
        image : (N, 3, H, W) tensor
            Linear RGB floats, or sRGB uint8. The layers have its type, or float32 for uint8.
        depth : (N, 1, H, W) tensor, optional
            Metres along the view axis, for models that take it.
        normals : (N, 3, H, W) tensor, optional
            Camera-space unit vectors, likewise.
        """
        _check_shape("image", image, image)
        linear = decode_tensor(image, self.srgb)
        geometry = {}
        for name in self.needs:
            planes = {"depth": depth, "normals": normals}[name]
            if planes is None:
                raise IntrinsicError(f"{self.name} needs {name}: pass {name}=")
            _check_shape(name, planes, image)
            geometry[name] = self.downsample(planes.to(linear.dtype))
        downsampled = self.downsample(linear)
        shading, highlights = self.estimate_layers(downsampled, geometry)
        upsampler = GuidedUpsampler(downsampled, linear)
        albedo, shading = divide_tensors(linear, upsampler.upsample_shading(shading))
        if highlights is None:
            highlights = torch.zeros_like(linear)
        else:
            highlights = upsampler.upsample_highlights(highlights).relu().minimum(linear)
        dtype = image.dtype if image.is_floating_point() else linear.dtype
        return Layers(albedo.to(dtype), shading.to(dtype), highlights.to(dtype))

    if TYPE_CHECKING:  # nn.Module declares that a call returns Any
        __call__ = forward
