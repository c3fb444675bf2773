"""The temporal stability of albedo, on a synthetic clip with known motion."""

import numpy as np

from ..decomposition.decomposer import Decomposer
from ..decomposition.video_decomposer import VideoDecomposer
from ..images.colour import encode_srgb

FRAME_COUNT = 20
NOISE_SIGMA = 2  # in 8-bit levels
EXPOSURE_AMPLITUDE = 0.25


def compute_flicker_ratio(
    decomposer: Decomposer, scene: np.ndarray, size: tuple[int, int], speed: int
) -> float:
    """Return the flicker of `VideoDecomposer` divided by that of per-frame decomposition.

    Flicker is the mean absolute change of motion-compensated albedo between frames. The clip has
    frames of `size` (height, width), and pans across the linear image `scene` by `speed` pixels a
    frame, with noise and varying exposure.
    """
    rng = np.random.default_rng(0)
    height, width = size
    frames = []
    for index in range(FRAME_COUNT):
        exposure = 0.8 + EXPOSURE_AMPLITUDE * np.sin(index / 4)
        view = scene[:height, index * speed : index * speed + width] * exposure
        noisy = encode_srgb(view) + rng.normal(0, NOISE_SIGMA, view.shape)
        frames.append(noisy.round().clip(0, 255).astype(np.uint8))
    video_albedo, per_frame_albedo = (
        np.stack([method(frame).albedo for frame in frames])
        for method in (VideoDecomposer(decomposer), decomposer)
    )
    flicker = [
        np.abs(albedo[1:, :, : width - speed] - albedo[:-1, :, speed:]).mean()
        for albedo in (video_albedo, per_frame_albedo)
    ]
    return float(flicker[0] / flicker[1])
