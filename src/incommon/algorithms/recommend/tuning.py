"""Coordinate ascent over the model's settings, on a validation split of the training links."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction

import numpy as np

from incommon.algorithms.recommend.cost import RecommendCost
from incommon.algorithms.recommend.evaluation import Split, evaluate_model
from incommon.algorithms.recommend.options import RecommendOptions
from incommon.algorithms.recommend.report import TuningReport
from incommon.errors import Refusal
from incommon.sets.collection import SetCollection

SEARCH_SPACE: dict[str, tuple[float, ...]] = {
    "popularity_discount": (0, 0.03, 0.06, 0.09, 0.12, 0.15, 0.2, 0.3, 0.5),
    "regularization": (0.1, 0.3, 1, 2, 3, 5, 10, 30, 100),
    "owner_discount": (0, 0.2, 0.35, 0.5, 0.7, 1),
    "item_neighbours": (50, 100, 200, 400, 800),
}
MAX_TRIALS = 30
VALIDATION_FRACTION = Fraction(1, 5)
MAX_VALIDATION_OWNERS = 50_000
# Above every value of the setting `seed`, so that the validation split is independent of the test.
VALIDATION_SEED_OFFSET = 2**32

type ProgressCallback = Callable[[str], None]


def get_tuned_settings(options: RecommendOptions) -> dict[str, float]:
    return {name: getattr(options, name) for name in SEARCH_SPACE}


def tune_options(
    training: SetCollection, options: RecommendOptions, seed: int, report_progress: ProgressCallback
) -> tuple[RecommendOptions, TuningReport]:
    """Return the options with the best validation recall, starting from `options` or the defaults.

    Settings that would exceed the job's limits are not tried.
    """
    split = Split.from_holdout(training, VALIDATION_FRACTION, VALIDATION_SEED_OFFSET + seed)
    if not len(owners := split.test_owners):
        raise Refusal("the training data has too few links to hold any out for tuning")
    owners = np.sort(owners[np.argsort(training.owner_hashes[owners])[:MAX_VALIDATION_OWNERS]])
    cost, recalls = RecommendCost.from_sets(training, options), dict[RecommendOptions, float]()

    def measure_recall(candidate: RecommendOptions) -> float:
        if candidate not in recalls:
            recalls[candidate] = evaluate_model(split, candidate, owners)["recall"]
            values = ", ".join(f"{n} {v:g}" for n, v in get_tuned_settings(candidate).items())
            report_progress(f"Trial {len(recalls)}: recall {recalls[candidate]:.4f} with {values}")
        return recalls[candidate]

    def is_improvement(candidate: RecommendOptions, best: RecommendOptions) -> bool:
        is_allowed = len(recalls) < MAX_TRIALS and cost.with_options(candidate).is_within_limits
        return is_allowed and measure_recall(candidate) > recalls[best]

    defaults = options.with_explicit_settings(get_tuned_settings(RecommendOptions()))
    if not cost.with_options(defaults).is_within_limits:
        defaults = replace(defaults, item_neighbours=options.item_neighbours)
    best, previous_best = max(defaults, options, key=measure_recall), None
    while best != previous_best:
        previous_best = best
        for name in SEARCH_SPACE:
            for direction in (1, -1):
                while (step := _step_setting(best, name, direction)) and is_improvement(step, best):
                    best = step
    return best, TuningReport(
        trials=len(recalls), default_recall=recalls[defaults], best_recall=recalls[best]
    )


def _step_setting(options: RecommendOptions, name: str, direction: int) -> RecommendOptions | None:
    """Return `options` with the next higher or lower value of one setting, if there is one."""
    values, current = SEARCH_SPACE[name], getattr(options, name)
    index = bisect_right(values, current) if direction > 0 else bisect_left(values, current) - 1
    is_in_range = 0 <= index < len(values)
    return options.with_explicit_settings({name: values[index]}) if is_in_range else None
