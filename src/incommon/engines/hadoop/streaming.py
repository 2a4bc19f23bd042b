"""Runs a streaming job on YARN, and kills the application if this process is interrupted.

Applications are killed, and their logs read, with the `yarn` command. It already handles the
cluster's addresses, failover and Kerberos. Each call starts a JVM, so a successful job makes none.
"""

import contextlib
import hashlib
import json
import logging
import re
import signal
import subprocess
import tempfile
import threading
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from incommon.config.settings import Settings
from incommon.engines.base import ApplicationCallback
from incommon.engines.hadoop.archive import ensure_archive_uploaded
from incommon.engines.hadoop.command_line import build_command
from incommon.engines.hadoop.programs import (
    find_hadoop_program,
    get_client_environment,
    run_command,
)
from incommon.engines.hadoop.step_job import TASK_ERROR_PREFIX, StreamingJob
from incommon.errors import IncommonError, Refusal, RetryableError
from incommon.storage.contract import Storage

log = logging.getLogger(__name__)

# Has an empty directory for each job that was launched and has not succeeded. Asking YARN instead
# would cost every job a JVM, although only a retry can find an orphaned application.
LAUNCH_MARKER_DIRECTORY = "_hadoop/launched"
APPLICATION_ID = r"application_\d+_\d+"
UNFINISHED_STATES = "NEW,NEW_SAVING,SUBMITTED,ACCEPTED,RUNNING"
YARN_TIMEOUT_SECONDS = 180  # by default, `yarn` waits 15 minutes for a missing ResourceManager
LOG_TIMEOUT_SECONDS = 60  # nodes upload their logs only after the application has ended
TASK_ERROR = re.compile(rf"^{TASK_ERROR_PREFIX}(\{{.*\}})$", re.MULTILINE)
# The archive's launcher fails before Python can write a record, and may be of another release.
LAUNCHER_REFUSAL = re.compile(r"^incommon: (.+)", re.MULTILINE)
TRACEBACK = re.compile(r"^Traceback \(most recent call last\):\n(?: .*\n)+.+", re.MULTILINE)

SUBMITTED = re.compile(rf"Submitted application ({APPLICATION_ID})")
TRACKING_URL = re.compile(r"The url to track the job: (\S+)")
PROGRESS = re.compile(r"map \d+% reduce \d+%")
FAILED_ATTEMPT = re.compile(r"Task Id : (\S+), Status : FAILED")
FAILED_JOB = re.compile(r"Job \S+ failed with state (\w+).*")
COUNTER_COUNT = re.compile(r"Counters: (\d+)$")
COUNTER_GROUP = re.compile(r"\t([^\t]+)")
COUNTER = re.compile(r"\t\t(.+)=(-?\d+)")
IGNORED_LINE = re.compile(r"\s+(at |\.\.\. )|.*\b(INFO|DEBUG)\b|packageJobJar|\s*$")

type CounterGroups = dict[str, dict[str, int]]


class ClientLogParser:
    """Parses what `hadoop jar` logs to stderr. `final_state` is set if it is FAILED or KILLED."""

    def __init__(self, on_application: ApplicationCallback) -> None:
        self.application_id: str | None = None
        self.final_state: str | None = None
        self.counters: CounterGroups = {}
        self.unread_counter_count = 0
        self.error_lines: deque[str] = deque(maxlen=12)
        self._on_application = on_application
        self._group: dict[str, int] = {}

    def parse_line(self, line: str) -> None:
        log.debug("%s", line)
        if self.unread_counter_count and line.startswith("\t"):
            if match := COUNTER.fullmatch(line):
                self._group[match[1]] = int(match[2])
                self.unread_counter_count -= 1
            elif match := COUNTER_GROUP.fullmatch(line):
                self._group = self.counters.setdefault(match[1].strip(), {})
        elif match := COUNTER_COUNT.search(line):
            self.unread_counter_count = int(match[1])
        elif match := SUBMITTED.search(line):
            self.application_id = match[1]
        elif (match := TRACKING_URL.search(line)) and self.application_id:
            log.info("Running as %s: %s", self.application_id, match[1])
            self._on_application(self.application_id, match[1])
        elif match := PROGRESS.search(line):
            log.info("%s", match[0])
        elif match := FAILED_ATTEMPT.search(line):
            log.warning("%s failed", match[1])
        elif match := FAILED_JOB.search(line):
            self.final_state = match[1]
            self.error_lines.append(match[0])
        elif not IGNORED_LINE.match(line) and line not in self.error_lines:
            self.error_lines.append(line)


class _TerminatedError(BaseException):
    """The process received SIGTERM."""


def run_streaming_job(
    job: StreamingJob,
    settings: Settings,
    storage: Storage,
    tag: str,
    on_application: ApplicationCallback,
) -> CounterGroups:
    """Kill any earlier application with `tag`, run `job`, and return its counters."""
    # Two installations on one cluster give their runs the same ids, but have different roots.
    root_digest = hashlib.sha256(storage.get_url(LAUNCH_MARKER_DIRECTORY).encode()).hexdigest()
    unique_tag, login = f"{tag.lower()}-{root_digest[:8]}", storage.login
    archive_url = ensure_archive_uploaded(settings, storage)
    command = build_command(job, settings, storage, archive_url, [tag.lower(), unique_tag])

    marker = f"{LAUNCH_MARKER_DIRECTORY}/{unique_tag}"
    if storage.stat(marker):
        _kill_tagged_applications(login, unique_tag)
    storage.delete(job.output)
    storage.make_directory(marker)

    parser = ClientLogParser(on_application)
    with _raise_on_sigterm():
        try:
            exit_status = _run_client(login, command, parser)
        except BaseException:
            _try_kill(login, parser.application_id, unique_tag)
            raise
    if exit_status:
        # A client that could not submit has just waited for YARN, and `yarn` would wait again.
        if parser.application_id and not parser.final_state:
            _try_kill(login, parser.application_id, unique_tag)
        raise _find_error(login, job.name, parser)
    storage.delete(marker)
    if not parser.counters or parser.unread_counter_count:
        raise RetryableError(
            f"Hadoop did not print all counters of {job.name}. Its client must log to stderr "
            "at INFO, and the history server must be up"
        )
    return parser.counters


def _run_client(login: str | None, command: list[str], parser: ClientLogParser) -> int:
    """Run the client and parse its stderr. Its stdout is kept apart, as the JVM logs there."""
    with tempfile.TemporaryFile("w+", errors="replace") as stdout:
        with subprocess.Popen(
            command,
            env=get_client_environment(login),
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=subprocess.PIPE,
        ) as client:
            try:
                for line in client.stderr or ():
                    parser.parse_line(line.decode(errors="replace").rstrip("\n"))
            except BaseException:
                client.kill()
                raise
        if not parser.error_lines:  # a JVM that cannot start reports the cause on stdout
            stdout.seek(0)
            parser.error_lines.extend(line.rstrip("\n") for line in stdout)
    return client.returncode


def _find_error(login: str | None, job_name: str, parser: ClientLogParser) -> IncommonError:
    """Return the error that a container logged, or else the client's."""
    if application_id := parser.application_id:
        job_name += f" ({application_id})"
        # In uber mode the master may die with a task, before it can report FAILED to the client.
        is_killed = parser.final_state == "KILLED"
        if not is_killed and (error := _read_container_error(login, application_id)):
            return error
    return RetryableError("\n".join([f"Hadoop could not run {job_name}:", *parser.error_lines]))


def _try_kill(login: str | None, application_id: str | None, tag: str) -> None:
    """Kill the application. A failure is only logged, so that it does not hide the first error."""
    try:
        if application_id:
            _kill_applications(login, application_id)
        else:
            _kill_tagged_applications(login, tag)
    except IncommonError as error:
        log.warning("%s may still be running; a retry will kill it. %s", tag, error)


@contextlib.contextmanager
def _raise_on_sigterm() -> Iterator[None]:
    """Let the block clean up on SIGTERM, and then pass the signal to the previous handler."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def handle_sigterm(_number: int, _frame: object) -> None:
        signal.signal(signal.SIGTERM, lambda *_: None)
        raise _TerminatedError

    previous_handler = signal.signal(signal.SIGTERM, handle_sigterm)
    try:
        yield
    except _TerminatedError:
        signal.signal(signal.SIGTERM, previous_handler)
        signal.raise_signal(signal.SIGTERM)
        raise RetryableError("the job was stopped by SIGTERM") from None
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


def _kill_applications(login: str | None, *application_ids: str) -> None:
    """Return once YARN reports that the applications have ended."""
    log.warning("Killing %s", ", ".join(application_ids))
    _run_yarn(login, "application", "-kill", *application_ids)


def _kill_tagged_applications(login: str | None, tag: str) -> None:
    selection = ("-appStates", UNFINISHED_STATES, "-appTags", tag)
    listing = _run_yarn(login, "application", "-list", *selection)
    if application_ids := re.findall(rf"^\s*({APPLICATION_ID})\s", listing, re.MULTILINE):
        _kill_applications(login, *application_ids)


def _read_container_error(login: str | None, application_id: str) -> IncommonError | None:
    """Wait for a failed application's logs, and return the error in them, if there is one."""
    log.info("Reading the logs of %s", application_id)
    deadline, previous_logs = time.monotonic() + LOG_TIMEOUT_SECONDS, ""
    while time.monotonic() < deadline:
        logs = _read_stderr_logs(login, application_id)
        if error := parse_container_error(logs, application_id):
            return error
        if logs and logs == previous_logs:
            break
        previous_logs = logs
        time.sleep(1)
    return None


def parse_container_error(logs: str, application_id: str) -> IncommonError | None:
    """Return the first refusal in `logs`, or else the last other error."""
    records = list(map(json.loads, TASK_ERROR.findall(logs)))
    refusals = [record["message"] for record in records if not record["is_retryable"]]
    if refusals := refusals or LAUNCHER_REFUSAL.findall(logs):
        return Refusal(refusals[0])
    if messages := [record["message"] for record in records] or TRACEBACK.findall(logs):
        return RetryableError(f"a task of {application_id} failed:\n{messages[-1]}")
    return None


def _read_stderr_logs(login: str | None, application_id: str) -> str:
    """Read the end of each container's stderr, via files because the client logs to stdout."""
    selection = ("-applicationId", application_id, "-log_files", "stderr", "-size", "-16384")
    with tempfile.TemporaryDirectory(prefix="incommon-logs-") as directory:
        try:
            _run_yarn(login, "logs", *selection, "-out", directory)
        except IncommonError as error:
            log.debug("No logs yet: %s", error)
            return ""
        files = sorted(Path(directory).glob("*/container_*"))
        return "\n".join(file.read_text(errors="replace") for file in files)


def _run_yarn(login: str | None, *arguments: str) -> str:
    program = find_hadoop_program("yarn")
    try:
        return run_command(program, *arguments, timeout_seconds=YARN_TIMEOUT_SECONDS, login=login)
    except subprocess.TimeoutExpired:
        raise RetryableError(f"YARN did not respond within {YARN_TIMEOUT_SECONDS} s") from None
