"""Chooses which pairs of views to match: a bounded number for each view, in any input order."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from heapq import nlargest
from itertools import combinations, pairwise

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from .view_retrieval import compute_signatures, iter_rankings

Pair = tuple[int, int]  # the lower index is first
MAX_EXHAUSTIVE_VIEW_COUNT = 12
# Ranks in the order of similarity. The later ones reach past near-duplicates.
NEIGHBOUR_RANKS = (0, 1, 3, 7)
MAX_BRIDGING_ROUND_COUNT = 8
MAX_FAILED_ROUND_COUNT = 2
BRIDGES_PER_COMPONENT = 6  # in each round


def _make_pair(first: int, second: int) -> Pair:
    return min(first, second), max(first, second)


def _propose_bridges(
    signatures: np.ndarray, labels: np.ndarray, tried: Collection[Pair]
) -> set[Pair]:
    """Return the most similar untried pairs that would join each component to another."""
    proposals = defaultdict(list)
    for index, ranking in enumerate(iter_rankings(signatures, labels, 32)):
        for similarity, other in ranking:
            if (pair := _make_pair(index, other)) not in tried:
                proposals[labels[index]].append((similarity, pair))
                break
    return {
        pair
        for candidates in proposals.values()
        for _, pair in nlargest(BRIDGES_PER_COMPONENT, candidates)
    }


def connect_views(
    view_count: int,
    load_descriptors: Callable[[int], np.ndarray],
    match_pairs: Callable[[list[Pair]], Iterable[Pair]],
) -> None:
    """Call `match_pairs` with batches of new pairs. It returns those that overlap.

    The first batch has each view's most similar views. Later ones try to join the connected
    components: by the input order, which is often the order of capture, and then by similarity.
    """
    indices = range(view_count)
    if view_count <= MAX_EXHAUSTIVE_VIEW_COUNT:
        match_pairs(list(combinations(indices, 2)))
        return
    components = DisjointSet(indices)
    tried: set[Pair] = set()

    def try_pairs(pairs: set[Pair]) -> bool:
        new_pairs = sorted(pairs - tried)
        tried.update(new_pairs)
        return sum(components.merge(*pair) for pair in match_pairs(new_pairs)) > 0

    signatures = compute_signatures(load_descriptors, view_count)
    rankings = iter_rankings(signatures, np.array(indices), max(NEIGHBOUR_RANKS) + 1)
    try_pairs(
        {
            _make_pair(index, ranking[rank][1])
            for index, ranking in enumerate(rankings)
            for rank in NEIGHBOUR_RANKS
        }
    )
    try_pairs({pair for pair in pairwise(indices) if not components.connected(*pair)})
    failed_round_count = 0
    for _ in range(MAX_BRIDGING_ROUND_COUNT):
        if components.n_subsets == 1 or failed_round_count == MAX_FAILED_ROUND_COUNT:
            break
        labels = np.array([components[index] for index in indices])
        failed_round_count += not try_pairs(_propose_bridges(signatures, labels, tried))
