"""The R-S join behind `against`: it pairs the owners of one input with those of another."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from incommon.algorithms.cost import Cost
from incommon.algorithms.similar import top_k_search
from incommon.algorithms.similar.bitmap_filter import assign_bits, compute_bitmaps, may_be_similar
from incommon.algorithms.similar.cost import (
    SUGGESTED_TOP_K,
    JoinCost,
    describe_minhash_remedy,
    describe_top_k_remedy,
)
from incommon.algorithms.similar.join import Join, PairFinder
from incommon.algorithms.similar.options import SimilarOptions
from incommon.algorithms.similar.plan import JoinTuning
from incommon.algorithms.similar.postings import PREFIX_SHIFT, get_set_index
from incommon.algorithms.similar.prefix_filter import (
    PrefixFilter,
    count_slots,
    make_postings,
    rank_slots,
)
from incommon.algorithms.similar.sampling import COMPARISON_COST
from incommon.errors import Refusal
from incommon.jit.arrays import (
    BoolMask,
    Int32Array,
    ListArray,
    UInt64Array,
    UInt64Matrix,
    compute_offsets,
    nonzero_indices,
    split_ranges,
)
from incommon.jit.bits import u64
from incommon.jit.kernel import kernel
from incommon.jit.parallel import parallel_map
from incommon.sets.batches import Batches
from incommon.sets.collection import SetCollection
from incommon.sets.dictionary import dictionary_encode_sorted, index_in
from incommon.sets.duplicates import find_duplicate_sets
from incommon.sets.ids import concatenate_ids
from incommon.sets.lists import count_values, recode_values

MIN_PREFILTER_RATIO = 8  # an input is prefiltered if it is this many times larger than the other
MAX_TESTS_PER_SET = 200  # above this, the prefilter saves no time
MAX_BATCH_PAIRS = 1 << 28  # bounds the work before the prefilter notices that it saves no time
RANKED_LINKS = 1 << 21  # enough to rank the items by frequency
MAX_SAMPLED_OWNERS, MAX_SAMPLED_PAIRS = 256, 1 << 20  # for the cost estimate


class _PrefixIndex(NamedTuple):
    """Sorted postings. Those with `posting >> shift == slot` start at `offsets[slot]`."""

    postings: UInt64Array
    offsets: Int32Array
    shift: int
    bitmaps: UInt64Matrix


def join_inputs(
    sets: SetCollection,
    others: SetCollection,
    options: SimilarOptions,
    shares_ids: bool,
    tuning: JoinTuning,
) -> tuple[SimilarOptions, Batches]:
    """Return `options` with the method that runs, and the rows.

    If `shares_ids`, an id in both inputs is one owner, which is not paired with itself.
    """
    minhash_options = replace(options, method="minhash")
    plan_minhash = partial(join_inputs, sets, others, minhash_options, shares_ids, tuning)
    population = int(np.count_nonzero(sets.sizes) + np.count_nonzero(others.sizes))
    if options.method != "estimate":
        others = _prefilter_sets(others, sets, options.threshold, tuning)
        sets = _prefilter_sets(sets, others, options.threshold, tuning)
    both = _concatenate_sets(sets, others)
    # `JoinCost` does not count matches, so a cluster within one input adds almost nothing to it.
    plan = replace(JoinCost.from_sets(both, options, tuning), population=population).make_plan(1)
    keys = both.fingerprints ^ (np.arange(len(both)) < len(sets)).astype(np.uint64)
    join = Join(both, plan, find_duplicate_sets(both.item_codes, keys))
    indices = index_in(others.owners, sets.owners)
    indices = np.where((indices >= 0) & shares_ids, indices + np.int32(len(sets)), np.int32(-1))
    finder = PairFinder(join, options.top_k, indices)
    cost, limit = _estimate_cost(finder), Cost.get_limit(options, population)
    if top_k_search.is_applicable(options):
        self_search = top_k_search.estimate_cost(len(others), others.item_counts, options)
        search_cost = Cost(cost.rows, self_search.comparisons * len(sets) / max(len(others), 1))
        search_time = top_k_search.estimate_time(search_cost, others.link_count, tuning)
        if search_time < cost.comparisons * COMPARISON_COST:
            _validate_limits(search_cost, limit, options, len(sets), plan_minhash)
            batches = top_k_search.make_batches(sets, options, others, shares_ids)
            return replace(options, method="exact"), batches
    _validate_limits(cost, limit, options, len(sets), plan_minhash)
    return plan.options, finder.make_batches()


def _prefilter_sets(
    large: SetCollection, small: SetCollection, threshold: Fraction, tuning: JoinTuning
) -> SetCollection:
    """Return the sets of `large` that have a candidate in `small`, or all if that is no faster.

    Only `small` is indexed. `large` is scanned in batches that fit in the CPU cache.
    """
    if len(small) * MIN_PREFILTER_RATIO > len(large):
        return large
    item_counts = count_values(large.item_codes.values[:RANKED_LINKS], large.items.size)
    ranks = rank_slots(count_slots(large.item_hashes, item_counts))
    index, item_bits = _build_index(small, ranks, threshold, tuning), assign_bits(large.item_hashes)
    prefix = PrefixFilter.from_ranks(ranks, large.item_hashes, threshold)
    offsets, has_candidate = large.item_codes.offsets, np.zeros(len(large), np.bool_)

    def probe_batch(bounds: tuple[int, int]) -> int:
        start, end = bounds
        batch = large.item_codes._replace(offsets=offsets[start : end + 1])
        postings = make_postings(batch, np.arange(end - start, dtype=np.int32), prefix)
        bitmaps = compute_bitmaps(batch, item_bits, threshold, tuning.bitmap_batch_links)
        return _probe_index(postings, bitmaps, index, has_candidate[start:end])

    max_batch_sets = MAX_BATCH_PAIRS // (len(small) + 1) or 1
    batches = split_ranges(offsets, tuning.prefix_batch_links, max_batch_sets)
    test_counts = accumulate(parallel_map(probe_batch, batches, "Prefiltering"))
    for (_, end), test_count in zip(batches, test_counts, strict=True):
        if test_count > MAX_TESTS_PER_SET * end:
            return large
    return large.take_owners(nonzero_indices(has_candidate))


def _build_index(
    sets: SetCollection, slot_ranks: str, threshold: Fraction, tuning: JoinTuning
) -> _PrefixIndex:
    prefix = PrefixFilter.from_ranks(slot_ranks, sets.item_hashes, threshold)
    representatives = nonzero_indices(sets.duplicates.rank == 0)
    postings = np.sort(make_postings(sets.item_codes, representatives, prefix))
    bits = min(len(postings).bit_length() + 2, 64 - PREFIX_SHIFT)
    offsets = compute_offsets(count_values((postings >> 64 - bits).astype(np.int32), 1 << bits))
    bitmaps = compute_bitmaps(
        sets.item_codes, assign_bits(sets.item_hashes), threshold, tuning.bitmap_batch_links
    )
    return _PrefixIndex(postings, offsets.astype(np.int32), 64 - bits, bitmaps)


@kernel
def _probe_index(
    postings: UInt64Array, bitmaps: UInt64Matrix, index: _PrefixIndex, out: BoolMask
) -> int:
    """Mark in `out` each set that has a candidate in `index`. Return the number of tests."""
    test_count = 0
    for posting in postings:
        set_index, slot = get_set_index(posting), posting >> u64(index.shift)
        if out[set_index]:
            continue
        for other in index.postings[index.offsets[slot] : index.offsets[slot + u64(1)]]:
            test_count += 1
            if may_be_similar(bitmaps[set_index], index.bitmaps[get_set_index(other)]):
                out[set_index] = True
                break
    return test_count


def _concatenate_sets(first: SetCollection, second: SetCollection) -> SetCollection:
    """Return the owners of `first` and then those of `second`. An id may occur in both."""
    items, codes = dictionary_encode_sorted(concatenate_ids([first.items, second.items]))
    values = (first.item_codes.values, second.item_codes.values)
    recoded = map(recode_values, values, np.split(codes, [first.items.size]), strict=True)
    offsets = compute_offsets(np.append(first.sizes, second.sizes))
    owners = concatenate_ids([first.owners, second.owners])
    return SetCollection(owners, items, ListArray(offsets, np.concatenate([*recoded])))


def _estimate_cost(finder: PairFinder) -> Cost:
    """Extrapolate from the rows of a systematic sample of the first input's owners."""
    duplicates, owners = finder.join.duplicates, finder.find_first_owners()
    pair_count = int(finder.count_candidates(owners).sum())
    sample = owners[:: max(len(owners) // MAX_SAMPLED_OWNERS, pair_count // MAX_SAMPLED_PAIRS) + 1]
    is_sampled = np.zeros(len(finder.join.sets), np.bool_)
    is_sampled[sample] = True
    degrees, scanned_count = finder.count_degrees(is_sampled)
    # Identical sets are verified only once.
    scanned_per_set = scanned_count / max(len(np.unique(duplicates.representative[sample])), 1)
    row_count = degrees[sample].sum() * len(owners) / max(len(sample), 1)
    return Cost(row_count, scanned_per_set * int(np.count_nonzero(duplicates.rank[owners] == 0)))


def _validate_limits(
    cost: Cost,
    limit: Cost,
    options: SimilarOptions,
    owner_count: int,
    plan_minhash: Callable[[], object],
) -> None:
    """`plan_minhash` raises Refusal unless MinHash fits. Its batches are lazy, so it is cheap."""
    if not cost.exceeds(limit):
        return
    remedies = []
    if options.method == "exact" and cost.rows <= limit.rows:
        with suppress(Refusal):
            plan_minhash()
            remedies.append(describe_minhash_remedy())
    if cost.comparisons <= limit.comparisons and (top_k := int(limit.rows // owner_count)):
        remedies.append(describe_top_k_remedy(min(top_k, SUGGESTED_TOP_K)))
    cause = "Many owners of the first input are similar to many of the second."
    raise cost.make_refusal(limit, cause, remedies)
