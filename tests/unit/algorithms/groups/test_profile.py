"""`profile` against brute force, and `max_item_share` against the same items in `ignore_items`."""

import json
from collections import Counter
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

import incommon
from incommon.cli.main import main
from incommon.config_loader import make_settings
from incommon.jobs import Job
from incommon.sets.collection import SetCollection
from incommon.sets.filters import find_frequent_items
from mr_jobs.user_groups import UserGroups
from tests.support import oracles
from tests.support.algorithms import (
    compute_engine_rows,
    generate_set_lines,
)
from tests.support.joins import (
    compute_inline_rows,
    compute_rows,
    generate_clusters_and_chain,
    set_lines,
    thresholds,
)
from tests.support.pipeline import Pipeline

LINES = generate_set_lines(300) + generate_clusters_and_chain()[::3]


def count_items(lines):
    return Counter(item for items in oracles.merge_lines(lines).values() for item in items)


def compute_threshold_rows(lines, min_threshold):
    scores = oracles.compute_jaccard_scores(oracles.merge_lines(lines))
    for threshold in sorted(
        {max(Fraction(step, 20), Fraction(min_threshold)) for step in range(21)}
    ):
        pairs = oracles.select_pairs(scores, threshold)
        sizes = Counter(row.partition("\t")[0] for row in oracles.make_group_rows(pairs))
        yield {
            "threshold": float(threshold),
            "pairs": len(pairs),
            "groups": len(sizes),
            "grouped_owners": sizes.total(),
            "largest_group": max(sizes.values(), default=0),
        }


@given(set_lines, thresholds)
def test_thresholds_of_small_inputs(lines, threshold):
    profile = incommon.profile_input(oracles.merge_lines(lines), threshold=threshold)
    assert profile["thresholds"] == list(compute_threshold_rows(lines, threshold))


def test_the_command(log, capsys):
    assert main(["profile", str(log), "--json", "--threshold=0.42", "--top-items=3"]) == 0
    profile, sets = json.loads(capsys.readouterr().out), oracles.merge_lines(LINES)
    counts, sizes = count_items(LINES), sorted(len(items) for items in sets.values() if items)
    top = sorted(counts, key=lambda item: (-counts[item], item))[:3]
    set_sizes = profile.pop("set_sizes")
    assert profile == {
        "owners": len(sets),
        "empty_owners": len(sets) - len(sizes),
        "items": len(counts),
        "links": counts.total(),
        "distinct_sets": len({frozenset(items) for items in sets.values() if items}),
        "common_items": [
            {"item": item, "owners": counts[item], "share": counts[item] / len(sets)}
            for item in top
        ],
        "thresholds": list(compute_threshold_rows(LINES, "0.42")),
    }
    expected_sizes = [sizes[0], sizes[(len(sizes) - 1) // 2], sizes[-1]]
    assert [set_sizes[name] for name in ("min", "median", "max")] == expected_sizes
    assert main(["profile", str(log)]) == 0
    last_row = capsys.readouterr().out.splitlines()[-1].split()
    assert last_row[:2] == ["1.000", f"{profile['thresholds'][-1]['pairs']:,}"]


def test_identical_sets_are_counted_and_not_listed():
    profile = incommon.profile_input({n: [1, 2] for n in range(100_000)}, threshold=1)
    assert profile["thresholds"][0]["pairs"] == 100_000 * 99_999 // 2


def test_method_and_comparison_limit_are_refused(log):
    with pytest.raises(incommon.Refusal, match="method does not apply"):
        incommon.profile_input(log, method="minhash")
    with pytest.raises(incommon.Refusal, match="max_comparisons") as refusal:
        incommon.profile_input(log, max_comparisons=1)
    assert "minhash" not in str(refusal.value)


@given(set_lines, st.fractions(Fraction(1, 10), 1, max_denominator=10), st.integers(1, 5))
def test_frequent_items_do_not_depend_on_partitions(lines, share, partition_count):
    sets = oracles.merge_lines(lines)
    items = find_frequent_items(
        lambda: SetCollection.from_mapping(sets).split_by_partition(partition_count), share
    )
    expected = [item for item, count in count_items(lines).items() if count > share * len(sets)]
    assert sorted(map(items.get_string, range(items.size))) == sorted(expected)


def test_max_item_share_on_every_engine(small_partitions, tmp_path, log):
    """Many items are close to the share, so no single partition can decide."""
    ignored_owners = [owner for owner, _ in LINES[:30]]
    kept = [line for line in LINES if line[0] not in ignored_owners]
    counts, owner_count = count_items(kept), len(oracles.merge_lines(kept))
    share = Fraction(counts.most_common(12)[-1][1], owner_count)
    frequent = [item for item, count in counts.items() if count > share * owner_count]
    items_file, owners_file = tmp_path / "items", tmp_path / "owners"
    items_file.write_text("\n".join(frequent))
    owners_file.write_text("\n".join(ignored_owners))
    options = {"ignore_owners": str(owners_file), "min_items": 3}
    expected = compute_rows("groups", LINES, ignore_items=items_file, **options)
    assert expected != compute_rows("groups", LINES, **options)
    assert compute_rows("groups", LINES, max_item_share=share, **options) == expected
    assert compute_inline_rows(UserGroups, log, max_item_share=share, **options) == expected

    def run_engine(**values):
        settings = make_settings(root=str(tmp_path / "root"), **options, **values)
        return compute_engine_rows(settings, Job.USER_GROUPS, log)

    _, listed = run_engine(ignore_items=str(items_file))
    rows, manifest = run_engine(max_item_share=share)
    assert rows == expected
    assert manifest.profile == listed.profile
    dropped = {"frequent_items": len(frequent), "frequent_links": listed.counters["ignored_links"]}
    for name in ("sampled_sets", "unsampled_sets"):  # These depend on the partitions.
        del manifest.counters[name], listed.counters[name]
    assert manifest.counters == listed.counters | dropped | {"ignored_links": 0}
    assert not list(tmp_path.glob("root/**/unfiltered"))


def test_both_sides_of_against_lose_the_same_items():
    new, known = {"n": ["a", "b"]}, {"k": ["a", "b"], "x": ["a"], "y": ["a", "c"], "z": ["d"]}
    table = incommon.similar(new, against=known, max_item_share=0.5, threshold=0.1)
    assert table.to_pylist() == [{"distance": 0, "user_a": "n", "user_b": "k"}]


def test_max_item_share_applies_to_the_union_of_a_window(tmp_path):
    settings = make_settings(root=str(tmp_path / "root"), max_item_share="1/2", layout="sets")
    pipeline = Pipeline(tmp_path, settings, Job.USER_GROUPS)
    pipeline.write_logs(1, text="ann os x y\nbob os x y\ndan z\ncat w\n")
    pipeline.write_logs(2, text="ann x\nbob x\ndan z\ncat os\n")
    pipeline.run(1)
    assert pipeline.run(2).counters["frequent_items"] == 1
    summary = json.loads((tmp_path / "root/user_groups/meta/20150802/_summary.jsonl").read_text())
    assert summary["core_items"] == ["x", "y"]
