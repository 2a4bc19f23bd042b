"""The examples of docs/how-to/recipes.md, run unmodified."""

import csv
import json
import math
import re
from collections import Counter, defaultdict
from pathlib import Path

import pyarrow.parquet
import pytest

import incommon
from tests.support import nearest_oracle as oracle
from tests.support import recommend_oracle as reference
from tests.support.algorithms import format_set_lines, generate_set_lines
from tests.support.oracles import merge_lines

PAGE = (Path(__file__).parents[2] / "docs/how-to/recipes.md").read_text()
SETS = merge_lines(generate_set_lines(300))


@pytest.fixture(autouse=True)
def enter_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_log(name, sets):
    Path(name).write_text(format_set_lines(sets.items()))


def run_recipe(title):
    exec(re.search(rf"## {title}\n.*?```python\n(.*?)```", PAGE, re.DOTALL)[1], {})


def test_app_recommendations_use_the_tuned_settings(capsys):
    write_log("apps.log", SETS)
    run_recipe("App recommendations")
    report = incommon.evaluate_recommendations(SETS, top_k=10, tune=True)
    assert f"Recall@10 is {report['recall']:.3f}" in capsys.readouterr().out
    rows = pyarrow.parquet.read_table("recommendations.parquet").to_pylist()
    expected = reference.compute_contributions(SETS, **report["settings"])
    reference.assert_rows_match([tuple(row.values()) for row in rows], expected, 10)


def compute_recommendations():
    run_recipe("Recommendations from nearest users")
    rows = pyarrow.parquet.read_table("recommendations.parquet").sort_by("place").to_pylist()
    found = defaultdict(list)
    for row in rows:
        found[row["owner"]].append((row["item"], row["weight"]))
    return found


def test_recommendations_are_the_unseen_apps_with_the_most_weight():
    write_log("apps.log", SETS)
    votes = defaultdict(Counter)
    for user, other, score, _ in oracle.find_neighbours(SETS, 146):
        votes[user].update(dict.fromkeys(SETS[other] - SETS[user], float(round(score, 6))))
    found = compute_recommendations()
    assert found.keys() == {user for user in votes if votes[user]}
    for user, apps in found.items():
        best = [weight for _, weight in votes[user].most_common(20)]
        assert [weight for _, weight in apps] == pytest.approx(best)
        assert [votes[user][app] for app, _ in apps] == pytest.approx(best)


@pytest.mark.long
def test_recommendations_match_an_independent_program_on_gowalla(real_files):
    Path("apps.log").symlink_to(real_files / "gowalla_train.txt")
    found, recalls, gains = compute_recommendations(), [], []
    for user, *expected in map(str.split, (real_files / "gowalla.txt").read_text().splitlines()):
        hits = [rank for rank, (app, _) in enumerate(found[user]) if app in expected]
        ideal = sum(1 / math.log2(rank + 2) for rank in range(min(len(expected), 20)))
        recalls.append(len(hits) / len(expected))
        gains.append(sum(1 / math.log2(rank + 2) for rank in hits) / ideal)
    recall, ndcg = (f"{sum(each) / len(each):.4f}" for each in (recalls, gains))
    # An independent program gave 0.1657 and 0.1355, with another order among equal weights.
    assert (float(recall), float(ndcg)) == pytest.approx((0.1657, 0.1355), abs=0.00015)


def test_a_lookalike_audience():
    seeds = {user: SETS[user] for user in [user for user in SETS if len(SETS[user]) > 5][:10]}
    write_log("apps.log", SETS)
    write_log("seeds.log", seeds)
    run_recipe("A lookalike audience")
    weights = Counter()
    for _, other, score, _ in oracle.find_neighbours(seeds, 100, against=SETS):
        if other not in seeds:
            weights[other] += float(round(score, 6))
    with Path("audience.csv").open() as file:
        audience = {row["user"]: float(row["weight"]) for row in csv.DictReader(file)}
    assert len(audience) > 50
    assert audience == pytest.approx(weights)
    assert list(audience.values()) == sorted(audience.values(), reverse=True)


def test_a_related_pictures_widget():
    write_log("pictures.log", SETS)
    run_recipe("A related-pictures widget")
    expected = defaultdict(list)
    for picture, other, *_ in oracle.find_neighbours(oracle.transpose_sets(SETS), 6, "llr", 2):
        expected[picture].append(other)
    widget = map(json.loads, Path("widget.jsonl").read_text().splitlines())
    assert len(expected) > 50
    assert {each["picture"]: each["related"] for each in widget} == expected


def test_a_farm_is_distinguished_from_a_chain(capsys):
    farm = {f"fake{n:02d}": {*"abcdefghijklmnopqrst", f"own{n}"} for n in range(70)}
    chain = {f"link{n:02d}": {f"x{at}" for at in range(n, n + 12)} for n in range(70)}
    write_log("apps.log", farm | chain | {"alone": {"a", "x1"}})
    assert set(incommon.groups("apps.log")["size"].to_pylist()) == {70}
    run_recipe("Finding farms")
    assert capsys.readouterr().out == "fake00: a farm of 70\n"
