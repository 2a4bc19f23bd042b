"""Kernels that split lines into an owner and its items.

`text` is a padded uint8 array whose lines all end with a newline, and `pos` is a position in it.
"""

from typing import NamedTuple

from incommon.jit.arrays import Int64Array, StringArray, UInt8Array
from incommon.jit.bits import count_trailing_zeros, load_word, u64
from incommon.jit.kernel import inline_kernel, kernel
from incommon.sets.ids import MAX_ID_BYTES

# The values of `LineSyntax.byte_classes`. The kernels rely on their order.
TEXT, WHITESPACE, ILLEGAL, SEPARATOR, LINE_END = range(5)
# Error codes.
NO_ERROR, ILLEGAL_BYTE, LONG_ID, BROKEN_QUOTE, MISSING_SEPARATOR, UNEXPECTED_COMMA = range(6)
TAB, NEWLINE, RETURN, SPACE, QUOTE, HASH, COMMA = b'\t\n\r "#,'
LOW_BITS = u64(0x0101010101010101)


class LineSyntax(NamedTuple):
    """How a line is split into fields.

    byte_classes          uint8[256]: the class of each byte
    separator             the byte between fields, or a space
    splits_on_whitespace  any run of whitespace separates fields; otherwise fields are trimmed
    has_comments          a leading # starts a comment, as does a lone # between whitespace
    has_quoting           a field may be in double quotes, as in CSV
    allows_lone_phrases   a line may consist of one owner that contains a space or a comma
    is_baskets            lines have only items; each gets an empty owner at the line's start
    """

    byte_classes: UInt8Array
    separator: int
    splits_on_whitespace: bool
    has_comments: bool
    has_quoting: bool
    allows_lone_phrases: bool
    is_baskets: bool


class SplitOutput(NamedTuple):
    """Buffers for the spans of ids in `text`, and for `item_counts`, which is indexed by owner.

    `errors` is int64[n, 2]: a bad line's offset and error code. Splitting stops when it is full.
    """

    owners: StringArray
    items: StringArray
    item_counts: Int64Array
    errors: Int64Array


@kernel
def split_lines(
    text: UInt8Array, size: int, syntax: LineSyntax, out: SplitOutput
) -> tuple[int, int, int, int]:
    """Split `text[:size]` into `out`. Return the counts of owners, items, errors and comments."""
    pos = owner_count = item_count = error_count = comment_count = 0
    while pos < size:
        line_start, pos = pos, _skip_whitespace(text, pos, syntax)
        id_count, error = 0, NO_ERROR
        if syntax.has_comments and text[pos] == HASH:
            comment_count += 1
        else:
            _set_span(out.owners, owner_count, line_start, line_start)
            pos, id_count, error = _split_line(text, pos, syntax, out, owner_count, item_count)
            comment_count += (
                not id_count and not error and text[pos - 1] == HASH and pos > line_start
            )
        while text[u64(pos)] != NEWLINE:
            pos += 1
        if error:
            out.errors[error_count, 0], out.errors[error_count, 1] = line_start, error
            error_count += 1
            if error_count == len(out.errors):
                break
        elif id_count > syntax.is_baskets:
            out.item_counts[owner_count] = id_count - 1
            owner_count, item_count = owner_count + 1, item_count + id_count - 1
        pos += 1
    return owner_count, item_count, error_count, comment_count


@inline_kernel
def _split_line(
    text: UInt8Array, pos: int, syntax: LineSyntax, out: SplitOutput, owner: int, item: int
) -> tuple[int, int, int]:
    """Write ids from the indices `owner` and `item`. Return the end, the id count and any error."""
    id_count, has_separator = int(syntax.is_baskets), False
    while True:
        if id_count:
            pos, simple_count = _split_simple_items(
                text, pos, syntax, out.items, item + id_count - 1
            )
            id_count += simple_count
        start, end, pos, error = _scan_field(text, pos, syntax)
        # A tab may always end the owner, as in owner<TAB>a,b,c.
        if syntax.byte_classes[text[u64(pos)]] == ILLEGAL and (id_count or text[pos] != TAB):
            error = UNEXPECTED_COMMA if text[pos] == COMMA else ILLEGAL_BYTE
        if error or end - start > MAX_ID_BYTES:
            return pos, 0, error or LONG_ID
        is_hash = syntax.splits_on_whitespace and end - start == 1 and text[start] == HASH
        if is_hash and syntax.has_comments:
            return pos, id_count, NO_ERROR
        if end > start:
            if id_count:
                _set_span(out.items, item + id_count - 1, start, end)
            else:
                _set_span(out.owners, owner, start, end)
            id_count += 1
        if text[u64(pos)] == NEWLINE:
            break
        pos, has_separator = pos + 1, True
    if not (has_separator or syntax.allows_lone_phrases) and _is_phrase(text, start, end, syntax):
        return pos, 0, MISSING_SEPARATOR
    return pos, id_count, NO_ERROR


@inline_kernel
def _split_simple_items(
    text: UInt8Array, pos: int, syntax: LineSyntax, out: StringArray, item: int
) -> tuple[int, int]:
    """The fast path, for items without special bytes. Return the end offset and the item count."""
    count = 0
    while True:
        end = find_special_byte(text, pos, syntax.separator)
        if syntax.byte_classes[text[u64(end)]] != SEPARATOR or not 0 < end - pos <= MAX_ID_BYTES:
            return pos, count
        _set_span(out, item + count, pos, end)
        pos, count = end + 1, count + 1


@inline_kernel
def find_special_byte(text: UInt8Array, pos: int, separator: int) -> int:
    """Return the offset of the next byte that is `separator` or at most `COMMA`.

    Tests eight bytes at a time: subtracting from a smaller byte borrows, which sets its high bit.
    """
    while True:
        word = load_word(text, pos)
        xored = word ^ LOW_BITS * u64(separator)
        borrows = (word - LOW_BITS * u64(COMMA + 1)) & ~word | (xored - LOW_BITS) & ~xored
        if borrows & LOW_BITS * u64(0x80):
            return pos + (count_trailing_zeros(borrows & LOW_BITS * u64(0x80)) >> 3)  # type: ignore[no-any-return]
        pos += 8


@inline_kernel
def _scan_field(text: UInt8Array, pos: int, syntax: LineSyntax) -> tuple[int, int, int, int]:
    """Return the trimmed field's start and end, the offset of its terminator, and any error."""
    start = pos = _skip_whitespace(text, pos, syntax)
    if syntax.has_quoting and text[start] == QUOTE:
        return _scan_quoted_field(text, start + 1, syntax)
    while syntax.byte_classes[text[u64(pos)]] <= WHITESPACE:
        pos += 1
    end = pos
    while end > start and syntax.byte_classes[text[u64(end - 1)]] == WHITESPACE:
        end -= 1
    return start, end, _skip_trailing_controls(text, pos, syntax), NO_ERROR


@inline_kernel
def _scan_quoted_field(
    text: UInt8Array, start: int, syntax: LineSyntax
) -> tuple[int, int, int, int]:
    """As `_scan_field`, from after an opening quote. Unescapes doubled quotes in place."""
    pos = end = start
    error = NO_ERROR
    while text[pos] != QUOTE or text[pos + 1] == QUOTE:
        if text[pos] == NEWLINE:
            return start, end, pos, BROKEN_QUOTE
        if text[pos] in (0, TAB, RETURN):
            error = ILLEGAL_BYTE
        text[end] = text[pos]
        pos, end = pos + 1 + (text[pos] == QUOTE), end + 1
    pos = _skip_trailing_controls(text, _skip_whitespace(text, pos + 1, syntax), syntax)
    if syntax.byte_classes[text[pos]] == TEXT:
        error = BROKEN_QUOTE
    while start < end and text[start] == SPACE:
        start += 1
    while start < end and text[end - 1] == SPACE:
        end -= 1
    return start, end, pos, error


@inline_kernel
def _skip_whitespace(text: UInt8Array, pos: int, syntax: LineSyntax) -> int:
    while syntax.byte_classes[text[u64(pos)]] == WHITESPACE or (
        text[u64(pos)] == TAB and syntax.byte_classes[TAB] == ILLEGAL
    ):
        pos += 1
    return pos


@inline_kernel
def _skip_trailing_controls(text: UInt8Array, pos: int, syntax: LineSyntax) -> int:
    """A carriage return or a tab is illegal within an id, but may follow it."""
    if syntax.byte_classes[text[u64(pos)]] != ILLEGAL:
        return pos
    end = pos
    while text[end] in (RETURN, SPACE, TAB):
        end += 1
    return end if syntax.byte_classes[text[end]] >= SEPARATOR else pos


@inline_kernel
def _is_phrase(text: UInt8Array, start: int, end: int, syntax: LineSyntax) -> bool:
    for pos in range(start, end):
        if syntax.byte_classes[text[pos]] == WHITESPACE or text[pos] == COMMA:
            return True
    return False


@inline_kernel
def _set_span(ids: StringArray, index: int, start: int, end: int) -> None:
    ids.starts[u64(index)], ids.ends[u64(index)] = start, end
