"""Compiles every kernel for the nodes' architecture, so that tasks never compile.

python -m mr_jobs.precompile DIRECTORY x86_64|aarch64
"""

import io
import sys
import tempfile
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from incommon.algorithms.base import Algorithm
from incommon.config.reading import ReadOptions
from incommon.formats.readers.reader import InputReader, list_sources
from incommon.jit import object_files
from incommon.registry import ALGORITHMS
from incommon.sets.collection import merge_sets
from mr_jobs.adapter import StandaloneJob

SET_LINES = "one a b c d\ntwo a b c d e\nthree a b c d\n"
CSV = 'owner,items,id\none,"a;b",1\n,c,2\ntwo,\\N,3\n'
TABLE = {"owner": ["one", "two"], "id": [1, 2], "items": [["a"], ["b"]]}
# Pairs of a file and its read options, which together call every kernel of the readers.
READER_CASES = (
    ("parquet", {"columns": "owner,items"}),
    ("parquet", {"columns": "items,id"}),
    ("csv", {"columns": "owner,items", "item_delimiter": ";"}),
    ("csv", {"columns": "id,owner"}),
    ("sets", {"layout": "baskets"}),
)


def call_every_kernel() -> None:
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "sets").write_text(SET_LINES)
        Path(directory, "csv").write_text(CSV)
        parquet.write_table(pa.table(TABLE), f"{directory}/parquet")
        for name, settings in READER_CASES:
            reader = InputReader(ReadOptions.from_mapping(settings))
            sets = merge_sets(reader.read_sets(list_sources([f"{directory}/{name}"])))
        for algorithm in ALGORITHMS:
            algorithm.load_computation().sample_recall(sets, algorithm.options_type(), 1)
            _run_variants(algorithm, f"{directory}/sets")


def _run_variants(selected: Algorithm[Any], path: str) -> None:
    class PrecompileJob(StandaloneJob):
        algorithm = selected

    for options in selected.load_map_reduce().kernel_variants:
        arguments = ["--no-conf", "--quiet", "-r", "inline", *options.split(), path]
        PrecompileJob(arguments).sandbox(stdout=io.BytesIO()).execute()


if __name__ == "__main__":
    call_every_kernel()
    object_files.export_object_files(Path(sys.argv[1]), sys.argv[2])
