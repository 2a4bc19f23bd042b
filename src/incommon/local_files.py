"""Local files: atomic replacement, locks, and the cache directory."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path, PurePosixPath
from typing import BinaryIO

# The sets may be personal data, so "other" has no permissions.
FILE_MODE = 0o640
DIRECTORY_MODE = 0o750


def make_temporary_name(path: str) -> str:
    """Return a unique sibling of `path`. Hadoop and Hive skip names that start with a dot."""
    return str(PurePosixPath(path).with_name(f".unfinished-{os.urandom(8).hex()}"))


@contextmanager
def replace_atomically(target: Path) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `target` unless the block raises."""
    temporary_path = Path(make_temporary_name(str(target)))
    try:
        yield temporary_path
        temporary_path.replace(target)
    finally:
        if temporary_path.is_dir():
            shutil.rmtree(temporary_path)
        temporary_path.unlink(missing_ok=True)


@contextmanager
def open_atomic_writer(
    target: Path, mode: int = FILE_MODE, fsync: bool = True
) -> Iterator[BinaryIO]:
    """Write `target` atomically. With `fsync`, that holds after a power failure too."""
    opener = partial(os.open, mode=mode)
    with replace_atomically(target) as path, open(path, "xb", opener=opener) as file:
        yield file
        if fsync:
            file.flush()
            os.fsync(file.fileno())


def append_to_file(path: Path, chunks: Iterable[bytes | memoryview]) -> None:
    """Create `path` and its parents if they are missing, and append `chunks` to it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.writelines(chunks)


@contextmanager
def lock_file(path: Path, blocking: bool = True) -> Iterator[None]:
    """Hold a lock that ends with this process. Unless `blocking`, raise BlockingIOError if busy."""
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT, FILE_MODE), "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX | (0 if blocking else fcntl.LOCK_NB))
        yield


def get_cache_directory() -> Path:
    """Return a directory that this user owns, since it holds executable code. HOME may be unset."""
    cache_home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    fallback = Path(tempfile.gettempdir(), f"incommon-{os.getuid()}")
    for directory in (Path(cache_home, "incommon"), fallback):
        with suppress(OSError):
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            if directory.lstat().st_uid == os.getuid() and os.access(directory, os.W_OK):
                return directory
    return Path(tempfile.mkdtemp(prefix="incommon-"))


def get_or_create_cached(name: str, create: Callable[[Path], object]) -> Path:
    """Return `name` in this user's cache. If it is missing, only one process calls `create`."""
    path = get_cache_directory() / name
    if not path.exists():
        with lock_file(path.with_name("create.lock")):
            if not path.exists():
                with replace_atomically(path) as temporary_path:
                    create(temporary_path)
    return path
