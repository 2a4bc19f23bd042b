"""Each owner's `top_k` best matches, from the search of `nearest` in place of a join.

At a low threshold nearly all pairs match, and a join verifies every one. The search raises its
threshold as it finds better matches. It gives the same rows, but cannot count `beyond_top_k`.
"""

from collections.abc import Iterable
from functools import partial

import numpy as np

from incommon.algorithms.cost import Cost
from incommon.algorithms.nearest.cost import estimate_search_cost
from incommon.algorithms.nearest.search import NeighbourSearch, Ranking
from incommon.algorithms.nearest.shards import search_shards
from incommon.algorithms.nearest.top_k import NeighbourRows
from incommon.algorithms.similar.join import make_row_batch
from incommon.algorithms.similar.options import SimilarOptions
from incommon.algorithms.similar.plan import JoinTuning
from incommon.algorithms.similar.verification import Matches
from incommon.jit.arrays import Int64Array, StringArray
from incommon.sets.batches import BATCH_ROWS, Batch, Batches
from incommon.sets.collection import SetCollection


def is_applicable(options: SimilarOptions) -> bool:
    """The search is exact, so it cannot reproduce the rows of an approximate method."""
    return bool(options.top_k) and options.method in ("auto", "exact")


def estimate_cost(owner_count: int, item_counts: Int64Array, options: SimilarOptions) -> Cost:
    lengths, counts = np.unique(item_counts, return_counts=True)
    return estimate_search_cost(owner_count, lengths, counts, _make_ranking(options).top_k)


def estimate_time(cost: Cost, link_count: int, tuning: JoinTuning) -> float:
    search_time = cost.comparisons * tuning.search_comparison_cost
    return link_count * tuning.search_indexing_cost + search_time


def make_batches(
    sets: SetCollection,
    options: SimilarOptions,
    others: SetCollection | None = None,
    shares_ids: bool = True,
) -> Batches:
    search = NeighbourSearch(sets, _make_ranking(options), others, shares_ids=shares_ids)
    ids, sizes = search.candidates.owners, search.candidates.sizes

    def make_batch(bounds: tuple[int, int]) -> Batch:
        return _convert_rows(search.search_range(bounds), sets, ids, sizes)

    return [partial(make_batch, bounds) for bounds in search.split_queries()]


def make_sharded_batches(
    sets: SetCollection, options: SimilarOptions, shards: Iterable[SetCollection]
) -> Batches:
    ranking = _make_ranking(options)
    rows, ids, sizes = search_shards(sets, ranking, shards, ranking.make_measure(0))
    return [
        partial(_convert_rows, rows.slice_rows(start, start + BATCH_ROWS), sets, ids, sizes)
        for start in range(0, len(rows.queries), BATCH_ROWS)
    ]


def _make_ranking(options: SimilarOptions) -> Ranking:
    assert options.top_k
    return Ranking("jaccard", options.top_k, min_jaccard=options.threshold)


def _convert_rows(
    rows: NeighbourRows, sets: SetCollection, ids: StringArray, sizes: Int64Array
) -> Batch:
    """`ids` and `sizes` are those of the neighbours."""
    totals = sets.sizes[rows.queries] + sizes[rows.neighbours] - rows.common_counts
    matches = Matches(rows.queries, rows.neighbours, rows.common_counts, totals.astype(np.int32))
    return make_row_batch(matches, sets.owners, ids)
