"""Runs `groups` in one process: the connected components of a similarity join."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from incommon.algorithms.base import Computation
from incommon.algorithms.groups.cost import GroupsCost, GroupsPlan, GroupsTuning
from incommon.algorithms.groups.options import GroupsOptions
from incommon.algorithms.groups.summary import (
    UNWEIGHTED,
    CountedItems,
    ItemTotals,
    summarize_groups,
)
from incommon.algorithms.similar.join import Join
from incommon.algorithms.similar.recall_sample import JoinRecallSample
from incommon.jit.arrays import (
    BoolMask,
    Int32Array,
    ListArray,
    StringArray,
    compute_offsets,
    nonzero_indices,
)
from incommon.sets.batches import BATCH_ROWS, Batch, Batches, IdColumn, ListColumn
from incommon.sets.collection import SetCollection
from incommon.sets.lists import count_values


class Groups:
    """The components with at least `min_size` members. `owners` are in byte order.

    `roots[i]` is the smallest index in the component of owner i.
    """

    def __init__(
        self, owners: StringArray, roots: Int32Array, has_items: BoolMask, min_size: int
    ) -> None:
        self._owners, self._roots = owners, roots
        self._size_by_root = sizes = count_values(roots, len(roots)) * has_items
        self._is_member = (sizes >= min_size)[roots]
        self.group_ids = IdColumn(owners, nonzero_indices(sizes >= min_size))
        self.sizes = sizes[self.group_ids.codes]
        self.counters = Counter(
            groups=len(self.sizes),
            largest_group=int(self.sizes.max(initial=0)),
            small_groups=int(np.count_nonzero((sizes > 1) & (sizes < min_size))),
        )

    @cached_property
    def members(self) -> ListArray:
        owners = np.flatnonzero(self._is_member)
        keys = np.sort(self._roots[owners].astype(np.int64) << 32 | owners)
        return ListArray(compute_offsets(self.sizes), keys.astype(np.int32))

    def make_batches(self, summary: Batches) -> Batches:
        """Return the rows, by group and then by member. The first batch carries `summary`."""
        all_members = self.members.values

        def make_batch(start: int) -> Batch:
            members = all_members[start : start + BATCH_ROWS]
            roots = self._roots[members]
            columns = IdColumn(self._owners, roots), self._size_by_root[roots]
            batch = Batch.from_columns(*columns, IdColumn(self._owners, members), rows=len(members))
            if start:
                return batch
            batch.counters.update(self.counters)
            return batch._replace(summary=summary)

        return [partial(make_batch, row) for row in range(0, len(all_members) or 1, BATCH_ROWS)]


@dataclass
class GroupsComputation(Computation[GroupsOptions, GroupsPlan]):
    plan_type = GroupsPlan
    sample_recall = staticmethod(JoinRecallSample.from_sets)

    tuning: GroupsTuning = GroupsTuning()

    def estimate_cost(self, sets: SetCollection, options: GroupsOptions) -> GroupsCost:
        return GroupsCost.from_sets(sets, options, self.tuning)

    def make_batches(self, sets: SetCollection, plan: GroupsPlan) -> Batches:
        groups, summary = _find_groups(sets, plan)
        return groups.make_batches(summary)


class SummaryComputation(GroupsComputation):
    def make_batches(self, sets: SetCollection, plan: GroupsPlan) -> Batches:
        """Return the summary as the rows. A last, empty batch has the groups' counters."""
        groups, summary = _find_groups(sets, plan)
        codes, numbers = np.empty(0, np.int32), np.empty(0, np.int64)
        core_items = ListColumn(sets.items, ListArray(np.zeros(1, np.int64), codes))
        columns = IdColumn(sets.owners, codes), numbers, numbers, numbers, core_items
        return [*summary, partial(Batch, columns, groups.counters)]


def _find_groups(sets: SetCollection, plan: GroupsPlan) -> tuple[Groups, Batches]:
    """Return the groups, and their lazy summary."""
    join = Join(sets, plan)
    roots = join.find_components(join.candidates)
    del join  # frees the bitmaps and the candidates
    groups = Groups(sets.owners, roots, sets.sizes > 0, plan.options.min_size)
    totals = ItemTotals(sets.items, sets.item_counts, plan.population)
    sources = CountedItems(sets.item_codes, UNWEIGHTED)
    return groups, summarize_groups(
        groups.group_ids, groups.sizes, groups.members, sources, totals, plan.tuning
    )
