"""Dictionary encoding of ids, with a hash table that takes them in batches."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from incommon.jit.arrays import (
    PADDING_BYTES,
    Int32Array,
    Int64Array,
    StringArray,
    UInt8Array,
    UInt64Matrix,
    allocate_buffer,
)
from incommon.jit.bits import GOLDEN_RATIO, load_prefix, mix_bits, prefetch, u32, u64, write_id
from incommon.jit.kernel import inline_kernel, kernel
from incommon.sets.ids import rank_ids

HASHED_FLAG = u64(1 << 63)  # set in the key of an id of 16 bytes or more
BATCH_SIZE = 64  # ids that are looked up together, so that their cache misses overlap
# Most ids repeat and a small table stays in the CPU cache, so the table grows only on demand.
INITIAL_SLOTS = 1 << 19


class HashTable(NamedTuple):
    """Open addressing with a load factor of at most 0.5. A slot holds a code plus one, or 0.

    A code has the id `data[offsets[code]:offsets[code + 1]]` and the two-word key `keys[code]`.
    """

    slots: Int32Array
    keys: UInt64Matrix
    data: UInt8Array
    offsets: Int64Array


class IdDictionary:
    """Assigns consecutive codes to distinct ids, in order of first occurrence."""

    def __init__(self) -> None:
        self.size = 0
        slots, keys = np.zeros(0, np.int32), np.empty((0, 2), np.uint64)
        self._table = HashTable(slots, keys, allocate_buffer(0), np.zeros(1, np.int64))

    def encode_ids(self, ids: StringArray) -> Int32Array:
        """Add `ids`, and return the code of each."""
        slots, keys, data, offsets = self._table
        # Reserve for the case that all are new. Untouched pages use no memory.
        keys = _ensure_capacity(keys, self.size, ids.size)
        data = _ensure_capacity(data, int(offsets[self.size]), len(ids.data) + PADDING_BYTES)
        offsets = _ensure_capacity(offsets, self.size + 1, ids.size)
        self._table = HashTable(slots, keys, data, offsets)
        codes, start = np.empty(ids.size, np.int32), 0
        while start < ids.size:
            if 2 * (self.size + BATCH_SIZE) > len(self._table.slots):
                self._grow_table(ids.size - start)
            start, self.size = _insert_ids(ids, start, self._table, self.size, codes)
        return codes

    def get_ids(self) -> StringArray:
        """Return a copy of all ids, indexed by code."""
        offsets = self._table.offsets[: self.size + 1].copy()
        data = self._table.data[: offsets[-1] + PADDING_BYTES].copy()
        return StringArray(data, offsets[:-1], offsets[1:])

    def reset_and_encode(self, ids: StringArray) -> tuple[StringArray, Int32Array]:
        """Like `dictionary_encode`, but reuse the table: page faults cost more than lookups."""
        self.size = 0
        self._table.slots.fill(0)
        codes = self.encode_ids(ids)
        return self.get_ids(), codes

    def _grow_table(self, pending_count: int) -> None:
        max_slots = 1 << (2 * (self.size + pending_count + BATCH_SIZE)).bit_length()
        slots = np.zeros(min(max(4 * len(self._table.slots), INITIAL_SLOTS), max_slots), np.int32)
        self._table = self._table._replace(slots=slots)
        _rehash_keys(self._table, self.size)


def dictionary_encode(ids: StringArray) -> tuple[StringArray, Int32Array]:
    """Return the distinct ids in order of first occurrence, and each id's index among them."""
    return IdDictionary().reset_and_encode(ids)


def dictionary_encode_sorted(ids: StringArray) -> tuple[StringArray, Int32Array]:
    """Like `dictionary_encode`, but in byte order, so that codes compare as their ids do."""
    distinct_ids, codes = dictionary_encode(ids)
    sorted_ids, ranks = rank_ids(distinct_ids)
    return sorted_ids, ranks[codes]


def index_in(distinct_ids: StringArray, ids: StringArray) -> Int32Array:
    """Return the index of each of `ids` in `distinct_ids`, or -1 if it is absent."""
    dictionary = IdDictionary()
    dictionary.encode_ids(distinct_ids)
    codes = dictionary.encode_ids(ids)
    return np.where(codes < distinct_ids.size, codes, np.int32(-1))


def _ensure_capacity(array: NDArray[Any], used_count: int, extra_count: int) -> NDArray[Any]:
    if used_count + extra_count <= len(array):
        return array
    larger = np.empty((2 * used_count + extra_count, *array.shape[1:]), array.dtype)
    larger[:used_count] = array[:used_count]
    return larger


@inline_kernel
def _compute_key(data: UInt8Array, start: int, end: int) -> tuple[Any, Any]:
    """Return two words: the id itself if it has under 16 bytes, or else its prefix and a hash."""
    head = load_prefix(data, start, end)
    if end - start <= 8:
        return head, u64(0)
    tail = load_prefix(data, start + 8, end)
    for offset in range(start + 16, end, 8):
        tail = mix_bits(tail) + load_prefix(data, offset, end)
    return head, tail | HASHED_FLAG * u64(end - start >= 16)


@inline_kernel
def _hash_key(head: Any, tail: Any, slots: Int32Array) -> Any:
    key = head + tail * GOLDEN_RATIO
    return ((key ^ (key >> u64(29))) * GOLDEN_RATIO >> u64(32)) & u64(len(slots) - 1)


@inline_kernel
def _is_same_id(table: HashTable, code: int, ids: StringArray, index: int) -> bool:
    stored_start, start = table.offsets[code], ids.starts[index]
    length = ids.ends[index] - start
    if length != table.offsets[code + u64(1)] - stored_start:
        return False
    for offset in range(0, length, 8):
        stored_word = load_prefix(table.data, stored_start + offset, stored_start + length)
        if stored_word != load_prefix(ids.data, start + offset, start + length):
            return False
    return True


@kernel
def _insert_ids(
    ids: StringArray, start: int, table: HashTable, count: int, codes: Int32Array
) -> tuple[int, int]:
    """Encode `ids` from `start` until the table is half full. Return the new `start` and `count`.

    The rows of `table.keys` from `count` on are scratch space for the current batch.
    """
    slots, keys, data, offsets = table
    while start < len(codes) and 2 * (count + BATCH_SIZE) <= len(slots):
        batch, batch_keys = codes[start : start + BATCH_SIZE], keys[count:]
        for row in range(len(batch)):
            index = u64(start + row)
            head, tail = _compute_key(ids.data, ids.starts[index], ids.ends[index])
            batch_keys[row, 0], batch_keys[row, 1] = head, tail
            batch[row] = _hash_key(head, tail, slots)
            prefetch(slots, u32(batch[row]))
        for first_slot in batch:
            prefetch(keys, 2 * slots[u32(first_slot)] - 2)
        for row in range(len(batch)):
            head, tail, slot = batch_keys[row, 0], batch_keys[row, 1], u64(u32(batch[row]))
            while slots[slot]:
                code = u64(slots[slot] - 1)
                if (keys[code, 0] == head) & (keys[code, 1] == tail) and (
                    tail < HASHED_FLAG or _is_same_id(table, code, ids, start + row)
                ):
                    break
                slot = (slot + u64(1)) & u64(len(slots) - 1)
            if not slots[slot]:
                keys[count, 0], keys[count, 1] = head, tail
                offsets[count + 1] = write_id(data, offsets[count], ids, start + row)
                count += 1
                slots[slot] = count
            batch[row] = slots[slot] - 1
        start += len(batch)
    return start, count


@kernel
def _rehash_keys(table: HashTable, count: int) -> None:
    slots, keys = table.slots, table.keys
    for code in range(count):
        upcoming = min(code + BATCH_SIZE // 4, count - 1)
        prefetch(slots, _hash_key(keys[upcoming, 0], keys[upcoming, 1], slots))
        slot = _hash_key(keys[code, 0], keys[code, 1], slots)
        while slots[slot]:
            slot = (slot + u64(1)) & u64(len(slots) - 1)
        slots[slot] = code + 1
