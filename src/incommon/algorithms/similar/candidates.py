"""Candidate generation: the pairs of sets that share a bucket and pass the bitmap filter."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from incommon.algorithms.similar.bitmap_filter import (
    Bucket,
    find_candidate,
    is_candidate,
    prefetch_bitmap,
    store_set,
)
from incommon.algorithms.similar.postings import (
    CLASS_COUNT,
    MINHASH_SHIFT,
    PREFIX_SHIFT,
    UNLIMITED_SPAN,
    get_class_span,
    get_set_index,
    get_size_class,
)
from incommon.jit.arrays import Int32Array, ListArray, UInt64Array, UInt64Matrix, compute_offsets
from incommon.jit.background import compile_in_background
from incommon.jit.bits import PREFETCH_DISTANCE, i64, u64
from incommon.jit.kernel import inline_kernel, kernel

MAX_PAIRS_PER_POSTING = 4  # on average over a band, so that memory is linear in the input
MAX_PAIRS_PER_SET = 16  # on average over a bucket; a bucket with more is dense
MAX_UNFILTERED_SIZE = 8  # up to this bucket size, the length filter costs more than it saves


class Candidates(NamedTuple):
    """Two sets can match only if they are one of `pairs`, or both in one of `dense_buckets`.

    Attributes:
        pairs: `smaller_index << 32 | larger_index` for each pair.
        dense_buckets: The non-isolated sets of each bucket that has too many pairs to list.
        comparison_count: The bitmap tests so far, and those that the dense buckets will need.
    """

    pairs: UInt64Array
    dense_buckets: ListArray
    comparison_count: int = 0


class _Scratch(NamedTuple):
    """`ends[i]` is the end of the positions that can match position i of `bucket`."""

    bucket: Bucket
    ends: Int32Array
    class_ends: Int32Array


def find_candidates(postings: UInt64Array, bitmaps: UInt64Matrix, is_prefix: bool) -> Candidates:
    """Return the candidates of one band. `postings` is overwritten."""
    postings.sort()
    shift = PREFIX_SHIFT if is_prefix else MINHASH_SHIFT
    count, max_size = _drop_singletons(postings, shift)
    pairs = np.empty(MAX_PAIRS_PER_POSTING * count, np.uint64)
    dense = ListArray(np.zeros(count // 2 + 1, np.int64), np.empty(count, np.int32))
    ends, class_ends = np.empty(max_size, np.int32), np.empty(CLASS_COUNT, np.int32)
    scratch = _Scratch(Bucket.allocate(max_size), ends, class_ends)
    pair_count, dense_count, comparison_count = _filter_buckets(
        postings[:count], shift, bitmaps, scratch, Candidates(pairs, dense)
    )
    offsets = dense.offsets[: dense_count + 1].copy()
    dense = ListArray(offsets, dense.values[: offsets[-1]].copy())
    return Candidates(pairs[:pair_count].copy(), dense, comparison_count)


def merge_candidates(bands: Iterable[Candidates]) -> Candidates:
    """Return the union of `bands`, with the pairs sorted and distinct."""
    no_buckets = ListArray(np.zeros(1, np.int64), np.empty(0, np.int32))
    pair_arrays, buckets, counts = zip(*bands, (np.empty(0, np.uint64), no_buckets, 0), strict=True)
    pairs = np.concatenate(pair_arrays)
    del pair_arrays  # lowers the peak memory
    pairs.sort()
    is_first = np.ones(len(pairs), np.bool_)
    np.not_equal(pairs[1:], pairs[:-1], out=is_first[1:])
    offsets = compute_offsets(np.concatenate([band.lengths for band in buckets]))
    dense = ListArray(offsets, np.concatenate([band.values for band in buckets]))
    return Candidates(pairs[is_first], dense, sum(counts))


@compile_in_background
@kernel
def _drop_singletons(postings: UInt64Array, shift: int) -> tuple[int, int]:
    """Move the sorted postings that share a key to the front. Return (count, max bucket size)."""
    count, run_length, max_size, last = u64(0), 1, 2, len(postings) - 1
    for index in range(last + 1):
        posting = postings[index]
        continues = (index < last) & ((posting ^ postings[min(index + 1, last)]) >> u64(shift) == 0)
        postings[count] = posting
        count += u64(continues | (run_length > 1))
        run_length = run_length * continues + 1
        max_size = max(max_size, run_length)
    return i64(count), max_size


@compile_in_background
@kernel
def _filter_buckets(
    postings: UInt64Array, shift: int, bitmaps: UInt64Matrix, scratch: _Scratch, out: Candidates
) -> tuple[int, int, int]:
    """Return the number of pairs, of dense buckets and of comparisons."""
    start = pair_count = dense_count = comparison_count = 0
    while start < len(postings):
        size = _load_bucket(postings[start:], shift, bitmaps, scratch.bucket)
        _apply_length_filter(postings[start : start + size], shift == PREFIX_SHIFT, scratch)
        start += size
        pairs = out.pairs[pair_count : pair_count + MAX_PAIRS_PER_SET * size]
        listed_count, test_count = _list_pairs(scratch, size, pairs)
        comparison_count += test_count
        if listed_count >= 0:
            pair_count += listed_count
            continue
        offset = out.dense_buckets.offsets[dense_count]
        set_count, test_count = _drop_isolated_sets(
            scratch, size, out.dense_buckets.values[offset:]
        )
        dense_count += 1
        out.dense_buckets.offsets[dense_count] = offset + set_count
        comparison_count += test_count + set_count * set_count
    return pair_count, dense_count, comparison_count


@inline_kernel
def _load_bucket(postings: UInt64Array, shift: int, bitmaps: UInt64Matrix, out: Bucket) -> int:
    """Load the first bucket of `postings`, and return its size."""
    size = 0
    while size < len(postings) and (postings[u64(size)] ^ postings[0]) >> u64(shift) == 0:
        upcoming = postings[u64(min(size + 2 * PREFETCH_DISTANCE, len(postings) - 1))]
        prefetch_bitmap(bitmaps, i64(get_set_index(upcoming)))
        set_index = get_set_index(postings[u64(size)])
        store_set(out, size, set_index, bitmaps[set_index])
        size += 1
    return size


@inline_kernel
def _apply_length_filter(postings: UInt64Array, is_prefix: bool, scratch: _Scratch) -> None:
    """Fill `scratch.ends` for the sorted `postings` of one bucket."""
    size, class_ends = len(postings), scratch.class_ends
    if not is_prefix or size <= MAX_UNFILTERED_SIZE:
        for position in range(size):
            scratch.ends[position] = size
        return
    min_class, max_class = get_size_class(postings[0]), get_size_class(postings[size - 1])
    for index in range(min_class, max_class + 1):
        class_ends[u64(index)] = 0
    for position in range(size):
        class_ends[u64(get_size_class(postings[position]))] = position + 1
    for index in range(min_class, max_class):
        class_ends[u64(index + 1)] = max(class_ends[u64(index)], class_ends[u64(index + 1)])
    for position in range(size):
        span, size_class = get_class_span(postings[position]), get_size_class(postings[position])
        last_class = max_class if span == UNLIMITED_SPAN else min(size_class + span - 1, max_class)
        scratch.ends[position] = class_ends[u64(last_class)] * (span > 0)


@inline_kernel
def _list_pairs(scratch: _Scratch, size: int, out: UInt64Array) -> tuple[int, int]:
    """Return the number of pairs written and of tests.

    The first is -1 if `out` is full, or as soon as the first sets show that the bucket is dense.
    """
    bucket, pair_count, test_count = scratch.bucket, 0, 0
    for query in range(size):
        other, end = query + 1, i64(scratch.ends[query])
        test_count += max(end - other, 0)
        while other < end:
            other = find_candidate(bucket, query, other, end) + 1
            if other <= end:
                if pair_count >= min(len(out), 4 * MAX_PAIRS_PER_SET * (query + MAX_PAIRS_PER_SET)):
                    return -1, test_count
                first, second = u64(bucket.sets[query]), u64(bucket.sets[other - 1])
                out[pair_count] = min(first, second) << u64(32) | max(first, second)
                pair_count += 1
    return pair_count, test_count


@inline_kernel
def _drop_isolated_sets(scratch: _Scratch, size: int, out: Int32Array) -> tuple[int, int]:
    """Write the sets that have a candidate in the bucket. Return their number and that of tests.

    The search stops at a set's first candidate, so a bucket of near-duplicates takes O(`size`).
    """
    bucket, set_count, test_count = scratch.bucket, 0, 0
    for query in range(size):
        if query == 0 or not is_candidate(bucket, query, query - 1):
            end = max(i64(scratch.ends[query]), query + 1)
            later = find_candidate(bucket, query, query + 1, end)
            earlier = 0 if later < end else find_candidate(bucket, query, 0, query)
            test_count += later - query + earlier
            if later == end and earlier == query:
                continue
        out[set_count] = bucket.sets[query]
        set_count += 1
    return set_count, test_count
