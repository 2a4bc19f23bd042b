"""Compiling the slowest kernels in a worker process, while this process compiles the others.

Numba holds the GIL, so a thread would not help. The worker is `python -m incommon.jit`, and writes
to the shared cache. If it fails, this process compiles those kernels too.
"""

import atexit
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from subprocess import DEVNULL, PIPE, Popen
from typing import Any

from incommon.jit.parallel import get_thread_count

marked_kernels: list[str] = []
_pending: dict[str, Popen[bytes]] = {}  # in the order in which the worker compiles them


def compile_in_background[F: Callable[..., Any]](kernel: F) -> F:
    """Mark a kernel that is slow to compile, and whose annotations give its exact types."""
    marked_kernels.append(_get_name(kernel))
    return kernel


def start_worker(current_kernel: Callable[..., Any]) -> None:
    """Start compiling the marked kernels other than `current_kernel`, if there is a spare core."""
    names = [name for name in marked_kernels if name != _get_name(current_kernel)]
    if names and get_thread_count() > 1:
        command = [sys.executable, "-P", "-m", __package__, *names]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        with suppress(OSError):
            worker = Popen(command, stdin=DEVNULL, stdout=PIPE, stderr=DEVNULL, env=environment)
            atexit.register(worker.kill)
            _pending.update(dict.fromkeys(names, worker))


def wait_for_worker(kernel: Callable[..., Any]) -> None:
    """If `kernel` was assigned to the worker, wait until it is compiled or the worker has ended."""
    while _get_name(kernel) in _pending:
        if output := _pending.pop(next(iter(_pending))).stdout:
            output.readline()


def _get_name(kernel: Callable[..., Any]) -> str:
    return f"{kernel.__module__}:{kernel.__name__}"
