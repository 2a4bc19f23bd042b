"""The `kernel` decorator. Numba compiles a kernel once, and later runs link the cached object file.

Importing numba and loading its own cache would take longer than a job on 100,000 owners.
Kernels neither allocate nor count references: the caller passes the output arrays. Their code
therefore needs no runtime, and threads that share an array do not contend for its reference count.
"""

import ctypes
import logging
import sys
import threading
from collections.abc import Callable, Hashable
from functools import partial, wraps
from itertools import count
from typing import Any, NamedTuple, cast, get_args

import numpy as np

from incommon.jit import background, cache_key
from incommon.jit.object_files import Specialization, link_kernel

log = logging.getLogger(__name__)

INLINE_FUNCTIONS: set[Callable[..., Any]] = set()
_link_lock, _compile_counter = threading.Lock(), count(1)


class ArrayType(NamedTuple):
    dtype: str
    ndim: int
    is_contiguous: bool
    is_writeable: bool


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile `function` on its first call with given argument types. It runs without the GIL.

    It takes arrays, numbers and tuples of them, and returns None, an int or a tuple of ints.
    In its body, `min` and `max` take exactly two arguments.
    """
    result_count = _count_results(function)
    entry_points: dict[Hashable, Callable[..., int]] = {}
    cache_key.register_source(function)

    @wraps(function)
    def call_kernel(*arguments: Any) -> Any:
        # Numba's calling convention: pointers to the result and to an error come first, and the
        # return value is 0 on success.
        results, error = (ctypes.c_int64 * (result_count or 1))(), ctypes.c_void_p()
        words = [ctypes.addressof(results), ctypes.addressof(error)]
        types = _flatten_argument(arguments, words)
        if types not in entry_points:
            with _link_lock:
                entry_points[types] = entry_points.get(types) or _link_function(
                    function, types, words
                )
        if entry_points[types](*words):
            raise RuntimeError(f"the kernel {function.__name__} raised an exception")
        return results[0] if result_count == 1 else tuple(results) if result_count else None

    return cast(F, call_kernel)


def inline_kernel[F: Callable[..., Any]](function: F) -> F:
    """Mark a function that only kernels call, with positional arguments. LLVM inlines it.

    It may return a slice of an argument, and may take another such function as an argument.
    """
    INLINE_FUNCTIONS.add(function)
    cache_key.register_source(function)
    return function


def _count_results(function: Callable[..., Any]) -> int:
    return_type = function.__annotations__["return"]
    return 1 if return_type is int else len(get_args(return_type))


def _flatten_argument(value: Any, words: list[Any]) -> Hashable:
    """Append the machine words that pass `value` to compiled code, and return its type."""
    if isinstance(value, np.ndarray):
        words += (0, 0, value.size, value.itemsize, value.ctypes.data, *value.shape, *value.strides)
        return ArrayType(value.dtype.str, value.ndim, value.flags.contiguous, value.flags.writeable)
    if isinstance(value, tuple):
        return (type(value), *[_flatten_argument(element, words) for element in value])
    words.append(value)
    return float if isinstance(value, float) else bool if isinstance(value, bool) else int


def make_specialization(function: Callable[..., Any], types: Hashable) -> Specialization:
    name = f"{function.__module__}.{function.__name__}"
    key = cache_key.compute_cache_key(function, types)
    return Specialization(name, key, partial(_compile_bitcode, function, types))


def _link_function(
    function: Callable[..., Any], types: Hashable, words: list[Any]
) -> Callable[..., int]:
    background.wait_for_worker(function)
    c_types = (ctypes.c_double if isinstance(word, float) else ctypes.c_int64 for word in words)
    address = link_kernel(make_specialization(function, types))
    return ctypes.CFUNCTYPE(ctypes.c_int32, *c_types)(address)


def _compile_bitcode(function: Callable[..., Any], types: Hashable, symbol: str) -> bytes:
    """Compile to bitcode. A terminal shows a status line meanwhile."""
    if (number := next(_compile_counter)) == 1:
        log.warning("Compiling kernels for this machine. This happens once.")
        background.start_worker(function)
    status = f"Compiling kernel {number}: {function.__name__.lstrip('_')}"
    show_status = partial(print, end="\r", file=sys.stderr, flush=True)
    if is_terminal := sys.stderr.isatty():
        show_status(status)
    try:
        from incommon.jit.compiler import compile_kernel

        return compile_kernel(function, types, _count_results(function), symbol)
    finally:
        if is_terminal:
            show_status(" " * len(status))
