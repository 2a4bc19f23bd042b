import bz2
import gzip
import lzma
import random
from compression import zstd
from functools import partial

import pytest

from incommon.config.reading import ReadTuning
from incommon.errors import Refusal
from tests.support.readers import read_sets

PARTS = ["".join(f"u{part}.{n} a{n} b\n" for n in range(20)).encode() for part in range(5)]
COMPRESSORS = {
    "gzip": partial(gzip.compress, mtime=0),
    "bzip2": partial(bz2.compress, compresslevel=1),
    "xz": partial(lzma.compress, preset=0),
    "zstd": partial(zstd.compress, options={zstd.CompressionParameter.checksum_flag: 1}),
}


@pytest.mark.parametrize("codec", COMPRESSORS)
def test_a_flipped_bit_never_changes_the_sets(codec):
    members = [*map(COMPRESSORS[codec], PARTS)]
    expected, compressed, generator = (
        read_sets(b"".join(PARTS)),
        b"".join(members),
        random.Random(1),
    )
    assert read_sets(compressed) == expected
    second = range(8 * len(members[0]), 8 * len(members[0]) + 96)
    refusal_count = 0
    for bit in [*second, *generator.sample(range(8 * len(compressed)), 150)]:
        corrupted = bytearray(compressed)
        corrupted[bit // 8] ^= 1 << bit % 8
        try:
            assert read_sets(bytes(corrupted)) == expected
        except Refusal:
            refusal_count += 1
    assert refusal_count > 100


@pytest.mark.parametrize("codec", COMPRESSORS)
def test_truncated_or_trailing_data_after_a_member_is_refused(codec):
    first, second = map(COMPRESSORS[codec], PARTS[:2])
    for rest in [*(second[:size] for size in range(1, len(second))), b"u9 a b\n"]:
        with pytest.raises(Refusal, match="truncated or corrupt"):
            read_sets(first + rest)


@pytest.mark.parametrize("codec", ["gzip", "bzip2", "xz"])
@pytest.mark.parametrize("padding", [4, 200_000])
def test_padding_between_members_is_skipped(codec, padding):
    padded = b"".join(COMPRESSORS[codec](part) + bytes(padding) for part in PARTS)
    assert read_sets(padded) == read_sets(b"".join(PARTS))


@pytest.mark.parametrize("codec", COMPRESSORS)
def test_members_larger_than_a_block(codec):
    assert read_sets(b"".join(map(COMPRESSORS[codec], PARTS)), tuning=ReadTuning(100)) == read_sets(
        b"".join(PARTS)
    )
