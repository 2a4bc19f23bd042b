"""Checks that raise AmbiguousFormatError if a text file could be read in another way."""

import re
from collections import Counter
from collections.abc import Callable
from itertools import pairwise

from incommon.formats.parsers.results import NULL_LIKE_WORDS, Suggestion
from incommon.formats.sniffing.ambiguity import (
    AS_SETS,
    LIST_DELIMITERS,
    NO_HEADER,
    AmbiguousFormatError,
    are_column_names,
    detect_item_delimiter,
    detect_rare_delimiter,
    is_list_column,
    is_outlier_row,
    is_row_index,
    make_delimiter_error,
    suggest_columns,
    suggest_delimiter,
    suggest_item_delimiter,
    suggest_skipping,
)
from incommon.formats.sniffing.line_sample import (
    MIN_PATTERN_LINES,
    LineSample,
    SampleTable,
    is_majority,
    is_nearly_all,
)

QUOTED_PHRASE = re.compile(r'(?<!\S)"[^"\s]*\s[^"]*"(?!\S)')
ALPHABETIC_PHRASE = re.compile(r"(?<!\S)[^\W\d]{2,}[,:]? \S|\S [^\W\d]{2,}(?!\S)")
LIST_START = re.compile(r"""[\[({][^\])}]*$|[\[{].*[,'"].*[\]}]$""")
FLAG = re.compile(r"[\d.]{1,3}|true|false|[tfxyn?]|yes|no", re.IGNORECASE)


def check_plain_log(sample: LineSample) -> None:
    """Run each check that the settings do not make unnecessary, in order of precedence."""
    options = sample.read_options
    if options.comments is None:
        _check_hashtags(sample)
    if not sample.sets.rows:
        return
    is_layout_unset, is_delimiter_unset = options.is_layout_unset, options.delimiter is None
    # Most checks need several lines, and a log may consist of thousands of one-line files.
    has_several_lines = len(sample.lines) > 2
    if is_delimiter_unset:
        _check_rare_delimiter(sample)
    if is_layout_unset and has_several_lines:
        _check_matrix(sample.table)
    if options.header is None:
        _check_header(sample)
    if options.item_delimiter is None and is_layout_unset:
        _check_nested_lists(sample)
    if not options.null and has_several_lines:
        _check_padding(sample.sets)
    if is_layout_unset and (has_several_lines or options.delimiter == "\x01"):
        _check_table(sample, lambda lines: lines.body)
    may_have_names = is_layout_unset or options.layout == "baskets"
    if is_delimiter_unset and may_have_names and has_several_lines:
        _check_names_with_spaces(sample)
    if is_delimiter_unset:
        _check_mixed_delimiters(sample)
    if is_layout_unset and has_several_lines:
        _check_table(sample, lambda lines: lines.sets)
        _check_baskets(sample.sets)


def _check_hashtags(sample: LineSample) -> None:
    lines = [line for line in sample.lines if re.match(r"\s*#\w", line.text)]
    if len(lines) >= max(MIN_PATTERN_LINES / 2, len(sample.lines) / (2 if len(lines) < 20 else 10)):
        raise AmbiguousFormatError(
            lines[0],
            "many lines start with #, as comments do",
            Suggestion("they are data", {"comments": False}),
            Suggestion("they are comments", {"comments": True}),
        )


def _check_matrix(table: SampleTable) -> None:
    """Check for rows of one width in which a few values, such as 0 and 1, are repeated."""
    rows = [list(filter(None, row.cells[1:])) for row in table.rows[1:51]]
    if len(rows) < 3 or table.width < 4 or not table.is_uniform:
        return
    values = {value for row in rows for value in row}
    has_few_flags = len(values) <= min(table.width // 2, 11) and all(map(FLAG.fullmatch, values))
    if has_few_flags and is_majority(len(row) > len(set(row)) for row in rows):
        matrix = Suggestion("each column is an item, and 0 means no link", {"layout": "matrix"})
        raise AmbiguousFormatError(table.rows[0].line, "this could be a matrix", matrix, AS_SETS)


def _check_header(sample: LineSample) -> None:
    # A one-word title, such as a spreadsheet's `sep=;`, may precede a header.
    for index, (line, cells) in enumerate(sample.sets.rows[:3]):
        if not are_column_names(cells) and (index or not _has_title(sample)):
            continue
        rows = [row for row in sample.table.rows if row.line.number >= line.number]
        body = SampleTable(rows[1:], sample.table.separator)
        suggestions = [suggest_skipping(line), NO_HEADER]
        width = body.width - (not any(body.get_column(body.width - 1)))  # a trailing separator
        if rows and body.is_uniform and len(rows[0].cells) in (width, body.width) and width > 1:
            interpretation, settings = suggest_columns(body, rows[0].cells)
            title = {"skip_lines": line.number - 1} if index else {}
            suggestions.insert(0, Suggestion(interpretation, {**title, **settings}))
        raise AmbiguousFormatError(line, "this could be a header or a title", *suggestions)
    if re.fullmatch("sep=.", (line := sample.sets.rows[0].line).text):
        cause = "this could be a spreadsheet's delimiter declaration"
        raise AmbiguousFormatError(line, cause, suggest_skipping(line), NO_HEADER)


def _has_title(sample: LineSample) -> bool:
    if len(sample.lines) < 4:
        return False
    sets, table = sample.sets, sample.table
    tables = [sets] if table.separator == sets.separator else [sets, table]
    row_lists = ([row.cells for row in table.rows if row.cells[0]] for table in tables)
    return any(rows and is_outlier_row(rows[0], rows[1:]) for rows in row_lists)


def _check_padding(sets: SampleTable) -> None:
    rows = [row.cells for row in sets.rows]
    counts = Counter(row[-1] for row in rows if row[-1] in NULL_LIKE_WORDS)
    # A number is padding only if it is repeated at the end of a line.
    counts.update(row[-1] for row in rows if row[-3:] in (["0"] * 3, ["-1"] * 3) and row[3:])
    for word, count in counts.most_common(1):
        if count >= max(2, len(rows) / 20):
            raise AmbiguousFormatError(
                next(row.line for row in sets.rows if row.cells[-1] == word),
                f"{word} could be padding",
                Suggestion("it is a null", {"null": word}),
                Suggestion("it is an id", {"null": "\\N"}),
            )


def _check_table(sample: LineSample, get_table: Callable[[LineSample], SampleTable]) -> None:
    """Check for rows of one width of 3 or more, whose first column repeats or is an index."""
    table = get_table(sample)
    count, is_hive = len(table.rows), table.separator == "\x01"
    if table.width < 3 or not table.is_uniform or (count < MIN_PATTERN_LINES and not is_hive):
        return
    if _is_padded(table, sample.read_options.null):
        return
    is_table = is_hive or _has_index(table) or (repeats := table.count_repeats()) >= count / 5
    if is_table or (count >= 100 and (repeats or get_table(sample.extended).count_repeats())):
        cause = f"this could be a table of {table.width} columns"
        as_table = [suggest_columns(table)] if table.separator == sample.table.separator else []
        raise AmbiguousFormatError(table.rows[0].line, cause, *as_table, AS_SETS)


def _is_padded(table: SampleTable, nulls: tuple[str, ...]) -> bool:
    """Return whether the rows are pairs, or sets of many sizes, padded with empty cells."""
    masks = [[bool(cell) and cell not in nulls for cell in row.cells] for row in table.rows]
    sizes = set(map(sum, masks))
    has_gaps = any(mask != sorted(mask, reverse=True) for mask in masks)
    return max(sizes) < 3 or (len(sizes) > 2 and not has_gaps and not is_majority(map(all, masks)))


def _has_index(table: SampleTable) -> bool:
    """Numbered owners also count up, but an item of their sets can be in any column."""
    if not is_row_index(table.get_column(0)):
        return False
    columns = [set(table.get_column(index)) for index in range(1, min(table.width, 12))]
    share_values = table.width > 5 and all(left & right for left, right in pairwise(columns))
    return not share_values and any(len(values) > 1 for values in columns)


def _check_baskets(sets: SampleTable) -> None:
    """Check for first fields that repeat like popular items, or that count the later fields."""
    rows, line = [row.cells for row in sets.rows], sets.rows[0].line
    if len(rows) < 4 * MIN_PATTERN_LINES or 5 * sum(len(row) > 2 for row in rows) < len(rows):
        return
    for index in () if sets.is_uniform else (0, 1):
        is_count = (row[index : index + 1] == [str(len(row) - index - 1)] for row in rows)
        if is_nearly_all(sum(is_count), len(rows)):
            cause = f"field {index + 1} could count the items after it. If so, remove that field"
            raise AmbiguousFormatError(line, cause, AS_SETS)
    if len({row[0] for row in rows}) > 0.9 * len(rows):
        return
    first_fields = [row[0] for row in dict.fromkeys(map(tuple, rows))]
    counts, total = Counter(first_fields), len(first_fields)
    # An owner with several lines has only a few, and they are mostly consecutive.
    extra_runs = 1 + sum(left != right for left, right in pairwise(first_fields)) - len(counts)
    popular = [count for count in counts.values() if count >= 5]
    items = {item for row in rows for item in row[1:]}
    is_repeated = extra_runs >= total / 4 or (len(popular) > 1 and sum(popular) > total / 10)
    if is_repeated and is_majority(field in items for field in first_fields if counts[field] > 1):
        baskets = Suggestion("there is no owner, and each line is a basket", {"layout": "baskets"})
        cause = "the first fields could be items, because they repeat and also occur as items"
        raise AmbiguousFormatError(line, cause, baskets, AS_SETS)


def _check_rare_delimiter(sample: LineSample) -> None:
    """Check for a delimiter that is not detected automatically, such as `|` or a colon."""
    rows, is_layout_unset = sample.sets.rows, sample.read_options.is_layout_unset
    is_unsplit = len(rows) > 1 and is_nearly_all(sum(len(r.cells) == 1 for r in rows), len(rows))
    if delimiter := detect_rare_delimiter(rows, is_unsplit and is_layout_unset):
        detected = sample.sets.separator or ("\t" if "\t" in rows[0].line.text else " ")
        raise make_delimiter_error(rows[0].line, delimiter, detected)
    if is_layout_unset and is_majority(row.cells[0].endswith(":") for row in rows):
        settings = suggest_item_delimiter(sample.sets.separator or " ").settings
        suggestion = Suggestion("it is not part of the owner", {"delimiter": ":", **settings})
        raise AmbiguousFormatError(rows[0].line, "a colon could end the owner", suggestion, AS_SETS)


def _check_mixed_delimiters(sample: LineSample) -> None:
    """Check for whitespace mixed with commas, semicolons or quoted phrases."""
    rows, separator = sample.sets.rows, sample.sets.separator
    has_space = [" " in row.cells[0] for row in rows if len(row.cells) > 1]
    may_start_with_owner = sample.read_options.layout != "baskets" and "\t" not in rows[0].line.text
    if separator and has_space and all(has_space) and may_start_with_owner:
        interpretation, settings = suggest_item_delimiter(separator)
        raise AmbiguousFormatError(
            rows[0].line,
            f"both spaces and {separator!r} could separate the fields",
            Suggestion(f"a space ends the owner, and {interpretation}", settings),
            suggest_delimiter(separator),
        )
    lines = [row.line for row in rows if ";" in row.line.text]
    if separator == ";" and lines and "\t" in lines[0].text and 2 * len(lines) < len(rows):
        cause = "';' could separate items or be part of one"
        raise AmbiguousFormatError(lines[0], cause, *map(suggest_delimiter, ";\t"))
    if separator is None and sample.read_options.is_layout_unset and not sample.is_always_quoted:
        for line, _ in rows:
            if '"' in line.text and QUOTED_PHRASE.search(line.text):
                raise AmbiguousFormatError(
                    line,
                    "quotes could join these words or be part of them",
                    suggest_delimiter("\t" if "\t" in line.text else " "),
                    Suggestion("the quotes are parts of ids", AS_SETS.settings),
                )


def _check_names_with_spaces(sample: LineSample) -> None:
    """Check for phrases between tabs, which a plain log would split at spaces or commas."""
    table, rows = sample.body, sample.body.rows
    if table.separator != "\t":
        return
    phrase_rows = [row for row in rows if any(map(ALPHABETIC_PHRASE.search, row.cells))]
    if len(phrase_rows) < max(2, len(rows) / 10):
        return
    is_title_case = is_majority(re.search(r" [A-Z][a-z]", row.line.text) for row in phrase_rows)
    if table.width == 2 and table.is_uniform:
        # The owners are phrases, or they repeat, so that each row is one link.
        is_ambiguous = (
            (not sample.sets.separator and is_majority(" " in row.cells[0] for row in phrase_rows))
            or table.count_repeats() >= max(2, len(rows) / 5)
            or (is_title_case and len(rows) >= 100 and sample.extended.table.count_repeats() >= 3)
        )
    else:
        # If both tabs and spaces separate fields, the same words also occur alone between tabs.
        cells = {cell for row in rows for cell in row.cells}
        first_words = (cell.split()[0] for cell in cells if ALPHABETIC_PHRASE.search(cell))
        is_mixed = not is_title_case and is_majority(word in cells for word in first_words)
        has_several_tabs = 5 * sum(len(row.cells) > 2 for row in rows) > len(rows)
        is_ambiguous = not sample.sets.separator and has_several_tabs and not is_mixed
    if is_ambiguous:
        as_words = suggest_delimiter(" ") if sample.read_options.layout else AS_SETS
        cause = "these could be names with spaces"
        raise AmbiguousFormatError(phrase_rows[0].line, cause, suggest_delimiter("\t"), as_words)


def _check_nested_lists(sample: LineSample) -> None:
    """Check for brackets, or a second kind of delimiter, within the fields of most lines."""
    rows, separator = sample.sets.rows, sample.sets.separator
    text, line = "".join(row.line.text for row in rows), rows[0].line
    if separator is None and not any(character in text for character in f"{LIST_DELIMITERS}[({{"):
        return
    body = sample.body
    has_brackets = is_majority(
        row.line.text.rstrip(' ",')[-1:] in "])}" and any(map(LIST_START.match, row.cells))
        for row in rows
    )
    # `owner<TAB>a,b,c` is a plain log.
    is_plain = body.width == 2 and body.separator == "\t" and separator and not has_brackets
    is_plain = is_plain and detect_item_delimiter(body.get_column(1)) == separator
    columns = map(body.get_column, range(1, body.width)[:50])
    if body.is_uniform and not is_plain and any(map(is_list_column, columns)):
        cause = "a column could contain lists"
        raise AmbiguousFormatError(line, cause, suggest_columns(body), AS_SETS)
    if has_brackets:
        raise AmbiguousFormatError(
            line,
            "these look like printed tuples or lists, which are not supported. Save them as CSV, "
            "JSON lines or Parquet",
            Suggestion("the brackets are parts of ids", AS_SETS.settings),
        )
    if not body.is_uniform and (delimiter := detect_item_delimiter([r.cells[-1] for r in rows])):
        interpretation, settings = suggest_item_delimiter(delimiter)
        as_lists = Suggestion(interpretation, AS_SETS.settings | settings)
        raise AmbiguousFormatError(line, "the items could be lists", as_lists, AS_SETS)
    if body.is_uniform and body.width == 2 and separator == body.separator:
        check_item_lists(sample, body, 0, 1)


def check_item_lists(sample: LineSample, body: SampleTable, owner: int, item: int) -> None:
    """Check for several ids in each cell of the column `item`, whose owners are in `owner`."""
    cells = body.get_column(item)
    delimiter = detect_item_delimiter(cells)
    max_repeats = 1 if len(cells) >= 3 * MIN_PATTERN_LINES else 0
    has_spaces = len(cells) >= MIN_PATTERN_LINES and is_majority(" " in cell for cell in cells)
    # If owners do not repeat and the cells were single ids, every set would have one item.
    if not delimiter and has_spaces and body.count_repeats(owner) <= max_repeats:
        delimiter = " " if sample.extended.table.count_repeats(owner) <= max_repeats else None
    if delimiter:
        raise AmbiguousFormatError(
            next(row.line for row in body.rows if delimiter in "".join(row.cells[item : item + 1])),
            "the items could be lists",
            suggest_item_delimiter(delimiter),
            Suggestion("each is one id", {"item_delimiter": "none"}),
        )
