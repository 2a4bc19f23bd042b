"""Finds every file under the root that holds some ids, and removes them from it.

Each step leaves a consistent root and can be repeated, so an interrupted erasure is finished by
running it again. The ids are recorded first: from then on no run can store them.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import nullcontext
from copy import replace
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal

from incommon.catalog import paths
from incommon.catalog.attempts import Attempt
from incommon.catalog.commit import lock_day
from incommon.catalog.keyed_ids import ErasedIds
from incommon.catalog.manifest import Manifest, try_load_manifest
from incommon.catalog.snapshots import Snapshot, SnapshotStore
from incommon.catalog.versions import (
    Version,
    find_unfiltered_directory,
    list_job_directories,
    list_stored_days,
    list_versions,
)
from incommon.config.settings import Settings
from incommon.errors import Refusal
from incommon.formats.staged_sets import StagedSets
from incommon.pipeline.erasure.redaction import IdRedactor
from incommon.records import encode_record, read_record
from incommon.storage.contract import Storage


@dataclass(frozen=True)
class ErasureStep:
    """One change to `path`, which `apply` makes. `ids` are those that a rewrite removes."""

    action: Literal["rewrite", "redact", "delete"]
    path: str
    apply: Callable[[], None]
    ids: Collection[str] = ()


class Eraser:
    """Erases `ids` from one input and its jobs. `settings` must come from `add_stored_jobs`."""

    def __init__(
        self, settings: Settings, storage: Storage, input_name: str, ids: frozenset[str]
    ) -> None:
        self.settings, self.storage, self.input_name, self.ids = settings, storage, input_name, ids
        self._store, self._redactor = SnapshotStore(storage, input_name), IdRedactor(ids)
        self._erased_ids = ErasedIds(storage, input_name)

    def list_steps(self) -> list[ErasureStep]:
        """Return the steps that `erase` would apply."""
        self._store.recover_directory(self.settings.lock_timeout)
        return list(self._find_steps(is_dry_run=True))

    def begin(self) -> None:
        self._store.recover_directory(self.settings.lock_timeout)
        with self._store.lock(self.settings.lock_timeout):
            self._erased_ids.begin_erasure(self.ids)

    def erase(self, report: Callable[[ErasureStep], None]) -> None:
        """Call `begin` first, and `finish` once the files outside the root are redacted too."""
        for step in self._find_steps(is_dry_run=False):
            step.apply()
            report(step)
        # A concurrent publication may have moved a version while it was being searched.
        for step in self._search_stored_data(is_dry_run=False):
            url = self.storage.get_url(step.path)
            raise Refusal(f"{url} still holds an id: run the command again")

    def finish(self) -> None:
        with self._store.lock(self.settings.lock_timeout):
            self._erased_ids.finish_erasure(self.ids)

    @cached_property
    def _jobs(self) -> list[str]:
        """The input's jobs, and any undeclared job without a manifest, whose input is unknown."""
        jobs = [job.name for job in self.settings.list_jobs_on(self.input_name)]
        undeclared = set(list_job_directories(self.storage)) - self.settings.all_jobs.keys()
        return jobs + sorted(filter(self._has_job_files, undeclared))

    def _has_job_files(self, job: str) -> bool:
        directories = (paths.get_work_directory(job), paths.get_attempts_directory(job))
        names = (entry.name for directory in directories for entry in self.storage.list(directory))
        has_locks = self.storage.stat(paths.get_locks_directory(job))
        return bool(has_locks) or any(map(paths.RUN_KEY.fullmatch, names))

    def _find_steps(self, is_dry_run: bool) -> Iterator[ErasureStep]:
        # Work directories come after the days' locks, under which a publication may be moving one.
        yield from self._search_stored_data(is_dry_run)
        for job in self._jobs:
            yield from self._find_work_directories(job, is_dry_run)
            yield from self._search_attempts(job)
        yield from self._find_work_directories(self._store.directory, is_dry_run)
        # Until a job has published, its declaration may change to another input.
        for job in sorted(self.settings.all_jobs.keys() - self._jobs):
            for path, manifest in self._list_work_directories(job):
                declaration = manifest.declaration if manifest else None
                if declaration and declaration.input == self.input_name:
                    yield self._plan_deletion(path)
            yield from self._search_attempts(job)

    def _search_stored_data(self, is_dry_run: bool) -> Iterator[ErasureStep]:
        for snapshot_ids in self._store.list_ids().values():
            for snapshot_id in snapshot_ids:
                yield from self._search_snapshot(snapshot_id)
        for job in self._jobs:
            takes_locks = not is_dry_run and job in self.settings.all_jobs
            for day in list_stored_days(self.storage, job):
                lock = lock_day(self.settings, self.storage, job, day)
                with lock if takes_locks else nullcontext():
                    versions = list_versions(self.storage, job, day)
                for version in versions:
                    yield from self._search_version(job, version)

    def _search_snapshot(self, snapshot_id: str) -> Iterator[ErasureStep]:
        directory = self._store.get_directory(snapshot_id)
        if not (snapshot := self._store.load(snapshot_id)):  # Its removal was interrupted.
            yield ErasureStep("delete", directory, partial(self._finish_removal, snapshot_id))
            return
        yield from self._search_bad_lines(directory, snapshot.read_options.get("encoding"))
        if ids := self._search_sets(directory, snapshot.items_are_owners):
            yield ErasureStep("rewrite", directory, partial(self._rewrite_snapshot, snapshot), ids)

    def _search_version(self, job: str, version: Version) -> Iterator[ErasureStep]:
        recorded = version.manifest.settings if version.manifest else {}
        yield from self._search_bad_lines(version.directory, recorded.get("encoding"))
        defaults = self.settings.all_inputs[self.input_name].defaults
        items_are_owners = bool(recorded.get("items_are_owners", defaults.items_are_owners))
        directory = find_unfiltered_directory(self.storage, version) or version.directory
        if ids := self._search_sets(directory, items_are_owners):
            rewrite = partial(self._rewrite_version, job, version)
            yield ErasureStep("rewrite", version.directory, rewrite, ids)

    def _search_sets(self, directory: str, items_are_owners: bool) -> set[str]:
        """Every id in an output's rows, index and highlights is also in its `_sets`."""
        try:
            return StagedSets(self.storage, directory).find_ids(self.ids, items_are_owners)
        except (FileNotFoundError, ValueError) as error:
            raise Refusal(
                f"cannot search {self.storage.get_url(directory)}: {error}. If it is corrupt, "
                "delete it. Then run the same command again"
            ) from None

    def _search_bad_lines(self, directory: str, encoding: str | None) -> Iterator[ErasureStep]:
        if self.storage.stat(path := f"{directory}/{paths.BAD_LINES_FILE}"):
            report = self.storage.read(path)
            if (redacted := self._redactor.redact_bad_lines(report, encoding or "utf-8")) != report:
                yield self._plan_redaction(path, redacted)

    def _find_work_directories(self, job: str, is_dry_run: bool) -> Iterator[ErasureStep]:
        """Keep only the runs that staged after the erasure began. No other can publish."""
        erased_count = self._erased_ids.get_count()
        for path, manifest in self._list_work_directories(job):
            if is_dry_run or not manifest or manifest.erased_count != erased_count:
                yield self._plan_deletion(path)

    def _list_work_directories(self, job: str) -> Iterator[tuple[str, Manifest | None]]:
        for entry in self.storage.list(paths.get_work_directory(job)):
            output = f"{entry.path}/{paths.OUTPUT_DIRECTORY}"
            manifest = try_load_manifest(self.storage, output) if entry.is_directory else None
            yield entry.path, manifest

    def _search_attempts(self, job: str) -> Iterator[ErasureStep]:
        for entry in self.storage.list(paths.get_attempts_directory(job)):
            try:
                attempt = read_record(Attempt, self.storage, entry.path)
            except FileNotFoundError:  # Its run has just published.
                continue
            except Refusal:
                yield self._plan_deletion(entry.path)
                continue
            if (cause := self._redactor.redact(attempt.cause)) != attempt.cause:
                yield self._plan_redaction(entry.path, encode_record(replace(attempt, cause=cause)))

    def _plan_deletion(self, path: str) -> ErasureStep:
        return ErasureStep("delete", path, partial(self.storage.delete, path))

    def _plan_redaction(self, path: str, content: bytes) -> ErasureStep:
        def replace_file() -> None:
            if self.storage.stat(path):  # A write would recreate a directory that has just moved.
                self.storage.write(path, [content])

        return ErasureStep("redact", path, replace_file)

    def _finish_removal(self, snapshot_id: str) -> None:
        with self._store.lock(self.settings.lock_timeout):
            if not self._store.load(snapshot_id):  # Another process may have been rewriting it.
                self._store.remove(snapshot_id)

    def _rewrite_snapshot(self, snapshot: Snapshot) -> None:
        from incommon.pipeline.erasure.rewriting import rewrite_snapshot  # It loads the kernels.

        rewrite_snapshot(self.settings, self._store, snapshot, self.ids)

    def _rewrite_version(self, job: str, version: Version) -> None:
        from incommon.pipeline.erasure.rewriting import rewrite_version

        if not (version.manifest and job in self.settings.all_jobs):
            raise Refusal(
                f"{self.storage.get_url(version.directory)} holds an id, but no readable manifest "
                "says how to compute it again. Delete it, and run the same command again"
            )
        rewrite_version(self.settings, self.storage, job, version, self.ids)


def assign_ids_to_inputs(
    settings: Settings, storage: Storage, ids: frozenset[str]
) -> dict[str, frozenset[str]]:
    """Return the `ids` that each input holds, or has erased. Each must belong to exactly one."""
    assigned = {}
    for name in settings.all_inputs:
        erased = ErasedIds(storage, name).load()
        steps = Eraser(settings, storage, name, ids).list_steps()
        if held := {id for step in steps for id in step.ids} | {id for id in ids if id in erased}:
            assigned[name] = frozenset(held)
    for id in sorted(ids):
        holders = [name for name, held_ids in assigned.items() if id in held_ids]
        options = " or ".join(f"--input {name}" for name in holders or settings.all_inputs)
        if len(holders) > 1:
            raise Refusal(f"several inputs hold {id!r}: give {options}")
        if not holders and len(assigned) != 1:
            raise Refusal(f"no input holds {id!r}. To keep it out of later runs, give {options}")
    # A list that matches one input is about that input, also where an id was never stored.
    return dict.fromkeys(assigned, ids) if len(assigned) == 1 else assigned
