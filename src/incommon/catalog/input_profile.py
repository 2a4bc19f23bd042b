"""A fixed-size summary of one day of one input, by which days are compared without reading them."""

import base64
import struct
from collections.abc import Collection, Iterable
from copy import replace
from typing import NamedTuple, Self

import mmh3
from msgspec import field

from incommon.records import Record

SAMPLE_SIZE = 512  # The standard error of an overlap is then about 2 percentage points.
MAX_HASH = 2**32 - 1


class Overlap(NamedTuple):
    """`shared_count` of the `sample_size` sampled ids of the smaller set are in the other set."""

    shared_count: int
    sample_size: int

    @property
    def ratio(self) -> float:
        return self.shared_count / max(self.sample_size, 1)


class IdSample(Record, frozen=True):
    """A k-minimum-values sketch: the 32-bit hashes, up to `max_hash`, of a set of ids."""

    max_hash: int
    encoded_hashes: str = field(name="hashes")

    @classmethod
    def from_hashes(cls, hashes: Iterable[int], max_hash: int = MAX_HASH) -> Self:
        smallest = sorted({value for value in hashes if value <= max_hash})
        if len(smallest) > SAMPLE_SIZE:
            smallest, max_hash = smallest[:SAMPLE_SIZE], smallest[SAMPLE_SIZE - 1]
        packed = struct.pack(f"<{len(smallest)}I", *smallest)
        return cls(max_hash, base64.b64encode(packed).decode())

    def get_hashes(self, max_hash: int = MAX_HASH) -> set[int]:
        values = struct.iter_unpack("<I", base64.b64decode(self.encoded_hashes))
        return {value for (value,) in values if value <= max_hash}

    def merge(self, other: Self) -> Self:
        hashes = self.get_hashes() | other.get_hashes()
        return self.from_hashes(hashes, min(self.max_hash, other.max_hash))

    def estimate_overlap(self, other: Self) -> Overlap:
        left, right = self.get_hashes(other.max_hash), other.get_hashes(self.max_hash)
        return Overlap(len(left & right), min(len(left), len(right)))

    def remove_ids(self, ids: Collection[str]) -> Self:
        removed = {mmh3.hash(id.encode(), signed=False) for id in ids}
        return self.from_hashes(self.get_hashes() - removed, self.max_hash)


class InputProfile(Record, frozen=True):
    """`checksum` covers the links before any filter, in any order. The samples follow filtering."""

    checksum: int
    owners: IdSample
    items: IdSample

    def merge(self, other: Self) -> InputProfile:
        """Return the profile of two partitions that have no owner in common."""
        return InputProfile(
            (self.checksum + other.checksum) % 2**64,
            self.owners.merge(other.owners),
            self.items.merge(other.items),
        )

    def remove_owners(self, ids: Collection[str], items_are_owners: bool) -> InputProfile:
        items = self.items.remove_ids(ids) if items_are_owners else self.items
        return replace(self, owners=self.owners.remove_ids(ids), items=items)
