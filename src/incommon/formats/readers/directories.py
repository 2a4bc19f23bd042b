"""Listing data files in a local directory, on S3 or in an inbox, and refusing lakehouse tables."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO, Protocol

from incommon.config.reading import ReadOptions
from incommon.errors import Refusal
from incommon.formats.parsers.column_selection import PARTITION_DIRECTORY, get_partition_conditions
from incommon.storage.contract import FileInfo

# By a path below the table's directory. Only their metadata says which files and rows are current.
LAKEHOUSE_FORMATS = {
    "a Delta Lake table": re.compile(r"_delta_log"),
    "an Apache Hudi table": re.compile(r"\.hoodie(_partition_metadata.*)?"),
    "an Apache Iceberg table": re.compile(r"metadata/.*\.metadata\.json(\.gz)?"),
    "a transactional Hive table": re.compile(r"(delete_)?delta_\d{7,}_\d{7,}\w*"),
}
# An enclosing directory may have any number of entries, so it is probed for these, not listed.
LAKEHOUSE_MARKERS = ("_delta_log", ".hoodie", ".hoodie_partition_metadata", "metadata")

Opener = Callable[[], AbstractContextManager[BinaryIO]]


class FileTree(Protocol):
    """The part of `ReadOnlyStorage` that a listing needs."""

    def get_url(self, path: str) -> str: ...
    def stat(self, path: str) -> FileInfo | None: ...
    def list(self, path: str) -> Sequence[FileInfo]: ...


class LocalTree:
    """Local paths as the user gave them, including pipes and symbolic links, without sizes."""

    def get_url(self, path: str) -> str:
        return path

    def stat(self, path: str) -> FileInfo | None:
        return FileInfo(path, Path(path).is_dir(), 0, 0) if Path(path).exists() else None

    def list(self, path: str) -> Sequence[FileInfo]:
        children = sorted(Path(path).iterdir()) if Path(path).is_dir() else []
        return [FileInfo(str(child), child.is_dir(), 0, 0) for child in children]


def list_local_files(path: Path) -> list[str]:
    """Return `path`, or the visible files below it in order."""
    tree = LocalTree()
    _validate_enclosing_directories(tree, str(path.absolute()))
    return _list_visible_files(tree, str(path), tree.list) if path.is_dir() else [str(path)]


def list_s3_files(url: str) -> list[tuple[str, Opener]]:
    """Return the URL and an opener of the object `url`, or of each visible object below it."""
    from incommon.storage.s3 import S3Prefix  # A plain log must not import pyarrow.

    prefix = S3Prefix.connect(url)
    bucket_name, _, key = prefix.prefix.partition("/")
    bucket, paths = S3Prefix(prefix.file_system, bucket_name), [key]
    if not (info := bucket.stat(key)):
        raise Refusal(f"{url}: no such object or prefix")
    _validate_enclosing_directories(bucket, key)
    if info.is_directory:
        children = defaultdict(list)
        for entry in bucket.list(key, recursive=True):  # far fewer requests than one per directory
            children[posixpath.dirname(entry.path)].append(entry)
        paths = _list_visible_files(bucket, key, children.__getitem__)
    return [(bucket.get_url(path), partial(bucket.open, path)) for path in paths]


def validate_not_lakehouse(tree: FileTree, directory: str, entries: Sequence[FileInfo]) -> None:
    """Refuse `directory` if its `entries` show that it is the root of a lakehouse table."""
    names = [entry.name for entry in entries]
    for entry in entries:
        if entry.is_directory and entry.name == "metadata":
            names += [f"metadata/{file.name}" for file in tree.list(entry.path)]
    for description, pattern in LAKEHOUSE_FORMATS.items():
        if any(map(pattern.fullmatch, names)):
            raise Refusal(
                f"{tree.get_url(directory)}: this is {description}, which is not supported: its "
                "files also contain deleted and replaced rows. Export the current rows as Parquet"
            )


def matches_partition(path: str, read_options: ReadOptions) -> bool:
    """Return whether the partition keys in `path` allow the file to contain selected rows."""
    if not (conditions := get_partition_conditions(path, read_options)):
        return True
    # A plain log must not import pyarrow.
    from incommon.formats.parsers.conditions import matches_partition_value

    return all(matches_partition_value(path, *pair, read_options.null) for pair in conditions)


def _list_visible_files(
    tree: FileTree, root: str, list_entries: Callable[[str], Sequence[FileInfo]]
) -> list[str]:
    """Like Spark, skip names that start with `.` or `_`, except partitions such as `_day=1`."""

    def walk_directory(directory: str) -> Iterator[str]:
        entries = list_entries(directory)
        validate_not_lakehouse(tree, directory, entries)
        for entry in entries:
            is_partition = entry.is_directory and PARTITION_DIRECTORY.fullmatch(entry.name)
            if is_partition or not entry.name.startswith((".", "_")):
                yield from walk_directory(entry.path) if entry.is_directory else [entry.path]

    if paths := list(walk_directory(root)):
        return paths
    skipped = ", ".join(entry.name for entry in list_entries(root)[:5])
    raise Refusal(
        f"{tree.get_url(root)}: the directory has no file to read. Names that start with . or _ "
        f"are skipped{skipped and '; it contains '}{skipped}"
    )


def _validate_enclosing_directories(tree: FileTree, path: str) -> None:
    """Refuse a file or partition of a lakehouse table. Permissions may end at `path`."""
    with suppress(PermissionError):
        while (parent := posixpath.dirname(path)) != path:
            markers = (tree.stat(posixpath.join(parent, name)) for name in LAKEHOUSE_MARKERS)
            validate_not_lakehouse(tree, parent, list(filter(None, markers)))
            path, name = parent, posixpath.basename(parent)
            if name != "data" and not PARTITION_DIRECTORY.fullmatch(name):
                return
