"""Shards of the sets, which one step merges and writes, and every task of the next step reads."""

from collections.abc import Callable, Collection, Iterator

import numpy as np

from incommon.jit.arrays import ArrayBlock, SortedGroups
from incommon.sets.collection import SetCollection, merge_sets

RECORD_BYTES = 1 << 20  # Hadoop holds several copies of each record, in a small heap


def merge_blocks(blocks: list[ArrayBlock]) -> SetCollection:
    """Merge blocks of sets. This empties `blocks`, to free each one as soon as it is merged."""
    return merge_sets(SetCollection.from_arrays(blocks.pop()) for _ in range(len(blocks)))


def reduce_to_shard(shard_id: int, groups: SortedGroups) -> Iterator[tuple[int, ArrayBlock]]:
    """Merge the sets in `groups`, and yield them in blocks of about RECORD_BYTES."""
    arrays = merge_blocks([block for _, blocks in groups for block in blocks]).to_arrays()
    block_count = sum(array.nbytes for array in arrays) // RECORD_BYTES + 1
    for block in zip(*(np.array_split(array, block_count) for array in arrays), strict=True):
        yield shard_id, list(block)


def read_shards(
    shard_count: int, read_blocks: Callable[[Collection[int]], Iterator[ArrayBlock]]
) -> Iterator[SetCollection]:
    for shard_id in range(shard_count):
        arrays = map(np.concatenate, zip(*read_blocks({shard_id}), strict=True))
        yield SetCollection.from_arrays(list(arrays))
