"""What every parser returns: the sets of some rows, counters and bad lines."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from incommon.config.option_style import format_options
from incommon.config.reading import ReadOptions
from incommon.errors import Refusal
from incommon.jit.arrays import (
    BoolMask,
    Int32Array,
    Int64Array,
    ListArray,
    StringArray,
    compute_offsets,
    copy_with_padding,
    nonzero_indices,
)
from incommon.sets import ids, lists
from incommon.sets.collection import SetCollection
from incommon.sets.sorting import sort_lists

ALWAYS_NULL = ("", "\\N")
# What databases, R, pandas and spreadsheets write for a null. Each could also be an id.
NULL_LIKE_WORDS = ("NULL", "null", "NA", "N/A", "<NA>", "#N/A", "None", "NaN", "nan")
REDACTED = "(redacted, because ignore_owners is set)"
ILLEGAL_ID_CAUSE = "an id cannot contain a tab, a line break or a NUL byte"
LONG_ID_CAUSE = f"an id is longer than {ids.MAX_ID_BYTES:,} bytes"
BROKEN_QUOTE_CAUSE = "a quoted field is not closed, or text follows its closing quote"
SUGGESTIONS_HEADING = "Specify how to read it:"
MAX_LISTED_BAD_LINES = MAX_LISTED_VALUES = 20


class BadLine(NamedTuple):
    """A line that cannot be parsed. `unit` is `row` if the source is not text."""

    source: str
    line: int
    cause: str
    text: bytes
    unit: str = "line"

    @property
    def location(self) -> str:
        return f"{self.source}, {self.unit} {self.line}"

    def __str__(self) -> str:
        text = quote_text(self.text[:1000].decode(errors="replace"))
        return f"{self.location}: {self.cause}: {text}"


class Suggestion(NamedTuple):
    """One `interpretation` of an ambiguous input, and the `settings` that select it."""

    interpretation: str
    settings: dict[str, object]


class AmbiguousIdError(Refusal):
    """An id could also be a null or a number. The most likely suggestion comes first."""

    def __init__(self, cause: str, *suggestions: Suggestion) -> None:
        lines = (f"  {format_options(**values)}\n      if {text}" for text, values in suggestions)
        super().__init__("\n".join([f"{cause}. {SUGGESTIONS_HEADING}", *lines]))
        self.suggestions = suggestions


class ParseResult(NamedTuple):
    """An owner may occur several times in `sets`, until `merge_sets` has combined the results.

    If `where` removed every row, `filtered_values` has some values of each column that it tests.
    """

    sets: SetCollection
    counters: Counter[str]
    bad_lines: list[BadLine]
    filtered_values: Mapping[str, Sequence[str]] = {}

    def extend(self, bad_lines: Sequence[BadLine] = (), **counts: int) -> ParseResult:
        """Return this result with `bad_lines` and `counts` added."""
        counters = self.counters + Counter(counts)
        return self._replace(counters=counters, bad_lines=[*bad_lines, *self.bad_lines])

    def mark_numbered(self) -> ParseResult:
        """Count every row in `numbered_rows`: its owner is a row number, not an id."""
        return self.extend(numbered_rows=self.counters["lines"])


ParseTask = Callable[[], ParseResult]


class EncodedIds(NamedTuple):
    """A dictionary-encoded array: element `i` is `ids[codes[i]]`."""

    ids: StringArray
    codes: Int32Array

    @classmethod
    def from_numbers(cls, numbers: Int64Array) -> EncodedIds:
        """Return the decimal text of `numbers`, for owners that are line or row numbers."""
        texts, indices = numbers.astype("S20"), np.arange(len(numbers))
        ends = 20 * indices + np.char.str_len(texts)
        fixed_width = StringArray(copy_with_padding(texts.tobytes()), 20 * indices, ends)
        return cls(ids.take_ids(fixed_width, indices), indices.astype(np.int32))

    def drop_unused_ids(self) -> EncodedIds:
        used_codes, codes = lists.compact_codes(self.codes, self.ids.size)
        return EncodedIds(ids.take_ids(self.ids, used_codes), codes)


class EncodedRows(NamedTuple):
    """Row `i` has element `i` of `owners`, and `items` from `offsets[i]` until `offsets[i + 1]`."""

    owners: EncodedIds
    items: EncodedIds
    offsets: Int64Array

    @property
    def item_codes(self) -> ListArray:
        return ListArray(self.offsets, self.items.codes)

    def count_items(self, item_mask: BoolMask) -> Int64Array:
        """Return how many items of each row are in `item_mask`, which is indexed by code."""
        return lists.sum_weights(self.item_codes, item_mask.view(np.int8))

    def drop_rows(self, row_mask: BoolMask, link_mask: BoolMask | None = None) -> EncodedRows:
        """Remove the rows in `row_mask`, the links in `link_mask`, and items left unused."""
        kept_rows, codes = nonzero_indices(~row_mask), self.item_codes
        codes = codes if link_mask is None else lists.filter_values(codes, ~link_mask)
        codes = lists.take_lists(codes, kept_rows)
        owners = EncodedIds(self.owners.ids, self.owners.codes[kept_rows])
        items = EncodedIds(self.items.ids, codes.values).drop_unused_ids()
        return EncodedRows(owners, items, codes.offsets)


def build_result(rows: EncodedRows, null_words: Sequence[str]) -> ParseResult:
    """Skip and count null ids, and combine consecutive rows of the same owner into one set."""
    counters: Counter[str] = Counter()
    null_words = (*ALWAYS_NULL, *null_words)
    null_owners, null_items = (match_words(column.ids, null_words) for column in rows[:2])
    if null_owners.any() or null_items.any():
        null_counts = rows.count_items(null_items)
        has_only_nulls = (null_counts > 0) & (null_counts == np.diff(rows.offsets))
        skipped = null_owners[rows.owners.codes] | has_only_nulls
        counters.update(null_lines=int(skipped.sum()), null_items=int(null_counts[~skipped].sum()))
        rows = rows.drop_rows(skipped, null_items[rows.items.codes])
    owner_codes, items = rows.owners.codes, rows.items.ids
    counters["lines"] = len(owner_codes)
    owners, item_codes = rows.owners.ids, rows.item_codes
    if not np.array_equal(owner_codes, np.arange(owners.size, dtype=np.int32)):
        is_boundary = np.ones(len(owner_codes) + 1, np.bool_)
        np.not_equal(owner_codes[1:], owner_codes[:-1], out=is_boundary[1:-1])
        boundaries = np.flatnonzero(is_boundary)
        owners = ids.take_ids(owners, owner_codes[boundaries[:-1]])
        item_codes = ListArray(rows.offsets[boundaries], rows.items.codes)
    # A list that is much longer than the number of distinct items is mostly duplicates.
    if item_codes.lengths.max(initial=0) > 2 * items.size:
        lengths = np.empty(item_codes.size, np.int64)
        sort_lists(item_codes, items.size, lengths)
        item_codes = ListArray(compute_offsets(lengths), item_codes.values[: lengths.sum()].copy())
    return ParseResult(SetCollection(owners, items, item_codes), counters, [])


def list_null_values(null_words: Sequence[str]) -> set[str | None]:
    """Return the values that are null in a cell that cannot be an id."""
    return {None, *ALWAYS_NULL, *NULL_LIKE_WORDS, *null_words}


def match_words(strings: StringArray, words: Sequence[str]) -> BoolMask:
    """Return which of `strings` equal one of `words`."""
    mask, lengths = np.zeros(strings.size, np.bool_), strings.lengths
    encoded_words = list(map(str.encode, words))
    short_indices = np.flatnonzero(lengths <= max(map(len, encoded_words), default=0))
    for word in encoded_words:
        candidates = short_indices[lengths[short_indices] == len(word)]
        for offset, byte in enumerate(word):
            candidates = candidates[strings.data[strings.starts[candidates] + offset] == byte]
        mask[candidates] = True
    return mask


def get_bad_line_limit(read_options: ReadOptions) -> int:
    """Return the number of bad lines after which neither the outcome nor its message changes."""
    return max(read_options.max_bad_lines + 1, MAX_LISTED_BAD_LINES)


def quote_text(text: str) -> str:
    """Return `text` for a message: truncated, quoted, and with control characters escaped."""
    return repr(text if len(text) <= 100 else text[:100] + "...")
