"""Lets a command use Airflow's connection to the root, and record asset events."""

import json
import logging
import os
import subprocess
import tempfile
from datetime import date
from pathlib import Path

from incommon.catalog.identity import get_dag_id
from incommon.catalog.versions import describe_live_output
from incommon.config.settings import Settings
from incommon.storage.contract import Storage
from incommon_airflow.embedded.home import AirflowHome
from incommon_airflow.embedded.launch import PYTHON_COMMAND

log = logging.getLogger("incommon.engines.hadoop")

EVENT_TIMEOUT_SECONDS = 120


def open_root_through_airflow(settings: Settings) -> Storage:
    """This imports Airflow, which reads the environment once, so it must not be imported yet."""
    original_environment = dict(os.environ)
    with tempfile.TemporaryDirectory() as unused_home:
        if environment := _find_airflow_environment(settings):
            home, connection = environment["AIRFLOW_HOME"], settings.hdfs_conn_id
            log.info("Asking the Airflow in %s for the connection %s", home, connection)
        environment = environment or os.environ | {"AIRFLOW_HOME": unused_home}
        os.environ.clear()
        os.environ.update(
            environment,
            _AIRFLOW_PROCESS_CONTEXT="server",  # to read connections from the database
            AIRFLOW__LOGGING__LOGGING_LEVEL="ERROR",
        )
        try:
            from incommon_airflow.pipelines import connect_storage

            return connect_storage(settings.root, settings)
        finally:
            os.environ.clear()
            os.environ.update(original_environment)


def emit_asset_events(
    settings: Settings, root: Storage, outputs: list[tuple[str, date]], cause: str
) -> str | None:
    """Record an event for each of the live `outputs`. Return the reason if that is not possible."""
    if not (environment := _find_airflow_environment(settings)):
        return "there is no Airflow in .incommon/ or in AIRFLOW_HOME"
    events = [(job, describe_live_output(root, job, day, cause)) for job, day in outputs]
    try:
        process = subprocess.run(
            [*PYTHON_COMMAND, "incommon_airflow.embedded.asset_events"],
            input=json.dumps({"dag_id": get_dag_id(root), "events": events}),
            env=environment,
            capture_output=True,
            text=True,
            timeout=EVENT_TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return f"Airflow's database did not answer in {EVENT_TIMEOUT_SECONDS} s"
    if not process.returncode:
        return None
    error_lines = [line for line in process.stderr.splitlines() if "Error" in line]
    return (error_lines or process.stderr.splitlines() or ["Airflow failed"])[-1]


def _find_airflow_environment(settings: Settings) -> dict[str, str] | None:
    """Return the environment of the embedded Airflow if it is set up, or else of the user's."""
    embedded_home = AirflowHome.from_environment()
    home = Path(os.environ.get("AIRFLOW_HOME") or Path.home() / "airflow")
    if embedded_home.version_file.exists():
        return embedded_home.build_environment(settings)
    return os.environ | {"AIRFLOW_HOME": str(home)} if home.is_dir() else None
