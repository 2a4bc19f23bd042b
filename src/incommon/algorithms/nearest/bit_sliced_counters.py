"""Bit-sliced counters, so that one vector instruction adds to hundreds of counters.

A vector of 512 counters is stored as `depth` planes of 512 bits: plane `p` holds bit `p` of each
counter. A tile is a run of vectors that fits in the L1 cache. `planes` is
uint64[MAX_DEPTH * PLANE_WORDS] and holds one tile.
"""

from typing import Any

from incommon.jit.arrays import Int64Array, UInt64Array
from incommon.jit.bits import (
    VECTOR_WORDS,
    broadcast_word,
    find_nonzero_words,
    load_vector,
    store_vector,
    u64,
)
from incommon.jit.kernel import inline_kernel

VECTOR_BITS = 64 * VECTOR_WORDS
TILE_VECTORS = 32
TILE_BITS = TILE_VECTORS * VECTOR_BITS
PLANE_WORDS = (TILE_VECTORS + 1) * VECTOR_WORDS  # The padding avoids cache set conflicts.
BITMAP_GROUP_SIZE = 8  # the bitmaps that `add_bitmaps` adds in one pass
MIN_DEPTH, MAX_DEPTH = 3, 32


@inline_kernel
def compute_depth(max_count: int) -> int:
    """Return the number of planes that counts up to `max_count` require."""
    depth = MIN_DEPTH
    while max_count >> depth:
        depth += 1
    return depth


@inline_kernel
def clear_planes(planes: UInt64Array, depth: int, word_count: int) -> None:
    for plane in range(depth):
        for word in range(0, word_count, VECTOR_WORDS):
            store_vector(planes, plane * PLANE_WORDS + word, broadcast_word(0))


@inline_kernel
def increment_counter(planes: UInt64Array, counter: int) -> None:
    word, carry = u64(counter) >> u64(6), u64(1) << (u64(counter) & u64(63))
    while carry:
        previous = planes[word]
        planes[word] = previous ^ carry
        carry &= previous
        word += u64(PLANE_WORDS)


@inline_kernel
def add_bitmaps(
    planes: UInt64Array, depth: int, bitmaps: UInt64Array, offsets: Int64Array, word_count: int
) -> None:
    """Add the bitmaps at the first BITMAP_GROUP_SIZE `offsets`, with a Harley-Seal adder tree."""
    a, b, c, d = offsets[0], offsets[1], offsets[2], offsets[3]
    e, f, g, h = offsets[4], offsets[5], offsets[6], offsets[7]
    for i in range(0, word_count, VECTOR_WORDS):
        ones, twos = load_vector(planes, i), load_vector(planes, PLANE_WORDS + i)
        ones, twos_a = _add_bits(ones, load_vector(bitmaps, a + i), load_vector(bitmaps, b + i))
        ones, twos_b = _add_bits(ones, load_vector(bitmaps, c + i), load_vector(bitmaps, d + i))
        twos, fours_a = _add_bits(twos, twos_a, twos_b)
        ones, twos_a = _add_bits(ones, load_vector(bitmaps, e + i), load_vector(bitmaps, f + i))
        ones, twos_b = _add_bits(ones, load_vector(bitmaps, g + i), load_vector(bitmaps, h + i))
        twos, fours_b = _add_bits(twos, twos_a, twos_b)
        fours, carry = _add_bits(load_vector(planes, 2 * PLANE_WORDS + i), fours_a, fours_b)
        store_vector(planes, i, ones)
        store_vector(planes, PLANE_WORDS + i, twos)
        store_vector(planes, 2 * PLANE_WORDS + i, fours)
        for plane in range(MIN_DEPTH, depth):
            previous = load_vector(planes, plane * PLANE_WORDS + i)
            store_vector(planes, plane * PLANE_WORDS + i, previous ^ carry)
            carry = carry & previous


@inline_kernel
def select_at_least(planes: UInt64Array, depth: int, word: int, min_count: int) -> Any:
    """Return a mask of the counters, in the vector at `word`, that reach `min_count` (above 0).

    These are the counters that would carry out of the last plane if `-min_count` were added.
    """
    carry = broadcast_word(0)
    for plane in range(depth):
        bits = load_vector(planes, plane * PLANE_WORDS + word)
        carry = (carry & bits) | ((carry | bits) & broadcast_word(-(-min_count >> plane & 1)))
    return carry


@inline_kernel
def select_maxima(planes: UInt64Array, depth: int, word: int, mask: Any) -> tuple[Any, int]:
    """Return the counters in `mask` that have the largest count, as a mask, and that count."""
    count = 0
    for plane in range(depth - 1, -1, -1):
        bits = load_vector(planes, plane * PLANE_WORDS + word)
        count_bit = int(find_nonzero_words(mask & bits) != 0)
        mask = mask & (bits | broadcast_word(count_bit - 1))
        count = 2 * count + count_bit
    return mask, count


@inline_kernel
def _add_bits(a: Any, b: Any, c: Any) -> tuple[Any, Any]:
    """A full adder: return the sum and the carry."""
    parity = b ^ c
    return a ^ parity, (b & c) | (a & parity)
