"""Inputs without an owner column, whose owners are row or line numbers."""

from itertools import cycle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

from incommon.errors import Refusal
from incommon.formats.readers.frames import make_frame_source
from tests.support.event_tables import read_table, write_orc
from tests.support.readers import make_reader, make_source, read_sources

ONE_HOT = pd.DataFrame({"a": [1, 1, 0], "b": [0, 1, 1]})


@pytest.mark.parametrize(
    ("data", "layout", "expected"),
    [
        ("a b\n\nb c\n", "baskets", 2),
        (ONE_HOT.to_csv(index=False), "matrix", 3),
        (ONE_HOT.to_parquet(), "matrix", 3),
        (ONE_HOT, "matrix", 3),
        (sparse.csr_array(np.eye(4)), None, 4),
        ("u1 a b\n", None, None),
        ("user,a,b\nu1,1,0\n", "matrix", None),
        ({0: ["a"], 1: ["b"]}, None, None),
    ],
    ids=lambda value: type(value).__name__,
)
def test_numbered_rows_counts_only_rows_without_an_owner_id(data, layout, expected):
    reader = make_reader(layout=layout)
    is_file = isinstance(data, str | bytes)
    list(
        reader.read_sets(
            [make_source(data) if is_file else make_frame_source(data, reader.report.read_options)]
        )
    )
    assert reader.report.counters.get("numbered_rows") == expected


def test_row_numbers_continue_across_files_of_any_format():
    files = [ONE_HOT.to_parquet(), ONE_HOT.to_csv(index=False), write_orc(pa.table(ONE_HOT))]
    reader = make_reader(layout="matrix")
    sets = read_sources(reader, map(make_source, [*files, ONE_HOT[:2].to_parquet()]))
    numbers = [1, 2, 3, 5, 6, 7, 8, 9, 10, 11, 12]  # line 4 is the header of the CSV file
    assert sets == dict(zip(map(str, numbers), cycle([["a"], ["a", "b"], ["b"]]), strict=False))


INDEXES = {
    "integers": pd.Index([107, 101, 103]),
    "a range": pd.RangeIndex(10, 40, 10),
    "a named range": pd.RangeIndex(3, name="user"),
    "named flags": pd.Index([1, 0, 1], name="user"),
    "text": pd.Index(["x", "y", "z"]),
}
CONVERSIONS = {
    "frame": lambda frame: frame,
    "sparse frame": lambda frame: frame.astype(pd.SparseDtype(int, 0)),
    "arrow": pa.Table.from_pandas,
    "parquet": pd.DataFrame.to_parquet,
}


@pytest.mark.parametrize("conversion", CONVERSIONS)
@pytest.mark.parametrize("scale", [1, 3])
@pytest.mark.parametrize("index", INDEXES)
def test_a_pandas_index_is_the_owner(index, scale, conversion):
    frame, expected = ONE_HOT.set_index(INDEXES[index]) * scale, {}
    for owner, items in zip(frame.index, (["a"], ["a", "b"], ["b"]), strict=True):
        expected[str(owner)] = sorted({*expected.get(str(owner), ()), *items})
    sets, report = read_table(CONVERSIONS[conversion](frame), layout="matrix")
    assert (sets, report.counters["numbered_rows"]) == (expected, 0)


@pytest.mark.parametrize("is_sparse", [False, True])
def test_a_column_of_ids_takes_precedence_over_an_unnamed_integer_index(is_sparse):
    events = pd.DataFrame({"user": ["x", "y", "y"], "item": ["a", "a", "b"]})
    frame = pd.get_dummies(events, columns=["item"], prefix="", prefix_sep="", sparse=is_sparse)
    assert read_table(frame, layout="matrix")[0] == {"x": ["a"], "y": ["a", "b"]}
    assert read_table(frame[1:], layout="matrix")[0] == {"y": ["a", "b"]}
    frame["user"] = [70, 80, 90]
    assert read_table(frame, layout="matrix")[0] == {"70": ["a"], "80": ["a"], "90": ["b"]}
    with pytest.raises(Refusal, match="could be in the unnamed index or in the column user"):
        read_table(frame[1:], layout="matrix")


def test_a_sparse_frame_needs_no_layout():
    frame = pd.DataFrame.sparse.from_spmatrix(sparse.eye(3, 4), columns=list("abcd"))
    sets, report = read_table(frame)
    assert (sets, report.counters["numbered_rows"]) == (
        {"0": ["a"], "1": ["b"], "2": ["c"]},
        3,
    )


@pytest.mark.parametrize("conversion", [*CONVERSIONS.values(), pd.DataFrame.to_csv])
def test_a_negative_cell_is_refused(conversion):
    frame = pd.DataFrame({"a": [1, 0], "b": [2, -1]}, index=["x", "y"])
    with pytest.raises(Refusal, match=r"(row 2|line 3): a cell is negative"):
        read_table(conversion(frame), layout="matrix")
    with pytest.raises(Refusal, match="row 1: a cell is negative"):
        read_table(sparse.coo_array(frame.to_numpy()))
