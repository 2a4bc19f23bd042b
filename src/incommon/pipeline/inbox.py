"""Finds one day's files of an input in the inbox, and decides whether they are complete."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import PurePosixPath

from incommon.catalog.days import ONE_DAY, get_day_start, parse_day
from incommon.config.inputs import has_date
from incommon.config.reading import ReadOptions
from incommon.config.settings import JobConfig, Settings
from incommon.errors import Refusal
from incommon.formats.parsers.column_selection import PARTITION_DIRECTORY
from incommon.formats.readers.directories import matches_partition, validate_not_lakehouse
from incommon.storage.contract import FileInfo, ReadOnlyStorage

MAX_CLOCK_SKEW_SECONDS = 300
MAX_AMBIGUITIES_SHOWN = 5

# The suffixes that copying tools give a file until it is complete.
TEMPORARY_SUFFIX = re.compile(
    r"\.(_COPYING_|te?mp|part|partial|filepart|crdownload|download|uploading|inprogress)$", re.I
)
# Markers, checksums, metadata and backups, whose names extend that of a data file.
SIDECAR_SUFFIX = re.compile(
    r"(~|[._-](done|ok|ready|success|completed?|finished|flag|marker|lock"
    r"|(md5|sha\d*|crc\d*c?|b2|ck|check)(sum)?|sig|asc|meta|manifest|count|idx|index"
    r"|bak|backup|old|orig|sw[op]))$",
    re.I,
)
# Hadoop's convention: such a name is not data.
HIDDEN_PREFIXES = (".", "_")

FORMAT = (
    r"\.(?:log|txt|dat|[ct]sv|jsonl|ndjson|parquet|parq|pq|orc"
    r"|gz|gzip|bz2|xz|zst|zstd|lz4|snappy|zlib|zip)"
)
NUMBER = r"[._-]?(?:part[._-]?)?\d++"
NUMBERS_AND_FORMATS = re.compile(rf"(?:{FORMAT}|{NUMBER})*", re.I)
FORMAT_SUFFIXES = re.compile(rf"(?:{FORMAT}|\.json)+$", re.I)
# In a directory of one day, a part may have any name, such as `part-0-9f3c.snappy.orc`.
PART_NAME = re.compile(rf"[^.]+(?:\.\d+)*|.+{FORMAT}(?:{NUMBER})*", re.I)
JSON_SUFFIX = re.compile(rf"\.json(?:{FORMAT})*$", re.I)


@dataclass(frozen=True)
class CompleteInput:
    files: list[FileInfo]


@dataclass(frozen=True)
class PendingInput:
    """Why the input cannot be read yet. `is_absent` is false while a file is being written."""

    reason: str
    retry_seconds: float
    is_absent: bool = False


class DeadlineExceededError(Refusal):
    """The input is incomplete after its deadline."""


@dataclass(frozen=True)
class InputPartition:
    """The files of the input of `job` for `day`."""

    inbox: ReadOnlyStorage
    settings: Settings
    job: JobConfig
    day: date
    skips_other_days: bool = True

    @property
    def pattern(self) -> str:
        return self._substitute_day(self.job.input.options.log)

    @property
    def url(self) -> str:
        return self.inbox.get_url(self.pattern)

    @property
    def is_export(self) -> bool:
        """Whether the same files hold every day, and `date_column` selects this day's rows."""
        return not has_date(self.job.input.options.log)

    def poll(self, now: float) -> CompleteInput | PendingInput:
        """Raise Refusal for ambiguous files, and DeadlineExceededError for overdue ones."""
        # List the marker first: a listing from before it appeared might lack files.
        marker = self._substitute_day(self.job.input.options.marker or "")
        markers = self._list_matches(marker) if marker else []
        files = [file for file in self._list_files() if file not in markers]
        if not has_date(self.job.input.options.marker or ""):
            markers = list(filter(self._is_modified_after_day, markers))
        temporary = [file for file in files if TEMPORARY_SUFFIX.search(file.name)]
        files = [f for f in files if f not in temporary and not self._classifier.is_sidecar(f.path)]

        # A marker covers only the files that are not newer than it.
        marked_at = max((file.modified_at for file in markers), default=-math.inf)
        unmarked = [f for f in files + self._list_rsync_files() if f.modified_at > marked_at]
        if pending := self._check_quiet_period(unmarked + temporary, now):
            return pending
        # On HDFS an open file keeps its old size and modification time.
        for file in files + temporary:
            if not file.is_directory and self.inbox.is_being_written(file.path):
                reason = f"{self.inbox.get_url(file.path)} is still open"
                return PendingInput(reason, self._poll_interval)
        for file in temporary:
            if not _is_superseded(file, files):
                url = self.inbox.get_url(file.path)
                return self._report_absence(f"{url} is an unfinished copy", now)

        parts, ambiguities = self._classifier.classify_paths([file.path for file in files])
        if not parts:
            reason = f"there is no {self.url}" + (f" for {self.day}" if self.is_export else "")
            return self._report_absence(self._describe_ambiguities(ambiguities) or reason, now)
        if marker and not markers:
            return self._report_absence(f"there is no marker {self.inbox.get_url(marker)}", now)
        if self.is_export and not marker and not self._has_changed_after_day(files):
            return self._report_absence(f"{self.url} has not changed since {self.day} ended", now)
        if ambiguities:
            raise Refusal(self._describe_ambiguities(ambiguities))
        files_by_path = {file.path: file for file in files}
        return CompleteInput([files_by_path[path] for path in parts])

    def find_first_day(self) -> date | None:
        """Return the earliest day for which the inbox has a file."""
        template = self.job.input.options.log
        pattern = re.sub("YYYY-?MM-?DD", lambda day: re.sub("[YMD]", "[0-9]", day[0]), template)
        days = []
        for entry in self._list_matches(pattern):
            for digits in re.findall(r"(?=(\d{8}|\d{4}-\d\d-\d\d))", entry.path):
                with suppress(Refusal):
                    if fnmatchcase(entry.path, replace(self, day=parse_day(digits)).pattern):
                        days.append(parse_day(digits))
        return min(days, default=None)

    @property
    def _day_end(self) -> datetime:
        return get_day_start(self.day + ONE_DAY, self.settings.timezone)

    @property
    def _poll_interval(self) -> float:
        return min(max(self.settings.quiet_period, 2), 60)

    @cached_property
    def _day_filter(self) -> ReadOptions:
        date_column = self.job.input.read_options.date_column
        return ReadOptions(date_column=date_column).select_day(self.day, self.settings.timezone)

    @cached_property
    def _classifier(self) -> FileNameClassifier:
        has_day = tuple(map(has_date, self.job.input.options.log.split("/")))
        return FileNameClassifier(tuple(self.pattern.split("/")), has_day)

    def _substitute_day(self, template: str) -> str:
        template = template.replace("YYYYMMDD", f"{self.day:%Y%m%d}")
        return template.replace("YYYY-MM-DD", self.day.isoformat())

    def _is_modified_after_day(self, file: FileInfo) -> bool:
        return file.modified_at >= self._day_end.timestamp()

    def _has_changed_after_day(self, files: list[FileInfo]) -> bool:
        """A day's partition may be complete before midnight, so other days' files count too."""
        return any(map(self._is_modified_after_day, files)) or any(
            map(self._is_modified_after_day, replace(self, skips_other_days=False)._list_files())
        )

    def _describe_ambiguities(self, ambiguities: list[str]) -> str:
        if not ambiguities:
            return ""
        shown = "; ".join(ambiguities[:MAX_AMBIGUITIES_SHOWN])
        if (omitted_count := len(ambiguities) - MAX_AMBIGUITIES_SHOWN) > 0:
            shown += f"; and {omitted_count:,} more"
        return (
            f"in {self.inbox.get_url('')}, {shown}. Remove the files that are not input, or set "
            f"{self.job.input}_log to a pattern that matches only the input and does not end in *"
        )

    def _check_quiet_period(self, files: list[FileInfo], now: float) -> PendingInput | None:
        if not (files and (quiet_period := self.settings.quiet_period)):
            return None
        newest = max(files, key=lambda file: file.modified_at)
        url, age = self.inbox.get_url(newest.path), now - newest.modified_at
        if age < -MAX_CLOCK_SKEW_SECONDS:
            raise Refusal(
                f"the modification time of {url} is {-age:,.0f} s in the future, so it may still "
                "be written. Correct that time, or set quiet_period to 0 if the file is complete"
            )
        reason = f"{url} must be unmodified for {quiet_period} s (quiet_period)"
        return PendingInput(reason, quiet_period - age) if age < quiet_period else None

    def _report_absence(self, reason: str, now: float) -> PendingInput:
        deadline = self._day_end + timedelta(seconds=self.settings.log_deadline)
        due = f"due by {deadline:%Y-%m-%d %H:%M %Z} (log_deadline)"
        if now >= deadline.timestamp():
            raise DeadlineExceededError(f"{reason}, and the input was {due}")
        return PendingInput(f"{reason}; the input is {due}", self._poll_interval, is_absent=True)

    def _list_files(self) -> list[FileInfo]:
        """Return the matches of the pattern, with each directory replaced by its files."""
        files = []
        # The added * also finds a temporary file whose final name would match.
        for entry in self._list_matches(self.pattern + "*"):
            if not fnmatchcase(TEMPORARY_SUFFIX.sub("", entry.path), self.pattern):
                continue
            if not entry.is_directory or TEMPORARY_SUFFIX.search(entry.name):
                files.append(entry)
            elif _is_partition(entry) or not self._classifier.is_sidecar(entry.path):
                files += self._list_files_under(entry)
        return files

    def _list_files_under(self, directory: FileInfo) -> list[FileInfo]:
        files = []
        for entry in self._list_directory(directory.path):
            if not entry.is_directory:
                files.append(entry)
            elif _is_partition(entry):
                is_temporary = TEMPORARY_SUFFIX.search(entry.name)
                files += [entry] if is_temporary else self._list_files_under(entry)
            elif not entry.name.startswith(HIDDEN_PREFIXES):
                raise Refusal(
                    f"{self.inbox.get_url(entry.path)} is a subdirectory of the input's directory. "
                    f"Set {self.job.input}_log to a pattern for its files, such as YYYYMMDD/*/*"
                )
        return files

    def _list_rsync_files(self) -> list[FileInfo]:
        """rsync writes `.NAME.random` and then renames it, so such a file is still in transfer."""
        directory, separator, name = self.pattern.rpartition("/")
        hidden_files = self._list_matches(f"{directory}{separator}.{name}*")
        return [file for file in hidden_files if not SIDECAR_SUFFIX.search(file.name)]

    def _list_matches(self, pattern: str) -> list[FileInfo]:
        entries = [FileInfo("", is_directory=True, size=0, modified_at=0)]
        for name in pattern.split("/"):
            children = (c for e in entries if e.is_directory for c in self._list_directory(e.path))
            entries = [child for child in children if fnmatchcase(child.name, name)]
        return entries

    def _list_directory(self, directory: str) -> list[FileInfo]:
        """Omit the partitions of other days. Raise Refusal for a lakehouse table."""
        entries = self.inbox.list(directory)
        validate_not_lakehouse(self.inbox, directory, entries)
        return [
            entry
            for entry in entries
            if not (entry.is_directory and self.skips_other_days)
            or matches_partition(f"{self.inbox.get_url(entry.path)}/", self._day_filter)
        ]


@dataclass(frozen=True)
class FileNameClassifier:
    """`pattern` has the components of a day's path pattern. `has_day` marks those with the day."""

    pattern: tuple[str, ...]
    has_day: tuple[bool, ...]

    def is_sidecar(self, path: str) -> bool:
        """Return whether `path` is certainly not data, unless the pattern asks for its suffix."""
        name = PurePosixPath(path).name
        suffix = SIDECAR_SUFFIX.search(name)
        return name.startswith(HIDDEN_PREFIXES) or bool(
            suffix and suffix[0] not in self.pattern[-1]
        )

    def classify_paths(self, paths: list[str]) -> tuple[list[str], list[str]]:
        """Return the `paths` that are parts of the input, and a message for each ambiguous one."""
        parts = dict.fromkeys(filter(self._is_part, paths))
        others = [path for path in paths if path not in parts]
        if not parts and all(map(self._is_json_part, others)):
            parts, others = dict.fromkeys(others), []
        # `NAME.json` next to `NAME` is its metadata.
        ambiguous = [path for path in others if path.removesuffix(".json") not in parts]
        messages = [f"{path} may or may not be a part of the input" for path in ambiguous]
        return list(parts), [*messages, *_describe_duplicates(list(parts))]

    def _is_part(self, path: str) -> bool:
        names = path.split("/")
        if self._is_in_day_directory(path):
            name = names.pop()
            if not PART_NAME.fullmatch(name) or JSON_SUFFIX.search(name):
                return False
        return all(map(_has_part_suffix, names, self.pattern, self.has_day, strict=False))

    def _is_json_part(self, path: str) -> bool:
        """Metadata has the suffix of JSON lines, so `.json` is data only in a day's directory."""
        return self._is_in_day_directory(path) and self._is_part(JSON_SUFFIX.sub(".jsonl", path))

    def _is_in_day_directory(self, path: str) -> bool:
        matches_any_name = not self.has_day[-1] and self.pattern[-1].endswith("*")
        return matches_any_name or path.count("/") >= len(self.pattern)


def _has_part_suffix(name: str, pattern: str, has_day: bool) -> bool:
    """Return whether a trailing `*` after the day matches only part numbers and file formats."""
    return not (has_day and pattern.endswith("*")) or any(
        NUMBERS_AND_FORMATS.fullmatch(name, end) and fnmatchcase(name[:end], pattern.rstrip("*"))
        for end in range(len(name), 0, -1)
    )


def _describe_duplicates(paths: list[str]) -> Iterator[str]:
    """Find a file next to its compressed or converted copy. One of them may be a correction."""
    first_paths: dict[str, str] = {}
    for path in paths:
        first_paths.setdefault(FORMAT_SUFFIXES.sub("", path.rpartition("/")[0]), path)
    for path in paths:
        if (first := first_paths.setdefault(FORMAT_SUFFIXES.sub("", path), path)) != path:
            yield f"{first} and {path} look like two copies of the same data"


def _is_partition(entry: FileInfo) -> bool:
    return entry.is_directory and bool(PARTITION_DIRECTORY.fullmatch(entry.name))


def _is_superseded(temporary_file: FileInfo, files: list[FileInfo]) -> bool:
    """Return whether `temporary_file` is left from a failed copy that was later repeated."""
    final_path = TEMPORARY_SUFFIX.sub("", temporary_file.path)
    return any(f.path == final_path and f.modified_at >= temporary_file.modified_at for f in files)
