"""The DAG under a scheduler whose database is a real PostgreSQL."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.fixtures.airflow import Project, find_free_port

pytestmark = pytest.mark.long


@pytest.fixture
def postgres():
    """Start a server, and yield its address."""
    program = shutil.which("pg_ctl") or max(
        Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), default=None
    )
    if not program:
        pytest.skip("PostgreSQL is not installed")
    # PostgreSQL refuses to run as root, and another user cannot enter pytest's directories.
    user = "nobody" if os.geteuid() == 0 else None
    port = find_free_port()
    with tempfile.TemporaryDirectory() as directory:
        if user:
            shutil.chown(directory, user)

        def run_pg_ctl(*arguments):
            subprocess.run(
                [program, "-D", "data", *arguments], cwd=directory, user=user, check=True
            )

        run_pg_ctl("init", "-o", "--username airflow --auth trust --encoding UTF8")
        run_pg_ctl("start", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k {directory}")
        try:
            yield f"airflow@127.0.0.1:{port}/postgres"
        finally:
            run_pg_ctl("stop", "-m", "fast")


def test_the_dag_runs_on_postgresql(tmp_path, postgres):
    project = Project(tmp_path).configure()
    project.home.create()
    configuration = project.home.directory / "airflow.cfg"
    url = f"postgresql+psycopg://{postgres}"
    configuration.write_text(re.sub(r"sqlite:.*", url, configuration.read_text()))
    project.write_logs("20150801")
    project.write_logs("20150802")

    with project.start_airflow() as airflow:
        run_id = airflow.trigger_run({"date": "2015-08-01"})
        project.run_command("run", "20150802")
        assert airflow.wait_for_run(run_id) == "success"

    for day in ("20150801", "20150802"):
        assert project.read_rows("similar_users", day) == [f"0.250000\tann{day}\tbob{day}"]
        assert project.read_rows("picture_relations", day) == [f"q\tr\tp{day}"]
    assert (project.home.directory / "airflow.db").stat().st_size == 0
