"""One-hot tables: a row for each owner, and a column for each item."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from incommon.config.option_style import format_option_name
from incommon.config.reading import ReadOptions
from incommon.errors import Refusal
from incommon.formats.parsers import arrow
from incommon.formats.parsers.id_columns import (
    ColumnValues,
    IdColumn,
    IdColumnParser,
    RowLocator,
    TableKind,
)
from incommon.formats.parsers.results import EncodedIds, ParseResult, list_null_values
from incommon.jit.arrays import BoolMask, compute_offsets
from incommon.sets import ids

NO_LINK, LINK, INVALID, NEGATIVE = range(4)
ERROR_CAUSES = {
    INVALID: "a cell is neither a number nor true or false",
    NEGATIVE: "a cell is negative, so it is unclear whether it is a link",
}
FLAG_WORDS = dict.fromkeys(("true", "t", "yes", "y", "x", "1", "1.0"), LINK)
FLAG_WORDS |= dict.fromkeys(("false", "f", "no", "n", "?", "", "0", "0.0"), NO_LINK)
MAX_DISTINCT_COUNTS = 20  # a longer column of counts repeats a value, if only 0


class PandasIndex(NamedTuple):
    """The index of a matrix from pandas. Without `labels`, it is the table's first column."""

    is_named: bool
    labels: range | None = None

    @property
    def is_default(self) -> bool:
        """Whether pandas only numbered the rows."""
        labels = self.labels
        return not self.is_named and labels is not None and (labels.start, labels.step) == (0, 1)

    @classmethod
    def from_schema(cls, source: str, schema: pa.Schema) -> tuple[PandasIndex | None, int | None]:
        """Return the index in the pandas metadata of `schema`, and its column if it has one."""
        match (schema.pandas_metadata or {}).get("index_columns"):
            case [{"name": name, "start": start, "stop": stop, "step": step}]:
                return cls(name is not None, range(start, stop, step)), None
            case [str(name)] if name in schema.names:
                return cls(name != "__index_level_0__"), schema.names.index(name)
            case [_, _, *_]:
                raise Refusal(f"{source}: the index of a matrix must have one level, the owner")
        if "__index_level_0__" in schema.names:  # another library has rewritten the table
            return cls(is_named=False), schema.names.index("__index_level_0__")
        return None, None


@dataclass(frozen=True)
class MatrixParser:
    """Parses batches whose last columns are those of `items`.

    The owner is in `owner_column`, or else in `labels`, or else it is the number of the row or
    line. `is_numbered` says that it is a position rather than an id.
    """

    items: tuple[str, ...]
    id_parser: IdColumnParser
    owner_column: int | None = None
    labels: range | None = None
    is_numbered: bool = False
    conditions: tuple[()] = ()  # `where` can test only the partition keys of a matrix

    @classmethod
    def from_text(
        cls,
        names: Sequence[str] | None,
        width: int,
        first_column: Sequence[str],
        read_options: ReadOptions,
    ) -> MatrixParser:
        """Return the parser of a delimited table. Without `names`, items are numbered from 1."""
        # In a file of two rows flags need not repeat. An exported index has no name.
        is_binary = bool(names and names[0]) and set(first_column) <= {"0", "1", "True", "False"}
        has_owners = not (is_binary or are_flags(first_column))
        items = names[has_owners:] if names else map(str, range(1, width + 1 - has_owners))
        owner = IdColumn(names[0] if names else "1")
        id_parser = IdColumnParser(owner, IdColumn(""), read_options, TableKind.DELIMITED)
        return cls(tuple(items), id_parser, 0 if has_owners else None, is_numbered=not has_owners)

    @classmethod
    def from_batch(
        cls,
        source: str,
        sample: pa.RecordBatch,
        index: PandasIndex | None,
        read_options: ReadOptions,
        kind: TableKind,
    ) -> MatrixParser:
        """Return the parser of the typed table `source`, whose first rows are `sample`."""
        names, owner_column = sample.schema.names, _find_owner_column(source, sample, index)
        owner = IdColumn(names[owner_column or 0])
        id_parser = IdColumnParser(owner, IdColumn(""), read_options, kind)
        if owner_column is not None:
            return cls(tuple(names[owner_column + 1 :]), id_parser, owner_column)
        is_numbered = index is None or index.is_default
        # The default indexes of several files would collide, so files continue one numbering.
        labels = index.labels if index and (kind is TableKind.FRAME or not is_numbered) else None
        return cls(tuple(names), id_parser, None, labels, is_numbered)

    def __str__(self) -> str:
        owners = "numbered by line" if self.is_numbered else "in the index"
        if self.owner_column is not None:
            owners = f"in column {self.id_parser.owner.name or 1}"
        return f"with owners {owners} and a column for each of {len(self.items):,} items"

    def parse(self, batch: Sequence[pa.Array], locator: RowLocator) -> ParseResult:
        item_columns = batch[len(batch) - len(self.items) :]
        states = classify_cells(item_columns, self.id_parser.read_options.null).T
        is_link: BoolMask = states == LINK
        items = EncodedIds(ids.from_strings(self.items), np.nonzero(is_link)[1].astype(np.int32))
        errors = {cause: (states == state).any(axis=1) for state, cause in ERROR_CAUSES.items()}
        values = ColumnValues(items.drop_unused_ids(), compute_offsets(is_link.sum(axis=1)), errors)
        result = self.id_parser.combine_columns(self._parse_owners(batch, locator), values, locator)
        return result.mark_numbered() if self.is_numbered else result

    def _parse_owners(self, batch: Sequence[pa.Array], locator: RowLocator) -> EncodedIds:
        if self.owner_column is not None:
            parser, values = self.id_parser, batch[self.owner_column]
            return parser.parse_column(parser.owner, values, arrow.encode_runs, locator).encoded
        if self.labels is None:
            return EncodedIds.from_numbers(locator.get_row_numbers())
        rows = locator.first_row + np.arange(locator.row_count)
        return EncodedIds.from_numbers(self.labels.start + self.labels.step * rows)


def classify_cells(columns: Sequence[pa.Array], nulls: Sequence[str] = ()) -> NDArray[np.uint8]:
    """Return LINK, NO_LINK, INVALID or NEGATIVE for each cell, with shape (columns, rows).

    Columns of one type are classified together, since a wide table has few rows in a batch.
    """
    states = np.empty((len(columns), len(columns[0]) if columns else 0), np.uint8)
    indices_by_type: dict[pa.DataType, list[int]] = defaultdict(list)
    for index, column in enumerate(columns):
        indices_by_type[column.type].append(index)
    for indices in indices_by_type.values():
        values = pa.concat_arrays([columns[index] for index in indices])
        states[indices] = _classify_values(values, nulls).reshape(len(indices), states.shape[1])
    return states


def are_flags(values: Iterable[object]) -> bool:
    """Return whether `values` are repeated words such as 0 and 1, unlike names and owners."""
    counts = Counter(str(value).strip().lower().removeprefix("-") for value in values)
    return counts.keys() <= FLAG_WORDS.keys() and counts.total() > len(counts)


def _classify_values(values: pa.Array, nulls: Sequence[str]) -> NDArray[np.uint8]:
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if pa.types.is_boolean(values.type):
        return arrow.to_mask(values).view(np.uint8)
    if pa.types.is_nested(values.type):
        return np.full(len(values), INVALID, np.uint8)
    distinct, codes = arrow.encode_distinct(arrow.normalize_type(values))
    null_words = list_null_values(nulls)
    states = [NO_LINK if v in null_words else _classify_value(v) for v in distinct.to_pylist()]
    return np.array(states, np.uint8).take(codes)


def _classify_value(value: object) -> int:
    """Any positive number is a link, so counts and ratings are read too."""
    word = str(value).strip().lower()
    if word in FLAG_WORDS:
        return FLAG_WORDS[word]
    try:
        number = float(word)
    except ValueError:
        return INVALID
    return LINK if number > 0 else NEGATIVE if number < 0 else NO_LINK


def _find_owner_column(
    source: str, sample: pa.RecordBatch, index: PandasIndex | None
) -> int | None:
    """Return the column of `sample` that has the owners, or None if none does.

    An index has them, unless it is unnamed integers and the next column has ids. pandas gives
    such an index to every frame, and keeps it when rows are filtered.
    """
    first = int(index is not None and index.labels is None)
    index_column = 0 if first else None
    if index and (index.is_named or (first and not pa.types.is_integer(sample.column(0).type))):
        return index_column
    column, other_columns = sample.column(first), sample.columns[first + 1 : first + 101]
    if pa.types.is_nested(column.type):
        option = format_option_name("layout")
        raise Refusal(f"{source}: a matrix cannot have the type {column.type}. Remove {option}")
    values = column.to_pylist()
    non_null = [value for value in values if value is not None and value == value]
    is_number = bool(non_null) and isinstance(non_null[0], int | float)
    # Text such as x and y is flags only in a table whose other cells are text too.
    is_like_others = is_number or all(other.type == column.type for other in other_columns)
    if not non_null or (is_like_others and are_flags(non_null)) or set(non_null) <= {0, 1}:
        return index_column
    if index is None or not is_number:
        return first
    if not other_columns or any(value % 1 for value in non_null):
        return index_column
    # The column has either integer ids or counts.
    is_one_hot = are_flags(value or 0 for other in other_columns for value in other.to_pylist())
    is_distinct = len(set(non_null)) == len(values)
    if index.is_default:
        return first if is_one_hot or is_distinct or all(values) else None
    if is_distinct and (is_one_hot or len(non_null) > MAX_DISTINCT_COUNTS):
        name = sample.schema.names[first]
        raise Refusal(
            f"{source}: the owners could be in the unnamed index or in the column {name}. In "
            f"pandas, choose with rename_axis('owner') or with set_index({name!r})"
        )
    return index_column
