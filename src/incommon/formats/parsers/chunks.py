"""Decoding a file's bytes into chunks of complete UTF-8 lines."""

import codecs
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from incommon.config.option_style import format_option_name, format_options
from incommon.errors import Refusal
from incommon.formats.parsers.results import BadLine
from incommon.jit.arrays import Int64Array, compute_offsets

SAMPLE_BYTES = 1 << 20  # the prefix of a file from which its format is detected
MAX_LINE_BYTES = 64 << 20
OVERSIZED_CHUNK_BYTES = 16 << 20  # only a very long line makes a chunk this large
BYTE_ORDER_MARK = "\ufeff".encode()
# Concatenated files have one at the start of a later line. Anywhere else it is part of an id.
LEADING_BYTE_ORDER_MARKS = re.compile(b"(?m)^(?:%b)+" % BYTE_ORDER_MARK)
PERCENT_COMMENTS = re.compile(rb"(?:%(?:[ \t][^\n]*)?\r?\n|\r?\n)*")

# Undecodable bytes become a lone surrogate, so that `clear_invalid_lines` finds their line.
codecs.register_error("incommon.mark", lambda error: ("\udcff", error.end))


class CorruptDataError(Exception):
    """Compressed data is truncated or corrupt."""


class Chunk(NamedTuple):
    """Complete lines of the file `source`, each with its newline, from line `first_line`.

    `preceding_lines` is the number of lines and rows in the earlier files of the input.
    """

    text: bytes
    source: str
    first_line: int
    preceding_lines: int = 0

    def slice_from(self, offset: int) -> Chunk:
        first_line = self.first_line + self.text.count(b"\n", 0, offset)
        return self._replace(text=self.text[offset:], first_line=first_line)

    def skip_lines(self, last_line: int) -> Chunk:
        """Return the part of this chunk that follows line `last_line` of its file."""
        if (count := last_line + 1 - self.first_line) <= 0:
            return self
        return self.slice_from(len(self.text) - len(self.text.split(b"\n", count)[-1]))

    def skip_percent_comments(self) -> tuple[Chunk, int]:
        """Return this chunk without leading comments such as `% note`, and their count."""
        comments = match[0] if (match := PERCENT_COMMENTS.match(self.text)) else b""
        return self.slice_from(len(comments)), (b"\n" + comments).count(b"\n%")


class ChunkGroup:
    """Chunks that are parsed as one `text`, so that a small file has little overhead.

    A parser may rewrite `text` but keeps its newlines, and refers to a line by its index in it.
    """

    def __init__(self, chunks: Sequence[Chunk]) -> None:
        self.chunks, self.text = chunks, b"".join(chunk.text for chunk in chunks)

    def clear_headers(self, header: bytes | None) -> tuple[bytes, int]:
        """Return `text` with empty lines for each occurrence of `header`, and their count.

        The header can occur anywhere, because concatenated files repeat it.
        """
        text, count = self.text, 0
        for variant in {header, header.replace(b"\n", b"\r\n")} if header else ():
            if variant not in text:
                continue
            # Compiling a regular expression would take seconds for the header of a wide matrix.
            first, *remainders = (b"\n" + text).split(b"\n" + variant)
            parts = [first]
            for remainder in remainders:
                trimmed = remainder.lstrip(b"\r")
                if is_whole_line := trimmed[:1] in (b"", b"\n"):
                    parts += [b"\n" * (1 + variant.count(b"\n")), trimmed]
                else:
                    parts += [b"\n", variant, remainder]
                count += is_whole_line
            text = b"".join(parts)[1:]
        return text, count

    def make_bad_line(self, line_index: int, cause: str) -> BadLine:
        chunk_index = int(np.searchsorted(self._line_offsets, line_index, side="right")) - 1
        chunk = self.chunks[chunk_index]
        line = chunk.first_line + line_index - int(self._line_offsets[chunk_index])
        return BadLine(chunk.source, line, cause, self._lines[line_index])

    def get_line_numbers(self, line_indices: Int64Array) -> Int64Array:
        """Return the numbers of these lines, which continue from one file to the next."""
        first_lines = np.array([chunk.preceding_lines + chunk.first_line for chunk in self.chunks])
        chunk_indices = np.searchsorted(self._line_offsets, line_indices, side="right") - 1
        return np.asarray(line_indices + (first_lines - self._line_offsets[:-1])[chunk_indices])

    @cached_property
    def _line_offsets(self) -> Int64Array:
        return compute_offsets(np.array([count_lines(chunk.text) for chunk in self.chunks]))

    @cached_property
    def _lines(self) -> list[bytes]:
        return self.text.split(b"\n")


def read_chunks(
    source: str, blocks: Iterator[bytes], encoding: str, is_file_start: bool
) -> Iterator[Chunk]:
    """Transcode `blocks` from `encoding`, and cut them at line ends.

    A chunk is yielded one block late, so that a last line without a newline can be appended to it.
    """
    lines, partial_line, first_line, next_line = b"", b"", 1, 1
    if encoding != "utf-8":
        texts = codecs.iterdecode(blocks, encoding, "incommon.mark")
        blocks = (text.encode("utf-8", "surrogatepass") for text in texts)
    try:
        for block in _normalize_line_ends(blocks) if is_file_start else blocks:
            end = block.rfind(b"\n") + 1
            if len(partial_line) + (block.find(b"\n") if end else len(block)) > MAX_LINE_BYTES:
                raise Refusal(f"{source}, line {next_line}: longer than {MAX_LINE_BYTES >> 20} MB")
            if end:
                if lines:
                    yield Chunk(lines, source, first_line)
                lines, partial_line = partial_line + memoryview(block)[:end], b""
                first_line, next_line = next_line, next_line + count_lines(lines)
            partial_line += block[end:]
    except CorruptDataError as error:
        raise Refusal(f"{source}, line {next_line}: {error}") from None
    except UnicodeError as error:
        raise Refusal(f"{source}, line {next_line}: not {encoding} text ({error})") from None
    if lines or partial_line:
        yield Chunk(lines + partial_line + b"\n" if partial_line else lines, source, first_line)


def count_lines(text: bytes | memoryview) -> int:
    """Count the newlines in `text`, in blocks so that the mask stays in the CPU cache."""
    blocks = np.split(np.frombuffer(text, np.uint8), range(1 << 17, len(text), 1 << 17))
    return sum(int(np.count_nonzero(block == ord("\n"))) for block in blocks)


def has_cr_line_ends(prefix: bytes) -> bool:
    """Return whether lines end with a lone CR, as they may from a spreadsheet on a Mac."""
    prefix = prefix[:SAMPLE_BYTES].rstrip(b"\r")
    return b"\r" in prefix and prefix.count(b"\r") > 2 * prefix.count(b"\n")


def clear_invalid_lines(
    chunk: Chunk, encoding: str, illegal_bytes: bytes
) -> tuple[Chunk, Iterator[BadLine]]:
    """Empty each line that is not UTF-8 or has one of `illegal_bytes`, and return those lines.

    Also removes leading byte order marks. `encoding` is the file's original one, for the message.
    """
    text, invalid_lines = chunk.text, {}
    if not _is_text(text, illegal_bytes):
        lines = dict(enumerate(text.split(b"\n"), chunk.first_line))
        invalid_lines = {n: line for n, line in lines.items() if not _is_text(line, illegal_bytes)}
        text = b"\n".join(b"" if n in invalid_lines else line for n, line in lines.items())
    if not text.isascii() and BYTE_ORDER_MARK in text:
        text = LEADING_BYTE_ORDER_MARKS.sub(b"", text)
    return chunk._replace(text=text), (
        BadLine(chunk.source, number, _describe_encoding_error(line, encoding), line)
        for number, line in invalid_lines.items()
    )


def _is_text(data: bytes, illegal_bytes: bytes) -> bool:
    try:
        return not any(b in data for b in illegal_bytes) and (data.isascii() or bool(data.decode()))
    except UnicodeDecodeError:
        return False


def _describe_encoding_error(line: bytes, encoding: str) -> str:
    candidates = ["utf-16"] if line.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else []
    for other in () if candidates or b"\0" in line or encoding != "utf-8" else ("gbk", "cp1252"):
        with suppress(UnicodeError):
            line.decode(other)
            candidates.append(other)
    examples = " or ".join(format_options(encoding=candidate) for candidate in candidates)
    advice = f"as in {examples}" if examples else f"with {format_option_name('encoding')}"
    cause = "the line has a NUL byte" if b"\0" in line else f"not {encoding} text"
    return f"{cause}; if the file is not binary, specify its encoding, {advice}"


def _normalize_line_ends(blocks: Iterator[bytes]) -> Iterator[bytes]:
    first = next(blocks, b"")
    blocks = chain([first], blocks)
    return (block.replace(b"\r", b"\n") for block in blocks) if has_cr_line_ends(first) else blocks
