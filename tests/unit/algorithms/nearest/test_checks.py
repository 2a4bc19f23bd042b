"""Each check of `nearest`, against an output that is damaged for it."""

import pytest

from incommon.algorithms.nearest.options import MEASURES
from incommon.jobs import Job
from tests.support import nearest_oracle as oracle
from tests.support.configuration import override_settings
from tests.support.manual_outputs import (
    SMALL_LIMITS,
    assert_checks_pass,
    get_check_failures,
    get_statuses,
    read_rows,
    write_rows,
)
from tests.support.published_outputs import compute_output, make_clustered_sets

OF_OWNERS, OF_ITEMS = Job.NEAREST_USERS, Job.RELATED_PICTURES
SETS = {"p": set("abc"), "q": set("abd"), "r": set("abe"), "s": set("af"), "t": set("abcg")}
SETS |= {"u": set("hijklmn")}


def write_output(settings, job, sets, **options):
    """Return a run whose ids have `sets`, with the oracle's rows in three parts."""
    settings = override_settings(
        settings, **{f"{job}_{name}": value for name, value in options.items()}
    )
    run = compute_output(settings, job, sets if job is OF_OWNERS else oracle.transpose_sets(sets))
    with run.record_step("in three parts") as manifest:
        manifest.counters["parts"] = 3
    write_rows(
        run,
        [line.split("\t") for line in oracle.format_lines(oracle.find_neighbours(sets, **options))],
    )
    return run


@pytest.mark.parametrize(
    ("job", "measure"), [*zip([OF_OWNERS, OF_ITEMS] * 2, MEASURES, strict=True)]
)
def test_a_correct_output_passes(settings, job, measure):
    run = write_output(settings, job, make_clustered_sets(), measure=measure, top_k=2, min_common=2)
    assert " ".join(assert_checks_pass(run)).endswith("shape count pairs ids recomputed recall")


def test_parquet_parts_pass(settings):
    assert "recall" in assert_checks_pass(
        compute_output(override_settings(settings, output_format="parquet"), OF_OWNERS, SETS)
    )


@pytest.mark.parametrize(
    ("job", "check", "rows"),
    [
        (OF_OWNERS, "shape", ["t 1.000001 3", "q 0.666667 2"]),
        (OF_OWNERS, "shape", ["t 0.866025 3", "u 0.000000 0"]),
        (OF_OWNERS, "pairs", ["p 1.000000 3", "t 0.866025 3"]),
        (OF_OWNERS, "pairs", ["t 0.866025 3", "q 0.666667 2", "r 0.666667 2"]),
        (OF_OWNERS, "pairs", ["q 0.666667 2", "t 0.866025 3"]),
        (OF_OWNERS, "ids", ["t 0.866025 3", "a 0.666667 2"]),
        (OF_ITEMS, "ids", ["t 0.866025 3", "a 0.666667 2"]),
        (OF_OWNERS, "recomputed", ["t 0.866026 3", "q 0.666667 2"]),
        (OF_ITEMS, "recomputed", ["t 0.866025 2", "q 0.666667 2"]),
        (OF_ITEMS, "recall", ["t 0.866025 3", "r 0.666667 2"]),  # the later of a tie
        (OF_OWNERS, "recall", ["q 0.666667 2", "r 0.666667 2"]),  # without the best
        (OF_OWNERS, "recall", ["t 0.866025 3"]),
        (OF_ITEMS, "recall", []),
    ],
)
def test_damaged_rows_of_one_id_fail_their_check(settings, job, check, rows):
    run = write_output(settings, job, SETS, top_k=2)
    correct = read_rows(run)
    assert [" ".join(row) for row in correct[:2]] == ["p t 0.866025 3", "p q 0.666667 2"]
    write_rows(run, [["p", *row.split()] for row in rows] + correct[2:])
    assert next(iter(get_check_failures(run))) == check


def test_the_likelihood_ratio_is_recomputed_and_its_ties_are_kept(settings):
    run = write_output(settings, OF_OWNERS, SETS, measure="llr")
    first, second, third, *rest = read_rows(run)
    assert second[2] == third[2]
    write_rows(run, [first, third, second, *rest])
    assert get_check_failures(run) == {"recall": "q is nearer to p than r is"}
    write_rows(run, [[*first[:2], f"{float(first[2]) + 1e-5:.6f}", first[3]], second, third, *rest])
    assert get_check_failures(run).keys() == {"recomputed"}


def test_no_rows_pass_only_if_no_id_has_a_neighbour(settings):
    run = write_output(settings, OF_OWNERS, SETS)
    write_rows(run, [])
    assert get_check_failures(run).keys() == {"recall"}
    assert "recall" in assert_checks_pass(write_output(settings, OF_OWNERS, SETS, min_common=9))


@pytest.mark.parametrize("engine", ["local", "hadoop"])
def test_a_large_output_that_omits_each_ids_best_neighbour_fails(settings, engine):
    run = write_output(settings, OF_OWNERS, make_clustered_sets(), top_k=2)
    with run.record_step("set the engine") as manifest:
        manifest.engine = engine
    assert "recall" in assert_checks_pass(run, **SMALL_LIMITS)
    rows = oracle.format_lines(oracle.find_neighbours(make_clustered_sets(), top_k=3))
    write_rows(run, [row.split("\t") for index, row in enumerate(rows) if index % 3])
    assert get_check_failures(run, **SMALL_LIMITS).keys() == {"recall"}


def test_an_input_too_large_to_load_is_flagged(settings):
    statuses = get_statuses(write_output(settings, OF_ITEMS, SETS), max_loaded_links=5)
    assert statuses["recall"] == "flagged"
    assert "recomputed" not in statuses
