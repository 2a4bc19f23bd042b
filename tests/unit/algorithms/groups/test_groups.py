"""Groups against the connected components of brute force, and of the pairs of `similar`."""

import random
from collections import Counter
from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

import incommon
from incommon.config_loader import load_settings, make_settings
from incommon.jobs import Job
from mr_jobs.user_groups import UserGroups
from tests.support import oracles
from tests.support.algorithms import compute_engine_rows, generate_set_lines
from tests.support.joins import (
    compute_inline_rows,
    compute_rows,
    generate_clusters_and_chain,
    generate_near_duplicates,
    get_refusal,
    set_lines,
    thresholds,
)

LINES = generate_set_lines(700) + generate_clusters_and_chain()
# A low recall misses pairs, which must split the same groups on every engine.
CASES = {
    "default": {"min_size": 1},
    "exact": {"threshold": "0.5", "method": "exact", "min_size": 3},
    "minhash": {"threshold": "0.5", "recall": "0.5"},
    "estimate": {"method": "estimate"},
}


@cache
def compute_expected_rows(case):
    """Return the components of the rows of `similar`, which other tests compare to brute force."""
    sets, rows = (
        oracles.merge_lines(LINES),
        compute_rows("similar", LINES, **CASES[case] | {"min_size": None}),
    )
    pairs = [row.split("\t")[1:] for row in rows]
    return oracles.make_group_rows(pairs, filter(sets.get, sets), CASES[case].get("min_size", 2))


@given(set_lines, thresholds, st.integers(1, 3))
def test_small_inputs(lines, threshold, min_size):
    rows = compute_rows("groups", lines, threshold=threshold, min_size=min_size)
    assert rows == oracles.compute_group_rows(lines, threshold, min_size)


@pytest.mark.parametrize("threshold", ["0.7", "0.85"])
def test_clusters_and_a_chain(threshold):
    lines = generate_clusters_and_chain(seed=1)
    rows = compute_rows("groups", lines, threshold=threshold)
    assert rows == oracles.compute_group_rows(lines, threshold)


def test_sets_that_saturate_the_bitmap_are_not_merged():
    starts = [index * 97 + index // 10 * 300 for index in range(30)]
    lines = [(f"u{start}", list(map(str, range(start, start + 1280)))) for start in starts]
    assert compute_rows("groups", lines) == oracles.compute_group_rows(lines, "0.7")


@pytest.mark.parametrize("case", CASES)
def test_the_command_and_the_local_engine(small_partitions, tmp_path, log, case):
    assert compute_rows("groups", LINES, **CASES[case]) == compute_expected_rows(case)
    settings = make_settings(root=str(tmp_path), **CASES[case])
    rows, manifest = compute_engine_rows(settings, Job.USER_GROUPS, log)
    sizes = Counter(row.partition("\t")[0] for row in rows)
    assert rows == compute_expected_rows(case)
    assert manifest.counters["groups"] == len(sizes)
    assert manifest.counters["largest_group"] == max(sizes.values())


@pytest.mark.parametrize("reducers", [1, 7])
@pytest.mark.parametrize("case", CASES)
def test_the_inline_runner(small_partitions, log, case, reducers):
    rows = compute_inline_rows(UserGroups, log, reducers=reducers, **CASES[case])
    assert rows == compute_expected_rows(case)


@pytest.mark.cluster
@pytest.mark.long
@pytest.mark.parametrize(("case", "reducers"), list(zip(CASES, (1, 7, 7, 1), strict=True)))
def test_yarn(hadoop_environment, small_partitions, log, case, reducers):
    settings = load_settings(CASES[case] | {"reducers": reducers, "jobs": "user_groups"})
    assert compute_engine_rows(settings, Job.USER_GROUPS, log)[0] == compute_expected_rows(case)


def test_the_call_returns_integer_ids():
    table = incommon.groups({30: ["a", "c"], 4: ["a", "c"], 5: ["d"]})
    assert table.to_pydict() == {"group_id": [30, 30], "size": [2, 2], "user": [30, 4]}


@pytest.mark.parametrize("method", ["auto", "minhash"])
def test_a_cluster_that_similar_refuses_is_one_group(tmp_path, capsys, method):
    lines = generate_near_duplicates(60_000, 1)
    assert "\n  groups " in get_refusal(tmp_path, capsys, "similar", lines, "--method", method)
    rows = compute_rows("groups", lines, method=method, max_comparisons=10**6)
    assert rows == sorted(f"u0\t60000\tu{owner}" for owner in range(60_000))


def test_too_many_false_positives_are_refused(tmp_path, capsys):
    generator, items = random.Random(0), list(map(str, range(60)))
    lines = [(f"u{owner}", generator.sample(items, 15)) for owner in range(3000)]
    message = get_refusal(tmp_path, capsys, "groups", lines, "--max-comparisons=9999")
    assert "--max-comparisons" in message
