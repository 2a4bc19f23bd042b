"""Reading Parquet and ORC files by row group. ORC calls a row group a stripe."""

import json
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from itertools import accumulate, chain, islice
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import orc, parquet

from incommon.config.conditions import Condition
from incommon.config.reading import ReadOptions, ReadTuning
from incommon.errors import Refusal
from incommon.formats.parsers import arrow
from incommon.formats.parsers.column_paths import ColumnPath
from incommon.formats.parsers.conditions import may_match, translate_type_errors
from incommon.formats.parsers.id_columns import TableKind
from incommon.formats.parsers.results import ParseTask
from incommon.formats.parsers.rows import sample_values
from incommon.formats.readers.report import ReadReport
from incommon.formats.readers.typed_tables import (
    RowBatch,
    TypedTable,
    enumerate_batches,
    estimate_batch_rows,
    get_max_rows,
    resize_batches,
)

# The decoded size of text and lists is not in the metadata, so it is measured on a first batch.
PROBE_ROWS = 32
MAX_BATCH_GROWTH = 16
# These bound a batch whose rows are much larger than the ones measured before it.
MAX_TEXT_ROWS, MAX_LIST_ROWS = 1 << 16, 1 << 13
# Writers abandon a dictionary at about 1 MB, and then store the remaining values in full.
MAX_DICTIONARY_BYTES = 2 << 20
TIME_UNITS = {"milliseconds": "ms", "microseconds": "us", "nanoseconds": "ns"}


class RowGroup(NamedTuple):
    """`byte_count` is its stored size. If not `may_match`, its statistics exclude every row."""

    row_count: int
    byte_count: int
    may_match: bool = True


class ColumnarFile:
    """An open file, of which only the selected columns and row groups are read."""

    format_name: str
    row_groups: list[RowGroup]

    def __init__(
        self, source: str, schema: pa.Schema, read_options: ReadOptions, tuning: ReadTuning
    ) -> None:
        self.source, self.column_names = source, schema.names
        self.table = TypedTable.from_schema(source, schema, read_options, TableKind.COLUMNAR)
        self.selection, self.batch_cells = self.table.selection, tuning.batch_cells
        for path in self.selection.paths:
            name = self.column_names[path.column_index]
            if len(schema.get_all_field_indices(name)) > 1:
                raise Refusal(f"{source}: two columns are named {name}. Export it with one")

    @property
    def row_count(self) -> int:
        return self._first_rows[-1]

    def make_tasks(
        self, report: ReadReport, preceding_rows: int, group_range: range | None = None
    ) -> Iterator[ParseTask]:
        """Yield the tasks for the row groups in `group_range`, or for all."""
        matching = [n for n, group in enumerate(self.row_groups) if group.may_match]
        requested = range(len(self.row_groups)) if group_range is None else group_range
        if pruned := [n for n in requested if not self.row_groups[n].may_match]:
            report.add_counts(filtered_rows=sum(self.row_groups[n].row_count for n in pruned))
            if not matching:
                self._record_values(report, pruned)
        # Every range takes the file's first batch as its sample, so that all get the same parser.
        row_batches = self.read_batches(matching)
        if (first := next(row_batches, None)) is None:
            if not pruned:
                report.record_format(self.source, f"{self.format_name} with no rows")
            return
        parser = self.table.make_parser(first.batch)
        report.record_format(self.source, f"{self.format_name} {parser}")
        if group_range is None:
            row_batches = chain([first], row_batches)
        else:
            row_batches = self.read_batches([n for n in matching if n in requested])
        yield from self.table.make_tasks(parser, _read_ahead(row_batches), preceding_rows)

    def read_batches(self, group_indices: Sequence[int]) -> Iterator[RowBatch]:
        """Yield the selected columns of these row groups, in batches of a task's size."""
        numbered = chain.from_iterable(
            enumerate_batches(self._read_group(n), self._first_rows[n]) for n in group_indices
        )
        with translate_read_errors(self.source, self.format_name):
            yield from resize_batches(numbered, self.selection.id_count, self.batch_cells)

    @cached_property
    def _first_rows(self) -> list[int]:
        return list(accumulate((group.row_count for group in self.row_groups), initial=0))

    def _get_max_rows(self, has_plain_text: bool) -> int:
        max_rows = get_max_rows(len(self.selection.paths), self.batch_cells)
        if any(arrow.is_list(path.type) for path in self.selection.paths):
            return min(max_rows, MAX_LIST_ROWS)
        return min(max_rows, MAX_TEXT_ROWS) if has_plain_text else max_rows

    def _project_batch(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        batch.validate()
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        return self.selection.project_batch(lambda index: columns[self.column_names[index]])

    def _record_values(self, report: ReadReport, group_indices: list[int]) -> None:
        """Record values of the conditions' columns, in case no row of the input is selected."""

    def _read_group(self, group_index: int) -> Iterator[pa.RecordBatch]:
        raise NotImplementedError


class ParquetFile(ColumnarFile):
    format_name = "Parquet"

    def __init__(
        self, source: str, file: BinaryIO, read_options: ReadOptions, tuning: ReadTuning
    ) -> None:
        footer = parquet.ParquetFile(file)
        schema = footer.schema_arrow
        super().__init__(source, schema, read_options, tuning)
        self._file, self._metadata = file, footer.metadata
        self._readers: dict[tuple[str, ...], Any] = {}
        self._batch_rows = PROBE_ROWS
        first_leaves = list(accumulate((_count_leaves(f.type) for f in schema), initial=0))
        self._leaves = [
            first_leaves[path.column_index]
            + _find_leaf(schema.field(path.column_index).type, path.fields)
            for path in self.selection.paths
        ]
        self.row_groups = [self._describe_group(n) for n in range(self._metadata.num_row_groups)]

    def _describe_group(self, group_index: int) -> RowGroup:
        group = self._metadata.row_group(group_index)
        byte_count = sum(group.column(leaf).total_compressed_size for leaf in set(self._leaves))
        for condition, bounds in self._iterate_bounds(group_index):
            with translate_type_errors(self.source, condition):
                if not may_match(condition, bounds):
                    return RowGroup(group.num_rows, byte_count, may_match=False)
        return RowGroup(group.num_rows, byte_count)

    def _iterate_bounds(self, group_index: int) -> Iterator[tuple[Condition, pa.Array]]:
        """Yield each condition with the minimum and maximum of its column, if they are stored."""
        group, selection = self._metadata.row_group(group_index), self.selection
        for index, condition in enumerate(selection.conditions, selection.id_count):
            statistics = group.column(self._leaves[index]).statistics
            if (bounds := _read_bounds(statistics, selection.paths[index])) is not None:
                yield condition, bounds

    def _record_values(self, report: ReadReport, group_indices: list[int]) -> None:
        conditions = self.selection.conditions
        if not report.filtered_values:
            for _, batch in islice(self.read_batches(group_indices[:1]), 1):
                report.record_values(sample_values(conditions, batch.columns[-len(conditions) :]))
        for group_index in group_indices:
            for condition, bounds in self._iterate_bounds(group_index):
                report.record_values(sample_values([condition], [bounds]))

    def _read_group(self, group_index: int) -> Iterator[pa.RecordBatch]:
        group = self._metadata.row_group(group_index)
        if not group.num_rows:
            return
        chunks = [group.column(leaf) for leaf in self._leaves]
        text_chunks = [chunk for chunk in chunks if chunk.physical_type == "BYTE_ARRAY"]
        dictionary_paths = tuple(c.path_in_schema for c in text_chunks if _is_dictionary_only(c))
        max_rows = self._get_max_rows(has_plain_text=len(dictionary_paths) < len(text_chunks))
        mean_list_length = max(chunk.num_values for chunk in chunks) // group.num_rows
        max_rows = max(min(max_rows, 2 * self.batch_cells // max(mean_list_length, 1)), 1)
        reader = self._open_reader(dictionary_paths)
        leaf_paths = list(dict.fromkeys(chunk.path_in_schema for chunk in chunks))
        int96_indices = [n for n, chunk in enumerate(chunks) if chunk.physical_type == "INT96"]
        batch_rows = min(self._batch_rows, max_rows)
        for stored in reader.iter_batches(batch_rows, [group_index], leaf_paths, use_threads=False):
            batch = self._project_batch(stored)
            for index in int96_indices:  # Spark and Hive write these in UTC
                zoned = batch.column(index).cast(pa.timestamp("us", "UTC"))
                batch = batch.set_column(index, batch.schema.names[index], zoned)
            batch_rows = min(MAX_BATCH_GROWTH * batch_rows, estimate_batch_rows(batch), max_rows)
            self._batch_rows = batch_rows
            reader.reader.set_batch_size(batch_rows)
            yield batch

    def _open_reader(self, dictionary_paths: tuple[str, ...]) -> Any:
        if dictionary_paths not in self._readers:
            self._readers[dictionary_paths] = parquet.ParquetFile(
                self._file,
                metadata=self._metadata,
                read_dictionary=list(dictionary_paths),
                buffer_size=1 << 20,
                pre_buffer=False,
                coerce_int96_timestamp_unit="us",
                page_checksum_verification=True,
            )
        return self._readers[dictionary_paths]


class OrcFile(ColumnarFile):
    """pyarrow exposes neither a stripe's statistics nor its size, so sizes are estimates."""

    format_name = "ORC"

    def __init__(
        self, source: str, file: BinaryIO, read_options: ReadOptions, tuning: ReadTuning
    ) -> None:
        self._reader = reader = orc.ORCFile(file)
        super().__init__(source, reader.schema, read_options, tuning)
        self._names = list({self.column_names[p.column_index] for p in self.selection.paths})
        row_counts = [
            sum(map(len, reader.iter_batches(1 << 30, [stripe], columns=[])))
            for stripe in range(reader.nstripes)
        ]
        self.row_groups = [
            RowGroup(count, reader.content_length * count // max(reader.nrows, 1))
            for count in row_counts
        ]

    def _read_group(self, group_index: int) -> Iterator[pa.RecordBatch]:
        def read_stripe(batch_rows: int) -> Iterator[pa.RecordBatch]:
            stored = self._reader.iter_batches(batch_rows, [group_index], self._names)
            return map(self._project_batch, stored)

        if (probe := next(read_stripe(PROBE_ROWS), None)) is not None:
            yield from read_stripe(min(estimate_batch_rows(probe), self._get_max_rows(True)))


def open_columnar_file(
    source: str, format_name: str, file: BinaryIO, read_options: ReadOptions, tuning: ReadTuning
) -> ColumnarFile:
    """Read the footer of the seekable `file`, whose `format_name` is Parquet or ORC."""
    with translate_read_errors(source, format_name):
        file_class = ParquetFile if format_name == "Parquet" else OrcFile
        return file_class(source, file, read_options, tuning)


@contextmanager
def translate_read_errors(source: str, format_name: str) -> Iterator[None]:
    """Turn Arrow's errors about a file's content into a Refusal."""
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        # Arrow reports corruption as a plain OSError. An I/O error has an errno or a subclass.
        is_io_error = isinstance(error, OSError) and (error.errno or type(error) is not OSError)
        if isinstance(error, MemoryError) or is_io_error:
            raise
        cause = str(error).strip().partition("\n")[0]
        raise Refusal(
            f"{source}: the {format_name} file is truncated or corrupt, or uses an unsupported "
            f"feature ({cause})"
        ) from None


def _read_ahead(batches: Iterator[RowBatch]) -> Iterator[RowBatch]:
    """Decode the next batch on another thread, because the consumer's thread merges the sets."""
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(lambda: next(batches, None))
        while batch := future.result():
            future = executor.submit(lambda: next(batches, None))
            yield batch


def _is_dictionary_only(chunk: Any) -> bool:
    """Return whether a text column chunk has only dictionary indices, which never expand.

    Reading any other chunk as a dictionary is five times slower, or fails for delta encodings.
    """
    encodings = " ".join(chunk.encodings)
    is_compact = chunk.total_uncompressed_size < 3 * chunk.num_values + MAX_DICTIONARY_BYTES
    return is_compact and "DICTIONARY" in encodings and "DELTA" not in encodings


def _count_leaves(data_type: pa.DataType) -> int:
    data_type = getattr(data_type, "storage_type", data_type)
    return sum(_count_leaves(data_type.field(n).type) for n in range(data_type.num_fields)) or 1


def _find_leaf(data_type: pa.DataType, fields: Sequence[str]) -> int:
    """Return the index of the leaf at `fields` among those of `data_type`, in Parquet's order."""
    if not fields:
        return 0
    if arrow.is_list(data_type):
        return _find_leaf(data_type.value_type, fields)
    index = data_type.get_field_index(fields[0])
    preceding = sum(_count_leaves(data_type.field(n).type) for n in range(index))
    return preceding + _find_leaf(data_type.field(index).type, fields[1:])


def _read_bounds(statistics: Any, path: ColumnPath) -> pa.Array | None:
    """Return the minimum and maximum of a column chunk, if they are stored and can be compared."""
    if statistics is None or not statistics.has_min_max or arrow.is_list(path.type):
        return None
    data_type = arrow.get_element_type(path.type)
    logical_type, raw = statistics.logical_type, [statistics.min_raw, statistics.max_raw]
    if logical_type.type == "STRING":
        try:
            return arrow.from_strings([bound.decode() for bound in raw])
        except UnicodeDecodeError:  # truncated within a character
            return None
    if logical_type.type == "TIMESTAMP":
        unit = TIME_UNITS[json.loads(logical_type.to_json())["timeUnit"]]
        zone = data_type.tz and "UTC"
        return arrow.from_numbers(np.array(raw, np.int64), pa.timestamp(unit, zone))
    if logical_type.type == "DATE":
        return arrow.from_numbers(np.array(raw, np.int32), pa.date32())
    if pa.types.is_integer(data_type):
        return arrow.from_numbers(np.array([statistics.min, statistics.max], str(data_type)))
    if data_type in arrow.FLOAT_TYPES and not np.isnan(raw).any():
        return arrow.from_numbers(np.array(raw, f"float{data_type.bit_width}"))
    return None
