"""Resolves the days that a run reads, and the source of each: the inbox, a snapshot, or both."""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, timedelta

from incommon.catalog.days import list_days
from incommon.catalog.job_run import JobRun
from incommon.catalog.paths import LISTING_FILE
from incommon.catalog.snapshots import SnapshotPointer, SnapshotStore, make_listing
from incommon.catalog.versions import find_live_directory
from incommon.config.option_style import format_options
from incommon.errors import Refusal, RetryableError
from incommon.pipeline.inbox import (
    CompleteInput,
    DeadlineExceededError,
    InputPartition,
    PendingInput,
)
from incommon.records import try_read_record
from incommon.storage.contract import FileInfo, ReadOnlyStorage

PollResult = CompleteInput | PendingInput | DeadlineExceededError


@dataclass(frozen=True)
class Window:
    """`files` has each available day, oldest first. A day that has only a snapshot has no files."""

    inbox: ReadOnlyStorage
    files: dict[date, list[FileInfo]]
    missing_days: list[date]


def poll_window(run: JobRun, inbox: ReadOnlyStorage, now: float) -> Window | PendingInput:
    """Raise Refusal for ambiguous files, and DeadlineExceededError for overdue ones."""
    partition = InputPartition(inbox, run.settings, run.job, run.day)
    day_count = get_window_days(run)
    store, stored_ids = SnapshotStore(run.storage, run.job.input.name), {}
    if day_count > 1:
        if run.job.input.read_options.layout == "baskets":
            raise Refusal("baskets have no owner that persists across days: set window_days = 1")
        store.recover_directory(run.settings.lock_timeout)
        stored_ids = store.list_ids()
    files, absent = {}, dict[date, DeadlineExceededError | PendingInput]()
    for day in reversed(list_days(run.day - timedelta(days=day_count - 1), run.day)):
        pointer = store.load_pointer(day) if day in stored_ids else None
        has_snapshot = stored_ids.get(day) and (not pointer or pointer.snapshot_id)
        result = _poll_day(run, replace(partition, day=day), pointer, now)
        if isinstance(result, CompleteInput):
            files[day] = result.files
        elif isinstance(result, PendingInput) and not result.is_absent:
            return result
        elif has_snapshot and (pointer or not run.is_rebuild):
            files[day] = []
        elif day != run.day:
            absent[day] = result
        elif isinstance(result, DeadlineExceededError):
            raise result
        else:
            return result

    # The days before the input's first known day are not gaps.
    first_day = min(files.keys() | stored_ids.keys())
    if any(day < first_day for day in absent):
        first_day = min(first_day, partition.find_first_day() or first_day)
    gaps = {day: absent.pop(day) for day in sorted(absent) if day >= first_day}
    for gap in gaps.values():
        if isinstance(gap, PendingInput):
            return gap
    # A rebuild reads only current snapshots, and skips the days that never had one.
    if required := [day for day in gaps if not run.is_rebuild or store.load_pointer(day)]:
        validate_gap_count(run, required, gaps[required[0]])
    # A day that was published before windows were enabled has no snapshot.
    published = [day for day in absent if find_live_directory(run.storage, run.job_name, day)]
    return Window(inbox, dict(sorted(files.items())), sorted([*published, *gaps]))


def get_window_days(run: JobRun) -> int:
    return run.job.input.options.window_days


def validate_gap_count(run: JobRun, gaps: list[date], cause: object) -> None:
    if len(gaps) > run.settings.max_missing_days:
        raise DeadlineExceededError(
            f"the window of {run.day} lacks {', '.join(map(str, sorted(gaps)))}: {cause}. Deliver "
            f"the missing days, or skip them with {format_options(max_missing_days=len(gaps))}"
        )


def validate_files_unchanged(run: JobRun, window: Window, day: date, now: float) -> None:
    """Call this after parsing `day`, which may have gained a file meanwhile."""
    partition = InputPartition(window.inbox, run.settings, run.job, day)
    if _try_poll(partition, now) != CompleteInput(window.files[day]):
        raise RetryableError(f"{partition.url} changed while it was staged")


def validate_unchanged_since_staging(run: JobRun, inbox: ReadOnlyStorage, now: float) -> None:
    """Refuse to check an output whose day has since been corrected. Files may leave the inbox."""
    listing = try_read_record(set[str], run.storage, f"{run.work_directory}/{LISTING_FILE}")
    partition = InputPartition(inbox, replace(run.settings, quiet_period=0), run.job, run.day)
    if listing is None or partition.is_export:  # An export changes with every later day.
        return
    result = _try_poll(partition, now)
    if isinstance(result, CompleteInput) and not listing.issuperset(make_listing(result.files)):
        raise Refusal(f"{partition.url} has changed since it was staged: clear the task stage")


def _poll_day(
    run: JobRun, partition: InputPartition, pointer: SnapshotPointer | None, now: float
) -> PollResult:
    """Files that `run` must not read are reported as overdue."""
    day, has_current_snapshot = partition.day, pointer and pointer.snapshot_id
    if run.is_rebuild:
        with suppress(Refusal):
            if has_current_snapshot and isinstance(files := partition.poll(now), CompleteInput):
                return files
        return DeadlineExceededError(f"{day} has no current snapshot")
    if partition.is_export and has_current_snapshot and day != run.day:
        return DeadlineExceededError(f"only a run of {day} reads that day from the export again")
    result = _try_poll(partition, now)
    if isinstance(result, CompleteInput) and pointer and day != run.day:
        new_files = set(make_listing(result.files)) - set(pointer.listing)
        if new_files and new_files <= set(pointer.rejected_listing):
            return DeadlineExceededError(f"{partition.url} was rolled back, and is unchanged since")
    return result


def _try_poll(partition: InputPartition, now: float) -> PollResult:
    try:
        return partition.poll(now)
    except DeadlineExceededError as error:
        return error
