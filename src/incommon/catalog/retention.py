"""Deletes expired work directories, versions, days and snapshots after a successful run."""

import logging
import time
from copy import replace
from datetime import date, timedelta
from functools import cache, partial

from incommon.catalog import paths, versions
from incommon.catalog.attempts import delete_attempts_before
from incommon.catalog.commit import lock_day
from incommon.catalog.job_run import JobRun
from incommon.catalog.lock import remove_lock
from incommon.catalog.snapshots import Snapshot, SnapshotIndex, SnapshotPointer
from incommon.config.inputs import MAX_WINDOW_DAYS

logger = logging.getLogger(__name__)


def apply_retention(run: JobRun) -> None:
    """Delete the run's work directory, and what is older than `keep_work` or `keep_days`."""
    storage, job = run.storage, run.job_name
    storage.delete(run.work_directory)
    _expire_work_directories(run)
    for day, directory in versions.list_live_outputs(storage, job).items():
        if directory != paths.get_live_directory(job, day):
            with lock_day(run.settings, storage, job, day):
                logger.info("Completed the interrupted publishing of %s", day)
    for version in versions.list_replaced_versions(storage, job):
        if _is_past_keep_work(run, version.replaced_at):
            logger.info("Deleting %s, which is past keep_work", storage.get_url(version.directory))
            with lock_day(run.settings, storage, job, version.day) as locked_day:
                locked_day.delete_version(version.directory)
    first_day = get_first_retained_day(run)
    if run.settings.keep_days:
        for day in versions.list_stored_days(storage, job):
            if day < first_day and day != run.day:
                _delete_day(run, day)
        delete_attempts_before(storage, job, first_day)
    _expire_snapshots(run, first_day)


def get_first_retained_day(run: JobRun) -> date:
    """`keep_days` counts back from the job's newest published day."""
    if run.settings.keep_days and (days := versions.list_live_outputs(run.storage, run.job_name)):
        return max(days) - timedelta(days=run.settings.keep_days - 1)
    return date.min


def _is_past_keep_work(run: JobRun, timestamp: float) -> bool:
    return timestamp + run.settings.keep_work < time.time()


def _expire_work_directories(run: JobRun) -> None:
    for entry in run.storage.list(paths.get_work_directory(run.job_name)):
        if entry.is_directory and paths.RUN_KEY.fullmatch(entry.name):
            # Each step saves the manifest, which updates the time of the output directory.
            entries = (entry, *run.storage.list(entry.path))
            if _is_past_keep_work(run, max(child.modified_at for child in entries)):
                logger.info("Deleting %s, which is past keep_work", run.storage.get_url(entry.path))
                run.storage.delete(entry.path)


def _delete_day(run: JobRun, day: date) -> None:
    storage = run.storage
    with lock_day(run.settings, storage, run.job_name, day) as locked_day:
        day_versions = versions.list_versions(storage, run.job_name, day)
        if any(v.manifest and (v.manifest.kept_until or 0) > time.time() for v in day_versions):
            return
        logger.info("Deleting %s of %s, which is past keep_days", run.job, day)
        for version in reversed(day_versions):
            locked_day.delete_version(version.directory)
    # All jobs share these records, and the first prevents the rebuild of a restored version.
    if not any(versions.find_live_directory(storage, job, day) for job in run.settings.all_jobs):
        storage.delete(paths.get_rollback_path(day))
        storage.delete(paths.get_pass_path(day))
    remove_lock(storage, paths.get_lock_directory(run.job_name, day))


def _expire_snapshots(run: JobRun, first_retained_day: date) -> None:
    """Delete the expired snapshots that no stored version of any job on the input references."""
    index = SnapshotIndex.for_job(run.storage, run.job)
    store = index.store
    if not run.storage.stat(store.directory):
        return
    store.recover_directory(run.settings.lock_timeout)
    stored_days = [
        (job.name, day)
        for job in run.settings.list_jobs_on(store.input_name)
        for day in versions.list_stored_days(run.storage, job.name)
    ]
    load_versions = cache(partial(versions.list_versions, run.storage))

    def is_referenced(snapshot_id: str, snapshot_day: date) -> bool:
        return any(
            version.manifest and index.is_referenced_by(version.manifest, snapshot_id)
            for job, day in stored_days
            if 0 <= (day - snapshot_day).days < MAX_WINDOW_DAYS
            for version in load_versions(job, day)
        )

    for day, snapshot_ids in index.ids_by_day.items():
        if not snapshot_ids or (len(snapshot_ids) == 1 and day >= first_retained_day):
            continue
        pointer = index.get_pointer(day)
        expired_ids = [
            id
            for id in snapshot_ids
            if _has_expired(run, index.get_snapshot(id), pointer, first_retained_day)
            and not is_referenced(id, day)
        ]
        if not expired_ids:
            continue
        with store.lock(run.settings.lock_timeout):
            has_changed = any(store.load(id) != index.get_snapshot(id) for id in expired_ids)
            if has_changed or store.load_pointer(day) != pointer:  # by another run or an erasure
                continue
            if pointer and pointer.snapshot_id in expired_ids:
                # The pointer stays, so that a later window counts this day as missing.
                store.move_pointer(replace(pointer, snapshot_id=None, listing=[]))
            for snapshot_id in expired_ids:
                logger.info("Deleting the snapshot %s", store.get_directory(snapshot_id))
                store.remove(snapshot_id)


def _has_expired(
    run: JobRun,
    snapshot: Snapshot | None,
    pointer: SnapshotPointer | None,
    first_retained_day: date,
) -> bool:
    """A current snapshot stays while a retained day's window covers it, others for `keep_work`."""
    if not snapshot:
        return True
    if pointer and pointer.snapshot_id != snapshot.id:
        return _is_past_keep_work(run, pointer.displaced_at.get(snapshot.id, snapshot.created_at))
    window_days = max(snapshot.window_days, run.job.input.options.window_days)
    if snapshot.day + timedelta(days=window_days - 1) >= first_retained_day:
        return False
    # Without a pointer it belongs to a run that has not published, and may still do so.
    return bool(pointer) or _is_past_keep_work(run, snapshot.created_at)
