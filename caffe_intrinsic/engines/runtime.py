"""Runs a deploy prototxt and its caffemodel at any size, without Caffe."""

import ctypes
import json
import math
import os
import re
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakSet

import numpy as np

from ..errors import IntrinsicError, prefix_errors
from ..system.cpus import count_usable_cpus
from .graph_cache import hash_files, load_cached
from .nodes import Shape
from .onnx_session import Forward, create_session, get_runtime_version, optimise_model

# A cached model runs without the modules that parse and lower it, which are slow to import.
if TYPE_CHECKING:
    from .graph import Graph
    from .model import Model
    from .quantisation import Range

MAX_CALIBRATED_INPUT = 1.001  # resizing can leave white a little above 1
PREVALIDATED_SIZE_FACTOR = 2  # a bundled model takes this multiple of its declared input size
Shapes = tuple[tuple[str, Shape], ...]
Names = tuple[str, ...]
_live_nets: "WeakSet[CaffeNet]" = WeakSet()


class Signature(NamedTuple):
    """What a net declares."""

    inputs: list[str]
    outputs: list[str]
    shapes: dict[str, list[int]]  # of every blob
    needs_torch: bool


class CaffeNet:
    """A net for inference. It is thread-safe and fork-safe, and a pickle includes its weights.

    Parameters
    ----------
    deploy, weights : Path
        The prototxt and the caffemodel.
    device : str
        "cpu", "cuda" or "cuda:N".
    threads : int
        ONNX Runtime's intra-op thread count; 0 uses every usable CPU.
    cache_name : str, optional
        Keep the signature and the optimised graphs on disk under this name. The files are then
        parsed only when needed, so they must not change while the net is in use.
    """

    def __init__(
        self,
        deploy: Path,
        weights: Path,
        device: str = "cpu",
        threads: int = 0,
        cache_name: str | None = None,
    ) -> None:
        self.deploy = deploy
        self.caffemodel = weights
        self.device = device
        self.threads = threads
        self.cache_name = cache_name
        self._cache_key = b""
        if cache_name:
            self._cache_key = hash_files([deploy, weights])
            entry = load_cached(
                f"{cache_name}.signature",
                self._cache_key,
                lambda: json.dumps(self._read_signature()).encode(),
            )
            self.signature = Signature(*json.loads(entry))
        else:
            self.signature = self._read_signature()
        self.outputs = self.signature.outputs
        # Activation ranges by blob name. On a CPU, the layers between these blobs run in 8 bits
        # for inputs up to MAX_CALIBRATED_INPUT.
        self.ranges: dict[str, Range] = {}
        self._reset_sessions()

    @cached_property
    def model(self) -> "Model":
        from .model import read_model

        return read_model(self.deploy, self.caffemodel)

    def _read_signature(self) -> Signature:
        graph = self.model.graph
        shapes = {name: [*node.shape] for name, node in graph.blobs.items()}
        shapes |= {name: [*node.shape] for name, node in graph.inputs.items()}
        needs_torch = any(layer.type == "DINOv2" for layer in self.model.net.layer)
        return Signature([*graph.inputs], [*graph.outputs], shapes, needs_torch)

    def _reset_sessions(self) -> None:
        self._uses_torch = self.device != "cpu" or self.signature.needs_torch
        if self._uses_torch:
            from .to_torch import parse_device

            self._torch_device = parse_device(self.device)
            self._get_torch_forward = lru_cache(16)(self._build_torch_forward)
            # cuDNN plans each convolution once for each thread, which takes seconds for a net.
            self._torch_thread = ThreadPoolExecutor(1)
        self._sessions: dict[object, Forward] = {}
        self._session_lock = Lock()
        self._check_shapes = lru_cache(1024)(self._raise_for_invalid_shapes)
        _live_nets.add(self)

    def __getstate__(self) -> dict[str, Any]:
        settings = ("deploy", "caffemodel", "device", "threads", "cache_name", "_cache_key")
        names = (*settings, "signature", "outputs", "ranges", "model")
        return {name: getattr(self, name) for name in names}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._reset_sessions()

    def _build_graph(self, shapes: Shapes) -> "Graph":
        from .graph import build_graph

        return build_graph(self.model.net, dict(shapes))

    def _raise_for_invalid_shapes(self, shapes: Shapes) -> None:
        """Name the layer that rejects `shapes`, or the blob that they make too large."""
        self._build_graph(shapes).match_weights(self.model.weights)

    def _get_session(self, shapes: Shapes, quantised: bool, outputs: Names) -> Forward:
        """Return the session for `shapes`. One serves every height and width."""
        declared = self.signature.shapes
        is_known_to_fit = self.cache_name and all(
            math.prod(shape) <= PREVALIDATED_SIZE_FACTOR * math.prod(declared[name])
            for name, shape in shapes
        )
        if not is_known_to_fit:
            self._check_shapes(shapes)
        shapes = tuple(
            (name, (*shape[:2], *declared[name][2:]) if len(declared[name]) == 4 else shape)
            for name, shape in shapes
        )
        # A session's thread count is fixed, and a worker of `map` may use only one CPU.
        key = shapes, quantised, outputs, self.threads or count_usable_cpus()
        if key not in self._sessions:
            self._sessions[key] = self._create_session(shapes, quantised, outputs)
        return self._sessions[key]

    def _convert_to_onnx(
        self,
        shapes: Shapes,
        quantised: bool,
        outputs: Names,
        external_data: dict[str, np.ndarray] | None = None,
    ) -> bytes:
        from .to_onnx import convert_to_onnx

        graph = self._build_graph(shapes)
        arrays = graph.match_weights(self.model.weights)
        ranges = self.ranges if quantised else {}
        return convert_to_onnx(graph, arrays, outputs, external_data, ranges=ranges)

    def _create_session(self, shapes: Shapes, quantised: bool, outputs: Names) -> Forward:
        convert = partial(self._convert_to_onnx, shapes, quantised, outputs)
        if self.cache_name and all(shape[0] == 1 for _, shape in shapes):
            options = shapes, outputs, quantised and self.ranges, get_runtime_version()
            with suppress(OSError):  # the temporary directory is full or unwritable
                optimised = load_cached(
                    f"{self.cache_name}.{'uint8' if quantised else 'float32'}.{len(outputs)}",
                    self._cache_key + repr(options).encode(),
                    lambda: optimise_model(convert()),
                )
                return create_session(optimised, self.threads, is_optimised=True)
        external_data: dict[str, np.ndarray] = {}
        return create_session(convert(external_data), self.threads, external_data)

    def _build_torch_forward(self, shapes: Shapes, outputs: Names) -> Forward:
        from .to_torch import build_inference_function

        graph = self._build_graph(shapes)
        return build_inference_function(
            graph, graph.match_weights(self.model.weights), outputs, self._torch_device
        )

    def forward(
        self, inputs: Mapping[str, np.ndarray], exact: bool = False, outputs: Sequence[str] = ()
    ) -> dict[str, np.ndarray]:
        """Return the blobs `outputs` (default: `self.outputs`) for float32 N×C×H×W `inputs`.

        Only the layers that those blobs depend on are run. `exact` ignores `ranges`.
        """
        names = tuple(outputs or self.outputs)
        if set(inputs) != set(self.signature.inputs):
            raise IntrinsicError(
                f"{self.deploy} takes the inputs {', '.join(self.signature.inputs)}, "
                f"got {', '.join(inputs)}"
            )
        shapes = tuple((name, blob.shape) for name, blob in inputs.items())
        quantised = (
            bool(self.ranges)
            and not exact
            and all(blob.max() <= MAX_CALIBRATED_INPUT for blob in inputs.values())
        )
        with prefix_errors(self.deploy):
            try:
                if self._uses_torch:
                    future = self._torch_thread.submit(
                        lambda: self._get_torch_forward(shapes, names)(inputs)
                    )
                    return dict(zip(names, future.result(), strict=True))
                with self._session_lock:
                    run_session = self._get_session(shapes, quantised, names)
                return dict(zip(names, run_session(inputs), strict=True))
            except Exception as error:  # the runtime's errors share no base class
                if re.search("Failed to allocate|bad_alloc|out of memory", str(error)):
                    raise MemoryError from None
                self._check_shapes(shapes)
                raise


def _reset_nets_after_fork() -> None:
    """Leak the inherited sessions: without their threads, a child cannot run or free them."""
    for net in list(_live_nets):
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(net._sessions))
        net._reset_sessions()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_nets_after_fork)
