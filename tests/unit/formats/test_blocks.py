"""The binary encoding of blocks of arrays."""

import io

import numpy as np
import pytest

from incommon.formats.blocks import FRAME_ROWS, read_arrays, write_arrays

BLOCK = [
    np.arange(2 * FRAME_ROWS + 1, dtype=np.int32),
    np.arange(24, dtype=np.uint64).reshape(6, 4)[::2],
    np.empty((0, 2), np.int64),
    np.array([True, False]),
]


@pytest.mark.parametrize("compress", [False, True])
def test_consecutive_blocks_round_trip(compress):
    stream = io.BytesIO()
    for block in (BLOCK, BLOCK[1:]):
        write_arrays(stream, block, compress)
    stream.seek(0)
    for block in (BLOCK, BLOCK[1:], []):
        for actual, expected in zip(read_arrays(stream), block, strict=True):
            np.testing.assert_array_equal(actual, expected, strict=True)


def test_a_truncated_block_is_an_error():
    write_arrays(stream := io.BytesIO(), BLOCK)
    with pytest.raises(EOFError, match="truncated"):
        read_arrays(io.BytesIO(stream.getvalue()[:-1]))
