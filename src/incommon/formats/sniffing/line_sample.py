"""A file's first lines, split both as a plain log and as a table."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from incommon.config.reading import ReadOptions
from incommon.formats.parsers.chunks import Chunk
from incommon.formats.parsers.text import COMMENT, WORD, split_csv_row, supports_quoting

SAMPLE_LINES = 1000
EXTENDED_SAMPLE_LINES = 50_000  # in a shuffled table, an owner repeats only after many rows
MAX_SAMPLED_LINE_LENGTH = 1 << 16  # a plain log's longer lines are truncated
MIN_PATTERN_LINES = 8  # a pattern in fewer lines could be a coincidence
MAX_ROW_LINES = 200  # the lines that a row with a quoted field is assumed to span at most
QUOTED_FIELD = re.compile(r'(?<!\S)"[^"]*"(?!\S)')
EMPTY_LINE = re.compile(r"[\s,;]*$")


class Line(NamedTuple):
    number: int
    text: str


class Row(NamedTuple):
    line: Line
    cells: list[str]


class SampleTable:
    """`width` is the most common cell count of `rows`. If `is_uniform`, nearly all have it."""

    def __init__(self, rows: list[Row], separator: str | None) -> None:
        self.rows, self.separator = rows, separator
        widths = Counter(len(row.cells) for row in rows)
        self.width, count = widths.most_common(1)[0] if rows else (0, 0)
        self.is_uniform = is_nearly_all(count, len(rows))

    def get_column(self, index: int) -> list[str]:
        return [row.cells[index] for row in self.rows if index < len(row.cells)]

    def drop_first_row(self) -> SampleTable:
        return SampleTable(self.rows[1:], self.separator)

    def count_repeats(self, column_index: int = 0) -> int:
        """Return how many distinct rows repeat an earlier row's value in the column."""
        distinct = {tuple(row.cells) for row in self.rows if column_index < len(row.cells)}
        return len(distinct) - len({cells[column_index] for cells in distinct})


class LineSample:
    """The first `max_lines` lines of `chunk` that are neither empty nor certainly comments."""

    def __init__(
        self, chunk: Chunk, read_options: ReadOptions, max_lines: int = SAMPLE_LINES
    ) -> None:
        self.chunk, self.read_options = chunk, read_options
        lines = (line for line in self._iterate_lines() if not EMPTY_LINE.match(line.text))
        # By default, a line that starts with `#word` is data in a table, but not in a plain log.
        comment = COMMENT[read_options.comments]
        self.lines = list(islice((n for n in lines if not comment.match(n.text)), max_lines))

    @cached_property
    def extended(self) -> LineSample:
        if len(self.lines) < SAMPLE_LINES:
            return self
        return LineSample(self.chunk, self.read_options, EXTENDED_SAMPLE_LINES)

    @cached_property
    def plain_lines(self) -> list[Line]:
        """The lines that are data in a plain log, truncated."""
        comment = COMMENT[self.read_options.comments is not False]
        lines = (line for line in self.lines if not comment.match(line.text))
        return [Line(line.number, line.text[:MAX_SAMPLED_LINE_LENGTH]) for line in lines]

    @cached_property
    def sets(self) -> SampleTable:
        """The rows as a plain log: without a declared header, and without empty fields."""
        options, rows = self.read_options, []
        separator = options.field_separator if options.delimiter else self._detect_set_separator()
        for line in self.plain_lines[bool(options.header) :]:
            text = line.text.replace("\t", separator, 1) if separator else line.text
            if cells := list(filter(None, _split_cells(text, separator))):
                rows.append(Row(line, cells))
        return SampleTable(rows, separator)

    @cached_property
    def table(self) -> SampleTable:
        """The rows as a table: with any header, but without `#` lines of another width."""
        options = self.read_options
        separator = options.field_separator if options.delimiter else self._detect_table_separator()
        rows, comment = list(self._iterate_rows(separator)), COMMENT[options.comments is not False]
        data_rows = [row for row in rows if not comment.match(row.line.text)]
        width = SampleTable(data_rows, separator).width or SampleTable(rows, separator).width
        rows = [row for row in rows if len(row.cells) == width or not comment.match(row.line.text)]
        return SampleTable(rows, separator)

    @property
    def body(self) -> SampleTable:
        """`table` without a header that the setting `header` declares."""
        return self.table.drop_first_row() if self.read_options.header else self.table

    @cached_property
    def is_always_quoted(self) -> bool:
        """Outside CSV, quotes are part of an id, unless nearly every line has a quoted field."""
        lines = self.plain_lines
        count = sum('"' in line.text and bool(QUOTED_FIELD.search(line.text)) for line in lines)
        return not self.read_options.delimiter and count > 1 and is_nearly_all(count, len(lines))

    def _iterate_lines(self) -> Iterator[Line]:
        matches = enumerate(re.finditer(rb"[^\n]*\n", self.chunk.text), self.chunk.first_line)
        return (Line(number, match[0].decode().rstrip("\r\n")) for number, match in matches)

    def _iterate_rows(self, separator: str | None) -> Iterator[Row]:
        next_row_line, unread_lines = 0, self._iterate_lines()
        all_lines: list[Line] = []
        for line in self.lines:
            if line.number < next_row_line:
                continue
            if separator and line.text.count('"') % 2 and supports_quoting(separator):
                start = line.number - self.chunk.first_line
                all_lines += islice(unread_lines, max(start + MAX_ROW_LINES - len(all_lines), 0))
                line = _join_quoted_lines(all_lines[start : start + MAX_ROW_LINES], separator)
                next_row_line = line.number + line.text.count("\n") + 1
            yield Row(line, _split_cells(line.text, separator))

    def _detect_set_separator(self) -> str | None:
        """Return the separator of most lines. `owner<TAB>item` fits all, and is not counted."""
        counts: Counter[str | None] = Counter({None: 0, ";": 0, ",": 0})
        for line in self.plain_lines:
            text = line.text.strip()
            present = [c for c in ";," if c in text and c != self.read_options.item_delimiter]
            bare_tabs = re.findall(r"[^\s,;] *\t\s*(?=[^\s,;])", text) if "\t" in text else ()
            if len(bare_tabs) > 1 or (not present and " " in text):
                counts[None] += 1
            elif present:
                counts.update(present)
        return max(counts, key=counts.__getitem__)

    def _detect_table_separator(self) -> str | None:
        """Return the first of Hive's \\x01, tab, semicolon and comma that is in most lines."""
        lines = self.plain_lines or self.lines
        texts = [line.text[:MAX_SAMPLED_LINE_LENGTH] for line in lines]
        texts = [re.sub(r'"[^"]*"', "", text) if '"' in text else text for text in texts]
        # One character separates both columns and items only if the lists are quoted.
        has_quotes = any('"' in line.text for line in lines)
        candidates = [c for c in "\x01\t;," if c != self.read_options.item_delimiter or has_quotes]
        in_first_line = [candidate for candidate in candidates if candidate in texts[0].strip()]
        for candidate in (*in_first_line, *candidates):
            if is_majority(candidate in text.strip() for text in texts):
                return candidate
        # After an open quote, most lines may be the content of quoted fields.
        has_open_quote = any(text.count('"') == 1 for text in texts[:2])
        return in_first_line[0] if in_first_line and has_open_quote else None


def is_nearly_all(count: int, total: int) -> bool:
    """Allow 5% of exceptions, and at least one if `total` is 6 or more."""
    return count > 0 and total - count <= max(total // 20, total >= 6)


def is_majority(values: Iterable[object]) -> bool:
    flags = list(map(bool, values))
    return 2 * sum(flags) > len(flags)


def _split_cells(text: str, separator: str | None) -> list[str]:
    """Split a row, and ignore its quoting if that is invalid."""
    if separator is not None:
        return [cell.strip() for cell in split_csv_row(text, separator) or text.split(separator)]
    return [word.strip('"') or word for word in WORD.findall(text)] if '"' in text else text.split()


def _join_quoted_lines(lines: Sequence[Line], separator: str) -> Line:
    """Return the first of `lines`, joined with those that its quoted field continues on."""
    if split_csv_row(lines[0].text, separator) is None:
        for count, line in enumerate(lines[1:], 2):
            if '"' in line.text:
                text = "\n".join(part.text for part in lines[:count])
                if split_csv_row(text, separator) is not None:
                    return Line(lines[0].number, text)
                if text.count('"') % 2 == 0:
                    break
    return lines[0]
