"""Exact nearest neighbour search: builds the inverted index, and runs the kernels on it."""

from fractions import Fraction
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from incommon.algorithms.nearest import bit_sliced_counters as counters
from incommon.algorithms.nearest import kernels, measures
from incommon.algorithms.nearest.cost import MIN_BITMAP_DENSITY, estimate_bit_sliced_cost
from incommon.algorithms.nearest.kernels import InvertedIndex, Queries, SearchWorkspace
from incommon.algorithms.nearest.measures import MEASURE_KINDS, Measure
from incommon.algorithms.nearest.options import NearestOptions
from incommon.algorithms.nearest.top_k import NeighbourRows, TopKHeap
from incommon.jit.arrays import (
    Int32Array,
    Int64Array,
    ListArray,
    StringArray,
    UInt64Array,
    compute_offsets,
    nonzero_indices,
    split_ranges,
)
from incommon.jit.bits import VECTOR_WORDS
from incommon.jit.parallel import make_thread_local, parallel_map
from incommon.sets import ids, lists
from incommon.sets.batches import BATCH_ROWS, Batch, Batches, IdColumn
from incommon.sets.collection import SetCollection
from incommon.sets.dictionary import index_in

MAX_BITMAP_BITS_PER_LINK = 64  # keeps memory proportional to the input
BATCH_COMPARISONS = 1 << 23  # a few hundredths of a second


class Ranking(NamedTuple):
    """Which candidates are kept. `min_jaccard` is compared exactly."""

    measure_name: str
    top_k: int
    min_common: int = 1
    min_jaccard: Fraction = Fraction(0)

    @classmethod
    def from_options(cls, options: NearestOptions) -> Self:
        return cls(options.measure, options.top_k, options.min_common)

    def make_measure(self, item_count: int) -> Measure:
        table = measures.compute_n_log_n(item_count if self.measure_name == "llr" else 0)
        min_jaccard = self.min_jaccard.as_integer_ratio()
        return Measure(MEASURE_KINDS[self.measure_name], self.min_common, min_jaccard, table)


class SearchResult(NamedTuple):
    """`rows.neighbours` are indices into `neighbour_ids` and `neighbour_sizes`."""

    rows: NeighbourRows
    neighbour_ids: StringArray
    neighbour_sizes: Int64Array

    def drop_unused_ids(self) -> SearchResult:
        used, codes = lists.compact_codes(self.rows.neighbours, self.neighbour_ids.size)
        used_ids, sizes = ids.take_ids(self.neighbour_ids, used), self.neighbour_sizes[used]
        return SearchResult(self.rows._replace(neighbours=codes), used_ids, sizes)

    def make_batch(self, sets: SetCollection, measure: Measure) -> Batch:
        """Return the columns `id`, `other`, `score` and `shared`. `sets` are the queries."""
        rows, counts = self.rows, self.rows.common_counts
        sizes = sets.sizes.take(rows.queries), self.neighbour_sizes.take(rows.neighbours)
        return Batch.from_columns(
            IdColumn(sets.owners, rows.queries),
            IdColumn(self.neighbour_ids, rows.neighbours),
            measures.compute_score_millionths(measure.kind, *sizes, counts, rows.rank_scores),
            counts.astype(np.int64),
            rows=len(rows.queries),
        )


class NeighbourSearch:
    """Finds for each owner of `sets` the best owners of `candidates`, which default to `sets`.

    An id is never its own neighbour, unless `shares_ids` is false: equal ids in the two inputs
    are then different owners. If the inputs are partitions, the log-likelihood ratio requires the
    `measure` of the whole input. `use_bit_slicing` overrides the choice of method by cost.
    `costs` and `max_row_counts` have an element for each query, and are known before searching.
    """

    def __init__(
        self,
        sets: SetCollection,
        ranking: Ranking,
        candidates: SetCollection | None = None,
        measure: Measure | None = None,
        *,
        shares_ids: bool = True,
        use_bit_slicing: bool | None = None,
        min_bitmap_density: float = MIN_BITMAP_DENSITY,
    ) -> None:
        self.sets, self.ranking = sets, ranking
        self.candidates = sets if candidates is None else candidates
        item_codes, own_codes, item_count = _recode_queries(sets, self.candidates)
        if not shares_ids:
            own_codes = np.full_like(own_codes, -1)
        self.measure = measure or ranking.make_measure(item_count)
        self.index = _build_index(self.candidates, ranking, min_bitmap_density)
        candidate_count, lengths = len(self.index.candidates), self.index.posting_lists.lengths
        has_bitmap = self.index.bitmap_indices > 0
        item_costs, fixed_cost = estimate_bit_sliced_cost(candidate_count, lengths, has_bitmap)
        sum_by_query = partial(lists.sum_weights, item_codes)
        scan_costs, sliced_costs = parallel_map(sum_by_query, (lengths, item_costs))
        sliced_costs += fixed_cost
        is_sliced = sliced_costs < scan_costs if use_bit_slicing is None else use_bit_slicing
        is_sliced = is_sliced | (sets.sizes > kernels.MAX_SCAN_ITEMS)
        self.queries = Queries(item_codes, own_codes, is_sliced)
        self.costs = np.where(is_sliced, sliced_costs, scan_costs)
        self.max_row_counts = np.minimum(scan_costs, min(ranking.top_k, candidate_count))
        max_postings = int(scan_costs.max(initial=0, where=~is_sliced))
        sizes = candidate_count + 1, int(sets.sizes.max(initial=0)) + 1, max_postings
        self._get_workspace = make_thread_local(partial(_allocate_workspace, *sizes))

    def split_queries(self) -> list[tuple[int, int]]:
        """Return ranges of queries, each bounded in cost and in row count."""
        weights = self.costs + self.max_row_counts * (BATCH_COMPARISONS // BATCH_ROWS)
        return split_ranges(compute_offsets(weights), BATCH_COMPARISONS)

    def search_range(self, query_range: tuple[int, int]) -> NeighbourRows:
        """Return rows whose `queries` are owners of `sets`, and `neighbours` of `candidates`."""
        out = NeighbourRows.allocate(int(self.max_row_counts[slice(*query_range)].sum()))
        heap = TopKHeap.allocate(self.measure, self.candidates.sizes, self.ranking.top_k)
        row_count = kernels.search_neighbours(
            self.queries, query_range, self.index, heap, self._get_workspace(), out
        )
        return out.slice_rows(0, row_count)

    def make_batches(self) -> Batches:
        def make_batch(query_range: tuple[int, int]) -> Batch:
            rows = self.search_range(query_range)
            result = SearchResult(rows, self.candidates.owners, self.candidates.sizes)
            return result.make_batch(self.sets, self.measure)

        return [partial(make_batch, query_range) for query_range in self.split_queries()]


def _recode_queries(
    sets: SetCollection, candidates: SetCollection
) -> tuple[ListArray, Int32Array, int]:
    """Return the items and owners of `sets` as codes of `candidates`, and the joint item count."""
    item_count = int(np.count_nonzero(candidates.item_counts))
    if candidates is sets:
        return sets.item_codes, np.arange(len(sets), dtype=np.int32), item_count
    mapping = index_in(candidates.items, sets.items)
    mapping[mapping < 0] = candidates.items.size
    is_new = np.append(candidates.item_counts, 0)[mapping] == 0
    item_count += int(np.count_nonzero(sets.item_counts[is_new]))
    offsets, values = sets.item_codes
    item_codes = ListArray(offsets, lists.recode_values(values, mapping))
    return item_codes, index_in(candidates.owners, sets.owners), item_count


def _order_candidates(sets: SetCollection, ranking: Ranking) -> Int32Array:
    """Return the owners that can be a neighbour, in the order of their positions."""
    mask = sets.sizes >= ranking.min_common
    if sets.item_counts.max(initial=0) > counters.TILE_BITS:
        # Of identical sets only the first `top_k` can be selected, plus one for a query among them.
        mask &= sets.duplicates.rank <= ranking.top_k
    codes = nonzero_indices(mask)
    if ranking.measure_name == "count":
        return codes
    sizes = sets.sizes[codes].astype(np.int32)
    return codes[lists.group_indices(sizes, int(sizes.max(initial=0)) + 1).values]


def _build_index(sets: SetCollection, ranking: Ranking, min_bitmap_density: float) -> InvertedIndex:
    order = _order_candidates(sets, ranking)
    # The extra item code stands for every query item that no candidate has.
    postings = lists.transpose_lists(lists.take_lists(sets.item_codes, order), sets.items.size + 1)
    lengths, bitmap_words = postings.lengths, -(-len(order) // counters.VECTOR_BITS) * VECTOR_WORDS
    popular = nonzero_indices(lengths > min_bitmap_density * len(order))
    max_bitmaps = MAX_BITMAP_BITS_PER_LINK * len(postings.values) // max(64 * bitmap_words, 1)
    popular = popular[np.argsort(-lengths[popular], kind="stable")[:max_bitmaps]]
    bitmap_indices = np.zeros(postings.size, np.int32)
    bitmap_indices[popular] = np.arange(len(popular)) + 1
    candidates = np.column_stack([order, sets.sizes[order].astype(np.int32)])
    bitmaps = _allocate_aligned((len(popular) + 1) * bitmap_words)
    index = InvertedIndex(candidates, postings, bitmaps, bitmap_indices, bitmap_words)
    kernels.fill_bitmaps(index, popular)
    return index


def _allocate_workspace(candidate_count: int, max_items: int, max_postings: int) -> SearchWorkspace:
    """The sizes are upper bounds: pages that are never touched use no memory."""
    return SearchWorkspace(
        counts=np.zeros(candidate_count, np.uint16),
        visited=np.empty(max_postings, np.int32),
        revisited=np.empty(candidate_count, np.int32),
        cutoffs=np.empty(max_items, np.int32),
        planes=_allocate_aligned(counters.MAX_DEPTH * counters.PLANE_WORDS),
        bitmap_offsets=np.empty(max_items + counters.BITMAP_GROUP_SIZE, np.int64),
        posting_ranges=np.empty((max_items, 2), np.int64),
        mask=_allocate_aligned(VECTOR_WORDS),
    )


def _allocate_aligned(word_count: int) -> UInt64Array:
    """Return zeros that start on a cache line, so that no vector spans two lines."""
    buffer = np.zeros(word_count + VECTOR_WORDS, np.uint64)
    return buffer[-buffer.ctypes.data // 8 % VECTOR_WORDS :][:word_count]
