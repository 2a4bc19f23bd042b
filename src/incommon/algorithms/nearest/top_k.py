"""Selecting the K nearest neighbours of one query at a time."""

from typing import NamedTuple

import numpy as np

from incommon.algorithms.nearest.measures import Measure, compare_exactly, compute_rank_score
from incommon.jit.arrays import Float64Array, Int32Array, Int64Array
from incommon.jit.bits import i64, u32, u64
from incommon.jit.kernel import inline_kernel, kernel
from incommon.sets.heap import Entry, get_entry, has_higher_score, pop_worst, push_entry, set_entry

QUERY_SIZE, QUERY_CODE, HEAP_SIZE = range(3)  # indices into `TopKHeap.state`
COUNT_MASK = 2**32 - 1


class TopKHeap(NamedTuple):
    """A heap of `sets.heap`. An entry is a rank score and the tag `code << 32 | common_count`.

    `sizes` has the set size of each candidate, by code. QUERY_CODE is -1 if the query is none.
    """

    measure: Measure
    sizes: Int64Array
    scores: Float64Array
    tags: Int64Array
    state: Int64Array

    @classmethod
    def allocate(cls, measure: Measure, sizes: Int64Array, top_k: int) -> TopKHeap:
        state = np.zeros(16, np.int64)  # padded, to avoid false sharing between threads
        return cls(measure, sizes, np.zeros(top_k + 1), np.zeros(top_k + 1, np.int64), state)


class NeighbourRows(NamedTuple):
    """Parallel columns, sorted by query and then best neighbour first."""

    queries: Int32Array
    neighbours: Int32Array
    rank_scores: Float64Array
    common_counts: Int32Array

    @classmethod
    def allocate(cls, row_count: int) -> NeighbourRows:
        queries, neighbours, common_counts = (np.empty(row_count, np.int32) for _ in range(3))
        return cls(queries, neighbours, np.empty(row_count), common_counts)

    def slice_rows(self, first: int, end: int) -> NeighbourRows:
        return NeighbourRows._make(column[first:end] for column in self)

    def write_rows(self, first: int, rows: NeighbourRows) -> int:
        """Copy `rows` to the index `first`, and return their end."""
        end = first + len(rows.queries)
        out = self.slice_rows(first, end)
        out.queries[:], out.neighbours[:], out.rank_scores[:], out.common_counts[:] = rows
        return end


@kernel
def merge_top_k(
    left: NeighbourRows,
    right: NeighbourRows,
    query_sizes: Int64Array,
    heap: TopKHeap,
    out: NeighbourRows,
) -> int:
    """Write each query's best rows of `left` and `right` to `out`. Return the row count."""
    left_index = right_index = row_count = 0
    for query, size in enumerate(query_sizes):
        reset_heap(heap, size, -1)
        left_index = _push_rows(heap, query, left, left_index)
        right_index = _push_rows(heap, query, right, right_index)
        row_count = drain_heap(heap, query, out, row_count)
    return row_count


@inline_kernel
def reset_heap(heap: TopKHeap, query_size: int, query_code: int) -> None:
    state = heap.state
    state[QUERY_SIZE], state[QUERY_CODE], state[HEAP_SIZE] = query_size, query_code, 0
    set_entry(heap, 0, (0.0, -1))


@inline_kernel
def push_candidate(heap: TopKHeap, code: int, size: int, common_count: int) -> bool:
    """Return whether the candidate ranks among the best so far. Keep it, unless it is the query."""
    score = compute_rank_score(heap.measure, heap.state[QUERY_SIZE], size, common_count)
    entry = score, code << 32 | common_count
    if score == 0 or not _is_better(heap, entry, get_entry(heap, 0)):
        return False
    if code != heap.state[QUERY_CODE]:
        heap.state[HEAP_SIZE] = push_entry(heap, heap.state[HEAP_SIZE], entry, _is_better)
    return True


@inline_kernel
def drain_heap(heap: TopKHeap, query: int, out: NeighbourRows, first: int) -> int:
    """Move the entries to `out` from row `first` on, best first, and return their end."""
    for size in range(heap.state[HEAP_SIZE], 0, -1):
        row, (score, tag) = u64(first + size - 1), pop_worst(heap, size, _is_better)
        out.queries[row], out.neighbours[row] = query, tag >> 32
        out.rank_scores[row], out.common_counts[row] = score, tag & COUNT_MASK
    return first + int(heap.state[HEAP_SIZE])


@inline_kernel
def _push_rows(heap: TopKHeap, query: int, rows: NeighbourRows, index: int) -> int:
    while index < len(rows.queries) and rows.queries[index] == query:
        code = i64(rows.neighbours[index])
        push_candidate(heap, code, heap.sizes[code], i64(rows.common_counts[index]))
        index += 1
    return index


@inline_kernel
def _is_better(heap: TopKHeap, entry: Entry, other: Entry) -> bool:
    """Equal floats may stand for different fractions, so compare those exactly."""
    if (entry[0] == other[0]) & ((entry[1] ^ other[1]) & COUNT_MASK != 0):
        counts = heap.sizes[u32(entry[1] >> 32)], entry[1] & COUNT_MASK
        other_counts = heap.sizes[u32(other[1] >> 32)], other[1] & COUNT_MASK
        difference = compare_exactly(heap.measure, heap.state[QUERY_SIZE], counts, other_counts)
        if difference != 0:
            return difference > 0
    return has_higher_score(heap, entry, other)
