"""Resolving the day of a run, and the days of a backfill."""

from contextlib import nullcontext
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo, available_timezones

import pytest

from incommon.catalog.days import list_days, parse_day, resolve_backfill_range, resolve_run_day
from incommon.errors import Refusal
from incommon.pipeline.run_settings import validate_params_are_intended
from incommon.storage.folder import FolderStorage

parse_time = datetime.fromisoformat


@pytest.mark.parametrize("text", ["20000101", "2000-01-01"])
def test_both_date_formats_are_parsed(text):
    assert parse_day(text) == date(2000, 1, 1)


@pytest.mark.parametrize(
    "text",
    ["", "today", "2015-8-1", "2015-0801", "20150230", "2015-W31-6", "19991231", "20150801\n"],
)
def test_any_other_text_is_refused(text):
    with pytest.raises(Refusal):
        parse_day(text)


@pytest.mark.parametrize(
    ("requested", "logical", "created_at", "zone", "expected"),
    [
        ("20150701", "2015-08-01T00:00Z", "2015-08-02T00:00Z", "UTC", "2015-07-01"),
        (None, "2015-08-01T00:00Z", "2015-08-02T00:00Z", "UTC", "2015-08-01"),
        (None, "2015-07-01T00:00Z", "2015-08-02T09:00Z", "UTC", "2015-07-01"),
        (None, "2015-08-01T23:58Z", "2015-08-02T00:01Z", "UTC", "2015-08-01"),
        (None, "2015-08-02T09:00Z", "2015-08-02T09:00Z", "UTC", "2015-08-01"),
        ("", None, "2015-08-02T09:00Z", "UTC", "2015-08-01"),
        (None, None, "2015-08-01T15:59:59Z", "Asia/Shanghai", "2015-07-31"),
        (None, None, "2015-08-01T16:00:00Z", "Asia/Shanghai", "2015-08-01"),
        (None, "2015-07-31T16:00Z", "2015-08-01T16:00Z", "Asia/Shanghai", "2015-08-01"),
        # A day of 23 hours.
        (None, "2015-03-08T05:00Z", "2015-03-09T04:00Z", "America/New_York", "2015-03-08"),
    ],
)
def test_the_day_of_a_run(requested, logical, created_at, zone, expected):
    assert (
        str(
            resolve_run_day(
                requested, logical and parse_time(logical), parse_time(created_at), zone
            )
        )
        == expected
    )


def test_the_future_begins_in_the_configured_zone():
    created_at = parse_time("2015-08-01T16:00Z")
    assert resolve_run_day("20150802", None, created_at, "Asia/Shanghai") == date(2015, 8, 2)
    with pytest.raises(Refusal, match="future"):
        resolve_run_day("20150802", None, created_at, "UTC")


def test_a_range_includes_both_ends_and_must_not_be_reversed():
    assert [day.day for day in list_days(date(2016, 2, 28), date(2016, 3, 1))] == [28, 29, 1]
    with pytest.raises(Refusal, match="before it starts"):
        list_days(date(2016, 3, 1), date(2016, 2, 28))


def make_instant(day, local_time, zone):
    return datetime.combine(day, local_time, ZoneInfo(zone)).astimezone(UTC)


# Across the end of daylight saving time, and from a day that has no midnight in Santiago.
@pytest.mark.parametrize(("first", "length"), [(date(2025, 10, 20), 20), (date(2025, 9, 7), 0)])
@pytest.mark.parametrize("end", [time(23, 59, 59, 999_000), time()], ids=["form", "command"])
def test_a_backfill_runs_the_days_that_were_entered_in_any_zone(first, length, end):
    last = first + timedelta(days=length)
    zones = sorted(available_timezones())
    zones_by_bounds = {
        (make_instant(first, time(), zone), make_instant(last, end, zone)): zone for zone in zones
    }
    assert len(zones_by_bounds) > 30
    for bounds, zone in zones_by_bounds.items():
        hours = (make_instant(first, time(), "UTC") - bounds[0]) / timedelta(hours=1)
        # The others have the midnights of Hawaii or New Zealand.
        timezone = "Asia/Shanghai" if -11 < hours <= 13 else zone
        assert resolve_backfill_range(*bounds, timezone, zone if end == time() else "UTC") == (
            first,
            last,
        ), zone


@pytest.mark.parametrize("start", [time(), time(9)])
@pytest.mark.parametrize("end", [time(9), time(18, 10)])
def test_a_backfill_with_a_time_of_day_is_refused(start, end):
    zone = "America/Los_Angeles"
    bounds = (
        make_instant(date(2025, 11, 28), start, zone),
        make_instant(date(2025, 11, 30), end, zone),
    )
    with pytest.raises(Refusal, match="without a time of day"):
        resolve_backfill_range(*bounds, "UTC")


def test_a_logical_date_with_a_time_of_day_is_refused():
    logical_date = make_instant(date(2015, 7, 1), time(17, 30), "America/Los_Angeles")
    with pytest.raises(Refusal, match="2015-07-02 00:30 is not a midnight in UTC"):
        resolve_run_day(None, logical_date, parse_time("2015-08-02T09:00Z"), "UTC")


def test_a_backfill_refuses_inherited_params_once(tmp_path):
    storage, overrides = FolderStorage(tmp_path), {"threshold": 0.9}
    passes = [
        (overrides, False),
        (overrides, True),
        (overrides, False),
        ({}, False),
        (overrides, False),
        (overrides, True),
    ]
    for clear_count, (params, is_refused) in enumerate(passes):
        with pytest.raises(Refusal, match=r"threshold = 0\.9") if is_refused else nullcontext():
            validate_params_are_intended(storage, date(2015, 8, 1), clear_count, params, True)
