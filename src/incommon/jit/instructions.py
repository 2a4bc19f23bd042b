"""The LLVM IR of the intrinsics that `bits` declares. Importing this registers them with numba."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from incommon.jit import bits

WORD = ir.IntType(64)
LLVM_VECTOR = ir.VectorType(WORD, bits.VECTOR_WORDS)


class VectorType(types.Type):  # type: ignore[misc]
    """LLVM splits a vector to fit the SIMD registers of the target processor."""


VECTOR = VectorType("vector")
register_model(VectorType)(
    lambda manager, type_: models.PrimitiveModel(manager, type_, LLVM_VECTOR)
)


def _define_intrinsic(function: Any, typer: Callable[..., Any]) -> Callable[[Any], None]:
    """Register the signature of `function`. Return the decorator for its code generator."""
    type_callable(function)(lambda _: typer)
    return lower_builtin(function, types.VarArg(types.Any))  # type: ignore[no-any-return]


def _get_pointer(
    context: Any, builder: Any, signature: Any, arguments: Any, pointee: Any, element_count: int
) -> Any:
    """`arguments` are an array and an offset. NUMBA_BOUNDSCHECK=1 checks `element_count` there."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    if context.enable_boundscheck and element_count:
        for index in (arguments[1], builder.add(arguments[1], WORD(element_count - 1))):
            cgutils.do_boundscheck(context, builder, index, array.nitems)
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), pointee.as_pointer())


def _define_access(load: Any, store: Any, numba_type: Any, llvm_type: Any, count: int) -> None:
    @_define_intrinsic(load, lambda array, offset: numba_type(array, types.int64))
    def emit_load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _get_pointer(context, builder, signature, arguments, llvm_type, count)
        return builder.load(address, align=1)

    @_define_intrinsic(store, lambda array, offset, _: types.void(array, types.int64, numba_type))
    def emit_store(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _get_pointer(context, builder, signature, arguments, llvm_type, count)
        builder.store(arguments[2], address, align=1)
        return context.get_dummy_value()


def _define_vector_operator(operation: Any) -> None:
    type_callable(operation)(lambda _: lambda a, b: VECTOR if a == b == VECTOR else None)
    lower_builtin(operation, VectorType, VectorType)(
        lambda _, builder, signature, arguments: getattr(builder, operation.__name__)(*arguments)
    )


_define_access(bits.load_word, bits.store_word, types.uint64, WORD, 8)
_define_access(bits.load_vector, bits.store_vector, VECTOR, LLVM_VECTOR, bits.VECTOR_WORDS)
for _operation in (operator.and_, operator.or_, operator.xor):
    _define_vector_operator(_operation)


@_define_intrinsic(bits.broadcast_word, lambda word: VECTOR(types.int64))
def _emit_broadcast(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    vector = LLVM_VECTOR(None)
    for lane in range(LLVM_VECTOR.count):
        vector = builder.insert_element(vector, arguments[0], WORD(lane))
    return vector


@_define_intrinsic(bits.find_nonzero_words, lambda vector: types.uint64(VECTOR))
def _emit_nonzero_mask(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    mask = builder.icmp_unsigned("!=", arguments[0], LLVM_VECTOR(None))
    return builder.zext(builder.bitcast(mask, ir.IntType(LLVM_VECTOR.count)), WORD)


@_define_intrinsic(bits.popcount, lambda word: types.int64(types.uint64))
def _emit_popcount(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.ctpop(arguments[0])


@_define_intrinsic(bits.count_trailing_zeros, lambda word: types.int64(types.uint64))
def _emit_trailing_zeros(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.cttz(arguments[0], ir.IntType(1)(0))


@_define_intrinsic(bits.prefetch, lambda array, offset: types.void(array, types.int64))
def _emit_prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    address, int32 = _get_pointer(context, builder, signature, arguments, WORD, 0), ir.IntType(32)
    function_type = ir.FunctionType(ir.VoidType(), [address.type, int32, int32, int32])
    function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
    builder.call(function, [address, int32(0), int32(3), int32(1)])  # read, high locality, data
    return context.get_dummy_value()
