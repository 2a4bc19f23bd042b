"""Hashing and dictionary encoding of ids."""

import mmh3
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from incommon.sets import ids
from incommon.sets.dictionary import IdDictionary, dictionary_encode_sorted

texts = st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1, max_size=30)
prefixed_texts = st.builds(lambda length, text: "x" * length + text, st.integers(0, 40), texts)


@given(st.lists(texts))
def test_hash_ids_equals_mmh3(strings):
    expected = [mmh3.hash(string.encode(), signed=False) for string in strings]
    assert ids.hash_ids(ids.from_strings(strings)).tolist() == expected


@given(st.lists(prefixed_texts))
def test_codes_follow_byte_order(strings):
    distinct, codes = dictionary_encode_sorted(ids.from_strings(strings * 2))
    expected = sorted(set(strings), key=str.encode)
    assert list(map(distinct.get_string, range(distinct.size))) == expected
    assert list(map(distinct.get_string, codes)) == strings * 2


def test_the_hash_table_grows():
    strings = [f"picture/{index * 7919 % 600_000}" for index in range(600_000)]
    distinct, codes = dictionary_encode_sorted(ids.from_strings(strings))
    assert distinct.size == len(strings)
    assert np.array_equal(codes, np.argsort(np.argsort(np.array(strings))))
    dictionary, parts = IdDictionary(), (strings[:550_000], strings[100:], strings[:5])
    part_codes = np.concatenate([dictionary.encode_ids(ids.from_strings(part)) for part in parts])
    ranks = ids.rank_ids(dictionary.get_ids())[1][part_codes]
    assert np.array_equal(ranks, np.concatenate([codes[:550_000], codes[100:], codes[:5]]))
