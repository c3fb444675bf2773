"""Corrects a pseudo-label by averaging its albedo over the regions that DINOv2 finds similar.

DINOv2's features depend far more on the material than on its lighting. So a difference in albedo
between regions with similar features is mostly light that the model left there.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F  # noqa: N812

from ..engines.dinov2 import load_backbone, run_backbone
from ..engines.dinov2_layer import OUTPUT_BLOCKS
from ..images.colour import compute_exposure_level

BACKBONE = "small"
CELL_SIDE = 8  # pixels
FEATURE_CONCENTRATION = 7  # multiplies the cosine similarity before the softmax
# Standard deviations of the kernels, in log albedo.
BRIGHTNESS_SIGMA = 0.8
CHROMA_SIGMA = 0.4
UPSAMPLING_SIGMA = 1.3
UPSAMPLING_SPATIAL_SIGMA = 1.5  # cells
UPSAMPLING_RADIUS = 2  # cells
CONTRAST_GAIN = 1.18  # of the pooled log brightness, as averaging also mixes different materials
ALBEDO_OFFSET = 0.005


def prepare_pooling() -> None:
    """Load the backbone, and limit PyTorch to one thread, as each CPU labels its own photo."""
    torch.set_num_threads(1)
    load_backbone(BACKBONE, torch.device("cpu"))


def _compute_features(image: np.ndarray) -> Tensor:
    """Return the last block's features, which depend least on the lighting."""
    level = compute_exposure_level(image) + 1e-9
    exposed = torch.from_numpy(image / level).permute(2, 0, 1)[None]
    return run_backbone(exposed, BACKBONE).chunk(len(OUTPUT_BLOCKS), 1)[-1]


def _compute_cell_corrections(cells: Tensor, features: Tensor) -> Tensor:
    """Return the change of each cell's log albedo. Both inputs are 1×C×H×W, at any size."""
    features = features - features.mean((2, 3), keepdim=True)
    features = F.interpolate(features, cells.shape[2:], mode="bilinear")
    directions = F.normalize(features, dim=1).flatten(2)[0].T
    values = cells.flatten(2)[0].T
    brightness = values.mean(1, keepdim=True)
    colours = torch.cat([brightness / BRIGHTNESS_SIGMA, (values - brightness) / CHROMA_SIGMA], 1)
    logits = directions @ directions.T * FEATURE_CONCENTRATION
    pooled = (logits - torch.cdist(colours, colours).square() / 2).softmax(1) @ values
    pooled += (CONTRAST_GAIN - 1) * pooled.mean(1, keepdim=True)
    # Restore the mean linear albedo. A black background would dominate the mean of the log.
    pooled += (values.exp().mean() / pooled.exp().mean()).log()
    return (pooled - values).T.reshape(cells.shape)


def _upsample_corrections(corrections: Tensor, cells: Tensor, guide: Tensor) -> Tensor:
    """Joint bilateral upsampling to the size of `guide`, which limits halos at edges."""
    height, width = guide.shape[2:]
    row_count, column_count = cells.shape[2:]
    y = (torch.arange(height) + 0.5) * row_count / height
    x = (torch.arange(width) + 0.5) * column_count / width
    logits, samples = [], []
    offsets = range(-UPSAMPLING_RADIUS, UPSAMPLING_RADIUS + 1)
    for rows in ((y.long() + offset).clamp(0, row_count - 1) for offset in offsets):
        for columns in ((x.long() + offset).clamp(0, column_count - 1) for offset in offsets):
            spatial_term = (rows + 0.5 - y).square()[:, None] + (columns + 0.5 - x).square()
            spatial_term /= UPSAMPLING_SPATIAL_SIGMA**2
            difference = (cells[:, :, rows][..., columns] - guide) / UPSAMPLING_SIGMA
            logits.append(-(spatial_term + difference.square().mean(1, keepdim=True)) / 2)
            samples.append(corrections[:, :, rows][..., columns])
    return (torch.stack(logits).softmax(0) * torch.stack(samples)).sum(0)


def pool_albedo(image: np.ndarray, shading: np.ndarray) -> np.ndarray:
    """Return the corrected `shading`. Both arrays are H×W×3."""
    log_albedo = torch.from_numpy(np.log(image / shading + ALBEDO_OFFSET)).permute(2, 0, 1)[None]
    cells = F.avg_pool2d(log_albedo, CELL_SIDE, ceil_mode=True)
    corrections = _compute_cell_corrections(cells, _compute_features(image))
    guide = F.avg_pool2d(log_albedo, 2, ceil_mode=True)
    corrections = _upsample_corrections(corrections, cells, guide)
    corrections = F.interpolate(corrections, image.shape[:2], mode="bilinear")
    return shading * (-corrections[0]).exp().permute(1, 2, 0).contiguous().numpy()
