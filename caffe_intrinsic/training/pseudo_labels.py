"""Labels photos with a model. The result is a renders directory, which training reads as such."""

import json
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from ..datasets.records import read_record
from ..datasets.renders import Sample, write_sample
from ..errors import IntrinsicError, describe_error
from ..images.colour import average_channels, premultiply_alpha, replicate_channels
from ..images.read import read_image
from ..images.resize import resize_image
from ..images.vips import open_header
from ..materials.scanned_materials import find_images
from ..methods.method import Estimate
from ..methods.network import Network
from ..system.cpus import count_usable_cpus, limit_thread_to_one_cpu
from ..system.output_manifest import OutputManifest, compute_checksum, lock_directory
from ..zoo.catalogue import ModelFiles

METADATA_FILE = "labels.json"
SHORT_SIDE = 336
# The long side is rounded to a multiple of this, so that photos can be labelled in batches.
LONG_SIDE_STEP = 48
MAX_LONG_SIDE = 2 * SHORT_SIDE
COARSE_SCALE = 2 / 3
COARSE_WEIGHT = 0.5
COARSE_BLUR_SIGMA = 2  # pixels at the coarse scale
MAX_HIGHLIGHT_FRACTION = 0.9  # of the image, so that the albedo keeps its precision in float16
EPSILON = 1e-6
GPU_BATCH_SIZE = 8


def compute_label_size(height: int, width: int) -> tuple[int, int]:
    aspect_ratio = max(height, width) / min(height, width)
    long_side = round(SHORT_SIDE * aspect_ratio / LONG_SIDE_STEP) * LONG_SIDE_STEP
    long_side = min(long_side, MAX_LONG_SIDE)
    return (SHORT_SIDE, long_side) if height <= width else (long_side, SHORT_SIDE)


def _read_photo(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return the linear image, with white at most 1, and its mask, at the size of a label."""
    photo = read_image(path)
    size = compute_label_size(*photo.pixels.shape[:2])
    image = resize_image(premultiply_alpha(photo.pixels, photo.alpha), *size)
    mask = np.ones(size, bool) if photo.alpha is None else resize_image(photo.alpha, *size) > 0.99
    white = max(float(np.quantile(image[::4, ::4], 0.99)), 1)
    return (image / white).clip(0, 1), mask


def _average_mirrored(network: Network, images: list[np.ndarray]) -> list[Estimate]:
    """Return the mean over each image and its mirror image: geometric for the shading."""
    estimates = network.estimate_batch([*images, *(cv2.flip(image, 1) for image in images)])
    averages = []
    for direct, mirrored in zip(estimates, estimates[len(images) :], strict=False):
        shading = np.sqrt((direct.shading * cv2.flip(mirrored.shading, 1)).clip(EPSILON**2))
        highlights = direct.highlights
        if highlights is not None:
            highlights = (highlights + cv2.flip(mirrored.highlights, 1)) / 2
        averages.append(Estimate(shading, highlights))
    return averages


def estimate_averaged(network: Network, images: list[np.ndarray]) -> list[Estimate]:
    """Average over mirror images and two scales. `images` are H×W×3, all of one size."""
    size = images[0].shape[:2]
    coarse_size = [round(side * COARSE_SCALE) for side in size]
    fine_estimates = _average_mirrored(network, images)
    coarse_estimates = _average_mirrored(network, [resize_image(x, *coarse_size) for x in images])
    averages = []
    for fine, coarse in zip(fine_estimates, coarse_estimates, strict=True):
        # Only low frequencies come from the coarse scale, so that edges stay sharp.
        difference = np.log(coarse.shading / resize_image(fine.shading, *coarse_size))
        difference = cv2.GaussianBlur(difference, (0, 0), COARSE_BLUR_SIGMA)
        shading = fine.shading * resize_image(np.exp(difference * COARSE_WEIGHT), *size)
        averages.append(Estimate(shading, fine.highlights))
    return averages


def build_sample(image: np.ndarray, mask: np.ndarray, estimate: Estimate) -> Sample:
    """Return `image` in the form of a render, whose albedo has no specular part."""
    shading = np.maximum(estimate.shading, image)
    highlights = np.zeros_like(image) if estimate.highlights is None else estimate.highlights
    highlights = np.minimum(np.maximum(highlights, 0), image * MAX_HIGHLIGHT_FRACTION)
    diffuse = image - highlights
    diffuse_shading = shading * replicate_channels(
        (average_channels(diffuse) + EPSILON) / (average_channels(image) + EPSILON)
    )
    albedo = diffuse / diffuse_shading
    shading = diffuse_shading + highlights / (albedo + EPSILON)
    return Sample(albedo, shading, mask, highlights=highlights)


def _label_batch(
    network: Network, output_directory: Path, pools_albedo: bool, paths: list[Path]
) -> list[str]:
    """Write the labels that do not exist yet, and return a message for each unreadable photo."""
    photos_by_size = defaultdict(list)
    error_messages = []
    for path in paths:
        try:
            # The checksum ties a label to a photo's content, whatever its path.
            directory = output_directory / f"{path.stem[:50]}-{compute_checksum(path)[:12]}"
            if not directory.exists():
                image, mask = _read_photo(path)
                photos_by_size[mask.shape].append((directory, image, mask))
        except (IntrinsicError, OSError) as error:
            error_messages.append(describe_error(error))
    for photos in photos_by_size.values():
        estimates = estimate_averaged(network, [image for _, image, _ in photos])
        for (directory, image, mask), estimate in zip(photos, estimates, strict=True):
            if pools_albedo:
                from .albedo_pooling import pool_albedo

                estimate = estimate._replace(shading=pool_albedo(image, estimate.shading))
            try:
                write_sample(directory, build_sample(image, mask, estimate))
            except OSError:
                if not directory.is_dir():  # otherwise a copy of this photo was labelled first
                    raise
    return error_messages


def _make_batches(paths: list[Path], batch_size: int) -> list[list[Path]]:
    """Group photos whose headers give the same label size."""
    paths_by_size = defaultdict(list)
    for path in paths:
        header = open_header(path) if batch_size > 1 else None
        paths_by_size[header and compute_label_size(header.height, header.width)].append(path)
    return [
        group[start : start + batch_size]
        for group in paths_by_size.values()
        for start in range(0, len(group), batch_size)
    ]


def _record_model(output_directory: Path, model: ModelFiles, pools_albedo: bool) -> None:
    checksum = compute_checksum(model.weights)
    record = read_record(output_directory / METADATA_FILE, required_key="weights_checksum")
    if record is None:
        record = {"format": 1, "model": model.name, "weights_checksum": checksum}
        record["pool_albedo"] = pools_albedo
        OutputManifest(output_directory).write(METADATA_FILE, json.dumps(record) + "\n")
    elif record["weights_checksum"] != checksum:
        raise IntrinsicError(
            f"{output_directory} was labelled with other weights ({record['model']}); "
            "choose another directory"
        )
    elif record.get("pool_albedo", False) != pools_albedo:
        raise IntrinsicError(
            f"{output_directory} was labelled {'without' if pools_albedo else 'with'} "
            "--pool-albedo; choose another directory"
        )


def label_photos(
    photo_directory: Path,
    output_directory: Path,
    model: ModelFiles,
    device: str,
    pools_albedo: bool = False,
) -> tuple[int, list[str]]:
    """Label each image under `photo_directory` that has no label in `output_directory`.

    Returns the number of photos that now have a label, and an error message for each other one.
    """
    output_root = output_directory.resolve()
    paths = [p for p in find_images(photo_directory) if output_root not in p.resolve().parents]
    if not paths:
        raise IntrinsicError(f"{photo_directory} has no photos outside {output_directory}")
    network = Network(model, device, pixels=None, threads=1, exact=True)
    if network.needs:
        raise IntrinsicError(f"{model.name} needs {' and '.join(network.needs)}, which photos lack")
    if pools_albedo:
        from .albedo_pooling import prepare_pooling

        prepare_pooling()
    batches = _make_batches(paths, 1 if device == "cpu" else GPU_BATCH_SIZE)
    error_messages: list[str] = []
    with lock_directory(output_directory):
        _record_model(output_directory, model, pools_albedo)
        pool = ThreadPoolExecutor(count_usable_cpus(), initializer=limit_thread_to_one_cpu)
        try:
            results = pool.map(
                partial(_label_batch, network, output_directory, pools_albedo), batches
            )
            with tqdm(total=len(paths), desc="label", unit="photo") as progress:
                for batch, messages in zip(batches, results, strict=True):
                    error_messages += messages
                    progress.update(len(batch))
        finally:
            pool.shutdown(cancel_futures=True)
    return len(paths) - len(error_messages), error_messages
