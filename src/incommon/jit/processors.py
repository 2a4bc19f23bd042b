"""Compilation targets: the host processor, and the generic levels of each architecture."""

from functools import cache
from typing import NamedTuple

import llvmlite.binding as llvm


class Processor(NamedTuple):
    """An LLVM target triple, CPU name and feature string."""

    triple: str
    model: str
    features: str = ""

    @property
    def machine(self) -> str:
        return self.triple.partition("-")[0]

    def create_target_machine(self) -> llvm.TargetMachine:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        target = llvm.Target.from_triple(self.triple)
        return target.create_target_machine(self.model, self.features, opt=3, jit=True)


X86, ARM = "x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"
V2 = {"cx16", "popcnt", "sahf", "sse3", "sse4.1", "sse4.2", "ssse3"}
V3 = V2 | {"avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave"}
V4 = V3 | {"avx512bw", "avx512cd", "avx512dq", "avx512f", "avx512vl"}
# The required features of each level, fastest first.
LEVELS = {
    Processor(X86, "x86-64-v4"): V4,
    Processor(X86, "x86-64-v3"): V3,
    Processor(X86, "x86-64-v2"): V2,
    Processor(ARM, "generic"): set(),
}


@cache
def get_host_processor() -> Processor:
    features = llvm.get_host_cpu_features().flatten()
    return Processor(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


def list_compatible_processors(processor: Processor) -> list[Processor]:
    """Return the targets whose code `processor` can run, fastest first."""
    enabled = {flag[1:] for flag in processor.features.split(",") if flag.startswith("+")}
    levels = (level for level, required in LEVELS.items() if required <= enabled)
    return [processor, *(level for level in levels if level.machine == processor.machine)]


def list_export_processors(machine: str) -> list[Processor]:
    """Return the targets for nodes of type `machine`. They often have the host's CPU model."""
    return [target for target in (get_host_processor(), *LEVELS) if target.machine == machine]
