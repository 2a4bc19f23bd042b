"""The process behind `incommon run`: loads Airflow once, then forks a process for each day.

`launch` starts it, writes the request to its standard input as one line of JSON, and keeps that
pipe open until the command exits. A request without days only prepares the database.
"""

import gc
import json
import logging
import os
import sys
from datetime import date
from typing import Any, TextIO

from airflow.sdk import DAG

from incommon.catalog.identity import DEFAULT_DAG_ID
from incommon.errors import IncommonError
from incommon.local_files import lock_file
from incommon.terminal import print_escaped
from incommon_airflow.embedded import internals
from incommon_airflow.embedded.day_run import fail_abandoned_runs, run_day
from incommon_airflow.embedded.home import AirflowHome, get_airflow_version
from incommon_airflow.embedded.launch import REPORTED_FAILURE
from incommon_airflow.embedded.processes import GRACE_SECONDS, StopHandler, run_in_forks
from incommon_airflow.embedded.progress import ProgressHandler


def main(terminal: TextIO, request: dict[str, Any], parent_pipe: int) -> int:
    # The runner outlives its child processes, to record their final states.
    home, stop_handler = AirflowHome.from_environment(), StopHandler(parent_pipe, 3 * GRACE_SECONDS)
    days = [date.fromisoformat(day) for day in request["days"]]
    # Loading Airflow allocates many objects and little garbage. Collecting it costs a second.
    gc.disable()
    try:
        dag = _load_dag(home)
    except IncommonError as error:
        print_escaped(str(error), terminal)
        return REPORTED_FAILURE
    if not days:
        return 0
    internals.build_task_api()
    gc.freeze()
    gc.enable()

    def run_child(day: date) -> int:
        progress = ProgressHandler(terminal, day, request["log_level"])
        for package in ("incommon", "mr_jobs"):
            logging.getLogger(package).addHandler(progress)
        options, worker_count = request["options"], request["worker_count"]
        return run_day(home, dag, day, options, worker_count, progress, parent_pipe)

    try:
        exit_codes = dict(run_in_forks(run_child, days, request["max_parallel_days"], stop_handler))
    finally:
        fail_abandoned_runs(home, dag)
    for day in days:
        print(f"{day}: {_describe_exit_code(exit_codes[day], home)}", file=terminal, flush=True)
    return REPORTED_FAILURE if any(exit_codes.values()) else 0


def _load_dag(home: AirflowHome) -> DAG:
    """Migrate the database if necessary, and register the DAG in it."""
    with lock_file(home.directory / "database.lock"):
        if not internals.has_tables() or not home.is_migrated:
            internals.migrate_database()
            home.version_file.write_text(get_airflow_version())
        dag = internals.register_dag(DEFAULT_DAG_ID)
    fail_abandoned_runs(home, dag)
    return dag


def _describe_exit_code(exit_code: int, home: AirflowHome) -> str:
    if exit_code > 128:
        return f"FAILED: killed by signal {exit_code - 128}"
    descriptions = {0: "published", REPORTED_FAILURE: "FAILED"}
    return descriptions.get(exit_code, f"FAILED: see {home.log_directory / 'runner.log'}")


if __name__ == "__main__":
    sys.exit(main(os.fdopen(int(sys.argv[1]), "w"), json.loads(sys.stdin.readline()), os.dup(0)))
