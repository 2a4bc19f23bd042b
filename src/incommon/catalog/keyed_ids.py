"""Sets of ids that are stored as keyed hashes, and the record of each input's erased ids."""

import hmac
import secrets
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import mmh3

from incommon.catalog.lock import create_directory_once
from incommon.catalog.paths import KEY_DIRECTORY, KEY_FILE, get_erased_ids_path
from incommon.errors import Refusal
from incommon.storage.contract import Storage

TAG_BYTES, DIGEST_BYTES = 3, 16


@dataclass(frozen=True)
class KeyedIdSet:
    """Each digest is a tag, followed by a truncated HMAC-SHA-256 of the id under `key`.

    The tag is a keyed multiply-shift of the id's MurmurHash. It can be computed for a whole array
    of ids, so that only the few ids with a matching tag need an HMAC.
    """

    key: bytes = b""
    digests: frozenset[bytes] = frozenset()

    @classmethod
    def from_ids(cls, key: bytes, ids: Iterable[str]) -> KeyedIdSet:
        return cls(key, frozenset(map(cls(key).compute_digest, ids)))

    @classmethod
    def load(cls, storage: Storage, path: str) -> KeyedIdSet:
        """Return an empty set if there is no file at `path`."""
        if not storage.stat(path) or not (content := storage.read(path)):
            return cls()
        url = storage.get_url(path)
        if len(content) % DIGEST_BYTES:
            raise Refusal(f"{url} is corrupt: restore it from a backup")
        if not storage.stat(KEY_DIRECTORY):
            raise Refusal(f"{url} needs {storage.get_url(KEY_DIRECTORY)}: restore it")
        digests = (content[n : n + DIGEST_BYTES] for n in range(0, len(content), DIGEST_BYTES))
        return cls(load_or_create_key(storage), frozenset(digests))

    def save(self, storage: Storage, path: str) -> None:
        storage.write(path, [b"".join(sorted(self.digests))])

    def __len__(self) -> int:
        return len(self.digests)

    def __contains__(self, id: str) -> bool:
        return bool(self.digests) and self.compute_digest(id) in self.digests

    @cached_property
    def tags(self) -> list[int]:
        return [int.from_bytes(digest[:TAG_BYTES]) for digest in self.digests]

    def compute_tags(self, murmur_hashes: Any) -> Any:
        """Map one MurmurHash, or a uint64 array of them, to tags."""
        product = murmur_hashes * (int.from_bytes(self.key[:4]) | 1)
        return (product & 0xFFFFFFFF) >> (32 - 8 * TAG_BYTES)

    def compute_digest(self, id: str) -> bytes:
        tag: bytes = self.compute_tags(mmh3.hash(id.encode(), signed=False)).to_bytes(TAG_BYTES)
        return (tag + hmac.digest(self.key[4:], id.encode(), "sha256"))[:DIGEST_BYTES]


def load_or_create_key(storage: Storage) -> bytes:
    """Return the root's secret key, which is created on first use."""
    create_directory_once(storage, KEY_DIRECTORY, {KEY_FILE: secrets.token_bytes(36)})
    return storage.read(f"{KEY_DIRECTORY}/{KEY_FILE}")


class ErasedIds:
    """The ids that were erased from one input. Write only under the input's lock."""

    def __init__(self, storage: Storage, input_name: str) -> None:
        self.storage, self.input_name = storage, input_name
        self._path = get_erased_ids_path(input_name)
        self._pending_path = get_erased_ids_path(input_name, is_pending=True)

    def load(self) -> KeyedIdSet:
        return KeyedIdSet.load(self.storage, self._path)

    def get_count(self) -> int:
        """Ids are only ever added, so a change of the count detects a concurrent erasure."""
        entry = self.storage.stat(self._path)
        return entry.size // DIGEST_BYTES if entry else 0

    def begin_erasure(self, ids: Collection[str]) -> None:
        """Record `ids` as erased, and as pending until `finish_erasure`."""
        added = KeyedIdSet.from_ids(load_or_create_key(self.storage), ids)
        for path in (self._pending_path, self._path):
            digests = KeyedIdSet.load(self.storage, path).digests | added.digests
            KeyedIdSet(added.key, digests).save(self.storage, path)

    def finish_erasure(self, ids: Collection[str]) -> None:
        pending = KeyedIdSet.load(self.storage, self._pending_path)
        if remaining := pending.digests - KeyedIdSet.from_ids(pending.key, ids).digests:
            KeyedIdSet(pending.key, remaining).save(self.storage, self._pending_path)
        else:
            self.storage.delete(self._pending_path)

    def describe_pending_erasure(self) -> str | None:
        if not (entry := self.storage.stat(self._pending_path)):
            return None
        return (
            f"the erasure of {entry.size // DIGEST_BYTES:,} ids from the input {self.input_name} "
            "has not finished. If it was interrupted, run the same `incommon erase` command again"
        )
