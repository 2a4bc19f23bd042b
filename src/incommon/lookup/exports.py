"""Results as tables whose rows are streamed: for downloads, and for `incommon show --job`."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from incommon.algorithms.answers.lookup import Lookup
from incommon.algorithms.answers.models import Answer, Entry, IdList, format_count
from incommon.catalog.outputs import MAX_HIGHLIGHT_ENTRIES, Highlights, NotFoundError
from incommon.catalog.paths import BAD_LINES_FILE
from incommon.formats.results import Row
from incommon.formats.summaries import SummaryRow, read_summary_rows
from incommon.lookup.diff import Comparison, GroupEvent
from incommon.lookup.search import LookupRequest
from incommon.registry import get_algorithm
from incommon.storage.contract import Storage

MAX_LINE_CHARACTERS = 1000  # A skipped line may be megabytes long.


@dataclass(frozen=True)
class Table:
    """`rows` may be iterated once. `notes` are sentences, and name everything that is omitted."""

    title: str
    columns: Sequence[str]
    rows: Iterable[Row]
    notes: list[str] = field(default_factory=list)


class SkippedLine(NamedTuple):
    file: str
    line: str
    cause: str
    text: str


def export_highlights(lookup: Lookup) -> Table:
    """Return every group's summary by descending score, or another job's best entries."""
    output, (title, unit) = lookup.output, lookup.get_highlight_labels()
    if output.has_summary:
        return Table(title, SummaryRow._fields, read_summary_rows(output.storage, output.directory))
    try:
        highlights = Highlights.load(output.storage, output.directory)
    except FileNotFoundError:
        raise NotFoundError(f"{output.url} has no highlights: run the day again") from None
    scope = format_count(highlights.row_count, "row")
    if highlights.read_count < highlights.row_count:
        scope = f"the first {highlights.read_count:,} of {scope}"
    ranking = get_algorithm(output.job).ranking
    columns = (*("id", "other")[: len(ranking.id_columns) if ranking else 1], unit)
    rows = [(*ids, figure) for ids, figure in highlights.best]
    return Table(title, columns, rows, [f"Up to {MAX_HIGHLIGHT_ENTRIES} entries, from {scope}."])


def export_rows(lookup: Lookup, request: LookupRequest) -> Table:
    """Return the complete answer to `request`: published rows, an item's owners, or two sets."""
    if request.is_item:
        sets = lookup.output.sets.find_owners(request.id)
        return Table("Rows", [lookup.owner_label], ((owner,) for owner, _ in sets))
    if request.other is None:
        columns = [column.name for column in lookup.output.job.columns]
        return Table("Rows", columns, lookup.read_rows(request.id))
    first, second = (lookup.read_set(id) or set() for id in (request.id, request.other))
    subsets = {"shared": first & second, "only id": first - second, "only other": second - first}
    rows = ((name, id) for name, ids in subsets.items() for id in sorted(ids))
    return Table("Rows", ["side", lookup.element_label], rows)


def export_explanations(answer: Answer) -> Iterator[Table]:
    """Yield what the page shows besides the rows: the reasons, and the id's own lists."""
    if answer.entries:
        rows = [_explain_entry(answer.id, entry) for entry in answer.entries]
        columns = list(dict.fromkeys(column for row in rows for column in row))
        note = f"The sheet Reasons explains the best {len(rows):,} of {answer.total:,} entries."
        notes = [note] if len(rows) < answer.total else []
        yield Table("Reasons", columns, (tuple(map(row.get, columns)) for row in rows), notes)
    # `export_rows` has all of a group's members, of an item's owners and of a pair's sets.
    lists = {labelled.label: labelled.ids for labelled in answer.lists if not labelled.subject}
    if lists and answer.kind not in ("item", "pair"):
        notes = [
            f"The sheet Lists has the first {len(ids.listed):,} of {ids.count:,} for {label!r}."
            for label, ids in lists.items()
            if len(ids.listed) < ids.count
        ]
        list_rows = ((label, id) for label, ids in lists.items() for id in ids.listed)
        yield Table("Lists", ["list", "id"], list_rows, notes)


def export_changed_rows(comparison: Comparison) -> Table:
    columns = ["change", *(column.name for column in comparison.job.columns)]
    note = f"From {comparison.describe_counts(comparison.find_changes())}."
    return Table("Changed rows", columns, comparison.read_changed_rows(), [note])


def export_group_events(comparison: Comparison) -> Table:
    counts, events = comparison.find_group_events()
    note = f"From {comparison.describe_counts(counts)}."
    return Table("Group events", GroupEvent._fields, events, [note])


def export_skipped_lines(root: Storage, directory: str) -> Table:
    """Return the input lines that staging skipped. A byte that is not UTF-8 appears as `\\xff`."""

    def read_lines() -> Iterator[SkippedLine]:
        with suppress(FileNotFoundError), root.open(f"{directory}/{BAD_LINES_FILE}") as report:
            for line in report:
                fields = line.rstrip(b"\n").decode(errors="backslashreplace").split("\t", 3)
                if len(fields) == len(SkippedLine._fields):
                    yield SkippedLine(*(field[:MAX_LINE_CHARACTERS] for field in fields))

    note = f"A line's text ends after {MAX_LINE_CHARACTERS:,} characters."
    return Table("Skipped lines", SkippedLine._fields, read_lines(), [note])


def _explain_entry(id: str, entry: Entry) -> dict[str, str | float | IdList]:
    row: dict[str, str | float | IdList] = {"id": id, "other": entry.id}
    row |= {} if entry.score is None else {"score": entry.score}
    for reason in entry.reasons:
        column = reason.label + {id: " id", entry.id: " other"}.get(reason.subject or "", "")
        row |= {f"{column}: count": reason.ids.count, column: reason.ids}
    return row
