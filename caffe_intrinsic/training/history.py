"""history.csv: the training and validation losses of a run."""

import csv
from pathlib import Path
from typing import NamedTuple

HISTORY_FILE = "history.csv"


class LossRecord(NamedTuple):
    iteration: int
    training_loss: float | None  # the mean since the previous record
    validation_loss: float | None


def _parse_loss(text: str) -> float | None:
    return float(text) if text else None


def read_history(path: Path, last_iteration: int) -> list[LossRecord]:
    """Return the records up to `last_iteration`; none if `path` is missing or malformed."""
    try:
        rows = list(csv.reader(path.read_text().splitlines()))[1:]
        records = [
            LossRecord(int(iteration), _parse_loss(training), _parse_loss(validation))
            for iteration, training, validation in rows
        ]
    except (FileNotFoundError, ValueError):  # --overwrite accepts an edited file
        return []
    return [record for record in records if record.iteration <= last_iteration]


def format_history(records: list[LossRecord]) -> str:
    lines = (",".join("" if value is None else str(value) for value in row) for row in records)
    return "\n".join(["iteration,train,validation", *lines, ""])
