"""Turning an open file of any format into work for the parsers."""

import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, BinaryIO, NamedTuple, cast

from incommon.config.reading import DEFAULT_READ_TUNING, ReadOptions, ReadTuning
from incommon.errors import Refusal
from incommon.formats.parsers.chunks import (
    Chunk,
    CorruptDataError,
    clear_invalid_lines,
    count_lines,
    read_chunks,
)
from incommon.formats.parsers.column_selection import get_partition_conditions
from incommon.formats.parsers.results import ParseTask, quote_text
from incommon.formats.parsers.text import SUBSTITUTE_DELIMITER, TextParser
from incommon.formats.readers.directories import matches_partition
from incommon.formats.readers.report import ReadReport
from incommon.formats.readers.streams import DECOMPRESSION_ERRORS, read_blocks
from incommon.formats.sniffing.file_formats import (
    EXPORT_ADVICE,
    EXTRACT_ADVICE,
    MAGIC_BYTES,
    detect_binary_format,
    make_format_refusal,
)
from incommon.formats.sniffing.layout import detect_parser

if TYPE_CHECKING:
    from incommon.formats.readers.columnar_files import ColumnarFile

WORKBOOK_MEMBERS = {"[Content_Types].xml", "META-INF/manifest.xml"}
ZIP_ERRORS = (*DECOMPRESSION_ERRORS, zipfile.BadZipFile, RuntimeError, ValueError, OSError)


class TextWork(NamedTuple):
    """Complete rows of a text file, which may still be grouped with those of other files."""

    parser: TextParser
    chunk: Chunk


Work = TextWork | ParseTask


@dataclass
class FileScanner:
    """Scans files in order. `report` gets their formats, and what is skipped before parsing."""

    report: ReadReport
    tuning: ReadTuning = DEFAULT_READ_TUNING
    preceding_lines: int = 0

    def scan_file(self, name: str, stream: BinaryIO, is_in_zip: bool = False) -> Iterator[Work]:
        if not self.accept_source(name):
            return
        blocks = read_blocks(stream, self.tuning.chunk_bytes)
        prefix = next(blocks)
        format_name, blocks = detect_binary_format(name, prefix), chain([prefix], blocks)
        if format_name is None:
            yield from self._scan_text(name, blocks)
        elif format_name == "zip" and is_in_zip:
            raise make_format_refusal(name, "a zip in a zip", EXTRACT_ADVICE)
        else:
            with _open_seekable(name, None if is_in_zip else stream, prefix, blocks) as file:
                table = open_table(name, file, self.report.read_options, self.tuning)
                yield from self.scan_table(table) if table else self._scan_zip(name, file)

    def accept_source(self, name: str, is_counted: bool = True) -> bool:
        """Return whether to read the file `name`, which its partition keys may exclude."""
        report = self.report
        report.register_source(name)
        if matches_partition(name, report.read_options):
            return True
        report.add_counts(filtered_files=int(is_counted))
        keys = get_partition_conditions(name, report.read_options)
        report.record_values({condition.column: [value] for condition, value in keys})
        return False

    def scan_table(self, table: ColumnarFile, group_range: range | None = None) -> Iterator[Work]:
        """Yield the tasks for a Parquet or ORC file, or for `group_range` of its row groups."""
        tasks = table.make_tasks(self.report, self.preceding_lines, group_range)
        yield from self.report.take_until_limit(tasks)
        self.preceding_lines += table.row_count

    def decode_lines(
        self, name: str, blocks: Iterator[bytes], is_file_start: bool
    ) -> Iterator[Chunk]:
        """Yield the chunks of a text file, without `skip_lines` and lines that are not text."""
        options, decoded = self.report.read_options, None
        is_substituted = len((options.field_separator or "").encode()) > 1
        illegal_bytes = b"\0" + (SUBSTITUTE_DELIMITER.encode() if is_substituted else b"")
        for decoded in read_chunks(name, blocks, options.encoding, is_file_start):
            chunk = decoded.skip_lines(options.skip_lines if is_file_start else 0)
            self.report.add_counts(header_lines=chunk.first_line - decoded.first_line)
            chunk, bad_lines = clear_invalid_lines(chunk, options.encoding, illegal_bytes)
            self.report.record_bad_lines(bad_lines)
            yield chunk._replace(preceding_lines=self.preceding_lines)
            if self.report.is_at_bad_line_limit:
                break
        if decoded:
            self.preceding_lines += decoded.first_line - 1 + count_lines(decoded.text)

    def _scan_text(self, name: str, blocks: Iterator[bytes]) -> Iterator[TextWork]:
        report, chunks = self.report, self.decode_lines(name, blocks, is_file_start=True)
        for chunk in chunks:
            chunk, comment_count = chunk.skip_percent_comments()
            report.add_counts(comment_lines=comment_count)
            if parser := detect_parser(chunk, report.read_options, report.redact_lines):
                report.record_format(name, str(parser))
                aligned_chunks = parser.align_chunks(chain([chunk], chunks))
                yield from (TextWork(parser, aligned) for aligned in aligned_chunks)
            else:
                report.add_counts(comment_lines=sum(b"#" in n for n in chunk.text.split(b"\n")))

    def _scan_zip(self, name: str, file: BinaryIO) -> Iterator[Work]:
        try:
            with zipfile.ZipFile(file) as archive:
                member = _find_only_member(name, archive.namelist())
                with cast(BinaryIO, archive.open(member)) as stream:
                    yield from self.scan_file(f"{name} ({member})", stream, is_in_zip=True)
        except ZIP_ERRORS as error:
            raise Refusal(f"{name}: the zip is truncated, corrupt or encrypted ({error})") from None


def open_table(
    name: str, file: BinaryIO, read_options: ReadOptions, tuning: ReadTuning = DEFAULT_READ_TUNING
) -> ColumnarFile | None:
    """Read the footer of the seekable `file`. Return None if it is neither Parquet nor ORC."""
    file.seek(0)
    if (format_name := detect_binary_format(name, file.read(MAGIC_BYTES))) in (None, "zip"):
        return None
    from incommon.formats.readers import columnar_files  # A plain log must not import pyarrow.

    return columnar_files.open_columnar_file(name, format_name, file, read_options, tuning)


def _find_only_member(name: str, members: list[str]) -> str:
    if WORKBOOK_MEMBERS.intersection(members):
        raise make_format_refusal(name, "a workbook (xlsx or ods)", EXPORT_ADVICE)
    files = [m for m in members if not m.endswith("/")]
    visible = [m for m in files if not any(p[0] in "._" for p in PurePosixPath(m).parts)]
    if len(visible) != 1:
        raise Refusal(
            f"{name}: a zip must contain one file, but this contains {len(visible)}: "
            f"{quote_text(', '.join(visible))}. Extract it, and pass the files to read"
        )
    return visible[0]


@contextmanager
def _open_seekable(
    name: str, stream: BinaryIO | None, prefix: bytes, blocks: Iterator[bytes]
) -> Iterator[BinaryIO]:
    """Yield `stream` if it is seekable and not compressed, or else an unnamed copy of `blocks`."""
    if stream and stream.seekable():
        position = stream.tell()
        stream.seek(0)
        if stream.read(16) == prefix[:16]:
            yield stream
            return
        stream.seek(position)
    with tempfile.TemporaryFile() as copy:
        try:
            copy.writelines(blocks)
        except CorruptDataError as error:
            raise Refusal(f"{name}: {error}") from None
        yield cast(BinaryIO, copy)
