"""The prefix filter of the method `exact`: two similar sets share one of the rarest items of each.

Each item has a frequency rank. Take the lowest rank at which two sets share an item. Their items of
lower ranks are not shared, so only few may exist, and the more a set has, the smaller the other set
must be.

If no item is rare, the buckets of single items are large, so pairs of items can be the keys. Items
are hashed into g classes, and sets that share more than g items share two of one class. A pair has
the rank of its more frequent item. Below the lowest rank of a shared pair, at most one item of each
class is shared, and the same bound applies to all the others.

Ranks come from counts per hash slot, which add up across partitions. An item that shares its slot
appears more frequent than it is. That can slow the join, but never changes its rows.
"""

from collections.abc import Iterator
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from incommon.algorithms.similar.postings import (
    MINHASH_SHIFT,
    PREFIX_SHIFT,
    SPAN_SHIFT,
    UNLIMITED_SPAN,
    make_size_classes,
)
from incommon.jit.arrays import (
    Int32Array,
    Int64Array,
    ListArray,
    UInt8Array,
    UInt32Array,
    UInt64Array,
)
from incommon.jit.bits import count_trailing_zeros, i64, u32, u64
from incommon.jit.kernel import inline_kernel, kernel
from incommon.jit.parallel import parallel_map
from incommon.sets.lists import get_list

SLOT_COUNT = 1 << 18
RANK_COUNT = 64  # one per bit of a word
ROUNDING_MARGIN = 1 + 1e-12  # a rounding error may add a posting, but never omit one
MAX_ITEM_CLASSES = 64
MAX_PAIRED_SIZE_PER_CLASS = 24  # the number of pairs is quadratic in the items of a class
MAX_BATCHES = 64
LINKS_PER_BAND, MAX_BAND_BITS = 1 << 19, 7


class PrefixFilter(NamedTuple):
    """The parameters of the filter at a threshold t. `ranks` and `hashes` are indexed by item.

    Attributes:
        max_missing_ratio: 1 - t, the fraction of a set's items that a match may lack.
        max_size_ratio: (1 + t) / t, the maximum sum of two matching sets' sizes per shared item.
        class_count: g, or 0 to use only single items.
    """

    ranks: UInt8Array
    hashes: UInt32Array
    size_classes: UInt8Array
    max_missing_ratio: float
    max_size_ratio: float
    class_count: int

    @classmethod
    def from_ranks(
        cls, slot_ranks: str, hashes: UInt32Array, threshold: Fraction, class_count: int = 0
    ) -> Self:
        """`slot_ranks` is the result of `rank_slots`."""
        ranks = np.frombuffer(bytes.fromhex(slot_ranks), np.uint8)[hashes % SLOT_COUNT]
        missing, size = (float(n) * ROUNDING_MARGIN for n in (1 - threshold, 1 + 1 / threshold))
        return cls(ranks, hashes, make_size_classes(), missing, size, class_count)


def count_slots(item_hashes: UInt32Array, item_counts: Int64Array) -> Int64Array:
    """Return the sum of `item_counts` in each hash slot."""
    slot_counts = np.zeros(SLOT_COUNT, np.int64)
    np.add.at(slot_counts, item_hashes % SLOT_COUNT, item_counts)
    return slot_counts


def rank_slots(slot_counts: Int64Array) -> str:
    """Return each slot's frequency rank as a hex byte. All ranks have about equally many links."""
    used = np.flatnonzero(slot_counts)
    counts, slots = np.divmod(np.sort(slot_counts[used] * SLOT_COUNT + used), SLOT_COUNT)
    ranks = np.zeros(SLOT_COUNT, np.uint8)
    ranks[slots] = (np.cumsum(counts) - counts) * RANK_COUNT // max(counts.sum(), 1)
    return ranks.tobytes().hex()


def make_postings(sets: ListArray, set_indices: Int32Array, prefix: PrefixFilter) -> UInt64Array:
    """Return one posting for each item, or pair of items, in the prefix of each set."""
    sizes = sets.offsets[set_indices + 1] - sets.offsets[set_indices]
    max_paired_size = MAX_PAIRED_SIZE_PER_CLASS * prefix.class_count
    scratch = np.zeros((5, max(RANK_COUNT + 1, max_paired_size)), np.int32)
    out = np.empty(int(sizes.sum()) + 1, np.uint64)
    # Single items remain for the sets that can match with at most g shared items, or can match a
    # set that is too large for pairs. `threshold` is rounded down, which errs towards more of them.
    threshold = 1 - prefix.max_missing_ratio - (ROUNDING_MARGIN - 1)
    is_single = (sizes * threshold <= prefix.class_count) | (sizes > max_paired_size * threshold)
    start = _fill_postings(sets, set_indices[is_single], prefix, scratch, out)
    # This runs even without classes, so that precompilation for Hadoop's nodes reaches the kernel.
    paired = set_indices[(sizes > prefix.class_count) & (sizes <= max_paired_size)]
    while (end := start + _fill_pair_postings(sets, paired, prefix, scratch, out[start:])) > len(
        out
    ):
        out = np.resize(out, end)
    return out[:end]


def make_bands(
    sets: ListArray, set_indices: Int32Array, prefix: PrefixFilter, batch_links: int
) -> Iterator[UInt64Array]:
    """Yield the result of `make_postings`, split by the keys' leading bits for parallel work."""
    batch_count = min(len(sets.values) // batch_links, len(set_indices), MAX_BATCHES) or 1
    band_bits = min((len(sets.values) // LINKS_PER_BAND).bit_length(), MAX_BAND_BITS)

    def split_postings(batch: Int32Array) -> list[UInt64Array]:
        postings = make_postings(sets, batch, prefix)
        out, ends = np.empty_like(postings), np.zeros(1 << band_bits, np.int64)
        _sort_by_band(postings, 32 - band_bits, ends, out)
        return [out[start:end] for start, end in pairwise([0, *ends.tolist()])]

    batches = parallel_map(split_postings, np.array_split(set_indices, batch_count))
    return map(np.concatenate, zip(*batches, strict=True))


@kernel
def _fill_postings(
    sets: ListArray,
    set_indices: Int32Array,
    prefix: PrefixFilter,
    scratch: Int32Array,
    out: UInt64Array,
) -> int:
    """Return the number of postings written. `scratch[0]` is all zero, before and after."""
    counts, rarer_counts, end = scratch[0], scratch[1], u64(0)
    for set_index in set_indices:
        items, start = get_list(sets, set_index), end
        rank_mask = _count_ranks(prefix, items, counts)
        max_missing = i64(len(items) * prefix.max_missing_ratio)
        last_rank = _find_last_rank(counts, rank_mask, max_missing, rarer_counts)
        for item in items:
            rank = prefix.ranks[u32(item)]
            counts[rank], out[end] = 0, u32(item)
            end += u64(rank <= last_rank)
        for index in range(start, end):
            item = out[index]
            key = _make_key(
                prefix, prefix.hashes[item], len(items), rarer_counts[prefix.ranks[item]]
            )
            out[index] = key | u64(set_index)
    return int(i64(end))


@kernel
def _fill_pair_postings(
    sets: ListArray,
    set_indices: Int32Array,
    prefix: PrefixFilter,
    scratch: Int32Array,
    out: UInt64Array,
) -> int:
    """Return the number of postings. If that exceeds `len(out)`, its content is invalid."""
    counts, rarer_counts, min_ranks, end = scratch[0], scratch[1], scratch[2], 0
    heads, previous = scratch[3], scratch[4]  # a linked list of positions for each class
    for set_index in set_indices:
        items, class_count = get_list(sets, set_index), u32(prefix.class_count)
        rank_mask = _count_ranks(prefix, items, counts)
        for item_class in range(class_count):
            min_ranks[item_class], heads[item_class] = RANK_COUNT, -1
        for item in items:
            item_class = prefix.hashes[u32(item)] % class_count
            min_ranks[item_class] = min(min_ranks[item_class], prefix.ranks[u32(item)])
        for rank in min_ranks[:class_count]:
            counts[rank] -= rank < RANK_COUNT  # one item of each class may be shared
        max_missing = i64(len(items) * prefix.max_missing_ratio)
        last_rank = _find_last_rank(counts, rank_mask, max_missing, rarer_counts)
        for position, item in enumerate(items):
            rank, item_hash = prefix.ranks[u32(item)], prefix.hashes[u32(item)]
            counts[rank] = 0
            if rank > last_rank:
                continue
            other = previous[position] = heads[item_hash % class_count]
            heads[item_hash % class_count] = position
            while other >= 0:
                pair_hash = item_hash + prefix.hashes[items[other]]
                rarer_count = rarer_counts[max(rank, prefix.ranks[items[other]])]
                key = _make_key(prefix, pair_hash, len(items), rarer_count)
                out[min(end, len(out) - 1)] = key | u64(set_index)
                end, other = end + 1, previous[other]
    return end


@inline_kernel
def _count_ranks(prefix: PrefixFilter, items: Int32Array, counts: Int32Array) -> int:
    """Add the items to `counts[rank]`, and return a bit mask of their ranks."""
    rank_mask = u64(0)
    for item in items:
        rank = prefix.ranks[u32(item)]
        counts[rank] += 1
        rank_mask |= u64(1) << u64(rank)
    return rank_mask  # type: ignore[no-any-return]


@inline_kernel
def _find_last_rank(counts: Int32Array, rank_mask: int, max_missing: int, out: Int32Array) -> int:
    """Return the prefix's last rank. Up to it, write the number of rarer items to `out[rank]`."""
    rank = total = 0
    while (total <= max_missing) & (rank_mask != 0):
        rank = count_trailing_zeros(rank_mask)
        out[u64(rank)] = total
        total += counts[u64(rank)]
        rank_mask &= rank_mask - u64(1)
    return rank


@inline_kernel
def _make_key(prefix: PrefixFilter, key_hash: int, size: int, rarer_count: int) -> int:
    """Return a posting without its set index."""
    classes, last = prefix.size_classes, len(prefix.size_classes) - 1
    max_match_size = min(max(i64((size - rarer_count) * prefix.max_size_ratio) - size, 0), last)
    size_class = i64(classes[u64(min(size, last))])
    span = min(max(i64(classes[u64(max_match_size)]) - size_class + 1, 0), UNLIMITED_SPAN)
    key = u64(u32(key_hash)) >> u64(PREFIX_SHIFT - 32) << u64(PREFIX_SHIFT)
    return key | u64(size_class << MINHASH_SHIFT | span << SPAN_SHIFT)  # type: ignore[no-any-return]


@kernel
def _sort_by_band(postings: UInt64Array, shift: int, ends: Int64Array, out: UInt64Array) -> None:
    """Counting sort by `posting >> 32 >> shift`. `ends` is all zero, and gets each band's end."""
    for posting in postings:
        ends[posting >> u64(32) >> u64(shift)] += 1
    start = 0
    for band in range(len(ends)):
        start, ends[band] = start + ends[band], start
    for posting in postings:
        out[u64(ends[posting >> u64(32) >> u64(shift)])] = posting
        ends[posting >> u64(32) >> u64(shift)] += 1
