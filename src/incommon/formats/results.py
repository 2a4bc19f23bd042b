"""Locating and reading the part files of an output. TSV is read without importing numpy."""

import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, NamedTuple

from incommon.config.columns import ColumnKind, Columns
from incommon.storage.contract import Storage

BLOCK_BYTES = 1 << 20
BATCH_ROWS = 1 << 14
SEARCH_BATCH_ROWS = 1 << 17
SAMPLING_THREADS = 8
MAX_SAMPLED_ROW_GROUPS = 8  # A window is the start of a row group, which is fetched whole.
MIN_ROW_BYTES = 24  # Dictionary encoding understates the size of ids.
PARSERS: dict[ColumnKind, Callable[[str], Any]] = {
    ColumnKind.OWNER: str,
    ColumnKind.ITEM: str,
    ColumnKind.OWNER_LIST: lambda text: text.split(","),
    ColumnKind.DECIMAL: float,
    ColumnKind.COUNT: int,
}

Row = tuple[Any, ...]


def format_part_name(part_index: int, output_format: str = "tsv") -> str:
    return f"part-{part_index:05d}{'' if output_format == 'tsv' else f'.{output_format}'}"


class PartBatch(NamedTuple):
    """Stored rows, as whole lines of text or as a `RecordBatch`, and their size in bytes."""

    data: Any
    size: int

    @property
    def last_row(self) -> list[Any]:
        if not isinstance(self.data, bytes):
            return [column[-1].as_py() for column in self.data.columns]
        line = self.data[self.data.rfind(b"\n", 0, -1) + 1 :].rstrip(b"\n")
        return line.decode(errors="replace").split("\t")


@dataclass(frozen=True)
class StoredRows:
    """The parts in `directory`. They are counted, not listed, so that a missing one is an error.

    Rows have the types that `columns` give by position. A corrupt part raises ValueError.
    """

    storage: Storage
    directory: str
    columns: Columns
    part_count: int
    output_format: str = "tsv"

    @property
    def paths(self) -> list[str]:
        names = (format_part_name(index, self.output_format) for index in range(self.part_count))
        return [f"{self.directory}/{name}" for name in names]

    def __iter__(self) -> Iterator[Row]:
        for data, _ in self.read_batches():
            is_text = isinstance(data, bytes)
            yield from map(self._parse_line, data.split(b"\n")[:-1]) if is_text else _to_rows(data)

    def find_rows(self, id: str) -> Iterator[Row]:
        """Yield the rows that have `id` in a column of single ids."""
        indices = [index for index, column in enumerate(self.columns) if column.is_id]
        if self.output_format == "parquet":
            from incommon.formats.parquet_parts import filter_by_id

            for batch in self.read_batches(batch_rows=SEARCH_BATCH_ROWS):
                yield from _to_rows(filter_by_id(batch.data, indices, id))
            return
        for path in self.paths:
            rows = map(self._parse_line, find_lines(self.storage, path, id, b"\t\n"))
            yield from (row for row in rows if any(row[index] == id for index in indices))

    def read_batches(
        self, block_bytes: int = BLOCK_BYTES, batch_rows: int = BATCH_ROWS
    ) -> Iterator[PartBatch]:
        """Yield all rows in order, unparsed. Parquet columns are renamed by position."""
        for path in self.paths:
            if self.output_format == "parquet":
                with self._open_parquet(path) as file:
                    yield from map(self._rename_columns, filter(len, file.iter_batches(batch_rows)))
            else:
                blocks = read_line_blocks(self.storage, path, block_bytes)
                yield from (PartBatch(block, len(block)) for block in blocks)

    def sample_batches(
        self, window_count: int, window_bytes: int, max_window_bytes: int = 2 << 20
    ) -> Iterator[PartBatch]:
        """Yield the rows of evenly spaced, disjoint windows. Only text uses the parameters."""
        if self.output_format == "parquet":
            groups = self._list_row_groups()
            for path, index, _ in groups[:: max(-(-len(groups) // MAX_SAMPLED_ROW_GROUPS), 1)]:
                with self._open_parquet(path) as file:
                    yield self._rename_columns(next(file.iter_batches(BATCH_ROWS, [index])))
            return

        def read_window(path: str, start: int) -> PartBatch:
            """Read the lines that start before the next window. Grow it until it has one."""
            length = window_bytes
            while True:
                window = self.storage.read(path, start, length)
                first = window.find(b"\n") + 1 if start else 0
                end = window.find(b"\n", stride) + 1 or window.rfind(b"\n") + 1
                if first < end or first > stride or length >= max_window_bytes:
                    return PartBatch(lines := window[first:end], len(lines))
                length *= 4

        sizes = self._get_part_sizes()
        stride, offset, windows = sum(sizes.values()) // window_count + 1, 0, []
        with ThreadPoolExecutor(SAMPLING_THREADS) as pool:
            for path, size in sizes.items():
                windows += [pool.submit(read_window, path, i) for i in range(offset, size, stride)]
                offset = (offset - size) % stride
        yield from (window.result() for window in windows)

    def estimate_size(self) -> int:
        """Return the approximate byte count of the rows as text."""
        if self.output_format == "tsv":
            return sum(self._get_part_sizes().values())
        groups = (group for *_, group in self._list_row_groups())
        return sum(max(group.total_byte_size, group.num_rows * MIN_ROW_BYTES) for group in groups)

    def count_parquet_rows(self) -> int:
        return sum(group.num_rows for *_, group in self._list_row_groups())

    def read_parquet_schema(self) -> Any:
        """Return the first part's schema, with the names of `columns`."""
        with self._open_parquet(self.paths[0]) as file:
            schema = file.schema_arrow
        for index, name in enumerate(self._names):
            schema = schema.set(index, schema.field(index).with_name(name))
        return schema

    @property
    def _names(self) -> list[str]:
        return [column.name for column in self.columns]

    def _get_part_sizes(self) -> dict[str, int]:
        sizes = {file.path: file.size for file in self.storage.list(self.directory)}
        return {path: sizes.get(path, 0) for path in self.paths}

    def _list_row_groups(self) -> list[tuple[str, int, Any]]:
        """Return the path, the index and the metadata of each row group that has rows."""
        groups = []
        for path in self.paths:
            with self._open_parquet(path) as file:
                indices = range(file.num_row_groups)
                groups += [(path, index, file.metadata.row_group(index)) for index in indices]
        return [group for group in groups if group[2].num_rows]

    def _rename_columns(self, batch: Any) -> PartBatch:
        return PartBatch(batch.rename_columns(self._names), batch.nbytes)

    def _open_parquet(self, path: str) -> AbstractContextManager[Any]:
        from incommon.formats.parquet_parts import open_parquet

        return open_parquet(self.storage, path)

    def _parse_line(self, line: bytes) -> Row:
        fields = zip(self.columns, line.decode().split("\t"), strict=True)
        return tuple(PARSERS[column.kind](field) for column, field in fields)


def _to_rows(record_batch: Any) -> Iterator[Row]:
    return zip(*(column.to_pylist() for column in record_batch.columns), strict=True)


def read_line_blocks(
    storage: Storage, path: str, block_bytes: int = BLOCK_BYTES
) -> Iterator[bytes]:
    """Yield the file in blocks of whole lines."""
    with storage.open(path) as stream:
        while block := stream.read(block_bytes):
            yield block if block.endswith(b"\n") else block + stream.readline()


def find_lines(storage: Storage, path: str, id: str, separators: bytes) -> Iterator[bytes]:
    """Yield each line in which `id` is a whole field between `separators`, once."""
    encoded_id = id.encode()
    # The id precedes the lookbehind, because `re` scans quickly only for a literal prefix.
    pattern = re.compile(rb"%b(?<![^%b]%b)(?=[%b]).*" % ((re.escape(encoded_id), separators) * 2))
    for block in read_line_blocks(storage, path):
        if encoded_id in block:  # Several times faster than `re`, and it rules out most blocks.
            for match in pattern.finditer(block):
                yield block[block.rfind(b"\n", 0, match.start()) + 1 : match.end()]
