"""The cost of a nearest neighbour search, from a histogram of the posting list lengths.

The unit, a comparison, is the time that ScanCount takes for one posting: a few nanoseconds.
"""

from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from msgspec import field

from incommon.algorithms.cost import COMPARISONS_PER_RECORD, Cost, KmvSketch, count_sizes
from incommon.algorithms.nearest.bit_sliced_counters import TILE_BITS, VECTOR_BITS
from incommon.algorithms.nearest.options import NearestOptions
from incommon.algorithms.plan import Plan
from incommon.config.jobs import JobOptions
from incommon.config.option_style import format_options
from incommon.jit.arrays import BoolMask, Int64Array
from incommon.sets.collection import SetCollection

MIN_BITMAP_DENSITY = 1 / 256  # Above it, an item's bitmap is faster than its posting list.
SKETCH_SIZE = 4096  # estimates the item count to within a few percent
LINKS_PER_ID = 8  # An id takes as much of a task's memory as this many links.
SHARD_LINKS = 24_000_000  # about 500 MB during the search


def estimate_bit_sliced_cost(
    candidate_count: int, posting_lengths: Int64Array, has_bitmap: BoolMask
) -> tuple[Int64Array, int]:
    """Return the cost that each item adds to a bit-sliced query, and a query's fixed cost."""
    vectors, tiles = -(-candidate_count // VECTOR_BITS), -(-candidate_count // TILE_BITS)
    return np.where(has_bitmap, vectors // 2, posting_lengths // 2 + 2 * tiles), 6 * vectors + 100


def estimate_search_cost(
    set_count: int, posting_lengths: Int64Array, item_counts: Int64Array, top_k: int
) -> Cost:
    """Estimate a self-search in which `item_counts[i]` items have `posting_lengths[i]` owners.

    Each query uses its cheaper method, so the cheaper of two uniform plans is an upper bound.
    """
    links = posting_lengths * item_counts.astype(np.float64)
    has_bitmap = posting_lengths > MIN_BITMAP_DENSITY * set_count
    item_costs, fixed_cost = estimate_bit_sliced_cost(set_count, posting_lengths, has_bitmap)
    all_bit_sliced = (links * item_costs).sum() + set_count * fixed_cost
    best_by_item = (links * np.minimum(posting_lengths, item_costs + fixed_cost)).sum()
    rows = min(set_count * min(top_k, set_count - 1), (links * (posting_lengths - 1)).sum())
    return Cost(max(rows, 0), float(min(all_bit_sliced, best_by_item)))


def validate_limits(
    cost: Cost, options: NearestOptions, set_count: int, cause: str, *remedies: str
) -> None:
    """Raise Refusal if `cost` exceeds a limit. Suggest a lower `top_k` where that suffices."""
    limit = Cost.get_limit(options, set_count)
    if cost.exceeds(limit):
        if cost.comparisons <= limit.comparisons and limit.rows >= set_count:
            top_k = format_options(top_k=int(limit.rows // set_count))
            remedies = (f"{top_k} writes fewer rows for each id", *remedies)
        raise cost.make_refusal(limit, cause, list(remedies))


class ShardedPlan[OptionsT: JobOptions](Plan[OptionsT], frozen=True):
    shard_count: int = field(name="shards", default=1)  # a task searches one shard at a time


def make_sharded_plan[OptionsT: JobOptions](
    options: OptionsT, owner_count: int, file_count: int, link_count: int, id_count: int, cost: Cost
) -> ShardedPlan[OptionsT]:
    record_count = link_count + round(cost.rows + cost.comparisons / COMPARISONS_PER_RECORD)
    shard_count = (link_count + LINKS_PER_ID * id_count) // SHARD_LINKS + 1
    return ShardedPlan(options, owner_count, file_count, record_count, shard_count=shard_count)


@dataclass(frozen=True)
class OwnersCost:
    """The cost of `of = "owners"`, extrapolated from the largest partition: an unbiased sample."""

    options: NearestOptions
    owner_count: int
    link_count: int
    sample_size: int
    items_by_owner_count: Counter[int]

    @classmethod
    def from_sets(cls, sets: SetCollection, options: NearestOptions) -> Self:
        owner_count, link_count = int(np.count_nonzero(sets.sizes)), sets.link_count
        return cls(options, owner_count, link_count, owner_count, count_sizes(sets.item_counts))

    def merge(self, other: Self) -> Self:
        return replace(
            max(self, other, key=lambda estimate: estimate.sample_size),
            owner_count=self.owner_count + other.owner_count,
            link_count=self.link_count + other.link_count,
        )

    def make_plan(self, file_count: int) -> Plan[NearestOptions]:
        options, owner_count = self.options, self.owner_count
        lengths, item_counts = _histogram_to_arrays(self.items_by_owner_count)
        lengths = lengths * owner_count // max(self.sample_size, 1)
        cost = estimate_search_cost(owner_count, lengths, item_counts, options.top_k)
        limits = zip(Cost.get_limit(options, 0), cost, strict=True)
        fraction = min(limit / max(estimate, 1) for limit, estimate in limits)
        # Half of the owners that would just fit, because some cost more than others.
        count = int(owner_count * fraction / 2)
        cause = f"Each of {owner_count:,} owners is compared with all that share an item with it."
        remedy = f"an input with {count:,} of them fits: incommon nearest SOME --against ALL"
        validate_limits(cost, options, owner_count, cause, *[remedy] * (count > 0))
        id_count = owner_count + int(item_counts.sum())
        return make_sharded_plan(options, owner_count, file_count, self.link_count, id_count, cost)


@dataclass(frozen=True)
class ItemsCost:
    """The cost of `of = "items"`, where each owner's set is a posting list."""

    options: NearestOptions
    owners_by_size: Counter[int]
    items: KmvSketch

    @classmethod
    def from_sets(cls, sets: SetCollection, options: NearestOptions) -> Self:
        return cls(options, count_sizes(sets.sizes), KmvSketch.from_sets(sets, SKETCH_SIZE))

    def merge(self, other: Self) -> Self:
        owners_by_size = self.owners_by_size + other.owners_by_size
        return type(self)(self.options, owners_by_size, self.items.merge(other.items))

    def make_plan(self, file_count: int) -> Plan[NearestOptions]:
        options, item_count = self.options, self.items.estimated_count
        sizes, counts = _histogram_to_arrays(self.owners_by_size)

        def estimate_cost(end: int) -> Cost:
            return estimate_search_cost(item_count, sizes[:end], counts[:end], options.top_k)

        limit, cost = Cost.get_limit(options, item_count), estimate_cost(len(sizes))
        end = bisect_left(
            range(len(sizes)), True, key=lambda i: estimate_cost(i + 1).exceeds(limit)
        )
        remedies = (
            f"{format_options(max_items=size)} filters out the owners with more items"
            for size in sizes[:end][-1:].tolist()
        )
        cause = f"The largest set has {sizes.max(initial=0):,} items, which are all compared."
        validate_limits(cost, options, item_count, cause, *remedies)
        owner_count, link_count = int(counts.sum()), int(sizes @ counts)
        id_count = item_count + owner_count
        return make_sharded_plan(options, owner_count, file_count, link_count, id_count, cost)


def _histogram_to_arrays(histogram: Counter[int]) -> tuple[Int64Array, Int64Array]:
    """Return the ascending values, and their frequencies."""
    table = np.array(sorted(histogram.items()), np.int64).reshape(-1, 2)
    return table[:, 0], table[:, 1]
