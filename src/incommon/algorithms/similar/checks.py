"""The checks of `similar`, and the recall check that it shares with `groups`.

Recall is measured against the true pairs that staging found by brute force for a sample of sets.
"""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from incommon.algorithms.similar.options import JoinOptions, SimilarOptions
from incommon.catalog.manifest import CheckResult
from incommon.catalog.paths import TRUE_PAIRS_FILE
from incommon.formats.results import PartBatch
from incommon.formats.staged_sets import get_partition_id
from incommon.validation.database import MalformedDataError, SqlSource
from incommon.validation.rows import RowChecks, load_sets_table, make_unmeasured_result

SIGNIFICANCE_LEVEL = 1e-6


class TruePair(NamedTuple):
    """`ids` are in the order of the pair's row. A correct job misses it with `miss_probability`."""

    probe: str
    ids: tuple[str, str]
    miss_probability: float


class RecallMeasurement(NamedTuple):
    """`scope` is empty for the whole output, and otherwise describes the part that was read."""

    expected: list[TruePair]
    missed: list[TruePair]
    scope: str


class JoinChecks[OptionsT: JoinOptions](RowChecks[OptionsT], ABC):
    """What the checks of pairs and of groups have in common."""

    def get_sql_parameters(self) -> dict[str, Any]:
        return {
            "num_hashes": self.options.num_hashes if self.options.method == "estimate" else None,
            "threshold_numerator": self.options.threshold.numerator,
            "threshold_denominator": self.options.threshold.denominator,
        }

    def load_signatures(self, sets: Iterable[tuple[Any, ...]]) -> None:
        """Replace the table `sets` by the signatures of (owner, items), as `row:value` items."""
        from incommon.algorithms.similar.minhash import compute_signature  # It loads numpy.

        def format_signature(items: list[str]) -> list[str]:
            signature = compute_signature(items, self.options)
            return [f"{row}:{value}" for row, value in enumerate(signature)]

        load_sets_table(self.database, ((owner, format_signature(items)) for owner, items in sets))

    def read_true_pairs(self, is_directed: bool) -> Iterator[TruePair]:
        text = self.run.storage.read(f"{self.run.work_directory}/{TRUE_PAIRS_FILE}").decode()
        for line in text.split("\n")[:-1]:
            probe, match, miss_probability = line.split("\t")
            ids = (probe, match) if is_directed or probe < match else (match, probe)
            yield TruePair(probe, ids, float(miss_probability))

    @abstractmethod
    def measure_recall(self) -> RecallMeasurement: ...

    def check_completeness(self) -> Iterator[CheckResult]:
        try:
            yield self._evaluate_recall(*self.measure_recall())
        except MalformedDataError as error:
            yield CheckResult("recall", "failed", str(error))

    def _evaluate_recall(
        self, expected: list[TruePair], missed: list[TruePair], scope: str
    ) -> CheckResult:
        """Also record the counts in the manifest."""
        found_count = len(expected) - len(missed)
        self.manifest.recall = {"found": found_count, "expected": len(expected)}
        detail = f"found {found_count:,} of {len(expected):,} true pairs{scope}"
        if self.options.method == "estimate" and expected:
            detail += "; the method estimate guarantees no recall"
            return CheckResult("recall", "passed" if found_count else "flagged", detail)
        if compute_p_value(missed, expected) < SIGNIFICANCE_LEVEL:
            detail += f", fewer than chance explains; missed {' and '.join(missed[0].ids)}"
            return CheckResult("recall", "failed", detail)
        is_exhaustive = not scope and self.manifest.counters.get("unsampled_sets") == 0
        can_fail = compute_p_value(expected, expected) < SIGNIFICANCE_LEVEL
        if not can_fail and (missed or not is_exhaustive):
            reason = f"{detail}, too few to distinguish lost rows from random misses"
            return make_unmeasured_result("recall", reason)
        return CheckResult("recall", "passed", detail)


class SimilarChecks(JoinChecks[SimilarOptions]):
    sql_directory = Path(__file__).with_name("sql")

    def get_sql_parameters(self) -> dict[str, Any]:
        max_millionths = round((1 - self.options.threshold) * 1_000_000)
        parameters = {"top_k": self.options.top_k, "max_millionths": max_millionths}
        return super().get_sql_parameters() | parameters

    def find_counter_violations(self) -> Iterator[str]:
        scored, written = sum(self.manifest.similarity_histogram), self.manifest.counters["rows"]
        if scored != written:
            yield f"the job scored {scored:,} rows, but wrote {written:,}"

    def check_sample(self, sample_size: int) -> CheckResult:
        if self.options.method == "estimate":
            self.load_signatures(self.database.run_script("sampled_sets"))
        return super().check_sample(sample_size)

    def measure_recall(self) -> RecallMeasurement:
        pairs, scope = list(self.read_true_pairs(is_directed=bool(self.options.top_k))), ""
        if not (rows := self.parts.all_rows):
            total = self.manifest.counters["slices"]
            rows, partitions = self._spool_prefix(total)
            pairs = [pair for pair in pairs if get_partition_id(pair.ids[0], total) in partitions]
            scope = f", in a sample of {len(partitions):,} of the output's {total:,} partitions"
        if not pairs:
            return RecallMeasurement([], [], scope)
        lines = ("\t".join(pair.ids).encode() + b"\n" for pair in pairs)
        true_pairs = self.database.spool_tsv("true", ("user_a", "user_b"), lines)
        fragments = {"true_pairs": true_pairs.sql, "rows": rows.sql}
        missed = set(self.run_query("missed", fragments=fragments))
        return RecallMeasurement(pairs, [pair for pair in pairs if pair.ids in missed], scope)

    def _spool_prefix(self, partition_count: int) -> tuple[SqlSource, set[int]]:
        """Return the first rows of a large output, and output partitions that they contain whole.

        On Hadoop, the rows of each output partition are contiguous.
        """
        partitions, min_bytes = set[int](), self.parts.limits.recall_prefix_bytes

        def iter_prefix() -> Iterator[PartBatch]:
            size = 0
            for batch in self.parts.iter_batches():
                yield batch
                owner = "".join(batch.last_row[1:2])  # a malformed row may have none
                last, size = get_partition_id(owner, partition_count), size + batch.size
                if size >= min_bytes and partitions - {last}:
                    partitions.discard(last)  # it may continue after the prefix
                    return
                if size >= 4 * min_bytes:
                    partitions.clear()
                    return
                partitions.add(last)

        return self.parts.spool_batches("prefix", iter_prefix()), partitions


def compute_p_value(missed: list[TruePair], expected: list[TruePair]) -> float:
    """Return an upper bound on the probability that a correct job misses this many pairs.

    One signature can cause many misses at once, so misses that share an owner count as one.
    """
    if any(pair.miss_probability == 0 for pair in missed):
        return 0.0
    owners: set[str] = set()
    for pair in missed:
        if owners.isdisjoint(pair.ids):
            owners.update(pair.ids)
    by_probe: dict[str, float] = defaultdict(float)
    for pair in expected:
        by_probe[pair.probe] += pair.miss_probability
    mean = sum(min(1.0, probability) for probability in by_probe.values())
    return _compute_poisson_tail(len(owners) // 2, mean)


def _compute_poisson_tail(min_events: int, mean: float) -> float:
    """Return P(X >= `min_events`), which also bounds a sum of unequally likely rare events."""
    if min_events <= mean:
        return 1.0
    tail = 0.0
    for k in count(min_events):
        term = math.exp(k * math.log(mean) - mean - math.lgamma(k + 1))
        if tail + term == tail:
            break
        tail += term
    return tail
