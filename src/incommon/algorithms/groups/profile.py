"""An input's statistics, and the result of `similar` and `groups` at each threshold."""

import operator
from fractions import Fraction
from functools import cached_property
from typing import Any, TypedDict

import numpy as np

from incommon.algorithms.cost import Cost
from incommon.algorithms.groups.computation import GroupsComputation
from incommon.algorithms.groups.options import ProfileOptions
from incommon.algorithms.plan import Plan
from incommon.algorithms.similar.cost import JoinCost
from incommon.algorithms.similar.join import Join, PairFinder
from incommon.algorithms.similar.plan import JoinPlan
from incommon.algorithms.similar.union_find import compress_paths, unite_edges, unite_trees
from incommon.algorithms.similar.verification import Matches
from incommon.jit.arrays import Int32Array, Int64Array, nonzero_indices
from incommon.jit.bits import i64, u32
from incommon.jit.kernel import kernel
from incommon.jit.parallel import parallel_map
from incommon.sets import lists
from incommon.sets.collection import SetCollection

STEP_COUNT = 20  # the thresholds are multiples of 1 / STEP_COUNT
PERCENTILES = {"min": 0, "p10": 10, "median": 50, "p90": 90, "p99": 99, "max": 100}


class ItemRow(TypedDict):
    item: str
    owners: int
    share: float


class ThresholdRow(TypedDict):
    threshold: float
    pairs: int
    groups: int
    grouped_owners: int
    largest_group: int


class Profile(TypedDict):
    """`set_sizes` describes the owners that have items. A share is of all `owners`."""

    owners: int
    empty_owners: int
    items: int
    links: int
    distinct_sets: int
    set_sizes: dict[str, float]
    common_items: list[ItemRow]
    thresholds: list[ThresholdRow]


class ProfileCost(JoinCost[ProfileOptions]):
    """Pairs are counted and not written, so only comparisons are limited."""

    @cached_property
    def cost(self) -> Cost:
        return Cost(0, self.sample_join.comparison_count)

    def _fits_with_minhash(self, limit: Cost) -> bool:
        return False


class ProfileComputation(GroupsComputation):
    def estimate_cost(self, sets: SetCollection, options: Any) -> Any:
        return ProfileCost.from_sets(sets, options, self.tuning)


def compute_profile(sets: SetCollection, plan: Plan[ProfileOptions]) -> Profile:
    assert isinstance(plan, JoinPlan)
    counts = sets.item_counts
    common_items = np.argsort(-counts, kind="stable")[: plan.options.top_items].tolist()
    return Profile(
        owners=len(sets),
        empty_owners=len(sets) - plan.population,
        items=int(np.count_nonzero(counts)),
        links=sets.link_count,
        distinct_sets=len(Join(sets, plan).representatives),
        set_sizes=_describe_sizes(sets.sizes[sets.sizes > 0]),
        common_items=[
            ItemRow(
                item=sets.items.get_string(item),
                owners=int(counts[item]),
                share=int(counts[item]) / len(sets),
            )
            for item in common_items
        ],
        thresholds=_sweep_thresholds(sets, plan),
    )


def _describe_sizes(sizes: Int64Array) -> dict[str, float]:
    if not len(sizes):
        return {}
    values = np.percentile(sizes, list(PERCENTILES.values()), method="inverted_cdf").tolist()
    return dict(zip(PERCENTILES, values, strict=True)) | {"mean": float(sizes.mean())}


def _sweep_thresholds(sets: SetCollection, plan: JoinPlan[ProfileOptions]) -> list[ThresholdRow]:
    """Join the distinct sets once. Each level's forest is then merged into the next lower one."""
    min_threshold, all_owners = plan.options.threshold, np.arange(len(sets), dtype=np.int32)
    first_step = int(min_threshold * STEP_COUNT)
    steps = range(first_step, STEP_COUNT + 1)
    thresholds = [max(min_threshold, Fraction(step, STEP_COUNT)) for step in steps]
    duplicates, has_items = sets.duplicates, sets.sizes > 0
    # Unlinking the identical sets leaves only the matches between their representatives.
    unlinked = duplicates._replace(
        representative=all_owners,
        successor=np.full_like(all_owners, -1),
        size=np.ones_like(all_owners),
    )
    batches = PairFinder(Join(sets, plan, unlinked)).make_match_batches(duplicates.rank == 0)
    parents, pair_counts = np.tile(all_owners, (len(thresholds), 1)), np.zeros(len(thresholds), int)
    for matches, _, _ in parallel_map(operator.call, batches, "Verifying"):
        _add_matches(matches, duplicates.size, first_step, pair_counts, parents)

    copies = duplicates.size[has_items].astype(np.int64)
    pair_count, rows = int((copies * (copies - 1) // 2).sum()), []
    roots = np.where(has_items, duplicates.representative, all_owners)
    for level in reversed(range(len(thresholds))):
        linked = nonzero_indices(parents[level] != all_owners)
        unite_edges(linked, parents[level][linked], roots)
        compress_paths(roots)
        sizes = lists.count_values(roots, len(roots))
        sizes, pair_count = sizes[sizes > 1], pair_count + int(pair_counts[level])
        row = ThresholdRow(
            threshold=float(thresholds[level]),
            pairs=pair_count,
            groups=len(sizes),
            grouped_owners=int(sizes.sum()),
            largest_group=int(sizes.max(initial=0)),
        )
        rows.append(row)
    return rows[::-1]


@kernel
def _add_matches(
    matches: Matches, weights: Int32Array, first_step: int, counts: Int64Array, parents: Int32Array
) -> None:
    """Count and unite each match at its level: its similarity in whole steps, less `first_step`.

    Set i represents `weights[i]` identical sets. `parents` is int32[levels, sets].
    """
    for row in range(len(matches.first)):
        first, second = matches.first[row], matches.second[row]
        level = STEP_COUNT * i64(matches.overlap[row]) // matches.total[row] - first_step
        counts[level] += i64(weights[u32(first)]) * weights[u32(second)]
        unite_trees(parents[level], first, second)
