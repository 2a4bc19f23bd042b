"""When a day's input counts as complete, and which files belong to it."""

import os
import re
import subprocess
import time
from datetime import UTC, date, datetime

import pytest

from incommon.config_loader import make_settings
from incommon.errors import Refusal
from incommon.jobs import Job
from incommon.pipeline.inbox import CompleteInput, InputPartition, PendingInput
from incommon.storage.connect import open_storage
from incommon.storage.folder import FolderStorage
from tests.support.fixtures.airflow import wait_until

LOG = "t_app_20150801.log"
DAY_END = datetime(2015, 8, 2, tzinfo=UTC).timestamp()
HOUR = 3600
BEFORE_DEADLINE, DEADLINE = DAY_END + HOUR, DAY_END + 6 * HOUR


@pytest.fixture
def write_files(tmp_path):
    def write_files(*names, modified_at=DAY_END):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text("ann a\n")
            os.utime(tmp_path / name, (modified_at, modified_at))

    return write_files


@pytest.fixture
def poll_inbox(tmp_path):
    """Return a function that polls the inbox, and returns the paths or a PendingInput."""

    def poll_inbox(now=BEFORE_DEADLINE, **settings):
        settings = make_settings(**settings)
        partition = InputPartition(
            FolderStorage(tmp_path), settings, settings.get_job(Job.SIMILAR_USERS), date(2015, 8, 1)
        )
        result = partition.poll(now)
        return [file.path for file in result.files] if isinstance(result, CompleteInput) else result

    return poll_inbox


def test_an_absent_input_is_pending_until_the_deadline(poll_inbox, tmp_path):
    assert f"{tmp_path}/{LOG}" in poll_inbox(DEADLINE - 1).reason
    with pytest.raises(Refusal, match=f"{tmp_path}/{LOG}"):
        poll_inbox(DEADLINE)


def test_the_deadline_follows_the_time_zone(poll_inbox):
    assert isinstance(poll_inbox(DAY_END - 2 * HOUR - 1, timezone="Asia/Shanghai"), PendingInput)
    with pytest.raises(Refusal):
        poll_inbox(DAY_END - 2 * HOUR, timezone="Asia/Shanghai")


def test_the_quiet_period_also_applies_to_an_old_day(write_files, poll_inbox):
    now = DEADLINE + 1000 * HOUR
    write_files(LOG, modified_at=now - 10)
    assert poll_inbox(now).retry_seconds == 20
    assert poll_inbox(now + 20) == [LOG]


def test_the_quiet_period_counts_from_the_newest_file(write_files, poll_inbox):
    write_files(f"{LOG}.1.gz")
    write_files(f"{LOG}.2.gz", modified_at=BEFORE_DEADLINE - 100)
    assert isinstance(poll_inbox(quiet_period="2m"), PendingInput)
    assert poll_inbox(quiet_period="1m") == [f"{LOG}.1.gz", f"{LOG}.2.gz"]


@pytest.mark.parametrize(
    "suffix", [".done", ".md5", ".gz.sha256", ".md5sum", ".crc", ".bak", "~", ".OK", "_SUCCESS"]
)
def test_sidecar_files_are_not_input(write_files, poll_inbox, suffix):
    write_files(LOG + suffix, f".{LOG}.crc")
    assert isinstance(poll_inbox(), PendingInput)
    write_files(LOG)
    assert poll_inbox() == [LOG]


@pytest.mark.parametrize(
    "suffix", [".2", "-part-00003.gz", "_07.zst", ".1.csv", ".1.jsonl.bz2", ".1.snappy.parquet"]
)
def test_a_number_and_a_format_make_a_part(write_files, poll_inbox, suffix):
    write_files(LOG, LOG + suffix)
    assert poll_inbox() == [LOG, LOG + suffix]


@pytest.mark.parametrize(
    "suffix", [".bad", ".bad.gz", "_v2", " (1)", ".old.gz", ".1.json", ".bad/part-0"]
)
def test_an_ambiguous_file_is_reported_and_never_read(write_files, poll_inbox, suffix):
    write_files(LOG + suffix)
    assert LOG + suffix in poll_inbox().reason
    write_files(LOG)
    with pytest.raises(Refusal, match=re.escape(f"{LOG}{suffix} may or may not")):
        poll_inbox()


def test_an_ambiguous_file_is_pending_during_the_quiet_period(write_files, poll_inbox):
    write_files(LOG)
    write_files(f"{LOG}.2.xfer", modified_at=BEFORE_DEADLINE)
    assert "unmodified" in poll_inbox().reason


def test_a_pattern_without_a_trailing_star_resolves_ambiguity(write_files, poll_inbox):
    write_files(LOG, f"{LOG}.aa", f"{LOG}.ab")
    assert poll_inbox(app_log="t_app_YYYYMMDD.log") == [LOG]
    assert poll_inbox(app_log="t_app_YYYYMMDD.log.??") == [f"{LOG}.aa", f"{LOG}.ab"]


@pytest.mark.parametrize(
    "suffixes",
    [("", ".gz"), (".1.gz", ".1.zst"), (".csv", ".parquet"), ("/part-0", ".zip")],
    ids=str,
)
def test_a_file_next_to_its_converted_copy_is_refused(write_files, poll_inbox, suffixes):
    write_files(*(LOG + suffix for suffix in suffixes))
    with pytest.raises(Refusal, match="two copies"):
        poll_inbox()


def test_a_metadata_file_is_not_read(write_files, poll_inbox):
    write_files(f"{LOG}.json")
    assert f"{LOG}.json" in poll_inbox().reason
    write_files(LOG)
    assert poll_inbox() == [LOG]


@pytest.mark.parametrize("pattern", ["YYYYMMDD", "YYYYMMDD/*", "YYYYMMDD*/part-*"])
@pytest.mark.parametrize("ambiguous_name", ["part-1.json", "part-1.json.gz", "part-1.csv.bad"])
def test_an_ambiguous_file_in_a_days_directory_is_refused(
    write_files, poll_inbox, pattern, ambiguous_name
):
    write_files("20150801/part-0", f"20150801/{ambiguous_name}")
    with pytest.raises(Refusal, match=f"20150801/{ambiguous_name} may or may not"):
        poll_inbox(app_log=pattern)


@pytest.mark.parametrize(
    "names",
    [
        ["part-0.json", "part-1.json.gz"],
        ["part-00000-9f3c-c000.snappy.parquet", "part-00001-9f3c-c000.zlib.orc"],
        ["000000_0", "web1.example.com.log", "web2.example.com.log.1"],
    ],
)
def test_the_parts_in_a_days_directory_are_read(write_files, poll_inbox, names):
    write_files(*(parts := [f"20150801/{name}" for name in names]))
    assert poll_inbox(app_log="YYYYMMDD") == parts


@pytest.mark.parametrize("suffix", [".tmp", "._COPYING_", ".part", ".crdownload"])
def test_a_temporary_file_makes_the_day_pending(write_files, poll_inbox, suffix):
    write_files(f"{LOG}.1", f"{LOG}.2{suffix}")
    assert suffix in poll_inbox().reason
    with pytest.raises(Refusal, match="unfinished"):
        poll_inbox(DEADLINE)


def test_a_growing_temporary_file_is_pending_past_the_deadline(write_files, poll_inbox):
    write_files(f"{LOG}.tmp", modified_at=DEADLINE)
    assert isinstance(poll_inbox(DEADLINE + 1, app_log="t_app_YYYYMMDD.log"), PendingInput)


def test_a_superseded_temporary_file_is_ignored(write_files, poll_inbox):
    write_files(f"{LOG}._COPYING_", modified_at=DAY_END - 100)
    write_files(LOG)
    assert poll_inbox() == [LOG]


def test_a_marker_is_required_and_ends_the_wait_at_once(write_files, poll_inbox):
    marker = {"app_marker": "t_app_YYYYMMDD.log.all-here"}
    write_files(LOG)
    assert "no marker" in poll_inbox(**marker).reason
    with pytest.raises(Refusal, match="all-here"):
        poll_inbox(DEADLINE, **marker)
    write_files(f"{LOG}.2", f"{LOG}.all-here", modified_at=BEFORE_DEADLINE)
    assert poll_inbox(**marker) == [LOG, f"{LOG}.2"]


def test_a_marker_does_not_cover_a_newer_file(write_files, poll_inbox):
    write_files("20150801.done")
    write_files(LOG, modified_at=BEFORE_DEADLINE)
    assert isinstance(poll_inbox(app_marker="YYYYMMDD.done"), PendingInput)


@pytest.mark.parametrize("pattern", ["dt=YYYY-MM-DD", "dt=YYYY-MM-DD/*", "*=YYYY-MM-DD/part-*"])
def test_an_input_may_be_a_directory_of_parts(write_files, poll_inbox, pattern):
    parts = ["dt=2015-08-01/part-0", "dt=2015-08-01/part-1"]
    write_files(*parts, "dt=2015-08-01/_SUCCESS", "dt=2015-08-02/part-0")
    assert poll_inbox(app_log=pattern) == parts


def test_a_directory_with_subdirectories_is_refused(write_files, poll_inbox):
    write_files("20150801/part-0", "20150801/late/part-1")
    with pytest.raises(Refusal, match="late"):
        poll_inbox(app_log="YYYYMMDD")


def test_a_pattern_may_select_a_sidecar_suffix(write_files, poll_inbox):
    write_files("apps-20150801.done")
    assert poll_inbox(app_log="apps-YYYYMMDD.done") == ["apps-20150801.done"]


def test_a_modification_time_in_the_future_is_refused(write_files, poll_inbox):
    write_files(LOG, modified_at=BEFORE_DEADLINE + 8 * HOUR)
    with pytest.raises(Refusal, match="future"):
        poll_inbox()
    assert poll_inbox(quiet_period=0) == [LOG]


def test_a_file_that_rsync_is_copying_makes_the_day_pending(write_files, poll_inbox):
    write_files(f"{LOG}.1")
    write_files(f".{LOG}.2.x7Qk2p", modified_at=BEFORE_DEADLINE)
    assert "x7Qk2p" in poll_inbox().reason


@pytest.mark.cluster
def test_an_upload_to_hdfs_is_pending_while_it_is_open(cluster):
    settings = make_settings(webhdfs_urls=tuple(cluster.webhdfs_urls.values()), quiet_period=0)
    inbox = open_storage(cluster.get_url("open-inbox"), settings)
    inbox.make_directory("")
    partition = InputPartition(
        inbox, settings, settings.get_job(Job.SIMILAR_USERS), date(2015, 8, 1)
    )
    # With -d the file has its final name from the start.
    command = ["hadoop", "fs", "-put", "-d", "-", inbox.get_url(LOG)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, env=os.environ | cluster.environment
    ) as process:
        process.stdin.write(b"ann a\n")
        process.stdin.flush()
        wait_until(lambda: inbox.stat(LOG), "the upload to start")
        assert "still open" in partition.poll(time.time()).reason
    assert [file.size for file in partition.poll(time.time()).files] == [6]
