"""Operations on machine words for kernels: casts, CPU intrinsics, hashing and byte copies."""

from typing import TYPE_CHECKING, Any

import numpy as np

from incommon.jit.arrays import StringArray, UInt8Array, UInt64Array
from incommon.jit.kernel import inline_kernel

if TYPE_CHECKING:
    # In a kernel these are casts between machine integers, which mypy cannot model.
    def u32(value: Any) -> Any: ...
    def u64(value: Any) -> Any: ...
    def i64(value: Any) -> Any: ...
else:
    u32, u64, i64 = np.uint32, np.uint64, np.int64

GOLDEN_RATIO = u64(0x9E3779B97F4A7C15)  # 2^64 / phi: an odd multiplier with well-distributed bits
PREFETCH_DISTANCE = 16  # loop iterations
VECTOR_WORDS = 8  # a vector is one cache line, which fills one to four SIMD registers


# The functions without a body are intrinsics, which the module `instructions` implements.
def load_word(data: UInt8Array, offset: int) -> Any:
    """Return the eight bytes at the unaligned `offset` as a little-endian uint64."""


def store_word(data: UInt8Array, offset: int, word: Any) -> None:
    """Write the uint64 `word` at the unaligned `offset`."""


def popcount(word: Any) -> Any:
    """Return the number of set bits of a uint64."""


def count_trailing_zeros(word: Any) -> Any:
    """Return the index of the lowest set bit of a uint64."""


def prefetch(array: Any, offset: Any) -> None:
    """Start loading the element at the flat `offset` into the cache. It may be out of bounds."""


def load_vector(words: UInt64Array, offset: int) -> Any:
    """Return VECTOR_WORDS words from `offset` as one value that supports `&`, `|` and `^`."""


def store_vector(words: UInt64Array, offset: int, vector: Any) -> None:
    """Write `vector` at `offset`."""


def broadcast_word(word: Any) -> Any:
    """Return a vector with the int64 `word` in every lane."""


def find_nonzero_words(vector: Any) -> Any:
    """Return a uint64 in which bit `i` is set if lane `i` of `vector` is not zero."""


@inline_kernel
def load_prefix(data: UInt8Array, start: int, end: int) -> Any:
    """Return the first eight bytes of the non-empty `data[start:end]`, padded with zeros."""
    return load_word(data, start) & (~u64(0) >> u64(8 * max(8 - (end - start), 0)))


@inline_kernel
def mix_bits(word: Any) -> Any:
    """Hash a uint64 so that each input bit affects all output bits. Overflow is intended."""
    word = (word ^ (word >> u64(32))) * GOLDEN_RATIO
    word = (word ^ (word >> u64(29))) * GOLDEN_RATIO
    return word ^ (word >> u64(32))


@inline_kernel
def write_id(out: UInt8Array, offset: int, ids: StringArray, index: int) -> int:
    """Copy id `index` to `offset` and return its end. Up to 16 more bytes are overwritten."""
    start = ids.starts[u64(index)]
    length: int = ids.ends[u64(index)] - start
    store_word(out, offset, load_word(ids.data, start))
    store_word(out, offset + 8, load_word(ids.data, start + 8))
    copied = 16
    while copied < length:
        store_word(out, offset + copied, load_word(ids.data, start + copied))
        copied += 8
    return offset + length
