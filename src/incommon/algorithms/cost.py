"""Cost estimates, which plan a job and refuse one that exceeds its limits before it starts."""

import math
from collections import Counter
from typing import NamedTuple, Protocol, Self

import numpy as np

from incommon.algorithms.plan import Plan
from incommon.config.jobs import JobOptions
from incommon.config.option_style import format_option_name, format_options
from incommon.errors import Refusal
from incommon.jit.arrays import Int64Array, UInt32Array
from incommon.sets.collection import SetCollection

COMPARISONS_PER_RECORD = 1000  # take about as long as one record of `Plan.record_count`


class CostEstimate[OptionsT: JobOptions](Protocol):
    """A small, mergeable summary of one or more partitions of the owners."""

    def merge(self, other: Self) -> Self:
        """Return the summary of the partitions of both."""

    def make_plan(self, file_count: int) -> Plan[OptionsT]:
        """Return the plan. Raise Refusal if the job is expected to exceed a limit."""


class Cost(NamedTuple):
    rows: float
    comparisons: float

    @classmethod
    def get_limit(cls, options: JobOptions, owner_count: int) -> Cost:
        """Return the configured limits. The defaults scale with `owner_count` above a million."""
        scale = max(owner_count, 1_000_000)
        return cls(options.max_rows or 1_000 * scale, options.max_comparisons or 50_000 * scale)

    def exceeds(self, limit: Cost) -> bool:
        return self.rows > limit.rows or self.comparisons > limit.comparisons

    def make_refusal(self, limit: Cost, cause: str, remedies: list[str]) -> Refusal:
        """Each of `remedies` must be sufficient on its own to bring the job within `limit`."""
        excesses, required = [], {}
        for name, estimate, maximum in zip(self._fields, self, limit, strict=True):
            if estimate > maximum:
                unit = 10 ** max(len(str(int(estimate))) - 3, 0)  # for three significant digits
                required[f"max_{name}"] = value = math.ceil(estimate / unit) * unit
                option = format_option_name(f"max_{name}")
                excesses.append(f"about {value:,} {name} ({option} is {maximum:,})")
        lines = [cause, *remedies, f"{format_options(**required)} runs it as it is"]
        return Refusal(f"this job would take {' and '.join(excesses)}. " + "\n  ".join(lines))


def count_sizes(sizes: Int64Array) -> Counter[int]:
    """Return the histogram of the positive values of `sizes`."""
    values, counts = np.unique(sizes[sizes > 0], return_counts=True)
    return Counter(dict(zip(values.tolist(), counts.tolist(), strict=True)))


class KmvSketch(NamedTuple):
    """Counts distinct items by their `capacity` smallest hashes, to within 1 / sqrt(capacity)."""

    hashes: UInt32Array
    capacity: int

    @classmethod
    def from_sets(cls, sets: SetCollection, capacity: int) -> KmvSketch:
        return cls(np.sort(sets.item_hashes)[:capacity].copy(), capacity)

    def merge(self, other: KmvSketch) -> KmvSketch:
        return self._replace(hashes=np.union1d(self.hashes, other.hashes)[: self.capacity])

    @property
    def estimated_count(self) -> int:
        if len(self.hashes) < self.capacity:
            return len(self.hashes)
        return (self.capacity << 32) // (int(self.hashes[-1]) + 1)


class HeavyHitters(NamedTuple):
    """The hashes and owner counts of the most frequent items, by ascending count."""

    hashes: UInt32Array
    counts: Int64Array

    @classmethod
    def from_sets(cls, sets: SetCollection, capacity: int) -> HeavyHitters:
        return cls(sets.item_hashes, sets.item_counts)._select_top(capacity)

    def merge(self, other: HeavyHitters) -> HeavyHitters:
        hashes, indices = np.unique(np.append(self.hashes, other.hashes), return_inverse=True)
        counts = np.bincount(indices, np.append(self.counts, other.counts)).astype(np.int64)
        return HeavyHitters(hashes, counts)._select_top(max(len(self.hashes), len(other.hashes)))

    def _select_top(self, capacity: int) -> HeavyHitters:
        keys = self.counts << 32 | self.hashes
        if len(keys) > capacity:
            keys = np.partition(keys, -capacity)[-capacity:]
        keys.sort()
        return HeavyHitters(keys.astype(np.uint32), keys >> 32)
