"""Searches more candidates than fit in memory, one shard at a time."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from incommon.algorithms.nearest.measures import Measure
from incommon.algorithms.nearest.search import NeighbourSearch, Ranking, SearchResult
from incommon.algorithms.nearest.top_k import NeighbourRows, TopKHeap, merge_top_k
from incommon.jit.arrays import (
    Int64Array,
)
from incommon.jit.parallel import parallel_map
from incommon.sets import ids, lists
from incommon.sets.batches import BATCH_ROWS, Batches
from incommon.sets.collection import SetCollection
from incommon.sets.dictionary import dictionary_encode_sorted


def search_shards(
    sets: SetCollection, ranking: Ranking, shards: Iterable[SetCollection], measure: Measure
) -> SearchResult:
    """Return the rows of one search among all `shards`, whose owners are disjoint."""

    def search_shard(shard: SetCollection) -> SearchResult:
        search = NeighbourSearch(sets, ranking, shard, measure)
        rows, row_count = NeighbourRows.allocate(int(search.max_row_counts.sum())), 0
        for range_rows in parallel_map(search.search_range, search.split_queries()):
            row_count = rows.write_rows(row_count, range_rows)
        result = SearchResult(rows.slice_rows(0, row_count), shard.owners, shard.sizes)
        return result.drop_unused_ids()

    merged = SearchResult(NeighbourRows.allocate(0), ids.from_strings([]), np.zeros(0, np.int64))
    # With `map`, no variable references a shard while the next one is read.
    for result in map(search_shard, shards):
        merged = _merge_results(merged, result, sets.sizes, ranking.top_k, measure)
        del result
    return merged


def make_sharded_batches(
    sets: SetCollection, ranking: Ranking, shards: Iterable[SetCollection], measure: Measure
) -> Batches:
    result = search_shards(sets, ranking, shards, measure)
    starts = range(0, len(result.rows.queries), BATCH_ROWS)
    batch_rows = (result.rows.slice_rows(start, start + BATCH_ROWS) for start in starts)
    return [partial(result._replace(rows=rows).make_batch, sets, measure) for rows in batch_rows]


def _merge_results(
    a: SearchResult, b: SearchResult, query_sizes: Int64Array, top_k: int, measure: Measure
) -> SearchResult:
    """Ties are broken by id, so both results are first recoded with one sorted dictionary."""
    all_ids = ids.concatenate_ids([a.neighbour_ids, b.neighbour_ids])
    sorted_ids, codes = dictionary_encode_sorted(all_ids)
    sizes = np.empty(sorted_ids.size, np.int64)
    sizes[codes] = np.append(a.neighbour_sizes, b.neighbour_sizes)
    rows_a, rows_b = (
        rows._replace(neighbours=lists.recode_values(rows.neighbours, mapping))
        for rows, mapping in ((a.rows, codes), (b.rows, codes[a.neighbour_ids.size :]))
    )
    out = NeighbourRows.allocate(len(rows_a.queries) + len(rows_b.queries))
    heap = TopKHeap.allocate(measure, sizes, top_k)
    row_count = merge_top_k(rows_a, rows_b, query_sizes, heap, out)
    return SearchResult(out.slice_rows(0, row_count), sorted_ids, sizes).drop_unused_ids()
