"""Declares a setting once, with its default, its parser and its help text."""

import argparse
import dataclasses
import os
import re
from collections.abc import Callable, Iterable, Mapping
from fractions import Fraction
from typing import Any, ClassVar, Self, dataclass_transform

from incommon.config.option_style import format_option_name, format_options
from incommon.errors import Refusal

SettingParser = Callable[[Any], Any]
SECONDS_PER_UNIT = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400}
# A date plus this duration is within `date.max`.
MAX_DURATION_SECONDS = 365_000 * SECONDS_PER_UNIT["d"]
# A few ulps. A number of 9 decimals differs from any other fraction with a denominator up to 10**6
# by at least 1e-15, so such a number is never changed.
FLOAT_ROUNDING_ERROR = 5e-16


def declare_setting[T](
    default: T, parse: SettingParser, help_text: str, **requires: tuple[str, ...]
) -> T:
    """Return a dataclass field. `parse` takes a string or a TOML value, and raises ValueError.

    The setting has an effect only if each setting in `requires` has one of the listed values.
    """
    metadata = {"parse": parse, "help": help_text, "requires": requires}
    return dataclasses.field(default=default, metadata=metadata)


def parse_setting(field: dataclasses.Field[Any], value: Any, name: str) -> Any:
    """Parse `value` for the setting `field`. Errors call the setting `name`."""
    try:
        return field.metadata["parse"](value)
    except ValueError as error:
        raise Refusal(f"{name} cannot be {value!r}: {error}") from None


def parse_string(value: Any) -> str:
    if not isinstance(value, str) or not value or "\0" in value:
        raise ValueError("expected a non-empty string")
    return value


def parse_location(value: Any) -> str:
    """Parse a path or a URL. `config_loader` makes a relative path absolute."""
    return parse_string(os.fspath(value) if isinstance(value, os.PathLike) else value)


def is_url(location: str) -> bool:
    return "://" in location


def parse_duration(value: Any) -> int:
    """Parse `90`, `90s`, `15m`, `6h` or `2d` as seconds."""
    match = re.fullmatch(r"(\d+) ?([smhd]?)", str(value))
    if not match or int(match[1]) * SECONDS_PER_UNIT[match[2]] > MAX_DURATION_SECONDS:
        raise ValueError("expected a duration such as 90s, 15m, 6h or 2d")
    return int(match[1]) * SECONDS_PER_UNIT[match[2]]


def parse_boolean(value: Any) -> bool:
    text = str(value).lower()
    if text not in ("true", "false", "yes", "no", "1", "0"):
        raise ValueError("expected true or false")
    return text in ("true", "yes", "1")


@dataclasses.dataclass(eq=False, repr=False)
class IntRange:
    """Parses an integer within inclusive bounds."""

    minimum: int
    maximum: int = 10**18

    def __call__(self, value: Any) -> int:
        digits = str(value).strip().replace("_", "")
        if not digits.isdecimal() or not self.minimum <= int(digits) <= self.maximum:
            upper = f" to {self.maximum:,}" if self.maximum < 10**18 else " up"
            raise ValueError(f"expected an integer from {self.minimum}{upper}")
        return int(digits)


@dataclasses.dataclass(eq=False, repr=False)
class Choice:
    """Parses one of the strings in `choices`."""

    choices: tuple[str, ...]

    def __call__(self, value: Any) -> str:
        if value not in self.choices:
            raise ValueError(f"expected one of {', '.join(self.choices)}")
        return str(value)


def parse_fraction(value: Any) -> Fraction:
    """Parse `0.7` or `7/10` as that exact fraction, and the float `2 / 3` as two thirds."""
    try:
        fraction = Fraction(str(value))
    except ValueError, ZeroDivisionError:
        fraction = Fraction(0)
    if abs((simplest := fraction.limit_denominator()) - fraction) < FLOAT_ROUNDING_ERROR:
        fraction = simplest
    # The bound on the denominator keeps the kernels' products within 64 bits.
    if not 0 < fraction <= 1 or fraction.denominator > 10**9:
        raise ValueError(
            "expected a number above 0 and at most 1: at most 9 decimals, or a fraction such as 2/3"
        )
    return fraction


def parse_string_list(value: Any) -> tuple[str, ...]:
    """Parse a list, or a comma-separated string."""
    if isinstance(value, dict | bool):
        raise ValueError("expected a list")
    entries = value if isinstance(value, list | tuple) else str(value).split(",")
    return tuple(parse_string(str(entry).strip()) for entry in entries)


def to_json_value(value: Any) -> Any:
    """Convert a setting's value to a JSON value that its parser accepts."""
    if isinstance(value, Fraction):
        return float(value) if Fraction(str(float(value))) == value else str(value)
    if isinstance(value, str):
        return str(value)  # serializers reject subclasses
    return list(value) if isinstance(value, tuple) else value


@dataclass_transform(frozen_default=True, kw_only_default=True)
class _Record:
    """Makes each subclass a frozen dataclass that inherits these methods.

    Generating them for each subclass would take a fifth of the time of `incommon --help`.
    """

    __dataclass_fields__: ClassVar[dict[str, dataclasses.Field[Any]]]

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(cls, init=False, repr=False, eq=False)

    def __init__(self, **values: Any) -> None:
        fields = self.__dataclass_fields__
        for name in values.keys() - fields:
            raise TypeError(f"{type(self).__name__} has no field {name}")
        vars(self).update({name: field.default for name, field in fields.items()}, **values)
        self.__post_init__()

    def __post_init__(self) -> None:
        pass

    def __setattr__(self, name: str, value: object) -> None:
        raise dataclasses.FrozenInstanceError(name)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(tuple(vars(self).values()))


class Options(_Record):
    """A group of settings, each of which is parsed and validated on construction."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            if field.metadata and (value := getattr(self, field.name)) is not field.default:
                vars(self)[field.name] = parse_setting(field, value, format_option_name(field.name))

    @classmethod
    def from_attributes(cls, source: object) -> Self:
        """Build this group from the attributes of `source` that are not None."""
        return cls.from_mapping(vars(source))

    @classmethod
    def get_field_names(cls) -> list[str]:
        return [field.name for field in dataclasses.fields(cls) if field.metadata]

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any]) -> Self:
        """Build this group from `values`. An absent or None value takes its default."""
        return cls(**cls._select_values(values))

    @classmethod
    def _select_values(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        return {n: values[n] for n in cls.get_field_names() if values.get(n) is not None}

    def find_disabling_setting(self, name: str) -> str | None:
        """Return the assignment, if any, because of which the setting `name` has no effect."""
        for other, values in self.__dataclass_fields__[name].metadata["requires"].items():
            if getattr(self, other) not in values:
                return format_options(**{other: getattr(self, other)})
        return None

    def get_implied_settings(self, explicit_settings: Mapping[str, Any]) -> dict[str, Any]:
        """Return the values that `explicit_settings` imply for other settings."""
        return {}

    def with_explicit_settings(self, values: Mapping[str, Any]) -> Self:
        """Apply the `values` that belong to this group. Refuse one that has no effect."""
        explicit = self._select_values(values)
        changed = dataclasses.replace(self, **explicit | self.get_implied_settings(explicit))
        for name in explicit:
            if reason := changed.find_disabling_setting(name):
                raise Refusal(f"{format_option_name(name)} does not apply with {reason}")
        return changed

    def to_json(self) -> dict[str, Any]:
        return {name: to_json_value(getattr(self, name)) for name in self.get_field_names()}


def add_setting_arguments(
    add: Callable[..., object], fields: Iterable[dataclasses.Field[Any]], is_hidden: bool = False
) -> None:
    """Add each field as `--name` through an argparse-style `add`. An absent option is None."""
    for field in fields:
        parse, help_text = field.metadata["parse"], field.metadata["help"].replace("%", "%%")
        if parse is parse_boolean:
            details: dict[str, Any] = {"action": argparse.BooleanOptionalAction}
        else:
            action = "append" if getattr(parse, "is_repeatable", False) else "store"
            metavar = "N" if isinstance(parse, IntRange) else field.name.split("_")[-1].upper()
            details = {"action": action, "metavar": metavar}
            if field.default not in (None, ()):
                help_text += f" Default: {to_json_value(field.default)}."
        name = "--" + field.name.replace("_", "-")
        add(name, help=argparse.SUPPRESS if is_hidden else help_text, **details)
