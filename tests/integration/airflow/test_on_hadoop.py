"""The DAG on real HDFS and YARN, with failures. test_declared_pipeline.py has the normal case."""

import subprocess
import uuid

import psutil
import pytest

from incommon.catalog.identity import DEFAULT_DAG_ID
from incommon.config_loader import make_settings
from incommon.storage.connect import open_storage
from tests.support.fixtures.airflow import (
    TIMEOUT_SECONDS,
    Project,
    kill_process_tree,
    read_published_rows,
    read_until,
    wait_until,
)

pytestmark = [pytest.mark.cluster, pytest.mark.long]
PICTURES = "picture_relations"
STEP = f"{PICTURES}.{PICTURES}"


@pytest.fixture
def hadoop_project(project, yarn_cluster):
    """The shared project, pointed at the cluster. Only the Airflow connection leads to HDFS."""
    variables = yarn_cluster.environment | {"INCOMMON_ROOT": yarn_cluster.get_url(uuid.uuid4().hex)}
    del variables["INCOMMON_WEBHDFS_URLS"]
    return Project(project.directory, variables)


@pytest.fixture
def hdfs(hadoop_project, yarn_cluster):
    settings = make_settings(webhdfs_urls=tuple(yarn_cluster.webhdfs_urls.values()))
    return open_storage(hadoop_project.variables["INCOMMON_ROOT"], settings)


def test_the_active_namenode_may_stop_between_tasks(hadoop_project, hdfs, yarn_cluster):
    options = [
        "--pic-marker",
        "YYYYMMDD.done",
        "--log-deadline",
        "36500d",
        "--max-parallel-days",
        "1",
    ]
    hadoop_project.write_logs("20150802")
    process = hadoop_project.start_command("run", "20150802", *options, stderr=subprocess.PIPE)
    # One branch has published and the other waits for its marker, so no task is running.
    read_until(process, "no marker")
    stopped_namenode = yarn_cluster.fail_over()
    try:
        (hadoop_project.inbox / "20150802.done").write_text("done")
        report = process.communicate(timeout=TIMEOUT_SECONDS)[1]
    finally:
        yarn_cluster.start_namenode(stopped_namenode)
    assert process.returncode == 0 and "retried" not in report, report
    assert read_published_rows(hdfs, PICTURES, "20150802") == ["q\tr\tp20150802"]


@pytest.mark.parametrize("last_message", ["application_", "checks passed"])
def test_a_killed_run_loses_no_version(hadoop_project, hdfs, last_message):
    command = ["run", "20150803", "--jobs", PICTURES, "--lock-timeout", "5"]
    hadoop_project.write_logs("20150803", pictures="first a b\n")
    hadoop_project.run_command(*command)
    hadoop_project.write_logs("20150803", pictures="second a b\n")
    process = hadoop_project.start_command(*command, stderr=subprocess.PIPE)
    read_until(process, last_message)
    kill_process_tree(process.pid)
    process.wait()

    hadoop_project.run_command(*command)
    assert read_published_rows(hdfs, PICTURES, "20150803") == ["a\tb\tsecond"]
    assert read_published_rows(hdfs, PICTURES, "20150803-old") == ["a\tb\tfirst"]


@pytest.mark.parametrize("interruption", ["clear", "sigkill"])
def test_an_interrupted_task_has_its_application_killed(
    hadoop_project, hdfs, yarn_cluster, interruption
):
    hadoop_project.write_logs("20150804")
    # The master requests containers so rarely that the job still runs when it is interrupted.
    slow_jobconf = (
        "mapreduce.job.ubertask.enable=false,"
        "yarn.app.mapreduce.am.scheduler.heartbeat.interval-ms=10000"
    )
    hadoop_project.variables |= {"INCOMMON_JOBS": PICTURES, "INCOMMON_JOBCONF": slow_jobconf}
    with hadoop_project.start_airflow() as airflow:
        run_id = airflow.trigger_run({"date": "20150804"})
        links = f"dags/{DEFAULT_DAG_ID}/dagRuns/{run_id}/taskInstances/{STEP}/links"
        url = wait_until(
            lambda: airflow.call_api("GET", links)["extra_links"]["YARN application"], "link"
        )
        (application,) = (app for app in yarn_cluster.list_applications() if app["id"] in url)

        if interruption == "clear":
            airflow.clear_task(run_id, STEP)
        else:
            task = psutil.Process(airflow.get_tasks(run_id)[STEP]["pid"])
            kill_process_tree(task.pid)
        assert airflow.wait_for_run(run_id) == "success"
        log = airflow.read_log(run_id, STEP, attempt=1)

    (final_report,) = (
        app for app in yarn_cluster.list_applications() if app["id"] == application["id"]
    )
    assert final_report["state"] == "KILLED"
    assert ("told to stop" in log) == (interruption == "clear")
    assert read_published_rows(hdfs, PICTURES, "20150804") == ["q\tr\tp20150804"]
