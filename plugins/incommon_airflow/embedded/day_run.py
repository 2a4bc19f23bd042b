"""Executes one DAG run without a scheduler."""

import json
import os
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

from airflow.sdk import DAG, DagRunState, TaskInstanceState

from incommon.local_files import lock_file
from incommon_airflow.embedded.home import AirflowHome
from incommon_airflow.embedded.internals import InProcessDagRun, list_in_process_runs
from incommon_airflow.embedded.launch import REPORTED_FAILURE
from incommon_airflow.embedded.processes import GRACE_SECONDS, StopHandler, run_in_forks
from incommon_airflow.embedded.progress import ProgressHandler
from incommon_airflow.pipelines import get_options_file

RUN_ID_PREFIX = "run__"
POLL_SECONDS = 0.5


def run_day(
    home: AirflowHome,
    dag: DAG,
    day: date,
    options: Mapping[str, Any],
    worker_count: int,
    progress: ProgressHandler,
    parent_pipe: int,
) -> int:
    """Execute the day's tasks in `worker_count` child processes, and return an exit code.

    This modifies `dag` and the signal handlers, so call it in a forked process.
    """
    stop_handler = StopHandler(parent_pipe, 2 * GRACE_SECONDS)  # It must outlive its workers.
    run = InProcessDagRun(dag, f"{RUN_ID_PREFIX}{day}__{datetime.now(UTC):%Y%m%dT%H%M%S.%f}")
    params = {name: value for name, value in options.items() if name in dag.params}
    # Airflow would validate every blank param's schema again for each task.
    for name in [name for name in dag.params if dag.params.get_param(name).value is None]:
        del dag.params[name]

    def run_worker(_index: int) -> int:
        return _execute_tasks(home, run, progress, StopHandler(parent_pipe, GRACE_SECONDS))

    options_file = get_options_file(home.config, run.run_id)
    options_file.write_text(json.dumps(options))
    workers = run_in_forks(run_worker, range(worker_count), worker_count, stop_handler)
    with lock_file(options_file):
        run.begin({"date": day.isoformat()} | params)
        try:
            with closing(workers):
                for _, exit_code in workers:
                    if exit_code not in (0, REPORTED_FAILURE):
                        break  # The other workers would wait for its task forever.
            return exit_code
        finally:
            run.release()


def _execute_tasks(
    home: AirflowHome, run: InProcessDagRun, progress: ProgressHandler, stop_handler: StopHandler
) -> int:
    """Execute one ready task after another until the run has finished. Return an exit code."""
    for task in run.dag.tasks:
        if not task.is_mapped:  # These runs never expand `rebuild_stale`.
            # Airflow replaces the SIGTERM handler when a task starts, and calls only `on_kill`.
            task.on_kill = stop_handler.interrupt  # type: ignore[method-assign, union-attr]
    log_directory = home.log_directory / f"dag_id={run.dag.dag_id}" / f"run_id={run.run_id}"
    task_instance = None
    while True:
        run_state, task_instance = run.queue_next_task(previous=task_instance)
        stop_handler.raise_if_requested()
        if run_state != DagRunState.RUNNING:
            return 0 if run_state == DagRunState.SUCCESS else REPORTED_FAILURE
        if not task_instance:
            time.sleep(POLL_SECONDS)
            continue
        progress.task_id = task_instance.task_id
        log_name = f"task_id={task_instance.task_id}/attempt={task_instance.try_number}.log"
        with _redirect_output(log_directory / log_name):
            state, error = run.execute_task(task_instance)
        stop_handler.raise_if_requested()
        if state == TaskInstanceState.UP_FOR_RETRY:
            progress.print_message(f"will be retried: {error}")
        elif error:
            progress.print_message(f"FAILED: {error}")


def fail_abandoned_runs(home: AirflowHome, dag: DAG) -> None:
    """Fail the runs whose process has exited, so that they can be cleared."""
    for run_id in list_in_process_runs(dag.dag_id, RUN_ID_PREFIX):
        options_file = get_options_file(home.config, run_id)
        with suppress(BlockingIOError), lock_file(options_file, blocking=False):
            InProcessDagRun(dag, run_id).release()


@contextmanager
def _redirect_output(log_path: Path) -> Iterator[None]:
    """Append stdout and stderr, including those of child processes, to where the UI reads."""
    log_path.parent.mkdir(parents=True, exist_ok=True)
    original_descriptor = os.dup(sys.stdout.fileno())
    with log_path.open("ab") as file:
        _set_output(file.fileno())
    try:
        yield
    finally:
        _set_output(original_descriptor)
        os.close(original_descriptor)


def _set_output(descriptor: int) -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.flush()
        os.dup2(descriptor, stream.fileno())
