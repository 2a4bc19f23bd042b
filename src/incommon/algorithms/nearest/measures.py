"""The similarity of two sets, from their sizes and the size of their intersection.

Mathematically equal scores are exactly equal here, so ties are broken by id and not by rounding.
"""

import math
from typing import NamedTuple

import numpy as np

from incommon.jit.arrays import Float64Array, Int32Array, Int64Array
from incommon.jit.bits import u64
from incommon.jit.kernel import inline_kernel, kernel

COSINE, JACCARD, LLR, COUNT = range(4)
MEASURE_KINDS = {"cosine": COSINE, "jaccard": JACCARD, "llr": LLR, "count": COUNT}
HIGH_BITS, LOW_BITS = 30, 28  # the fractional bits of a fixed-point logarithm, in two words
HIGH_SCALE, LOW_SCALE = 2.0**-HIGH_BITS, 2.0 ** -(HIGH_BITS + LOW_BITS)
MIN_RANK_SCORE = 1e-300


class Measure(NamedTuple):
    """A similarity measure, and the conditions for a pair to have a score.

    kind         a value of MEASURE_KINDS
    min_common   the minimum size of the intersection
    min_jaccard  for JACCARD, the minimum score, as (numerator, denominator)
    n_log_n      for LLR, `compute_n_log_n` of the input's distinct item count
    """

    kind: int
    min_common: int
    min_jaccard: tuple[int, int]
    n_log_n: Int64Array


def compute_n_log_n(max_n: int) -> Int64Array:
    """Return int64[max_n + 1, 2]: n ln n in fixed point, as a high word and a low word.

    Only the logarithms of primes are rounded, and the others are sums of those. So two
    mathematically equal sums of entries are the same integers.
    """
    is_prime = np.ones(max_n + 1, np.bool_)
    is_prime[:2] = False
    for number in range(2, math.isqrt(max_n) + 1):
        if is_prime[number]:
            is_prime[number * number :: number] = False
    primes = np.flatnonzero(is_prime)
    scaled = np.log(primes.astype(np.longdouble)) * 2**HIGH_BITS
    high = np.rint(scaled)
    logs = np.column_stack([high, np.rint((scaled - high) * 2**LOW_BITS)]).astype(np.int64)
    table = np.zeros((max_n + 1, 2), np.int64)
    _add_factor_logs(primes, logs, table)
    table *= np.arange(max_n + 1)[:, None]
    return table


def compute_score_millionths(
    kind: int,
    sizes_a: Int64Array,
    sizes_b: Int64Array,
    common: Int32Array,
    rank_scores: Float64Array,
) -> Int64Array:
    """Return the score of each pair, rounded half to even.

    The division comes last, so that a score halfway between two millionths stays exact.
    """
    if kind == COSINE:
        scaled = common * 1e6 / np.sqrt(sizes_a * sizes_b)
    elif kind == JACCARD:
        scaled = common * 1e6 / (sizes_a + sizes_b - common)
    else:
        scaled = rank_scores * 1e6
    rounded: Int64Array = np.rint(scaled).astype(np.int64)
    return rounded


@inline_kernel
def compute_rank_score(measure: Measure, query_size: int, size: int, common: int) -> float:
    """Return a value that orders a query's candidates as their scores do, or 0 for no score.

    The searches require it to be non-decreasing in `common` and non-increasing in `size`.
    """
    if measure.kind == COSINE:
        return common * common / size  # A single division rounds equal fractions equally.
    if measure.kind == JACCARD:
        union, (numerator, denominator) = query_size + size - common, measure.min_jaccard
        return common / union if common * denominator >= union * numerator else 0.0
    if measure.kind == LLR:
        return _compute_llr(measure.n_log_n, query_size, size, common)
    return float(common)


@inline_kernel
def compare_exactly(
    measure: Measure, query_size: int, a: tuple[int, int], b: tuple[int, int]
) -> int:
    """Compare two (size, common count) of equal rank score. Positive means that `a` is better.

    The fractions of large sets can differ by less than a float resolves. The products may
    overflow, but their difference is small, so it is still correct.
    """
    if measure.kind == COSINE:
        return a[1] * a[1] * b[0] - b[1] * b[1] * a[0]
    if measure.kind == JACCARD:
        return a[1] * (query_size + b[0]) - b[1] * (query_size + a[0])
    return 0


@inline_kernel
def _compute_llr(table: Int64Array, size_a: int, size_b: int, common: int) -> float:
    """Return Dunning's G², or 0 unless `common` exceeds its expectation for independent sets."""
    if common * (len(table) - 1) <= size_a * size_b:
        return 0.0
    high = _sum_llr_terms(table, 0, size_a, size_b, common) * HIGH_SCALE
    low = _sum_llr_terms(table, 1, size_a, size_b, common) * LOW_SCALE
    return max(2 * (high + low), MIN_RANK_SCORE)


@inline_kernel
def _sum_llr_terms(table: Int64Array, word: int, size_a: int, size_b: int, common: int) -> int:
    """Return one word of G²/2: n ln n of a contingency table's cells and total, less margins."""
    item_count = len(table) - 1
    total = table[u64(item_count), word]
    for cell in (common, size_a - common, size_b - common, item_count - size_a - size_b + common):
        total += table[u64(cell), word]
    for margin in (size_a, item_count - size_a, size_b, item_count - size_b):
        total -= table[u64(margin), word]
    return int(total)


@kernel
def _add_factor_logs(primes: Int64Array, logs: Int64Array, table: Int64Array) -> None:
    """Add to each row `n` of `table` the `logs` of the prime factors of `n`, with multiplicity."""
    for index, prime in enumerate(primes):
        power = prime
        while power < len(table):
            for multiple in range(power, len(table), power):
                table[multiple, 0] += logs[index, 0]
                table[multiple, 1] += logs[index, 1]
            power *= prime
