"""The plans and tuning values of a similarity join."""

from dataclasses import dataclass

from msgspec import field

from incommon.algorithms.plan import Plan
from incommon.algorithms.similar.options import JoinOptions, SimilarOptions

SET_BYTES, POSTING_BYTES = 56, 24  # in the memory of Step1's reducer


@dataclass(frozen=True)
class JoinTuning:
    """Sizes and costs that affect a join's speed and memory, but never its exact rows."""

    # For the prefix filter on item pairs. 0 uses single items, and None lets a sample decide.
    item_class_count: int | None = None
    signature_batch_sets: int = 1 << 10  # their signatures stay in a core's cache until hashed
    prefix_batch_links: int = 1 << 18
    bitmap_batch_links: int = 1 << 20
    match_batch_rows: int = 1 << 19
    match_batch_owners: int = 1 << 14  # so that every core gets a batch
    sub_bucket_sets: int = 8192  # in one part of a skewed bucket
    partition_bytes: int = 640 << 20  # for the sets and postings of Step1's reducer
    # The top-k search, in nanoseconds of one core: per indexed link, and per comparison.
    search_indexing_cost: float = 40.0
    search_comparison_cost: float = 5.0


class JoinPlan[OptionsT: JoinOptions](Plan[OptionsT], frozen=True):
    """Both fields refer to items by hash. A collision can slow the join, but not change its rows.

    Attributes:
        frequency_ranks: The result of `prefix_filter.rank_slots`.
        skewed_buckets: (key prefix, sub-bucket count) for each bucket too large for one partition.
    """

    frequency_ranks: str = field(name="item_levels", default="")
    skewed_buckets: list[tuple[int, int]] = field(name="hot_buckets", default_factory=list)
    tuning: JoinTuning = JoinTuning()


class SimilarPlan(JoinPlan[SimilarOptions], frozen=True):
    """If `uses_search`, the top-k search over `shard_count` shards replaces the join."""

    uses_search: bool = field(name="by_search", default=False)
    shard_count: int = field(name="shards", default=1)

    @property
    def streams_bands(self) -> bool:
        """Whether a partition fits all sets, and so can process any number of MinHash bands."""
        fits = SET_BYTES * self.population <= self.tuning.partition_bytes
        return fits and self.options.method != "exact"

    def count_bucket_partitions(self, reducer_count: int) -> int:
        """Return the number of partitions in Step1."""
        if self.streams_bands:
            return reducer_count
        with_all_sets = (self.tuning.partition_bytes - SET_BYTES * self.population) // POSTING_BYTES
        with_one_set_each = self.tuning.partition_bytes // (SET_BYTES + POSTING_BYTES)
        return self.count_partitions(max(with_all_sets, with_one_set_each), reducer_count)
