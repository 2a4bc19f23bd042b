"""Stages an inbox on both engines. The staging job's tasks can run in this process, or on YARN."""

import io
import random
import tempfile
from collections import defaultdict
from contextlib import nullcontext
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
from pyarrow import orc, parquet

from incommon.catalog.job_run import JobRun
from incommon.catalog.paths import BAD_LINES_FILE
from incommon.engines.hadoop.engine import FRAMEWORK_COUNTER_GROUP, HadoopEngine
from incommon.engines.hadoop.staging.messages import CONFIG_FILE, StagingTaskConfig
from incommon.engines.hadoop.staging.tasks import StagingMapper, reduce_partitions
from incommon.engines.local import LocalEngine
from incommon.errors import Refusal
from incommon.formats.staged_sets import StagedSets
from incommon.jobs import Job
from incommon.pipeline.staging import stage_files, stage_window
from incommon.pipeline.window import Window
from incommon.storage.connect import open_storage
from mr_jobs import shuffle
from tests.support.algorithms import format_set_lines, generate_set_lines
from tests.support.configuration import override_settings

DAY = date(2015, 8, 1)
LINES = generate_set_lines(600)
LOG = format_set_lines(LINES).encode()
APP_JOBS = [Job.SIMILAR_USERS, Job.NEAREST_USERS, Job.USER_GROUPS]
# These depend on the number of staged files, or on the engine.
ENGINE_DEPENDENT_COUNTERS = ("stage_", "slices", "sampled_sets", "unsampled_sets")


class StagedInput(NamedTuple):
    sets: dict
    counters: dict
    settings: dict
    bad_lines: bytes


class EngineComparison:
    """Asserts that the staging job and the local engine have the same outcome.

    An outcome is each job's `StagedInput`, or the message of a refusal. Afterwards, `run` is the
    first job's run on the Hadoop engine.
    """

    def __init__(self, directory, inbox, settings, tuning, job_runner):
        self.local_root, self.inbox, self.settings = str(directory / "local"), inbox, settings
        self.tuning, self.job_runner = tuning, job_runner

    def set_tuning(self, **values):
        self.tuning = replace(self.tuning, **values)

    def write_files(self, files):
        for name, data in files.items():
            self.inbox.write(name, [data.encode() if isinstance(data, str) else data])
        return list(files)

    def create_runs(self, jobs, **values):
        settings = override_settings(self.settings, **values)
        storage = open_storage(settings.root, settings)
        return [JobRun(settings, storage, job, DAY, "test") for job in jobs]

    def create_hadoop_engine(self, run):
        return HadoopEngine(run, lambda *_: None, self.tuning, self.job_runner)

    def stage_files(self, files, jobs=APP_JOBS[:1], **values):
        paths = self.write_files(files)
        return self._compare_outcomes(
            lambda runs, e: stage_files(runs, self.inbox, paths, e), jobs, values
        )

    def stage_two_days(self, text):
        """Stage the halves of `text` as a window."""
        middle = text.index(b"\n", len(text) // 2) + 1
        paths = {date(2015, 7, 31): "t_app_20150731.log", DAY: "t_app_20150801.log"}
        self.write_files(dict(zip(paths.values(), (text[:middle], text[middle:]), strict=True)))
        files = {day: [self.inbox.stat(path)] for day, path in paths.items()}
        self.window = Window(self.inbox, files, [])
        values = {"window_days": 2, "quiet_period": 0}
        return self._compare_outcomes(
            lambda runs, e: stage_window(runs, self.window, e), APP_JOBS[:2], values
        )

    def get_staged_sets(self):
        return StagedSets(self.run.storage, self.run.output_directory)

    def get_input_files(self):
        return self.run.load_staged_manifest().inputs

    def _compare_outcomes(self, stage, jobs, values):
        local_runs = self.create_runs(jobs, **values, root=self.local_root)
        expected = _get_outcome(stage, local_runs, LocalEngine(local_runs[0], self.tuning))
        runs = self.create_runs(jobs, **values)
        self.run, engine = runs[0], self.create_hadoop_engine(runs[0])
        assert _get_outcome(stage, runs, engine) == expected
        assert "stage" in engine.applications
        assert not self.run.storage.stat(f"{self.run.work_directory}/stage")
        return expected


def _get_outcome(stage, runs, engine):
    try:
        stage(runs, engine)
    except Refusal as refusal:
        return str(refusal)
    return list(map(_read_staged_input, runs))


def _read_staged_input(run):
    manifest, sets = run.load_staged_manifest(), StagedSets(run.storage, run.output_directory)
    counters = {
        name: count
        for name, count in manifest.counters.items()
        if not name.startswith(ENGINE_DEPENDENT_COUNTERS)
    }
    items_by_owner = dict(sets)
    assert all(sets.get_items(owner) == items_by_owner[owner] for owner in [*items_by_owner][::97])
    path = f"{run.output_directory}/{BAD_LINES_FILE}"
    bad_lines = run.storage.read(path) if run.storage.stat(path) else b""
    return StagedInput(items_by_owner, counters, manifest.settings, bad_lines)


class InProcessJobRunner:
    """Replaces `run_streaming_job` for the staging job, for more cases than YARN has time for."""

    mapper_count = 0

    def download_files(self, urls):
        return nullcontext(io.BytesIO(b"".join(Path(url).read_bytes() for url in urls)))

    def __call__(self, job, _settings, storage, _tag, on_application):
        config = StagingTaskConfig.deserialize(storage.read(job.side_inputs[CONFIG_FILE]))
        split_bytes = int(job.jobconf["mapreduce.input.fileinputformat.split.minsize"])
        max_line_bytes = int(job.jobconf["mapreduce.input.linerecordreader.line.maxlength"])
        map_output, self.mapper_count = io.BytesIO(), 0
        for path in job.inputs:
            for start, end, lines in _split_text(
                Path(path).read_bytes(), split_bytes, max_line_bytes
            ):
                mapper = StagingMapper(config, path, start, end)
                blocks = mapper.map_blocks(
                    io.BytesIO(lines), self.download_files, job.reducer_count
                )
                shuffle.send_blocks(shuffle.LineProtocol(None, map_output), blocks)
                self.mapper_count += 1
        storage.delete(job.output)
        output = Path(storage.get_url(job.output))
        reduce_input = shuffle.LineProtocol(sorted(map_output.getvalue().splitlines()), None)
        for index, groups in shuffle.receive_blocks(reduce_input):
            with tempfile.TemporaryDirectory() as directory:
                reduce_partitions(config, groups, index, job.reducer_count, output, Path(directory))
        on_application("application_0_0", "")
        return {FRAMEWORK_COUNTER_GROUP: defaultdict(int)}


def _split_text(data, split_bytes, max_line_bytes):
    """Return (start, end, lines) for each split, as Hadoop's TextInputFormat makes them."""
    starts = list(range(0, len(data), split_bytes))
    if len(starts) > 1 and len(data) - starts[-2] <= 1.1 * split_bytes:
        starts.pop()
    lines_by_start, offset = defaultdict(bytes), 0
    for line in data.removesuffix(b"\n").split(b"\n"):
        if len(line) < max_line_bytes:
            text = line if offset else line.removeprefix("\ufeff".encode())
            lines_by_start[max(n for n in starts if n < offset or not n)] += text + b"\n"
        offset += len(line) + 1
    ends = dict(zip(starts, [*starts[1:], len(data)], strict=True))
    return [(start, ends[start], lines) for start, lines in lines_by_start.items()]


def encode_events(format_name, row_count, group_rows):
    """Return a Parquet or ORC file with random rows. One in a thousand has an invalid id."""
    generator, content = random.Random(1), io.BytesIO()
    users = [f"u{generator.getrandbits(40):x}" for _ in range(row_count)]
    apps = [f"a{generator.randrange(99)}" + "\0" * (n % 1000 == 999) for n in range(row_count)]
    table = pa.table({"user": users, "app": apps, "number": range(row_count)})
    if format_name == "ORC":
        orc.write_table(table, content, stripe_size=16 * group_rows, batch_size=group_rows)
    else:
        parquet.write_table(table, content, row_group_size=group_rows)
    return content.getvalue()
