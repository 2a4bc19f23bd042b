"""Runs first in each worker's Python, and simulates a processor that lacks some features."""

import os
import sys

import llvmlite.binding as llvm

MISSING_FEATURES = {"worker1": ("avx",), "worker2": ("avx512",)}.get(os.uname().nodename, ())
features = llvm.get_host_cpu_features()
features.update({name: False for name in features if name.startswith(MISSING_FEATURES)})


def get_cpu_name():
    print("Simulating an older processor", file=sys.stderr)
    return "generic"


llvm.get_host_cpu_features, llvm.get_host_cpu_name = lambda: features, get_cpu_name
