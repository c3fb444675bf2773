"""Ranks the views of a set by visual similarity, with VLAD vectors of their descriptors."""

from collections.abc import Callable, Iterator

import numpy as np

WORD_COUNT = 64
DIMENSION_COUNT = 32  # of a descriptor, after PCA
TRAINING_VIEW_COUNT = 48
TRAINING_STRIDE = 3  # over the descriptors of a training view
KMEANS_ITERATION_COUNT = 6
BLOCK_ROW_COUNT = 128


def _unpack_descriptors(descriptors: np.ndarray) -> np.ndarray:
    return np.unpackbits(descriptors, axis=1).astype(np.float32)


def _assign_words(vectors: np.ndarray, words: np.ndarray) -> np.ndarray:
    """Return the one-hot (word count, vector count) assignment to the nearest word."""
    nearest = (vectors @ words.T - np.square(words).sum(1) / 2).argmax(1)
    return (np.arange(len(words))[:, None] == nearest).astype(np.float32)


def _normalise_vectors(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-9)


def compute_signatures(load_descriptors: Callable[[int], np.ndarray], count: int) -> np.ndarray:
    """Return a unit vector for each of `count` views. The vocabulary is learnt from the set."""
    rng = np.random.default_rng(0)
    training_indices = rng.permutation(count)[:TRAINING_VIEW_COUNT].tolist()
    sample = np.concatenate(
        [load_descriptors(index)[::TRAINING_STRIDE] for index in training_indices]
    )
    vectors = _unpack_descriptors(sample)
    centred = vectors - vectors.mean(0)
    basis = np.linalg.eigh(centred.T @ centred)[1][:, -DIMENSION_COUNT:]
    vectors = vectors @ basis
    words = vectors[rng.integers(len(vectors), size=WORD_COUNT)]
    for _ in range(KMEANS_ITERATION_COUNT):
        assignment = _assign_words(vectors, words)
        words = assignment @ vectors / assignment.sum(1, keepdims=True).clip(1)

    signatures = np.empty((count, words.size), np.float32)
    for index in range(count):
        vectors = _unpack_descriptors(load_descriptors(index)) @ basis
        assignment = _assign_words(vectors, words)
        residuals = assignment @ vectors - assignment.sum(1, keepdims=True) * words
        signatures[index] = _normalise_vectors(_normalise_vectors(residuals).ravel())
    return signatures


def iter_rankings(
    signatures: np.ndarray, groups: np.ndarray, length: int
) -> Iterator[list[tuple[float, int]]]:
    """For each view, yield the similarity and index of the `length` nearest in other `groups`."""
    length = min(length, len(signatures))
    for start in range(0, len(signatures), BLOCK_ROW_COUNT):
        rows = slice(start, start + BLOCK_ROW_COUNT)
        similarities = signatures[rows] @ signatures.T
        similarities[groups[rows, None] == groups] = -np.inf
        for row in similarities:
            nearest = np.argpartition(-row, length - 1)[:length]
            nearest = nearest[np.isfinite(row[nearest])]
            yield sorted(zip(row[nearest].tolist(), nearest.tolist(), strict=True), reverse=True)
