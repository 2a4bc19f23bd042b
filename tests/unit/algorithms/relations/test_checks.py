"""Each check of `relations`, against an output that is damaged for it."""

import pytest

from tests.support.configuration import override_settings
from tests.support.manual_outputs import (
    assert_checks_pass,
    generate_clustered_sets,
    get_check_failures,
    read_rows,
    run_checks,
    write_relations_output,
    write_rows,
)

SETS = {"p": set("abc"), "q": set("abd"), "r": set("ab"), "s": set("cd")}


@pytest.mark.parametrize("min_common", [1, 3])
def test_a_correct_output_passes(settings, min_common, limits):
    run = write_relations_output(
        override_settings(settings, min_common=min_common), generate_clustered_sets()
    )
    assert " ".join(assert_checks_pass(run, **limits)).startswith(
        "log parts totals shape count pairs ids recomputed"
    )


def test_no_rows_pass_only_where_every_pair_was_counted(settings):
    run = write_relations_output(
        override_settings(settings, min_common=99), generate_clustered_sets()
    )
    assert " ".join(assert_checks_pass(run)) == "log parts totals count recall"
    assert run_checks(run, max_sampled_pairs=100)[-1].detail.startswith("not measured")


@pytest.mark.parametrize(("min_common", "check"), [(1, "totals"), (3, "recall")])
def test_rows_wrongly_filtered_as_rare_fail(settings, min_common, check):
    run = write_relations_output(
        override_settings(settings, min_common=min_common), generate_clustered_sets()
    )
    write_rows(run, [])
    with run.record_step("count all as rare") as manifest:
        manifest.counters |= {"written_links": 0, "rare_links": manifest.counters["pair_links"]}
    assert check in get_check_failures(run)


def test_an_id_may_start_with_a_byte_order_mark(settings, limits):
    assert_checks_pass(
        write_relations_output(settings, {"\ufeffp": {"\ufeffa", "\ufeffb"}}), **limits
    )


def test_a_row_of_several_megabytes_passes(settings, limits):
    run = write_relations_output(settings, {f"{n:0100d}": {"a", "b"} for n in range(40_000)})
    assert "1 rows" in assert_checks_pass(run, **limits)["recomputed"]


@pytest.mark.parametrize(
    ("check", "rows"),
    [
        ("shape", [["ab", "p,q,r"]]),
        ("shape", [["a", "b", ""]]),
        ("shape", [["a", "b", "q,p,r"]]),
        ("shape", [["a", "b", "p,q,q"]]),
        ("shape", [["a", "b", ",p,q,r"]]),
        ("count", [["a", "b", "p,q"]]),
        ("pairs", [["b", "a", "p,q,r"]]),
        ("pairs", [["a", "b", "p,q"], ["a", "b", "r"]]),
        ("ids", [["a", "b", "p,q,unknown"]]),
        ("ids", [["a", "unknown", "p,q,r"]]),
        ("recomputed", [["a", "b", "p,q,s"]]),
    ],
)
def test_one_damaged_row_fails_its_check(settings, check, rows, limits):
    run = write_relations_output(settings, SETS)
    first, *rest = read_rows(run)
    assert first == ["a", "b", "p,q,r"]
    write_rows(run, rows + rest)

    assert next(iter(get_check_failures(run, **limits))) == check


def test_a_missing_owner_is_named(settings, limits):
    run = write_relations_output(settings, SETS)
    write_rows(run, [["a", "b", "p,r"], *read_rows(run)[1:]])
    assert (
        get_check_failures(run, **limits)["recomputed"]
        == "q has a and b, but is missing from their row"
    )


@pytest.mark.parametrize("row", [["c", "d", "s"], ["c", "d", "p,s"]])
def test_a_row_below_min_common_fails(settings, row):
    run = write_relations_output(override_settings(settings, min_common=3), SETS)
    write_rows(run, [*read_rows(run), row])
    assert get_check_failures(run).keys() == {"shape"}


def test_pairs_that_the_job_never_processed_fail_the_totals(settings):
    run = write_relations_output(settings, SETS)
    write_rows(run, read_rows(run)[:-1])
    with run.record_step("lose a partition") as manifest:
        manifest.counters["written_links"] -= 1
    assert get_check_failures(run) == {
        "totals": "the input's sets contain 8 pairs, but the job processed 7"
    }
