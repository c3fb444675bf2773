"""The thumbnails of a report."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from ..datasets.benchmarks.benchmark import BenchmarkImage
from ..images.colour import encode_srgb
from ..images.resize import limit_image_size
from ..images.visualisation import normalise_exposure
from .baselines import Layers

THUMBNAIL_SIDE = 220


class ThumbnailRow(NamedTuple):
    """JPEGs of one layer of one image: the input, the ground truth, and each method's."""

    caption: str
    image: bytes | None
    truth: bytes | None
    methods: dict[str, bytes | None]


def _encode_thumbnail(
    pixels: np.ndarray | None, mask: np.ndarray | None, expose: bool
) -> bytes | None:
    if pixels is None:
        return None
    thumbnail = limit_image_size(
        pixels if mask is None else cv2.copyTo(pixels, mask.view(np.uint8)), THUMBNAIL_SIDE
    )
    levels = encode_srgb(normalise_exposure(thumbnail) if expose else thumbnail)[..., ::-1]
    return cv2.imencode(".jpg", levels, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()


def make_thumbnail_rows(
    sample: BenchmarkImage, by_method: Mapping[str, Layers], layers: Sequence[str]
) -> Iterator[ThumbnailRow]:
    for layer in layers:
        truth, *estimates = (
            _encode_thumbnail(getattr(source, layer, None), sample.mask, expose=layer == "shading")
            for source in (sample, *by_method.values())
        )
        image = _encode_thumbnail(sample.image, None, expose=True) if layer == layers[0] else None
        methods = dict(zip(by_method, estimates, strict=True))
        yield ThumbnailRow(f"{sample.path.stem}, {layer}", image, truth, methods)
