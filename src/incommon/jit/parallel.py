"""A thread pool for kernels, which release the GIL."""

import operator
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from typing import cast

# Each thread holds buffers, and memory bandwidth limits the speedup beyond this count.
MAX_THREADS = 16


def limit_threads(count: int) -> None:
    global MAX_THREADS
    MAX_THREADS = count


def get_thread_count() -> int:
    return min(len(os.sched_getaffinity(0)), MAX_THREADS)


def parallel_map[T, R](
    function: Callable[[T], R], tasks: Iterable[T], label: str = ""
) -> Iterator[R]:
    """Yield `function(task)` in order. Each thread works at most one task ahead, to bound memory.

    With a `label`, a terminal shows a progress bar after half a second.
    """
    results = _map_on_threads(function, tasks)
    if not label or not sys.stderr.isatty():
        return results
    from tqdm import tqdm

    total = len(tasks) if isinstance(tasks, Sized) else None
    return iter(tqdm(results, label, total, leave=False, delay=0.5, unit=" blocks"))


def make_thread_local[R](factory: Callable[[], R]) -> Callable[[], R]:
    """Return a getter that calls `factory` once in each thread."""
    local = threading.local()

    def get_value() -> R:
        if not hasattr(local, "value"):
            local.value = factory()
        return cast(R, local.value)

    return get_value


def _map_on_threads[T, R](function: Callable[[T], R], tasks: Iterable[T]) -> Iterator[R]:
    thread_count = get_thread_count()
    # A generator, so that each task copies the context of the submitting thread.
    calls = (partial(copy_context().run, function, task) for task in tasks)
    with ThreadPoolExecutor(thread_count) as pool:
        yield from pool.map(operator.call, calls, buffersize=thread_count)
