"""The records of runs that have not published."""

from dataclasses import replace
from datetime import timedelta

import pytest

from incommon.catalog.attempts import (
    Attempt,
    delete_attempt,
    delete_attempts_before,
    track_attempts,
)
from incommon.catalog.job_run import JobRun
from incommon.catalog.paths import get_attempts_directory
from incommon.config_loader import make_settings
from incommon.errors import IncommonError, Refusal
from incommon.records import read_record
from incommon.storage.folder import FolderStorage
from tests.support.published_outputs import DAY, USERS


@pytest.fixture
def run(tmp_path):
    return JobRun(make_settings(root=str(tmp_path)), FolderStorage(tmp_path), USERS, DAY, "a run")


def load_attempts(run):
    entries = run.storage.list(get_attempts_directory(run.job))
    attempts = (read_record(Attempt, run.storage, entry.path) for entry in entries)
    return [(a.run_id, a.task, a.state, a.cause) for a in attempts]


@pytest.mark.parametrize(
    ("error", "state", "cause"),
    [
        (Refusal("line 3 is bad \udcff"), "refused", "line 3 is bad \udcff"),
        (IncommonError("x" * 9999), "failed", "x" * 4000),
        (SystemExit("told to stop"), "failed", "told to stop"),
        (MemoryError(), "failed", "MemoryError"),
    ],
)
def test_a_task_records_its_start_and_its_failure(run, error, state, cause):
    with pytest.raises(type(error)), track_attempts([run], "stage"):
        assert load_attempts(run) == [("a run", "stage", "running", "")]
        raise error
    assert load_attempts(run) == [("a run", "stage", state, cause)]


def test_a_record_that_cannot_be_written_hides_no_error(run):
    run.storage.write(get_attempts_directory(USERS), [b"a file is in the way"])
    with pytest.raises(Refusal, match="the real cause"), track_attempts([run], "stage"):
        raise Refusal("the real cause")


def test_records_are_deleted_by_publishing_and_by_retention(run):
    runs = [replace(run, day=DAY + timedelta(n), run_id=str(n)) for n in range(4)]
    with track_attempts(runs, "stage"):
        delete_attempt(runs[2])
        delete_attempts_before(run.storage, USERS, runs[1].day)
    assert [run_id for run_id, *_ in load_attempts(run)] == ["1", "3"]
