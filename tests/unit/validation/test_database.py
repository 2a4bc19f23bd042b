"""The temporary database: signals during a query, and running out of memory or disk space."""

import os
import signal
import threading
from pathlib import Path

import pytest

from incommon.errors import RetryableError
from incommon.validation.database import open_database
from incommon.validation.rows import load_sets_table

ENDLESS_QUERY = "SELECT sum(hash(range)) FROM range(10_000_000_000_000)"
LARGE_QUERY = "CREATE TABLE large AS SELECT md5(range::VARCHAR) FROM range(3_000_000)"


def run_sql(text, on_start=lambda: None):
    with open_database() as database:
        on_start()
        database.execute(text)


@pytest.mark.parametrize("error_type", [KeyboardInterrupt, SystemExit])
def test_a_signal_during_a_query_propagates_the_handlers_exception(error_type):
    def handle_signal(*_):
        raise error_type

    previous = signal.signal(signal.SIGUSR1, handle_signal)
    try:
        with pytest.raises(error_type):
            run_sql(
                ENDLESS_QUERY, threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGUSR1]).start
            )
    finally:
        signal.signal(signal.SIGUSR1, previous)


def test_loading_sets_preserves_special_ids():
    sets = [("\ufeffa,1", ['"x,1"', " y", "NULL"])]
    with open_database() as database:
        load_sets_table(database, [*sets, ("no items", [])])
        assert database.execute("FROM sets") == sets


def test_running_out_of_memory_is_retryable():
    with pytest.raises(RetryableError, match=r"^the queries ran out of memory"):
        run_sql("SET memory_limit = '8MB'; SELECT list(range) FROM range(9_000_000)")


def test_running_out_of_spill_space_is_retryable():
    with pytest.raises(RetryableError, match=r"^the queries ran out of disk space in .* TMPDIR"):
        run_sql(f"SET memory_limit = '30MB'; SET max_temp_directory_size = '1MB'; {LARGE_QUERY}")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
def test_a_full_disk_is_retryable():
    with pytest.raises(RetryableError, match="out of disk space"), open_database() as database:
        (database.scratch_directory / "rows").symlink_to("/dev/full")
        database.spool_tsv("rows", ["id"], [b"a\n"])
