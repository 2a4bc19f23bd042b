"""Every pair of items that occurs in some set, with all owners that have both."""

from typing import TYPE_CHECKING, Any

from incommon.algorithms.base import Algorithm, Computation, MapReduce, RowRanking
from incommon.algorithms.relations.options import RelationsOptions
from incommon.config.columns import Column, ColumnKind

if TYPE_CHECKING:
    from incommon.algorithms.answers.lookup import Lookup
    from incommon.validation.rows import RowChecks


def _load_computation() -> Computation[RelationsOptions]:
    from incommon.algorithms.relations.computation import RelationsComputation

    return RelationsComputation()


def _load_map_reduce() -> type[MapReduce[RelationsOptions, Any]]:
    from incommon.algorithms.relations.map_reduce import RelationsMapReduce

    return RelationsMapReduce


def _load_checks() -> type[RowChecks[RelationsOptions]]:
    from incommon.algorithms.relations.checks import RelationsChecks

    return RelationsChecks


def _load_lookup() -> type[Lookup]:
    from incommon.algorithms.relations.lookup import RelationsLookup

    return RelationsLookup


ALGORITHM = Algorithm(
    name="relations",
    of="items",
    options_type=RelationsOptions,
    columns=(
        Column("picture_a", ColumnKind.ITEM, in_key=True, template="{item}_a"),
        Column("picture_b", ColumnKind.ITEM, in_key=True, template="{item}_b"),
        Column("owners", ColumnKind.OWNER_LIST, template="{owner}s"),
    ),
    step_count=1,
    # A partition holds fewer links than records: about 500 MB for sets of a dozen items.
    records_per_reducer=40_000_000,
    counters=("written_links", "rare_links", "rare_pairs"),
    ranking=RowRanking(("picture_a", "picture_b"), "owners"),
    load_computation=_load_computation,
    load_map_reduce=_load_map_reduce,
    load_checks=_load_checks,
    load_lookup=_load_lookup,
)
