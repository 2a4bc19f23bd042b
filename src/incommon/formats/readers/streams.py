"""Byte streams: checksums, and decompression of gzip, Zstandard, bzip2 and xz."""

import bz2
import gzip
import hashlib
import io
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from functools import partial
from typing import Any, BinaryIO

from incommon.formats.parsers.chunks import CorruptDataError

COMPRESSED_READ_BYTES = 1 << 16  # small, because the unused part is copied at each member's end
DECOMPRESSION_ERRORS = (EOFError, zlib.error, gzip.BadGzipFile, lzma.LZMAError, zstd.ZstdError)

Decompressor = Callable[[BinaryIO, int], Iterator[bytes]]


class ChecksumStream(io.RawIOBase):
    """Reads up to `max_bytes` from `stream`, and keeps their SHA-256 `digest` and `byte_count`."""

    def __init__(self, stream: BinaryIO, max_bytes: int = 2**62) -> None:
        self.stream, self.max_bytes = stream, max_bytes
        self.digest, self.byte_count = hashlib.sha256(), 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer)[: self.max_bytes - self.byte_count]
        count: int = self.stream.readinto(view)  # type: ignore[attr-defined]
        self.update(view[:count])
        return count

    def update(self, data: memoryview) -> None:
        self.digest.update(data)
        self.byte_count += len(data)

    def drain(self) -> None:
        while self.read(1 << 20):
            pass


class _PrefixedStream(io.RawIOBase):
    """Reads `prefix` and then `stream`, because pipes and HDFS streams cannot seek back."""

    def __init__(self, prefix: bytes, stream: BinaryIO) -> None:
        self.prefix, self.stream = io.BytesIO(prefix), stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self.prefix.read(len(buffer)) or self.stream.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def read_blocks(stream: BinaryIO, block_bytes: int) -> Iterator[bytes]:
    """Yield the content in blocks of about `block_bytes`, decompressed if it is compressed.

    Everything that precedes corrupt data is yielded before CorruptDataError is raised.
    """
    prefix = stream.read(max(block_bytes, 16))
    if (decompress := find_decompressor(prefix)) is None:
        yield prefix
        yield from iter(partial(stream.read, block_bytes), b"")
        return
    block = bytearray()
    compressed = io.BufferedReader(_PrefixedStream(prefix, stream), COMPRESSED_READ_BYTES)
    try:
        for data in decompress(compressed, block_bytes):
            block += data
            if len(block) >= block_bytes:
                yield bytes(block)
                block.clear()
    except DECOMPRESSION_ERRORS as error:
        yield bytes(block)
        raise CorruptDataError(f"the compressed data is truncated or corrupt ({error})") from None
    yield bytes(block)


def find_decompressor(prefix: bytes) -> Decompressor | None:
    return next((d for magic, d in DECOMPRESSORS.items() if re.match(magic, prefix)), None)


def _decompress_file(open_file: Callable[..., Any], stream: BinaryIO, size: int) -> Iterator[bytes]:
    return iter(partial(open_file(stream).read1, size), b"")


def _decompress_members(create: Callable[[], Any], stream: BinaryIO, size: int) -> Iterator[bytes]:
    """`bz2.open` and `lzma.open` would treat a corrupt later member as the end of the file."""
    member = create()
    for data in iter(partial(stream.read, COMPRESSED_READ_BYTES), b""):
        while data or not (member.eof or member.needs_input):
            if member.eof:
                if not (data := data.lstrip(b"\0")):  # padding may follow a member
                    break
                member = create()
            try:
                yield member.decompress(data, size)
            except OSError as error:  # this is how bz2 reports corrupt data
                raise EOFError(error) from None
            data = member.unused_data
    if not member.eof:
        raise EOFError("it ends inside a member")


DECOMPRESSORS: dict[bytes, Decompressor] = {
    rb"\x1f\x8b": partial(_decompress_file, gzip.open),
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": partial(_decompress_file, zstd.open),
    rb"BZh[1-9](1AY&SY|\x17rE8P\x90)": partial(_decompress_members, bz2.BZ2Decompressor),
    rb"\xfd7zXZ\x00": partial(_decompress_members, partial(lzma.LZMADecompressor, lzma.FORMAT_XZ)),
}
