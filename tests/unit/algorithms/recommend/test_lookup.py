"""`show`, `diff` and the highlights of `recommended_apps`."""

import json
from collections import Counter
from datetime import timedelta

import pytest

import incommon
from incommon.catalog.outputs import Highlights
from incommon.catalog.versions import list_live_outputs
from incommon.cli.main import main
from incommon.config_loader import make_settings
from incommon.jobs import Job
from tests.support.published_outputs import DAY, publish_sets

# "1" is both a user and an app.
SETS = {"1": {"a"}, "ann": {"1", "a", "b"}, "bob": {"a", "b", "c"}, "cat": {"b"}, "dan": set()}
NEXT_SETS = SETS | {"cat": {"b", "c"}}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    settings = make_settings(root=str(tmp_path_factory.mktemp("root")))
    publish_sets(settings, Job.RECOMMENDED_APPS, NEXT_SETS, DAY - timedelta(1))
    return publish_sets(settings, Job.RECOMMENDED_APPS, SETS)


@pytest.fixture
def run_command(run, capsys):
    def get_stdout(*arguments):
        assert main([*arguments, "--root", run.settings.root, "--job", "recommended_apps"]) == 0
        return capsys.readouterr().out

    return get_stdout


def test_show_lists_a_users_rows_with_their_reasons(run_command):
    [answer] = json.loads(run_command("show", "1", "--json", "--limit", "2"))
    rows = incommon.recommend_items(SETS, owners=["1"]).drop_columns("user").to_pylist()
    assert (answer["total"], answer["recommended"]) == (3, rows[:2])
    text = run_command("show", "1")
    assert f"{rows[0]['score']:.4f}  b\n       mainly because of (1): a" in text
    assert "Has 1 app, and 3 recommendations. top_k is 20, but" in text


def test_show_explains_a_user_without_rows_and_compares_two(run_command):
    assert "this user has no apps in the log" in run_command("show", "dan")
    assert "They share 1 app and 1 recommendation." in run_command("show", "ann", "cat")


def test_diff_is_keyed_by_user_and_item(run_command):
    changes = [line.split("\t")[:3] for line in run_command("diff", str(DAY)).splitlines()]
    assert [change for change in changes if change[0] != "~"] == [["+", "cat", "c"]]
    assert ["~", "cat", "a"] in changes


def test_highlights_count_the_users_of_each_item(run):
    highlights = Highlights.load(run.storage, list_live_outputs(run.storage, run.job)[DAY])
    expected = Counter(incommon.recommend_items(SETS)["item"].to_pylist())
    assert {item: count for [item], count in highlights.best} == expected
