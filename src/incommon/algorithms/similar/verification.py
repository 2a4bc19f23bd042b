"""Verification: the exact similarity of each candidate pair, and the matches that result."""

from typing import NamedTuple, Self

import numpy as np

from incommon.algorithms.similar.bitmap_filter import may_be_similar
from incommon.algorithms.similar.candidates import Candidates
from incommon.jit.arrays import (
    BoolMask,
    Int32Array,
    Int64Array,
    ListArray,
    UInt64Array,
    UInt64Matrix,
)
from incommon.jit.background import compile_in_background
from incommon.jit.bits import PREFETCH_DISTANCE, i64, prefetch, u32, u64
from incommon.jit.kernel import inline_kernel, kernel
from incommon.sets.duplicates import DuplicateSets
from incommon.sets.lists import get_list, sum_weights, transpose_lists

CACHE_LINE_ITEMS = 16


class CandidateGraph(NamedTuple):
    """A set's candidates are its `neighbors`, and the sets of its dense buckets that pass."""

    neighbors: ListArray
    dense_buckets: ListArray
    buckets_by_set: ListArray
    bitmaps: UInt64Matrix

    @classmethod
    def from_candidates(
        cls, candidates: Candidates, reversed_pairs: UInt64Array, bitmaps: UInt64Matrix
    ) -> Self:
        """List each pair under its smaller index, and `reversed_pairs` also under the larger."""
        pairs, dense, _ = candidates
        if len(reversed_pairs):
            pairs = np.append(pairs, np.sort(reversed_pairs << 32 | reversed_pairs >> 32))
            pairs.sort(kind="stable")  # only merges the two sorted runs
        neighbors = ListArray(np.zeros(len(bitmaps) + 1, np.int64), pairs.astype(np.int32))
        _fill_offsets(pairs, neighbors.offsets)
        buckets_by_set = ListArray(np.zeros(len(bitmaps) + 1, np.int64), dense.values)
        if dense.size:
            buckets_by_set = transpose_lists(dense, len(bitmaps))
        return cls(neighbors, dense, buckets_by_set, bitmaps)

    def sum_candidate_weights(self, set_indices: Int32Array, weights: Int32Array) -> Int64Array:
        """Return an upper bound on the sum of `weights` over each set and its candidates."""
        out, dense = np.empty(len(set_indices), np.int64), self.dense_buckets
        bucket_weights = sum_weights(dense, weights) if dense.size else out[:0]
        _sum_weights(set_indices, self, weights, bucket_weights, out)
        return out


class Verifier(NamedTuple):
    """Two of `sets` match if `overlap / total` is at least `numerator / denominator`.

    `total` is `fixed_total` if that is not 0, and otherwise the size of their union.
    """

    sets: ListArray
    numerator: int
    denominator: int
    fixed_total: int


class MatchFilter(NamedTuple):
    """Owner i is matched only with the owners from `min_index` on, except `self_indices[i]`.

    A `top_k` of 0 selects all matches, and writes each only with its smaller index first.
    """

    min_index: int
    self_indices: Int32Array
    top_k: int


class Matches(NamedTuple):
    """The owners `first[i]` and `second[i]` have the similarity `overlap[i] / total[i]`."""

    first: Int32Array
    second: Int32Array
    overlap: Int32Array
    total: Int32Array

    @classmethod
    def allocate(cls, capacity: int) -> Self:
        return cls(*(np.empty(capacity, np.int32) for _ in range(4)))


class Scratch(NamedTuple):
    """One thread's buffers for `find_matches`. `visited` is all false between calls."""

    visited: BoolMask
    verified: Matches
    best: Matches

    @classmethod
    def allocate(cls, set_count: int, top_k: int) -> Self:
        buffers = map(Matches.allocate, (set_count + 1, top_k + 1))
        return cls(np.zeros(set_count, np.bool_), *buffers)


@compile_in_background
@kernel
def find_matches(
    owners: Int32Array,
    duplicates: DuplicateSets,
    graph: CandidateGraph,
    verifier: Verifier,
    selection: MatchFilter,
    scratch: Scratch,
    out: Matches,
) -> tuple[int, int, int]:
    """Write the matches whose first owner is in `owners`, where duplicates must be adjacent.

    Return the number of rows, of matches beyond `top_k`, and of items scanned.
    """
    row_count = dropped_count = scanned_count = count = best_count = match_count = 0
    current, verified, best, last = -1, scratch.verified, scratch.best, len(owners) - 1
    for index, owner in enumerate(owners):
        prefetch_list(verifier.sets, owners[min(index + 8, last)], owners[min(index + 4, last)])
        if duplicates.representative[owner] != current:
            current = duplicates.representative[owner]
            count, scanned = _verify_set(current, duplicates, graph, verifier, selection, scratch)
            scanned_count += scanned
            if selection.top_k:
                best_count, match_count = _select_best(duplicates, verified, count, best)
        if selection.top_k:
            row_count = _write_best(owner, selection, best, best_count, out, row_count)
            itself = selection.self_indices[owner]
            has_itself = _is_represented(itself, duplicates, verified.second[:count])
            dropped_count += max(match_count - has_itself - selection.top_k, 0)
        else:
            row_count = _write_all(owner, selection, duplicates, verified, count, out, row_count)
    return row_count, dropped_count, scanned_count


@inline_kernel
def prefetch_list(lists: ListArray, offset_index: int, values_index: int) -> None:
    """Prefetch one list's offset, and the values of a list whose offset was prefetched earlier."""
    prefetch(lists.offsets, offset_index)
    for line in range(3):
        prefetch(lists.values, lists.offsets[values_index] + line * CACHE_LINE_ITEMS)


@inline_kernel
def list_candidates(query: int, graph: CandidateGraph, visited: BoolMask, out: Int32Array) -> int:
    """Write the set `query` and then its distinct candidates, and return their number."""
    out[0], count = query, 1
    for other in get_list(graph.neighbors, query):
        out[u64(count)] = other
        count += other != query
    if graph.buckets_by_set.offsets[query] == graph.buckets_by_set.offsets[query + 1]:
        return count
    for other in out[:count]:
        visited[u32(other)] = True
    for bucket in get_list(graph.buckets_by_set, query):
        for other in get_list(graph.dense_buckets, bucket):
            out[u64(count)] = other
            count += not visited[u32(other)]
            visited[u32(other)] = True
    passed_count = 0
    for other in out[:count]:
        visited[u32(other)] = False
        out[u64(passed_count)] = other
        passed_count += may_be_similar(graph.bitmaps[u32(query)], graph.bitmaps[u32(other)])
    return passed_count


@inline_kernel
def verify_pair(verifier: Verifier, first: int, second: int) -> tuple[int, int, int]:
    """Return (overlap, total, items scanned). The overlap is 0 if the sets do not match."""
    left, right = get_list(verifier.sets, first), get_list(verifier.sets, second)
    smaller, larger = min(len(left), len(right)), max(len(left), len(right))
    if first == second:
        return larger, larger, 0
    if smaller * verifier.denominator < larger * verifier.numerator:
        return 0, larger, 0
    overlap = _count_overlap(left, right)
    total = verifier.fixed_total or smaller + larger - overlap
    is_match = overlap * verifier.denominator >= total * verifier.numerator
    return overlap * is_match, total, smaller + larger


@inline_kernel
def _count_overlap(left: Int32Array, right: Int32Array) -> int:
    """Return the size of the intersection of two sorted lists, by a branchless merge."""
    i = j = u64(0)
    overlap = 0
    while i < u64(len(left)) and j < u64(len(right)):
        x, y = left[i], right[j]
        overlap += x == y
        i, j = i + u64(x <= y), j + u64(y <= x)
    return overlap


@inline_kernel
def _verify_set(
    query: int,
    duplicates: DuplicateSets,
    graph: CandidateGraph,
    verifier: Verifier,
    selection: MatchFilter,
    scratch: Scratch,
) -> tuple[int, int]:
    """Fill `scratch.verified` with the representatives that match `query`, including itself.

    Return their number and that of the items scanned.
    """
    out, count, scanned_count = scratch.verified, 0, 0
    neighbors, last = graph.neighbors.values, len(graph.neighbors.values) - 1
    for index in range(graph.neighbors.offsets[query], graph.neighbors.offsets[query + 1]):
        far = neighbors[min(index + PREFETCH_DISTANCE, last)]
        prefetch_list(verifier.sets, far, neighbors[min(index + PREFETCH_DISTANCE // 2, last)])
        prefetch(duplicates.successor, far)
    for other in out.second[: list_candidates(query, graph, scratch.visited, out.second)]:
        if other < selection.min_index:
            continue
        if not selection.top_k and other < query and duplicates.successor[other] < 0:
            continue  # all rows of this pair start with `other`
        overlap, total, scanned = verify_pair(verifier, query, other)
        scanned_count += scanned
        if overlap:
            _write_match(out, count, query, other, overlap, total)
            count += 1
    return count, scanned_count


@inline_kernel
def _is_represented(owner: int, duplicates: DuplicateSets, representatives: Int32Array) -> bool:
    """`owner` may be -1, which no set represents."""
    for other in representatives[: len(representatives) * (owner >= 0)]:
        if other == duplicates.representative[owner]:
            return True
    return False


@inline_kernel
def _write_all(
    owner: int,
    selection: MatchFilter,
    duplicates: DuplicateSets,
    verified: Matches,
    count: int,
    out: Matches,
    row: int,
) -> int:
    """From `row` on, write the later duplicates of `count` verified sets. Return the next row."""
    for index in range(count):
        is_duplicate = verified.second[index] == duplicates.representative[owner]
        other = owner if is_duplicate else verified.second[index]
        while other >= 0:
            if other > owner and other != selection.self_indices[owner]:
                _write_match(out, row, owner, other, verified.overlap[index], verified.total[index])
                row += 1
            other = duplicates.successor[other]
    return row


@inline_kernel
def _select_best(
    duplicates: DuplicateSets, verified: Matches, count: int, out: Matches
) -> tuple[int, int]:
    """Insertion-sort the duplicates of `count` verified sets into `out`, best first.

    Return the number that `out` holds, and the number of all of them.
    """
    best_count = match_count = 0
    for index in range(count):
        other, overlap, total = (
            verified.second[index],
            verified.overlap[index],
            verified.total[index],
        )
        match_count += duplicates.size[other]
        while other >= 0:
            row = best_count
            while row > 0 and _ranks_before(other, overlap, total, out, row - 1):
                row -= 1
                if row + 1 < len(out.second):
                    _write_match(out, row + 1, 0, out.second[row], out.overlap[row], out.total[row])
            if row == len(out.second):
                break  # the remaining duplicates have larger indices, so they rank lower still
            _write_match(out, row, 0, other, overlap, total)
            best_count, other = min(best_count + 1, len(out.second)), duplicates.successor[other]
    return best_count, match_count


@inline_kernel
def _ranks_before(owner: int, overlap: int, total: int, best: Matches, row: int) -> bool:
    difference = i64(overlap) * best.total[row] - i64(best.overlap[row]) * total
    return bool(difference > 0 or (difference == 0 and owner < best.second[row]))


@inline_kernel
def _write_best(
    owner: int, selection: MatchFilter, best: Matches, count: int, out: Matches, row: int
) -> int:
    """From `row` on, write `top_k` of the `count` rows of `best`. Return the next row."""
    end = row + selection.top_k
    for index in range(count):
        if best.second[index] != selection.self_indices[owner] and row < end:
            _write_match(
                out, row, owner, best.second[index], best.overlap[index], best.total[index]
            )
            row += 1
    return row


@inline_kernel
def _write_match(out: Matches, row: int, first: int, second: int, overlap: int, total: int) -> None:
    out.first[row], out.second[row], out.overlap[row], out.total[row] = (
        first,
        second,
        overlap,
        total,
    )


@kernel
def _fill_offsets(pairs: UInt64Array, offsets: Int64Array) -> None:
    """Write where each first index starts in the sorted `pairs`. `offsets` is all zero."""
    for pair in pairs:
        offsets[i64(pair >> u64(32)) + 1] += 1
    for index in range(1, len(offsets)):
        offsets[index] += offsets[index - 1]


@kernel
def _sum_weights(
    set_indices: Int32Array,
    graph: CandidateGraph,
    weights: Int32Array,
    bucket_weights: Int64Array,
    out: Int64Array,
) -> None:
    for position, set_index in enumerate(set_indices):
        total = i64(weights[set_index])
        for other in get_list(graph.neighbors, set_index):
            total += weights[u32(other)]
        for bucket in get_list(graph.buckets_by_set, set_index):
            total += bucket_weights[u32(bucket)]
        out[position] = total
