"""Runs `similar` in one process."""

from dataclasses import dataclass

from incommon.algorithms.base import Computation
from incommon.algorithms.similar import rs_join, top_k_search
from incommon.algorithms.similar.cost import SimilarCost
from incommon.algorithms.similar.join import Join, PairFinder
from incommon.algorithms.similar.options import SimilarOptions
from incommon.algorithms.similar.plan import JoinTuning, SimilarPlan
from incommon.algorithms.similar.recall_sample import JoinRecallSample
from incommon.sets.batches import Batches
from incommon.sets.collection import SetCollection


@dataclass
class SimilarComputation(Computation[SimilarOptions, SimilarPlan]):
    plan_type = SimilarPlan
    has_prefilter = True
    sample_recall = staticmethod(JoinRecallSample.from_sets)

    tuning: JoinTuning = JoinTuning()

    def estimate_cost(self, sets: SetCollection, options: SimilarOptions) -> SimilarCost:
        return SimilarCost.from_sets(sets, options, self.tuning)

    def prefilter_sets(self, sets: SetCollection, plan: SimilarPlan) -> SetCollection:
        if plan.uses_search:
            return sets
        return sets.take_owners(PairFinder(Join(sets, plan)).find_involved_owners())

    def make_batches(self, sets: SetCollection, plan: SimilarPlan) -> Batches:
        if plan.uses_search:
            return top_k_search.make_batches(sets, plan.options)
        return PairFinder(Join(sets, plan), plan.options.top_k).make_batches()

    def join_inputs(
        self, sets: SetCollection, others: SetCollection, options: SimilarOptions, shares_ids: bool
    ) -> tuple[SimilarOptions, Batches]:
        return rs_join.join_inputs(sets, others, options, shares_ids, self.tuning)
