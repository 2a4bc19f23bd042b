"""A bounded binary heap that selects the K best entries, for use in kernels.

`heap` is any named tuple with the arrays `scores` and `tags`, of length K + 1. The entries are at
indices 1 to `size`, with the worst at 1. `is_better(heap, entry, other)` is an inline function.
"""

from collections.abc import Callable
from typing import Any

from incommon.jit.bits import u64
from incommon.jit.kernel import inline_kernel

Entry = tuple[Any, int]  # a score and a tag
Comparator = Callable[[Any, Entry, Entry], bool]


@inline_kernel
def has_higher_score(heap: Any, entry: Entry, other: Entry) -> bool:
    """The default comparator. Of equal scores, the lower tag is better."""
    return bool((entry[0] > other[0]) | (entry[0] == other[0]) & (entry[1] < other[1]))


@inline_kernel
def get_entry(heap: Any, index: int) -> Entry:
    return heap.scores[u64(index)], heap.tags[u64(index)]


@inline_kernel
def set_entry(heap: Any, index: int, entry: Entry) -> None:
    heap.scores[u64(index)], heap.tags[u64(index)] = entry


@inline_kernel
def push_entry(heap: Any, size: int, entry: Entry, is_better: Comparator) -> int:
    """Insert `entry`, which must beat the entry at index 0, and return the new size.

    The caller initializes index 0 to a lower bound. A full heap evicts its worst entry, and keeps
    a copy of the new worst at index 0.
    """
    capacity = len(heap.tags) - 1
    if size < capacity:
        index = size = size + 1
        while index > 1 and is_better(heap, get_entry(heap, index >> 1), entry):
            set_entry(heap, index, get_entry(heap, index >> 1))
            index >>= 1
        set_entry(heap, index, entry)
    else:
        _sift_down(heap, size, entry, is_better)
    if size == capacity:
        set_entry(heap, 0, get_entry(heap, 1))
    return size


@inline_kernel
def pop_worst(heap: Any, size: int, is_better: Comparator) -> Entry:
    worst = get_entry(heap, 1)
    _sift_down(heap, size - 1, get_entry(heap, size), is_better)
    return worst


@inline_kernel
def _sift_down(heap: Any, size: int, entry: Entry, is_better: Comparator) -> None:
    """Replace the root by `entry`, and restore the heap property."""
    index = 1
    while 2 * index <= size:
        child = 2 * index
        if child < size:
            child += is_better(heap, get_entry(heap, child), get_entry(heap, child + 1))
        if not is_better(heap, entry, get_entry(heap, child)):
            break
        set_entry(heap, index, get_entry(heap, child))
        index = child
    set_entry(heap, index, entry)
