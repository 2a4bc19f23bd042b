"""The state of each day and job."""

from copy import replace
from datetime import timedelta

import pytest

from incommon.catalog.manifest import Manifest
from incommon.catalog.paths import MANIFEST_FILE, SUCCESS_FILE, get_live_directory
from incommon.catalog.rollback import roll_back_day
from incommon.config_loader import make_settings
from incommon.errors import Refusal
from incommon.lookup.history import History
from incommon.pipeline.steps import run_checks
from tests.support.published_outputs import (
    DAY,
    PICTURES,
    USERS,
    compute_and_check,
    make_clustered_sets,
    publish_sets,
)

SETS = make_clustered_sets()


def get_statuses(storage, job=USERS):
    states = {
        entry.day.day: entry.jobs[job]
        for entry in History().load_days(make_settings(), storage, 99).days
    }
    return {
        day: (job.live and job.live.status, job.attempt and job.attempt.status)
        for day, job in states.items()
    }


def fail_checks(run):
    run.storage.delete(f"{run.output_directory}/{SUCCESS_FILE}")
    with pytest.raises(Refusal):
        run_checks(run)


def test_every_status(root_settings, root_storage):
    assert get_statuses(root_storage) == {}
    days = {number: DAY.replace(day=number) for number in range(1, 9)}
    fail_checks(
        compute_and_check(root_settings, USERS, SETS, days[1])
    )  # Superseded by the next run.
    for number in (1, 2, 6):
        publish_sets(root_settings, USERS, SETS, days[number])
    fail_checks(compute_and_check(root_settings, USERS, SETS, days[2]))
    publish_sets(root_settings, USERS, make_clustered_sets(count=3), days[3])
    fail_checks(compute_and_check(root_settings, USERS, SETS, days[4]))
    compute_and_check(root_settings, USERS, SETS, days[5])
    root_storage.write(f"{get_live_directory(USERS, days[6])}/{MANIFEST_FILE}", [b"{"])
    publish_sets(root_settings, PICTURES, SETS, days[7])
    root_storage.make_directory(f"{USERS}/meta/99999999")

    assert list(get_statuses(root_storage).items()) == [
        (7, (None, None)),
        (6, ("unreadable", None)),
        (5, (None, "running")),
        (4, (None, "held_back")),
        (3, ("flagged", None)),
        (2, ("flagged", "held_back")),  # It is a copy of day 1.
        (1, ("published", None)),
    ]


def test_a_rerun_and_a_rollback_invalidate_the_cache(root_settings, root_storage):
    history = History()

    def get_live_run_id():
        (day,) = history.load_days(make_settings(), root_storage, 9).days
        return day.jobs[USERS].live.manifest.run_id

    first = publish_sets(root_settings, USERS, SETS)
    assert get_live_run_id() == first.run_id
    second = publish_sets(root_settings, USERS, make_clustered_sets(seed=2))
    assert get_live_run_id() == second.run_id
    roll_back_day(root_settings, root_storage, USERS, DAY)
    assert get_live_run_id() == first.run_id


def test_only_the_requested_manifests_are_loaded_and_each_once(tmp_path, monkeypatch):
    storage = publish_sets(make_settings(root=str(tmp_path)), USERS, SETS).storage
    storage.delete(f"{USERS}/work")
    manifest = Manifest.load(storage, get_live_directory(USERS, DAY))
    for day in (DAY - timedelta(offset) for offset in range(1, 365)):
        replace(manifest, day=str(day)).save(storage, get_live_directory(USERS, day))
    loads, load, history = [], Manifest.load, History()
    monkeypatch.setattr(Manifest, "load", lambda *args: loads.append(args) or load(*args))

    month = history.load_days(make_settings(), storage, 31)
    assert (month.days[0].day, len(month.days), month.older_count, len(loads)) == (DAY, 31, 334, 31)
    year = history.load_days(make_settings(), storage, 400)
    assert (len(year.days), year.older_count, len(loads)) == (365, 0, 365)
