"""The two MapReduce steps of `similar`.

Step1  map     staged sets -> (partition, set keys and bitmaps, then postings)
       reduce  a partition's buckets -> routes: the output partitions with a candidate of each set
Step2  map     staged sets, and their routes from Step1 -> (output partition, sets)
       reduce  an output partition's owners and their candidates -> rows, by the local join

Step1 shuffles no items. It identifies a set by a key: its owner's output partition in the top 16
bits, then a hash of its items. A key collision only sends a set to a partition that does not need
it. If `plan.uses_search`, the steps are instead those of `nearest`.
"""

from collections.abc import Iterator

import numpy as np

from incommon.algorithms import shard_blocks
from incommon.algorithms.base import MapReduce
from incommon.algorithms.similar import top_k_search
from incommon.algorithms.similar.bitmap_filter import BITMAP_WORDS
from incommon.algorithms.similar.candidates import Candidates, find_candidates, merge_candidates
from incommon.algorithms.similar.join import Join, PairFinder
from incommon.algorithms.similar.options import SimilarOptions
from incommon.algorithms.similar.partitioner import receive_buckets, send_buckets
from incommon.algorithms.similar.plan import SimilarPlan
from incommon.algorithms.similar.verification import CandidateGraph, Scratch, list_candidates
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
from incommon.sets.batches import Batches
from incommon.sets.collection import SetCollection, merge_sets
from incommon.sets.dictionary import dictionary_encode_sorted
from incommon.sets.duplicates import find_duplicate_sets
from incommon.sets.ids import concatenate_ids
from incommon.sets.lists import compact_codes, group_indices, take_lists

KEY_HASH_BITS = 48
MAX_BLOCK_ROUTES = 1 << 22


class SimilarMapReduce(MapReduce[SimilarOptions, SimilarPlan]):
    kernel_variants = ("--method minhash", "--method exact --reducers 2", "--method estimate")

    @property
    def has_file_keys(self) -> bool:
        return not self.plan.uses_search

    def map_sets(self, sets: SetCollection) -> Iterator[tuple[ShuffleKey, ArrayBlock]]:
        plan, is_first_step = self.plan, self.step_number == 1
        if plan.uses_search:
            count = plan.shard_count if is_first_step else plan.output_partition_count
            return enumerate(part.to_arrays() for part in sets.split_by_partition(count))
        partitions = sets.get_partition_ids(plan.output_partition_count).astype(np.uint64)
        keys = np.bitwise_or(partitions << KEY_HASH_BITS, sets.fingerprints >> 64 - KEY_HASH_BITS)
        join = Join(sets, plan, find_duplicate_sets(sets.item_codes, keys))
        return (self._map_to_buckets if is_first_step else self._map_to_partitions)(join, keys)

    def reduce_to_blocks(
        self, partition: int, groups: SortedGroups
    ) -> Iterator[tuple[int, ArrayBlock]]:
        if self.plan.uses_search:
            return shard_blocks.reduce_to_shard(partition, groups)
        return self._reduce_to_routes(groups)

    def reduce_to_rows(self, partition: int, blocks: list[ArrayBlock]) -> Batches:
        plan = self.plan
        if plan.uses_search:
            shards = shard_blocks.read_shards(plan.shard_count, self.read_previous_blocks)
            return top_k_search.make_sharded_batches(
                shard_blocks.merge_blocks(blocks), plan.options, shards
            )
        parts = [SetCollection.from_arrays(block[:-1]) for block in blocks]
        sets = merge_sets(parts)
        _, owners = dictionary_encode_sorted(concatenate_ids([part.owners for part in parts]))
        omitted_counts = np.concatenate([block[-1] for block in blocks])
        np.add.at(sets.duplicates.size, sets.duplicates.representative[owners], omitted_counts)
        is_local = sets.get_partition_ids(plan.output_partition_count) == partition
        return PairFinder(Join(sets, plan), plan.options.top_k).make_batches(is_local)

    def _map_to_buckets(
        self, join: Join, keys: UInt64Array
    ) -> Iterator[tuple[ShuffleKey, ArrayBlock]]:
        def encode_sets(set_indices: Int32Array) -> ArrayBlock:
            return [keys[set_indices], np.take(join.bitmaps, set_indices, axis=0)]

        # A representative's first duplicate is sent too, so that the two become candidates.
        set_indices = nonzero_indices((join.duplicates.rank < 2) & (join.sets.sizes > 0))
        count = self.plan.count_bucket_partitions(self.reducer_count)
        return send_buckets(join, set_indices, count, encode_sets, rekey_skewed=True)

    def _reduce_to_routes(self, groups: SortedGroups) -> Iterator[tuple[int, ArrayBlock]]:
        """Yield (staged file, [set keys, output partitions])."""
        file_count, partition_count = self.plan.file_count, self.plan.output_partition_count
        keys, graph = _build_graph(groups, self.plan.options.method == "exact")
        partitions = (keys >> KEY_HASH_BITS).astype(np.int32)
        by_file = group_indices(partitions % file_count, file_count)
        scratch, last_sets = Scratch.allocate(len(keys), 0), np.full(partition_count, -1, np.int32)
        batch_size = MAX_BLOCK_ROUTES // partition_count
        for file in range(file_count):
            for start in range(0, len(by_file.get_list(file)), batch_size):
                batch = by_file.get_list(file)[start : start + batch_size]
                out = np.empty(len(batch) * partition_count, np.uint64)
                routes = out[: _list_routes(batch, graph, partitions, scratch, last_sets, out)]
                yield file, [keys[routes >> 32], routes.astype(np.uint16)]

    def _map_to_partitions(self, join: Join, keys: UInt64Array) -> Iterator[tuple[int, ArrayBlock]]:
        """Yield (output partition, [*sets routed to it, the omitted duplicates of each])."""
        sets, partitions = join.sets, (keys >> KEY_HASH_BITS).astype(np.int32)
        distinct_keys, key_codes = np.unique(keys, return_inverse=True)
        owners_by_key = group_indices(key_codes.astype(np.int32), len(distinct_keys))
        routes = self._read_routes(np.unique(partitions % self.plan.file_count), distinct_keys)
        by_target = group_indices((routes >> 32).astype(np.int32), self.plan.output_partition_count)
        # Only the first top_k + 1 owners of a set can be among the best matches of another. The
        # rest go only to their own partition. Elsewhere, the representative carries their number.
        top_k = self.plan.options.top_k or len(sets)
        omitted_counts = np.maximum(join.duplicates.size - (top_k + 1), 0)
        for target in nonzero_indices(by_target.lengths > 0).tolist():
            routed_keys = routes[by_target.get_list(target)].astype(np.int32)
            owners = np.sort(take_lists(owners_by_key, routed_keys).values)
            owners = owners[
                (partitions[owners] == target) | (join.duplicates.rank[owners] <= top_k)
            ]
            omitted = omitted_counts[owners] * (partitions[owners] != target)
            yield target, [*sets.take_owners(owners).to_arrays(), omitted]

    def _read_routes(self, files: Int32Array, keys: UInt64Array) -> UInt64Array:
        """Return the distinct routes of the sorted `keys`, as `partition << 32 | index in keys`."""
        parts = [np.empty(0, np.uint64)]
        for routed_keys, partitions in self.read_previous_blocks(set(files.tolist())):
            indices = np.searchsorted(keys, routed_keys).clip(max=len(keys) - 1)
            is_known = keys[indices] == routed_keys  # other mappers may hold the rest of a file
            parts.append((partitions.astype(np.uint64) << 32 | indices.astype(np.uint64))[is_known])
        routes: UInt64Array = np.sort(np.concatenate(parts))
        return routes[np.flatnonzero(np.diff(routes, prepend=~np.uint64(0)))]


def _build_graph(groups: SortedGroups, is_prefix: bool) -> tuple[UInt64Array, CandidateGraph]:
    """Return the keys and the graph of only those sets of a partition that have a candidate."""
    blocks, bands = receive_buckets(groups)
    # These grow in place, because concatenating the blocks would need twice the memory.
    keys, bitmaps = np.empty(0, np.uint64), np.empty((0, BITMAP_WORDS), np.uint64)
    for block in blocks:
        for array, rows in zip((keys, bitmaps), block, strict=True):
            array.resize((len(array) + len(rows), *rows.shape[1:]), refcheck=False)
            array[len(array) - len(rows) :] = rows
    pairs, dense, _ = merge_candidates(find_candidates(band, bitmaps, is_prefix) for band in bands)
    used, codes = compact_codes(np.append(pairs.view(np.int32), dense.values), len(keys))
    pair_codes, dense_codes = np.split(codes, [2 * len(pairs)])
    candidates = Candidates(pair_codes.view(np.uint64), dense._replace(values=dense_codes))
    keys, bitmaps = keys[used], bitmaps[used]
    return keys, CandidateGraph.from_candidates(candidates, candidates.pairs, bitmaps)


@kernel
def _list_routes(
    set_indices: Int32Array,
    graph: CandidateGraph,
    partitions: Int32Array,
    scratch: Scratch,
    last_sets: Int32Array,
    out: UInt64Array,
) -> int:
    """Write `set << 32 | partition` for the distinct `partitions` of each set and its candidates.

    Return the number written. `last_sets` holds the last set routed to each partition, or -1.
    """
    count, candidates = 0, scratch.verified.second
    for set_index in set_indices:
        for other in candidates[: list_candidates(set_index, graph, scratch.visited, candidates)]:
            if last_sets[partitions[other]] != set_index:
                last_sets[partitions[other]] = set_index
                out[count] = u64(set_index) << u64(32) | u64(partitions[other])
                count += 1
    return count
