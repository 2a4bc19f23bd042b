"""`SetCollection`: owners and their item sets, which every algorithm takes as input."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from incommon.jit.arrays import (
    ArrayBlock,
    BoolMask,
    Int32Array,
    Int64Array,
    ListArray,
    StringArray,
    UInt32Array,
    UInt64Array,
    compute_offsets,
)
from incommon.sets import dictionary, ids, lists
from incommon.sets.aggregator import SetAggregator
from incommon.sets.duplicates import DuplicateSets, compute_fingerprints, find_duplicate_sets

LINKS_PER_ID = 6  # the memory of an id, relative to that of a link


@dataclass(frozen=True)
class SetCollection:
    """Owner `i` has the items whose indices in `items` are list `i` of `item_codes`.

    A reader yields one owner for each line. After `merge_sets`, the owners, the items and each
    list are distinct and in byte order.
    """

    owners: StringArray
    items: StringArray
    item_codes: ListArray

    @classmethod
    def from_mapping(cls, sets: Mapping[str, Iterable[str]]) -> SetCollection:
        """Convert a small mapping from owners to items."""
        rows = [list(items) for items in sets.values()]
        all_items = ids.from_strings([item for row in rows for item in row])
        items, codes = dictionary.dictionary_encode(all_items)
        item_codes = ListArray(compute_offsets(np.array(list(map(len, rows)), np.int64)), codes)
        return merge_sets([cls(ids.from_strings(list(sets)), items, item_codes)])

    def __len__(self) -> int:
        return self.owners.size

    @property
    def link_count(self) -> int:
        return len(self.item_codes.values)

    @property
    def estimated_size(self) -> int:
        """The memory that processing the sets takes, in units of one link."""
        return self.link_count + LINKS_PER_ID * (len(self) + self.items.size)

    @cached_property
    def sizes(self) -> Int64Array:
        return self.item_codes.lengths

    @cached_property
    def owner_hashes(self) -> UInt32Array:
        return ids.hash_ids(self.owners)

    @cached_property
    def item_hashes(self) -> UInt32Array:
        return ids.hash_ids(self.items)

    @cached_property
    def item_counts(self) -> Int64Array:
        return lists.count_values(self.item_codes.values, self.items.size)

    @cached_property
    def fingerprints(self) -> UInt64Array:
        return compute_fingerprints(self.item_codes, self.item_hashes)

    @cached_property
    def duplicates(self) -> DuplicateSets:
        return find_duplicate_sets(self.item_codes, self.fingerprints)

    def transpose(self) -> SetCollection:
        """Return each item with the set of its owners."""
        owner_codes = lists.transpose_lists(self.item_codes, self.items.size)
        return SetCollection(self.items, self.owners, owner_codes)

    def get_partition_ids(self, partition_count: int) -> Int32Array:
        return (self.owner_hashes % np.uint32(partition_count)).astype(np.int32)

    def take_owners(self, owner_indices: Int32Array) -> Self:
        """Return the owners at `owner_indices`, without the items that none of them has."""
        return self.with_item_codes(owner_indices, lists.take_lists(self.item_codes, owner_indices))

    def with_item_codes(self, owner_indices: Int32Array, item_codes: ListArray) -> Self:
        """Like `take_owners`, but replace their sets by `item_codes`, which index `self.items`."""
        used_codes, new_codes = lists.compact_codes(item_codes.values, self.items.size)
        owners = ids.take_ids(self.owners, owner_indices)
        items = ids.take_ids(self.items, used_codes)
        return type(self)(owners, items, ListArray(item_codes.offsets, new_codes))

    def filter_links(self, mask: BoolMask) -> Self:
        """Return all owners with only the links that `mask` selects from `item_codes.values`."""
        all_owners = np.arange(len(self), dtype=np.int32)
        return self.with_item_codes(all_owners, lists.filter_values(self.item_codes, mask))

    def split_by_partition(self, partition_count: int, step: int = 1) -> Iterator[SetCollection]:
        """Yield the owners of each run of `step` consecutive hash partitions."""
        if partition_count == step:
            return iter([self])
        group_ids = self.get_partition_ids(partition_count) // step
        groups = lists.group_indices(group_ids, partition_count // step)
        return (self.take_owners(groups.get_list(index)) for index in range(groups.size))

    def to_arrays(self) -> ArrayBlock:
        """Return the input of `from_arrays`. Lengths compress much better than offsets."""
        owners = self.owners.data, self.owners.lengths.astype(np.uint16)
        items = self.items.data, self.items.lengths.astype(np.uint16)
        return [*owners, *items, self.sizes.astype(np.int32), self.item_codes.values]

    @classmethod
    def from_arrays(cls, arrays: ArrayBlock) -> Self:
        owners, items = ids.from_lengths(*arrays[:2]), ids.from_lengths(*arrays[2:4])
        sizes, values = arrays[4:]
        return cls(owners, items, ListArray(compute_offsets(sizes), values))


def merge_sets(
    partial_sets: Iterable[SetCollection],
    check_counts: Callable[[int, int, int], None] | None = None,
    min_compaction_count: int = 1 << 22,
) -> SetCollection:
    """Return each owner with the union of its sets, in byte order.

    `check_counts` receives growing lower bounds on the distinct owners, items and links. Duplicate
    links are removed early once `min_compaction_count` lines and links are buffered.
    """
    aggregator, compaction_count, link_count = SetAggregator(), min_compaction_count, 0
    for sets in partial_sets:
        aggregator.add(sets.owners, sets.items, sets.item_codes)
        if aggregator.buffered_count >= compaction_count:
            link_count = aggregator.compact_duplicates()
            compaction_count = max(aggregator.buffered_count * 3 // 2, min_compaction_count)
        if check_counts:
            check_counts(aggregator.owners.size, aggregator.items.size, link_count)
    merged = SetCollection(*aggregator.finish_sorted())
    if check_counts:
        check_counts(len(merged), merged.items.size, merged.link_count)
    return merged
