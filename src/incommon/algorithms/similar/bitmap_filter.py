"""The bitmap filter, which rejects nearly all pairs in a bucket and never a similar one.

Each item toggles one bit of its set's 256-bit bitmap. Shared items cancel, so the Hamming distance
of two bitmaps is at most the size of the sets' symmetric difference. At a similarity of at least t,
that is at most (1 - t) / (1 + t) times the sum of their sizes. Each set stores its term of this
Hamming bound, so a bitmap is uint64[5]: four words of bits, then the bound.
"""

from fractions import Fraction
from typing import NamedTuple, Self

import numpy as np

from incommon.jit.arrays import (
    Int32Array,
    ListArray,
    UInt8Array,
    UInt32Array,
    UInt64Array,
    UInt64Matrix,
    split_ranges,
)
from incommon.jit.bits import (
    GOLDEN_RATIO,
    VECTOR_WORDS,
    broadcast_word,
    i64,
    load_vector,
    popcount,
    prefetch,
    store_vector,
    u32,
    u64,
)
from incommon.jit.kernel import inline_kernel, kernel
from incommon.jit.parallel import parallel_map
from incommon.sets.lists import get_list

BOUND, BITMAP_WORDS = 4, 5  # the index of the Hamming bound, and the length with it
BOUND_SCALE = 16  # the bound is in sixteenths of an item, rounded up
CHUNK_SIZE = 64  # bitmaps tested by one vectorized loop
# The XOR of the four words is a 64-bit bitmap, which alone rejects most pairs up to this bound.
FOLDED, MAX_FOLDED_BOUND = 5, 8 * BOUND_SCALE


class Bucket(NamedTuple):
    """One bucket's set indices, and their bitmaps as uint64[6, sets], so that loops vectorize."""

    sets: Int32Array
    columns: UInt64Matrix

    @classmethod
    def allocate(cls, size: int) -> Self:
        return cls(np.empty(size, np.int32), np.empty((FOLDED + 1, size), np.uint64))


def assign_bits(item_hashes: UInt32Array) -> UInt8Array:
    """Return the index of the bit that each item toggles."""
    return np.asarray(item_hashes * u32(GOLDEN_RATIO >> u64(32)) >> u32(24), np.uint8)


def compute_bitmaps(
    sets: ListArray, item_bits: UInt8Array, threshold: Fraction, batch_links: int
) -> UInt64Matrix:
    """Return uint64[sets, BITMAP_WORDS]. `item_bits` is the result of `assign_bits`."""
    masks, bits = np.zeros(256 * VECTOR_WORDS, np.uint64), np.arange(256, dtype=np.uint64)
    masks[bits * VECTOR_WORDS + bits // 64] = 1 << bits % 64
    bound_per_item = float((1 - threshold) / (1 + threshold)) * BOUND_SCALE
    out = np.empty((sets.size, BITMAP_WORDS), np.uint64)

    def fill_batch(bounds: tuple[int, int]) -> None:
        start, end = bounds
        batch, scratch = sets._replace(offsets=sets.offsets[start:]), masks[:VECTOR_WORDS].copy()
        _fill_bitmaps(batch, item_bits, masks, bound_per_item, scratch, out[start:end])

    list(parallel_map(fill_batch, split_ranges(sets.offsets, batch_links)))
    return out


@kernel
def _fill_bitmaps(
    sets: ListArray,
    item_bits: UInt8Array,
    masks: UInt64Array,
    bound_per_item: float,
    scratch: UInt64Array,
    out: UInt64Matrix,
) -> None:
    """Vector i of `masks` has only bit i set. `scratch` has the length of one vector."""
    for index in range(len(out)):
        items, vector = get_list(sets, index), broadcast_word(0)
        for item in items:
            vector = vector ^ load_vector(masks, i64(item_bits[u32(item)]) * VECTOR_WORDS)
        store_vector(scratch, 0, vector)
        for word in range(BOUND):
            out[index, word] = scratch[word]
        out[index, BOUND] = len(items) * bound_per_item + 1


@inline_kernel
def may_be_similar(left: UInt64Array, right: UInt64Array) -> bool:
    distance = 0
    for word in range(BOUND):
        distance += popcount(left[word] ^ right[word])
    return bool(distance * BOUND_SCALE <= i64(left[BOUND] + right[BOUND]))


@inline_kernel
def prefetch_bitmap(bitmaps: UInt64Matrix, set_index: int) -> None:
    prefetch(bitmaps, set_index * BITMAP_WORDS)
    prefetch(bitmaps, set_index * BITMAP_WORDS + BOUND)


@inline_kernel
def store_set(bucket: Bucket, position: int, set_index: int, bitmap: UInt64Array) -> None:
    bucket.sets[u64(position)] = set_index
    for word in range(BITMAP_WORDS):
        bucket.columns[word, u64(position)] = bitmap[word]
    bucket.columns[FOLDED, u64(position)] = bitmap[0] ^ bitmap[1] ^ bitmap[2] ^ bitmap[3]


@inline_kernel
def is_candidate(bucket: Bucket, query: int, other: int) -> bool:
    """Return whether the sets at these two positions of `bucket` pass the filter."""
    return may_be_similar(bucket.columns.T[u64(query)], bucket.columns.T[u64(other)])


@inline_kernel
def find_candidate(bucket: Bucket, query: int, start: int, end: int) -> int:
    """Return the first position in [start, end) that passes with position `query`, or `end`."""
    folded, bounds = bucket.columns[FOLDED], bucket.columns[BOUND]
    query_bits, bound = folded[u64(query)], i64(bounds[u64(query)])
    if bound <= MAX_FOLDED_BOUND:
        for other in range(start, end):
            distance = popcount(folded[u64(other)] ^ query_bits) * BOUND_SCALE
            if distance - i64(bounds[u64(other)]) <= bound and is_candidate(bucket, query, other):
                return other
        return end
    if end - start > CHUNK_SIZE // 4 and not is_candidate(bucket, query, start):
        start = _find_candidate_chunk(bucket, query, start, end)
    for other in range(start, end):
        if is_candidate(bucket, query, other):
            return other
    return end


@inline_kernel
def _find_candidate_chunk(bucket: Bucket, query: int, start: int, end: int) -> int:
    """Return the start of the first chunk that has a candidate, or `end`. The loop vectorizes."""
    columns = bucket.columns
    a, b, c, d, bounds = columns[0], columns[1], columns[2], columns[3], columns[BOUND]
    query_a, query_b, query_c, query_d = a[query], b[query], c[query], d[query]
    for chunk_start in range(start, end, CHUNK_SIZE):
        sign = 0  # negative once a set passes
        for offset in range(min(CHUNK_SIZE, end - chunk_start)):
            other = u64(chunk_start + offset)
            distance = popcount(a[other] ^ query_a) + popcount(b[other] ^ query_b)
            distance += popcount(c[other] ^ query_c) + popcount(d[other] ^ query_d)
            sign |= distance * BOUND_SCALE - i64(bounds[other] + bounds[query]) - 1
        if sign < 0:
            return chunk_start
    return end
