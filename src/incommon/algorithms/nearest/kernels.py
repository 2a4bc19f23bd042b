"""Exact top-k search in an inverted index. Each query uses the cheaper of two counting methods.

ScanCount reads the posting lists of the query's items, and visits only the candidates that share
an item. Bit-sliced counting covers all candidates at once, and reads popular items as bitmaps.

A candidate's `position` is such that, for equal common counts, the lower position ranks higher.
So once a candidate is rejected, so is every later one whose common count is no greater.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from incommon.algorithms.nearest.bit_sliced_counters import (
    BITMAP_GROUP_SIZE,
    TILE_BITS,
    add_bitmaps,
    clear_planes,
    compute_depth,
    increment_counter,
    select_at_least,
    select_maxima,
)
from incommon.algorithms.nearest.top_k import (
    QUERY_SIZE,
    NeighbourRows,
    TopKHeap,
    drain_heap,
    push_candidate,
    reset_heap,
)
from incommon.jit.arrays import BoolMask, Int32Array, Int64Array, ListArray, UInt64Array
from incommon.jit.bits import (
    VECTOR_WORDS,
    count_trailing_zeros,
    find_nonzero_words,
    i64,
    prefetch,
    store_vector,
    u32,
    u64,
)
from incommon.jit.kernel import inline_kernel, kernel
from incommon.sets.lists import get_list

MAX_SCAN_ITEMS = 2**16 - 1  # ScanCount has 16-bit counters.


class InvertedIndex(NamedTuple):
    """The candidate sets.

    candidates      int32[candidates, 2]: the owner code and the set size at each position
    posting_lists   for each item, the positions of its owners, ascending
    bitmaps         the popular items' posting lists as bitmaps, concatenated. The first is empty
    bitmap_indices  for each item, the index of its bitmap, or 0
    bitmap_words    the length of a bitmap, a multiple of VECTOR_WORDS
    """

    candidates: Int32Array
    posting_lists: ListArray
    bitmaps: UInt64Array
    bitmap_indices: Int32Array
    bitmap_words: int


class Queries(NamedTuple):
    """For each query: its items, its owner code among the candidates or -1, and its method."""

    item_codes: ListArray
    own_codes: Int32Array
    is_bit_sliced: BoolMask


class SearchWorkspace(NamedTuple):
    """One thread's buffers. The first four are ScanCount's.

    counts          for each position, the common count. All zero between queries
    visited         the visited positions, with capacity for every posting of a query
    revisited       the positions that were visited at least twice
    cutoffs         for each common count, the lowest position that was rejected
    planes          the bit-sliced counters of one tile
    bitmap_offsets  the current offset in each of the query's bitmaps, padded to whole groups
    posting_ranges  int64[items, 2]: the unread postings of each item without a bitmap
    mask            the words of one vector
    """

    counts: NDArray[np.uint16]
    visited: Int32Array
    revisited: Int32Array
    cutoffs: Int32Array
    planes: UInt64Array
    bitmap_offsets: Int64Array
    posting_ranges: Int64Array
    mask: UInt64Array


@kernel
def fill_bitmaps(index: InvertedIndex, items: Int32Array) -> None:
    for item in items:
        bitmap = index.bitmaps[index.bitmap_indices[item] * index.bitmap_words :]
        for position in get_list(index.posting_lists, item):
            bitmap[u32(position >> 6)] |= u64(1) << u64(position & 63)


@kernel
def search_neighbours(
    queries: Queries,
    query_range: tuple[int, int],
    index: InvertedIndex,
    heap: TopKHeap,
    workspace: SearchWorkspace,
    out: NeighbourRows,
) -> int:
    """Write the rows of `query_range` to `out`, by query and then by rank. Return their count."""
    row_count = 0
    for query in range(query_range[0], query_range[1]):
        items = get_list(queries.item_codes, query)
        reset_heap(heap, len(items), queries.own_codes[query])
        if queries.is_bit_sliced[query]:
            _count_bit_sliced(items, index, heap, workspace)
        else:
            _prefetch_postings(queries.item_codes, query, index.posting_lists)
            _scan_count(items, index, heap, workspace)
        row_count = drain_heap(heap, query, out, row_count)
    return row_count


@inline_kernel
def _prefetch_postings(item_codes: ListArray, query: int, postings: ListArray) -> None:
    """Prefetch offsets two queries ahead and postings one ahead: short scans are latency-bound."""
    if query + 3 < len(item_codes.offsets):
        for item in get_list(item_codes, query + 2):
            prefetch(postings.offsets, item)
        for item in get_list(item_codes, query + 1):
            prefetch(postings.values, postings.offsets[u32(item)])
            prefetch(postings.values, postings.offsets[u32(item) + u32(1)] - 1)


@inline_kernel
def _scan_count(
    items: Int32Array, index: InvertedIndex, heap: TopKHeap, workspace: SearchWorkspace
) -> None:
    posting_count = visited_count = revisited_count = 0
    for item in items:
        for position in get_list(index.posting_lists, item):
            prefetch(workspace.counts, u32(position))
            workspace.visited[u64(posting_count)] = position
            posting_count += 1
    for position in workspace.visited[:posting_count]:
        count = workspace.counts[u32(position)]
        workspace.counts[u32(position)] = count + 1
        workspace.visited[u64(visited_count)] = workspace.revisited[u64(revisited_count)] = position
        visited_count += count == 0
        revisited_count += count == 1
    for position in workspace.revisited[:revisited_count]:
        prefetch(index.candidates, 2 * position)
    for count in range(len(items) + 1):
        workspace.cutoffs[count] = 0 if count < heap.measure.min_common else len(index.candidates)
    # Higher common counts go first, so that fewer candidates enter the heap only to be evicted.
    _push_counted(workspace.revisited[:revisited_count], index, heap, workspace)
    _push_counted(workspace.visited[:visited_count], index, heap, workspace)


@inline_kernel
def _push_counted(
    positions: Int32Array, index: InvertedIndex, heap: TopKHeap, workspace: SearchWorkspace
) -> None:
    for position in positions:
        count = workspace.counts[u32(position)]
        workspace.counts[u32(position)] = 0
        if position < workspace.cutoffs[count] and not _push_position(index, position, count, heap):
            workspace.cutoffs[count] = position


@inline_kernel
def _count_bit_sliced(
    items: Int32Array, index: InvertedIndex, heap: TopKHeap, workspace: SearchWorkspace
) -> None:
    planes, bitmap_offsets = workspace.planes, workspace.bitmap_offsets
    bitmap_count, range_count = _classify_items(items, index, workspace)
    depth, min_count = compute_depth(len(items)), heap.measure.min_common
    for start in range(0, len(index.candidates), TILE_BITS):
        if min_count > len(items):
            return
        word_count = min(TILE_BITS // 64, index.bitmap_words - start // 64)
        clear_planes(planes, depth, word_count)
        for i in range(range_count):
            _add_postings(planes, index.posting_lists.values, workspace.posting_ranges[i], start)
        for i in range(0, bitmap_count, BITMAP_GROUP_SIZE):
            add_bitmaps(planes, depth, index.bitmaps, bitmap_offsets[i:], word_count)
        for i in range(bitmap_count):
            bitmap_offsets[i] += word_count
        min_count = _push_tile(index, start, word_count, depth, min_count, heap, workspace)


@inline_kernel
def _classify_items(
    items: Int32Array, index: InvertedIndex, workspace: SearchWorkspace
) -> tuple[int, int]:
    """Fill `bitmap_offsets` and `posting_ranges`, and return the length of each."""
    bitmap_count = range_count = 0
    for item in items:
        bitmap_index = index.bitmap_indices[u32(item)]
        workspace.bitmap_offsets[bitmap_count] = bitmap_index * index.bitmap_words
        workspace.posting_ranges[range_count, 0] = index.posting_lists.offsets[u32(item)]
        workspace.posting_ranges[range_count, 1] = index.posting_lists.offsets[u32(item) + u32(1)]
        bitmap_count += bitmap_index != 0
        range_count += bitmap_index == 0
    for padding in range(BITMAP_GROUP_SIZE):
        workspace.bitmap_offsets[bitmap_count + padding] = 0
    return bitmap_count, range_count


@inline_kernel
def _add_postings(
    planes: UInt64Array, postings: Int32Array, posting_range: Int64Array, start: int
) -> None:
    """Count the postings in the tile at position `start`, and advance `posting_range` past them."""
    cursor, end = posting_range[0], posting_range[1]
    while cursor < end and postings[u64(cursor)] < start + TILE_BITS:
        increment_counter(planes, postings[u64(cursor)] - start)
        cursor += 1
    posting_range[0] = cursor


@inline_kernel
def _push_tile(
    index: InvertedIndex,
    start: int,
    word_count: int,
    depth: int,
    min_count: int,
    heap: TopKHeap,
    workspace: SearchWorkspace,
) -> int:
    """Push the tile's candidates that reach `min_count`. Return `min_count` for later tiles."""
    for word in range(0, word_count, VECTOR_WORDS):
        if min_count > heap.state[QUERY_SIZE]:
            break
        remaining = select_at_least(workspace.planes, depth, word, min_count)
        while find_nonzero_words(remaining):
            maxima, count = select_maxima(workspace.planes, depth, word, remaining)
            remaining = remaining ^ maxima
            store_vector(workspace.mask, 0, maxima)
            nonzero_words = find_nonzero_words(maxima)
            if not _push_mask(index, start + 64 * word, workspace.mask, nonzero_words, count, heap):
                min_count = max(min_count, count + 1)
    return min_count


@inline_kernel
def _push_mask(
    index: InvertedIndex,
    start: int,
    mask: UInt64Array,
    nonzero_words: int,
    count: int,
    heap: TopKHeap,
) -> bool:
    """Push the positions in `mask` in order. Return False as soon as one is rejected."""
    while nonzero_words:
        word = count_trailing_zeros(nonzero_words)
        nonzero_words &= nonzero_words - u64(1)
        bits = mask[word]
        while bits:
            position = start + 64 * word + count_trailing_zeros(bits)
            if not _push_position(index, position, count, heap):
                return False
            bits &= bits - u64(1)
    return True


@inline_kernel
def _push_position(index: InvertedIndex, position: int, common_count: int, heap: TopKHeap) -> bool:
    code, size = index.candidates[u64(position), 0], index.candidates[u64(position), 1]
    return push_candidate(heap, i64(code), i64(size), i64(common_count))
