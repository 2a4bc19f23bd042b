"""Formats settings in messages for the interface in use: as options, keywords or TOML."""

import json
import shlex
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple


class OptionStyle(NamedTuple):
    """How one interface spells a setting's name and an assignment, and separates assignments."""

    format_name: Callable[[str], str]
    format_assignment: Callable[[str, object], str]
    separator: str


def _format_argument(name: str, value: object) -> str:
    if isinstance(value, bool):
        return name if value else name.replace("--", "--no-", 1)
    argument = shlex.quote(str(value))
    return f"{name}={argument}" if argument.startswith("-") else f"{name} {argument}"


def _format_toml_line(name: str, value: object) -> str:
    return f"{name} = {json.dumps(value, ensure_ascii=False)}"


COMMAND_LINE_STYLE = OptionStyle(lambda name: "--" + name.replace("_", "-"), _format_argument, " ")
KEYWORD_STYLE = OptionStyle(str, lambda name, value: f"{name}={value!r}", ", ")


def make_config_file_style(qualified_names: Mapping[str, str]) -> OptionStyle:
    """Return the TOML style, with `qualified_names` substituted for top-level names."""
    return OptionStyle(lambda name: qualified_names.get(name, name), _format_toml_line, " and ")


_current_style = ContextVar("option_style", default=make_config_file_style({}))  # noqa: B039


@contextmanager
def use_option_style(style: OptionStyle) -> Iterator[None]:
    token = _current_style.set(style)
    try:
        yield
    finally:
        _current_style.reset(token)


def format_option_name(name: str) -> str:
    """Return `--top-k` on the command line, and `top_k` elsewhere."""
    return _current_style.get().format_name(name)


def format_options(**values: object) -> str:
    """Return `--top-k 10`, `top_k=10` or `top_k = 10`, for the user to paste."""
    style = _current_style.get()
    return style.separator.join(
        style.format_assignment(format_option_name(n), v) for n, v in values.items()
    )
