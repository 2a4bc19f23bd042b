"""Listing and rolling back a day's versions, without crashes."""

import re

import pytest

from incommon.catalog.paths import get_backup_directory, get_live_directory, get_lock_directory
from incommon.catalog.rollback import NoBackupError, roll_back_day
from incommon.cli.main import main
from incommon.config_loader import make_settings
from incommon.errors import Refusal
from incommon.pipeline.publish import publish_output
from tests.support.catalog import (
    DAY,
    JOB,
    OTHER_JOB,
    create_checked_run,
    find_version_id,
    hdfs_is_long,
    publish_both_jobs,
    publish_runs,
    read_live_and_backup_names,
    read_live_name,
    read_version_names,
)


def read_live_names(storage):
    return read_live_name(storage) + read_live_name(storage, job=OTHER_JOB)


@hdfs_is_long
def test_rollback_swaps_and_swaps_back(root_settings, root_storage):
    publish_runs(root_settings, "AB")
    roll_back_day(root_settings, root_storage, JOB, DAY)
    assert read_live_and_backup_names(root_storage) == ("A", "B")
    roll_back_day(root_settings, root_storage, JOB, DAY)
    assert read_live_and_backup_names(root_storage) == ("B", "A")


def test_rollback_needs_a_backup(root_settings, root_storage):
    with pytest.raises(NoBackupError):
        roll_back_day(root_settings, root_storage, JOB, DAY)
    assert root_storage.list("") == []

    publish_runs(root_settings, "A")
    with pytest.raises(NoBackupError, match="20150801-old"):
        roll_back_day(root_settings, root_storage, JOB, DAY)
    assert read_live_and_backup_names(root_storage) == ("A", None)


def test_rollback_undoes_only_the_last_change(root_settings, root_storage):
    publish_both_jobs(root_settings, "A", "users", "bad pictures")
    publish_both_jobs(root_settings, "B", "users", "pictures")
    publish_both_jobs(root_settings, "C", "wrong users", "pictures")

    assert roll_back_day(root_settings, root_storage, None, DAY) == [JOB]
    assert read_live_names(root_storage) == "BC"
    assert roll_back_day(root_settings, root_storage, None, DAY) == [JOB]
    assert read_live_names(root_storage) == "CC"


@hdfs_is_long
def test_after_a_rerun_that_changed_nothing_a_rollback_must_name_its_target(
    root_settings, root_storage
):
    for name, checksum in zip("ABC", "abb", strict=True):
        publish_both_jobs(root_settings, name, checksum, checksum)
    targets = [find_version_id(root_storage, "A", job) for job in (JOB, OTHER_JOB)]
    expected = f"C pass 1, changed nothing.* run B pass 1.* --to {targets[0]} --to {targets[1]}"
    with pytest.raises(Refusal, match=expected):
        roll_back_day(root_settings, root_storage, None, DAY)
    assert read_live_names(root_storage) == "CC"
    roll_back_day(root_settings, root_storage, None, DAY, targets)
    assert read_live_names(root_storage) == "AA"
    roll_back_day(root_settings, root_storage, None, DAY)
    assert read_live_names(root_storage) == "CC"
    roll_back_day(root_settings, root_storage, None, DAY)

    assert publish_output(create_checked_run(root_settings, "D", checksum="a")) == "unchanged"
    with pytest.raises(Refusal, match="made by a rollback"):
        roll_back_day(root_settings, root_storage, None, DAY)
    roll_back_day(root_settings, root_storage, JOB, DAY)
    assert read_live_names(root_storage) == "CA"


@hdfs_is_long
def test_each_pass_of_a_cleared_run_is_a_change(root_settings, root_storage):
    for clear_count, checksums in enumerate(["aa", "ab", "bb"]):
        for job, checksum in zip((JOB, OTHER_JOB), checksums, strict=True):
            publish_output(
                create_checked_run(root_settings, "A", checksum=checksum, job=job), clear_count
            )
    assert roll_back_day(root_settings, root_storage, None, DAY) == [JOB]


@hdfs_is_long
def test_a_rollback_of_one_job_is_the_last_change(root_settings, root_storage):
    publish_both_jobs(root_settings, "A", "a", "a")
    publish_both_jobs(root_settings, "B", "b", "b")
    roll_back_day(root_settings, root_storage, OTHER_JOB, DAY)
    assert read_live_names(root_storage) == "BA"
    roll_back_day(root_settings, root_storage, None, DAY)
    assert read_live_names(root_storage) == "BB"


@hdfs_is_long
def test_a_job_without_a_backup_does_not_roll_back_another_job(root_settings, root_storage):
    publish_runs(root_settings, "AB")
    publish_output(create_checked_run(root_settings, "C", job=OTHER_JOB))
    with pytest.raises(NoBackupError, match=f"{OTHER_JOB}/meta/20150801-old"):
        roll_back_day(root_settings, root_storage, None, DAY)
    assert read_live_names(root_storage) == "BC"


def test_any_version_can_be_restored_and_none_is_lost(root_settings, root_storage):
    publish_runs(root_settings, "ABCD")
    roll_back_day(root_settings, root_storage, None, DAY, [find_version_id(root_storage, "A")])
    assert read_live_and_backup_names(root_storage) == ("A", "D")
    roll_back_day(root_settings, root_storage, None, DAY)
    assert read_live_and_backup_names(root_storage) == ("D", "A")
    assert sorted(read_version_names(root_storage)) == list("ABCD")


@hdfs_is_long
def test_invalid_version_ids_are_refused(root_settings, root_storage):
    publish_runs(root_settings, "ABC")
    a, b, c = (find_version_id(root_storage, name) for name in "ABC")
    for job, ids, message in [
        (None, ["beef"], "no version beef"),
        (OTHER_JOB, [a], "no version"),
        (None, [a, b], "name one"),
        (None, [c], "live already"),
    ]:
        with pytest.raises(Refusal, match=message):
            roll_back_day(root_settings, root_storage, job, DAY, ids)
    assert read_version_names(root_storage) == "CBA"


@pytest.mark.parametrize("name", ["restored", "incoming"])
def test_a_commit_that_format_1_left_incomplete_is_completed(tmp_path, name):
    settings = make_settings(root=str(tmp_path))
    publish_runs(settings, "AB")
    storage, lock = (run := create_checked_run(settings, "C")).storage, get_lock_directory(JOB, DAY)
    storage.rename(f"{lock}/free", f"{lock}/dead.rollback")
    storage.rename(get_backup_directory(JOB, DAY), f"{lock}/dead.rollback/{name}")
    storage.rename(get_live_directory(JOB, DAY), f"{lock}/dead.rollback/outgoing")
    assert read_live_name(storage) == "A"

    publish_output(run)
    assert read_version_names(storage) == "CAB"


def test_the_commands_list_versions_and_print_the_live_ones(tmp_path, capsys):
    settings, arguments = make_settings(root=str(tmp_path)), ["2015-08-01", "--root", str(tmp_path)]
    assert main(["versions", *arguments]) == 1
    publish_both_jobs(settings, "A", "a", "a")
    for name, threshold in (("B", 0.1), ("C", 0.2)):
        publish_output(
            create_checked_run(settings, name, options={"threshold": threshold}, rows=1000)
        )

    assert main(["versions", *arguments]) == 0
    output = capsys.readouterr().out
    assert re.search(r"live: 1,000 rows, 5 owners, 9 links, threshold = 0.2, .* by C\n", output)
    [first] = re.findall(r"(\w+)  kept until .* by A\n", output)

    assert main(["rollback", *arguments, "--to", first]) == 0
    users, pictures, *_ = capsys.readouterr().err.splitlines()
    assert users.startswith(f"{JOB}: rolled back; {first} is live: 1 rows")
    assert pictures.startswith(f"{OTHER_JOB}: unchanged; ")
