"""Distribution of a join's buckets over the partitions of a MapReduce step.

A partition receives its sets under the secondary key 0, and the postings of band b under 1 + b.
Each block starts with the id of its source, and a posting's set index is relative to that source's
sets. The indices are delta-encoded, so that they compress well.
"""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from incommon.algorithms.similar.join import Join
from incommon.algorithms.similar.postings import (
    PREFIX_SHIFT,
    SET_MASK,
    SPAN_SHIFT,
    get_set_index,
    get_set_indices,
)
from incommon.jit.arrays import (
    ArrayBlock,
    Int32Array,
    ShuffleKey,
    SortedGroups,
    UInt64Array,
    nonzero_indices,
)
from incommon.jit.bits import u64
from incommon.jit.kernel import kernel
from incommon.sets.lists import group_indices


def send_buckets(
    join: Join,
    set_indices: Int32Array,
    partition_count: int,
    encode_sets: Callable[[Int32Array], ArrayBlock],
    rekey_skewed: bool,
) -> Iterator[tuple[ShuffleKey, ArrayBlock]]:
    """Yield the postings of `set_indices`, and `encode_sets` of the sets that they refer to.

    With `rekey_skewed`, each tile of a skewed bucket gets a separate key. That saves comparisons,
    but occasionally pairs two sets that had no key in common.
    """
    bands, band_count = join.make_bands(set_indices), 1 if join.is_prefix else join.banding.bands
    if join.is_prefix:
        bands = iter([np.concatenate(list(bands))])
    skewed = join.plan.skewed_buckets
    parts = _partition_postings(bands, band_count, skewed, partition_count, rekey_skewed)
    source = int(join.sets.owner_hashes[0]) << 16  # no other staged file has an owner of this hash
    if partition_count > band_count:
        for partition, band, postings in parts:
            postings, used = _sort_by_set(postings), np.empty(len(postings), np.int32)
            used = used[: _delta_encode_sorted(postings, used)]
            yield (partition, 0), [np.array([source + band, len(used)]), *encode_sets(used)]
            yield (partition, 1 + band), [np.array([source + band]), postings]
        return
    # Each partition gets whole bands, so it needs every set, and only once.
    all_sets = [np.array([source, len(set_indices)]), *encode_sets(set_indices)]
    yield from (((partition, 0), all_sets) for partition in range(partition_count))
    new_indices = np.empty(len(join.sets), np.int32)
    new_indices[set_indices] = np.arange(len(set_indices))
    for partition, band, postings in parts:
        _delta_encode(postings, new_indices)
        yield (partition, 1 + band), [np.array([source]), postings]


def receive_buckets(groups: SortedGroups) -> tuple[Iterator[ArrayBlock], Iterator[UInt64Array]]:
    """Return a partition's blocks of encoded sets, and its bands. Consume them in that order.

    The postings refer to the sets by their index in the concatenation of all blocks.
    """
    offset_by_source = {}

    def read_sets() -> Iterator[ArrayBlock]:
        offset = 0
        for (source, set_count), *arrays in next(groups)[1]:
            offset_by_source[source], offset = offset, offset + int(set_count)
            yield arrays

    def decode_postings(block: ArrayBlock) -> UInt64Array:
        (source,), postings = block
        _delta_decode(postings, offset_by_source[source])
        return postings

    return read_sets(), (np.concatenate(list(map(decode_postings, blocks))) for _, blocks in groups)


def _partition_postings(
    bands: Iterable[UInt64Array],
    band_count: int,
    skewed_buckets: list[tuple[int, int]],
    partition_count: int,
    rekey_skewed: bool,
) -> Iterator[tuple[int, int, UInt64Array]]:
    """Yield (partition, band, postings). A band is split only if there are too few bands."""
    split_count = -(-partition_count // band_count)
    for band, postings in enumerate(bands):
        postings, tiles = _tile_skewed_buckets(postings, skewed_buckets)
        targets = tiles + np.int32(band)
        if split_count > 1:
            targets += (postings >> PREFIX_SHIFT).astype(np.int32) % split_count * band_count
        if rekey_skewed and skewed_buckets:
            postings += tiles.astype(np.uint64) << PREFIX_SHIFT
        if partition_count == 1 or (split_count == 1 and not tiles.any()):
            yield band % partition_count, band, postings
            continue
        by_partition = group_indices(targets % partition_count, partition_count)
        for partition in nonzero_indices(by_partition.lengths > 0).tolist():
            yield partition, band, postings[by_partition.get_list(partition)]


def _tile_skewed_buckets(
    postings: UInt64Array, skewed_buckets: list[tuple[int, int]]
) -> tuple[UInt64Array, NDArray[np.uint16]]:
    """Replicate each posting of a skewed bucket for its tiles. Return the postings and their tiles.

    A skewed bucket is split into sub-buckets. Each pair of those is a tile, so any two of its sets
    still share a tile. Other buckets are tile 0.
    """
    if not skewed_buckets:
        return postings, np.zeros(len(postings), np.uint16)
    count_by_key = dict(skewed_buckets)
    is_skewed = np.isin(postings >> PREFIX_SHIFT, np.array(list(count_by_key), np.uint64))
    skewed, copies = postings[is_skewed], [postings[~is_skewed]]
    tiles = [np.zeros(len(copies[0]), np.uint16)]
    for key in np.unique(skewed >> PREFIX_SHIFT).tolist():
        count, bucket = count_by_key[key], skewed[skewed >> PREFIX_SHIFT == key]
        sub_buckets = (get_set_indices(bucket) % count).astype(np.uint16)
        for other in range(count):
            copies.append(bucket)
            tiles.append(np.minimum(sub_buckets, other) * count + np.maximum(sub_buckets, other))
    return np.concatenate(copies), np.concatenate(tiles)


def _sort_by_set(postings: UInt64Array) -> UInt64Array:
    rotated = postings << 64 - SPAN_SHIFT | postings >> SPAN_SHIFT
    rotated.sort()
    return np.asarray(rotated << SPAN_SHIFT | rotated >> 64 - SPAN_SHIFT, np.uint64)


@kernel
def _delta_encode(postings: UInt64Array, new_indices: Int32Array) -> None:
    """In place, map each set index through `new_indices` and subtract its predecessor."""
    previous = u64(0)
    for position, posting in enumerate(postings):
        index = u64(new_indices[get_set_index(posting)])
        postings[position] = posting & ~u64(SET_MASK) | get_set_index(index - previous)
        previous = index


@kernel
def _delta_encode_sorted(postings: UInt64Array, out: Int32Array) -> int:
    """Encode postings that are sorted by set, numbering their sets from 0.

    Write the original index of each distinct set to `out`, and return their number.
    """
    count, previous = 0, ~u64(0)
    for position, posting in enumerate(postings):
        is_new, previous = get_set_index(posting) != previous, get_set_index(posting)
        postings[position] = posting & ~u64(SET_MASK) | u64(is_new & (position > 0))
        count += is_new
        out[count - 1] = previous
    return count


@kernel
def _delta_decode(postings: UInt64Array, offset: int) -> None:
    """In place, restore each set index and add `offset`."""
    index = u64(offset)
    for position, posting in enumerate(postings):
        index = get_set_index(index + posting)
        postings[position] = posting & ~u64(SET_MASK) | index
