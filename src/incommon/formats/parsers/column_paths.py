"""Finding columns in an Arrow schema by name, number, dotted path or partition key."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa

from incommon.config.conditions import Condition
from incommon.config.reading import ReadOptions
from incommon.errors import Refusal
from incommon.formats.parsers import arrow, column_selection
from incommon.formats.parsers.column_selection import ColumnRequest, ColumnSummary
from incommon.jit.arrays import compute_offsets


class ColumnPath(NamedTuple):
    """The column `column_index` of a schema, then the struct `fields` below it.

    `type` is that of the values. It is one flat list if the path passes through any lists.
    """

    name: str
    column_index: int
    fields: tuple[str, ...]
    type: pa.DataType


class Selection(NamedTuple):
    """The columns to read: `paths` has those of ids, then one for each condition."""

    paths: list[ColumnPath]
    request: ColumnRequest = ColumnRequest()

    @property
    def conditions(self) -> tuple[Condition, ...]:
        return self.request.conditions

    @property
    def id_count(self) -> int:
        return len(self.paths) - len(self.conditions)

    def project_batch(self, get_column: Callable[[int], pa.Array]) -> pa.RecordBatch:
        """Return a batch of `paths`. `get_column` returns the top-level column of an index."""
        columns = [extract_values(get_column(p.column_index), p.fields) for p in self.paths]
        return pa.RecordBatch.from_arrays(columns, [path.name for path in self.paths])


def list_columns(schema: pa.Schema) -> list[ColumnPath]:
    return [ColumnPath(field.name, index, (), field.type) for index, field in enumerate(schema)]


def select_columns(source: str, schema: pa.Schema, read_options: ReadOptions) -> Selection:
    """Resolve the `columns` and the conditions of `read_options` in the table `source`."""

    def make_refusal(**details: str) -> Refusal:
        return column_selection.make_column_refusal(
            source, _summarize_columns(schema), read_options, **details
        )

    column_selection.validate_no_layout(source, read_options)
    if not read_options.has_id_columns:
        raise make_refusal()
    request = ColumnRequest.from_options(source, read_options).prefer_stored(schema.names)
    paths = [_resolve_path(name, schema, make_refusal) for name in request.stored_names]
    id_paths = paths[: len(paths) - len(request.conditions)]
    if len(set(id_paths)) < len(id_paths):
        raise make_refusal()
    for path in id_paths:
        if not arrow.is_id_type(path.type):
            raise make_refusal(cause=f"the column {path.name} has the type {path.type}, not ids")
    for condition, path in zip(request.conditions, paths[len(id_paths) :], strict=True):
        if pa.types.is_nested(arrow.get_element_type(path.type)):
            raise Refusal(
                f"{source}: the condition {condition} needs scalar values, but the column has the "
                f"type {path.type}"
            )
    return Selection(paths, request)


def extract_values(column: pa.Array, fields: Sequence[str]) -> pa.Array:
    """Return the values at `fields` below `column`. Lists on the path become one flat list."""
    if not fields:
        return column
    if pa.types.is_struct(column.type):
        # Unlike `field`, `flatten` makes a child null where its parent is.
        return extract_values(column.flatten()[column.type.get_field_index(fields[0])], fields[1:])
    values = extract_values(column.flatten(), fields)
    offsets = compute_offsets(arrow.count_elements(column))
    if arrow.is_list(values.type):
        values, offsets = values.flatten(), compute_offsets(arrow.count_elements(values))[offsets]
    return arrow.make_lists(column, offsets, values)


def _resolve_path(name: str, schema: pa.Schema, make_refusal: Callable[..., Refusal]) -> ColumnPath:
    """Return the column `name`. A name that contains dots takes precedence over a path."""
    paths = list_columns(schema)
    if (index := column_selection.find_column(name, schema.names)) is None:
        prefixes = (p for p in paths if name.casefold().startswith(f"{p.name.casefold()}."))
        paths = [leaf for path in prefixes for leaf in _walk_leaves(path)]
        if (index := column_selection.find_column(name, [path.name for path in paths])) is None:
            raise make_refusal(missing=name)
    return paths[index]


def _walk_leaves(path: ColumnPath) -> Iterator[ColumnPath]:
    """Yield the path of each leaf at or below `path`."""
    if pa.types.is_struct(path.type):
        for field in path.type:
            name, fields = f"{path.name}.{field.name}", (*path.fields, field.name)
            yield from _walk_leaves(ColumnPath(name, path.column_index, fields, field.type))
    elif arrow.is_list(path.type):
        for leaf in _walk_leaves(path._replace(type=path.type.value_type)):
            is_flattened = leaf.fields != path.fields and arrow.is_list(leaf.type)
            yield leaf if is_flattened else leaf._replace(type=pa.list_(leaf.type))
    else:
        yield path


def _summarize_columns(schema: pa.Schema) -> list[ColumnSummary]:
    # Older Hive and Impala store all text as binary. Next to a string column, binary is not text.
    has_strings = any(data_type in (pa.string(), pa.large_string()) for data_type in schema.types)
    unlikely_types = (*arrow.FLOAT_TYPES, *(pa.binary(), pa.large_binary()) * has_strings)

    def summarize_path(path: ColumnPath) -> ColumnSummary:
        element_type = arrow.get_element_type(path.type)
        is_unlikely = element_type in unlikely_types or bool(getattr(element_type, "scale", None))
        has_ids = arrow.is_id_type(path.type) and not is_unlikely
        return ColumnSummary(path.name, has_ids, arrow.is_list(path.type), path.type == pa.bool_())

    return [summarize_path(leaf) for path in list_columns(schema) for leaf in _walk_leaves(path)]
