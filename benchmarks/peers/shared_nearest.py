"""Reading and writing for the peers of `nearest`, with Polars on all cores.

Each runs as `python NAME.py LOG OUT [--of items] [--against LOG]`, and writes the ten best cosines.
A peer need not write the column `shared`, or break ties by id.
"""

import argparse
import os
from collections.abc import Callable

import numpy as np
import polars as pl
from scipy.sparse import csr_matrix

TOP_K = 10
THREADS = len(os.sched_getaffinity(0))

# From the queries, the candidates (None for a self-search) and K: the top K of each row.
Peer = Callable[[csr_matrix, csr_matrix | None, int], csr_matrix]


def run_peer(peer: Peer) -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("log")
    parser.add_argument("output")
    parser.add_argument("--of", default="owners")
    parser.add_argument("--against")
    arguments = parser.parse_args()

    logs = [read_log(log) for log in (arguments.log, arguments.against) if log]
    items = logs[0][2].dtype.categories.to_series()
    matrices = [build_matrix(offsets, codes, len(items)) for _, offsets, codes in logs]
    ids = [owners for owners, _, _ in logs]
    if arguments.of == "items":
        matrices, ids = [matrix.T.tocsr() for matrix in matrices], [items]
    if arguments.against:
        top = peer(*matrices, TOP_K).tocoo()
    else:
        top = peer(*matrices, None, TOP_K + 1).tocoo()  # each id also finds itself
    mask = (top.data > 0) & ((top.row != top.col) | bool(arguments.against))
    columns = {"id": ids[0].gather(top.row[mask]), "other": ids[-1].gather(top.col[mask])}
    rows = pl.DataFrame(columns | {"score": top.data[mask]})
    rows.write_csv(arguments.output, separator="\t", include_header=False, float_precision=6)


def normalize_rows(matrix: csr_matrix) -> csr_matrix:
    sizes = np.diff(matrix.indptr)
    matrix.data = np.repeat(np.maximum(sizes, 1).astype(np.float32) ** -0.5, sizes)
    return matrix


def read_log(log: str) -> tuple[pl.Series, np.ndarray, pl.Series]:
    """Return the owners, the offset of each one's items, and the items."""
    lines = pl.scan_csv(log, has_header=False, separator="\t", quote_char=None, infer_schema=False)
    fields = lines.select(fields=pl.first().str.strip_chars_end().str.split(" "))
    sets = fields.select(
        owner=pl.col("fields").list.first(),
        items=pl.col("fields").list.slice(1).cast(pl.List(pl.Categorical)),
    ).collect(engine="streaming")
    offsets = np.append(0, sets["items"].list.len().to_numpy().cumsum())
    return sets["owner"], offsets, sets["items"].explode().drop_nulls()


def build_matrix(offsets: np.ndarray, items: pl.Series, item_count: int) -> csr_matrix:
    codes = items.to_physical().to_numpy().astype(np.int32)
    ones = np.ones(len(codes), np.float32)
    return csr_matrix((ones, codes, offsets.astype(np.int32)), (len(offsets) - 1, item_count))
