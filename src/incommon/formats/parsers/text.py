"""The interface of text parsers, and the syntax of delimiters, quotes, comments and lists."""

import ast
import csv
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from incommon.config.reading import format_separator
from incommon.formats.parsers.chunks import Chunk, ChunkGroup
from incommon.formats.parsers.results import NULL_LIKE_WORDS, ParseResult

# Replaces a delimiter of several bytes, because the kernels search for a single byte.
SUBSTITUTE_DELIMITER = "\x1f"
UNICODE_SPACES = "\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(
    map(chr, range(0x2000, 0x200B))
)
WORD = re.compile(r'"(?:[^"]|"")*"(?!\S)|\S+')  # a field between whitespace
# The start of a comment line, for each value of the setting `comments`.
COMMENT = {None: re.compile(r"\s*#(\s|$)"), True: re.compile(r"\s*#"), False: re.compile("(?!)")}

# Lists in a text cell, as JSON, Python, NumPy, Spark and PostgreSQL write them. These patterns
# are given to Arrow, so they must be valid in RE2.
_UNQUOTED = r"""[^\s,'"\[\]{}()]+"""
_QUOTED = r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*\""""
LIST_ELEMENT = f"{_QUOTED}|{_UNQUOTED}"
# In a simple list no element has a comma or an escape, so it can be split at every comma.
SIMPLE_LIST, _COMMA_LIST = (
    rf"^[\[{{(] *(?:(?:{element})(?: *, *(?:{element}))*,?)? *[\]}})]$"
    for element in (rf"""'[^'\\\n,]*'|"[^"\\\n,]*"|{_UNQUOTED}""", LIST_ELEMENT)
)
# NumPy puts only whitespace between elements, which are numbers or quoted.
ANY_LIST = rf"{_COMMA_LIST}|^\[ *(?:{_QUOTED}|-?\d+)(?:\s+(?:{_QUOTED}|-?\d+))* *\]$"
# Text in parentheses is a Python tuple only if it starts like one.
TUPLE_START = re.compile(r"""\((\)|['"]|-?\d+,)""")
NULL_ELEMENTS = ("null", "NULL", "None", "nan", "NaN")


class TextParser:
    """Subclasses are frozen dataclasses, and small files with equal parsers are parsed together."""

    def parse(self, group: ChunkGroup) -> ParseResult:
        raise NotImplementedError

    def align_chunks(self, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        """Return `chunks` cut at row boundaries, for a format whose rows can span lines."""
        return chunks

    def ends_at_row_boundary(self, chunk: Chunk) -> bool:
        return True


def describe_separator(separator: str | None) -> str:
    if separator is None:
        return "separated by whitespace"
    name = format_separator(separator)
    return f"separated by {name}s" if name.isalpha() else f"separated by '{name}'"


def to_single_byte(delimiter: str) -> str:
    """Return `delimiter` as the kernels see it."""
    return delimiter if len(delimiter.encode()) == 1 else SUBSTITUTE_DELIMITER


def supports_quoting(separator: str) -> bool:
    """Hive's text format has no quoting, and neither has a file with a multi-byte delimiter."""
    return to_single_byte(separator) == separator and (separator >= " " or separator == "\t")


def split_csv_row(text: str, separator: str) -> list[str] | None:
    """Return the cells, or None if the quoting is invalid. `""` and `\\"` both escape a quote."""
    if '"' not in text or not supports_quoting(separator):
        return text.split(separator)
    text = text.rstrip(" \r")
    doubled = re.sub(r'\\[\\"]', lambda match: match[0].replace('\\"', '""'), text)
    for row in (doubled, text):
        rows = csv.reader(
            [row], delimiter=separator, skipinitialspace=separator != " ", strict=True
        )
        with suppress(csv.Error):
            return next(rows)
    return None


def normalize_unicode_spaces(data: bytes, separator: str | None) -> bytes:
    """Replace non-ASCII whitespace with a space where it separates or surrounds a field."""
    if data.isascii():
        return data
    text, boundaries = data.decode(), f'{separator or ""}\t\r\n"'
    if not any(space in text for space in UNICODE_SPACES):
        return data

    def replace_run(run: re.Match[str]) -> str:
        is_at_boundary = text[run.start() - 1] in boundaries or text[run.end()] in boundaries
        return " " if separator is None or is_at_boundary else run[0]

    return re.sub(f"[ {UNICODE_SPACES}]{{2,}}|[{UNICODE_SPACES}]", replace_run, text).encode()


def are_bracketed_lists(cells: Iterable[str], null_words: Iterable[str] = ("",)) -> bool:
    """Return whether most `cells` are lists in brackets, rather than ids such as `{3F2504E0}`."""
    nulls = {*null_words, *NULL_LIKE_WORDS}
    values = [cell for cell in cells if cell not in nulls]
    bracketed = [
        cell
        for cell in values
        if cell[0] + cell[-1] in ("[]", "{}") or (cell[-1] == ")" and TUPLE_START.match(cell))
    ]
    has_list_syntax = any(re.search(r"""[\s,'"]|^..$""", cell) for cell in bracketed)
    return 2 * len(bracketed) > len(values) and has_list_syntax


def parse_list_element(element: str) -> str:
    """Return the id, or "" for a null. An invalid escape gives a NUL, which makes a bad line."""
    element = element.strip()
    if not element.startswith(("'", '"')):
        return "" if element in NULL_ELEMENTS else element
    if "\\" not in element:
        return element[1:-1]
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError):
            return str(parse(element).encode().decode())
    return "\0"
