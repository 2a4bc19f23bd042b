"""`evaluate`: its metrics against plain Python, its splits, tuning, and the published data sets."""

import json
import random
import tomllib
from collections import Counter
from fractions import Fraction

import pytest

import incommon
from incommon.algorithms.recommend.evaluation import Split, evaluate_baseline
from incommon.cli.main import main
from incommon.config_loader import load_settings
from incommon.jobs import Job
from incommon.sets.collection import SetCollection
from tests.support import recommend_oracle as reference

GOWALLA = ("gowalla_train.txt", "gowalla.txt")
YELP = ("yelp2018_train.txt.gz", "yelp2018_test.txt.gz")
SETS = reference.generate_sets(300)
TEST = {
    owner: set(random.Random(owner).sample(sorted(items), len(items) // 3))
    for owner, items in SETS.items()
    if len(items) >= 3
}
TRAINING = {owner: items - TEST.get(owner, set()) for owner, items in SETS.items()}
TEST["isolated"] = {"app1", "unknown"}


@pytest.mark.parametrize("top_k", [1, 3, 10_000])
def test_metrics_match_plain_python(top_k):
    report = incommon.evaluate_recommendations(TRAINING, test=TEST, top_k=top_k)
    rankings = {}
    for row in incommon.recommend_items(TRAINING, top_k=top_k).to_pylist():
        rankings.setdefault(row["user"], []).append(row["item"])
    expected = reference.compute_metrics(rankings, TRAINING, TEST, top_k)
    assert {name: report[name] for name in expected} == pytest.approx(expected)

    counts = Counter(item for items in TRAINING.values() for item in items)
    popular = sorted(counts, key=lambda item: (-counts[item], item))
    rankings = {owner: [item for item in popular if item not in TRAINING[owner]] for owner in TEST}
    expected = reference.compute_metrics(rankings, TRAINING, TEST, top_k)
    assert report["baseline"] == pytest.approx(expected)
    split = Split.from_test_sets(*map(SetCollection.from_mapping, (TRAINING, TEST)))
    assert evaluate_baseline(split, top_k, split.test_owners, batch_rows=200) == report["baseline"]


def test_training_links_and_unknown_owners_are_skipped_and_counted():
    later_log = {owner: items | TEST.get(owner, set()) for owner, items in TRAINING.items()}
    later_log |= {"newcomer": {"app1", "app2"}, "empty": {"app1"}}
    skipped_links = sum(map(len, TRAINING.values())) + 3
    expected = incommon.evaluate_recommendations(TRAINING, test=TEST)
    report = incommon.evaluate_recommendations(TRAINING, test=later_log)
    assert report == expected | {"skipped_links": skipped_links}


def test_size_filters_apply_only_to_the_training_sets():
    report = incommon.evaluate_recommendations(TRAINING, test=TEST, min_items=5)
    assert report["test_owners"] == sum(len(TRAINING[owner]) >= 5 for owner in TEST)


def test_the_holdout_partitions_the_links_and_leaves_every_owner_one():
    sets = SetCollection.from_mapping(SETS)
    split = Split.from_holdout(sets, Fraction(1, 5), seed=0)
    assert 0.17 < len(split.test_keys) / len(sets.item_codes.values) < 0.23
    for owner in range(len(sets)):
        training_items = split.training.item_codes.get_list(owner).tolist()
        test_items = (split.test_keys[split.test_keys >> 32 == owner] & 0xFFFFFFFF).tolist()
        assert sorted(training_items + test_items) == sets.item_codes.get_list(owner).tolist()
        assert training_items or not test_items


def test_the_holdout_depends_on_the_seed_and_not_on_line_order():
    report = incommon.evaluate_recommendations(SETS, top_k=5)
    assert report["recall"] > report["baseline"]["recall"]
    assert incommon.evaluate_recommendations(dict(reversed(SETS.items())), top_k=5) == report
    assert incommon.evaluate_recommendations(SETS, top_k=5, seed=1) != report


def test_tuning_ignores_the_test_data_and_is_no_worse_than_the_defaults():
    options = {"tune": True, "top_k": 3, "popularity_discount": 1}
    report = incommon.evaluate_recommendations(TRAINING, test=TEST, **options)
    other = incommon.evaluate_recommendations(TRAINING, test={"isolated": ["app2"]}, **options)
    assert (report["settings"], report["tuning"]) == (other["settings"], other["tuning"])
    assert report["tuning"]["best_recall"] > report["tuning"]["default_recall"]
    untuned = incommon.evaluate_recommendations(TRAINING, test=TEST, top_k=3, **report["settings"])
    assert untuned["recall"] == report["recall"]


def test_the_command_prints_progress_and_settings_that_load(tmp_path, capsys):
    (log := tmp_path / "apps.log").write_text(reference.format_log(SETS))
    assert main(["evaluate", str(log), "--tune", "--top-k", "3", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report == incommon.evaluate_recommendations(SETS, tune=True, top_k=3)
    assert main(["evaluate", str(log), "--tune", "--top-k", "3"]) == 0
    stdout, stderr = capsys.readouterr()
    assert f"Trial {report['tuning']['trials']}: recall" in stderr
    assert "Recall@3" in stdout and f"{report['baseline']['ndcg']:.4f}" in stdout
    (config := tmp_path / "incommon.toml").write_text(stdout[stdout.index("#") :])
    assert tomllib.loads(config.read_text()) == {"recommended_apps": report["settings"]}
    options = load_settings(file=config).get_job(Job.RECOMMENDED_APPS).options
    assert options.to_json().items() >= report["settings"].items()


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (TRAINING, {"test": TRAINING}, "links of test can be evaluated"),
        (TRAINING, {"test": TEST, "holdout": 0.1}, "holdout does not apply with test"),
        (TRAINING, {"test": TEST, "seed": 1}, "seed applies with test only to tune"),
        (TRAINING, {"holdout": 1}, "no link was held out"),
        (TRAINING, {"owners": ["user1"]}, "owners does not apply"),
        (TRAINING, {"max_comparisons": 10}, "this job would take"),
        ({"a": ["x"]}, {"test": {"a": ["y"]}, "tune": True}, "too few links to hold any out"),
    ],
)
def test_an_evaluation_that_is_invalid_is_refused(data, options, message):
    with pytest.raises(incommon.Refusal, match=message):
        incommon.evaluate_recommendations(data, **options)


def test_row_numbers_cannot_match_owners_across_inputs(tmp_path):
    (log := tmp_path / "baskets").write_text("a b c\nb c d\n")
    with pytest.raises(incommon.Refusal, match="are row numbers"):
        incommon.evaluate_recommendations(log, test=log, layout="baskets")


@pytest.mark.parametrize(
    ("files", "tune", "min_recall"),
    [
        (GOWALLA, False, 0.185),
        (YELP, False, 0.068),
        pytest.param(GOWALLA, True, 0.189, marks=pytest.mark.long),
        pytest.param(YELP, True, 0.069, marks=pytest.mark.long),
    ],
)
def test_recall_on_published_splits(real_files, files, tune, min_recall):
    training, test = (real_files / name for name in files)
    assert incommon.evaluate_recommendations(training, test=test, tune=tune)["recall"] >= min_recall
