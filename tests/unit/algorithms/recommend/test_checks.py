"""Each check of `recommend`, against an output that is damaged for it."""

import pytest

from incommon.config_loader import make_settings
from incommon.jobs import Job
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
from tests.support.recommend_oracle import generate_sets

SETS = generate_sets()


def compute_recommendations(tmp_path, sets=SETS, **options):
    settings = make_settings(root=str(tmp_path), recommended_apps_top_k=3, item_neighbours=12)
    return compute_output(override_settings(settings, **options), Job.RECOMMENDED_APPS, sets)


def replace_rows(run, rows):
    """As a faulty job would: its counters agree with what it wrote."""
    with run.record_step("damage") as manifest:
        manifest.counters["parts"] = 3
        manifest.counters["missing_rows"] += manifest.counters["rows"] - len(rows)
    write_rows(run, rows)


@pytest.fixture(params=[{}, {"max_fitted_triples": 5000}], ids=["exact", "bounds"])
def limits(request):
    return request.param


@pytest.mark.parametrize(
    ("sets", "options"),
    [
        (SETS, {}),
        (SETS, {"fit_sample": 0.5, "output_format": "parquet", "item_neighbours": 200}),
        (
            make_clustered_sets(),
            {"item_neighbours": 3, "regularization": 0, "popularity_discount": 1},
        ),
    ],
)
def test_a_correct_output_passes(tmp_path, sets, options, limits):
    details = assert_checks_pass(compute_recommendations(tmp_path, sets, **options), **limits)
    assert " ".join(details).endswith("shape count pairs ids recomputed recall")


def test_a_sample_of_a_large_output_passes(tmp_path):
    run, limits = compute_recommendations(tmp_path), SMALL_LIMITS | {"window_bytes": 400}
    assert assert_checks_pass(run, **limits)["recall"].startswith("121 owners")
    with run.record_step("set the engine") as manifest:
        manifest.engine = "hadoop"
    assert 0 < int(assert_checks_pass(run, **limits)["recall"].split()[0]) < 30


def edit_first_row(column, edit):
    def damage_rows(rows):
        rows[0][column] = edit(rows[0])
        return rows

    return damage_rows


def get_other_own_item(row):
    return min(SETS[row[0]] - {row[3]})


@pytest.mark.parametrize(
    ("check", "damage_rows"),
    [
        ("shape", edit_first_row(2, lambda row: "0.000000")),
        ("pairs", lambda rows: [rows[1], rows[0], *rows[2:]]),
        ("pairs", lambda rows: [rows[0], *rows]),
        ("pairs", lambda rows: [[rows[0][0], "unique", "9.000000", rows[0][3]], *rows]),
        ("ids", edit_first_row(1, get_other_own_item)),
        ("ids", edit_first_row(1, lambda row: "unknown")),
        ("ids", edit_first_row(3, lambda row: "unique")),
        ("ids", edit_first_row(0, lambda row: "empty")),
        ("recomputed", edit_first_row(2, lambda row: f"{float(row[2]) + 0.00002:.6f}")),
        ("recomputed", edit_first_row(3, get_other_own_item)),
        ("recall", lambda rows: rows[1:]),
        ("recall", lambda rows: rows[3:]),
        ("recall", lambda rows: []),
    ],
)
def test_a_damaged_output_fails(tmp_path, check, damage_rows):
    run = compute_recommendations(tmp_path)
    replace_rows(run, damage_rows(read_rows(run)))
    assert check in get_check_failures(run)


def test_rows_from_other_settings_fail(tmp_path, limits):
    run = compute_recommendations(tmp_path / "run")
    replace_rows(run, read_rows(compute_recommendations(tmp_path / "other", regularization=3.3)))
    assert "recomputed" in get_check_failures(run, **limits)


def test_the_next_best_item_instead_of_the_best_fails(tmp_path):
    run = compute_recommendations(tmp_path / "run")
    longer_rows = read_rows(compute_recommendations(tmp_path / "other", recommended_apps_top_k=4))
    replace_rows(run, longer_rows[1:4] + read_rows(run)[3:])
    assert list(get_check_failures(run)) == ["recall"]


def test_a_lost_partition_fails_the_totals(tmp_path):
    run = compute_recommendations(tmp_path)
    with run.record_step("damage") as manifest:
        manifest.counters["scored_owners"] += 1
    assert list(get_check_failures(run)) == ["totals"]


def test_an_input_past_the_link_limit_is_flagged(tmp_path):
    statuses = get_statuses(compute_recommendations(tmp_path), max_loaded_links=10)
    assert statuses["recall"] == "flagged"
