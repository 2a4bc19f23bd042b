"""Writes and merges the files that the tasks of a job's last step produce besides rows.

A task writes one `report-TASK` with its top rows. For each partition of a job with a summary, it
also writes `summary-TASK-N`, which is sorted by descending score.
"""

import heapq
import json
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import batched
from threading import Lock
from typing import Any, cast

import numpy as np

from incommon.algorithms.base import Algorithm
from incommon.catalog.outputs import MAX_HIGHLIGHT_ENTRIES, Highlights
from incommon.catalog.paths import HIGHLIGHTS_FILE
from incommon.config.columns import ColumnKind
from incommon.engines.best_pairs import IdPairs, select_best_pairs
from incommon.errors import RetryableError
from incommon.formats.summaries import SUMMARY_FILE, read_summary_rows
from incommon.formats.writers.text import JSON_LINES, TextWriter
from incommon.jit.arrays import MILLION, Int64Array, StringArray
from incommon.records import encode_record
from incommon.sets.batches import Batch, Batches, IdColumn, ListColumn
from incommon.storage.contract import Storage

SIDE_OUTPUT_DIRECTORY = "_side_outputs"
REPORT_COUNTER = "task_reports"
MERGE_BATCH_LINES = 1 << 12

Figures = Counter[tuple[str, ...]]  # by a highlight's ids


class SideOutputWriter:
    """Observes one task's batches on the threads that compute them, and writes to `directory`."""

    def __init__(
        self, algorithm: Algorithm[Any], task_index: int, storage: Storage, directory: str
    ) -> None:
        self.algorithm, self.task_index = algorithm, task_index
        self.storage, self.directory = storage, directory
        self._lock, self._figures = Lock(), Figures()
        self._maxima = dict.fromkeys(algorithm.max_counters, 0)
        self._summary_count = 0
        self._row_counts: tuple[StringArray, Int64Array] | None = None

    def observe_batches(self, batches: Batches) -> Batches:
        """Return the same batches, without the counters that merge by their maximum."""
        observed = (partial(self._make_batch, make_batch) for make_batch in batches)
        return list(observed) if isinstance(batches, list) else observed

    def write_report(self) -> None:
        self._flush_row_counts()
        report = json.dumps({"figures": list(self._figures.items()), "maxima": self._maxima})
        self.storage.write(f"{self.directory}/report-{self.task_index}", [report.encode()])

    def _make_batch(self, make_batch: Callable[[], Batch]) -> Batch:
        batch = make_batch()
        with self._lock:
            for name, maximum in self._maxima.items():
                self._maxima[name] = max(maximum, batch.counters.pop(name, 0))
        if self.algorithm.summary and batch.summary is not None:
            with self._lock:
                self._summary_count += 1
                path = f"{self.directory}/summary-{self.task_index}-{self._summary_count}"
            writer = TextWriter(self.algorithm.summary.columns, "", JSON_LINES)
            self.storage.write(path, writer.encode_chunks(batch.summary, Counter()))
        if ranking := self.algorithm.ranking:
            names = (column.name for column in self.algorithm.columns)
            columns = dict(zip(names, batch.columns, strict=True))
            id_columns = [cast(IdColumn, columns[name]) for name in ranking.id_columns]
            if ranking.figure_column is None:
                self._count_rows(*id_columns)
            else:
                values = columns[ranking.figure_column]
                figures = values.lists.lengths if isinstance(values, ListColumn) else values
                figures = cast(Int64Array, figures)
                self._add_pairs(id_columns, MILLION - figures if ranking.is_distance else figures)
        return batch

    def _add_pairs(self, columns: list[IdColumn], figures: Int64Array) -> None:
        first, second = columns
        pairs = IdPairs((first.ids, second.ids), (first.codes, second.codes), figures)
        entries = np.empty(MAX_HIGHLIGHT_ENTRIES, np.int64)

        def get_id(cell: int) -> str:
            return columns[cell & 1].ids.get_string(columns[cell & 1].codes[cell >> 1])

        top_pairs: dict[tuple[str, ...], int] = {
            (get_id(entry), get_id(entry ^ 1)): int(figures[entry >> 1])
            for entry in entries[: select_best_pairs(pairs, entries)].tolist()
        }
        with self._lock:
            self._figures = Figures(dict(_select_top({**self._figures, **top_pairs})))

    def _count_rows(self, column: IdColumn) -> None:
        """Consecutive batches share their `ids`, so counts stay in an array until those change."""
        with self._lock:
            if not self._row_counts or self._row_counts[0] is not column.ids:
                self._flush_row_counts()
                self._row_counts = column.ids, np.zeros(column.ids.size, np.int64)
            np.add.at(self._row_counts[1], column.codes, 1)

    def _flush_row_counts(self) -> None:
        if self._row_counts:
            (ids, counts), self._row_counts = self._row_counts, None
            codes = np.flatnonzero(counts).tolist()
            self._figures.update({(ids.get_string(code),): int(counts[code]) for code in codes})


def merge_side_outputs(
    algorithm: Algorithm[Any], storage: Storage, source: str, output: str, counters: Counter[str]
) -> dict[str, int]:
    """Write the highlights and the summary in `output` from the tasks' files in `source`.

    Return the step's `counters` without its count of reports, and with the `max_counters`.
    """
    counters, ranking = counters.copy(), algorithm.ranking
    paths = {info.name: info.path for info in storage.list(source)}
    reports = [path for name, path in paths.items() if name.startswith("report-")]
    if len(reports) != (expected_count := counters.pop(REPORT_COUNTER, 0)):
        url = storage.get_url(source)
        raise RetryableError(f"{url} has {len(reports)} of {expected_count} task reports")
    figures, is_sum = Figures(), bool(ranking and not ranking.figure_column)
    for report in (json.loads(storage.read(path)) for path in reports):
        for ids, figure in report["figures"]:
            figures[tuple(ids)] = figure + (figures[tuple(ids)] if is_sum else 0)
        for name, maximum in report["maxima"].items():
            counters[name] = max(counters[name], maximum)

    row_count = counters["rows"]
    if algorithm.summary:
        runs = [path for name, path in paths.items() if name.startswith("summary-")]
        storage.delete(f"{output}/{SUMMARY_FILE}")
        if len(runs) == 1:
            storage.rename(runs[0], f"{output}/{SUMMARY_FILE}")
        else:
            storage.write(f"{output}/{SUMMARY_FILE}", _merge_summaries(storage, runs, row_count))
        rows = list(read_summary_rows(storage, output, MAX_HIGHLIGHT_ENTRIES))
        entries = [([row.group_id], row.score) for row in rows]
        highlights = Highlights(row_count, row_count, entries, False, [row.size for row in rows])
    else:
        decimal_columns = [
            each.name for each in algorithm.columns if each.kind is ColumnKind.DECIMAL
        ]
        is_decimal = bool(ranking and ranking.figure_column in decimal_columns)
        entries = [
            (list(ids), figure / MILLION if is_decimal else figure)
            for ids, figure in _select_top(figures)
        ]
        highlights = Highlights(row_count, row_count, entries, not is_decimal)
    storage.write(f"{output}/{HIGHLIGHTS_FILE}", [encode_record(highlights)])
    storage.delete(source)
    return dict(counters)


def _select_top(figures: dict[tuple[str, ...], int]) -> list[tuple[tuple[str, ...], int]]:
    return heapq.nsmallest(
        MAX_HIGHLIGHT_ENTRIES, figures.items(), key=lambda entry: (-entry[1], entry[0])
    )


def _merge_summaries(storage: Storage, paths: list[str], row_count: int) -> Iterator[bytes]:
    """Merge sorted runs. Their groups must have `row_count` members in total."""

    def parse_line(line: bytes) -> tuple[float, str, int, bytes]:
        row = json.loads(line)
        return -row["score"], row["group_id"], row["size"], line

    member_count = 0
    with ExitStack() as stack:
        runs = [map(parse_line, stack.enter_context(storage.open(path))) for path in paths]
        for entries in batched(heapq.merge(*runs), MERGE_BATCH_LINES, strict=False):
            _, _, sizes, lines = zip(*entries, strict=True)
            member_count += sum(sizes)
            yield b"".join(lines)
    if member_count != row_count:
        raise RetryableError(
            f"the tasks' summaries cover {member_count:,} of {row_count:,} members"
        )
