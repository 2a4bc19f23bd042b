"""Joins of a sample, which estimate the work of a method and select the method for `auto`."""

import math
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from msgspec import structs

from incommon.algorithms.similar import union_find
from incommon.algorithms.similar.join import Join, PairFinder
from incommon.algorithms.similar.options import HASHING_METHODS, JoinOptions
from incommon.algorithms.similar.plan import JoinPlan
from incommon.algorithms.similar.postings import PREFIX_SHIFT, count_collisions
from incommon.algorithms.similar.prefix_filter import MAX_ITEM_CLASSES
from incommon.errors import Refusal
from incommon.jit.arrays import Int32Array, UInt64Array, nonzero_indices
from incommon.sets.collection import SetCollection, merge_sets

MAX_SAMPLE_WORK = 200_000_000  # sampled owners times their links: at most a second
MIN_SAMPLE_SIZE = 10
HASH_RANGE = 2**32
SUBSAMPLE_FACTOR = 4

# `auto` selects MinHash from this speedup: 1.5, less the error of the costs below.
MIN_SPEEDUP = 1.35
# In nanoseconds of one core. Only their ratios matter, so every machine selects the same method.
STARTUP_COST, READING_COST = 400e6, 45.0  # for any method: once, and per link
PREFIX_POSTING_COST, MINHASH_POSTING_COST = 45.0, 22.0
SIGNATURE_COST = 0.1  # per link and signature row
BITMAP_TEST_COST, VERIFICATION_COST = 0.8, 3.0  # per pair, and per item
COMPARISON_COST = 2.0  # for either of those, where they are counted together

MAX_SUB_BUCKETS = 32
MIN_SKEW_EVIDENCE = 8  # sampled postings of a skewed bucket: fewer could be sampling noise


class Sample(NamedTuple):
    """The non-empty sets whose hash is below `hash_limit`, the highest that MAX_SAMPLE_WORK allows.

    The samples of all partitions therefore merge into exactly the sample of the whole input. The
    hash is that of the owner's id. If `is_distinct`, it is that of the set, which is sampled once.
    """

    sets: SetCollection
    hash_limit: int
    is_distinct: bool

    @classmethod
    def from_sets(
        cls, sets: SetCollection, is_distinct: bool, hash_limit: int = HASH_RANGE
    ) -> Self:
        hashes = (sets.fingerprints >> 32).astype(np.uint32) if is_distinct else sets.owner_hashes
        owners = nonzero_indices((sets.sizes > 0) & (not is_distinct or sets.duplicates.rank == 0))
        if len(owners) > (max_count := math.isqrt(MAX_SAMPLE_WORK) + MIN_SAMPLE_SIZE + 1):
            owners = owners[np.argpartition(hashes[owners], max_count)[:max_count]]
        owners = owners[np.argsort(hashes[owners])]
        work = np.cumsum(sets.sizes[owners]) * np.arange(1, len(owners) + 1)
        count = max(int(np.searchsorted(work, MAX_SAMPLE_WORK, side="right")), MIN_SAMPLE_SIZE)
        if count < len(owners):
            hash_limit = min(hash_limit, int(hashes[owners[count]]) or 1)
        owners = np.sort(owners[hashes[owners] <= hash_limit - 1])
        return cls(sets.take_owners(owners), hash_limit, is_distinct)

    @property
    def rate(self) -> float:
        return self.hash_limit / HASH_RANGE

    def merge(self, other: Self) -> Self:
        hash_limit = min(self.hash_limit, other.hash_limit)
        return self.from_sets(merge_sets([self.sets, other.sets]), self.is_distinct, hash_limit)

    def draw_subsample(self) -> Self:
        if len(self.sets) < 100 * SUBSAMPLE_FACTOR:
            return self
        return self.from_sets(self.sets, self.is_distinct, self.hash_limit // SUBSAMPLE_FACTOR)


class SampleJoin[OptionsT: JoinOptions]:
    """The join of `sample` under the method of `plan`. Results are scaled to the whole input.

    A false positive is a pair of sets that share a bucket, but not a connected component.
    """

    def __init__(self, sample: Sample, plan: JoinPlan[OptionsT]) -> None:
        self.plan, self._join, self._rate = plan, Join(sample.sets, plan), sample.rate

    @property
    def posting_count(self) -> float:
        return sum(map(len, self._bands)) / self._rate

    @cached_property
    def comparison_count(self) -> float:
        """The bitmap tests and scanned items that listing all matches takes."""
        _, scanned_count = PairFinder(self._join).count_degrees()
        return (self._join.candidates.comparison_count + scanned_count) / self._rate**2

    @cached_property
    def false_positive_count(self) -> float:
        return self._collision_count - self._count_collisions(self._components)

    @cached_property
    def false_positive_items(self) -> float:
        """The items scanned to verify the false positives that pass the bitmap filter."""
        join, parents = self._join, self._components.copy()
        count = union_find.unite_matches(join.candidates, join.bitmaps, join.verifier, parents)
        return count / self._rate**2

    @property
    def indexing_time(self) -> float:
        if self._join.is_prefix:
            return self.posting_count * PREFIX_POSTING_COST
        (bands, rows), sets = self._join.banding, self._join.sets
        signature_time = int(sets.sizes.sum()) * rows * SIGNATURE_COST
        return bands * (len(sets) * MINHASH_POSTING_COST + signature_time) / self._rate

    @property
    def filter_time(self) -> float:
        return self.indexing_time + self._collision_count * BITMAP_TEST_COST

    @property
    def false_positive_time(self) -> float:
        """Matches are left out, because they cost about the same under either method."""
        test_time = self.false_positive_count * BITMAP_TEST_COST
        return test_time + self.false_positive_items * VERIFICATION_COST

    @property
    def max_false_positive_time(self) -> float:
        """The time if no candidate were a match. This bound needs no verification."""
        (pairs, dense, _), max_size = self._join.candidates, self._join.sets.sizes.max(initial=0)
        item_count = (2 * len(pairs) + np.square(dense.lengths).sum()) * max_size / self._rate**2
        return float(self._collision_count * BITMAP_TEST_COST + item_count * VERIFICATION_COST)

    def find_skewed_buckets(self, sub_bucket_size: float) -> list[tuple[int, int]]:
        """Return (24-bit key prefix, sub-bucket count) for the buckets that must be split."""
        keys, sizes = np.unique(np.concatenate(self._bands) >> PREFIX_SHIFT, return_counts=True)
        counts = np.minimum(sizes / self._rate // sub_bucket_size, MAX_SUB_BUCKETS).astype(int)
        is_skewed = (counts > 1) & (sizes >= MIN_SKEW_EVIDENCE)
        return list(zip(keys[is_skewed].tolist(), counts[is_skewed].tolist(), strict=True))

    @cached_property
    def _bands(self) -> list[UInt64Array]:
        return list(self._join.make_bands(self._join.representatives))

    @cached_property
    def _components(self) -> Int32Array:
        return self._join.find_components(self._join.candidates)

    @cached_property
    def _collision_count(self) -> float:
        return self._count_collisions(np.zeros(len(self._join.sets), np.int32))

    def _count_collisions(self, labels: Int32Array) -> float:
        count = sum(count_collisions(band, self._join.is_prefix, labels) for band in self._bands)
        return count / self._rate**2


def select_method[OptionsT: JoinOptions](
    sample: Sample, plan: JoinPlan[OptionsT], link_count: int
) -> SampleJoin[OptionsT]:
    """Return the join of `sample` under the method that will run, for pairs and groups alike."""
    if plan.options.method in HASHING_METHODS:
        return SampleJoin(sample, plan)
    exact_plan, minhash_plan = (
        structs.replace(plan, options=replace(plan.options, method=method))
        for method in ("exact", "minhash")
    )
    base_time = STARTUP_COST + link_count * READING_COST
    exact = _select_prefix_keys(sample, exact_plan, link_count, base_time)
    if plan.options.method == "exact":
        return exact
    minhash = SampleJoin(sample, minhash_plan)
    try:
        budget = (base_time + minhash.indexing_time) * MIN_SPEEDUP - base_time - exact.indexing_time
    except Refusal:  # the threshold is too low for MinHash
        return exact
    # The cheaper estimates come first.
    if exact.max_false_positive_time <= budget or exact.false_positive_time <= budget:
        return exact
    budget += minhash.false_positive_time * MIN_SPEEDUP
    return minhash if exact.false_positive_time > budget else exact


def _select_prefix_keys[OptionsT: JoinOptions](
    sample: Sample, plan: JoinPlan[OptionsT], link_count: int, base_time: float
) -> SampleJoin[OptionsT]:
    """Return the exact join on pairs of items if that is much faster, and else on single items."""
    single = SampleJoin(sample, plan)
    if plan.tuning.item_class_count is not None or single.filter_time < 2 * base_time:
        return single
    # More classes make fewer pairs, but sets that match with so few items need single items too.
    overlap = np.median(sample.sets.sizes) * float(plan.options.threshold)
    tuning = replace(plan.tuning, item_class_count=min(int(overlap / 2), MAX_ITEM_CLASSES))
    paired = SampleJoin(sample, structs.replace(plan, tuning=tuning))
    fits_in_memory = paired.posting_count <= link_count
    return paired if fits_in_memory and 2 * paired.filter_time < single.filter_time else single
