"""`incommon up`: starts Airflow's components, monitors them, and stops all their processes."""

import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress

import requests

from incommon.config.option_style import format_option_name
from incommon.config.settings import Settings
from incommon.errors import Refusal, RetryableError
from incommon.local_files import lock_file
from incommon_airflow.embedded import launch
from incommon_airflow.embedded.home import LOOPBACK, AirflowHome, get_ui_url
from incommon_airflow.embedded.processes import STOP_SIGNALS, ProcessTree

REAPER_COMMAND = [*launch.PYTHON_COMMAND, "incommon_airflow.embedded.processes"]
POLL_SECONDS = 0.5


def get_component_commands(task_api_port: int) -> dict[str, list[str]]:
    """Return them in start order. They stop in reverse, so a stopping task can still report."""
    return {
        "api-server": ["api-server", "--apps", "core"],
        # Tasks get a separate server. A trigger waits for SQLite's lock on its server's event
        # loop, which a task's request that holds the lock would need in order to commit.
        "task-api": ["api-server", "--apps", "execution", "--port", str(task_api_port)],
        "dag-processor": ["dag-processor"],
        # Airflow's log server would listen on every interface.
        "scheduler": ["scheduler", "--skip-serve-logs"],
    }


class Component:
    """One of Airflow's long-running commands, with its descendant processes."""

    def __init__(
        self, name: str, arguments: list[str], home: AirflowHome, environment: Mapping[str, str]
    ) -> None:
        self.name, self.log_path = name, home.log_directory / f"{name}.log"
        with suppress(FileNotFoundError):
            self.log_path.replace(self.log_path.with_suffix(".previous.log"))
        if name != "scheduler":
            # These would log every request and parse. Tasks inherit the scheduler's level.
            environment = {**environment, "AIRFLOW__LOGGING__LOGGING_LEVEL": "WARNING"}
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(
                [*launch.AIRFLOW_COMMAND, *arguments],
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.process_tree = ProcessTree(self.process.pid)

    def check_running(self) -> None:
        self.process_tree.refresh()
        if (code := self.process.poll()) is not None:
            cause = f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"
            log_tail = launch.format_log_tail(self.log_path)
            raise RetryableError(f"Airflow's {self.name} {cause}. {log_tail}")

    def stop(self) -> None:
        self.process_tree.stop()
        self.process.wait()


def run_services(
    home: AirflowHome,
    settings: Settings,
    environment: Mapping[str, str],
    on_ready: Callable[[], None],
) -> None:
    """Run until a stop signal arrives. Raise RetryableError if a component exits first."""
    with ExitStack() as stack:
        try:
            stack.enter_context(lock_file(home.directory / "up.lock", blocking=False))
        except BlockingIOError:
            raise Refusal(f"incommon up is already running on {home.directory}") from None
        _probe_port(settings.port)
        launch.prepare_database(home, environment)
        task_api_port = _probe_port(0)
        task_api_url = f"http://{LOOPBACK}:{task_api_port}/execution/"
        environment = {**environment, "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": task_api_url}

        received_signals: list[int] = []
        for signal_number in STOP_SIGNALS:
            signal.signal(signal_number, lambda number, _: received_signals.append(number))
        reaper = stack.enter_context(
            subprocess.Popen(
                REAPER_COMMAND, stdin=subprocess.PIPE, start_new_session=True, text=True
            )
        )
        components = []
        for name, arguments in get_component_commands(task_api_port).items():
            components.append(component := Component(name, arguments, home, environment))
            stack.callback(component.stop)
            print(component.process.pid, file=reaper.stdin, flush=True)

        is_ready = False
        while not received_signals:
            for component in components:
                component.check_running()
            if not is_ready and (is_ready := _is_healthy(settings, task_api_url)):
                on_ready()
            time.sleep(POLL_SECONDS)
        print("Stopping Airflow ...", file=sys.stderr)


def _probe_port(port: int) -> int:
    """Return `port` if it is free, or any free port if it is 0."""
    try:
        with socket.create_server((LOOPBACK, port)) as server:
            return int(server.getsockname()[1])
    except OSError as error:
        hint = f"Choose one with {format_option_name('port')}"
        raise Refusal(f"cannot use port {port}: {error.strerror}. {hint}") from None


def _is_healthy(settings: Settings, task_api_url: str) -> bool:
    with requests.Session() as session:
        session.trust_env = False  # A proxy cannot reach this machine's loopback address.
        try:
            session.get(f"{task_api_url}health", timeout=5).raise_for_status()
            health = session.get(f"{get_ui_url(settings)}/api/v2/monitor/health", timeout=5).json()
        except requests.RequestException:
            return False
    return all(health[name]["status"] == "healthy" for name in ("scheduler", "dag_processor"))
