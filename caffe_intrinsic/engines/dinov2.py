"""DINOv2 in PyTorch: ViT-B/14 with low-rank adapters for the teacher, and ViT-S/14 for labels."""

from functools import cache

import torch
import xxhash
from cachetools import FIFOCache
from torch import Tensor
from torch.nn import functional as F  # noqa: N812

from ..system.model_hub import download_weights
from .dinov2_layer import BLOCK_COUNT, OUTPUT_BLOCKS, STRIDE

REVISIONS = {
    "base": "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
    "small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
}
HEAD_WIDTH = 64
PATCH_SIDE = 14
POSITION_GRID_SIDE = 37
LAYER_NORM_EPSILON = 1e-6
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
MAX_CACHED_VALUES = 2**30  # of features on a CPU, in float16

Weights = dict[str, Tensor]
_feature_cache: FIFOCache[bytes, Tensor] = FIFOCache(MAX_CACHED_VALUES, getsizeof=torch.numel)


def _extract_block(state_dict: Weights, index: int) -> Weights:
    """Return the weights of one block, with query, key and value as one matrix."""
    prefix = f"encoder.layer.{index}."
    block = {k.removeprefix(prefix): v for k, v in state_dict.items() if k.startswith(prefix)}
    for part in ("weight", "bias"):
        names = (f"attention.attention.{name}.{part}" for name in ("query", "key", "value"))
        block[f"qkv.{part}"] = torch.cat([block.pop(name) for name in names])
    return block


@cache
def load_backbone(variant: str, device: torch.device) -> tuple[Weights, list[Weights]]:
    """Return the embedding's weights and each block's. The first use downloads them."""
    from safetensors.torch import load_file

    path = download_weights(f"facebook/dinov2-{variant}", REVISIONS[variant])
    state_dict = {name: tensor.to(device).float() for name, tensor in load_file(path).items()}
    embedding = {
        k.removeprefix("embeddings."): v for k, v in state_dict.items() if "embeddings" in k
    }
    embedding["mean"] = torch.tensor(IMAGENET_MEAN, device=device).view(3, 1, 1)
    embedding["std"] = torch.tensor(IMAGENET_STD, device=device).view(3, 1, 1)
    return embedding, [_extract_block(state_dict, index) for index in range(BLOCK_COUNT)]


def _embed_patches(weights: Weights, srgb: Tensor, grid_size: list[int]) -> Tensor:
    """Return the class token and one token for each grid cell, from `srgb` values in 0..1."""
    resized = F.interpolate(srgb, [side * PATCH_SIDE for side in grid_size], mode="bilinear")
    patches = F.conv2d(
        (resized - weights["mean"]) / weights["std"],
        weights["patch_embeddings.projection.weight"],
        weights["patch_embeddings.projection.bias"],
        stride=PATCH_SIDE,
    )
    class_position, positions = weights["position_embeddings"].split([1, POSITION_GRID_SIDE**2], 1)
    positions = positions.mT.unflatten(2, (POSITION_GRID_SIDE, POSITION_GRID_SIDE))
    patches = patches + F.interpolate(positions, grid_size, mode="bicubic")
    class_token = (weights["cls_token"] + class_position).expand(len(srgb), -1, -1)
    return torch.cat([class_token, patches.flatten(2).mT], 1)


def _run_block(weights: Weights, adapters: list[Tensor], tokens: Tensor) -> Tensor:
    """Run one transformer block. `adapters` is empty, or has two matrices for each projection."""

    def project(name: str, index: int, x: Tensor) -> Tensor:
        weight = weights[f"{name}.weight"]
        if adapters:
            down, up = adapters[2 * index : 2 * index + 2]
            weight = weight + up @ down
        return F.linear(x, weight, weights[f"{name}.bias"])

    def normalise(name: str, x: Tensor) -> Tensor:
        affine = weights[f"{name}.weight"], weights[f"{name}.bias"]
        return F.layer_norm(x, x.shape[2:], *affine, LAYER_NORM_EPSILON)

    qkv = project("qkv", 0, normalise("norm1", tokens))
    query, key, value = qkv.unflatten(2, (3, -1, HEAD_WIDTH)).permute(2, 0, 3, 1, 4)
    attended = F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
    update = project("attention.output.dense", 1, attended)
    tokens = tokens + update * weights["layer_scale1.lambda1"]
    hidden = F.gelu(project("mlp.fc1", 2, normalise("norm2", tokens)))
    return tokens + project("mlp.fc2", 3, hidden) * weights["layer_scale2.lambda1"]


@cache
def _compile_block() -> object:
    return torch.compile(_run_block, dynamic=False)


def run_backbone(
    image: Tensor, variant: str, adapters: tuple[Tensor, ...] = (), compiled: bool = False
) -> Tensor:
    """Return the features of `OUTPUT_BLOCKS`, concatenated, for a linear `image` at level 1."""
    embedding, blocks = load_backbone(variant, image.device)
    grid_size = [-(-side // STRIDE) for side in image.shape[2:]]
    # A tone curve that puts the exposure level near middle grey.
    srgb = (0.42 * image / (1 + 0.35 * image)).clamp(0, 1) ** (1 / 2.2)
    run_block = _compile_block() if compiled else _run_block
    outputs = []
    with torch.autocast("cuda", torch.bfloat16, enabled=image.is_cuda, cache_enabled=False):
        tokens = _embed_patches(embedding, srgb, grid_size).float()
        for index, (block, *block_adapters) in enumerate(zip(blocks, *adapters, strict=True)):
            tokens = run_block(block, block_adapters, tokens)  # type: ignore[operator]
            if index in OUTPUT_BLOCKS:
                outputs.append(F.layer_norm(tokens[:, 1:], tokens.shape[2:]))
    return torch.cat(outputs, 2).unflatten(1, grid_size).permute(0, 3, 1, 2)


@torch.no_grad()
def _get_cached_features(image: Tensor, adapters: tuple[Tensor, ...]) -> Tensor:
    adapter_hash = xxhash.xxh3_128_digest(b"".join(a.numpy(force=True).tobytes() for a in adapters))
    rows = []
    for row in image.split(1):
        key = adapter_hash + xxhash.xxh3_128_digest(row.numpy().tobytes())
        if key not in _feature_cache:
            _feature_cache[key] = run_backbone(row, "base", adapters).half()
        rows.append(_feature_cache[key])
    return torch.cat(rows).float()


def compute_features(image: Tensor, *adapters: Tensor, compiled: bool = False) -> Tensor:
    """Return N×3072×⌈H/16⌉×⌈W/16⌉ features of a linear N×3×H×W `image` at an exposure level of 1.

    Training on a CPU leaves the adapters frozen, and caches the features of each row.
    """
    image = image.detach()
    if image.is_cpu and torch.is_grad_enabled() and adapters[0].requires_grad:
        return _get_cached_features(image, adapters)
    return run_backbone(image, "base", adapters, compiled)
