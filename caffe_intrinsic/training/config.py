"""A solver with its nets and data sources, resolved and validated before training starts."""

import os
from dataclasses import dataclass
from pathlib import Path

from ..errors import IntrinsicError
from ..formats import prototxt
from ..formats.schema import TEST, TRAIN, Message
from .data_sources import DataSource, open_data_source, resolve_recipe_path
from .options import TrainingOptions


@dataclass
class Phase:
    """The net and data sources of the TRAIN or TEST phase."""

    net: Message
    path: Path | None  # None for a net written inside the solver
    state: Message
    data_sources: list[DataSource]

    def read_text(self) -> str:
        return prototxt.read_text(self.path) if self.path else prototxt.format_message(self.net)


@dataclass
class TrainingConfig:
    path: Path
    solver: Message
    train: Phase
    test: Phase | None
    options: TrainingOptions

    @property
    def seed(self) -> int:
        return max(int(self.solver.random_seed), 0)


def _check_options(options: TrainingOptions) -> None:
    if options.engine != "torch" and (options.compile or options.time_limit):
        raise IntrinsicError("--compile and --time-limit need --engine torch")
    if options.time_limit and int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise IntrinsicError("--time-limit needs a single process, not torchrun")


def load_training_config(path: Path, options: TrainingOptions) -> TrainingConfig:
    # A fork of Caffe may define more fields than our schema, and validates them itself.
    strict = options.engine == "torch"
    _check_options(options)
    solver = prototxt.parse_message(prototxt.read_text(path), "SolverParameter", path, strict)
    solver.max_iter = options.iterations or solver.max_iter
    if solver.max_iter <= 0:
        raise IntrinsicError(f"{path} sets no max_iter; is it a solver?")

    def load_phase(phase_id: int, sources: list[Message | str], states: list[Message]) -> Phase:
        source = next((s for s in sources if (s if isinstance(s, str) else s.ByteSize())), None)
        if source is None:
            raise IntrinsicError(f"{path} names no net")
        net_path = resolve_recipe_path(source, path) if isinstance(source, str) else None
        net = prototxt.read_net(net_path, strict) if net_path else source
        state = prototxt.build_net_state(net, phase_id, *states)
        layers = [
            layer for layer in prototxt.get_active_layers(net, state) if layer.type == "HDF5Data"
        ]
        seed = max(solver.random_seed, 0)
        return Phase(
            net,
            net_path,
            state,
            [open_data_source(layer, phase_id, seed, path, options) for layer in layers],
        )

    shared_sources = [solver.net_param, solver.net]
    train = load_phase(
        TRAIN, [solver.train_net_param, solver.train_net, *shared_sources], [solver.train_state]
    )
    if options.data and not train.data_sources:
        raise IntrinsicError(f"--data is for a net with an HDF5Data layer, and {path}'s has none")
    test = None
    if solver.test_iter and solver.test_iter[0] > 0:
        test = load_phase(
            TEST, [*solver.test_net_param, *solver.test_net, *shared_sources], solver.test_state[:1]
        )
    return TrainingConfig(path, solver, train, test, options)
