"""The filter-and-verify similarity join behind all methods, both engines and `groups`.

One representative replaces each group of identical sets. The prefix filter or MinHash assigns the
representatives to buckets, and the bitmap filter rejects most pairs in each bucket. The remaining
candidates are verified on the sets themselves.
"""

from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from incommon.algorithms.similar import minhash, prefix_filter, union_find
from incommon.algorithms.similar.bitmap_filter import assign_bits, compute_bitmaps
from incommon.algorithms.similar.candidates import Candidates, find_candidates, merge_candidates
from incommon.algorithms.similar.options import HISTOGRAM_COUNTERS, JoinOptions
from incommon.algorithms.similar.plan import JoinPlan
from incommon.algorithms.similar.prefix_filter import PrefixFilter
from incommon.algorithms.similar.verification import (
    CandidateGraph,
    Matches,
    MatchFilter,
    Scratch,
    Verifier,
    find_matches,
)
from incommon.jit.arrays import (
    MILLION,
    BoolMask,
    Int32Array,
    Int64Array,
    ListArray,
    StringArray,
    UInt32Array,
    UInt64Array,
    UInt64Matrix,
    compute_offsets,
    nonzero_indices,
    split_ranges,
)
from incommon.jit.bits import i64
from incommon.jit.kernel import kernel
from incommon.jit.parallel import make_thread_local, parallel_map
from incommon.sets.batches import Batch, Batches, IdColumn
from incommon.sets.collection import SetCollection
from incommon.sets.duplicates import DuplicateSets
from incommon.sets.lists import filter_values, transpose_lists


class Join:
    """The self-join of `sets`, which may be a part of the input that `plan` describes."""

    def __init__(
        self, sets: SetCollection, plan: JoinPlan[Any], duplicates: DuplicateSets | None = None
    ) -> None:
        self.sets, self.plan, self.duplicates = sets, plan, duplicates or sets.duplicates
        self.options: JoinOptions = plan.options
        self.is_prefix = self.options.method == "exact"

    @property
    def representatives(self) -> Int32Array:
        """The first owner of each distinct, non-empty set."""
        return nonzero_indices((self.duplicates.rank == 0) & (self.sets.sizes > 0))

    @property
    def banding(self) -> minhash.Banding:
        return minhash.select_banding(self.options, self.plan.population)

    def make_bands(self, set_indices: Int32Array) -> Iterator[UInt64Array]:
        """Yield the postings of `set_indices`, one band at a time."""
        if not self.is_prefix:
            return minhash.make_bands(self.sets, set_indices, self.plan)
        sets, ranks, tuning = self.sets, self.plan.frequency_ranks, self.plan.tuning
        threshold, class_count = self.options.threshold, tuning.item_class_count or 0
        prefix = PrefixFilter.from_ranks(ranks, sets.item_hashes, threshold, class_count)
        return prefix_filter.make_bands(
            sets.item_codes, set_indices, prefix, tuning.prefix_batch_links
        )

    @cached_property
    def bitmaps(self) -> UInt64Matrix:
        threshold, (sets, item_hashes) = self.options.threshold, self._verified_sets
        if self.options.method == "estimate":  # the equivalent Jaccard similarity of signatures
            row_count = minhash.count_required_rows(self.options)
            threshold = Fraction(row_count, 2 * self.options.num_hashes - row_count)
        batch_links = self.plan.tuning.bitmap_batch_links
        return compute_bitmaps(sets, assign_bits(item_hashes), threshold, batch_links)

    @cached_property
    def candidates(self) -> Candidates:
        return self.filter_bands(self.make_bands(self.representatives))

    def filter_bands(self, bands: Iterable[UInt64Array]) -> Candidates:
        """Return the candidates of all `bands`, which are overwritten."""
        filter_band = partial(find_candidates, bitmaps=self.bitmaps, is_prefix=self.is_prefix)
        return merge_candidates(parallel_map(filter_band, bands, "Comparing"))

    def find_components(self, candidates: Candidates) -> Int32Array:
        """Return the smallest index in each owner's component. Empty sets are isolated."""
        all_owners = np.arange(len(self.sets), dtype=np.int32)
        parents = np.where(self.sets.sizes > 0, self.duplicates.representative, all_owners)
        union_find.unite_matches(candidates, self.bitmaps, self.verifier, parents)
        union_find.compress_paths(parents)
        return parents

    @property
    def verifier(self) -> Verifier:
        fixed_total = self.options.num_hashes if self.options.method == "estimate" else 0
        ratio = self.options.threshold.as_integer_ratio()
        return Verifier(self._verified_sets[0], *ratio, fixed_total)

    @cached_property
    def _verified_sets(self) -> tuple[ListArray, UInt32Array]:
        if self.options.method == "estimate":
            return minhash.make_signature_sets(self.sets, self.options)
        return self.sets.item_codes, self.sets.item_hashes


class MatchBatch(NamedTuple):
    """Some matches, the number of others that `top_k` dropped, and that of the items scanned."""

    matches: Matches
    dropped_count: int
    scanned_count: int


class PairFinder:
    """Lists each owner's matches in `join`: its `top_k` best, or else all with a larger index.

    With `self_indices`, the first `len(self_indices)` owners are paired only with the remaining
    ones. `self_indices[i]` is the index of the remaining owner that has the id of owner i, or -1.
    """

    def __init__(
        self, join: Join, top_k: int | None = None, self_indices: Int32Array | None = None
    ) -> None:
        self.join, owner_count, (pairs, dense, _) = join, len(join.sets), join.candidates
        if self_indices is None:
            self._selection = MatchFilter(0, np.arange(owner_count, dtype=np.int32), top_k or 0)
            # A row starts with a pair's larger index only if the smaller has a later duplicate.
            reversed_pairs = pairs if top_k else pairs[join.duplicates.successor[pairs >> 32] >= 0]
            graph = CandidateGraph.from_candidates(join.candidates, reversed_pairs, join.bitmaps)
        else:
            self._selection = MatchFilter(split := len(self_indices), self_indices, top_k or 0)
            pairs = pairs[(pairs >> 32 < split) & (pairs.astype(np.int32) >= split)]
            candidates = Candidates(pairs, filter_values(dense, dense.values >= split))
            by_set = transpose_lists(filter_values(dense, dense.values < split), owner_count)
            graph = CandidateGraph.from_candidates(candidates, pairs[:0], join.bitmaps)
            graph = graph._replace(buckets_by_set=by_set)
        self._graph = graph
        self._get_scratch = make_thread_local(partial(Scratch.allocate, owner_count, top_k or 0))

    def find_first_owners(self) -> Int32Array:
        """Return the owners that a row can start with."""
        duplicates, (neighbors, _, buckets_by_set, _) = self.join.duplicates, self._graph
        has_candidates = neighbors.offsets[1:] != neighbors.offsets[:-1]
        if len(buckets_by_set.values):
            has_candidates |= buckets_by_set.lengths > 0
        copies = nonzero_indices(duplicates.rank > 0)
        representatives = duplicates.representative[copies]
        if not self._selection.min_index:
            has_candidates[representatives] |= self.join.sets.sizes[representatives] > 0
        has_candidates[copies] = has_candidates[representatives]
        return nonzero_indices(has_candidates)

    def find_involved_owners(self) -> Int32Array:
        """Return the owners that can occur in a row."""
        is_involved = np.zeros(len(self.join.sets), np.bool_)
        is_involved[self.find_first_owners()] = is_involved[self._graph.neighbors.values] = True
        return nonzero_indices(is_involved[self.join.duplicates.representative])

    def count_candidates(self, owners: Int32Array) -> Int64Array:
        """Return an upper bound on the number of matches of each of `owners`."""
        duplicates = self.join.duplicates
        return self._graph.sum_candidate_weights(duplicates.representative[owners], duplicates.size)

    def make_match_batches(self, mask: BoolMask | None = None) -> list[Callable[[], MatchBatch]]:
        """Return the matches as lazy batches: all, or those whose first owner is in `mask`."""
        owners, representative = self.find_first_owners(), self.join.duplicates.representative
        owners = owners if mask is None else owners[mask[owners]]
        owners = np.sort(representative[owners].astype(np.int64) << 32 | owners).astype(np.int32)
        max_rows, tuning = self._selection.top_k or len(self.join.sets), self.join.plan.tuning
        offsets = compute_offsets(np.minimum(self.count_candidates(owners), max_rows))
        ranges = split_ranges(offsets, tuning.match_batch_rows, tuning.match_batch_owners)
        return [
            partial(self._find_matches, owners[start:end], int(offsets[end] - offsets[start]))
            for start, end in ranges
        ]

    def make_batches(self, mask: BoolMask | None = None) -> Batches:
        """Return the result of `make_match_batches` as rows."""

        def make_batch(find: Callable[[], MatchBatch]) -> Batch:
            (matches, dropped_count, _), ids = find(), self.join.sets.owners
            return make_row_batch(matches, ids, ids, beyond_top_k=dropped_count)

        return [partial(make_batch, find) for find in self.make_match_batches(mask)]

    def count_degrees(self, mask: BoolMask | None = None) -> tuple[Int64Array, int]:
        """Return the number of those rows that contain each owner, and of the items scanned."""
        degrees, scanned_count = np.zeros(len(self.join.sets), np.int64), 0
        for find in self.make_match_batches(mask):
            matches, _, scanned = find()
            degrees += np.bincount(np.append(matches.first, matches.second), minlength=len(degrees))
            scanned_count += scanned
        return degrees, scanned_count

    def _find_matches(self, owners: Int32Array, capacity: int) -> MatchBatch:
        join, scratch, out = self.join, self._get_scratch(), Matches.allocate(capacity)
        row_count, *counts = find_matches(
            owners, join.duplicates, self._graph, join.verifier, self._selection, scratch, out
        )
        return MatchBatch(Matches(*(column[:row_count] for column in out)), *counts)


def make_row_batch(
    matches: Matches, first_ids: StringArray, second_ids: StringArray, **counters: int
) -> Batch:
    distances = np.empty(len(matches.first), np.int64)
    histogram = np.zeros(len(HISTOGRAM_COUNTERS), np.int64)
    _fill_distances(matches, distances, histogram)
    owners = IdColumn(first_ids, matches.first), IdColumn(second_ids, matches.second)
    counters |= zip(HISTOGRAM_COUNTERS, histogram.tolist(), strict=True)
    return Batch.from_columns(distances, *owners, rows=len(distances), **counters)


@kernel
def _fill_distances(matches: Matches, out: Int64Array, histogram: Int64Array) -> None:
    """Write each distance in millionths, rounded half to even, and count it in `histogram`."""
    for row in range(len(matches.first)):
        overlap, total = i64(matches.overlap[row]), i64(matches.total[row])
        histogram[min(len(histogram) * overlap // total, len(histogram) - 1)] += 1
        quotient, remainder = divmod((total - overlap) * MILLION, total)
        out[row] = quotient + (2 * remainder + quotient % 2 > total)
