"""The steps of `recommend` on Hadoop: one task fits the model, and every scoring task loads it.

Step1  map     staged sets -> (0, block of the sets in `fit_sample`)
       reduce  all of those sets -> the model, in blocks
Step2  map     staged sets -> (partition, block of sets)
       reduce  a partition's sets, with the model as a side input -> user, item, score, reason
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from incommon.algorithms import shard_blocks
from incommon.algorithms.base import MapReduce
from incommon.algorithms.plan import Plan
from incommon.algorithms.recommend.kernels import WeightMatrix
from incommon.algorithms.recommend.model import Model, Trainer, concatenate_blocks, is_in_fit_sample
from incommon.algorithms.recommend.options import RecommendOptions
from incommon.algorithms.recommend.scoring import make_row_batches
from incommon.algorithms.shard_blocks import RECORD_BYTES
from incommon.jit.arrays import ArrayBlock, SortedGroups, StringArray, nonzero_indices, split_ranges
from incommon.sets import ids
from incommon.sets.batches import Batches
from incommon.sets.collection import SetCollection, merge_sets

ITEM_BLOCKS, WEIGHT_BLOCKS = 0, 1  # the keys of a serialized model


class RecommendMapReduce(MapReduce[RecommendOptions, Plan[RecommendOptions]]):
    def map_sets(self, sets: SetCollection) -> Iterator[tuple[int, ArrayBlock]]:
        if self.step_number == 1:
            mask = is_in_fit_sample(sets, self.plan.options.fit_sample) & (sets.sizes > 0)
            yield 0, sets.take_owners(nonzero_indices(mask)).to_arrays()
        else:
            partitions = sets.split_by_partition(self.partition_count)
            yield from enumerate(partition.to_arrays() for partition in partitions)

    def reduce_to_blocks(
        self, partition: int, groups: SortedGroups
    ) -> Iterator[tuple[int, ArrayBlock]]:
        """Yield the model in blocks of about RECORD_BYTES, without ever holding all of it."""
        blocks = (block for _, group in groups for block in group)
        sets = merge_sets(map(SetCollection.from_arrays, blocks))
        trainer, items = Trainer(sets.item_codes, sets.items.size, self.plan.options), sets.items
        capacity = np.array([trainer.max_weight_count])
        arrays: ArrayBlock = [items.data, items.lengths, trainer.item_indices, capacity]
        block_count = sum(array.nbytes for array in arrays) // RECORD_BYTES + 1
        for block in zip(*(np.array_split(array, block_count) for array in arrays), strict=True):
            yield ITEM_BLOCKS, block
        for offsets, targets, weights in trainer.fit_blocks():
            row_bytes = 8 * (offsets + np.arange(len(offsets)))
            for start, end in split_ranges(row_bytes, RECORD_BYTES):
                entries = slice(offsets[start], offsets[end])
                block_offsets = offsets[start : end + 1] - offsets[start]
                yield WEIGHT_BLOCKS, (block_offsets, targets[entries], weights[entries])

    def reduce_to_rows(self, partition: int, blocks: list[ArrayBlock]) -> Batches:
        sets = shard_blocks.merge_blocks(blocks)
        return make_row_batches(*self._model, sets, self.plan.options.top_k)

    @cached_property
    def _model(self) -> tuple[Model, StringArray]:
        """The model that Step1 wrote, and its item ids."""
        arrays = map(np.concatenate, zip(*self.read_previous_blocks({ITEM_BLOCKS}), strict=True))
        data, lengths, item_indices, [capacity] = arrays
        blocks = (WeightMatrix(*block) for block in self.read_previous_blocks({WEIGHT_BLOCKS}))
        model = Model(concatenate_blocks(blocks, capacity), item_indices)
        return model, ids.from_lengths(data, lengths)
