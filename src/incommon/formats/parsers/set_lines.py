"""The parser of plain logs, in which each line is an owner and its items, or only items."""

import threading
from dataclasses import dataclass

import numpy as np

from incommon.config.option_style import format_options
from incommon.config.reading import ReadOptions, format_separator
from incommon.formats.parsers import line_kernels as kernels
from incommon.formats.parsers import results
from incommon.formats.parsers.chunks import OVERSIZED_CHUNK_BYTES, ChunkGroup, count_lines
from incommon.formats.parsers.results import EncodedIds, EncodedRows, ParseResult
from incommon.formats.parsers.text import (
    TextParser,
    describe_separator,
    normalize_unicode_spaces,
    to_single_byte,
)
from incommon.jit.arrays import Int64Array, StringArray, allocate_buffer, compute_offsets
from incommon.sets.dictionary import IdDictionary

_thread_state = threading.local()


@dataclass(frozen=True)
class SetLineParser(TextParser):
    """If `separator` is None, any whitespace separates fields. See `LineSyntax` for the flags."""

    read_options: ReadOptions
    separator: str | None
    header: bytes | None
    has_quoting: bool
    allows_lone_phrases: bool

    def __str__(self) -> str:
        is_baskets = self.read_options.layout == "baskets"
        content = "baskets of items" if is_baskets else "owners and their items"
        return f"{content}, {describe_separator(self.separator)}"

    def parse(self, group: ChunkGroup) -> ParseResult:
        separator = self.separator and to_single_byte(self.separator)
        syntax = self._make_syntax(separator)
        data, header_count = group.clear_headers(self.header)
        for delimiter in (self.separator, self.read_options.list_separator):
            if delimiter and delimiter != separator:
                data = data.replace(delimiter.encode(), bytes([syntax.separator]))
        data = normalize_unicode_spaces(data, separator)

        buffers = _get_buffers(data)
        text, owner_spans, item_spans = buffers.text, buffers.owner_spans, buffers.item_spans
        text[: len(data)] = np.frombuffer(data, np.uint8)
        errors = np.empty((results.get_bad_line_limit(self.read_options), 2), np.int64)
        spans = StringArray(text, *owner_spans[:2]), StringArray(text, *item_spans)
        owner_count, item_count, error_count, comment_count = kernels.split_lines(
            text, len(data), syntax, kernels.SplitOutput(*spans, owner_spans[2], errors)
        )
        starts, ends, item_counts = owner_spans[:, :owner_count]
        if syntax.is_baskets:
            owners = EncodedIds.from_numbers(group.get_line_numbers(_find_lines(data, starts)))
        else:
            owners = EncodedIds(*buffers.owners.reset_and_encode(StringArray(text, starts, ends)))
        items = buffers.items.reset_and_encode(StringArray(text, *item_spans[:, :item_count]))

        rows = EncodedRows(owners, EncodedIds(*items), compute_offsets(item_counts))
        lines = _find_lines(data, errors[:error_count, 0]).tolist()
        causes = map(self._describe_error, errors[:error_count, 1].tolist())
        result = results.build_result(rows, self.read_options.null).extend(
            list(map(group.make_bad_line, lines, causes, strict=True)),
            header_lines=header_count,
            comment_lines=comment_count,
        )
        return result.mark_numbered() if syntax.is_baskets else result

    def _make_syntax(self, separator: str | None) -> kernels.LineSyntax:
        byte_classes = np.full(256, kernels.TEXT, np.uint8)
        # Between whitespace, a comma more likely indicates another format than part of an id.
        byte_classes[list(b"\0\t\r" if separator else b"\0\t\r,")] = kernels.ILLEGAL
        byte_classes[list(b" \v\f")] = kernels.WHITESPACE
        byte_classes[list(separator.encode() if separator else b" \t\v\f")] = kernels.SEPARATOR
        byte_classes[ord("\n")] = kernels.LINE_END
        return kernels.LineSyntax(
            byte_classes,
            ord(separator or " "),
            splits_on_whitespace=separator is None,
            has_comments=self.read_options.comments is not False,
            has_quoting=self.has_quoting,
            allows_lone_phrases=self.allows_lone_phrases,
            is_baskets=self.read_options.layout == "baskets",
        )

    def _describe_error(self, error_code: int) -> str:
        option = format_options(delimiter=format_separator(self.separator or " "))
        return {
            kernels.ILLEGAL_BYTE: results.ILLEGAL_ID_CAUSE,
            kernels.LONG_ID: results.LONG_ID_CAUSE,
            kernels.BROKEN_QUOTE: results.BROKEN_QUOTE_CAUSE,
            kernels.UNEXPECTED_COMMA: "the line has a comma, but the separator is whitespace "
            f"({option} or {format_options(delimiter='tab')} allows commas in ids)",
            kernels.MISSING_SEPARATOR: "the line has several words but not the file's separator "
            f"({option} reads it as one owner)",
        }[error_code]


class _Buffers:
    """Memory for splitting up to `byte_count` bytes into up to `owner_count` owners."""

    def __init__(self, byte_count: int, owner_count: int) -> None:
        self.byte_count, self.text = byte_count, allocate_buffer(byte_count)
        # Rows: starts, ends and item counts. The kernel writes one entry past the last owner.
        self.owner_spans = np.empty((3, owner_count + 1), np.int64)
        # An id takes at least one byte, and so does the separator or newline after it.
        self.item_spans = np.empty((2, byte_count // 2 + 1), np.int64)
        self.owners, self.items = IdDictionary(), IdDictionary()


def _get_buffers(data: bytes) -> _Buffers:
    """Return this thread's buffers, which are reused because new pages are slow to fault in.

    They are replaced as a whole, so a MemoryError cannot leave them with inconsistent sizes.
    """
    if len(data) > OVERSIZED_CHUNK_BYTES:
        return _Buffers(len(data), count_lines(data))
    buffers: _Buffers | None = getattr(_thread_state, "buffers", None)
    if buffers is None or buffers.byte_count < len(data):
        byte_count = len(data) * 5 // 4
        buffers = _thread_state.buffers = _Buffers(byte_count, byte_count // 2)
    return buffers


def _find_lines(data: bytes, offsets: Int64Array) -> Int64Array:
    """Return the index of the line that contains each of the byte `offsets`."""
    if not len(offsets):
        return offsets
    return np.searchsorted(np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")), offsets)
