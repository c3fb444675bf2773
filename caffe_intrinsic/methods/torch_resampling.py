"""Downsampling and guided upsampling of N×C×H×W tensors, as in `downsampling` and `upsample`.

Those use OpenCV and in-place operations, which autograd and a GPU cannot. A test asserts that both
agree.
"""

import torch
from torch import Tensor
from torch.nn import functional as F  # noqa: N812

from .guided_filter import fit_local_regression
from .upsample import VARIANCE_EPSILON


def _downsample_rows(planes: Tensor, count: int) -> Tensor:
    height = planes.shape[2]
    if count == height:
        return planes
    # Positions are in units of 1 / count of an input row, so that they are exact integers.
    top = torch.arange(count, device=planes.device)[:, None] * height
    rows = top // count + torch.arange(-(-height // count) + 1, device=planes.device)
    overlap = ((rows + 1) * count).minimum(top + height) - (rows * count).maximum(top)
    weights = overlap.clamp(min=0).to(planes.dtype) / height
    covered = planes.index_select(2, rows.clamp(max=height - 1).flatten()).unflatten(2, rows.shape)
    return (covered * weights[..., None]).sum(3)


def downsample_planes(planes: Tensor, size: tuple[int, int]) -> Tensor:
    """Downsample by area averaging. PyTorch's "area" mode does not weight by coverage."""
    for count in size:
        planes = _downsample_rows(planes, count).mT
    return planes.contiguous()


def _blur_plane(plane: Tensor) -> Tensor:
    """Apply a 3×3 binomial blur with reflected borders. A convolution could round to TF32."""
    for axis, padding in ((2, (0, 0, 1, 1)), (3, (1, 1, 0, 0))):
        plane = F.pad(plane, padding, "reflect" if plane.shape[axis] > 1 else "replicate")
    return F.avg_pool2d(F.avg_pool2d(plane, 2, 1), 2, 1)


def _compute_local_slope(guide: Tensor, target: Tensor, *epsilons: float) -> Tensor:
    fit = fit_local_regression(guide, target, _blur_plane, *epsilons)  # type: ignore[arg-type]
    return _blur_plane(fit.slope.clip(0, 1))


class GuidedUpsampler:
    """Upsamples layers from the size of `downsampled` to that of `image`, which guides them."""

    def __init__(self, downsampled: Tensor, image: Tensor) -> None:
        self.downsampled = downsampled
        self.size = image.shape[2:]
        self.is_resized = downsampled.shape[2:] != self.size
        if self.is_resized:
            self.intensity = downsampled.mean(1, keepdim=True)
            self.level = self.intensity.mean((2, 3), keepdim=True)
            self.full_intensity = image.mean(1, keepdim=True)
            self.smooth_intensity = self._interpolate(self.intensity)

    def _interpolate(self, planes: Tensor) -> Tensor:
        return F.interpolate(planes, self.size, mode="bilinear")

    def upsample_shading(self, shading: Tensor) -> Tensor:
        shading = shading.maximum(self.downsampled)
        if not self.is_resized:
            return shading
        offset = 0.01 * self.level + 1e-20
        level = self.level + offset  # centres the logarithms, so that less cancels in a variance
        log_intensity = ((self.intensity + offset) / level).log()
        log_shading = ((shading.mean(1, keepdim=True) + offset) / level).log()
        slope = _compute_local_slope(log_intensity, log_shading, VARIANCE_EPSILON)
        detail = (self.full_intensity + offset) / (self.smooth_intensity + offset)
        return self._interpolate(shading) * detail ** self._interpolate(slope)

    def upsample_highlights(self, highlights: Tensor) -> Tensor:
        if not self.is_resized:
            return highlights
        highlights = highlights.relu().minimum(self.downsampled)
        level = self.level + 1e-20
        target = highlights.mean(1, keepdim=True) / level
        slope = _compute_local_slope(self.intensity / level, target, 1e-9, VARIANCE_EPSILON)
        detail = self.full_intensity - self.smooth_intensity
        return self._interpolate(highlights) + self._interpolate(slope) * detail
