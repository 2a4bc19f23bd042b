"""The steps of `nearest` on Hadoop.

Step1  map     staged sets -> (shard, block of sets)
       reduce  a shard's sets -> the merged shard
Step2  map     staged sets -> (partition, block of sets)
       reduce  a partition's sets, with all shards as a side input -> id, other, score, shared

Any two ids may be neighbours, so each partition is searched against every shard. A node fetches
the shards once, and a task holds one in memory at a time.
"""

from collections.abc import Iterator
from functools import cached_property

from incommon.algorithms import shard_blocks
from incommon.algorithms.base import MapReduce
from incommon.algorithms.nearest.cost import ShardedPlan
from incommon.algorithms.nearest.measures import Measure
from incommon.algorithms.nearest.options import NearestOptions
from incommon.algorithms.nearest.search import Ranking
from incommon.algorithms.nearest.shards import make_sharded_batches
from incommon.jit.arrays import ArrayBlock, SortedGroups
from incommon.sets.batches import Batches
from incommon.sets.collection import SetCollection
from incommon.sets.dictionary import IdDictionary


class NearestMapReduce(MapReduce[NearestOptions, ShardedPlan[NearestOptions]]):
    kernel_variants = ("--measure llr",)  # The other measures use a subset of its kernels.

    def map_sets(self, sets: SetCollection) -> Iterator[tuple[int, ArrayBlock]]:
        count = self.plan.shard_count if self.step_number == 1 else self.partition_count
        return enumerate(partition.to_arrays() for partition in sets.split_by_partition(count))

    def reduce_to_blocks(
        self, partition: int, groups: SortedGroups
    ) -> Iterator[tuple[int, ArrayBlock]]:
        return shard_blocks.reduce_to_shard(partition, groups)

    def reduce_to_rows(self, partition: int, blocks: list[ArrayBlock]) -> Batches:
        sets, ranking = shard_blocks.merge_blocks(blocks), Ranking.from_options(self.plan.options)
        return make_sharded_batches(sets, ranking, self._read_shards(), self._measure)

    def count_items(self) -> int:
        """Return the number of distinct members of all sets."""
        items = IdDictionary()
        for shard in self._read_shards():
            items.encode_ids(shard.items)
        return items.size

    @cached_property
    def _measure(self) -> Measure:
        ranking = Ranking.from_options(self.plan.options)
        return ranking.make_measure(self.count_items() if ranking.measure_name == "llr" else 0)

    def _read_shards(self) -> Iterator[SetCollection]:
        return shard_blocks.read_shards(self.plan.shard_count, self.read_previous_blocks)


class NearestItemsMapReduce(NearestMapReduce):
    """The same steps on the transposed sets, whose members are the owners."""

    def map_sets(self, sets: SetCollection) -> Iterator[tuple[int, ArrayBlock]]:
        return super().map_sets(sets.transpose())

    def count_items(self) -> int:
        return self.plan.population
