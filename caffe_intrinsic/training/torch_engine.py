"""Trains Caffe's files with PyTorch, in one process or in several under torchrun."""

import os
import warnings
from collections.abc import Generator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

from ..engines.fillers import run_filler
from ..engines.graph import Graph, build_graph
from ..engines.nodes import Node, sort_topologically
from ..engines.to_torch import TorchNet, get_cuda_device, make_parameter
from ..errors import IntrinsicError
from ..formats import caffemodel
from ..formats.schema import new_message
from ..system.memory import retain_freed_memory
from .config import Phase, TrainingConfig
from .data_echoing import echo_batches
from .engine import Start
from .torch_loader import Batch, choose_worker_count, load_batches
from .torch_solver import SolverUpdater, count_lr_steps


def _build_phase_graph(phase: Phase, process_count: int) -> Graph:
    """Build the phase's graph for one process's part of each batch."""
    shapes: dict[str, tuple[int, ...]] = {}
    net = new_message("NetParameter")
    net.CopyFrom(phase.net)
    for data_source in phase.data_sources:
        if data_source.batch % process_count:
            raise IntrinsicError(
                f"{process_count} processes cannot share a batch of {data_source.batch} equally"
            )
        shapes |= {
            top: (data_source.batch // process_count, *data_source.get_row_shape(top))
            for top in data_source.layer.top
        }
    # DummyData that is as long as a batch is part of the batch.
    batch_sizes = {data_source.batch for data_source in phase.data_sources}
    for shape in (shape for layer in net.layer for shape in layer.dummy_data_param.shape):
        if shape.dim and shape.dim[0] in batch_sizes:
            shape.dim[0] //= process_count
    graph = build_graph(net, shapes, phase.state)
    if unfed_inputs := set(graph.inputs) - set(shapes):
        raise IntrinsicError(
            f"nothing feeds the input '{unfed_inputs.pop()}'; use an HDF5Data layer"
        )
    if not graph.losses:
        raise IntrinsicError("the net has no loss layer and no loss_weight")
    for node in sort_topologically(graph.losses):
        if node.op == "fill":
            node.attrs["batched"] = (
                bool(node.shape) and node.shape[0] * process_count in batch_sizes
            )
    return graph


class TorchEngine:
    def __init__(self, config: TrainingConfig, start: Start) -> None:
        retain_freed_memory(retain_all=True)
        self.config = config
        self.iteration = start.iteration
        self.rank = int(os.environ.get("RANK", 0))
        self.process_count = int(os.environ.get("WORLD_SIZE", 1))
        gpu = config.options.gpu
        self.device = torch.device("cpu")
        if gpu is not None:
            self.device = get_cuda_device(gpu + int(os.environ.get("LOCAL_RANK", 0)))
            torch.cuda.set_device(self.device)
        if self.process_count > 1:
            dist.init_process_group("gloo" if gpu is None else "nccl")

        self.graph = _build_phase_graph(config.train, self.process_count)
        rng = np.random.default_rng(config.seed)
        arrays = {
            param: run_filler(param.shape, param.attrs["filler"], rng)
            for param in self.graph.list_parameters()
        }
        if start.weights:
            arrays |= self.graph.match_weights(
                caffemodel.read_weights(start.weights), complete=False
            )
        self.tensors = {
            param: make_parameter(param, array, self.device) for param, array in arrays.items()
        }
        self.updater = SolverUpdater(config.solver, self.tensors)
        if start.state:
            self._restore_solver_state(start.state)

        first_batch, last_batch = (
            k * config.solver.iter_size for k in (start.iteration, config.solver.max_iter)
        )
        echo = config.options.echo
        self.batches = self._load_phase(
            config.train, range(first_batch // echo, last_batch // echo + (echo > 1))
        )
        self.training_batches = self.batches
        if echo > 1:
            self.training_batches = echo_batches(self.batches, echo, config.seed + first_batch)

        self.net = self._build_net(self.graph, self.tensors)
        if config.options.compile:
            if not self.net.is_deterministic:
                raise IntrinsicError("--compile does not support Dropout or DummyData layers")
            self.net.compile_kernels()
        self.distributed_net: Any = self.net
        if self.process_count > 1:
            # Batch statistics stay with each process; the main process's are saved.
            self.distributed_net = DistributedDataParallel(self.net, find_unused_parameters=True)
        elif gpu is not None and config.solver.iter_size == 1 and self.net.is_deterministic:
            self._capture_cuda_graph()
        self.test_net = config.test and self._build_test_net(
            _build_phase_graph(config.test, self.process_count)
        )

    def _build_net(self, graph: Graph, tensors: dict[Node, torch.nn.Parameter]) -> TorchNet:
        return TorchNet(graph.losses, tensors, self.config.options.bfloat16, self.process_count)

    def _build_test_net(self, graph: Graph) -> TorchNet:
        """Build the TEST net, which shares weights by layer name, as in Caffe."""
        rng = np.random.default_rng(self.config.seed)
        tensors = {
            param: make_parameter(
                param, run_filler(param.shape, param.attrs["filler"], rng), self.device
            )
            for param in graph.list_parameters()
        }
        for name, params in graph.params.items():
            trained = self.graph.params.get(name, [])
            tensors |= {
                param: self.tensors[tensor] for param, tensor in zip(params, trained, strict=False)
            }
        return self._build_net(graph, tensors)

    def _load_phase(self, phase: Phase, indices: range) -> Generator[Batch, None, None]:
        worker_count = (
            choose_worker_count(self.device, self.config.options.jobs)
            if phase is self.config.train
            else 0
        )
        return load_batches(
            phase.data_sources, indices, self.rank, self.process_count, self.device, worker_count
        )

    def _capture_cuda_graph(self) -> None:
        """Capture a step as a CUDA graph: launching its kernels one by one is far slower."""
        # Recording runs on a stream of its own, which PyTorch then warns of.
        warnings.filterwarnings("ignore", "The AccumulateGrad node's stream")
        statistics = {
            tensor: tensor.clone() for tensor in self.tensors.values() if not tensor.requires_grad
        }
        example: Any = {
            name: torch.rand(
                data_source.batch, *data_source.get_row_shape(name), device=self.device
            )
            for data_source in self.config.train.data_sources
            for name in data_source.layer.top
        }
        torch.cuda.make_graphed_callables(self.net, (example,), allow_unused_input=True)
        for tensor, initial in statistics.items():
            tensor.copy_(initial)

    def _restore_solver_state(self, path: Path) -> None:
        history = caffemodel.read_binary(path, "SolverState").history
        if len(history) != len(self.updater.history):
            raise IntrinsicError(
                f"{path} was written by another type of solver: "
                f"it has {len(history)} history blobs, expected {len(self.updater.history)}"
            )
        for tensor, blob in zip(self.updater.history, history, strict=True):
            tensor.copy_(
                torch.from_numpy(caffemodel.convert_blob_to_array(blob)).reshape(tensor.shape)
            )

    def step(self) -> float:
        # Seeding each iteration makes a resumed run equal an uninterrupted one.
        self.net.rng = np.random.default_rng([self.config.seed, self.iteration, self.rank])
        torch.manual_seed(int(self.net.rng.integers(2**62)))
        total = 0.0
        iter_size = self.config.solver.iter_size
        for k in range(iter_size):
            defers_sync = self.process_count > 1 and k < iter_size - 1
            with self.distributed_net.no_sync() if defers_sync else nullcontext():
                loss = torch.stack(self.distributed_net(next(self.training_batches))).sum()
                loss.backward()
            total += loss.item()
        self.updater.apply(self.iteration)
        self.iteration += 1
        return total / int(iter_size)

    @torch.no_grad()
    def validate(self) -> float:
        assert self.config.test and self.test_net
        validation_batches = self._load_phase(
            self.config.test, range(self.config.solver.test_iter[0])
        )
        return float(np.mean([float(sum(self.test_net(batch))) for batch in validation_batches]))

    def save(self, weights: Path, state: Path) -> None:
        layers = self.graph.params.items()
        caffemodel.write_weights(
            weights,
            {
                name: [self.tensors[param].numpy(force=True) for param in blobs]
                for name, blobs in layers
            },
        )
        message = new_message(
            "SolverState",
            iter=self.iteration,
            current_step=count_lr_steps(self.config.solver, self.iteration - 1),
            history=[
                caffemodel.convert_array_to_blob(tensor.numpy(force=True))
                for tensor in self.updater.history
            ],
        )
        state.write_bytes(message.SerializeToString())

    def reduce_any(self, flag: bool) -> bool:
        flag_count = torch.tensor(int(flag), device=self.device)
        if self.process_count > 1:
            dist.all_reduce(flag_count)
        return bool(flag_count)

    def close(self) -> None:
        self.batches.close()
        if self.process_count > 1:
            # If DDP held the last reference, its destructor would hold the GIL and deadlock.
            del self.distributed_net
            dist.destroy_process_group()
