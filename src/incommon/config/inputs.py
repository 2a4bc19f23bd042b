"""The settings of one input: where it arrives, how it is read, and what its ids denote."""

import re
from typing import Any

from incommon.config.options import IntRange, declare_setting, parse_boolean, parse_string
from incommon.config.reading import ReadOptions

MAX_WINDOW_DAYS = 366
# They have no top-level form, because no two inputs would share them.
PER_INPUT_SETTINGS = ("log", "marker", "owner_label", "item_label")


def has_date(pattern: str) -> bool:
    return "YYYYMMDD" in pattern or "YYYY-MM-DD" in pattern


def parse_pattern(value: Any) -> str:
    if {"", ".", ".."} & set(parse_string(value).split("/")):
        raise ValueError("expected a path inside the inbox")
    return str(value)


def parse_identifier(value: Any) -> str:
    """Parse a name that is safe in paths, SQL, command lines and environment variables."""
    if not (isinstance(value, str) and re.fullmatch("[a-z][a-z0-9_]{0,63}", value)):
        raise ValueError(
            "expected a lowercase letter, then at most 63 lowercase letters, digits and underscores"
        )
    return value


class InputOptions(ReadOptions):
    """The input settings that the commands and the Python calls take too."""

    items_are_owners: bool | None = declare_setting(
        None,
        parse_boolean,
        "Whether an item and an owner with the same id are the same entity, so that ignore_owners "
        "removes the item too. Default: true for the input pic, and false for any other.",
    )


class DailyInputOptions(InputOptions):
    """All settings of a declared input."""

    log: str = declare_setting(
        "",
        parse_pattern,
        "The files' pattern in the inbox. YYYYMMDD or YYYY-MM-DD stands for the day, and * for "
        "any text.",
    )
    marker: str | None = declare_setting(
        None, parse_pattern, "A file that marks the day as complete, such as app_YYYYMMDD.done."
    )
    window_days: int = declare_setting(
        1,
        IntRange(1, MAX_WINDOW_DAYS),
        "A day's input is the union of this many days, ending with that day.",
    )
    accept_drop: bool = declare_setting(
        False,
        parse_boolean,
        "Publish the run's own day although it is held back for a drop in size or overlap.",
    )
    owner_label: str = declare_setting(
        "owner", parse_identifier, "What an owner is called in column names, messages and the page."
    )
    item_label: str = declare_setting(
        "item", parse_identifier, "What an item is called in column names, messages and the page."
    )
