"""Kernels that find the rows of a CSV table, and those that a lenient parser would misread.

Arrow parses the fields. But it does not report a row's line number, and it reads an unclosed quote
as a field that includes the following rows. `text` and `pos` are as in `line_kernels`.
"""

from typing import NamedTuple

from incommon.formats.parsers.line_kernels import (
    HASH,
    NEWLINE,
    QUOTE,
    RETURN,
    SPACE,
    TAB,
    find_special_byte,
)
from incommon.jit.arrays import Int64Array, UInt8Array
from incommon.jit.bits import u64
from incommon.jit.kernel import inline_kernel, kernel

REGULAR, WRONG_WIDTH, MALFORMED, UNCLOSED_QUOTE = range(4)


class Dialect(NamedTuple):
    """`comment_level` says which lines are irregular: none (0), `# note` (1), also `#note` (2)."""

    separator: int
    width: int
    has_quoting: bool
    comment_level: int


@kernel
def find_rows(
    text: UInt8Array,
    size: int,
    dialect: Dialect,
    is_final: bool,
    lines: Int64Array,
    irregular: Int64Array,
) -> tuple[int, int, int]:
    """Classify the rows of `text[:size]`, and overwrite the irregular ones with newlines.

    `lines` receives the line index of each regular row, and `irregular`, int64[n, 3], the start,
    end and line index of each other row. Return both counts and the end of the last row. Unless
    `is_final`, scanning stops before a row with an unclosed quote.
    """
    pos = line = regular_count = count = 0
    while pos < size:
        end, newline_count, status = _scan_row(text, pos, size, dialect)
        if status == UNCLOSED_QUOTE and not is_final:
            break
        if status >= MALFORMED:
            end, newline_count = pos, 0
            while text[end] != NEWLINE:
                end += 1
        if status == REGULAR:
            lines[u64(regular_count)] = line
            regular_count += 1
        elif end - pos > (text[pos] == RETURN):
            irregular[count, 0], irregular[count, 1], irregular[count, 2] = pos, end, line
            count += 1
            for offset in range(pos, end):
                text[offset] = NEWLINE
        pos, line = end + 1, line + 1 + newline_count
    return regular_count, count, pos


@inline_kernel
def _scan_row(text: UInt8Array, pos: int, size: int, dialect: Dialect) -> tuple[int, int, int]:
    """Return the offset of the row's newline, the count of quoted newlines, and its status."""
    separator = dialect.separator
    if text[u64(pos)] == HASH and dialect.comment_level > (text[pos + 1] not in (SPACE, TAB)):
        return pos, 0, MALFORMED
    if text[u64(pos)] in (RETURN, NEWLINE):  # Arrow skips an empty line, even with one column
        return pos, 0, MALFORMED
    width, newline_count, quoted_separators, field_start = 1, 0, 0, pos
    while True:
        pos = find_special_byte(text, pos, separator)
        byte = text[u64(pos)]
        if byte == separator:
            width, field_start = width + 1, pos + 1
        elif byte == NEWLINE:
            break
        elif byte == RETURN and text[pos + 1] not in (RETURN, NEWLINE):
            return pos, 0, MALFORMED
        elif byte == QUOTE and dialect.has_quoting and _are_spaces(text, field_start, pos):
            if pos > field_start:
                return pos, 0, MALFORMED
            pos += 1
            while pos < size:
                pos = find_special_byte(text, pos, separator)
                byte = text[u64(pos)]
                if byte == QUOTE and text[pos + 1] != QUOTE:
                    break
                newline_count += byte == NEWLINE
                quoted_separators += byte == separator
                pos += 1 + (byte == QUOTE)
            if pos >= size:
                return pos, 0, UNCLOSED_QUOTE
            if not _is_field_end(text, pos + 1, separator):
                return pos, 0, MALFORMED
        pos += 1
    # Tab-separated files often have no quoting, and two literal quotes then enclose whole rows.
    encloses_rows = newline_count > 0 and quoted_separators == newline_count * (dialect.width - 1)
    if encloses_rows and separator == TAB:
        return pos, 0, MALFORMED
    return pos, newline_count, REGULAR if width == dialect.width else WRONG_WIDTH


@inline_kernel
def _are_spaces(text: UInt8Array, start: int, end: int) -> bool:
    while end > start and text[end - 1] == SPACE:
        end -= 1
    return end == start


@inline_kernel
def _is_field_end(text: UInt8Array, pos: int, separator: int) -> bool:
    while text[u64(pos)] == SPACE and separator != SPACE:
        pos += 1
    return bool(text[pos] == separator or text[pos] in (RETURN, NEWLINE))
