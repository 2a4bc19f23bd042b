"""Copying, sorting and hashing the ids in a `StringArray`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from incommon.jit.arrays import (
    PADDING_BYTES,
    Int32Array,
    Int64Array,
    StringArray,
    UInt8Array,
    UInt32Array,
    UInt64Array,
    allocate_buffer,
    compute_offsets,
    copy_with_padding,
)
from incommon.jit.bits import load_prefix, u32, u64, write_id
from incommon.jit.kernel import inline_kernel, kernel

MAX_ID_BYTES = 4096  # the writers size their buffers by this


def from_lengths(data: UInt8Array, lengths: NDArray[np.integer]) -> StringArray:
    """Return the ids of the given `lengths` that are contiguous in the padded buffer `data`."""
    offsets = compute_offsets(lengths)
    return StringArray(data, offsets[:-1], offsets[1:])


def from_strings(strings: Sequence[str]) -> StringArray:
    encoded = [string.encode() for string in strings]
    lengths = np.array(list(map(len, encoded)), np.int64)
    return from_lengths(copy_with_padding(b"".join(encoded)), lengths)


def take_ids(ids: StringArray, indices: NDArray[np.integer]) -> StringArray:
    """Copy the ids at `indices` into a new, contiguous buffer."""
    selected = StringArray(ids.data, ids.starts[indices], ids.ends[indices])
    lengths = selected.lengths
    data = allocate_buffer(int(lengths.sum()))
    _copy_ids(selected, data)
    return from_lengths(data, lengths)


def concatenate_ids(arrays: Sequence[StringArray]) -> StringArray:
    """Each of `arrays` must be contiguous, like the result of `take_ids`."""
    data = [array.data[:-PADDING_BYTES] for array in arrays] + [allocate_buffer(0)]
    return from_lengths(np.concatenate(data), np.concatenate([array.lengths for array in arrays]))


def rank_ids(distinct_ids: StringArray) -> tuple[StringArray, Int32Array]:
    """Return the ids in byte order, and the rank of each of `distinct_ids` in that order."""
    order = argsort_ids(distinct_ids)
    ranks = np.empty(distinct_ids.size, np.int32)
    ranks[order] = np.arange(distinct_ids.size, dtype=np.int32)
    return take_ids(distinct_ids, order), ranks


def hash_ids(ids: StringArray) -> UInt32Array:
    """Return `mmh3.hash(id, signed=False)` for each id, without a Python call for each."""
    hashes = np.empty(ids.size, np.uint32)
    _compute_murmur3(ids, hashes)
    return hashes


def argsort_ids(distinct_ids: StringArray) -> Int64Array:
    """Argsort in byte order. Each pass sorts the runs of ids that still tie by their next bytes."""
    order = np.arange(distinct_ids.size)
    tied, run_ids, depth = order.copy(), np.zeros(distinct_ids.size, np.uint64), 0
    while len(tied) > 1:
        run_id_bytes = (int(run_ids[-1]).bit_length() + 7) // 8
        keys = np.empty(len(tied), np.uint64)
        _load_sort_keys(distinct_ids, order[tied], depth, keys)
        keys.byteswap(inplace=True)
        if run_id_bytes:
            keys = run_ids << u64(64 - 8 * run_id_bytes) | keys >> u64(8 * run_id_bytes)
        key_order = np.argsort(keys)
        order[tied], keys = order[tied[key_order]], keys[key_order]
        starts_run = np.concatenate(([True], keys[1:] != keys[:-1], [True]))
        is_tied = ~(starts_run[:-1] & starts_run[1:])
        tied, run_ids = tied[is_tied], np.cumsum(starts_run[:-1][is_tied], dtype=np.uint64)
        depth += 8 - run_id_bytes
    return order


@kernel
def _load_sort_keys(ids: StringArray, indices: Int64Array, depth: int, out: UInt64Array) -> None:
    for out_index, index in enumerate(indices):
        start, end = ids.starts[index] + depth, ids.ends[index]
        out[out_index] = load_prefix(ids.data, start, end) if start < end else u64(0)


@kernel
def _copy_ids(ids: StringArray, out: UInt8Array) -> None:
    offset = 0
    for index in range(len(ids.starts)):
        offset = write_id(out, offset, ids, index)


@inline_kernel
def _rotate_left(word: Any, bit_count: int) -> Any:
    return u32(u32(word) << u32(bit_count) | u32(word) >> u32(32 - bit_count))


@kernel
def _compute_murmur3(ids: StringArray, out: UInt32Array) -> None:
    """MurmurHash3_x86_32 with seed 0. All arithmetic is modulo 2^32."""
    for index in range(len(out)):
        start, end = ids.starts[index], ids.ends[index]
        state = u32(0)
        for offset in range(start, end, 4):
            block = u32(load_prefix(ids.data, offset, end))
            state = u32(state ^ u32(_rotate_left(block * u32(0xCC9E2D51), 15) * u32(0x1B873593)))
            if offset + 4 <= end:
                state = u32(_rotate_left(state, 13) * u32(5) + u32(0xE6546B64))
        state = u32(state ^ u32(end - start))
        state = u32((state ^ state >> u32(16)) * u32(0x85EBCA6B))
        state = u32((state ^ state >> u32(13)) * u32(0xC2B2AE35))
        out[index] = state ^ state >> u32(16)
