"""Ground truth for the recall check: a sample of sets, the probes, against all sets.

It uses brute force, and shares no logic with the join that it checks.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from incommon.algorithms.plan import Plan
from incommon.algorithms.similar.minhash import count_required_rows, select_banding
from incommon.algorithms.similar.options import JoinOptions
from incommon.jit.arrays import (
    Float64Array,
    Int32Array,
    Int64Array,
    ListArray,
    UInt8Array,
    compute_offsets,
    nonzero_indices,
    split_ranges,
)
from incommon.jit.bits import u32, u64
from incommon.jit.kernel import inline_kernel, kernel
from incommon.jit.parallel import parallel_map
from incommon.sets.collection import SetCollection
from incommon.sets.dictionary import index_in
from incommon.sets.lists import get_list

# The probes are compared in rounds.
ROUND_PROBES = 512
ROUND_LINKS = 2**16 - 1  # bounds a round's incidence matrix, and fits the 16-bit overlap counts
# Rounds are added until this many probes have a match: a correct job cannot miss them all.
MIN_MATCHED_PROBES = 20
LANES = 64  # probes are counted in multiples of this, which vectorize without a remainder loop


class RecallLimits(NamedTuple):
    max_work: int = 100_000_000  # links and items scanned by all rounds: a second or two
    max_matches: int = 100  # kept for each probe
    batch_sets: int = 4096


DEFAULT_LIMITS = RecallLimits()


class GroundTruthMatch(NamedTuple):
    """Sorts in the order of `top_k`. Without `top_k` it sorts by id, which biases no similarity."""

    sort_key: Fraction
    owner: str
    similarity: Fraction
    fingerprints: frozenset[int]


@dataclass(frozen=True)
class JoinRecallSample:
    """Each probe's first matches among the distinct sets of one or more partitions."""

    options: JoinOptions
    rounds: list[SetCollection]
    matches: dict[str, list[GroundTruthMatch]]
    distinct_set_count: int
    limits: RecallLimits

    @classmethod
    def from_sets(
        cls,
        sets: SetCollection,
        options: JoinOptions,
        partition_count: int,
        limits: RecallLimits = DEFAULT_LIMITS,
    ) -> Self:
        """Draw probes from `sets`, one of `partition_count` partitions, and match them in it."""
        sample = cls(options, [], {}, len(_find_distinct_sets(sets)), limits)
        round_work = partition_count * (sets.link_count + 10 * sets.items.size)
        for probes in _draw_rounds(sets):
            sample.rounds.append(probes)
            sample.matches.update(sample._find_matches(probes, sets))
            has_enough = len(sample.matches) * partition_count >= MIN_MATCHED_PROBES
            if has_enough or (len(sample.rounds) + 1) * round_work > limits.max_work:
                break
        return sample

    def match_partition(self, sets: SetCollection) -> Self:
        """Return the matches of the same probes in another partition."""
        matches = dict(item for probes in self.rounds for item in self._find_matches(probes, sets))
        return replace(self, matches=matches, distinct_set_count=len(_find_distinct_sets(sets)))

    def merge(self, other: Self) -> Self:
        matches = {
            probe: sorted(self.matches.get(probe, []) + other.matches.get(probe, []))[: self._limit]
            for probe in self.matches | other.matches
        }
        set_count = self.distinct_set_count + other.distinct_set_count
        return replace(self, matches=matches, distinct_set_count=set_count)

    @property
    def counters(self) -> dict[str, int]:
        count = sum(map(len, self.rounds))
        return {"sampled_sets": count, "unsampled_sets": self.distinct_set_count - count}

    def encode_true_pairs(self, plan: Plan[Any]) -> Iterator[bytes]:
        """Yield `probe<TAB>match<TAB>miss probability` once for each pair of distinct sets."""
        seen = set()
        for probe, matches in self.matches.items():
            for _, owner, similarity, fingerprints in matches:
                if fingerprints not in seen:
                    seen.add(fingerprints)
                    probability = _compute_miss_probability(plan, float(similarity))
                    yield f"{probe}\t{owner}\t{probability}\n".encode()

    @property
    def _top_k(self) -> int | None:
        return getattr(self.options, "top_k", None)

    @property
    def _limit(self) -> int:
        return min(self._top_k or self.limits.max_matches, self.limits.max_matches)

    def _find_matches(
        self, probes: SetCollection, sets: SetCollection
    ) -> Iterator[tuple[str, list[GroundTruthMatch]]]:
        matches: dict[str, list[GroundTruthMatch]] = {}
        for probe, owner, overlap, union in self._select_rows(probes, sets).tolist():
            probe_id, owner_id = probes.owners.get_string(probe), sets.owners.get_string(owner)
            if probe_id != owner_id:
                similarity = Fraction(overlap, union)
                pair = frozenset((int(probes.fingerprints[probe]), int(sets.fingerprints[owner])))
                match = GroundTruthMatch(
                    -similarity * bool(self._top_k), owner_id, similarity, pair
                )
                matches.setdefault(probe_id, []).append(match)
        return ((probe, sorted(found)[: self._limit]) for probe, found in matches.items())

    def _select_rows(self, probes: SetCollection, sets: SetCollection) -> Int32Array:
        """Return each probe's first `_limit + 1` rows, one of which may be the probe itself."""

        def get_sort_keys(rows: Int32Array) -> Float64Array:
            return np.asarray(rows[:, 2] / rows[:, 3] * -bool(self._top_k))

        best, key_limits = np.empty((0, 4), np.int32), np.full(len(probes), np.inf)
        # The batches are ordered by owner, so a later row loses a tie.
        for rows in _compare_all(probes, sets, self.options.threshold, self.limits.batch_sets):
            best = np.concatenate([best, rows[get_sort_keys(rows) < key_limits[rows[:, 0]]]])
            best = best[np.lexsort((best[:, 1], get_sort_keys(best), best[:, 0]))]
            ranks = np.arange(len(best)) - np.searchsorted(best[:, 0], best[:, 0])
            last, best = best[ranks == self._limit], best[ranks <= self._limit]
            key_limits[last[:, 0]] = get_sort_keys(last)
        return best


class _ProbeMatrix(NamedTuple):
    """The probes of one round, by ascending size.

    Attributes:
        incidence: uint8[probes' items, ROUND_PROBES], 1 where the probe has the item.
        item_rows: The row in `incidence` of each item of the other sets, or -1.
    """

    incidence: UInt8Array
    item_rows: Int32Array
    sizes: Int64Array


def _compute_miss_probability(plan: Plan[JoinOptions], similarity: float) -> float:
    if plan.options.method == "exact":
        return 0.0
    if plan.options.method == "minhash":
        return select_banding(plan.options, plan.population).compute_miss_probability(similarity)
    n = plan.options.num_hashes
    return sum(
        math.comb(n, k) * similarity**k * (1 - similarity) ** (n - k)
        for k in range(count_required_rows(plan.options))
    )


def _find_distinct_sets(sets: SetCollection) -> Int32Array:
    return nonzero_indices((sets.duplicates.rank == 0) & (sets.sizes > 0))


def _draw_rounds(sets: SetCollection) -> Iterator[SetCollection]:
    """Yield the distinct sets in the order of their owners' hashes, each round sorted by size."""
    owners = _find_distinct_sets(sets)
    owners = owners[sets.sizes[owners] < ROUND_LINKS]
    owners = owners[np.argsort(sets.owner_hashes[owners])]
    for start, end in split_ranges(compute_offsets(sets.sizes[owners]), ROUND_LINKS, ROUND_PROBES):
        probes = owners[start:end]
        yield sets.take_owners(probes[np.argsort(sets.sizes[probes])])


def _compare_all(
    probes: SetCollection, sets: SetCollection, threshold: Fraction, batch_sets: int
) -> Iterator[Int32Array]:
    """Yield batches of rows (probe, owner, overlap, union size) for all matches."""
    numerator, denominator = ratio = threshold.as_integer_ratio()
    incidence = np.zeros((probes.items.size, ROUND_PROBES), np.uint8)
    incidence[probes.item_codes.values, np.repeat(np.arange(len(probes)), probes.sizes)] = 1
    matrix = _ProbeMatrix(incidence, index_in(probes.items, sets.items), probes.sizes)

    def compare_batch(start: int) -> Int32Array:
        sizes = sets.sizes[start : start + batch_sets]
        low = np.searchsorted(probes.sizes * denominator, sizes * numerator)
        high = np.searchsorted(probes.sizes * numerator, sizes * denominator, side="right")
        ranges, scratch = np.column_stack([low, high]), np.empty(ROUND_PROBES, np.uint16)
        out = np.empty(((high - low).sum(), 4), np.int32)
        count = _compare_sets(sets.item_codes, start, ranges, matrix, ratio, scratch, out)
        return out[:count].copy()

    return parallel_map(compare_batch, range(0, len(sets), batch_sets))


@kernel
def _compare_sets(
    sets: ListArray,
    start: int,
    ranges: Int64Array,
    probes: _ProbeMatrix,
    threshold: tuple[int, int],
    overlaps: NDArray[np.uint16],
    out: Int32Array,
) -> int:
    """Write the rows of `_compare_all`, and return their number.

    Set `start + i` is compared with the probes from `ranges[i, 0]` to `ranges[i, 1]`: the sizes of
    the others exclude a match.
    """
    count, (numerator, denominator) = 0, threshold
    for index in range(len(ranges)):
        items, low, high = get_list(sets, start + index), ranges[index, 0], ranges[index, 1]
        min_overlap = -(-len(items) * numerator // denominator)  # the union contains the set
        if low == high or _count_probe_items(items, probes) < min_overlap:
            continue
        if _count_overlaps(items, probes, low, high, overlaps) < min_overlap:
            continue
        for probe in range(low, high):
            union = len(items) + probes.sizes[u64(probe)] - overlaps[u64(probe)]
            if overlaps[u64(probe)] * denominator >= union * numerator:
                out[count, 0], out[count, 1] = probe, start + index
                out[count, 2], out[count, 3] = overlaps[probe], union
                count += 1
    return count


@inline_kernel
def _count_probe_items(items: Int32Array, probes: _ProbeMatrix) -> int:
    """Return the number of `items` that occur in any probe."""
    count = 0
    for item in items:
        count += probes.item_rows[u32(item)] >= 0
    return count


@inline_kernel
def _count_overlaps(
    items: Int32Array, probes: _ProbeMatrix, low: int, high: int, out: NDArray[np.uint16]
) -> int:
    """Fill at least `out[low:high]` with the overlaps of `items`, and return their maximum."""
    start, width = u64(low // LANES * LANES), ((high - 1) // LANES - low // LANES + 1) * LANES
    for lane in range(width):
        out[start + u64(lane)] = 0
    for item in items:
        row = probes.item_rows[u32(item)]
        if row >= 0:
            incidence = probes.incidence[row]
            for lane in range(width):
                out[start + u64(lane)] += incidence[start + u64(lane)]
    maximum = out[start]
    for lane in range(width):
        maximum = max(maximum, out[start + u64(lane)])
    return int(maximum)
