"""MinHash signatures and their banding."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from incommon.algorithms.similar import minhash
from incommon.algorithms.similar.options import SimilarOptions
from incommon.jit.arrays import ListArray
from tests.support import oracles

texts = st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1, max_size=30)


def test_signatures_of_the_worked_example():
    sets = ListArray(np.array([0, 2, 5, 7, 8]), np.array([0, 3, 1, 2, 3, 1, 2, 0], np.int32))
    family = minhash.HashFamily(np.array([1, 2], np.uint32), np.array([1, 1], np.uint32), 4)
    hashes, set_indices = np.arange(4, dtype=np.uint32), np.arange(4, dtype=np.int32)
    signatures = minhash.compute_signatures(sets, hashes, set_indices, family)
    assert signatures.T.tolist() == [[0, 0, 2, 1], [1, 1, 1, 1]]
    assert (signatures[1] == signatures[2]).mean() == 0.5


@given(st.lists(texts, min_size=1), st.sampled_from(["murmur", "linear"]), st.integers(0, 9))
def test_signatures_follow_their_definition(items, hash_type, seed):
    options = SimilarOptions(hash_type=hash_type, seed=seed, num_hashes=70)
    expected = oracles.compute_signature(items, 70, hash_type, seed)
    assert minhash.compute_signature(items, options) == expected


@pytest.mark.parametrize("owner_count", [2, 10**4, 10**6, 10**8])
@pytest.mark.parametrize("threshold", ["0.05", "0.5", "0.7", "0.9", "1"])
def test_the_banding_meets_the_recall(threshold, owner_count):
    bands, rows = minhash.select_banding(SimilarOptions(threshold=threshold), owner_count)
    assert (1 - Fraction(threshold) ** rows) ** bands <= Fraction(1, 1000)
