"""What selecting rows costs, against reading without a condition.

Only reading and merging are timed, in this process, since a job's own time would hide the cost.
"""

import shutil
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

import duckdb

from benchmarks.inputs import WORK_DIRECTORY
from incommon.config.reading import ReadOptions
from incommon.formats.readers.reader import InputReader, list_sources
from incommon.sets.collection import merge_sets

DIRECTORY = WORK_DIRECTORY / "events"
ROW_COUNT, DAY_COUNT, RUN_COUNT = 2_000_000, 30, 5
FORMATS = {"Parquet": "parquet", "CSV": "csv", "JSON lines": "json"}
# Unordered events, of which four in five are installs. Ids are text, which costs more to read.
EVENTS = f"""
    SELECT 'user' || hash(n) % 200000 AS "user", 'app' || hash(n, 1) % 20000 AS app,
        if(hash(n, 2) % 5 = 0, 'view', 'install') AS event,
        TIMESTAMP '2015-08-15' + to_milliseconds(n * 86400000 // {ROW_COUNT}) AS "at"
    FROM range({ROW_COUNT}) AS numbers(n)
"""
CONDITIONS = {
    "a condition that keeps 80%": "event=install",
    "a condition that keeps all": "event!=click",
    "a time that keeps all": "at>=2015-08-15",
}


def measure_conditions() -> Iterator[dict[str, str]]:
    if not DIRECTORY.exists():
        write_exports()
    for name, extension in FORMATS.items():
        day = DIRECTORY / extension / "dt=2015-08-15"
        cases = {"the day alone": (day, ()), "one day of 30": (day.parent, ("dt=2015-08-15",))}
        cases |= {case: (day, (condition,)) for case, condition in CONDITIONS.items()}
        # The cases alternate, so that a change in the machine's load affects them alike.
        runs = [[time_reading(*case) for case in cases.values()] for _ in range(RUN_COUNT)]
        baseline, *others = map(statistics.median, zip(*runs, strict=True))
        cells = [f"{baseline:.2f} s", *(f"{seconds / baseline:.2f}×" for seconds in others)]
        yield {"format": name} | dict(zip(cases, cells, strict=True))


def time_reading(path: Path, where: tuple[str, ...]) -> float:
    started = time.perf_counter()
    reader = InputReader(ReadOptions(columns="user,app", where=where))
    merge_sets(reader.read_sets(list_sources([str(path)])))
    return time.perf_counter() - started


def write_exports() -> None:
    """Write one day in each format. The other days are hard links to it."""
    temporary_directory = DIRECTORY.with_suffix(".tmp")
    shutil.rmtree(temporary_directory, ignore_errors=True)
    for extension in FORMATS.values():
        first, *others = (
            temporary_directory / extension / f"dt=2015-08-{day:02}" / f"part-0.{extension}"
            for day in range(1, DAY_COUNT + 1)
        )
        first.parent.mkdir(parents=True)
        duckdb.execute(f"COPY ({EVENTS}) TO ? (FORMAT {extension})", [str(first)])
        for other in others:
            other.parent.mkdir()
            other.hardlink_to(first)
    temporary_directory.rename(DIRECTORY)
