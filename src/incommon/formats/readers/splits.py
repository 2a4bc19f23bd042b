"""Reading a file in independent splits: ranges of complete lines, or of row groups."""

import io
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, pairwise
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from incommon.config.reading import ReadOptions
from incommon.errors import Refusal
from incommon.formats.parsers.chunks import has_cr_line_ends
from incommon.formats.parsers.text import TextParser
from incommon.formats.readers.files import FileScanner, TextWork, Work, open_table
from incommon.formats.readers.report import ReadReport
from incommon.formats.readers.streams import find_decompressor
from incommon.formats.sniffing.file_formats import detect_binary_format

if TYPE_CHECKING:
    from incommon.formats.readers.columnar_files import RowGroup

# In these, the newline byte is never part of another character, and decoding is stateless.
SPLITTABLE_ENCODINGS = ("utf-8", "ascii", "iso8859-1", "cp1252", "gb2312", "gbk", "gb18030")


class InvalidSplitError(Exception):
    """The splits would give other rows than the whole file, as when a row spans two splits."""


class LineSplit(NamedTuple):
    """`parser` was detected at the start of the file. Each split numbers its lines from 1."""

    parser: TextParser
    is_first: bool
    is_last: bool

    def iterate_work(self, scanner: FileScanner, name: str, stream: BinaryIO) -> Iterator[Work]:
        if self.is_first:
            works = scanner.scan_file(name, stream)
        elif not scanner.accept_source(name, is_counted=False):
            return
        else:
            blocks = iter(partial(stream.read, scanner.tuning.chunk_bytes), b"")
            chunks = scanner.decode_lines(name, blocks, is_file_start=False)
            works = (TextWork(self.parser, chunk) for chunk in self.parser.align_chunks(chunks))
        for work, next_work in pairwise(chain(works, [None])):
            if not isinstance(work, TextWork) or work.parser != self.parser:
                raise InvalidSplitError
            if not (next_work or self.is_last or self.parser.ends_at_row_boundary(work.chunk)):
                raise InvalidSplitError
            yield work


class RowGroupSplit(NamedTuple):
    """The row groups of a Parquet file, or the stripes of an ORC file, from `start` until `stop`.

    The stream must be seekable. Bad rows are numbered from the start of the file.
    """

    start: int
    stop: int

    def iterate_work(self, scanner: FileScanner, name: str, stream: BinaryIO) -> Iterator[Work]:
        if scanner.accept_source(name, is_counted=self.start == 0):
            if not (table := open_table(name, stream, scanner.report.read_options, scanner.tuning)):
                raise InvalidSplitError
            yield from scanner.scan_table(table, range(self.start, self.stop))


def list_row_groups(
    name: str, stream: BinaryIO, read_options: ReadOptions
) -> list[RowGroup] | None:
    """Return the row groups of the seekable `stream`, or None if it is not Parquet or ORC."""
    return table.row_groups if (table := open_table(name, stream, read_options)) else None


def has_numbered_owners(read_options: ReadOptions) -> bool:
    """Return whether owners may be line numbers, which requires reading all files in order."""
    return read_options.layout in ("baskets", "matrix")


def detect_split_parser(name: str, prefix: bytes, read_options: ReadOptions) -> TextParser | None:
    """Return the parser for a file that starts with `prefix`, or None if it cannot be split.

    A refused file is not split either, so that its reader sees more of it and reports the cause.
    """
    is_splittable = read_options.encoding in SPLITTABLE_ENCODINGS and not has_cr_line_ends(prefix)
    with suppress(Refusal):
        if is_splittable and not (find_decompressor(prefix) or detect_binary_format(name, prefix)):
            stream = io.BytesIO(prefix[: prefix.rfind(b"\n") + 1])
            work = next(FileScanner(ReadReport(read_options)).scan_file(name, stream), None)
            return work.parser if isinstance(work, TextWork) else None
    return None
