"""Decompose a video into one video for each layer."""

from collections import deque
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ..decomposition.decomposer import Decomposer
from ..decomposition.result import Decomposition
from ..decomposition.video_decomposer import VideoDecomposer
from ..images.colour import decode_if_uint8, decode_to_linear, encode_srgb, premultiply_alpha
from ..images.containers import open_video
from ..images.read import LinearImage, read_mask
from ..images.resize import limit_image_size
from ..images.video import Frame, VideoWriter, read_frames

SHADING_SCALE = (
    4  # the shading video holds shading ÷ this, as its scale must be fixed from the start
)
COMPARISON_SIZE = 640


def _encode_8_bit_layers(
    names: Collection[str], frame: Frame, result: Decomposition
) -> dict[str, np.ndarray]:
    """Return the albedo and the scaled shading as sRGB codes, with no float32 layer."""
    layers = {name: result.to_uint8(name, shading_white=SHADING_SCALE) for name in names}
    if len(layers) == 2 and layers["shading"].max() == 255:  # the excess moves to the albedo
        is_clipped = layers["shading"] == 255
        image = decode_to_linear(frame.pixels[is_clipped][None])
        layers["albedo"][is_clipped] = encode_srgb(image, scale=SHADING_SCALE)[0]
    return layers


def _compute_linear_layers(
    names: Collection[str], frame: Frame, result: Decomposition
) -> dict[str, np.ndarray]:
    # H.264 has no alpha.
    albedo = premultiply_alpha(result.albedo, frame.alpha)
    shading = result.shading
    if shading.max() > SHADING_SCALE:  # the excess moves to the albedo, so the pair multiplies back
        excess = np.maximum(shading / np.maximum(decode_if_uint8(frame.pixels), SHADING_SCALE), 1)
        albedo = albedo * excess
        shading = shading / excess
    layers = {"albedo": albedo, "shading": shading}
    if "highlights" in names:
        layers["highlights"] = premultiply_alpha(result.highlights, frame.alpha)
    if "compare" in names:
        image = premultiply_alpha(decode_if_uint8(frame.pixels), frame.alpha)
        tiles = [limit_image_size(layer, COMPARISON_SIZE) for layer in (image, albedo, shading)]
        row = np.hstack([*tiles[:2], tiles[2] / 2])
        # Most players require even dimensions.
        layers["compare"] = np.pad(row, [(0, len(row) % 2), (0, row.shape[1] % 2), (0, 0)], "edge")
    return layers


def _write_frame(writers: Mapping[str, VideoWriter], frame: Frame, result: Decomposition) -> None:
    is_opaque_8_bit = frame.pixels.dtype == np.uint8 and frame.alpha is None
    if is_opaque_8_bit and writers.keys() <= {"albedo", "shading"}:
        layers = _encode_8_bit_layers(writers, frame, result)
    else:
        layers = _compute_linear_layers(writers, frame, result)
    for name, writer in writers.items():
        writer.write(layers[name], frame.source)


def _decompose_frames(
    frames: Iterator[Frame], decomposer: VideoDecomposer, mask: Path | None
) -> Iterator[tuple[Frame, Decomposition]]:
    first_frame = next(frames)
    mask_pixels = None if mask is None else read_mask(mask, first_frame.pixels.shape)
    pending_frames: deque[Frame] = deque()  # itertools.tee would retain dozens of frames

    def iter_images() -> Iterator[LinearImage]:
        for frame in chain([first_frame], frames):
            pending_frames.append(frame)
            yield LinearImage(frame.pixels, frame.alpha, high_bit_depth=frame.is_high_bit_depth)

    for result in decomposer.map(iter_images(), mask_pixels):
        yield pending_frames.popleft(), result


def decompose_video(
    source: Path,
    targets: Mapping[str, Path],
    decomposer: Decomposer,
    mask: Path | None = None,
    linear: bool = False,
) -> None:
    """Write an MP4 to each of `targets`: "albedo", "shading", "highlights" or "compare"."""
    with open_video(source) as stream, ExitStack() as stack:
        writers = {}
        for name, path in targets.items():
            scale = SHADING_SCALE if name == "shading" else 1
            writers[name] = VideoWriter(path, stream, scale, upright=name == "compare")
            stack.callback(writers[name].close)
        frames = read_frames(stream, linear, keep_codes=True)
        results = _decompose_frames(frames, VideoDecomposer(decomposer), mask)
        # Each frame is written while the next is decomposed.
        pool = stack.enter_context(ThreadPoolExecutor(1))
        pending_write: Future[None] = pool.submit(lambda: None)
        frame_count = stream.frames or None
        for frame, result in tqdm(
            results, source.name, frame_count, leave=False, unit="frame", disable=None
        ):
            pending_write.result()
            pending_write = pool.submit(_write_frame, writers, frame, result)
        pending_write.result()
