"""Lookups in one file of `_sets`. The two classes have the same methods, one for each format."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import groupby, pairwise

from msgspec import field

from incommon.formats.results import find_lines, read_line_blocks
from incommon.formats.set_blocks import ITEMS_PER_BLOCK, SetBlock
from incommon.records import Record
from incommon.storage.contract import Storage

OwnerItems = tuple[str, list[str]]


class FileIndex(Record, frozen=True):
    """The first id and the offset of each block of owners, and in format 2 of items too."""

    size: int
    owners: list[str]
    offsets: list[int]
    items: list[str] | None = None
    item_offsets: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class _IndexedFile:
    storage: Storage
    path: str
    index: FileIndex

    def _read_blocks(self, min_owner: str) -> Iterator[bytes]:
        """Yield the blocks of owners, starting with the one that would contain `min_owner`."""
        first = max(bisect_right(self.index.owners, min_owner) - 1, 0)
        for start, end in pairwise([*self.index.offsets[first:], self.index.size]):
            yield self.storage.read(self.path, start, end - start)


class BlockSetFile(_IndexedFile):
    """Format 2, which `set_blocks` describes."""

    def __iter__(self) -> Iterator[OwnerItems]:
        for block in self._stream_blocks():
            for index in range(len(block)):
                yield block[index], self._decode_items(block, index)

    def get_items(self, owner: str) -> list[str] | None:
        block = next(map(SetBlock, self._read_blocks(owner)), None)
        if block is None or (index := block.find_id(owner)) is None:
            return None
        return self._decode_items(block, index)

    def find_owners(self, item: str) -> Iterator[OwnerItems]:
        if (code := self._find_item_code(item)) is not None:
            for block in self._stream_blocks():
                for index in block.find_owner_indices(code):
                    yield block[index], self._decode_items(block, index)

    def scan_owners(self, prefix: str) -> Iterator[str]:
        """Yield ids in byte order: those that start with `prefix`, and possibly later ones."""
        for block in map(SetBlock, self._read_blocks(prefix)):
            yield from block.scan_ids(prefix)

    def scan_items(self, prefix: str) -> Iterator[str]:
        first_items = self.index.items or []
        for block_index in range(max(bisect_left(first_items, prefix) - 1, 0), len(first_items)):
            yield from self._items.get_block(block_index).scan_ids(prefix)

    def find_ids(self, owners: Collection[str], items: Collection[str]) -> set[str]:
        """Return the `owners` and the `items` that the file has. No block is read twice."""
        found = {item for item in items if self._find_item_code(item) is not None}
        for next_block, ids in groupby(sorted(owners), partial(bisect_right, self.index.owners)):
            if next_block:
                block = SetBlock(next(self._read_blocks(self.index.owners[next_block - 1])))
                found.update(id for id in ids if block.find_id(id) is not None)
        return found

    def _find_item_code(self, item: str) -> int | None:
        block_index = bisect_right(self.index.items or [], item) - 1
        if block_index < 0 or (index := self._items.get_block(block_index).find_id(item)) is None:
            return None
        return block_index * ITEMS_PER_BLOCK + index

    def _stream_blocks(self) -> Iterator[SetBlock]:
        bounds = [*self.index.offsets, self.index.size]
        with self.storage.open(self.path) as stream:
            stream.read(bounds[0])
            for start, end in pairwise(bounds):
                yield SetBlock(stream.read(end - start))

    def _decode_items(self, block: SetBlock, owner_index: int) -> list[str]:
        return list(map(self._items.__getitem__, block.get_item_codes(owner_index)))

    @cached_property
    def _items(self) -> _ItemCache:
        bounds = [*self.index.item_offsets, next(iter(self.index.offsets), self.index.size)]
        data = self.storage.read(self.path, 0, bounds[-1])
        return _ItemCache([data[start:end] for start, end in pairwise(bounds)])


class _ItemCache(dict[int, str]):
    """Maps codes to items, and decodes each block on first use."""

    def __init__(self, lines: list[bytes]) -> None:
        self._lines, self._blocks = lines, dict[int, SetBlock]()

    def get_block(self, block_index: int) -> SetBlock:
        if block_index not in self._blocks:
            self._blocks[block_index] = SetBlock(self._lines[block_index])
        return self._blocks[block_index]

    def __missing__(self, code: int) -> str:
        block_index, index = divmod(code, ITEMS_PER_BLOCK)
        return self.setdefault(code, self.get_block(block_index)[index])


class TextSetFile(_IndexedFile):
    """Format 1: sorted lines of `owner<TAB>item,item,...`."""

    def __iter__(self) -> Iterator[OwnerItems]:
        for block in read_line_blocks(self.storage, self.path):
            yield from _parse_block(block)

    def get_items(self, owner: str) -> list[str] | None:
        return dict(_parse_block(next(self._read_blocks(owner), b""))).get(owner)

    def find_owners(self, item: str) -> Iterator[OwnerItems]:
        matches = map(_parse_line, find_lines(self.storage, self.path, item, b"\t\n,"))
        return ((owner, items) for owner, items in matches if item in items)

    def scan_owners(self, prefix: str) -> Iterator[str]:
        for block in self._read_blocks(prefix):
            yield from (owner for owner, _ in _parse_block(block) if owner >= prefix)

    def scan_items(self, prefix: str) -> Iterator[str]:
        pattern = re.compile(rb"[\t,](%b[^,\n]*)" % re.escape(prefix.encode()))
        blocks = read_line_blocks(self.storage, self.path)
        found = {id for block in blocks for id in pattern.findall(block)}
        return (id.decode() for id in sorted(found) if id)

    def find_ids(self, owners: Collection[str], items: Collection[str]) -> set[str]:
        owner_set, item_set, found = set(owners), set(items), set[str]()
        for owner, owner_items in self:
            found |= owner_set.intersection([owner]) | item_set.intersection(owner_items)
        return found


def _parse_block(block: bytes) -> Iterator[OwnerItems]:
    return map(_parse_line, block.split(b"\n")[:-1])


def _parse_line(line: bytes) -> OwnerItems:
    owner, _, items = line.decode().partition("\t")
    return owner, items.split(",") if items else []
