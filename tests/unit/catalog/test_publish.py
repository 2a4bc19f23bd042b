"""Publishing, when nothing crashes."""

from datetime import date

import pytest

from incommon.catalog.paths import get_backup_directory, get_live_directory
from incommon.catalog.rollback import roll_back_day
from incommon.catalog.versions import find_live_directory, list_live_outputs
from incommon.config_loader import make_settings
from incommon.errors import Refusal
from incommon.pipeline.publish import publish_output
from tests.support.catalog import (
    DAY,
    JOB,
    create_checked_run,
    publish_runs,
    read_live_and_backup_names,
    read_version_names,
)


@pytest.mark.parametrize(
    ("names", "expected"), [("A", ("A", None)), ("AB", ("B", "A")), ("ABC", ("C", "B"))]
)
def test_the_replaced_output_becomes_the_backup(root_settings, root_storage, names, expected):
    publish_runs(root_settings, names)
    assert read_live_and_backup_names(root_storage) == expected


@pytest.mark.parametrize("statuses", [(), ("passed", "failed")])
def test_an_output_that_has_not_passed_changes_nothing(root_settings, root_storage, statuses):
    publish_runs(root_settings, "AB")
    with pytest.raises(Refusal, match="has not passed"):
        publish_output(create_checked_run(root_settings, "C", statuses=statuses))
    assert read_live_and_backup_names(root_storage) == ("B", "A")


def test_a_retry_keeps_the_backup(root_settings, root_storage):
    publish_runs(root_settings, "A")
    run = create_checked_run(root_settings, "B")
    publish_output(run)
    publish_output(run)
    assert read_live_and_backup_names(root_storage) == ("B", "A")


@pytest.mark.parametrize(
    ("earlier", "options", "expected"),
    [("AB", None, ("C", "A")), ("B", None, ("C", "B")), ("AB", {"threshold": 0.5}, ("C", "B"))],
    ids=["keeps the backup", "makes a first backup", "unless the settings differ"],
)
def test_a_rerun_on_the_same_input(root_settings, root_storage, earlier, options, expected):
    publish_runs(root_settings, earlier)
    publish_output(create_checked_run(root_settings, "C", checksum="B", options=options))
    assert read_live_and_backup_names(root_storage) == expected


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ({"max_rows": None}, {"max_rows": 99, "max_bad_lines": 5}, "CA"),
        ({}, {"threshold": 0.7, "top_k": None, "encoding": "utf-8"}, "CA"),
        ({"ignore_items": "here"}, {"ignore_items": "there"}, "CA"),
        ({"ignore_items_sha256": "1"}, {"ignore_items_sha256": "2"}, "CBA"),
        ({"method": "exact", "seed": 1}, {"method": "exact", "seed": 2, "recall": 0.9}, "CA"),
        ({"method": "minhash", "seed": 1}, {"method": "minhash", "seed": 2}, "CBA"),
        ({}, {"top_k": 3}, "CBA"),
    ],
)
def test_only_settings_that_change_rows_make_a_version(tmp_path, before, after, expected):
    settings = make_settings(root=str(tmp_path))
    publish_runs(settings, "A")
    publish_output(create_checked_run(settings, "B", options=before))
    publish_output(run := create_checked_run(settings, "C", checksum="B", options=after))
    assert read_version_names(run.storage) == expected


def test_different_rows_from_the_same_input_make_a_version(root_settings, root_storage):
    publish_runs(root_settings, "AB")
    publish_output(create_checked_run(root_settings, "C", checksum="B", rows=2))
    assert read_version_names(root_storage) == "CBA"


def test_a_run_never_publishes_over_one_that_staged_later(root_settings, root_storage):
    publish_runs(root_settings, "AD")
    with pytest.raises(Refusal, match="D, staged later"):
        publish_runs(root_settings, "B")
    # This run's result is already live.
    publish_output(create_checked_run(root_settings, "C", checksum="D"))
    assert read_live_and_backup_names(root_storage) == ("D", "A")


def test_a_backfill_of_missing_days_replaces_no_other_rows(root_settings, root_storage):
    publish_output(create_checked_run(root_settings, "A"), may_replace=False)
    publish_output(create_checked_run(root_settings, "B", checksum="A"), may_replace=False)
    with pytest.raises(Refusal, match="only for missing days"):
        publish_output(run := create_checked_run(root_settings, "C"), may_replace=False)
    assert read_version_names(root_storage) == "BA"
    publish_output(run)
    assert read_version_names(root_storage) == "CB"


def test_a_retry_does_not_undo_a_rollback(root_settings, root_storage):
    publish_runs(root_settings, "A")
    run = create_checked_run(root_settings, "B")
    publish_output(run)
    roll_back_day(root_settings, root_storage, JOB, DAY)
    with pytest.raises(Refusal, match="since replaced"):
        publish_output(run)
    assert read_live_and_backup_names(root_storage) == ("A", "B")


def test_a_foreign_output_is_backed_up_and_restored(root_settings, root_storage):
    root_storage.write(f"{get_live_directory(JOB, DAY)}/part-r-00000", [b"theirs"])
    publish_runs(root_settings, "A")
    assert root_storage.read(f"{get_backup_directory(JOB, DAY)}/part-r-00000") == b"theirs"
    roll_back_day(root_settings, root_storage, JOB, DAY)
    assert root_storage.read(f"{get_live_directory(JOB, DAY)}/part-r-00000") == b"theirs"


def test_readers_see_only_live_days(root_settings, root_storage):
    earlier = date(2015, 7, 31)
    publish_runs(root_settings, "AB")
    publish_runs(root_settings, "A", earlier)
    root_storage.make_directory(f"{JOB}/meta/99999999")

    assert list(list_live_outputs(root_storage, JOB).items()) == [
        (earlier, "similar_users/meta/20150731"),
        (DAY, "similar_users/meta/20150801"),
    ]
    assert find_live_directory(root_storage, JOB, date(2015, 8, 2)) is None
