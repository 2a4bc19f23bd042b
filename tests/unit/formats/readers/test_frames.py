from datetime import date
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from incommon.config.reading import ReadTuning
from incommon.errors import Refusal
from incommon.formats.readers.frames import make_frame_source
from tests.support.readers import make_reader, read_sources

PAIRS = {"user": ["a", "a", None, "b c", "a", "d"], "app": ["x", "y, z", "w", "x", "x", None]}
LISTS = {"user": ["a", None, "b c", "d"], "app": [["x", None, "y, z"], ["w"], ["x"], None]}
SETS = {"a": ["x", "y, z"], "b c": ["x"]}


@pytest.fixture(params=[1 << 19, 2], ids=["one batch", "many batches"])
def read_frame(request):
    """A function that returns the sets of a frame, its source and the reader's report."""

    def read_frame(data, **options):
        reader = make_reader(**options)
        tuning = ReadTuning(batch_cells=request.param)
        source = make_frame_source(data, reader.report.read_options, tuning)
        return read_sources(reader, [source]), source, reader.report

    return read_frame


def make_table(columns, owner, item):
    return pa.table([pa.array(columns["user"], owner), pa.array(columns["app"], item)], [*columns])


DICTIONARY_TYPE = pa.dictionary(pa.int8(), pa.string())
FRAMES = {
    "pyarrow": lambda: pa.table(PAIRS),
    "chunks": lambda: pa.Table.from_batches(pa.table(PAIRS).to_batches(1)),
    "large and view": lambda: make_table(PAIRS, pa.large_string(), pa.string_view()),
    "bytes": lambda: make_table(PAIRS, pa.binary(), pa.binary_view()),
    "dictionaries": lambda: make_table(PAIRS, DICTIONARY_TYPE, DICTIONARY_TYPE),
    "lists": lambda: pa.table(LISTS),
    "large lists": lambda: make_table(LISTS, pa.string_view(), pa.large_list(DICTIONARY_TYPE)),
    "list views": lambda: make_table(LISTS, DICTIONARY_TYPE, pa.list_view(pa.string())),
    "lists of owners": lambda: pa.table({"u": [["a", "b c"], ["a"], []], "i": ["x", "y, z", "w"]}),
    "lists as text": lambda: pa.table(
        {"u": LISTS["user"], "i": ["""['x', None, "y, z"]""", "[w]", '["\\u0078"]', None]}
    ),
    "pandas": lambda: pd.DataFrame(PAIRS),
    "pandas objects": lambda: pd.DataFrame(PAIRS, dtype=object),
    "pandas categories": lambda: pd.DataFrame(PAIRS, dtype="category"),
    "pandas lists": lambda: pd.DataFrame(LISTS),
    "a pandas series": lambda: pd.Series(SETS).map(set),
    "Polars": lambda: pl.DataFrame(PAIRS),
    "Polars categories": lambda: pl.DataFrame(PAIRS).cast(pl.Categorical),
    "Polars lists": lambda: pl.DataFrame(LISTS),
    "DuckDB": lambda: duckdb.from_arrow(pa.table(LISTS)),
    "a mapping": lambda: {"a": {"x", "y, z"}, "b c": iter("x"), "d": None},
}


@pytest.mark.parametrize("frame_type", FRAMES)
def test_text_ids_in_every_frame_type(read_frame, frame_type):
    sets, frame, _ = read_frame(FRAMES[frame_type]())
    assert (sets, frame.owner_type, frame.item_type) == (SETS, None, None)


@pytest.mark.parametrize(
    "frame_type",
    [frame_type for frame_type in FRAMES if frame_type not in ("a mapping", "lists of owners")],
)
def test_where_filters_columns_of_every_type(read_frame, frame_type):
    assert read_frame(FRAMES[frame_type](), where="1!=a")[0] == {"b c": ["x"]}
    with pytest.raises(Refusal, match="'a', 'b c'"):
        read_frame(FRAMES[frame_type](), where="1=z")


def test_nulls_are_counted(read_frame):
    assert +read_frame(pa.table(PAIRS))[2].counters == {"lines": 4, "null_lines": 2}
    assert +read_frame(pa.table(LISTS))[2].counters == {
        "lines": 2,
        "null_lines": 2,
        "null_items": 1,
    }
    assert read_frame(pa.table(PAIRS), null="x")[0] == {"a": ["y, z"]}


def test_ids_are_not_altered(read_frame):
    sets = {" a": ["x ", '"y"', "#z", "[deleted]", "007"], "none": []}
    assert read_frame(sets)[0] == {owner: sorted(items) for owner, items in sets.items()}


def test_integer_ids_keep_their_type(read_frame):
    table = make_table({"user": [1, 1, -2], "app": [2**64 - 1, 7, 7]}, pa.int8(), pa.uint64())
    sets, frame, _ = read_frame(table)
    assert sets == {"1": [str(2**64 - 1), "7"], "-2": ["7"]}
    assert (frame.owner_type, frame.item_type) == (pa.int8(), pa.uint64())
    sets, frame, _ = read_frame(
        pd.DataFrame({"u": [1, None, 10**15], "i": [[5, 6], [7], [np.nan, 5]]})
    )
    assert sets == {"1": ["5", "6"], str(10**15): ["5"]}
    assert (frame.owner_type, frame.item_type) == (pa.int64(), pa.int64())
    assert read_frame(pa.table({"u": [Decimal(12)] * 2, "i": [float("nan"), 3.0]}))[0] == {
        "12": ["3"]
    }


def test_only_selected_columns_are_converted(read_frame):
    frame = pd.DataFrame({"odd": [1, "x", 2.5, date.min, None, []], **PAIRS})
    assert read_frame(frame, columns="USER,3")[0] == SETS
    assert read_frame(frame.set_index("user"), columns="user,app")[0] == SETS
    assert read_frame(pa.table({"i": ["x|y"], "u": [1]}), columns="u,i", item_delimiter="|")[0] == {
        "1": ["x", "y"]
    }


@pytest.mark.parametrize("frame_type", [sparse.csr_matrix, sparse.coo_array, sparse.dok_array])
def test_nonzero_cells_of_a_sparse_matrix_are_links(read_frame, frame_type):
    stored = sparse.coo_array(([3, 0, 1, -1, 2], ([0, 0, 2, 2, 2], [1, 2, 0, 0, 3])), (3, 5))
    matrix = frame_type(stored)
    before = matrix.nnz
    sets, frame, _ = read_frame(matrix)
    assert sets == {"0": ["1"], "1": [], "2": ["3"]}
    assert (frame.owner_type, frame.item_type, matrix.nnz) == (pa.int64(), pa.int64(), before)


def test_a_one_hot_frame_has_its_owners_in_its_index_or_by_number(read_frame):
    crosstab = pd.crosstab(pd.Series(PAIRS["user"]), pd.Series(PAIRS["app"]))
    assert read_frame(crosstab, layout="matrix")[0] == SETS
    flags = pd.DataFrame({"x": [True, True, False], "y": [0.0, np.nan, 2.0]})
    sets, frame, _ = read_frame(flags, layout="matrix")
    assert (sets, frame.owner_type) == ({"0": ["x"], "1": ["x"], "2": ["y"]}, pa.int64())


def test_empty_data_gives_no_sets(read_frame):
    assert read_frame({})[0] == read_frame(pa.table(PAIRS)[:0])[0] == {}


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (pa.table({"u": [1], "day": [date.min]}), {}, "column day has the type date32"),
        (pa.table({"u": [1], "i": [[[1]]]}), {}, "column i has the type list<"),
        (pa.table({"u": [[1]], "i": [[1]]}), {}, "both contain lists"),
        (pa.table({"u": [1, 1], "i": [1.0, 4.5]}), {}, "column i contains the float 4.5"),
        (pa.table({"u": [2.0**53], "i": [1]}), {}, "not an exact integer"),
        (pa.table({"u": [b"\xff"], "i": [1]}), {}, "not UTF-8"),
        (pa.table({"u": [1] * 4, "i": ["a", "b", "c", "a\0"]}), {}, "row 4: an id cannot contain"),
        ({"a": ["x"], "b\n": []}, {}, "row 2: an id cannot contain"),
        ({"a": ["x" * 4097]}, {}, "row 1: an id is longer"),
        ({"a": ["\udcff"]}, {}, "all text or all 64-bit"),
        ({"a": ["x", 1]}, {}, "all text or all 64-bit"),
        ({2**130: ["x"]}, {}, "all text or all 64-bit"),
        ({"a": "maps"}, {}, "needs a list"),
        ({"a": ["x"]}, {"columns": "1,2"}, "columns does not apply"),
        (pa.table({"u": [1], "i": ["['a' b]"]}), {}, "row 1: not a list"),
        (pd.DataFrame({"u": [1, "a"], "i": [1, 2]}), {}, "all text or all 64-bit"),
        (pa.table({**PAIRS, "n": range(6)}), {}, 'columns = "user,app"'),
        (pa.table(PAIRS), {"columns": "user,item"}, "no unique column item"),
        (pl.Series([1]), {}, "not one column"),
        (5, {}, "cannot read the int"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_ids_are_refused(read_frame, data, options, cause):
    with pytest.raises(Refusal, match=cause):
        read_frame(data, **options)
