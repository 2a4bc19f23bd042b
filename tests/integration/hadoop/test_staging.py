"""The staging job on YARN has the same outcome as the local engine."""

import gzip
import uuid

import pytest

from incommon.config_loader import load_settings
from incommon.engines.base import DEFAULT_TUNING
from incommon.engines.hadoop.streaming import run_streaming_job
from incommon.errors import RetryableError
from incommon.pipeline.staging import stage_files
from incommon.pipeline.steps import run_checks, run_steps
from incommon.storage.connect import open_storage
from incommon.storage.folder import FolderStorage
from incommon.storage.hdfs import _Download
from tests.support import oracles
from tests.support.algorithms import format_set_lines, generate_set_lines
from tests.support.hadoop.staging import APP_JOBS, LINES, LOG, EngineComparison, encode_events

pytestmark = pytest.mark.cluster


@pytest.fixture
def engines(hadoop_environment, tmp_path):
    settings = load_settings({"staging_job_mb": 1})
    inbox = open_storage(f"{settings.root}/inbox", settings)
    return EngineComparison(tmp_path, inbox, settings, DEFAULT_TUNING, run_streaming_job)


def generate_log(megabytes):
    return format_set_lines(generate_set_lines(megabytes * 24_000)).encode()


@pytest.mark.long
def test_an_inbox_on_hdfs_is_read_by_the_mappers(engines, monkeypatch):
    """One file is split, and has everything that Hadoop's reader alters. The others are not."""
    text = (
        "\ufeff".encode() + generate_log(3).replace(b"\n", b"\r\n") + b"bad \0\nend a\rb\nlast a b"
    )
    files = {"a": text, "b.gz": gzip.compress(LOG), "c [1] {日志}*, 5%.gz": b"plain x y\n"}
    byte_counts, readinto = [], _Download.readinto

    def count_bytes(self, buffer):
        byte_count = readinto(self, buffer)
        byte_counts.append(byte_count * ("/inbox/" in self._path))
        return byte_count

    monkeypatch.setattr(_Download, "readinto", count_bytes)
    engines.stage_files(files, max_bad_lines=2)
    assert [file.splits > 2 for file in engines.get_input_files()] == [True, False, False]
    # The local engine downloads everything, and the Hadoop engine a sample of the large file.
    assert sum(byte_counts) == sum(map(len, files.values())) + (1 << 16)


@pytest.mark.long
def test_a_local_inbox_is_staged_by_several_reducers(engines, tmp_path):
    engines.inbox = FolderStorage(tmp_path / "inbox")
    files = {"a": generate_log(3), "b": LOG, "c": gzip.compress(LOG)}
    engines.stage_files(files, APP_JOBS, reducers=3)
    run_steps(engines.run)
    assert {check.status for check in run_checks(engines.run)} == {"passed"}


@pytest.mark.long
def test_a_bad_line_in_a_later_split_has_its_line_number(engines):
    text = generate_log(3)
    assert f"line {text.count(10) + 1}: " in engines.stage_files({"a": text + b"\xff\n" + text})


@pytest.mark.long
def test_a_long_line_is_not_dropped(engines):
    engines.set_tuning(max_split_line_bytes=10_000)
    long_line = b"hub" + b" app" * 3000 + b" last\n"
    [staged] = engines.stage_files({"a": generate_log(2) + long_line + LOG})
    assert staged.sets["hub"] == ["app", "last"]


@pytest.mark.long
def test_parquet_is_split_by_row_group(engines):
    data = encode_events("Parquet", 300_000, 30_000)
    [staged] = engines.stage_files({"events": data}, columns="user,app", max_bad_lines=300)
    assert staged.counters["lines"] == 299_700


@pytest.mark.long
def test_a_window_is_staged(engines):
    engines.set_tuning(min_staging_job_bytes=1)
    assert engines.stage_two_days(LOG)[0].sets.keys() == oracles.merge_lines(LINES).keys()


@pytest.mark.parametrize("reducer_count", [1, pytest.param(2, marks=pytest.mark.long)])
def test_gc_logging_and_g1_do_not_affect_the_sets(engines, verbose_g1_jobconf, reducer_count):
    """One reducer runs in the application master's JVM, and two run in task containers."""
    engines.set_tuning(min_staging_job_bytes=1)
    files = {"a/part": LOG, "b/empty": b"", "b/part": b"last x y\n"}
    [staged] = engines.stage_files(files, jobconf=verbose_g1_jobconf, reducers=reducer_count)
    expected = oracles.merge_lines([*LINES, ("last", ["x", "y"])])
    assert staged.sets == {owner: sorted(items) for owner, items in expected.items()}


def test_a_read_error_is_retryable(engines, yarn_cluster, verbose_g1_jobconf):
    """A mapper's first file loses its HDFS block. The second must not be parsed in its place."""
    engines.set_tuning(min_staging_job_bytes=1)
    data = gzip.compress(LOG) + gzip.compress(uuid.uuid4().hex.encode())
    paths = engines.write_files({"a.gz": data, "b": LOG})
    blocks = (yarn_cluster.home / "data").rglob("blk_*[0-9]")
    [block] = (b for b in blocks if b.stat().st_size == len(data) and b.read_bytes() == data)
    block.write_bytes(bytes(len(data)))
    no_retries = ("mapreduce.map.maxattempts=1", "dfs.client.max.block.acquire.failures=0")
    [run] = engines.create_runs(APP_JOBS[:1], jobconf=(*verbose_g1_jobconf, *no_retries))
    try:
        with pytest.raises(RetryableError, match="-getmerge exited with status 1"):
            stage_files([run], engines.inbox, paths, engines.create_hadoop_engine(run))
    finally:
        engines.inbox.delete("a.gz")  # a missing block would keep a NameNode in safe mode
