"""Resolving the columns and Hive partition keys that the settings name, and suggesting columns."""

import re
from collections.abc import Callable, Sequence
from itertools import combinations
from typing import NamedTuple
from urllib.parse import unquote

from incommon.config.conditions import Condition
from incommon.config.option_style import format_option_name, format_options
from incommon.config.reading import ReadOptions
from incommon.errors import Refusal, join_truncated

MAX_LISTED_COLUMNS = 40
PARTITION_DIRECTORY = re.compile(r"([^.=][^=]*)=(.*)", re.DOTALL)
NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
DUPLICATE_COLUMN_CAUSE = "the owner and the item are the same column"


class ColumnSummary(NamedTuple):
    """A column or a dotted path of a typed table, and what its values can be read as."""

    name: str
    has_ids: bool
    has_lists: bool
    has_booleans: bool = False


class ColumnRequest(NamedTuple):
    """The columns that the settings request from one file.

    `partition_values` has the value of each of `id_names` that is a partition key, or else None.
    """

    id_names: tuple[str, ...] = ()
    partition_values: tuple[str | None, ...] = ()
    conditions: tuple[Condition, ...] = ()

    @classmethod
    def from_options(cls, path: str, read_options: ReadOptions) -> ColumnRequest:
        id_names = read_options.columns or ("1", "2")
        values = tuple(get_partition_value(path, name) for name in id_names)
        return cls(id_names, values, get_row_conditions(path, read_options))

    @property
    def partition_keys(self) -> list[str]:
        pairs = zip(self.id_names, self.partition_values, strict=True)
        return [name for name, value in pairs if value is not None]

    @property
    def stored_names(self) -> list[str]:
        """The columns to read from the file: those of ids, then one for each condition."""
        id_names = [name for name in self.id_names if name not in self.partition_keys]
        return id_names + [condition.column for condition in self.conditions]

    @property
    def needs_header(self) -> bool:
        return len(self.partition_keys) == 2 or not all(map(str.isdecimal, self.stored_names))

    def prefer_stored(self, names: Sequence[str]) -> ColumnRequest:
        """Take each id from the file's columns `names` if it is there, and always at least one."""
        values = [
            value if find_column(name, names) is None else None
            for name, value in zip(self.id_names, self.partition_values, strict=True)
        ]
        return self._replace(partition_values=tuple(values) if None in values else (None, None))

    def insert_partition_keys[T](self, entries: Sequence[T], make: Callable[[str], T]) -> list[T]:
        """Return an entry for the owner and the item: the next of `entries`, or `make(key)`."""
        stored, keys = iter(entries), self.partition_keys
        return [make(name) if name in keys else next(stored) for name in self.id_names]


def get_partition_value(path: str, key: str) -> str | None:
    """Return the value of the `key=value` directory in the file `path`, or None if it has none.

    Keys are case-insensitive, and the innermost directory wins. A null is the empty string.
    """
    for directory in reversed(path.split("/")[:-1]):
        match = PARTITION_DIRECTORY.fullmatch(directory)
        if match and unquote(match[1]).casefold() == key.casefold():
            return "" if match[2] == NULL_PARTITION else unquote(match[2])
    return None


def get_row_conditions(path: str, read_options: ReadOptions) -> tuple[Condition, ...]:
    """Return the conditions on the columns of the file `path`, rather than on its keys."""
    return tuple(c for c in read_options.conditions if get_partition_value(path, c.column) is None)


def get_partition_conditions(path: str, read_options: ReadOptions) -> list[tuple[Condition, str]]:
    """Return each condition on a partition key of the file `path`, with that key's value."""
    values = ((c, get_partition_value(path, c.column)) for c in read_options.conditions)
    return [(condition, value) for condition, value in values if value is not None]


def find_column(name: str, names: Sequence[str]) -> int | None:
    """Return the index of `name`: a number from 1, or a unique name as written or in any case."""
    if name.isdecimal() and 1 <= int(name) <= len(names):
        return int(name) - 1
    for normalize in (str, str.casefold):
        if indices := [n for n, other in enumerate(names) if normalize(other) == normalize(name)]:
            return indices[0] if len(indices) == 1 else None
    return None


def is_selectable(index: int, names: Sequence[str]) -> bool:
    """Return whether the setting `columns` can select the column `index` by its name."""
    name = names[index]
    return name == name.strip() != "" and "," not in name and find_column(name, names) == index


def describe_missing_column(name: str, names: Sequence[str]) -> str:
    listed = f" ({_list_names(names)})" if any(names) else ""
    return f"there is no unique column {name} among these {len(names)}{listed}"


def validate_no_layout(source: str, read_options: ReadOptions) -> None:
    """Refuse a `layout` that applies only to delimited text."""
    if read_options.layout is not None:
        raise Refusal(
            f"{source}: {format_options(layout=read_options.layout)} does not apply to a table of "
            f"this format. Remove it, and set {format_option_name('columns')}"
        )


def validate_no_row_conditions(source: str, read_options: ReadOptions) -> None:
    """Refuse conditions on anything but partition keys, for an input read without `columns`."""
    for condition in get_row_conditions(source, read_options):
        raise Refusal(
            f"{source}: {condition.column} is not a partition key, so the condition {condition} "
            f"needs a table that is read with {format_option_name('columns')}"
        )


def make_column_refusal(
    source: str,
    columns: Sequence[ColumnSummary],
    read_options: ReadOptions,
    missing: str | None = None,
    cause: str = DUPLICATE_COLUMN_CAUSE,
) -> Refusal:
    """Return the refusal for a typed table whose `columns` cannot be selected, with advice."""
    names, option = [column.name for column in columns], format_option_name("columns")
    if missing:
        cause = f"there is no unique column {missing}"
    elif not read_options.has_id_columns:
        cause = f"this is a table, so {option} must name the owner column and the item column"
    message = f"{source}: {cause}. The columns are {_list_names(names)}"
    if missing and missing not in (read_options.columns or ()):
        return Refusal(message)
    if len(columns) > 1 and all(column.has_booleans for column in columns[1:]):
        action = f"remove {option} and set" if read_options.columns else "set"
        advice = format_options(layout="matrix")
        return Refusal(f"{message}. For a one-hot table, {action}:\n  {advice}")
    listed = enumerate(columns[:MAX_LISTED_COLUMNS])
    candidates = [column for n, column in listed if column.has_ids and is_selectable(n, names)]
    for owner, item in combinations(candidates, 2):
        if not (owner.has_lists and item.has_lists):
            advice = format_options(columns=f"{owner.name},{item.name}")
            return Refusal(f"{message}. For the first two that can contain ids:\n  {advice}")
    return Refusal(f"{message}. No two of them are known to contain ids: text or integers")


def _list_names(names: Sequence[str]) -> str:
    return repr(join_truncated(names, MAX_LISTED_COLUMNS)[:2000])
