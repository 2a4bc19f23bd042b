"""A job's output rows as columnar batches. Ids stay dictionary-encoded until they are written."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from incommon.jit.arrays import Int32Array, Int64Array, ListArray, StringArray
from incommon.jit.parallel import parallel_map

BATCH_ROWS = 1 << 16  # the approximate maximum, so that a batch stays in the CPU cache


class IdColumn(NamedTuple):
    ids: StringArray
    codes: Int32Array


class ListColumn(NamedTuple):
    ids: StringArray
    lists: ListArray


ColumnValues = IdColumn | ListColumn | Int64Array  # the last has counts or millionths


class Batch(NamedTuple):
    """Values in the order of the job's columns, and the increments of the job's counters.

    One batch of each partition may have the partition's `summary`, which is computed lazily.
    """

    columns: tuple[ColumnValues, ...]
    counters: Counter[str]
    summary: Batches | None = None

    @classmethod
    def from_columns(cls, *columns: ColumnValues, rows: int, **counters: int) -> Batch:
        return cls(columns, Counter(rows=rows, **counters))


# Batches are computed lazily, so that the same thread computes and encodes each.
Batches = Iterable[Callable[[], Batch]]


def encode_batches[T](
    batches: Batches, encode: Callable[[Batch], T], counters: Counter[str]
) -> Iterator[T]:
    """Compute and `encode` the batches in parallel, and add their counters to `counters`."""

    def process_batch(compute_batch: Callable[[], Batch]) -> tuple[T, Counter[str]]:
        batch = compute_batch()
        return encode(batch), batch.counters

    for result, batch_counters in parallel_map(process_batch, batches, "Writing"):
        counters.update(batch_counters)
        yield result
