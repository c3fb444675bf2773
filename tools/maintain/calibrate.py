#!/usr/bin/env python3
"""Post-training quantisation: write each blob's activation range to OUT/ranges.json.

With --rewrite, also write OUT/NAME.caffemodel: the same net with its channels scaled to fill those
ranges, and its filters rounded as they will be when it runs. The file stays float32.
"""

import argparse
import json
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from caffe_intrinsic.augment.sampler import Sampler
from caffe_intrinsic.datasets.renders import find_samples
from caffe_intrinsic.engines.graph import Arrays, build_graph
from caffe_intrinsic.engines.model import read_model
from caffe_intrinsic.engines.nodes import Node, sort_topologically
from caffe_intrinsic.engines.quantisation import Range, quantise_filters
from caffe_intrinsic.engines.to_torch import TorchNet, make_parameter
from caffe_intrinsic.formats.caffemodel import write_weights
from caffe_intrinsic.images.read import read_image
from caffe_intrinsic.images.resize import resize_image
from caffe_intrinsic.materials.library import AssetLibrary
from caffe_intrinsic.materials.scanned_materials import find_images
from caffe_intrinsic.materials.textures import generate_smooth_noise
from caffe_intrinsic.zoo.catalogue import RANGES_FILE, find_model

MIN_FEATURE_CHANNELS = 16  # a blob with fewer channels is an image, which needs float32
CROP_SIZE = 256
SAMPLED_PIXEL_COUNT = 100  # of each blob of each crop
CLIPPING_WEIGHT = 6  # its error counts this many times, as it has one sign over a whole area
# A scale on each channel passes through these, from this many leading inputs.
SCALE_EQUIVARIANT_OPS = {
    "relu": 1,
    "max_pool": 1,
    "upsample2x": 1,
    "crop": 1,
    "mean": 1,
    "unsqueeze": 1,
    "add": 2,
}
Activations = dict[
    Node, Tensor
]  # 2 × channels × pixels: a blob's values, and the squared gradient of each


def perturb_lighting(crop: np.ndarray, index: int) -> np.ndarray:
    """Give every third crop more contrast and darker surroundings, and the next a colour cast."""
    rng = np.random.default_rng(index)
    if index % 3 == 0:
        light = np.exp(
            generate_smooth_noise(rng, int(rng.integers(2, 5)), CROP_SIZE) * rng.uniform(0.5, 2)
        )
        crop = crop ** rng.uniform(1, 1.6) * light
    elif index % 3 == 1:
        crop = crop ** rng.uniform(0.7, 1.6) * np.exp(-2.2 * rng.random((3, 1, 1)))
    else:
        return crop
    return np.float32(crop / (np.quantile(crop, 0.995) + 1e-9)).clip(0, 1)


def read_photo_sample(directory: Path, count: int) -> list[np.ndarray]:
    """Return up to `count` of the photos under `directory`, each as a 3×H×W blob."""
    paths = find_images(directory)
    chosen = (paths[index] for index in np.random.default_rng(0).permutation(len(paths))[:count])
    return [
        resize_image(read_image(path).pixels, CROP_SIZE, CROP_SIZE).transpose(2, 0, 1)
        for path in chosen
    ]


def record_activations(net: TorchNet, images: list[np.ndarray]) -> Activations:
    """`net` outputs the shading, and then the blobs to record."""
    activations = defaultdict(list)
    for image in images:
        result, *blobs = net({"image": torch.tensor(image[None], requires_grad=True)})
        low_frequency_noise = torch.randn(1, 3, 8, 8) + torch.randn(1, 1, 8, 8)
        probe = torch.nn.functional.interpolate(low_frequency_noise, CROP_SIZE, mode="bilinear")
        gradients = torch.autograd.grad((result * probe).sum() / result.detach().sum(), blobs)
        for node, blob, gradient in zip(net.outputs[1:], blobs, gradients, strict=True):
            stacked = torch.cat([blob.detach(), gradient**2]).flatten(2)
            sampled = stacked[..., torch.randperm(stacked.shape[2])[:SAMPLED_PIXEL_COUNT]]
            sampled[1] *= stacked.shape[2] / sampled.shape[2]
            activations[node].append(sampled)
    return {node: torch.cat(parts, 2) for node, parts in activations.items()}


def estimate_quantisation_error(activations: Tensor, low: float, high: float) -> Tensor:
    """Return the error in the shading from rounding and clipping, for each channel."""
    values, weights = activations
    clipped = values - values.clamp(low, high)
    rounded = (clipped == 0) & (values != 0)
    return (
        weights * (CLIPPING_WEIGHT * clipped**2 + rounded * ((high - low) / 255) ** 2 / 12)
    ).sum(1)


def find_best_range(activations: Tensor) -> Range:
    fractions = np.geomspace(0.2, 1.2, 12)
    low, high = min(activations[0].min().item(), 0), activations[0].max().item()
    high = min(
        fractions * high, key=lambda end: estimate_quantisation_error(activations, low, end).sum()
    )
    low = low and min(
        fractions * low, key=lambda end: estimate_quantisation_error(activations, end, high).sum()
    )
    return round(float(low), 3), round(float(high), 3)


def find_tied_groups(nodes: list[Node]) -> list[set[Node]]:
    """Values whose channels can only be scaled together."""
    groups: dict[Node, set[Node]] = {}
    for node in nodes:
        sources = node.inputs[: SCALE_EQUIVARIANT_OPS.get(node.op, 0)]
        group = {node}.union(*(groups[source] for source in sources))
        groups |= dict.fromkeys(group, group)
    return list({id(group): group for group in groups.values()}.values())


def find_channel_scales(blobs: list[Tensor]) -> np.ndarray:
    """For each channel of blobs that are tied."""
    widths, ranges = np.geomspace(0.18, 2, 11), list(map(find_best_range, blobs))
    costs = [
        sum(
            estimate_quantisation_error(s, low * w, high * w)
            for s, (low, high) in zip(blobs, ranges, strict=True)
        )
        for w in widths
    ]
    # Only most of the way, as a channel that is rarely seen may be larger elsewhere.
    return widths[np.argmin(costs, axis=0)].astype(np.float32) ** -0.9


def scale_channels(
    group: set[Node], factors: np.ndarray, nodes: list[Node], arrays: Arrays
) -> None:
    """Multiply where the group is made, and divide where it is read."""
    for node in nodes:
        if node in group and node.op in ("conv", "batch_norm"):
            for param in node.inputs[1 if node.op == "conv" else 4 :]:
                arrays[param] = (arrays[param].T * factors).T
        if node.op == "conv" and node.inputs[0] in group:
            filters, group_factors = (
                arrays[node.inputs[1]],
                factors.reshape(node.attrs["group"], -1, 1, 1),
            )
            arrays[node.inputs[1]] = filters / group_factors.repeat(
                len(filters) // len(group_factors), axis=0
            )


def calibrate(name: str, images: list[np.ndarray], output_directory: Path, rewrite: bool) -> None:
    files = find_model(name)
    model = read_model(files.deploy, files.weights)
    graph = build_graph(model.net, {"image": (1, 3, CROP_SIZE, CROP_SIZE)})
    arrays, result = graph.match_weights(model.weights), graph.blobs["shading"]
    used = set(sort_topologically([result]))
    names = {
        node: blob
        for blob, node in graph.blobs.items()
        if node in used and len(node.shape) == 4 and node.shape[1] >= MIN_FEATURE_CHANNELS
        if node.op not in ("deconv", "crop")  # these only move bytes
    }
    tensors = {param: make_parameter(param, a, torch.device("cpu")) for param, a in arrays.items()}
    torch.manual_seed(0)
    activations = record_activations(TorchNet([result, *names], tensors), images)
    if not all(samples.isfinite().all() for samples in activations.values()):
        sys.exit(f"error: {name} has values or gradients that are not finite")
    output_directory.mkdir(parents=True, exist_ok=True)
    if rewrite:
        nodes = TorchNet([graph.blobs[top] for top in graph.outputs], tensors).steps
        for group in find_tied_groups(nodes):
            if blobs := [samples for node, samples in activations.items() if node in group]:
                factors = find_channel_scales(blobs)
                scale_channels(group, factors, nodes, arrays)
                for samples in blobs:
                    samples *= torch.tensor(np.stack([factors, factors**-2]))[..., None]
        for node in nodes:
            if node.op == "conv" and node.inputs[0].shape[1] >= MIN_FEATURE_CHANNELS:
                integers, scales = quantise_filters(arrays[node.inputs[1]])
                arrays[node.inputs[1]] = (integers.T * scales).T
        layers = {layer: [arrays[p] for p in params] for layer, params in graph.params.items()}
        write_weights(output_directory / f"{model.net.name}.caffemodel", layers)
    lines = [
        f'"{blob}": {json.dumps(find_best_range(activations[node]))}'
        for node, blob in names.items()
    ]
    (output_directory / RANGES_FILE).write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a zoo name or model directory that predicts shading")
    parser.add_argument("renders", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--materials", type=Path)
    parser.add_argument("--skies", type=Path)
    parser.add_argument("--photos", type=Path, help="for three quarters of the crops")
    parser.add_argument("--crops", type=int, default=120)
    parser.add_argument("--rewrite", action="store_true")
    arguments = parser.parse_args()
    library = AssetLibrary(arguments.materials, arguments.skies)
    sampler = Sampler(find_samples(arguments.renders), CROP_SIZE, seed=0, library=library)
    images = (
        read_photo_sample(arguments.photos, arguments.crops * 3 // 4) if arguments.photos else []
    )
    images += [sampler[2 * index]["image"] for index in range(arguments.crops - len(images))]
    images = [perturb_lighting(image, index) for index, image in enumerate(images)]
    calibrate(arguments.model, images, arguments.out, arguments.rewrite)


if __name__ == "__main__":
    main()
