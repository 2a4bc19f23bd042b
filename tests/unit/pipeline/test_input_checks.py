"""A swapped, reformatted or repeated input is detected, and a valid feed is not held back."""

import random
from copy import replace
from datetime import UTC, datetime

import pytest

from incommon.catalog.manifest import Manifest
from incommon.catalog.paths import SUCCESS_FILE
from incommon.errors import Refusal
from incommon.pipeline.publish import publish_output
from incommon.validation.advisories import check_coverage
from incommon.validation.input_volume import check_input


def generate_feed(day, owner_prefix="u", item_prefix="a", owner_count=1000):
    """Most of a fixed population, each with a few items of a fixed catalogue."""
    generator = random.Random(day)
    owners = generator.sample(range(owner_count * 5 // 4), owner_count)
    return "".join(
        f"{owner_prefix}{owner} {item_prefix}{item}\n"
        for owner in owners
        for item in generator.sample(range(900), 3)
    )


def check_day(pipeline, day, text, **options):
    """Run only staging and the input's checks, and publish the day if none fails."""
    pipeline.write_logs(day, text=text)
    run = pipeline.stage_input(pipeline.create_run(day, **{"window_days": 1} | options))
    manifest = Manifest.load(run.storage, run.output_directory)
    manifest.checks = check_input(run, manifest)
    manifest.save(run.storage, run.output_directory)
    run.storage.write(f"{run.output_directory}/{SUCCESS_FILE}", [])
    if not manifest.failure_report:
        publish_output(run)
    return {check.name: check.status for check in manifest.checks if check.status != "passed"}


@pytest.mark.parametrize("prefixes", [("p", "p"), ("U", "a"), ("u", "A")])
@pytest.mark.parametrize(
    ("day_count", "owner_count", "status"),
    [(7, 1000, "failed"), (6, 1000, "flagged"), (7, 60, "flagged")],
)
def test_a_collapse_of_the_overlap(pipeline, prefixes, day_count, owner_count, status):
    for day in range(1, day_count + 1):
        assert not check_day(pipeline, day, generate_feed(day, owner_count=owner_count))
    changed = generate_feed(99, *prefixes, owner_count)
    assert check_day(pipeline, day_count + 1, changed) == {"overlap": status}


def test_an_accepted_collapse_is_accepted_again_on_a_rerun(pipeline):
    for day in range(1, 8):
        check_day(pipeline, day, generate_feed(day))
    for options in ({"accept_drop": True}, {}):
        assert check_day(pipeline, 8, generate_feed(8, "U"), **options) == {"overlap": "flagged"}
    assert check_day(pipeline, 8, generate_feed(8, "V")) == {"overlap": "failed"}
    assert not check_day(pipeline, 9, generate_feed(9, "U"))


def test_a_swapped_input_is_not_used_by_a_later_window(pipeline):
    for day in range(1, 8):
        check_day(pipeline, day, generate_feed(day))
    pipeline.write_logs(8, text=generate_feed(8, "p", "p"))
    with pytest.raises(Refusal, match="2015-08-08 is held back: 0% of its owners"):
        check_day(pipeline, 9, generate_feed(9), window_days=2)


def test_a_swap_on_the_second_day_is_flagged(pipeline):
    check_day(pipeline, 1, generate_feed(1))
    assert check_day(pipeline, 2, generate_feed(2, "p", "p")) == {"overlap": "flagged"}


VALID_FEEDS = {
    "other users on weekends": lambda day: ("w" if day % 7 in (1, 2) else "u", "a"),
    "new items every day": lambda day: ("u", f"news{day}-"),
    "new items every week": lambda day: ("u", f"week{(day + 3) // 7}-"),
    "new sessions every day": lambda day: (f"session{day}-", "a"),
}


@pytest.mark.parametrize("feed", VALID_FEEDS)
def test_a_valid_feed_is_not_held_back(pipeline, feed):
    for day in range(1, 20):
        statuses = check_day(pipeline, day, generate_feed(day, *VALID_FEEDS[feed](day), 300))
        assert "failed" not in statuses.values(), day


def test_a_copy_of_the_day_before_is_flagged(pipeline):
    check_day(pipeline, 1, generate_feed(1))
    assert check_day(pipeline, 2, generate_feed(1)) == {"log": "flagged"}
    assert pipeline.load_manifest(2).checks[0].detail == "it is an exact copy of 2015-08-01"


def test_a_day_that_has_not_ended_is_flagged(pipeline):
    pipeline.write_logs(1)
    run = pipeline.stage_input(pipeline.create_run(1, timezone="America/Los_Angeles"))
    for hour, expected in ((6, ["day"]), (7, [])):
        staged_at = datetime(2015, 8, 2, hour, tzinfo=UTC).timestamp()
        results = check_coverage(run, replace(run.load_staged_manifest(), staged_at=staged_at))
        assert [result.name for result in results] == expected
