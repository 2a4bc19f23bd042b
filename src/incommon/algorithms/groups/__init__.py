"""The connected components of the graph of similar owners."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from incommon.algorithms.base import Algorithm, Computation, MapReduce
from incommon.algorithms.groups.options import GroupsOptions
from incommon.config.columns import Column, ColumnKind

if TYPE_CHECKING:
    from incommon.algorithms.answers.lookup import Lookup
    from incommon.validation.rows import RowChecks


def _load_computation() -> Computation[GroupsOptions]:
    from incommon.algorithms.groups.computation import GroupsComputation

    return GroupsComputation()


def _load_map_reduce() -> type[MapReduce[GroupsOptions, Any]]:
    from incommon.algorithms.groups.map_reduce import GroupsMapReduce

    return GroupsMapReduce


def _load_checks() -> type[RowChecks[GroupsOptions]]:
    from incommon.algorithms.groups.checks import GroupsChecks

    return GroupsChecks


def _load_lookup() -> type[Lookup]:
    from incommon.algorithms.groups.lookup import GroupsLookup

    return GroupsLookup


def _load_summary_computation() -> Computation[GroupsOptions]:
    from incommon.algorithms.groups.computation import SummaryComputation

    return SummaryComputation()


_MEMBERS = Algorithm(
    name="groups",
    options_type=GroupsOptions,
    columns=(
        Column("group_id", ColumnKind.OWNER),
        Column("size", ColumnKind.COUNT),
        Column("user", ColumnKind.OWNER, in_key=True, template="{owner}"),
    ),
    step_count=3,
    records_per_reducer=120_000_000,
    counters=("groups", "largest_group", "small_groups"),
    max_counters=("largest_group",),
    load_computation=_load_computation,
    load_map_reduce=_load_map_reduce,
    load_checks=_load_checks,
    load_lookup=_load_lookup,
)
SUMMARY = replace(
    _MEMBERS,
    columns=(
        Column("group_id", ColumnKind.OWNER, in_key=True),
        Column("size", ColumnKind.COUNT),
        Column("score", ColumnKind.DECIMAL),
        Column("core_share", ColumnKind.DECIMAL),
        Column("core_items", ColumnKind.ITEM_LIST),
    ),
    load_computation=_load_summary_computation,
)
ALGORITHM = replace(_MEMBERS, summary=SUMMARY)
