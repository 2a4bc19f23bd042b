"""The rows of `similar` against brute force."""

import random
from fractions import Fraction

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from incommon.algorithms import similar
from tests.support import oracles
from tests.support.algorithms import generate_set_lines
from tests.support.joins import IDS, compute_rows, set_lines, set_tuning, thresholds, top_ks

AT_THRESHOLD = [("a", IDS[:8]), ("1", IDS[1:10])]
hash_types = st.sampled_from(["murmur", "linear"])


@given(set_lines, thresholds, top_ks)
@example(AT_THRESHOLD, "0.7", None)
@example([("1", []), ("3", []), ("7", ["a"])], "0.1", 1)
def test_exact_finds_every_pair(lines, threshold, top_k):
    rows = compute_rows("similar", lines, threshold=threshold, top_k=top_k, method="exact")
    assert rows == oracles.compute_similar_rows(lines, threshold, top_k)


@given(set_lines, thresholds, top_ks, hash_types)
@example(AT_THRESHOLD, "0.7", None, "murmur")
def test_minhash_with_high_recall_finds_every_pair(lines, threshold, top_k, hash_type):
    options = {"recall": "0.999999999", "hash_type": hash_type}
    rows = compute_rows("similar", lines, threshold=threshold, top_k=top_k, **options)
    assert rows == oracles.compute_similar_rows(lines, threshold, top_k)


@given(set_lines, thresholds, top_ks, hash_types, st.integers(1, 40))
def test_estimate_equals_textbook_minhash(lines, threshold, top_k, hash_type, num_hashes):
    scores = oracles.compute_minhash_estimates(oracles.merge_lines(lines), num_hashes, hash_type)
    options = {"method": "estimate", "hash_type": hash_type, "num_hashes": num_hashes}
    rows = compute_rows("similar", lines, threshold=threshold, top_k=top_k, **options)
    assert rows == oracles.make_similar_rows(scores, threshold, top_k)


@pytest.mark.parametrize("threshold", ["0.3", "0.5", "0.8"])
def test_exact_finds_pairs_of_every_size_at_the_threshold(threshold):
    """Each pair shares only its most frequent items, whose buckets hold sets of all sizes."""
    lines = []
    for union_size in [*range(10, 400, 10), 3000]:
        shared = [f"common{index}" for index in range(int(union_size * Fraction(threshold)))]
        unshared = [f"{union_size}.{index}" for index in range(union_size - len(shared))]
        for split in (0, len(unshared) // 2):
            lines.append((f"a{union_size}.{split}", shared + unshared[:split]))
            lines.append((f"b{union_size}.{split}", shared + unshared[split:]))
    rows = compute_rows("similar", lines, threshold=threshold, method="exact")
    assert rows == oracles.compute_similar_rows(lines, threshold)


def test_rows_do_not_depend_on_batch_sizes(monkeypatch):
    sizes = {"signature_batch_sets": 7, "prefix_batch_links": 200, "bitmap_batch_links": 200}
    set_tuning(monkeypatch, similar.ALGORITHM, match_batch_rows=40, **sizes)
    lines = generate_set_lines(900)
    sets = oracles.merge_lines(lines)
    scores = oracles.compute_jaccard_scores(sets)
    estimates = oracles.compute_minhash_estimates(sets, 15)
    for top_k in (None, 3):
        expected = oracles.make_similar_rows(scores, "0.5", top_k)
        for options in ({"method": "exact"}, {"recall": "0.9999999"}):
            assert compute_rows("similar", lines, threshold=0.5, top_k=top_k, **options) == expected
        expected = oracles.make_similar_rows(estimates, "0.7", top_k)
        assert compute_rows("similar", lines, top_k=top_k, method="estimate") == expected


def test_sets_that_saturate_the_bitmap_are_verified_exactly():
    lines = [(f"u{n}", list(map(str, range(n * 97, n * 97 + 1280)))) for n in range(30)]
    assert compute_rows("similar", lines) == oracles.compute_similar_rows(lines, "0.7")


def test_a_distance_rounds_half_to_even():
    lines = [("u1", list(map(str, range(128)))), ("u2", list(map(str, range(127))))]
    assert compute_rows("similar", lines) == [f"{1 / 128:.6f}\tu1\tu2"]


@pytest.mark.parametrize("hash_type", ["murmur", "linear"])
def test_minhash_meets_the_recall_at_the_threshold(hash_type):
    pair_count, lines = 40_000, []
    for pair in range(pair_count):
        items = [f"{pair}.{index}" for index in range(10)]
        lines += [(f"a{pair}", items[:8]), (f"b{pair}", items[1:])]
    true_rows = {f"0.300000\ta{pair}\tb{pair}" for pair in range(pair_count)}
    # The limits are four standard deviations above the misses that `recall` allows.
    for recall, max_misses in (("0.999", 70), ("0.9", 4250)):
        rows = compute_rows("similar", lines, recall=recall, hash_type=hash_type)
        assert set(rows) <= true_rows
        assert pair_count - len(rows) <= max_misses


def test_rows_do_not_depend_on_line_order_or_threads(monkeypatch):
    lines = generate_set_lines(2000)
    expected = compute_rows("similar", lines, threshold=0.5, recall=0.5)
    random.Random(1).shuffle(lines)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {0})
    assert compute_rows("similar", lines, threshold=0.5, recall=0.5) == expected
