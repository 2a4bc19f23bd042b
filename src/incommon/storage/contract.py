"""The interface that every storage implements."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import BinaryIO, Protocol


@dataclass(frozen=True)
class FileInfo:
    """A file or directory. `modified_at` is in seconds since the epoch."""

    path: str
    is_directory: bool
    size: int
    modified_at: float

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).name


class ReadOnlyStorage(Protocol):
    """A directory tree, such as an inbox. Paths are relative to its root, and separated by `/`.

    A missing path raises FileNotFoundError and a forbidden one PermissionError, on every storage.
    """

    def get_url(self, path: str) -> str:
        """Return the absolute local path or the URL, for messages and for Hadoop."""

    def stat(self, path: str) -> FileInfo | None:
        """Return None if `path` does not exist."""

    def list(self, path: str) -> list[FileInfo]:
        """Return the entries of a directory, sorted by name. A missing directory has none."""

    def open(self, path: str) -> AbstractContextManager[BinaryIO]:
        """Open a file for streaming in constant memory."""

    def read(self, path: str, offset: int = 0, length: int | None = None) -> bytes:
        """Return `length` bytes from `offset`, or fewer at the end of the file."""

    def is_being_written(self, path: str) -> bool:
        """Return whether a writer is known to have the file open. Only HDFS reports that."""


class Storage(ReadOnlyStorage, Protocol):
    """A writable directory tree. Nothing that it creates is readable by "other"."""

    @property
    def login(self) -> str | None:
        """The user name with which a subprocess gets the same permissions, if it needs one."""

    def write(self, path: str, chunks: Iterable[bytes | memoryview]) -> None:
        """Create or replace a file atomically, and create its parents."""

    def make_directory(self, path: str) -> None:
        """Create the directory and its parents, unless they exist."""

    def rename(self, source: str, target: str) -> None:
        """Rename atomically. Raise FileExistsError if `target` exists, even as a directory."""

    def delete(self, path: str) -> None:
        """Delete a file or a directory tree, if it exists."""
