"""Each output format, read back by another program."""

import bz2
import csv
import errno
import gzip
import io
import json
import lzma
from collections import Counter
from compression import zstd
from decimal import Decimal
from functools import partial

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import incommon
from incommon.cli.main import main
from incommon.config.columns import Column, ColumnKind
from incommon.formats.writers.arrow import ArrowWriter
from incommon.formats.writers.text import TextWriter
from incommon.formats.writers.text_kernels import format_numbers
from incommon.sets import ids as id_arrays
from incommon.sets.batches import Batch, IdColumn
from tests.support import oracles
from tests.support.algorithms import format_set_lines, generate_set_lines

LINES = generate_set_lines(400)
SETS = oracles.merge_lines(LINES)
EXPECTED = {
    "similar": [
        (float(distance), a, b)
        for distance, a, b in map(
            str.split, oracles.make_similar_rows(oracles.compute_jaccard_scores(SETS), "0.7")
        )
    ],
    "relations": [
        (a, b, o.split(",")) for a, b, o in map(str.split, oracles.make_relation_rows(SETS))
    ],
}
COLUMN_NAMES = {
    "similar": ["distance", "user_a", "user_b"],
    "relations": ["picture_a", "picture_b", "owners"],
}
DECOMPRESSORS = {
    ".gz": gzip.decompress,
    ".zst": zstd.decompress,
    ".bz2": bz2.decompress,
    ".xz": lzma.decompress,
}


def read_rows(path, names):
    if path.suffix == ".parquet":
        table = duckdb.read_parquet(str(path))
        assert table.columns == names
        return sorted(table.fetchall())
    extension = path.with_suffix("").suffix if path.suffix in DECOMPRESSORS else path.suffix
    content = DECOMPRESSORS.get(path.suffix, bytes)(path.read_bytes()).decode()
    if extension.lower() == ".jsonl":
        rows = list(map(json.loads, content.split("\n")[:-1]))
        assert all(list(row) == names for row in rows)
        return sorted(tuple(row.values()) for row in rows)
    if extension.lower() == ".csv":
        header, *rows = csv.reader(io.StringIO(content, newline=""))
        assert header == names
    else:
        rows = [line.split("\t") for line in content.split("\n")[:-1]]
    parsers = [{"distance": float, "owners": lambda ids: ids.split(",")}.get(n, str) for n in names]
    return sorted(tuple(parse(x) for parse, x in zip(parsers, row, strict=True)) for row in rows)


@pytest.mark.parametrize("command", EXPECTED)
@pytest.mark.parametrize(
    "name",
    ["a.tsv", "a.CSV", "a.jsonl", "a.parquet", "a.gz", "a.csv.zst", "a.jsonl.bz2", "a.tsv.xz"],
)
@pytest.mark.parametrize("has_rows", [True, False])
def test_the_extension_selects_the_format(tmp_path, command, name, has_rows):
    (tmp_path / "log").write_text(format_set_lines(LINES) if has_rows else "u1 a\nu2 b\n")
    options = ["--method", "exact"] * (command == "similar")
    assert main([command, str(tmp_path / "log"), "-o", str(tmp_path / name), *options]) == 0
    assert read_rows(tmp_path / name, COLUMN_NAMES[command]) == sorted(EXPECTED[command]) * has_rows


@pytest.mark.parametrize(
    "name", ["x.duckdb", "x.DB", "x.sqlite", "x.sqlite3", "x.db.gz", "x.pq", "x.tar.gz", "x.json"]
)
def test_an_unsupported_extension_is_refused(tmp_path, name):
    with pytest.raises(incommon.Refusal, match=f"cannot write .*{name}"):
        incommon.similar(SETS, output=tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_parquet_has_format_version_1_and_names_its_method(tmp_path):
    path, largest_id = tmp_path / "rows.parquet", 2**32 - 1
    links = pa.table({"user": pa.array([1, largest_id], pa.uint32()), "app": ["a", "a"]})
    incommon.similar(links, seed=5, output=path)
    assert pq.read_metadata(path).format_version == "1.0"
    assert pq.read_schema(path).metadata == {b"method": b"minhash"}
    assert duckdb.read_parquet(str(path)).fetchall() == [(0.0, 1, largest_id)]


def test_many_batches_make_one_file():
    columns = (Column("id", ColumnKind.OWNER), Column("count", ColumnKind.COUNT))
    rows = [(f"owner{number % 70}", number) for number in range(1000)]

    def make_batch(first):
        names, counts = zip(*rows[first : first + 100], strict=True)
        id_column = IdColumn(id_arrays.from_strings(names), np.arange(100, dtype=np.int32))
        return Batch.from_columns(id_column, np.array(counts), rows=100)

    def encode_file(writer):
        batches, counters = [partial(make_batch, first) for first in range(0, 1000, 100)], Counter()
        content = b"".join(writer.encode_chunks(batches, counters))
        assert counters == {"rows": 1000, "output_bytes": len(content)}
        return content

    assert encode_file(TextWriter(columns, "")).decode() == "".join(f"{a}\t{b}\n" for a, b in rows)
    file = pq.ParquetFile(io.BytesIO(encode_file(ArrowWriter(columns, row_group_bytes=5000))))
    assert 1 < file.num_row_groups < 10
    assert [tuple(row.values()) for row in file.read().to_pylist()] == rows


def test_a_full_disk_raises_os_error():
    with pytest.raises(OSError, match="/dev/full") as raised:
        incommon.similar(SETS, output="/dev/full")
    assert raised.value.errno == errno.ENOSPC


def test_a_clean_output_deletes_the_bad_lines_of_the_one_it_replaces(tmp_path):
    log, output, bad_lines = (tmp_path / name for name in ("log", "rows", "rows.bad_lines"))
    log.write_text("ann a b\nbob a b\ncat \0\n")
    incommon.similar(log, max_bad_lines=1, output=output)
    with pytest.raises(incommon.Refusal):
        incommon.similar(log, output=output)
    with pytest.raises(incommon.Refusal, match="is an input"):
        incommon.similar(bad_lines, output=output)
    assert bad_lines.exists()
    log.write_text("ann a b\nbob a b\n")
    incommon.similar(log, output=output)
    assert sorted(tmp_path.iterdir()) == [log, output]


SPECIAL_IDS = st.text("\"',\\ =-\x01\x7f\u2028a1é😀", min_size=1, max_size=4)


@given(st.lists(SPECIAL_IDS, min_size=4, max_size=4, unique=True))
def test_an_id_round_trips_or_is_refused(tmp_path_factory, ids):
    a, b, *owners = ids
    expected = [(*sorted([a, b]), sorted(owners))]
    for extension in ("tsv", "csv", "jsonl", "parquet"):
        path = tmp_path_factory.getbasetemp() / f"special.{extension}"
        try:
            incommon.relations(dict.fromkeys(owners, (a, b)), output=path)
        except incommon.Refusal as refusal:
            assert "output='rows.parquet' can" in str(refusal)
            is_split = extension in ("tsv", "csv") and "," in "".join(owners)
            assert is_split or (extension == "csv" and any(id.strip()[:1] in "=-" for id in ids))
        else:
            assert read_rows(path, COLUMN_NAMES["relations"]) == expected


@pytest.mark.parametrize("id", ["=1+1", "@SUM(A1)", "+cmd", "-2+3", " =1", "＝1"])
def test_csv_refuses_spreadsheet_formulas(tmp_path, id):
    with pytest.raises(incommon.Refusal, match="a spreadsheet would run it"):
        incommon.similar({id: ["a"], "bob": ["a"]}, output=tmp_path / "rows.csv")
    assert not list(tmp_path.iterdir())
    incommon.similar({id: ["a"], "-5": ["b"], "a=b": ["b"]}, output=tmp_path / "rows.csv")
    assert (tmp_path / "rows.csv").read_text() == 'distance,user_a,user_b\n0.000000,"-5","a=b"\n'


@given(st.lists(st.integers(0, 2**63 - 1) | st.integers(0, 2_000_000)), st.sampled_from([0, 6]))
def test_numbers_are_formatted_exactly(numbers, decimals):
    strings = format_numbers(np.array(numbers, np.int64), decimals)
    expected = [f"{Decimal(number).scaleb(-decimals):f}" for number in numbers]
    assert list(map(strings.get_string, range(strings.size))) == expected
