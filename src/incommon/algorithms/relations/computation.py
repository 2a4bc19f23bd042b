"""The rows of `relations`, for both engines, and their cost."""

import heapq
from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from typing import Self

import numpy as np
from msgspec import field

from incommon.algorithms.base import Computation
from incommon.algorithms.cost import Cost, HeavyHitters, count_sizes
from incommon.algorithms.plan import Plan
from incommon.algorithms.relations import kernels
from incommon.algorithms.relations.kernels import PairPartition, RecordLayout
from incommon.algorithms.relations.options import RelationsOptions
from incommon.config.option_style import format_options
from incommon.jit.arrays import ListArray, compute_offsets, split_ranges
from incommon.sets.batches import BATCH_ROWS, Batch, Batches, IdColumn, ListColumn
from incommon.sets.collection import SetCollection

REPORTED_OWNERS = 3  # how many of the largest sets a refusal names
# The items that more than this fraction of the owners have are too popular for one partition.
POPULAR_FRACTION, MAX_POPULAR_ITEMS = 0.05, 16


class RelationsPlan(Plan[RelationsOptions], frozen=True):
    # The hashes of the items that are too popular for one partition.
    common_items: list[int] = field(default_factory=list)


class RelationsComputation(Computation[RelationsOptions, RelationsPlan]):
    plan_type = RelationsPlan

    def estimate_cost(self, sets: SetCollection, options: RelationsOptions) -> RelationsCost:
        return RelationsCost.from_sets(sets, options)

    def make_batches(self, sets: SetCollection, plan: RelationsPlan) -> Batches:
        return make_relation_batches(sets, plan.options)


def make_relation_batches(
    sets: SetCollection, options: RelationsOptions, partition: PairPartition | None = None
) -> Batches:
    """Return the rows of `partition`, or all rows. Each batch has a range of first items."""
    item_count = sets.items.size
    if partition is None:
        partition = PairPartition(np.zeros(item_count, np.int32), np.zeros(item_count, bool), 0, 1)
    start_counts, record_counts = np.zeros((2, item_count), np.int64)
    kernels.count_pair_starts(sets.item_codes, partition, start_counts, record_counts)
    start_offsets, record_offsets = compute_offsets(start_counts), compute_offsets(record_counts)
    pair_starts = np.empty(start_offsets[-1], np.uint64)
    kernels.find_pair_starts(sets.item_codes, partition, start_offsets[:-1].copy(), pair_starts)
    layout = RecordLayout(item_count.bit_length(), len(sets).bit_length())

    def make_batch(base: int, end: int) -> Batch:
        records = np.empty(record_offsets[end] - record_offsets[base], np.uint64)
        starts = pair_starts[start_offsets[base] : start_offsets[end]]
        count = kernels.encode_records(sets.item_codes, partition, starts, base, layout, records)
        (records := records[:count]).sort()
        items_a, items_b, owners = np.empty((3, count), np.int32)
        offsets = np.empty(count + 1, np.int64)
        out, min_common = (items_a, items_b, ListArray(offsets, owners)), options.min_common
        row_count, rare_pairs = kernels.decode_records(records, base, layout, min_common, out)
        link_count = int(offsets[row_count])
        return Batch.from_columns(
            IdColumn(sets.items, items_a[:row_count]),
            IdColumn(sets.items, items_b[:row_count]),
            ListColumn(sets.owners, ListArray(offsets[: row_count + 1], owners[:link_count])),
            rows=row_count,
            written_links=link_count,
            rare_pairs=rare_pairs,
            rare_links=count - link_count,
        )

    item_ranges = split_ranges(record_offsets, BATCH_ROWS, 1 << (64 - sum(layout)))
    return [partial(make_batch, *item_range) for item_range in item_ranges]


@dataclass(frozen=True)
class RelationsCost:
    """Counts the (pair, owner) records exactly. `largest_sets` are (size, owner id)."""

    options: RelationsOptions
    owners_by_size: Counter[int]
    largest_sets: list[tuple[int, str]]
    top_items: HeavyHitters

    @classmethod
    def from_sets(cls, sets: SetCollection, options: RelationsOptions) -> Self:
        owners = np.argsort(sets.sizes)[-REPORTED_OWNERS:]
        largest_sets = [(int(sets.sizes[owner]), sets.owners.get_string(owner)) for owner in owners]
        top_items = HeavyHitters.from_sets(sets, MAX_POPULAR_ITEMS)
        return cls(options, count_sizes(sets.sizes), largest_sets, top_items)

    def merge(self, other: Self) -> Self:
        return replace(
            self,
            owners_by_size=self.owners_by_size + other.owners_by_size,
            largest_sets=heapq.nlargest(REPORTED_OWNERS, self.largest_sets + other.largest_sets),
            top_items=self.top_items.merge(other.top_items),
        )

    def make_plan(self, file_count: int) -> RelationsPlan:
        owner_count, sizes = self.owners_by_size.total(), sorted(self.owners_by_size)
        totals = list(accumulate(self.owners_by_size[n] * n * (n - 1) // 2 for n in sizes))
        record_count = max(totals, default=0)
        cost, limit = self._estimate_cost(record_count), Cost.get_limit(self.options, owner_count)
        if cost.exceeds(limit):
            # Filtering owners lowers the default limits, but never below those for no owners.
            min_limit = Cost.get_limit(self.options, 0)
            end = sum(not self._estimate_cost(total).exceeds(min_limit) for total in totals)
            remedies = [
                f"{format_options(max_items=size)} filters out the owners with more items"
                for size in sizes[:end][-1:]
            ]
            largest_sets = sorted(self.largest_sets, reverse=True)
            owners = ", ".join(f"{owner} ({size:,})" for size, owner in largest_sets)
            cause = f"The owners with the most items are {owners}."
            raise cost.make_refusal(limit, cause, remedies)
        popular = self.top_items.hashes[self.top_items.counts > POPULAR_FRACTION * owner_count]
        counters = {"pair_links": record_count}
        return RelationsPlan(
            self.options, owner_count, file_count, record_count, counters, popular.tolist()
        )

    def _estimate_cost(self, record_count: int) -> Cost:
        """Each row takes at least `min_common` records."""
        return Cost(record_count // self.options.min_common, record_count)
