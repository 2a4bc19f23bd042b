"""`incommon demo` shows real results, and does not touch the user's data."""

import os
import shlex
import subprocess
import sys

import pytest

from incommon.jobs import Job
from tests.support.configuration import get_job
from tests.support.fixtures.airflow import INCOMMON, Project

# The same command, with two days instead of seven.
SHORT_DEMO = f"""
import functools, sys
from incommon.cli.main import main
from incommon_airflow.embedded import demo

demo.run_demo = functools.partial(demo.run_demo, day_count=2)
sys.argv = [{INCOMMON!r}, "demo"]
sys.exit(main())
"""


@pytest.mark.parametrize(
    ("commands", "day_count"),
    [
        pytest.param([[sys.executable, "-c", SHORT_DEMO]], 2, id="short"),
        pytest.param([[INCOMMON, "demo"]] * 2, 7, id="repeated", marks=pytest.mark.long),
    ],
)
def test_the_demo_publishes_every_job_and_does_not_touch_real_data(tmp_path, commands, day_count):
    project = Project(tmp_path / "my work").configure(threshold=1)
    variables = {"INCOMMON_ROOT": str(project.root), "INCOMMON_INBOX": str(project.inbox)}
    demo = project.directory / "incommon-demo"

    for command in commands:
        environment = os.environ | variables
        output = subprocess.check_output(command, cwd=project.directory, env=environment, text=True)
        for job in map(get_job, Job):
            header, *rows = output.split(f"\n{job.title}: ")[1].split("\n\n")[0].splitlines()[1:]
            assert header.split() == [column.name for column in job.columns]
            assert len(rows) == 4 and all("_" in row for row in rows)
            assert len(list(demo.glob(f"warehouse/{job}/meta/????????/_SUCCESS"))) >= day_count

    assert not list(project.inbox.iterdir())
    assert not project.root.exists() and not project.home.directory.exists()
    *env_arguments, config, program, command = shlex.split(output.splitlines()[-1])
    assert variables.keys() < set(env_arguments)
    assert (config, program, command) == (f"INCOMMON_CONFIG={demo}/incommon.toml", INCOMMON, "up")


def test_the_demo_refuses_a_directory_with_other_content(tmp_path):
    other_project = Project(tmp_path / "incommon-demo").configure()
    assert "not made by the demo" in Project(tmp_path).run_command("demo", status=1).stderr
    assert not list(other_project.inbox.iterdir())


def test_the_demo_refuses_the_root_option(tmp_path):
    refusal = Project(tmp_path).run_command("demo", "--root", "warehouse", status=1).stderr
    assert "apart from real ones" in refusal
