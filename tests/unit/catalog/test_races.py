"""Concurrent runs of one day, and a process that is killed."""

import multiprocessing
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from itertools import count

import pytest

from incommon.catalog.lock import acquire_lock
from incommon.catalog.paths import get_lock_directory
from incommon.errors import IncommonError, Refusal
from incommon.pipeline.publish import publish_output
from tests.support.catalog import (
    DAY,
    JOB,
    create_checked_run,
    create_run,
    intercept_writes,
    publish_runs,
    read_live_and_backup_names,
    read_live_name,
    read_version_names,
)
from tests.support.configuration import override_settings


def test_racing_runs_leave_the_latest_live(root_settings, root_storage):
    runs = [create_checked_run(root_settings, name) for name in "ABCDEF"]
    barrier, published = threading.Barrier(len(runs)), []

    def publish_at_barrier(run):
        barrier.wait()
        with suppress(Refusal):
            publish_output(run)
            published.append(run.run_id)

    with ThreadPoolExecutor(len(runs)) as pool:
        list(pool.map(publish_at_barrier, runs))

    assert read_live_and_backup_names(root_storage) == (
        "F",
        max(set(published) - {"F"}, default=None),
    )
    assert [run.run_id for run in runs if not root_storage.stat(run.output_directory)] == sorted(
        published
    )
    assert sorted(read_version_names(root_storage)) == sorted(published)


def test_a_run_waits_for_the_holder(root_settings, root_storage):
    run = create_checked_run(override_settings(root_settings, lock_timeout=600), "A")
    with (
        ThreadPoolExecutor() as pool,
        acquire_lock(root_storage, get_lock_directory(JOB, DAY), 600),
    ):
        future = pool.submit(publish_output, run)
        with pytest.raises(TimeoutError):
            future.result(timeout=1)
        assert read_live_name(root_storage) is None
    assert read_live_and_backup_names(root_storage) == ("A", None)


@pytest.mark.cluster
@pytest.mark.parametrize(
    "timeout_step", [3, *(pytest.param(n, marks=pytest.mark.long) for n in (1, 2, *range(4, 13)))]
)
def test_a_holder_that_timed_out_can_change_nothing(hdfs_settings, timeout_step):
    settings, steps = override_settings(hdfs_settings, lock_timeout=1), count()
    publish_runs(settings, "AB")
    slow_run, was_committed = create_checked_run(settings, "C"), []

    def publish_another_run(name, operation):
        if next(steps) == timeout_step:
            was_committed.append(not slow_run.storage.stat(slow_run.output_directory))
            publish_runs(settings, "D")
        operation()

    with pytest.raises(IncommonError, match="took over the lock"):
        publish_output(
            replace(slow_run, storage=intercept_writes(slow_run.storage, publish_another_run))
        )
    assert read_live_and_backup_names(slow_run.storage) == ("D", "C" if was_committed[0] else "B")
    assert sorted(read_version_names(slow_run.storage)) == list(
        "ABCD" if was_committed[0] else "ABD"
    )


def test_a_lock_with_two_holders_is_reported(root_settings, root_storage):
    publish_runs(root_settings, "A")
    root_storage.make_directory(f"{get_lock_directory(JOB, DAY)}/second")
    with pytest.raises(IncommonError, match="exactly one directory"):
        publish_runs(override_settings(root_settings, lock_timeout=1), "B")


def publish_and_get_killed(settings):
    run = create_run(settings, "C")

    def kill_during_commit(name, operation):
        operation()
        if not run.storage.stat(f"{JOB}/meta/20150801"):
            os.kill(os.getpid(), signal.SIGKILL)

    publish_output(replace(run, storage=intercept_writes(run.storage, kill_during_commit)))


def test_a_killed_process_loses_no_version_and_releases_its_lock(root_settings, root_storage):
    settings = override_settings(root_settings, lock_timeout=1)
    publish_runs(settings, "AB")
    run = create_checked_run(settings, "C")

    spawn = multiprocessing.get_context("spawn")
    process = spawn.Process(target=publish_and_get_killed, args=[settings])
    process.start()
    process.join()

    assert process.exitcode == -signal.SIGKILL
    assert read_live_name(root_storage) == "C"
    publish_output(run)
    assert read_live_and_backup_names(root_storage) == ("C", "B")
