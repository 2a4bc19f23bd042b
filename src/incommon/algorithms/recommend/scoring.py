"""Scoring owners: an item's score is the sum of the weights from the owner's items to it."""

from functools import partial

import numpy as np

from incommon.algorithms.recommend import kernels
from incommon.algorithms.recommend.kernels import ScoringWorkspace, TopItems
from incommon.algorithms.recommend.model import BATCH_VISITS, Model, convert_to_ranks
from incommon.jit.arrays import Int64Array, ListArray, StringArray, compute_offsets, split_ranges
from incommon.jit.parallel import make_thread_local
from incommon.sets import lists
from incommon.sets.batches import BATCH_ROWS, Batch, Batches, IdColumn
from incommon.sets.collection import SetCollection
from incommon.sets.dictionary import index_in

TILE_SIZE = 1 << 16  # accumulators: 512 KB, which fits in a core's L2 cache
MAX_TILES = 16  # each costs a loop over the owner's items


class Scorer:
    """Ranks the items for each list of `owner_items`, whose values are item indices."""

    def __init__(
        self,
        model: Model,
        owner_items: ListArray,
        top_k: int,
        batch_visits: int = BATCH_VISITS,
        min_tile_size: int = TILE_SIZE,
    ) -> None:
        self.model, self.top_k = model, top_k
        self.owner_items = convert_to_ranks(owner_items, model.item_indices)
        self.visit_counts = lists.sum_weights(self.owner_items, np.diff(model.matrix.offsets))
        self.batches = split_ranges(
            compute_offsets(self.visit_counts), 4 * batch_visits, max(BATCH_ROWS // top_k, 1)
        )
        tile_size = max(min_tile_size, len(model.item_indices) // MAX_TILES + 1)
        self._get_accumulators = make_thread_local(lambda: np.zeros(tile_size, np.int64))

    def score_batch(self, batch: tuple[int, int]) -> tuple[Int64Array, TopItems]:
        """Return each owner's row count, and the rows: by owner, then best first, then by item."""
        first, end = batch
        owner_items = ListArray(self.owner_items.offsets[first : end + 1], self.owner_items.values)
        visit_counts = self.visit_counts[first:end]
        capacity = np.minimum(visit_counts, self.top_k).sum()
        (items, reasons), scores = np.empty((2, capacity), np.int32), np.empty(capacity, np.int64)
        rows = TopItems(items, scores, reasons)
        update_offsets, cursors = np.empty((2, owner_items.lengths.max() + 1), np.int64)
        updates = ListArray(update_offsets, np.empty(visit_counts.max() + 1, np.int32))
        heap = np.empty((2, min(self.top_k, capacity) + 1), np.int64)
        workspace = ScoringWorkspace(self._get_accumulators(), updates, cursors, *heap)
        row_counts = np.empty(end - first, np.int64)
        total = kernels.score_owners(*self.model, owner_items, workspace, row_counts, rows)
        return row_counts, TopItems(items[:total], scores[:total], reasons[:total])


def make_row_batches(model: Model, items: StringArray, sets: SetCollection, top_k: int) -> Batches:
    """Return the rows of the owners in `sets`. `items` are the ids that `model` was fitted on.

    Each batch counts its `short_owners`: those that have items, but fewer than `top_k` rows.
    """
    owner_items = sets.item_codes if sets.items is items else encode_items(sets, items)
    scorer = Scorer(model, owner_items, top_k)

    def make_batch(first: int, end: int) -> Batch:
        row_counts, rows = scorer.score_batch((first, end))
        owners = np.repeat(np.arange(first, end, dtype=np.int32), row_counts)
        is_short = (row_counts < top_k) & (sets.sizes[first:end] > 0)
        return Batch.from_columns(
            IdColumn(sets.owners, owners),
            IdColumn(items, rows.items),
            rows.scores,
            IdColumn(items, rows.reasons),
            rows=len(owners),
            short_owners=int(is_short.sum()),
            missing_rows=int((top_k - row_counts[is_short]).sum()),
        )

    return [partial(make_batch, *batch) for batch in scorer.batches]


def encode_items(sets: SetCollection, items: StringArray) -> ListArray:
    """Return each owner's items as indices into `items`, without those that it lacks."""
    indices = lists.recode_values(sets.item_codes.values, index_in(items, sets.items))
    return lists.filter_values(ListArray(sets.item_codes.offsets, indices), indices >= 0)
