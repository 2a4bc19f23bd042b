"""Caching, linking and exporting the object files of compiled kernels.

Corrupt code could crash or give wrong rows, so each file starts with a SHA-256 checksum.
"""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import llvmlite.binding as llvm

from incommon import local_files
from incommon.jit import processors
from incommon.jit.processors import Processor

EXPORTED_DIRECTORY = Path(__file__).with_name("compiled")  # exists only in the nodes' archive
CHECKSUM_BYTES = hashlib.sha256().digest_size


class Specialization(NamedTuple):
    """A kernel with fixed argument types. `compile(symbol)` returns its LLVM bitcode."""

    name: str
    cache_key: bytes
    compile: Callable[[str], bytes]

    @property
    def symbol(self) -> str:
        return f"kernel_{hashlib.sha256(self.name.encode() + self.cache_key).hexdigest()}"

    def get_file_name(self, processor: Processor, extension: str = "o") -> str:
        digest = hashlib.sha256(self.cache_key + repr(processor).encode()).hexdigest()
        return f"{self.name}-{digest[:24]}.{extension}"


_loaded: list[Specialization] = []


def link_kernel(specialization: Specialization) -> int:
    """Link `specialization` into this process, and return its address."""
    engine = _get_engine()
    engine.add_object_file(llvm.ObjectFileRef.from_data(get_object_code(specialization)))
    engine.finalize_object()
    _loaded.append(specialization)
    return int(engine.get_function_address(specialization.symbol))


def get_object_code(specialization: Specialization) -> bytes:
    """Return the fastest exported code that the host can run, or else code built for the host."""
    host = processors.get_host_processor()
    for processor in processors.list_compatible_processors(host):
        if code := _read_verified(EXPORTED_DIRECTORY / specialization.get_file_name(processor)):
            return code
    return _build_object_code(specialization, host)


def export_object_files(directory: Path, machine: str) -> None:
    """Write each kernel that this process has linked, for all processors of type `machine`."""
    directory.mkdir()
    for specialization in _loaded:
        for processor in processors.list_export_processors(machine):
            code = _build_object_code(specialization, processor)
            _write_with_checksum(directory / specialization.get_file_name(processor), code)


@cache
def get_cache_directory() -> Path:
    directory = local_files.get_cache_directory() / "kernels"
    directory.mkdir(exist_ok=True)
    return directory


@cache
def _get_engine() -> llvm.ExecutionEngine:
    """All kernels share it: creating an engine takes ten times as long as linking a kernel."""
    target_machine = processors.get_host_processor().create_target_machine()
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine)


def _build_object_code(specialization: Specialization, processor: Processor) -> bytes:
    def emit_object() -> bytes:
        # The bitcode is cached too: it is the slow part, and is valid for every processor.
        name = specialization.get_file_name(processors.get_host_processor(), "bc")
        bitcode = _get_or_build(name, lambda: specialization.compile(specialization.symbol))
        module, target_machine = llvm.parse_bitcode(bitcode), processor.create_target_machine()
        module.triple, module.data_layout = processor.triple, str(target_machine.target_data)
        return bytes(target_machine.emit_object(module))

    return _get_or_build(specialization.get_file_name(processor), emit_object)


def _get_or_build(file_name: str, build: Callable[[], bytes]) -> bytes:
    path = get_cache_directory() / file_name
    if not (content := _read_verified(path)):
        content = build()
        with suppress(OSError):  # a full disk only makes the next run compile again
            _write_with_checksum(path, content)
    return content


def _read_verified(path: Path) -> bytes | None:
    try:
        data = path.read_bytes()
    except OSError:
        return None
    checksum, content = data[:CHECKSUM_BYTES], data[CHECKSUM_BYTES:]
    return content if checksum == _compute_checksum(path, content) else None


def _write_with_checksum(path: Path, content: bytes) -> None:
    with local_files.open_atomic_writer(path, fsync=False) as stream:
        stream.write(_compute_checksum(path, content) + content)


def _compute_checksum(path: Path, content: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + content).digest()
