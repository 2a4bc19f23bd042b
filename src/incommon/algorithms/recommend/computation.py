"""Runs `recommend` in one process."""

from incommon.algorithms.base import Computation
from incommon.algorithms.plan import Plan
from incommon.algorithms.recommend.cost import RecommendCost, RecommendPlan
from incommon.algorithms.recommend.model import fit_model
from incommon.algorithms.recommend.options import RecommendOptions
from incommon.algorithms.recommend.scoring import make_row_batches
from incommon.sets.batches import Batches
from incommon.sets.collection import SetCollection


class RecommendComputation(Computation[RecommendOptions, Plan[RecommendOptions]]):
    plan_type = RecommendPlan

    def estimate_cost(self, sets: SetCollection, options: RecommendOptions) -> RecommendCost:
        return RecommendCost.from_sets(sets, options)

    def make_batches(self, sets: SetCollection, plan: Plan[RecommendOptions]) -> Batches:
        return make_row_batches(fit_model(sets, plan.options), sets.items, sets, plan.options.top_k)
