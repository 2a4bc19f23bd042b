"""Detecting the header, width and columns of a delimited table, or the paths of JSON lines."""

from collections.abc import Iterator, Sequence
from typing import Any

from incommon.errors import Refusal
from incommon.formats.parsers.column_selection import (
    DUPLICATE_COLUMN_CAUSE,
    MAX_LISTED_COLUMNS,
    ColumnRequest,
    ColumnSummary,
    describe_missing_column,
    find_column,
    make_column_refusal,
    validate_no_layout,
    validate_no_row_conditions,
)
from incommon.formats.parsers.delimited import CsvParser
from incommon.formats.parsers.id_columns import TableKind
from incommon.formats.parsers.json_lines import (
    JsonLinesParser,
    KeyPath,
    convert_id,
    get_value,
    parse_records,
    to_list,
)
from incommon.formats.parsers.matrix import MatrixParser, are_flags
from incommon.formats.parsers.results import Suggestion
from incommon.formats.parsers.rows import RowParser
from incommon.formats.parsers.text import are_bracketed_lists
from incommon.formats.sniffing.ambiguity import (
    NO_HEADER,
    AmbiguousFormatError,
    are_column_names,
    detect_rare_delimiter,
    is_outlier_row,
    make_delimiter_error,
    suggest_columns,
    suggest_delimiter,
    suggest_skipping,
)
from incommon.formats.sniffing.heuristics import check_item_lists
from incommon.formats.sniffing.line_sample import Line, LineSample, SampleTable, is_majority

MAX_JSON_DEPTH = 20
ONE_COLUMN_CAUSE = "a table needs two columns, but this line has one"


def detect_csv_parser(sample: LineSample) -> CsvParser:
    """Return the parser of a delimited table. Raises AmbiguousFormatError."""
    options, table = sample.read_options, sample.table
    if options.layout == "matrix":
        return _detect_matrix_parser(sample)
    request = ColumnRequest.from_options(sample.chunk.source, options)
    if not request.partition_keys:
        _check_delimiter(sample)
    line, cells = table.rows[0]
    has_header = request.needs_header if options.header is None else options.header
    names = cells if has_header else [""] * table.width
    request = request.prefer_stored(names)
    indices = _find_columns(table, request, names)
    owner, item = indices[0], indices[-1 - len(request.conditions)]
    if options.header is None and not has_header:
        has_header = _detect_header(table, owner, item)
    body, names = (table.drop_first_row(), cells) if has_header else (table, [])
    width = _detect_width(sample, body, len(names) or table.width, (owner, item))
    if options.columns is None and width > 2:
        cause = f"this is a table of {width} columns"
        raise AmbiguousFormatError(line, cause, suggest_columns(body, names))
    columns, item_key = [body.get_column(owner), body.get_column(item)], request.partition_values[1]
    if not (options.item_delimiter or item_key or any(map(are_bracketed_lists, columns))):
        check_item_lists(sample, body, owner, item)
    labels = [(names and names[index]) or str(index + 1) for index in (owner, item)]
    parser = RowParser.from_request(request, labels, columns, options, TableKind.DELIMITED)
    header = line.text.encode() if has_header else None
    return CsvParser(options, table.separator, header, width, indices, parser)


def _detect_matrix_parser(sample: LineSample) -> CsvParser:
    options, table = sample.read_options, sample.table
    _check_delimiter(sample)
    validate_no_row_conditions(sample.chunk.source, options)
    line, cells = table.rows[0]
    has_header = not are_flags(cells[1:]) if options.header is None else options.header
    body = table.drop_first_row() if has_header else table
    if (width := _detect_width(sample, body, len(cells), ())) < 2:
        raise AmbiguousFormatError(line, ONE_COLUMN_CAUSE, suggest_skipping(line))
    names, header = ([*cells, ""][:width], line.text.encode()) if has_header else (None, None)
    parser = MatrixParser.from_text(names, width, body.get_column(0), options)
    return CsvParser(options, table.separator, header, width, tuple(range(width)), parser)


def _check_delimiter(sample: LineSample) -> None:
    """Check that the detected separator splits the rows into two or more columns."""
    options, table = sample.read_options, sample.table
    (line, cells), is_unsplit = table.rows[0], table.width == 1
    is_detected = options.delimiter is None and table.separator != "\x01"
    if is_detected and (is_unsplit or not table.is_uniform):
        delimiter = detect_rare_delimiter(table.rows, is_unsplit)
        if delimiter and delimiter != options.item_delimiter:
            raise make_delimiter_error(line, delimiter, table.separator or " ")
    if max(table.width, len(cells)) < 2:
        suggestions = map(suggest_delimiter, filter(line.text.__contains__, "\t;,| "))
        raise AmbiguousFormatError(line, ONE_COLUMN_CAUSE, *suggestions)


def _suggest_header_line(line: Line) -> Suggestion:
    return Suggestion("the preceding lines are a title", {"skip_lines": line.number - 1})


def _find_columns(table: SampleTable, request: ColumnRequest, names: list[str]) -> tuple[int, ...]:
    indices = [find_column(name, names) for name in request.stored_names]
    missing = request.stored_names[indices.index(None)] if None in indices else ""
    if not missing and (request.partition_keys or indices[0] != indices[1]):
        return tuple(index for index in indices if index is not None)
    cause = describe_missing_column(missing, names) if missing else DUPLICATE_COLUMN_CAUSE
    rows = table.rows[1:20] if missing and not missing.isdecimal() else []
    headers = [row.line for row in rows if find_column(missing, row.cells) is not None]
    suggestions = list(map(_suggest_header_line, headers[:1]))
    if table.width > 1 and len(table.rows[0].cells) == table.width:
        has_names = any(names) and not any(map(str.isdecimal, names))
        body, names = (table.drop_first_row(), names) if has_names else (table, [])
        suggestions.append(suggest_columns(body, names))
    raise AmbiguousFormatError(table.rows[0].line, cause, *suggestions)


def _detect_header(table: SampleTable, owner: int, item: int) -> bool:
    """Typical column names in the first row are a header. Other outlying words are ambiguous."""
    rows = [row for row in table.rows if len(row.cells) > max(owner, item)]
    pairs = [[row.cells[owner].lstrip("#"), row.cells[item]] for row in rows]
    for (line, _), pair in zip(rows[:3], pairs, strict=False):
        if are_column_names(pair):
            if line == table.rows[0].line:
                return True
            cause = "this could be a header"
            raise AmbiguousFormatError(line, cause, _suggest_header_line(line), NO_HEADER)
    if pairs and all(pairs[0]) and is_outlier_row(pairs[0], [p for p in pairs[1:] if p[0]]):
        line, cause = rows[0].line, "this could be a header or a title"
        raise AmbiguousFormatError(line, cause, suggest_skipping(line), NO_HEADER)
    return False


def _detect_width(
    sample: LineSample, body: SampleTable, width: int, id_indices: tuple[int, ...]
) -> int:
    """Return the column count, if the rows of `body` are consistent with the expected `width`."""
    if body.width > width and not any(any(row.cells[width:]) for row in body.rows):
        return body.width  # each row has a trailing separator
    if len(body.rows) < 3 or is_majority(len(row.cells) == width for row in body.rows):
        return width
    if sample.read_options.list_separator and max(len(row.cells) for row in body.rows) <= width:
        return width  # the lists of most rows are empty
    if not body.is_uniform:
        as_sets = Suggestion("each line is an owner and all its items", {"columns": "all"})
        cause = "the lines have many widths, so this is not a table"
        raise AmbiguousFormatError(body.rows[0].line, cause, as_sets)
    # R writes no name for the column of row names.
    shift, line = body.width == width + 1 and not body.count_repeats(), sample.table.rows[0].line
    interpretation, settings = suggest_skipping(line)
    settings["header"] = False
    if id_indices:
        settings["columns"] = ",".join(str(index + 1 + shift) for index in id_indices)
    cause = f"this line has {width} columns, but the following rows have {body.width}"
    raise AmbiguousFormatError(line, cause, Suggestion(interpretation, settings))


def detect_json_parser(sample: LineSample, is_extended: bool = False) -> JsonLinesParser:
    """Resolve the columns in `sample`, or in the extended sample if it lacks one of them."""
    source, options = sample.chunk.source, sample.read_options
    location = f"{source}, line {sample.lines[0].number}"
    if not (records := list(parse_records(line.text for line in sample.lines))):
        raise Refusal(f"{location}: this starts like JSON lines, but no line is valid JSON")
    validate_no_layout(location, options)
    keys = list(dict.fromkeys(key for record in records for key in record))
    leaves = list(dict.fromkeys(path for record in records for path in _walk_leaves(record)))

    def make_refusal(**details: str) -> Refusal:
        summaries = [_summarize_path(records, path) for path in leaves[: MAX_LISTED_COLUMNS + 1]]
        return make_column_refusal(location, summaries, options, **details)

    request = ColumnRequest.from_options(source, options).prefer_stored(keys)
    matches = [_find_path(name, keys, leaves) for name in request.stored_names]
    is_unresolved = not options.has_id_columns or None in matches
    if is_unresolved and not is_extended and sample.extended is not sample:
        return detect_json_parser(sample.extended, is_extended=True)
    paths, missing_paths, id_count = [], [], len(matches) - len(request.conditions)
    for index, (name, match) in enumerate(zip(request.stored_names, matches, strict=True)):
        paths.append(match or tuple(name.split(".")))
        # A file may have only events that `where` removes, and those need not have the ids.
        if match is None and (index >= id_count or not request.conditions):
            missing_paths.append((paths[-1], str(make_refusal(missing=name))))
    id_paths = paths[:id_count]
    if not options.has_id_columns or len(set(id_paths)) < id_count:
        raise make_refusal()
    for path in id_paths:
        if path not in leaves and any(leaf[: len(path)] == path for leaf in leaves):
            raise make_refusal(cause=f"{'.'.join(path)} contains objects, which are not ids")
    columns = [[get_value(record, path) for record in records] for path in id_paths]
    names = [".".join(path) for path in id_paths]
    parser = RowParser.from_request(request, names, columns, options, TableKind.JSON)
    return JsonLinesParser(tuple(paths), parser, tuple(missing_paths))


def _walk_leaves(value: object, path: KeyPath = (), depth: int = 0) -> Iterator[KeyPath]:
    """Yield the path of each leaf below `value`. Lists do not add to a path."""
    if isinstance(value, dict) and depth < MAX_JSON_DEPTH:
        for key, child in value.items():
            yield from _walk_leaves(child, (*path, key), depth + 1)
    elif isinstance(value, list) and depth < MAX_JSON_DEPTH:
        for child in value[:10]:
            yield from _walk_leaves(child, path, depth + 1)
    elif value is not None:
        yield path


def _find_path(name: str, keys: Sequence[str], paths: Sequence[KeyPath]) -> KeyPath | None:
    """Return the column `name`. One of the top-level `keys` takes precedence over `paths`."""
    if (index := find_column(name, keys)) is not None:
        return (keys[index],)
    index = None if name.isdecimal() else find_column(name, [".".join(path) for path in paths])
    return None if index is None else paths[index]


def _summarize_path(records: Sequence[dict[str, Any]], path: KeyPath) -> ColumnSummary:
    values = [get_value(record, path) for record in records]
    try:
        ids = [convert_id(path, leaf) for value in values for leaf in to_list(value)]
    except ValueError:
        ids = []
    return ColumnSummary(".".join(path), any(ids), any(isinstance(v, list) for v in values))
