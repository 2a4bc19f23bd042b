"""The Hive tables, run through Spark's Hive support."""

from decimal import Decimal
from importlib.resources import files

import pyarrow.parquet
import pytest

from incommon.config_loader import make_settings
from incommon.jobs import Job
from incommon.storage.folder import FolderStorage
from tests.support.published_outputs import make_clustered_sets, publish_sets

pytestmark = pytest.mark.long

ROWS = {
    "similar_users": "0.250000\t\"o'b #1;\t\\N\n0.000000\t007\t张三\n",
    "picture_relations": "1\t23\t\\N,a b,x:y\n12\t3\tz\n",
    "nearest_users": "007\t\\N\t1234.500001\t3\n",
    "related_pictures": "a,b\tc\t0.500000\t1\n",
    "user_groups": "007\t2\t张三\n",
    "recommended_apps": "007\t\\N\t0.012345\ta,b\n",
}


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    sql = pytest.importorskip("pyspark.sql", reason="make test-all installs pyspark")
    directory = tmp_path_factory.mktemp("hive")
    session = (
        sql.SparkSession.builder.master("local[1]")
        .config("spark.ui.enabled", "false")
        .config("spark.driver.host", "127.0.0.1")
        .config("spark.driver.bindAddress", "127.0.0.1")
        .config("spark.driver.extraJavaOptions", f"-Dderby.system.home={directory}")
        .config("spark.sql.warehouse.dir", str(directory / "spark"))
        .enableHiveSupport()
        .getOrCreate()
    )
    root = FolderStorage(directory / "root")
    run_script(session, "tables", root=root.get_url(""))
    for job, rows in ROWS.items():
        day = f"{job}/meta/20150801"
        root.write(f"{day}/part-00000", [rows.encode()])
        root.write(f"{day}/part-00001", [])
        for decoy in ("/_sets/part-00000", "/_manifest.json", "/_bad_lines.txt", "-old/part-00000"):
            root.write(day + decoy, [b"0.1\tmust not\tbe read\n"])
        for _ in range(2):
            run_script(session, "add_partition", root=root.get_url(""), job=job, day="20150801")
    yield session
    session.stop()


def run_script(spark, name, **variables):
    for variable, value in variables.items():
        spark.conf.set(variable, str(value))
    script = files("incommon.sql").joinpath(f"hive/{name}.sql").read_text()
    for statement in script.split(";\n")[:-1]:
        spark.sql(statement)


def read_rows(spark, table):
    return sorted(map(tuple, spark.table(table).collect()))


@pytest.mark.parametrize("recursive", ["false", "true"])
def test_the_tables_hold_the_live_rows_and_nothing_else(spark, recursive):
    spark.conf.set("mapreduce.input.fileinputformat.input.dir.recursive", recursive)

    assert read_rows(spark, "similar_users") == [
        (Decimal(0), "007", "张三", "20150801"),
        (Decimal("0.25"), "\"o'b #1;", "\\N", "20150801"),
    ]
    assert read_rows(spark, "picture_relations") == [
        ("1", "23", ["\\N", "a b", "x:y"], "20150801"),
        ("12", "3", ["z"], "20150801"),
    ]
    assert read_rows(spark, "nearest_users") == [
        ("007", "\\N", Decimal("1234.500001"), 3, "20150801")
    ]
    assert read_rows(spark, "related_pictures") == [("a,b", "c", Decimal("0.5"), 1, "20150801")]
    assert read_rows(spark, "user_groups") == [("007", 2, "张三", "20150801")]
    expected = ("007", "\\N", Decimal("0.012345"), "a,b", "20150801")
    assert read_rows(spark, "recommended_apps") == [expected]


def test_every_jobs_parquet_parts_are_read_as_they_were_written(spark, tmp_path):
    settings = make_settings(root=str(tmp_path), output_format="parquet")
    spark.sql("CREATE DATABASE in_parquet")
    spark.sql("USE in_parquet")
    try:
        run_script(spark, "parquet_tables", root=tmp_path)
        for job in Job:
            publish_sets(settings, job, make_clustered_sets())
            run_script(spark, "add_partition", job=job.value, day="20150801")
            written = pyarrow.parquet.read_table(
                tmp_path / job / "meta/20150801/part-00000.parquet"
            )
            assert spark.table(job).columns == [*written.column_names, "dt"]
            expected = sorted((*row.values(), "20150801") for row in written.to_pylist())
            assert read_rows(spark, job) == expected != []
    finally:
        spark.sql("USE default")


def test_the_view_joins_the_key_and_keeps_both_rows(spark):
    assert read_rows(spark, "picture_relations_joined") == [
        ("123", "\\N,a b,x:y", "20150801"),
        ("123", "z", "20150801"),
    ]
