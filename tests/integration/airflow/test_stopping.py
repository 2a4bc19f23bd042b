"""A stopped run is not retried, publishes nothing and leaves no process."""

import os
import signal
import subprocess

import pytest

from tests.support.fixtures.airflow import (
    Project,
    filter_running,
    list_descendants,
    read_until,
    wait_until,
)

PICTURES = "picture_relations"
long = pytest.mark.long

# A cluster policy. The first try of `checks` blocks in a query, whose interruption DuckDB converts
# to an ordinary error. A second try would pass.
ENDLESS_QUERY = """
def task_policy(task):
    def run_query(context):
        import logging, threading
        from incommon.validation.database import open_database
        if context["ti"].try_number == 1:
            threading.Timer(0.5, logging.getLogger("incommon").warning, ["in a query"]).start()
            with open_database() as database:
                database.connection.execute("select sum(hash(range)) from range(1e11::bigint)")

    if task.task_id.endswith("checks"):
        task.pre_execute = run_query
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("stopping"))
    project.configure(jobs=[PICTURES], retry_delay=0, max_parallel_days=1).home.create()
    with (project.home.directory / "config" / "airflow_local_settings.py").open("a") as file:
        file.write(ENDLESS_QUERY)
    return project


@pytest.mark.parametrize(
    ("month", "target", "signal_number", "status"),
    [
        ("01", "all", signal.SIGTERM, 130),
        ("02", "command", signal.SIGKILL, -9),
        pytest.param("03", "all", signal.SIGINT, 130, marks=long),
        pytest.param("04", "command", signal.SIGTERM, 130, marks=long),
        pytest.param("05", "runner", signal.SIGKILL, 1, marks=long),
    ],
)
def test_a_signal_fails_the_run_and_stops_its_processes(
    project, month, target, signal_number, status
):
    days = [f"2015{month}01", f"2015{month}02"]
    for day in days:
        project.write_logs(day)
    arguments = ["run", days[0], "--to", days[1]]
    process = project.start_command(*arguments, stderr=subprocess.PIPE, start_new_session=True)
    read_until(process, "in a query")
    descendants = list_descendants(process)

    os.kill(
        {"all": -process.pid, "command": process.pid, "runner": descendants[0].pid}[target],
        signal_number,
    )

    assert "retried" not in process.communicate(timeout=120)[1]
    assert process.returncode == status
    wait_until(lambda: not filter_running(descendants), "the run's processes to end", 60)
    assert project.get_run_states(f"2015-{month}") == ["failed"]
    assert not list(project.root.glob(f"*/meta/2015{month}*"))


@long
def test_killing_up_ends_its_components_and_their_tasks(project):
    project.write_logs("20150601")
    with project.start_airflow() as airflow:
        run_id = airflow.trigger_run({"date": "20150601"})
        checks = f"{PICTURES}.checks"
        wait_until(lambda: airflow.get_tasks(run_id)[checks]["state"] == "running", checks)
        descendants = list_descendants(airflow.process)
        airflow.process.kill()
        wait_until(lambda: not filter_running(descendants), "Airflow's processes to end", 120)
    assert len(descendants) > 5
    assert not list(project.root.glob("*/meta/201506*"))
