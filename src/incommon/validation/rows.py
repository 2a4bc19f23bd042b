"""The checks that read rows. They are driven by an algorithm's columns and by its SQL.

Each algorithm subclasses `RowChecks`. Its `sql_directory` has `shape.sql`,
`pairs.sql` and `recomputed.sql`, which return one line of text for each violation. They can read:

    output   the rows, or a sample of a large output, with the algorithm's column names
    sample   some rows of `output`, to recompute
    sets     `owner` and `items`: the whole staged input, or the sets of the sample's owners
    <rows>   a scan of all stored rows. If they are too many to copy, it is `output`
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from itertools import batched, islice
from pathlib import Path
from typing import Any, ClassVar

from incommon.catalog.job_run import JobRun
from incommon.catalog.manifest import CheckResult, Manifest
from incommon.config.columns import ColumnKind
from incommon.config.jobs import JobOptions
from incommon.errors import Refusal
from incommon.formats.staged_sets import StagedSets
from incommon.validation.database import Database
from incommon.validation.parts import OutputParts

MAX_VIOLATIONS = 3
MAX_VIOLATION_LENGTH = 300  # A row can be megabytes long.
MAX_LOADED_SETS_IDS = 4_000_000  # Loading this many takes about a second.
SAMPLE_ROWS_WITH_ALL_SETS = 2000
# On HDFS, each lookup is a request to two servers.
SAMPLE_ROWS_WITH_LOOKUPS = {"local": 200, "hadoop": 30}
LOOKUP_THREADS = 8


def make_check_result(name: str, violations: Iterable[str], passed_detail: str) -> CheckResult:
    """Return a failure that quotes the first `violations`, or a pass if there is none."""
    if quoted := [text[:MAX_VIOLATION_LENGTH] for text in islice(violations, MAX_VIOLATIONS)]:
        return CheckResult(name, "failed", "; ".join(quoted))
    return CheckResult(name, "passed", passed_detail)


def make_unmeasured_result(name: str, reason: str) -> CheckResult:
    """Flag a check that could not have failed. That does not prevent publishing."""
    return CheckResult(name, "flagged", f"not measured: {reason}")


def load_sets_table(
    database: Database, sets: Iterable[tuple[str, list[str]]], max_bytes: float = math.inf
) -> bool:
    """Create the table `sets` from (owner, items). Return False if they exceed `max_bytes`."""
    path = database.scratch_directory / "sets"
    with path.open("wb") as file:
        try:
            for owner, items in sets:  # No id contains a tab or a line break.
                max_bytes -= file.write("\t".join([owner, *items]).encode() + b"\n")
                if max_bytes < 0:
                    return False
        except ValueError as error:
            raise Refusal(f"the staged input is damaged: {error}. Clear the task stage") from None
    database.run_script("load_sets", path=str(path))
    return True


@dataclass
class RowChecks[OptionsT: JobOptions]:
    """The checks of one output. `options` are the manifest's, not the current configuration's."""

    sql_directory: ClassVar[Path]

    run: JobRun
    manifest: Manifest
    options: OptionsT
    parts: OutputParts
    database: Database

    def get_sql_parameters(self) -> dict[str, Any]:
        """Return the values that the algorithm's scripts can use as `$name`."""
        return self.options.to_json()

    def find_counter_violations(self) -> Iterator[str]:
        """Yield each inconsistency among the algorithm's own counters."""
        yield from ()

    def recount_counters(self) -> dict[str, int]:
        """Return those of the algorithm's own counters that can be recomputed from `output`."""
        return {}

    def check_sample(self, sample_size: int) -> CheckResult:
        """Recompute the rows of the table `sample` from the table `sets`."""
        detail = f"{sample_size:,} rows agree with the staged input"
        return make_check_result("recomputed", self.find_violations("recomputed"), detail)

    def check_completeness(self) -> Iterator[CheckResult]:
        """Search for missing rows, which no other check detects."""
        yield from ()

    def run_query(
        self,
        script: str,
        limit: int | None = None,
        fragments: Mapping[str, str] | None = None,
        **parameters: Any,
    ) -> list[tuple[Any, ...]]:
        """Run a script in `sql_directory`, and return the rows of its last statement."""
        rows = self.parts.all_rows.sql if self.parts.all_rows else "output"
        fragments = {"rows": rows, **(fragments or {})}
        parameters = self.get_sql_parameters() | parameters
        path = self.sql_directory / f"{script}.sql"
        return self.database.run_script(path, limit, fragments, **parameters)

    def find_violations(self, script: str) -> list[str]:
        return [violation for (violation,) in self.run_query(script, MAX_VIOLATIONS)]

    def run_checks(self) -> Iterator[CheckResult]:
        """Yield the results. A failure of `shape` is the last: the others need valid rows."""
        violations = self.parts.load_output_table(MAX_VIOLATIONS) or self.find_violations("shape")
        if violations:
            yield make_check_result("shape", violations, "")
            return
        if self.loaded_row_count:
            yield CheckResult("shape", "passed", f"well formed and in range, in {self._scope}")
        elif not self.parts.is_fully_loaded:
            yield make_unmeasured_result("shape", "each row is longer than a sample window")
        yield self._check_count()
        if self.loaded_row_count:
            violations = self._find_generic_violations("keys") or self.find_violations("pairs")
            yield make_check_result("pairs", violations, f"unique and in order, in {self._scope}")
            yield from self.check_against_sets()
        yield from self.check_completeness()

    def check_against_sets(self) -> Iterator[CheckResult]:
        """Yield the checks `ids` and `recomputed`."""
        lookup_rows = SAMPLE_ROWS_WITH_LOOKUPS[self.manifest.engine]
        max_rows = SAMPLE_ROWS_WITH_ALL_SETS if self.has_all_sets else lookup_rows
        row_owners = self.database.run_script("sample", None, self._fragments, sample_size=max_rows)
        if not self.has_all_sets:
            self.load_sample_sets(row_owners)
        has_own_cost = (self.sql_directory / "cost.sql").is_file()
        (self.run_query if has_own_cost else self.database.run_script)("cost")
        budget = self.parts.limits.max_sample_items
        [(sample_size,)] = self.database.run_script("trim_sample", budget=budget)

        scope = self._scope if self.has_all_sets else f"a sample of {sample_size:,} rows"
        has_item_columns = bool(self._quote_columns(ColumnKind.ITEM))
        violations = self._find_generic_violations("ids", has_item_columns=has_item_columns)
        yield make_check_result("ids", violations, f"all staged, in {scope}")
        yield self.check_sample(sample_size)

    @cached_property
    def loaded_row_count(self) -> int:
        [(row_count,)] = self.database.run_script("count_rows")
        return int(row_count)

    @cached_property
    def sets(self) -> StagedSets:
        return StagedSets(self.run.storage, self.run.output_directory)

    @cached_property
    def has_all_sets(self) -> bool:
        """Whether the table `sets` has every set. The first access loads them, if they are few."""
        id_count = self.manifest.counters["owners"] + self.manifest.counters["links"]
        is_small = self.parts.is_fully_loaded and id_count <= MAX_LOADED_SETS_IDS
        max_bytes = self.parts.limits.max_loaded_sets_bytes
        return is_small and load_sets_table(self.database, self.sets, max_bytes)

    def load_sample_sets(self, row_owners: list[tuple[int, list[str]]]) -> None:
        """Create the table `sets` by looking up the owners of each (sample key, owners).

        The sample is truncated where the sets reach `max_sample_items`.
        """

        def look_up_sets() -> Iterator[tuple[str, list[str]]]:
            seen, item_count = set[str](), 0
            with ThreadPoolExecutor(LOOKUP_THREADS) as pool:
                # Most rows have two owners.
                for rows in batched(row_owners, LOOKUP_THREADS // 2, strict=False):
                    owners = sorted({owner for _, owners in rows for owner in owners} - seen)
                    seen.update(owners)
                    item_lists = pool.map(self.sets.get_items, owners)
                    for owner, items in zip(owners, item_lists, strict=True):
                        item_count += len(items or ())
                        yield owner, items or []
                    if item_count >= self.parts.limits.max_sample_items:
                        self.database.run_script("truncate_sample", last_sample_key=rows[-1][0])
                        return

        load_sets_table(self.database, look_up_sets())

    def _check_count(self) -> CheckResult:
        """A count in a sample is only a lower bound of the job's counter."""
        reported, all_rows = self.manifest.counters, self.parts.all_rows
        row_count = all_rows.row_count if all_rows else self.loaded_row_count
        counts = [("rows", row_count, bool(all_rows))]
        counts += [(*item, self.parts.is_fully_loaded) for item in self.recount_counters().items()]
        violations = [
            f"counted {count:,} {name}, but the job reported {reported[name]:,}"
            for name, count, is_exact in counts
            if count > reported[name] or (is_exact and count < reported[name])
        ]
        detail = "equal to the job's counter" if all_rows else "too large to count: see totals"
        return make_check_result("count", violations, f"{reported['rows']:,} rows, {detail}")

    def _find_generic_violations(self, script: str, **parameters: Any) -> list[str]:
        rows = self.database.run_script(script, MAX_VIOLATIONS, self._fragments, **parameters)
        return [violation for (violation,) in rows]

    @property
    def _fragments(self) -> dict[str, str]:
        """The SQL that adapts the generic scripts to the algorithm's columns."""

        def format_list(expressions: list[str]) -> str:
            return f"[{', '.join(expressions)}]::VARCHAR[]"

        owners = self._quote_columns(ColumnKind.OWNER)
        owner_lists = self._quote_columns(ColumnKind.OWNER_LIST)
        sampled_owners = format_list(owners + [f"{n}[{i}]" for n in owner_lists for i in (1, -1)])
        all_owners = " || ".join([format_list(owners), *owner_lists])
        return {
            "key": ", ".join(f'"{column.name}"' for column in self.parts.columns if column.in_key),
            "items": format_list(self._quote_columns(ColumnKind.ITEM)),
            "sampled_owners": sampled_owners,
            "owners": all_owners if self.has_all_sets else sampled_owners,
            "checked_table": "output" if self.has_all_sets else "sample",
        }

    def _quote_columns(self, kind: ColumnKind) -> list[str]:
        return [f'"{column.name}"' for column in self.parts.columns if column.kind is kind]

    @property
    def _scope(self) -> str:
        if self.parts.is_fully_loaded:
            return f"all {self.loaded_row_count:,} rows"
        return f"a sample of {self.loaded_row_count:,} rows of {self.parts.byte_count >> 20:,} MB"
