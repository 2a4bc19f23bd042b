"""A fencing lock that is made of directory renames, and so works on every storage.

A lock directory contains exactly one directory, named `free` or after its holder. To acquire the
lock is to rename that directory with its contents. Every publishing step is a rename into or out
of it, so a holder that has timed out no longer finds it and can change nothing. For the same
reason nothing is ever created in it: that would recreate the lost holder's directory.
"""

import secrets
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from incommon.errors import RetryableError
from incommon.local_files import lock_file, make_temporary_name
from incommon.storage.contract import Storage
from incommon.storage.folder import FolderStorage

FREE_HOLDER = "free"
FLOCK_SUFFIX = ".flock"
POLL_SECONDS = 0.2


@dataclass
class Lock:
    storage: Storage
    directory: str
    holder: str

    @property
    def path(self) -> str:
        return f"{self.directory}/{self.holder}"

    def transfer_to(self, holder: str) -> None:
        self.storage.rename(self.path, f"{self.directory}/{holder}")
        self.holder = holder


@contextmanager
def acquire_lock(storage: Storage, directory: str, timeout: float) -> Iterator[Lock]:
    """Wait for the lock in `directory`. On HDFS, a holder idle for `timeout` seconds loses it."""
    create_directory_once(storage, directory, {FREE_HOLDER: None})
    is_local = isinstance(storage, FolderStorage)
    # `flock` is released when its process ends, so any other holder found under it is dead.
    with lock_file(Path(storage.get_url(directory + FLOCK_SUFFIX))) if is_local else nullcontext():
        lock = _wait_for_lock(storage, directory, 0 if is_local else timeout)
        try:
            yield lock
            lock.transfer_to(FREE_HOLDER)
        except Exception as error:
            try:
                lock.transfer_to(FREE_HOLDER)
            except FileNotFoundError:
                url = storage.get_url(directory)
                raise RetryableError(f"another run took over the lock {url}") from error
            raise


def remove_lock(storage: Storage, directory: str) -> None:
    """Delete the lock and any version in it. Call it only for a day that is being deleted."""
    storage.delete(directory + FLOCK_SUFFIX)
    storage.delete(directory)


def create_directory_once(
    storage: Storage, directory: str, entries: Mapping[str, bytes | None]
) -> None:
    """Atomically create `directory` unless it exists. An entry without content is a directory.

    Of concurrent callers exactly one succeeds, because on every storage the rename of a
    directory, unlike that of a file, fails if the target exists.
    """
    if storage.stat(directory):
        return
    temporary_directory = make_temporary_name(directory)
    for name, content in entries.items():
        if content is None:
            storage.make_directory(f"{temporary_directory}/{name}")
        else:
            storage.write(f"{temporary_directory}/{name}", [content])
    try:
        storage.rename(temporary_directory, directory)
    except FileExistsError:
        storage.delete(temporary_directory)


def _wait_for_lock(storage: Storage, directory: str, timeout: float) -> Lock:
    """Measure the holder's idle time with the local clock, which may differ from the NameNode's."""
    previous_entries, idle_since = None, time.monotonic()
    while True:
        entries = [entry for entry in storage.list(directory) if entry.is_directory]
        if entries != previous_entries:
            previous_entries, idle_since = entries, time.monotonic()
        has_timed_out = time.monotonic() - idle_since >= timeout
        if len(entries) == 1:
            lock = Lock(storage, directory, entries[0].name)
            if lock.holder == FREE_HOLDER or has_timed_out:
                with suppress(FileNotFoundError):  # Another waiter renamed it first.
                    lock.transfer_to(secrets.token_hex(8))
                    return lock
        elif has_timed_out:
            raise RetryableError(
                f"the lock {storage.get_url(directory)} must contain exactly one directory, but "
                f"has {len(entries)}: move any output out of it, and delete it"
            )
        time.sleep(POLL_SECONDS)
