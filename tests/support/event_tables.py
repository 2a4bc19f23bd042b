"""A table of events as Python rows, and the same table in every format."""

import csv
import io
import json
import random
from datetime import UTC, datetime, timedelta

import pandas as pd
import polars as pl
import pyarrow as pa
from pyarrow import orc, parquet

from incommon.config.reading import DEFAULT_READ_TUNING, ReadOptions
from incommon.formats.readers.frames import make_frame_source
from incommon.formats.readers.reader import InputReader, list_sources
from tests.support.readers import make_source, read_sources


def make_events(count=600):
    """Return rows in time order, over three days around a change to daylight saving time."""
    generator, rows = random.Random(3), []
    for index in range(count):
        moment = datetime(2015, 3, 7, tzinfo=UTC) + timedelta(days=3) * index / count
        rows.append(
            {
                "user": f"u{generator.randrange(40)}",
                "app": f"a{generator.randrange(200)}",
                "event": generator.choice(["install", "view", "update", "a|b", None]),
                "stars": generator.choice([1, 2, 9, 10, -3, None]),
                "price": generator.choice([0.1, 2.5, 10.0, None]),
                "is_paid": generator.choice([True, False]),
                "serial": 2**60 + index,
                "day": moment.date(),
                "at": moment,
            }
        )
    return rows


def write_csv(rows):
    file = io.StringIO()
    writer = csv.DictWriter(file, list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    return file.getvalue().encode()


def write_json_lines(rows, suffix=""):
    return "".join(json.dumps(row, default=str) + suffix + "\n" for row in rows).encode()


def write_parquet(rows, **options):
    file = io.BytesIO()
    table = rows if isinstance(rows, pa.Table) else pa.Table.from_pylist(rows)
    parquet.write_table(table, file, **{"row_group_size": 50} | options)
    return file.getvalue()


def write_orc(rows):
    file = io.BytesIO()
    table = rows if isinstance(rows, pa.Table) else pa.Table.from_pylist(rows)
    orc.write_table(table, file, stripe_size=1, batch_size=100)
    return file.getvalue()


WRITERS = {
    "csv": write_csv,
    "json": write_json_lines,
    # Trailing spaces select the line-by-line parser instead of Arrow's.
    "json line by line": lambda rows: write_json_lines(rows, " "),
    "parquet": write_parquet,
    "orc": write_orc,
    "pandas": pd.DataFrame,
    "polars": lambda rows: pl.from_arrow(pa.Table.from_pylist(rows)),
}


def read_table(data, read_options=None, tuning=DEFAULT_READ_TUNING, **options):
    """Read bytes, a path or a frame. Return the sets and the reader's report."""
    reader = InputReader(read_options or ReadOptions(**options), tuning=tuning)
    if isinstance(data, bytes | str):
        sources = [make_source(data)]
    elif hasattr(data, "iterdir"):
        sources = list_sources([str(data)])
    else:
        sources = [make_frame_source(data, reader.report.read_options, tuning)]
    return read_sources(reader, sources), reader.report


def group_links(rows, owner="user", item="app"):
    sets = {}
    for row in rows:
        sets.setdefault(str(row[owner]), set()).add(str(row[item]))
    return {name: sorted(items) for name, items in sets.items()}
