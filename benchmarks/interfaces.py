"""Interactive latency: starting a command, a run of the DAG, and a lookup."""

import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.inputs import CHECKOUT, WORK_DIRECTORY, generate_log
from benchmarks.measure import (
    INCOMMON,
    OUTPUT,
    Measurement,
    measure_median,
    measure_once,
    require_success,
)

DAY = "2015-08-01"
EMPTY_RUN = f"""
import datetime, pathlib, sys
from incommon_airflow.embedded.home import AirflowHome
from incommon_airflow.embedded.launch import run_days
from incommon.config_loader import config_file, load_settings
dag_directory = pathlib.Path({str(CHECKOUT / "benchmarks/empty_dag")!r})
home = AirflowHome(config_file(), dag_directory=dag_directory)
sys.exit(not run_days(home, load_settings(), [datetime.date.fromisoformat({DAY!r})], {{}}))
"""


def measure_interfaces() -> Iterator[dict[str, str]]:
    for work, result in _iter_measurements():
        yield {
            "work": work,
            "time": require_success(result).time_text,
            "memory": result.memory_text,
        }


def _iter_measurements() -> Iterator[tuple[str, Measurement]]:
    apps, pictures = generate_log("apps", 1_000_000), generate_log("pics", 200_000)
    yield "`incommon --help`", measure_median(INCOMMON, "--help")
    yield "`similar`, ten lines", measure_median(INCOMMON, "similar", generate_log("apps", 10))
    yield "`relations`, ten lines", measure_median(INCOMMON, "relations", generate_log("pics", 10))
    with tempfile.TemporaryDirectory(dir=WORK_DIRECTORY) as cache:
        first_use = os.environ | {"XDG_CACHE_HOME": cache}
        compiling = measure_once(INCOMMON, "similar", generate_log("apps", 10), env=first_use)
    yield "`similar`, ten lines, the first time", compiling
    yield "`similar`, 1,000,000 users", measure_median(INCOMMON, "similar", apps, "-o", OUTPUT)
    yield (
        "`relations`, 200,000 pictures",
        measure_median(INCOMMON, "relations", pictures, "-o", OUTPUT),
    )

    with tempfile.TemporaryDirectory(dir=WORK_DIRECTORY) as empty:
        measure_once(sys.executable, "-c", EMPTY_RUN, cwd=empty)  # sets up Airflow
        yield (
            "an empty DAG of the same shape",
            measure_median(sys.executable, "-c", EMPTY_RUN, cwd=empty),
        )
    with tempfile.TemporaryDirectory(dir=WORK_DIRECTORY) as project:
        Path(project, "inbox").mkdir()
        for day in ("20150731", "20150801"):
            Path(project, f"inbox/t_app_{day}.log").hardlink_to(apps)
            Path(project, f"inbox/t_pic_{day}.log").hardlink_to(pictures)
        run = (INCOMMON, "run", "--quiet-period=0")
        measure_once(*run, "2015-07-31", cwd=project)
        yield "`incommon run` on both logs, with checks", measure_once(*run, DAY, cwd=project)
        for label, name in (("user", "u123456"), ("picture", "pic_0012345")):
            yield f"`incommon show`, a {label}", measure_median(INCOMMON, "show", name, cwd=project)
