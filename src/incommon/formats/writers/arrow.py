"""Converting batches to an Arrow table or a Parquet file."""

import io
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from threading import Lock
from typing import Any

import numpy as np
import pyarrow as pa

from incommon.config.columns import Column, ColumnKind, Columns
from incommon.formats.parsers.arrow import from_ids, from_numbers
from incommon.jit.arrays import MILLION, Int32Array, StringArray
from incommon.sets.batches import Batch, Batches, ColumnValues, IdColumn, ListColumn, encode_batches

# Impala before 4.3 rejects a footer with a format version other than 1.
PARQUET_OPTIONS = {"version": "1.0", "compression": "zstd", "write_page_checksum": True}


class ArrowWriter:
    """Ids are strings, unless `id_types` gives owners or items the integer type of the input."""

    def __init__(
        self,
        columns: Columns,
        id_types: Mapping[ColumnKind, Any] | None = None,
        metadata: Mapping[str, str] | None = None,
        row_group_bytes: int = 16 << 20,
    ) -> None:
        types = {ColumnKind.OWNER: pa.string(), ColumnKind.ITEM: pa.string(), **(id_types or {})}
        types[ColumnKind.DECIMAL], types[ColumnKind.COUNT] = pa.float64(), pa.int64()
        types[ColumnKind.OWNER_LIST] = pa.list_(types[ColumnKind.OWNER])
        types[ColumnKind.ITEM_LIST] = pa.list_(types[ColumnKind.ITEM])
        self.columns, self.row_group_bytes = columns, row_group_bytes
        self.schema = pa.schema([(column.name, types[column.kind]) for column in columns], metadata)
        self._cache, self._cache_lock = dict[Column, tuple[StringArray, Any]](), Lock()

    def build_table(self, batches: Batches, counters: Counter[str]) -> Any:
        """Return all rows as a table, and add the batches' counters to `counters`."""
        record_batches = encode_batches(batches, self._convert_batch, counters)
        return pa.Table.from_batches(record_batches, self.schema)

    def encode_chunks(self, batches: Batches, counters: Counter[str]) -> Iterator[bytes]:
        """Yield a Parquet file, one row group at a time."""
        import pyarrow.parquet

        sink = _ChunkSink(counters)
        with pyarrow.parquet.ParquetWriter(sink, self.schema, **PARQUET_OPTIONS) as writer:
            for group in self._group_rows(encode_batches(batches, self._convert_batch, counters)):
                writer.write_table(pa.Table.from_batches(group))
                yield from sink.pop_chunks()
        yield from sink.pop_chunks()

    def _convert_batch(self, batch: Batch) -> Any:
        types = self.schema.types
        arrays = map(self._convert_column, self.columns, types, batch.columns, strict=True)
        return pa.RecordBatch.from_arrays(list(arrays), schema=self.schema)

    def _convert_column(self, column: Column, arrow_type: Any, values: ColumnValues) -> Any:
        if isinstance(values, IdColumn):
            return self._take_ids(column, arrow_type, *values)
        if isinstance(values, ListColumn):
            offsets, codes = values.lists
            ids = self._take_ids(column, arrow_type.value_type, values.ids, codes)
            return pa.ListArray.from_arrays(from_numbers(offsets.astype(np.int32)), ids)
        return from_numbers(values / MILLION if column.kind is ColumnKind.DECIMAL else values)

    def _take_ids(self, column: Column, id_type: Any, ids: StringArray, codes: Int32Array) -> Any:
        """The conversion of `ids` is cached, because batches share them."""
        with self._cache_lock:
            if column not in self._cache or self._cache[column][0] is not ids:
                array = from_ids(ids)
                self._cache[column] = ids, array if id_type == pa.string() else array.cast(id_type)
            array = self._cache[column][1]
        return array.take(from_numbers(codes)).cast(id_type)

    def _group_rows(self, record_batches: Iterable[Any]) -> Iterator[list[Any]]:
        group, size = [], 0
        for batch in filter(len, record_batches):
            group.append(batch)
            if (size := size + batch.nbytes) >= self.row_group_bytes:
                yield group
                group, size = [], 0
        if group:
            yield group


class _ChunkSink(io.RawIOBase):
    """A stream that buffers what is written, and counts it as `output_bytes`."""

    def __init__(self, counters: Counter[str]) -> None:
        self._counters, self._chunks = counters, list[bytes]()

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._chunks.append(bytes(data))
        self._counters["output_bytes"] += len(data)
        return len(data)

    def pop_chunks(self) -> list[bytes]:
        chunks, self._chunks = self._chunks, []
        return chunks
