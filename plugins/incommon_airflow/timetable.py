"""The timetable: one run for each day in the pipeline's time zone, named after that day."""

from typing import Any

import pendulum
from airflow.sdk import conf
from airflow.timetables.base import DagRunInfo, DataInterval, TimeRestriction
from airflow.timetables.interval import CronDataIntervalTimetable

from incommon.catalog.days import get_day_start, resolve_backfill_range


class WholeDays(CronDataIntervalTimetable):
    """Unlike @daily, this gives a run the day that has ended, not the one that is starting."""

    def __init__(self, timezone: str) -> None:
        super().__init__("0 0 * * *", timezone)
        self.zone = timezone

    def serialize(self) -> dict[str, Any]:
        return {"timezone": self.zone}

    @classmethod
    def deserialize(cls, data: dict[str, Any]) -> WholeDays:
        return cls(data["timezone"])

    def next_dagrun_info(
        self, *, last_automated_data_interval: DataInterval | None, restriction: TimeRestriction
    ) -> DagRunInfo | None:
        earliest, latest, catchup = restriction
        is_backfill = False
        if earliest and latest and catchup:
            days = resolve_backfill_range(earliest, latest, self.zone, _get_airflow_timezone())
            first, last = (pendulum.instance(get_day_start(day, self.zone)) for day in days)
            is_backfill, restriction = True, TimeRestriction(first, last, catchup)
        run = super().next_dagrun_info(
            last_automated_data_interval=last_automated_data_interval, restriction=restriction
        )
        if is_backfill and run and run.data_interval:
            # Airflow names a backfill's runs itself, after this time.
            return run._replace(run_after=self._get_last_second(run.data_interval))
        return run

    def generate_run_id(
        self, *, run_type: Any, run_after: Any, data_interval: DataInterval | None, **extra: Any
    ) -> str:
        if run_type == "scheduled" and data_interval:
            run_after = self._get_last_second(data_interval)
        return super().generate_run_id(
            run_type=run_type, run_after=run_after, data_interval=data_interval, **extra
        )

    def _get_last_second(self, interval: DataInterval) -> pendulum.DateTime:
        """Not the first second: existing runs of the previous day have that in their ids."""
        return pendulum.instance(interval.end).subtract(seconds=1).in_timezone(self.zone)


def _get_airflow_timezone() -> str:
    name = conf.get("core", "default_timezone") or "utc"
    if name == "system":
        return str(pendulum.now().timezone_name)
    return "UTC" if name.lower() == "utc" else name
