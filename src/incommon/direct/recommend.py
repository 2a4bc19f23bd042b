"""`recommend` for selected owners, and `evaluate`."""

from collections.abc import Callable
from dataclasses import replace
from typing import cast

from incommon.algorithms.plan import Plan
from incommon.algorithms.recommend.computation import RecommendComputation
from incommon.algorithms.recommend.cost import RecommendCost
from incommon.algorithms.recommend.evaluation import Split, evaluate_baseline, evaluate_model
from incommon.algorithms.recommend.model import fit_model
from incommon.algorithms.recommend.options import EvaluationOptions, RecommendOptions
from incommon.algorithms.recommend.report import EvaluationReport
from incommon.algorithms.recommend.scoring import make_row_batches
from incommon.algorithms.recommend.tuning import get_tuned_settings, tune_options
from incommon.config.jobs import InlineIds
from incommon.config.option_style import format_option_name
from incommon.direct.run import DirectRun, validate_not_an_input
from incommon.engines.planner import read_ids
from incommon.errors import Refusal
from incommon.jit.arrays import Int32Array, nonzero_indices
from incommon.sets import ids
from incommon.sets.batches import Batches
from incommon.sets.collection import SetCollection
from incommon.sets.dictionary import index_in


class OwnerSelection(RecommendComputation):
    """Fits on every owner and scores only those listed in `source`."""

    def __init__(self, source: str | InlineIds, output: str | None) -> None:
        self.listed_ids, self.scored_count = ids.from_strings(read_ids(source)), 0
        if output:
            validate_not_an_input(output, [source])

    def describe_unscored(self) -> str | None:
        """After the run, return a message if some listed owners could not be scored."""
        if not (count := self.listed_ids.size - self.scored_count):
            return None
        return (
            f"{format_option_name('owners')}: {count:,} of {self.listed_ids.size:,} listed owners "
            "get no rows, because they have no items in the filtered input"
        )

    def _select_owners(self, sets: SetCollection) -> Int32Array:
        return nonzero_indices((index_in(self.listed_ids, sets.owners) >= 0) & (sets.sizes > 0))

    def estimate_cost(self, sets: SetCollection, options: RecommendOptions) -> RecommendCost:
        return RecommendCost.from_sets(sets, options, sets.sizes[self._select_owners(sets)])

    def make_batches(self, sets: SetCollection, plan: Plan[RecommendOptions]) -> Batches:
        selected = sets.take_owners(self._select_owners(sets))
        self.scored_count = len(selected)
        matrix = fit_model(sets, plan.options)
        return make_row_batches(matrix, sets.items, selected, plan.options.top_k)


def evaluate_input(
    run: DirectRun, evaluation_options: EvaluationOptions, report_progress: Callable[[str], None]
) -> EvaluationReport:
    """Evaluate the model on the first input of `run`. Its second, if any, has the test links."""
    split, skipped_links = _read_split(run, evaluation_options)
    for line in run.describe_input():
        report_progress(line)
    options, owners, tuning = cast(RecommendOptions, run.options), split.test_owners, None
    if evaluation_options.tune:
        seed = evaluation_options.seed
        options, tuning = tune_options(split.training, options, seed, report_progress)
    metrics = evaluate_model(split, options, owners)
    report = EvaluationReport(
        recall=metrics["recall"],
        ndcg=metrics["ndcg"],
        coverage=metrics["coverage"],
        baseline=evaluate_baseline(split, options.top_k, owners),
        top_k=options.top_k,
        test_owners=len(owners),
        test_links=int(split.test_counts.sum()),
        skipped_links=skipped_links,
        settings=get_tuned_settings(options),
    )
    if tuning:
        report["tuning"] = tuning
    return report


def _read_split(run: DirectRun, options: EvaluationOptions) -> tuple[Split, int]:
    """Return the split, and the number of the test input's links that it omits."""
    inputs, test_option = run.read_inputs(), format_option_name("test")
    if len(inputs) > 1 and run.counters["numbered_rows"]:
        raise Refusal(
            f"{test_option} matches owners by id, but the owners of an input are row numbers. "
            f"Give both inputs owner ids, or omit {test_option}"
        )
    sets, _ = run.plan_job(inputs)
    if not inputs:
        if not len((split := Split.from_holdout(sets, options.holdout, options.seed)).test_keys):
            raise Refusal(
                f"no link was held out: {format_option_name('holdout')} is "
                f"{float(options.holdout)}, and each owner must keep one item for training"
            )
        return split, 0
    # The size filters apply to an owner's training set, and not to its test set.
    test_options = replace(run.planner.options, min_items=0, max_items=None)
    planner = replace(run.planner, options=test_options)
    test_sets, statistics = planner.filter_partition(inputs.pop())
    planner.validate_id_lists(run.statistics.merge(statistics))
    split, link_count = Split.from_test_sets(sets, test_sets), len(test_sets.item_codes.values)
    if not len(split.test_owners):
        raise Refusal(
            f"none of the {link_count:,} links of {test_option} can be evaluated: each is a "
            "training link, or its owner has no items in the training data"
        )
    return split, link_count - int(split.test_counts.sum())
