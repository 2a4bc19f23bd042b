"""Shared by the peers' scripts. Each runs as `python NAME.py LOG OUT [--threshold T]`.

LOG has one line for each owner, `owner item item ...`, and OUT gets incommon's rows.
"""

import argparse
import gc
import math
from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

# The probability of finding a pair whose similarity equals the threshold. incommon guarantees
# 0.999, so the comparison favours the peers.
RECALL = 0.99
# Rough nanoseconds for one owner's band, one row of it, and one candidate's exact check.
BAND_COST, ROW_COST, CANDIDATE_COST = 400, 10, 600


def parse_arguments() -> argparse.Namespace:
    # These scripts hold millions of objects and make no cycles, so collecting only costs time.
    gc.disable()
    parser = argparse.ArgumentParser()
    parser.add_argument("log", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--threshold", type=Fraction, default=Fraction(7, 10))
    return parser.parse_args()


def read_sets(log: Path) -> tuple[list[bytes], list[set[bytes]]]:
    """Return the owners that have items, and their sets."""
    owners, sets = [], []
    with log.open("rb") as lines:
        for fields in map(bytes.split, lines):
            if len(fields) > 1:
                owners.append(fields[0])
                sets.append(set(fields[1:]))
    return owners, sets


def compute_band_count(threshold: Fraction, rows: int) -> int:
    """Return the number of bands of `rows` rows that reaches RECALL."""
    if threshold == 1:
        return 1
    return math.ceil(math.log(1 - RECALL) / math.log(1 - float(threshold) ** rows))


def select_banding(threshold: Fraction, owner_count: int) -> tuple[int, int]:
    """Return the cheapest (bands, rows). Longer bands need more hashes but yield fewer pairs."""

    def estimate_cost(rows: int) -> float:
        false_positives = owner_count / 2 * 0.3 * 0.16**rows  # as measured on the generated logs
        band = BAND_COST + rows * ROW_COST + false_positives * CANDIDATE_COST
        return compute_band_count(threshold, rows) * band

    rows = min(range(1, 17), key=estimate_cost)
    return compute_band_count(threshold, rows), rows


def write_similar(
    output: Path,
    owners: list[bytes],
    sets: list[set[bytes]],
    candidates: Iterable[tuple[int, Iterable[int]]],
    threshold: Fraction,
) -> None:
    """Verify each pair exactly. It counts only under the higher of its two owner indices."""
    numerator, denominator = threshold.as_integer_ratio()
    sizes = list(map(len, sets))
    with output.open("wb") as rows:
        for a, others in candidates:
            items, size = sets[a], sizes[a]
            min_size, max_size = (
                -(-size * numerator // denominator),
                size * denominator // numerator,
            )
            for b in others:
                if b < a and min_size <= sizes[b] <= max_size:
                    shared = len(items & sets[b])
                    union = size + sizes[b] - shared
                    if shared * denominator >= union * numerator:
                        rows.write(_format_row(shared, union, owners[a], owners[b]))


def _format_row(shared: int, union: int, a: bytes, b: bytes) -> bytes:
    # Scaling before dividing keeps a tie exact, and `round` rounds it to even.
    millionths = round((union - shared) * 10**6 / union)
    return b"%.6f\t%b\t%b\n" % (millionths / 10**6, min(a, b), max(a, b))
