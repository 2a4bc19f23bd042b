"""Launching, monitoring and killing streaming jobs on YARN."""

import contextlib
import dataclasses
import logging
import shutil
import signal
import subprocess
import sys
import uuid
from pathlib import Path

import psutil
import pytest

from incommon.config_loader import load_settings
from incommon.engines.hadoop import pack
from incommon.engines.hadoop.command_line import build_command
from incommon.engines.hadoop.step_job import JOBCONF, StreamingJob
from incommon.engines.hadoop.streaming import run_streaming_job
from incommon.errors import Refusal, RetryableError
from incommon.storage.connect import open_storage
from tests.support.fixtures.airflow import wait_until

pytestmark = pytest.mark.cluster
TRUNCATE_LIMIT = "stream.jobconf.truncate.limit"


def make_faulty_job(behaviour, reducer_count=1):
    return StreamingJob(
        name="a test",
        module="faulty_job",
        arguments=[behaviour],
        inputs=["input"],
        output="output",
        reducer_count=reducer_count,
        side_inputs={"faulty_job.py": "faulty_job.py", "extra": "extra"},
        jobconf={"mapreduce.job.maps": "1", "mapreduce.map.maxattempts": "1"},
    )


def launch_job(job, tag="test", on_application=lambda *_: None, **options):
    settings = load_settings(options)
    storage = open_storage(settings.root, settings)
    job = dataclasses.replace(job, inputs=list(map(storage.get_url, job.inputs)))
    return run_streaming_job(job, settings, storage, tag, on_application)


@pytest.fixture
def storage(hadoop_environment):
    storage = open_storage(hadoop_environment["INCOMMON_ROOT"], load_settings())
    storage.write("input", [b"b\na\n"])
    storage.write("extra/suffix", [b"!"])
    storage.write(
        "faulty_job.py", [(Path(__file__).parents[2] / "support/hadoop/faulty_job.py").read_bytes()]
    )
    return storage


@pytest.fixture
def tag():
    return uuid.uuid4().hex


def get_states(cluster, tag):
    """Return the states of the applications with `tag`, oldest first."""
    applications = sorted(cluster.list_applications(applicationTags=tag), key=lambda app: app["id"])
    return [application["state"] for application in applications]


@pytest.fixture
def hanging_driver(storage, yarn_cluster, tag):
    """A separate process whose job is running and never finishes."""
    code = f"from {__name__} import *; launch_job(make_faulty_job('hang'), '{tag}')"
    with subprocess.Popen([sys.executable, "-c", code], cwd=Path(__file__).parents[3]) as driver:
        try:
            wait_until(lambda: get_states(yarn_cluster, tag) == ["RUNNING"], "the job to run")
            yield driver
        finally:
            driver.kill()


def test_a_job_runs_and_is_reported(storage, yarn_cluster, tag, caplog):
    caplog.set_level(logging.INFO, "incommon")
    storage.write("output/stale-file", [b"x"])
    notifications = []

    counters = launch_job(
        make_faulty_job("copy"), tag, lambda *details: notifications.append(details)
    )

    assert [entry.name for entry in storage.list("output")] == ["_SUCCESS", "part-00000"]
    assert storage.read("output/part-00000").split() == [b"a!", b"b!"]
    assert counters["test"] == {"lines = seen": 4}
    assert counters["Job Counters"]["TOTAL_LAUNCHED_UBERTASKS"] == 2
    [(application, url)] = notifications
    assert [app["id"] for app in yarn_cluster.list_applications(applicationTags=tag)] == [
        application
    ]
    assert application in url and url in caplog.text and "map 100% reduce 100%" in caplog.text
    assert storage.list("_hadoop/launched") == []
    listing = yarn_cluster.run_command("hadoop", "fs", "-ls", "-R", storage.get_url(""))
    assert {line[7:10] for line in listing.splitlines()} == {"---"}


def test_the_settings_override_the_jobs_properties_but_keep_its_tag(storage):
    jobconf = ["mapreduce.job.maps=9", "mapreduce.job.tags=custom"]
    settings = load_settings({"jobconf": jobconf, "queue": "night", "task_memory_mb": 4000})
    command = build_command(
        make_faulty_job("copy", 7), settings, storage, "hdfs:///a", ["required"]
    )
    assert {
        "mapreduce.job.maps=9",
        "mapreduce.job.tags=required,custom",
        "mapreduce.job.queuename=night",
        "mapreduce.job.reduces=7",
        "mapreduce.reduce.memory.mb=4000",
    } <= set(command)
    assert "mapreduce.job.maps=1" not in command
    assert "mapreduce.job.ubertask.enable=true" not in command


@pytest.mark.long
def test_a_job_may_have_more_inputs_than_fit_in_an_environment_variable(storage):
    paths = [f"{'/'.join(['x' * 250] * 14)}/{number}" for number in range(40)]
    for path in paths:
        storage.write(path, [b"line\n"])
    job = make_faulty_job("copy")
    jobconf = {"mapreduce.job.ubertask.maxmaps": "40", TRUNCATE_LIMIT: JOBCONF[TRUNCATE_LIMIT]}
    launch_job(dataclasses.replace(job, inputs=paths, jobconf=job.jobconf | jobconf))
    assert storage.read("output/part-00000").count(b"line") == 40


def test_a_path_with_a_glob_character_is_refused(storage):
    with pytest.raises(Refusal, match=r"contains '\*'"):
        launch_job(dataclasses.replace(make_faulty_job("copy"), inputs=["in*"]))


@pytest.mark.long
def test_a_rejected_job_reports_the_cause(storage):
    with pytest.raises(RetryableError, match="unknown queue: nowhere"):
        launch_job(make_faulty_job("copy"), queue="nowhere")


@pytest.mark.long
def test_a_crash_shows_the_traceback_from_the_container(storage):
    with pytest.raises(RetryableError, match=r"(?s)faulty_job\.py.*ZeroDivisionError: injected"):
        launch_job(make_faulty_job("crash", reducer_count=2))


@pytest.mark.long
def test_an_archive_from_before_an_upgrade_is_refused(storage, monkeypatch, tmp_path):
    upgraded = shutil.copytree(pack.SOURCE_PACKAGES["mr_jobs"], tmp_path / "mr_jobs")
    (upgraded / "new.py").write_text("NEW = True")
    monkeypatch.setitem(pack.SOURCE_PACKAGES, "mr_jobs", upgraded)
    with pytest.raises(Refusal, match="another version of the jobs"):
        launch_job(make_faulty_job("copy"))


def make_silent_job(storage):
    """The mapper is silent for twice the task timeout, which is under the default heartbeat."""
    source = (Path(__file__).parents[2] / "support/hadoop/silent_job.py").read_bytes()
    storage.write("silent_job.py", [source])
    return dataclasses.replace(
        make_faulty_job("", reducer_count=0),
        module="silent_job",
        arguments=[],
        side_inputs={"silent_job.py": "silent_job.py"},
        jobconf={
            "mapreduce.job.maps": "1",
            "mapreduce.map.maxattempts": "1",
            "mapreduce.job.ubertask.enable": "false",  # a master does not time itself out
            "mapreduce.task.timeout": "15000",
            "mapreduce.task.timeout.check-interval-ms": "500",
        },
    )


@pytest.mark.long
def test_the_heartbeat_alone_keeps_a_silent_task_alive(storage):
    job = make_silent_job(storage)
    launch_job(job)
    assert storage.read("output/part-00000").split() == [b"finished"]

    with pytest.raises(RetryableError, match="failedMaps:1"):
        launch_job(dataclasses.replace(job, arguments=["--no-heartbeat"]))


@pytest.mark.long
def test_a_refusal_in_the_container_is_a_refusal(storage):
    with pytest.raises(Refusal, match=r"^the input is invalid$"):
        launch_job(make_faulty_job("refuse"))


@pytest.mark.parametrize(
    "interruption", [SystemExit, pytest.param(OSError, marks=pytest.mark.long)]
)
def test_an_exception_kills_the_application(interruption, storage, yarn_cluster, tag):
    def raise_interruption(*_):
        raise interruption

    with pytest.raises(interruption):
        launch_job(make_faulty_job("hang"), tag, raise_interruption)
    assert get_states(yarn_cluster, tag) == ["KILLED"]


@pytest.mark.long
def test_sigterm_kills_the_application(hanging_driver, yarn_cluster, tag):
    hanging_driver.terminate()
    assert hanging_driver.wait(120) == -signal.SIGTERM
    assert get_states(yarn_cluster, tag) == ["KILLED"]


@pytest.mark.long
def test_a_retry_kills_the_orphan_first(hanging_driver, storage, yarn_cluster, tag):
    for process in [
        psutil.Process(hanging_driver.pid),
        *psutil.Process(hanging_driver.pid).children(),
    ]:
        process.kill()
    hanging_driver.wait()
    assert get_states(yarn_cluster, tag) == ["RUNNING"]
    states_at_launch = []

    launch_job(
        make_faulty_job("copy"),
        tag,
        lambda *_: states_at_launch.extend(get_states(yarn_cluster, tag)),
    )

    assert states_at_launch[0] == "KILLED"
    assert storage.read("output/part-00000").split() == [b"a!", b"b!"]


@pytest.mark.long
def test_no_port_is_open_beyond_loopback(hanging_driver, yarn_cluster):
    def list_listening_addresses(process):
        return [c.laddr for c in process.net_connections() if c.status == psutil.CONN_LISTEN]

    daemons = [daemon.find_process() for daemon in yarn_cluster.daemons.values()]
    daemon_addresses = [
        address for daemon in daemons for address in list_listening_addresses(daemon)
    ]

    def find_container_addresses():
        """Return None until the task runs: a master is RUNNING before all its ports are open."""
        containers = yarn_cluster.daemons["nodemanager"].find_process().children(recursive=True)
        with contextlib.suppress(psutil.NoSuchProcess):
            if any("faulty_job" in process.cmdline() for process in containers):
                return [
                    address
                    for process in containers
                    for address in list_listening_addresses(process)
                ]
        return None

    master_addresses = wait_until(find_container_addresses, "the task to start")
    assert yarn_cluster.ports.shuffle in {address.port for address in daemon_addresses}
    assert len(master_addresses) == 3
    assert {address.ip for address in daemon_addresses + master_addresses} == {
        "127.0.0.1",
        "127.0.0.2",
    }
    hanging_driver.terminate()
    hanging_driver.wait(120)
