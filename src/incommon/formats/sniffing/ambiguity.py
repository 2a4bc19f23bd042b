"""The error for an ambiguous file, suggested settings, and tests on sampled cells."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from incommon.config.reading import format_separator
from incommon.formats.parsers.column_selection import is_selectable
from incommon.formats.parsers.results import Suggestion
from incommon.formats.parsers.text import are_bracketed_lists
from incommon.formats.sniffing.line_sample import Line, Row, SampleTable, is_majority, is_nearly_all

LIST_DELIMITERS = "\x02|;,"
INDEX_NAMES = ("", "#", "index", "row", "unnamed: 0")
HEADER_WORDS = (
    "user|owner|customer|member|account|device|phone|imei|picture|pic|photo|image|img|product|item|"
    "app|application|package|pkg|movie|business|node|friend|link|source|src|target|dst|from|to|"
    "tag|post|order|title|isbn|book|song|artist|track|session|transaction|basket|sku|"
    "related|installed|similar|id|uid|name|list|key|value|set|no|"
    "用户|应用|图片|相关|设备|列表|编号|名称|名"
)
COLUMN_NAME = re.compile(rf"(?:(?:{HEADER_WORDS})s?[ _.-]?){{1,4}}", re.IGNORECASE)
AS_SETS = Suggestion("each line is an owner and its items", {"layout": "sets"})
NO_HEADER = Suggestion("the first line is data", {"header": False})


class AmbiguousFormatError(Exception):
    """`line` has several interpretations. The most likely of `suggestions` comes first."""

    def __init__(self, line: Line, cause: str, *suggestions: Suggestion) -> None:
        self.line, self.cause, self.suggestions = line, cause, suggestions


def suggest_delimiter(delimiter: str) -> Suggestion:
    value = format_separator(delimiter)
    return Suggestion(f"{delimiter!r} separates the fields", {"delimiter": value})


def suggest_item_delimiter(delimiter: str) -> Suggestion:
    value = format_separator(delimiter)
    return Suggestion(f"{delimiter!r} separates items", {"item_delimiter": value})


def make_delimiter_error(line: Line, delimiter: str, detected: str) -> AmbiguousFormatError:
    suggestions = map(suggest_delimiter, (delimiter, detected))
    return AmbiguousFormatError(line, f"{delimiter!r} could separate the fields", *suggestions)


def suggest_skipping(line: Line) -> Suggestion:
    return Suggestion("it is skipped", {"skip_lines": line.number})


def suggest_columns(body: SampleTable, names: Sequence[str] = ()) -> Suggestion:
    """Assume that the owner is the first column after any index, and that a list has the items."""
    has_index = names[0].lower() in INDEX_NAMES if names else is_row_index(body.get_column(0))
    width = len(names) or body.width
    owner = int(has_index and width > 2)
    list_columns = (n for n in range(owner + 1, width) if is_list_column(body.get_column(n)))
    item = next(list_columns, owner + 1)
    if owner and item > 2 and not names:  # each numbered owner has one row, with a list
        owner = 0
    if names and is_selectable(owner, names) and is_selectable(item, names):
        columns = [names[owner], names[item]]
    else:
        columns = [str(owner + 1), str(item + 1)]
    header = {"header": True} if names and all(map(str.isdecimal, columns)) else {}
    interpretation = "it is a table, and these are the owner and item columns"
    return Suggestion(interpretation, {"columns": ",".join(columns), **header})


def is_row_index(cells: Sequence[str]) -> bool:
    """Return whether `cells` count up from 0 or 1, as an exported index does."""
    numbers = [int(cell) for cell in cells if cell.isdecimal() and len(cell) < 20]
    increments = sum(after == before + 1 for before, after in pairwise(numbers))
    return len(numbers) > 2 and numbers[0] <= 1 and is_nearly_all(increments + 2, len(cells) + 1)


def detect_item_delimiter(cells: Sequence[str]) -> str | None:
    """Return a character that separates ids within `cells`. One in every cell is part of an id."""
    text = "".join(cells)
    for delimiter in (candidate for candidate in LIST_DELIMITERS if candidate in text):
        counts = [cell.count(delimiter) for cell in cells if cell]
        list_count = sum(map(bool, counts))
        # Titles contain commas and semicolons, so those must be in most cells.
        is_common = is_majority(counts) if delimiter in ";," else 10 * list_count > len(counts)
        single_count = counts.count(1) + counts.count(0) * (f"{delimiter} " in text)
        is_part_of_ids = is_nearly_all(single_count, len(counts))
        if delimiter == "\x02" or (list_count >= 3 and is_common and not is_part_of_ids):
            return delimiter
    return None


def is_list_column(cells: Sequence[str]) -> bool:
    return are_bracketed_lists(cells) or detect_item_delimiter(cells) is not None


def detect_rare_delimiter(rows: Sequence[Row], is_unsplit: bool) -> str | None:
    """Return a delimiter within most first cells. If rows have one cell, more are considered."""
    cells = [row.cells[0] for row in rows if row.cells]
    text, unlikely = "".join(cells), ("\x1f", "^", "~", "，", "、", ":") if is_unsplit else ()
    for delimiter in ("\x01", "||", "|", "::", *unlikely):
        if delimiter in text and is_majority(delimiter in cell for cell in cells):
            # An IPv6 address contains one `::`.
            is_repeated = is_majority(row.line.text.count(delimiter) > 1 for row in rows)
            if delimiter != "::" or is_unsplit or is_repeated:
                return delimiter
    return None


def are_column_names(cells: Sequence[str]) -> bool:
    """Return whether a row starts like `user_id, app1`. Data such as `user1, app1` does not."""
    if len(cells) < 2:
        return False
    owner, item = cells[0].strip('"'), cells[1].strip('"').rstrip("0123456789")
    return bool(COLUMN_NAME.fullmatch(owner) and COLUMN_NAME.fullmatch(item))


def is_outlier_row(row: list[str], other_rows: list[list[str]]) -> bool:
    """Return whether `row` has only words of its own, and starts unlike the other owners."""
    words = " ".join(row).split()
    if len(other_rows) < 3 or not any(re.search(r"[^\W\d]{2}", word) for word in words[1:]):
        return False
    style, styles = _classify_word(words[0]), [_classify_word(other[0]) for other in other_rows]
    has_mixed_styles = max(Counter(styles).values()) < 0.7 * len(styles)
    # A second title line, or a header below it, may have the style of the first line.
    if style == "numbered" or style in styles[2:] or has_mixed_styles:
        return False
    return set(row).isdisjoint(cell for other in other_rows for cell in other)


def _classify_word(word: str) -> str:
    if any(character.isdigit() for character in word):
        return "numbered"
    return "capitalized" if word[0].isupper() else "lowercase"
