"""The cost of fitting and scoring, from a histogram of the set sizes.

A comparison is one visit to a link or a weight. The fit visits every pair of an owner's items
twice, and scoring visits up to `item_neighbours` weights for each link.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from incommon.algorithms.cost import COMPARISONS_PER_RECORD, Cost, KmvSketch, count_sizes
from incommon.algorithms.plan import Plan
from incommon.algorithms.recommend.model import is_in_fit_sample
from incommon.algorithms.recommend.options import RecommendOptions
from incommon.config.cluster import TASK_RUNTIME_MB
from incommon.config.option_style import format_option_name, format_options
from incommon.errors import Refusal
from incommon.jit.arrays import Int64Array
from incommon.sets.collection import SetCollection

SKETCH_SIZE = 4096  # estimates the item count to within a few percent
MAX_WEIGHT_COUNT = 1_000_000_000  # 8 GB
# A task's peak memory for each of these, with the temporary copies.
LINK_BYTES, ID_BYTES, WEIGHT_BYTES = 20, 150, 8
MAX_PARTITION_BYTES = 400 << 20  # the job's `records_per_reducer` bounds a partition's links


class RecommendPlan(Plan[RecommendOptions], frozen=True):
    task_data_mb: int = 0  # the memory for the data of the largest task

    def validate_task_memory(self, task_memory_mb: int) -> None:
        """Refuse a job whose largest task would not fit in a container of `task_memory_mb`."""
        if (required_mb := self.task_data_mb + TASK_RUNTIME_MB) > task_memory_mb:
            raise Refusal(
                f"one task of this job needs about {required_mb:,} MB, but "
                f"{format_option_name('task_memory_mb')} is {task_memory_mb:,}. Set "
                f"{format_options(task_memory_mb=required_mb)}, or lower "
                f"{format_option_name('fit_sample')} for fewer training links and "
                f"{format_option_name('item_neighbours')} for a smaller model"
            )


@dataclass(frozen=True)
class RecommendCost:
    """The histograms give the number of owners for each set size, without the empty sets."""

    options: RecommendOptions
    training_sizes: Counter[int]
    scored_sizes: Counter[int]
    items: KmvSketch

    @classmethod
    def from_sets(
        cls, sets: SetCollection, options: RecommendOptions, scored_sizes: Int64Array | None = None
    ) -> Self:
        """`scored_sizes` are the set sizes of the owners to score, if not all are."""
        return cls(
            options,
            count_sizes(sets.sizes[is_in_fit_sample(sets, options.fit_sample)]),
            count_sizes(sets.sizes if scored_sizes is None else scored_sizes),
            KmvSketch.from_sets(sets, SKETCH_SIZE),
        )

    def merge(self, other: Self) -> Self:
        return type(self)(
            self.options,
            self.training_sizes + other.training_sizes,
            self.scored_sizes + other.scored_sizes,
            self.items.merge(other.items),
        )

    def make_plan(self, file_count: int) -> RecommendPlan:
        self._validate_limits()
        cost, owner_count = self._estimate_cost(), self.scored_sizes.total()
        scoring_work = cost.rows + self._count_weight_visits() / COMPARISONS_PER_RECORD
        records = _sum_powers(self.scored_sizes, 1) + round(scoring_work)
        return RecommendPlan(
            self.options,
            owner_count,
            file_count,
            records,
            counters={"scored_owners": owner_count},
            task_data_mb=self._estimate_task_bytes() >> 20,
        )

    def _estimate_task_bytes(self) -> int:
        """The fitting task holds all training links, and each scoring task the whole model."""
        fit_bytes = LINK_BYTES * _sum_powers(self.training_sizes, 1)
        fit_bytes += ID_BYTES * self.training_sizes.total()
        partition_bytes = min(LINK_BYTES * _sum_powers(self.scored_sizes, 1), MAX_PARTITION_BYTES)
        scoring_bytes = WEIGHT_BYTES * self._estimate_weight_count() + partition_bytes
        return max(fit_bytes, scoring_bytes) + ID_BYTES * self.items.estimated_count

    @property
    def is_within_limits(self) -> bool:
        is_too_large = self._estimate_weight_count() > MAX_WEIGHT_COUNT
        return not is_too_large and not self._estimate_cost().exceeds(self._limit)

    @property
    def _limit(self) -> Cost:
        return Cost.get_limit(self.options, self.scored_sizes.total())

    def _estimate_cost(self) -> Cost:
        rows = self.scored_sizes.total() * min(self.options.top_k, self.items.estimated_count)
        return Cost(rows, 2 * _sum_powers(self.training_sizes, 2) + self._count_weight_visits())

    def _count_weight_visits(self) -> int:
        row_length = min(self.options.item_neighbours, self.items.estimated_count)
        return _sum_powers(self.scored_sizes, 1) * row_length

    def _estimate_weight_count(self) -> int:
        row_length = min(self.options.item_neighbours, self.items.estimated_count)
        sizes = self.training_sizes.items()
        pair_count = sum(count * size * min(size - 1, row_length) for size, count in sizes)
        return min(pair_count, self.items.estimated_count * row_length)

    def _validate_limits(self) -> None:
        if self.is_within_limits:
            return
        remedies = list(self._find_remedies())
        if (weight_count := self._estimate_weight_count()) > MAX_WEIGHT_COUNT:
            advice = "".join(f"\n  {remedy}" for remedy in remedies)
            raise Refusal(
                f"the model would have about {weight_count:,} weights, and the limit is "
                f"{MAX_WEIGHT_COUNT:,}.{advice}"
            )
        cause = (
            "The fit visits every pair of an owner's items, and the largest set has "
            f"{max(self.training_sizes, default=0):,}."
        )
        if (cost := self._estimate_cost()).comparisons <= self._limit.comparisons:
            cause = f"{self.scored_sizes.total():,} owners get {self.options.top_k:,} rows each."
        raise cost.make_refusal(self._limit, cause, remedies)

    def _find_remedies(self) -> Iterator[str]:
        """Yield each change of one setting that brings the job within its limits."""
        max_size = max(self.training_sizes + self.scored_sizes, default=0)
        if (max_items := self._find_max_value("max_items", max_size)) > 1 and any(
            size <= max_items for size in self.scored_sizes
        ):
            yield f"{format_options(max_items=max_items)} filters out the owners with more items"
        if top_k := self._find_max_value("top_k", self.options.top_k):
            yield f"{format_options(top_k=top_k)} writes fewer rows for each owner"
        if neighbours := self._find_max_value("item_neighbours", self.options.item_neighbours):
            yield f"{format_options(item_neighbours=neighbours)} keeps a smaller model"

    def _find_max_value(self, name: str, upper_bound: int) -> int:
        """Return the largest value of a setting at which the job is within its limits, or 0."""

        def is_refused(value: int) -> bool:
            options = self.options.with_explicit_settings({name: value})
            return not self.with_options(options).is_within_limits

        return bisect_left(range(1, upper_bound + 1), True, key=is_refused)

    def with_options(self, options: RecommendOptions) -> Self:
        """Return the cost under other options, with the same `fit_sample` and no more owners."""

        def filter_sizes(sizes: Counter[int]) -> Counter[int]:
            max_items = options.max_items or np.inf
            return Counter({size: count for size, count in sizes.items() if size <= max_items})

        histograms = filter_sizes(self.training_sizes), filter_sizes(self.scored_sizes)
        return type(self)(options, *histograms, self.items)


def _sum_powers(histogram: Counter[int], exponent: int) -> int:
    return int(sum(count * size**exponent for size, count in histogram.items()))
