"""The prefix filter on pairs of items against brute force, and when a plan selects it."""

import random
from functools import cache

import pytest

from incommon.algorithms import groups, similar
from incommon.algorithms.similar.options import SimilarOptions
from incommon.sets.collection import SetCollection
from mr_jobs.similar_users import SimilarUsers
from mr_jobs.user_groups import UserGroups
from tests.support import oracles
from tests.support.joins import compute_inline_rows, compute_rows, set_tuning


def generate_lines():
    """Return sets of every size up to 110 of 150 items, with subsets and modified copies."""
    generator, catalogue, lines = random.Random(0), list(map(str, range(150))), []
    for size in range(1, 111):
        items = generator.sample(catalogue, size)
        variants = [items[: -(-size * tenths // 10)] for tenths in (3, 5, 7, 9, 10)]
        variants.append(items[size // 6 :] + generator.sample(catalogue, size // 6))
        lines += [(f"u{size}.{index}", variant) for index, variant in enumerate(variants)]
    return lines


LINES = generate_lines()


@cache
def compute_scores():
    return oracles.compute_jaccard_scores(oracles.merge_lines(LINES))


@pytest.mark.parametrize("threshold", ["0.3", "0.5", "0.7", "0.9", "1"])
def test_every_pair_is_found_for_any_class_count(monkeypatch, threshold):
    """With few classes, the sizes span both limits of the range in which pairs are the keys."""
    expected = oracles.make_similar_rows(compute_scores(), threshold)
    for class_count in (1, 2, 3, 7, 21, 64):
        set_tuning(monkeypatch, similar.ALGORITHM, item_class_count=class_count)
        assert compute_rows("similar", LINES, threshold=threshold) == expected


def test_a_match_that_shares_one_pair_of_a_class_is_found(monkeypatch):
    """Each match shares four items, so with three classes often only two are in one class."""
    lines = []
    for pair in range(2000):
        items = [f"{pair}.{index}" for index in range(8)]
        lines += [
            (f"a{pair}", items[: 7 if pair % 2 else 4]),
            (f"b{pair}", items[3 if pair % 2 else 0 :]),
        ]
    set_tuning(monkeypatch, similar.ALGORITHM, item_class_count=3)
    expected = sorted(f"0.500000\ta{pair}\tb{pair}" for pair in range(2000))
    assert compute_rows("similar", lines, threshold=0.5) == expected


@pytest.mark.parametrize("threshold", ["0.3", "0.7"])
def test_every_pair_of_two_inputs_is_found(monkeypatch, threshold):
    first, second = LINES[::2], LINES[1::2]
    first_owners, expected = {owner for owner, _ in first}, []
    for row in oracles.make_similar_rows(compute_scores(), threshold):
        distance, a, b = row.split("\t")
        if (a in first_owners) != (b in first_owners):
            expected.append(row if a in first_owners else f"{distance}\t{b}\t{a}")
    for class_count in (1, 3, 21):
        set_tuning(monkeypatch, similar.ALGORITHM, item_class_count=class_count)
        assert compute_rows("similar", first, second, threshold=threshold) == sorted(expected)


def test_the_inline_runner(small_partitions, monkeypatch, log):
    for algorithm in (similar.ALGORITHM, groups.ALGORITHM):
        set_tuning(monkeypatch, algorithm, item_class_count=4)
    expected = oracles.make_similar_rows(compute_scores(), "0.7")
    assert compute_inline_rows(SimilarUsers, log, reducers=3) == expected
    expected = oracles.make_group_rows(oracles.select_pairs(compute_scores(), "0.7"))
    assert compute_inline_rows(UserGroups, log, reducers=3) == expected


@pytest.mark.parametrize(("catalogue_size", "expected"), [(200, 14), (20_000, None)])
def test_pairs_are_selected_only_for_a_small_catalogue(catalogue_size, expected):
    generator, items = random.Random(0), list(map(str, range(catalogue_size)))
    sets = SetCollection.from_mapping({f"u{n}": generator.sample(items, 41) for n in range(50_000)})
    cost = similar.ALGORITHM.load_computation().estimate_cost(sets, SimilarOptions())
    assert cost.make_plan(1).tuning.item_class_count == expected
