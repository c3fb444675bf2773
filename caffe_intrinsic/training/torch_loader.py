"""Batches for the PyTorch engine, made by other processes while a GPU trains."""

import math
import mmap
import os
import signal
from collections.abc import Generator, Iterator
from contextlib import ExitStack
from functools import partial

import cv2
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from ..augment.sampler import PARTITION_COUNT, Sampler
from ..system.cpus import count_usable_cpus
from .data_sources import DataSource

Batch = dict[str, Tensor]
PREFETCH_FACTOR = 2  # batches that each worker makes before they are needed
MIN_BATCHES_TO_PRELOAD = 1000  # preloading overlaps with compilation, but costs a short run more


def _allocate_shared_tensor(*shape: int) -> Tensor:
    """Allocate memory that forked workers share, outside /dev/shm, which containers limit."""
    return torch.frombuffer(mmap.mmap(-1, 4 * math.prod(shape)), dtype=torch.float32).view(shape)


class _BatchRingBuffer(Dataset[int]):
    """A ring buffer in shared memory. Indexing writes this process's part of a batch to a slot.

    Allocating shared memory for each batch would take longer than a training step on a GPU.
    """

    def __init__(
        self, data_sources: list[DataSource], rank: int, process_count: int, slot_count: int
    ) -> None:
        self.data_sources = data_sources
        self.rank = rank
        self.process_count = process_count
        self.slot_count = slot_count
        self.blobs = {
            name: _allocate_shared_tensor(
                slot_count, data_source.batch // process_count, *data_source.get_row_shape(name)
            )
            for data_source in data_sources
            for name in data_source.layer.top
        }

    def __getitem__(self, index: int) -> int:
        slot = index % self.slot_count
        for data_source in self.data_sources:
            row_count = data_source.batch // self.process_count
            for k in range(row_count):
                row = data_source.rows[index * data_source.batch + self.rank * row_count + k]
                for name in data_source.layer.top:
                    self.blobs[name].numpy()[slot, k] = row[name]
        return slot


def _start_worker(
    data_sources: list[DataSource], indices: range, worker_count: int, worker_index: int
) -> None:
    # A scheduler stops every process at once, but the current step needs its batch.
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, signal.SIG_IGN)
    os.nice(5)  # the process that drives the GPU comes first
    for data_source in data_sources:
        if isinstance(data_source.rows, Sampler) and len(indices) > MIN_BATCHES_TO_PRELOAD:
            data_source.rows.preload(indices[worker_index::worker_count])


def choose_worker_count(device: torch.device, max_count: int | None = None) -> int:
    """Return a divisor of PARTITION_COUNT, so that no two workers load the same partition."""
    if device.type == "cpu":  # its cores are all busy with the net
        return 0
    cpu_count = min(count_usable_cpus() // torch.cuda.device_count(), max_count or PARTITION_COUNT)
    return max(
        count
        for count in range(1, PARTITION_COUNT + 1)
        if count <= max(cpu_count, 1) and not PARTITION_COUNT % count
    )


def load_batches(
    data_sources: list[DataSource],
    indices: range,
    rank: int,
    process_count: int,
    device: torch.device,
    worker_count: int,
) -> Generator[Batch, None, None]:
    """Yield this `rank`'s part of the batches `indices`. Each is valid until the next is taken.

    The workers start immediately. Call this before reading any image: libvips, once used, hangs in
    a forked process.
    """
    ring = _BatchRingBuffer(data_sources, rank, process_count, PREFETCH_FACTOR * worker_count + 1)
    loader = DataLoader(
        ring,
        None,
        sampler=indices,
        num_workers=worker_count,
        prefetch_factor=PREFETCH_FACTOR if worker_count else None,
        worker_init_fn=partial(_start_worker, data_sources, indices, worker_count),
        multiprocessing_context="fork" if worker_count else None,
        generator=torch.Generator(),
    )
    # OpenCV's threads must end before the fork: a worker would wait for them for ever.
    thread_count = cv2.getNumThreads()
    cv2.setNumThreads(1 if worker_count else thread_count)
    slots = iter(loader)
    cv2.setNumThreads(thread_count)
    return _copy_to_device(ring, slots, device)


def _copy_to_device(
    ring: _BatchRingBuffer, slots: Iterator[int], device: torch.device
) -> Generator[Batch, None, None]:
    with ExitStack() as stack:
        if device.type == "cuda":  # page-locked memory is copied several times as fast
            runtime = torch.cuda.cudart()
            for blob in ring.blobs.values():
                torch.cuda.check_error(runtime.cudaHostRegister(blob.data_ptr(), blob.nbytes, 0))
                stack.callback(runtime.cudaHostUnregister, blob.data_ptr())
        for slot in slots:
            yield {name: blob[slot].to(device) for name, blob in ring.blobs.items()}
