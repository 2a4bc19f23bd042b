"""The retention of work directories, versions and days."""

import time
from dataclasses import replace
from datetime import date

import pytest

from incommon.catalog.retention import apply_retention
from incommon.catalog.versions import list_live_outputs
from incommon.pipeline.publish import publish_output
from tests.support.catalog import (
    DAY,
    JOB,
    SimulatedCrash,
    create_checked_run,
    create_run,
    hdfs_is_long,
    intercept_writes,
    publish_runs,
    read_live_and_backup_names,
    read_version_names,
)
from tests.support.configuration import override_settings


def list_names(storage, directory):
    return [entry.name for entry in storage.list(f"{JOB}/{directory}")]


def test_a_work_directory_is_deleted_after_keep_work(root_settings, root_storage, monkeypatch):
    run, failed_run = create_checked_run(root_settings, "A"), create_checked_run(root_settings, "B")
    root_storage.make_directory(f"{JOB}/work/notes")
    apply_retention(run)
    assert list_names(root_storage, "work") == [failed_run.key, "notes"]

    in_eight_days = time.time() + 8 * 86_400
    monkeypatch.setattr(time, "time", lambda: in_eight_days)
    apply_retention(run)
    assert list_names(root_storage, "work") == ["notes"]


@pytest.mark.parametrize(
    ("keep_days", "run_day", "expected_days"),
    [(None, 9, [1, 7, 8, 9]), (2, 9, [8, 9]), (1, 9, [9]), (1, 1, [1, 9])],
)
@hdfs_is_long
def test_keep_days_deletes_backups_too_and_keeps_the_newest_day(
    root_settings, root_storage, keep_days, run_day, expected_days
):
    for day in (1, 7, 8, 9):
        publish_runs(root_settings, "ABC", date(2015, 8, day))

    apply_retention(
        create_run(
            override_settings(root_settings, keep_days=keep_days), "B", date(2015, 8, run_day)
        )
    )

    days = [f"2015080{day}" for day in expected_days]
    assert list_names(root_storage, "meta") == [
        day + suffix for day in days for suffix in ("", "-old")
    ]
    assert {name[:8] for name in list_names(root_storage, "locks")} == set(days)
    assert [name[:8] for name in list_names(root_storage, "replaced")] == days


@hdfs_is_long
def test_a_replaced_version_stays_for_keep_work(root_settings, root_storage, monkeypatch):
    publish_runs(root_settings, "ABC")
    now = time.time()
    for days, expected in ((6, "CBA"), (8, "CB")):
        monkeypatch.setattr(time, "time", lambda days=days: now + days * 86_400)
        apply_retention(create_run(root_settings, "C"))
        assert read_version_names(root_storage) == expected


def test_a_backfill_past_keep_days_stays_for_keep_work(root_settings, root_storage, monkeypatch):
    settings = override_settings(root_settings, keep_days=7)

    def publish_day(day):
        publish_runs(settings, "A", date(2015, 8, day))
        apply_retention(create_run(settings, "A", date(2015, 8, day)))
        return [live_day.day for live_day in list_live_outputs(root_storage, JOB)]

    assert [publish_day(day) for day in (20, 1, 2, 3, 27)][-2:] == [[1, 2, 3, 20], [1, 2, 3, 27]]
    in_eight_days = time.time() + 8 * 86_400
    monkeypatch.setattr(time, "time", lambda: in_eight_days)
    assert publish_day(28) == [27, 28]


def test_the_next_run_completes_another_days_interrupted_commit(root_settings, root_storage):
    def crash_during_commit(name, operation):
        operation()
        if list_names(root_storage, "meta") == []:
            raise SimulatedCrash

    settings = override_settings(root_settings, lock_timeout=1)
    publish_runs(settings, "A")
    with pytest.raises(SimulatedCrash):
        run = create_checked_run(settings, "B")
        publish_output(replace(run, storage=intercept_writes(root_storage, crash_during_commit)))
    assert list(list_live_outputs(root_storage, JOB)) == [DAY]

    apply_retention(create_run(settings, "C", date(2015, 8, 2)))
    assert read_live_and_backup_names(root_storage) == ("B", "A")
