"""Converting between a `SetCollection` and a whole file of the blocks that `set_blocks` encodes."""

from collections.abc import Iterator
from itertools import accumulate
from typing import Any, BinaryIO

import numpy as np

from incommon.errors import Refusal
from incommon.formats.set_blocks import (
    FILE_HEADER,
    ITEMS_PER_BLOCK,
    SetBlock,
    encode_block,
    parse_file_header,
)
from incommon.formats.set_files import FileIndex
from incommon.formats.staged_sets import StagedSets
from incommon.jit.arrays import (
    Int32Array,
    ListArray,
    StringArray,
    compute_offsets,
    copy_with_padding,
    split_ranges,
)
from incommon.jit.parallel import parallel_map
from incommon.sets import ids
from incommon.sets.collection import SetCollection, merge_sets

# Counts owners and links. Larger blocks compress better, and smaller ones make lookups faster.
IDS_PER_BLOCK = 1 << 16


def serialize_sets(sets: SetCollection) -> tuple[list[bytes], FileIndex]:
    """Return the lines of a file, and its entry in the index."""
    items, offsets = sets.items, sets.item_codes.offsets
    code_bytes = -(-max(items.size - 1, 1).bit_length() // 8)

    def encode_items(first: int) -> bytes:
        return encode_block(*_slice_ids(items, first, min(first + ITEMS_PER_BLOCK, items.size)))

    def encode_owners(owner_range: tuple[int, int]) -> bytes:
        first, end = owner_range
        codes = sets.item_codes.values[offsets[first] : offsets[end]]
        planes = [(codes >> 8 * byte).astype(np.uint8) for byte in range(code_bytes)]
        sizes = sets.sizes[first:end].astype(np.uint32)
        return encode_block(*_slice_ids(sets.owners, first, end), len(codes), sizes, *planes)

    first_items = range(0, items.size, ITEMS_PER_BLOCK)
    owner_ranges = split_ranges(offsets + np.arange(len(offsets)), IDS_PER_BLOCK)
    lines = [FILE_HEADER % (items.size, len(sets)), *map(encode_items, first_items)]
    lines += parallel_map(encode_owners, owner_ranges)
    *block_offsets, size = accumulate(map(len, lines))
    return lines, FileIndex(
        size,
        owners=[sets.owners.get_string(first) for first, _ in owner_ranges],
        offsets=block_offsets[len(first_items) :],
        items=list(map(items.get_string, first_items)),
        item_offsets=block_offsets[: len(first_items)],
    )


def deserialize_sets(name: str, stream: BinaryIO) -> SetCollection:
    """Read one file, whose sets are already merged. An error calls it `name`."""
    try:
        item_count, owner_count = parse_file_header(stream.readline())
        blocks = list(parallel_map(SetBlock, iter(stream.readline, b"")))
        item_block_count = -(-item_count // ITEMS_PER_BLOCK)
        items, owners = _join_ids(blocks[:item_block_count]), _join_ids(blocks[item_block_count:])
        if (items.size, owners.size) != (item_count, owner_count):
            raise ValueError("it is truncated")
    except ValueError as error:
        raise Refusal(f"{name} is damaged: {error}") from None
    offsets = compute_offsets(np.frombuffer(b"".join(b.set_sizes for b in blocks), np.uint32))
    values = np.empty(offsets[-1], np.int32)
    slices = np.split(values, np.cumsum([block.link_count for block in blocks])[:-1])
    list(parallel_map(lambda pair: _decode_codes(*pair), zip(blocks, slices, strict=False)))
    return SetCollection(owners, items, ListArray(offsets, values))


def read_staged_partitions(staged: StagedSets) -> Iterator[SetCollection]:
    for path in staged.paths:
        with staged.storage.open(path) as stream:
            yield deserialize_sets(staged.storage.get_url(path), stream)


def read_staged_sets(staged: StagedSets) -> SetCollection:
    partitions = read_staged_partitions(staged)
    return next(partitions) if len(staged.files) == 1 else merge_sets(partitions)


def _slice_ids(strings: StringArray, first: int, end: int) -> tuple[Any, Any]:
    data, starts, ends = strings
    lengths = (ends[first:end] - starts[first:end]).astype(np.uint16)
    return lengths, data[starts[first] : ends[end - 1]]


def _join_ids(blocks: list[SetBlock]) -> StringArray:
    lengths = np.frombuffer(b"".join(block.id_lengths for block in blocks), np.uint16)
    return ids.from_lengths(copy_with_padding(*(block.id_bytes for block in blocks)), lengths)


def _decode_codes(block: SetBlock, out: Int32Array) -> None:
    if block.link_count:
        planes = np.frombuffer(block.byte_planes, np.uint8).reshape(-1, block.link_count)
        out[:] = planes[-1]
        for plane in planes[-2::-1]:
            out <<= 8
            out |= plane
