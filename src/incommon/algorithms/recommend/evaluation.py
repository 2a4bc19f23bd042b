"""Offline evaluation: splitting the links, and ranking metrics for the model and a baseline."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Self

import numpy as np

from incommon.algorithms.recommend.model import fit_model
from incommon.algorithms.recommend.options import RecommendOptions
from incommon.algorithms.recommend.report import Metrics
from incommon.algorithms.recommend.scoring import Scorer
from incommon.jit.arrays import (
    BoolMask,
    Int32Array,
    Int64Array,
    ListArray,
    compute_offsets,
    nonzero_indices,
    split_ranges,
)
from incommon.jit.bits import mix_bits
from incommon.jit.parallel import parallel_map
from incommon.sets import lists
from incommon.sets.batches import BATCH_ROWS
from incommon.sets.collection import SetCollection
from incommon.sets.dictionary import index_in

# For consecutive owners: the length of each one's ranking, and the ranked items, best first.
type RankingBatch = tuple[Int64Array, Int32Array]


@dataclass(frozen=True)
class Split:
    """Training sets, and the test links of their owners.

    `test_keys` has the sorted link keys of the test links whose item is in `training`.
    `test_counts` has each owner's number of test links, including those to unknown items.
    """

    training: SetCollection
    test_keys: Int64Array
    test_counts: Int64Array

    @classmethod
    def from_holdout(cls, sets: SetCollection, fraction: Fraction, seed: int) -> Self:
        """Hold out each link with probability `fraction`, by a hash of its ids and `seed`.

        An owner that would lose all of its links loses none.
        """
        seed_hash = mix_bits(np.array([seed + 1], np.uint64))
        salts = mix_bits(sets.owner_hashes.astype(np.uint64) + seed_hash)
        hashes = mix_bits(np.repeat(salts, sets.sizes) ^ sets.item_hashes[sets.item_codes.values])
        is_test = hashes < math.ceil(fraction * 2**64)
        test_counts = np.diff(compute_offsets(is_test)[sets.item_codes.offsets])
        is_test &= np.repeat(test_counts < sets.sizes, sets.sizes)
        test = lists.filter_values(sets.item_codes, is_test)
        training_codes = lists.filter_values(sets.item_codes, ~is_test)
        training = SetCollection(sets.owners, sets.items, training_codes)
        return cls(training, _encode_links(np.arange(len(sets)), test), test.lengths)

    @classmethod
    def from_test_sets(cls, training: SetCollection, test: SetCollection) -> Self:
        """Drop the test links that are training links, or whose owner has no training link."""
        owners = np.repeat(index_in(training.owners, test.owners), test.sizes)
        items = index_in(training.items, test.items)[test.item_codes.values]
        keys = owners.astype(np.int64) << 32 | items
        is_test = np.append(training.sizes > 0, False)[owners]  # an unknown owner has index -1
        training_keys = _encode_links(np.arange(len(training)), training.item_codes)
        is_test &= ~_is_in_sorted(keys, training_keys)
        test_counts = lists.count_values(owners[is_test], len(training))
        return cls(training, np.sort(keys[is_test & (items >= 0)]), test_counts)

    @property
    def test_owners(self) -> Int32Array:
        return nonzero_indices(self.test_counts > 0)


def evaluate_model(split: Split, options: RecommendOptions, owners: Int32Array) -> Metrics:
    """Fit on the training sets, and measure the rankings of `owners`, which have test links."""
    owner_items = lists.take_lists(split.training.item_codes, owners)
    scorer = Scorer(fit_model(split.training, options), owner_items, options.top_k)
    batches = parallel_map(scorer.score_batch, scorer.batches, "Scoring")
    rankings = ((row_counts, rows.items) for row_counts, rows in batches)
    return _compute_metrics(split, owners, rankings, options.top_k)


def evaluate_baseline(
    split: Split, top_k: int, owners: Int32Array, batch_rows: int = BATCH_ROWS
) -> Metrics:
    """Measure recommending to each of `owners` the most popular items that it does not have."""
    rankings = _rank_by_popularity(split.training, owners, top_k, batch_rows)
    return _compute_metrics(split, owners, rankings, top_k)


def _rank_by_popularity(
    sets: SetCollection, owners: Int32Array, top_k: int, batch_rows: int
) -> Iterator[RankingBatch]:
    item_count = np.count_nonzero(sets.item_counts)
    popular_items = np.argsort(-sets.item_counts, kind="stable").astype(np.int32)
    candidate_counts = np.minimum(sets.sizes[owners] + top_k, item_count)
    for first, end in split_ranges(compute_offsets(candidate_counts), batch_rows):
        batch, counts = owners[first:end], candidate_counts[first:end]
        candidates = ListArray(compute_offsets(counts), popular_items[_number_within_lists(counts)])
        owned_keys = _encode_links(batch, lists.take_lists(sets.item_codes, batch))
        is_owned = _is_in_sorted(_encode_links(batch, candidates), owned_keys)
        unowned = lists.filter_values(candidates, ~is_owned)
        ranking = lists.filter_values(unowned, _number_within_lists(unowned.lengths) < top_k)
        yield ranking.lengths, ranking.values


def _compute_metrics(
    split: Split, owners: Int32Array, rankings: Iterable[RankingBatch], top_k: int
) -> Metrics:
    discounts = 1 / np.log2(np.arange(top_k) + 2)
    hit_counts, gains = np.zeros((2, len(owners)))
    is_recommended, first = np.zeros(split.training.items.size, np.bool_), 0
    for lengths, items in rankings:
        batch = slice(first, first := first + len(lengths))
        keys = _encode_links(owners[batch], ListArray(compute_offsets(lengths), items))
        is_hit = _is_in_sorted(keys, split.test_keys)
        hit_owners = np.repeat(np.arange(len(lengths)), lengths)[is_hit]
        hit_discounts = discounts[_number_within_lists(lengths)[is_hit]]
        hit_counts[batch] = np.bincount(hit_owners, minlength=len(lengths))
        gains[batch] = np.bincount(hit_owners, hit_discounts, len(lengths))
        is_recommended[items] = True
    test_counts = split.test_counts[owners]
    ideal_gains = np.cumsum(discounts)[np.minimum(test_counts, top_k) - 1]
    return Metrics(
        recall=float(np.mean(hit_counts / test_counts)),
        ndcg=float(np.mean(gains / ideal_gains)),
        coverage=float(is_recommended.sum() / np.count_nonzero(split.training.item_counts)),
    )


def _encode_links(owners: Int32Array | Int64Array, owner_items: ListArray) -> Int64Array:
    """Return a key for each link, which sorts by owner and then by item."""
    return np.repeat(owners.astype(np.int64) << 32, owner_items.lengths) | owner_items.values


def _is_in_sorted(keys: Int64Array, sorted_keys: Int64Array) -> BoolMask:
    if not len(sorted_keys):
        return np.zeros(len(keys), np.bool_)
    is_found: BoolMask = sorted_keys.take(np.searchsorted(sorted_keys, keys), mode="clip") == keys
    return is_found


def _number_within_lists(lengths: Int64Array) -> Int64Array:
    """Return 0, 1, ... for each of some lists, end to end."""
    return np.arange(lengths.sum()) - np.repeat(compute_offsets(lengths)[:-1], lengths)
