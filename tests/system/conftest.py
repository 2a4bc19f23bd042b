from datetime import date

import pyarrow.parquet as pq
import pytest

from incommon.jobs import Job
from incommon_airflow.embedded.samples import write_sample_logs
from tests.support.fixtures.airflow import Project
from tests.support.hosts.hadoop import HDFS_HOME


@pytest.fixture(scope="session")
def local_day(tmp_path_factory):
    """A project that has published every job for 20150801, in a directory."""
    project = Project(tmp_path_factory.mktemp("local")).configure(jobs=list(Job))
    write_sample_logs(project.inbox, date(2015, 8, 1))
    for log in project.inbox.iterdir():  # to 3 MB, so that mappers can be made to split it
        lines = log.read_text().splitlines(keepends=True)
        log.write_text(f"# {'.' * ((3 << 20) // len(lines))}\n".join(lines))
    project.run_command("run", "20150801")
    return project


@pytest.fixture(scope="session")
def assert_local_rows(local_day):
    def assert_local_rows(project, jobs=Job):
        for job in jobs:
            assert (
                project.read_rows(job, "20150801") == local_day.read_rows(job, "20150801") != []
            ), job

    return assert_local_rows


@pytest.fixture(scope="session")
def assert_local_rows_in_parquet(local_day):
    """A reducer writes such a part to HDFS itself, through a second JVM."""

    def assert_local_rows_in_parquet(hadoop):
        root, job = f"{HDFS_HOME}/parquet", Job.PICTURE_RELATIONS
        command = ["incommon", "run", "20150801", "--root", root, "--jobs", job, "--reducers", "2"]
        hadoop.client.run(*command, "--output-format", "parquet")
        parts = (hadoop.download_root(root).root / job / "meta/20150801").glob("part-*.parquet")
        rows = (row.values() for part in parts for row in pq.read_table(part).to_pylist())
        lines = (f"{first}\t{second}\t{','.join(common)}" for first, second, common in rows)
        assert sorted(lines) == local_day.read_rows(job, "20150801")

    return assert_local_rows_in_parquet
