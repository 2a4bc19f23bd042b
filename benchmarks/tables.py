"""The same links as a plain log, as tables and as many files."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.inputs import generate_log
from benchmarks.measure import INCOMMON, OUTPUT, measure_median, require_success

USER_COUNT, FILE_COUNT = 1_000_000, 20_000
TABLES = {
    "Parquet, a row for each link": "pairs.parquet",
    "Parquet, shuffled": "shuffled.parquet",
    "Parquet, a list for each user": "lists.parquet",
    "CSV, a row for each link": "pairs.csv",
}


def compare_formats() -> Iterator[dict[str, str]]:
    log = generate_log("apps", USER_COUNT)
    directory = log.with_suffix("")
    if not directory.exists():
        # In a process of its own, since a child's peak memory starts from its parent's.
        subprocess.run([sys.executable, "-m", __name__, log, directory], check=True)
    inputs: dict[str, list[object]] = {"Plain log": [log]}
    inputs |= {label: [directory / name, "--columns=user,app"] for label, name in TABLES.items()}
    inputs[f"Its first {FILE_COUNT:,} lines, a file for each"] = [directory / "lines"]
    for label, arguments in inputs.items():
        result = require_success(measure_median(INCOMMON, "similar", *arguments, "-o", OUTPUT))
        yield {"input": label, "time": result.time_text, "memory": result.memory_text}


def write_tables(log: Path, directory: Path) -> None:
    """Ids stay text, which costs more to read than integers."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc
    from pyarrow import csv, parquet

    temporary_directory = directory.with_suffix(".tmp")
    (temporary_directory / "lines").mkdir(parents=True, exist_ok=True)
    lines = log.read_text().splitlines()
    for number, line in enumerate(lines[:FILE_COUNT]):
        (temporary_directory / "lines" / f"part-{number:05d}").write_text(f"{line}\n")
    fields = pc.split_pattern(pa.array(lines), " ")
    users, apps = pc.list_element(fields, 0), pc.list_slice(fields, 1)
    parquet.write_table(
        pa.table({"user": users, "app": apps}), temporary_directory / "lists.parquet"
    )
    pairs = pa.table({"user": users.take(pc.list_parent_indices(apps)), "app": apps.flatten()})
    parquet.write_table(pairs, temporary_directory / "pairs.parquet")
    csv.write_csv(pairs, temporary_directory / "pairs.csv", csv.WriteOptions(quoting_style="none"))
    shuffled = pairs.take(np.random.default_rng(1).permutation(len(pairs)))
    parquet.write_table(shuffled, temporary_directory / "shuffled.parquet")
    temporary_directory.rename(directory)


if __name__ == "__main__":
    write_tables(*map(Path, sys.argv[1:]))
