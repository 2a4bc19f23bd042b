"""The report of what was read from an input, and what was skipped."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice, takewhile

from incommon.config.option_style import format_option_name
from incommon.config.reading import ReadOptions
from incommon.errors import Refusal, join_truncated
from incommon.formats.parsers.results import (
    MAX_LISTED_BAD_LINES,
    MAX_LISTED_VALUES,
    REDACTED,
    BadLine,
    get_bad_line_limit,
    quote_text,
)

SKIPPED_LABELS = {
    "header_lines": "header or title line",
    "comment_lines": "comment line",
    "null_lines": "line with a null id",
    "null_items": "null among other items",
    "bad_lines": "bad line",
}
FILTERED_LABELS = {"filtered_rows": "row", "filtered_files": "whole file"}
MAX_LISTED_FORMATS = 5


@dataclass
class ReadReport:
    """`counters` has the keys of `SKIPPED_LABELS` and `FILTERED_LABELS`, and two others.

    `lines` counts the lines that have an owner, and `numbered_rows`, which is absent if 0, those
    whose owner is a row or line number. If `redact_lines` is true, the text of bad lines is
    omitted, because it may contain an id listed in `ignore_owners`.
    """

    read_options: ReadOptions
    redact_lines: bool = False
    counters: Counter[str] = field(default_factory=lambda: Counter(lines=0, bad_lines=0))
    bad_lines: list[BadLine] = field(default_factory=list)
    sources_by_format: dict[str, list[str]] = field(default_factory=dict)
    filtered_values: dict[str, list[str]] = field(default_factory=dict)
    source_indices: dict[str, int] = field(default_factory=dict)

    def add_counts(self, **counts: int) -> None:
        self.counters.update({name: count for name, count in counts.items() if count})

    def record_format(self, name: str, description: str) -> None:
        self.sources_by_format.setdefault(description, []).append(name)

    def register_source(self, name: str) -> None:
        """Record the position of the source `name` in the input, which orders its bad lines."""
        self.source_indices.setdefault(name, len(self.source_indices))

    def record_values(self, values_by_column: Mapping[str, Iterable[str]]) -> None:
        """Keep a few values of the columns that `where` tests, to show if it removes every row."""
        for column, values in values_by_column.items():
            merged = {*self.filtered_values.get(column, ()), *(value[:200] for value in values)}
            self.filtered_values[column] = sorted(merged)[: MAX_LISTED_VALUES + 1]

    def get_position(self, bad_line: BadLine) -> tuple[int, int]:
        return self.source_indices[bad_line.source], bad_line.line

    def record_bad_lines(self, bad_lines: Iterable[BadLine]) -> None:
        """Record `bad_lines`, which are in input order. See `validate_bad_lines`."""
        for bad in islice(bad_lines, get_bad_line_limit(self.read_options)):
            text = REDACTED.encode() if self.redact_lines else bad.text
            self.bad_lines.append(bad._replace(text=text))
        self.counters["bad_lines"] = len(self.bad_lines)

    @property
    def has_too_many_bad_lines(self) -> bool:
        return len(self.bad_lines) > self.read_options.max_bad_lines

    @property
    def is_at_bad_line_limit(self) -> bool:
        """Whether the input is refused, with a message that further reading would not change."""
        return len(self.bad_lines) >= get_bad_line_limit(self.read_options)

    def take_until_limit[T](self, values: Iterable[T]) -> Iterator[T]:
        return takewhile(lambda _: not self.is_at_bad_line_limit, values)

    def validate_bad_lines(self) -> None:
        """Raise a Refusal that lists the first bad lines, if there are over `max_bad_lines`."""
        self.bad_lines.sort(key=self.get_position)
        if not self.has_too_many_bad_lines:
            return
        listed, option = self.bad_lines[:MAX_LISTED_BAD_LINES], format_option_name("max_bad_lines")
        advice = f"Set {option} to skip bad lines."
        if limit := self.read_options.max_bad_lines:
            advice = f"The number of bad lines exceeds {option} ({limit:,})."
        if len(listed) == MAX_LISTED_BAD_LINES:
            advice = f"Only the first {len(listed)} bad lines are listed. {advice}"
        raise Refusal("\n".join([*map(str, listed), advice]))

    def merge_report(self, other: ReadReport, preceding_lines: int) -> None:
        """Add the report of the next part of the input, whose lines follow `preceding_lines`.

        After the last part, call `validate_bad_lines`.
        """
        self.counters.update(other.counters)
        self.record_values(other.filtered_values)
        for name in other.source_indices:
            self.register_source(name)
        self.record_bad_lines(b._replace(line=preceding_lines + b.line) for b in other.bad_lines)
        for description, names in other.sources_by_format.items():
            self.sources_by_format.setdefault(description, []).extend(names)

    def validate_not_all_skipped(self, names: Sequence[str]) -> None:
        """Refuse the sources `names` if they have lines, but none that has an owner."""
        if self.counters["lines"]:
            return
        has_unusable_rows = self.counters["null_lines"] or self.bad_lines
        if self._describe_counts(FILTERED_LABELS) and not has_unusable_rows:
            conditions = " and ".join(map(str, self.read_options.conditions))
            message = f"{describe_sources(names)}: no row satisfies {conditions}. Values present:"
            raise Refusal("\n".join([message, *map(self._describe_values, self.filtered_values)]))
        if skipped := self._describe_counts(SKIPPED_LABELS):
            first = f". The first bad line: {self.bad_lines[0]}" if self.bad_lines else ""
            raise Refusal(f"{describe_sources(names)}: every line was skipped: {skipped}{first}")

    def format_summary(self, owner_count: int) -> list[str]:
        """Return the formats read and the counts, in a few lines however many files there are."""
        formats = [f"Read {describe_sources(n)} as {f}" for f, n in self.sources_by_format.items()]
        if len(formats) > MAX_LISTED_FORMATS:
            formats[MAX_LISTED_FORMATS:] = ["Read other files in other formats"]
        line_count = _format_count(self.counters["lines"], "line")
        totals = f"{line_count} gave {_format_count(owner_count, 'owner')}"
        for verb, labels in (("skipped", SKIPPED_LABELS), ("filtered out", FILTERED_LABELS)):
            if counts := self._describe_counts(labels):
                totals += f"; {verb} {counts}"
        return [*formats, totals]

    def format_bad_lines(self) -> bytes:
        """Return lines of `file<TAB>line<TAB>cause<TAB>original bytes`."""
        return b"".join(
            f"{bad.source}\t{bad.line}\t{bad.cause}\t".encode(errors="replace") + bad.text + b"\n"
            for bad in sorted(self.bad_lines)
        )

    def _describe_values(self, column: str) -> str:
        # The column may have ids if it is one of `columns`, or if any is given as a number.
        names = [name.casefold() for name in (column, *(self.read_options.columns or ()))]
        if self.redact_lines and (names[0] in names[1:] or any(map(str.isdecimal, names))):
            return f"  {column}: {REDACTED}"
        values = [quote_text(value) if value else "null" for value in self.filtered_values[column]]
        return f"  {column}: {join_truncated(values, MAX_LISTED_VALUES)}"

    def _describe_counts(self, labels: Mapping[str, str]) -> str:
        counts = ((self.counters[name], label) for name, label in labels.items())
        return ", ".join(_format_count(count, label) for count, label in counts if count)


def describe_sources(names: Sequence[str]) -> str:
    return names[0] if len(names) == 1 else f"{names[0]} and {len(names) - 1:,} more"


def _format_count(count: int, label: str) -> str:
    """Pluralize the first noun in `label`, unless `count` is 1."""
    plural = re.sub("line|^null|owner|row|file", r"\g<0>s", label, count=1)
    return f"{count:,} {label if count == 1 else plural}"
