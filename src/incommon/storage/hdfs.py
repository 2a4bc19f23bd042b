"""Storage in a directory on HDFS."""

import errno
import io
import os
import posixpath
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import IO, Any, BinaryIO

import requests
import tenacity
import urllib3

from incommon.errors import IncommonError, Refusal, RetryableError
from incommon.local_files import DIRECTORY_MODE, FILE_MODE, make_temporary_name
from incommon.storage.contract import FileInfo
from incommon.storage.webhdfs import (
    TRANSFER_ATTEMPTS,
    DataNodeError,
    WebHdfsClient,
    get_server_address,
)

CHUNK_BYTES = 1 << 20
MAX_MEMORY_SPOOL_BYTES = 8 << 20

# A transfer uses one DataNode, which may fail or lose its NameNode meanwhile.
_retry_transfer = tenacity.retry(
    retry=tenacity.retry_if_exception_type(RetryableError),
    wait=tenacity.wait_exponential(multiplier=0.5),
    stop=tenacity.stop_after_attempt(TRANSFER_ATTEMPTS),
    reraise=True,
)


@dataclass(frozen=True)
class HdfsStorage:
    """The tree under `root_url`. New files are readable by `group`, or else by their parent's."""

    client: WebHdfsClient
    root_url: str
    group: str | None = None

    @property
    def login(self) -> str | None:
        return self.client.login

    def get_url(self, path: str) -> str:
        return posixpath.join(self.root_url, path).rstrip("/")

    def stat(self, path: str) -> FileInfo | None:
        status = self._get_status(self._resolve_path(path))
        return _make_file_info(path, status) if status else None

    def list(self, path: str) -> list[FileInfo]:
        try:
            listing = self.client.call_namenode("GET", "LISTSTATUS", self._resolve_path(path))
        except FileNotFoundError:
            return []
        statuses = {s["pathSuffix"]: s for s in listing.json()["FileStatuses"]["FileStatus"]}
        if "" in statuses:
            raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), self.get_url(path))
        return [_make_file_info(posixpath.join(path, n), statuses[n]) for n in sorted(statuses)]

    def open(self, path: str) -> AbstractContextManager[BinaryIO]:
        return io.BufferedReader(_Download(self.client, self._resolve_path(path)), CHUNK_BYTES)

    def read(self, path: str, offset: int = 0, length: int | None = None) -> bytes:
        try:
            download = _Download(self.client, self._resolve_path(path), offset, length)
        except IncommonError:
            # HDFS reports a read at or past the end of the file as an error.
            if (info := self.stat(path)) and not info.is_directory and offset >= info.size:
                return b""
            raise
        with download:
            chunk_bytes = min(length or CHUNK_BYTES, CHUNK_BYTES)
            return b"".join(iter(partial(download.read, chunk_bytes), b""))

    def write(self, path: str, chunks: Iterable[bytes | memoryview]) -> None:
        target = self._resolve_path(path)
        with _make_seekable(chunks) as content:
            self._create_directory(posixpath.dirname(target))
            self._upload_file(content, target)

    def make_directory(self, path: str) -> None:
        self._create_directory(self._resolve_path(path))

    def rename(self, source: str, target: str) -> None:
        self._rename_with_options(self._resolve_path(source), self._resolve_path(target), "NONE")

    def delete(self, path: str) -> None:
        self.client.call_namenode("DELETE", "DELETE", self._resolve_path(path), recursive="true")

    def is_being_written(self, path: str) -> bool:
        """An open file reports length 0 and its creation time, so `stat` would show no change."""
        blocks = self.client.call_namenode("GET", "GET_BLOCK_LOCATIONS", self._resolve_path(path))
        return bool(blocks.json()["LocatedBlocks"]["isUnderConstruction"])

    def _resolve_path(self, path: str) -> str:
        _, _, root = self.root_url.removeprefix("hdfs://").partition("/")
        return posixpath.normpath(posixpath.join("/", root, path))

    def _get_status(self, path: str) -> Any:
        with suppress(FileNotFoundError, NotADirectoryError):
            return self.client.call_namenode("GET", "GETFILESTATUS", path).json()["FileStatus"]

    def _create_directory(self, path: str) -> None:
        if (status := self._get_status(path)) and status["type"] == "DIRECTORY":
            return
        self._create_directory(posixpath.dirname(path))
        self.client.call_namenode("PUT", "MKDIRS", path, permission=f"{DIRECTORY_MODE:o}")
        self._set_group(path)

    def _set_group(self, path: str) -> None:
        """Assign the new `path` to `group`. Files that a job writes below it inherit the group."""
        if self.group is None:
            return
        try:
            self.client.call_namenode("PUT", "SETOWNER", path, group=self.group)
        except PermissionError:
            self.client.call_namenode("DELETE", "DELETE", path)  # No later run would correct it.
            raise Refusal(f"output_group {self.group} is not a group of the HDFS user") from None

    @_retry_transfer
    def _upload_file(self, content: IO[bytes], target: str) -> None:
        """Upload to a temporary path, because an interrupted upload leaves a truncated file."""
        path, headers = make_temporary_name(target), {"content-type": "application/octet-stream"}
        content.seek(0)
        redirect = self.client.request_redirect("PUT", "CREATE", path, permission=f"{FILE_MODE:o}")
        try:
            chunks = iter(partial(content.read, CHUNK_BYTES), b"")
            self.client.follow_redirect("PUT", redirect, target, data=chunks, headers=headers)
            self._set_group(path)
            self._rename_with_options(path, target, "OVERWRITE")
        except BaseException:
            with suppress(IncommonError, OSError):
                self.client.call_namenode("DELETE", "DELETE", path)
            raise

    def _rename_with_options(self, source: str, target: str, options: str) -> None:
        """Without `renameoptions`, HDFS would move `source` into a `target` that is a directory."""
        call = self.client.call_namenode
        file_id = call("GET", "GETFILESTATUS", source).json()["FileStatus"]["fileId"]
        try:
            response = call("PUT", "RENAME", source, destination=target, renameoptions=options)
        except FileNotFoundError, FileExistsError:
            # If a response was lost, this may be the retry of a rename that succeeded.
            if (status := self._get_status(target)) and status["fileId"] == file_id:
                return
            raise
        if response.content:  # Only a rename without options returns a boolean.
            raise Refusal(
                f"{get_server_address(response.url)} ignores renameoptions, as HttpFS does, so "
                "publishing through it is not atomic. Connect to the NameNodes' own WebHDFS"
            )


class _Download(io.RawIOBase):
    """A stream of a file's bytes from `offset`, which resumes after a broken connection."""

    _response: requests.Response | None = None

    def __init__(
        self, client: WebHdfsClient, path: str, offset: int = 0, length: int | None = None
    ) -> None:
        self._client, self._path, self._offset = client, path, offset
        self._end = None if length is None else offset + length
        self._response = client.open_download(path, offset, length)

    def readable(self) -> bool:
        return True

    @_retry_transfer
    def readinto(self, buffer: Any) -> int:
        if self._response is None:
            length = None if self._end is None else self._end - self._offset
            self._response = self._client.open_download(self._path, self._offset, length)
        try:
            byte_count: int = self._response.raw.readinto(buffer)
        except urllib3.exceptions.HTTPError as error:
            server = get_server_address(self._response.url)
            self._client.exclude_datanode(server)
            self._response.close()
            self._response = None
            raise DataNodeError(f"reading {self._path} from {server} failed: {error}") from None
        self._offset += byte_count
        return byte_count

    def close(self) -> None:
        if self._response is not None:
            self._response.close()
        super().close()


@contextmanager
def _make_seekable(chunks: Iterable[bytes | memoryview]) -> Iterator[IO[bytes]]:
    """A failed upload restarts at offset 0, so spool `chunks` unless they are a seekable file."""
    if isinstance(chunks, io.BufferedReader) and chunks.seekable():
        yield chunks
        return
    with tempfile.SpooledTemporaryFile(MAX_MEMORY_SPOOL_BYTES) as spool:
        for chunk in chunks:
            spool.write(chunk)
        yield spool


def _make_file_info(path: str, status: dict[str, Any]) -> FileInfo:
    is_directory = status["type"] == "DIRECTORY"
    return FileInfo(path, is_directory, status["length"], status["modificationTime"] / 1000)
