"""Grouping lines by owner, and computing the union of each owner's items."""

from collections.abc import Iterator

import numpy as np

from incommon.jit.arrays import (
    Int32Array,
    Int64Array,
    ListArray,
    StringArray,
    compute_offsets,
    nonzero_indices,
    split_ranges,
)
from incommon.jit.parallel import parallel_map
from incommon.sets import ids, lists
from incommon.sets.dictionary import IdDictionary
from incommon.sets.sorting import sort_lists

SORT_BATCH_LINKS = 1 << 18
SAMPLE_STRIDE = 64  # `compact_duplicates` samples one owner in this many, a power of two
# Links are stored in slabs, because malloc returns only large allocations to the system.
MAX_SLAB_LINKS = 1 << 24

Chunk = tuple[Int32Array, ListArray]  # the owner code and the item codes of each line


class SetAggregator:
    """Buffers lines with dictionary-encoded ids, so that a line takes a few bytes."""

    def __init__(self) -> None:
        self.owners, self.items = IdDictionary(), IdDictionary()
        self._line_count = self._link_count = 0
        self._chunks: list[Chunk] = []
        self._slab = np.empty(0, np.int32)
        self._unit_offsets = np.arange(0)  # shared by all chunks whose lists have one item

    @property
    def buffered_count(self) -> int:
        return self._line_count + self._link_count

    def add(self, owners: StringArray, items: StringArray, item_codes: ListArray) -> None:
        link_count = len(item_codes.values)
        if link_count > len(self._slab):
            self._slab = np.empty(max(link_count, min(self._link_count, MAX_SLAB_LINKS)), np.int32)
        values, self._slab = self._slab[:link_count], self._slab[link_count:]
        lists.recode_into(item_codes.values, self.items.encode_ids(items), values)
        owner_codes, offsets = self.owners.encode_ids(owners), item_codes.offsets
        # A line takes 12 bytes. For short lines, as in shuffled rows, store 4 for each link.
        if 0 < link_count < 2 * len(owner_codes):
            if link_count >= len(self._unit_offsets):
                self._unit_offsets = np.arange(2 * link_count)
            offsets = self._unit_offsets[: link_count + 1]
            if not np.array_equal(offsets, item_codes.offsets):
                owner_codes = np.repeat(owner_codes, item_codes.lengths)
        self._append_chunk(owner_codes, ListArray(offsets, values))

    def compact_duplicates(self) -> int:
        """Deduplicate if most of the buffer is duplicates. Return the estimated distinct links."""
        items = np.arange(self.items.size, dtype=np.int32)
        sample, owner_count = [], self.owners.size
        for owners, item_codes in self._chunks:
            lines = nonzero_indices(owners & SAMPLE_STRIDE - 1 == 0)
            sample.append((owners[lines] // SAMPLE_STRIDE, lists.take_lists(item_codes, lines)))
        merged_sample = _merge_chunks(sample, owner_count // SAMPLE_STRIDE + 1, items)
        estimated_links = SAMPLE_STRIDE * len(merged_sample.values)
        if 2 * (owner_count + estimated_links) > self.buffered_count:
            return min(estimated_links, self._link_count)
        self._line_count = self._link_count = 0
        merged = _merge_chunks(self._chunks, owner_count, items)
        self._append_chunk(np.arange(owner_count, dtype=np.int32), merged)
        return self._link_count

    def finish_sorted(self) -> tuple[StringArray, StringArray, ListArray]:
        """Return the owners, the items and each owner's item codes, sorted. Call this last."""
        unsorted_ids = [self.owners.get_ids(), self.items.get_ids()]
        del self.owners, self.items, self._slab
        (owners, owner_ranks), (items, item_ranks) = parallel_map(ids.rank_ids, unsorted_ids)
        for owner_codes in (chunk[0] for chunk in self._chunks):
            lists.recode_into(owner_codes, owner_ranks, owner_codes)
        return owners, items, _merge_chunks(self._chunks, owners.size, item_ranks)

    def _append_chunk(self, owners: Int32Array, item_codes: ListArray) -> None:
        self._chunks.append((owners, item_codes))
        self._line_count += len(owners)
        self._link_count += len(item_codes.values)


def _merge_chunks(chunks: list[Chunk], owner_count: int, item_ranks: Int32Array) -> ListArray:
    """Return each owner's distinct item ranks, ascending. Empties `chunks`, to free memory."""
    lengths = np.zeros(owner_count, np.int64)
    for owners, item_codes in chunks:
        lists.reserve_offsets(item_codes, owners, lengths)
    offsets = compute_offsets(lengths)
    cursors, values = offsets[:-1].copy(), np.empty(offsets[-1], np.int32)

    def pop_chunks() -> Iterator[tuple[ListArray, Int32Array, Int64Array]]:
        while chunks:
            owners, item_codes = chunks.pop()
            yield item_codes, item_ranks, lists.reserve_offsets(item_codes, owners, cursors)

    list(parallel_map(lambda arguments: lists.scatter_lists(*arguments, values), pop_chunks()))
    return _sort_and_deduplicate(ListArray(offsets, values), len(item_ranks))


def _sort_and_deduplicate(item_codes: ListArray, item_count: int) -> ListArray:
    """The result reuses the memory of `item_codes`."""
    old_offsets, values = item_codes
    lengths = np.empty(item_codes.size, np.int64)
    batches = split_ranges(old_offsets, SORT_BATCH_LINKS)

    def sort_batch(batch: tuple[int, int]) -> None:
        first, end = batch
        sort_lists(ListArray(old_offsets[first : end + 1], values), item_count, lengths[first:end])

    list(parallel_map(sort_batch, batches))
    offsets = compute_offsets(lengths)
    for first, end in batches:
        source, target, size = old_offsets[first], offsets[first], offsets[end] - offsets[first]
        if source != target:
            values[target : target + size] = values[source : source + size]
    return ListArray(offsets, values[: offsets[-1]])
