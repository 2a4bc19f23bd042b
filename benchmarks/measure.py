"""Timing a whole process, with limits on its time and memory."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from benchmarks.inputs import WORK_DIRECTORY

INCOMMON = Path(sys.executable).with_name("incommon")
OUTPUT = WORK_DIRECTORY / "rows.tsv"
TIMEOUT_SECONDS = 300
MEMORY_LIMIT_MB = 16_000
MAX_REPEATED_SECONDS = 3.5  # A faster command runs three times, and the median is reported.


class Measurement(NamedTuple):
    """`outcome` is done, failed, or stopped at a limit. `message` is the last line on stderr."""

    seconds: float
    megabytes: float
    outcome: str
    message: str

    @property
    def time_text(self) -> str:
        text = f"{self.seconds:.3g}"
        return f"over {text} s" if self.outcome == "stopped" else f"{text} s"

    @property
    def memory_text(self) -> str:
        return f"{self.megabytes:,.0f} MB"

    def format_comparison(self, ours: Measurement) -> dict[str, str]:
        """Return a tool's cells in a comparison table."""
        return {
            "time": self.time_text if self.outcome != "failed" else f"failed: {self.message}",
            "ratio": f"{'over ' * (self.outcome == 'stopped')}{self.seconds / ours.seconds:.1f}×",
            "memory": self.memory_text,
        }


def measure_median(
    *command: object, timeout: float = TIMEOUT_SECONDS, **options: Any
) -> Measurement:
    runs = [measure_once(*command, timeout=timeout, **options)]
    if runs[0].seconds < MAX_REPEATED_SECONDS and runs[0].outcome != "stopped":
        runs += [measure_once(*command, timeout=timeout, **options) for _ in range(2)]
    return sorted(runs)[len(runs) // 2]


def measure_once(*command: object, timeout: float = TIMEOUT_SECONDS, **options: Any) -> Measurement:
    OUTPUT.unlink(missing_ok=True)  # Freeing the previous output is not timed.
    with tempfile.TemporaryFile() as errors:
        options |= {"stdout": subprocess.DEVNULL, "stderr": errors, "start_new_session": True}
        started = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), **options)
        monitor = _ResourceMonitor(process.pid, timeout)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        monitor.done.set()
        process.returncode = status
        errors.seek(0)
        message = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
    outcome = "stopped" if monitor.stopped else "failed" if status else "done"
    return Measurement(seconds, max(usage.ru_maxrss / 1024, monitor.megabytes), outcome, message)


def require_success(result: Measurement) -> Measurement:
    if result.outcome != "done":
        raise SystemExit(f"a timed command {result.outcome}: {result.message}")
    return result


class _ResourceMonitor:
    """Sums the memory of a process and its children, such as Spark's JVM, and enforces limits."""

    def __init__(self, pid: int, timeout: float) -> None:
        self.megabytes, self.stopped, self.done = 0.0, False, threading.Event()
        threading.Thread(target=self._poll_usage, args=(pid, time.monotonic() + timeout)).start()

    def _poll_usage(self, pid: int, deadline: float) -> None:
        while not self.done.wait(0.5):
            with suppress(psutil.Error, ProcessLookupError):
                processes = [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
                used = sum(process.memory_info().rss for process in processes) / 2**20
                self.megabytes = max(self.megabytes, used)
                if used > MEMORY_LIMIT_MB or time.monotonic() > deadline:
                    self.stopped = True
                    os.killpg(pid, signal.SIGKILL)
