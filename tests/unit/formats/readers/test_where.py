"""`where` and `date_column` in every format, against Python's own comparisons."""

from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from functools import cache
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest

import incommon
from incommon.cli.main import main
from incommon.config.reading import ReadOptions, ReadTuning
from incommon.config_loader import load_settings
from incommon.errors import Refusal
from incommon.formats.readers.columnar_files import ParquetFile
from tests.support.event_tables import (
    WRITERS,
    group_links,
    make_events,
    read_table,
    write_csv,
    write_json_lines,
    write_orc,
    write_parquet,
)
from tests.support.readers import (
    get_error_message,
    make_reader,
    make_source,
)

EVENTS = make_events()
NOON = datetime(2015, 3, 8, 12, tzinfo=UTC)
# Each predicate takes the value of the condition's column, which is never None.
CONDITIONS = {
    "event=install": lambda event: event == "install",
    "event = install | update": lambda event: event in ("install", "update"),
    r"event!=view|a\|b": lambda event: event not in ("view", "a|b"),
    "event>=update": lambda event: event >= "update",
    "stars>2": lambda stars: stars > 2,
    "stars<=1.5": lambda stars: stars <= 1.5,
    "stars=10.0|-3": lambda stars: stars in (10, -3),
    "stars!=9": lambda stars: stars != 9,
    "price=10|0.1": lambda price: price in (10, 0.1),
    "price<2.5": lambda price: price < 2.5,
    "is_paid=true": lambda is_paid: is_paid,
    f"serial={2**60 + 301}": lambda serial: serial == 2**60 + 301,
    f"serial>{2**60 + 549}": lambda serial: serial > 2**60 + 549,
    "day=2015-03-08": lambda day: day == date(2015, 3, 8),
    "day!=2015-03-08": lambda day: day != date(2015, 3, 8),
    "day<2015-03-08T00:00:01": lambda day: day <= date(2015, 3, 8),
    "at<=2015-03-08 12:00": lambda at: at <= NOON,
    "at>2015-03-08T14:00:00+02:00": lambda at: at > NOON,
    "at=2015-03-08T12:00Z": lambda at: at == NOON,
    "user!=u1": lambda user: user != "u1",
}


@cache
def get_table(file_format):
    return WRITERS[file_format](EVENTS)


@pytest.fixture
def decoded_groups(monkeypatch):
    """The indices of the Parquet row groups that are decoded."""
    indices, read_group = [], ParquetFile._read_group

    def record_group(self, index):
        indices.append(index)
        return read_group(self, index)

    monkeypatch.setattr(ParquetFile, "_read_group", record_group)
    return indices


@pytest.mark.parametrize("file_format", WRITERS)
def test_conditions_select_the_same_rows_in_every_format(file_format):
    for condition, predicate in CONDITIONS.items():
        column = ReadOptions(where=[condition]).conditions[0].column
        selected = [row for row in EVENTS if row[column] is not None and predicate(row[column])]
        sets, report = read_table(get_table(file_format), columns="user,app", where=[condition])
        assert sets == group_links(selected), condition
        assert report.counters["filtered_rows"] == len(EVENTS) - len(selected), condition


@pytest.mark.parametrize("file_format", WRITERS)
def test_all_conditions_must_hold(file_format):
    tuning = ReadTuning(chunk_bytes=5000, batch_cells=64)
    selected = [row for row in EVENTS if row["event"] == "view" and (row["stars"] or 0) > 1]
    sets, report = read_table(
        get_table(file_format), columns="1,2", header=True, where="3=view,4>1", tuning=tuning
    )
    assert sets == group_links(selected)
    assert report.format_summary(len(sets))[-1].endswith(f"filtered out {600 - len(selected)} rows")


@pytest.mark.parametrize("file_format", WRITERS)
@pytest.mark.parametrize("value", ["instal", "Install"])
def test_removing_every_row_fails_with_the_values_present(file_format, value):
    with pytest.raises(Refusal) as raised:
        read_table(get_table(file_format), columns="user,app", where=f"event={value}")
    assert f"no row satisfies event={value}" in str(raised.value)
    assert "event: null, 'a|b', 'install', 'update', 'view'" in str(raised.value)


def test_the_values_present_never_show_an_owner_who_could_be_ignored():
    reader = make_reader(columns="user,app", where="user=x,event=y", redact_lines=True)
    with pytest.raises(Refusal, match="'install'") as raised:
        list(reader.read_sets([make_source(get_table("csv"))]))
    assert "u1" not in str(raised.value)


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("day=2015-03-08", [4, 5, 6, 7]),
        ("day!=2015-03-08", [0, 1, 2, 3, 8, 9, 10, 11]),
        ("at>=2015-03-09T18:00", [11]),
        (f"serial<={2**60 + 50}", [0, 1]),
    ],
)
def test_row_groups_are_pruned_by_their_statistics(decoded_groups, condition, expected):
    read_table(get_table("parquet"), columns="user,app", where=condition)
    assert decoded_groups == expected


def test_text_statistics_prune_but_allow_for_trimming(decoded_groups):
    events = ["click"] * 50 + [" install"] * 50 + ["install"] * 50 + ["view"] * 50
    rows = [{"user": f"u{n}", "app": "a", "event": event} for n, event in enumerate(events)]
    sets, _ = read_table(write_parquet(rows), columns="user,app", where="event=install")
    assert (sets, decoded_groups) == (group_links(rows[50:150]), [1, 2])


def test_a_bad_row_keeps_its_number_when_rows_before_it_are_filtered():
    rows = [*EVENTS[:-1], EVENTS[-1] | {"app": "a\tb", "is_paid": True}]
    options = {"columns": "user,app", "where": "day=2015-03-09,is_paid=true"}
    assert get_error_message(write_parquet(rows), **options).startswith("the.log, row 600:")
    assert get_error_message(write_csv(rows), **options).startswith("the.log, line 601:")


@pytest.mark.parametrize("write", [write_csv, write_json_lines, write_parquet])
def test_text_that_cannot_be_compared_is_a_bad_line_unless_it_is_filtered(write):
    cells = [("1", "x"), ("NA", "x"), ("many", "y"), ("7", "x"), ("several", "x")]
    data = write([{"u": f"u{n}", "i": "a", "n": a, "e": b} for n, (a, b) in enumerate(cells)])
    sets, report = read_table(data, columns="u,i", where="n>2,e=x", max_bad_lines=1)
    assert (sets, report.counters["filtered_rows"]) == ({"u3": ["a"]}, 3)
    assert [bad.cause for bad in report.bad_lines] == ["n is not a number"]


def test_ids_of_filtered_rows_are_not_validated():
    rows = [{"u": "u1", "i": "a", "e": "x"}, {"u": "NULL", "i": 0.5, "e": "y"}]
    for data in (write_csv(rows), write_json_lines(rows)):
        assert read_table(data, columns="u,i", where="e=x")[0] == {"u1": ["a"]}


def test_typed_text_is_not_compared_as_a_number_for_equality():
    rows = [{"u": "u1", "i": "a", "zip": "007"}, {"u": "u2", "i": "a", "zip": "7"}]
    assert list(read_table(write_parquet(rows), columns="u,i", where="zip=7")[0]) == ["u2"]
    assert list(read_table(write_csv(rows), columns="u,i", where="zip=007")[0]) == ["u1"]


def test_decimal_and_unsigned_columns_compare_exactly():
    amounts, serials = [Decimal("0.10"), Decimal("10.00")], pa.array([1, 2**64 - 1], pa.uint64())
    data = write_parquet(pa.table({"u": ["u1", "u2"], "i": [1, 2], "a": amounts, "s": serials}))
    for condition in ("a>9", "a=10", f"s>{2**64 - 2}", "s!=1|-1"):
        assert read_table(data, columns="u,i", where=condition)[0] == {"u2": ["2"]}


@pytest.mark.parametrize("write", [write_parquet, write_orc, pa.Table.to_pandas])
def test_float32_columns_compare_in_their_own_precision(write):
    ratings = pa.array([0.1, 2.5, None, 4.5], pa.float32())
    data = write(pa.table({"u": ["u1", "u2", "u3", "u4"], "i": [1] * 4, "rating": ratings}))
    assert list(read_table(data, columns="u,i", where="rating>=2.5")[0]) == ["u2", "u4"]
    assert list(read_table(data, columns="u,i", where="rating=0.1")[0]) == ["u1"]


def test_a_value_is_data_even_if_it_looks_like_sql():
    value = "x' OR '1'='1"
    rows = [{"u": "u1", "i": "a", "e": value}, {"u": "u2", "i": "a", "e": "x"}]
    assert list(read_table(write_csv(rows), columns="u,i", where=[f"e={value}"])[0]) == ["u1"]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("a=1, b >= 2", ("a=1", "b>=2")),
        ("title=Fox, The", ("title=Fox, The",)),
        ('["url=x,y=z", "a!=1|2"]', ("url=x,y=z", "a!=1|2")),
        (["url=x,y=z"], ("url=x,y=z",)),
    ],
)
def test_a_list_of_conditions_may_arrive_as_text(value, expected):
    assert ReadOptions(where=value).where == expected


@pytest.mark.parametrize("value", ["event", "=a", "a=", "a==1", "a<>1", "a<1|2", "[", 5, [5]])
def test_malformed_conditions_are_refused(value):
    with pytest.raises(Refusal, match="where cannot be"):
        ReadOptions(where=value)


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (get_table("parquet"), {"where": "stars=many"}, "contains numbers, and 'many' is not one"),
        (get_table("orc"), {"where": "day>yesterday"}, "'yesterday' is not a time"),
        (get_table("csv"), {"where": "day>2015-13-01"}, "'2015-13-01' is not a time"),
        (
            get_table("parquet"),
            {"where": "kind=a"},
            "no unique column kind. The columns are 'user,",
        ),
        (get_table("csv"), {"where": "kind=a"}, "no unique column kind among these 9 ('user,"),
        (get_table("json"), {"where": "kind=a"}, "no unique column kind. The columns are 'user,"),
        ("u1 a b\n", {"where": "kind=a", "columns": None}, "needs a table that is read with"),
        (get_table("csv"), {"date_column": "day"}, "--date-column applies only to a daily run"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_conditions_that_cannot_apply_are_refused(data, options, cause):
    assert cause in get_error_message(data, **{"columns": "user,app"} | options)


def test_every_interface_takes_where(tmp_path, monkeypatch):
    (tmp_path / "events").write_bytes(get_table("parquet"))
    selected = [row for row in EVENTS if row["event"] == "view" and row["is_paid"]]
    conditions = ["event=view", "is_paid=true"]
    expected = incommon.relations(group_links(selected)).to_pylist()
    table = incommon.relations(tmp_path / "events", columns="user,app", where=conditions)
    assert table.to_pylist() == expected
    options = ["--columns", "user,app", "--where", conditions[0], "--where", conditions[1]]
    assert not main(["relations", str(tmp_path / "events"), *options, "-o", f"{tmp_path}/rows"])
    assert len((tmp_path / "rows").read_text().splitlines()) == len(expected) > 0
    monkeypatch.setenv("INCOMMON_APP_WHERE", ",".join(conditions))
    assert load_settings().get_input("app").read_options.where == tuple(conditions)


def test_a_command_refuses_only_an_explicit_date_column(tmp_path, monkeypatch):
    (tmp_path / "log").write_text("u1 a b\n")
    monkeypatch.setenv("INCOMMON_DATE_COLUMN", "day")
    assert not main(["relations", str(tmp_path / "log")])
    assert main(["relations", str(tmp_path / "log"), "--date-column", "day"])


ZONE = ZoneInfo("America/Los_Angeles")
TIME_STYLES = {
    "zoned": lambda at: at,
    "naive": lambda at: at.astimezone(ZONE).replace(tzinfo=None),
    "date": lambda at: at.astimezone(ZONE).date(),
    "compact date": lambda at: int(at.astimezone(ZONE).strftime("%Y%m%d")),
    "ISO text": lambda at: at.astimezone(timezone(timedelta(hours=13))).isoformat(),
    "date text": lambda at: at.astimezone(ZONE).date().isoformat(),
    "BigQuery text": lambda at: at.strftime("%Y-%m-%d %H:%M:%S UTC"),
    "mixed text": lambda at: str(TIME_STYLES["naive"](at) if at.minute % 2 else at),
}


@pytest.mark.parametrize("style", TIME_STYLES)
@pytest.mark.parametrize("file_format", WRITERS)
def test_date_column_selects_a_day_of_23_hours(file_format, style):
    day = date(2015, 3, 8)
    rows = [{"user": r["user"], "app": r["app"], "at": TIME_STYLES[style](r["at"])} for r in EVENTS]
    read_options = ReadOptions(columns="user,app", date_column="at").select_day(day, ZONE.key)
    sets, report = read_table(WRITERS[file_format](rows), read_options)
    assert sets == group_links(r for r in EVENTS if r["at"].astimezone(ZONE).date() == day)
    assert report.counters["lines"] in (191, 192)  # 23 hours of a row every 7.2 minutes


def test_the_day_is_pushed_down_and_int96_is_utc(decoded_groups):
    read_options = ReadOptions(columns="user,app", date_column="at").select_day(
        date(2015, 3, 8), ZONE.key
    )
    expected, _ = read_table(get_table("parquet"), read_options)
    assert decoded_groups == [5, 6, 7, 8, 9]
    spark_file = write_parquet(EVENTS, use_deprecated_int96_timestamps=True, store_schema=False)
    assert read_table(spark_file, read_options)[0] == expected


def test_epoch_numbers_are_not_parsed_as_dates():
    read_options = ReadOptions(columns="u,i", date_column="at").select_day(
        date(2023, 11, 26), "UTC"
    )
    with pytest.raises(Refusal, match="row 1: at is not an ISO 8601 date or time"):
        read_table(write_parquet([{"u": 1, "i": 2, "at": 1701011200000}]), read_options)
