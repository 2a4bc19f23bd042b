"""Makes a run's validated output the live version of its day."""

import logging
import time
from typing import Literal

from incommon.catalog.commit import lock_day
from incommon.catalog.job_run import JobRun
from incommon.catalog.manifest import Manifest, Publication, has_same_result, try_load_manifest
from incommon.catalog.paths import POINTERS_FILE, SUCCESS_FILE, get_published_directory
from incommon.catalog.retention import get_first_retained_day
from incommon.catalog.snapshots import SnapshotPointer, SnapshotStore
from incommon.catalog.versions import get_version_id
from incommon.errors import Refusal
from incommon.records import try_read_record
from incommon.validation.input_volume import check_input

logger = logging.getLogger(__name__)

# `superseded`: the version that a rebuild was to replace is no longer live.
PublishOutcome = Literal["changed", "unchanged", "superseded"]


def publish_output(
    run: JobRun, clear_count: int = 0, *, may_replace: bool = True
) -> PublishOutcome:
    """Commit the output, and make the replaced version the backup. A retry is always safe.

    A run that is cleared in Airflow keeps its id, so `clear_count` distinguishes its passes.
    If `may_replace` is false, a live version with different rows raises Refusal.
    """
    storage, directory = run.storage, run.output_directory
    with lock_day(run.settings, storage, run.job_name, run.day) as locked_day:
        url = storage.get_url(locked_day.live_directory)
        live = try_load_manifest(storage, locked_day.live_directory)
        if not storage.stat(directory):
            if live and live.run_id == run.run_id:
                logger.info("An earlier attempt has published %s", url)
                return "changed" if live.change == live.publication else "unchanged"
            raise Refusal(
                f"{storage.get_url(directory)} no longer exists: it was published and since "
                "replaced, or it expired or was erased. Run the day again to publish it"
            )
        manifest = _load_validated_manifest(run)
        is_unchanged = has_same_result(run.job, live, manifest)
        if run.is_rebuild:
            if not live or get_version_id(live) != run.stale_version:
                return "superseded"
            manifest.rebuild_of = live.requested_at
        elif live and live.requested_at > manifest.staged_at:
            if is_unchanged:
                logger.info("Run %s has published the same result at %s", live.run_id, url)
                return "unchanged"
            raise Refusal(
                f"not publishing to {url}: the run of its live version, {live.run_id}, staged "
                "later. Clear the task stage to read the input again"
            )
        if live and not (may_replace or is_unchanged):
            raise Refusal(
                f"not publishing to {url}: run {live.run_id} has published this day, but this "
                "backfill is only for missing days. To replace it, clear this task, or backfill "
                "the day again with errored runs"
            )
        _repeat_input_checks(run, manifest)
        manifest.publication = Publication(time.time(), f"{run.run_id} pass {clear_count + 1}")
        manifest.change = live.last_change if live and is_unchanged else manifest.publication
        if run.day < get_first_retained_day(run):
            manifest.kept_until = time.time() + run.settings.keep_work
            logger.warning("%s is past keep_days, so it is kept only for keep_work", run.day)
        manifest.save(storage, directory)
        storage.make_directory(get_published_directory(run.job_name))
        # The pointers move first: a crash in between leaves a stale output, which is rebuilt.
        _move_pointers(run)
        locked_day.replace_live(directory)
        logger.info("Published %s", url)
    return "unchanged" if is_unchanged else "changed"


def _load_validated_manifest(run: JobRun) -> Manifest:
    manifest = Manifest.load(run.storage, run.output_directory)
    is_complete = run.storage.stat(f"{run.output_directory}/{SUCCESS_FILE}")
    if manifest.failure_report or not (manifest.checks and is_complete):
        url = run.storage.get_url(run.output_directory)
        raise Refusal(f"{url} has not passed its checks{manifest.failure_report}")
    run.validate_no_erasure_since(manifest)
    return manifest


def _repeat_input_checks(run: JobRun, manifest: Manifest) -> None:
    """Another run or a rollback may have changed the baselines since the checks ran."""
    results = {result.name: result for result in check_input(run, manifest)}
    manifest.checks = [results.get(check.name, check) for check in manifest.checks]
    for result in results.values():
        if result.status == "failed":
            manifest.save(run.storage, run.output_directory)
            raise Refusal(f"{run.storage.get_url(run.output_directory)} is {result.detail}")


def _move_pointers(run: JobRun) -> None:
    """Make the run's new snapshots current, unless a later run or a rollback has moved them."""
    path = f"{run.work_directory}/{POINTERS_FILE}"
    if not (pointers := try_read_record(list[SnapshotPointer], run.storage, path)):
        return
    with (store := SnapshotStore(run.storage, run.job.input.name)).lock(run.settings.lock_timeout):
        for pointer in pointers:
            if not (snapshot := store.load(str(pointer.snapshot_id))):
                raise Refusal(f"the snapshot of {pointer.day} was deleted: clear the task stage")
            previous = store.load_pointer(snapshot.day)
            if not previous or previous.updated_at < pointer.updated_at:
                store.move_pointer(pointer)
