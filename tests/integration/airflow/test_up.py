"""`incommon up`: what it exposes, how it stops, and how runs behave under it."""

import email
import email.policy
import json
import os
import socket
import socketserver
import stat
import threading
from contextlib import contextmanager
from datetime import UTC, datetime

import psutil
import pytest
import requests

from incommon.catalog.identity import DEFAULT_DAG_ID
from tests.support.fixtures.airflow import (
    TIMEOUT_SECONDS,
    Project,
    filter_running,
    kill_process_tree,
    list_descendants,
    wait_until,
)

PICTURES = "picture_relations"


class SmtpHandler(socketserver.StreamRequestHandler):
    """The subset of SMTP that Airflow's notifier needs."""

    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            if line.upper().startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                data = b"".join(iter(self.rfile.readline, b".\r\n"))
                message = email.message_from_bytes(data, policy=email.policy.default)
                self.server.messages.append(message.get_body().get_content())
            self.wfile.write(b"250 fine\r\n")


class MailServer(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), SmtpHandler)
        self.messages = []

    def wait_for_message(self, run_id):
        return wait_until(lambda: [text for text in self.messages if run_id in text], "a message")[
            0
        ]


@contextmanager
def run_mail_server():
    with MailServer() as server:
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def mail():
    with run_mail_server() as server:
        yield server


def create_notifying_project(directory, mail):
    """Yesterday's logs never arrive, so the scheduled run waits and is late."""
    project = Project(directory)
    port = mail.server_address[1]
    project.variables = {
        "AIRFLOW_CONN_SMTP_DEFAULT": f"smtp://127.0.0.1:{port}?disable_ssl=true&disable_tls=true",
        # Meant for another Airflow, so this one must ignore them.
        "AIRFLOW__API__HOST": "127.0.0.2",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS": "True",
        "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"sqlite:///{project.directory}/other.db",
    }
    arguments = {"to": "a@example.com", "from_email": "b@example.com", "subject": "incommon"}
    return project.configure(
        jobs=[PICTURES],
        log_deadline="2d",
        quiet_period=60,
        late_after=1,
        notifier="airflow.providers.smtp.notifications.smtp.SmtpNotifier",
        notifier_arguments=json.dumps(arguments | {"html_content": "{{ problem }}"}),
        pic_marker="YYYYMMDD.done",
    )


@pytest.fixture(scope="module")
def airflow(tmp_path_factory, mail):
    with create_notifying_project(tmp_path_factory.mktemp("up"), mail).start_airflow() as airflow:
        yield airflow


def write_logs_and_marker(airflow, day, **logs):
    airflow.project.write_logs(day, **logs)
    (airflow.inbox / f"{day}.done").write_text("done")


def test_only_the_ui_and_the_task_api_listen_and_only_on_loopback(airflow):
    pids = {process.pid for process in list_descendants(airflow.process)}
    listening = {
        f"http://{connection.laddr.ip}:{connection.laddr.port}"
        for connection in psutil.net_connections()
        if connection.pid in pids and connection.status == psutil.CONN_LISTEN
    }
    (task_api,) = listening - {airflow.url}
    assert airflow.url in listening
    assert task_api.startswith("http://127.0.0.1:")


def test_login_is_on_and_only_the_owner_can_read_secrets(airflow):
    assert requests.get(f"{airflow.url}/api/v2/dags").status_code == 401
    assert not requests.get(f"{airflow.url}/auth/token").ok
    home = airflow.project.home.directory
    for name in ("", "airflow.cfg", "airflow.db", "passwords.json"):
        assert not stat.S_IMODE((home / name).stat().st_mode) & 0o077, name
    for log in [airflow.output, *home.glob("logs/*.log")]:
        assert airflow.password not in log.read_text()
    assert not (airflow.directory / "other.db").exists()


@pytest.mark.long
def test_the_airflow_command_reaches_the_same_installation(airflow):
    conf = '{"date": "20150801", "min_common": 2}'
    write_logs_and_marker(airflow, "20150801", pictures="x a b\ny a b\nz c d\n")
    airflow.project.run_command(
        "airflow", "dags", "trigger", DEFAULT_DAG_ID, "-r", "mine", "--conf", conf
    )
    assert [dag["dag_id"] for dag in airflow.call_api("GET", "dags")["dags"]] == [DEFAULT_DAG_ID]
    assert airflow.wait_for_run("mine") == "success"
    assert airflow.project.read_rows(PICTURES, "20150801") == ["a\tb\tx,y"]


def test_a_waiting_sensor_frees_its_slot_and_lateness_is_reported(airflow, mail):
    run = wait_until(
        lambda: [r for r in airflow.list_runs() if r["run_type"] == "scheduled"], "a run"
    )[0]
    sensor = f"{PICTURES}.wait_for_log"
    wait_until(
        lambda: airflow.get_tasks(run["dag_run_id"])[sensor]["state"] == "up_for_reschedule", sensor
    )
    assert "is late" in mail.wait_for_message(run["dag_run_id"])


def test_a_bad_param_fails_without_a_retry_and_is_reported(airflow, mail):
    cases = {
        "did you mean threshold?": {"treshold": 0.5},
        "unknown param root": {"root": "elsewhere"},
        "in the future": {"date": "2999-01-01"},
        "not a date": {"date": 20150230},
        "has no tasks for nearest_users": {"jobs": "nearest_users"},
        "encoding cannot be": {"encoding": "klingon"},
    }
    runs = {message: airflow.trigger_run(conf) for message, conf in cases.items()}
    for message, run_id in runs.items():
        assert airflow.wait_for_run(run_id) == "failed"
        assert airflow.get_tasks(run_id)["resolve_date"]["try_number"] == 1
        assert message in mail.wait_for_message(run_id)
    assert all("run scheduled__" in text for text in mail.messages if "is late" in text)


@pytest.mark.parametrize("conf", [{"date": "August"}, {"threshold": 7}, {"method": "guess"}])
def test_a_param_that_violates_its_schema_creates_no_run(airflow, conf):
    url = f"{airflow.url}/api/v2/dags/{DEFAULT_DAG_ID}/dagRuns"
    assert airflow.session.post(url, json={"logical_date": None, "conf": conf}).status_code == 400


def test_incommon_run_shows_in_the_ui_and_can_be_cleared_there(airflow):
    write_logs_and_marker(airflow, "20150802", pictures="")
    airflow.project.run_command("run", "20150802", "--root", "other", status=1)
    (run,) = (run for run in airflow.list_runs() if run["dag_run_id"].startswith("run__"))
    run_id, stage = run["dag_run_id"], f"{PICTURES}.stage"
    assert run["state"] == "failed"
    assert datetime.fromisoformat(run["run_after"]) < datetime.now(UTC)
    assert "2015-08-02 in UTC" in airflow.read_log(run_id, "resolve_date")
    assert airflow.get_tasks(run_id)[stage]["try_number"] == 1

    write_logs_and_marker(airflow, "20150802")
    airflow.clear_task(run_id, stage)
    assert airflow.wait_for_run(run_id) == "success"
    assert (airflow.directory / "other" / PICTURES / "meta" / "20150802" / "_SUCCESS").exists()


def test_a_second_up_is_refused(airflow):
    assert "already running" in airflow.project.run_command("up", status=1).stderr


@pytest.fixture
def project(project):
    """For the tests that stop their Airflow, each with the default settings."""
    return project.configure()


def test_a_busy_port_is_named(project):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        assert f"port {port}" in project.run_command("up", "--port", port, status=1).stderr


@pytest.mark.long
def test_a_killed_component_stops_all_others_and_is_named(project):
    with project.start_airflow() as airflow:
        descendants = list_descendants(airflow.process)
        children = psutil.Process(airflow.process.pid).children()
        (scheduler,) = (child for child in children if "scheduler" in " ".join(child.cmdline()))
        scheduler.kill()
        assert airflow.process.wait(TIMEOUT_SECONDS) == 1
    assert "scheduler was killed by signal 9" in airflow.output.read_text()
    assert not filter_running(descendants)


@pytest.mark.long
def test_ctrl_c_leaves_nothing_running_and_a_task_is_retried_after_a_restart(project):
    ignored, stage = project.directory / "ignored", f"{PICTURES}.stage"
    os.mkfifo(ignored)  # staging blocks on it
    project.configure(ignore_items=str(ignored), jobs=[PICTURES]).write_logs("20150801")
    with project.start_airflow() as airflow:
        run_id = airflow.trigger_run({"date": "20150801"})
        wait_until(lambda: airflow.get_tasks(run_id)[stage]["state"] == "running", stage)
        descendants = list_descendants(airflow.process)
    assert airflow.process.returncode == 0
    assert len(descendants) > 5 and not filter_running(descendants)
    ignored.unlink()
    ignored.touch()
    with project.start_airflow() as airflow:
        assert airflow.wait_for_run(run_id) == "success"
        assert airflow.get_tasks(run_id)[stage]["try_number"] == 2
    assert project.read_rows(PICTURES, "20150801") == ["q\tr\tp20150801"]


# Like KubernetesExecutor, this one makes the scheduler raise if it is given a callback.
TASKS_ONLY = """
from airflow.executors.local_executor import LocalExecutor

class TasksOnly(LocalExecutor):
    def queue_workload(self, workload, *args, **kwargs):
        if "Callback" in type(workload).__name__:
            raise NotImplementedError("this executor runs no callbacks")
        super().queue_workload(workload, *args, **kwargs)
"""


@pytest.mark.long
def test_lateness_is_reported_under_an_executor_that_runs_no_callbacks(tmp_path):
    with run_mail_server() as mail:
        project = create_notifying_project(tmp_path, mail)
        project.home.create()
        (project.home.directory / "config" / "tasks_only.py").write_text(TASKS_ONLY)
        file = project.home.directory / "airflow.cfg"
        file.write_text(file.read_text().replace("[core]", "[core]\nexecutor=tasks_only.TasksOnly"))
        with project.start_airflow() as airflow:
            triggerer = project.start_command("airflow", "triggerer", "--skip-serve-logs")
            try:
                assert "is late" in mail.wait_for_message("scheduled__")
            finally:
                kill_process_tree(triggerer.pid)
            assert airflow.process.poll() is None
