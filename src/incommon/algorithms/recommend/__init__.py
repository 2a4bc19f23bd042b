"""Item recommendations for each owner, from a sparse item-to-item model."""

from typing import TYPE_CHECKING, Any

from incommon.algorithms.base import Algorithm, Computation, MapReduce, RowRanking
from incommon.algorithms.recommend.options import RecommendOptions
from incommon.config.columns import Column, ColumnKind

if TYPE_CHECKING:
    from incommon.algorithms.answers.lookup import Lookup
    from incommon.validation.rows import RowChecks


def _load_computation() -> Computation[RecommendOptions]:
    from incommon.algorithms.recommend.computation import RecommendComputation

    return RecommendComputation()


def _load_map_reduce() -> type[MapReduce[RecommendOptions, Any]]:
    from incommon.algorithms.recommend.map_reduce import RecommendMapReduce

    return RecommendMapReduce


def _load_checks() -> type[RowChecks[RecommendOptions]]:
    from incommon.algorithms.recommend.checks import RecommendChecks

    return RecommendChecks


def _load_lookup() -> type[Lookup]:
    from incommon.algorithms.recommend.lookup import RecommendLookup

    return RecommendLookup


ALGORITHM = Algorithm(
    name="recommend",
    options_type=RecommendOptions,
    columns=(
        Column("user", ColumnKind.OWNER, in_key=True, template="{owner}"),
        Column("item", ColumnKind.ITEM, in_key=True),
        Column("score", ColumnKind.DECIMAL),
        Column("reason", ColumnKind.ITEM),
    ),
    step_count=2,
    records_per_reducer=32_000_000,
    counters=("short_owners", "missing_rows"),
    ranking=RowRanking(("item",)),
    load_computation=_load_computation,
    load_map_reduce=_load_map_reduce,
    load_checks=_load_checks,
    load_lookup=_load_lookup,
)
