"""Storage in a local directory."""

import errno
import os
import shutil
import stat
from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from incommon.errors import Refusal
from incommon.local_files import DIRECTORY_MODE, FILE_MODE, open_atomic_writer
from incommon.storage.contract import FileInfo


@dataclass(frozen=True)
class FolderStorage:
    """The tree under `root`. New files are readable by `group`, or else by the creator's group."""

    root: Path
    group: str | None = None
    login = None

    def get_url(self, path: str) -> str:
        return str((self.root / path).absolute())

    def stat(self, path: str) -> FileInfo | None:
        try:
            status = (self.root / path).stat()
        except FileNotFoundError, NotADirectoryError:
            return None
        return FileInfo(path, stat.S_ISDIR(status.st_mode), status.st_size, status.st_mtime)

    def list(self, path: str) -> list[FileInfo]:
        try:
            names = sorted(child.name for child in (self.root / path).iterdir())
        except FileNotFoundError:
            return []
        return [info for name in names if (info := self.stat(str(PurePosixPath(path, name))))]

    def open(self, path: str) -> AbstractContextManager[BinaryIO]:
        return (self.root / path).open("rb")

    def read(self, path: str, offset: int = 0, length: int | None = None) -> bytes:
        with self.open(path) as file:
            file.seek(offset)
            return file.read(-1 if length is None else length)

    def write(self, path: str, chunks: Iterable[bytes | memoryview]) -> None:
        self._create_directory((self.root / path).parent)
        with open_atomic_writer(self.root / path) as file:
            self._grant_group_access(Path(file.name), FILE_MODE)
            file.writelines(chunks)

    def make_directory(self, path: str) -> None:
        self._create_directory(self.root / path)

    def rename(self, source: str, target: str) -> None:
        # rename(2) would replace a file or an empty directory. It fails atomically on a non-empty
        # one, so two concurrent publishers cannot both succeed.
        if not (self.stat(source) and self.stat(target)):
            try:
                (self.root / source).rename(self.root / target)
            except OSError as error:
                if error.errno != errno.ENOTEMPTY:
                    raise
            else:
                return
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(self.root / target))

    def delete(self, path: str) -> None:
        target = self.root / path
        # Another process may be deleting the same tree.
        while os.path.lexists(target):
            with suppress(FileNotFoundError):
                if target.is_dir() and not target.is_symlink():
                    shutil.rmtree(target)
                else:
                    target.unlink()

    def is_being_written(self, path: str) -> bool:
        return False

    def _create_directory(self, directory: Path) -> None:
        if directory.is_dir():
            return
        self._create_directory(directory.parent)
        try:
            directory.mkdir(DIRECTORY_MODE)
        except FileExistsError:
            if not directory.is_dir():
                raise
        else:
            self._grant_group_access(directory, DIRECTORY_MODE)

    def _grant_group_access(self, path: Path, mode: int) -> None:
        """Make `path` readable by `group`, regardless of the umask."""
        if self.group is None:
            return
        try:
            shutil.chown(path, group=self.group)
        except LookupError, PermissionError:
            if path.is_dir():
                path.rmdir()  # A later run would not correct its group.
            raise Refusal(f"output_group {self.group} is not a group of this user") from None
        path.chmod(mode)
