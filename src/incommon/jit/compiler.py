"""Compiles a kernel to optimized LLVM bitcode. Only this module and `instructions` import numba.

`numba.njit` would optimize every inline function, generate machine code for it, and compile it
again for each constant argument. This pipeline runs only the passes that kernels need, and
optimizes once. It has private contexts, so other uses of numba in the process are unaffected.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from numba import from_dtype, types
from numba.core import codegen, compiler, registry, typed_passes, typing, untyped_passes
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import PassManager, register_pass

from incommon.jit import instructions  # noqa: F401
from incommon.jit.kernel import INLINE_FUNCTIONS, ArrayType
from incommon.jit.processors import get_host_processor

SCALAR_TYPES = {bool: types.boolean, int: types.int64, float: types.float64}


def compile_kernel(
    function: Callable[..., Any], argument_types: Any, result_count: int, symbol: str
) -> bytes:
    """Return bitcode that exports only `symbol`, which returns `result_count` integers."""
    tuple_type = types.UniTuple(types.int64, result_count)
    return_type = {0: types.void, 1: types.int64}.get(result_count, tuple_type)
    with global_compiler_lock:
        result = _compile_function(function, tuple(_to_numba_type(argument_types)), return_type)
        module = llvm.parse_bitcode(result.library.emit_bitcode())
    module.get_function(result.fndesc.mangled_name).name = symbol
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != symbol:
            value.linkage = llvm.Linkage.internal  # or it could resolve to another kernel's copy
    options = llvm.create_pipeline_tuning_options(speed_level=3)
    options.loop_vectorization, options.slp_vectorization = True, False
    builder = llvm.create_pass_builder(get_host_processor().create_target_machine(), options)
    builder.getModulePassManager().run(module, builder)
    for callee in module.functions:
        if callee.is_declaration and not callee.name.startswith("llvm."):
            raise TypeError(f"the kernel {function.__name__} calls the external {callee.name}")
    return bytes(module.as_bitcode())


def _compile_function(function: Any, argument_types: Any, return_type: Any = None) -> Any:
    """Compile to unoptimized IR. Only an inline function has no `return_type`."""
    flags = compiler.Flags()
    flags.error_model, flags.nrt, flags.forceinline = "numpy", False, return_type is None
    flags.no_compile = flags.no_cfunc_wrapper = flags.no_cpython_wrapper = True
    return compiler.compile_extra(
        _TYPING, _TARGET, function, argument_types, return_type, flags, {}, pipeline_class=_Pipeline
    )


@cache
def _get_function_type(function: Callable[..., Any]) -> Any:
    """Return the numba type of an inline function. Typing a call compiles the function."""

    @cache
    def compile_signature(argument_types: Any) -> Any:
        result = _compile_function(function, argument_types)
        _TARGET.insert_user_function(function, result.fndesc, [result.library])
        return result.signature

    members = {"key": staticmethod(function), "generic": lambda _, a, __: compile_signature(a)}
    return types.Function(type(function.__name__, (typing.templates.AbstractTemplate,), members))


def _to_numba_type(value_type: Any) -> Any:
    if isinstance(value_type, ArrayType):
        dtype, ndim, is_contiguous, is_writeable = value_type
        layout = "C" if is_contiguous else "A"
        return types.Array(from_dtype(np.dtype(dtype)), ndim, layout, readonly=not is_writeable)
    if isinstance(value_type, tuple):
        return types.BaseTuple.from_types(list(map(_to_numba_type, value_type[1:])), value_type[0])
    return SCALAR_TYPES[value_type]


# These replace the built-ins, whose numba versions go through the slow default pipeline.
def _select_min(first: Any, second: Any) -> Any:
    return second if second < first else first


def _select_max(first: Any, second: Any) -> Any:
    return second if second > first else first


class _TypingContext(typing.Context):  # type: ignore[misc]
    def resolve_value_type(self, value: Any) -> Any:
        if value is min or value is max:
            return _get_function_type(_select_min if value is min else _select_max)
        is_inline = callable(value) and value in INLINE_FUNCTIONS
        return _get_function_type(value) if is_inline else super().resolve_value_type(value)

    def resolve_function_type(self, function: Any, arguments: Any, keywords: Any) -> Any:
        return self._resolve_call(function, tuple(arguments), tuple(dict(keywords).items()))

    @cache  # noqa: B019 (there is one instance)
    def _resolve_call(self, function: Any, arguments: Any, keywords: Any) -> Any:
        """Memoized, because numba tries every overload of an operator at each occurrence."""
        return super().resolve_function_type(function, arguments, dict(keywords))


@register_pass(mutates_CFG=False, analysis_only=False)
class _TypeInference(typed_passes.NopythonTypeInference):  # type: ignore[misc]
    """Allows returning a slice, which is safe because the Python caller owns every array."""

    _name = "kernel_type_inference"

    def run_pass(self, state: Any) -> bool:
        state.typemap, state.return_type, state.calltypes, _ = typed_passes.type_inference_stage(
            _TYPING, state.targetctx, state.func_ir, state.args, state.return_type
        )
        return True


class _Pipeline(compiler.CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        manager = PassManager("kernel")
        for compiler_pass in (
            untyped_passes.TranslateByteCode,
            untyped_passes.FixupArgs,
            untyped_passes.IRProcessing,
            untyped_passes.GenericRewrites,
            untyped_passes.ReconstructSSA,
            _TypeInference,
            typed_passes.PreLowerStripPhis,
            typed_passes.InlineOverloads,
            typed_passes.NativeLowering,
            typed_passes.NoPythonBackend,
        ):
            manager.add_pass(compiler_pass)
        manager.finalize()
        return [manager]


class _Codegen(codegen.AOTCPUCodegen):  # type: ignore[misc]
    class _library_class(codegen.AOTCodeLibrary):  # type: ignore[misc]
        _optimize_functions = _optimize_final_module = lambda *_: None


_TYPING = _TypingContext()
_TARGET = registry.cpu_target.target_context.subtarget(
    typing_context=_TYPING, _internal_codegen=_Codegen("kernels"), cached_internal_func={}
)
