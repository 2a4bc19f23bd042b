"""Parsing a batch of table rows: first the `where` conditions, then the id columns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from incommon.config.conditions import Condition
from incommon.config.option_style import format_option_name
from incommon.config.reading import ReadOptions
from incommon.errors import Refusal
from incommon.formats.parsers import arrow
from incommon.formats.parsers.column_selection import ColumnRequest
from incommon.formats.parsers.conditions import (
    INVALID,
    MATCH,
    NO_MATCH,
    describe_invalid,
    evaluate_condition,
    format_values,
    translate_type_errors,
)
from incommon.formats.parsers.id_columns import IdColumnParser, RowLocator, TableKind
from incommon.formats.parsers.results import MAX_LISTED_VALUES, ParseResult, get_bad_line_limit
from incommon.jit.arrays import BoolMask, Int32Array, UInt8Array

VALUE_SAMPLE_ROWS = 1 << 16


@dataclass(frozen=True)
class RowParser:
    """Parses batches that have the id columns, followed by one column for each condition.

    `partition_values` has the value of the owner column and of the item column where that is a
    partition key. The batch does not have such a column.
    """

    id_parser: IdColumnParser
    conditions: tuple[Condition, ...]
    partition_values: tuple[str | None, ...]

    @classmethod
    def from_request(
        cls,
        request: ColumnRequest,
        names: Sequence[str],
        samples: Sequence[Sequence[object]],
        read_options: ReadOptions,
        kind: TableKind,
    ) -> RowParser:
        """`names` and `samples` begin with those of the id columns that the file stores."""
        names = request.insert_partition_keys(names, str)
        samples = request.insert_partition_keys(samples, lambda _: [])
        id_parser = IdColumnParser.from_samples(names, samples, read_options, kind)
        return cls(id_parser, request.conditions, request.partition_values)

    def __str__(self) -> str:
        return str(self.id_parser)

    def parse(self, batch: Sequence[pa.Array], locator: RowLocator) -> ParseResult:
        id_count = len(batch) - len(self.conditions)
        id_columns, condition_columns = batch[:id_count], batch[id_count:]
        if any(arrow.is_list(column.type) for column in condition_columns):
            return self._parse_elements(batch, locator)
        outcomes = self._evaluate_conditions(condition_columns, locator)
        is_selected: BoolMask = (outcomes == MATCH).all(axis=0)
        if is_selected.all():
            return self._parse_ids(id_columns, locator)
        mask = arrow.from_mask(is_selected)
        id_columns = [arrow.normalize_type(column).filter(mask) for column in id_columns]
        result = self._parse_ids(id_columns, locator.take_rows(np.flatnonzero(is_selected)))
        if not is_selected.any():
            values = sample_values(self.conditions, condition_columns)
            result = result._replace(filtered_values=values)
        is_filtered: BoolMask = (outcomes == NO_MATCH).any(axis=0)
        bad_lines, limit = [], get_bad_line_limit(self.id_parser.read_options)
        for row in np.flatnonzero(~(is_selected | is_filtered))[:limit].tolist():
            condition = self.conditions[outcomes[:, row].tolist().index(INVALID)]
            bad_lines.append(locator.make_bad_line(row, describe_invalid(condition)))
        return result.extend(bad_lines, filtered_rows=int(np.count_nonzero(is_filtered)))

    def select_rows(self, condition_columns: Sequence[pa.Array], locator: RowLocator) -> BoolMask:
        """Return the rows that satisfy every condition, or all rows if one tests list elements."""
        if any(arrow.is_list(column.type) for column in condition_columns):
            return np.ones(locator.row_count, np.bool_)
        return np.asarray((self._evaluate_conditions(condition_columns, locator) == MATCH).all(0))

    def _parse_elements(self, batch: Sequence[pa.Array], locator: RowLocator) -> ParseResult:
        """Parse each list element as a row, as for `events.item` where `events.type=order`."""
        id_count = len(batch) - len(self.conditions)
        indices = [index for index, column in enumerate(batch) if arrow.is_list(column.type)]
        condition = self.conditions[indices[-1] - id_count]
        if sum(index < id_count for index in indices) != 1:
            raise Refusal(
                f"{locator.source}: the condition {condition} tests the elements of a list, so "
                f"exactly one of {format_option_name('columns')} must be a list of those elements"
            )
        lengths = np.array([arrow.count_elements(batch[index]) for index in indices])
        has_elements = lengths.all(axis=0)
        if (is_unequal := has_elements & (lengths != lengths[0]).any(axis=0)).any():
            raise Refusal(
                f"{locator.make_bad_line(int(np.argmax(is_unequal)), '').location}: the condition "
                f"{condition} tests a list whose length differs from that of the list of ids"
            )
        rows = np.repeat(np.arange(locator.row_count, dtype=np.int32), lengths[0] * has_elements)
        mask = arrow.from_mask(has_elements)
        elements = [
            arrow.normalize_type(column).filter(mask).flatten()
            if index in indices
            else _take_lazily(column, rows)
            for index, column in enumerate(batch)
        ]
        result = self.parse(elements, locator.take_rows(rows))
        return result.extend(filtered_rows=int(np.count_nonzero(~has_elements)))

    def _parse_ids(self, id_columns: Sequence[pa.Array], locator: RowLocator) -> ParseResult:
        columns = list(id_columns)
        for index, value in enumerate(self.partition_values):
            if value is not None:
                rows = np.zeros(locator.row_count, np.int32)
                columns.insert(index, _take_lazily(arrow.from_strings([value]), rows))
        return self.id_parser.parse(columns, locator)

    def _evaluate_conditions(self, columns: Sequence[pa.Array], locator: RowLocator) -> UInt8Array:
        """Return the outcome of each condition for each row, with shape (conditions, rows)."""
        outcomes = np.empty((len(columns), locator.row_count), np.uint8)
        nulls = self.id_parser.read_options.null
        is_untyped = self.id_parser.kind in (TableKind.DELIMITED, TableKind.JSON)
        for index, (condition, column) in enumerate(zip(self.conditions, columns, strict=True)):
            with translate_type_errors(locator.source, condition):
                outcomes[index] = evaluate_condition(condition, column, nulls, is_untyped)
        return outcomes


def _take_lazily(column: pa.Array, rows: Int32Array) -> pa.Array:
    """Return `column[rows]` as a dictionary array, so that long values are not copied."""
    if pa.types.is_dictionary(column.type):
        return column.take(arrow.from_numbers(rows))
    return pa.DictionaryArray.from_arrays(arrow.from_numbers(rows), arrow.normalize_type(column))


def sample_values(
    conditions: Sequence[Condition], columns: Sequence[pa.Array]
) -> dict[str, list[str]]:
    """Return some distinct values of each condition's column, as text. A null is empty."""
    samples = {}
    for condition, column in zip(conditions, columns, strict=True):
        values = (column.flatten() if arrow.is_list(column.type) else column)[:VALUE_SAMPLE_ROWS]
        distinct = pc.unique(arrow.normalize_type(values))[: MAX_LISTED_VALUES + 1]
        samples[condition.column] = [text or "" for text in format_values(distinct).to_pylist()]
    return samples
