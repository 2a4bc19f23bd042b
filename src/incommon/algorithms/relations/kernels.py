"""Enumerates every pair of items in each set as a (pair, owner) record, and groups the records.

A pair start is a link, `owner << 32 | position`, whose item is the first of at least one pair.
Each list of `item_codes` is ascending.
"""

from typing import NamedTuple

from incommon.jit.arrays import BoolMask, Int32Array, Int64Array, ListArray, UInt64Array
from incommon.jit.bits import PREFETCH_DISTANCE, prefetch, u32, u64
from incommon.jit.kernel import inline_kernel, kernel
from incommon.sets.lists import get_list


class PairPartition(NamedTuple):
    """Selects the pairs of one partition. The two arrays are indexed by item code.

    A pair belongs to the partition of its first item. A popular item would overload that
    partition, so its pairs go to the sum of both items' partitions, modulo `partition_count`.
    """

    item_partitions: Int32Array
    is_popular: BoolMask
    partition_id: int
    partition_count: int


class RecordLayout(NamedTuple):
    """A record is a uint64. From the high bits down: first item - `base`, second item, owner."""

    item_bits: int
    owner_bits: int


@inline_kernel
def _has_popular_pair(partition: PairPartition, popular_item: int, second: int) -> bool:
    total = partition.item_partitions[popular_item] + partition.item_partitions[second]
    return bool(total % partition.partition_count == partition.partition_id)


@inline_kernel
def _can_start_pair(partition: PairPartition, item: int) -> bool:
    is_popular = partition.is_popular[item]
    return bool(is_popular or partition.item_partitions[item] == partition.partition_id)


@kernel
def mark_required_links(
    item_codes: ListArray, partition: PairPartition, popular_items: Int32Array, out: BoolMask
) -> None:
    """Mark the links that the partition's pairs may use. `popular_items` is a workspace."""
    for owner in range(len(item_codes.offsets) - 1):
        offset, popular_count, is_started = item_codes.offsets[owner], 0, False
        for position, item in enumerate(get_list(item_codes, owner)):
            is_popular = partition.is_popular[item]
            is_started |= not is_popular and _can_start_pair(partition, item)
            is_required = is_started or is_popular
            for popular_item in popular_items[:popular_count]:
                is_required |= _has_popular_pair(partition, popular_item, item)
            if is_popular:
                popular_items[popular_count], popular_count = item, popular_count + 1
            out[offset + position] = is_required


@kernel
def count_pair_starts(
    item_codes: ListArray, partition: PairPartition, starts: Int64Array, records: Int64Array
) -> None:
    """Count for each item its pair `starts`, and an upper bound of the `records` that they give."""
    for owner in range(len(item_codes.offsets) - 1):
        items = get_list(item_codes, owner)
        for position in range(len(items) - 1):
            if _can_start_pair(partition, u32(items[position])):
                starts[u32(items[position])] += 1
                records[u32(items[position])] += len(items) - 1 - position


@kernel
def find_pair_starts(
    item_codes: ListArray, partition: PairPartition, cursors: Int64Array, out: UInt64Array
) -> None:
    """Write the pair starts to `out`, grouped by item. `cursors` has each item's first offset."""
    for owner in range(len(item_codes.offsets) - 1):
        items = get_list(item_codes, owner)
        for position in range(len(items) - 1):
            item = u32(items[position])
            if _can_start_pair(partition, item):
                out[u64(cursors[item])] = u64(owner) << u64(32) | u64(position)
                cursors[item] += 1


@kernel
def encode_records(
    item_codes: ListArray,
    partition: PairPartition,
    starts: UInt64Array,
    base: int,
    layout: RecordLayout,
    out: UInt64Array,
) -> int:
    """Write the records of the pair `starts`, whose items are from `base` up. Return the count."""
    count, last = u64(0), len(starts) - 1
    for index, start in enumerate(starts):
        upcoming = starts[min(index + PREFETCH_DISTANCE // 2, last)]
        prefetch(item_codes.offsets, starts[min(index + PREFETCH_DISTANCE, last)] >> u64(32))
        prefetch(item_codes.values, item_codes.offsets[upcoming >> u64(32)] + u32(upcoming))
        owner = start >> u64(32)
        items = get_list(item_codes, u32(owner))[u32(start) :]
        first = items[0]
        fixed_bits = u64(first - base) << u64(layout.item_bits + layout.owner_bits) | owner
        has_all_pairs = not partition.is_popular[first]
        for second in items[1:]:
            out[count] = fixed_bits | u64(second) << u64(layout.owner_bits)
            count += u64(has_all_pairs or _has_popular_pair(partition, first, second))
    return int(count)


@kernel
def decode_records(
    records: UInt64Array,
    base: int,
    layout: RecordLayout,
    min_common: int,
    out: tuple[Int32Array, Int32Array, ListArray],
) -> tuple[int, int]:
    """Write both items and the owners of each pair with `min_common` of the sorted `records`.

    Return the number of pairs written, and the number that had fewer records.
    """
    items_a, items_b, owners = out
    owner_bits, item_bits = u64(layout.owner_bits), u64(layout.item_bits)
    owner_mask, item_mask = (u64(1) << owner_bits) - u64(1), (u64(1) << item_bits) - u64(1)
    row = pair_count = cursor = row_start = owners.offsets[0] = 0
    last = len(records) - 1
    for index in range(last + 1):
        pair = records[index] >> owner_bits
        items_a[u64(row)], items_b[u64(row)] = u64(base) + (pair >> item_bits), pair & item_mask
        owners.values[u64(cursor)] = records[index] & owner_mask
        cursor = owners.offsets[u64(row + 1)] = cursor + 1
        # Branchless, because the runs are short and uneven, and branches would be mispredicted.
        is_end = (index == last) | (records[u64(min(index + 1, last))] >> owner_bits != pair)
        is_kept = is_end & (cursor - row_start >= min_common)
        row, pair_count = row + is_kept, pair_count + is_end
        row_start = cursor if is_kept else row_start
        cursor = row_start if is_end else cursor
    return row, pair_count - row
