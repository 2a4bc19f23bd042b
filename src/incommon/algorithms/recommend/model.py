"""Fitting the item-to-item weights.

For a source item `i`, a target item `j`, and sums over the owners `u` that have both:

    w[u]          item_count[u] ** -owner_discount, scaled to average 1 over the links
    penalty[i]    regularization * owner_count[i] ** 0.4 * mean_owner_count ** 0.6
    initial[i,j]  sum(w[u]) / (the w of all owners of i + penalty[i])
    others[i,j]   the w-weighted mean of: the sum of initial[k,j] over u's items k besides i and j
    weight[i,j]   initial[i,j] / (1 + others[i,j]) * owner_count[j] ** -popularity_discount

`initial` is the ridge regression of `j` on `i` alone. The division is one multiplicative update
towards the non-negative ridge regression of `j` on all items, with the correlation between sources
taken only from the owners of `j`. That keeps the cost at the sum of the squared set sizes, however
popular an item is. Each source keeps its `item_neighbours` largest weights, rounded to millionths.
Of equal weights it keeps the more popular target, and then the one whose id sorts first.
"""

import math
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from incommon.algorithms.recommend import kernels
from incommon.algorithms.recommend.kernels import TrainingData, WeightMatrix
from incommon.algorithms.recommend.options import PENALTY_EXPONENT, RecommendOptions
from incommon.jit.arrays import (
    BoolMask,
    Float64Array,
    Int32Array,
    Int64Array,
    ListArray,
    compute_offsets,
    split_ranges,
)
from incommon.jit.parallel import make_thread_local, parallel_map
from incommon.sets import lists
from incommon.sets.collection import SetCollection

BATCH_VISITS = 1 << 21  # the inner-loop iterations of one kernel call: about 10 ms


class Model(NamedTuple):
    """`matrix` numbers the items by popularity rank. `item_indices` has each rank's item index."""

    matrix: WeightMatrix
    item_indices: Int32Array


def convert_to_ranks(owner_items: ListArray, item_indices: Int32Array) -> ListArray:
    """Replace each item index by its position in `item_indices`."""
    ranks = np.empty_like(item_indices)
    ranks[item_indices] = np.arange(len(item_indices), dtype=np.int32)
    return ListArray(owner_items.offsets, lists.recode_values(owner_items.values, ranks))


def is_in_fit_sample(sets: SetCollection, fraction: Fraction) -> BoolMask:
    """Return a mask over the owners. It depends only on each owner's id."""
    # Multiplying permutes the hashes, so that the sample is independent of the staged files.
    return sets.owner_hashes * np.uint32(0x9E3779B1) <= math.ceil(fraction * 2**32) - 1


def fit_model(
    sets: SetCollection, options: RecommendOptions, batch_visits: int = BATCH_VISITS
) -> Model:
    """Return the weights between the items of `sets`, from the owners in `fit_sample`."""
    owner_items = sets.item_codes
    if options.fit_sample < 1:
        mask = np.repeat(is_in_fit_sample(sets, options.fit_sample), sets.sizes)
        owner_items = lists.filter_values(owner_items, mask)
    trainer = Trainer(owner_items, sets.items.size, options, batch_visits)
    matrix = concatenate_blocks(trainer.fit_blocks(), trainer.max_weight_count)
    return Model(matrix, trainer.item_indices)


class Trainer:
    """Fits the weight matrix of `owner_items`, whose values are below `item_count`."""

    def __init__(
        self,
        owner_items: ListArray,
        item_count: int,
        options: RecommendOptions,
        batch_visits: int = BATCH_VISITS,
    ) -> None:
        self.item_count, self.options = item_count, options
        owner_counts = lists.count_values(owner_items.values, item_count)
        self.item_indices = np.argsort(-owner_counts, kind="stable").astype(np.int32)
        ranked_items = convert_to_ranks(owner_items, self.item_indices)
        self.data = _prepare_training_data(ranked_items, item_count, options)
        visit_counts = lists.sum_weights(self.data.item_owners, owner_items.lengths)
        self.batches = split_ranges(
            compute_offsets(visit_counts), batch_visits, kernels.MAX_BATCH_ROWS
        )
        max_row_lengths = np.minimum(visit_counts, min(options.item_neighbours, item_count))
        self.capacity_offsets = compute_offsets(max_row_lengths)

    @property
    def max_weight_count(self) -> int:
        return int(self.capacity_offsets[-1])

    def fit_blocks(self) -> Iterator[WeightMatrix]:
        """Yield the matrix as consecutive blocks of rows."""
        get_sums = make_thread_local(lambda: np.zeros(2 * self.item_count))
        get_keys = make_thread_local(lambda: np.empty(self.item_count + 1, np.int64))

        def predict_batch(batch: tuple[int, int]) -> None:
            kernels.predict_links(self.data, *batch, get_sums()[: self.item_count])

        def fit_batch(batch: tuple[int, int]) -> WeightMatrix:
            start, end = batch
            capacity = self.capacity_offsets[end] - self.capacity_offsets[start]
            offsets, entries = np.zeros(end - start + 1, np.int64), np.empty(capacity, np.int64)
            limit = self.options.item_neighbours
            kernels.fit_rows(self.data, start, limit, get_sums(), get_keys(), offsets, entries)
            (entries := entries[: offsets[-1]]).sort()
            targets = (entries >> kernels.WEIGHT_BITS & kernels.INDEX_MASK).astype(np.int32)
            return WeightMatrix(offsets, targets, (entries & kernels.WEIGHT_MASK).astype(np.int32))

        list(parallel_map(predict_batch, self.batches, "Fitting 1/2"))
        yield from parallel_map(fit_batch, self.batches, "Fitting 2/2")


def concatenate_blocks(blocks: Iterable[WeightMatrix], capacity: int) -> WeightMatrix:
    """Stack blocks of rows with at most `capacity` weights in total, holding one at a time."""
    targets, weights = np.empty(capacity, np.int32), np.empty(capacity, np.int32)
    offsets, size = [np.zeros(1, np.int64)], 0
    for block in blocks:
        end = size + len(block.targets)
        targets[size:end], weights[size:end] = block.targets, block.weights
        offsets.append(block.offsets[1:] + size)
        size = end
    return WeightMatrix(np.concatenate(offsets), targets[:size], weights[:size])


def _prepare_training_data(
    owner_items: ListArray, item_count: int, options: RecommendOptions
) -> TrainingData:
    item_owners = lists.transpose_lists(owner_items, item_count)
    set_sizes, owner_counts = owner_items.lengths, item_owners.lengths
    link_count = len(owner_items.values)

    owner_weights = _compute_powers(set_sizes, -options.owner_discount)
    if link_count:
        owner_weights *= link_count / math.fsum(owner_weights * set_sizes)
    mean_owner_count = link_count / max(int(np.count_nonzero(owner_counts)), 1)
    penalty_scale = options.regularization * mean_owner_count ** (1 - PENALTY_EXPONENT)
    denominators = penalty_scale * _compute_powers(owner_counts, PENALTY_EXPONENT)
    kernels.add_owner_weights(item_owners, owner_weights, denominators)
    return TrainingData(
        owner_items,
        item_owners,
        owner_weights,
        np.divide(1, denominators, out=np.zeros(item_count), where=owner_counts > 0),
        _compute_powers(owner_counts, -options.popularity_discount),
        np.empty(link_count, np.float32),
    )


def _compute_powers(counts: Int64Array, exponent: float) -> Float64Array:
    """Return `max(counts, 1) ** exponent`. NumPy's own result depends on the processor."""
    frequencies = np.bincount(counts, minlength=1)
    distinct, powers = np.flatnonzero(frequencies), np.zeros(len(frequencies))
    powers[distinct] = [math.pow(max(count, 1), exponent) for count in distinct.tolist()]
    return powers[counts]
