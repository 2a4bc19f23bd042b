"""The three MapReduce steps of `groups`, in which no task holds all groups.

Step1  map     staged sets -> (partition, sets, then postings)
       reduce  a partition's buckets -> an edge from each member to its root there, by staged file
Step2  map     staged sets, and their edges from Step1 -> labels, bridges and item counts
       reduce  bridges -> corrected labels; item counts -> totals
Step3  map     staged sets, and Step2's output -> (partition of the group, members and item counts)
       reduce  a partition's groups -> rows, and their summary as a side output

An owner's label is the smallest id that the edges of its file connect it to. Only a root can occur
in two files, so only the roots that got another label, the bridges, go to a single reducer. Most
groups have the same root in every partition, and so no bridge.
"""

from collections.abc import Iterable, Iterator
from enum import IntEnum

import numpy as np

from incommon.algorithms.base import MapReduce
from incommon.algorithms.groups.computation import Groups
from incommon.algorithms.groups.cost import GroupsPlan
from incommon.algorithms.groups.options import GroupsOptions
from incommon.algorithms.groups.summary import (
    UNWEIGHTED,
    CountedItems,
    ItemTotals,
    count_group_items,
    summarize_groups,
)
from incommon.algorithms.similar.join import Join
from incommon.algorithms.similar.partitioner import receive_buckets, send_buckets
from incommon.algorithms.similar.postings import get_set_indices, replace_set_indices
from incommon.algorithms.similar.union_find import compress_paths, unite_edges
from incommon.jit.arrays import (
    ArrayBlock,
    Int32Array,
    ListArray,
    ShuffleKey,
    SortedGroups,
    StringArray,
    UInt32Array,
    compute_offsets,
    nonzero_indices,
)
from incommon.sets.batches import Batches
from incommon.sets.collection import SetCollection, merge_sets
from incommon.sets.dictionary import (
    IdDictionary,
    dictionary_encode,
    dictionary_encode_sorted,
    index_in,
)
from incommon.sets.ids import concatenate_ids, from_lengths, hash_ids, rank_ids, take_ids
from incommon.sets.lists import (
    compact_codes,
    count_values,
    group_indices,
    recode_values,
    take_lists,
)

LABELS_TAG = -1  # starts a file's block of labels, where a block of totals has its partition


class BlockKind(IntEnum):
    """The secondary keys of Step2."""

    BRIDGES = 0
    ITEM_COUNTS = 1
    LABELS = 2


class GroupsMapReduce(MapReduce[GroupsOptions, GroupsPlan]):
    kernel_variants = ("--method minhash", "--method exact", "--method estimate")

    @property
    def has_file_keys(self) -> bool:
        return True

    def map_sets(self, sets: SetCollection) -> Iterator[tuple[ShuffleKey, ArrayBlock]]:
        mappers = self._map_to_buckets, self._map_to_labels, self._map_to_groups
        return mappers[self.step_number - 1](sets)

    def reduce_to_blocks(
        self, partition: int, groups: SortedGroups
    ) -> Iterator[tuple[int, ArrayBlock]]:
        if self.step_number == 1:
            return self._reduce_to_forest(groups)
        return self._reduce_to_labels(partition, groups)

    def _map_to_buckets(self, sets: SetCollection) -> Iterator[tuple[ShuffleKey, ArrayBlock]]:
        def encode_sets(set_indices: Int32Array) -> ArrayBlock:
            return sets.take_owners(set_indices).to_arrays()

        join = Join(sets, self.plan)
        count = self.plan.count_partitions(self.plan.tuning.task_links, self.reducer_count)
        return send_buckets(join, join.representatives, count, encode_sets, rekey_skewed=False)

    def _reduce_to_forest(self, groups: SortedGroups) -> Iterator[tuple[int, ArrayBlock]]:
        """Yield (staged file, edges). A root has an edge to itself."""
        blocks, bands = receive_buckets(groups)
        parts, file_count = list(map(SetCollection.from_arrays, blocks)), self.plan.file_count
        _, indices = dictionary_encode_sorted(concatenate_ids([part.owners for part in parts]))
        sets = merge_sets(parts.pop() for _ in range(len(parts)))
        join = Join(sets, self.plan)
        bands = (replace_set_indices(band, indices[get_set_indices(band)]) for band in bands)
        roots = join.find_components(join.filter_bands(bands))
        members = nonzero_indices((count_values(roots, len(roots)) > 1)[roots])
        by_file = group_indices(sets.get_partition_ids(file_count)[members], file_count)
        for file in nonzero_indices(by_file.lengths > 0).tolist():
            for edges in self._encode_edges(sets.owners, members[by_file.get_list(file)], roots):
                yield file, edges

    def _map_to_labels(self, sets: SetCollection) -> Iterator[tuple[ShuffleKey, ArrayBlock]]:
        """Yield the file's bridges, item counts and provisional labels."""
        file, forest, duplicates = self._get_file_index(sets), _IdForest(), sets.duplicates
        root_codes = [forest.add_edges(edges) for edges in self.read_previous_blocks({file})]
        # Step1 saw only the first of identical sets. With `min_size = 1`, one owner is a group.
        has_edge = ((duplicates.rank > 0) | (self.plan.options.min_size == 1)) & (sets.sizes > 0)
        sources = nonzero_indices(has_edge)
        for edges in self._encode_edges(sets.owners, sources, duplicates.representative):
            forest.add_edges(edges)
        nodes, ranks, roots = forest.find_roots()

        is_bridge = np.zeros(nodes.size, np.bool_)
        for codes in root_codes:
            is_bridge[ranks[codes]] = True
        is_bridge &= roots != np.arange(nodes.size)
        for edges in self._encode_edges(nodes, nonzero_indices(is_bridge), roots):
            yield (0, BlockKind.BRIDGES), edges

        for partition, items in enumerate(self._partition_items(sets)):
            counts = [*_encode_ids(sets.items, items), sets.item_counts[items]]
            yield (partition, BlockKind.ITEM_COUNTS), [np.array([file]), *counts]

        label_nodes, label_codes = compact_codes(roots, nodes.size)
        owner_labels = np.append(label_codes, np.int32(-1))[index_in(nodes, sets.owners)]
        labels = _encode_ids(nodes, label_nodes)
        yield (file, BlockKind.LABELS), [np.array([LABELS_TAG]), *labels, owner_labels]

    def _reduce_to_labels(
        self, partition: int, groups: SortedGroups
    ) -> Iterator[tuple[int, ArrayBlock]]:
        """Yield (staged file, block). Every mapper reads the bridges, under `file_count`."""
        for kind, blocks in groups:
            if kind == BlockKind.BRIDGES:
                forest = _IdForest()
                for edges in blocks:
                    forest.add_edges(edges)
                nodes, _, roots = forest.find_roots()
                sources = nonzero_indices(roots != np.arange(nodes.size))
                for edges in self._encode_edges(nodes, sources, roots):
                    yield self.plan.file_count, edges
            elif kind == BlockKind.ITEM_COUNTS:
                yield from _sum_item_counts(partition, list(blocks))
            else:
                yield from ((partition, block) for block in blocks)

    def _map_to_groups(self, sets: SetCollection) -> Iterator[tuple[ShuffleKey, ArrayBlock]]:
        """Send each group's members and item counts, but no sets, to the partition of its id."""
        totals, item_partitions = np.empty(sets.items.size, np.int64), self._partition_items(sets)
        for (tag,), *arrays in self.read_previous_blocks({self._get_file_index(sets)}):
            if tag == LABELS_TAG:
                labels, owner_labels = from_lengths(*arrays[:2]), arrays[2]
            else:
                totals[item_partitions[tag]] = arrays[0]
        bridges = self.read_previous_blocks({self.plan.file_count})
        group_ids, group_by_label = _apply_bridges(labels, bridges)
        owners = nonzero_indices(owner_labels >= 0)
        members = group_indices(group_by_label[owner_labels[owners]], group_ids.size)
        members = members._replace(values=owners[members.values])

        count = self.reducer_count * -(-self.plan.file_count // self.reducer_count)
        by_partition = _partition_hashes(hash_ids(group_ids), count)
        sources, tally = CountedItems(sets.item_codes, UNWEIGHTED), np.zeros(len(totals), np.int32)
        for partition in nonzero_indices(by_partition.lengths > 0).tolist():
            groups = take_lists(members, by_partition.get_list(partition))
            counted, _ = count_group_items(groups, sources, np.ones(groups.size, np.int64), tally)
            items, item_codes = compact_codes(counted.items.values, sets.items.size)
            block = [
                *_encode_ids(group_ids, by_partition.get_list(partition)),
                *_encode_ids(sets.owners, groups.values),
                *_encode_ids(sets.items, items),
                *(groups.lengths, totals[items], counted.items.lengths, item_codes, counted.counts),
            ]
            yield partition, block

    def reduce_to_rows(self, partition: int, blocks: list[ArrayBlock]) -> Batches:
        fields = list(zip(*blocks, strict=True))
        group_ids, owners, items = (
            concatenate_ids(list(map(from_lengths, fields[index], fields[index + 1], strict=True)))
            for index in (0, 2, 4)
        )
        member_counts, item_totals, list_lengths, _, counts = map(np.concatenate, fields[6:])

        owners, owner_ranks = rank_ids(owners)
        source_roots, roots = index_in(owners, group_ids), np.empty(owners.size, np.int32)
        roots[owner_ranks] = np.repeat(source_roots, member_counts)
        groups = Groups(owners, roots, np.ones(owners.size, np.bool_), self.plan.options.min_size)

        items, item_ranks = dictionary_encode_sorted(items)
        totals = ItemTotals(items, np.empty(items.size, np.int64), self.plan.population)
        totals.counts[item_ranks] = item_totals
        ranks_by_block = np.split(item_ranks, np.cumsum(list(map(len, fields[7])))[:-1])
        codes = np.concatenate(list(map(recode_values, fields[9], ranks_by_block, strict=True)))
        sources = CountedItems(ListArray(compute_offsets(list_lengths), codes), counts)
        by_group = take_lists(group_indices(source_roots, owners.size), groups.group_ids.codes)
        arguments = groups.group_ids, groups.sizes, by_group, sources, totals, self.plan.tuning
        return groups.make_batches(summarize_groups(*arguments))

    def _get_file_index(self, sets: SetCollection) -> int:
        return int(sets.owner_hashes[0]) % self.plan.file_count

    def _partition_items(self, sets: SetCollection) -> list[Int32Array]:
        by_partition = _partition_hashes(sets.item_hashes, self.plan.file_count)
        return list(map(by_partition.get_list, range(by_partition.size)))

    def _encode_edges(
        self, nodes: StringArray, sources: Int32Array, targets: Int32Array
    ) -> Iterator[ArrayBlock]:
        """Yield at least one block. Each has the ids of some `sources`, then of their `targets`."""
        for chunk in np.array_split(sources, len(sources) // self.plan.tuning.block_edges + 1):
            yield _encode_ids(nodes, np.append(chunk, targets[chunk]))


class _IdForest:
    """Union-find over ids. It holds each id once, and one block of edges at a time."""

    def __init__(self) -> None:
        self._nodes, self._parents = IdDictionary(), np.empty(0, np.int32)

    def add_edges(self, edges: ArrayBlock) -> Int32Array:
        """Return the codes of the edges' targets."""
        sources, targets = np.split(self._nodes.encode_ids(from_lengths(*edges)), 2)
        if self._nodes.size > len(self._parents):
            new_nodes = np.arange(len(self._parents), 2 * self._nodes.size, dtype=np.int32)
            self._parents = np.append(self._parents, new_nodes)
        unite_edges(sources, targets, self._parents)
        return targets

    def find_roots(self) -> tuple[StringArray, Int32Array, Int32Array]:
        """Return the ids in byte order, each code's index in them, and each index's root."""
        nodes, ranks = rank_ids(self._nodes.get_ids())
        roots = np.arange(nodes.size, dtype=np.int32)
        unite_edges(ranks, ranks[self._parents[: nodes.size]], roots)
        compress_paths(roots)
        return nodes, ranks, roots


def _partition_hashes(hashes: UInt32Array, partition_count: int) -> ListArray:
    return group_indices((hashes % np.uint32(partition_count)).astype(np.int32), partition_count)


def _sum_item_counts(partition: int, blocks: list[ArrayBlock]) -> Iterator[tuple[int, ArrayBlock]]:
    """Reply to each file with the totals of its items, in the order in which it sent them."""
    files, data, lengths, counts = zip(*blocks, strict=True)
    items, codes = dictionary_encode(
        concatenate_ids(list(map(from_lengths, data, lengths, strict=True)))
    )
    totals = np.zeros(items.size, np.int64)
    codes_by_block = np.split(codes, np.cumsum(list(map(len, counts)))[:-1])
    for block_codes, block_counts in zip(codes_by_block, counts, strict=True):
        totals[block_codes] += block_counts
    for (file,), block_codes in zip(files, codes_by_block, strict=True):
        yield int(file), [np.array([partition]), totals[block_codes]]


def _apply_bridges(
    labels: StringArray, bridges: Iterable[ArrayBlock]
) -> tuple[StringArray, Int32Array]:
    """Return the distinct final ids of `labels`, and each label's index in them."""
    candidates, indices, count = [labels], np.arange(labels.size), labels.size
    for edges in bridges:
        nodes = from_lengths(*edges)
        label_indices, _ = np.split(index_in(labels, nodes), 2)
        matches = nonzero_indices(label_indices >= 0)
        candidates.append(take_ids(nodes, matches + len(label_indices)))
        indices[label_indices[matches]] = np.arange(count, count := count + len(matches))
    return dictionary_encode(take_ids(concatenate_ids(candidates), indices))


def _encode_ids(ids: StringArray, indices: Int32Array) -> ArrayBlock:
    """Return the arguments of `from_lengths` for the `indices` of `ids`."""
    ids = take_ids(ids, indices)
    return [ids.data, ids.lengths.astype(np.uint16)]
