"""The shuffle protocol of the streaming jobs."""

import io

import numpy as np
import pytest

from mr_jobs import shuffle


@pytest.mark.parametrize("reducer_count", [1, 7, 64, 1000])
def test_javas_hash_of_a_key_selects_the_partitions_reducer(reducer_count):
    protocol = shuffle.TypedBytesProtocol(None, None, reducer_count)
    for partition in range(3000):
        hash_code, key = 1, shuffle.RecordKey(partition, 2, partition**5, 1)
        for byte in np.frombuffer(protocol.encode_key(key), np.int8).tolist():
            hash_code = 31 * hash_code + byte
        assert (hash_code & 0x7FFFFFFF) % reducer_count == partition % reducer_count


def test_blocks_are_reassembled_and_grouped_from_records_in_reverse_order():
    large = [np.random.default_rng(0).integers(2**62, size=(100_000, 5)), np.zeros(0, np.uint16)]
    small, stream = [np.arange(300_000, dtype=np.int32)[::2], np.array([True])], io.BytesIO()
    blocks = [((3, 256), small), (3, large), (3, large)]
    shuffle.send_blocks(shuffle.LineProtocol(None, stream), blocks)
    records = stream.getvalue().splitlines(keepends=True)
    assert len(records) > 3
    partition, groups = next(shuffle.receive_blocks(shuffle.LineProtocol(reversed(records), None)))
    received = [(group, block) for group, blocks in groups for block in blocks]
    np.testing.assert_equal((partition, received), (3, [(0, large), (0, large), (256, small)]))
