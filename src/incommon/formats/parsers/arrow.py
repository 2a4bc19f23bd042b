"""Conversions between Arrow arrays, NumPy arrays and ids.

Nothing here builds an Arrow array from Python values, or calls `to_numpy`: either would make
pyarrow import pandas, which takes longer than a small job.
"""

import binascii
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from incommon.jit.arrays import (
    PADDING_BYTES,
    BoolMask,
    Int32Array,
    Int64Array,
    StringArray,
    compute_offsets,
    copy_with_padding,
)
from incommon.sets import dictionary, ids

STRING_TYPES = (pa.string(), pa.large_string(), pa.string_view())
# Older versions of Hive and Impala store text as binary.
TEXT_TYPES = (*STRING_TYPES, pa.binary(), pa.large_binary(), pa.binary_view(), pa.null())
FLOAT_TYPES = (pa.float32(), pa.float64())
LIST_TYPES = pa.ListType | pa.LargeListType | pa.FixedSizeListType
LIST_VIEW_TYPES = pa.ListViewType | pa.LargeListViewType
# Few of Arrow's compute functions accept these.
UNSUPPORTED_TYPES = (pa.string_view(), pa.binary_view(), pa.uuid(), pa.null())
RUN_SAMPLE_ROWS = 1000

# Returns a dictionary of values, and each element's index in it.
Encoder = Callable[[pa.Array], tuple[pa.Array, Int32Array]]


class IdTypeError(Exception):
    """A column's values are not ids. The message describes them."""


def is_list(data_type: pa.DataType) -> bool:
    return isinstance(data_type, LIST_TYPES | LIST_VIEW_TYPES) and not pa.types.is_map(data_type)


def get_element_type(data_type: pa.DataType) -> pa.DataType:
    """Return the type of the values in a list or a dictionary, or else `data_type` itself."""
    data_type = data_type.value_type if is_list(data_type) else data_type
    return data_type.value_type if pa.types.is_dictionary(data_type) else data_type


def get_integer_type(data_type: pa.DataType) -> pa.DataType | None:
    """Return the integer type of a column of ids, or None for text. Raises IdTypeError."""
    element_type = get_element_type(data_type)
    if element_type in TEXT_TYPES or element_type == pa.uuid():
        return None
    if pa.types.is_integer(element_type) or pa.types.is_decimal(element_type):
        return element_type
    if element_type in FLOAT_TYPES:  # pandas converts integers with nulls to floats
        return pa.int64()
    raise IdTypeError(f"values of the type {data_type}")


def is_id_type(data_type: pa.DataType) -> bool:
    try:
        get_integer_type(data_type)
    except IdTypeError:
        return False
    return True


def to_numbers(values: pa.Array) -> NDArray[Any]:
    """Return a NumPy view of numbers that have no nulls. Arrow's "float" is not NumPy's."""
    dtype = np.dtype("float32" if values.type == pa.float32() else str(values.type))
    if not len(values):
        return np.empty(0, dtype)
    return np.frombuffer(values.buffers()[1], dtype, len(values), values.offset * dtype.itemsize)


def to_mask(booleans: pa.Array) -> BoolMask:
    """Return `booleans` as a NumPy array, in which a null is false."""
    values = pc.and_kleene(booleans, booleans.is_valid())
    return to_numbers(values.cast(pa.uint8())).astype(np.bool_)


def fill_nulls(integers: pa.Array) -> Int64Array:
    """Return `integers` as a NumPy array, in which a null is 0."""
    filled = np.zeros(len(integers), np.int64)
    filled[to_mask(integers.is_valid())] = to_numbers(integers.drop_null())
    return filled


def count_elements(lists: pa.Array) -> Int64Array:
    """Return the length of each list, and 0 for a null."""
    return fill_nulls(pc.list_value_length(lists))


def from_numbers(numbers: NDArray[Any], data_type: pa.DataType | None = None) -> pa.Array:
    """Return a view of `numbers` as an Arrow array, whose type defaults to theirs."""
    data_type = data_type or pa.from_numpy_dtype(numbers.dtype)
    return pa.Array.from_buffers(data_type, len(numbers), [None, pa.py_buffer(numbers)])


def from_mask(mask: BoolMask) -> pa.Array:
    bits = pa.py_buffer(np.packbits(mask, bitorder="little"))
    return pa.Array.from_buffers(pa.bool_(), len(mask), [None, bits])


def from_strings(texts: Sequence[str]) -> pa.Array:
    encoded = [text.encode(errors="replace") for text in texts]
    offsets = compute_offsets(np.array(list(map(len, encoded)), np.int64))
    return _wrap_strings(offsets, b"".join(encoded))


def from_ids(strings: StringArray) -> pa.Array:
    """Return a view of `strings`, which must be contiguous."""
    return _wrap_strings(np.append(0, strings.ends), strings.data)


def make_lists(template: pa.Array, offsets: Int64Array, elements: pa.Array) -> pa.Array:
    """Return the lists of `elements` at `offsets`, with a null wherever `template` has one."""
    is_null = template.is_null() if template.null_count else None
    return pa.LargeListArray.from_arrays(from_numbers(offsets), elements, mask=is_null)


def encode_distinct(values: pa.Array) -> tuple[pa.Array, Int32Array]:
    """An `Encoder` whose dictionary has each distinct value once."""
    if values.type in (pa.string(), pa.large_string()) and not values.null_count:
        strings = to_ids(values)
        # `dictionary_encode` is faster than Arrow's, but takes no empty string and no NUL byte.
        if (strings.ends > strings.starts).all() and strings.data[:-PADDING_BYTES].all():
            distinct, codes = dictionary.dictionary_encode(strings)
            return from_ids(distinct), codes
    encoded = pc.dictionary_encode(values, null_encoding="encode")
    return encoded.dictionary, to_numbers(encoded.indices).copy()


def encode_runs(values: pa.Array) -> tuple[pa.Array, Int32Array]:
    """A faster `Encoder`, whose dictionary has one value for each run of equal values.

    If the first values have almost no runs, as in shuffled rows, `values` is its own dictionary.
    """
    if len(pc.run_end_encode(values[:RUN_SAMPLE_ROWS]).values) > 0.9 * RUN_SAMPLE_ROWS:
        return values, np.arange(len(values), dtype=np.int32)
    encoded = pc.run_end_encode(values)
    lengths = np.diff(to_numbers(encoded.run_ends), prepend=0)
    return encoded.values, np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)


def encode_as_text(
    values: pa.Array, encode: Encoder = encode_distinct
) -> tuple[pa.Array, Int32Array]:
    """Apply `encode`, and convert only its dictionary to text. Raises IdTypeError."""
    if pa.types.is_dictionary(values.type):
        used_indices, codes = encode(values.indices)
        return to_text(normalize_type(values.dictionary).take(used_indices)), codes
    distinct, codes = encode(normalize_type(values))
    return to_text(distinct), codes


def to_text(values: pa.Array) -> pa.Array:
    """Return ids of any type as `large_string`. Raises IdTypeError."""
    if pa.types.is_dictionary(values.type):
        return to_text(values.dictionary).take(values.indices)
    if values.type == pa.uuid():
        return _format_uuids(values)
    if pa.types.is_floating(values.type):
        values = _convert_floats(values)
    is_decimal = pa.types.is_decimal(values.type)
    try:
        if is_decimal and values.type.scale:
            values = values.cast(pa.decimal256(76, 0))
        texts = values.cast(pa.large_string())
        texts.validate(full=True)
    except pa.ArrowInvalid:
        cause = "a decimal that is not an integer" if is_decimal else "bytes that are not UTF-8"
        raise IdTypeError(cause) from None
    return texts


def to_ids(texts: pa.Array) -> StringArray:
    """Copy a `string` or `large_string` array. A null becomes an empty id."""
    if not len(texts):
        return ids.from_strings([])
    _, offset_buffer, data = texts.buffers()
    dtype = np.dtype(np.int32 if texts.type == pa.string() else np.int64)
    offsets = np.frombuffer(offset_buffer, dtype, len(texts) + 1, dtype.itemsize * texts.offset)
    text = copy_with_padding(data[int(offsets[0]) : int(offsets[-1])] if data else b"")
    offsets = np.subtract(offsets, offsets[0], dtype=np.int64)
    if not texts.null_count:
        return StringArray(text, offsets[:-1], offsets[1:])
    ends = np.where(to_mask(texts.is_valid()), offsets[1:], offsets[:-1])
    return ids.take_ids(StringArray(text, offsets[:-1], ends), np.arange(len(texts)))


def normalize_type(values: pa.Array) -> pa.Array:
    """Convert `UNSUPPORTED_TYPES` to text, also within a list or a dictionary."""
    if pa.types.is_dictionary(values.type) and values.type.value_type in UNSUPPORTED_TYPES:
        return pa.DictionaryArray.from_arrays(values.indices, to_text(values.dictionary))
    if is_list(values.type) and values.type.value_type in UNSUPPORTED_TYPES:
        offsets = compute_offsets(count_elements(values))
        return make_lists(values, offsets, to_text(values.flatten()))
    return to_text(values) if values.type in UNSUPPORTED_TYPES else values


def _wrap_strings(offsets: Int64Array, data: Any, validity: pa.Buffer | None = None) -> pa.Array:
    buffers = [validity, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)


def _format_uuids(uuids: pa.Array) -> pa.Array:
    """Return the canonical text, such as 123e4567-e89b-12d3-a456-426614174000."""
    storage, count, start = uuids.storage, len(uuids), 16 * uuids.storage.offset
    data = storage.buffers()[1][start : start + 16 * count] if count else b""
    digits = np.frombuffer(binascii.hexlify(data), np.uint8).reshape(count, 32)
    text = np.ascontiguousarray(np.insert(digits, [8, 12, 16, 20], ord("-"), axis=1)).ravel()
    validity = from_mask(to_mask(storage.is_valid())).buffers()[1]
    return _wrap_strings(np.arange(count + 1) * 36, text, validity)


def _convert_floats(floats: pa.Array) -> pa.Array:
    """Return `floats` as int64, with NaN as null. Raises IdTypeError unless all are exact."""
    floats = pc.if_else(pc.is_nan(floats), pa.nulls(len(floats), floats.type), floats)
    numbers = to_numbers(floats.drop_null())
    # From this magnitude, several integers round to the same float.
    limit = 2.0 ** (np.finfo(numbers.dtype).nmant + 1)
    if len(inexact := numbers[(numbers != np.floor(numbers)) | (np.abs(numbers) >= limit)]):
        raise IdTypeError(f"the float {inexact[0]}, which is not an exact integer")
    return floats.cast(pa.int64())
