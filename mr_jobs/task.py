"""What all tasks share: their streams, heartbeat, error reporting and access to HDFS.

Files go through FsShell, because Hadoop streaming would decode and encode them as text. It runs
with the container's class path, tokens and `job.xml`, so a node needs no `hadoop` command. Hadoop
commits a task's output files only if the attempt succeeds.
"""

import fcntl
import gc
import json
import os
import re
import shlex
import sys
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from subprocess import PIPE, Popen
from typing import BinaryIO, cast

from mrjob.job import MRJob
from mrjob.step import MRStep

from incommon.algorithms.shard_blocks import RECORD_BYTES
from incommon.engines.hadoop.step_job import (
    OUTPUT_FD_VARIABLE,
    SHORT_LIVED_JVM_OPTIONS,
    TASK_ERROR_PREFIX,
)
from incommon.errors import IncommonError, Refusal, translate_memory_errors
from incommon.jit.parallel import limit_threads
from mr_jobs import shuffle

# FsShell shares the container's memory with the task's JVM and with Python.
FS_SHELL_JVM_OPTIONS = (
    f"-Xms128m -Xmx128m -XX:CompressedClassSpaceSize=64m {SHORT_LIVED_JVM_OPTIONS}"
)
FS_SHELL_BUFFER_BYTES = 1 << 17  # Hadoop's default is 4 KB
MAX_HEARTBEAT_SECONDS = 20


class Task(MRJob):  # type: ignore[misc]
    @classmethod
    def run(cls) -> None:
        """The entry point of a process. mrjob's inline runner calls `execute` directly."""
        job = cls()
        if job.is_task():
            job.sandbox(sys.stdin.buffer, _open_task_output(), sys.stderr.buffer)
        job.execute()
        job.stdout.flush()

    def execute(self) -> None:
        try:
            with translate_memory_errors():
                super().execute()
        except IncommonError as error:
            if OUTPUT_FD_VARIABLE not in os.environ:  # The reader is a person, and not the engine.
                sys.exit(f"incommon: {error}")
            record = {"is_retryable": not isinstance(error, Refusal), "message": str(error)}
            sys.exit(TASK_ERROR_PREFIX + json.dumps(record))


class BlockTask(Task):
    """A job of one step, whose `run_mapper` and `run_reducer` exchange blocks through `shuffle`."""

    def configure_args(self) -> None:
        super().configure_args()
        help_text = "The number of reducers. Default: derived from the input's size."
        self.arg_parser.add_argument("--reducers", type=int, help=help_text)

    def steps(self) -> list[MRStep]:
        return [MRStep(mapper=self.run_mapper, reducer=self.run_reducer)]

    @contextmanager
    def open_protocol(self) -> Iterator[shuffle.StreamingProtocol]:
        """Wrap stdin and stdout, and send heartbeats so that a silent task does not time out."""
        finished = threading.Event()

        def send_heartbeats() -> None:
            while not finished.wait(_get_heartbeat_seconds()):
                self.set_status("working")

        threading.Thread(target=send_heartbeats, daemon=True).start()
        try:
            if os.environ.get("stream_map_output") == "typedbytes":  # noqa: SIM112
                gc.freeze()  # nothing that is imported by now needs collecting, at exit either
                limit_threads(2)  # a container is one share of a node, whatever cores it can see
                _enlarge_pipe(self.stdin)
                _enlarge_pipe(self.stdout)
                yield shuffle.TypedBytesProtocol(self.stdin, self.stdout, self.options.reducers)
            else:
                yield shuffle.LineProtocol(self.stdin, self.stdout)
            self.stdout.flush()
        finally:
            finished.set()


def _enlarge_pipe(pipe: BinaryIO) -> None:
    """With a large buffer, Java and Python work concurrently."""
    with suppress(OSError):  # the node may allow only a smaller one
        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, RECORD_BYTES)


def _open_task_output() -> BinaryIO:
    """Open the pipe for the task's records. File descriptor 1 then refers to stderr."""
    if descriptor := os.environ.get(OUTPUT_FD_VARIABLE):
        return os.fdopen(int(descriptor), "wb")
    output = os.fdopen(os.dup(1), "wb")  # mrjob's runners do not use the archive's launcher
    os.dup2(2, 1)
    return output


def _get_heartbeat_seconds() -> float:
    """Fit several heartbeats into Hadoop's timeout, which is in milliseconds, and 0 for none."""
    timeout = int(os.environ.get("mapreduce_task_timeout", "0")) / 1000  # noqa: SIM112
    return min(timeout / 4, MAX_HEARTBEAT_SECONDS) if timeout > 0 else MAX_HEARTBEAT_SECONDS


def get_hadoop_property(name: str) -> str:
    return os.environ[name.replace(".", "_")]


def upload_file(path: str, chunks: Iterable[bytes | memoryview]) -> None:
    """Stream `chunks` to `path` in the job's output."""
    target = f"{get_hadoop_property('mapreduce.task.output.dir')}/{path}"
    _run_fs_shell("-put", "-d", "-", target, chunks=chunks)


def upload_directory(directory: Path) -> None:
    """Merge the content of `directory` into the job's output, with that of the other tasks."""
    if sources := sorted(map(str, directory.iterdir())):
        _run_fs_shell("-put", "-d", *sources, get_hadoop_property("mapreduce.task.output.dir"))


@contextmanager
def download_files(urls: list[str]) -> Iterator[BinaryIO]:
    """Concatenate the files at or in `urls` into a temporary local file, and open it.

    Raises OSError if any file cannot be read. `-cat` is unsuitable: the JVM also logs to stdout,
    and the exit status would be known only after the data had been parsed.
    """
    patterns = (re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", url) for url in urls)
    with tempfile.TemporaryDirectory(dir=".") as directory:
        local_file = Path(directory, "input")
        _run_fs_shell("-getmerge", *patterns, local_file.as_uri())
        with local_file.open("rb") as stream:
            yield stream


def _get_admin_jvm_options() -> list[str]:
    """Return the cluster's options for task JVMs, except those with YARN placeholders."""
    role = "map" if get_hadoop_property("mapreduce.task.ismap") == "true" else "reduce"
    options = shlex.split(os.environ.get(f"mapreduce_admin_{role}_child_java_opts", ""))
    return [os.path.expandvars(opt) for opt in options if not re.search(r"<\w+>|@|\{\{", opt)]


def _run_fs_shell(*arguments: str, chunks: Iterable[bytes | memoryview] = ()) -> None:
    """Run `hadoop fs ARGUMENTS` with `chunks` as its stdin. Its output goes to the task's log."""
    java = f"{os.environ['JAVA_HOME']}/bin/java"
    options = [*_get_admin_jvm_options(), *FS_SHELL_JVM_OPTIONS.split()]
    command = [java, *options, "org.apache.hadoop.fs.FsShell", "-conf", "job.xml"]
    command += ["-D", f"io.file.buffer.size={FS_SHELL_BUFFER_BYTES}", *arguments]
    environment = os.environ | {"HADOOP_USER_NAME": get_hadoop_property("mapreduce.job.user.name")}
    process = Popen(command, env=environment, stdin=PIPE, stdout=sys.stderr)
    with suppress(BrokenPipeError), process:  # FsShell has failed, which its status reports
        try:
            _enlarge_pipe(stdin := cast(BinaryIO, process.stdin))
            stdin.writelines(chunks)
        except BaseException:
            process.kill()
            raise
    if process.returncode:
        raise OSError(
            f"hadoop fs {arguments[0]} exited with status {process.returncode}. "
            "Its error message is in the container's stderr log"
        )
