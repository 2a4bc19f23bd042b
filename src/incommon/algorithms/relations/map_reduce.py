"""The step of `relations` on Hadoop.

map     staged sets -> (partition, block of the links that its pairs use)
reduce  a partition's sets -> picture_a, picture_b, owners

Sets are shuffled, not pairs. A large set's pairs have many first items, so they reach every
partition and cause no skew.
"""

from collections.abc import Iterator

import numpy as np

from incommon.algorithms import shard_blocks
from incommon.algorithms.base import MapReduce
from incommon.algorithms.relations.computation import RelationsPlan, make_relation_batches
from incommon.algorithms.relations.kernels import PairPartition, mark_required_links
from incommon.algorithms.relations.options import RelationsOptions
from incommon.jit.arrays import ArrayBlock, nonzero_indices
from incommon.sets import lists
from incommon.sets.batches import Batches
from incommon.sets.collection import SetCollection


class RelationsMapReduce(MapReduce[RelationsOptions, RelationsPlan]):
    def map_sets(self, sets: SetCollection) -> Iterator[tuple[int, ArrayBlock]]:
        mask = np.empty(sets.link_count, np.bool_)
        workspace, partition = np.empty(sets.items.size, np.int32), self._make_partition(sets, 0)
        for partition_id in range(self.partition_count):
            partition = partition._replace(partition_id=partition_id)
            mark_required_links(sets.item_codes, partition, workspace, mask)
            item_codes = lists.filter_values(sets.item_codes, mask)
            owners = nonzero_indices(item_codes.lengths > 1)
            subset = sets.with_item_codes(owners, lists.take_lists(item_codes, owners))
            yield partition_id, subset.to_arrays()

    def reduce_to_rows(self, partition: int, blocks: list[ArrayBlock]) -> Batches:
        sets = shard_blocks.merge_blocks(blocks)
        return make_relation_batches(sets, self.plan.options, self._make_partition(sets, partition))

    def _make_partition(self, sets: SetCollection, partition_id: int) -> PairPartition:
        item_partitions = (sets.item_hashes % np.uint32(self.partition_count)).astype(np.int32)
        is_popular = np.isin(sets.item_hashes, self.plan.common_items)
        return PairPartition(item_partitions, is_popular, partition_id, self.partition_count)
