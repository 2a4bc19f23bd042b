"""Forks and stops the embedded Airflow's processes, also when the command is killed.

As a program, this is the reaper of `incommon up`: it reads process ids until its standard input
closes, which also happens if `up` is killed, and then stops those process trees.
"""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from typing import cast

import psutil

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# Long enough for a task to kill its YARN application.
GRACE_SECONDS = 10
FORK_CONTEXT = multiprocessing.get_context("fork")


class StopHandler:
    """Raises KeyboardInterrupt once, on a stop signal or when the pipe `parent_pipe` closes.

    It also records the request, because DuckDB converts the interrupt to an error that Airflow
    retries. Only the command holds the pipe's write end, so the pipe closes however the command
    exits. The process is killed if it still runs `grace_seconds` after that.
    """

    def __init__(self, parent_pipe: int, grace_seconds: float) -> None:
        self.is_requested = False
        for signal_number in STOP_SIGNALS:
            signal.signal(signal_number, self.interrupt)
        threading.Thread(target=_watch_pipe, args=[parent_pipe, grace_seconds], daemon=True).start()

    def interrupt(self, *_: object) -> None:
        """Ignore repeats, which would abort cleanup: the terminal and the command both signal."""
        if not self.is_requested:
            self.is_requested = True
            raise KeyboardInterrupt

    def raise_if_requested(self) -> None:
        if self.is_requested:
            raise KeyboardInterrupt


def _watch_pipe(parent_pipe: int, grace_seconds: float) -> None:
    os.read(parent_pipe, 1)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
    time.sleep(grace_seconds)
    signal.raise_signal(signal.SIGKILL)


def run_in_forks[T](
    target: Callable[[T], int], keys: Iterable[T], max_processes: int, stop_handler: StopHandler
) -> Generator[tuple[T, int]]:
    """Call `target` in a child process for each key, and yield the key and the exit code.

    A child that a signal killed has the exit code 128 + signal. Closing the generator interrupts
    the children that still run, and waits for them.
    """
    pending, running = deque(keys), dict[T, BaseProcess]()
    try:
        while pending or running:
            stop_handler.raise_if_requested()
            while pending and len(running) < max_processes:
                key = pending.popleft()
                child = FORK_CONTEXT.Process(target=lambda key: sys.exit(target(key)), args=[key])
                child.start()
                running[key] = child
            wait([process.sentinel for process in running.values()], timeout=1)
            for key, process in list(running.items()):
                if (exit_code := process.exitcode) is not None:
                    del running[key]
                    yield key, exit_code if exit_code >= 0 else 128 - exit_code
    finally:
        for process in running.values():
            os.kill(cast(int, process.pid), signal.SIGINT)
        for process in running.values():
            process.join()


class ProcessTree:
    """A process and its descendants."""

    def __init__(self, pid: int) -> None:
        self.processes = {psutil.Process(pid)}

    def refresh(self) -> None:
        """Record the current descendants, which cannot be found once their parent has exited."""
        self.processes = set(filter(is_running, self.processes))
        for process in list(self.processes):
            with suppress(psutil.NoSuchProcess):
                if process.parent() not in self.processes:
                    self.processes.update(process.children(recursive=True))

    def stop(self) -> None:
        for send_signal in (psutil.Process.terminate, psutil.Process.kill):
            self.refresh()
            for process in self.processes:
                with suppress(psutil.NoSuchProcess):
                    send_signal(process)
            deadline = time.monotonic() + GRACE_SECONDS
            while any(map(is_running, self.processes)) and time.monotonic() < deadline:
                time.sleep(0.05)


def is_running(process: psutil.Process) -> bool:
    try:
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False


if __name__ == "__main__":
    trees = [ProcessTree(pid) for pid in map(int, sys.stdin) if psutil.pid_exists(pid)]
    for tree in reversed(trees):
        tree.stop()
