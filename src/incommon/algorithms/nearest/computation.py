"""Runs `nearest` in one process."""

from dataclasses import dataclass

from incommon.algorithms.base import Computation
from incommon.algorithms.cost import Cost
from incommon.algorithms.nearest.cost import ItemsCost, OwnersCost, ShardedPlan, validate_limits
from incommon.algorithms.nearest.options import NearestOptions
from incommon.algorithms.nearest.search import NeighbourSearch, Ranking
from incommon.algorithms.plan import Plan
from incommon.sets.batches import Batches
from incommon.sets.collection import SetCollection


@dataclass
class NearestComputation(Computation[NearestOptions, Plan[NearestOptions]]):
    """With `of_items`, the search runs on the transposed sets."""

    plan_type = ShardedPlan

    of_items: bool = False

    def estimate_cost(self, sets: SetCollection, options: NearestOptions) -> OwnersCost | ItemsCost:
        return (ItemsCost if self.of_items else OwnersCost).from_sets(sets, options)

    def make_batches(self, sets: SetCollection, plan: Plan[NearestOptions]) -> Batches:
        sets = sets.transpose() if self.of_items else sets
        return NeighbourSearch(sets, Ranking.from_options(plan.options)).make_batches()

    def join_inputs(
        self, sets: SetCollection, others: SetCollection, options: NearestOptions, shares_ids: bool
    ) -> tuple[NearestOptions, Batches]:
        if self.of_items:
            sets, others = sets.transpose(), others.transpose()
        search = NeighbourSearch(sets, Ranking.from_options(options), others, shares_ids=shares_ids)
        cost = Cost(int(search.max_row_counts.sum()), int(search.costs.sum()))
        cause = f"Each of {len(sets):,} ids is compared with up to {len(others):,}."
        cause += " Query fewer ids at a time."
        validate_limits(cost, options, len(sets), cause)
        return options, search.make_batches()
