"""`ignore_owners`, `ignore_items` and `items_are_owners`."""

import logging

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import incommon
from incommon.cli.main import main
from incommon.config_loader import make_settings
from incommon.engines.planner import JobPlanner, read_ids
from incommon.jobs import Job
from incommon.registry import get_algorithm
from incommon.sets.collection import SetCollection
from tests.support.algorithms import compute_command_rows

PURCHASES = {1: [3, 4, 5], 2: [3, 4], 3: [4, 5]}
PURCHASE_LOG = "1 3 4 5\n2 3 4\n3 4 5\n"


@pytest.fixture
def ignore_list(tmp_path):
    (tmp_path / "ignored").write_text("3\n")
    return tmp_path / "ignored"


def test_items_are_owners_is_a_setting_of_each_input():
    def get_values(**values):
        return [make_settings(**values).get_input(log).items_are_owners for log in ("app", "pic")]

    assert get_values() == [False, True]
    assert get_values(app_items_are_owners=True, pic_items_are_owners="false") == [True, False]
    assert get_values(items_are_owners=False) == [False, False]


@pytest.mark.parametrize(("value", "item_count"), [(None, 1), (True, 1), (False, 2)])
def test_the_predefined_picture_log_needs_no_explicit_value(ignore_list, value, item_count):
    explicit = {} if value is None else {"items_are_owners": value}
    job = make_settings(ignore_owners=ignore_list, **explicit).get_job(Job.PICTURE_RELATIONS)
    computation = get_algorithm(job).load_computation()
    planner = JobPlanner.from_options(computation, job.options, job.input.items_are_owners)
    sets, _ = planner.filter_partition(SetCollection.from_mapping({"1": ["3", "4"]}))
    assert sets.items.size == item_count


@pytest.mark.parametrize(
    ("call", "keywords"), [(incommon.relations, {}), (incommon.nearest, {"of": "items"})]
)
def test_an_ignored_owner_that_is_also_an_item_requires_a_choice(ignore_list, call, keywords):
    def get_item_ids(**choice):
        table = call(PURCHASES, ignore_owners=ignore_list, **keywords, **choice)
        return {*table[0].to_pylist(), *table[1].to_pylist()}

    with pytest.raises(incommon.Refusal, match=r"(?s)'3'.*owners=True.*items_are_owners=False"):
        get_item_ids()
    assert get_item_ids(items_are_owners=False) == {3, 4, 5}
    assert get_item_ids(items_are_owners=True) == {4, 5}


def test_the_commands_take_items_are_owners(tmp_path, ignore_list, capsys):
    def get_rows(command, *options):
        options = "--layout=sets", "--ignore-owners", ignore_list, *options
        return compute_command_rows(tmp_path, command, PURCHASE_LOG, *options)

    assert get_rows("relations", "--no-items-are-owners") == ["3\t4\t1,2", "3\t5\t1", "4\t5\t1"]
    assert get_rows("relations", "--items-are-owners") == ["4\t5\t1"]
    assert get_rows("similar", "--threshold=0.5") == ["0.333333\t1\t2"]
    assert get_rows("similar", "--threshold=0.5", "--items-are-owners") == ["0.500000\t1\t2"]
    assert main(
        ["relations", str(tmp_path / "log"), "--layout=sets", f"--ignore-owners={ignore_list}"]
    )
    assert "--no-items-are-owners keeps the item" in capsys.readouterr().err


AMBIGUOUS_ENTRIES = [
    "#ann",
    "ann,2015-08-01",
    "2015-08-01;ann",
    "ann 2015-08-01",
    "ann\t2015-08-01",
    "ann|2015-08-01",
    "ann\x012015-08-01",
    "ann,",
    "ann  # opted out",
    "- ann",
    "'ann'",
    "“ann”",
    '"ann',
    '"ann","bob"',
    '["ann"]',
    '{"id":"ann"}',
    "\ufeffann",
    "ann\u200b",
    "ann\xa0",
    "17.0",
]


@pytest.mark.parametrize("setting", ["ignore_owners", "ignore_items"])
@pytest.mark.parametrize("entry", AMBIGUOUS_ENTRIES, ids=ascii)
def test_an_ambiguous_entry_is_refused_with_its_line(tmp_path, setting, entry):
    (tmp_path / "list").write_text(f"# opted out\n{entry}\n")
    with pytest.raises(incommon.Refusal, match="list, line 2: ambiguous entry") as raised:
        incommon.similar({"ann": ["ann"], "17": ["17"]}, **{setting: tmp_path / "list"})
    assert "ann" not in str(raised.value).partition("line 2")[2]


def test_the_syntax_of_an_id_list(tmp_path):
    lines = ["\ufeff# comment", "##", "", " ann\t", '"bob"  # opted out', '"#cat"', "a#1", "ann"]
    (tmp_path / "list").write_text("\r\n".join([*lines, "O'Neil", "auth0|17"]))
    assert read_ids(str(tmp_path / "list")) == ["ann", "bob", "#cat", "a#1", "O'Neil", "auth0|17"]
    (tmp_path / "list").write_bytes(b"ann\nj\xf6rg\n")
    with pytest.raises(incommon.Refusal, match="line 2: expected UTF-8"):
        read_ids(str(tmp_path / "list"))


@given(st.lists(st.text("\"#,; '\x1b\u2028\ufeffaé", min_size=1, max_size=5), unique=True))
def test_any_id_can_be_quoted(tmp_path_factory, ids):
    path = tmp_path_factory.getbasetemp() / "list"
    path.write_text("".join('"' + id.replace('"', '""') + '"\n' for id in ids))
    assert read_ids(str(path)) == ids


def test_item_names_with_spaces_and_commas_need_no_quotes(tmp_path):
    (tmp_path / "list").write_text("whole milk\nFox, The\nout of stock\n")
    sets = {"ann": ["whole milk", "milk", "Fox, The", "tea"]}
    table = incommon.relations(sets, ignore_items=tmp_path / "list")
    assert table.to_pylist() == [{"picture_a": "milk", "picture_b": "tea", "owners": ["ann"]}]


def test_the_summary_counts_the_matched_entries_of_both_inputs(tmp_path, capsys):
    for name, text in {
        "owners": "ann\nbob\nzed\n",
        "items": "c\nz\n",
        "other": "ann a b\nbob a b\n",
    }.items():
        (tmp_path / name).write_text(text)
    options = [f"--ignore-{name}={tmp_path / name}" for name in ("owners", "items")]
    compute_command_rows(
        tmp_path, "similar", "ann a b\ncat a b c\n", "--against", tmp_path / "other", *options
    )
    summary = capsys.readouterr().err
    assert "--ignore-owners: 2 of 3 entries matched" in summary
    assert "--ignore-items: 1 of 2 entries matched" in summary


@pytest.mark.parametrize("collect", [list, set, iter, np.array, pd.Series, pa.array])
def test_a_call_takes_a_collection_of_ids(collect, caplog):
    caplog.set_level(logging.INFO, "incommon.api")
    table = incommon.similar(PURCHASES, ignore_owners=collect([3, 9]), ignore_items=collect(["5"]))
    assert table.to_pylist() == [{"distance": 0.0, "user_a": 1, "user_b": 2}]
    assert "ignore_owners: 1 of 2 entries matched" in caplog.text


def test_a_list_without_a_match_is_a_warning(caplog):
    incommon.similar(PURCHASES, ignore_owners=["opt-out.txt"])
    assert [record.levelname for record in caplog.records] == ["WARNING"]


@pytest.mark.parametrize(
    "value", [3, b"3", [3.0], [None], [True], ["3\n"], [""], pd.DataFrame({"id": [3]})], ids=repr
)
def test_a_value_that_is_no_collection_of_ids_is_refused(value):
    with pytest.raises(incommon.Refusal, match=r"^ignore_owners (must be|contains)"):
        incommon.similar(PURCHASES, ignore_owners=value)
