"""The worker of `background`. It compiles each MODULE:KERNEL argument, and then prints it."""

import pkgutil
import sys
from collections.abc import Callable, Hashable
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import numpy as np

from incommon.jit.kernel import ArrayType, make_specialization
from incommon.jit.object_files import Specialization, get_object_code
from incommon.jit.parallel import limit_threads


def specialize_by_annotations(kernel: Callable[..., Any]) -> Specialization:
    function = kernel.__wrapped__  # type: ignore[attr-defined]
    return make_specialization(function, (tuple, *_convert_hints(function)))


def _convert_hints(owner: Any) -> list[Hashable]:
    hints = get_type_hints(owner, include_extras=True)
    return [_convert_hint(hint) for name, hint in hints.items() if name != "return"]


def _convert_hint(hint: Any, ndim: int = 1) -> Hashable:
    if hint in (bool, int, float):
        return hint  # type: ignore[no-any-return]
    if hasattr(hint, "_fields"):
        return (hint, *_convert_hints(hint))
    if get_origin(hint) is tuple:
        return (tuple, *map(_convert_hint, get_args(hint)))
    if get_origin(hint) is Annotated:
        return _convert_hint(*get_args(hint))
    while get_args(hint):  # The scalar type is the innermost argument of an NDArray.
        hint = get_args(hint)[-1]
    return ArrayType(np.dtype(hint).str, ndim, is_contiguous=True, is_writeable=True)


if __name__ == "__main__":
    limit_threads(1)  # so that it starts no worker itself
    for kernel_name in sys.argv[1:]:
        get_object_code(specialize_by_annotations(pkgutil.resolve_name(kernel_name)))
        print(kernel_name, flush=True)
