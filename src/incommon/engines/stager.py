"""The staging route: from a source, through merged partitions, to the sinks' `_sets`."""

import copy
import io
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import BinaryIO

import numpy as np

from incommon.catalog.manifest import InputFile
from incommon.engines.base import StagingResult
from incommon.engines.planner import PartitionStatistics, merge_in_memory, validate_local_limits
from incommon.engines.sinks import JobInputSink, PartitionSink, SnapshotSink
from incommon.engines.sources import InboxFiles, Source, StoredSets
from incommon.engines.spill_buffer import open_spill_buffer
from incommon.formats.packed_sets import serialize_sets
from incommon.formats.readers.reader import FileSource, InputReader
from incommon.formats.readers.streams import ChecksumStream
from incommon.formats.results import format_part_name
from incommon.formats.set_files import FileIndex
from incommon.formats.staged_sets import StagedSets
from incommon.jit.arrays import ListArray
from incommon.sets.collection import SetCollection
from incommon.storage.contract import Storage

LIMITED_COUNTERS = ("owners", "items", "log_links")


class Stager:
    """Stages in this process. Both engines extend it, and the Hadoop engine overrides `run_pass`.

    `partition_size` is the maximum `estimated_size` of a staged file. With `has_local_limits`, the
    job will hold all files in this machine's memory, so a larger input is refused.
    """

    def __init__(
        self, storage: Storage, work_directory: str, partition_size: float, has_local_limits: bool
    ) -> None:
        self.storage, self.work_directory = storage, work_directory
        self.partition_size, self.has_local_limits = partition_size, has_local_limits
        self.applications, self.resource_counters = dict[str, str](), Counter[str]()

    def stages_in_process(self, byte_count: int) -> bool:
        return True

    def stage_input(self, source: Source, sinks: Sequence[PartitionSink]) -> StagingResult:
        """Read `source` once, merge each owner's sets, and write the `_sets` of every sink.

        `max_item_share` needs the item counts of all partitions before any is filtered. For such
        a sink the first pass writes a temporary snapshot, which is the source of a second pass.
        """
        first_pass_sinks, deferred = list[PartitionSink](), defaultdict(list)
        for sink in sinks:
            if isinstance(sink, JobInputSink) and sink.planner.options.max_item_share:
                # Ignored owners are not stored, unless the planner must see them to refuse them.
                planner = sink.planner
                omitted_ids = () if planner.refuses_item_removal else planner.ignored_owners
                deferred[tuple(omitted_ids)].append(sink)
            else:
                first_pass_sinks.append(sink)
        if not deferred:
            return self.run_pass(source, sinks)
        directory = f"{self.work_directory}/unfiltered"
        snapshots = [
            SnapshotSink(f"{directory}/{index}", group[0].items_are_owners, group[0].erased, ids)
            for index, (ids, group) in enumerate(deferred.items())
        ]
        try:
            first_pass = self.run_pass(source, [*first_pass_sinks, *snapshots])
            statistics = dict(first_pass.statistics)
            for snapshot, group in zip(snapshots, deferred.values(), strict=True):
                statistics |= self._run_second_pass(first_pass, snapshot.directory, group)
        finally:
            self.storage.delete(directory)
        statistics = {sink.directory: statistics[sink.directory] for sink in sinks}
        return replace(first_pass, statistics=statistics, cached_partitions={})

    def run_pass(self, source: Source, sinks: Sequence[PartitionSink]) -> StagingResult:
        """Write the `_sets` of `sinks`, none of which needs another pass over `source`."""
        match source:
            case InboxFiles():
                return self._stage_files(source, sinks)
            case StoredSets() if self.has_local_limits:
                # A window's days mostly repeat each other, so only their union is held in memory.
                return self._write_partitions([merge_in_memory(source.read_partitions())], 1, sinks)
            case StoredSets():
                return self._stage_sets(source.read_partitions(), sinks)
            case _:
                return self._stage_sets(source, sinks)

    def _run_second_pass(
        self, first_pass: StagingResult, directory: str, sinks: list[JobInputSink]
    ) -> dict[str, PartitionStatistics]:
        """Stage the snapshot in `directory` without each sink's frequent items."""
        members, cached = [StagedSets(self.storage, directory)], first_pass.cached_partitions
        source = StoredSets(members, "Clear the task stage", cached.get(directory))
        sinks = [
            replace(sink, planner=sink.planner.with_frequent_items(source.read_partitions))
            for sink in sinks
        ]
        first, results = first_pass.statistics[directory], self.run_pass(source, sinks).statistics
        return {
            sink.directory: _merge_passes(first, results[sink.directory]).add_counters(
                **sink.planner.get_item_counters()
            )
            for sink in sinks
        }

    def _stage_files(self, source: InboxFiles, sinks: Sequence[PartitionSink]) -> StagingResult:
        reader, files_read = InputReader(source.read_options, source.redact_lines), []

        @contextmanager
        def open_file(path: str) -> Iterator[BinaryIO]:
            with source.inbox.open(path) as stream:
                checksum = ChecksumStream(stream)
                yield io.BufferedReader(checksum)
                checksum.drain()  # an archive may end before its file does
            files_read.append(InputFile(path, checksum.byte_count, checksum.digest.hexdigest()))

        def parse_files() -> Iterator[SetCollection]:
            yield from reader.read_partial_input(
                FileSource(source.inbox.get_url(path), partial(open_file, path))
                for path in source.file_infos
            )
            source.validate_unchanged(files_read)

        result = self._stage_sets(parse_files(), sinks)
        return replace(result, read_report=reader.report, input_files=files_read)

    def _stage_sets(
        self, partial_sets: Iterable[SetCollection], sinks: Sequence[PartitionSink]
    ) -> StagingResult:
        with open_spill_buffer(self.partition_size) as buffer:
            for sets in partial_sets:
                buffer.add(sets)
                self._validate_limits(links=buffer.link_count)
            return self._write_partitions(buffer.merge_partitions(), buffer.partition_count, sinks)

    def _write_partitions(
        self, partitions: Iterable[SetCollection], count: int, sinks: Sequence[PartitionSink]
    ) -> StagingResult:
        """Write `count` partitions to each sink, with at most two in memory at a time."""
        totals = {sink.directory: PartitionStatistics() for sink in sinks}
        cached_partitions, uploads = {}, list[Future[FileIndex]]()
        with ExitStack() as stack, ThreadPoolExecutor(1) as uploader:
            item_buffers = {
                sink.directory: stack.enter_context(open_spill_buffer(self.partition_size))
                for sink in sinks
                if isinstance(sink, JobInputSink) and count > 1
            }
            for partition_id, partition in enumerate(partitions):
                for sink in sinks:
                    directory, total = sink.directory, totals[sink.directory]
                    sets, statistics = sink.process_partition(partition, count, total.recall_sample)
                    totals[directory] = total = total.merge(statistics)
                    self._validate_limits(*(total.counters[name] for name in LIMITED_COUNTERS))
                    uploads.append(uploader.submit(self._write_file, directory, partition_id, sets))
                    if directory in item_buffers:
                        item_buffers[directory].add(_make_items_owners(sets))
                    elif isinstance(sink, SnapshotSink) and count == 1:
                        cached_partitions[directory] = sets
                    uploads[-2:][0].result()  # bounds the number of partitions that wait
            for directory, buffer in item_buffers.items():
                item_count = sum(map(len, buffer.merge_partitions()))
                self._validate_limits(items=item_count)
                totals[directory] = totals[directory].add_counters(items=item_count)
        for index, sink in enumerate(sinks):
            file_indexes = [upload.result() for upload in uploads[index :: len(sinks)]]
            StagedSets(self.storage, sink.directory).write_index(file_indexes)
        return StagingResult(totals, cached_partitions)

    def _write_file(self, directory: str, partition_id: int, sets: SetCollection) -> FileIndex:
        chunks, file_index = serialize_sets(sets)
        path = StagedSets(self.storage, directory).get_path(format_part_name(partition_id))
        self.storage.write(path, chunks)
        return file_index

    def _validate_limits(self, owners: int = 0, items: int = 0, links: int = 0) -> None:
        if self.has_local_limits:
            validate_local_limits(owners, items, links)


def _merge_passes(first: PartitionStatistics, second: PartitionStatistics) -> PartitionStatistics:
    """Describe the input as read by the `first` pass, which saw the ignored and erased owners."""
    assert first.profile and second.profile, "every input has a partition"
    counters = second.counters.copy()
    for name in ("log_owners", "log_links"):
        counters[name] = first.counters[name]
    for name in first.counters.keys() & ("ignored_owners", "erased_owners"):
        counters[name] += first.counters[name]
    profile = copy.replace(second.profile, checksum=first.profile.checksum)
    matched_ids = first.matched_ids | second.matched_ids
    return replace(second, counters=counters, matched_ids=matched_ids, profile=profile)


def _make_items_owners(sets: SetCollection) -> SetCollection:
    """Return each item as an owner of nothing, so that a spill buffer deduplicates the items."""
    no_items = ListArray(np.zeros(sets.items.size + 1, np.int64), np.empty(0, np.int32))
    return SetCollection(sets.items, SetCollection.from_mapping({}).items, no_items)
