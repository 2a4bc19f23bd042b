"""Dotted paths into structs, lists of structs and JSON objects."""

import pyarrow as pa
import pytest

from incommon.config.reading import ReadTuning
from incommon.errors import Refusal
from tests.support.event_tables import WRITERS, read_table, write_json_lines, write_parquet
from tests.support.readers import (
    find_suggestions,
    get_error_message,
    parse_options,
    read_sets,
)


def make_order(user, type_name, *item_lists):
    boxes = [{"items": items and [{"qty": 0.5, "id": i} for i in items]} for items in item_lists]
    return {
        "weight": 1.5,
        "actor": user and {"tags": ["x"], "id": user, "device": {"kind": type_name}},
        "items": boxes[0]["items"],
        "boxes": boxes,
        "app.id": item_lists[0][0] if item_lists[0] else None,
    }


ORDERS = [
    make_order("u1", "phone", [1, 2], [3]),
    make_order(None, "phone", [9]),
    make_order("u2", "tablet", [2, None], None, [4, 5]),
    make_order("u3", "phone", None, [6]),
    make_order("u4", "phone", []),
]
NESTED_FORMATS = [name for name in WRITERS if name != "csv"]


@pytest.mark.parametrize("file_format", NESTED_FORMATS)
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"columns": "actor.id,items.id"}, {"u1": "12", "u2": "2", "u4": ""}),
        ({"columns": "ACTOR.ID,app.id"}, {"u1": "1", "u2": "2"}),
        (
            {"columns": "actor.id,boxes.items.id", "where": "actor.device.kind=phone"},
            {"u1": "123", "u3": "6", "u4": ""},
        ),
    ],
)
def test_paths_give_the_same_sets_in_every_format(file_format, options, expected):
    sets, _ = read_table(WRITERS[file_format](ORDERS), **options)
    assert sets == {owner: list(items) for owner, items in expected.items()}


@pytest.mark.parametrize("file_format", ["json", "parquet", "orc"])
@pytest.mark.parametrize("columns", [None, "actor,items", "actor.name,items.id"])
def test_a_refusal_suggests_columns_that_work(file_format, columns):
    data = WRITERS[file_format](ORDERS)
    message = get_error_message(data, columns=columns)
    assert "actor.device.kind" in message
    assert read_sets(data, **parse_options(find_suggestions(message)[0]))


def test_a_table_without_two_id_columns_suggests_none_or_a_matrix():
    data = write_parquet(pa.table({"user": ["u1"], "score": [0.5], "seen": [True]}))
    assert not find_suggestions(get_error_message(data))
    data = write_parquet(pa.table({"user": ["u1"], "a": [False], "b": [True]}))
    assert read_sets(data, **parse_options(find_suggestions(get_error_message(data))[0])) == {
        "u1": ["b"]
    }


def make_session(user, *events):
    return {
        "user": user,
        "events": [{"item": item, "type": type_name} for item, type_name in events],
    }


@pytest.mark.parametrize("file_format", NESTED_FORMATS)
def test_a_condition_on_list_elements_selects_the_corresponding_ids(file_format):
    sessions = [
        make_session("u1", (1, "view"), (2, "order"), (3, None), (4, "order")),
        make_session("u2"),
        make_session(None, (5, "order")),
        make_session("u3", (6, "order"), (None, "view")),
        make_session("u4", (7, "order")),
        {"user": "u5", "events": None},
    ]
    data = WRITERS[file_format](sessions)
    sets, report = read_table(data, columns="user,events.item", where="events.type=order,user!=u4")
    assert (sets, report.counters["filtered_rows"]) == ({"u1": ["2", "4"], "u3": ["6"]}, 7)
    with pytest.raises(Refusal, match=r"events.type: null, 'order', 'view'"):
        read_table(data, columns="user,events.item", where="events.type=cart")


@pytest.mark.parametrize("file_format", ["json", "parquet"])
@pytest.mark.parametrize(
    ("columns", "where", "cause"),
    [
        ("actor.id,app.id", "items.id=1", "exactly one of --columns must be a list"),
        (
            "actor.id,boxes.items.id",
            "items.id=1",
            " 1: the condition items.id=1 tests a list whose",
        ),
        ("actor.id,app.id", "actor=1", "needs scalar values"),
    ],
)
def test_a_condition_that_has_no_value_for_each_id_is_refused(file_format, columns, where, cause):
    assert cause in get_error_message(WRITERS[file_format](ORDERS), columns=columns, where=where)


@pytest.mark.parametrize(
    ("last_record", "columns"),
    [({"item": "7"}, "user,item"), ({"app": [{"id": 7}]}, "user,app.id")],
)
def test_a_json_key_may_first_appear_anywhere(last_record, columns):
    tuning = ReadTuning(chunk_bytes=20_000)
    records = [{"user": "u0", "other": {"id": "app"}}] * 1500
    assert read_sets(
        write_json_lines([*records, {"user": "u1"} | last_record]), columns=columns, tuning=tuning
    ) == {"u1": ["7"]}
    assert "there is no unique column" in get_error_message(
        write_json_lines(records), columns=columns, tuning=tuning
    )


@pytest.mark.parametrize(
    "lines",
    [
        ['{"u":1,"i":2}{"u":3,"i":4}', ""],
        ['{"u":1,"i":2} {"u":3,"i":4}', '{"u":5,', '"i":6}'],
        ['{"u":1,"i":2}{"u":3,"i":4}', "  "],
    ],
)
def test_each_json_line_must_have_exactly_one_object(lines):
    text = "\n".join(['{"u":0,"i":0}'] * 5 + lines) + "\n"
    assert get_error_message(text, columns="u,i").startswith("the.log, line 6: not JSON")
