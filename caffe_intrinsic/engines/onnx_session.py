"""Creates ONNX Runtime sessions."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..system.cpus import count_usable_cpus

Forward = Callable[[Mapping[str, np.ndarray]], Sequence[np.ndarray]]
PROVIDERS = ["CPUExecutionProvider"]


def get_runtime_version() -> str:
    import onnxruntime

    return str(onnxruntime.__version__)


def _get_default_thread_count() -> int:
    """Return 0 only if every CPU is usable: at 0, ONNX Runtime pins a thread to each core."""
    return 0 if (cpus := count_usable_cpus()) == os.cpu_count() else cpus


def make_options(threads: int) -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # in case it was imported before this package
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or _get_default_thread_count()
    options.log_severity_level = 4
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return options


def optimise_model(model: bytes) -> bytes:
    """Return `model` as this version of ONNX Runtime optimises it for this CPU."""
    from tempfile import TemporaryDirectory

    import onnxruntime
    from onnxruntime.capi.onnxruntime_pybind11_state import Fail

    options = make_options(threads=1)
    with TemporaryDirectory() as directory:
        options.optimized_model_filepath = str(Path(directory, "optimised.ort"))
        try:
            onnxruntime.InferenceSession(model, options, PROVIDERS)
        except Fail as error:
            raise OSError(f"cannot save the optimised model: {error}") from None
        return Path(options.optimized_model_filepath).read_bytes()


def open_session(
    model: bytes, options: Any, external_data: Mapping[str, np.ndarray], **arguments: Any
) -> Any:
    """Return an `InferenceSession` of `model`, which refers to `external_data` by name."""
    import onnxruntime

    values = [onnxruntime.OrtValue.ortvalue_from_numpy(array) for array in external_data.values()]
    options.add_external_initializers(list(external_data), values)
    session = onnxruntime.InferenceSession(model, options, PROVIDERS, **arguments)
    session.initializers = values  # the runtime may go on reading their memory
    return session


def create_session(
    model: bytes,
    threads: int,
    external_data: Mapping[str, np.ndarray] = {},
    is_optimised: bool = False,
) -> Forward:
    """Return a function from the inputs of the serialised `model` to its outputs.

    Parameters
    ----------
    threads : int
        0 uses every usable CPU.
    external_data : mapping
        The weights that `model` refers to by name.
    is_optimised : bool
        `model` comes from `optimise_model`.
    """
    import onnxruntime

    options = make_options(threads)
    if is_optimised:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = open_session(model, options, external_data)
    return lambda inputs: session.run(None, inputs)
