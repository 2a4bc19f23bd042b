"""`show`, `diff` and `status` for declared inputs and jobs, with no configuration but the root."""

import json

import pytest

from incommon.cli.main import main
from incommon.lookup.search import LookupRequest, complete_id, search_outputs
from incommon.storage.connect import open_storage
from tests.support.declared_pipeline import (
    DAY,
    INPUTS,
    JOBS,
    LONG_LABEL,
    NEXT_DAY,
    SETS,
    make_declared_settings,
    publish_declared_pipeline,
)
from tests.support.published_outputs import publish_sets


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    publish_declared_pipeline(root := tmp_path_factory.mktemp("declared"))
    return root


@pytest.fixture
def run_command(root, capsys):
    def get_output(*arguments, status=0):
        assert main([*map(str, arguments), f"--root={root}"]) == status
        return "".join(capsys.readouterr())

    return get_output


def test_each_job_answers_for_its_own_input_with_the_stored_labels(run_command):
    headings = [line for line in run_command("show", 2).splitlines() if ", in " in line]
    assert sorted(heading.replace(f" 2 on {NEXT_DAY}, in", "") for heading in headings) == [
        f"{LONG_LABEL.capitalize()} similar_accounts",
        f"{LONG_LABEL.capitalize()} suggestions",
        "Category bought_together",
        "Device farms",
        "Device lookalikes",
        "Guest retired",
    ]
    answers = {answer["job"]: answer for answer in json.loads(run_command("show", 1, "--json"))}
    for job, input_name in (("lookalikes", "installs"), ("similar_accounts", "follows")):
        assert answers[job]["apps"]["listed"] == sorted(SETS[input_name]["1"])
    assert [match["other"] for match in answers["similar_accounts"]["matches"]] == ["6"]


def test_an_owner_is_not_an_item_unless_items_are_owners(run_command):
    assert run_command("show", 2, "--job=bought_together") == (
        f"Category 2 on {NEXT_DAY}\n"
        "Listed by 1 order, and related to 1 category.\n\n"
        "tea\n       1 order: 1\n"
    )
    assert "related to 2 categories" in run_command("show", "tea")
    for job, label in (("bought_together", "category"), ("also_installed", "package")):
        assert f"no {label} '1' on" in run_command("show", 1, f"--job={job}", status=1)
    assert "no category '4' on" in run_command("show", "tea", 4, status=1)
    assert "shared (2): 1, 2\nonly chat (1): 3" in run_command("show", "chat", "mail")


def test_equal_labels_do_not_confuse_owners_with_items(run_command):
    text = run_command("show", 1, 2, "--job=similar_accounts")
    assert f"They share 1 of 2 {LONG_LABEL}s." in text
    assert "shared (1): 5\nonly 1 (1): 2" in text
    assert "held by (2): 1, 6" in run_command("show", "--item", 2, "--job=similar_accounts")


def test_items_are_owners_is_read_from_the_manifest(tmp_path):
    inputs = INPUTS | {"purchases": {"items_are_owners": True}}
    run = publish_sets(
        make_declared_settings(tmp_path, inputs), "bought_together", SETS["purchases"]
    )
    response = search_outputs(make_declared_settings(tmp_path), run.storage, LookupRequest("4"))
    assert response.answers[0].to_json()["lists"]["listed"] == ["milk", "tea"]


def test_days_with_different_labels_are_compared(run_command):
    assert run_command("diff", NEXT_DAY, "--job=bought_together").startswith("~\tmilk\ttea\t2,4\n")
    assert run_command("diff", NEXT_DAY, "--summary").startswith("shrunk\t1\t2\t1\t3\n")
    assert f"Size by day\n{DAY}          3  1\n" in run_command("show", 1, "--job=farms")
    assert "a group of 3 owners" in run_command("show", 1, "--job=farms", f"--date={DAY}")


def test_highlights_and_status(run_command):
    highlights = json.loads(run_command("show", "--job=bought_together", "--json"))
    assert highlights[0] == {"id": "milk", "other": "tea", "orders": 2}
    rows = json.loads(run_command("status", "--json"))
    assert {row["job"] for row in rows if row["day"] == str(NEXT_DAY)} == {*JOBS, "retired"}
    assert {row["state"] for row in rows} <= {"published", "flagged"}


def test_only_ids_that_a_job_can_look_up_are_completed(root):
    settings = make_declared_settings(root)
    storage = open_storage(settings.root, settings)

    def complete_prefix(prefix, *job_names):
        return complete_id(storage, NEXT_DAY, map(settings.get_job, job_names), prefix)

    assert complete_prefix("3", "also_installed") == []
    assert complete_prefix("3", "also_installed", "farms") == ["3"]
    assert complete_prefix("m", *JOBS) == ["mail", "maps", "milk"]
