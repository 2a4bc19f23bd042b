"""Removing the owners and items that the settings exclude, and counting them."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction

import numpy as np

from incommon.config.jobs import JobOptions
from incommon.jit.arrays import StringArray, nonzero_indices
from incommon.sets import ids
from incommon.sets.collection import SetCollection
from incommon.sets.dictionary import IdDictionary, index_in


def find_present_ids(candidates: Sequence[str], known_ids: StringArray) -> list[str]:
    """Return the `candidates` that occur in `known_ids`, in their original order."""
    if not candidates:
        return []
    indices = nonzero_indices(index_in(known_ids, ids.from_strings(candidates)) >= 0)
    return [candidates[index] for index in indices.tolist()]


def remove_owners(
    sets: SetCollection, owner_ids: Sequence[str], items_are_owners: bool
) -> tuple[SetCollection, Counter[str]]:
    """Remove every occurrence of `owner_ids`. As the first filter, also count the raw input."""
    counters = Counter(log_owners=len(sets), log_links=sets.link_count)
    if owner_ids:
        removed_ids = ids.from_strings(owner_ids)
        sets = sets.take_owners(nonzero_indices(index_in(removed_ids, sets.owners) < 0))
        sets = _remove_items(sets, removed_ids if items_are_owners else None)
    counters["ignored_owners"] = counters["log_owners"] - len(sets)
    return sets, counters


def find_frequent_items(
    read_partitions: Callable[[], Iterable[SetCollection]], max_share: Fraction
) -> StringArray:
    """Return the items that more than `max_share` of the owners of all partitions have.

    Such an item exceeds the share in at least one partition. A first pass finds those candidates,
    of which there are few, and a second pass counts them. Nothing holds all distinct items.
    """
    candidates, owner_count = IdDictionary(), 0
    for sets in read_partitions():
        is_frequent = sets.item_counts > math.floor(max_share * len(sets))
        candidates.encode_ids(ids.take_ids(sets.items, nonzero_indices(is_frequent)))
        owner_count += len(sets)
    items, counts = candidates.get_ids(), np.zeros(candidates.size, np.int64)
    for sets in read_partitions() if candidates.size else ():
        indices = index_in(items, sets.items)
        counts[indices[indices >= 0]] += sets.item_counts[indices >= 0]
    return ids.take_ids(items, nonzero_indices(counts > math.floor(max_share * owner_count)))


def apply_filters(
    sets: SetCollection,
    options: JobOptions,
    ignored_items: Sequence[str],
    frequent_items: StringArray | None = None,
) -> tuple[SetCollection, Counter[str]]:
    """An owner with too few or too many items keeps an empty set, so that lookups still find it."""
    has_items, link_count = sets.sizes > 0, sets.link_count
    sets = _remove_items(sets, ids.from_strings(ignored_items))
    counters = Counter(
        empty_owners=int((~has_items).sum()), ignored_links=link_count - sets.link_count
    )
    link_count, sets = sets.link_count, _remove_items(sets, frequent_items)
    is_small = has_items & (sets.sizes < options.min_items)
    is_large = sets.sizes > (getattr(options, "max_items", None) or np.inf)
    counters.update(small_owners=int(is_small.sum()), large_owners=int(is_large.sum()))
    if frequent_items is not None:
        counters["frequent_links"] = link_count - sets.link_count
    if is_small.any() or is_large.any():
        sets = sets.filter_links(np.repeat(~(is_small | is_large), sets.sizes))
    counters.update(owners=len(sets), links=sets.link_count)
    return sets, counters


def _remove_items(sets: SetCollection, items: StringArray | None) -> SetCollection:
    if items is None or not items.size:
        return sets
    return sets.filter_links((index_in(items, sets.items) < 0)[sets.item_codes.values])
