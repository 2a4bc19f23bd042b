"""The array types that kernels take, and functions that allocate and slice them."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

BoolMask = NDArray[np.bool_]
UInt8Array = NDArray[np.uint8]
Int32Array = NDArray[np.int32]
UInt32Array = NDArray[np.uint32]
Int64Array = NDArray[np.int64]
UInt64Array = NDArray[np.uint64]
Float64Array = NDArray[np.float64]
UInt64Matrix = Annotated[UInt64Array, 2]  # the metadata is the number of dimensions

ArrayBlock = Sequence[NDArray[Any]]  # the value of a shuffle record
SortedGroups = Iterator[tuple[int, Iterator[ArrayBlock]]]  # a partition's blocks by secondary key
ShuffleKey = int | tuple[int, int]  # a partition id, optionally with a secondary key

PADDING_BYTES = 16  # ends every byte buffer, because kernels read and write whole words
MILLION = 1_000_000  # scores are integer millionths


class StringArray(NamedTuple):
    """UTF-8 strings without NUL. String `i` is `data[starts[i]:ends[i]]`."""

    data: UInt8Array
    starts: Int64Array
    ends: Int64Array

    @property
    def size(self) -> int:
        return len(self.starts)

    @property
    def lengths(self) -> Int64Array:
        return self.ends - self.starts

    def get_string(self, index: int) -> str:
        return self.data[self.starts[index] : self.ends[index]].tobytes().decode()


class ListArray(NamedTuple):
    """Lists of integers in CSR layout. List `i` is `values[offsets[i]:offsets[i + 1]]`."""

    offsets: Int64Array
    values: Int32Array

    @property
    def size(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> Int64Array:
        return np.diff(self.offsets)

    def get_list(self, index: int) -> Int32Array:
        return self.values[self.offsets[index] : self.offsets[index + 1]]


def compute_offsets(lengths: NDArray[np.integer] | BoolMask) -> Int64Array:
    """Return 0 followed by the cumulative sums of `lengths`."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def nonzero_indices(mask: BoolMask) -> Int32Array:
    return np.flatnonzero(mask).astype(np.int32)


def allocate_buffer(size: int) -> UInt8Array:
    """Allocate `size` uninitialized bytes plus padding. Untouched pages use no memory."""
    return np.empty(size + PADDING_BYTES, np.uint8)


def copy_with_padding(*chunks: bytes | memoryview) -> UInt8Array:
    return np.frombuffer(bytearray().join((*chunks, bytes(PADDING_BYTES))), np.uint8)


def split_ranges(
    offsets: Int64Array, max_total: int, max_count: int = 2**62
) -> list[tuple[int, int]]:
    """Group the lists that `offsets` delimits into consecutive `(first, end)` ranges.

    A range has at most `max_count` lists and `max_total` values, unless it is one longer list.
    """
    ranges, first = [], 0
    while first < len(offsets) - 1:
        max_end = int(np.searchsorted(offsets, offsets[first] + max_total, side="right")) - 1
        end = min(max(max_end, first + 1), first + max_count)
        ranges.append((first, end))
        first = end
    return ranges
