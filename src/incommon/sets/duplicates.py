"""Detection of identical sets, so that a join processes each distinct set once."""

from typing import NamedTuple

import numpy as np

from incommon.jit.arrays import Int32Array, ListArray, UInt32Array, UInt64Array
from incommon.jit.bits import PREFETCH_DISTANCE, mix_bits, prefetch, u64
from incommon.jit.kernel import inline_kernel, kernel
from incommon.sets.lists import get_list, sum_weights


class DuplicateSets(NamedTuple):
    """Owners with identical sets form a linked list in index order. Each array is int32[owners].

    Attributes:
        representative: The first owner of the list, which replaces all of them in a join.
        rank: The owner's position in its list, from 0.
        successor: The next owner in the list, or -1.
        size: The length of the list for a representative, and otherwise 0.
    """

    representative: Int32Array
    rank: Int32Array
    successor: Int32Array
    size: Int32Array


def compute_fingerprints(item_codes: ListArray, item_hashes: UInt32Array) -> UInt64Array:
    """Return a 64-bit hash of each set that depends only on the hashes of its items."""
    weights = item_hashes.astype(np.uint64)
    _mix_words(weights)
    return sum_weights(item_codes, weights.view(np.int64)).view(np.uint64)


def find_duplicate_sets(item_codes: ListArray, keys: UInt64Array) -> DuplicateSets:
    """Link the owners that have both equal `keys` and equal sets."""
    duplicates = DuplicateSets(*np.empty((4, item_codes.size), np.int32))
    table = np.full(1 << (3 * item_codes.size).bit_length(), -1, np.int32)
    _link_duplicates(item_codes, keys, table, duplicates)
    return duplicates


@kernel
def _mix_words(words: UInt64Array) -> None:
    for index in range(len(words)):
        words[index] = mix_bits(words[index] + u64(1))


@kernel
def _link_duplicates(
    item_codes: ListArray, keys: UInt64Array, table: Int32Array, out: DuplicateSets
) -> None:
    """`table` is a hash table with open addressing. A slot holds the tail of one list, or -1."""
    mask = u64(len(table) - 1)
    for owner in range(len(keys)):
        prefetch(table, mix_bits(keys[min(owner + PREFETCH_DISTANCE, len(keys) - 1)]) & mask)
        slot = mix_bits(keys[owner]) & mask
        while table[slot] >= 0:
            if keys[table[slot]] == keys[owner] and _are_equal(item_codes, table[slot], owner):
                break
            slot = (slot + u64(1)) & mask
        tail, head = table[slot], owner
        out.successor[owner], out.size[owner] = -1, 0
        if tail >= 0:
            out.successor[tail] = owner
            head = out.representative[tail]
        out.representative[owner], out.rank[owner] = head, out.size[head]
        out.size[head] += 1
        table[slot] = owner


@inline_kernel
def _are_equal(item_codes: ListArray, first: int, second: int) -> bool:
    left, right = get_list(item_codes, first), get_list(item_codes, second)
    if len(left) != len(right):
        return False
    mismatch_count = 0
    for index in range(len(left)):
        mismatch_count += left[index] != right[index]
    return mismatch_count == 0
