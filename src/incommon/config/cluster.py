"""The settings for jobs on a cluster."""

import re
from typing import Any

from incommon.config.options import IntRange, Options, declare_setting, parse_location, parse_string

TASK_RUNTIME_MB = 700  # the memory that Java and Python use in a container before any data


def parse_properties(value: Any) -> tuple[str, ...]:
    """Parse Hadoop properties: a list of `name=value`, or a comma-separated string of them."""
    entries = re.split(r",(?=[\w-]+\.[\w.-]+=)", value) if isinstance(value, str) else value
    if not isinstance(entries, list | tuple) or not all(
        isinstance(entry, str) and re.match(r"[\w.-]+=", entry) for entry in entries
    ):
        raise ValueError("expected a list of name=value")
    return tuple(entries)


class ClusterOptions(Options):
    reducers: int | None = declare_setting(
        None,
        IntRange(1, 10_000),
        "The number of reducers of each Hadoop job. Default: from the input size.",
    )
    staging_job_mb: int = declare_setting(
        128,
        IntRange(1),
        "The minimum size of an input that a Hadoop job stages, instead of the worker.",
    )
    queue: str | None = declare_setting(None, parse_string, "The YARN queue.")
    task_memory_mb: int = declare_setting(
        2048,
        IntRange(1024),
        "The memory of each task's container. The JVM heap gets a fifth, and Python the rest.",
    )
    jobconf: tuple[str, ...] = declare_setting(
        (), parse_properties, "Hadoop properties as name=value, which override incommon's."
    )
    streaming_jar: str | None = declare_setting(
        None, parse_location, "The Hadoop streaming jar. Default: the one under HADOOP_HOME."
    )
    archive: str | None = declare_setting(
        None,
        parse_location,
        "The nodes' archive from incommon pack: a file or an HDFS URL. "
        "Default: one built for this machine's Python.",
    )
    node_python: str | None = declare_setting(
        None,
        parse_string,
        "The Python command on the nodes. Default: the archive's, else python3.N or python3.",
    )

    @property
    def task_scale(self) -> float:
        """The data that fits in a task, relative to the default container and at most 1."""
        default_mb = ClusterOptions.task_memory_mb
        return min((self.task_memory_mb - TASK_RUNTIME_MB) / (default_mb - TASK_RUNTIME_MB), 1)
