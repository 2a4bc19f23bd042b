"""Replaces a day's versions by a sequence of renames that any later lock holder can complete.

The first rename, into the lock, is the commit point. From then on the names of the slots in the
lock determine the remaining renames, so a crash between any two steps loses nothing.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date

from incommon.catalog import paths
from incommon.catalog.lock import Lock, acquire_lock
from incommon.catalog.manifest import has_same_result, try_load_manifest
from incommon.config.settings import JobConfig, Settings
from incommon.storage.contract import Storage

# The slots: names that a version has while it is in the lock.
INCOMING = "incoming"  # a run's output, which becomes live
RESTORED = "restored"  # an earlier version, which becomes live
OUTGOING = "outgoing"  # becomes the backup
RETIRED = "retired"  # the former backup, which moves to the replaced versions
DISCARDED = "discarded"  # is deleted
REWRITTEN = "rewritten-"  # a prefix: the new content of the version whose path follows


@dataclass(frozen=True)
class LockedDay:
    """The operations on one job's versions of a day, which require the day's lock."""

    storage: Storage
    lock: Lock
    job: JobConfig
    day: date

    @property
    def live_directory(self) -> str:
        return paths.get_live_directory(self.job.name, self.day)

    @property
    def backup_directory(self) -> str:
        return paths.get_backup_directory(self.job.name, self.day)

    def replace_live(self, output_directory: str) -> None:
        self._commit(output_directory, INCOMING)

    def restore_version(self, directory: str) -> None:
        self._commit(directory, RESTORED)

    def rewrite_version(self, directory: str, output_directory: str) -> None:
        """Replace the version in `directory` with `output_directory`, and keep no backup."""
        self._commit(output_directory, get_rewritten_slot(directory))

    def delete_version(self, directory: str) -> None:
        """Rename before deleting, so that no reader sees a partial version."""
        if self.storage.stat(directory):
            self.storage.rename(directory, self._get_slot(DISCARDED))
            self.storage.delete(self._get_slot(DISCARDED))

    def complete_pending_renames(self) -> None:
        self.storage.delete(self._get_slot(DISCARDED))
        for entry in self.storage.list(self.lock.path):
            if entry.name.startswith(REWRITTEN):
                directory = entry.name.removeprefix(REWRITTEN).replace(".", "/")
                self.delete_version(directory)
                self.storage.rename(entry.path, directory)
        for name in (INCOMING, RESTORED):
            if self.storage.stat(slot := self._get_slot(name)):
                self._make_live(slot, is_new_output=name == INCOMING)
        if self.storage.stat(slot := self._get_slot(OUTGOING)):
            self._make_backup(slot)
        if self.storage.stat(slot := self._get_slot(RETIRED)):
            self.storage.make_directory(paths.get_replaced_directory(self.job.name))
            self.storage.rename(slot, paths.make_replaced_path(self.job.name, self.day))

    def _commit(self, directory: str, slot_name: str) -> None:
        self.storage.rename(directory, self._get_slot(slot_name))
        self.complete_pending_renames()

    def _make_live(self, slot: str, is_new_output: bool) -> None:
        if self.storage.stat(self.live_directory):
            # A backup that equals the new output would only displace the useful backup.
            is_rerun = is_new_output and self._has_same_result(slot, self.live_directory)
            name = DISCARDED if is_rerun and self.storage.stat(self.backup_directory) else OUTGOING
            self.storage.rename(self.live_directory, self._get_slot(name))
        self.storage.rename(slot, self.live_directory)
        self.storage.delete(self._get_slot(DISCARDED))

    def _make_backup(self, slot: str) -> None:
        if self._has_same_result(self.backup_directory, slot):
            self.delete_version(self.backup_directory)
        elif self.storage.stat(self.backup_directory):
            self.storage.rename(self.backup_directory, self._get_slot(RETIRED))
        self.storage.rename(slot, self.backup_directory)

    def _has_same_result(self, *directories: str) -> bool:
        left, right = (try_load_manifest(self.storage, directory) for directory in directories)
        return has_same_result(self.job, left, right)

    def _get_slot(self, name: str) -> str:
        return f"{self.lock.path}/{name}"


def get_rewritten_slot(directory: str) -> str:
    return REWRITTEN + directory.replace("/", ".")


@contextmanager
def lock_day(settings: Settings, storage: Storage, job: str, day: date) -> Iterator[LockedDay]:
    """Acquire the day's lock, and complete any commit that an earlier holder left unfinished."""
    with acquire_lock(storage, paths.get_lock_directory(job, day), settings.lock_timeout) as lock:
        locked_day = LockedDay(storage, lock, settings.all_jobs[job], day)
        locked_day.complete_pending_renames()
        yield locked_day
