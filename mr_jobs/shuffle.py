"""The encodings of blocks and rows between a task and its runner, and between two steps."""

import base64
import os
import re
import struct
from collections.abc import Collection, Iterable, Iterator
from itertools import groupby
from operator import attrgetter
from typing import BinaryIO, NamedTuple

from incommon.algorithms.shard_blocks import RECORD_BYTES
from incommon.formats.blocks import compress_block, decompress_block
from incommon.jit.arrays import ArrayBlock, ShuffleKey, SortedGroups

HASH_MASK = 2**31 - 1
KEY_FORMAT = struct.Struct(">IIQI")


class RecordKey(NamedTuple):
    """Records arrive sorted by this key. `block_id` is random."""

    partition: int
    group: int
    block_id: int
    fragment: int


class Record(NamedTuple):
    key: RecordKey
    data: bytes


class TypedBytesProtocol:
    """Hadoop's binary protocol. A value is a type code, a length, and that many bytes."""

    BYTES, STRING = 0, 7
    HEADER = struct.Struct(">Bi")
    PADDING_BYTES = 4  # at the end of a key, to select the reducer

    def __init__(self, stdin: BinaryIO, stdout: BinaryIO, reducer_count: int) -> None:
        self.stdin, self.stdout, self.reducer_count = stdin, stdout, reducer_count

    def send_record(self, record: Record) -> None:
        self.stdout.write(
            self.encode_key(record.key) + self.HEADER.pack(self.BYTES, len(record.data))
        )
        self.stdout.write(record.data)

    def receive_records(self) -> Iterator[Record]:
        while encoded := self.stdin.read(self.HEADER.size + KEY_FORMAT.size + self.PADDING_BYTES):
            key = RecordKey(*KEY_FORMAT.unpack_from(encoded, self.HEADER.size))
            _, length = self.HEADER.unpack(self.stdin.read(self.HEADER.size))
            yield Record(key, self.stdin.read(length))

    def write_lines(self, chunks: Iterable[bytes | memoryview]) -> None:
        """Hadoop writes `key<TAB>value` and a newline, so one record can carry many lines."""
        for chunk in chunks:
            text, start = memoryview(chunk), 0
            while start < len(text):
                tab = _find_index(rb"\t", text, start)
                end = _find_index(rb"\n", text, min(tab + RECORD_BYTES, len(text) - 1))
                for value in (text[start:tab], text[tab + 1 : end]):
                    self.stdout.write(self.HEADER.pack(self.STRING, len(value)))
                    self.stdout.write(value)
                start = end + 1

    def encode_key(self, key: RecordKey) -> bytes:
        """Pad `key` so that Hadoop's hash sends it to reducer `partition % reducer_count`.

        That hash is a number in base 31, so the padding's digits are added to it unchanged.
        """
        length = KEY_FORMAT.size + self.PADDING_BYTES
        encoded, hash_code = self.HEADER.pack(self.BYTES, length) + KEY_FORMAT.pack(*key), 1
        for byte in memoryview(encoded + bytes(self.PADDING_BYTES)).cast("b"):
            hash_code = (31 * hash_code + byte) & HASH_MASK
        offset = (key.partition - hash_code) % self.reducer_count
        if hash_code + offset > HASH_MASK:
            offset = HASH_MASK + 1 - hash_code + key.partition % self.reducer_count
        return encoded + bytes(offset // 31**n % 31 for n in reversed(range(self.PADDING_BYTES)))


class LineProtocol:
    """For mrjob's inline and local runners, which support only lines of text."""

    def __init__(self, stdin: BinaryIO, stdout: BinaryIO) -> None:
        self.stdin, self.stdout = stdin, stdout

    def send_record(self, record: Record) -> None:
        text = base64.b64encode(KEY_FORMAT.pack(*record.key) + record.data)
        self.stdout.write(b"%d\t%s\n" % (record.key.partition, text))

    def receive_records(self) -> Iterator[Record]:
        for _, lines in groupby(self.stdin, lambda line: line.partition(b"\t")[0]):
            for data in sorted(base64.b64decode(line.partition(b"\t")[2]) for line in lines):
                yield Record(RecordKey(*KEY_FORMAT.unpack_from(data)), data[KEY_FORMAT.size :])

    def write_lines(self, chunks: Iterable[bytes | memoryview]) -> None:
        self.stdout.writelines(chunks)


type StreamingProtocol = TypedBytesProtocol | LineProtocol


def _find_index(pattern: bytes, text: memoryview, start: int) -> int:
    """Like `bytes.index`, which would need a copy of `text`."""
    return next(re.compile(pattern).finditer(text, start)).start()


def send_blocks(
    protocol: StreamingProtocol, blocks: Iterable[tuple[ShuffleKey, ArrayBlock]]
) -> None:
    for shuffle_key, block in blocks:
        partition, group = (shuffle_key, 0) if isinstance(shuffle_key, int) else shuffle_key
        data, block_id = compress_block(block), int.from_bytes(os.urandom(8))
        for fragment, start in enumerate(range(0, len(data), RECORD_BYTES)):
            key = RecordKey(partition, group, block_id, fragment)
            protocol.send_record(Record(key, data[start : start + RECORD_BYTES]))


def receive_blocks(protocol: StreamingProtocol) -> Iterator[tuple[int, SortedGroups]]:
    """Yield each partition with its groups. A block is decompressed only when it is consumed."""

    def join_fragments(records: Iterator[Record]) -> Iterator[ArrayBlock]:
        for _, fragments in groupby(records, attrgetter("key.block_id")):
            yield decompress_block(b"".join(record.data for record in fragments))

    partitions = groupby(protocol.receive_records(), attrgetter("key.partition"))
    for partition, partition_records in partitions:
        groups = groupby(partition_records, attrgetter("key.group"))
        yield partition, ((group, join_fragments(records)) for group, records in groups)


def encode_block_line(key: int, block: ArrayBlock) -> bytes:
    """Encode a block for the next step as `key<TAB>length<TAB>block`."""
    data = base64.b64encode(compress_block(block))
    return b"%d\t%d\t%s\n" % (key, len(data), data)


def read_block_lines(stream: BinaryIO, keys: Collection[int]) -> Iterator[ArrayBlock]:
    """Yield the blocks that have one of `keys`, and seek past the others."""
    while header := stream.read(32):
        key, length, excess = header.split(b"\t", 2)
        stream.seek(-len(excess), os.SEEK_CUR)
        if int(key) in keys:
            yield decompress_block(base64.b64decode(stream.read(int(length) + 1)))
        else:
            stream.seek(int(length) + 1, os.SEEK_CUR)
