"""The selection of a method, and the top-k search that can replace the join."""

import random
from fractions import Fraction
from functools import reduce

import pytest
from hypothesis import given
from hypothesis import strategies as st

import incommon
from incommon.algorithms import groups, similar
from incommon.algorithms.groups.options import GroupsOptions
from incommon.algorithms.similar.options import SimilarOptions
from incommon.config_loader import load_settings, make_settings
from incommon.errors import Refusal
from incommon.jobs import Job
from incommon.sets.collection import SetCollection
from mr_jobs.similar_users import SimilarUsers
from tests.support import oracles
from tests.support.algorithms import compute_engine_rows, generate_set_lines
from tests.support.joins import compute_inline_rows, compute_rows, force_search

LINES = generate_set_lines(500)


def estimate_cost(sets, options, partition_count=1, algorithm=similar.ALGORITHM):
    estimate = algorithm.load_computation().estimate_cost
    costs = (estimate(part, options) for part in sets.split_by_partition(partition_count))
    return reduce(lambda total, cost: cost.merge(total), costs)


def get_method(job_name, **values):
    return load_settings(values).get_job(job_name).options.method


def test_auto_selects_minhash_for_a_small_catalogue_with_any_partitioning():
    generator, items = random.Random(0), list(map(str, range(100)))
    sets = SetCollection.from_mapping({f"u{n}": generator.sample(items, 17) for n in range(70_000)})
    plan = estimate_cost(sets, SimilarOptions(method="auto")).make_plan(1)
    assert plan.options.method == "minhash"
    assert estimate_cost(sets, SimilarOptions(method="auto"), 3).make_plan(1) == plan
    plan = estimate_cost(sets, GroupsOptions(method="auto"), 1, groups.ALGORITHM).make_plan(1)
    assert plan.options.method == "minhash"


@pytest.fixture(scope="module")
def large_sets():
    return SetCollection.from_mapping(oracles.merge_lines(generate_set_lines(20_000)))


def test_auto_selects_exact_where_minhash_is_not_clearly_faster(large_sets):
    plan = estimate_cost(large_sets, SimilarOptions(method="auto")).make_plan(1)
    assert plan.options.method == "exact"


@pytest.mark.parametrize("method", ["minhash", "auto"])
def test_the_estimate_does_not_depend_on_the_partitioning(large_sets, method):
    whole, merged = (estimate_cost(large_sets, SimilarOptions(method=method), n) for n in (1, 3))
    assert whole.owner_sample.rate < 0.5
    assert (merged.cost, merged.make_plan(3)) == (whole.cost, whole.make_plan(3))


def test_the_method_that_ran_is_reported(tmp_path, log, capsys):
    compute_rows("similar", LINES)
    assert "with --method exact" in capsys.readouterr().err
    _, manifest = compute_engine_rows(make_settings(root=str(tmp_path)), Job.SIMILAR_USERS, log)
    assert manifest.settings["method"] == "exact"
    assert manifest.recall["found"] == manifest.recall["expected"] > 0


@pytest.mark.parametrize("values", [{"recall": 0.9}, {"seed": 2}, {"hash_type": "linear"}], ids=str)
def test_a_minhash_setting_selects_minhash(values):
    assert get_method(Job.SIMILAR_USERS, **values) == "minhash"
    assert GroupsOptions().with_explicit_settings(values | {"method": "auto"}).method == "minhash"
    with pytest.raises(Refusal, match="does not apply"):
        SimilarOptions().with_explicit_settings(values | {"method": "exact"})


def test_a_minhash_setting_at_its_default_value_selects_minhash():
    assert SimilarOptions().with_explicit_settings({"seed": 1}).method == "minhash"
    assert get_method(Job.SIMILAR_USERS, recall="0.999") == "minhash"
    settings = load_settings({"jobs": "similar_users,user_groups", "user_groups_seed": 1})
    assert [job.options.method for job in settings.enabled_jobs] == ["exact", "minhash"]


@pytest.mark.parametrize("source", ["file", "environment"])
@pytest.mark.parametrize("seed", [1, 2])
def test_a_configured_minhash_setting_applies_unless_a_method_is_named(
    tmp_path, monkeypatch, source, seed
):
    config = tmp_path / "incommon.toml"
    config.write_text(f"seed = {seed}\n" if source == "file" else "")
    monkeypatch.setenv("INCOMMON_CONFIG", str(config))
    if source == "environment":
        monkeypatch.setenv("INCOMMON_SEED", str(seed))
    assert get_method(Job.USER_GROUPS) == "minhash"
    assert get_method(Job.SIMILAR_USERS, method="exact") == "exact"
    config.write_text(config.read_text() + 'method = "exact"\n')
    assert get_method(Job.USER_GROUPS) == "exact"
    with pytest.raises(Refusal, match="does not apply"):
        load_settings().get_job(Job.USER_GROUPS).options.with_explicit_settings({"seed": seed})


def test_recorded_settings_keep_their_method():
    assert SimilarOptions.from_mapping({"method": "exact", "seed": 2}).method == "exact"
    assert SimilarOptions.from_mapping({"method": "minhash", "seed": 1}).method == "minhash"


@pytest.fixture(scope="module")
def small_catalogue():
    """60,000 owners of 100 items. Owners 2n and 2n + 1 share 14 of 20, which is the threshold."""
    generator, sets = random.Random(0), {}
    for first in range(0, 60_000, 2):
        items = generator.sample(range(100), 20)
        sets[first], sets[first + 1] = items[:17], items[3:]
    return sets


def test_the_default_method_finds_the_pairs_that_auto_misses(small_catalogue):
    def count_missed(table):
        pairs = set(zip(table["user_a"].to_pylist(), table["user_b"].to_pylist(), strict=True))
        return sum((first, first + 1) not in pairs for first in range(0, 60_000, 2))

    default = incommon.similar(small_catalogue)
    assert (count_missed(default), default.schema.metadata) == (0, {b"method": b"exact"})
    auto = incommon.similar(small_catalogue, method="auto")
    assert auto.schema.metadata == {b"method": b"minhash"}
    assert count_missed(auto) > 0
    assert len(incommon.groups(small_catalogue)) == 60_000


@pytest.mark.parametrize("command", ["similar", "groups", "against"])
def test_exact_above_the_comparison_limit_suggests_minhash(small_catalogue, command):
    call = incommon.groups if command == "groups" else incommon.similar
    keywords = {"max_comparisons": 20_000_000}
    if command == "against":
        keywords["against"] = small_catalogue
    with pytest.raises(Refusal, match="method='minhash' needs fewer comparisons"):
        call(small_catalogue, **keywords)
    assert len(call(small_catalogue, method="minhash", **keywords)) > 29_000


@pytest.mark.parametrize("threshold", [2 / 3, 1 - 1 / 3, "2/3", Fraction(2, 3), str(2 / 3)])
def test_two_thirds_is_an_exact_threshold(threshold):
    assert SimilarOptions(threshold=threshold).threshold == Fraction(2, 3)
    assert len(incommon.similar({1: [1, 2, 3], 2: [1, 2]}, threshold=threshold)) == 1


@given(st.integers(1, 10**9))
def test_a_threshold_of_nine_decimals_is_not_rounded(numerator):
    assert SimilarOptions(threshold=numerator / 10**9).threshold == Fraction(numerator, 10**9)


@pytest.mark.parametrize(
    ("threshold", "method", "expected"),
    [(0.05, "exact", True), (0.9, "exact", False), (0.2, "minhash", False)],
)
def test_the_search_runs_only_for_exact_at_a_low_threshold(large_sets, threshold, method, expected):
    options = SimilarOptions(threshold=threshold, top_k=3, method=method)
    assert estimate_cost(large_sets, options).make_plan(1).uses_search is expected


def test_the_search_equals_brute_force_on_every_engine(
    small_partitions, monkeypatch, tmp_path, log
):
    force_search(monkeypatch, similar.ALGORITHM)
    expected, options = (
        oracles.compute_similar_rows(LINES, "0.1", 3),
        {"threshold": 0.1, "top_k": 3},
    )
    assert compute_rows("similar", LINES, **options) == expected
    settings = make_settings(root=str(tmp_path), **options)
    rows, manifest = compute_engine_rows(settings, Job.SIMILAR_USERS, log)
    assert (rows, manifest.counters["searched"]) == (expected, 1)
    assert compute_inline_rows(SimilarUsers, log, reducers=7, **options) == expected


@pytest.mark.cluster
@pytest.mark.long
def test_the_search_on_yarn(hadoop_environment, monkeypatch, log):
    force_search(monkeypatch, similar.ALGORITHM)
    settings = load_settings({"threshold": "0.1", "top_k": 3, "reducers": 2})
    rows, _ = compute_engine_rows(settings, Job.SIMILAR_USERS, log)
    assert rows == oracles.compute_similar_rows(LINES, "0.1", 3)
