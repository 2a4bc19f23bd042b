"""Compiles the textbook jobs and runs them on the local cluster."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from cluster.local import LocalCluster

# The same containers and reducers as incommon's jobs get, with most of the memory given to
# sorting. The fast polling is the cluster's own, so both sides have it. These tasks run long
# enough to gain from the optimising compiler, so they keep it.
TASK_JVM = "-Xmx1600m -XX:+UseSerialGC"
TUNING = {
    "mapreduce.job.reduces": "2",
    "mapreduce.map.memory.mb": "2048",
    "mapreduce.reduce.memory.mb": "2048",
    "mapreduce.map.java.opts": TASK_JVM,
    "mapreduce.reduce.java.opts": TASK_JVM,
    "mapreduce.task.io.sort.mb": "800",
    "mapreduce.task.io.sort.factor": "100",
    "mapreduce.map.sort.spill.percent": "0.99",
    "mapreduce.reduce.shuffle.input.buffer.percent": "0.6",
    "mapreduce.reduce.input.buffer.percent": "0.6",
}


@dataclass(frozen=True)
class TextbookResult:
    """`counters` holds each step's task counters, by the names of Hadoop's TaskCounter."""

    seconds: float
    counters: dict[str, dict[str, int]]

    @property
    def shuffle_bytes(self) -> int:
        return sum(step["REDUCE_SHUFFLE_BYTES"] for step in self.counters.values())

    @property
    def peak_task_bytes(self) -> int:
        peaks = ("MAP_PHYSICAL_MEMORY_BYTES_MAX", "REDUCE_PHYSICAL_MEMORY_BYTES_MAX")
        return max(step.get(peak, 0) for step in self.counters.values() for peak in peaks)


def compile_jar(cluster: LocalCluster) -> Path:
    """Build the jar in the cluster's directory. That requires a JDK."""
    classes, jar = cluster.home / "textbook", cluster.home / "textbook.jar"
    sources = map(str, Path(__file__).parent.glob("*.java"))
    classpath = cluster.run_command("hadoop", "classpath").strip()
    cluster.run_command("javac", "-proc:none", "-cp", classpath, "-d", str(classes), *sources)
    cluster.run_command("jar", "--create", "--file", str(jar), "-C", str(classes), ".")
    return jar


def run_textbook(
    cluster: LocalCluster,
    job: Literal["similar", "relations"],
    log_url: str,
    output_url: str,
    threshold: float = 0.7,
) -> TextbookResult:
    """Time the whole `hadoop jar` command, on a log in HDFS that has one line for each owner."""
    jar = compile_jar(cluster)
    properties = TUNING | {"textbook.threshold": str(threshold)}
    options = [f"-D{name}={value}" for name, value in properties.items()]
    started = time.monotonic()
    stdout = cluster.run_command(
        "hadoop", "jar", str(jar), "Textbook", *options, job, log_url, output_url
    )
    seconds = time.monotonic() - started
    counters: dict[str, dict[str, int]] = {}
    for line in stdout.splitlines():
        step, name, value = line.split("\t")
        counters.setdefault(step, {})[name] = int(value)
    return TextbookResult(seconds, counters)
