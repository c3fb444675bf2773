"""Writes the files of a run directory, without overwriting any that the user made or edited."""

from pathlib import Path

from ..formats import prototxt
from ..system.output_manifest import OutputManifest
from .config import TrainingConfig
from .engine import Engine, Start
from .history import HISTORY_FILE, LossRecord, format_history, read_history
from .main_process import is_main_process, log_message
from .prototxt_copies import TEST_NET_FILE, build_prototxt_copies
from .resume import check_no_model_is_lost, find_resume_point
from .run_metadata import METADATA_FILE, build_metadata, format_metadata, read_metadata
from .snapshots import WEIGHTS_FILE, SnapshotStore, get_snapshot_names

RESULT_FILES = (METADATA_FILE, WEIGHTS_FILE, HISTORY_FILE, "loss.png", "samples.png")
RUN_FILES = (*RESULT_FILES, "caffe.log", "train_val.prototxt", "solver.prototxt", TEST_NET_FILE)


class RunDirectory:
    """The constructor finds `start`, or raises before any of the run's files is changed."""

    def __init__(self, path: Path, config: TrainingConfig, overwrite: bool = False) -> None:
        self.path = path
        self.config = config
        self.is_main_process = is_main_process()
        self.weights = path / WEIGHTS_FILE
        nets = (phase.path for phase in (config.train, config.test) if phase)
        inputs = (config.path, *nets, config.options.weights, config.options.augmentations)
        self.outputs = OutputManifest(path, inputs, overwrite)
        self.snapshots = SnapshotStore(path, self.outputs)
        self.history: list[LossRecord] = []
        self.conflicts: list[str] = []  # a message for each write skipped for a user's edit

        stored = read_metadata(path)
        self._metadata = build_metadata(config)
        if stored and self.is_main_process:
            iterations = self.snapshots.list_iterations()
            snapshot_names = (name for k in iterations for name in get_snapshot_names(k))
            self.outputs.register_existing_files(*RUN_FILES, *snapshot_names)
        resume_point, self._change_message = find_resume_point(
            self.snapshots, stored, self._metadata, overwrite
        )
        self.start = resume_point or Start(weights=config.options.weights)
        self._resumed_metadata = stored if resume_point else None
        if not overwrite:
            check_no_model_is_lost(self.snapshots, stored)

    def _build_outdated_copies(self) -> dict[str, bytes]:
        """Return the prototxt copies, except those that are up to date or are inputs."""
        keeps_deploy = self.start.state and (self.path / "deploy.prototxt").exists()
        return {
            name: text.encode()
            for name, text in build_prototxt_copies(self.config, not keeps_deploy).items()
            if not self.outputs.is_input(name)
            and not ((self.path / name).is_file() and prototxt.read_text(self.path / name) == text)
        }

    def prepare(self) -> None:
        """Raise if an output conflicts with a user's file, and load a resumed run's history."""
        if self.is_main_process:
            self.outputs.check(*RESULT_FILES, *self._build_outdated_copies())
        if self._change_message:
            log_message(self._change_message)
        if self.start.state:
            self.history = read_history(self.path / HISTORY_FILE, self.start.iteration)

    def remove_previous_weights(self) -> None:
        self.snapshots.prune(kept_count=0)
        self.outputs.remove(WEIGHTS_FILE)

    def write_config_files(self) -> None:
        """Write run.json and the prototxt copies."""
        self._metadata["solver"]["max_iter"] = self.config.solver.max_iter
        metadata = format_metadata(
            self._resumed_metadata, self._metadata, self.config, self.start.iteration
        )
        contents = {METADATA_FILE: metadata.encode(), **self._build_outdated_copies()}
        with self.outputs.open_files(*contents) as temporary_paths:
            for temporary_path, content in zip(temporary_paths, contents.values(), strict=True):
                temporary_path.write_bytes(content)

    def can_update(self, name: str) -> bool:
        """Return False, and record the conflict, if the user has edited `name` during training."""
        if conflict := self.outputs.find_conflict(name):
            self.conflicts.append(conflict)
        return not conflict

    def save_checkpoint(self, engine: Engine, iteration: int) -> None:
        if self.can_update(HISTORY_FILE):
            self.outputs.write(HISTORY_FILE, format_history(self.history))
        self.snapshots.save(engine, iteration)
        self.publish_weights(iteration)
        self.snapshots.prune()

    def publish_weights(self, iteration: int) -> None:
        """Copy the weights of the snapshot of `iteration` to WEIGHTS_FILE."""
        if not self.snapshots.has_weights(iteration, self.weights) and self.can_update(
            WEIGHTS_FILE
        ):
            snapshot_weights, _ = self.snapshots.get_paths(iteration)
            self.outputs.write(WEIGHTS_FILE, snapshot_weights.read_bytes())
