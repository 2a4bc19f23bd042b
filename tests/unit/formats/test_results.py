"""Reading stored parts that another program wrote."""

import pyarrow as pa
import pytest
from pyarrow import parquet

from incommon.config.columns import Column, ColumnKind
from incommon.formats.results import StoredRows, format_part_name, read_line_blocks
from incommon.storage.folder import FolderStorage

COLUMNS = (
    Column("score", ColumnKind.DECIMAL),
    Column("first", ColumnKind.ITEM),
    Column("second", ColumnKind.ITEM),
    Column("owners", ColumnKind.OWNER_LIST),
)
PARTS = [
    [(0.5, "a", "ab", ["x", "b"]), (1.0, "ab", "b", ["a"])],
    [],
    [(0.25, "b", "张", ["y"]), (0.75, "a", "b", ["ab"])],
]


def write_part(path, rows):
    if path.suffix == ".parquet":
        types = [pa.float64(), pa.string(), pa.string(), pa.list_(pa.string())]
        arrays = [pa.array([row[index] for row in rows], types[index]) for index in range(4)]
        parquet.write_table(pa.table(arrays, names=["p", "q", "r", "s"]), path, row_group_size=1)
    else:
        path.write_text("".join(f"{s:.6f}\t{a}\t{b}\t{','.join(ids)}\n" for s, a, b, ids in rows))


@pytest.mark.parametrize("output_format", ["tsv", "parquet"])
def test_columns_are_read_by_position(tmp_path, output_format):
    for index, rows in enumerate(PARTS):
        write_part(tmp_path / format_part_name(index, output_format), rows)
    stored = StoredRows(FolderStorage(tmp_path), ".", COLUMNS, len(PARTS), output_format)
    expected = [row for rows in PARTS for row in rows]
    assert list(stored) == expected
    for id in ("a", "b", "ab", "张", "x", "0.500000"):
        assert list(stored.find_rows(id)) == [row for row in expected if id in row[1:3]]
    (tmp_path / format_part_name(1, output_format)).unlink()
    with pytest.raises(FileNotFoundError):
        list(stored)


@pytest.mark.parametrize("block_bytes", [1, 7, 24])
def test_blocks_end_with_a_line(tmp_path, block_bytes):
    write_part(tmp_path / "part", PARTS[0] + PARTS[2])
    blocks = list(read_line_blocks(FolderStorage(tmp_path), "part", block_bytes))
    assert len(blocks) > 1 and all(block.endswith(b"\n") for block in blocks)
    assert b"".join(blocks) == (tmp_path / "part").read_bytes()
