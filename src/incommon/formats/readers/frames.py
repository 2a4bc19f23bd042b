"""Reading data that is already in memory: frames, mappings and sparse matrices."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
import pyarrow as pa

from incommon.config.option_style import format_option_name
from incommon.config.reading import DEFAULT_READ_TUNING, ReadOptions, ReadTuning
from incommon.errors import Refusal
from incommon.formats.parsers.column_paths import Selection, list_columns
from incommon.formats.parsers.column_selection import find_column, validate_no_row_conditions
from incommon.formats.parsers.id_columns import TableKind
from incommon.formats.parsers.matrix import (
    ERROR_CAUSES,
    LINK,
    MatrixParser,
    PandasIndex,
    classify_cells,
)
from incommon.formats.parsers.results import ParseResult, ParseTask
from incommon.formats.readers.typed_tables import (
    SAMPLE_ROWS,
    TypedTable,
    enumerate_batches,
    resize_batches,
)
from incommon.jit.arrays import compute_offsets

CONVERSION_ERRORS = (
    *(pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError),
    *(OverflowError, UnicodeError),
)
# For Python integers that do not fit in int64.
WIDE_INTEGER_TYPES = (pa.uint64(), pa.decimal128(38, 0))


class FrameSource(NamedTuple):
    """A source for `InputReader`. Each id type is an Arrow integer type, or None for text."""

    name: str
    description: str
    tasks: Iterator[ParseTask]
    owner_type: pa.DataType | None
    item_type: pa.DataType | None


class _ArrowData(NamedTuple):
    """`batches` have the columns of `table.selection`. If `is_numbered`, owners are row numbers."""

    table: TypedTable
    batches: Iterable[pa.RecordBatch]
    is_numbered: bool = False


def make_frame_source(
    data: Any, read_options: ReadOptions, tuning: ReadTuning = DEFAULT_READ_TUNING
) -> FrameSource:
    """Accept anything with Arrow's stream interface, a mapping, or a SciPy sparse matrix."""
    name = f"the {type(data).__name__}"
    try:
        return _make_source(_convert_data(name, data, read_options), tuning.batch_cells)
    except CONVERSION_ERRORS as error:
        cause = "; ".join(map(str, error.args[:2]))
        raise Refusal(f"{name}: ids must be all text or all 64-bit integers ({cause})") from None


def _make_source(data: _ArrowData, batch_cells: int) -> FrameSource:
    table, paths = data.table, data.table.selection.paths
    is_matrix = table.read_options.layout == "matrix"
    id_types = [None, None] if is_matrix else list(map(table.get_integer_type, paths[:2]))
    batches = resize_batches(enumerate_batches(data.batches), table.selection.id_count, batch_cells)
    if (first := next(batches, None)) is None:
        return FrameSource(table.source, "a table with no rows", iter(()), *id_types)
    parser = table.make_parser(first.batch)
    if isinstance(parser, MatrixParser):
        index = parser.owner_column
        id_types[0] = pa.int64() if index is None else table.get_integer_type(paths[index])
    tasks = table.make_tasks(parser, chain([first], batches))
    if data.is_numbered:
        tasks = (partial(_parse_numbered, task) for task in tasks)
    return FrameSource(table.source, f"a table {parser}", tasks, *id_types)


def _parse_numbered(task: ParseTask) -> ParseResult:
    return task().mark_numbered()


def _convert_data(name: str, data: Any, read_options: ReadOptions) -> _ArrowData:
    if hasattr(data, "iloc"):
        return _convert_pandas(name, data, read_options)
    if not hasattr(data, "tocsr") and not isinstance(data, Mapping):
        return _convert_stream(name, data, read_options)
    for option in ("columns", "layout", "where"):
        if getattr(read_options, option):
            raise Refusal(f"{format_option_name(option)} does not apply to {name}")
    if hasattr(data, "tocsr"):
        return _convert_sparse_matrix(name, data, read_options)
    owners, item_lists = _convert_objects(list(data)), _convert_items(name, data)
    return _convert_sets(name, owners, item_lists, read_options)


def _add_default_columns(read_options: ReadOptions, column_count: int) -> ReadOptions:
    is_pair_table = column_count == 2 and read_options.is_layout_unset
    return replace(read_options, columns=("1", "2")) if is_pair_table else read_options


def _convert_stream(name: str, data: Any, read_options: ReadOptions) -> _ArrowData:
    if not hasattr(data, "__arrow_c_stream__"):
        raise Refusal(
            f"cannot read {name}: expected a path, a table with Arrow's stream interface, a "
            "mapping of owner to items or a SciPy sparse matrix"
        )
    try:
        stream = pa.RecordBatchReader.from_stream(data)
    except pa.ArrowInvalid:
        raise Refusal(f"cannot read {name}: expected a table, not one column") from None
    read_options = _add_default_columns(read_options, len(stream.schema))
    table = TypedTable.from_schema(name, stream.schema, read_options, TableKind.FRAME)
    return _ArrowData(table, (table.selection.project_batch(batch.column) for batch in stream))


def _convert_sets(
    name: str, owners: pa.Array, item_lists: pa.Array, read_options: ReadOptions
) -> _ArrowData:
    sets = pa.table({"owner": owners, "items": item_lists})
    return _convert_stream(name, sets, replace(read_options, layout=None))


def _convert_sparse_matrix(name: str, matrix: Any, read_options: ReadOptions) -> _ArrowData:
    if matrix.ndim != 2:
        raise Refusal(f"{name}: expected two dimensions, not {matrix.ndim}")
    rows = matrix.tocsr()
    if not rows.has_canonical_format or not (rows.data > 0).all():
        rows = rows.copy()
        rows.sum_duplicates()
        if (rows.data < 0).any():
            row = np.searchsorted(rows.indptr, np.argmax(rows.data < 0), side="right") - 1
            raise Refusal(f"{name}, row {row}: a cell is negative. Pass matrix > 0 or matrix != 0")
        rows.data[rows.data != rows.data] = 0  # NaN is a null
        rows.eliminate_zeros()
    columns = pa.LargeListArray.from_arrays(rows.indptr, rows.indices.astype("int64", copy=False))
    owners = pa.array(np.arange(rows.shape[0]))
    return _convert_sets(name, owners, columns, read_options)._replace(is_numbered=True)


def _convert_pandas(name: str, frame: Any, read_options: ReadOptions) -> _ArrowData:
    """The frame's own Arrow stream would convert every column, and fail on one that is not read."""
    if frame.ndim == 1:
        frame = frame.to_frame("items").reset_index(allow_duplicates=True)
    is_sparse = frame.shape[1] > 2 and all(map(_is_sparse, frame.dtypes.iloc[1:]))
    if read_options.layout == "matrix" or (is_sparse and read_options.is_layout_unset):
        return _convert_pandas_matrix(name, frame, replace(read_options, layout="matrix"))
    read_options = _add_default_columns(read_options, frame.shape[1])
    names, id_names = list(map(str, frame.columns)), read_options.columns or ()
    levels = [level for level in frame.index.names if isinstance(level, str) and level not in names]
    id_levels = [level for level in levels if level in id_names]
    requested = [*id_names, *(condition.column for condition in read_options.conditions)]
    other_levels = [level for level in levels if level in requested and level not in id_levels]
    names = [*id_levels, *names, *other_levels]

    def get_series(index: int) -> Any:
        if names[index] in levels:
            return frame.index.get_level_values(names[index]).to_series()
        return frame.iloc[:, index - len(id_levels)]

    indices = {index for column in requested for index in _find_roots(column, names)}
    arrays = {index: _convert_series(get_series(index)) for index in indices}
    schema = pa.schema(
        (column, arrays[n].type if n in arrays else _infer_type(get_series, n))
        for n, column in enumerate(names)
    )
    table = TypedTable.from_schema(name, schema, read_options, TableKind.FRAME)
    batches = pa.table({str(index): array for index, array in arrays.items()}).to_batches()
    getters = (partial(_get_column, batch) for batch in batches)
    return _ArrowData(table, map(table.selection.project_batch, getters))


def _convert_pandas_matrix(name: str, frame: Any, read_options: ReadOptions) -> _ArrowData:
    validate_no_row_conditions(name, read_options)
    labels, names = frame.index, list(map(str, frame.columns))
    if labels.nlevels > 1:
        raise Refusal(f"{name}: the index of a matrix must have one level, the owner")
    is_default = labels.name is None and labels.dtype.kind == "i"
    is_default = is_default and np.array_equal(labels, np.arange(len(labels)))
    index = PandasIndex(labels.name is not None, range(len(labels)) if is_default else None)
    series = [column for _, column in frame.items()]
    if not is_default:
        series, names = [labels.to_series(), *series], [str(labels.name or "index"), *names]
    if not frame.shape[1]:
        raise Refusal(f"{name}: a matrix needs a column for each item, but this has none")
    is_sparse = len(frame) and frame.shape[1] > 1 and all(map(_is_sparse, frame.dtypes.iloc[1:]))
    # Of a sparse frame only a sample is made dense, to find its owners.
    columns = [s.iloc[:SAMPLE_ROWS] for s in series[:100]] if is_sparse else series
    dense = pa.table(list(map(_convert_series, columns)), names[: len(columns)])
    if not is_sparse:
        selection = Selection(list_columns(dense.schema))
        table = TypedTable(name, read_options, TableKind.FRAME, selection, index)
        return _ArrowData(table, dense.to_batches())
    sample = dense.combine_chunks().to_batches()[0]
    owner = MatrixParser.from_batch(name, sample, index, read_options, TableKind.FRAME).owner_column
    first_item = 0 if owner is None else owner + 1
    item_lists = _convert_sparse_columns(name, series[first_item:], names[first_item:])
    owners = pa.array(np.arange(len(frame))) if owner is None else _convert_series(series[owner])
    return _convert_sets(name, owners, item_lists, read_options)._replace(is_numbered=owner is None)


def _is_sparse(dtype: Any) -> bool:
    """Return whether `dtype` is a pandas SparseDtype whose omitted cells are not links."""
    if not hasattr(dtype, "fill_value"):
        return False
    return dtype.fill_value is None or str(dtype.fill_value) in ("0", "0.0", "False", "nan", "<NA>")


def _convert_sparse_columns(name: str, series: Sequence[Any], items: Sequence[str]) -> pa.Array:
    """Return each row's list of `items`, without making the one-hot columns `series` dense."""
    row_count, linked_rows = len(series[0]), []
    for column in series:
        if _is_sparse(column.dtype):
            rows, values = column.array.sp_index.to_int_index().indices, column.array.sp_values
        else:
            rows, values = np.arange(row_count), column.to_numpy()
        states = classify_cells([pa.array(values, from_pandas=True)])[0]
        for state, cause in ERROR_CAUSES.items():
            if (states == state).any():
                raise Refusal(f"{name}, row {rows[np.argmax(states == state)] + 1}: {cause}")
        linked_rows.append(rows[states == LINK])
    rows = np.concatenate(linked_rows)
    codes = np.repeat(np.arange(len(series), dtype=np.int32), list(map(len, linked_rows)))
    values = pa.DictionaryArray.from_arrays(codes[np.argsort(rows)], pa.array(items))
    offsets = compute_offsets(np.bincount(rows, minlength=row_count))
    return pa.LargeListArray.from_arrays(offsets, values)


def _find_roots(column: str, names: Sequence[str]) -> list[int]:
    """Return the index of `column` in `names`, or those of the columns that it is a path into."""
    if (index := find_column(column, names)) is not None:
        return [index]
    path = column.casefold()
    return [n for n, name in enumerate(names) if path.startswith(f"{name.casefold()}.")]


def _get_column(batch: pa.RecordBatch, index: int) -> pa.Array:
    return batch.column(str(index))


def _infer_type(get_series: Callable[[int], Any], index: int) -> pa.DataType:
    """Return the type of a column that is not read, for the advice in a refusal."""
    with suppress(*CONVERSION_ERRORS, TypeError, ValueError):
        return _convert_series(get_series(index).iloc[:100]).type
    return pa.float64()


def _convert_series(series: Any) -> pa.Array:
    if hasattr(series.dtype, "fill_value"):
        series = series.sparse.to_dense()
    if series.dtype != object:
        return pa.array(series, from_pandas=True)
    with suppress(*CONVERSION_ERRORS):
        return pa.array(series, from_pandas=True)
    return _convert_objects([_convert_collection(value) for value in series])


def _convert_items(name: str, sets: Mapping[Any, Any]) -> pa.Array:
    rows = list(map(_convert_collection, sets.values()))
    for owner, items in zip(sets, rows, strict=True):
        if items is not None and not isinstance(items, list):
            raise Refusal(f"{name}: {owner!r} needs a list or a set of items, not {items!r:.60}")
    return _convert_objects(rows)


def _convert_collection(value: object) -> object:
    """Return a frozenset, a pandas array or any other collection as a list, which Arrow takes."""
    is_collection = isinstance(value, Iterable) and not isinstance(value, str | bytes | list)
    return list(value) if is_collection else value  # type: ignore[call-overload]


def _convert_objects(values: list[Any]) -> pa.Array:
    """Convert ids, or lists of ids. Integers take the first type that fits them all."""
    try:
        return pa.array(values, from_pandas=True)
    except pa.ArrowNotImplementedError:  # Arrow converts a UUID, but not a list of them
        return pa.array([v and [str(i) if isinstance(i, UUID) else i for i in v] for v in values])
    except OverflowError:
        has_lists = any(isinstance(value, list) for value in values)
        for wide in WIDE_INTEGER_TYPES:
            with suppress(*CONVERSION_ERRORS):
                return pa.array(values, pa.list_(wide) if has_lists else wide, from_pandas=True)
        raise
