"""A posting assigns a set to a bucket. It is one uint64, so sorting postings groups the buckets.

    MinHash        key (32 bits)                  | 0 (4)          | set index (28)
    prefix filter  key (24 bits) | size class (8) | class span (4) | set index (28)

A prefix bucket is therefore ordered by set size. This gives the length filter: a set can match only
the later sets whose size class exceeds its own by less than its class span.

Postings are processed in bands, each of which is an independent key space. Two sets are compared
only if they have the same key in some band.
"""

from functools import cache
from typing import Any

import numpy as np

from incommon.jit.arrays import Int32Array, UInt8Array, UInt64Array
from incommon.jit.bits import i64, u64
from incommon.jit.kernel import inline_kernel

SPAN_SHIFT, MINHASH_SHIFT, PREFIX_SHIFT = 28, 32, 40
SET_MASK = 2**SPAN_SHIFT - 1
UNLIMITED_SPAN = 15
CLASS_COUNT = 256


@cache
def make_size_classes() -> UInt8Array:
    """Return the class of each set size: one per size below 32, then 16 per doubling.

    The last element also applies to all larger sizes.
    """
    doublings = (16 * (n + 1) + np.arange(16).repeat(1 << n) for n in range(1, 10))
    return np.concatenate([np.arange(32), *doublings]).astype(np.uint8)


def get_set_indices(postings: UInt64Array) -> Int32Array:
    return postings.astype(np.int32) & np.int32(SET_MASK)


def replace_set_indices(postings: UInt64Array, set_indices: Int32Array) -> UInt64Array:
    return np.asarray(postings & ~np.uint64(SET_MASK) | set_indices.astype(np.uint64))


def count_collisions(postings: UInt64Array, is_prefix: bool, labels: Int32Array) -> int:
    """Count the pairs of sets that share a bucket, pass the length filter and have equal labels."""
    words = labels[get_set_indices(postings)].astype(np.int64) << 64 - SPAN_SHIFT
    words |= (postings >> SPAN_SHIFT).view(np.int64)
    words.sort()
    keys, spans = words >> 4, words & UNLIMITED_SPAN
    end_keys = keys + 1
    if is_prefix:
        end_keys = np.where(spans == UNLIMITED_SPAN, keys | CLASS_COUNT - 1, keys + spans)
    return int((np.searchsorted(keys, end_keys) - np.arange(1, len(keys) + 1)).clip(0).sum())


@inline_kernel
def get_set_index(posting: Any) -> Any:
    return posting & u64(SET_MASK)


@inline_kernel
def get_size_class(posting: Any) -> Any:
    return i64(posting >> u64(MINHASH_SHIFT)) & CLASS_COUNT - 1


@inline_kernel
def get_class_span(posting: Any) -> Any:
    return i64(posting >> u64(SPAN_SHIFT)) & UNLIMITED_SPAN
