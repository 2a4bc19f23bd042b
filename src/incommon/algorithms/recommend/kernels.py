"""The inner loops of fitting and scoring.

Results do not depend on threads or batches: each floating-point sum is computed by one call in
ascending index order, and scores are integers. `sums` and `accumulators` are zero between calls.

Items are numbered by popularity rank, which keeps the hot part of each workspace in the CPU cache.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from incommon.jit.arrays import MILLION, Float64Array, Int32Array, Int64Array, ListArray
from incommon.jit.bits import i64, mix_bits, prefetch, u32, u64
from incommon.jit.kernel import inline_kernel, kernel
from incommon.sets.heap import get_entry, has_higher_score, pop_worst, push_entry, set_entry
from incommon.sets.lists import get_list

# A weight is at most MILLION, so it fits in the low bits of an accumulator, below the score.
WEIGHT_BITS = 20
WEIGHT_MASK = (1 << WEIGHT_BITS) - 1
INDEX_MASK = (1 << 31) - 1
MAX_BATCH_ROWS = 1 << (63 - 31 - WEIGHT_BITS)  # the row numbers that fit in an entry
PREFETCH_DISTANCE = 4


class TrainingData(NamedTuple):
    """The links in both directions, and the factors of the formula.

    Each list is in the byte order of its ids. `predictions` is aligned with `owner_items.values`.
    """

    owner_items: ListArray
    item_owners: ListArray
    owner_weights: Float64Array
    source_scales: Float64Array
    target_scales: Float64Array
    predictions: NDArray[np.float32]


class WeightMatrix(NamedTuple):
    """A CSR matrix with a row for each source item, by target. `weights` are millionths."""

    offsets: Int64Array
    targets: Int32Array
    weights: Int32Array


class TopItems(NamedTuple):
    """Parallel arrays of recommendations. `scores` are millionths."""

    items: Int32Array
    scores: Int64Array
    reasons: Int32Array


class ScoringWorkspace(NamedTuple):
    """For one owner and one tile of targets.

    An accumulator holds a target's score above its largest weight so far. For each of the owner's
    items, `updates` lists the accumulators whose largest weight it raised, and `cursors` has the
    offset of its next weight. `scores` and `tags` are a heap, whose tags are `item << 32 | reason`.
    """

    accumulators: Int64Array
    updates: ListArray
    cursors: Int64Array
    scores: Int64Array
    tags: Int64Array


@kernel
def add_owner_weights(
    item_owners: ListArray, owner_weights: Float64Array, totals: Float64Array
) -> None:
    """Add the weights of each item's owners to its element of `totals`."""
    for item in range(len(totals)):
        for owner in get_list(item_owners, item):
            totals[item] += owner_weights[u32(owner)]


@inline_kernel
def _prefetch_owner(data: TrainingData, link: int) -> int:
    """Prefetch the set of an owner after `link` in `item_owners`, and return its offset."""
    owners, offsets = data.item_owners.values, data.owner_items.offsets
    last = len(owners) - 1
    distant_owner = owners[u64(min(link + 2 * PREFETCH_DISTANCE, last))]
    prefetch(offsets, distant_owner)
    prefetch(data.owner_weights, distant_owner)
    offset = offsets[u32(owners[u64(min(link + PREFETCH_DISTANCE, last))])]
    for step in (0, 16, 32):  # cache lines of int32
        prefetch(data.owner_items.values, offset + step)
    return offset  # type: ignore[no-any-return]


@kernel
def predict_links(data: TrainingData, first: int, end: int, sums: Float64Array) -> None:
    """Fill `data.predictions` for the links of the target items from `first` to `end`.

    A link's prediction is the sum of the initial weights from its owner's other items to its item.
    `sums` is a workspace with an element for each item.
    """
    for target in range(first, end):
        first_link, end_link = (
            data.item_owners.offsets[target],
            data.item_owners.offsets[target + 1],
        )
        visit_count = 0
        for link in range(first_link, end_link):
            _prefetch_owner(data, link)
            owner = data.item_owners.values[link]
            weight, items = data.owner_weights[owner], get_list(data.owner_items, owner)
            visit_count += len(items)
            for source in items:
                sums[u32(source)] += weight
        sums[target] = 0.0
        for link in range(first_link, end_link):
            _prefetch_owner(data, link)
            owner = data.item_owners.values[link]
            prediction, position, items = 0.0, 0, get_list(data.owner_items, owner)
            for index in range(len(items)):
                source = u32(items[index])
                prediction += sums[source] * data.source_scales[source]
                position += index * (source == target)
            data.predictions[data.owner_items.offsets[owner] + position] = prediction
        if 4 * visit_count > len(sums):
            for index in range(len(sums)):
                sums[index] = 0.0
        else:
            for owner in get_list(data.item_owners, target):
                for source in get_list(data.owner_items, owner):
                    sums[u32(source)] = 0.0


@kernel
def fit_rows(
    data: TrainingData,
    first: int,
    limit: int,
    sums: Float64Array,
    keys: Int64Array,
    offsets: Int64Array,
    entries: Int64Array,
) -> None:
    """Write the `limit` largest weights of each source item from `first` on. Ties go by rank.

    A row is a range of `entries` between two `offsets`, in no order. An entry packs the row number,
    the target and the weight, so that sorting all entries sorts each row by target.
    `sums` is a workspace with two elements for each item. `keys` has one for each item, plus one.
    """
    for row in range(len(offsets) - 1):
        source, target_count = first + row, 0
        sums[2 * source] = 1.0  # marks it as visited, so that it is not its own target
        for link in range(data.item_owners.offsets[source], data.item_owners.offsets[source + 1]):
            offset = _prefetch_owner(data, link)
            for step in (0, 16, 32):
                prefetch(data.predictions, offset + step)
            owner = data.item_owners.values[link]
            weight, items = data.owner_weights[owner], get_list(data.owner_items, owner)
            predictions = data.predictions[data.owner_items.offsets[owner] :]
            for index in range(len(items)):
                cell = u64(2 * items[index])
                previous = sums[cell]
                keys[u64(target_count)] = items[index]
                target_count += previous == 0.0
                sums[cell] = previous + weight
                sums[cell + u64(1)] += weight * predictions[index]
        sums[2 * source] = sums[2 * source + 1] = 0.0

        source_scale = data.source_scales[source]
        for index in range(target_count):
            target = keys[index]
            cell = u64(2 * target)
            common, predicted = sums[cell], sums[cell + u64(1)]
            sums[cell] = sums[cell + u64(1)] = 0.0
            initial = common * source_scale
            weight = initial * common / (common + predicted - initial * common)
            millionths = i64(weight * data.target_scales[u64(target)] * MILLION + 0.5)
            keys[index] = millionths << 31 | INDEX_MASK - target

        _partition_largest(keys, target_count, limit)
        entry_count = offsets[row]
        for key in keys[: min(target_count, limit)]:
            target, millionths = INDEX_MASK - (key & INDEX_MASK), key >> 31
            entries[u64(entry_count)] = (row << 31 | target) << WEIGHT_BITS | millionths
            entry_count += millionths > 0
        offsets[row + 1] = entry_count


@inline_kernel
def _partition_largest(keys: Int64Array, key_count: int, limit: int) -> None:
    """Move the `limit` largest of the distinct `keys` to the front, by branchless quickselect."""
    low, high = 0, key_count
    while low < limit < high:
        pivot_index = low + i64(mix_bits(u64(keys[low] + high)) % u64(high - low))
        pivot = keys[pivot_index]
        keys[pivot_index] = keys[high - 1]
        split = low
        for index in range(low, high - 1):
            key = keys[u64(index)]
            keys[u64(index)] = keys[u64(split)]
            keys[u64(split)] = key
            split += key > pivot
        keys[high - 1] = keys[split]
        keys[split] = pivot
        if split < limit:
            low = split + 1
        else:
            high = split


@kernel
def score_owners(
    matrix: WeightMatrix,
    item_indices: Int32Array,
    owner_items: ListArray,
    workspace: ScoringWorkspace,
    row_counts: Int64Array,
    out: TopItems,
) -> int:
    """Write each owner's best unowned items to `out`, best first. Return the total row count.

    `out` names an item by its element of `item_indices`, and ties go by that. The targets are
    scored one tile of ranks at a time, so that the accumulators stay in the CPU cache.
    """
    accumulators, updates, total = workspace.accumulators, workspace.updates, 0
    for owner in range(len(row_counts)):
        sources = get_list(owner_items, owner)
        for position, source in enumerate(sources):
            workspace.cursors[position] = matrix.offsets[source]
        heap_size, worst = 0, (1, 2**63 - 1)  # any positive score beats it
        set_entry(workspace, 0, worst)
        for first in range(0, len(item_indices), len(accumulators)):
            _accumulate_tile(matrix, sources, first, workspace)
            # In reverse, a target occurs first under its reason. It is zero from then on.
            for position in range(len(sources) - 1, -1, -1):
                for slot in get_list(updates, position):
                    score = accumulators[u32(slot)] >> WEIGHT_BITS
                    accumulators[u32(slot)] = 0
                    if score >= worst[0]:
                        item, reason = item_indices[first + slot], item_indices[sources[position]]
                        entry = score, i64(item) << 32 | reason
                        if has_higher_score(workspace, entry, worst):
                            heap_size = push_entry(workspace, heap_size, entry, has_higher_score)
                            worst = get_entry(workspace, 0)
        for size in range(heap_size, 0, -1):
            row, (score, tag) = total + size - 1, pop_worst(workspace, size, has_higher_score)
            out.items[row], out.scores[row], out.reasons[row] = tag >> 32, score, u32(tag)
        row_counts[owner] = heap_size
        total += heap_size
    return total


@inline_kernel
def _accumulate_tile(
    matrix: WeightMatrix, sources: Int32Array, first: int, workspace: ScoringWorkspace
) -> None:
    """Add the weights from `sources` to the tile of targets that starts at rank `first`."""
    accumulators, updates, cursors, _, _ = workspace
    tile_size, update_count = u64(len(accumulators)), 0
    for source in sources:
        if u64(source - first) < tile_size:
            accumulators[source - first] = WEIGHT_MASK  # no weight exceeds it: it gets no update
    for position in range(len(sources)):
        upcoming = cursors[min(position + 2, len(sources) - 1)]
        for step in (0, 16, 32, 48):
            prefetch(matrix.targets, upcoming + step)
            prefetch(matrix.weights, upcoming + step)
        updates.offsets[position] = update_count
        cursor, row_end = cursors[position], matrix.offsets[sources[position] + 1]
        end = _find_tile_end(matrix.targets, cursor, row_end, first + len(accumulators))
        for index in range(u64(cursor), u64(end)):
            slot, weight = u64(matrix.targets[index] - first), i64(matrix.weights[index])
            summed = accumulators[slot] + (weight << WEIGHT_BITS)
            with_weight = summed & ~WEIGHT_MASK | weight
            accumulators[slot] = max(summed, with_weight)
            updates.values[u64(update_count)] = slot
            update_count += with_weight > summed
        cursors[position] = end
    updates.offsets[len(sources)] = update_count
    for source in sources:
        if u64(source - first) < tile_size:
            accumulators[source - first] = 0


@inline_kernel
def _find_tile_end(targets: Int32Array, start: int, end: int, bound: int) -> int:
    """Return the index of the first of the ascending `targets[start:end]` from `bound` up."""
    if start == end or targets[u64(end - 1)] < bound:
        return end
    while targets[u64(start)] < bound:
        start += 1
    return start
