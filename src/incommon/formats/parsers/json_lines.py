"""The parser of tables that have a JSON object on each line."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import json as arrow_json

from incommon.config.conditions import Condition
from incommon.errors import Refusal
from incommon.formats.parsers import arrow
from incommon.formats.parsers.chunks import Chunk, ChunkGroup
from incommon.formats.parsers.column_paths import extract_values
from incommon.formats.parsers.id_columns import RowLocator
from incommon.formats.parsers.results import BadLine, ParseResult, get_bad_line_limit
from incommon.formats.parsers.rows import RowParser
from incommon.formats.parsers.text import COMMENT, TextParser
from incommon.jit.arrays import Int64Array

KeyPath = tuple[str, ...]

SCALAR_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
TYPE_SAMPLE_LINES = 30


@dataclass(frozen=True)
class JsonLinesParser(TextParser):
    """`paths` are those of the columns that `batch_parser` takes.

    `missing_paths` has each path that the file's first lines lack, with the message that refuses
    the file if no later line has it either.
    """

    paths: tuple[KeyPath, ...]
    batch_parser: RowParser
    missing_paths: tuple[tuple[KeyPath, str], ...] = field(default=(), compare=False)

    def __str__(self) -> str:
        return f"JSON lines {self.batch_parser}"

    def align_chunks(self, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        """Yield `chunks` unchanged, and refuse a file that ends without one of `missing_paths`."""
        missing = list(self.missing_paths)
        for chunk in chunks:
            missing = [entry for entry in missing if not _contains_path(chunk.text, entry[0])]
            yield chunk
        if missing:
            raise Refusal(missing[0][1])

    def parse(self, group: ChunkGroup) -> ParseResult:
        # Arrow is fast, but it accepts only the expected types, and does not locate a bad line.
        if (lines := _find_object_lines(group.text)) is not None:
            with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError, Refusal):
                if (batch := self._read_with_arrow(group.text, len(lines))) is not None:
                    return self.batch_parser.parse(batch, RowLocator.from_lines(group, lines))
        return self._parse_each_line(group)

    @property
    def _id_count(self) -> int:
        return len(self.paths) - len(self.batch_parser.conditions)

    def _read_with_arrow(self, text: bytes, row_count: int) -> list[pa.Array] | None:
        """Return the columns, or None if `text` does not have exactly `row_count` objects."""
        records = [record for path in self.paths for record in _sample_records(text, path)]
        schema = pa.schema(_infer_type(records, self.paths))
        table = arrow_json.read_json(
            pa.py_buffer(text),
            arrow_json.ReadOptions(use_threads=False, block_size=len(text) + 1),
            arrow_json.ParseOptions(schema, unexpected_field_behavior="ignore"),
        )
        if len(table) != row_count:
            return None
        batch = [extract_values(pa.concat_arrays(table[p[0]].chunks), p[1:]) for p in self.paths]
        if not all(arrow.is_id_type(column.type) for column in batch[: self._id_count]):
            return None
        # Types can change from one chunk to the next, so conditions always see text.
        return batch[: self._id_count] + [
            c.cast(pa.list_(pa.string()) if arrow.is_list(c.type) else pa.string())
            for c in batch[self._id_count :]
        ]

    def _parse_each_line(self, group: ChunkGroup) -> ParseResult:
        rows, lines, comment_count = [], [], 0
        bad_lines: list[BadLine] = []
        limit = get_bad_line_limit(self.batch_parser.id_parser.read_options)
        for index, line in enumerate(group.text.decode().split("\n")):
            if COMMENT[True].match(line):
                comment_count += 1
            elif line.strip() and len(bad_lines) < limit:
                try:
                    rows.append(self._parse_row(line))
                    lines.append(index)
                except (ValueError, RecursionError) as error:
                    bad_lines.append(group.make_bad_line(index, str(error)))
        locator = RowLocator.from_lines(group, np.array(lines, np.int64))
        indices = range(self._id_count, len(self.paths))
        conditions = [_make_column([row[index] for row in rows]) for index in indices]
        # The ids of a row that `where` removes may be of any type.
        is_selected = self.batch_parser.select_rows(conditions, locator)
        id_rows, is_valid = [], np.ones(len(rows), np.bool_)
        converters = [partial(convert_id, path) for path in self.paths[: self._id_count]]
        for index, row in enumerate(rows):
            try:
                values = row if is_selected[index] else [None, None]
                id_rows.append(list(map(_map_elements, converters, values, strict=False)))
            except ValueError as error:
                bad_lines.append(locator.make_bad_line(index, str(error)))
                is_valid[index] = False
        batch = [_make_column([row[n] for row in id_rows]) for n in range(self._id_count)]
        batch += [column.filter(arrow.from_mask(is_valid)) for column in conditions]
        result = self.batch_parser.parse(batch, locator.take_rows(np.flatnonzero(is_valid)))
        return result.extend(bad_lines, comment_lines=comment_count)

    def _parse_row(self, line: str) -> list[Any]:
        """Return the value at each path. Those for conditions are text."""
        try:
            record = json.loads(line)
        except json.JSONDecodeError as error:
            raise ValueError(f"not JSON ({error.msg}, at character {error.pos + 1})") from None
        if not isinstance(record, dict):
            raise ValueError("not a JSON object")
        row = [get_value(record, path) for path in self.paths]
        for index, condition in enumerate(self.batch_parser.conditions, self._id_count):
            row[index] = _map_elements(partial(_format_value, condition), row[index])
        return row


def _map_elements(convert: Callable[[object], str | None], value: object) -> object:
    return list(map(convert, value)) if isinstance(value, list) else convert(value)


def parse_records(lines: Iterable[str | bytes]) -> Iterator[dict[str, Any]]:
    for line in lines:
        with suppress(ValueError, RecursionError):
            if isinstance(record := json.loads(line), dict):
                yield record


def get_value(value: Any, path: KeyPath) -> Any:
    """Return the value at `path`, or None. Lists on the path become one flat list."""
    if not path:
        return value
    if isinstance(value, list):
        return [leaf for child in value for leaf in to_list(get_value(child, path))]
    return get_value(value.get(path[0]), path[1:]) if isinstance(value, dict) else None


def to_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _iterate_lines_with_key(text: bytes, key: str) -> Iterator[bytes]:
    """Yield the lines of `text` that contain `key` as a JSON string, with or without escapes."""
    unescaped = json.dumps(key, ensure_ascii=False).encode(errors="replace")
    for quoted in {json.dumps(key).encode(), unescaped}:
        end = 0
        while (offset := text.find(quoted, end)) >= 0:
            start, end = text.rfind(b"\n", 0, offset) + 1, text.index(b"\n", offset)
            yield text[start:end]


def _contains_path(text: bytes, path: KeyPath) -> bool:
    if not all(any(_iterate_lines_with_key(text, key)) for key in path):
        return False
    records = parse_records(_iterate_lines_with_key(text, path[-1]))
    parents = (parent for record in records for parent in to_list(get_value(record, path[:-1])))
    return any(isinstance(parent, dict) and path[-1] in parent for parent in parents)


def _sample_records(text: bytes, path: KeyPath) -> list[dict[str, Any]]:
    """Return the first records in `text` that have a value at `path`."""
    lines = islice(_iterate_lines_with_key(text, path[-1]), 30 * TYPE_SAMPLE_LINES)
    records = (r for r in parse_records(lines) if get_value(r, path) not in (None, []))
    return list(islice(records, TYPE_SAMPLE_LINES))


def _infer_type(values: Sequence[Any], paths: Sequence[KeyPath]) -> pa.DataType:
    """Return the Arrow type that fits most `values`, with only the fields on `paths`."""
    if lists := [value for value in values if isinstance(value, list)]:
        return pa.list_(_infer_type([child for value in lists for child in value[:10]], paths))
    if keys := dict.fromkeys(path[0] for path in paths if path):
        records = [value for value in values if isinstance(value, dict)]
        subpaths = {key: [path[1:] for path in paths if path[:1] == (key,)] for key in keys}
        return pa.struct((k, _infer_type([r.get(k) for r in records], subpaths[k])) for k in keys)
    counts = Counter(type(value) for value in values if type(value) in SCALAR_TYPES)
    commonest_type = max(counts, key=counts.__getitem__, default=str)
    return SCALAR_TYPES[float if float in counts else commonest_type]


def _find_object_lines(text: bytes) -> Int64Array | None:
    """Return the indices of the lines that are not empty, if each is enclosed in braces.

    No JSON value has `}` before `{`, so no object then spans lines, and counting the objects
    shows whether a line has two.
    """
    data = np.frombuffer(text, np.uint8)
    ends = np.flatnonzero(data == ord("\n"))
    starts = np.append(0, ends[:-1] + 1)[: len(ends)]
    ends -= data[ends - 1] == ord("\r")
    lines = np.flatnonzero(ends > starts)
    is_enclosed = (data[starts[lines]] == ord("{")) & (data[ends[lines] - 1] == ord("}"))
    return lines if len(lines) and is_enclosed.all() else None


def _make_column(values: Sequence[Any]) -> pa.Array:
    if not any(isinstance(value, list) for value in values):
        return pa.array(values, pa.string())
    return pa.array([[v] if isinstance(v, str) else v for v in values], pa.list_(pa.string()))


def convert_id(path: KeyPath, value: object) -> str | None:
    """Return `value` as text, or None for a null or NaN. Raises ValueError if it is no id."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    if value is None or value != value:
        return None
    if type(value) not in (str, int):
        raise ValueError(f"{'.'.join(path)} is neither text nor an integer")
    return _validate_text(str(value))


def _format_value(condition: Condition, value: object) -> str | None:
    if isinstance(value, list | dict):
        raise ValueError(f"the condition {condition} needs scalar values, not objects or lists")
    if value is None or value != value:
        return None
    return _validate_text(value) if isinstance(value, str) else json.dumps(value)


def _validate_text(text: str) -> str:
    """Raise a ValueError if an escape has produced a lone surrogate."""
    return text.encode().decode()
