"""Describes a streaming job, for `hadoop jar` or mrjob's runners, and what its tasks rely on."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from incommon.algorithms.base import Algorithm
from incommon.algorithms.plan import PLAN_FILE, PREVIOUS_OUTPUT_DIRECTORY, Plan

COUNTER_GROUP = "incommon"
# A JVM that only copies data gains nothing from the optimising compiler or from parallel GC. With
# one processor it selects the serial collector, unless the administrator's options name another.
# -XX:+UseSerialGC would conflict with those options, and the JVM would not start.
SHORT_LIVED_JVM_OPTIONS = "-XX:TieredStopAtLevel=1 -XX:ActiveProcessorCount=1"
# If this variable is set, the archive's launcher moves the task's output pipe to that file
# descriptor and redirects stdout to stderr, before Python starts.
OUTPUT_FD_VARIABLE = "TASK_OUTPUT_FD"
# Only a failed task's log reaches the engine. There, this prefix starts a line with a JSON object
# that has the keys `is_retryable` and `message`.
TASK_ERROR_PREFIX = "incommon-task-error "
# Reducers upload to these directories of a job's output: rows, and blocks by range of staged files.
PARTS_DIRECTORY, RANGES_DIRECTORY = "_parts", "_ranges"
PREVIOUS_RANGES_PROPERTY = "incommon.previous.ranges"  # the URL of the previous step's ranges
JOBCONF = {
    "stream.map.output": "typedbytes",
    "stream.reduce.input": "typedbytes",
    "stream.reduce.output": "typedbytes",
    # A mapper reads a whole staged file, because its owner blocks refer to its item blocks.
    "mapreduce.input.fileinputformat.split.minsize": str(1 << 40),
    # Later steps, the checks and lookups expect uncompressed parts, whatever the cluster's default.
    "mapreduce.output.fileoutputformat.compress": "false",
    # Every property becomes an environment variable, and a thousand inputs exceed Linux's limit.
    "stream.jobconf.truncate.limit": "20000",
}


@dataclass(frozen=True)
class StreamingJob:
    """An mrjob job. `inputs` are URLs, other paths are in the root, and `arguments` are shell-safe.

    `side_inputs` maps a name in each task's working directory to a file or a directory.
    `input_bytes` is the size of a text input that takes as much work.
    """

    module: str
    arguments: list[str]
    output: str
    reducer_count: int
    name: str = ""
    inputs: list[str] = field(default_factory=list)
    input_bytes: int = 0
    side_inputs: dict[str, str] = field(default_factory=dict)
    jobconf: dict[str, str] = field(default_factory=dict)

    @property
    def properties(self) -> dict[str, str]:
        return {
            "mapreduce.job.name": self.name,
            "mapreduce.job.reduces": str(self.reducer_count),
            "fs.permissions.umask-mode": "027",
            **self.jobconf,
        }


def make_step_job(
    algorithm: Algorithm[Any],
    plan: Plan[Any],
    step_names: Sequence[str],
    step: str,
    work_directory: str,
    reducer_count: int | None,
) -> StreamingJob:
    """Return `step` without its name and inputs. `work_directory` has the plan and the outputs."""
    reducer_count = reducer_count or plan.count_partitions(algorithm.records_per_reducer)
    side_inputs = {PLAN_FILE: f"{work_directory}/{PLAN_FILE}"}
    if index := step_names.index(step):
        side_inputs[PREVIOUS_OUTPUT_DIRECTORY] = f"{work_directory}/{step_names[index - 1]}"
    return StreamingJob(
        module="mr_jobs.adapter",
        arguments=[
            *("--algorithm", algorithm.name, algorithm.of),
            *("--phase", str(index + 1), "--reducers", str(reducer_count)),
        ],
        output=f"{work_directory}/{step}",
        reducer_count=reducer_count,
        side_inputs=side_inputs,
        jobconf=JOBCONF,
    )
