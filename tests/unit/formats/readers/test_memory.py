"""Memory depends on the distinct links, however much an input expands when it is decoded."""

import gzip
import resource
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import orc, parquet

from incommon.config.reading import ReadOptions
from incommon.formats.parsers.chunks import OVERSIZED_CHUNK_BYTES, Chunk, ChunkGroup
from incommon.formats.parsers.set_lines import SetLineParser
from incommon.jit.arrays import ListArray
from incommon.sets import ids
from incommon.sets.aggregator import SetAggregator
from tests.support.readers import read_sets

READ_PROGRAM = """
import sys
from incommon.sets.collection import merge_sets
from incommon.formats.readers.reader import ReadOptions, InputReader, list_sources
reader = InputReader(ReadOptions(columns=sys.argv[2] or None))
sets = merge_sets(reader.read_sets(list_sources([sys.argv[1]])))
print(len(sets), len(sets.item_codes.values))
"""


def read_in_4_gb(path, columns=""):
    """Read `path` in a process with 4 GB of address space, which prints owner and link counts."""
    return subprocess.run(
        [sys.executable, "-c", READ_PROGRAM, str(path), columns],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (4 * 10**9,) * 2),
        capture_output=True,
        text=True,
        check=False,
    )


@pytest.mark.long
def test_eight_lines_of_60_mb(tmp_path):
    with gzip.open(tmp_path / "log.gz", "wb", compresslevel=1) as file:
        file.writelines(b"u%d" % owner + b" a b" * 15_000_000 + b"\n" for owner in range(8))
    assert read_in_4_gb(tmp_path / "log.gz").stdout == "8 16\n"


@pytest.mark.parametrize("failing_allocation", range(1, 4))
def test_buffers_are_usable_after_a_memory_error(monkeypatch, failing_allocation):
    parser = SetLineParser(ReadOptions(), None, None, has_quoting=False, allows_lone_phrases=False)
    group = ChunkGroup([Chunk(b"u1 a b\n" * 10_000, "the.log", 1)])
    allocate, large_shapes = np.empty, []

    def allocate_or_fail(shape, *arguments):
        if np.prod(shape) > 10_000:
            large_shapes.append(shape)
            if len(large_shapes) == failing_allocation:
                raise MemoryError
        return allocate(shape, *arguments)

    monkeypatch.setattr(np, "empty", allocate_or_fail)
    with ThreadPoolExecutor(1) as executor:  # a new thread has no buffers yet
        with pytest.raises(MemoryError):
            executor.submit(parser.parse, group).result()
        assert executor.submit(parser.parse, group).result().counters["lines"] == 10_000


def test_a_line_larger_than_any_chunk():
    line = b"u1" + b" a b" * (OVERSIZED_CHUNK_BYTES // 4)
    assert read_sets(b"u0 a\n" + line + b"\nu2 c\n") == {"u0": ["a"], "u1": ["a", "b"], "u2": ["c"]}


def test_short_lines_are_buffered_without_their_offsets():
    def aggregate_lines(chunk_count):
        aggregator = SetAggregator()
        for _ in range(chunk_count):
            offsets = np.arange(10_001)
            aggregator.add(owners, items, ListArray(offsets, np.zeros(10_000, np.int32)))
        return tracemalloc.get_traced_memory()[0]

    owners, items = ids.from_strings(["u1", "u2"] * 5000), ids.from_strings(["a"])
    aggregate_lines(1)  # loads the kernels
    tracemalloc.start()
    try:
        assert aggregate_lines(64) < 10 * 640_000  # with offsets, a line would take 16 bytes
    finally:
        tracemalloc.stop()


def repeat_text(text, count):
    """Return `text` as a dictionary array of `count` rows."""
    return pa.DictionaryArray.from_arrays(np.zeros(count, np.int32), [text])


def write_repeatedly(writer, table, count):
    with writer:
        for _ in range(count):
            writer.write(table)


def write_long_id_orc(path):
    table = pa.table({"u": ["u"] * 10_000, "i": ["x" * 4000] * 10_000})
    options = {"dictionary_key_size_threshold": 1.0, "compression": "zstd", "stripe_size": 1 << 40}
    write_repeatedly(orc.ORCWriter(path, **options), table, 120)
    return "1 1\n"


def write_long_id_parquet(path):
    table = pa.table({"u": np.arange(1_200_000) % 2, "i": repeat_text("x" * 4000, 1_200_000)})
    owners = pa.DictionaryArray.from_arrays(table["u"].chunk(0), ["a" * 4000, "b" * 4000])
    parquet.write_table(table.set_column(0, "u", owners), path, store_schema=False)
    return "2 2\n"


def write_repeating_lists(path, item=None, row_count=30_000):
    values = repeat_text(item, 20_000_000) if item else np.zeros(20_000_000, np.int32)
    lists = pa.ListArray.from_arrays(np.arange(1001, dtype=np.int32) * 20_000, values)
    schema = pa.schema({"u": pa.int64(), "i": lists.type})
    with parquet.ParquetWriter(path, schema, store_schema=False) as writer:
        for first in range(0, row_count, 1000):
            writer.write(pa.table([np.arange(first, first + 1000), lists], schema=schema))
    return f"{row_count} {row_count}\n"


@pytest.mark.long
@pytest.mark.parametrize(
    "write",
    [
        write_long_id_orc,
        write_long_id_parquet,
        write_repeating_lists,
        partial(write_repeating_lists, item="x" * 4000, row_count=1000),
    ],
)
def test_small_files_that_decode_to_gigabytes(tmp_path, write):
    expected = write(tmp_path / "table")
    assert (tmp_path / "table").stat().st_size < 1 << 20
    result = read_in_4_gb(tmp_path / "table", "u,i")
    assert result.stdout == expected, result.stderr


def test_ids_of_1_mb_are_refused(tmp_path):
    table = pa.table({"u": np.arange(20_000), "i": repeat_text("x" * 2**20, 20_000)})
    parquet.write_table(table, tmp_path / "table", store_schema=False)
    assert "row 1: an id is longer than 4,096" in read_in_4_gb(tmp_path / "table", "u,i").stderr
