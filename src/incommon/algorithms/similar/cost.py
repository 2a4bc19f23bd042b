"""The cost of a similarity join, extrapolated from a sample. Pair counts scale quadratically."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from msgspec import structs

from incommon.algorithms.cost import Cost
from incommon.algorithms.nearest.cost import make_sharded_plan
from incommon.algorithms.similar import top_k_search
from incommon.algorithms.similar.join import Join, PairFinder
from incommon.algorithms.similar.options import JoinOptions, SimilarOptions
from incommon.algorithms.similar.plan import JoinPlan, JoinTuning, SimilarPlan
from incommon.algorithms.similar.prefix_filter import count_slots, rank_slots
from incommon.algorithms.similar.sampling import COMPARISON_COST, Sample, SampleJoin, select_method
from incommon.config.option_style import format_options
from incommon.errors import Refusal
from incommon.jit.arrays import BoolMask, Int64Array, UInt32Array, nonzero_indices
from incommon.sets.collection import SetCollection

# Remedies are evaluated on a subsample, so that a refusal is quick. To allow for its sampling
# error, their cost must be below the limits by this factor.
REMEDY_MARGIN = 2
WHOLE_BAND_SPEEDUP = 4  # a posting is this much cheaper to shuffle if no set is sent with it
MAX_LISTED_ITEMS = 50
SUGGESTED_TOP_K = 10
MIN_CLUSTER_DEGREE = 100  # from this many matches of one owner, a refusal suggests groups


def describe_minhash_remedy() -> str:
    return f"{format_options(method='minhash')} needs fewer comparisons, but may miss a few pairs"


def describe_top_k_remedy(top_k: int) -> str:
    return f"{format_options(top_k=top_k)} keeps only each owner's best matches"


@dataclass(frozen=True)
class JoinCost[OptionsT: JoinOptions]:
    """The cost of finding a join's candidates and connected components, without listing matches.

    Identical sets add rows but no comparisons, so `distinct_sample` contains each set only once.
    """

    options: OptionsT
    tuning: JoinTuning
    population: int
    slot_counts: Int64Array
    owner_sample: Sample
    distinct_sample: Sample

    @classmethod
    def from_sets(cls, sets: SetCollection, options: OptionsT, tuning: JoinTuning) -> Self:
        def summarize_owners() -> tuple[Int64Array, Sample]:
            slot_counts = count_slots(sets.item_hashes, sets.item_counts)
            return slot_counts, Sample.from_sets(sets, is_distinct=False)

        with ThreadPoolExecutor(1) as pool:  # each thread makes one pass over all links
            future = pool.submit(summarize_owners)
            distinct_sample = Sample.from_sets(sets, is_distinct=True)
        population = int(np.count_nonzero(sets.sizes))
        return cls(options, tuning, population, *future.result(), distinct_sample)

    def merge(self, other: Self) -> Self:
        return replace(
            self,
            population=self.population + other.population,
            slot_counts=self.slot_counts + other.slot_counts,
            owner_sample=self.owner_sample.merge(other.owner_sample),
            distinct_sample=self.distinct_sample.merge(other.distinct_sample),
        )

    def make_plan(self, file_count: int) -> JoinPlan[OptionsT]:
        """Return the plan, whose options name the method that will run."""
        self._validate_limits()
        return structs.replace(self.sample_join.plan, file_count=file_count)

    @property
    def link_count(self) -> int:
        return int(self.slot_counts.sum())

    @cached_property
    def sample_join(self) -> SampleJoin[OptionsT]:
        return select_method(self.distinct_sample, self._initial_plan, self.link_count)

    @cached_property
    def cost(self) -> Cost:
        return self._estimate_components_cost()

    @cached_property
    def _initial_plan(self) -> JoinPlan[OptionsT]:
        ranks = rank_slots(self.slot_counts)
        return JoinPlan(
            self.options, self.population, 1, 0, frequency_ranks=ranks, tuning=self.tuning
        )

    def _estimate_components_cost(self) -> Cost:
        """Sets of one component need no comparison, so only the false positives count."""
        join = self.sample_join
        return Cost(self.population, join.false_positive_count + join.false_positive_items)

    def _validate_limits(self) -> None:
        if self.cost.exceeds(limit := Cost.get_limit(self.options, self.population)):
            remedies = [describe_minhash_remedy()] if self._fits_with_minhash(limit) else []
            remedies += self._find_remedies(limit)
            raise self.cost.make_refusal(limit, self._describe_cause(), remedies)

    def _fits_with_minhash(self, limit: Cost) -> bool:
        """Repeat the estimate that a MinHash run would make. It saves comparisons, but no rows."""
        if self.options.method != "exact" or self.cost.rows > limit.rows:
            return False
        try:
            return not self._replace_options(method="minhash").cost.exceeds(limit)
        except Refusal:  # the threshold is too low for MinHash
            return False

    def _describe_cause(self) -> str:
        sets = self.owner_sample.sets
        items = ", ".join(
            f"{sets.items.get_string(item)} ({sets.item_counts[item] / len(sets):.0%} of owners)"
            for item in np.argsort(-sets.item_counts, kind="stable")[:6]
        )
        return f"The most frequent items are {items}."

    def _find_remedies(self, limit: Cost) -> Iterator[str]:
        """For each of three settings, yield the smallest change that brings the cost in limits."""
        base = self._map_samples(Sample.draw_subsample)
        safe_limit = Cost(*(value / REMEDY_MARGIN for value in limit))
        for variants in (base._vary_ignore_items(), base._vary_min_items(), base._vary_threshold()):
            for remedy, variant in variants:
                if not variant.cost.exceeds(safe_limit):
                    yield remedy
                    break

    def _vary_threshold(self) -> Iterator[tuple[str, Self]]:
        for value in (0.5, 0.7, 0.8, 0.9, 0.95, 1):
            if (threshold := Fraction(str(value))) > self.options.threshold:
                remedy = f"{format_options(threshold=value)} finds only more similar pairs"
                yield remedy, self._replace_options(threshold=threshold)

    def _vary_min_items(self) -> Iterator[tuple[str, Self]]:
        def select_links(min_items: int, sets: SetCollection) -> BoolMask:
            return np.repeat(sets.sizes >= min_items, sets.sizes)

        for min_items in (2, 3, 5, 10):
            if np.mean(self.owner_sample.sets.sizes >= min_items) > 0.5:
                remedy = f"{format_options(min_items=min_items)} filters out the smallest sets"
                yield remedy, self._filter_links(partial(select_links, min_items))

    def _vary_ignore_items(self) -> Iterator[tuple[str, Self]]:
        def select_links(ignored_hashes: UInt32Array, sets: SetCollection) -> BoolMask:
            return ~np.isin(sets.item_hashes, ignored_hashes)[sets.item_codes.values]

        sample = self.owner_sample.sets
        for share in (0.5, 0.2, 0.05):
            items = nonzero_indices(sample.item_counts > max(share * len(sample), 1))
            if 0 < len(items) <= MAX_LISTED_ITEMS:
                remedy = (
                    f"{format_options(ignore_items='FILE')} filters out the items that FILE lists, "
                    f"one per line: {', '.join(map(sample.items.get_string, items.tolist()))}"
                )
                yield remedy, self._filter_links(partial(select_links, sample.item_hashes[items]))

    def _filter_links(self, select_links: Callable[[SetCollection], BoolMask]) -> Self:
        return self._map_samples(
            lambda sample: sample._replace(sets=sample.sets.filter_links(select_links(sample.sets)))
        )

    def _map_samples(self, transform: Callable[[Sample], Sample]) -> Self:
        owners, distinct = transform(self.owner_sample), transform(self.distinct_sample)
        return replace(self, owner_sample=owners, distinct_sample=distinct)

    def _replace_options(self, **changes: Any) -> Self:
        return replace(self, options=replace(self.options, **changes))


class SimilarCost(JoinCost[SimilarOptions]):
    """The cost of listing the matches, by the join or by the top-k search."""

    def make_plan(self, file_count: int) -> SimilarPlan:
        self._validate_limits()
        if cost := self._search_cost:
            options, count = replace(self.options, method="exact"), self.population
            sharded = make_sharded_plan(options, count, file_count, self.link_count, count, cost)
            plan = SimilarPlan(**structs.asdict(sharded), uses_search=True)
        else:
            plan = SimilarPlan(**structs.asdict(self.sample_join.plan))
            speedup = WHOLE_BAND_SPEEDUP if plan.streams_bands else 1
            record_count = round(self.sample_join.posting_count) // speedup
            skewed = self.sample_join.find_skewed_buckets(self.tuning.sub_bucket_sets)
            plan = structs.replace(
                plan, file_count=file_count, record_count=record_count, skewed_buckets=skewed
            )
        counters = {"slices": plan.output_partition_count} | ({"searched": 1} if cost else {})
        return structs.replace(plan, counters=counters)

    @cached_property
    def cost(self) -> Cost:
        if self._search_cost:
            return self._search_cost
        degree_sum, top_k = self._degrees.sum() / self.owner_sample.rate**2, self.options.top_k
        row_count = min(degree_sum, top_k * self.population) if top_k else degree_sum / 2
        return Cost(row_count, self.sample_join.comparison_count)

    @cached_property
    def _search_cost(self) -> Cost | None:
        """The cost of the top-k search, if it applies and is faster than the join."""
        if not top_k_search.is_applicable(self.options):
            return None
        # A subsample, because joining the sample is slow exactly where the search is faster.
        subsample = self.distinct_sample.draw_subsample()
        join = select_method(subsample, self._initial_plan, self.link_count)
        join_time = join.indexing_time + join.comparison_count * COMPARISON_COST
        cost = top_k_search.estimate_cost(self.population, self.slot_counts, self.options)
        search_time = top_k_search.estimate_time(cost, self.link_count, self.tuning)
        return cost if search_time < join_time else None

    @cached_property
    def _degrees(self) -> Int64Array:
        return PairFinder(Join(self.owner_sample.sets, self.sample_join.plan)).count_degrees()[0]

    @property
    def _max_degree(self) -> float:
        return float(self._degrees.max(initial=0) / self.owner_sample.rate)

    def _describe_cause(self) -> str:
        owner = self.owner_sample.sets.owners.get_string(int(self._degrees.argmax()))
        cluster = f"About {self._max_degree:,.0f} owners are similar to {owner}. "
        return (cluster if self._max_degree else "") + super()._describe_cause()

    def _find_remedies(self, limit: Cost) -> Iterator[str]:
        has_cluster = self._max_degree >= MIN_CLUSTER_DEGREE
        if has_cluster and not self._estimate_components_cost().exceeds(limit):
            yield "groups (the command, or a job's algorithm) lists each owner once, with its group"
        if not self.options.top_k:
            row_count = min(2 * self.cost.rows, SUGGESTED_TOP_K * self.population)
            search_cost = self._replace_options(top_k=SUGGESTED_TOP_K)._search_cost
            if not (search_cost or self.cost._replace(rows=row_count)).exceeds(limit):
                yield describe_top_k_remedy(SUGGESTED_TOP_K)
        yield from super()._find_remedies(limit)
