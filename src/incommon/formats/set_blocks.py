"""Format 2 of a `_sets` file: a header line, blocks of items, then blocks of owners.

Ids are in byte order, and an item's code is its index among the file's items. A block is

    BLOCK_HEADER and the ids' lengths as uint16; the ids' bytes
    for owners: the set sizes as uint32; the lowest byte of every code; the next byte; and so on

with one zstd frame for each section, because each compresses best alone. Line breaks in the frames
are escaped, so a block is a line: the only record type that every mrjob runner gives a mapper.
This module does not import numpy, so that lookups start quickly.
"""

import re
import struct
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from compression import zstd
from functools import cached_property
from itertools import accumulate
from typing import Any

FILE_HEADER = b"incommon sets 2: %d items, %d owners\n"
BLOCK_HEADER = struct.Struct("<III")  # the numbers of ids, of their bytes, and of links
ITEMS_PER_BLOCK = 1024
ESCAPES = ((b"\xf5", b"\xf5e"), (b"\n", b"\xf5n"), (b"\r", b"\xf5r"))
ZSTD_OPTIONS: dict[int, int] = {
    zstd.CompressionParameter.compression_level: 1,
    zstd.CompressionParameter.checksum_flag: 1,
}


def parse_file_header(line: bytes) -> tuple[int, int]:
    """Return the item count and the owner count."""
    if not (match := re.fullmatch(FILE_HEADER.replace(b"%d", rb"(\d+)"), line)):
        raise ValueError("its first line is not the header of a sets file")
    return int(match[1]), int(match[2])


def encode_block(id_lengths: Any, id_bytes: Any, link_count: int = 0, *set_sections: Any) -> bytes:
    """Return the line of a block. The sections are buffers of the types listed above."""
    header = BLOCK_HEADER.pack(len(id_lengths), len(id_bytes), link_count) + bytes(id_lengths)
    sections = (header, id_bytes, *set_sections)
    line = b"".join(zstd.compress(section, options=ZSTD_OPTIONS) for section in sections)
    for raw, escaped in ESCAPES:
        line = line.replace(raw, escaped)
    return line + b"\n"


class SetBlock:
    """A decoded block, which is a sequence of ids. A corrupt `line` raises ValueError."""

    def __init__(self, line: bytes) -> None:
        line = line.removesuffix(b"\n")
        for raw, escaped in reversed(ESCAPES):
            line = raw.join(re.split(escaped, line))  # over twice as fast as `replace`
        try:
            data = memoryview(zstd.decompress(line))
            id_count, byte_count, self.link_count = BLOCK_HEADER.unpack_from(data)
        except (zstd.ZstdError, struct.error) as error:
            raise ValueError(f"a block of the sets cannot be decoded: {error}") from None
        ends = list(accumulate((BLOCK_HEADER.size, 2 * id_count, byte_count, 4 * id_count)))
        self.id_lengths, self.id_bytes = data[ends[0] : ends[1]].cast("H"), data[ends[1] : ends[2]]
        self.set_sizes, self.byte_planes = data[ends[2] : ends[3]].cast("I"), data[ends[3] :]

    def __len__(self) -> int:
        return len(self.id_lengths)

    def __getitem__(self, index: int) -> str:
        return str(self.id_bytes[self._id_offsets[index] : self._id_offsets[index + 1]], "utf-8")

    def find_id(self, id: str) -> int | None:
        index = bisect_left(self, id)
        return index if index < len(self) and self[index] == id else None

    def scan_ids(self, min_id: str) -> Iterator[str]:
        return map(self.__getitem__, range(bisect_left(self, min_id), len(self)))

    def get_item_codes(self, owner_index: int) -> memoryview:
        first, end = self._link_offsets[owner_index : owner_index + 2]
        return memoryview(self._interleave_planes(first, end)).cast("I")

    def find_owner_indices(self, item_code: int) -> Iterator[int]:
        pattern, offset = item_code.to_bytes(4, "little"), -1
        codes = self._interleave_planes(0, self.link_count)
        while (offset := codes.find(pattern, offset + 1)) >= 0:
            if offset % 4 == 0:
                yield bisect_right(self._link_offsets, offset // 4) - 1

    def _interleave_planes(self, first: int, end: int) -> bytearray:
        """Return the item codes of the links from `first` to `end`, as uint32."""
        codes = bytearray(4 * (end - first))
        for byte, start in enumerate(range(0, len(self.byte_planes), self.link_count or 1)):
            codes[byte::4] = bytearray(self.byte_planes[start + first : start + end])
        return codes

    @cached_property
    def _id_offsets(self) -> list[int]:
        return list(accumulate(self.id_lengths, initial=0))

    @cached_property
    def _link_offsets(self) -> list[int]:
        return list(accumulate(self.set_sizes, initial=0))
