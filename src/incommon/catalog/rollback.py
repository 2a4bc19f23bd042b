"""Undoes a day's last change, or restores selected versions.

A change may span several jobs, so a rollback saves its plan as a RollbackRecord before it begins.
The next rollback uses that record to complete it if it was interrupted, and else to undo it.
"""

import time
from collections.abc import Collection, Iterable, Sequence
from contextlib import ExitStack
from copy import replace
from dataclasses import dataclass
from datetime import date

from msgspec import field

from incommon.catalog.commit import lock_day
from incommon.catalog.keyed_ids import ErasedIds
from incommon.catalog.paths import get_backup_directory, get_lock_directory, get_rollback_path
from incommon.catalog.snapshots import SnapshotIndex, SnapshotStore
from incommon.catalog.versions import Version, list_versions
from incommon.config.settings import Settings
from incommon.errors import Refusal
from incommon.records import Record, encode_record, try_read_record
from incommon.storage.contract import Storage


class NoBackupError(Refusal):
    """The day has no earlier version."""


class RollbackRecord(Record, frozen=True):
    """The plan of a day's last rollback.

    Attributes:
        targets: By job, the id of the version to make live.
        before: By job, the time of the live version's change before the rollback.
        after: The same after the rollback.
        snapshots: By input whose files the rollback rejects, the snapshot to make current.
        restored: The ids of the versions that earlier rollbacks of the day have made live.
    """

    targets: dict[str, str]
    before: dict[str, float]
    after: dict[str, float]
    is_done: bool = field(name="done", default=False)
    started_at: float = field(name="at", default=0.0)
    snapshots: dict[str, str | None] = field(default_factory=dict)
    restored: list[str] = field(default_factory=list)

    def is_last_change(self, change_times: dict[str, float]) -> bool:
        """Return whether no run has changed any job since this rollback."""
        states = [self.after] if self.is_done else [self.after, self.before]
        return set(change_times.items()) <= {pair for state in states for pair in state.items()}


def roll_back_day(
    settings: Settings, storage: Storage, job: str | None, day: date, to: Sequence[str] = ()
) -> list[str]:
    """Restore the versions `to`, else the backup of `job`, else what the last change replaced.

    Return the names of the jobs that were rolled back.
    """
    with ExitStack() as stack:
        locks = {
            name: stack.enter_context(lock_day(settings, storage, name, day))
            for name in settings.all_jobs
            # A mistyped day must not create a lock.
            if storage.stat(get_lock_directory(name, day)) or list_versions(storage, name, day)
        }
        if not (versions := list_versions_by_job(storage, locks, day)):
            url = storage.get_url("")
            raise NoBackupError(f"nothing to roll back to: {url} has no results for {day}")
        for input_name in {settings.all_jobs[name].input.name for name in versions}:
            if problem := ErasedIds(storage, input_name).describe_pending_erasure():
                raise Refusal(problem)
            SnapshotStore(storage, input_name).recover_directory(settings.lock_timeout)
        record = _RollbackPlanner(settings, storage, day, versions).make_plan(job, to)
        storage.write(get_rollback_path(day), [encode_record(record)])
        for input_name, snapshot_id in record.snapshots.items():
            with (store := SnapshotStore(storage, input_name)).lock(settings.lock_timeout):
                store.roll_back_pointer(day, snapshot_id)
        for name, job_versions in versions.items():
            for version in job_versions:
                if version.id == record.targets.get(name) and version.state != "live":
                    locks[name].restore_version(version.directory)
    # This comes last: after any error, repeating the command must complete it, and not undo it.
    storage.write(get_rollback_path(day), [encode_record(replace(record, is_done=True))])
    return list(record.targets)


def list_versions_by_job(
    storage: Storage, jobs: Iterable[str], day: date
) -> dict[str, list[Version]]:
    """Return the versions of those `jobs` that have any on `day`."""
    return {job: versions for job in jobs if (versions := list_versions(storage, job, day))}


def list_restored_versions(storage: Storage, day: date) -> list[str]:
    """Return the ids of the versions that a rollback has made live. No rebuild replaces them."""
    record = _load_record(storage, day)
    return sorted({*record.restored, *record.targets.values()}) if record else []


def _load_record(storage: Storage, day: date) -> RollbackRecord | None:
    return try_read_record(RollbackRecord, storage, get_rollback_path(day), "Delete it")


@dataclass(frozen=True)
class _RollbackPlanner:
    """`versions` has each job's versions of `day`, with the live one first."""

    settings: Settings
    storage: Storage
    day: date
    versions: dict[str, list[Version]]

    def make_plan(self, only_job: str | None, version_ids: Sequence[str]) -> RollbackRecord:
        """Return a new plan, or that of an interrupted rollback with the same arguments."""
        before = {job: versions[0].change.timestamp for job, versions in self.versions.items()}
        last = _load_record(self.storage, self.day)
        if last and not last.is_last_change(before):
            last = None
        snapshots: dict[str, str | None] = {}
        if version_ids:
            selected = self._select_versions(only_job, version_ids)
            if last and not last.is_done and set(last.targets.values()) == set(version_ids):
                return last
            if not (targets := {job: v for job, v in selected.items() if v.state != "live"}):
                raise Refusal(f"{' and '.join(version_ids)}: live already")
        elif last and not last.is_done and (not only_job or list(last.targets) == [only_job]):
            return last
        elif only_job:
            targets = self._select_backups([only_job])
        else:
            targets = self._select_backups(last.targets if last else self._list_changed_jobs())
            self._validate_last_run_changed_rows(last, targets)
            # Undoing a rollback moves the snapshots only if that rollback moved them.
            if not last or last.snapshots:
                snapshots = self._find_snapshots_to_restore(targets)
        return RollbackRecord(
            targets={job: version.id for job, version in targets.items()},
            before=before,
            after=before | {job: version.change.timestamp for job, version in targets.items()},
            started_at=time.time(),
            snapshots=snapshots,
            restored=list_restored_versions(self.storage, self.day),
        )

    @property
    def _hint(self) -> str:
        return f"`incommon versions {self.day}` lists the stored versions"

    def _list_changed_jobs(self) -> list[str]:
        """Return the jobs whose rows were changed by the last run that changed any."""
        changes = {job: versions[0].change for job, versions in self.versions.items()}
        last_change = max(changes.values(), key=lambda change: change.timestamp)
        return [job for job, change in changes.items() if change.run_pass == last_change.run_pass]

    def _select_backups(self, jobs: Collection[str]) -> dict[str, Version]:
        backups = {j: v for j in jobs for v in self.versions.get(j, []) if v.state == "backup"}
        if not backups:
            urls = (self.storage.get_url(get_backup_directory(job, self.day)) for job in jobs)
            raise NoBackupError(
                f"nothing to roll back to: there is no {' and no '.join(urls)}. {self._hint}"
            )
        return backups

    def _select_versions(self, only_job: str | None, ids: Sequence[str]) -> dict[str, Version]:
        jobs = [job for job in self.versions if only_job in (None, job)]
        by_id = {version.id: (job, version) for job in jobs for version in self.versions[job]}
        selected: dict[str, Version] = {}
        for id in dict.fromkeys(ids):
            if id not in by_id:
                raise Refusal(f"there is no version {id} to roll back to. {self._hint}")
            job, version = by_id[id]
            if job in selected:
                raise Refusal(f"{selected[job].id} and {id} are both versions of {job}: name one")
            selected[job] = version
        return selected

    def _validate_last_run_changed_rows(
        self, last: RollbackRecord | None, targets: dict[str, Version]
    ) -> None:
        """After a rerun that changed nothing, the last change is not the one the user expects."""
        manifests = [v[0].manifest for v in self.versions.values() if v[0].manifest]
        if not manifests:
            return
        latest = max((m.last_publication for m in manifests), key=lambda p: p.timestamp)
        has_changed_rows = any(m.last_change.run_pass == latest.run_pass for m in manifests)
        if has_changed_rows or (last and last.started_at > latest.timestamp):
            return
        change = self.versions[next(iter(targets))][0].change
        author = "a rollback" if last else f"run {change.run_pass}"
        effects = ", ".join(f"{job} to version {version.id}" for job, version in targets.items())
        options = " ".join(f"--to {version.id}" for version in targets.values())
        raise Refusal(
            f"the last run of {self.day}, {latest.run_pass}, changed nothing. A rollback would "
            f"undo the change before it, made by {author}, and return {effects}. To do that, "
            f"give {options}, or --job"
        )

    def _find_snapshots_to_restore(self, targets: dict[str, Version]) -> dict[str, str | None]:
        """Return the snapshots of `targets`, where the undone change replaced the day's files."""
        snapshots: dict[str, str | None] = {}
        for job, target in targets.items():
            index = SnapshotIndex.for_job(self.storage, self.settings.all_jobs[job])
            if (live := self.versions[job][0].manifest) and target.manifest:
                restored_id = index.get_source_id(target.manifest, self.day)
                if index.get_source_id(live, self.day) not in (None, restored_id):
                    snapshots.setdefault(index.store.input_name, restored_id)
        return snapshots
