"""A seekable stream over a remote file that is read by byte ranges."""

import io
from collections.abc import Callable
from typing import Any, BinaryIO

BUFFER_BYTES = 1 << 20


def open_by_ranges(read_range: Callable[[int, int], bytes], size: int) -> BinaryIO:
    return io.BufferedReader(RangeStream(read_range, size), BUFFER_BYTES)


class RangeStream(io.RawIOBase):
    """An unbuffered file of `size` bytes, which `read_range(offset, length)` fetches."""

    def __init__(self, read_range: Callable[[int, int], bytes], size: int) -> None:
        self._read_range, self._size, self._position = read_range, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = (0, self._position, self._size)[whence] + offset
        return self._position

    def readinto(self, buffer: Any) -> int:
        length = min(len(buffer), self._size - self._position)
        data = self._read_range(self._position, length) if length > 0 else b""
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
