"""The outputs of staging: a job's input, or a snapshot.

A sink is an immutable description of one `_sets` directory. It is sent to Hadoop's reducers if
they merge the owners, so it holds no storage.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from incommon.algorithms.base import RecallSample
from incommon.catalog.input_profile import SAMPLE_SIZE, IdSample, InputProfile
from incommon.catalog.keyed_ids import KeyedIdSet
from incommon.config.jobs import JobOptions
from incommon.engines.planner import JobPlanner, PartitionStatistics
from incommon.jit.arrays import StringArray, UInt32Array, nonzero_indices
from incommon.sets.collection import SetCollection
from incommon.sets.filters import apply_filters, find_present_ids, remove_owners


@dataclass(frozen=True)
class PartitionSink:
    """Describes the `_sets` to write in `directory`, which never contain the `erased` ids."""

    directory: str
    items_are_owners: bool
    erased: KeyedIdSet

    def draw_probes(self, sample: SetCollection, sample_interval: int) -> RecallSample | None:
        """Draw the recall probes from `sample`, which has one owner in `sample_interval`.

        Every reducer receives the same sample, so all reducers use the same probes.
        """
        return None

    def process_partition(
        self, partition: SetCollection, partition_count: int, probes: RecallSample | None
    ) -> tuple[SetCollection, PartitionStatistics]:
        """Return one partition as it is stored. Without `probes`, they are drawn from it."""
        retained = self._remove_erased(partition)
        sets, statistics = self._filter_partition(retained, partition_count, probes)
        if erased_links := partition.link_count - retained.link_count:
            statistics = statistics.add_counters(log_links=erased_links)
        if owner_count := len(partition) - len(retained):
            statistics = statistics.add_counters(log_owners=owner_count, erased_owners=owner_count)
        owners, items = _sample_hashes(sets.owner_hashes), _sample_hashes(sets.item_hashes)
        profile = InputProfile(_compute_checksum(partition), owners, items)
        return sets, replace(statistics, profile=profile)

    def _filter_partition(
        self, partition: SetCollection, partition_count: int, probes: RecallSample | None
    ) -> tuple[SetCollection, PartitionStatistics]:
        raise NotImplementedError

    def _remove_erased(self, sets: SetCollection) -> SetCollection:
        if not self.erased:
            return sets
        erased_ids = _find_keyed_ids(self.erased, sets.owners, sets.owner_hashes)
        if self.items_are_owners:
            erased_ids += _find_keyed_ids(self.erased, sets.items, sets.item_hashes)
        return remove_owners(sets, list(dict.fromkeys(erased_ids)), self.items_are_owners)[0]


@dataclass(frozen=True)
class JobInputSink(PartitionSink):
    """One job's filtered input. `samples_recall` is false if no recall check will follow."""

    planner: JobPlanner[Any]
    samples_recall: bool = True

    def draw_probes(self, sample: SetCollection, sample_interval: int) -> RecallSample | None:
        sets, _ = self.planner.filter_partition(self._remove_erased(sample))
        return self._sample_recall(sets, sample_interval)

    def _filter_partition(
        self, partition: SetCollection, partition_count: int, probes: RecallSample | None
    ) -> tuple[SetCollection, PartitionStatistics]:
        sets, statistics = self.planner.process_partition(partition)
        if partition_count == 1:  # several partitions share items, so the engine counts those
            statistics = statistics.add_counters(items=sets.items.size)
        if probes:
            return sets, replace(statistics, recall_sample=probes.match_partition(sets))
        return sets, replace(statistics, recall_sample=self._sample_recall(sets, partition_count))

    def _sample_recall(self, sets: SetCollection, sample_interval: int) -> RecallSample | None:
        if not self.samples_recall:
            return None
        return self.planner.computation.sample_recall(sets, self.planner.options, sample_interval)


@dataclass(frozen=True)
class SnapshotSink(PartitionSink):
    """An input without the owners `ignored_ids` and `ignored_items`, but otherwise unfiltered."""

    ignored_ids: Sequence[str] = ()
    ignored_items: Sequence[str] = ()

    def _filter_partition(
        self, partition: SetCollection, partition_count: int, probes: RecallSample | None
    ) -> tuple[SetCollection, PartitionStatistics]:
        omitted_ids = set(find_present_ids(self.ignored_ids, partition.owners))
        if self.items_are_owners:
            omitted_ids.update(find_present_ids(self.ignored_ids, partition.items))
        sets, counters = remove_owners(partition, sorted(omitted_ids), self.items_are_owners)
        if self.ignored_items:
            sets, _ = apply_filters(sets, JobOptions(), self.ignored_items)
        return sets, PartitionStatistics(counters, 1).add_matched_ids("ignore_owners", omitted_ids)


def _find_keyed_ids(keyed_ids: KeyedIdSet, ids: StringArray, hashes: UInt32Array) -> list[str]:
    has_tag = np.isin(keyed_ids.compute_tags(hashes.astype(np.uint64)), keyed_ids.tags)
    return [id for id in map(ids.get_string, nonzero_indices(has_tag).tolist()) if id in keyed_ids]


def _sample_hashes(hashes: UInt32Array) -> IdSample:
    if len(hashes) <= SAMPLE_SIZE:
        return IdSample.from_hashes(hashes.tolist())
    smallest = np.partition(hashes, SAMPLE_SIZE - 1)[:SAMPLE_SIZE].tolist()
    return IdSample.from_hashes(smallest, max_hash=smallest[-1])


def _compute_checksum(sets: SetCollection) -> int:
    """Sum a hash of each owner with its set, so that the partitions' checksums add up."""
    mixed = (sets.fingerprints + np.uint64(1)) * (sets.owner_hashes * np.uint64(2) + np.uint64(1))
    return int((mixed ^ mixed >> np.uint64(32)).sum(dtype=np.uint64))
