"""A Spark session tuned for one machine, with its input and output."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql

CORES = os.cpu_count() or 1


def read_sets(log: Path) -> DataFrame:
    """Return the columns `owner` and `items`, partitioned by core, without empty sets."""
    os.environ["PYSPARK_PYTHON"] = sys.executable
    tuning = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.memory": "8g",
        "spark.serializer": "org.apache.spark.serializer.KryoSerializer",
        "spark.sql.shuffle.partitions": 4 * CORES,
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    spark = SparkSession.builder.master("local[*]").config(map=tuning).getOrCreate()
    fields = sql.array_remove(sql.split("value", r"\s+"), "")
    lines = spark.read.text(str(log)).repartition(CORES).select(fields.alias("fields"))
    items = sql.array_distinct(sql.slice("fields", 2, sql.size("fields")))
    return lines.where(sql.size("fields") > 1).select(
        sql.col("fields")[0].alias("owner"), items.alias("items")
    )


def write_rows(rows: DataFrame, output: Path) -> None:
    """Write parts in parallel and concatenate them, which is faster than coalescing to one."""
    with tempfile.TemporaryDirectory(dir=output.parent) as directory, output.open("wb") as file:
        parts = Path(directory, "parts")
        rows.select(sql.concat_ws("\t", *rows.columns)).write.text(str(parts))
        for part in parts.glob("part-*"):
            with part.open("rb") as content:
                shutil.copyfileobj(content, file, 1 << 22)
