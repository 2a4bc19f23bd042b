"""Calling compiled kernels, and caching and exporting their object files."""

import ctypes
import os
import pkgutil
import shutil
import subprocess
import sys
from collections import namedtuple
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import llvmlite.binding as llvm
import numpy as np
import pytest

import incommon
from incommon.jit import background, cache_key, object_files, processors
from incommon.jit.__main__ import specialize_by_annotations
from incommon.jit.bits import load_word, store_word, u64
from incommon.jit.kernel import inline_kernel, kernel
from tests.support.fixtures.terminal import capture_terminal

ELF_MACHINES = {"x86_64": 62, "aarch64": 183}


class Sample(NamedTuple):
    values: np.ndarray
    is_negated: bool
    scale: float


@inline_kernel
def apply_sign(value, is_negated):
    return -value if is_negated else value


@kernel
def sum_rows(sample, offsets, out) -> tuple[int, int]:
    total = 0.0
    for row in range(sample.values.shape[0]):
        for column in range(sample.values.shape[1]):
            out[row] += apply_sign(sample.values[row, column] * sample.scale, sample.is_negated)
        total += out[row]
    return int(total) + offsets[0], offsets[1]


@kernel
def require_positive(number) -> int:
    if number <= 0:
        raise ValueError
    return number


@pytest.mark.parametrize("dtype", [np.uint8, np.int64])
@pytest.mark.parametrize("view", [np.s_[:], np.s_[::-2, 1:], np.s_[:0]])
@pytest.mark.parametrize("is_negated", [False, True])
def test_arguments_reach_the_kernel_unchanged(dtype, view, is_negated):
    values = np.arange(12, dtype=dtype).reshape(4, 3)[view]
    out, expected = np.zeros(len(values)), values.sum(axis=1) * (-0.5 if is_negated else 0.5)
    results = sum_rows(Sample(values, is_negated, 0.5), (np.int32(7), -(2**62)), out)
    assert results == (int(expected.sum()) + 7, -(2**62))
    assert out.tolist() == expected.tolist()


@kernel
def copy_clamped(values, index, out) -> int:
    out[index] = min(max(values[index], -2), 300)
    return out[index]


@pytest.mark.parametrize("index", [0, 1, 2, -1, -3])
def test_indexing_and_clamping_follow_numpy(index):
    values, out, expected = np.array([-7, 5, 999], np.int32), *np.zeros((2, 3), np.uint8)
    expected[index] = values.clip(-2, 300).astype(np.uint8)[index]
    assert copy_clamped(values, index, out) == expected[index]
    assert out.tolist() == expected.tolist()


def test_an_exception_in_a_kernel_is_raised():
    assert require_positive(3) == 3
    with pytest.raises(RuntimeError, match="require_positive"):
        require_positive(0)


@pytest.fixture
def directories(tmp_path, monkeypatch):
    cache_directory, exported_directory = tmp_path / "cache", tmp_path / "exported"
    cache_directory.mkdir()
    monkeypatch.setattr(object_files, "get_cache_directory", lambda: cache_directory)
    monkeypatch.setattr(object_files, "EXPORTED_DIRECTORY", exported_directory)
    monkeypatch.setattr(object_files, "_loaded", [])
    return cache_directory, exported_directory


@pytest.mark.usefixtures("directories")
def test_only_a_terminal_shows_progress_and_numba_still_works(capsys):
    import numba

    @kernel
    def add_one(number) -> int:
        return max(number, 0) + 1

    with capture_terminal() as (_, received):
        assert add_one(1) == 2
    assert b": add_one\r" in received.getvalue()
    assert add_one(1.5) == 2
    assert "add_one" not in capsys.readouterr().err
    assert numba.njit(lambda count: max(np.arange(count).sum(), 0))(4) == 6


class ConstantKernel:
    """A specialization that returns `number`, and counts its compilations."""

    def __init__(self, number):
        self.source, self.compile_count = f"define i64 @kernel() {{ ret i64 {number} }}", 0
        self.specialization = object_files.Specialization(
            "constant", self.source.encode(), self.compile_bitcode
        )

    def compile_bitcode(self, symbol):
        self.compile_count += 1
        return llvm.parse_assembly(self.source.replace("kernel", symbol)).as_bitcode()

    def get_file_name(self, extension):
        return self.specialization.get_file_name(processors.get_host_processor(), extension)

    def run(self):
        """Link into an empty engine, like that of a new process."""
        engine = object_files._get_engine.__wrapped__()
        with mock.patch.object(object_files, "_get_engine", lambda: engine):
            address = object_files.link_kernel(self.specialization)
            return ctypes.CFUNCTYPE(ctypes.c_int64)(address)()


def test_corrupt_cached_or_exported_code_is_recompiled(directories):
    cache_directory, exported_directory = directories
    seven, eight = ConstantKernel(7), ConstantKernel(8)
    assert (seven.run(), eight.run(), seven.run(), seven.compile_count) == (7, 8, 7, 1)
    exported_directory.mkdir()
    paths = [directory / seven.get_file_name("o") for directory in directories]
    content = paths[0].read_bytes()
    offsets = range(0, len(content), 29)
    flipped = [content[:n] + bytes([content[n] ^ 4]) + content[n + 1 :] for n in offsets]
    misnamed = (cache_directory / eight.get_file_name("o")).read_bytes()
    for corrupt in [*flipped, *(content[:n] for n in offsets), content + b"\0", misnamed]:
        seven.compile_count = 0
        for path in (*paths, cache_directory / seven.get_file_name("bc")):
            path.write_bytes(corrupt)
        assert (seven.run(), seven.run(), seven.compile_count) == (7, 7, 1)


@pytest.mark.parametrize(
    ("triple", "features", "expected_model"),
    [
        (processors.X86, processors.V4 | {"gfni"}, "x86-64-v4"),
        (processors.X86, processors.V4 - {"avx512vl"}, "x86-64-v3"),
        (processors.X86, processors.V4 - {"bmi2"}, "x86-64-v2"),
        (processors.ARM, {"neon"}, "generic"),
    ],
)
def test_a_node_uses_the_fastest_compatible_exported_code(
    triple, features, expected_model, directories, monkeypatch
):
    flags = ",".join(f"{'+' if name in features else '-'}{name}" for name in processors.V4)
    node, seven = processors.Processor(triple, "another model", flags), ConstantKernel(7)
    seven.run()
    object_files.export_object_files(directories[1], node.machine)
    shutil.rmtree(directories[0])
    monkeypatch.setattr(processors, "get_host_processor", lambda: node)
    code = object_files.get_object_code(seven.specialization)
    assert seven.compile_count == 1
    assert code[18] == ELF_MACHINES[node.machine]
    assert processors.list_compatible_processors(node)[1].model == expected_model


def run_python(*arguments, cwd=None, **environment):
    command, options = [sys.executable, *arguments], {"capture_output": True, "text": True}
    process = subprocess.run(command, cwd=cwd, env=os.environ | environment, **options)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


KERNEL_PACKAGE = {
    "__init__.py": "IN_PACKAGE = 1\nTABLE = (1, 2.0)\n",
    "constants.py": "ATTRIBUTE = 1\nUNUSED = 1\n",
    "inline.py": """
from incommon.example import IN_PACKAGE
from incommon.jit.kernel import inline_kernel
@inline_kernel
def add_constant(number): return number + IN_PACKAGE
""",
    "first.py": """
from incommon.example import TABLE, constants, inline
from incommon.jit.kernel import kernel
@kernel
def compute(number) -> int: return inline.add_constant(number) + constants.ATTRIBUTE + TABLE[0]
""",
    "second.py": """
from incommon.jit.kernel import kernel
@kernel
def compute(number) -> int: return number
""",
}
PRINT_CACHE_KEYS = """
import sys
from incommon.example import first, second
from incommon.jit.cache_key import compute_cache_key
print(*(compute_cache_key(module.compute.__wrapped__, ()).hex() for module in (first, second)))
assert "numba" not in sys.modules
"""


def test_the_cache_key_changes_only_with_the_inputs_of_compilation(tmp_path):
    source, package = Path(cache_key.__file__).parents[1], tmp_path / "incommon"
    shutil.copytree(source / "jit", package / "jit")
    shutil.copy(source / "local_files.py", package)
    (package / "__init__.py").touch()
    (package / "example").mkdir()
    for name, text in KERNEL_PACKAGE.items():
        (package / "example" / name).write_text(text)
    seen_keys = []

    def find_changes(path=None, appended_text="# edited\n", **environment):
        if path:
            (tmp_path / path).parent.mkdir(exist_ok=True)
            with (tmp_path / path).open("a") as file:
                file.write(appended_text)
        keys = run_python("-c", PRINT_CACHE_KEYS, cwd=tmp_path, **environment).split()
        changes = [key not in seen_keys for key in keys]
        seen_keys.extend(keys)
        return changes

    find_changes()
    assert find_changes("incommon/example/constants.py", "UNUSED = 2\n", NUMBA_NUM_THREADS="1") == [
        False,
        False,
    ]
    for name, text in [
        ("constants", "ATTRIBUTE = 2\n"),
        ("__init__", "IN_PACKAGE = 2\n"),
        ("__init__", "TABLE = (1.0, 2.0)\n"),
        ("inline", "# edited\n"),
        ("first", "# edited\n"),
    ]:
        assert find_changes(f"incommon/example/{name}.py", text) == [True, False]
    assert find_changes(NUMBA_BOUNDSCHECK="0") == [True, True]
    assert find_changes("incommon/jit/instructions.py") == [True, True]
    assert find_changes(".numba_config.yaml", "opt: 0") == [True, True]
    (tmp_path / "numba").mkdir()
    (tmp_path / "numba/__init__.py").touch()
    assert find_changes("numba/_version.py") == [True, True]


def test_the_worker_derives_the_types_that_the_marked_kernels_are_called_with():
    incommon.similar({"ann": ["a", "b", "c", "d"], "bob": ["a", "b", "c"]})
    linked_keys = {specialization.cache_key for specialization in object_files._loaded}
    assert background.marked_kernels
    for name in background.marked_kernels:
        assert specialize_by_annotations(pkgutil.resolve_name(name)).cache_key in linked_keys, name


MARKED_KERNELS = """
from incommon.jit.background import compile_in_background
from incommon.jit.kernel import kernel
@kernel
def unmarked(number: int) -> int: return number + 1
@compile_in_background
@kernel
def exact(number: int) -> int: return number + 2
@compile_in_background
@kernel
def unannotated(number) -> int: return number + 3
"""
CALL_MARKED_KERNELS = """
import marked
from incommon.jit import compiler
compile_kernel = compiler.compile_kernel
compiler.compile_kernel = lambda f, *rest: print(f.__name__) or compile_kernel(f, *rest)
print(marked.unmarked(0), marked.unannotated(0), marked.exact(0))
"""


@pytest.mark.skipif(os.process_cpu_count() == 1, reason="the worker needs a second core")
def test_the_caller_compiles_only_what_the_worker_does_not(tmp_path):
    (tmp_path / "marked.py").write_text(MARKED_KERNELS)
    output = run_python("-c", CALL_MARKED_KERNELS, cwd=tmp_path, XDG_CACHE_HOME=str(tmp_path))
    assert output.splitlines() == ["unmarked", "unannotated", "1 3 2"]


def test_the_cache_key_depends_on_the_order_of_fields():
    pairs = [namedtuple("Pair", fields) for fields in ("a b", "b a")]
    keys = {cache_key.compute_cache_key(sum_rows.__wrapped__, (pair, int, int)) for pair in pairs}
    assert len(keys) == 2


@inline_kernel
def get_element(data, index):
    return data[u64(index)]


@kernel
def access_memory(data, operation, index) -> int:
    if operation == 0:
        return get_element(data, index)
    if operation == 1:
        return load_word(data, index)
    store_word(data, index, u64(0))
    return 0


@pytest.mark.skipif("NUMBA_BOUNDSCHECK" not in os.environ, reason="the next test runs it")
@pytest.mark.hypothesis
@pytest.mark.parametrize(("operation", "last_index"), [(0, 15), (1, 8), (2, 8)])
def test_the_bounds_checks_can_fail(operation, last_index):
    data = np.zeros(64, np.uint8)[16:32]
    assert access_memory(data, operation, 0) == access_memory(data, operation, last_index) == 0
    for invalid_index in (-17 if operation == 0 else -1, last_index + 1):
        with pytest.raises(RuntimeError, match="access_memory"):
            access_memory(data, operation, invalid_index)


def test_the_property_tests_stay_within_bounds():
    options = ("-v", "-m", "hypothesis and not long and not cluster", "--hypothesis-profile=brief")
    output = run_python("-m", "pytest", *options, Path(__file__).parents[1], NUMBA_BOUNDSCHECK="1")
    assert "test_the_bounds_checks_can_fail[2-8] PASSED" in output
