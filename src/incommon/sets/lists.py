"""Operations on `ListArray` and on int32 codes."""

import numpy as np
from numpy.typing import NDArray

from incommon.jit.arrays import (
    BoolMask,
    Int32Array,
    Int64Array,
    ListArray,
    compute_offsets,
    nonzero_indices,
)
from incommon.jit.bits import PREFETCH_DISTANCE, prefetch, u32, u64
from incommon.jit.kernel import inline_kernel, kernel


@inline_kernel
def get_list(lists: ListArray, index: int) -> Int32Array:
    return lists.values[lists.offsets[index] : lists.offsets[index + 1]]


def take_lists(lists: ListArray, indices: Int32Array) -> ListArray:
    offsets = compute_offsets(lists.offsets[indices + 1] - lists.offsets[indices])
    result = ListArray(offsets, np.empty(offsets[-1], np.int32))
    _copy_lists(lists, indices, result)
    return result


def filter_values(lists: ListArray, mask: BoolMask) -> ListArray:
    """Return all lists with only the values that `mask` selects from `lists.values`."""
    # The kernel writes one value past the last selected one.
    offsets, values = np.zeros_like(lists.offsets), np.empty(np.count_nonzero(mask) + 1, np.int32)
    _filter_values(lists, mask, ListArray(offsets, values))
    return ListArray(offsets, values[:-1])


def recode_values(values: Int32Array, codes: Int32Array) -> Int32Array:
    """Return `codes[values]`, without numpy's 64-bit copy of `values`."""
    result = np.empty(len(values), np.int32)
    recode_into(values, codes, result)
    return result


def count_values(values: Int32Array, size: int) -> Int64Array:
    """Return `np.bincount(values, minlength=size)`, without its 64-bit copy of `values`."""
    counts = np.zeros(size, np.int64)
    _add_counts(values, counts)
    return counts


def compact_codes(values: Int32Array, size: int) -> tuple[Int32Array, Int32Array]:
    """Return `np.unique(values, return_inverse=True)` in linear time, for values below `size`."""
    is_used, new_codes = np.zeros(size, np.bool_), np.empty(size, np.int32)
    _mark_values(values, is_used)
    used_codes = nonzero_indices(is_used)
    new_codes[used_codes] = np.arange(len(used_codes), dtype=np.int32)
    return used_codes, recode_values(values, new_codes)


def transpose_lists(lists: ListArray, size: int) -> ListArray:
    """Return, for each value below `size`, the ascending indices of the lists that contain it."""
    offsets = compute_offsets(count_values(lists.values, size))
    list_indices = np.empty(len(lists.values), np.int32)
    _scatter_indices(lists, offsets[:-1].copy(), list_indices)
    return ListArray(offsets, list_indices)


def group_indices(values: Int32Array, size: int) -> ListArray:
    """Return, for each value below `size`, the ascending indices at which `values` has it."""
    return transpose_lists(ListArray(np.arange(len(values) + 1), values), size)


def sum_weights(lists: ListArray, weights: NDArray[np.integer]) -> Int64Array:
    """Return each list's sum of `weights[value]`, modulo 2^64."""
    totals = np.empty(lists.size, np.int64)
    _sum_weights(lists, weights.astype(np.int64, copy=False), totals)
    return totals


def reserve_offsets(lists: ListArray, targets: Int32Array, cursors: Int64Array) -> Int64Array:
    """Return `cursors[targets[i]]` for each list `i`, advancing that cursor by its length."""
    offsets = np.empty(lists.size, np.int64)
    _advance_cursors(lists, targets, cursors, offsets)
    return offsets


@kernel
def _advance_cursors(
    lists: ListArray, targets: Int32Array, cursors: Int64Array, out: Int64Array
) -> None:
    for index, target in enumerate(targets):
        prefetch(cursors, targets[min(index + 2 * PREFETCH_DISTANCE, len(targets) - 1)])
        out[index] = cursors[target]
        cursors[target] += lists.offsets[index + 1] - lists.offsets[index]


@kernel
def scatter_lists(
    lists: ListArray, codes: Int32Array, offsets: Int64Array, out: Int32Array
) -> None:
    """Copy list `i` to `out` at `offsets[i]`, replacing each value by `codes[value]`."""
    for index in range(len(offsets)):
        prefetch(out, offsets[min(index + PREFETCH_DISTANCE, len(offsets) - 1)])
        values, destination = get_list(lists, index), out[offsets[index] :]
        for position in range(len(values)):
            destination[position] = codes[u32(values[position])]


@kernel
def _copy_lists(lists: ListArray, indices: Int32Array, out: ListArray) -> None:
    for out_index, index in enumerate(indices):
        values, destination = get_list(lists, index), get_list(out, out_index)
        for position in range(len(values)):
            destination[position] = values[position]


@kernel
def _filter_values(lists: ListArray, mask: BoolMask, out: ListArray) -> None:
    count = u64(0)
    for index in range(len(lists.offsets) - 1):
        for position in range(lists.offsets[index], lists.offsets[index + 1]):
            out.values[count] = lists.values[u64(position)]
            count += u64(mask[u64(position)])
        out.offsets[index + 1] = count


@kernel
def recode_into(values: Int32Array, codes: Int32Array, out: Int32Array) -> None:
    for index in range(len(values)):
        out[index] = codes[u32(values[index])]


@kernel
def _add_counts(values: Int32Array, counts: Int64Array) -> None:
    for value in values:
        counts[u32(value)] += 1


@kernel
def _mark_values(values: Int32Array, out: BoolMask) -> None:
    for value in values:
        out[u32(value)] = True


@kernel
def _scatter_indices(lists: ListArray, cursors: Int64Array, out: Int32Array) -> None:
    for index in range(len(lists.offsets) - 1):
        for value in get_list(lists, index):
            out[u64(cursors[u32(value)])] = index
            cursors[u32(value)] += 1


@kernel
def _sum_weights(lists: ListArray, weights: Int64Array, out: Int64Array) -> None:
    for index in range(len(out)):
        total = 0
        for value in get_list(lists, index):
            total += weights[u32(value)]
        out[index] = total
