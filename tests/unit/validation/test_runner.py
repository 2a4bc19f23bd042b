"""The checks of files, counters and volume, and their effect on publishing."""

import subprocess
import sys
from datetime import timedelta

import pytest

from incommon.errors import Refusal
from incommon.pipeline.publish import publish_output
from tests.support.configuration import override_settings
from tests.support.manual_outputs import (
    DAY,
    assert_checks_pass,
    generate_clustered_sets,
    get_check_failures,
    run_checks,
    write_relations_output,
    write_similar_output,
)


@pytest.fixture
def run(settings):
    return write_similar_output(settings, generate_clustered_sets())


def test_an_empty_log_fails(settings):
    assert get_check_failures(write_similar_output(settings, {})) == {"log": "the log is empty"}


@pytest.mark.parametrize(
    "name", ["part-00000", "part-00001", "_SUCCESS", "_sets/part-00001", "_sets/_index.json"]
)
def test_a_missing_file_fails_even_if_it_was_empty(run, name):
    run.storage.delete(f"{run.output_directory}/{name}")
    assert get_check_failures(run).keys() == {"parts"}


@pytest.mark.parametrize("name", ["part-00003", "output/part-00000", "_sets/part-00000"])
def test_an_unexpected_file_or_a_truncated_set_file_fails(run, name):
    run.storage.write(f"{run.output_directory}/{name}", [])
    assert get_check_failures(run).keys() == {"parts"}


def test_a_part_that_lost_its_last_row_fails(run):
    part = f"{run.output_directory}/part-00002"
    run.storage.write(part, run.storage.read(part).splitlines(keepends=True)[:-1])
    assert {"totals", "count"} <= get_check_failures(run).keys()


def test_a_wrong_row_counter_fails(run):
    with run.record_step("miscount") as manifest:
        manifest.counters["rows"] -= 1
    assert get_check_failures(run).keys() == {"totals", "count"}


def test_publishing_requires_that_the_latest_checks_passed(run):
    assert_checks_pass(run)
    run.storage.write(f"{run.output_directory}/part-00001", [b"junk\n"])
    get_check_failures(run)
    with pytest.raises(Refusal, match="has not passed"):
        publish_output(run)


@pytest.mark.parametrize(
    ("count", "options", "status"),
    [
        (14, {}, "passed"),
        (5, {"accept_drop": True}, "flagged"),
        (30, {}, "flagged"),
        (12, {"min_common": 4}, "passed"),
        (12, {"min_common": 9}, "flagged"),
    ],
)
def test_a_large_change_in_volume_is_flagged_and_published(settings, count, options, status):
    for days, other_count in ((-2, 11), (-1, 13), (1, 40), (2, 40), (3, 40)):
        other = write_relations_output(
            settings, generate_clustered_sets(other_count), DAY + timedelta(days)
        )
        run_checks(other)
        publish_output(other)
    run = write_relations_output(
        override_settings(settings, **options), generate_clustered_sets(count)
    )

    assert [check.status for check in run_checks(run) if check.name == "volume"] == [status]
    publish_output(run)


def test_rows_that_collapse_in_a_rerun_are_flagged(settings):
    assert_checks_pass(first := write_similar_output(settings, generate_clustered_sets()))
    publish_output(first)
    volume = run_checks(
        write_similar_output(override_settings(settings, threshold=1), generate_clustered_sets())
    )[-1]
    assert (volume.name, volume.status) == ("volume", "flagged")
    assert "in the version that it replaces" in volume.detail


def test_half_an_input_is_held_back(settings):
    assert_checks_pass(whole := write_similar_output(settings, generate_clustered_sets(30)))
    publish_output(whole)
    assert (
        "61 owners, under 90% of the 121"
        in get_check_failures(write_similar_output(settings, generate_clustered_sets(15)))["log"]
    )


def test_the_checks_load_no_heavy_library(settings):
    script = f"""
import sys
from incommon.config_loader import make_settings
from tests.support.manual_outputs import *
settings = make_settings(root={settings.root!r})
assert_checks_pass(write_similar_output(settings, generate_clustered_sets()))
print(sorted({{"numba", "numpy", "pandas"}} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", script]) == b"[]\n"
