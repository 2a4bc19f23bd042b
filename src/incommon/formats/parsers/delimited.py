"""The parser of delimited tables, such as CSV, TSV and Hive's text format."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyarrow import csv

from incommon.config.reading import ReadOptions
from incommon.formats.parsers.chunks import MAX_LINE_BYTES, Chunk, ChunkGroup
from incommon.formats.parsers.csv_kernels import Dialect, find_rows
from incommon.formats.parsers.id_columns import RowLocator
from incommon.formats.parsers.matrix import MatrixParser
from incommon.formats.parsers.results import BROKEN_QUOTE_CAUSE, ParseResult, get_bad_line_limit
from incommon.formats.parsers.rows import RowParser
from incommon.formats.parsers.text import (
    COMMENT,
    WORD,
    TextParser,
    describe_separator,
    normalize_unicode_spaces,
    split_csv_row,
    supports_quoting,
    to_single_byte,
)
from incommon.jit.arrays import Int64Array, UInt8Array, copy_with_padding

IRREGULAR_WHITESPACE = (b"  ", b"\t", b"\v", b"\f", b"\n ", b" \n", b" \r")


@dataclass(frozen=True)
class CsvParser(TextParser):
    """Splits rows of `width` columns with Arrow, and gives `column_indices` to `batch_parser`.

    If `separator` is None, any run of whitespace separates fields.
    """

    read_options: ReadOptions
    separator: str | None
    header: bytes | None
    width: int
    column_indices: tuple[int, ...]
    batch_parser: RowParser | MatrixParser

    def __str__(self) -> str:
        return f"a table {describe_separator(self.separator)}, {self.batch_parser}"

    def align_chunks(self, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        remainder = None
        for chunk in chunks:
            if remainder:
                chunk, remainder = remainder._replace(text=remainder.text + chunk.text), None
            if len(chunk.text) < MAX_LINE_BYTES and (end := self._find_open_row(chunk)) is not None:
                chunk, remainder = chunk._replace(text=chunk.text[:end]), chunk.slice_from(end)
            yield chunk
        if remainder:
            yield remainder

    def ends_at_row_boundary(self, chunk: Chunk) -> bool:
        return self._find_open_row(chunk) is None

    def parse(self, group: ChunkGroup) -> ParseResult:
        data, header_count = group.clear_headers(self.header)
        data, comments = self._normalize_separators(data), self.read_options.comments
        text, lines, irregular_rows, _ = self._find_rows(data, is_final=True)
        repaired_rows, bad_lines, comment_count = {}, [], 0
        for start, end, line in irregular_rows.tolist():
            row = data[start:end].decode()
            cells = None if COMMENT[comments].match(row) else self._split_irregular_row(row)
            if cells and len(cells) == self.width and cells != [""]:
                repaired_rows[line] = self._format_row(cells).encode()
            elif COMMENT[comments is not False].match(row):
                comment_count += 1
            elif row.strip() and (cells is None or any(cells)):
                cause = cells and f"expected {self.width} columns, but this row has {len(cells)}"
                bad_lines.append(group.make_bad_line(line, cause or BROKEN_QUOTE_CAUSE))
                if len(bad_lines) == get_bad_line_limit(self.read_options):
                    break
        if repaired_rows:
            text = np.append(text, np.frombuffer(b"".join(repaired_rows.values()), np.uint8))
            lines = np.append(lines, list(repaired_rows))
        columns = self._read_columns(text, len(lines))
        result = self.batch_parser.parse(columns, RowLocator.from_lines(group, lines))
        return result.extend(bad_lines, header_lines=header_count, comment_lines=comment_count)

    @property
    def _dialect(self) -> Dialect:
        separator = self.separator or " "
        level = (False, None, True).index(self.read_options.comments)
        byte = ord(to_single_byte(separator))
        return Dialect(byte, self.width, supports_quoting(separator), comment_level=level)

    def _find_open_row(self, chunk: Chunk) -> int | None:
        """Return the offset of a last row whose quote is not closed within `chunk`."""
        if not (self.separator and self._dialect.has_quoting and b'"' in chunk.text):
            return None
        *_, end = self._find_rows(chunk.text, is_final=False)
        return end if end < len(chunk.text) else None

    def _find_rows(
        self, data: bytes, is_final: bool
    ) -> tuple[UInt8Array, Int64Array, Int64Array, int]:
        """Return the text of the regular rows, followed by the outputs of `find_rows`."""
        text, size = copy_with_padding(data), len(data)
        lines, irregular = np.empty(size // 2 + 1, np.int64), np.empty((size // 2 + 1, 3), np.int64)
        count, others, end = find_rows(text, size, self._dialect, is_final, lines, irregular)
        return text[:size], lines[:count], irregular[:others], end

    def _read_columns(self, text: UInt8Array, row_count: int) -> list[pa.Array]:
        names, dialect = list(map(str, range(self.width))), self._dialect
        if not row_count:
            return [pa.nulls(0, pa.string()) for _ in self.column_indices]
        types = dict.fromkeys(map(str, self.column_indices), pa.string())
        table = csv.read_csv(
            pa.py_buffer(text),
            csv.ReadOptions(use_threads=False, block_size=len(text) + 1, column_names=names),
            csv.ParseOptions(
                delimiter=chr(dialect.separator),
                quote_char=dialect.has_quoting and '"',
                newlines_in_values=True,
            ),
            csv.ConvertOptions(check_utf8=False, column_types=types, include_columns=list(types)),
        )
        assert len(table) == row_count, "Arrow and find_rows must agree on the rows"
        columns = dict(zip(types, table.combine_chunks().to_batches()[0].columns, strict=True))
        return [columns[names[index]] for index in self.column_indices]

    def _normalize_separators(self, data: bytes) -> bytes:
        """Return `data` with exactly one byte between fields."""
        if self.separator:
            old, new = self.separator.encode(), to_single_byte(self.separator).encode()
            return data if old == new else data.replace(old, new)
        data = normalize_unicode_spaces(data, None)
        if not data.startswith(b" ") and not any(run in data for run in IRREGULAR_WHITESPACE):
            return data
        if b'"' in data:
            return "\n".join(" ".join(WORD.findall(n)) for n in data.decode().split("\n")).encode()
        return b"\n".join(b" ".join(line.split()) for line in data.split(b"\n"))

    def _split_irregular_row(self, row: str) -> list[str] | None:
        """Split a row that is not strict CSV or has another width. None if it cannot be split."""
        separator = chr(self._dialect.separator)
        if self.separator is None and self.read_options.comments is not False:
            row = f"{row.rstrip()} ".partition(" # ")[0].rstrip()
        cells = split_csv_row(row.rstrip("\r"), separator)
        if separator not in ",;" and len(cells or ()) != self.width:  # these often have no quoting
            cells = row.rstrip("\r").split(separator)
        if cells is None:
            return None
        cells = [cell.strip() for cell in cells]
        while len(cells) > self.width and not cells[-1]:
            cells.pop()
        # An empty list in the last column may lack its separator.
        item_index = self.column_indices[-1 - len(self.batch_parser.conditions)]
        omits_list = self.read_options.list_separator and len(cells) == item_index == self.width - 1
        return [*cells, ""] if omits_list and any(cells) else cells

    def _format_row(self, cells: list[str]) -> str:
        """A CR would end the row, so it becomes a tab, which is equally illegal only in an id."""
        if self._dialect.has_quoting:
            cells = ['"' + cell.replace('"', '""') + '"' for cell in cells]
        return chr(self._dialect.separator).join(c.replace("\r", "\t") for c in cells) + "\n"
