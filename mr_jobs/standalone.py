"""Runs a job outside the DAG, on plain files, with any of mrjob's runners.

The launching process first stages the files, as the DAG's task `stage` does.
"""

import gzip
import logging
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from mrjob.conf import find_mrjob_conf
from mrjob.job import MRJob
from mrjob.parse import is_uri
from mrjob.step import StepFailedException
from mrjob.util import log_to_stream

from incommon.algorithms.base import Algorithm
from incommon.algorithms.plan import PLAN_FILE, Plan
from incommon.catalog.keyed_ids import KeyedIdSet
from incommon.config.inputs import InputOptions
from incommon.config.option_style import COMMAND_LINE_STYLE, use_option_style
from incommon.config.reading import ReadOptions
from incommon.engines.base import EngineTuning
from incommon.engines.hadoop.step_job import StreamingJob, make_step_job
from incommon.engines.planner import JobPlanner
from incommon.engines.sinks import JobInputSink
from incommon.engines.stager import Stager
from incommon.errors import IncommonError, Refusal, RetryableError
from incommon.formats.readers.reader import InputReader, list_sources
from incommon.formats.results import format_part_name
from incommon.formats.staged_sets import StagedSets
from incommon.storage.folder import FolderStorage
from incommon.terminal import escape_for_stream, write_escaped

log = logging.getLogger(__name__)


def run_standalone(job: MRJob, algorithm: Algorithm[Any], tuning: EngineTuning) -> None:
    job.set_up_logging(quiet=job.options.quiet, verbose=job.options.verbose)
    # Bound to stderr now: the inline runner replaces it with a binary file while a task runs.
    log_to_stream(__package__, level=logging.WARNING if job.options.quiet else logging.INFO)
    log_to_stream("incommon", level=logging.WARNING)
    try:
        with (
            tempfile.TemporaryDirectory(prefix="incommon-") as directory,
            use_option_style(COMMAND_LINE_STYLE),
        ):
            plan, inputs = _stage_input(job, algorithm, tuning, Path(directory))
            steps = [f"step{index + 1}" for index in range(algorithm.step_count)]
            for step in steps:
                step_job = make_step_job(
                    algorithm, plan, steps, step, directory, job.options.reducers
                )
                name = f"incommon {algorithm.name}.{step} standalone"
                _run_step(job, replace(step_job, name=name, inputs=inputs), step == steps[-1])
    except IncommonError as error:  # The caller prints it to stderr, and it may contain ids.
        raise type(error)(escape_for_stream(str(error), sys.stderr)) from None


def _stage_input(
    job: MRJob, algorithm: Algorithm[Any], tuning: EngineTuning, directory: Path
) -> tuple[Plan[Any], list[str]]:
    """Write the plan and the staged files in `directory`, and return both."""
    paths, storage = _download_inputs(job, directory), FolderStorage(directory)
    input_options = InputOptions().with_explicit_settings(vars(job.options))
    options = algorithm.options_type().with_explicit_settings(vars(job.options))
    planner = JobPlanner.for_command(algorithm, options, input_options)
    reader = InputReader(ReadOptions.from_attributes(input_options), bool(options.ignore_owners))
    sink = JobInputSink(
        "job", planner.items_are_owners, KeyedIdSet(), planner, samples_recall=False
    )
    stager = Stager(storage, "work", tuning.partition_size, has_local_limits=False)
    statistics = stager.stage_input(reader.read_sets(list_sources(paths)), [sink]).statistics["job"]
    for bad_line in reader.report.bad_lines:
        log.warning("Skipped %s", escape_for_stream(str(bad_line), sys.stderr))
    for message in planner.describe_matches(statistics).values():
        log.info("%s", message)
    log.info("Staged: %s", dict(statistics.counters))
    plan = planner.make_plan(statistics, paths)
    storage.write(PLAN_FILE, [plan.serialize()])
    staged_paths = [directory / path for path in StagedSets(storage, "job").paths]
    for path in staged_paths:  # mrjob's runners would split any other file among their mappers.
        with path.open("rb") as source, gzip.open(f"{path}.gz", "wb", compresslevel=0) as target:
            shutil.copyfileobj(source, target)
        path.unlink()
    return plan, [f"{path}.gz" for path in staged_paths]


def _download_inputs(job: MRJob, directory: Path) -> list[str]:
    """Return local paths. Files are copied unchanged, since mrjob accepts a truncated archive."""
    paths = list(job.options.args) or ["-"]
    for index, path in enumerate(paths):
        if is_uri(path):
            paths[index] = str(directory / f"input-{index}")
            Path(paths[index]).mkdir()
            with job.make_runner() as runner:
                if runner.alias != "hadoop":
                    raise Refusal(f"{path} can be read only with -r hadoop")
                _run_hadoop_fs(runner, "-get", path, paths[index])
    return paths


def _run_step(job: MRJob, step_job: StreamingJob, is_last: bool) -> None:
    with _make_runner(job, step_job, is_last) as runner:
        try:
            runner.run()
        except StepFailedException as error:
            raise RetryableError(str(error)) from None
        if not is_last:
            FolderStorage(Path(step_job.output)).write(format_part_name(0), _read_output(runner))
        elif job._should_cat_output():
            write_escaped(_read_output(runner), job.stdout)


def _make_runner(job: MRJob, step_job: StreamingJob, is_last: bool) -> Any:
    """Return the runner that mrjob would make, but for one step on the staged files."""
    options = job._runner_kwargs()
    options |= {"input_paths": step_job.inputs, "extra_args": step_job.arguments}
    for name, path in step_job.side_inputs.items():
        key = "upload_dirs" if Path(path).is_dir() else "upload_files"
        options[key] = [*(options[key] or ()), f"{path}#{name}"]
    if not is_last:
        options["output_dir"] = None
    if job.options.runner == "hadoop":
        options["jobconf"] = step_job.properties | (options["jobconf"] or {})
        options["check_input_paths"] = options["bootstrap_mrjob"] = False
        if not (options["python_bin"] or options["conf_paths"] or find_mrjob_conf()):
            options["python_bin"] = [sys.executable]
    runner = job._runner_class()(**options)
    if runner.alias == "hadoop":
        # mrjob would take the first number that `hadoop version` prints, even from a GC log line.
        runner.fs.hadoop._hadoop_version = "3.0"
    return runner


def _read_output(runner: Any) -> Iterator[bytes]:
    """Yield the concatenated part files of the finished job, in chunks.

    On Hadoop, `runner.cat_output` would read the stdout of `hadoop fs -cat`, where the JVM logs.
    """
    if runner.alias != "hadoop":
        yield from runner.cat_output()
        return
    pattern = f"{runner.get_output_dir().rstrip('/')}/part-*"
    with tempfile.TemporaryDirectory(prefix="incommon-") as directory:
        _run_hadoop_fs(runner, "-getmerge", pattern, Path(directory, "output").as_uri())
        with Path(directory, "output").open("rb") as stream:
            yield from iter(partial(stream.read, 1 << 20), b"")


def _run_hadoop_fs(runner: Any, operation: str, source: str, target: str) -> None:
    """Copy `source` to `target`. The command's stdout goes to stderr, since ours is for rows."""
    command = [*runner.get_hadoop_bin(), "fs", operation, source, target]
    if subprocess.run(command, stdout=sys.stderr, check=False).returncode:
        raise RetryableError(f"cannot read {source}")
