"""Data echoing: trains on each crop several times, for a device that outruns the sampler."""

from collections.abc import Generator, Iterator

import torch
from torch import Tensor

Batch = dict[str, Tensor]
BUFFER_STEPS = 128  # a crop can be drawn during about this many steps


def echo_batches(fresh: Iterator[Batch], factor: int, seed: int) -> Generator[Batch, None, None]:
    """Yield `factor` batches for each `fresh` one, drawn from a buffer of recent crops.

    Rows 2k and 2k + 1 are a pair: they stay together, and are mirrored together at random.
    """
    generator = torch.Generator().manual_seed(seed)
    capacity = max(BUFFER_STEPS // factor, 1)
    buffers: Batch = {}
    for index, batch in enumerate(fresh):
        for name, blob in batch.items():
            if name not in buffers:
                buffers[name] = blob.new_empty(capacity, len(blob) // 2, 2, *blob.shape[1:])
            buffers[name][index % capacity] = blob.unflatten(0, (-1, 2))
        pair_count = len(blob) // 2
        filled_pair_count = min(index + 1, capacity) * pair_count
        for _ in range(factor):
            chosen = torch.randperm(filled_pair_count, generator=generator)[:pair_count]
            chosen = chosen.to(blob.device)
            pairs = {name: buffer.flatten(0, 1)[chosen] for name, buffer in buffers.items()}
            for rows in pairs.values():  # `chosen` is in random order, so this half is random
                rows[: pair_count // 2] = rows[: pair_count // 2].flip(-1)
            yield {name: rows.flatten(0, 1) for name, rows in pairs.items()}
