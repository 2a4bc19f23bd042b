"""The search kernels against a brute force, with each counting method forced."""

import random
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from incommon.algorithms.nearest import measures
from incommon.algorithms.nearest.bit_sliced_counters import TILE_BITS
from incommon.algorithms.nearest.measures import Measure, compare_exactly, compute_rank_score
from incommon.algorithms.nearest.options import MEASURES
from incommon.algorithms.nearest.search import NeighbourSearch, Ranking
from incommon.algorithms.nearest.shards import make_sharded_batches
from incommon.jit.kernel import kernel
from incommon.sets.collection import SetCollection
from tests.support import nearest_oracle as oracle

id_strings = st.text("abé", min_size=1, max_size=4)
inputs = st.dictionaries(
    id_strings, st.sets(st.sampled_from("abcdefghijklmnopqrstuvwx")), max_size=40
)
rankings = st.tuples(st.sampled_from(MEASURES), st.integers(1, 12), st.integers(1, 3))


def format_batches(batches):
    return [
        f"{ids.ids.get_string(own)}\t{others.ids.get_string(other)}\t{score / 1e6:.6f}\t{shared}"
        for ids, others, *numbers in (make_batch().columns for make_batch in batches)
        for own, other, score, shared in zip(ids.codes, others.codes, *numbers, strict=True)
    ]


def assert_matches_oracle(sets, ranking, against=None, **tuning):
    measure, top_k, min_common, min_jaccard = ranking
    expected = oracle.find_neighbours(sets, top_k, measure, min_common, against, min_jaccard)
    queries = SetCollection.from_mapping(sets)
    candidates = None if against is None else SetCollection.from_mapping(against)
    for method in (True, False):
        search = NeighbourSearch(queries, ranking, candidates, use_bit_slicing=method, **tuning)
        assert format_batches(search.make_batches()) == oracle.format_lines(expected)


@given(inputs, rankings, st.none() | inputs, st.sampled_from([0, 0.3, 1]))
def test_both_methods_give_the_rows_of_a_brute_force(sets, ranking, against, density):
    assert_matches_oracle(sets, Ranking(*ranking), against, min_bitmap_density=density)


@given(inputs, st.fractions(0, 1, max_denominator=12))
def test_min_jaccard_is_compared_exactly(sets, min_jaccard):
    assert_matches_oracle(sets, Ranking("jaccard", 3, min_jaccard=min_jaccard))


@given(inputs, rankings, st.integers(1, 4))
def test_shards_give_the_same_rows(sets, options, shard_count):
    queries, ranking = SetCollection.from_mapping(sets), Ranking(*options)
    shards = queries.split_by_partition(shard_count)
    measure = ranking.make_measure(queries.items.size)
    batches = make_sharded_batches(queries, ranking, shards, measure)
    expected = oracle.find_neighbours(sets, ranking.top_k, ranking.measure_name, ranking.min_common)
    assert format_batches(batches) == oracle.format_lines(expected)


@pytest.fixture(scope="module")
def large_input():
    """Several tiles of sets: a common item, duplicates, tied near-duplicates, and large sets."""
    rng = random.Random(5)
    generators = [
        lambda n: {"a", "b", "c"},
        lambda n: {"a", "b", "d", "e", f"own{n}"},
        lambda n: {f"i{int(3000 ** rng.random())}" for _ in range(rng.randrange(25))} | {"a"},
    ]
    sets = {f"u{n}": generators[min(n % 5, 2)](n) for n in range(2 * TILE_BITS + 9000)}
    return sets | {f"u{n}": {f"i{i}" for i in range(n, 1200 + n * n)} for n in range(5, 9)}


@pytest.mark.hypothesis  # so that it also runs with bounds checks
@pytest.mark.parametrize("measure", MEASURES)
def test_queries_against_several_tiles(large_input, measure):
    queries = {name: large_input[name] for name in ("u0", "u1", "u2", "u6", "u40000")}
    assert_matches_oracle(
        queries | {"new": {"i7", "i900", "unknown"}}, Ranking(measure, 25), large_input
    )


def test_common_counts_may_exceed_16_bits():
    items = [f"i{n}" for n in range(70_000)]
    sets = {"a": set(items), "b": set(items[5:]), "c": set(items[:9])}
    assert_matches_oracle(sets, Ranking("count", 2))


def test_equal_likelihood_ratios_tie_although_their_tables_differ():
    """If a query has half of all items, a table and its complement have the same ratio."""
    items = [f"i{n}" for n in range(2 * 997)]
    own, rest = items[:997], items[997:]
    for common, disjoint in [(5, 1), (300, 7), (811, 443), (90, 89)]:
        set_a, set_b = {*own[:common], *rest[:disjoint]}, {*own[disjoint:], *rest[common:]}
        for pair in ({"x": set_a, "y": set_b}, {"x": set_b, "y": set_a}):
            search = NeighbourSearch(
                SetCollection.from_mapping({"me": own, "rest": rest} | pair), Ranking("llr", 2)
            )
            rows = search.search_range((0, 1))
            assert [search.sets.owners.get_string(code) for code in rows.neighbours] == ["x", "y"]
            assert rows.rank_scores[0] == rows.rank_scores[1]


@kernel
def _compare_candidates(measure, size, first, second, scores) -> int:
    scores[0] = compute_rank_score(measure, size, first[0], first[1])
    scores[1] = compute_rank_score(measure, size, second[0], second[1])
    return compare_exactly(measure, size, first, second)


def test_cosines_that_round_to_one_float_are_still_ranked():
    better, worse, scores = (1_999_999, 1_000_000), (2_000_003, 1_000_001), np.zeros(2)
    assert Fraction(better[1] ** 2, better[0]) > Fraction(worse[1] ** 2, worse[0])
    cosine = Measure(measures.COSINE, 1, (0, 1), np.zeros((0, 2), np.int64))
    assert _compare_candidates(cosine, 10**7, better, worse, scores) > 0
    assert _compare_candidates(cosine, 10**7, worse, better, scores) < 0
    assert scores[0] == scores[1]


def test_the_likelihood_ratio_stays_precise_for_millions_of_items():
    measure, scores = (
        Measure(measures.LLR, 1, (0, 1), measures.compute_n_log_n(2_000_003)),
        np.zeros(2),
    )
    _compare_candidates(measure, 11, (17, 1), (1_500_000, 10), scores)
    expected = [
        oracle.compute_score("llr", 11, *other, 2_000_003) for other in ((17, 1), (1_500_000, 10))
    ]
    assert scores == pytest.approx([float(value) for value in expected], abs=1e-10)
