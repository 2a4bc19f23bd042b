"""Parsing the owner and item columns of a table, for every file format and for frames."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum, auto
from itertools import starmap
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from incommon.config.option_style import format_options
from incommon.config.reading import ReadOptions
from incommon.errors import Refusal
from incommon.formats.parsers import arrow, results
from incommon.formats.parsers.chunks import ChunkGroup
from incommon.formats.parsers.results import (
    AmbiguousIdError,
    BadLine,
    EncodedIds,
    EncodedRows,
    ParseResult,
    Suggestion,
)
from incommon.formats.parsers.text import (
    ANY_LIST,
    LIST_ELEMENT,
    SIMPLE_LIST,
    are_bracketed_lists,
    parse_list_element,
)
from incommon.jit.arrays import (
    PADDING_BYTES,
    BoolMask,
    Int32Array,
    Int64Array,
    StringArray,
    compute_offsets,
)
from incommon.sets import ids

# pandas writes 2.0, R and spreadsheets 1e+05, and Java 1.2345678E7. Without a point or a plus
# sign, as in 12e45, it is more likely a hexadecimal id.
FLOAT = r"^-?(0|[1-9]\d{0,30})(\.0+|(\.\d{1,30})?[eE]\+\d\d?|\.\d{1,30}E\d\d?)$"
# From this value, spreadsheets round to six digits when they write an exponent with a plus sign.
MIN_ROUNDED_BY_SPREADSHEETS = 10**11
FLOATS_AS_TEXT = Suggestion("such ids are text, and distinct from integers", {"float_ids": False})

# Takes a mask of distinct ids, and returns the file, line and column of their first occurrence.
LocateIds = Callable[[BoolMask], str]


class TableKind(Enum):
    """How a table is stored. Ids are trimmed in every file format, but not in a frame."""

    DELIMITED = auto()
    JSON = auto()
    COLUMNAR = auto()
    FRAME = auto()


class RowLocator(NamedTuple):
    """Maps the `row_count` rows of a batch to their positions in `source`.

    `make_bad_line` takes a row's index in the batch and a cause. `get_row_numbers` returns each
    row's number in the whole input. `first_row` is the batch's offset in a typed table.
    """

    source: str
    row_count: int
    make_bad_line: Callable[[int, str], BadLine]
    get_row_numbers: Callable[[], Int64Array]
    first_row: int = 0

    @classmethod
    def from_lines(cls, group: ChunkGroup, line_indices: Int64Array) -> RowLocator:
        """Return the locator for rows that start at `line_indices` of `group`."""
        return cls(
            group.chunks[0].source,
            len(line_indices),
            lambda row, cause: group.make_bad_line(int(line_indices[row]), cause),
            lambda: group.get_line_numbers(line_indices),
        )

    def take_rows(self, rows: Int64Array | Int32Array) -> RowLocator:
        """Return the locator of a batch whose row `i` is row `rows[i]` of this one."""
        return self._replace(
            row_count=len(rows),
            make_bad_line=lambda row, cause: self.make_bad_line(int(rows[row]), cause),
            get_row_numbers=lambda: self.get_row_numbers()[rows],
        )


class IdColumn(NamedTuple):
    """A column whose text cells may be lists: split at `separator`, or written in brackets."""

    name: str
    separator: str | None = None
    is_bracketed: bool = False

    def describe_role(self, role: str) -> str:
        is_list = bool(self.separator or self.is_bracketed)
        return f"{'lists of ' * is_list}{role} in column {self.name}"


class ColumnValues(NamedTuple):
    """The ids of a column. A list column has row `offsets`, and a row mask for each error cause."""

    encoded: EncodedIds
    offsets: Int64Array | None = None
    errors: Mapping[str, BoolMask] = {}


@dataclass(frozen=True)
class IdColumnParser:
    """Parses batches of two columns, of which at most one holds lists."""

    owner: IdColumn
    item: IdColumn
    read_options: ReadOptions
    kind: TableKind

    @classmethod
    def from_samples(
        cls,
        names: Sequence[str],
        samples: Iterable[Iterable[object]],
        read_options: ReadOptions,
        kind: TableKind,
    ) -> IdColumnParser:
        """Detect bracketed lists in `samples`, the first cells of the two columns `names`."""

        def detect_column(name: str, sample: Iterable[object]) -> IdColumn:
            texts = (cell.strip() for cell in sample if isinstance(cell, str))
            is_list = are_bracketed_lists(texts, (*results.ALWAYS_NULL, *read_options.null))
            return IdColumn(name, is_bracketed=is_list and read_options.item_delimiter != "none")

        owner, item = map(detect_column, names, samples, strict=True)
        if read_options.item_delimiter == "brackets":
            item = IdColumn(item.name, is_bracketed=True)
        elif read_options.list_separator and not item.is_bracketed:
            item = IdColumn(item.name, read_options.list_separator)
        return cls(owner, item, read_options, kind)

    def __str__(self) -> str:
        return f"with {self.owner.describe_role('owners')} and {self.item.describe_role('items')}"

    def parse(self, batch: Sequence[pa.Array], locator: RowLocator) -> ParseResult:
        owners = self.parse_column(self.owner, batch[0], arrow.encode_runs, locator)
        items = self.parse_column(self.item, batch[1], arrow.encode_distinct, locator)
        if owners.offsets is None:
            return self.combine_columns(owners.encoded, items, locator)
        if items.offsets is not None:
            names = f"{self.owner.name} and {self.item.name}"
            raise Refusal(f"{locator.source}: the columns {names} both contain lists")
        result = self.combine_columns(items.encoded, owners, locator)
        sets = result.sets.transpose()
        return result._replace(sets=sets.take_owners(np.arange(len(sets), dtype=np.int32)))

    def combine_columns(
        self, owners: EncodedIds, items: ColumnValues, locator: RowLocator
    ) -> ParseResult:
        """Return the sets of the valid rows, and the other rows as bad lines."""
        offsets = np.arange(len(owners.codes) + 1) if items.offsets is None else items.offsets
        rows = EncodedRows(owners, items.encoded, offsets)
        errors = {cause: mask for cause, mask in items.errors.items() if mask.any()}
        for cause, find in (
            (results.LONG_ID_CAUSE, _find_long_ids),
            (results.ILLEGAL_ID_CAUSE, _find_illegal_ids),
        ):
            owner_mask, item_mask = find(owners.ids), find(items.encoded.ids)
            if owner_mask.any() or item_mask.any():
                errors[cause] = owner_mask[owners.codes] | (rows.count_items(item_mask) > 0)
        if errors:
            rows = rows.drop_rows(np.any(list(errors.values()), axis=0))
        limit = results.get_bad_line_limit(self.read_options)
        causes = {n: c for c, mask in errors.items() for n in np.flatnonzero(mask)[:limit].tolist()}
        bad_lines = list(starmap(locator.make_bad_line, causes.items()))
        return results.build_result(rows, self.read_options.null).extend(bad_lines)

    def parse_column(
        self, column: IdColumn, values: pa.Array, encode: arrow.Encoder, locator: RowLocator
    ) -> ColumnValues:
        try:
            if arrow.is_list(values.type):
                return self._parse_lists(values)
            if column.is_bracketed:
                return self._parse_bracketed(pc.utf8_trim_whitespace(arrow.to_text(values)))
            if column.separator:
                texts = self._trim_ids(arrow.to_text(values))
                parsed = self._parse_lists(pc.split_pattern(texts, column.separator))
            else:
                texts, codes = arrow.encode_as_text(values, encode)
                if arrow.get_integer_type(values.type):
                    return ColumnValues(EncodedIds(arrow.to_ids(texts), codes))
                parsed = ColumnValues(EncodedIds(self._to_trimmed_ids(texts), codes))
        except arrow.IdTypeError as error:
            raise make_id_type_refusal(locator.source, column.name, error) from None
        strings, codes = parsed.encoded

        def locate_ids(mask: BoolMask) -> str:
            row = int(np.argmax(mask[codes]))
            if parsed.offsets is not None:
                row = int(np.searchsorted(parsed.offsets, row, side="right")) - 1
            return f"{locator.make_bad_line(row, '').location}: the column {column.name}"

        _validate_null_words(strings, self.read_options.null, locate_ids)
        if self.kind is TableKind.DELIMITED:
            strings = _convert_float_ids(strings, self.read_options.float_ids, locate_ids)
        return parsed._replace(encoded=EncodedIds(strings, codes))

    def _trim_ids(self, texts: pa.Array) -> pa.Array:
        return texts if self.kind is TableKind.FRAME else pc.utf8_trim_whitespace(texts)

    def _to_trimmed_ids(self, texts: pa.Array) -> StringArray:
        strings = arrow.to_ids(texts)
        # Whitespace is at most a space, or else not ASCII and so negative as int8.
        has_whitespace = strings.data[:-PADDING_BYTES].view(np.int8).min(initial=127) <= ord(" ")
        return arrow.to_ids(self._trim_ids(texts)) if has_whitespace else strings

    def _parse_lists(self, lists: pa.Array) -> ColumnValues:
        texts, codes = arrow.encode_as_text(lists.flatten())
        return _group_elements(EncodedIds(self._to_trimmed_ids(texts), codes), lists)

    def _parse_bracketed(self, texts: pa.Array) -> ColumnValues:
        is_list = arrow.to_mask(pc.match_substring_regex(texts, SIMPLE_LIST))
        contents, separator = pc.utf8_trim(texts, "[]{}(), \n"), ","
        if not is_list.all():
            is_list = arrow.to_mask(pc.match_substring_regex(texts, ANY_LIST))
            contents = pc.replace_substring_regex(contents, f"({LIST_ELEMENT})[\\s,]*", "\\1\n")
            contents, separator = pc.utf8_rtrim(contents, "\n"), "\n"
        contents = pc.if_else(arrow.from_mask(is_list), contents, pa.nulls(len(texts), texts.type))
        lists = pc.split_pattern(contents, separator)
        elements, codes = arrow.encode_distinct(lists.flatten())
        strings = ids.from_strings(list(map(parse_list_element, elements.to_pylist())))
        is_invalid, nulls = ~is_list, results.list_null_values(self.read_options.null)
        other_cells = texts.filter(arrow.from_mask(is_invalid)).to_pylist()
        is_invalid[~is_list] = [cell not in nulls for cell in other_cells]
        option = format_options(item_delimiter="none")
        errors = {f"not a list in JSON or Python notation ({option} reads one id)": is_invalid}
        return _group_elements(EncodedIds(strings, codes), lists)._replace(errors=errors)


def make_id_type_refusal(source: str, column: str, error: arrow.IdTypeError) -> Refusal:
    expected = "Ids must be text or integers, or lists of them"
    return Refusal(f"{source}: the column {column} contains {error}. {expected}")


def _group_elements(elements: EncodedIds, lists: pa.Array) -> ColumnValues:
    """Group the flattened `elements` of `lists` by row. A null list becomes one null id."""
    lengths = arrow.count_elements(lists)
    if not lists.null_count:
        return ColumnValues(elements, compute_offsets(lengths))
    is_valid = arrow.to_mask(lists.is_valid())
    lengths += ~is_valid
    codes = np.full(lengths.sum(), elements.ids.size, np.int32)
    codes[np.repeat(is_valid, lengths)] = elements.codes
    strings = ids.concatenate_ids([elements.ids, ids.from_strings([""])])
    return ColumnValues(EncodedIds(strings, codes), compute_offsets(lengths))


def _find_long_ids(strings: StringArray) -> BoolMask:
    return strings.lengths > ids.MAX_ID_BYTES


def _find_illegal_ids(strings: StringArray) -> BoolMask:
    controls = np.flatnonzero(strings.data[:-PADDING_BYTES] <= ord("\r"))
    illegal = controls[np.isin(strings.data[controls], list(b"\0\t\n\r"))]
    mask = np.zeros(strings.size, np.bool_)
    mask[np.searchsorted(strings.ends, illegal, side="right")] = True
    return mask


def _validate_null_words(strings: StringArray, null: Sequence[str], locate: LocateIds) -> None:
    """Refuse words such as NA among `strings`, unless the setting `null` says what they are."""
    unlisted = [word for word in results.NULL_LIKE_WORDS if word not in null]
    if "\\N" in null or not (mask := results.match_words(strings, unlisted)).any():
        return
    present = [word for word in unlisted if results.match_words(strings, [word]).any()]
    raise AmbiguousIdError(
        f"{locate(mask)} contains {' and '.join(present)}, which could be a null or an id",
        Suggestion("it is a null", {"null": ",".join([*null, *present])}),
        Suggestion("it is an id", {"null": ",".join([*null, "\\N"])}),
    )


def _convert_float_ids(
    strings: StringArray, float_ids: bool | None, locate: LocateIds
) -> StringArray:
    """Return `strings` with `2.0` as `2` if `float_ids` is true. If it is None, refuse such an id.

    The messages do not quote the id, because it could be listed in `ignore_owners`.
    """
    data = strings.data[:-PADDING_BYTES]
    if float_ids is False or not ((data == ord(".")) | (data == ord("+"))).any():
        return strings
    texts = arrow.from_ids(strings)
    is_float = np.isin(strings.data[strings.starts], list(b"-0123456789"))
    candidates = texts.filter(arrow.from_mask(is_float))
    is_float[is_float.copy()] = arrow.to_mask(pc.match_substring_regex(candidates, FLOAT))
    if not is_float.any():
        return strings
    integers = list(map(_parse_exact_integer, texts.filter(arrow.from_mask(is_float)).to_pylist()))
    if None in integers:
        is_float[is_float.copy()] = [integer is None for integer in integers]
        raise AmbiguousIdError(
            f"{locate(is_float)} contains a float such as 1.2e+18, whose rounding merges distinct "
            "ids and requires an export as integers or text",
            FLOATS_AS_TEXT,
        )
    if float_ids is None:
        raise AmbiguousIdError(
            f"{locate(is_float)} contains an id such as 2.0, which could be the integer 2",
            Suggestion("2.0 and 2 are the same id", {"float_ids": True}),
            FLOATS_AS_TEXT,
        )
    indices = np.arange(strings.size)
    indices[is_float] = strings.size + np.arange(len(integers))
    converted = ids.from_strings(list(map(str, integers)))
    return ids.take_ids(ids.concatenate_ids([strings, converted]), indices)


def _parse_exact_integer(text: str) -> int | None:
    """Return the integer value of the float `text`, or None if it may have been rounded."""
    number = Decimal(text)
    limit = MIN_ROUNDED_BY_SPREADSHEETS if re.search(r"[eE]\+", text) else 2**53
    return int(number) if abs(number) < limit and number % 1 == 0 else None
