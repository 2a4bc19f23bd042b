"""The immutable snapshots of an input's days, and each day's pointer to the current one.

A snapshot is written in a work directory and then renamed. Its id is a hash of its content, so
concurrent runs that parse the same files agree on it. Only an erasure rewrites a snapshot.
Publishing and rollback move the pointers.
"""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from copy import replace
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cache, cached_property
from typing import Any, Literal, Self

from msgspec import field

from incommon.catalog import paths
from incommon.catalog.days import list_days
from incommon.catalog.input_profile import InputProfile
from incommon.catalog.lock import acquire_lock
from incommon.catalog.manifest import InputFile, Manifest
from incommon.catalog.paths import FORMAT_2_SNAPSHOT_FILE, SNAPSHOT_FILE, SNAPSHOT_ID
from incommon.config.settings import JobConfig
from incommon.formats.staged_sets import StagedSets
from incommon.records import Record, encode_record, read_record, try_read_record
from incommon.storage.contract import FileInfo, Storage

REWRITTEN_PREFIX = ".rewritten-"


class Snapshot(Record, frozen=True, kw_only=True):
    """One day of one input, parsed. `counters` are from before `ignore_owners` was applied.

    Attributes:
        listing: `make_listing` of the files that were parsed.
        read_options: Those that differ from the defaults.
        ignore_list: The length and checksum of the `ignore_owners` list that it was parsed with.
        omits_ids: "recorded" if OMITTED_IDS_FILE has the ids that it omits. For format 2, "listed"
            if they are all in `ignore_list`, and else "unknown".
        is_configured: Whether the read options and the ignore list were the configured ones.
    """

    id: str
    listing: list[str]
    inputs: list[InputFile]
    read_options: dict[str, Any]
    counters: dict[str, int]
    window_days: int
    ignore_list: tuple[int, str]
    omits_ids: Literal["recorded", "listed", "unknown"] = "recorded"
    items_are_owners: bool
    is_configured: bool = True
    accepted_drop: bool = False
    profile: InputProfile | None = None
    created_at: float

    @property
    def day(self) -> date:
        return get_snapshot_day(self.id)

    def has_same_content(self, other: Snapshot) -> bool:
        """Compare the parsed links, or else the files' bytes if they were parsed differently."""
        if self.profile and other.profile and self.read_options == other.read_options:
            return self.profile.checksum == other.profile.checksum and all(
                self.counters[name] == other.counters[name] for name in ("log_links", "bad_lines")
            )
        return sorted(f.sha256 for f in self.inputs) == sorted(f.sha256 for f in other.inputs)


class SnapshotPointer(Record, frozen=True):
    """The state of one day. It has no `snapshot_id` after retention, or a rollback to no snapshot.

    Attributes:
        listing: The inbox's files that are known to have the current snapshot's content.
        updated_at: The staging time of the run, or the time of the rollback, that moved it.
        rejected_id: The snapshot that a rollback rejected, whose files had `rejected_listing`.
        displaced_at: When each earlier snapshot stopped being current.
    """

    day: str
    snapshot_id: str | None
    listing: list[str]
    updated_at: float
    rejected_id: str | None = None
    rejected_listing: list[str] = field(default_factory=list)
    displaced_at: dict[str, float] = field(default_factory=dict)


class _Format2Snapshot(Record, frozen=True, forbid_unknown_fields=False):
    files: list[str]
    inputs: list[InputFile]
    read_options: dict[str, Any] = field(name="form")
    counters: dict[str, int]
    window_days: int
    ignore_list: tuple[int, str] = field(name="ignored")
    omits_unlisted_ids: bool = field(name="lacks_others")
    written_at: float


def list_stored_inputs(storage: Storage) -> list[str]:
    """Return the names of the inputs that have snapshots or erased ids."""
    entries = [*storage.list(paths.SNAPSHOTS_DIRECTORY), *storage.list(paths.ERASED_DIRECTORY)]
    names = {entry.name for entry in entries if entry.path != paths.INPUT_LOCKS_DIRECTORY}
    return sorted(filter(str.isidentifier, names))


def make_listing(files: Iterable[FileInfo]) -> list[str]:
    """Return `path size mtime` of each file, which detects a redelivery without reading it."""
    return sorted(f"{file.path} {file.size} {file.modified_at}" for file in files)


def get_snapshot_day(snapshot_id: str) -> date:
    return date.fromisoformat(snapshot_id[:8])


@dataclass(frozen=True)
class SnapshotStore:
    """The snapshots of one input. Readers take no lock, and every write is made under `lock`."""

    storage: Storage
    input_name: str

    @property
    def directory(self) -> str:
        return paths.get_snapshots_directory(self.input_name)

    def get_directory(self, snapshot_id: str) -> str:
        return f"{self.directory}/{snapshot_id}"

    def get_sets(self, snapshot_id: str) -> StagedSets:
        return StagedSets(self.storage, self.get_directory(snapshot_id))

    def list_ids(self) -> dict[date, list[str]]:
        """Return the snapshot ids of each day that has a snapshot or a pointer."""
        ids: dict[date, list[str]] = {}
        for entry in self.storage.list(self.directory):
            if SNAPSHOT_ID.fullmatch(entry.name):
                ids.setdefault(get_snapshot_day(entry.name), []).append(entry.name)
            elif paths.POINTER_NAME.fullmatch(entry.name):
                ids.setdefault(get_snapshot_day(entry.name), [])
        return ids

    def load(self, snapshot_id: str) -> Snapshot | None:
        path = f"{self.get_directory(snapshot_id)}/{SNAPSHOT_FILE}"
        return try_read_record(Snapshot, self.storage, path)

    def load_pointer(self, day: date) -> SnapshotPointer | None:
        path = paths.get_pointer_path(self.input_name, day)
        return try_read_record(SnapshotPointer, self.storage, path)

    def load_latest(self, day: date, ids: Iterable[str]) -> Snapshot | None:
        """Return the current snapshot or, if no run has published the day, the newest of `ids`."""
        if pointer := self.load_pointer(day):
            return self.load(pointer.snapshot_id) if pointer.snapshot_id else None
        return max(filter(None, map(self.load, ids)), key=lambda s: s.created_at, default=None)

    @contextmanager
    def lock(self, timeout: float) -> Iterator[None]:
        """Acquire the input's lock, and finish any interrupted rewrite."""
        lock_directory = f"{paths.INPUT_LOCKS_DIRECTORY}/{self.input_name}"
        with acquire_lock(self.storage, lock_directory, timeout):
            for entry in self.storage.list(self.directory):
                if entry.name.startswith(REWRITTEN_PREFIX):
                    self._finish_rewrite(entry.name.removeprefix(REWRITTEN_PREFIX))
            yield

    def add(self, snapshot: Snapshot, draft_directory: str) -> None:
        """Commit `draft_directory`, which holds the `_sets`, unless the snapshot already exists."""
        if self.load(snapshot.id):
            self.storage.delete(draft_directory)
            return
        self.storage.write(f"{draft_directory}/{SNAPSHOT_FILE}", [encode_record(snapshot)])
        self.storage.make_directory(self.directory)
        self.remove(snapshot.id)  # An interrupted removal may have left files.
        self.storage.rename(draft_directory, self.get_directory(snapshot.id))

    def rewrite(self, snapshot: Snapshot, draft_directory: str) -> None:
        """Replace the content of `snapshot`, keeping its id. The first rename is the commit."""
        self.storage.write(f"{draft_directory}/{SNAPSHOT_FILE}", [encode_record(snapshot)])
        self.storage.rename(draft_directory, self.get_directory(REWRITTEN_PREFIX + snapshot.id))
        self._finish_rewrite(snapshot.id)

    def remove(self, snapshot_id: str) -> None:
        """Delete the record first, so that a partly deleted directory is never read."""
        self.storage.delete(f"{self.get_directory(snapshot_id)}/{SNAPSHOT_FILE}")
        self.storage.delete(self.get_directory(snapshot_id))

    def move_pointer(self, pointer: SnapshotPointer) -> None:
        """Save `pointer`, and record when the snapshot that it displaces stopped being current."""
        day = date.fromisoformat(pointer.day)
        if previous := self.load_pointer(day):
            displaced_at = dict(previous.displaced_at)
            if previous.snapshot_id and previous.snapshot_id != pointer.snapshot_id:
                displaced_at[previous.snapshot_id] = time.time()
            pointer = replace(pointer, displaced_at=displaced_at)
        self.storage.write(paths.get_pointer_path(self.input_name, day), [encode_record(pointer)])

    def roll_back_pointer(self, day: date, snapshot_id: str | None) -> None:
        """Make `snapshot_id` current on `day`, and mark the snapshot it displaces as rejected."""
        pointer = self.load_pointer(day)
        if not pointer or pointer.snapshot_id == snapshot_id:
            return
        snapshot = self.load(snapshot_id) if snapshot_id else None
        restored = SnapshotPointer(
            day=pointer.day,
            snapshot_id=snapshot_id,
            listing=snapshot.listing if snapshot else [],
            updated_at=time.time(),
            rejected_id=pointer.snapshot_id,
            rejected_listing=pointer.listing,
        )
        self.move_pointer(restored)

    def recover_directory(self, timeout: float) -> None:
        """Migrate format 2, and finish an interrupted rewrite. Lock only if either is needed."""
        names = {entry.name for entry in self.storage.list(self.directory)}
        unmigrated = [
            name
            for name in filter(SNAPSHOT_ID.fullmatch, sorted(names))
            if f"{name[:8]}.json" not in names
            and self.storage.stat(f"{self.get_directory(name)}/{FORMAT_2_SNAPSHOT_FILE}")
        ]
        if unmigrated or any(name.startswith(REWRITTEN_PREFIX) for name in names):
            with self.lock(timeout):
                for day in sorted(set(map(get_snapshot_day, unmigrated))):
                    self._migrate_day(day, [n for n in unmigrated if get_snapshot_day(n) == day])

    def _migrate_day(self, day: date, ids: list[str]) -> None:
        """Add a record to each snapshot, whose name and `_sets` stay. The pointer commits it."""
        if self.load_pointer(day):
            return
        snapshots = list(map(self._convert_format_2, ids))
        for snapshot in snapshots:
            path = f"{self.get_directory(snapshot.id)}/{SNAPSHOT_FILE}"
            self.storage.write(path, [encode_record(snapshot)])
        latest = max(snapshots, key=lambda snapshot: snapshot.created_at)
        self.move_pointer(SnapshotPointer(str(day), latest.id, latest.listing, updated_at=0))
        for snapshot_id in ids:
            self.storage.delete(f"{self.get_directory(snapshot_id)}/{FORMAT_2_SNAPSHOT_FILE}")

    def _convert_format_2(self, snapshot_id: str) -> Snapshot:
        path = f"{self.get_directory(snapshot_id)}/{FORMAT_2_SNAPSHOT_FILE}"
        record = read_record(_Format2Snapshot, self.storage, path)
        snapshot = Snapshot(
            id=snapshot_id,
            listing=record.files,
            inputs=record.inputs,
            read_options=record.read_options,
            counters=record.counters,
            window_days=record.window_days,
            ignore_list=record.ignore_list,
            omits_ids="unknown" if record.omits_unlisted_ids else "listed",
            items_are_owners=self.input_name == "pic",  # Format 2 has no such setting.
            created_at=record.written_at,
        )
        may_omit_ids = record.counters.get("ignored_owners") or snapshot.items_are_owners
        return snapshot if may_omit_ids else replace(snapshot, omits_ids="recorded")

    def _finish_rewrite(self, snapshot_id: str) -> None:
        self.remove(snapshot_id)
        source = self.get_directory(REWRITTEN_PREFIX + snapshot_id)
        self.storage.rename(source, self.get_directory(snapshot_id))


class SnapshotIndex:
    """A read-only view of one input's snapshots, which caches each record on first use."""

    def __init__(self, store: SnapshotStore) -> None:
        self.store = store
        self.get_snapshot, self._load_pointer = cache(store.load), cache(store.load_pointer)

    @classmethod
    def for_job(cls, storage: Storage, job: JobConfig) -> Self:
        return cls(SnapshotStore(storage, job.input.name))

    @cached_property
    def ids_by_day(self) -> dict[date, list[str]]:
        return self.store.list_ids()

    def get_pointer(self, day: date) -> SnapshotPointer | None:
        return self._load_pointer(day) if day in self.ids_by_day else None

    def get_current_id(self, day: date) -> str | None:
        pointer = self.get_pointer(day)
        return pointer.snapshot_id if pointer else None

    def get_source_id(self, manifest: Manifest, day: date) -> str | None:
        """Return the snapshot that must be current on `day` for `manifest` to be up to date.

        An output of format 2, or of a single day, references none. It is matched by its files'
        checksums, and the current snapshot is preferred.
        """
        if manifest.snapshots:
            return next((ref.current_id for ref in manifest.snapshots if ref.day == str(day)), None)
        if str(day) not in (*manifest.window, manifest.day):
            return None
        checksums = {(file.name, file.sha256) for file in manifest.inputs}
        current_id, matches = self.get_current_id(day), []
        for snapshot in filter(None, map(self.get_snapshot, self.ids_by_day.get(day, []))):
            if all((file.name, file.sha256) in checksums for file in snapshot.inputs):
                matches.append((len(snapshot.inputs), snapshot.id == current_id, snapshot.id))
        return max(matches)[-1] if matches else None

    def find_changed_days(self, manifest: Manifest) -> list[date]:
        """Return the days of the window whose snapshot changed. If any did, the output is stale."""
        if not manifest.window:
            return []
        last_day = date.fromisoformat(manifest.day)
        first_day = last_day - timedelta(days=manifest.settings["window_days"] - 1)
        changed_days = []
        for day in list_days(first_day, last_day):
            source_id = self.get_source_id(manifest, day)
            if (source_id or manifest.snapshots) and source_id != self.get_current_id(day):
                changed_days.append(day)
        return changed_days

    def is_referenced_by(self, manifest: Manifest, snapshot_id: str) -> bool:
        if any(reference.id == snapshot_id for reference in manifest.snapshots):
            return True
        day = get_snapshot_day(snapshot_id)
        return bool(manifest.window) and self.get_source_id(manifest, day) == snapshot_id
