"""The map and reduce functions of the staging job.

Each reducer receives these groups of blocks, in this order:

    SIZES    each mapper's total `estimated_size`, from which all reducers derive the file count
    SAMPLE   a sample of all owners, which is the same for every reducer
    RESULTS  the first reducer only: each mapper's result, to forward to the launcher
    SETS     the reducer's own owners
"""

import io
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np

from incommon.algorithms.cost import KmvSketch
from incommon.config.option_style import make_config_file_style, use_option_style
from incommon.engines.hadoop.staging.messages import (
    RESULTS_DIRECTORY,
    Checksum,
    MapperResult,
    ReducerResult,
    SplittableFile,
    StagingTaskConfig,
    WholeFiles,
    serialize_result,
)
from incommon.engines.planner import PartitionStatistics
from incommon.engines.sinks import JobInputSink
from incommon.engines.spill_buffer import compute_partition_count, merge_by_partition
from incommon.errors import Refusal
from incommon.formats.packed_sets import deserialize_sets, serialize_sets
from incommon.formats.parsers.chunks import count_lines
from incommon.formats.readers.reader import FileSource, InputReader
from incommon.formats.readers.splits import InvalidSplitError, LineSplit
from incommon.formats.readers.streams import ChecksumStream
from incommon.formats.results import format_part_name
from incommon.jit.arrays import ArrayBlock, ShuffleKey, SortedGroups, nonzero_indices
from incommon.local_files import append_to_file
from incommon.sets.collection import SetCollection, merge_sets

SIZES, SAMPLE, RESULTS, SETS = range(4)
ABORTED = -1  # replaces a mapper's size if it met an error, so that the reducers write nothing
BATCH_SHARE = 0.8  # the size of the sets that a mapper merges and sends together, in partitions
OVERCOUNT = 1.25  # every mapper's size includes the same popular items

type Download = Callable[[list[str]], AbstractContextManager[BinaryIO]]


class StagingMapper:
    """Parses the bytes from `start` to `end` of the job input `path`."""

    def __init__(self, config: StagingTaskConfig, path: str, start: int, end: int) -> None:
        self.config, self.path, self.start, self.end = config, path, start, end
        options = config.read_options
        self._reader = InputReader(options, config.redact_lines) if options else None
        self._checksums, self._line_count = list[Checksum](), 0

    def map_blocks(
        self, stdin: BinaryIO, download: Download, reducer_count: int
    ) -> Iterator[tuple[ShuffleKey, ArrayBlock]]:
        """Yield the mapper's output. `download` concatenates URLs into one local file."""
        size, error, style = 0, None, make_config_file_style(self.config.qualified_names)
        try:
            with use_option_style(style), self._open_input(stdin, download) as partial_sets:
                for sets in _merge_batches(partial_sets, BATCH_SHARE * self.config.partition_size):
                    size += sets.estimated_size
                    yield from self._partition_sets(sets, reducer_count)
                    del sets  # or it would stay in memory while the next batch is read
        except (Refusal, InvalidSplitError) as caught:
            size, error = ABORTED, caught
        yield (0, RESULTS), [np.frombuffer(serialize_result(self._make_result(error)), np.uint8)]
        yield from (((index, SIZES), [np.array([size])]) for index in range(reducer_count))

    def _partition_sets(
        self, sets: SetCollection, reducer_count: int
    ) -> Iterator[tuple[ShuffleKey, ArrayBlock]]:
        is_sampled = sets.owner_hashes <= (2**32 - 1) // self.config.sample_interval
        sample = sets.take_owners(nonzero_indices(is_sampled)).to_arrays()
        for reducer_index, reducer_sets in enumerate(sets.split_by_partition(reducer_count)):
            yield (reducer_index, SAMPLE), sample
            yield (reducer_index, SETS), reducer_sets.to_arrays()

    def _make_result(self, error: Refusal | InvalidSplitError | None) -> MapperResult:
        """The launcher renumbers bad lines. Other errors of a later split need the whole file."""
        report = self._reader.report if self._reader else None
        if report and (
            report.is_at_bad_line_limit
            or (report.has_too_many_bad_lines and isinstance(error, Refusal))
        ):
            error = None
        is_invalid = isinstance(error, InvalidSplitError) or bool(error and self.start)
        refusal = str(error) if error and not is_invalid else ""
        return MapperResult(
            self.path, self.start, report, self._checksums, self._line_count, refusal, is_invalid
        )

    @contextmanager
    def _open_input(self, stdin: BinaryIO, download: Download) -> Iterator[Iterator[SetCollection]]:
        map_input = self.config.map_inputs[self.path]
        if isinstance(map_input, SplittableFile):
            # The whole split is counted, even after a refusal, to number the later splits' lines.
            counter = _LineCountingStream(stdin)
            stream = io.BufferedReader(counter)
            split = LineSplit(map_input.parser, not self.start, self.end >= map_input.size)
            try:
                yield self._read([FileSource(map_input.name, lambda: nullcontext(stream), split)])
            finally:
                self._record_checksum(counter)
                self._line_count = counter.line_count
        else:
            stdin.read()
            with download(map_input.urls) as file:
                _validate_download_size(file, map_input)
                yield self._read_whole_files(map_input, file)

    def _read_whole_files(self, files: WholeFiles, stream: BinaryIO) -> Iterator[SetCollection]:
        @contextmanager
        def open_next_file(size: int) -> Iterator[BinaryIO]:
            checksum = ChecksumStream(stream, size)
            yield io.BufferedReader(checksum)
            self._record_checksum(checksum)

        if (split := files.row_groups) is None:
            sizes = files.sizes.items()
            yield from self._read(
                [FileSource(name, partial(open_next_file, n)) for name, n in sizes]
            )
            return
        # Only the first split reports the file's checksum and format.
        [name] = files.sizes
        if not split.start:
            self._record_checksum(ChecksumStream(stream))
        yield from self._read([FileSource(name, lambda: nullcontext(stream), split)])
        if split.start and self._reader:
            self._reader.report.sources_by_format.clear()

    def _read(self, sources: list[FileSource]) -> Iterator[SetCollection]:
        if self._reader:
            yield from self._reader.read_partial_input(sources)
            return
        for source in sources:
            with source.open() as stream:
                yield deserialize_sets(source.name, stream)

    def _record_checksum(self, stream: ChecksumStream) -> None:
        stream.drain()
        self._checksums.append(Checksum(stream.byte_count, stream.digest.hexdigest()))


class _LineCountingStream(ChecksumStream):
    line_count = 0

    def update(self, data: memoryview) -> None:
        super().update(data)
        self.line_count += count_lines(data)


def _validate_download_size(stream: BinaryIO, files: WholeFiles) -> None:
    """Raise OSError, which is retried, so that a bad transfer is never parsed as input."""
    actual_size, expected_size = stream.seek(0, io.SEEK_END), sum(files.sizes.values())
    if actual_size != expected_size:
        raise OSError(
            f"downloaded {actual_size:,} bytes instead of {expected_size:,} for "
            f"{len(files.sizes):,} input file(s), starting with {next(iter(files.sizes))}"
        )
    stream.seek(0)


def _merge_batches(
    partial_sets: Iterator[SetCollection], max_size: float
) -> Iterator[SetCollection]:
    """Merge consecutive sets up to `max_size`, so that a block contains each item id only once."""

    def take_batch(first: SetCollection) -> Iterator[SetCollection]:
        yield first
        size = first.estimated_size
        while size < max_size and (sets := next(partial_sets, None)) is not None:
            size += sets.estimated_size
            yield sets

    return (merge_sets(take_batch(first)) for first in partial_sets)


def reduce_partitions(
    config: StagingTaskConfig,
    groups: SortedGroups,
    reducer_index: int,
    reducer_count: int,
    output_directory: Path,
    spill_directory: Path,
) -> None:
    """Write a `ReducerResult`, and the files whose id is `reducer_index` modulo `reducer_count`."""
    buffered: dict[int, list[ArrayBlock]] = {SAMPLE: [], RESULTS: []}
    partial_sets: Iterator[SetCollection] = iter(())
    for group, blocks in groups:
        if group == SETS:
            partial_sets = map(SetCollection.from_arrays, blocks)
            break
        buffered[group] = list(blocks)
    sizes = [int(block[0][0]) for block in buffered[SIZES]]
    totals = [PartitionStatistics() for _ in config.sinks]
    if ABORTED not in sizes:
        sample = merge_sets(map(SetCollection.from_arrays, buffered.pop(SAMPLE)))
        probes = [sink.draw_probes(sample, config.sample_interval) for sink in config.sinks]
        size_per_round = reducer_count * config.partition_size * OVERCOUNT
        file_count = reducer_count * compute_partition_count(sum(sizes), size_per_round)
        partitions = merge_by_partition(partial_sets, spill_directory, file_count, reducer_count)
        for partition_id in range(reducer_index, file_count, reducer_count):
            partition = next(partitions)
            for index, sink in enumerate(config.sinks):
                sets, statistics = sink.process_partition(partition, file_count, probes[index])
                if isinstance(sink, JobInputSink) and file_count > 1:
                    sketch = KmvSketch.from_sets(sets, config.item_sketch_size)
                    statistics = replace(statistics, item_sketch=sketch)
                chunks, file_index = serialize_sets(sets)
                append_to_file(
                    output_directory / str(index) / format_part_name(partition_id), chunks
                )
                statistics = replace(statistics, file_indexes={partition_id: file_index})
                totals[index] = totals[index].merge(statistics)
                del sets, chunks
            del partition  # or it would stay in memory while the next is merged
    result = ReducerResult(totals, [block[0].tobytes() for block in buffered[RESULTS]])
    path = output_directory / RESULTS_DIRECTORY / format_part_name(reducer_index)
    append_to_file(path, [serialize_result(result)])
