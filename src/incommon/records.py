"""Stored JSON records, which msgspec validates against their declared types on reading.

The text itself goes through the standard library. msgspec's JSON codec rejects the surrogate
escapes of a file name that is not UTF-8, and some stored bytes are hashed.
"""

import json
from typing import Any, Protocol

import msgspec

from incommon.errors import Refusal


class Record(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A field's name is its stored key. To rename one, keep the key with `field(name=KEY)`."""


class CorruptRecordError(Refusal, ValueError):
    """A stored file is not JSON, or does not match its record type."""


class RecordSource(Protocol):
    """The part of a storage that reading a record needs."""

    def read(self, path: str) -> bytes: ...

    def get_url(self, path: str) -> str: ...


def encode_record(record: object, **json_options: Any) -> bytes:
    """Serialize a Record, or a list of them. `json_options` are those of `json.dumps`."""
    text = json.dumps(record, default=msgspec.to_builtins, **json_options)
    return text.encode(errors="backslashreplace")  # For a surrogate, that is its JSON escape.


def decode_record[T](record_type: type[T], content: bytes, url: str) -> T:
    """Parse and validate `content`. A CorruptRecordError names `url` and the invalid key."""
    try:
        return msgspec.convert(json.loads(content), record_type)
    except (ValueError, msgspec.ValidationError) as error:
        raise CorruptRecordError(f"{url} is corrupt: {error}") from None


def read_record[T](record_type: type[T], storage: RecordSource, path: str) -> T:
    return decode_record(record_type, storage.read(path), storage.get_url(path))


def try_read_record[T](
    record_type: type[T], storage: RecordSource, path: str, advice: str = ""
) -> T | None:
    """Return None if `path` does not exist. `advice` is appended to a CorruptRecordError."""
    try:
        return read_record(record_type, storage, path)
    except FileNotFoundError:
        return None
    except CorruptRecordError as error:
        raise CorruptRecordError(f"{error}. {advice}".removesuffix(". ")) from None
