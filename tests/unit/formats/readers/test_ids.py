"""An id is the same in every format, and an ambiguous one is refused."""

import io
import random
import uuid
import zlib
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import incommon
from incommon.errors import Refusal
from tests.support.event_tables import WRITERS, group_links, read_table, write_parquet
from tests.support.readers import (
    find_suggestions,
    get_error_message,
    parse_options,
    read_sets,
)

FILE_FORMATS = ["csv", "json", "json line by line", "parquet", "orc"]
FILLER = [{"user": f"u{n % 9}", "app": f"a{n % 7}"} for n in range(1500)]


@pytest.mark.parametrize("column", ["user", "app"])
@pytest.mark.parametrize("file_format", FILE_FORMATS)
def test_a_null_word_in_any_row_is_ambiguous(file_format, column):
    last_rows = [{"user": "v", "app": "b"} | {column: word} for word in ("NA", "NULL")]
    data = WRITERS[file_format](FILLER + last_rows)
    message = get_error_message(data, columns="user,app", null="NULL")
    assert f" {1501 + (file_format == 'csv')}: the column {column} contains NA" in message
    as_null, as_id = (
        read_sets(data, columns="user,app", **parse_options(a)) for a in find_suggestions(message)
    )
    assert len(as_null) == 9
    assert as_id == as_null | ({"NA": ["b"]} if column == "user" else {"v": ["NA"]})


def test_a_null_word_is_ambiguous_in_a_frame_or_a_split_cell_but_not_in_a_list():
    with pytest.raises(Refusal, match="row 2: the column i contains nan"):
        read_table(pd.DataFrame({"u": [1, 2], "i": ["a", "nan"]}))
    assert "line 3: the column i contains NA" in get_error_message(
        "u,i\n1,a|b\n2,c|NA\n", item_delimiter="|", columns="u,i"
    )
    assert read_table({"banana": ["ana", "nan"]})[0] == {"banana": ["ana", "nan"]}


def test_a_suggestion_also_resolves_later_ambiguities():
    text = "user,item\n1.0,a\n2.0,NA\n1.0,b\n"
    assert read_sets(text, **parse_options(find_suggestions(get_error_message(text))[0])) == {
        "1": ["a", "b"]
    }


@pytest.mark.parametrize(
    ("float_text", "integer"),
    [("2.0", 2), ("-2.00", -2), ("1e+05", 10**5), ("1.2345678E7", 12_345_678)],
)
def test_an_integer_written_as_a_float_is_ambiguous(float_text, integer):
    text = f"u,i\n{integer},a\n{float_text},b\n"
    message = get_error_message(text, columns="u,i")
    assert message.startswith("the.log, line 3: the column u")
    as_integer, as_text = (
        read_sets(text, columns="u,i", **parse_options(a)) for a in find_suggestions(message)
    )
    assert as_integer == {str(integer): ["a", "b"]}
    assert as_text == {str(integer): ["a"], float_text: ["b"]}


@pytest.mark.parametrize("float_ids", [None, True])
@pytest.mark.parametrize("float_text", ["1.2e+18", "1.23457E+11", "9007199254740992.0"])
def test_rounded_ids_are_refused(float_text, float_ids):
    assert "rounding merges" in get_error_message(
        f"u,i\n1,{float_text}\n", columns="u,i", float_ids=float_ids
    )


def test_ids_that_only_resemble_floats_are_text():
    items = ["+4915", "1.10", "1.5", "10.0.0.0", "12e45", "v2.0"]
    assert read_sets("u,i\n" + "".join(f"u1,{i}\n" for i in items), columns="u,i") == {"u1": items}


@pytest.mark.parametrize("file_format", FILE_FORMATS)
def test_shuffled_rows_give_the_same_sets(file_format):
    generator = random.Random(2)
    rows = [{"user": f"u{generator.randrange(50)}", "app": f"a{n % 97}"} for n in range(3000)]
    irregular_rows = [{"user": " u1", "app": "b"}, {"user": None, "app": "c"}]
    data = WRITERS[file_format](rows + irregular_rows)
    assert read_sets(data, columns="user,app") == group_links([*rows, {"user": "u1", "app": "b"}])


@pytest.mark.parametrize("file_format", FILE_FORMATS)
def test_every_file_format_trims_ids(file_format):
    data = WRITERS[file_format]([{"u": " u1", "i": "a b "}, {"u": "u1", "i": "\xa0a b"}])
    assert read_sets(data, columns="u,i") == {"u1": ["a b"]}


@pytest.mark.parametrize(
    "cells",
    [
        [np.array([1, 12]), np.arange(100, 130)],
        [np.array(["a b", "it's"]), np.array(["c"])],
        [("a", "b, c"), ("d",), (1, 2)],
    ],
)
def test_lists_as_numpy_and_tuples_print_them(cells):
    text = pd.DataFrame({"u": range(len(cells)), "i": list(map(str, cells))}).to_csv(index=False)
    assert read_sets(text, columns="u,i") == {
        str(n): sorted(map(str, c)) for n, c in enumerate(cells)
    }


def test_a_list_that_numpy_has_abbreviated_is_a_bad_line():
    assert "line 2: not a list" in get_error_message(f"u,i\n1,{np.arange(2000)}\n", columns="u,i")


@pytest.mark.parametrize("encoding", ["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
def test_delta_encoded_parquet(encoding):
    options = {"use_dictionary": False, "column_encoding": encoding, "row_group_size": 1000}
    expected = read_sets(write_parquet(FILLER), columns="1,2")
    assert read_sets(write_parquet(FILLER, **options), columns="1,2") == expected


def test_uuids_and_integral_decimals_are_ids():
    first, second = uuid.UUID(int=2**127 + 10), uuid.UUID(int=1)
    amounts = pa.array([Decimal(10**20), 1, Decimal("7.000")], pa.decimal128(38, 9))
    table = pa.table({"u": [first, None, second], "i": amounts})
    expected = {str(first): [str(10**20)], str(second): ["7"]}
    assert read_sets(write_parquet(table), columns="u,i") == read_table(table)[0] == expected
    assert read_table(table[2:])[0] == {str(second): ["7"]}
    assert read_table({"o": [first]})[0] == {"o": [str(first)]}
    with pytest.raises(Refusal, match="not an integer"):
        read_table(pa.table({"u": [Decimal("1.5")], "i": [1]}))


@pytest.mark.parametrize("owners", [(1, 2**64 - 1), (-1, 2**63), (1, 2**64)])
def test_python_integers_beyond_int64_round_trip(owners):
    sets = dict.fromkeys(owners, frozenset(owners))
    for data in (sets, pd.DataFrame({"u": pd.Series(owners, dtype=object), "i": [*sets.values()]})):
        (row,) = incommon.similar(data).to_pylist()
        assert (row["user_a"], row["user_b"]) == owners


@pytest.mark.parametrize("dtype", ["str", "category", object])
def test_a_pandas_groupby_of_collections(dtype):
    groups = pd.DataFrame({"u": ["a", "a", "b"], "i": ["x", "y", "x"]}, dtype=dtype).groupby("u").i
    for series in (groups.unique(), groups.apply(frozenset), groups.apply(tuple)):
        assert read_table(series)[0] == {"a": ["x", "y"], "b": ["x"]}


def test_hadoop_codecs_are_named():
    text = b"u1 a b\nu2 a b\n"
    block = pa.compress(text, "snappy", asbytes=True)
    framed = io.BytesIO()
    framed.writelines([len(text).to_bytes(4), len(block).to_bytes(4), block])
    assert ".snappy" in get_error_message(framed.getvalue())
    assert ".deflate" in get_error_message(zlib.compress(text))
    assert "--encoding utf-16" in get_error_message(("\ufeff" + text.decode()).encode("utf-16-be"))
    assert read_sets(text.decode().encode("utf-16-be"), encoding="utf-16-be")
    assert read_sets(text.decode().encode("utf-32-be"), encoding="utf-32-be")
