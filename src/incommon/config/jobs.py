"""The settings that every job has."""

import re
from collections.abc import Iterable
from fractions import Fraction
from numbers import Integral
from typing import Any, Self

from incommon.config.options import (
    IntRange,
    Options,
    declare_setting,
    parse_fraction,
    parse_location,
)
from incommon.errors import Refusal

ID_LIST_SETTINGS = ("ignore_owners", "ignore_items")


class InlineIds(tuple[str, ...]):
    """Ids that a Python call passes instead of a path. Other interfaces take only paths."""

    @classmethod
    def from_collection(cls, name: str, collection: Any) -> Self:
        """Convert the value of the keyword `name`. Integers become text, as they do in an input."""
        is_table = hasattr(collection, "columns")  # iterating one yields its columns
        if is_table or isinstance(collection, bytes) or not isinstance(collection, Iterable):
            received = type(collection).__name__
            raise Refusal(f"{name} must be a path or a collection of ids, not {received}")
        values = list(collection.to_pylist() if hasattr(collection, "to_pylist") else collection)
        for value in values:
            is_integer = isinstance(value, Integral) and not isinstance(value, bool)
            is_text = isinstance(value, str) and re.fullmatch("[^\0\t\r\n\ud800-\udfff]+", value)
            if not (is_integer or is_text):
                raise Refusal(
                    f"{name} contains {value!r}: expected an integer, or non-empty text without "
                    "a tab, a line break or a NUL"
                )
        return cls(map(str, values))


def parse_id_source(value: Any) -> str | InlineIds:
    return value if isinstance(value, InlineIds) else parse_location(value)


class JobOptions(Options):
    """The filters and cost limits that every algorithm has."""

    min_items: int = declare_setting(
        0, IntRange(0), "Filter out owners with fewer items than this."
    )
    ignore_owners: str | InlineIds | None = declare_setting(
        None,
        parse_id_source,
        "A file of owner ids, one on each line, to filter out and never store.",
    )
    ignore_items: str | InlineIds | None = declare_setting(
        None,
        parse_id_source,
        "A file of item ids, one on each line, to filter out.",
    )
    max_item_share: Fraction | None = declare_setting(
        None,
        parse_fraction,
        "Filter out the items that more than this share of all owners hold, such as 0.5.",
    )
    max_rows: int | None = declare_setting(
        None,
        IntRange(1),
        "Refuse a job that is expected to write more rows than this. "
        "Default: 1,000 for each owner, and at least a billion.",
    )
    max_comparisons: int | None = declare_setting(
        None,
        IntRange(1),
        "Refuse a job that is expected to make more comparisons than this. "
        "Default: 50,000 for each owner, and at least 50 billion.",
    )
