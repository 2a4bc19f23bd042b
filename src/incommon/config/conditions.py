"""The syntax of the setting `where`: conditions of the form COLUMN OP VALUE."""

import json
import re
from typing import Any, NamedTuple

EQUALITY_OPERATORS = ("=", "!=")
# The operator of `date_column`. Its two values are the bounds of a half-open interval.
DURING = "during"
CONDITION = re.compile(r"([^=<>!]+)(!=|<=|>=|=|<|>)(?![=<>])(.*)", re.DOTALL)
COMMA_BEFORE_CONDITION = re.compile(r",(?=[^,=<>!]+(?:!=|[=<>]))")
UNESCAPED_BAR = re.compile(r"(?<!\\)\|")


class Condition(NamedTuple):
    """`values` are text until the column's type is known.

    A time without a UTC offset is UTC. If `is_local_time`, a cell without an offset is instead
    compared with the wall-clock time of the value.
    """

    column: str
    operator: str
    values: tuple[str, ...]
    is_local_time: bool = False

    def __str__(self) -> str:
        if self.operator == DURING:
            return f"{self.column} from {self.values[0]} until {self.values[1]}"
        return self.column + self.operator + "|".join(v.replace("|", r"\|") for v in self.values)


def parse_condition(text: str) -> Condition:
    """Parse `event=install|update` or `rating >= 4`. Raises ValueError."""
    match = CONDITION.fullmatch(text)
    if not match or not match[1].strip() or "\0" in text:
        raise ValueError(
            f"expected COLUMN OP VALUE, where OP is one of = != < <= > >=, not {text!r}"
        )
    values = tuple(value.strip().replace(r"\|", "|") for value in UNESCAPED_BAR.split(match[3]))
    if not all(values):
        raise ValueError(f"{text!r} has an empty value, and a null cell matches no condition")
    if len(values) > 1 and match[2] not in EQUALITY_OPERATORS:
        raise ValueError(f"{text!r} has several values, which only = and != accept")
    return Condition(match[1].strip(), match[2], values)


class ConditionList:
    """Parses a list of conditions, or text: a JSON array, or conditions separated by commas."""

    is_repeatable = True

    def __call__(self, value: Any) -> tuple[str, ...]:
        if isinstance(value, str):
            is_json = value.lstrip().startswith("[")
            value = json.loads(value) if is_json else COMMA_BEFORE_CONDITION.split(value)
        if not isinstance(value, list | tuple) or not all(isinstance(v, str) for v in value):
            raise ValueError("expected a list of conditions such as event=install")
        return tuple(str(parse_condition(condition)) for condition in value)
