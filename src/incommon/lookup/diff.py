"""Compares two stored versions of a job's output: by row, by highlight, or by group members.

A comparison is always computed from the two versions, and never stored with either. It runs the
scripts of `include/sql/results` in a temporary DuckDB, on the views `earlier` and `later`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from importlib.resources import files
from typing import Any, BinaryIO, NamedTuple

import duckdb

from incommon.catalog.manifest import Manifest, get_effective_settings
from incommon.catalog.outputs import (
    MAX_HIGHLIGHT_ENTRIES,
    HighlightEntries,
    NotFoundError,
    PublishedOutput,
    open_version,
)
from incommon.catalog.versions import list_live_outputs
from incommon.config.settings import JobConfig
from incommon.errors import Refusal, RetryableError
from incommon.formats.results import PARSERS, Row
from incommon.registry import get_algorithm
from incommon.storage.contract import Storage
from incommon.validation.database import Database, format_typed_columns, open_database

CHANGE_NAMES = {"+": "added", "-": "dropped", "~": "changed"}
EVENT_NAMES = ("new", "grown", "shrunk", "changed", "merged", "split", "dissolved")
# DuckDB spills above this memory limit. Each thread needs some memory that cannot spill.
LIMITS = "SET memory_limit = '512MB'; SET threads = 4; SET preserve_insertion_order = false"
FETCH_ROWS = 1 << 14


class GroupEvent(NamedTuple):
    """`previous_size` is the sum over `previous_group_ids`. A dissolved group has no `group_id`."""

    event: str
    group_id: str
    size: int
    previous_group_ids: list[str]
    previous_size: int


class NewEntries(NamedTuple):
    """The counts of highlight entries that only one version has, and the best added entries."""

    added_count: int
    dropped_count: int
    best: HighlightEntries


@dataclass(frozen=True)
class Comparison:
    """Each `find_...` method may be called once. Its result is valid while this is open."""

    job: JobConfig
    earlier: Manifest
    later: Manifest
    database: Database

    def get_differing_settings(self) -> list[str]:
        before = get_effective_settings(self.job, self.earlier)
        after = get_effective_settings(self.job, self.later)
        return sorted(name for name in before | after if before.get(name) != after.get(name))

    def describe_counts(self, counts: dict[str, int]) -> str:
        figures = ", ".join(f"{count:,} {name}" for name, count in counts.items())
        return f"{self.earlier.day} to {self.later.day}: {figures}"

    def find_changes(self) -> dict[str, int]:
        """Return the number of rows by CHANGE_NAMES. The next two methods then list them."""
        counts = dict[str, int](self._run_script("changes"))
        return {name: counts.get(sign, 0) for sign, name in CHANGE_NAMES.items()}

    def open_changed_lines(self) -> BinaryIO:
        """Open TSV lines, led by a sign and sorted by key. A changed row is the later one."""
        path = self.database.scratch_directory / "changes"
        self._run_script("write_changes", path=str(path))
        return path.open("rb")

    def read_changed_rows(self) -> Iterator[Row]:
        """Yield the same as typed rows, each led by one of CHANGE_NAMES."""
        parsers = [
            (lambda text: text.split("\n")) if column.is_list else PARSERS[column.kind]
            for column in self.job.columns
        ]
        for sign, line in self._stream_script("sorted_changes"):
            fields = zip(parsers, line.split("\t"), strict=True)
            yield CHANGE_NAMES[sign], *(parse(field) for parse, field in fields)

    def find_group_events(self) -> tuple[dict[str, int], Iterator[GroupEvent]]:
        """Return the number of events by EVENT_NAMES, and the events, largest group first."""
        counts = dict[str, int](self._run_script("group_events"))
        events = map(GroupEvent._make, self._stream_script("sorted_events"))
        return {name: counts.get(name, 0) for name in EVENT_NAMES}, events

    def find_new_entries(self) -> NewEntries:
        [(added_count, dropped_count)] = self._run_script("new_entries")
        best = [
            (ids, float(figure) if isinstance(figure, Decimal) else figure)
            for ids, figure in self._run_script("best_entries", max_entries=MAX_HIGHLIGHT_ENTRIES)
        ]
        return NewEntries(added_count, dropped_count, best)

    def _run_script(self, name: str, limit: int | None = None, **parameters: Any) -> list[Row]:
        """Return up to `limit` rows of the script's last statement."""
        text = files("incommon.sql").joinpath(f"results/{name}.sql").read_text(encoding="utf-8")
        script = text.format_map(_make_fragments(self.job))
        return self.database.execute(script, limit, **parameters)

    def _stream_script(self, name: str) -> Iterator[Row]:
        """Yield all rows in constant memory. No other script may run meanwhile."""
        rows = self._run_script(name, FETCH_ROWS)
        while rows:
            yield from rows
            rows = self.database.connection.fetchmany(FETCH_ROWS)


def find_directories(
    root: Storage, job: JobConfig, day: date, later_day: date | None = None, job_name: str = ""
) -> tuple[str, str]:
    """Return the live outputs of two days, or of the published day before `day` and of `day`."""
    published, job_name = list_live_outputs(root, job.name), job_name or job.name
    for requested_day in filter(None, (day, later_day)):
        if requested_day not in published:
            raise NotFoundError(f"{job_name} is not published for {requested_day}")
    if later_day:
        return published[day], published[later_day]
    if not (previous_day := max((other for other in published if other < day), default=None)):
        raise NotFoundError(f"{job_name} has no published day before {day}")
    return published[previous_day], published[day]


@contextmanager
def open_comparison(
    root: Storage, job: JobConfig, earlier_directory: str, later_directory: str
) -> Iterator[Comparison]:
    """Copy the rows of both outputs to a temporary database."""
    try:
        with open_database() as database:
            database.connection.execute(LIMITS)
            with (
                open_version(root, job, earlier_directory) as earlier,
                open_version(root, job, later_directory) as later,
            ):
                _create_view(database, "earlier", earlier)
                _create_view(database, "later", later)
            yield Comparison(later.job, earlier.manifest, later.manifest, database)
    except duckdb.Error as error:
        cause = str(error).splitlines()[0]
        raise RetryableError(f"the rows could not be compared: {cause}") from None


def _create_view(database: Database, name: str, output: PublishedOutput) -> None:
    """The view has the algorithm's fixed column names, since the two days' labels may differ."""
    rows = replace(output.rows, columns=output.job.algorithm_columns)
    source = database.spool_batches(name, rows, rows.read_batches())
    if source.row_count != (expected_count := output.manifest.counters["rows"]):
        raise Refusal(
            f"{output.url} is corrupt: it has {source.row_count:,} of {expected_count:,} rows"
        )
    select_list = format_typed_columns(rows.columns, rows.output_format)
    database.connection.execute(f"CREATE VIEW {name} AS SELECT {select_list} FROM {source.sql}")


def _make_fragments(job: JobConfig) -> dict[str, str]:
    """Return the SQL for each `{name}` in the scripts. It comes from the algorithm, never data."""
    keys, fields, lists = [], [], []
    for column in job.algorithm_columns:
        name = f'"{column.name}"'
        keys += [name] if column.in_key else []
        lists += [column.name] if column.is_list else []
        # An id in a list may contain a comma, but never a line break.
        fields.append(f"array_to_string({name}, chr(10))" if column.is_list else name)
    fragments = {"key": ", ".join(keys), "line": f"concat_ws(chr(9), {', '.join(fields)})"}
    if not (ranking := get_algorithm(job).ranking):
        return fragments
    ids, figure = ", ".join(f'"{name}"' for name in ranking.id_columns), ranking.figure_column
    if figure is None:
        return fragments | {"ids": ids, "figure": f"count(*) OVER (PARTITION BY {ids})"}
    template = '1 - "{}"' if ranking.is_distance else 'len("{}")' if figure in lists else '"{}"'
    return fragments | {"ids": f"least({ids}), greatest({ids})", "figure": template.format(figure)}
