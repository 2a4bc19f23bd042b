"""Text for a terminal. Ids are escaped, because an input may contain control sequences.

A pipe or a file receives the text unchanged, because programs join on those ids.
"""

import codecs
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any, BinaryIO, TextIO

MAX_IDS_PER_CELL = 5
# Tabs and newlines delimit fields and rows. No id contains one.
OUTSIDE_PRINTABLE_ASCII = re.compile(r"[^\t\n -~]")


def escape_for_stream(text: str, stream: IO[Any]) -> str:
    r"""If `stream` is a terminal, replace each unprintable character by an escape like `\x1b`."""
    return OUTSIDE_PRINTABLE_ASCII.sub(_escape_character, text) if stream.isatty() else text


def print_escaped(text: str, stream: TextIO) -> None:
    """Print `text` and a newline through `escape_for_stream`, and flush `stream`."""
    print(escape_for_stream(text, stream), file=stream, flush=True)


def write_escaped(chunks: Iterable[Any], stream: BinaryIO) -> None:
    """Write UTF-8 `chunks` through `escape_for_stream`. A chunk may end within a character."""
    if stream.isatty():
        texts = codecs.iterdecode(chunks, "utf-8", "backslashreplace")
        chunks = (escape_for_stream(text, stream).encode() for text in texts)
    stream.writelines(chunks)


def _escape_character(match: re.Match[str]) -> str:
    return match[0] if match[0].isprintable() else ascii(match[0])[1:-1]


def format_table(columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> Iterator[str]:
    """Yield aligned lines under a header. Numbers are right-aligned, and lists truncated."""
    cells = [list(columns), *(list(map(_format_cell, row)) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    aligners = [
        str.rjust if rows and isinstance(rows[0][index], int | float) else str.ljust
        for index in range(len(columns))
    ]
    for line in cells:
        padded = zip(aligners, line, widths, strict=True)
        yield "  ".join(align(cell, width) for align, cell, width in padded).rstrip()


def _format_cell(value: str | float | list[str]) -> str:
    if isinstance(value, list):
        hidden_count = len(value) - MAX_IDS_PER_CELL
        suffix = f", and {hidden_count:,} more" if hidden_count > 0 else ""
        return ", ".join(value[:MAX_IDS_PER_CELL]) + suffix
    return value if isinstance(value, str) else f"{value:,.{3 * isinstance(value, float)}f}"
