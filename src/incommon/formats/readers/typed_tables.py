"""Turning the record batches of Parquet, ORC or a frame into tasks of a bounded decoded size."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from incommon.config.reading import ReadOptions
from incommon.errors import Refusal
from incommon.formats.parsers import arrow
from incommon.formats.parsers.column_paths import (
    ColumnPath,
    Selection,
    list_columns,
    select_columns,
)
from incommon.formats.parsers.column_selection import validate_no_row_conditions
from incommon.formats.parsers.id_columns import RowLocator, TableKind, make_id_type_refusal
from incommon.formats.parsers.matrix import MatrixParser, PandasIndex
from incommon.formats.parsers.results import BadLine, ParseResult, ParseTask
from incommon.formats.parsers.rows import RowParser
from incommon.jit.arrays import Int64Array, compute_offsets, split_ranges

SAMPLE_ROWS = 1000
MAX_QUOTED_LENGTH = 5000  # of a bad row's cell, in characters
MAX_QUOTED_IDS = 100  # of a bad row's list
BATCH_BYTES = 1 << 25
BYTES_PER_CELL = 32  # longer text counts as several cells
# A matrix has a fixed cost for each column of each batch, and few of its cells are links.
MATRIX_COLUMNS_PER_CELL = 16


class RowBatch(NamedTuple):
    """`first_row` is the index of the batch's first row in its table."""

    first_row: int
    batch: pa.RecordBatch


@dataclass(frozen=True)
class BatchTask:
    parser: RowParser | MatrixParser
    columns: list[pa.Array]
    locator: RowLocator

    def __call__(self) -> ParseResult:
        return self.parser.parse(self.columns, self.locator)


class TypedTable(NamedTuple):
    """The columns to read from the table `source`. Only a matrix has a `pandas_index`."""

    source: str
    read_options: ReadOptions
    kind: TableKind
    selection: Selection
    pandas_index: PandasIndex | None = None

    @classmethod
    def from_schema(
        cls, source: str, schema: pa.Schema, read_options: ReadOptions, kind: TableKind
    ) -> TypedTable:
        if read_options.layout != "matrix":
            return cls(source, read_options, kind, select_columns(source, schema, read_options))
        validate_no_row_conditions(source, read_options)
        paths, (index, index_column) = list_columns(schema), PandasIndex.from_schema(source, schema)
        if index_column is not None:
            paths.insert(0, paths.pop(index_column))
        if len(paths) + bool(index and index.labels is not None) < 2:
            raise Refusal(f"{source}: a matrix needs two columns, but this has {len(paths)}")
        return cls(source, read_options, kind, Selection(paths), index)

    def make_parser(self, first_batch: pa.RecordBatch) -> RowParser | MatrixParser:
        source, options, kind, selection, index = self
        if options.layout == "matrix":
            sample = first_batch[:SAMPLE_ROWS]
            parser = MatrixParser.from_batch(source, sample, index, options, kind)
            if parser.owner_column is not None:
                self.get_integer_type(selection.paths[parser.owner_column])
            return parser
        samples = list(map(_sample_text, first_batch.columns[: selection.id_count]))
        names = first_batch.schema.names
        return RowParser.from_request(selection.request, names, samples, options, kind)

    def make_tasks(
        self, parser: RowParser | MatrixParser, batches: Iterable[RowBatch], preceding_rows: int = 0
    ) -> Iterator[ParseTask]:
        """`preceding_rows` counts the lines and rows of earlier files, for numbered owners."""
        for first_row, batch in batches:
            make_bad_line = partial(_make_bad_line, self.source, batch, first_row + 1)
            start = preceding_rows + first_row + 1
            get_row_numbers = partial(np.arange, start, start + len(batch))
            locator = RowLocator(self.source, len(batch), make_bad_line, get_row_numbers, first_row)
            yield BatchTask(parser, batch.columns, locator)

    def get_integer_type(self, path: ColumnPath) -> pa.DataType | None:
        """Return the type of an id column's integers, or None for text. Others are refused."""
        try:
            return arrow.get_integer_type(path.type)
        except arrow.IdTypeError as error:
            raise make_id_type_refusal(self.source, path.name, error) from None


def enumerate_batches(batches: Iterable[pa.RecordBatch], first_row: int = 0) -> Iterator[RowBatch]:
    for batch in batches:
        yield RowBatch(first_row, batch)
        first_row += len(batch)


def resize_batches(
    batches: Iterable[RowBatch], id_count: int, max_cells: int
) -> Iterator[RowBatch]:
    """Yield batches of about `max_cells` ids, which are in the first `id_count` columns."""
    pending: list[pa.RecordBatch] = []
    start = end = cell_count = byte_count = 0
    for row_batch in batches:
        for (first_row, batch), batch_cells in _split_batch(row_batch, id_count, max_cells):
            if pending and (first_row != end or batch.schema != pending[0].schema):
                yield _concatenate_batches(start, pending)
                pending = []
            if not pending:
                start, cell_count, byte_count = first_row, 0, 0
            pending.append(batch)
            end = first_row + len(batch)
            cell_count, byte_count = cell_count + batch_cells, byte_count + batch.nbytes
            if 2 * cell_count >= max_cells or 2 * byte_count >= BATCH_BYTES:
                yield _concatenate_batches(start, pending)
                pending = []
    if pending:
        yield _concatenate_batches(start, pending)


def get_max_rows(column_count: int, max_cells: int) -> int:
    """Return the rows of a batch whose `column_count` cells in each row are short scalars."""
    return max(max_cells // max(column_count // MATRIX_COLUMNS_PER_CELL, 1), 1)


def estimate_batch_rows(sample: pa.RecordBatch) -> int:
    """Return how many rows like those of `sample` decode to `BATCH_BYTES`."""
    return max(BATCH_BYTES * len(sample) // (sum(map(_count_bytes, sample.columns)) + 1), 1)


def _count_bytes(column: pa.Array) -> int:
    """A dictionary is not counted, because its size does not depend on the number of rows."""
    if arrow.is_list(column.type):
        return 8 * len(column) + 2 * _count_bytes(column.flatten())
    return int((column.indices if pa.types.is_dictionary(column.type) else column).nbytes)


def _concatenate_batches(first_row: int, batches: list[pa.RecordBatch]) -> RowBatch:
    return RowBatch(first_row, pa.concat_batches(batches) if len(batches) > 1 else batches[0])


def _split_batch(
    row_batch: RowBatch, id_count: int, max_cells: int
) -> Iterator[tuple[RowBatch, int]]:
    """Yield slices of at most `max_cells` cells, each with its cell count."""
    max_rows = get_max_rows(id_count, max_cells)
    for start in range(0, len(row_batch.batch), max_rows):
        batch, first_row = row_batch.batch[start : start + max_rows], row_batch.first_row + start
        id_columns = map(batch.column, range(min(id_count, 2)))
        if not (counts := [n for n in map(_count_cells, id_columns) if n is not None]):
            yield RowBatch(first_row, batch), len(batch) * (max_cells // max_rows)
            continue
        offsets = compute_offsets(1 + np.sum(counts, axis=0))
        for first, end in split_ranges(offsets, max_cells):
            yield RowBatch(first_row + first, batch[first:end]), int(offsets[end] - offsets[first])


def _count_cells(column: pa.Array) -> Int64Array | None:
    """Return the decoded size of each row in cells, or None if no row expands."""
    if arrow.is_list(column.type):
        return arrow.count_elements(column)
    if column.type in (pa.string_view(), pa.binary_view()):
        # Views may share their bytes. Each is four int32 values, of which the first is its length.
        views = np.frombuffer(column.buffers()[1], np.int32, 4 * len(column), 16 * column.offset)
        return (views[::4] * arrow.to_mask(column.is_valid())).astype(np.int64) // BYTES_PER_CELL
    if pa.types.is_dictionary(column.type) and column.type.value_type in arrow.TEXT_TYPES:
        lengths = pc.binary_length(arrow.normalize_type(column.dictionary))
        if (pc.max(lengths).as_py() or 0) > 2 * BYTES_PER_CELL:
            return arrow.fill_nulls(lengths.take(column.indices)) // BYTES_PER_CELL
    return None


def _sample_text(column: pa.Array) -> list[object]:
    """Return the first values that are not null, if they are text. Equal ones share memory."""
    if arrow.is_list(column.type) or arrow.get_element_type(column.type) not in arrow.STRING_TYPES:
        return []
    values = arrow.normalize_type(column).drop_null() if column.null_count else column
    try:
        texts, codes = arrow.encode_as_text(values[:SAMPLE_ROWS])
    except arrow.IdTypeError:
        return []  # the parser reports it, with the column's name
    return list(map(texts.to_pylist().__getitem__, codes.tolist()))


def _make_bad_line(source: str, batch: pa.RecordBatch, first: int, row: int, cause: str) -> BadLine:
    text = repr([_truncate_cell(column[row]) for column in batch.columns])
    return BadLine(source, first + row, cause, text.encode(), "row")


def _truncate_cell(cell: pa.Scalar) -> object:
    if arrow.is_list(cell.type) and cell.is_valid:
        return list(map(_truncate_cell, cell.values[:MAX_QUOTED_IDS]))
    value = cell.as_py()
    return value[:MAX_QUOTED_LENGTH] if isinstance(value, str | bytes) else value
