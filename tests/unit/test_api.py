"""The Python calls, on every kind of data that they take."""

import subprocess
import sys
from pathlib import Path
from typing import get_type_hints

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse

import incommon
from incommon import api
from incommon.config.inputs import InputOptions
from incommon.jobs import Job
from tests.support import oracles
from tests.support.algorithms import format_set_lines, generate_set_lines
from tests.support.configuration import get_job

LINES = generate_set_lines(300)
SETS = oracles.merge_lines(LINES)
LINKS = [(owner, item) for owner, items in LINES for item in items]
TABLE = {"stars": [5] * len(LINKS), "app": [i for _, i in LINKS], "user": [o for o, _ in LINKS]}
COLUMNS = {"columns": ("user", "app")}


def format_similar_rows(table):
    return sorted(f"{r['distance']:.6f}\t{r['user_a']}\t{r['user_b']}" for r in table.to_pylist())


def format_relation_rows(table):
    rows = table.to_pylist()
    return sorted(f"{r['picture_a']}\t{r['picture_b']}\t{','.join(r['owners'])}" for r in rows)


def write_two_files(directory):
    for name, lines in (("one", LINES[:100]), ("two", LINES[100:])):
        (directory / name).write_text(format_set_lines(lines))
    return [directory / "one", str(directory / "two")]


DATA = {
    "paths": lambda directory: (write_two_files(directory), {}),
    "a directory": lambda directory: (write_two_files(directory)[0].parent, {}),
    "a mapping": lambda _: (SETS, {}),
    "Arrow": lambda _: (pa.table(TABLE), COLUMNS),
    "pandas": lambda _: (pd.DataFrame(TABLE), COLUMNS),
    "Polars": lambda _: (pl.DataFrame(TABLE), {"columns": (3, 2)}),
    "DuckDB": lambda _: (duckdb.from_arrow(pa.table(TABLE)).select("user, app"), {}),
}


@pytest.mark.parametrize("kind", DATA)
def test_every_kind_of_data_gives_the_true_rows(tmp_path, kind):
    data, read_options = DATA[kind](tmp_path)
    pairs = incommon.similar(data, threshold=0.5, method="exact", **read_options)
    assert format_similar_rows(pairs) == oracles.make_similar_rows(
        oracles.compute_jaccard_scores(SETS), "0.5"
    )
    data, read_options = DATA[kind](tmp_path)
    common = incommon.relations(data, min_common=2, **read_options)
    assert format_relation_rows(common) == oracles.make_relation_rows(SETS, 2)


def test_integers_are_returned_as_integers_in_the_order_of_their_text(tmp_path):
    table = pa.table({"user": pa.array([9, 9, 10, 10], pa.int32()), "app": ["007", "7"] * 2})
    pairs = incommon.similar(table)
    assert pairs.to_pylist() == [{"distance": 0, "user_a": 10, "user_b": 9}]
    assert pairs.schema.types == [pa.float64(), pa.int32(), pa.int32()]
    incommon.relations(table, output=tmp_path / "rows.parquet")
    assert duckdb.read_parquet(str(tmp_path / "rows.parquet")).fetchall() == [("007", "7", [10, 9])]
    matrix = scipy.sparse.csr_array([[0, 1, 1], [1, 0, 0], [0, 2, 3]])
    assert incommon.relations(matrix).to_pylist() == [
        {"picture_a": 1, "picture_b": 2, "owners": [0, 2]}
    ]


def test_an_empty_result_has_the_columns():
    assert incommon.similar({}).to_pydict() == {"distance": [], "user_a": [], "user_b": []}


def test_a_call_reads_no_settings(tmp_path, monkeypatch):
    (tmp_path / "incommon.toml").write_text("min_items = 9\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("INCOMMON_THRESHOLD", "1")
    assert len(incommon.similar({"ann": list("abcd"), "bob": list("abc")})) == 1


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        (SETS, {"threshold": 70}, "^threshold cannot be 70"),
        (SETS, {"min_common": 2}, "^min_common does not apply"),
        (SETS, {"method": "exact", "seed": 2}, "^seed does not apply with method='exact'"),
        (SETS, {"max_rows": 1}, r"\n  max_rows=\d+ runs it"),
        (SETS, {"ignore_items": Path("absent.txt")}, "absent.txt"),
        (SETS, {"output": "absent/rows.tsv"}, "there is no directory"),
        ("absent.log", {}, "no such file"),
        (7, {}, "cannot read the int"),
        ([("ann", "maps")], {}, "cannot read the list"),
        (pa.table(TABLE), {}, "columns="),
        ({"ann": []}, {}, "no links"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_raises_one_exception(data, settings, message):
    with pytest.raises(incommon.Refusal, match=message):
        incommon.similar(data, **settings)


@pytest.mark.parametrize(
    ("keywords", "job"),
    [
        (api.SimilarKeywords, Job.SIMILAR_USERS),
        (api.RelationsKeywords, Job.PICTURE_RELATIONS),
        (api.NearestKeywords, Job.NEAREST_USERS),
        (api.GroupsKeywords, Job.USER_GROUPS),
        (api.RecommendKeywords, Job.RECOMMENDED_APPS),
    ],
)
def test_the_typed_keywords_are_the_settings(keywords, job):
    assert get_type_hints(keywords).keys() - {"against", "of", "summary"} == {
        *get_job(job).options.get_field_names(),
        *InputOptions.get_field_names(),
    } - {"date_column"}


def test_importing_loads_no_heavy_library():
    script = "import sys, incommon; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"airflow", "numba", "numpy", "pyarrow", "duckdb"} & set(loaded)
