"""The command `hive`: DDL for external tables over the published results."""

import argparse
from collections.abc import Iterable, Iterator
from importlib.resources import files

from incommon.cli.command import Command
from incommon.config.columns import Column, ColumnKind
from incommon.config.settings import JobConfig, Settings
from incommon.jobs import Job
from incommon.registry import get_algorithm

DESCRIPTION = """\
Prints the DDL of an external Hive table for each enabled job, with one partition for each day.

  incommon hive > tables.sql
  spark-sql --hivevar root=hdfs://cluster/incommon -f tables.sql
"""


def generate_ddl(jobs: Iterable[JobConfig], output_format: str) -> Iterator[str]:
    """Yield the statements. Names and labels are identifiers, so they need no escaping."""
    yield _read_template("header")
    for job in jobs:
        definitions = (
            f"    `{column.name}` {_get_hive_type(job, column, output_format)}"
            for column in job.columns
        )
        names = {"job": job.name, "columns": ",\n".join(definitions)}
        yield _read_template(f"{output_format}_table").format_map(names)
        if job.name == Job.PICTURE_RELATIONS:
            column_names = (column.name for column in job.columns)
            yield _read_template("joined_view").format(*column_names, job=job.name)


def print_ddl(_arguments: argparse.Namespace, settings: Settings) -> None:
    print(*generate_ddl(settings.enabled_jobs, settings.output_format), sep="\n", end="")


def _get_hive_type(job: JobConfig, column: Column, output_format: str) -> str:
    if column.is_id or column.is_list:
        return "STRING" if column.is_id else "ARRAY<STRING>"
    if column.kind is ColumnKind.COUNT:
        return "BIGINT"
    if output_format == "parquet":
        return "DOUBLE"
    ranking = get_algorithm(job).ranking
    is_distance = ranking and ranking.is_distance and ranking.figure_column == column.name
    return "DECIMAL(7, 6)" if is_distance else "DECIMAL(18, 6)"


def _read_template(name: str) -> str:
    return files("incommon.sql").joinpath(f"hive/templates/{name}.sql").read_text(encoding="utf-8")


COMMANDS = (
    Command(
        "hive",
        "print the DDL of Hive tables over the results",
        DESCRIPTION,
        print_ddl,
        settings=("jobs", "output_format"),
    ),
)
