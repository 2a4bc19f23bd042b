"""Directories: Hive partition keys, hidden names and lakehouse tables."""

from datetime import date
from itertools import groupby

import pytest

from incommon.config.reading import ReadOptions
from incommon.errors import Refusal
from incommon.formats.readers.reader import list_sources
from tests.support.event_tables import WRITERS, group_links, make_events, read_table
from tests.support.readers import to_bytes

EVENTS = make_events(90)
FILE_FORMATS = ["csv", "json", "parquet", "orc"]


def write_files(directory, contents):
    for name, content in contents.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(to_bytes(content))


def write_partitions(directory, file_format, template, columns):
    """Write `columns` of the events into the directories that `template` names."""
    get_name = template.format_map
    for name, rows in groupby(sorted(EVENTS, key=get_name), get_name):
        content = WRITERS[file_format](
            [{column: row[column] for column in columns} for row in rows]
        )
        write_files(directory, {f"{name}/part-0": content})


@pytest.mark.parametrize("file_format", FILE_FORMATS)
def test_conditions_on_keys_skip_whole_files(tmp_path, file_format):
    write_partitions(tmp_path, file_format, "_dt={day}", ["user", "app", "is_paid"])
    write_files(tmp_path, {"_dt=2015-03-07/part-1": b"PAR1\x15 is damaged, and never read\0"})
    day = date(2015, 3, 8)
    expected = group_links(row for row in EVENTS if row["day"] == day and row["is_paid"])
    sets, report = read_table(tmp_path, columns="user,app", where="_dt=2015-03-08,is_paid=true")
    assert (sets, report.counters["filtered_files"]) == (expected, 3)
    read_options = ReadOptions(columns="user,app", where="is_paid=true", date_column="_dt")
    assert read_table(tmp_path, read_options.select_day(day, "Asia/Tokyo"))[0] == expected
    with pytest.raises(Refusal, match="_dt: '2015-03-07', '2015-03-08', '2015-03-09'"):
        read_table(tmp_path, columns="user,app", where="_dt>2016-01-01")


@pytest.mark.parametrize("file_format", FILE_FORMATS)
@pytest.mark.parametrize(("key", "stored"), [("app", "user"), ("user", "app")])
def test_a_key_can_be_an_id_column(tmp_path, file_format, key, stored):
    write_partitions(tmp_path, file_format, f"{key}={{{key}}}", [stored])
    assert read_table(tmp_path, columns="user,app")[0] == group_links(EVENTS)


def test_key_values_are_decoded_and_compared_by_type(tmp_path):
    names = ["m=09/app=a%2Fb%3D", "m=10/app=c", "m=10/app=__HIVE_DEFAULT_PARTITION__", "m=8/app=d"]
    write_files(tmp_path, {f"{name}/part": "user,n\nu1,1\n" for name in names})
    sets, report = read_table(tmp_path, columns="user,app", where="m>=9")
    assert (sets, report.counters["null_lines"]) == ({"u1": ["a/b=", "c"]}, 1)


def test_a_stored_id_column_takes_precedence_over_a_key(tmp_path):
    write_files(tmp_path, {"user=exporter/part": "user,app\nu1,a\n"})
    assert read_table(tmp_path, columns="user,app")[0] == {"u1": ["a"]}


def test_plain_logs_are_selected_by_their_keys(tmp_path):
    write_files(tmp_path, {"kind=view/log": "u1 a b\n", "kind=install/log": "u1 c d\n"})
    assert read_table(tmp_path, where="kind=install")[0] == {"u1": ["c", "d"]}


@pytest.mark.parametrize("names", [[], ["_SUCCESS", ".part-0.crc", "_temporary/part-0"]])
def test_a_directory_without_visible_files_is_refused(tmp_path, names):
    write_files(tmp_path, dict.fromkeys(names, "u1 a\n"))
    with pytest.raises(Refusal, match="has no file to read"):
        list_sources([str(tmp_path)])


@pytest.mark.parametrize("path", ["", "table", "table/data", "table/data/k=1", "table/data/k=1/p"])
@pytest.mark.parametrize(
    ("marker", "name"),
    [
        ("_delta_log/00000000000000000000.json", "Delta Lake"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("metadata/00001-5f2c.metadata.json", "Iceberg"),
    ],
)
def test_lakehouse_tables_are_refused_by_name(tmp_path, marker, name, path):
    write_files(tmp_path, {f"table/{marker}": "{}", "table/data/k=1/p": "u1 a\n"})
    with pytest.raises(Refusal, match=f"table: this is .*{name} table, which is not supported"):
        list_sources([str(tmp_path / path)])
