"""The binary encoding of an `ArrayBlock`, for shuffle records and temporary files.

A block is its array count, then a HEADER and the data of each array. Compressed data is one zstd
frame for each FRAME_ROWS rows, with the bytes transposed so that similar ones are adjacent.
"""

import io
import struct
from collections.abc import Iterator
from compression import zstd
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from incommon.jit.arrays import ArrayBlock, UInt8Array

HEADER = struct.Struct("<3sQB?")  # dtype, rows, columns (0 for one dimension), is compressed
FRAME_SIZE = struct.Struct("<I")
FRAME_ROWS = 1 << 17  # zstd builds a Huffman table for this many bytes
# Numbers rarely repeat in runs, so searching for matches would double the time for no gain.
ZSTD_OPTIONS: dict[int, int] = {
    zstd.CompressionParameter.compression_level: 1,
    zstd.CompressionParameter.hash_log: 6,
    zstd.CompressionParameter.min_match: 7,
}


def write_arrays(stream: BinaryIO, block: ArrayBlock, compress: bool = False) -> None:
    stream.write(bytes([len(block)]))
    for array in map(np.ascontiguousarray, block):
        column_count = array.shape[1] if array.ndim > 1 else 0
        stream.write(HEADER.pack(array.dtype.str.encode(), len(array), column_count, compress))
        if not compress:
            stream.write(array.ravel().data)
            continue
        for rows in _split_frames(array):
            frame = zstd.compress(np.ascontiguousarray(rows.T).data, options=ZSTD_OPTIONS)
            stream.writelines((FRAME_SIZE.pack(len(frame)), frame))


def read_arrays(stream: BinaryIO) -> ArrayBlock:
    """Return the next block of `stream`, or an empty one at its end."""
    block = []
    for _ in range(int.from_bytes(stream.read(1))):
        dtype, row_count, column_count, is_compressed = HEADER.unpack(stream.read(HEADER.size))
        array = np.empty((row_count, column_count) if column_count else row_count, dtype.decode())
        if is_compressed:
            for rows in _split_frames(array):
                (frame_size,) = FRAME_SIZE.unpack(stream.read(FRAME_SIZE.size))
                data = zstd.decompress(stream.read(frame_size))
                for index, plane in enumerate(np.frombuffer(data, np.uint8).reshape(-1, len(rows))):
                    rows[:, index] = plane
        elif stream.readinto(array.ravel().data) != array.nbytes:  # type: ignore[attr-defined]
            raise EOFError("a block of arrays is truncated")
        block.append(array)
    return block


def compress_block(block: ArrayBlock) -> bytes:
    write_arrays(stream := io.BytesIO(), block, compress=True)
    return stream.getvalue()


def decompress_block(data: bytes) -> ArrayBlock:
    return read_arrays(io.BytesIO(data))


def _split_frames(array: NDArray[Any]) -> Iterator[UInt8Array]:
    """Yield views of `array` with the shape (rows, bytes in a row)."""
    for first in range(0, len(array), FRAME_ROWS):
        rows = array[first : first + FRAME_ROWS]
        yield rows.view(np.uint8).reshape(len(rows), -1)
