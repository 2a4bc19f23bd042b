"""Amazon S3 and compatible stores, through pyarrow: inputs are read, and a result is uploaded."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, BinaryIO, Self

from pyarrow import fs

from incommon.errors import Refusal, RetryableError
from incommon.storage.contract import FileInfo
from incommon.storage.ranges import open_by_ranges

SCHEME = "s3://"
# The SDK's defaults, 1 s and 3 s, fail on a busy or distant link.
TIMEOUTS = {"connect_timeout": 10, "request_timeout": 60}
DENIED_CODES = (
    "ACCESS_DENIED",
    "INVALID_ACCESS_KEY_ID",
    "SIGNATURE_DOES_NOT_MATCH",
    "ExpiredToken",
)
MISSING_CODES = ("NO_SUCH_BUCKET", "NO_SUCH_KEY", "RESOURCE_NOT_FOUND")


@dataclass(frozen=True)
class S3Prefix:
    """The objects below `prefix`, which is `BUCKET/KEY`, as a tree of files."""

    file_system: Any
    prefix: str

    @classmethod
    def connect(cls, url: str, options: Mapping[str, Any] | None = None) -> Self:
        """`options` are those of `S3FileSystem`. The usual AWS settings supply the rest."""
        prefix = url.removeprefix(SCHEME).rstrip("/")
        if not (bucket := prefix.partition("/")[0]):
            raise Refusal(f"{url}: expected s3://BUCKET/KEY")
        environment = {
            "endpoint_override": os.getenv("AWS_ENDPOINT_URL_S3") or os.getenv("AWS_ENDPOINT_URL"),
            "region": os.getenv("AWS_REGION") or os.getenv("AWS_DEFAULT_REGION"),
            "tls_ca_file_path": os.getenv("AWS_CA_BUNDLE"),
        }
        settings = {name: v for name, v in [*environment.items(), *(options or {}).items()] if v}
        with _translate_errors(url):
            if "endpoint_override" not in settings:  # The SDK does not follow a region's redirect.
                settings["region"] = fs.resolve_s3_region(bucket)
            return cls(fs.S3FileSystem(**TIMEOUTS, **settings), prefix)

    def get_url(self, path: str) -> str:
        return SCHEME + self._get_key(path)

    def stat(self, path: str) -> FileInfo | None:
        with _translate_errors(self.get_url(path)):
            info = self.file_system.get_file_info(self._get_key(path))
        return None if info.type == fs.FileType.NotFound else self._make_file_info(info)

    def list(self, path: str, recursive: bool = False) -> list[FileInfo]:
        selector = fs.FileSelector(self._get_key(path), allow_not_found=True, recursive=recursive)
        with _translate_errors(self.get_url(path)):
            files = map(self._make_file_info, self.file_system.get_file_info(selector))
        return sorted(files, key=lambda info: info.path.split("/"))

    @contextmanager
    def open(self, path: str) -> Iterator[BinaryIO]:
        """Each range is a separate request, so raise if the object was replaced meanwhile."""
        with self._open_object(path) as file:

            def read_range(offset: int, length: int) -> bytes:
                with _translate_errors(self.get_url(path)):
                    return bytes(file.read_at(length, offset))

            yield open_by_ranges(read_range, file.size())
            with self._open_object(path) as current:
                if current.metadata() != file.metadata():  # It has the ETag.
                    raise RetryableError(f"{self.get_url(path)} changed while it was read")

    def read(self, path: str, offset: int = 0, length: int | None = None) -> bytes:
        with self.open(path) as stream:
            stream.seek(offset)
            return stream.read(-1 if length is None else length)

    def is_being_written(self, path: str) -> bool:
        """An object appears only once its upload is complete."""
        return False

    @contextmanager
    def open_upload(self, path: str) -> Iterator[BinaryIO]:
        """Spool to a local file, since pyarrow completes an upload even when the writer fails."""
        with tempfile.NamedTemporaryFile(prefix="incommon-") as spool:
            yield spool  # type: ignore[misc]
            spool.flush()
            with _translate_errors(self.get_url(path)):
                fs.copy_files(
                    spool.name, self._get_key(path), destination_filesystem=self.file_system
                )

    def delete_file(self, path: str) -> None:
        with _translate_errors(self.get_url(path)):
            self.file_system.delete_file(self._get_key(path))

    def _open_object(self, path: str) -> Any:
        with _translate_errors(self.get_url(path)):
            return self.file_system.open_input_file(self._get_key(path))

    def _get_key(self, path: str) -> str:
        return f"{self.prefix}/{path}".rstrip("/")

    def _make_file_info(self, info: Any) -> FileInfo:
        """A listing has milliseconds and a HEAD request does not, so times are whole seconds."""
        path = info.path.removeprefix(self.prefix).lstrip("/")
        if not info.is_file:
            return FileInfo(path, True, 0, 0)
        return FileInfo(path, False, info.size, info.mtime_ns // 10**9)


@contextmanager
def _translate_errors(url: str) -> Iterator[None]:
    """pyarrow raises a plain OSError for every AWS error, with its code in the message."""
    try:
        yield
    except FileNotFoundError:
        raise FileNotFoundError(f"{url}: no such object") from None
    except OSError as error:
        cause = str(error).rpartition("AWS Error ")[2]
        if any(code in cause for code in DENIED_CODES):
            raise PermissionError(f"{url}: permission denied ({cause})") from None
        if any(code in cause for code in MISSING_CODES):
            raise FileNotFoundError(f"{url}: not found ({cause})") from None
        raise ConnectionError(f"{url}: the request to S3 failed ({cause})") from None
    except ValueError as error:
        raise Refusal(f"{url}: {error}") from None
