"""Every pair of owners whose item sets reach a Jaccard similarity threshold."""

from typing import TYPE_CHECKING, Any

from incommon.algorithms.base import Algorithm, Computation, MapReduce, RowRanking
from incommon.algorithms.similar.options import HISTOGRAM_COUNTERS, SimilarOptions
from incommon.config.columns import Column, ColumnKind

if TYPE_CHECKING:
    from incommon.algorithms.answers.lookup import Lookup
    from incommon.validation.rows import RowChecks


def _load_computation() -> Computation[SimilarOptions]:
    from incommon.algorithms.similar.computation import SimilarComputation

    return SimilarComputation()


def _load_map_reduce() -> type[MapReduce[SimilarOptions, Any]]:
    from incommon.algorithms.similar.map_reduce import SimilarMapReduce

    return SimilarMapReduce


def _load_checks() -> type[RowChecks[SimilarOptions]]:
    from incommon.algorithms.similar.checks import SimilarChecks

    return SimilarChecks


def _load_lookup() -> type[Lookup]:
    from incommon.algorithms.similar.lookup import SimilarLookup

    return SimilarLookup


ALGORITHM = Algorithm(
    name="similar",
    options_type=SimilarOptions,
    columns=(
        Column("distance", ColumnKind.DECIMAL),
        Column("user_a", ColumnKind.OWNER, in_key=True, template="{owner}_a"),
        Column("user_b", ColumnKind.OWNER, in_key=True, template="{owner}_b"),
    ),
    step_count=2,
    records_per_reducer=20_000_000,
    counters=("beyond_top_k",),
    histogram=HISTOGRAM_COUNTERS,
    ranking=RowRanking(("user_a", "user_b"), "distance", is_distance=True),
    supports_against=True,
    load_computation=_load_computation,
    load_map_reduce=_load_map_reduce,
    load_checks=_load_checks,
    load_lookup=_load_lookup,
)
