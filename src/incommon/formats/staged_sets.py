"""`_sets/`, the merged input of an output, and lookups in it that do not import numpy.

The sets are hash-partitioned by owner into files. `_index.json` has the first id and the offset of
each block of each file, so that one range read finds any owner.
"""

import heapq
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, groupby, islice, takewhile

import mmh3

from incommon.formats.results import format_part_name
from incommon.formats.set_files import BlockSetFile, FileIndex, OwnerItems, TextSetFile
from incommon.records import decode_record, encode_record
from incommon.storage.contract import Storage

SETS_DIRECTORY = "_sets"
INDEX_FILE = "_index.json"
COMPRESSION_RATIO = 3  # the typical size of a text input, relative to its `_sets`


def get_partition_id(owner: str, partition_count: int) -> int:
    """The scalar counterpart of `SetCollection.get_partition_ids`."""
    return mmh3.hash(owner.encode(), signed=False) % partition_count


@dataclass(frozen=True)
class StagedSets:
    """The `_sets` of the output in `directory`, published or not. Corruption raises ValueError."""

    storage: Storage
    directory: str

    def get_path(self, name: str = "") -> str:
        return f"{self.directory}/{SETS_DIRECTORY}/{name}".rstrip("/")

    @cached_property
    def files(self) -> list[FileIndex]:
        path = self.get_path(INDEX_FILE)
        return decode_record(list[FileIndex], self.storage.read(path), self.storage.get_url(path))

    @property
    def paths(self) -> list[str]:
        return [self.get_path(format_part_name(index)) for index in range(len(self.files))]

    @property
    def sizes(self) -> dict[str, int]:
        """The size that the index records for each path."""
        return {path: file.size for path, file in zip(self.paths, self.files, strict=True)}

    def write_index(self, files: list[FileIndex]) -> None:
        self.storage.write(self.get_path(INDEX_FILE), [encode_record(files, ensure_ascii=False)])

    def __iter__(self) -> Iterator[OwnerItems]:
        """Yield each owner with its items."""
        return chain.from_iterable(self._readers)

    def get_items(self, owner: str) -> list[str] | None:
        """Return None if the input had no such owner."""
        return self._readers[get_partition_id(owner, len(self.files))].get_items(owner)

    def find_owners(self, item: str) -> Iterator[OwnerItems]:
        """Yield each owner of `item` with all its items, in at most one pass over the files."""
        for reader in self._readers:
            yield from reader.find_owners(item)

    def find_ids(self, ids: Collection[str], include_items: bool) -> set[str]:
        """Return the `ids` that are owners or, with `include_items`, items."""
        ids_by_file: list[list[str]] = [[] for _ in self.files]
        for id in ids:
            ids_by_file[get_partition_id(id, len(self.files))].append(id)
        found = set[str]()
        for reader, owners in zip(self._readers, ids_by_file, strict=True):
            found |= reader.find_ids(owners, ids if include_items else ())
        return found

    def complete_owner(self, prefix: str, limit: int) -> list[str]:
        """Return the first `limit` owners, in byte order, that start with `prefix`."""
        return _merge_scans(prefix, limit, [reader.scan_owners(prefix) for reader in self._readers])

    def complete_item(self, prefix: str, limit: int) -> list[str]:
        return _merge_scans(prefix, limit, [reader.scan_items(prefix) for reader in self._readers])

    @cached_property
    def _readers(self) -> list[BlockSetFile | TextSetFile]:
        return [
            (TextSetFile if index.items is None else BlockSetFile)(self.storage, path, index)
            for path, index in zip(self.paths, self.files, strict=True)
        ]


def _merge_scans(prefix: str, limit: int, scans: list[Iterator[str]]) -> list[str]:
    distinct_ids = (id for id, _ in groupby(heapq.merge(*scans)))
    return list(islice(takewhile(lambda id: id.startswith(prefix), distinct_ids), limit))
