"""Writing rows as TSV, CSV or JSON lines. An id that the format cannot represent is an error."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice, pairwise
from threading import Lock

import numpy as np

from incommon.config.columns import Column, ColumnKind, Columns
from incommon.errors import Refusal
from incommon.formats.writers.text_kernels import (
    StringTable,
    TextColumn,
    format_numbers,
    write_lines,
)
from incommon.jit.arrays import PADDING_BYTES, BoolMask, Int32Array, StringArray, allocate_buffer
from incommon.sets import ids
from incommon.sets.batches import Batch, Batches, ColumnValues, IdColumn, ListColumn, encode_batches

CHUNK_BYTES = 3 << 20  # only a single longer row exceeds it
EAGER_CHUNKS = 8
MAX_ESCAPE_BYTES = 6  # as in \u0000
NO_OFFSETS = np.empty(0, np.int64)
# What a spreadsheet evaluates as a formula. A signed number is not one.
FORMULA = re.compile(r"\s*(?![+-]\d+(\.\d+)?$)[=+\-@＝＋－＠]")


def _check_list_element(id: str, column: Column) -> str | None:
    return "its comma would split it in a list" if column.is_list and "," in id else None


def _check_csv_id(id: str, column: Column) -> str | None:
    return "a spreadsheet would run it" if FORMULA.match(id) else _check_list_element(id, column)


def _get_quote(column: Column) -> str:
    return '"' if column.is_id or column.is_list else ""


@dataclass(frozen=True)
class Dialect:
    """`check_id` returns why an id cannot be written, or None.

    `escape` and `check_id` are called only for ids that contain one of the `special_bytes`.
    """

    name: str
    get_prefix: Callable[[Column, bool], str]  # the flag is true for the first column
    get_suffix: Callable[[Column], str] = lambda _: ""
    line_end: str = "\n"
    list_separator: str = ","
    has_header: bool = False
    special_bytes: bytes = b","
    escape: Callable[[str], str] = str
    check_id: Callable[[str, Column], str | None] = _check_list_element


TSV = Dialect("TSV", lambda _, is_first: "" if is_first else "\t")
JOINED_KEY = Dialect("TSV", lambda column, _: "" if column.in_key else "\t")
CSV = Dialect(
    "CSV",
    lambda column, is_first: ("" if is_first else ",") + _get_quote(column),
    _get_quote,
    has_header=True,
    special_bytes=b'",=+-@\xef',
    escape=lambda id: id.replace('"', '""'),
    check_id=_check_csv_id,
)
JSON_LINES = Dialect(
    "JSON lines",
    lambda column, is_first: (
        f'{"{" if is_first else ","}"{column.name}":{"[" * column.is_list}{_get_quote(column)}'
    ),
    lambda column: _get_quote(column) + "]" * column.is_list,
    line_end="}\n",
    list_separator='","',
    special_bytes=b'"\\' + bytes(range(32)),
    escape=lambda id: json.dumps(id, ensure_ascii=False)[1:-1],
    check_id=lambda id, column: None,
)


@dataclass
class TextWriter:
    """`advice` names a format that can represent any id. `compress` is applied to each chunk."""

    columns: Columns
    advice: str
    dialect: Dialect = TSV
    compress: Callable[[memoryview], bytes] | None = None
    _cache: dict[Column, tuple[StringArray, StringTable, BoolMask | None]] = field(
        default_factory=dict
    )
    _cache_lock: Lock = field(default_factory=Lock)

    def encode_chunks(
        self, batches: Batches, counters: Counter[str]
    ) -> Iterator[bytes | memoryview]:
        names = ",".join(column.name for column in self.columns)
        header = self._compress_chunk(memoryview(f"{names}\n".encode() * self.dialect.has_header))
        body = chain.from_iterable(encode_batches(batches, self._encode_batch, counters))
        for chunk in chain([header], body):
            counters["output_bytes"] += len(chunk)
            yield chunk

    def _encode_batch(self, batch: Batch) -> Iterator[bytes | memoryview]:
        """Encode EAGER_CHUNKS on this thread. Only a batch of long ids has more, which are lazy."""
        chunks = map(self._compress_chunk, self._format_lines(batch))
        return chain(list(islice(chunks, EAGER_CHUNKS)), chunks)

    def _compress_chunk(self, lines: memoryview) -> bytes | memoryview:
        return self.compress(lines) if self.compress else lines

    def _format_lines(self, batch: Batch) -> Iterator[memoryview]:
        columns = tuple(map(self._convert_column, self.columns, batch.columns, strict=True))
        row, row_count, capacity = 0, batch.counters["rows"], CHUNK_BYTES
        spare_bytes = MAX_ESCAPE_BYTES * ids.MAX_ID_BYTES + len(self._delimiters.strings.data)
        while row < row_count:
            out = allocate_buffer(capacity + spare_bytes)
            row, size = write_lines(columns, self._delimiters, row, row_count, out, capacity)
            if size:
                yield out[:size].data
            else:
                capacity *= 2

    @cached_property
    def _delimiters(self) -> StringTable:
        prefix, suffix, columns = self.dialect.get_prefix, self.dialect.get_suffix, self.columns
        separators = [suffix(left) + prefix(right, False) for left, right in pairwise(columns)]
        line_end = suffix(columns[-1]) + self.dialect.line_end
        empty_list = (separators[-1] + line_end).replace('[""]', "[]")
        strings = [prefix(columns[0], True), *separators, line_end, self.dialect.list_separator]
        return StringTable.from_strings(ids.from_strings([*strings, empty_list]))

    def _convert_column(self, column: Column, values: ColumnValues) -> TextColumn:
        if isinstance(values, IdColumn):
            return TextColumn(self._get_id_table(column, *values), values.codes, NO_OFFSETS)
        if isinstance(values, ListColumn):
            offsets, codes = values.lists
            return TextColumn(self._get_id_table(column, values.ids, codes), codes, offsets)
        numbers = format_numbers(values, 6 if column.kind is ColumnKind.DECIMAL else 0)
        codes = np.arange(len(values), dtype=np.int32)
        return TextColumn(StringTable.from_strings(numbers), codes, NO_OFFSETS)

    def _get_id_table(self, column: Column, raw_ids: StringArray, codes: Int32Array) -> StringTable:
        """Validate the ids at `codes`. Escaping is cached, because batches share their ids."""
        with self._cache_lock:
            entries = (entry for other, entry in self._cache.items() if other.kind is column.kind)
            entry = next((entry for entry in entries if entry[0] is raw_ids), None)
            entry = self._cache[column] = entry or (raw_ids, *self._escape_ids(column, raw_ids))
        _, table, is_invalid = entry
        if is_invalid is not None and is_invalid[codes].any():
            id = raw_ids.get_string(codes[is_invalid[codes].argmax()])
            cause = self.dialect.check_id(id, column)
            raise Refusal(f"{self.dialect.name} cannot carry the id {id!r}: {cause}. {self.advice}")
        return table

    def _escape_ids(
        self, column: Column, raw_ids: StringArray
    ) -> tuple[StringTable, BoolMask | None]:
        """Return the escaped ids, and a mask of the invalid ones if there are any."""
        is_special, data = np.zeros(256, np.bool_), raw_ids.data[:-PADDING_BYTES]
        is_special[list(self.dialect.special_bytes)] = True
        matches = data == ord(",") if self.dialect.special_bytes == b"," else is_special[data]
        special = np.unique(np.searchsorted(raw_ids.ends, np.flatnonzero(matches), side="right"))
        if not len(special):
            return StringTable.from_strings(raw_ids), None
        strings = list(map(raw_ids.get_string, special.tolist()))
        is_invalid, indices = np.zeros(raw_ids.size, np.bool_), np.arange(raw_ids.size)
        is_invalid[special] = [bool(self.dialect.check_id(id, column)) for id in strings]
        indices[special] = raw_ids.size + np.arange(len(special))
        escaped = ids.from_strings(list(map(self.dialect.escape, strings)))
        merged = ids.take_ids(ids.concatenate_ids([raw_ids, escaped]), indices)
        return StringTable.from_strings(merged), is_invalid if is_invalid.any() else None
