"""Tables in files, of every format."""

import csv
import gzip
import hashlib
import io
import random
import re
import subprocess
import sys
import zipfile

import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import feather, orc, parquet

from incommon.catalog.manifest import Manifest
from incommon.config.reading import ReadTuning
from incommon.config_loader import make_settings
from incommon.errors import Refusal
from incommon.formats.readers.reader import list_sources
from incommon.formats.staged_sets import StagedSets
from incommon.jobs import Job
from tests.support.algorithms import create_staged_run
from tests.support.readers import (
    find_suggestions,
    get_error_message,
    make_reader,
    read_sets,
    read_sources,
    to_bytes,
)

SETS = {"u1": ["a", "b", "c"], "u2": ["b", "微信"], "u4": ["a"]}
TABLE = "u1,a,5\nu2,b,4\nu1,c,1\nu1,b,2\nu3,,\nu2,微信,3\nu4,a,1\n"
TABLE_WITH_HEADER = "user,app,stars\n" + TABLE
FRAME = pd.read_csv(io.StringIO(TABLE_WITH_HEADER))
ARROW = pa.Table.from_pandas(FRAME)
NAMED_COLUMNS = {"columns": "user,app"}
ONE_HOT = "user,a,b,c,微信,z\nu1,1,2,0.5,0,0\nu2,,True,false,1,0\nu4,1,0,0.0,\\N,0\n"


def serialize_table(write, table=ARROW, **options):
    file = io.BytesIO()
    write(table, file, **options)
    return file.getvalue()


def make_zip(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


PARQUET = serialize_table(parquet.write_table, row_group_size=3, write_page_checksum=True)
LISTS = pa.table({"user": list(SETS), "app": list(SETS.values())})
TABLE_FORMATS = {
    "names": (TABLE_WITH_HEADER, NAMED_COLUMNS),
    "a name in any case and a number": (TABLE_WITH_HEADER, {"columns": "USER,2"}),
    "plain names above numbers": (TABLE_WITH_HEADER, {"columns": "1,2"}),
    "concatenated files": (TABLE_WITH_HEADER + TABLE_WITH_HEADER, NAMED_COLUMNS),
    "no header": (TABLE, {"columns": "1,2"}),
    "any header": ("who,what,n\n" + TABLE, {"columns": "1,2", "header": True}),
    "a header on two lines": ('user,app,"stars,\nof 5"\n' + TABLE, NAMED_COLUMNS),
    "a header on two lines with CRLF": (
        ('user,app,"stars,\nof 5"\n' + TABLE).replace("\n", "\r\n"),
        NAMED_COLUMNS,
    ),
    "a commented header": ("#" + TABLE_WITH_HEADER, {"columns": "1,2"}),
    "a title": ("Daily report\n\n" + TABLE_WITH_HEADER, {**NAMED_COLUMNS, "skip_lines": 2}),
    "comments": (
        "% a\n# b,c,d\n#e\n" + TABLE_WITH_HEADER.replace("u4", "# f,g,h\n#i\nu4"),
        NAMED_COLUMNS,
    ),
    "tabs and CRLF": (TABLE_WITH_HEADER.replace(",", "\t").replace("\n", "\r\n"), NAMED_COLUMNS),
    "doubled CRs": (TABLE_WITH_HEADER.replace("\n", "\r\r\n"), NAMED_COLUMNS),
    "lone CRs": (TABLE_WITH_HEADER.replace("\n", "\r"), NAMED_COLUMNS),
    "semicolons": (TABLE_WITH_HEADER.replace(",", ";").replace("5", "4,5"), NAMED_COLUMNS),
    "whitespace": (
        TABLE.replace("u3,,", "").replace(",", " \t").replace("1\n", "1 # z\n"),
        {"columns": "1,2"},
    ),
    "quotes between whitespace": (
        '"u1" "a"  "x y"\nu1 b z\n' + TABLE[7:].replace("u3,,", "").replace(",", " "),
        {"columns": "1,2"},
    ),
    "padding": (
        TABLE_WITH_HEADER.replace(",", " ,\xa0").replace("u4", "  \n,,\n,,,\nu4"),
        NAMED_COLUMNS,
    ),
    "a separator after each row": ("user,app,n\n" + TABLE.replace("\n", ",\n"), NAMED_COLUMNS),
    "a space before quotes": (TABLE_WITH_HEADER.replace(",a,", ', "a",'), NAMED_COLUMNS),
    "fields that span lines": (
        TABLE_WITH_HEADER.replace("5", '"a ""long"",\n# review\n\nu9,z,1"'),
        NAMED_COLUMNS,
    ),
    "quotes after backslashes": (
        TABLE_WITH_HEADER.replace("5", r'"a \"b\""').replace("2\n", '"\\""\n'),
        NAMED_COLUMNS,
    ),
    "stray quotes between tabs": (
        TABLE_WITH_HEADER.replace(",", "\t")
        .replace("5", '"5')
        .replace("2\n", '2"\n')
        .replace("3\n", '"A" b\n'),
        NAMED_COLUMNS,
    ),
    "a long delimiter": (
        TABLE.replace(",", "::").replace("5", '"A'),
        {"columns": "1,2", "delimiter": "::"},
    ),
    "Hive": (TABLE.replace(",,", ",\\N,\\N").replace(",", "\x01"), {"columns": "1,2"}),
    "Hive's arrays": (
        "u1\x01a\x02b\x02c\nu2\x01b\x02微信\nu4\x01a\n",
        {"delimiter": r"\x01", "item_delimiter": r"\x02"},
    ),
    "lists after a space": ("u1 a,b,c\nu2 b,微信\nu3\nu4 a\n", {"item_delimiter": "comma"}),
    "Python's lists": (pd.DataFrame(LISTS.to_pydict()).to_csv(), NAMED_COLUMNS),
    "Spark's and PostgreSQL's": (
        "u1\t[a, b, c]\nu2\t{b,微信}\nu3\tnull\nu4\t[a]\n",
        {"columns": "1,2"},
    ),
    "other nulls": (TABLE_WITH_HEADER + "NA,z,1\nu5,NA,1\n", {**NAMED_COLUMNS, "null": "NA"}),
    "GBK": (TABLE_WITH_HEADER.encode("gbk"), {**NAMED_COLUMNS, "encoding": "gbk"}),
    "a matrix": (ONE_HOT, {"layout": "matrix"}),
    "a matrix in Parquet": (
        pd.crosstab(FRAME.user, FRAME.app).astype(bool).rename_axis(None).to_parquet(),
        {"layout": "matrix"},
    ),
    "JSON lines": (FRAME.to_json(orient="records", lines=True), NAMED_COLUMNS),
    "JSON lists": (LISTS.to_pandas().to_json(orient="records", lines=True), NAMED_COLUMNS),
    "irregular JSON": (
        '{"user":"u1","app":["a","b",null]}\n\n{"app":"c","user":"u1","x":{}}\r\n{"user":"u3"}\n'
        '{"user":"u2","app":["b","微信"]}\n{"user":"u4","app":["a"]}',
        NAMED_COLUMNS,
    ),
    "Parquet": (PARQUET, NAMED_COLUMNS),
    "Parquet with lists": (serialize_table(parquet.write_table, LISTS), {"columns": "1,2"}),
    "compressed Parquet": (gzip.compress(PARQUET), NAMED_COLUMNS),
    "ORC": (serialize_table(orc.write_table), NAMED_COLUMNS),
    "ORC with lists": (serialize_table(orc.write_table, LISTS), NAMED_COLUMNS),
    "a zip": (
        make_zip({"day/": "", "day/t.csv": TABLE_WITH_HEADER, "__MACOSX/day/._t.csv": "\0"}),
        NAMED_COLUMNS,
    ),
    "a zip of Parquet": (make_zip({"t.parquet": PARQUET}), NAMED_COLUMNS),
}


@pytest.mark.parametrize("format_name", TABLE_FORMATS)
def test_every_format_from_a_pipe(format_name):
    data, options = TABLE_FORMATS[format_name]
    assert read_sets(data, **options) == SETS


@pytest.mark.parametrize("size", [100, 133, 164])
def test_rows_may_span_any_chunk_boundary(size):
    for format_name in (
        "fields that span lines",
        "stray quotes between tabs",
        "concatenated files",
        "lone CRs",
    ):
        data, options = TABLE_FORMATS[format_name]
        assert read_sets(data * 9, tuning=ReadTuning(size), **options) == SETS, format_name


def test_a_directory_with_a_part_in_every_format(tmp_path):
    for number, (data, options) in enumerate(TABLE_FORMATS.values()):
        if options == NAMED_COLUMNS:
            (tmp_path / f"part-{number}").write_bytes(to_bytes(data))
    (tmp_path / "part-empty").write_bytes(serialize_table(parquet.write_table, ARROW[:0]))
    reader = make_reader(**NAMED_COLUMNS)
    assert read_sources(reader, list_sources([str(tmp_path)])) == SETS
    assert len(reader.report.format_summary(3)) <= 7


@pytest.mark.parametrize("table", [ARROW, LISTS], ids=["pairs", "lists"])
def test_dictionary_encoded_parquet_with_many_row_groups(table):
    data = serialize_table(parquet.write_table, pa.concat_tables([table] * 500), row_group_size=400)
    assert read_sets(data, **NAMED_COLUMNS) == SETS


@pytest.mark.parametrize("format_name", ["Parquet", "ORC", "a zip"])
def test_staging_reads_and_checksums_formats_that_seek(tmp_path, format_name):
    (tmp_path / "log").write_bytes(TABLE_FORMATS[format_name][0])
    settings = make_settings(root=str(tmp_path / "root"), app_columns="user,app")
    run = create_staged_run(settings, Job.SIMILAR_USERS, tmp_path / "log")
    assert dict(StagedSets(run.storage, run.output_directory)) == SETS
    (read_file,) = Manifest.load(run.storage, run.output_directory).inputs
    assert read_file.sha256 == hashlib.sha256(TABLE_FORMATS[format_name][0]).hexdigest()


def test_the_summary_names_the_columns():
    reader = make_reader(**NAMED_COLUMNS)
    read_sets(PARQUET, reader)
    assert reader.report.format_summary(3) == [
        "Read the.log as Parquet with owners in column user and items in column app",
        "6 lines gave 3 owners; skipped 1 line with a null id",
    ]


def test_ids_are_not_altered():
    data = 'tag,post\n#u1,"Run, Fox, ""Run"""\n007,1.0\n007,NULL\n007,"12\\"34"\n'
    expected = {"#u1": ['Run, Fox, "Run"'], "007": ["1.0", '12"34', "NULL"]}
    assert read_sets(data, columns="tag,post", null="\\N", float_ids=False) == expected
    numbers = '{"u":1,"i":2.0}\n{"u":1,"i":"02"}\n{"u":12345678901234567890123,"i":NaN}\n'
    assert read_sets(numbers + '{"u":9007199254740993,"i":3}\n', columns="u,i") == {
        "1": ["02", "2"],
        "9007199254740993": ["3"],
    }


def test_a_title_above_a_short_matrix_is_refused():
    data = "Daily report\nu1,1,0\nu2,0,1\n"
    message = get_error_message(data, layout="matrix")
    assert message.startswith("the.log, line 1: a table needs two columns")
    assert find_suggestions(message) == ["--skip-lines 1"]


def test_a_matrix_may_have_no_owners_and_no_header():
    assert read_sets("a,b\nTrue,False\nTrue,True\n", layout="matrix") == {
        "2": ["a"],
        "3": ["a", "b"],
    }
    assert read_sets("u1 1 0 0\nu2 0 1 1\n", layout="matrix") == {"u1": ["1"], "u2": ["2", "3"]}


@pytest.mark.parametrize(
    ("data", "options", "location", "cause"),
    [
        (TABLE_WITH_HEADER + "u5\n", NAMED_COLUMNS, "line 9", "3 columns, but this row has 1"),
        (
            TABLE_WITH_HEADER + "u5,a,b,1\n",
            NAMED_COLUMNS,
            "line 9",
            "3 columns, but this row has 4",
        ),
        (TABLE_WITH_HEADER + 'u5,a,"1\nu4,a,1\n', NAMED_COLUMNS, "line 9", "not closed"),
        (TABLE_WITH_HEADER + 'u5,a,"1\nu4,a,1\n"u4",a,1\n', NAMED_COLUMNS, "line 9", "not closed"),
        (TABLE_WITH_HEADER + 'u5,"a"b,1\n', NAMED_COLUMNS, "line 9", "text follows"),
        (
            TABLE_WITH_HEADER.replace("5", '"5\n\n"') + 'u5,"a\tb",1\n',
            NAMED_COLUMNS,
            "line 11",
            "cannot contain",
        ),
        (TABLE_WITH_HEADER + "u5,a\rb,1\n", NAMED_COLUMNS, "line 9", "cannot contain"),
        (TABLE_WITH_HEADER + f"{'u' * 5000},a,1\n", NAMED_COLUMNS, "line 9", "longer than"),
        (ONE_HOT + "u5,1,maybe,0,0,0\n", {"layout": "matrix"}, "line 5", "neither a number"),
        (TABLE_FORMATS["Python's lists"][0] + "4,u5,['a'\n", NAMED_COLUMNS, "line 5", "not a list"),
        (TABLE_FORMATS["JSON lines"][0] + '{"user":"u5",\n', NAMED_COLUMNS, "line 8", "not JSON"),
        (
            TABLE_FORMATS["JSON lines"][0] + '{"user":"u5","app":4.5}\n',
            NAMED_COLUMNS,
            "line 8",
            "app is neither",
        ),
        (
            TABLE_FORMATS["JSON lines"][0] + '{"user":"u5","app":"a\\nb"}\n',
            NAMED_COLUMNS,
            "line 8",
            "cannot contain",
        ),
        (
            TABLE_FORMATS["JSON lines"][0] + '{"user":"u5","app":"\\ud800"}\n',
            NAMED_COLUMNS,
            "line 8",
            "surrogate",
        ),
        (
            serialize_table(
                parquet.write_table,
                pa.table({"user": [*SETS, "a\tb"], "app": [*SETS.values(), ["z"]]}),
            ),
            NAMED_COLUMNS,
            "row 4",
            "cannot contain",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_a_bad_row_is_named_and_can_be_skipped(data, options, location, cause):
    assert re.match(rf"the\.log, {location}: .*{cause}", get_error_message(data, **options))
    reader = make_reader(**options, max_bad_lines=1)
    assert read_sets(data, reader) == SETS
    assert reader.report.counters["bad_lines"] == 1


@pytest.mark.parametrize("format_name", ["Parquet", "ORC", "a zip", "compressed Parquet"])
def test_a_truncated_or_corrupt_file_is_refused(format_name):
    data, generator = TABLE_FORMATS[format_name][0], random.Random(3)
    for size in range(40, len(data), 37):
        assert "truncated" in get_error_message(data[:size], **NAMED_COLUMNS)
    for bit in generator.sample(range(8 * len(data)), 100) if "zip" in format_name else ():
        corrupted = bytearray(data)
        corrupted[bit // 8] ^= 1 << bit % 8
        try:
            assert read_sets(bytes(corrupted), **NAMED_COLUMNS) == SETS
        except Refusal as error:
            assert "the.log" in str(error)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (make_zip({"[Content_Types].xml": "", "xl/workbook.xml": ""}), "xlsx"),
        (make_zip({"a.csv": TABLE, "b.csv": TABLE}), "contains 2: 'a.csv, b.csv'"),
        (make_zip({"a.zip": make_zip({"a.csv": TABLE})}), "a zip in a zip"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "xls"),
        (b"Obj\x01\x04\x16avro.schema", "Avro"),
        (b"a.csv".ljust(257, b"\0") + b"ustar\x0000", "tar"),
        (serialize_table(feather.write_feather), "Feather"),
        ("%%MatrixMarket matrix coordinate pattern symmetric\n2 2 1\n2 1\n", "Matrix Market"),
        ("% note\n@RELATION shop\n\n@attribute tea {t}\n@data\nt\n", "ARFF"),
        ("@CONVERTED_FROM_TEXT\n@ITEM=7=green tea\n7 8\n", "SPMF"),
        ("1 2 -1 3 -1 -2\n", "SPMF"),
        ("<!DOCTYPE html>\n<p>Not found\n", "HTML"),
        (FRAME.to_json(orient="records"), "one JSON document"),
        (FRAME.to_json(orient="records", indent=1), "one JSON document"),
        ('{"u1": ["a"], "u2": ["b"]}', "one JSON document"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_unsupported_formats_are_named(data, cause):
    assert cause in get_error_message(data)
    assert cause in get_error_message(data, **NAMED_COLUMNS, max_bad_lines=100)


def test_an_unsupported_url_scheme_is_named():
    with pytest.raises(Refusal, match="gs:// URLs are not supported"):
        list_sources(["gs://bucket/log"])


@pytest.mark.parametrize("delimiter", [",", "\t", "|"])
def test_output_of_the_csv_module_round_trips(delimiter):
    generator = random.Random(5)

    def generate_cell(extra_characters=""):
        return (
            "x"
            + "".join(
                generator.choices("ab ,|\"'#\\é" + extra_characters, k=generator.randrange(5))
            )
            + "y"
        )

    for _ in range(25):
        rows, file, sets = (
            [(generate_cell("\n\r"), generate_cell(), generate_cell()) for _ in range(40)],
            io.StringIO(),
            {},
        )
        quoting = generator.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        csv.writer(file, delimiter=delimiter, quoting=quoting).writerows([("n", "u", "i"), *rows])
        for _, owner, item in rows:
            sets[owner] = sorted({*sets.get(owner, ()), item})
        options = {"columns": "u,i", "delimiter": delimiter, "item_delimiter": "none"}
        assert read_sets(file.getvalue(), tuning=ReadTuning(300), **options) == sets, (
            file.getvalue()
        )


@pytest.mark.parametrize(
    ("format_name", "absent"),
    [(None, "pyarrow"), ("names", "pandas"), ("Parquet", "pandas"), ("JSON lists", "pandas")],
)
def test_libraries_are_loaded_only_when_needed(tmp_path, format_name, absent):
    data, options = TABLE_FORMATS.get(format_name, ("u1 a b\n", {}))
    (tmp_path / "log").write_bytes(to_bytes(data))
    program = f"""
import sys
from incommon.formats.readers.reader import ReadOptions, InputReader, list_sources
assert list(InputReader(ReadOptions(**{options})).read_sets(list_sources(["log"])))
assert {absent!r} not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
