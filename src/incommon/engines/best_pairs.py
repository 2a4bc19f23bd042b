"""Selecting the best distinct pairs of ids from a batch of rows."""

from typing import Any, NamedTuple

from incommon.jit.arrays import Int32Array, Int64Array, StringArray
from incommon.jit.bits import count_trailing_zeros, i64, load_prefix, u32, u64
from incommon.jit.kernel import inline_kernel, kernel


class IdPairs(NamedTuple):
    """Row i has `scores[i]`, and in each of two columns the id `ids[column][codes[column][i]]`."""

    ids: tuple[StringArray, StringArray]
    codes: tuple[Int32Array, Int32Array]
    scores: Int64Array


@kernel
def select_best_pairs(pairs: IdPairs, out: Int64Array) -> int:
    """Fill `out` with the best rows, by descending score, lesser id and greater id.

    An entry is `2 * row + column of the lesser id`. Returns the number of entries. A pair that
    occurs in both directions counts once, which insertion sort detects and a heap would not.
    """
    count = 0
    for row in range(len(pairs.scores)):
        if count == len(out) and pairs.scores[row] < pairs.scores[out[count - 1] >> 1]:
            continue
        entry = 2 * row + (_compare_ids(pairs, 2 * row, 2 * row + 1) > 0)
        index, order = count, -1
        while index > 0 and order < 0:
            order = _compare_entries(pairs, entry, out[index - 1])
            index -= order < 0
        if order != 0 and index < len(out):
            count = min(count + 1, len(out))
            for later in range(count - 1, index, -1):
                out[later] = out[later - 1]
            out[index] = entry
    return count


@inline_kernel
def _compare_entries(pairs: IdPairs, entry: int, other: int) -> int:
    """Return a negative number if `entry` is better than `other`."""
    order: int = pairs.scores[other >> 1] - pairs.scores[entry >> 1]
    if order == 0:
        order = _compare_ids(pairs, entry, other)
    if order == 0:
        order = _compare_ids(pairs, entry ^ 1, other ^ 1)
    return order


@inline_kernel
def _compare_ids(pairs: IdPairs, left_cell: int, right_cell: int) -> Any:
    """Compare the ids in two cells, each `2 * row + column`, as `memcmp` does."""
    left, right = pairs.ids[left_cell & 1], pairs.ids[right_cell & 1]
    left_code = u32(pairs.codes[left_cell & 1][u64(left_cell >> 1)])
    right_code = u32(pairs.codes[right_cell & 1][u64(right_cell >> 1)])
    left_start, left_end = left.starts[left_code], left.ends[left_code]
    right_start, right_end = right.starts[right_code], right.ends[right_code]
    while left_start < left_end and right_start < right_end:
        left_word = load_prefix(left.data, left_start, left_end)
        right_word = load_prefix(right.data, right_start, right_end)
        if left_word != right_word:
            shift = u64(count_trailing_zeros(left_word ^ right_word)) & u64(56)
            return i64(left_word >> shift & u64(255)) - i64(right_word >> shift & u64(255))
        left_start, right_start = left_start + 8, right_start + 8
    return (left_end - left_start) - (right_end - right_start)
