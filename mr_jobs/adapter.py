"""Runs an algorithm's `MapReduce` as mrjob tasks, which pass whole blocks and not records."""

import argparse
import dataclasses
import tempfile
from collections import Counter
from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import chain, starmap
from pathlib import Path
from typing import Any

from incommon.algorithms.base import Algorithm, MapReduce
from incommon.algorithms.plan import PLAN_FILE, PREVIOUS_OUTPUT_DIRECTORY, deserialize_plan
from incommon.config.inputs import InputOptions
from incommon.config.options import add_setting_arguments
from incommon.engines.base import DEFAULT_TUNING
from incommon.engines.hadoop.step_job import (
    COUNTER_GROUP,
    PARTS_DIRECTORY,
    PREVIOUS_RANGES_PROPERTY,
    RANGES_DIRECTORY,
)
from incommon.engines.side_outputs import REPORT_COUNTER, SIDE_OUTPUT_DIRECTORY, SideOutputWriter
from incommon.errors import Refusal, RetryableError
from incommon.formats.packed_sets import deserialize_sets
from incommon.formats.results import format_part_name
from incommon.formats.writers.files import make_part_writer
from incommon.jit.arrays import ArrayBlock
from incommon.local_files import append_to_file
from incommon.registry import find_algorithm
from incommon.storage.folder import FolderStorage
from mr_jobs import shuffle
from mr_jobs.task import (
    BlockTask,
    download_files,
    get_hadoop_property,
    upload_directory,
    upload_file,
)


class AlgorithmTask(BlockTask):
    """One step of an algorithm. Each step is a job, whose mappers read the staged files."""

    def configure_args(self) -> None:
        super().configure_args()
        add_argument = self.arg_parser.add_argument
        add_argument("--algorithm", nargs=2, help=argparse.SUPPRESS)
        add_argument("--phase", type=int, default=1, help=argparse.SUPPRESS)
        add_argument("--part-format", default="tsv", help=argparse.SUPPRESS)
        add_argument("--column-names", nargs="+", help=argparse.SUPPRESS)
        add_argument("--upload-output", action="store_true", help=argparse.SUPPRESS)
        add_argument("--files-per-range", type=int, help=argparse.SUPPRESS)

    @cached_property
    def algorithm(self) -> Algorithm[Any]:
        return find_algorithm(*self.options.algorithm)

    @cached_property
    def map_reduce(self) -> MapReduce[Any]:
        plan = deserialize_plan(self.algorithm, Path(PLAN_FILE).read_bytes())
        reducer_count = self.options.reducers
        partition_count = plan.count_partitions(self.algorithm.records_per_reducer, reducer_count)
        return self.algorithm.load_map_reduce()(
            plan, self.options.phase, reducer_count, partition_count, self._read_previous_blocks
        )

    def run_mapper(self, step_num: int = 0) -> None:
        with self.open_protocol() as protocol:
            try:
                sets = deserialize_sets("the staged input", self.stdin)
            except Refusal as error:
                # Hadoop also closes stdin early after an HDFS read error, which a retry may fix.
                raise RetryableError(f"{error}, or Hadoop could not read all of it") from None
            shuffle.send_blocks(protocol, self.map_reduce.map_sets(sets) if len(sets) else ())

    def run_reducer(self, step_num: int = 0) -> None:
        counters = Counter[str]()
        with self.open_protocol() as protocol, tempfile.TemporaryDirectory(dir=".") as directory:
            # Hadoop does not wait for a reducer without input, so such a reducer uploads nothing.
            if self.options.upload_output and not self.stdin.peek(1):
                return
            if self.options.phase < self.algorithm.step_count:
                self._write_blocks(protocol, Path(directory))
            else:
                counters = self._write_rows(protocol, Path(directory))
            if self.options.upload_output:
                upload_directory(Path(directory))
        for name, count in counters.items():
            self.increment_counter(COUNTER_GROUP, name, count)

    @property
    def _task_index(self) -> int:
        is_on_yarn = self.options.upload_output
        return int(get_hadoop_property("mapreduce.task.partition")) if is_on_yarn else 0

    def _get_file_range(self, key: int) -> int | None:
        """Return the range of staged files whose mappers read `key`, or None if any task may."""
        range_size, map_reduce = self.options.files_per_range, self.map_reduce
        is_file = map_reduce.has_file_keys and key < map_reduce.plan.file_count
        return key // range_size if range_size and is_file else None

    def _read_previous_blocks(self, keys: Collection[int]) -> Iterator[ArrayBlock]:
        file_ranges = set(map(self._get_file_range, keys))
        if None in file_ranges:
            for part in sorted(Path(PREVIOUS_OUTPUT_DIRECTORY).glob("part-*")):
                with part.open("rb") as stream:
                    yield from shuffle.read_block_lines(stream, keys)
        for file_range in file_ranges - {None}:
            url = f"{get_hadoop_property(PREVIOUS_RANGES_PROPERTY)}/{file_range}"
            with download_files([url]) as stream:
                yield from shuffle.read_block_lines(stream, keys)

    def _write_blocks(self, protocol: shuffle.StreamingProtocol, directory: Path) -> None:
        """Write the blocks for a range of files to the local `directory`, and others to stdout."""
        partitions = shuffle.receive_blocks(protocol)
        for key, block in chain.from_iterable(
            starmap(self.map_reduce.reduce_to_blocks, partitions)
        ):
            line = shuffle.encode_block_line(key, block)
            if (file_range := self._get_file_range(key)) is None:
                protocol.write_lines([line])
            else:
                range_directory = directory / RANGES_DIRECTORY / str(file_range)
                append_to_file(range_directory / format_part_name(self._task_index), [line])

    def _write_rows(self, protocol: shuffle.StreamingProtocol, directory: Path) -> Counter[str]:
        """Write the rows to stdout, or upload them and write side outputs to `directory`."""
        batches = chain.from_iterable(
            self.map_reduce.reduce_to_rows(partition, [b for _, blocks in groups for b in blocks])
            for partition, groups in shuffle.receive_blocks(protocol)
        )
        columns, counters = self.algorithm.columns, Counter[str]()
        if names := self.options.column_names:
            columns = tuple(c._replace(name=name) for c, name in zip(columns, names, strict=True))
        writer = make_part_writer(columns, self.options.part_format, self.map_reduce.plan.options)
        # Side outputs are computed even without an upload, so that precompilation reaches them.
        side_outputs = SideOutputWriter(
            self.algorithm, self._task_index, FolderStorage(directory), SIDE_OUTPUT_DIRECTORY
        )
        chunks = writer.encode_chunks(side_outputs.observe_batches(batches), counters)
        if self.options.upload_output:
            name = format_part_name(self._task_index, self.options.part_format)
            upload_file(f"{PARTS_DIRECTORY}/{name}", chunks)
            side_outputs.write_report()
            counters[REPORT_COUNTER] += 1
        else:
            protocol.write_lines(chunks)
        return counters


class StandaloneJob(AlgorithmTask):
    """A documented entry point, which runs all steps of the subclass's `algorithm` on files."""

    tuning = DEFAULT_TUNING

    def configure_args(self) -> None:
        super().configure_args()
        fields = dataclasses.fields(self.algorithm.options_type) + dataclasses.fields(InputOptions)
        add_setting_arguments(self.arg_parser.add_argument, fields)

    def run_job(self) -> None:
        # The tasks need none of this, and mrjob's runners are slow to import.
        from mr_jobs.standalone import run_standalone

        run_standalone(self, self.algorithm, self.tuning)


if __name__ == "__main__":
    AlgorithmTask.run()
