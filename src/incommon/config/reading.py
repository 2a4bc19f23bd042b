"""The settings for reading an input."""

import codecs
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from typing import Any, Self
from zoneinfo import ZoneInfo

from incommon.config.conditions import DURING, Condition, ConditionList, parse_condition
from incommon.config.options import (
    Choice,
    IntRange,
    Options,
    declare_setting,
    parse_boolean,
    parse_string,
    parse_string_list,
)

SEPARATOR_NAMES = {"tab": "\t", "space": " ", "comma": ",", "semicolon": ";"}
ESCAPE = re.compile(r"\\(t|x[0-9a-fA-F]{2}|u00[0-9a-fA-F]{2}|[0-3][0-7]{2})")


def parse_columns(value: Any) -> tuple[str, ...]:
    names = parse_string_list(value)
    if names != ("all",) and (len(names) != 2 or names[0] == names[1]):
        raise ValueError("expected two different columns, as in OWNER,ITEM, or the word all")
    return names


def parse_separator(value: Any) -> str:
    """Parse literal characters, a name such as `tab`, or escapes such as `\\x01`."""
    escaped = SEPARATOR_NAMES.get(parse_string(value), value)
    characters = ESCAPE.sub(lambda match: codecs.decode(match[0], "unicode_escape"), escaped)
    if re.search('[\0\r\n"]', characters):
        raise ValueError("a separator cannot contain a double quote, a line break or a NUL")
    return characters


def format_separator(characters: str) -> str:
    """Return printable text that `parse_separator` parses as `characters`."""
    names = {separator: name for name, separator in SEPARATOR_NAMES.items()}
    return names.get(characters) or repr(characters)[1:-1]


def parse_encoding(value: Any) -> str:
    try:
        "a".encode(parse_string(value))
    except LookupError:
        raise ValueError("expected a text encoding such as utf-8, gbk or utf-16") from None
    return codecs.lookup(value).name


@dataclass(frozen=True)
class ReadTuning:
    """The size of one parse task: bytes of text, or ids of a typed table. It changes no result."""

    chunk_bytes: int = 4 << 20
    batch_cells: int = 1 << 19


DEFAULT_READ_TUNING = ReadTuning()


class ReadOptions(Options):
    """How to parse the files or frames of an input."""

    columns: tuple[str, ...] | None = declare_setting(
        None,
        parse_columns,
        "Read a table: the owner column and the item column, as in user,app or 2,1. A column is a "
        "name, a number from 1, a Hive partition key or a dotted path such as actor.id. The word "
        "all means the layout sets.",
    )
    where: tuple[str, ...] = declare_setting(
        (),
        ConditionList(),
        "Read only the rows for which every condition COLUMN OP VALUE holds, such as "
        "event=install|update or rating>=4. OP is one of = != < <= > >=. Repeat the option for "
        "several; in a variable or a param, put commas between them.",
    )
    date_column: str | None = declare_setting(
        None,
        parse_string,
        "A date or timestamp column. A daily run reads only the rows of its day, in timezone.",
    )
    layout: str | None = declare_setting(
        None,
        Choice(("sets", "baskets", "matrix")),
        "The content of a line: sets (an owner and its items), baskets (only items; the line's "
        "number is the owner) or matrix (an owner and a 0 or 1 for each item). By default it is "
        "sets, and a file whose layout is ambiguous is refused.",
    )
    header: bool | None = declare_setting(
        None, parse_boolean, "Whether each file starts with a line of column names."
    )
    skip_lines: int = declare_setting(0, IntRange(0), "Lines to skip at the start of each file.")
    comments: bool | None = declare_setting(
        None, parse_boolean, "Whether lines that start with # are comments."
    )
    delimiter: str | None = declare_setting(
        None,
        parse_separator,
        r"The field separator, such as tab, space, :: or \x01. The word whitespace means "
        "any run of it. By default it is detected from the file.",
    )
    item_delimiter: str | None = declare_setting(
        None,
        parse_separator,
        r"The separator of the items in a table's item column, such as comma or \x02. The "
        "word none reads each cell as one id, and brackets as a list such as [a, b].",
    )
    null: tuple[str, ...] = declare_setting(
        (),
        parse_string_list,
        r"Words that denote a missing id, such as nan,NULL. \N is always one.",
    )
    float_ids: bool | None = declare_setting(
        None,
        parse_boolean,
        "Whether an id such as 2.0 in a text table is the integer 2 written as a float, or is "
        "text. By default such an id is refused.",
    )
    encoding: str = declare_setting(
        "utf-8", parse_encoding, "The files' text encoding, such as gbk or utf-16."
    )
    max_bad_lines: int = declare_setting(
        0, IntRange(0, 1_000_000), "How many unparsable lines to skip before failing."
    )

    @property
    def has_id_columns(self) -> bool:
        return self.columns not in (None, ("all",))

    @property
    def is_layout_unset(self) -> bool:
        """Whether neither `layout` nor `columns` says what a line contains."""
        return self.layout is None and self.columns is None

    @property
    def list_separator(self) -> str | None:
        return None if self.item_delimiter in ("none", "brackets") else self.item_delimiter

    @property
    def field_separator(self) -> str | None:
        """The characters of `delimiter`, or None for whitespace and if it is not given."""
        return None if self.delimiter == "whitespace" else self.delimiter

    @property
    def conditions(self) -> tuple[Condition, ...]:
        return tuple(map(parse_condition, self.where))

    @classmethod
    def for_command(cls, settings: object, explicit_settings: Mapping[str, Any]) -> Self:
        """Combine settings and options for a command, which ignores a configured `date_column`."""
        configured = replace(cls.from_attributes(settings), date_column=None)
        return configured.with_explicit_settings(explicit_settings)

    def select_day(self, day: date, timezone: str) -> ReadOptions:
        """Return these options restricted to `day` in `timezone`, if `date_column` is set."""
        if self.date_column is None:
            return self
        start, end = (
            datetime.combine(day + timedelta(offset), time(), ZoneInfo(timezone)).isoformat()
            for offset in (0, 1)
        )
        values = {name: getattr(self, name) for name in ReadOptions.get_field_names()}
        return DailyReadOptions(**values, day_interval=(start, end))


class DailyReadOptions(ReadOptions):
    """The result of `ReadOptions.select_day`. `day_interval` is not a setting."""

    day_interval: tuple[str, ...] = declare_setting(
        (),
        parse_string_list,
        "The start of the day and of the next, in ISO 8601 with their UTC offsets.",
    )

    @property
    def conditions(self) -> tuple[Condition, ...]:
        day = Condition(self.date_column or "", DURING, self.day_interval, is_local_time=True)
        return (*super().conditions, day)
