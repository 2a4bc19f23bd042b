"""Parses days, and resolves the day of a run or the days of a backfill."""

import re
from datetime import UTC, date, datetime, time, timedelta
from functools import cache, lru_cache
from zoneinfo import ZoneInfo, available_timezones

from incommon.errors import Refusal

FIRST_DAY = date(2000, 1, 1)
ONE_DAY, ONE_MINUTE, ONE_HOUR = timedelta(days=1), timedelta(minutes=1), timedelta(hours=1)
DAY_PATTERN = r"^([0-9]{8}|[0-9]{4}-[0-9]{2}-[0-9]{2})$"


def parse_day(text: str) -> date:
    """Parse `20150801` or `2015-08-01`."""
    try:
        if not re.match(DAY_PATTERN, text):
            raise ValueError("expected the form 2015-08-01 or 20150801")
        day = date.fromisoformat(text)
    except ValueError as error:
        raise Refusal(f"{text!r} is not a date: {error}") from None
    if day < FIRST_DAY:
        raise Refusal(f"{day} is too early: days start at {FIRST_DAY}")
    return day


def get_local_day(instant: datetime, timezone: str) -> date:
    return instant.astimezone(ZoneInfo(timezone)).date()


def get_day_start(day: date, timezone: str) -> datetime:
    return datetime.combine(day, time(), ZoneInfo(timezone))


def validate_not_future(day: date, today: date) -> None:
    if day > today:
        raise Refusal(f"{day} is in the future: today is {today}")


def resolve_run_day(
    requested_date: str | None, logical_date: datetime | None, created_at: datetime, timezone: str
) -> date:
    """Return `requested_date`, else the day that `logical_date` begins if that had ended.

    Otherwise return the last day that had ended at `created_at`. The current time is not used, so
    a run that is cleared a week later keeps its day.
    """
    today = get_local_day(created_at, timezone)
    if requested_date:
        validate_not_future(day := parse_day(requested_date), today)
        return day
    # The trigger form presets the logical date to the time at which it was opened.
    if (
        not logical_date
        or get_local_day(logical_date, timezone) >= today
        or created_at - logical_date < ONE_HOUR
    ):
        return today - ONE_DAY
    if not _is_day_start(logical_date, timezone):
        raise Refusal(
            f"the logical date {logical_date.astimezone(ZoneInfo(timezone)):%Y-%m-%d %H:%M} is not "
            f"a midnight in {timezone}, so its day depends on the time zone in which it was "
            "entered. Trigger the run again with the param date"
        )
    return get_local_day(logical_date, timezone)


@lru_cache(maxsize=64)
def resolve_backfill_range(
    earliest: datetime, latest: datetime, timezone: str, airflow_timezone: str = "UTC"
) -> tuple[date, date]:
    """Return the first and last day of a backfill, in the time zone in which they were entered.

    Airflow passes two instants and no zone. For whole days its form sends a midnight and a
    23:59, which identify the browser's zone. Its command sends two midnights of its own zone.
    Any other pair has a time of day, which is some zone's midnight, so it raises Refusal.
    """

    def rank_zone(zone: str) -> tuple[bool, bool]:
        # Zones that are 24 hours apart share their midnights. Prefer Hawaii and New Zealand.
        offset = earliest.astimezone(ZoneInfo(zone)).utcoffset() or timedelta()
        return zone == timezone, -11 < offset / ONE_HOUR <= 13

    configured_zones = {timezone, airflow_timezone, "UTC"}
    zones = [
        zone
        for zone in sorted(_load_zones().keys() | configured_zones)
        if _is_day_start(earliest, zone)
        if _is_day_start(latest + ONE_MINUTE, zone)
        or (zone in configured_zones and _is_day_start(latest, zone))
    ]
    if not zones:
        raise Refusal(
            f"a backfill takes whole days, but got {earliest:%Y-%m-%d %H:%M %Z} to "
            f"{latest:%Y-%m-%d %H:%M %Z}: give both dates without a time of day"
        )
    zone = max(zones, key=rank_zone)
    return get_local_day(earliest, zone), get_local_day(latest, zone)


@cache
def _load_zones() -> dict[str, ZoneInfo]:
    """ZoneInfo reuses an instance while it is referenced, and otherwise reads its file again."""
    return {name: ZoneInfo(name) for name in available_timezones()}


def _is_day_start(instant: datetime, timezone: str) -> bool:
    """Where daylight saving time skips midnight, the day starts at 01:00."""
    minute_before = instant.astimezone(UTC) - ONE_MINUTE
    return get_local_day(minute_before, timezone) != get_local_day(instant, timezone)


def list_days(first: date, last: date) -> list[date]:
    """Return the days from `first` to `last`, both included."""
    if last < first:
        raise Refusal(f"the range ends on {last}, before it starts on {first}")
    return [first + ONE_DAY * offset for offset in range((last - first).days + 1)]
