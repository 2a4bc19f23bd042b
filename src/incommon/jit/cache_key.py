"""A digest of all inputs to a kernel's compilation, computed without importing numba.

It hashes source text, not bytecode, because cluster nodes may run another Python version.
"""

import hashlib
import importlib.util
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import llvmlite
import numpy as np

COMPILER_FILES = ("bits.py", "compiler.py", "instructions.py")
NUMBA_CONFIG = Path(".numba_config.yaml")  # numba reads it from the working directory
# These do not affect the generated code, and are often set for other programs.
IGNORED_VARIABLES = {"NUMBA_CACHE_DIR", "NUMBA_NUM_THREADS", "NUMBA_THREADING_LAYER"}

_sources: dict[Callable[..., Any], bytes] = {}


def register_source(function: Callable[..., Any]) -> None:
    """Hash the file of `function` at import time, because an upgrade may replace it later."""
    _sources[function] = _hash_file(function.__globals__["__file__"])


def compute_cache_key(function: Callable[..., Any], argument_types: Any) -> bytes:
    """Return a digest that changes whenever the code of `function` for `argument_types` may."""
    inputs = _describe_value((function, argument_types), (), set()), _describe_toolchain()
    return hashlib.sha256(repr(inputs).encode()).digest()


def _describe_value(value: Any, names: tuple[str, ...], visited: set[Any]) -> Any:
    """Describe a value that numba embeds in the code of a function that mentions `names`."""
    if isinstance(value, tuple):
        return [_describe_value(element, names, visited) for element in (type(value), *value)]
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, value.tobytes()
    if isinstance(value, int | float | str | bytes | np.generic):
        return value
    if isinstance(value, ModuleType) and value.__name__.startswith("incommon"):
        attributes = {name: vars(value)[name] for name in names if name in vars(value)}
        return {name: _describe_value(item, (), visited) for name, item in attributes.items()}
    if callable(value) and value in _sources and value not in visited:
        visited.add(value)
        namespace, names = value.__globals__, tuple(sorted(value.__code__.co_names))
        used = tuple(namespace[name] for name in names if name in namespace)
        return value.__name__, _sources[value], _describe_value(used, names, visited)
    # Compiled code accesses the fields of a named tuple by position.
    return getattr(value, "__name__", None), getattr(value, "_fields", None)


@cache
def _hash_file(path: str | Path) -> bytes:
    return hashlib.sha256(Path(path).read_bytes()).digest()


@cache
def _describe_toolchain() -> tuple[object, ...]:
    numba = importlib.util.find_spec("numba")
    assert numba and numba.origin
    names = sorted(os.environ.keys() - IGNORED_VARIABLES)
    return (
        _COMPILER_DIGESTS,
        _hash_file(Path(numba.origin).with_name("_version.py")),
        llvmlite.__version__,
        [(name, os.environ[name]) for name in names if name.startswith("NUMBA_")],
        NUMBA_CONFIG.read_bytes() if os.access(NUMBA_CONFIG, os.R_OK) else None,
    )


_COMPILER_DIGESTS = [_hash_file(Path(__file__).with_name(name)) for name in COMPILER_FILES]
