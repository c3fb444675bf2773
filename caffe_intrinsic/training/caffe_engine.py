"""Trains in Caffe itself, in a child process, so that an abort does not end this process."""

import json
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain, count
from pathlib import Path
from typing import Any

from ..datasets.shards import Shards
from ..errors import IntrinsicError
from ..formats.caffemodel import read_binary
from ..formats.prototxt import is_active
from ..system.output_manifest import OutputManifest
from .caffe_install import build_caffe_environment, find_caffe_python
from .config import Phase, TrainingConfig
from .engine import Start


def _diagnose_failure(log: str, python: Path) -> str:
    """Return a one-line error message from the `log` of a worker that has exited."""
    if "CPU-only Caffe" in log:
        return (
            "this Caffe is CPU-only: drop --gpu, set CAFFE_PYTHON to a CUDA build of pycaffe, "
            "or use --engine torch"
        )
    if re.search(r"No module named '?caffe", log):
        return f"{python} has no pycaffe; unset CAFFE_PYTHON to have Caffe installed"
    # glog 0.6 and later put the year before the month and day.
    fatal = re.search(r"^F(?:\d{4}|\d{8}) [^\]]*\] (.*)", log, re.MULTILINE)
    reason = fatal[1] if fatal else log.strip().rpartition("\n")[2] or "it was killed"
    layers = re.findall(r"Creating layer (.*)", log)
    was_building_net = (
        fatal and layers and "initialization done" not in log.rpartition("Creating layer")[2]
    )
    location = f" at layer '{layers[-1]}'" if was_building_net else ""
    return f"Caffe stopped{location}: {reason.partition('(known types')[0][:300].strip()}"


@contextmanager
def open_caffe_log(run_path: Path, outputs: OutputManifest) -> Iterator[Path]:
    """Yield a path for Caffe's log. A log that was edited, or truncated by a kill, is kept."""
    names = chain(["caffe.log"], (f"caffe-{suffix}.log" for suffix in count(2)))
    name = next(name for name in names if not outputs.find_conflict(name))
    outputs.remove(name)
    run_path.mkdir(parents=True, exist_ok=True)
    try:
        yield run_path / name
    finally:
        outputs.register_file(name)


class CaffeEngine:
    def __init__(self, config: TrainingConfig, start: Start, log: Path) -> None:
        if config.options.bfloat16 or int(os.environ.get("WORLD_SIZE", 1)) > 1:
            raise IntrinsicError("--bfloat16 and torchrun need --engine torch")
        self.python = find_caffe_python()
        self.log_path = log
        # Caffe's list files split on white space, so shards are linked from a plain path.
        self.temporary_directory = tempfile.TemporaryDirectory(
            dir="/tmp", ignore_cleanup_errors=True
        )
        self.directory = Path(self.temporary_directory.name)
        self.link_count = 0
        job = {
            "directory": self.directory,
            "solver": config.path,
            "max_iter": config.solver.max_iter,
            "gpu": config.options.gpu,
            "train": self._stage_phase(config.train, start.iteration * config.solver.iter_size),
            "test": config.test and self._stage_phase(config.test, 0),
            "weights": start.weights and self._create_symlink(start.weights, start.weights.suffix),
            "state": start.state and self._copy_solver_state(start.state),
        }
        with log.open("wb") as log_file:
            self.worker: Any = subprocess.Popen(
                [self.python, Path(__file__).with_name("caffe_worker.py")],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log_file,
                env=build_caffe_environment(),
                start_new_session=True,  # only the parent handles Ctrl-C, by taking a snapshot
            )
        self._send_request(job)

    def _create_symlink(self, target: Path, suffix: str) -> Path:
        self.link_count += 1
        link = self.directory / f"{self.link_count}{suffix}"
        link.symlink_to(target.absolute())
        return link

    def _stage_phase(self, phase: Phase, batches_done: int) -> dict[str, object]:
        """Write list files that start after `batches_done`: a solver state has no data position."""
        lists = {}
        for data_source in phase.data_sources:
            assert isinstance(data_source.rows, Shards)
            paths = data_source.rows.rotate_to_position(
                batches_done * data_source.batch, self.directory / f"{self.link_count}"
            )
            lines = "".join(f"{self._create_symlink(path, '.h5')}\n" for path in paths)
            list_file = self.directory / f"{self.link_count}.txt"
            list_file.write_text(lines)
            lists[data_source.layer.hdf5_data_param.source] = list_file
        inactive_layers = [
            k for k, layer in enumerate(phase.net.layer) if not is_active(layer, phase.state)
        ]
        return {"net": phase.path, "lists": lists, "inactive_layers": inactive_layers}

    def _copy_solver_state(self, state_file: Path) -> Path:
        """Copy a solver state without `learned_net`, as the weights may have moved."""
        state = read_binary(state_file, "SolverState")
        state.ClearField("learned_net")
        copy = self.directory / "resume.solverstate"
        copy.write_bytes(state.SerializeToString())
        return copy

    def _send_request(self, request: object) -> Any:
        """Send a JSON request to the worker, and return its response."""
        with suppress(BrokenPipeError):
            self.worker.stdin.write(json.dumps(request, default=str).encode() + b"\n")
            self.worker.stdin.flush()
        if response := self.worker.stdout.readline():
            return json.loads(response)
        self.close()
        log = self.log_path.read_text(errors="replace")
        raise IntrinsicError(f"{_diagnose_failure(log, self.python)} (see {self.log_path})")

    def step(self) -> float:
        return float(self._send_request(["step"]))

    def validate(self) -> float:
        return float(self._send_request(["validate"]))

    def save(self, weights: Path, state: Path) -> None:
        self._send_request(["save", weights, state])

    def reduce_any(self, flag: bool) -> bool:
        return flag

    def close(self) -> None:
        with suppress(BrokenPipeError):
            self.worker.stdin.close()
        self.worker.wait()
        self.worker.stdout.close()
        self.temporary_directory.cleanup()
