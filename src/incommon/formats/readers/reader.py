"""The one reader of inputs, for the commands, the Python calls and staging."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from itertools import chain
from operator import call
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple, NoReturn

from incommon.config.option_style import format_option_name, format_options
from incommon.config.reading import DEFAULT_READ_TUNING, DailyReadOptions, ReadOptions, ReadTuning
from incommon.errors import Refusal
from incommon.formats.parsers.chunks import OVERSIZED_CHUNK_BYTES, Chunk, ChunkGroup, count_lines
from incommon.formats.parsers.results import ParseTask
from incommon.formats.parsers.set_lines import SetLineParser
from incommon.formats.parsers.text import TextParser
from incommon.formats.readers.directories import Opener, list_local_files, list_s3_files
from incommon.formats.readers.files import FileScanner, TextWork, Work
from incommon.formats.readers.report import ReadReport, describe_sources
from incommon.formats.readers.splits import LineSplit, RowGroupSplit
from incommon.formats.sniffing.layout import detect_parser
from incommon.formats.sniffing.line_sample import SAMPLE_LINES
from incommon.jit.parallel import parallel_map
from incommon.sets.collection import SetCollection

if TYPE_CHECKING:
    from incommon.formats.readers.frames import FrameSource


class FileSource(NamedTuple):
    """A file, or one `split` of it. Messages use `name`, and partition keys are read from it."""

    name: str
    open: Opener
    split: LineSplit | RowGroupSplit | None = None


class InputReader:
    """Reads sources into partial sets for `merge_sets`, and records what it read in `report`."""

    def __init__(
        self,
        read_options: ReadOptions,
        redact_lines: bool = False,
        tuning: ReadTuning = DEFAULT_READ_TUNING,
    ) -> None:
        if read_options.layout and read_options.has_id_columns:
            layout = format_options(layout=read_options.layout)
            raise Refusal(f"{layout} reads whole lines: remove {format_option_name('columns')}")
        if read_options.date_column and not isinstance(read_options, DailyReadOptions):
            example = format_options(where=f"{read_options.date_column}>=2015-08-01")
            raise Refusal(
                f"{format_option_name('date_column')} applies only to a daily run. Select rows by "
                f"time with a condition such as {example}"
            )
        self.report = ReadReport(read_options, redact_lines)
        self._scanner = FileScanner(self.report, tuning)

    def read_sets(self, sources: Iterable[FileSource | FrameSource]) -> Iterator[SetCollection]:
        """Read a complete input, and refuse it if every line is skipped or filtered out."""
        sources = list(sources)
        yield from self.read_partial_input(sources)
        self.report.validate_not_all_skipped([source.name for source in sources])

    def read_partial_input(
        self, sources: Iterable[FileSource | FrameSource]
    ) -> Iterator[SetCollection]:
        """Read some of an input's files or splits, which need not have any usable line."""
        report, tasks = self.report, self._make_tasks(self._iterate_work(sources))
        try:
            for result in parallel_map(call, tasks, "Reading"):
                report.record_bad_lines(sorted(result.bad_lines, key=report.get_position))
                report.add_counts(**result.counters)
                report.record_values(result.filtered_values)
                if not report.has_too_many_bad_lines:
                    yield result.sets
        except Refusal:
            report.validate_bad_lines()  # they precede the cause of this refusal in the input
            raise
        report.validate_bad_lines()

    def _iterate_work(self, sources: Iterable[FileSource | FrameSource]) -> Iterator[Work]:
        """Yield the work for `sources`. A refusal becomes the last task, to keep its order."""
        try:
            for source in self.report.take_until_limit(sources):
                self.report.register_source(source.name)
                if not isinstance(source, FileSource):
                    self.report.record_format(source.name, source.description)
                    yield from self.report.take_until_limit(source.tasks)
                    continue
                scan = source.split.iterate_work if source.split else FileScanner.scan_file
                with source.open() as stream:
                    yield from scan(self._scanner, source.name, stream)
        except Refusal as refusal:
            yield partial(_raise_error, refusal)

    def _make_tasks(self, works: Iterator[Work]) -> Iterator[ParseTask]:
        """Group small files that have equal parsers, because each task has a fixed cost."""
        pending: dict[TextParser, list[Chunk]] = {}
        byte_count, min_bytes = 0, self._scanner.tuning.chunk_bytes / 2
        for work in chain(works, [None]):
            if isinstance(work, TextWork):
                pending.setdefault(work.parser, []).append(work.chunk)
                byte_count += len(work.chunk.text)
                if byte_count <= min_bytes and work.parser.ends_at_row_boundary(work.chunk):
                    continue
            yield from (self._make_text_task(p, ChunkGroup(c)) for p, c in pending.items())
            pending, byte_count = {}, 0
            if callable(work):
                yield work

    def _make_text_task(self, parser: TextParser, group: ChunkGroup) -> ParseTask:
        names = list(dict.fromkeys(chunk.source for chunk in group.chunks))
        is_small = len(names) > 1 and count_lines(group.chunks[0].text) < SAMPLE_LINES
        if is_small and isinstance(parser, SetLineParser):
            # Files that are each too short for the heuristics may be ambiguous together.
            combined = Chunk(group.clear_headers(parser.header)[0], describe_sources(names), 1)
            read_options = replace(parser.read_options, header=False, skip_lines=0)
            detect_parser(combined, read_options, self.report.redact_lines)
        if len(group.text) > OVERSIZED_CHUNK_BYTES:
            # Parsing takes up to 25 times a line's size in memory, so only this thread does it.
            result = parser.parse(group)
            return lambda: result
        return partial(parser.parse, group)


def _raise_error(error: Exception) -> NoReturn:
    raise error


def _open_file(path: str) -> BinaryIO:
    return Path(path).open("rb")


def list_sources(paths: Sequence[str]) -> list[FileSource]:
    """Expand `paths`: files, directories, `s3://` URLs, and `-` for standard input."""
    sources = []
    for path in paths:
        if path == "-":
            sources.append(FileSource("standard input", lambda: nullcontext(sys.stdin.buffer)))
        elif Path(path).exists():
            sources += [FileSource(f, partial(_open_file, f)) for f in list_local_files(Path(path))]
        elif path.startswith("s3://"):
            sources += [FileSource(*file) for file in list_s3_files(path)]
        elif scheme := re.match(r"[a-zA-Z][\w+.-]*://", path):
            raise Refusal(
                f"{path}: {scheme[0]} URLs are not supported. Download the file, or pipe it to "
                "standard input and pass - as its path"
            )
        else:
            raise Refusal(f"{path}: no such file or directory")
    return sources
