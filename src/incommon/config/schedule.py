"""The settings for scheduling, input sensing, retries and notifications."""

import json
import re
import zoneinfo
from typing import Any

from incommon.config.options import IntRange, Options, declare_setting, parse_duration, parse_string


def parse_timezone(value: Any) -> str:
    try:
        return zoneinfo.ZoneInfo(parse_string(value)).key
    except zoneinfo.ZoneInfoNotFoundError, OSError:
        raise ValueError("expected a time zone such as UTC or Asia/Shanghai") from None


def parse_class_path(value: Any) -> str:
    if not re.fullmatch(r"\w+(\.\w+)+", parse_string(value)):
        raise ValueError("expected a qualified class name, as in package.module.Class")
    return str(value)


def parse_json_object(value: Any) -> str:
    """Parse a TOML table or a JSON object, and return it as a JSON string."""
    table = json.loads(value) if isinstance(value, str) else value
    if not isinstance(table, dict):
        raise ValueError("expected a table of names and values")
    return json.dumps(table, default=str)


class ScheduleOptions(Options):
    timezone: str = declare_setting(
        "UTC", parse_timezone, "The time zone in which a day begins and ends."
    )
    max_missing_days: int = declare_setting(
        0, IntRange(0, 365), "How many of a window's earlier days may be missing."
    )
    quiet_period: int = declare_setting(
        30,
        parse_duration,
        "How long the files of an input without a marker must be unmodified.",
    )
    log_deadline: int = declare_setting(
        6 * 3600, parse_duration, "How long after a day's end the sensor waits for an absent input."
    )
    max_parallel_days: int = declare_setting(
        2,
        IntRange(1, 64),
        "The maximum number of concurrent days, or of a single day's jobs.",
    )
    retries: int = declare_setting(
        3, IntRange(0, 20), "The number of retries after a transient error."
    )
    retry_delay: int = declare_setting(
        15, parse_duration, "The delay before the first retry. It doubles for each later one."
    )
    notifier: str | None = declare_setting(
        None, parse_class_path, "The class of an Airflow notifier for failed tasks and late runs."
    )
    notifier_arguments: str | None = declare_setting(
        None, parse_json_object, "The notifier's arguments, in which {{ problem }} is the error."
    )
    late_after: int = declare_setting(
        3 * 3600, parse_duration, "How long a scheduled run may take before it is reported as late."
    )
    take_over: str | None = declare_setting(
        None,
        parse_string,
        "Claims a root that belongs to another pipeline. The refusal gives the value.",
    )
    port: int = declare_setting(
        8080, IntRange(1, 65_535), "The port of the UI that incommon up serves."
    )
