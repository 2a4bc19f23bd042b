"""One job on the local cluster, from a log in HDFS to checked output."""

import os
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from datetime import date

import psutil

from benchmarks.at_scale import Case, iter_typical_cases
from benchmarks.measure import INCOMMON, OUTPUT, measure_median, require_success
from benchmarks.on_hadoop import Row, start_warm_cluster
from cluster.local import LocalCluster
from incommon.catalog.job_run import JobRun
from incommon.config_loader import load_settings
from incommon.pipeline import steps
from incommon.pipeline.staging import stage_files
from incommon.storage.connect import open_storage


def measure_days(user_counts: tuple[int, ...] = (1_000_000, 10_000_000)) -> Iterator[Row]:
    with start_warm_cluster() as cluster:
        for user_count in user_counts:
            for case in iter_typical_cases((user_count,), (user_count // 5,)):
                yield _measure_case(cluster, case)


def _measure_case(cluster: LocalCluster, case: Case) -> Row:
    inbox_url, settings = cluster.get_url(case.log.stem), load_settings()
    cluster.run_command("hadoop", "fs", "-mkdir", "-p", inbox_url)
    cluster.run_command("hadoop", "fs", "-put", str(case.log), inbox_url)
    root, inbox = open_storage(settings.root, settings), open_storage(inbox_url, settings)
    run = JobRun(settings, root, case.job, date(2015, 8, 1), "bench")

    def run_stages() -> float:
        start_time = time.monotonic()
        stage_files([run], inbox, [case.log.name])
        steps.run_steps(run)
        steps.run_checks(run)
        return time.monotonic() - start_time

    node, peak_bytes = cluster.daemons["nodemanager"].find_process(), 0
    with ThreadPoolExecutor(1) as pool:
        seconds = pool.submit(run_stages)
        while not wait([seconds], 0.5).done:
            peak_bytes = max(peak_bytes, _get_largest_container_bytes(node))
    seconds.result()
    manifest = run.load_staged_manifest()
    side_file = root.list(f"{run.work_directory}/{run.job.step_names[0]}")
    root.delete(run.work_directory)
    counters = manifest.counters
    command = require_success(measure_median(INCOMMON, case.command, case.log, "-o", OUTPUT))
    return {
        "work": case.work,
        "time": f"{seconds.result():.1f} s",
        "the command": command.time_text,
        "ratio": f"{seconds.result() / command.seconds:.1f}×",
        "staging, steps, checks": ", ".join(f"{each:.0f}" for each in manifest.timings.values()),
        "shuffle for an owner": f"{counters['shuffle_bytes'] / counters['owners']:,.0f} B",
        "step 1's output": f"{sum(part.size for part in side_file) / 1e6:,.0f} MB",
        "largest task": f"{peak_bytes / 2**20:,.0f} MB",
    }


def _get_largest_container_bytes(node: psutil.Process) -> int:
    """Sum Java and Python. Hadoop's own counter misses most peaks."""
    sizes = Counter[int]()
    for process in node.children(recursive=True):
        with suppress(psutil.Error, ProcessLookupError):
            sizes[os.getpgid(process.pid)] += process.memory_info().rss
    return max(sizes.values(), default=0)
