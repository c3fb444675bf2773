"""A run's snapshots: a caffemodel and a solver state for each saved iteration."""

import re
from pathlib import Path

from ..formats.caffemodel import read_binary
from ..system.output_manifest import OutputManifest, compute_checksum
from .engine import Engine

WEIGHTS_FILE = "weights.caffemodel"  # a copy of the latest snapshot's weights
KEPT_SNAPSHOT_COUNT = 3


def get_snapshot_names(iteration: int) -> tuple[str, str]:
    """Return the paths of the weights and the solver state, relative to the run directory."""
    return f"snapshots/iter_{iteration}.caffemodel", f"snapshots/iter_{iteration}.solverstate"


class SnapshotStore:
    def __init__(self, run_path: Path, outputs: OutputManifest) -> None:
        self.run_path = run_path
        self.outputs = outputs

    def get_paths(self, iteration: int) -> tuple[Path, Path]:
        weights_name, state_name = get_snapshot_names(iteration)
        return self.run_path / weights_name, self.run_path / state_name

    def list_iterations(self) -> list[int]:
        """Return the iterations that have a solver state, in ascending order."""
        states = self.run_path.glob("snapshots/*.solverstate")
        matches = (re.fullmatch(r"iter_(\d+)", path.stem) for path in states)
        return sorted(int(match[1]) for match in matches if match)

    def has_weights(self, iteration: int, weights: Path) -> bool:
        """Test whether the snapshot of `iteration` has the same bytes as the file `weights`."""
        paths = weights, self.get_paths(iteration)[0]
        return all(map(Path.is_file, paths)) and len(set(map(compute_checksum, paths))) == 1

    def save(self, engine: Engine, iteration: int) -> None:
        # The state is renamed into place last, so every state has its weights.
        with self.outputs.open_files(*get_snapshot_names(iteration)) as (weights, state):
            engine.save(weights.absolute(), state.absolute())
            message = read_binary(state, "SolverState")
            message.learned_net = str(self.get_paths(iteration)[0].absolute())
            state.write_bytes(message.SerializeToString())

    def prune(self, kept_count: int = KEPT_SNAPSHOT_COUNT) -> None:
        """Remove all but the latest `kept_count` snapshots."""
        for iteration in self.list_iterations()[: -kept_count or None]:
            for name in reversed(get_snapshot_names(iteration)):
                self.outputs.remove(name)
