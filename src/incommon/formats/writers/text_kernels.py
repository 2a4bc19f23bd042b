"""Kernels that format columns as lines of text."""

from typing import NamedTuple

import numpy as np

from incommon.jit.arrays import (
    Int32Array,
    Int64Array,
    StringArray,
    UInt8Array,
    UInt64Matrix,
    allocate_buffer,
)
from incommon.jit.bits import (
    PREFETCH_DISTANCE,
    i64,
    load_word,
    prefetch,
    store_word,
    u32,
    u64,
    write_id,
)
from incommon.jit.kernel import inline_kernel, kernel

ZERO, POINT = b"0."
SLOT_BYTES = 16
MAX_NUMBER_BYTES = 24  # holds any int64 with a decimal point


class StringTable(NamedTuple):
    """Strings with a two-word slot each: the first 15 bytes, then the length up to SLOT_BYTES.

    Writing a short string from its slot takes one cache miss instead of two.
    """

    strings: StringArray
    slots: UInt64Matrix

    @classmethod
    def from_strings(cls, strings: StringArray) -> StringTable:
        table = cls(strings, np.empty((strings.size, 2), np.uint64))
        _fill_slots(table)
        return table


class TextColumn(NamedTuple):
    """Row `i` has the strings `codes[offsets[i]:offsets[i + 1]]`, or `codes[i]` if no `offsets`."""

    table: StringTable
    codes: Int32Array
    offsets: Int64Array


def format_numbers(numbers: Int64Array, decimal_count: int) -> StringArray:
    """Format non-negative `numbers`, with a point before the last `decimal_count` digits."""
    ends = np.arange(1, len(numbers) + 1) * MAX_NUMBER_BYTES
    result = StringArray(allocate_buffer(len(ends) * MAX_NUMBER_BYTES), np.empty_like(ends), ends)
    _write_digits(numbers, decimal_count, result)
    return result


@kernel
def _write_digits(numbers: Int64Array, decimal_count: int, out: StringArray) -> None:
    for row in range(len(numbers)):
        rest, start = u64(numbers[row]), out.ends[row]
        fraction_start = start - decimal_count if decimal_count else -1
        while rest or start >= out.ends[row] - decimal_count - (decimal_count > 0):
            if start == fraction_start:
                start -= 1
                out.data[u64(start)] = POINT
            start -= 1
            out.data[u64(start)] = u64(ZERO) + rest % u64(10)
            rest //= u64(10)
        out.starts[row] = start


@kernel
def _fill_slots(table: StringTable) -> None:
    (data, starts, ends), slots = table
    for index, start in enumerate(starts):
        length = u64(min(ends[index] - start, SLOT_BYTES))
        slots[index, 0] = load_word(data, start)
        slots[index, 1] = load_word(data, start + 8) << u64(8) >> u64(8) | length << u64(56)


@kernel
def write_lines(
    columns: tuple[TextColumn, ...],
    delimiters: StringTable,
    first: int,
    end: int,
    out: UInt8Array,
    capacity: int,
) -> tuple[int, int]:
    """Write the rows from `first` that fit in `capacity` bytes. Return the next row and the size.

    `out` must have space beyond `capacity` for one id and one delimiter. `delimiters` has the text
    before each column, the line end, the list separator, and the text that replaces the last
    column and the line end if that column is an empty list. No other list may be empty.
    """
    size, list_separator = 0, len(columns) + 1
    for row in range(first, end):
        offset, line_end = size, len(columns)
        for column in range(len(columns)):
            (table, codes, offsets), delimiter, start, stop = columns[column], column, row, row + 1
            if len(offsets):
                start, stop = offsets[u64(row)], offsets[u64(row + 1)]
                line_end += 2 * (start == stop)
            for index in range(start, stop):
                upcoming = u64(min(index + PREFETCH_DISTANCE, len(codes) - 1))
                prefetch(table.slots, 2 * codes[upcoming])
                offset = _write_string(out, offset, delimiters, delimiter)
                offset = _write_string(out, offset, table, i64(codes[u64(index)]))
                if offset > capacity:
                    return row, size
                delimiter = list_separator
        size = _write_string(out, offset, delimiters, line_end)
    return end, size


@inline_kernel
def _write_string(out: UInt8Array, offset: int, table: StringTable, code: int) -> int:
    head, tail = table.slots[u32(code), 0], table.slots[u32(code), 1]
    length: int = i64(tail >> u64(56))
    if length == SLOT_BYTES:
        return write_id(out, offset, table.strings, code)
    store_word(out, offset, head)
    store_word(out, offset + 8, tail)
    return offset + length
