"""The training loop that both engines share."""

import math
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from statistics import fmean

from tqdm import tqdm

from ..datasets.shards import Shards
from ..errors import IntrinsicError
from ..formats.caffemodel import read_weights
from ..system.output_manifest import lock_directory
from .config import TrainingConfig, load_training_config
from .engine import Engine
from .history import LossRecord
from .main_process import is_main_process, log_message
from .options import TrainingOptions
from .report import draw_samples, plot_losses
from .run_directory import RunDirectory

MAX_SNAPSHOT_INTERVAL_SECONDS = 600  # regardless of the solver's `snapshot`
RATE_WINDOW_ITERATIONS = 2000  # over which --time-limit measures the speed
MAX_LOSS_RATIO = 1e6  # relative to the first loss; above it, training has diverged


def _check_weights(config: TrainingConfig, weights: Path) -> None:
    """Report layers of `weights` that the net lacks, which Caffe would only log."""
    names = set(read_weights(weights))
    layers = {layer.name for layer in config.train.net.layer}
    if layers and not names & layers:
        raise IntrinsicError(f"no layer in {weights} has the name of one in this net")
    if unused := sorted(names - layers):
        print(f"Not in this net, so not loaded: {', '.join(unused)}", file=sys.stderr)


@contextmanager
def open_engine(run: RunDirectory) -> Iterator[Engine]:
    if run.config.options.engine == "torch":
        from .torch_engine import TorchEngine

        with closing(TorchEngine(run.config, run.start)) as torch:
            yield torch
    else:
        from .caffe_engine import CaffeEngine, open_caffe_log

        with (
            open_caffe_log(run.path, run.outputs) as log,
            closing(CaffeEngine(run.config, run.start, log)) as caffe,
        ):
            yield caffe


@contextmanager
def _catch_stop_signals() -> Iterator[threading.Event]:
    """Turn SIGINT and SIGTERM into a flag, so that the current step can finish."""
    stop = threading.Event()
    signals = (
        (signal.SIGINT, signal.SIGTERM)
        if threading.current_thread() is threading.main_thread()
        else ()
    )
    previous = {
        signal_number: signal.signal(signal_number, lambda *_: stop.set())
        for signal_number in signals
    }
    try:
        yield stop
    finally:
        for signal_number, handler in previous.items():
            signal.signal(signal_number, handler)


def _fit_max_iter(run: RunDirectory, deadline: float) -> Iterator[int]:
    """Yield the iterations, and keep the solver's `max_iter` at what can be done by `deadline`."""
    solver = run.config.solver
    start_iteration = run.start.iteration
    requested_max_iter = solver.max_iter
    timestamps: deque[float] = deque(maxlen=RATE_WINDOW_ITERATIONS)
    for iteration in range(start_iteration + 1, requested_max_iter + 1):
        timestamps.append(now := time.monotonic())
        if deadline < math.inf and len(timestamps) > 1:
            rate = (len(timestamps) - 1) / (now - timestamps[0])
            remaining_count = max(int(rate * (deadline - now)), 0)
            # One slow step, such as the first, must not end the run early.
            remaining_count = max(remaining_count, now < deadline)
            solver.max_iter = min(iteration + remaining_count, requested_max_iter)
        yield iteration
        if iteration == solver.max_iter:
            return


def _run_iterations(
    engine: Engine, run: RunDirectory, stop: threading.Event, progress: tqdm, deadline: float
) -> None:
    solver = run.config.solver
    recent_losses = []
    saved_at = time.monotonic()
    first_loss = next(
        (record.training_loss for record in run.history if record.training_loss), None
    )
    postfix = {}
    if run.config.test and not run.start.iteration and solver.test_initialization:
        run.history.append(LossRecord(0, None, engine.validate()))
    for iteration in _fit_max_iter(run, deadline):
        progress.total = solver.max_iter
        loss = engine.step()
        first_loss = first_loss or loss
        if not math.isfinite(loss) or abs(loss) > MAX_LOSS_RATIO * abs(first_loss):
            raise IntrinsicError(
                f"the loss diverged at iteration {iteration} ({loss:.3g}): "
                "lower base_lr or set clip_gradients"
            )
        recent_losses.append(loss)
        is_snapshot_overdue = time.monotonic() - saved_at > MAX_SNAPSHOT_INTERVAL_SECONDS
        must_save = engine.reduce_any(stop.is_set() or is_snapshot_overdue)
        is_last = iteration == solver.max_iter
        is_test_due, is_snapshot_due, is_display_due = (
            is_last or (interval > 0 and iteration % interval == 0)
            for interval in (solver.test_interval, solver.snapshot, solver.display or 20)
        )
        if is_test_due or is_snapshot_due or is_display_due or must_save:
            validation = engine.validate() if is_test_due and run.config.test else None
            run.history.append(LossRecord(iteration, fmean(recent_losses), validation))
            postfix["loss"] = fmean(recent_losses)
            postfix.update({} if validation is None else {"validation": validation})
            progress.set_postfix(postfix, refresh=False)
            recent_losses.clear()
        progress.update()
        if is_snapshot_due or must_save:
            saved_at = time.monotonic()
            if run.is_main_process:
                run.save_checkpoint(engine, iteration)
                plot_losses(run)
                draw_samples(run)
        if must_save and not is_last and engine.reduce_any(stop.is_set()):
            raise KeyboardInterrupt(f"saved iteration {iteration}; the same command resumes")


def _warn_ignored_options(run: RunDirectory) -> None:
    if all(isinstance(data_source.rows, Shards) for data_source in run.config.train.data_sources):
        for name in ("crop", "materials", "skies", "augmentations", "photos"):
            if getattr(run.config.options, name):
                log_message(f"--{name} does nothing here: it is for crops from a renders directory")


def _train_to_max_iter(run: RunDirectory, deadline: float) -> None:
    config = run.config
    if config.options.weights and not run.start.state:
        _check_weights(config, config.options.weights)
    _warn_ignored_options(run)
    run.prepare()
    with open_engine(run) as engine, _catch_stop_signals() as stop:
        if run.is_main_process:
            if not run.start.state:
                run.remove_previous_weights()
            run.write_config_files()
        with tqdm(
            total=config.solver.max_iter,
            initial=run.start.iteration,
            desc="train",
            disable=not run.is_main_process,
            mininterval=0.2 if sys.stderr.isatty() else 10,
        ) as progress:
            _run_iterations(engine, run, stop, progress, deadline)
        if config.options.time_limit:
            run.write_config_files()  # with the final max_iter


def train(
    solver: Path, output_directory: Path, options: TrainingOptions, overwrite: bool = False
) -> RunDirectory:
    """Train, or resume the run in `output_directory`, which becomes a model directory."""
    deadline = time.monotonic() + (options.time_limit or math.inf)
    config = load_training_config(solver, options)
    with lock_directory(output_directory) if is_main_process() else nullcontext():
        run = RunDirectory(output_directory, config, overwrite)
        if run.start.iteration < config.solver.max_iter:
            _train_to_max_iter(run, deadline)
        elif run.is_main_process:
            run.publish_weights(run.start.iteration)
            log_message(f"{output_directory} is already at iteration {run.start.iteration}")
    if run.conflicts:
        raise IntrinsicError(f"training is done, but {run.conflicts[0]}")
    return run
