"""Starts the runner, the subprocess that does the commands' work with Airflow.

Airflow reads its environment once, on import, so the `incommon` command never imports it.
"""

import json
import logging
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any

from incommon.config.settings import Settings
from incommon.errors import RetryableError
from incommon_airflow.embedded.home import AirflowHome
from incommon_airflow.embedded.processes import STOP_SIGNALS

# -P omits the working directory from sys.path, where a directory named airflow would be imported.
PYTHON_COMMAND = [sys.executable, "-P", "-m"]
AIRFLOW_COMMAND = [*PYTHON_COMMAND, "airflow"]
# The runner's exit status after it has printed the error itself.
REPORTED_FAILURE = 3
# Settings that take effect when Airflow parses the DAG, before there is a run to pass them to.
PARSE_TIME_SETTINGS = {"jobs", "retries", "retry_delay", "notifier", "notifier_arguments"}


def prepare_database(home: AirflowHome, environment: Mapping[str, str]) -> None:
    """Migrate the database if necessary, and register the DAG in it."""
    if not _launch_runner(home, environment, {"days": []}):
        raise RetryableError("Airflow could not be set up, for the reason above")


def run_days(
    home: AirflowHome,
    settings: Settings,
    days: Sequence[date],
    options: Mapping[str, Any],
    log_level: int = logging.INFO,
) -> bool:
    """Run the DAG for each of `days`, and return whether all runs succeeded.

    `options` are settings, as JSON, that override the file and the environment in these runs.
    Task messages of `log_level` and above, and each day's outcome, are printed to stderr.
    """
    home.create()
    # A task that is cleared later, under a scheduler, must find the same files.
    options = {"root": settings.root, "inbox": settings.inbox, **options}
    parse_time_options = {name: options[name] for name in PARSE_TIME_SETTINGS & options.keys()}
    environment = home.build_environment(settings, parse_time_options)
    # The UI reads a task's log as JSON lines.
    environment["AIRFLOW__LOGGING__JSON_LOGS"] = "True"
    request = {
        "days": [day.isoformat() for day in days],
        "max_parallel_days": settings.max_parallel_days,
        # With fewer days than `max_parallel_days`, the spare processes run a day's other jobs.
        "worker_count": max(1, min(len(settings.jobs), settings.max_parallel_days // len(days))),
        "options": options,
        "log_level": log_level,
    }
    return _launch_runner(home, environment, request)


def format_log_tail(log_path: Path) -> str:
    lines = log_path.read_text(errors="replace").splitlines()[-5:]
    return "\n  ".join([f"The end of {log_path}:", *(line[:500] for line in lines)])


def _launch_runner(
    home: AirflowHome, environment: Mapping[str, str], request: dict[str, Any]
) -> bool:
    """The runner's output goes to a log file. Its argument is a descriptor of our stderr."""
    if not home.is_migrated:
        print(f"Setting up Airflow in {home.directory} (once) ...", file=sys.stderr)
    log_path = home.log_directory / "runner.log"
    for signal_number in STOP_SIGNALS:
        signal.signal(signal_number, signal.default_int_handler)
    with log_path.open("ab") as log, os.fdopen(os.dup(2), "wb") as terminal:
        process = subprocess.Popen(
            [*PYTHON_COMMAND, "incommon_airflow.embedded.runner", str(terminal.fileno())],
            env=environment,
            pass_fds=[terminal.fileno()],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            text=True,
        )
    try:
        print(json.dumps(request), file=process.stdin, flush=True)
        process.wait()
    except KeyboardInterrupt:
        process.terminate()
        raise
    finally:
        process.communicate()  # Closes the runner's stdin, which stops any day that still runs.
    if (status := process.returncode) not in (0, REPORTED_FAILURE):
        raise RetryableError(f"Airflow stopped with status {status}. {format_log_tail(log_path)}")
    return status == 0
