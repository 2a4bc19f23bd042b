"""Finds the stale outputs that a run should rebuild, and the settings to rebuild them with."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import date
from typing import Any, TypedDict

from incommon.catalog.job_run import JobRun
from incommon.catalog.manifest import Manifest, try_load_manifest
from incommon.catalog.rollback import list_restored_versions
from incommon.catalog.snapshots import SnapshotIndex
from incommon.catalog.versions import get_version_id, list_live_outputs
from incommon.config.settings import JobConfig
from incommon.pipeline.run_settings import apply_recorded_settings, get_recorded_settings
from incommon.storage.contract import Storage


class Rebuild(TypedDict):
    """What one job rebuilds. It is JSON, so that all tasks of a run can share it."""

    version: str
    settings: dict[str, Any]


def find_stale_days(storage: Storage, jobs: Iterable[JobConfig]) -> list[date]:
    """Return the days, oldest first, on which one of `jobs` has an output to rebuild."""
    return sorted({day for job in jobs for day, _ in _find_rebuildable(storage, job)})


def plan_rebuilds(storage: Storage, jobs: Iterable[JobConfig], day: date) -> dict[str, Rebuild]:
    """Return the rebuild of each of `jobs` whose output of `day` is stale."""
    rebuilds = {}
    for job in jobs:
        for _, manifest in _find_rebuildable(storage, job, day):
            settings = get_recorded_settings(job, manifest)
            del settings["ignore_owners"]  # The current list applies.
            rebuilds[job.name] = Rebuild(version=get_version_id(manifest), settings=settings)
    return rebuilds


def apply_rebuild(run: JobRun, rebuild: Rebuild) -> JobRun:
    return replace(
        run,
        settings=apply_recorded_settings(run.settings, run.job, rebuild["settings"]),
        configured_settings=run.configured_settings or run.settings,
        stale_version=rebuild["version"],
    )


def _find_rebuildable(
    storage: Storage, job: JobConfig, only_day: date | None = None
) -> Iterator[tuple[date, Manifest]]:
    index = SnapshotIndex.for_job(storage, job)
    if not index.ids_by_day:
        return
    first_day = min(index.ids_by_day)
    for day, directory in list_live_outputs(storage, job.name).items():
        if day < first_day or only_day not in (None, day):
            continue
        manifest = try_load_manifest(storage, directory)
        if not (manifest and index.find_changed_days(manifest)):
            continue
        if get_version_id(manifest) not in list_restored_versions(storage, day):
            yield day, manifest
