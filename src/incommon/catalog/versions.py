"""Lists the stored days and versions of a job. Nothing here takes a lock or writes."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from typing import Any, Literal, NamedTuple

from incommon.catalog import paths
from incommon.catalog.commit import INCOMING, RESTORED, get_rewritten_slot
from incommon.catalog.manifest import Manifest, Publication, try_load_manifest
from incommon.storage.contract import Storage

BASELINE_DAY_COUNT = 7
UNKNOWN_RUN = "unknown"

VersionState = Literal["live", "backup", "replaced"]


@dataclass(frozen=True)
class Version:
    """One stored output of a day. Its `id` does not change when it moves.

    `manifest` is None if it is unreadable. `change` is the publication that last changed the rows.
    """

    id: str
    state: VersionState
    directory: str
    manifest: Manifest | None
    change: Publication
    replaced_at: int | None


class ReplacedVersion(NamedTuple):
    directory: str
    day: date
    replaced_at: int


@dataclass(frozen=True)
class Baselines:
    """The manifests to compare a new output with: its day's, and earlier days', oldest first."""

    replaced: Manifest | None
    earlier: list[Manifest]


def list_job_directories(storage: Storage) -> list[str]:
    """Return the top-level directories that can belong to a job, whether or not it is declared."""
    entries = storage.list("")
    return [e.name for e in entries if e.is_directory and paths.is_job_directory(e.name)]


def find_live_directory(storage: Storage, job: str, day: date) -> str | None:
    """Return the directory of the day's live version. During a commit, that is in the lock."""
    live_directory = paths.get_live_directory(job, day)
    if storage.stat(live_directory):
        return live_directory
    for holder in storage.list(paths.get_lock_directory(job, day)):
        for name in (INCOMING, RESTORED, get_rewritten_slot(live_directory)):
            if storage.stat(slot := f"{holder.path}/{name}"):
                return slot
    # The commit may have completed during the search.
    return live_directory if storage.stat(live_directory) else None


def list_live_outputs(storage: Storage, job: str) -> dict[date, str]:
    """Return the directory of the live version of each published day, oldest first."""
    days = _list_days(storage, paths.get_published_directory(job))
    outputs = {day: paths.get_live_directory(job, day) for day in days}
    for day in _list_days(storage, paths.get_locks_directory(job)) - days:
        if directory := find_live_directory(storage, job, day):
            outputs[day] = directory
    return dict(sorted(outputs.items()))


def list_stored_days(storage: Storage, job: str) -> list[date]:
    """Return each day that has a version or a lock, oldest first."""
    days = _list_days(storage, paths.get_published_directory(job), paths.BACKUP_SUFFIX)
    days |= {version.day for version in list_replaced_versions(storage, job)}
    return sorted(days | _list_days(storage, paths.get_locks_directory(job)))


def list_replaced_versions(storage: Storage, job: str) -> list[ReplacedVersion]:
    return [
        ReplacedVersion(entry.path, date.fromisoformat(match["day"]), int(match["replaced_at"]))
        for entry in storage.list(paths.get_replaced_directory(job))
        if (match := paths.REPLACED_NAME.fullmatch(entry.name))
    ]


def list_versions(storage: Storage, job: str, day: date) -> list[Version]:
    """Return the live version, the backup, and the replaced versions from newest to oldest."""
    candidates: list[tuple[VersionState, str | None, int | None]] = [
        ("live", find_live_directory(storage, job, day), None),
        ("backup", paths.get_backup_directory(job, day), None),
    ]
    for replaced in reversed(list_replaced_versions(storage, job)):
        if replaced.day == day:
            candidates.append(("replaced", replaced.directory, replaced.replaced_at))
    versions = []
    for state, directory, replaced_at in candidates:
        if not (directory and storage.stat(directory)):
            continue
        if manifest := try_load_manifest(storage, directory):
            version_id, change = get_version_id(manifest), manifest.last_change
        else:
            modified_at = max((file.modified_at for file in storage.list(directory)), default=0)
            version_id = _compute_version_id(job, modified_at, UNKNOWN_RUN)
            change = Publication(modified_at, UNKNOWN_RUN)
        versions.append(Version(version_id, state, directory, manifest, change, replaced_at))
    return versions


def find_unfiltered_directory(storage: Storage, version: Version) -> str | None:
    """Return the directory with the `_sets` from before `max_item_share`, if `version` has one."""
    directory = f"{version.directory}/{paths.UNFILTERED_DIRECTORY}"
    return directory if storage.stat(directory) else None


def get_version_id(manifest: Manifest) -> str:
    return _compute_version_id(manifest.job, manifest.staged_at, manifest.run_id)


def describe_live_output(storage: Storage, job: str, day: date, cause: str) -> dict[str, Any]:
    """Return the `extra` of the asset event for a change of the day's live version."""
    directory = paths.get_live_directory(job, day)
    manifest = try_load_manifest(storage, directory)
    rows = manifest.counters["rows"] if manifest else None
    return {"day": day.isoformat(), "url": storage.get_url(directory), "rows": rows, "cause": cause}


def load_baselines(
    storage: Storage, job: str, day: date, day_count: int = BASELINE_DAY_COUNT
) -> Baselines:
    """Load the live manifests of `day` and of the last `day_count` published days before it."""
    outputs = list_live_outputs(storage, job)
    earlier_days = [other_day for other_day in outputs if other_day < day][-day_count:]
    earlier = (try_load_manifest(storage, outputs[other_day]) for other_day in earlier_days)
    replaced = try_load_manifest(storage, outputs[day]) if day in outputs else None
    return Baselines(replaced, list(filter(None, earlier)))


def _list_days(storage: Storage, directory: str, optional_suffix: str = "") -> set[date]:
    """Return the days of the subdirectories that are named YYYYMMDD."""
    days = set()
    for entry in storage.list(directory):
        name = entry.name.removesuffix(optional_suffix)
        if entry.is_directory and len(name) == 8 and name.isdigit():
            with suppress(ValueError):
                days.add(date.fromisoformat(name))
    return days


def _compute_version_id(job: str, staged_at: float, run_id: str) -> str:
    """Rollback records store these ids, so the hashed text must not change."""
    return hashlib.sha256(f"{job} {staged_at, run_id}".encode()).hexdigest()[:8]
