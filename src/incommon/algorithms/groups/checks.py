"""The checks of `groups`. `recomputed` detects a merged group, and `recall` a split one."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from incommon.algorithms.groups.options import GroupsOptions
from incommon.algorithms.similar.checks import JoinChecks, RecallMeasurement, TruePair
from incommon.catalog.manifest import CheckResult
from incommon.formats.results import PartBatch
from incommon.validation.database import SqlSource
from incommon.validation.rows import make_check_result, make_unmeasured_result

# All pairs in a sampled group are compared, which limits its size and the total of items compared.
MAX_SAMPLED_SIZE = 300
MAX_COMPARED_ITEMS = 10_000_000
MEMBERS_WITH_ALL_SETS = 4000
MEMBERS_WITH_LOOKUPS = {"local": 400, "hadoop": 60}


class GroupsChecks(JoinChecks[GroupsOptions]):
    sql_directory = Path(__file__).with_name("sql")

    def get_sql_parameters(self) -> dict[str, Any]:
        parameters = {"min_size": self.options.min_size, "has_all_rows": self.parts.is_fully_loaded}
        return super().get_sql_parameters() | parameters

    def recount_counters(self) -> dict[str, int]:
        [(group_count,)] = self.run_query("groups")
        return {"groups": group_count}

    def check_sample(self, sample_size: int) -> CheckResult:
        """A single row cannot be recomputed, so this samples whole groups instead."""
        lookup_limit = MEMBERS_WITH_LOOKUPS[self.manifest.engine]
        limit = MEMBERS_WITH_ALL_SETS if self.has_all_sets else lookup_limit
        members = self.run_query(
            "members", max_members=limit, max_size=min(MAX_SAMPLED_SIZE, limit)
        )
        if not self.has_all_sets:
            self.load_sample_sets(members)
        if self.options.method == "estimate":
            self.load_signatures(self.run_query("member_sets"))
        [(group_count,)] = self.run_query("trim_members", budget=MAX_COMPARED_ITEMS)
        if not group_count and self.manifest.counters["largest_group"] > 1:
            reason = "every group is too large to compare its members"
            return make_unmeasured_result("recomputed", reason)
        detail = f"similar pairs connect each of {group_count:,} groups"
        return make_check_result("recomputed", self.find_violations("recomputed"), detail)

    def measure_recall(self) -> RecallMeasurement:
        pairs = list(self.read_true_pairs(is_directed=False))
        all_rows = self.parts.all_rows
        rows, last_group = (all_rows, None) if all_rows else self._spool_prefix()
        groups = self._find_group_ids(pairs, rows) if pairs else {}
        # An owner needs no row if its group may be below `min_size`, or may follow the prefix.
        required = {owner for owner, group in groups.items() if group != last_group}
        if last_group is None:
            degrees = Counter(owner for pair in pairs for owner in pair.ids)
            required |= {owner for owner in degrees if degrees[owner] + 1 >= self.options.min_size}
        pairs = [pair for pair in pairs if not required.isdisjoint(pair.ids)]
        split = [pair for pair in pairs if not _is_in_one_group(pair, groups)]
        return RecallMeasurement(pairs, split, "" if all_rows else ", in the first groups")

    def _spool_prefix(self) -> tuple[SqlSource, str | None]:
        """Return the first rows of a large output, and their last group, which may be truncated."""
        last_group = None

        def iter_prefix() -> Iterator[PartBatch]:
            nonlocal last_group
            size = 0
            for batch in self.parts.iter_batches():
                yield batch
                last_group, size = next(iter(batch.last_row), None), size + batch.size
                if size >= self.parts.limits.recall_prefix_bytes:
                    return

        return self.parts.spool_batches("prefix", iter_prefix()), last_group

    def _find_group_ids(self, pairs: list[TruePair], rows: SqlSource) -> dict[str, str]:
        lines = {f"{owner}\n".encode() for pair in pairs for owner in pair.ids}
        owners = self.database.spool_tsv("paired", ("user",), lines)
        return dict(self.run_query("group_ids", fragments={"owners": owners.sql, "rows": rows.sql}))


def _is_in_one_group(pair: TruePair, groups: dict[str, str]) -> bool:
    first, second = map(groups.get, pair.ids)
    return first is not None and first == second
