"""Evaluating a `where` condition on an Arrow column, or on a column's minimum and maximum."""

import math
import operator
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache, reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from incommon.config.conditions import DURING, EQUALITY_OPERATORS, Condition
from incommon.errors import Refusal
from incommon.formats.parsers import arrow
from incommon.formats.parsers.results import ALWAYS_NULL, NULL_LIKE_WORDS, quote_text
from incommon.jit.arrays import BoolMask, UInt8Array

# The outcome for a cell. A null is NO_MATCH, and INVALID is text that cannot be compared.
NO_MATCH, MATCH, INVALID = range(3)

COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
NUMBER = re.compile(r"[+-]?(\d{1,100}\.?\d{0,100}|\.\d{1,100})([eE][+-]?\d{1,2})?", re.ASCII)
# With = and !=, a value such as 007 or 12e3 is more likely an id than a number.
CANONICAL_NUMBER = re.compile(r"-?(0|[1-9]\d{0,99})(\.\d{1,100})?", re.ASCII)
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d|\d{8}(?!\d)", re.ASCII)
NANOSECONDS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9, "day": 86_400 * 10**9}
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
TIMESTAMP_TYPES = [pa.timestamp(unit, zone) for unit in ("us", "ns") for zone in (None, "UTC")]


class ConditionTypeError(Exception):
    """A condition's value cannot be compared with the type of its column."""


@contextmanager
def translate_type_errors(source: str, condition: Condition) -> Iterator[None]:
    try:
        yield
    except ConditionTypeError as error:
        raise Refusal(f"{source}: cannot apply the condition {condition}: {error}") from None


def evaluate_condition(
    condition: Condition, values: pa.Array, nulls: Sequence[str], is_untyped: bool
) -> UInt8Array:
    """Return NO_MATCH, MATCH or INVALID for each of `values`. Raises ConditionTypeError.

    `nulls` are the words of the setting `null`. If `is_untyped`, as in CSV, text also equals a
    number or a time that is written differently.
    """
    if values.null_count:
        outcomes = np.zeros(len(values), np.uint8)
        is_valid = arrow.to_mask(values.is_valid())
        if is_valid.any():
            non_null = arrow.normalize_type(values).drop_null()
            outcomes[is_valid] = evaluate_condition(condition, non_null, nulls, is_untyped)
        return outcomes
    data_type = values.type
    if pa.types.is_dictionary(data_type):
        outcomes = evaluate_condition(condition, values.dictionary, nulls, is_untyped)
        return outcomes.take(arrow.to_numbers(values.indices))
    if pa.types.is_timestamp(data_type) or pa.types.is_date(data_type):
        return _compare_times(condition, values).view(np.uint8)
    is_number = pa.types.is_integer(data_type) or data_type in arrow.FLOAT_TYPES
    if is_number and condition.operator != DURING:
        return _compare_numbers(condition, arrow.to_numbers(values)).view(np.uint8)
    texts = values if data_type == pa.string() else format_values(values)
    is_untyped = is_untyped or data_type not in arrow.TEXT_TYPES
    # Timestamps seldom repeat, so finding the distinct ones would cost more than it saves.
    is_time_range = condition.operator not in EQUALITY_OPERATORS and _is_time_condition(condition)
    if is_time_range and (times := _cast_text(texts, TIMESTAMP_TYPES)) is not None:
        return _compare_times(condition, times).view(np.uint8)
    distinct, codes = arrow.encode_distinct(texts)
    outcomes = _evaluate_text(condition, pc.ascii_trim_whitespace(distinct), nulls, is_untyped)
    return outcomes.take(codes)


def may_match(condition: Condition, bounds: pa.Array) -> bool:
    """Return whether a value from `bounds[0]` to `bounds[1]` can satisfy `condition`."""
    if bounds.type == pa.large_string():
        return _may_match_text(condition, *bounds.to_pylist())
    if condition.operator == DURING and not pa.types.is_temporal(bounds.type):
        return True

    def is_satisfied(bound: int, comparison: str, value: str) -> bool:
        bound_condition = condition._replace(operator=comparison, values=(value,))
        return bool(evaluate_condition(bound_condition, bounds, (), False)[bound] == MATCH)

    match condition.operator, condition.values:
        case "=", values:
            return any(is_satisfied(0, "<=", v) and is_satisfied(1, ">=", v) for v in values)
        case "!=", values:
            return not any(is_satisfied(0, "=", v) and is_satisfied(1, "=", v) for v in values)
        case _, (start, end):
            return is_satisfied(1, ">=", start) and is_satisfied(0, "<", end)
        case comparison, values:
            return is_satisfied(int(comparison.startswith(">")), comparison, values[0])


def matches_partition_value(
    path: str, condition: Condition, value: str, nulls: tuple[str, ...]
) -> bool:
    """Return whether the `value` of a partition key in the file `path` satisfies `condition`."""
    with translate_type_errors(path, condition):
        outcome = _evaluate_value(condition, value, nulls)
    if outcome == INVALID:
        cause = describe_invalid(condition)
        raise Refusal(f"{path}: the partition key {cause}: {quote_text(value)}")
    return outcome == MATCH


def describe_invalid(condition: Condition) -> str:
    """Return the cause for a cell whose outcome is INVALID."""
    expected = "an ISO 8601 date or time" if _is_time_condition(condition) else "a number"
    return f"{condition.column} is not {expected}"


def format_values(values: pa.Array) -> pa.Array:
    """Return `values` of any flat type as text. Raises ConditionTypeError."""
    try:
        return arrow.normalize_type(values).cast(pa.large_string())
    except pa.ArrowInvalid, pa.ArrowNotImplementedError, arrow.IdTypeError:
        raise ConditionTypeError(f"its values, of the type {values.type}, are not text") from None


@lru_cache(maxsize=4096)
def _evaluate_value(condition: Condition, value: str, nulls: tuple[str, ...]) -> int:
    return int(_evaluate_text(condition, arrow.from_strings([value.strip()]), nulls, True)[0])


def _evaluate_text(
    condition: Condition, texts: pa.Array, nulls: Sequence[str], is_untyped: bool
) -> UInt8Array:
    is_null = _is_in(texts, (*ALWAYS_NULL, *nulls))
    if condition.operator in EQUALITY_OPERATORS:
        is_equal = _is_in(texts, condition.values)
        for value in condition.values if is_untyped else ():
            is_equal |= _equals_parsed(texts, condition._replace(operator="=", values=(value,)))
        return np.asarray((is_equal == (condition.operator == "=")) & ~is_null, np.uint8)
    is_time = _is_time_condition(condition)
    if not is_time and not NUMBER.fullmatch(condition.values[0]):
        strings = np.array(texts.to_pylist(), object)  # code point order is UTF-8's byte order
        return np.asarray(_compare_keys(condition, strings, condition.values) & ~is_null, np.uint8)
    outcomes = np.zeros(len(texts), np.uint8)
    is_non_null = ~(is_null | _is_in(texts, NULL_LIKE_WORDS))
    compare = _compare_time_text if is_time else _compare_number_text
    outcomes[is_non_null] = compare(condition, texts.filter(arrow.from_mask(is_non_null)))
    return outcomes


def _equals_parsed(texts: pa.Array, condition: Condition) -> BoolMask:
    """Return which `texts` denote the number, time or boolean that is the condition's value."""
    (value,) = condition.values
    if CANONICAL_NUMBER.fullmatch(value):
        return np.equal(_compare_number_text(condition, texts), MATCH)
    if _parse_time(value):
        return np.equal(_compare_time_text(condition, texts), MATCH)
    if value.lower() in ("true", "false"):
        return _is_in(pc.ascii_lower(texts), [value.lower()])
    return np.zeros(len(texts), np.bool_)


def _is_in(texts: pa.Array, values: Sequence[str]) -> BoolMask:
    return arrow.to_mask(pc.is_in(texts, arrow.from_strings(values).cast(texts.type)))


def _compare_keys(condition: Condition, keys: Any, operands: Sequence[Any]) -> Any:
    """Apply the condition's operator to `keys`, an array or one value, and `operands`."""
    if condition.operator == DURING:
        return (keys >= operands[0]) & (keys < operands[1])
    if condition.operator in COMPARISONS:
        return COMPARISONS[condition.operator](keys, operands[0])
    if condition.operator == "=":
        return reduce(operator.or_, (keys == operand for operand in operands))
    return reduce(operator.and_, ((keys < operand) | (keys > operand) for operand in operands))


def _to_integer_operand(number: Fraction) -> int | float:
    """Return an operand that compares with every integer as `number` does."""
    return number.numerator if number.is_integer() else math.floor(number) + 0.5


def _compare_numbers(condition: Condition, numbers: NDArray[Any]) -> BoolMask:
    for value in condition.values:
        if not NUMBER.fullmatch(value):
            raise ConditionTypeError(f"the column contains numbers, and {value!r} is not one")
    is_float, fractions = numbers.dtype.kind == "f", map(Fraction, condition.values)
    operands = [float(n) if is_float else _to_integer_operand(n) for n in fractions]
    return np.asarray(_compare_keys(condition, numbers, operands))


def _compare_number_text(condition: Condition, texts: pa.Array) -> UInt8Array:
    if (parsed := _cast_text(texts, [pa.int64(), pa.float64()])) is not None:
        numbers = arrow.to_numbers(parsed)
        if parsed.type == pa.int64() or (np.abs(numbers) < 2**53).all():
            return _compare_numbers(condition, numbers).view(np.uint8)
    operands = list(map(Decimal, condition.values))
    outcomes = [
        _compare_keys(condition, Decimal(text), operands) if NUMBER.fullmatch(text) else INVALID
        for text in texts.to_pylist()
    ]
    return np.array(outcomes, np.uint8)


def _cast_text(texts: pa.Array, types: Sequence[pa.DataType]) -> pa.Array | None:
    """Return `texts` as the first of `types` that fits all of them, or None."""
    for data_type in types:
        with suppress(pa.ArrowInvalid):
            texts[:16].cast(data_type)  # a cast that fails is slow, and still visits every value
            return texts.cast(data_type)
    return None


def _is_time_condition(condition: Condition) -> bool:
    first = condition.values[0]
    return bool(ISO_DATE.match(first)) and not NUMBER.fullmatch(first)


def _parse_time(text: str) -> datetime | None:
    """Parse ISO 8601, or BigQuery's variant that ends in ` UTC`."""
    if ISO_DATE.match(text):
        with suppress(ValueError):
            return datetime.fromisoformat(text.replace(" UTC", "Z"))
    return None


def _count_nanoseconds(moment: datetime) -> int:
    """Return the time since the epoch. A naive `moment` is UTC."""
    zoned = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return (zoned - EPOCH) // timedelta(microseconds=1) * 1000


def _get_time_operands(condition: Condition, is_zoned: bool) -> list[int]:
    """Return the condition's values in nanoseconds, for cells with or without a UTC offset."""
    operands = []
    for value in condition.values:
        if (moment := _parse_time(value)) is None:
            raise ConditionTypeError(
                f"{value!r} is not a time such as 2015-08-01 or 2015-08-01T09:30:00+02:00"
            )
        if condition.is_local_time and not is_zoned:
            moment = moment.replace(tzinfo=None)
        operands.append(_count_nanoseconds(moment))
    return operands


def _compare_times(condition: Condition, times: pa.Array) -> BoolMask:
    data_type = times.type
    unit = "day" if data_type == pa.date32() else getattr(data_type, "unit", "ms")
    operands = [
        _to_integer_operand(Fraction(nanoseconds, NANOSECONDS[unit]))
        for nanoseconds in _get_time_operands(condition, bool(getattr(data_type, "tz", None)))
    ]
    ticks = arrow.to_numbers(times.view(f"int{data_type.bit_width}"))
    return np.asarray(_compare_keys(condition, ticks, operands))


def _compare_time_text(condition: Condition, texts: pa.Array) -> UInt8Array:
    if (times := _cast_text(texts, TIMESTAMP_TYPES)) is not None:
        return _compare_times(condition, times).view(np.uint8)
    operands = [_get_time_operands(condition, is_zoned) for is_zoned in (False, True)]
    outcomes = [
        _compare_keys(condition, _count_nanoseconds(moment), operands[moment.tzinfo is not None])
        if moment
        else INVALID
        for moment in map(_parse_time, texts.to_pylist())
    ]
    return np.array(outcomes, np.uint8)


def _may_match_text(condition: Condition, minimum: str, maximum: str) -> bool:
    if minimum[:1] <= " " or minimum != minimum.strip():
        return True  # cells are trimmed before they are compared, and the statistics are not
    if condition.operator == "=":
        return any(minimum <= value <= maximum for value in condition.values)
    if condition.operator == "!=":
        return minimum != maximum or minimum not in condition.values
    if not _is_time_condition(condition) or minimum[4:5] != "-" or maximum[4:5] != "-":
        return True
    try:
        first, last = ((date.fromisoformat(t[:10]) - EPOCH.date()).days for t in (minimum, maximum))
    except ValueError:
        return True
    # ISO text sorts by its local date, and a UTC offset moves that by less than a day.
    if len(minimum) > 10 or len(maximum) > 10:
        first, last = first - 1, last + 2
    return may_match(condition, arrow.from_numbers(np.array([first, last], np.int32), pa.date32()))
