"""Each check of `similar`, against an output that is damaged for it."""

import pytest

from incommon.algorithms.similar.checks import TruePair, compute_p_value
from incommon.catalog.manifest import Manifest
from tests.support.configuration import override_settings
from tests.support.manual_outputs import (
    assert_checks_pass,
    generate_clustered_sets,
    get_check_failures,
    get_statuses,
    read_rows,
    write_rows,
    write_similar_output,
)


@pytest.mark.parametrize("options", [{}, {"top_k": 2}, {"threshold": "2/3"}, {"threshold": 0.9}])
def test_a_correct_output_passes(settings, options, limits):
    run = write_similar_output(override_settings(settings, **options), generate_clustered_sets())

    assert (
        " ".join(assert_checks_pass(run, **limits))
        == "log parts totals shape count pairs ids recomputed recall"
    )
    rows = len(read_rows(run))
    assert Manifest.load(run.storage, run.output_directory).recall == {
        "found": rows,
        "expected": rows,
    }


def test_a_day_without_pairs_passes(settings, limits):
    details = assert_checks_pass(write_similar_output(settings, {"a": {"x"}, "b": {"y"}}), **limits)
    assert " ".join(details) == "log parts totals count recall"


@pytest.mark.parametrize(
    ("unsampled", "lost", "status"), [(0, 0, "passed"), (0, 1, "flagged"), (9, 0, "flagged")]
)
def test_one_true_pair_measures_recall_only_if_there_is_no_other(settings, unsampled, lost, status):
    run = write_similar_output(settings, {"a": {"x"}, "b": {"x"}}, miss_probability=0.001)
    write_rows(run, read_rows(run)[lost:])
    with run.record_step("narrow the sample") as manifest:
        manifest.counters["unsampled_sets"] = unsampled
    assert get_statuses(run)["recall"] == status


def test_fewer_rows_are_recomputed_where_sets_are_large(settings, limits):
    limits = limits | {"max_sample_items": 500}
    run = write_similar_output(
        settings, {f"u{n}": set(map(str, range(n, 100 + n))) for n in range(12)}
    )
    assert assert_checks_pass(run, **limits)["recomputed"].startswith("3 rows agree")
    write_rows(run, [["0.123456", a, b] for _, a, b in read_rows(run)])
    assert get_check_failures(run, **limits).keys() == {"recomputed"}


def test_halves_round_to_even(settings):
    sets = {"all": range(128), "one less": range(127), "three less": range(125)}
    run = write_similar_output(
        settings, {name: set(map(str, items)) for name, items in sets.items()}
    )
    assert {"0.007812", "0.023438"} < {row[0] for row in read_rows(run)}
    assert_checks_pass(run)


DAMAGE = {
    "two fields": ("shape", lambda d, a, b: [[d, a]]),
    "four fields": ("shape", lambda d, a, b: [[d, a, b, "more"]]),
    "tab at the end": ("shape", lambda d, a, b: [[d, a, b, ""]]),
    "blank line": ("shape", lambda d, a, b: [[d, a, b], []]),
    "carriage return": ("shape", lambda d, a, b: [[d, a, b + "\r"]]),
    "not UTF-8": ("shape", lambda d, a, b: [[d, a, b + "\udcff"]]),
    "empty id": ("shape", lambda d, a, b: [[d, "", b]]),
    "comma in an id": ("ids", lambda d, a, b: [[d, a, b + ",c"]]),
    "too few decimals": ("shape", lambda d, a, b: [[d[:-1], a, b]]),
    "not a number": ("shape", lambda d, a, b: [["nan", a, b]]),
    "below the threshold": ("shape", lambda d, a, b: [["0.300001", a, b]]),
    "twice": ("pairs", lambda d, a, b: [[d, a, b], [d, a, b]]),
    "both ways": ("pairs", lambda d, a, b: [[d, a, b], [d, b, a]]),
    "with itself": ("pairs", lambda d, a, b: [[d, a, b], ["0.000000", a, a]]),
    "unknown owner": ("ids", lambda d, a, b: [[d, a, b], [d, a, a + "?"]]),
    "owner without items": ("ids", lambda d, a, b: [[d, a, b], [d, "nothing", "owner1"]]),
    "wrong distance": ("recomputed", lambda d, a, b: [[d[:-1] + "5", a, b]]),
    "false pair": ("recomputed", lambda d, a, b: [[d, a, b], [d, "owner2", "owner30"]]),
    "lost row": ("recall", lambda d, a, b: []),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_one_damaged_row_fails_its_check(settings, damage, limits):
    run = write_similar_output(settings, generate_clustered_sets())
    check, transform = DAMAGE[damage]
    first, *rest = read_rows(run)
    write_rows(run, transform(*first) + rest)

    assert next(iter(get_check_failures(run, **limits))) == check


def test_a_pair_that_only_rounds_to_the_threshold_fails(settings):
    run = write_similar_output(
        override_settings(settings, threshold="2/3"), {"a": set("xy"), "b": set("xyz")}
    )
    with run.record_step("raise the threshold") as manifest:
        manifest.settings["threshold"] = 0.6666667
    assert get_check_failures(run).keys() == {"recomputed"}


def test_more_matches_than_top_k_fail(settings):
    run = write_similar_output(override_settings(settings, top_k=3), generate_clustered_sets())
    with run.record_step("lower top_k") as manifest:
        manifest.settings["top_k"] = 2
    assert "more than top_k" in get_check_failures(run)["pairs"]


def test_recall_tolerates_only_statistically_plausible_misses(settings):
    run = write_similar_output(settings, generate_clustered_sets(), miss_probability=0.001)
    rows = read_rows(run)

    write_rows(run, rows[1:])
    assert assert_checks_pass(run)["recall"] == f"found {len(rows) - 1} of {len(rows)} true pairs"
    write_rows(run, rows[::2])
    assert get_check_failures(run).keys() == {"recall"}


def test_misses_that_share_an_owner_count_as_one_event():
    star = [TruePair(f"u{n}", ("centre", f"u{n}"), 0.001) for n in range(10)]
    disjoint = [TruePair(f"u{n}", (f"m{n}", f"u{n}"), 0.001) for n in range(10)]

    assert compute_p_value([], star) == 1
    assert compute_p_value(star, star) == pytest.approx(0.00995, rel=1e-3)
    assert compute_p_value(disjoint[:3], disjoint) == pytest.approx(1.654e-7, rel=1e-3)
