"""The state of each day and job, from the live manifests and the files of unpublished runs."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Literal, NamedTuple, Self

from incommon.catalog import paths
from incommon.catalog.attempts import Attempt, AttemptState
from incommon.catalog.manifest import Manifest
from incommon.catalog.outputs import READER_THREADS
from incommon.catalog.rollback import list_restored_versions
from incommon.catalog.snapshots import SnapshotIndex, SnapshotStore
from incommon.catalog.versions import get_version_id, list_live_outputs
from incommon.config.settings import JobConfig, Settings
from incommon.errors import Refusal
from incommon.records import try_read_record
from incommon.storage.contract import Storage

Status = Literal["published", "flagged", "stale", "held_back", "unreadable"] | AttemptState


@dataclass(frozen=True)
class RunState:
    """One run of one job. `directory` is its output, and `problem` says why it is unreadable."""

    status: Status
    directory: str
    manifest: Manifest | None = None
    record: Attempt | None = None
    problem: str | None = None
    stale_reason: str | None = None

    @property
    def timestamp(self) -> float:
        """When the run staged its input, or else when it last updated its record."""
        if self.manifest:
            return self.manifest.staged_at
        return self.record.at if self.record else 0.0


class JobState(NamedTuple):
    """A job's live output for one day, and the newest later run that has not published."""

    live: RunState | None = None
    attempt: RunState | None = None

    @property
    def newest(self) -> RunState | None:
        return self.attempt or self.live


class DayState(NamedTuple):
    day: date
    jobs: dict[str, JobState]


class RecentDays(NamedTuple):
    """The newest days, newest first, and the number of older ones."""

    days: list[DayState]
    older_count: int


@dataclass(frozen=True)
class _JobListing:
    """One job's live directories with their modification times, and its unpublished runs."""

    job: JobConfig
    live_directories: dict[date, str] = field(default_factory=dict)
    modified_times: dict[str, float] = field(default_factory=dict)
    run_keys: dict[date, set[str]] = field(default_factory=dict)
    problem: str | None = None

    @classmethod
    def load(cls, root: Storage, job: JobConfig) -> Self:
        try:
            live_directories = list_live_outputs(root, job.name)
            published = root.list(paths.get_published_directory(job.name))
            runs = root.list(paths.get_work_directory(job.name))
            runs += root.list(paths.get_attempts_directory(job.name))
        except PermissionError as error:
            return cls(job, problem=str(error))
        run_keys = defaultdict(set)
        for entry in runs:
            with suppress(ValueError):
                run_keys[date.fromisoformat(entry.name.partition("-")[0])].add(entry.name)
        modified_times = {entry.path: entry.modified_at for entry in published}
        return cls(job, live_directories, modified_times, dict(run_keys))


class History:
    """Caches each live manifest until the modification time of its directory changes."""

    def __init__(self) -> None:
        self._cache: dict[str, tuple[float | None, RunState]] = {}

    def load_days(
        self, settings: Settings, root: Storage, count: int, required_day: date | None = None
    ) -> RecentDays:
        """Return the newest `count` days, or more if `required_day` is older than those."""
        snapshots = {name: SnapshotIndex(SnapshotStore(root, name)) for name in settings.all_inputs}

        def load_day(day: date) -> DayState:
            jobs = {each.job.name: self._load_job(root, each, day, snapshots) for each in listings}
            return DayState(day, jobs)

        # On HDFS a manifest costs two round trips, so the reads overlap.
        with ThreadPoolExecutor(READER_THREADS) as pool:
            jobs = settings.all_jobs.values()
            listings = list(pool.map(lambda job: _JobListing.load(root, job), jobs))
            day_sets = ({*listing.live_directories, *listing.run_keys} for listing in listings)
            days = sorted(set[date]().union(*day_sets), reverse=True)
            problems = [listing.problem for listing in listings if listing.problem]
            if problems and not days:
                raise Refusal(problems[0])
            if required_day in days:
                count = max(count, days.index(required_day) + 1)
            return RecentDays(list(pool.map(load_day, days[:count])), len(days[count:]))

    def _load_job(
        self, root: Storage, listing: _JobListing, day: date, snapshots: dict[str, SnapshotIndex]
    ) -> JobState:
        job_name, live = listing.job.name, None
        if listing.problem:
            return JobState(RunState("unreadable", job_name, problem=listing.problem))
        if directory := listing.live_directories.get(day):
            live = self._load_live(root, directory, listing.modified_times.get(directory))
            live = _mark_if_stale(live, snapshots[listing.job.input.name])
        runs = (_load_unpublished(root, job_name, key) for key in listing.run_keys.get(day, ()))
        later_runs = [run for run in runs if run and (not live or run.timestamp > live.timestamp)]
        return JobState(live, max(later_runs, key=lambda run: run.timestamp, default=None))

    def _load_live(self, root: Storage, directory: str, modified_at: float | None) -> RunState:
        url = root.get_url(directory)
        if modified_at and (cached := self._cache.get(url)) and cached[0] == modified_at:
            return cached[1]
        try:
            manifest = Manifest.load(root, directory)
        except (Refusal, FileNotFoundError, PermissionError) as error:
            return RunState("unreadable", directory, problem=str(error))
        status: Status = "flagged" if _has_check(manifest, "flagged") else "published"
        self._cache[url] = (modified_at, live := RunState(status, directory, manifest))
        return live


def _mark_if_stale(live: RunState, snapshots: SnapshotIndex) -> RunState:
    try:
        if not live.manifest or not (changed_days := snapshots.find_changed_days(live.manifest)):
            return live
        day = date.fromisoformat(live.manifest.day)
        restored_ids = list_restored_versions(snapshots.store.storage, day)
    except (Refusal, PermissionError) as error:
        return replace(live, status="unreadable", problem=str(error))
    reason = f"the log of {', '.join(map(str, changed_days))} has changed since it was built"
    if get_version_id(live.manifest) in restored_ids:
        reason += f"; it was rolled back, so only `incommon run {day}` rebuilds it"
    return replace(live, status="stale", stale_reason=reason)


def _load_unpublished(root: Storage, job_name: str, run_key: str) -> RunState | None:
    """Return None if the run has published, which removes its record and its manifest."""
    directory = f"{paths.get_work_directory(job_name)}/{run_key}/{paths.OUTPUT_DIRECTORY}"
    attempt_path, manifest = f"{paths.get_attempts_directory(job_name)}/{run_key}", None
    try:
        with suppress(FileNotFoundError, NotADirectoryError):
            manifest = Manifest.load(root, directory)
        record = try_read_record(Attempt, root, attempt_path)
    except (Refusal, PermissionError) as error:
        return RunState("unreadable", directory, problem=str(error))
    status: Status = record.state if record else "running"
    # A run that was cleared keeps its failed checks until it has been staged again.
    if manifest and _has_check(manifest, "failed") and (not record or record.state == "refused"):
        status = "held_back"
    return RunState(status, directory, manifest, record) if manifest or record else None


def _has_check(manifest: Manifest, status: str) -> bool:
    return any(check.status == status for check in manifest.checks)
