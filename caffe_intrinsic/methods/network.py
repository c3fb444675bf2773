"""A Caffe model as a decomposition method."""

import json
import weakref
from collections.abc import Callable, Mapping, Sequence
from functools import cache

import cv2
import numpy as np

from ..engines.blob_names import HIGHLIGHTS_BLOB, RESULT_BLOBS
from ..engines.runtime import CaffeNet
from ..errors import IntrinsicError
from ..system.memory import raise_trim_threshold
from ..zoo.catalogue import BUNDLED_DIRECTORY, ModelFiles
from .calibration_domain import is_in_calibration_domain
from .method import Estimate, fit_to_pixel_count

GEOMETRY_INPUTS = ("depth", "normals")
MIN_PIXEL_COUNT = 320 * 240  # prototxts often declare a placeholder size
MIN_ALBEDO = 0.01
SIZE_MULTIPLE = 16  # of the inference size


def _stack_blob(rows: Sequence[np.ndarray]) -> np.ndarray:
    """Return H×W or H×W×C `rows` as one N×C×H×W blob."""
    height, width, channel_count = np.atleast_3d(rows[0]).shape
    blob = np.empty((len(rows), channel_count, height, width), np.float32)
    for row, planes in zip(rows, blob, strict=True):
        cv2.split(row, list(planes))
    return blob


class Network:
    """A `Method` that runs the net of `files`.

    Attributes
    ----------
    defers_highlights : bool
        Whether `estimate_lazily` skips the highlights. It is cleared once any are requested.
    """

    def __init__(
        self, files: ModelFiles, device: str, pixels: int | None, threads: int, exact: bool
    ) -> None:
        raise_trim_threshold()
        self._arguments = files, device, pixels, threads, exact
        self.name = files.name
        cache_name = files.name if files.weights.is_relative_to(BUNDLED_DIRECTORY) else None
        self.net = CaffeNet(files.deploy, files.weights, device, threads, cache_name)
        if files.ranges and not exact:
            self.net.ranges = json.loads(files.ranges.read_bytes())
        inputs = self.net.signature.inputs
        shapes = self.net.signature.shapes
        self.needs = tuple(name for name in GEOMETRY_INPUTS if name in inputs)
        image_inputs = [name for name in inputs if name not in GEOMETRY_INPUTS]
        if len(image_inputs) != 1 or len(shape := shapes[image_inputs[0]]) != 4 or shape[1] != 3:
            raise IntrinsicError(
                f"{files.deploy} must take one RGB input, and may take depth and normals"
            )
        self.input = image_inputs[0]
        self.pixels = pixels or max(shape[2] * shape[3], MIN_PIXEL_COUNT)
        results = [name for name in RESULT_BLOBS if name in shapes and name not in inputs]
        if not results:
            raise IntrinsicError(f"{files.deploy} must name its result 'shading' or 'albedo'")
        self.result = results[0]
        self.net.outputs = [name for name in (self.result, HIGHLIGHTS_BLOB) if name in shapes]
        self.has_highlights = HIGHLIGHTS_BLOB in self.net.outputs
        # Only a bundled model reloads quickly, and from files that do not change.
        self.defers_highlights = self.has_highlights and cache_name is not None
        if any(
            max(shapes[name][2:], default=0) > 2 * max(shape[2:]) + 64 for name in self.net.outputs
        ):
            raise IntrinsicError(f"{files.deploy} gives a result far larger than its image")

    def get_inference_size(self, height: int, width: int) -> tuple[int, int]:
        return fit_to_pixel_count(height, width, self.pixels, SIZE_MULTIPLE)

    def estimate(
        self,
        image: np.ndarray,
        mask: np.ndarray | None,
        geometry: Mapping[str, np.ndarray],
        outputs: Sequence[str] = (),
    ) -> Estimate:
        geometry_batch = {name: [layer] for name, layer in geometry.items()}
        return self.estimate_batch([image], geometry_batch, outputs)[0]

    def estimate_lazily(
        self, image: np.ndarray, geometry: Mapping[str, np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray | Callable[[], np.ndarray | None] | None]:
        """Like `estimate`, but the highlights may be a function that runs the net again.

        That function retains the inputs, which must not change, but not this network's sessions.
        """
        if not self.defers_highlights:
            return self.estimate(image, None, geometry)
        reference = weakref.ref(self)
        arguments = self._arguments

        @cache
        def estimate_highlights() -> np.ndarray | None:
            network = reference() or Network(*arguments)
            network.defers_highlights = False
            return network.estimate(image, None, geometry).highlights

        return self.estimate(image, None, geometry, [self.result]).shading, estimate_highlights

    def estimate_batch(
        self,
        images: Sequence[np.ndarray],
        geometry: Mapping[str, Sequence[np.ndarray]] = {},
        outputs: Sequence[str] = (),
    ) -> list[Estimate]:
        """Run one forward pass on H×W×3 `images` of one size. `outputs` defaults to every layer."""
        inputs = {
            name: _stack_blob(rows) for name, rows in {self.input: images, **geometry}.items()
        }
        exact = not self.net.ranges or not all(map(is_in_calibration_domain, images))
        blobs = self.net.forward(inputs, exact, outputs)
        for blob in blobs.values():
            if blob.shape[2:] != images[0].shape[:2] or blob.shape[1] not in (1, 3):
                raise IntrinsicError(
                    f"{self.name} gives {blob.shape} for {inputs[self.input].shape}"
                )
            if not np.isfinite(blob).all():
                raise IntrinsicError(f"{self.name} gives NaN or infinite values for this image")
        estimates = []
        for index, image in enumerate(images):
            layers = {
                name: cv2.merge(list(blob[index]) * (3 // blob.shape[1]))
                for name, blob in blobs.items()
            }
            if self.result == "albedo":
                layers["shading"] = image / layers.pop("albedo").clip(MIN_ALBEDO, 1)
            estimates.append(Estimate(**layers))
        return estimates
