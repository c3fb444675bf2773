"""Groups a stream of images into batches for a GPU."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol, runtime_checkable

from ..images.read import LinearImage
from .result import Decomposition

MAX_BATCH_SIZE = 8
MAX_BATCH_PIXELS = 8 * 1920 * 1080


@runtime_checkable
class BatchMethod(Protocol):
    """A method that also does the full-size work."""

    def decompose_batch(self, images: Sequence[LinearImage]) -> list[Decomposition]: ...


def _get_batch_key(image: LinearImage) -> object:
    return image.pixels.shape, image.pixels.dtype, image.alpha is None


def iter_batches(images: Iterable[LinearImage]) -> Iterator[list[LinearImage]]:
    """Yield runs of consecutive `images` with one size and type, all opaque or none.

    If `images` raises an error, the images before it are yielded first.
    """
    batch: list[LinearImage] = []
    try:
        for image in images:
            if batch and _get_batch_key(image) != _get_batch_key(batch[0]):
                yield batch
                batch = []
            batch.append(image)
            height, width = image.pixels.shape[:2]
            if len(batch) >= min(MAX_BATCH_SIZE, MAX_BATCH_PIXELS // (height * width)):
                yield batch
                batch = []
    except Exception:
        if batch:
            yield batch
        raise
    if batch:
        yield batch
