"""The connected components of a join's matches, computed without listing the matches.

`parents` is an int32[sets] union-find forest, in which each root is the smallest index of its tree.
"""

import numpy as np

from incommon.algorithms.similar.bitmap_filter import (
    FOLDED,
    Bucket,
    find_candidate,
    prefetch_bitmap,
    store_set,
)
from incommon.algorithms.similar.candidates import Candidates
from incommon.algorithms.similar.verification import Verifier, prefetch_list, verify_pair
from incommon.jit.arrays import Int32Array, ListArray, UInt64Array, UInt64Matrix
from incommon.jit.bits import PREFETCH_DISTANCE, i64, prefetch, u32, u64
from incommon.jit.kernel import inline_kernel, kernel
from incommon.sets.lists import get_list


def unite_matches(
    candidates: Candidates, bitmaps: UInt64Matrix, verifier: Verifier, parents: Int32Array
) -> int:
    """Unite the candidates that match, and return the items scanned for those that do not."""
    pairs, dense, _ = candidates
    bucket = Bucket.allocate(int(np.max(dense.lengths, initial=2)))
    scanned_count = _unite_dense_buckets(dense, bitmaps, verifier, bucket, parents)
    return scanned_count + _unite_pairs(pairs, verifier, parents)


@kernel
def unite_edges(sources: Int32Array, targets: Int32Array, parents: Int32Array) -> None:
    for index in range(len(sources)):
        unite_trees(parents, sources[index], targets[index])


@kernel
def compress_paths(parents: Int32Array) -> None:
    """Point each index at its root. No parent exceeds its child, so one pass is enough."""
    for index in range(len(parents)):
        parents[index] = parents[u32(parents[index])]


@inline_kernel
def unite_trees(parents: Int32Array, first: int, second: int) -> None:
    left, right = _find_root(parents, first), _find_root(parents, second)
    parents[max(left, right)] = min(left, right)


@kernel
def _unite_pairs(pairs: UInt64Array, verifier: Verifier, parents: Int32Array) -> int:
    scanned_count, last = 0, len(pairs) - 1
    for index, pair in enumerate(pairs):
        far = pairs[min(index + PREFETCH_DISTANCE, last)]
        near = pairs[min(index + PREFETCH_DISTANCE // 2, last)]
        prefetch(parents, u32(far))
        prefetch_list(verifier.sets, u32(far), u32(near))
        prefetch_list(verifier.sets, u32(far >> u64(32)), u32(near >> u64(32)))
        scanned_count += _unite_if_match(parents, verifier, i64(pair >> u64(32)), i64(u32(pair)))
    return scanned_count


@kernel
def _unite_dense_buckets(
    dense: ListArray, bitmaps: UInt64Matrix, verifier: Verifier, bucket: Bucket, parents: Int32Array
) -> int:
    scanned_count = 0
    for bucket_index in range(len(dense.offsets) - 1):
        sets = get_list(dense, bucket_index)
        if _are_united(sets, parents):
            continue
        for position in range(len(sets)):
            prefetch_bitmap(bitmaps, sets[min(position + PREFETCH_DISTANCE, len(sets) - 1)])
            store_set(bucket, position, sets[position], bitmaps[u32(sets[position])])
        scanned_count += _traverse_bucket(bucket, len(sets), verifier, parents)
    return scanned_count


@inline_kernel
def _traverse_bucket(bucket: Bucket, size: int, verifier: Verifier, parents: Int32Array) -> int:
    """Breadth-first search over `bucket`, which moves the visited sets to its front.

    Each set is verified only against unvisited sets, so a cluster of near-duplicates takes
    O(`size`) verifications.
    """
    visited_count = scanned_count = 0
    for query in range(size):
        visited_count = max(visited_count, query + 1)
        other = find_candidate(bucket, query, visited_count, size)
        while other < size:
            scanned = _unite_if_match(parents, verifier, bucket.sets[query], bucket.sets[other])
            if not scanned:
                _swap_sets(bucket, other, visited_count)
                visited_count += 1
            scanned_count += scanned
            other = find_candidate(bucket, query, other + 1, size)
    return scanned_count


@inline_kernel
def _unite_if_match(parents: Int32Array, verifier: Verifier, first: int, second: int) -> int:
    """Return 0 if the sets are now in one tree, and otherwise the items scanned, at least 1."""
    if _find_root(parents, first) == _find_root(parents, second):
        return 0
    overlap, _, scanned_count = verify_pair(verifier, first, second)
    if not overlap:
        return max(scanned_count, 1)
    unite_trees(parents, first, second)
    return 0


@inline_kernel
def _swap_sets(bucket: Bucket, i: int, j: int) -> None:
    sets, columns = bucket
    sets[i], sets[j] = sets[j], sets[i]
    for word in range(FOLDED + 1):
        columns[word, i], columns[word, j] = columns[word, j], columns[word, i]


@inline_kernel
def _are_united(sets: Int32Array, parents: Int32Array) -> bool:
    count = 1
    while count < len(sets) and _find_root(parents, sets[u64(count)]) == _find_root(
        parents, sets[0]
    ):
        count += 1
    return count >= len(sets)


@inline_kernel
def _find_root(parents: Int32Array, index: int) -> int:
    """Find with path halving."""
    while parents[u32(index)] != index:
        parents[u32(index)] = parents[u32(parents[u32(index)])]
        index = parents[u32(index)]
    return index
