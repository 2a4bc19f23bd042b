"""Sorting and merging of sets."""

import tracemalloc

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from incommon.jit.arrays import ListArray, compute_offsets
from incommon.sets.collection import SetCollection, merge_sets
from incommon.sets.sorting import sort_lists
from tests.support import oracles
from tests.support.algorithms import generate_set_lines

SHORT_IDS = st.text("abc", min_size=1, max_size=2)


@given(
    st.lists(st.sampled_from([0, 1, 2, 30, 64, 127, 128, 129, 700, 2048, 2049]), max_size=150),
    st.sampled_from([1, 50, 2**25 - 1, 2**25, 2**31 - 1]),
)
def test_lists_of_every_length_are_sorted_and_deduplicated(lengths, limit):
    values = np.random.default_rng(0).integers(max(limit - 3000, 0), limit, sum(lengths), np.int32)
    lists = ListArray(compute_offsets(np.array(lengths, np.int64)), values)
    expected = [sorted(set(lists.get_list(index).tolist())) for index in range(lists.size)]
    sort_lists(lists, limit, new_lengths := np.empty(lists.size, np.int64))
    result = ListArray(compute_offsets(new_lengths), values)
    assert [result.get_list(index).tolist() for index in range(lists.size)] == expected


@given(st.lists(st.dictionaries(SHORT_IDS, st.sets(SHORT_IDS)), max_size=8), st.integers(1, 50))
def test_a_merge_is_the_union_whenever_it_compacts(mappings, min_compaction_count):
    expected = oracles.merge_lines([line for mapping in mappings for line in mapping.items()])
    sets = merge_sets(map(SetCollection.from_mapping, mappings * 4), None, min_compaction_count)
    lists = (map(sets.items.get_string, sets.item_codes.get_list(n)) for n in range(len(sets)))
    actual = [(sets.owners.get_string(n), list(items)) for n, items in enumerate(lists)]
    assert actual == sorted((owner, sorted(items)) for owner, items in expected.items())


def test_a_merge_does_not_accumulate_duplicates():
    expected = SetCollection.from_mapping(oracles.merge_lines(generate_set_lines(2000)))
    arrays = expected.to_arrays()
    tracemalloc.start()
    try:
        copies = (SetCollection.from_arrays(list(map(np.copy, arrays))) for _ in range(500))
        sets = merge_sets(copies, min_compaction_count=100_000)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    np.testing.assert_equal(tuple(sets.item_codes), tuple(expected.item_codes))
    assert peak_bytes < 100 * expected.item_codes.values.nbytes
