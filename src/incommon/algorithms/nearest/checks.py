"""The checks of `nearest`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from incommon.algorithms.nearest.options import NearestOptions
from incommon.catalog.manifest import CheckResult
from incommon.config.columns import ColumnKind
from incommon.validation.links import MAX_PROBES, LinkChecks
from incommon.validation.rows import make_check_result, make_unmeasured_result

# The links that the probes may visit in total, unless the input has more links than this.
MIN_PROBE_BUDGET = 3_000_000


class NearestChecks(LinkChecks[NearestOptions]):
    sql_directory = Path(__file__).with_name("sql")

    def get_sql_parameters(self) -> dict[str, Any]:
        of_items = self.parts.columns[0].kind is ColumnKind.ITEM
        return super().get_sql_parameters() | {"of_items": of_items}

    def check_against_sets(self) -> Iterator[CheckResult]:
        if self.has_all_sets:
            yield from super().check_against_sets()

    def check_probes(self) -> Iterator[CheckResult]:
        budget = max(self.manifest.counters["links"], MIN_PROBE_BUDGET)
        [(probes, ids, candidates)] = self.run_query(
            "probes", has_all_rows=bool(self.parts.all_rows), max_probes=MAX_PROBES, budget=budget
        )
        if not candidates and probes < ids:
            reason = f"none of {probes:,} sampled ids has a neighbour"
            yield make_unmeasured_result("recall", reason)
            return
        self.run_query("probe_rows")
        detail = f"{probes:,} of {ids:,} ids have exactly their best of {candidates:,} candidates"
        yield make_check_result("recall", self.find_violations("missed"), detail)
