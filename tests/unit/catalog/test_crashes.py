"""The crash matrix: a fault at every storage step, and then the retry."""

import json
import time
from contextlib import suppress
from dataclasses import replace
from itertools import count

import pytest

from incommon.catalog.paths import get_rollback_path
from incommon.catalog.retention import apply_retention
from incommon.catalog.rollback import roll_back_day
from incommon.config_loader import make_settings
from incommon.errors import Refusal
from incommon.formats.staged_sets import StagedSets
from incommon.pipeline.publish import publish_output
from incommon.pipeline.staging import stage_files
from incommon.storage.connect import open_storage
from incommon.storage.folder import FolderStorage
from tests.support.catalog import (
    DAY,
    JOB,
    OTHER_JOB,
    FaultInjector,
    SimulatedCrash,
    create_checked_run,
    create_run,
    find_version_id,
    intercept_writes,
    publish_both_jobs,
    publish_runs,
    read_live_and_backup_names,
    read_live_name,
    read_version_names,
)

# A crash after one write leaves the same files as a crash before the next.
pytestmark = pytest.mark.parametrize(
    "kind", ["before", pytest.param("after", marks=pytest.mark.long), "full disk"]
)


@pytest.fixture(
    params=["local", pytest.param("hdfs", marks=[pytest.mark.cluster, pytest.mark.long])]
)
def trials(request, tmp_path, kind):
    """Yield, for each write, the settings and storage of a new root, and one that fails there."""
    on_hdfs = request.param == "hdfs"
    base = (
        request.getfixturevalue("hdfs_settings") if on_hdfs else make_settings(root=str(tmp_path))
    )

    def generate_trials():
        for step_index in count():
            settings = replace(base, root=f"{base.root}/{step_index}", lock_timeout=1)
            storage, fault = open_storage(settings.root, settings), FaultInjector(kind, step_index)
            yield settings, storage, intercept_writes(storage, fault)
            if not fault.has_fired:
                assert step_index > 3
                return

    return generate_trials()


@pytest.mark.parametrize(
    ("earlier", "checksum", "expected"),
    [
        ("", "C", "C"),
        ("B", "C", "CB"),
        ("AB", "C", "CBA"),
        ("AB", "B", "CA"),
    ],
    ids=["first", "second", "third", "same input"],
)
def test_publishing(trials, earlier, checksum, expected):
    for settings, storage, faulty_storage in trials:
        publish_runs(settings, earlier)
        run = create_checked_run(settings, "C", checksum=checksum)
        with suppress(SimulatedCrash, OSError):
            publish_output(replace(run, storage=faulty_storage))
        assert read_live_name(storage) in (earlier[-1:] or None, "C")

        publish_output(run)
        assert read_live_and_backup_names(storage) == ("C", expected[1:2] or None)
        assert read_version_names(storage) == expected


def test_publishing_over_a_rerun(trials):
    for settings, storage, faulty_storage in trials:
        publish_runs(settings, "A")
        publish_output(create_checked_run(settings, "B", checksum="A"))
        run = create_checked_run(settings, "C")
        with suppress(SimulatedCrash, OSError):
            publish_output(replace(run, storage=faulty_storage))

        publish_output(run)
        assert read_version_names(storage) == "CB"


def test_publishing_followed_by_another_run(trials):
    for settings, storage, faulty_storage in trials:
        publish_runs(settings, "AB")
        run = create_checked_run(settings, "C")
        with suppress(SimulatedCrash, OSError):
            publish_output(replace(run, storage=faulty_storage))
        was_committed = not storage.stat(run.output_directory)

        publish_runs(settings, "D")
        assert read_live_and_backup_names(storage) == ("D", "C" if was_committed else "B")
        assert sorted(read_version_names(storage)) == list("ABCD" if was_committed else "ABD")


def test_rollback(trials):
    for settings, storage, faulty_storage in trials:
        publish_runs(settings, "AB")
        with suppress(SimulatedCrash, OSError):
            roll_back_day(settings, faulty_storage, JOB, DAY)
        assert read_live_name(storage) in ("A", "B")

        if not is_rollback_done(storage):
            roll_back_day(settings, storage, JOB, DAY)
        assert read_live_and_backup_names(storage) == ("A", "B")


def is_rollback_done(storage):
    """After its last step a rollback is complete, and another would undo it."""
    return (
        storage.stat(get_rollback_path(DAY))
        and json.loads(storage.read(get_rollback_path(DAY)))["done"]
    )


def test_rollback_of_two_jobs(trials):
    for settings, storage, faulty_storage in trials:
        publish_both_jobs(settings, "A", "a", "a")
        publish_both_jobs(settings, "B", "b", "b")
        with suppress(SimulatedCrash, OSError):
            roll_back_day(settings, faulty_storage, None, DAY)

        if not is_rollback_done(storage):
            roll_back_day(settings, storage, None, DAY)
        assert (read_version_names(storage), read_version_names(storage, job=OTHER_JOB)) == (
            "AB",
            "AB",
        )


def test_rollback_to_a_replaced_version(trials):
    for settings, storage, faulty_storage in trials:
        publish_runs(settings, "ABC")
        first_ids = [find_version_id(storage, "A")]
        with suppress(SimulatedCrash, OSError):
            roll_back_day(settings, faulty_storage, None, DAY, first_ids)
        assert read_live_name(storage) in ("A", "C")

        if not is_rollback_done(storage):
            roll_back_day(settings, storage, None, DAY, first_ids)
        assert read_live_and_backup_names(storage) == ("A", "C")
        assert read_version_names(storage) == "ACB"


def test_retention(trials, monkeypatch):
    for settings, storage, faulty_storage in trials:
        publish_runs(settings, "ABC")
        run = create_run(settings, "C")
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda: 2**33)
            with suppress(SimulatedCrash, OSError):
                apply_retention(replace(run, storage=faulty_storage))
            assert read_version_names(storage) in ("CBA", "CB")
            apply_retention(run)
        assert read_version_names(storage) == "CB"


def test_rollback_followed_by_a_run_and_another_rollback(trials):
    for settings, storage, faulty_storage in trials:
        publish_runs(settings, "AB")
        with suppress(SimulatedCrash, OSError):
            roll_back_day(settings, faulty_storage, JOB, DAY)

        publish_runs(settings, "C")
        _, replaced = read_live_and_backup_names(storage)
        roll_back_day(settings, storage, JOB, DAY)
        assert read_live_and_backup_names(storage) == (replaced, "C")


def test_staging(trials, tmp_path):
    inbox = FolderStorage(tmp_path / "inbox")
    inbox.write("log", [b"ann a b c\nbob a b c\ncy a b\n"])

    def list_work_files(run):
        directories = (run.work_directory, run.output_directory, f"{run.output_directory}/_sets")
        return [entry.path for directory in directories for entry in run.storage.list(directory)]

    for settings, storage, faulty_storage in trials:
        publish_runs(settings, "AB")
        run = create_run(settings, "C")
        stage_files([run], inbox, ["log"])
        expected = list_work_files(run)
        with suppress(SimulatedCrash, OSError):
            stage_files([replace(run, storage=faulty_storage)], inbox, ["log"])
        with pytest.raises((Refusal, FileNotFoundError)):
            publish_output(run)
        assert read_live_and_backup_names(storage) == ("B", "A")

        stage_files([run], inbox, ["log"])
        assert list_work_files(run) == expected
        assert StagedSets(storage, run.output_directory).get_items("cy") == ["a", "b"]
