"""What the training loop needs from Caffe or PyTorch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol


@dataclass(frozen=True)
class Start:
    """The initial state of an engine: fillers (no fields set), `weights`, or a snapshot."""

    iteration: int = 0
    weights: Path | None = None
    state: Path | None = None


class Engine(Protocol):
    def step(self) -> float:
        """Run one solver iteration, and return its loss."""

    def validate(self) -> float:
        """Return the mean loss over the first `test_iter` validation batches."""

    def save(self, weights: Path, state: Path) -> None: ...

    def reduce_any(self, flag: bool) -> bool:
        """Return whether `flag` is true in any process."""

    def close(self) -> None: ...
