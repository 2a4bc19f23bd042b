"""Uploads the nodes' archive to HDFS, once for each content."""

import hashlib
import logging
import uuid
from collections.abc import Callable
from pathlib import Path

from incommon.config.options import is_url
from incommon.config.settings import Settings
from incommon.engines.hadoop import pack
from incommon.errors import Refusal
from incommon.local_files import get_or_create_cached
from incommon.storage.contract import Storage

log = logging.getLogger(__name__)

ARCHIVE_DIRECTORY = "_hadoop/archives"
MAX_CACHED_ARCHIVES = 3


def ensure_archive_uploaded(settings: Settings, storage: Storage) -> str:
    """Return the URL of the configured `archive`, or of one built for this machine's Python."""
    if not settings.archive:
        return _upload_once(storage, _compute_default_name(), get_default_archive)
    if is_url(settings.archive):
        return settings.archive
    file = Path(settings.archive)
    if not file.is_file():
        raise Refusal(f"archive is {file}, which is not a file. incommon pack builds one")
    with file.open("rb") as content:
        digest = hashlib.file_digest(content, "sha256").hexdigest()[:16]
    return _upload_once(storage, f"nodes-{digest}.tar.gz", lambda: file)


def get_default_archive() -> Path:
    """Return the archive in this user's cache, after building it if it is missing."""
    return get_or_create_cached(_compute_default_name(), _build_default_archive)


def _compute_default_name() -> str:
    """Return a name that changes with everything that goes into the default archive."""
    platform = pack.resolve_platform()
    key = platform.version, platform.machine, pack.get_requirements(), pack.compute_source_digest()
    return f"nodes-{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}.tar.gz"


def _build_default_archive(file: Path) -> None:
    log.info("Building the nodes' archive. Later runs reuse it")
    pack.build_archive(file, pack.resolve_platform())
    archives = sorted(file.parent.glob("nodes-*.tar.gz"), key=lambda path: path.stat().st_mtime)
    for old_archive in archives[:-MAX_CACHED_ARCHIVES]:
        old_archive.unlink()


def _upload_once(storage: Storage, name: str, get_file: Callable[[], Path]) -> str:
    """Never replace a file: YARN fails a job whose archive changes, and would extract it again."""
    path = f"{ARCHIVE_DIRECTORY}/{name}"
    if not storage.stat(path):
        temporary_path = f"{path}.{uuid.uuid4().hex}"
        with get_file().open("rb") as content:
            log.info("Uploading the nodes' archive to %s", storage.get_url(path))
            storage.write(temporary_path, content)
        try:
            storage.rename(temporary_path, path)
        except FileExistsError:
            storage.delete(temporary_path)
    return storage.get_url(path)
