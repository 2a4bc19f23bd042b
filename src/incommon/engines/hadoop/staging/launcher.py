"""Divides an input among the mappers, launches the staging job, and combines its results."""

import hashlib
import logging
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import count, pairwise
from urllib.parse import urlsplit

from incommon.catalog.job_run import JobRun
from incommon.catalog.manifest import InputFile
from incommon.config.reading import ReadOptions
from incommon.engines.base import EngineTuning, StagingResult
from incommon.engines.hadoop.command_line import UNSUPPORTED_PATH_CHARACTER
from incommon.engines.hadoop.staging.messages import (
    CONFIG_FILE,
    RESULTS_DIRECTORY,
    MapInput,
    MapperResult,
    ReducerResult,
    SplittableFile,
    StagingTaskConfig,
    WholeFiles,
    deserialize_result,
)
from incommon.engines.hadoop.step_job import JOBCONF, StreamingJob
from incommon.engines.planner import PartitionStatistics
from incommon.engines.sinks import PartitionSink
from incommon.engines.sources import InboxFiles, StoredSets
from incommon.errors import Refusal, RetryableError
from incommon.formats.parsers.chunks import BYTE_ORDER_MARK, SAMPLE_BYTES
from incommon.formats.parsers.text import TextParser
from incommon.formats.readers.reader import InputReader
from incommon.formats.readers.report import ReadReport
from incommon.formats.readers.splits import (
    RowGroupSplit,
    detect_split_parser,
    has_numbered_owners,
    list_row_groups,
)
from incommon.formats.results import format_part_name
from incommon.formats.staged_sets import StagedSets
from incommon.storage.contract import ReadOnlyStorage, Storage
from incommon.storage.ranges import open_by_ranges

log = logging.getLogger(__name__)

MAX_FILES_PER_MAPPER = 2000  # each file costs a mapper some milliseconds
# A task can only download a whole file, so each further mapper of one file costs a full transfer.
MAX_ROW_GROUP_SPLITS = 16
# Hadoop would decompress a file with such a suffix, whatever its content.
CODEC_SUFFIXES = (".gz", ".bz2", ".deflate", ".lz4", ".lzo", ".snappy", ".zst")
STAGE_STEP = "stage"

# Each map input with its mappers' results, in input order.
type MapResults = list[tuple[MapInput, list[MapperResult]]]


@dataclass(frozen=True)
class StagingLauncher:
    """Writes the `_sets` of `sinks` with a streaming job, which `run_job` runs to completion."""

    run: JobRun
    sinks: Sequence[PartitionSink]
    partition_size: float
    tuning: EngineTuning
    run_job: Callable[[StreamingJob], object]

    def stage_input(self, source: InboxFiles | StoredSets) -> StagingResult:
        try:
            if isinstance(source, InboxFiles):
                return self._stage_files(source)
            return self._stage_stored_sets(source)
        finally:  # The directory may have copies of the input, with owners that are ignored.
            self.run.storage.delete(self._directory)

    @property
    def _directory(self) -> str:
        return f"{self.run.work_directory}/{STAGE_STEP}"

    def _stage_files(self, source: InboxFiles) -> StagingResult:
        report = InputReader(source.read_options, source.redact_lines).report
        unsplittable_urls = set[str]()
        while True:
            try:
                map_results = self._launch_job(source, source.sizes, unsplittable_urls)
            finally:  # A file that has changed explains any other error.
                source.validate_unchanged()
            if not (urls := set(_find_invalid_splits(map_results))):
                break
            log.info("Reading %s unsplit, because a split was invalid", ", ".join(sorted(urls)))
            unsplittable_urls |= urls
        report = _merge_read_reports(report, map_results)
        input_files = list(_list_input_files(iter(source.file_infos), map_results))
        return StagingResult(self._commit_output(), read_report=report, input_files=input_files)

    def _stage_stored_sets(self, source: StoredSets) -> StagingResult:
        owning_members = iter([member for member in source.members for _ in member.paths])
        for _, [result] in self._launch_job(None, source.read_sizes(), ()):
            for _ in result.checksums:
                next(owning_members)
            if result.refusal:  # It is about the first file without a checksum.
                with source.translate_read_errors(next(owning_members)):
                    raise Refusal(result.refusal)
        return StagingResult(self._commit_output())

    def _launch_job(
        self, files: InboxFiles | None, sizes: dict[str, int], unsplittable_urls: Collection[str]
    ) -> MapResults:
        """Run the job on the paths in `sizes`, which are `files`, or else `_sets` in the root."""
        storage, settings, tuning = self.run.storage, self.run.settings, self.tuning
        split_bytes = min(2 * settings.staging_job_mb << 20, tuning.max_split_bytes)
        read_options, input_bytes = files.read_options if files else None, sum(sizes.values())
        planner = SplitPlanner(
            files.inbox if files else storage, storage, self._directory, split_bytes, read_options
        )
        inputs = dict(planner.plan_inputs(sizes, unsplittable_urls))
        config = StagingTaskConfig(
            map_inputs={urlsplit(url).path: map_input for url, map_input in inputs.items()},
            read_options=read_options,
            redact_lines=bool(files and files.redact_lines),
            qualified_names=files.qualified_names if files else {},
            sinks=list(self.sinks),
            sample_interval=input_bytes // tuning.probe_sample_bytes + 1,
            partition_size=self.partition_size,
            item_sketch_size=tuning.item_sketch_size,
        )
        storage.write(f"{self._directory}/{CONFIG_FILE}", [config.serialize()])
        self.run_job(self._make_job(list(inputs), input_bytes, split_bytes))
        results = [deserialize_result(data, MapperResult) for data in self._read_result(0)[1]]
        results_by_path: dict[str, list[MapperResult]] = {path: [] for path in config.map_inputs}
        for result in sorted(results, key=lambda result: result.start):
            results_by_path[result.path].append(result)
        return list(zip(config.map_inputs.values(), results_by_path.values(), strict=True))

    def _make_job(self, input_urls: list[str], input_bytes: int, split_bytes: int) -> StreamingJob:
        run, split_count = self.run, max(round(input_bytes / split_bytes), 1)
        reducer_count = run.settings.reducers or split_count
        max_line_bytes = self.tuning.max_split_line_bytes
        jobconf = {
            # Together these give every split this size, whatever the HDFS block size is.
            "mapreduce.input.fileinputformat.split.minsize": str(split_bytes),
            "mapreduce.job.maps": str(2 * split_count),
            # Otherwise Hadoop would treat a CR as a line terminator, and drop it.
            "textinputformat.record.delimiter": "\n",
            "mapreduce.input.linerecordreader.line.maxlength": str(max_line_bytes),
        }
        return StreamingJob(
            name=f"incommon {STAGE_STEP} {run.day}",
            module="mr_jobs.staging",
            arguments=["--reducers", str(reducer_count)],
            inputs=input_urls,
            input_bytes=input_bytes,
            output=f"{self._directory}/output",
            reducer_count=reducer_count,
            side_inputs={CONFIG_FILE: f"{self._directory}/{CONFIG_FILE}"},
            jobconf=JOBCONF | jobconf,
        )

    def _read_result(self, reducer_index: int) -> ReducerResult:
        path = f"{self._directory}/output/{RESULTS_DIRECTORY}/{format_part_name(reducer_index)}"
        return deserialize_result(self.run.storage.read(path), ReducerResult)

    def _commit_output(self) -> dict[str, PartitionStatistics]:
        """Move each sink's files to its directory, write its index, and return its statistics."""
        storage, output = self.run.storage, f"{self._directory}/output"
        totals = [PartitionStatistics() for _ in self.sinks]
        for reducer_index in range(len(storage.list(f"{output}/{RESULTS_DIRECTORY}"))):
            statistics = self._read_result(reducer_index).statistics
            totals = list(map(PartitionStatistics.merge, totals, statistics, strict=True))
        statistics_by_directory = {}
        for index, (sink, total) in enumerate(zip(self.sinks, totals, strict=True)):
            staged = StagedSets(storage, sink.directory)
            storage.make_directory(sink.directory)
            storage.rename(f"{output}/{index}", staged.get_path())
            staged.write_index([total.file_indexes[n] for n in range(total.partition_count)])
            counts = {"items": total.item_sketch.estimated_count} if total.item_sketch else {}
            statistics_by_directory[sink.directory] = total.add_counters(**counts)
        return statistics_by_directory


def _find_invalid_splits(map_results: MapResults) -> Iterator[str]:
    """Yield the files that must be read whole, because a split failed or data was dropped.

    Hadoop drops a byte order mark, and terminates the last line. All other bytes must arrive.
    """
    for map_input, results in map_results:
        if isinstance(map_input, SplittableFile):
            missing_bytes = map_input.size - sum(result.checksums[0].size for result in results)
            is_complete = -1 <= missing_bytes <= len(BYTE_ORDER_MARK)
            if not is_complete or any(result.is_invalid_split for result in results):
                yield map_input.name


def _merge_read_reports(report: ReadReport, map_results: MapResults) -> ReadReport:
    """Extend the empty `report`. Raise the refusal that a single reader would have met first."""
    for _, results in map_results:
        if not results:
            raise RetryableError("a mapper of the staging job sent no result")
        line_offset = 0
        for result in results:
            assert result.read_report, "a mapper of inbox files has a reader"
            report.merge_report(result.read_report, line_offset)
            if result.refusal:
                report.validate_bad_lines()
                raise Refusal(result.refusal)
            line_offset += result.line_count
    report.validate_bad_lines()
    return report


def _list_input_files(paths: Iterator[str], map_results: MapResults) -> Iterator[InputFile]:
    """Yield the record of each of `paths`. A split file's checksum hashes those of its splits."""
    for map_input, results in map_results:
        checksums = [checksum for result in results for checksum in result.checksums]
        if isinstance(map_input, SplittableFile):
            digest = hashlib.sha256(bytes.fromhex("".join(each.sha256 for each in checksums)))
            yield InputFile(next(paths), map_input.size, digest.hexdigest(), len(checksums))
        else:
            yield from [InputFile(next(paths), *checksum) for checksum in checksums]


class SplitPlanner:
    """Divides files of `source` into map inputs of about `split_bytes`.

    Copies and placeholder files go to `directory` in `root`. Without `read_options`, the files are
    `_sets`, which are never split.
    """

    def __init__(
        self,
        source: ReadOnlyStorage,
        root: Storage,
        directory: str,
        split_bytes: int,
        read_options: ReadOptions | None,
    ) -> None:
        self.source, self.root, self.split_bytes = source, root, split_bytes
        self.read_options = read_options
        self._is_on_hdfs = source.get_url("").startswith("hdfs://")
        self._temporary_paths = (f"{directory}/input-{index}" for index in count())

    def plan_inputs(
        self, sizes: dict[str, int], unsplittable_urls: Collection[str]
    ) -> Iterator[tuple[str, MapInput]]:
        """Yield the URL of each job input with its content. `sizes` is by path, in input order."""
        if self.read_options and has_numbered_owners(self.read_options):
            yield from self._plan_whole_files(sizes)
            return
        pending: dict[str, int] = {}
        for path, size in sizes.items():
            url = self.source.get_url(path)
            may_split = size > self.split_bytes and url not in unsplittable_urls
            parser = self._detect_parser(path) if may_split else None
            row_groups = self._split_by_row_groups(path, size) if may_split and not parser else []
            is_too_large = sum(pending.values()) + size > self.split_bytes
            if pending and (is_too_large or len(pending) == MAX_FILES_PER_MAPPER):
                yield from self._plan_whole_files(pending)
                pending = {}
            if parser:
                input_url = url if self._is_on_hdfs else self._copy_files([path])
                yield input_url, SplittableFile(url, size, parser)
            elif row_groups:
                yield from self._plan_whole_files({path: size}, row_groups)
            else:
                pending[path] = size
        if pending:
            yield from self._plan_whole_files(pending)

    def _detect_parser(self, path: str) -> TextParser | None:
        """Return the parser for the file's line splits, or None if Hadoop cannot split it."""
        url = self.source.get_url(path)
        is_plain_url = url.isascii() and not UNSUPPORTED_PATH_CHARACTER.search(url)
        is_valid_input = not self._is_on_hdfs or (is_plain_url and not url.endswith(CODEC_SUFFIXES))
        if self.read_options is None or not is_valid_input:
            return None
        # At most about a hundredth of the file, which is nearly always enough to detect the format.
        sample_bytes = min(SAMPLE_BYTES, max(self.split_bytes // 128, 1 << 16))
        return detect_split_parser(url, self.source.read(path, 0, sample_bytes), self.read_options)

    def _split_by_row_groups(self, path: str, size: int) -> list[RowGroupSplit]:
        """Return ranges of about equal work, or none unless it is Parquet or ORC and needs two."""
        groups, url = None, self.source.get_url(path)
        with suppress(Refusal):  # The file's mapper raises it, in input order.
            stream = open_by_ranges(partial(self.source.read, path), size)
            groups = self.read_options and list_row_groups(url, stream, self.read_options)
        byte_counts = [group.byte_count * group.may_match for group in groups or ()]
        split_bytes = max(self.split_bytes, sum(byte_counts) / MAX_ROW_GROUP_SPLITS)
        starts, accumulated = [0], 0
        for index, byte_count in enumerate(byte_counts):
            if accumulated >= split_bytes and byte_count:
                starts.append(index)
                accumulated = 0
            accumulated += byte_count
        splits = [RowGroupSplit(*bounds) for bounds in pairwise([*starts, len(byte_counts)])]
        return splits if len(splits) > 1 else []

    def _plan_whole_files(
        self, sizes: dict[str, int], splits: Sequence[RowGroupSplit | None] = (None,)
    ) -> Iterator[tuple[str, MapInput]]:
        """Write a one-line placeholder for each split, for which Hadoop starts one mapper."""
        sizes_by_url = {self.source.get_url(path): size for path, size in sizes.items()}
        urls = list(sizes_by_url) if self._is_on_hdfs else [self._copy_files(list(sizes))]
        for split in splits:
            placeholder = next(self._temporary_paths)
            self.root.write(placeholder, [b"whole files\n"])
            yield self.root.get_url(placeholder), WholeFiles(sizes_by_url, urls, split)

    def _copy_files(self, paths: list[str]) -> str:
        """Concatenate `paths` into one file on HDFS, where creating each file is slow."""
        target = next(self._temporary_paths)
        if len(paths) == 1:
            with self.source.open(paths[0]) as stream:
                self.root.write(target, stream)
        else:
            self.root.write(target, self._read_chunks(paths))
        return self.root.get_url(target)

    def _read_chunks(self, paths: list[str]) -> Iterator[bytes]:
        for path in paths:
            with self.source.open(path) as stream:
                yield from iter(partial(stream.read, 1 << 22), b"")
