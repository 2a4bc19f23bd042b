"""Selects or creates the snapshot of each day of a window."""

import hashlib
import json
import logging
import time
from copy import replace
from datetime import date
from typing import Any, NamedTuple

from incommon.catalog.job_run import JobRun
from incommon.catalog.keyed_ids import ErasedIds, KeyedIdSet, load_or_create_key
from incommon.catalog.manifest import SnapshotReference
from incommon.catalog.paths import BAD_LINES_FILE, OMITTED_IDS_FILE
from incommon.catalog.snapshots import Snapshot, SnapshotPointer, SnapshotStore, make_listing
from incommon.config.option_style import format_options
from incommon.config.reading import ReadOptions
from incommon.config.settings import Settings
from incommon.engines.base import Engine
from incommon.engines.planner import abbreviate_list, read_ids, validate_has_links
from incommon.engines.sinks import SnapshotSink
from incommon.engines.sources import StoredSets
from incommon.errors import Refusal, RetryableError
from incommon.formats.readers.streams import ChecksumStream
from incommon.pipeline.log_input import (
    InputMetadata,
    NoRowsError,
    get_jobs_on_input,
    parse_input,
    redact_bad_lines,
    should_redact_lines,
)
from incommon.pipeline.window import Window, validate_files_unchanged, validate_gap_count
from incommon.sets.collection import SetCollection
from incommon.validation.input_volume import (
    InputSummary,
    compare_input,
    describe_acceptance,
    load_published_summaries,
)

logger = logging.getLogger(__name__)


class Selection(NamedTuple):
    """The snapshot that a run reads for one day, and the one that is current once it publishes.

    `listing` is set if publishing must move the day's pointer.
    """

    snapshot: Snapshot
    current_id: str
    listing: list[str] | None = None


class WindowBuilder:
    """Selects the snapshots of one run. It writes new ones in the run's work directory first."""

    def __init__(self, run: JobRun, window: Window, engine: Engine) -> None:
        self.run, self.window, self.engine = run, window, engine
        self.input = run.job.input
        self.store = SnapshotStore(run.storage, self.input.name)
        self.draft_directory = f"{run.work_directory}/snapshot"
        self.erased = ErasedIds(run.storage, self.input.name).load()
        self.items_are_owners = self.input.items_are_owners
        self.ignored_ids = self._read_ignored_ids(run.settings)
        self.read_options = self._get_read_options(run.settings)
        self._selections: list[Selection] = []
        # The results of parsing the run's own day, if this run parsed it.
        self._own_partition: SetCollection | None = None
        self._own_bad_lines: bytes | None = None

    def select_snapshots(self) -> tuple[StoredSets, InputMetadata]:
        """Return the snapshots as a source for staging. The counters are those of `run.day`."""
        self.store.recover_directory(self.run.settings.lock_timeout)
        stored_ids, started_at = self.store.list_ids(), time.time()
        missing_days, gaps = list(self.window.missing_days), list(self.window.missing_days)
        for day in self.window.files:
            try:
                self._selections.append(self._select_snapshot(day, stored_ids.get(day, [])))
            except NoRowsError as error:
                if day == self.run.day or not self.read_options.get("date_column"):
                    raise
                missing_days.append(day)
                # As with dated files, the days before the first known one do not count.
                if self._selections or min(stored_ids, default=day) < day:
                    gaps.append(day)
                    validate_gap_count(self.run, gaps, error)
        sets = [self.store.get_sets(selection.snapshot.id) for selection in self._selections]
        source = StoredSets(sets, "Delete {url} to have that day read again", self._own_partition)
        return source, self._create_metadata(missing_days, started_at)

    def _create_metadata(self, missing_days: list[date], started_at: float) -> InputMetadata:
        snapshots, references, pointers = [], [], []
        for snapshot, current_id, listing in self._selections:
            day, owner_count = str(snapshot.day), snapshot.counters["log_owners"]
            snapshots.append(snapshot)
            references.append(SnapshotReference(day, snapshot.id, current_id, owner_count))
            if listing is not None:
                pointers.append(SnapshotPointer(day, current_id, listing, started_at))
        inputs = [file for snapshot in snapshots for file in snapshot.inputs]
        ignored_count = max(snapshot.counters["ignored_owners"] for snapshot in snapshots)
        return InputMetadata(
            urls=[self.window.inbox.get_url(file.name) for file in inputs],
            inputs=inputs,
            counters=snapshots[-1].counters | {"ignored_owners": ignored_count},
            bad_lines=self._get_bad_lines(snapshots[-1]),
            missing_days=sorted(map(str, missing_days)),
            omitted_ids=self._find_omitted_ids(snapshots),
            profile=snapshots[-1].profile,
            read_options=snapshots[-1].read_options,
            snapshots=references,
            pointers=pointers,
        )

    def _select_snapshot(self, day: date, stored_ids: list[str]) -> Selection:
        pointer, previous = self.store.load_pointer(day), self.store.load_latest(day, stored_ids)
        listing = make_listing(self.window.files[day])
        if not (previous or listing):
            raise RetryableError(f"the snapshot of {day} has just been removed")
        known_listing = (pointer or previous).listing if previous else []
        if previous and not self._needs_parsing(previous, listing, known_listing):
            if self._omits_included_ids(previous):
                raise Refusal(
                    f"{self._describe_day(day)} was stored without some owners that ignore_owners "
                    "no longer lists, and the inbox no longer has all its files. Deliver them "
                    "again, or restore the list until the day has left the window"
                )
            return Selection(previous, previous.id, None if pointer else known_listing)
        try:
            parsed, partition = self._parse_day(day)
            selection = self._choose_snapshot(parsed, pointer, previous, known_listing)
            if selection.snapshot.id == parsed.id:
                self._commit_snapshot(selection.snapshot)
                self._own_partition = partition if day == self.run.day else None
        finally:
            self.run.storage.delete(self.draft_directory)
        return selection

    def _needs_parsing(
        self, previous: Snapshot, listing: list[str], known_listing: list[str]
    ) -> bool:
        is_explicit = self.run.is_explicit_run_of(previous.day)
        if listing != known_listing:
            # An inbox that is being emptied may still hold some of an earlier day's files.
            has_new_files = not set(listing) <= set(known_listing) and not self.run.is_rebuild
            return has_new_files or (is_explicit and bool(listing))
        if self._omits_included_ids(previous):
            return True
        if self.run.is_rebuild:
            return False
        if previous.read_options != self.read_options:
            return True
        return is_explicit and not self._is_verified_unchanged(previous)

    def _is_verified_unchanged(self, snapshot: Snapshot) -> bool:
        """Compare the bytes, since a correction may keep a file's size and time."""
        paths = {file.path for file in self.window.files[snapshot.day]}
        size = sum(file.size for file in snapshot.inputs)
        if self.read_options.get("date_column"):  # Its rows also depend on `timezone`.
            return False
        if snapshot.counters["bad_lines"] or paths != {file.name for file in snapshot.inputs}:
            return False
        if not self.engine.stages_in_process(size):
            return False
        for file in snapshot.inputs:
            with self.window.inbox.open(file.name) as stream:
                (checksum_stream := ChecksumStream(stream)).drain()
            if checksum_stream.digest.hexdigest() != file.sha256:
                return False
        return True

    def _omits_included_ids(self, snapshot: Snapshot) -> bool:
        """Return whether `snapshot` lacks an id that this run neither ignores nor has erased."""
        # If ids were only appended to the list, it still has all that the snapshot omits.
        ids, (id_count, checksum) = self.ignored_ids, snapshot.ignore_list
        is_prefix = _compute_checksum(ids[:id_count]) == checksum
        if snapshot.omits_ids != "recorded":
            return snapshot.omits_ids == "unknown" or not is_prefix
        omitted = self._load_omitted_ids(snapshot)
        if not (digests := omitted.digests - self.erased.digests):
            return False
        if snapshot.items_are_owners and not self.items_are_owners:
            return True
        return not is_prefix and not digests <= KeyedIdSet.from_ids(omitted.key, ids).digests

    def _load_omitted_ids(self, snapshot: Snapshot) -> KeyedIdSet:
        path = f"{self.store.get_directory(snapshot.id)}/{OMITTED_IDS_FILE}"
        return KeyedIdSet.load(self.run.storage, path)

    def _find_omitted_ids(self, snapshots: list[Snapshot]) -> set[str]:
        """Return the ignored ids that the window's files held, and its snapshots therefore lack."""
        id_sets = list(map(self._load_omitted_ids, snapshots))
        key = max(id_set.key for id_set in id_sets)  # An empty set has no key.
        union = KeyedIdSet(key, frozenset().union(*(id_set.digests for id_set in id_sets)))
        return {id for id in self.ignored_ids if id in union}

    def _choose_snapshot(
        self,
        parsed: Snapshot,
        pointer: SnapshotPointer | None,
        previous: Snapshot | None,
        known_listing: list[str],
    ) -> Selection:
        day = parsed.day
        rejected = self.store.load(pointer.rejected_id) if pointer and pointer.rejected_id else None
        if rejected and rejected.has_same_content(parsed) and not self.run.is_explicit_run_of(day):
            if not previous or self._omits_included_ids(previous):
                raise Refusal(
                    f"{self._describe_day(day)} was rolled back: deliver the correct files"
                )
            return Selection(previous, previous.id)
        if not (previous and previous.has_same_content(parsed)):
            is_accepted = self._validate_no_file_is_lost(parsed, known_listing)
            is_accepted |= self._validate_against_other_days(parsed, previous)
            return Selection(replace(parsed, accepted_drop=is_accepted), parsed.id, parsed.listing)
        if previous.read_options == parsed.read_options and not self._omits_included_ids(previous):
            return Selection(previous, previous.id, parsed.listing)
        parsed = replace(parsed, accepted_drop=self._validate_against_other_days(parsed, previous))
        if previous.is_configured and not parsed.is_configured:
            return Selection(parsed, previous.id, None if pointer else known_listing)
        return Selection(parsed, parsed.id, parsed.listing)

    def _validate_no_file_is_lost(self, parsed: Snapshot, known_listing: list[str]) -> bool:
        """Return whether a lost file was accepted. An added file may also be a replacement."""
        known_paths = {entry.rsplit(" ", 2)[0] for entry in known_listing}
        lost_paths = sorted(known_paths - {file.path for file in self.window.files[parsed.day]})
        if not lost_paths:
            return False
        cause = f"its snapshot has {abbreviate_list(lost_paths)}, which the inbox no longer has"
        if self.run.accepts_drop_on(parsed.day):
            logger.warning("A drop was accepted in %s: %s", self._describe_day(parsed.day), cause)
            return True
        raise Refusal(
            f"{self._describe_day(parsed.day)} is held back: {cause}. To add the inbox's files to "
            "the day, deliver that again. To replace the day with them, "
            f"{describe_acceptance(self.run, str(parsed.day))}"
        )

    def _validate_against_other_days(self, parsed: Snapshot, previous: Snapshot | None) -> bool:
        """Return whether a drop was accepted."""
        replaced, published = load_published_summaries(self.run, parsed.day)
        earlier = {summary.day: summary for summary in published}
        for snapshot, _, _ in self._selections:
            earlier[str(snapshot.day)] = _summarize_snapshot(snapshot)
        comparison = compare_input(
            self.run,
            _summarize_snapshot(parsed),
            _summarize_snapshot(previous) if previous else replaced,
            [earlier[day] for day in sorted(earlier)],
        )
        if comparison.failure:
            raise Refusal(f"{self._describe_day(parsed.day)} is {comparison.failure}")
        return comparison.accepted_drop

    def _parse_day(self, day: date) -> tuple[Snapshot, SetCollection | None]:
        """Write `draft_directory`. Also return its content if that is a single partition."""
        run, files = self.run, self.window.files[day]
        sink = SnapshotSink(
            self.draft_directory, self.items_are_owners, self.erased, self.ignored_ids
        )
        paths = [file.path for file in files]
        metadata, result = parse_input(run, self.engine, self.window.inbox, paths, day, [sink])
        statistics = result.statistics[sink.directory]
        counters = {**metadata.counters, **statistics.counters}
        validate_files_unchanged(run, self.window, day, time.time())
        validate_has_links(counters, metadata.urls)
        if counters.get("numbered_rows"):
            raise Refusal(
                f"{abbreviate_list(metadata.urls)}: the owners are row numbers, which do not "
                f"persist across days. Add an owner column, or set {format_options(window_days=1)}"
            )
        omitted = KeyedIdSet()
        if omitted_ids := statistics.get_matched_ids("ignore_owners"):
            omitted = KeyedIdSet.from_ids(load_or_create_key(run.storage), omitted_ids)
            omitted.save(run.storage, f"{self.draft_directory}/{OMITTED_IDS_FILE}")
        if metadata.bad_lines:
            run.storage.write(f"{self.draft_directory}/{BAD_LINES_FILE}", [metadata.bad_lines])
        if day == run.day:
            self._own_bad_lines = metadata.bad_lines
        configured = run.configured_settings or run.settings
        is_configured = (
            self.read_options == self._get_read_options(configured)
            and set(self.ignored_ids) == set(self._read_ignored_ids(configured))
            and self.items_are_owners == configured.all_inputs[self.input.name].items_are_owners
        )
        # Changing what is hashed would give unchanged files a second snapshot.
        identity: list[Any] = [sorted([file.name, file.sha256] for file in metadata.inputs)]
        identity += [self.read_options, counters, sorted(map(bytes.hex, omitted.digests))]
        snapshot = Snapshot(
            id=f"{day:%Y%m%d}-{_compute_checksum([*identity, self.items_are_owners])[:12]}",
            listing=make_listing(files),
            inputs=metadata.inputs,
            read_options=self.read_options,
            counters=counters,
            window_days=self.input.options.window_days,
            ignore_list=(len(self.ignored_ids), _compute_checksum(self.ignored_ids)),
            items_are_owners=self.items_are_owners,
            is_configured=is_configured,
            profile=statistics.profile,
            created_at=time.time(),
        )
        return snapshot, result.cached_partitions.get(sink.directory)

    def _commit_snapshot(self, snapshot: Snapshot) -> None:
        with self.store.lock(self.run.settings.lock_timeout):
            if ErasedIds(self.run.storage, self.input.name).get_count() != len(self.erased):
                raise RetryableError(
                    f"ids were erased while {self._describe_day(snapshot.day)} was parsed"
                )
            self.store.add(snapshot, self.draft_directory)

    def _get_bad_lines(self, snapshot: Snapshot) -> bytes:
        if self._own_bad_lines is not None:
            return self._own_bad_lines
        path = f"{self.store.get_directory(snapshot.id)}/{BAD_LINES_FILE}"
        if not self.run.storage.stat(path):
            return b""
        report = self.run.storage.read(path)
        return redact_bad_lines(report) if should_redact_lines(self.run) else report

    def _describe_day(self, day: date) -> str:
        return f"the input {self.input} of {day}"

    def _read_ignored_ids(self, settings: Settings) -> list[str]:
        """The jobs on an input share its snapshots, which omit only the ids that all ignore."""
        jobs = get_jobs_on_input(self.run.configured_settings or settings, self.input)
        names = sorted({self.run.job_name, *(job.name for job in jobs)})
        first, *others = (read_ids(settings.get_job(name).options.ignore_owners) for name in names)
        shared = set(first).intersection(*others)
        return [owner for owner in first if owner in shared]

    def _get_read_options(self, settings: Settings) -> dict[str, Any]:
        """Omit the defaults, so that a release with a new setting outdates no snapshot."""
        read_options = settings.all_inputs[self.input.name].read_options
        options = replace(read_options, max_bad_lines=0).to_json()
        defaults = ReadOptions().to_json()
        return {name: value for name, value in options.items() if value != defaults[name]}


def _compute_checksum(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _summarize_snapshot(snapshot: Snapshot) -> InputSummary:
    return InputSummary.from_counters(
        str(snapshot.day), snapshot.counters, snapshot.accepted_drop, snapshot.profile
    )
