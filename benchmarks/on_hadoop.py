"""The streaming jobs on the local cluster, from staged input to job output."""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path

from benchmarks.at_scale import Case, iter_skewed_cases, iter_typical_cases
from benchmarks.inputs import WORK_DIRECTORY
from benchmarks.textbook.jobs import run_textbook
from cluster.local import LocalCluster
from incommon.catalog.job_run import JobRun
from incommon.catalog.manifest import Manifest
from incommon.config_loader import load_settings
from incommon.errors import Refusal
from incommon.pipeline import steps
from incommon.pipeline.staging import stage_files
from incommon.pipeline.steps import run_checks
from incommon.storage.connect import open_storage
from incommon.storage.folder import FolderStorage

Row = dict[str, str]
# Its Step1 writes about a hundred records for each pair of users, so larger inputs are infeasible.
TEXTBOOK_WORK = ("10,000 users", "200,000 pictures", "1,000,000 pictures")


def compare_with_textbook() -> Iterator[Row]:
    with start_warm_cluster() as cluster:
        for case in iter_typical_cases((10_000, 100_000, 1_000_000), (200_000, 1_000_000)):
            yield measure_incommon(case)
            if case.work in TEXTBOOK_WORK:
                yield measure_textbook(cluster, case)


def measure_skewed_inputs() -> Iterator[Row]:
    with start_warm_cluster():
        yield from map(measure_incommon, iter_skewed_cases())


def measure_incommon(case: Case) -> Row:
    settings = load_settings({"top_k": case.top_k})
    run = JobRun(
        settings, open_storage(settings.root, settings), case.job, date(2015, 8, 1), "bench"
    )
    started = time.monotonic()
    try:
        stage_files([run], FolderStorage(case.log.parent), [case.log.name])
    except Refusal:
        return _make_row(case, "incommon", 0, 0, 0) | {
            "time": "refused",
            "staging": f"{time.monotonic() - started:.1f} s",
        }
    staged = time.monotonic()
    steps.run_steps(run)
    finished = time.monotonic()
    run_checks(run)
    extras = {
        "staging": f"{staged - started:.1f} s",
        "checks": f"{time.monotonic() - finished:.1f} s",
    }
    counters = Manifest.load(run.storage, run.output_directory).counters
    run.storage.delete(run.work_directory)
    sizes = counters["shuffle_bytes"], counters["peak_task_bytes"]
    return _make_row(case, "incommon", finished - staged, *sizes) | extras


def measure_textbook(cluster: LocalCluster, case: Case) -> Row:
    log, output = cluster.get_url("textbook.log"), cluster.get_url("textbook-output")
    cluster.run_command("hadoop", "fs", "-put", "-f", str(case.log), log)
    result = run_textbook(cluster, case.command, log, output)
    cluster.run_command("hadoop", "fs", "-rm", "-r", "-f", f"{output}*")
    return _make_row(case, "textbook", result.seconds, result.shuffle_bytes, result.peak_task_bytes)


def _make_row(case: Case, tool: str, seconds: float, shuffled: int, peak: int) -> Row:
    return {
        "work": case.work,
        "tool": tool,
        "time": f"{seconds:.1f} s",
        "shuffle": f"{shuffled / 1e6:,.1f} MB" if shuffled else "",
        "largest task": f"{peak / 2**20:,.0f} MB" if peak else "",
        "staging": "",
        "checks": "",
    }


@contextmanager
def start_warm_cluster() -> Iterator[LocalCluster]:
    """Start a cluster and run one job, so that the node has unpacked the archive."""
    with tempfile.TemporaryDirectory(dir=WORK_DIRECTORY) as home:
        cluster, saved_environment = LocalCluster(Path(home)), dict(os.environ)
        try:
            cluster.start_hdfs()
            cluster.start_yarn()
            os.environ.update(cluster.environment)
            measure_incommon(next(iter_typical_cases((), (1000,))))
            yield cluster
        finally:
            cluster.stop()
            os.environ.clear()
            os.environ.update(saved_environment)
