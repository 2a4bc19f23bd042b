"""One row for each group, computed from all its members: its core items and its score.

    core item  an item that more than half of the members hold
    rarity     log2((outside owners + 2) / (outside owners that hold the item + 1))
    score      log2(size) * sum of (share of members that hold it * rarity) over the core items
               / sqrt(mean set size of the members)

The logarithm of the size keeps a huge group of common items below a small one of rare items. With
the square root, neither a pair of very large sets nor many one-item sets outrank a cluster of
near-duplicates.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from incommon.algorithms.groups.cost import GroupsTuning
from incommon.algorithms.similar.verification import prefetch_list
from incommon.jit.arrays import (
    MILLION,
    ArrayBlock,
    Int32Array,
    Int64Array,
    ListArray,
    StringArray,
    compute_offsets,
    split_ranges,
)
from incommon.jit.bits import u32, u64
from incommon.jit.kernel import inline_kernel, kernel
from incommon.jit.parallel import make_thread_local, parallel_map
from incommon.sets.batches import Batch, IdColumn, ListColumn
from incommon.sets.lists import get_list, take_lists

# Rarities are summed as fixed-point integers, so that no order of summation changes a score.
RARITY_SCALE = 1 << 20
UNWEIGHTED = np.empty(0, np.int32)


class CountedItems(NamedTuple):
    """Lists of item codes. `counts` is parallel to `items.values`, or UNWEIGHTED for all ones."""

    items: ListArray
    counts: Int32Array


class ItemTotals(NamedTuple):
    """`counts[i]` owners of the whole input hold `items[i]`, and `population` hold any item."""

    items: StringArray
    counts: Int64Array
    population: int


def summarize_groups(
    group_ids: IdColumn,
    sizes: Int64Array,
    groups: ListArray,
    sources: CountedItems,
    totals: ItemTotals,
    tuning: GroupsTuning,
) -> Iterator[Callable[[], Batch]]:
    """Yield the summary's rows, by descending score and then by id. The work starts at the first.

    Group g has `sizes[g]` members, whose items are the sum of the lists `sources[groups[g]]`.
    `group_ids` and `totals.items` are in byte order.
    """
    if not len(sizes):
        return
    get_tally = make_thread_local(lambda: np.zeros(totals.items.size, np.int32))

    def summarize_chunk(bounds: tuple[int, int]) -> ArrayBlock:
        start, end = bounds
        chunk = groups._replace(offsets=groups.offsets[start : end + 1])
        chunk_sizes = sizes[start:end]
        core, link_counts = count_group_items(chunk, sources, chunk_sizes // 2 + 1, get_tally())
        scores, shares = _compute_scores(core, chunk_sizes, link_counts, totals)
        return scores, shares, core.items.lengths, core.items.values

    chunks = parallel_map(summarize_chunk, split_ranges(groups.offsets, tuning.summary_chunk_lists))
    scores, shares, lengths, codes = map(np.concatenate, zip(*chunks, strict=True))
    core_items = ListArray(compute_offsets(lengths), codes)
    order = np.argsort(-scores, kind="stable").astype(np.int32)

    def make_batch(rows: Int32Array) -> Batch:
        return Batch.from_columns(
            IdColumn(group_ids.ids, group_ids.codes[rows]),
            sizes[rows],
            scores[rows],
            shares[rows],
            ListColumn(totals.items, take_lists(core_items, rows)),
            rows=len(rows),
        )

    for start, end in split_ranges(compute_offsets(lengths[order] + 4), tuning.summary_batch_cells):
        yield partial(make_batch, order[start:end])


def _compute_scores(
    core: CountedItems, sizes: Int64Array, link_counts: Int64Array, totals: ItemTotals
) -> tuple[Int64Array, Int64Array]:
    """Return each group's score and core share, in millionths."""

    def compute_log2(values: Int64Array) -> Int64Array:
        return np.rint(np.log2(values) * RARITY_SCALE).astype(np.int64)

    core_links = np.diff(compute_offsets(core.counts)[core.items.offsets])
    outside_terms = compute_log2(totals.counts[core.items.values] - core.counts + 1) * core.counts
    rarity_sums = compute_log2(totals.population - sizes + 2) * core_links
    rarity_sums -= np.diff(compute_offsets(outside_terms)[core.items.offsets])
    scores = np.log2(sizes) * (rarity_sums / RARITY_SCALE / sizes) / np.sqrt(link_counts / sizes)
    shares = (2 * MILLION * core_links + link_counts) // (2 * link_counts)
    return np.rint(scores * MILLION).astype(np.int64), shares


def count_group_items(
    groups: ListArray, sources: CountedItems, min_counts: Int64Array, tally: Int32Array
) -> tuple[CountedItems, Int64Array]:
    """Sum the lists `sources[groups[g]]` for each group g.

    Return the items whose sum is at least `min_counts[g]`, ascending, and the sum over all of
    each group's items. `tally` is scratch space: one zero for each item code.
    """
    indices = groups.values[groups.offsets[0] : groups.offsets[-1]]
    capacity = int((sources.items.offsets[indices + 1] - sources.items.offsets[indices]).sum())
    offsets, link_counts = np.zeros(groups.size + 1, np.int64), np.empty(groups.size, np.int64)
    codes, counts = np.empty(capacity + 1, np.int32), np.empty(capacity, np.int32)
    out = CountedItems(ListArray(offsets, codes), counts)
    _count_items(groups, sources, min_counts, tally, out, link_counts)
    return CountedItems(
        ListArray(offsets, codes[: offsets[-1]]), counts[: offsets[-1]]
    ), link_counts


@kernel
def _count_items(
    groups: ListArray,
    sources: CountedItems,
    min_counts: Int64Array,
    tally: Int32Array,
    out: CountedItems,
    link_counts: Int64Array,
) -> None:
    items, codes, last = sources.items, out.items.values, len(groups.values) - 1
    for group in range(len(link_counts)):
        start = end = out.items.offsets[group]
        link_count = 0
        for index in range(groups.offsets[group], groups.offsets[group + 1]):
            source, upcoming = groups.values[index], groups.values
            prefetch_list(items, upcoming[min(index + 8, last)], upcoming[min(index + 4, last)])
            for link in range(items.offsets[source], items.offsets[source + 1]):
                code = u32(items.values[u64(link)])
                count = sources.counts[u64(link)] if len(sources.counts) else 1
                codes[u64(end)] = code
                end += tally[code] == 0
                tally[code] += count
                link_count += count
        kept_end = start
        for code in codes[start:end]:
            if tally[u32(code)] >= min_counts[group]:
                codes[u64(kept_end)] = code
                kept_end += 1
            else:
                tally[u32(code)] = 0
        out.items.offsets[group + 1], link_counts[group] = kept_end, link_count
        _shell_sort(get_list(out.items, group))
        for index in range(start, kept_end):
            code = u32(codes[u64(index)])
            out.counts[u64(index)], tally[code] = tally[code], 0


@inline_kernel
def _shell_sort(values: Int32Array) -> None:
    """Sort in place. Most lists are already sorted, which the first loop detects."""
    sorted_count = 1
    while sorted_count < len(values) and values[sorted_count - 1] < values[sorted_count]:
        sorted_count += 1
    gap = 0
    while sorted_count < len(values) and 3 * gap + 1 < len(values):
        gap = 3 * gap + 1
    while gap:
        for index in range(gap, len(values)):
            value, target = values[index], index
            while target >= gap and values[target - gap] > value:
                values[target] = values[target - gap]
                target -= gap
            values[target] = value
        gap //= 3
