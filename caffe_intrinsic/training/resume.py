"""Decides whether a run resumes, restarts, or is rejected. Nothing here writes a file."""

from ..errors import IntrinsicError
from .engine import Start
from .run_metadata import RunMetadata, list_input_changes, list_solver_changes
from .snapshots import WEIGHTS_FILE, SnapshotStore


def find_resume_point(
    snapshots: SnapshotStore, stored: RunMetadata | None, current: RunMetadata, overwrite: bool
) -> tuple[Start | None, str]:
    """Return the snapshot to resume from (None to restart), and a message about any changes.

    `stored` is the directory's run.json, and `current` describes the requested run. An unfinished
    run accepts a changed solver, as in Caffe. Other changes are an error without `overwrite`.
    """
    iterations = snapshots.list_iterations()
    if not stored or not iterations:
        return None, ""
    iteration = iterations[-1]
    start = Start(iteration, *snapshots.get_paths(iteration))
    input_changes = list_input_changes(stored, current)
    changes = ", ".join(input_changes + list_solver_changes(stored, current))
    if not changes:
        return start, ""
    if overwrite:
        return None, f"Restarting, with {changes}"
    is_finished = iteration >= min(stored["solver"]["max_iter"], current["solver"]["max_iter"])
    if input_changes or is_finished:
        raise IntrinsicError(
            f"this differs from the run in {snapshots.run_path}, with {changes}; choose another "
            f"directory (--weights {snapshots.run_path / WEIGHTS_FILE} fine-tunes that run), "
            "or add --overwrite to restart"
        )
    return start, f"Resuming from iteration {iteration}, with {changes}"


def check_no_model_is_lost(snapshots: SnapshotStore, stored: RunMetadata | None) -> None:
    """Reject a directory whose model would be replaced with no copy in a snapshot."""
    path = snapshots.run_path
    iterations = snapshots.list_iterations()
    has_model = iterations or any(path.glob("*.prototxt")) or any(path.glob("*.caffemodel"))
    if has_model and not stored:
        raise IntrinsicError(f"{path} holds a model that is not a run; choose another directory")
    weights = path / WEIGHTS_FILE
    if weights.exists() and not any(snapshots.has_weights(k, weights) for k in iterations[::-1]):
        raise IntrinsicError(
            f"{weights} is in no snapshot, so training here would lose it; "
            "move it, choose another directory, or add --overwrite"
        )
