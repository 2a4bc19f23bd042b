"""Tests everything that a run on Hadoop needs, and reports how to fix each failure."""

import re
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

from incommon.config.settings import Settings
from incommon.engines.hadoop.archive import ensure_archive_uploaded
from incommon.engines.hadoop.programs import find_hadoop_program, find_streaming_jar, run_command
from incommon.engines.hadoop.step_job import StreamingJob
from incommon.engines.hadoop.streaming import run_streaming_job
from incommon.errors import IncommonError, Refusal, RetryableError
from incommon.storage.contract import Storage

PROBE_LINE = b"probe\n"
# By default, a client waits 15 minutes for a ResourceManager that is down.
SHORT_TIMEOUT_JOBCONF = {
    "yarn.resourcemanager.connect.max-wait.ms": "10000",
    "yarn.resourcemanager.connect.retry-interval.ms": "5000",
}


class Diagnostic(NamedTuple):
    """`check` returns a description of its result. It runs only if the `prerequisites` passed."""

    name: str
    check: Callable[[], object]
    prerequisites: tuple[str, ...] = ()
    advice: str = ""


def run_diagnostics(
    settings: Settings, open_root: Callable[[], Storage], report: Callable[[str], None]
) -> None:
    """Pass each result to `report` as soon as it is known. Raise if any diagnostic failed."""
    if not settings.on_hadoop:
        raise Refusal(
            f"root is the directory {settings.root}, which needs no cluster. "
            "Set root to an hdfs:// URL to run on Hadoop"
        )
    passed, failed = set[str](), []
    for name, check, prerequisites, advice in _list_diagnostics(settings, cache(open_root)):
        if missing := [other for other in prerequisites if other not in passed]:
            report(f"skipped  {name}: needs {', '.join(missing)}")
            continue
        try:
            report(f"ok       {name}: {check()}")
            passed.add(name)
        except (IncommonError, OSError) as error:
            failed.append(name)
            # A refusal already says what to change.
            message = f"{error}\n{'' if isinstance(error, Refusal) else advice}".strip()
            report(f"FAILED   {name}: {message}".replace("\n", "\n" + 9 * " "))
    if failed:
        raise RetryableError(f"the cluster is not ready: {', '.join(failed)}")


def _list_diagnostics(settings: Settings, open_root: Callable[[], Storage]) -> list[Diagnostic]:
    return [
        Diagnostic(
            "HDFS",
            lambda: _check_hdfs(settings, open_root()),
            advice="Check that the connection, or else webhdfs_urls, names every NameNode, that "
            "this machine reaches the DataNodes too, and that the login may write to root.",
        ),
        Diagnostic(
            "rename",
            lambda: _check_rename(open_root()),
            ("HDFS",),
            "Connect to the NameNodes' own WebHDFS.",
        ),
        Diagnostic(
            "hadoop client",
            _check_client,
            advice="Check that Java is installed and that JAVA_HOME names it.",
        ),
        Diagnostic(
            "streaming jar", lambda: find_streaming_jar(settings.streaming_jar), ("hadoop client",)
        ),
        Diagnostic("archive", lambda: ensure_archive_uploaded(settings, open_root()), ("HDFS",)),
        Diagnostic(
            "tiny job",
            lambda: _run_probe_job(settings, open_root()),
            ("streaming jar", "archive"),
            "Check that YARN is up, that HADOOP_CONF_DIR and root name the cluster that WebHDFS "
            "serves, that you may use the queue, and that task_memory_mb is within its limit.",
        ),
    ]


@contextmanager
def _create_probe_directory(storage: Storage) -> Iterator[str]:
    directory = f"_hadoop/doctor-{uuid.uuid4().hex[:12]}"
    storage.write(f"{directory}/input", [PROBE_LINE])
    try:
        yield directory
    finally:
        storage.delete(directory)


def _check_hdfs(settings: Settings, storage: Storage) -> str:
    with _create_probe_directory(storage) as directory:
        if storage.read(f"{directory}/input") != PROBE_LINE:
            raise RetryableError("a file was read back with other content than was written")
    user = storage.login or "the Kerberos ticket's user"
    return f"wrote, read and deleted a file under {settings.root}, as {user}"


def _check_rename(storage: Storage) -> str:
    """Publishing and locking rely on a rename that never replaces a directory."""
    with _create_probe_directory(storage) as directory:
        for name in ("source", "target"):
            storage.make_directory(f"{directory}/{name}")
        try:
            storage.rename(f"{directory}/source", f"{directory}/target")
        except FileExistsError:
            return "a rename onto an existing directory is refused, as required"
    raise RetryableError("a rename onto an existing directory was not refused")


def _check_client() -> str:
    find_hadoop_program("yarn")
    hadoop = find_hadoop_program("hadoop")
    # The JVM may log to stdout before the version line.
    version = re.search(r"^Hadoop \d\S*", run_command(hadoop, "version"), re.MULTILINE)
    return f"{version[0] if version else 'an unknown version'} at {hadoop}"


def _run_probe_job(settings: Settings, storage: Storage) -> str:
    jobconf = {"mapreduce.job.maps": "1", "mapreduce.output.fileoutputformat.compress": "false"}
    with _create_probe_directory(storage) as directory:
        job = StreamingJob(
            name="incommon doctor",
            module="mr_jobs.node_probe",
            arguments=[],
            inputs=[storage.get_url(f"{directory}/input")],
            output=f"{directory}/output",
            reducer_count=1,
            jobconf=SHORT_TIMEOUT_JOBCONF | jobconf,
        )
        run_streaming_job(job, settings, storage, directory.rpartition("/")[2], lambda *_: None)
        return storage.read(f"{job.output}/part-00000").decode().strip()
