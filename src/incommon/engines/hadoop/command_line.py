"""Builds the `hadoop jar` command line that runs a streaming job."""

import re

from incommon.config.settings import Settings
from incommon.engines.hadoop.pack import compute_source_digest
from incommon.engines.hadoop.programs import find_hadoop_program, find_streaming_jar
from incommon.engines.hadoop.step_job import (
    OUTPUT_FD_VARIABLE,
    SHORT_LIVED_JVM_OPTIONS,
    StreamingJob,
)
from incommon.errors import Refusal
from incommon.storage.contract import Storage

ARCHIVE_LINK = "env"  # the extracted archive, in each task's working directory
# The JVM only forwards blocks, so a larger young generation would only take memory. YARN kills a
# container whose address space is 2.1 times its memory, used or not, and by default a JVM reserves
# a gigabyte of that for classes.
TASK_JVM_OPTIONS = f"{SHORT_LIVED_JVM_OPTIONS} -Xmn48m -XX:CompressedClassSpaceSize=128m"
# Up to this size, starting a container for each task takes longer than the tasks' work. Such a job
# runs in its application master's container, which Hadoop calls uber mode.
UBER_MAX_BYTES = 300 << 20
UBER_MAX_MAPS = 4
# Hadoop parses paths as lists, glob patterns and URIs, each with its own escapes.
UNSUPPORTED_PATH_CHARACTER = re.compile(r"[\s,#%*?\[\]{}\\]")


def build_command(
    job: StreamingJob, settings: Settings, storage: Storage, archive_url: str, tags: list[str]
) -> list[str]:
    jar = find_streaming_jar(settings.streaming_jar)
    command = [find_hadoop_program("hadoop"), "jar", str(jar)]
    properties = _get_environment_properties(storage.login) | _get_job_properties(
        job, settings, tags
    )
    for name, value in properties.items():
        command += ["-D", f"{name}={value}"]
    command += ["-archives", f"{_validate_url(archive_url)}#{ARCHIVE_LINK}"]
    if urls := {name: storage.get_url(path) for name, path in job.side_inputs.items()}:
        command += ["-files", ",".join(f"{_validate_url(url)}#{n}" for n, url in urls.items())]
    command += ["-cmdenv", "OPENBLAS_NUM_THREADS=1"]  # numpy would start a thread for each core
    command += ["-cmdenv", f"{OUTPUT_FD_VARIABLE}=3"]
    if settings.archive:  # The launchers in earlier releases' archives also read this variable.
        command += ["-cmdenv", f"WANTED_JOBS={compute_source_digest()}"]
    if settings.node_python:
        command += ["-cmdenv", f"NODE_PYTHON={settings.node_python}"]
    for url in job.inputs:
        command += ["-input", _validate_url(url)]
    command += ["-output", _validate_url(storage.get_url(job.output))]
    for role in ("mapper", "reducer") if job.reducer_count else ("mapper",):
        task_command = [f"{ARCHIVE_LINK}/python", "-m", job.module, f"--{role}", *job.arguments]
        command += [f"-{role}", " ".join(task_command)]
    return command


def _get_job_properties(job: StreamingJob, settings: Settings, tags: list[str]) -> dict[str, str]:
    is_uber = job.reducer_count <= 1 and job.input_bytes <= UBER_MAX_BYTES
    properties = {
        **_get_memory_properties(settings.task_memory_mb, is_uber),
        **({"mapreduce.job.queuename": settings.queue} if settings.queue else {}),
        **job.properties,
        **dict(entry.split("=", 1) for entry in settings.jobconf),
    }
    # The user's tags are added to `tags`, without which an orphaned application cannot be found.
    all_tags = filter(None, [*tags, properties.get("mapreduce.job.tags")])
    return properties | {"mapreduce.job.tags": ",".join(all_tags)}


def _get_environment_properties(login: str | None) -> dict[str, str]:
    """Give every container a UTF-8 locale, and `login` as its default Hadoop user.

    A task gets its paths as environment variables, which Java encodes in the locale's charset.
    Since Java 24, a thread does not inherit its parent's Subject, so some of Hadoop's threads
    would write the job's files as the NodeManager's operating system user.
    Kerberos ignores `login`.
    """
    variables = {"LC_ALL": "C.UTF-8"} | ({"HADOOP_USER_NAME": login} if login else {})
    return {
        f"{prefix}.env.{name}": value
        for prefix in ("yarn.app.mapreduce.am", "mapreduce.map", "mapreduce.reduce")
        for name, value in variables.items()
    }


def _get_memory_properties(container_mb: int, is_uber: bool) -> dict[str, str]:
    """Leave most of a container to Python. By default, Hadoop gives the JVM four fifths of it."""
    heap_mb = max(256, container_mb // 5)
    # -Xms overrides the administrator's, which must not exceed -Xmx.
    java_options = f"-Xms{heap_mb}m -Xmx{heap_mb}m {TASK_JVM_OPTIONS}"
    properties = {
        "mapreduce.map.memory.mb": str(container_mb),
        "mapreduce.reduce.memory.mb": str(container_mb),
        "mapreduce.map.java.opts": java_options,
        "mapreduce.reduce.java.opts": java_options,
        "mapreduce.task.io.sort.mb": str(min(heap_mb * 2 // 5, 1024)),
        "mapreduce.reduce.shuffle.input.buffer.percent": "0.2",
    }
    uber_properties = {
        "mapreduce.job.ubertask.enable": "true",
        "mapreduce.job.ubertask.maxmaps": str(UBER_MAX_MAPS),
        "mapreduce.job.ubertask.maxbytes": str(UBER_MAX_BYTES),
        "yarn.app.mapreduce.am.resource.mb": str(container_mb),
        "yarn.app.mapreduce.am.command-opts": java_options,
        "mapreduce.task.io.sort.mb": "64",
    }
    return properties | uber_properties if is_uber else properties


def _validate_url(url: str) -> str:
    if match := UNSUPPORTED_PATH_CHARACTER.search(url):
        raise Refusal(f"Hadoop streaming does not support a path that contains {match[0]!r}: {url}")
    return url
