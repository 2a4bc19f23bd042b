"""The ground truth of the recall check."""

from fractions import Fraction

import pytest

from incommon.algorithms.similar.options import SimilarOptions
from incommon.algorithms.similar.recall_sample import JoinRecallSample, RecallLimits
from incommon.sets.collection import SetCollection
from tests.support import oracles
from tests.support.algorithms import generate_set_lines


@pytest.mark.parametrize("top_k", [None, 3])
def test_a_probe_keeps_its_first_matches_across_batches_and_partitions(top_k):
    sets = oracles.merge_lines(generate_set_lines(300))
    options = SimilarOptions(threshold="0.2", top_k=top_k)
    first, second = SetCollection.from_mapping(sets).split_by_partition(2)
    sample = JoinRecallSample.from_sets(
        first, options, 2, RecallLimits(max_matches=3, batch_sets=16)
    )
    matches = sample.merge(sample.match_partition(second)).matches
    assert max(map(len, matches.values())) == 3
    for probe in map(sample.rounds[0].owners.get_string, range(len(sample.rounds[0]))):
        items = sets[probe]
        scores = {key: Fraction(len(items & sets[key]), len(items | sets[key])) for key in sets}
        expected = [owner for owner, score in scores.items() if owner != probe and 5 * score >= 1]
        expected.sort(key=lambda owner: (-scores[owner] if top_k else 0, owner))
        assert [match.owner for match in matches.get(probe, [])] == expected[:3]


def test_rounds_are_added_until_enough_probes_match_or_the_work_limit_is_reached():
    disjoint = {f"u{n}": [f"{n}a", f"{n}b"] for n in range(20_000)}
    supersets = {f"v{n}": [f"{n}a", f"{n}b", "c"] for n in range(0, 20_000, 500)}
    sets = SetCollection.from_mapping(disjoint | supersets)
    sample = JoinRecallSample.from_sets(sets, SimilarOptions(threshold=0.6), 1)
    assert len(sample.matches) >= 20
    assert 512 < sample.counters["sampled_sets"] < 10_000
    sample = JoinRecallSample.from_sets(SetCollection.from_mapping(disjoint), SimilarOptions(), 1)
    assert sample.counters == {"sampled_sets": 20_000, "unsampled_sets": 0}
    sample = JoinRecallSample.from_sets(sets, SimilarOptions(), 1, RecallLimits(max_work=1_000_000))
    assert sample.counters["sampled_sets"] == 1024
