"""A segmented sort: sorting each list of a `ListArray`.

numpy sorts short rows of equal width several times faster than one long array or one list at a
time. The lists are therefore packed into rows, with a tag in each value's high bits that keeps the
lists of a row apart.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from incommon.jit.arrays import Int32Array, Int64Array, ListArray, nonzero_indices
from incommon.jit.bits import count_trailing_zeros, u64
from incommon.jit.kernel import kernel
from incommon.sets.lists import get_list

TAG_BITS = 7
# A list uses the narrowest width that fits. A wide row has only long lists, so the tags suffice.
ROW_WIDTHS = (1 << TAG_BITS, 2048)


def sort_lists(lists: ListArray, size: int, new_lengths: Int64Array) -> None:
    """Sort and deduplicate each list in place, for values below `size`.

    The remaining values are contiguous from `lists.offsets[0]`, with the `new_lengths`.
    """
    dtype = np.dtype(np.uint32 if size.bit_length() + TAG_BITS <= 32 else np.uint64)
    lengths, min_length, shift = lists.lengths, 2, 8 * dtype.itemsize - TAG_BITS
    for width in ROW_WIDTHS:
        indices = nonzero_indices((min_length <= lengths) & (lengths <= width))
        rows = np.empty(2 * lengths[indices].sum() + width, dtype)
        offsets = np.empty(len(indices), np.int64)
        rows[: _pack_rows(lists, indices, width, shift, offsets, rows)].reshape(-1, width).sort()
        _unpack_rows(rows, offsets, shift, indices, lists)
        min_length = width + 1
    for index in nonzero_indices(lengths >= min_length).tolist():
        lists.get_list(index).sort()
    _remove_duplicates(lists, new_lengths)


@kernel
def _pack_rows(
    lists: ListArray,
    indices: Int32Array,
    width: int,
    shift: int,
    offsets: Int64Array,
    out: NDArray[Any],
) -> int:
    """Pad each row with the maximum word, and return the number of words written."""
    offset, row_end, tag_shift = 0, 0, count_trailing_zeros(u64(width)) - TAG_BITS
    for out_index, index in enumerate(indices):
        values = get_list(lists, index)
        if offset + len(values) > row_end:
            offset, row_end = row_end, row_end + width
            row = out[offset:row_end]
            for position in range(width):
                row[position] = ~u64(0)
        tag, destination = u64((offset & width - 1) >> tag_shift) << u64(shift), out[offset:]
        for position in range(len(values)):
            destination[position] = tag | u64(values[position])
        offsets[out_index], offset = offset, offset + len(values)
    return row_end


@kernel
def _unpack_rows(
    rows: NDArray[Any], offsets: Int64Array, shift: int, indices: Int32Array, out: ListArray
) -> None:
    value_mask = (u64(1) << u64(shift)) - u64(1)
    for offset_index, index in enumerate(indices):
        words, destination = rows[offsets[offset_index] :], get_list(out, index)
        for position in range(len(destination)):
            destination[position] = words[position] & value_mask


@kernel
def _remove_duplicates(lists: ListArray, lengths: Int64Array) -> None:
    end = u64(lists.offsets[0])
    for index in range(len(lengths)):
        start, previous = end, -1
        for value in get_list(lists, index):
            lists.values[end] = value
            end += u64(value != previous)
            previous = value
        lengths[index] = end - start
