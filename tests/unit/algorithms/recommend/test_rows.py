"""The rows of `recommend`: against the dense reference, and through every interface."""

import doctest
import io
import re
from collections import Counter
from types import SimpleNamespace

import mmh3
import pyarrow as pa
import pytest
from hypothesis import given, settings, strategies

import incommon
from incommon.algorithms.recommend.cost import RecommendCost
from incommon.algorithms.recommend.model import fit_model
from incommon.algorithms.recommend.options import RecommendOptions
from incommon.algorithms.recommend.scoring import Scorer
from incommon.cli.main import main
from incommon.config_loader import load_settings, make_settings
from incommon.jobs import Job
from incommon.sets.collection import SetCollection
from mr_jobs.recommended_apps import RecommendedApps
from tests.support import recommend_oracle as reference
from tests.support.algorithms import compute_command_rows, compute_engine_rows, parse_rows
from tests.support.configuration import override_settings

SETS = reference.generate_sets()


@pytest.fixture
def log(tmp_path):
    (tmp_path / "apps.log").write_text(reference.format_log(SETS))
    return tmp_path / "apps.log"


def get_rows(data, **options):
    return [tuple(row.values()) for row in incommon.recommend_items(data, **options).to_pylist()]


@pytest.mark.parametrize(
    ("top_k", "options"),
    [
        (20, {}),
        (1, {"item_neighbours": 1}),
        (5, {"item_neighbours": 7, "regularization": 0, "owner_discount": 1}),
        (1000, {"regularization": 1000, "owner_discount": 0, "popularity_discount": 1}),
    ],
)
def test_rows_match_the_dense_reference(top_k, options):
    rows = get_rows(SETS, top_k=top_k, **options)
    reference.assert_rows_match(rows, reference.compute_contributions(SETS, **options), top_k)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    strategies.lists(strategies.sets(strategies.sampled_from("abcdefg"), min_size=1), min_size=1),
    strategies.integers(1, 4),
    strategies.integers(1, 7),
)
def test_small_inputs_with_ties_match_the_dense_reference(item_sets, top_k, item_neighbours):
    sets = {f"u{index}": items for index, items in enumerate(item_sets)}
    rows = get_rows(sets, top_k=top_k, item_neighbours=item_neighbours)
    expected = reference.compute_contributions(sets, item_neighbours=item_neighbours)
    reference.assert_rows_match(rows, expected, top_k)


def test_tied_items_and_reasons_are_ordered_by_id():
    rows = get_rows({"all": set("abxyz"), "some": set("ba")}, top_k=2)
    assert [(item, reason) for _, item, _, reason in rows] == [("x", "a"), ("y", "a")]


def test_fit_sample_trains_on_some_owners_and_scores_all():
    training_sets = {
        owner: items
        for owner, items in SETS.items()
        if mmh3.hash(owner, signed=False) * 0x9E3779B1 % 2**32 < 2**31
    }
    assert 40 < len(training_sets) < 80
    expected = reference.compute_contributions(SETS, training_sets)
    reference.assert_rows_match(get_rows(SETS, fit_sample=0.5), expected, 20)


def test_rows_do_not_depend_on_line_order_or_threads(monkeypatch):
    expected = get_rows(SETS, item_neighbours=9)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {0})
    assert get_rows(dict(reversed(SETS.items())), item_neighbours=9) == expected


def test_rows_do_not_depend_on_batches_or_tiles():
    sets = SetCollection.from_mapping(SETS)
    model = fit_model(sets, RecommendOptions(item_neighbours=9), batch_visits=50)
    scorer = Scorer(model, sets.item_codes, 20, batch_visits=50, min_tile_size=7)
    assert len(scorer.batches) > 10
    rows = [
        (sets.items.get_string(item), score / 1e6, sets.items.get_string(reason))
        for _, top_items in map(scorer.score_batch, scorer.batches)
        for item, score, reason in zip(*top_items, strict=True)
    ]
    assert rows == [row[1:] for row in get_rows(SETS, item_neighbours=9)]


@pytest.mark.parametrize("fit_sample", ["1", "0.5", "0.000000001"])
def test_the_command_the_local_engine_and_map_reduce_agree(
    tmp_path, log, monkeypatch, set_partition_size, fit_sample
):
    arguments = ["--item-neighbours", "9", "--fit-sample", fit_sample]
    expected = compute_command_rows(tmp_path, "recommend", log, *arguments)
    assert bool(expected) == (float(fit_sample) > 0.1)
    set_partition_size(600)
    monkeypatch.setattr("incommon.algorithms.recommend.map_reduce.RECORD_BYTES", 200)
    local = make_settings(root=str(tmp_path / "root"), item_neighbours=9, fit_sample=fit_sample)
    assert compute_engine_rows(local, Job.RECOMMENDED_APPS, log)[0] == expected
    for reducers in ("1", "3"):
        stdout = io.BytesIO()
        runner = ["--no-conf", "--quiet", "-r", "inline", "--reducers", reducers]
        RecommendedApps([*runner, *arguments, str(log)]).sandbox(stdout=stdout).execute()
        assert parse_rows(stdout.getvalue()) == expected


@pytest.mark.cluster
@pytest.mark.long
@pytest.mark.parametrize("reducers", [1, 3])
def test_yarn_gives_the_rows_of_the_command(tmp_path, log, hadoop_environment, reducers):
    on_yarn = override_settings(load_settings(), reducers=reducers, item_neighbours=9)
    rows, manifest = compute_engine_rows(on_yarn, Job.RECOMMENDED_APPS, log)
    assert rows == compute_command_rows(tmp_path, "recommend", log, "--item-neighbours", 9)
    assert manifest.counters["parts"] == reducers


def make_cost(owner_count, set_size, item_count, **options):
    """Return the cost of an input that is too large to generate."""
    sizes, items = Counter({set_size: owner_count}), SimpleNamespace(estimated_count=item_count)
    return RecommendCost(RecommendOptions(**options), sizes, sizes, items)


def test_a_fit_that_exceeds_a_container_is_refused_with_a_size_that_fits():
    plan = make_cost(owner_count=10 << 20, set_size=30, item_count=100).make_plan(file_count=1)
    required_mb = 700 + 10 * (30 * 20 + 150)  # the runtime, 20 bytes a link and 150 an owner
    with pytest.raises(incommon.Refusal, match=f"task_memory_mb = {required_mb},"):
        plan.validate_task_memory(2048)
    plan.validate_task_memory(required_mb)


def test_short_owners_are_counted_and_not_padded(tmp_path, capsys):
    rows = compute_command_rows(
        tmp_path, "recommend", "ann a b c\nbob a\ncat z\ndan\n", "--top-k", 2
    )
    assert [row.split("\t")[:2] for row in rows] == [["bob", "b"], ["bob", "c"]]
    assert "2 owners have too few candidates to get 2 rows" in capsys.readouterr().err


def test_owners_selects_rows_without_changing_them(tmp_path, log, capsys):
    (tmp_path / "owners").write_text("user7\nuser30\nunknown\nempty\n")
    all_rows = compute_command_rows(tmp_path, "recommend", log)
    rows = compute_command_rows(tmp_path, "recommend", log, "--owners", tmp_path / "owners")
    assert rows == [row for row in all_rows if row.startswith(("user7\t", "user30\t"))] != []
    assert "2 of 4 listed owners get no rows" in capsys.readouterr().err
    assert get_rows(SETS, owners=["user7"]) == [row for row in get_rows(SETS) if row[0] == "user7"]
    assert get_rows(SETS, owners=[]) == []


def test_the_owners_file_is_not_overwritten(tmp_path, log):
    (owners := tmp_path / "owners").write_text("user7\n")
    assert main(["recommend", str(log), "--owners", str(owners), "-o", str(owners)]) == 1
    assert owners.read_text() == "user7\n"


def test_integer_ids_stay_integers():
    links = pa.table({"user": [1, 1, 2], "item": [10, 20, 10]})
    [(user, item, _, reason)] = get_rows(links, owners=[2])
    assert (user, item, reason) == (2, 20, 10)


def test_an_input_that_is_filtered_out_gives_no_rows():
    assert get_rows(SETS, min_items=1000) == []


@pytest.mark.parametrize("value", [-1, "nan", "inf", "high", True, 1001])
def test_a_bad_number_is_refused(value):
    with pytest.raises(incommon.Refusal, match=r"regularization cannot be .* from 0 to 1,000"):
        get_rows(SETS, regularization=value)


@pytest.mark.parametrize(
    ("extra_sets", "limits", "advised"),
    [
        ({"bot": set(map(str, range(200_000)))}, {}, "max_items"),
        ({}, {"max_rows": 500}, "top_k"),
        ({}, {"max_comparisons": 30_000}, "item_neighbours"),
    ],
)
def test_a_job_past_a_limit_is_refused_with_advice_that_works(extra_sets, limits, advised):
    with pytest.raises(incommon.Refusal, match="this job would take") as refusal:
        get_rows(SETS | extra_sets, **limits)
    remedies = dict(re.findall(r"\n  (\w+)=(\d+) (?!runs)", str(refusal.value)))
    assert advised in remedies
    for name, value in remedies.items():
        assert get_rows(SETS | extra_sets, **limits, **{name: int(value)})


def test_a_model_past_the_size_limit_is_refused():
    sizes = {"owner_count": 10**7, "set_size": 30, "item_count": 10**7}
    with pytest.raises(incommon.Refusal, match=r"(?s)is 1,000,000,000.*item_neighbours = 100 "):
        make_cost(**sizes).make_plan(file_count=1)
    assert make_cost(**sizes, item_neighbours=100).is_within_limits


@pytest.mark.parametrize("name", ["recommend_items", "evaluate_recommendations"])
def test_the_docstring_example_runs(name):
    [example] = doctest.DocTestFinder().find(getattr(incommon, name))
    result = doctest.DocTestRunner().run(example)
    assert result.attempted and not result.failed
