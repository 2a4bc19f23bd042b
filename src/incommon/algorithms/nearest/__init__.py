"""Each owner's exact nearest neighbours by its items, or each item's by its owners."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from incommon.algorithms.base import Algorithm, Computation, MapReduce, RowRanking
from incommon.algorithms.nearest.options import NearestOptions
from incommon.config.columns import Column, ColumnKind, Columns

if TYPE_CHECKING:
    from incommon.algorithms.answers.lookup import Lookup
    from incommon.validation.rows import RowChecks


def _load_computation(of_items: bool = False) -> Computation[NearestOptions]:
    from incommon.algorithms.nearest.computation import NearestComputation

    return NearestComputation(of_items)


def _load_map_reduce() -> type[MapReduce[NearestOptions, Any]]:
    from incommon.algorithms.nearest.map_reduce import NearestMapReduce

    return NearestMapReduce


def _load_checks() -> type[RowChecks[NearestOptions]]:
    from incommon.algorithms.nearest.checks import NearestChecks

    return NearestChecks


def _load_lookup() -> type[Lookup]:
    from incommon.algorithms.nearest.lookup import NearestLookup

    return NearestLookup


def _load_item_map_reduce() -> type[MapReduce[NearestOptions, Any]]:
    from incommon.algorithms.nearest.map_reduce import NearestItemsMapReduce

    return NearestItemsMapReduce


def _make_columns(id_kind: ColumnKind) -> Columns:
    return (
        Column("id", id_kind, in_key=True),
        Column("other", id_kind, in_key=True),
        Column("score", ColumnKind.DECIMAL),
        Column("shared", ColumnKind.COUNT),
    )


OF_OWNERS = Algorithm(
    name="nearest",
    options_type=NearestOptions,
    columns=_make_columns(ColumnKind.OWNER),
    step_count=2,
    records_per_reducer=16_000_000,
    # By `shared`, because the highest scores mostly belong to small identical sets.
    ranking=RowRanking(("id", "other"), "shared"),
    supports_against=True,
    load_computation=_load_computation,
    load_map_reduce=_load_map_reduce,
    load_checks=_load_checks,
    load_lookup=_load_lookup,
)
OF_ITEMS = replace(
    OF_OWNERS,
    of="items",
    columns=_make_columns(ColumnKind.ITEM),
    load_computation=lambda: _load_computation(of_items=True),
    load_map_reduce=_load_item_map_reduce,
)
