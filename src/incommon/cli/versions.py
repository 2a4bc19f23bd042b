"""The commands `versions` and `rollback`."""

import argparse
import json
import sys
from dataclasses import replace
from datetime import date, datetime
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from incommon.catalog.days import parse_day
from incommon.cli.command import READING_ROOT, WRITING_ROOT, Command, add_date, add_job, open_root
from incommon.config.settings import Settings
from incommon.errors import Refusal

if TYPE_CHECKING:
    from incommon.catalog.versions import Version
    from incommon.storage.contract import Storage

VERSIONS_HELP = """\
Lists each job's stored versions of a day: the live version, the backup (YYYYMMDD-old),
and the versions before it, which stay for keep_work.

  incommon versions 2015-08-01
"""
ROLLBACK_HELP = """\
Undoes a day's last change, which is a run or a rollback, and prints the live versions.
Jobs that it did not change are not affected, and no version is lost. Without --job or --to,
a window's snapshot of the day is rolled back too.

  incommon rollback 2015-08-01
  incommon rollback 2015-08-01 --job similar_users   swap this job with its backup
  incommon rollback 2015-08-01 --to 5e0c41d7         a version that `incommon versions` lists
"""


def open_root_as_stored(settings: Settings) -> tuple[Settings, Storage]:
    """Like `open_root`, but the manifests also override an enabled job that contradicts them."""
    stored_settings, storage = open_root(replace(settings, jobs=()))
    return replace(stored_settings, jobs=settings.jobs), storage


def print_versions(arguments: argparse.Namespace, settings: Settings) -> None:
    from incommon.catalog.rollback import list_versions_by_job

    day = parse_day(arguments.date)
    settings, storage = open_root_as_stored(settings)
    if not (versions_by_job := list_versions_by_job(storage, settings.all_jobs, day)):
        raise Refusal(f"{storage.get_url('')} has no results for {day}")
    for job, versions in versions_by_job.items():
        print(job)
        for version in versions:
            state: str = version.state
            if version.replaced_at:
                expires_at = version.replaced_at + settings.keep_work
                state = f"kept until {_format_time(expires_at, settings)}"
            print(f"  {version.id}  {state}: {_describe_version(job, version, settings)}")


def run_rollback(arguments: argparse.Namespace, settings: Settings) -> None:
    from incommon.catalog.rollback import list_versions_by_job, roll_back_day
    from incommon.pipeline.rebuilds import find_stale_days

    day = parse_day(arguments.date)
    settings, storage = open_root_as_stored(settings)
    only_job = settings.get_job(arguments.job).name if arguments.job else None
    changed_jobs = roll_back_day(settings, storage, only_job, day, arguments.to)
    for job, (first, *_) in list_versions_by_job(storage, settings.all_jobs, day).items():
        outcome = "rolled back" if job in changed_jobs else "unchanged"
        live = f"{first.id} is live: {_describe_version(job, first, settings)}"
        state = live if first.state == "live" else "nothing is live"
        print(f"{job}: {outcome}; {state}", file=sys.stderr)
    # No run rebuilds the outputs of a disabled job.
    if days := ", ".join(map(str, find_stale_days(storage, settings.enabled_jobs))):
        advice = "The next run rebuilds them, or `incommon run --stale`"
        print(f"Stale: {days}. {advice}", file=sys.stderr)
    announce_changes(settings, storage, [(job, day) for job in changed_jobs], "rollback")


def announce_changes(
    settings: Settings, storage: Storage, outputs: list[tuple[str, date]], cause: str
) -> None:
    """Emit the asset event of each live output that changed outside the DAG."""
    from incommon_airflow.outside_tasks import emit_asset_events

    if outputs and (problem := emit_asset_events(settings, storage, outputs, cause)):
        print(f"No asset event was sent: {problem}", file=sys.stderr)


def _describe_version(job: str, version: Version, settings: Settings) -> str:
    from incommon.catalog.manifest import get_effective_settings

    if not (manifest := version.manifest):
        return "no readable manifest"
    parts = [f"{manifest.counters[name]:,} {name}" for name in ("rows", "owners", "links")]
    for name, value in get_effective_settings(settings.get_job(job), manifest).items():
        parts.append(f"{name} = {json.dumps(value, ensure_ascii=False)}")
    parts.append(f"staged {_format_time(manifest.staged_at, settings)} by {manifest.run_id}")
    return ", ".join(parts)


def _format_time(timestamp: float, settings: Settings) -> str:
    return f"{datetime.fromtimestamp(timestamp, ZoneInfo(settings.timezone)):%Y-%m-%d %H:%M %Z}"


def _add_rollback_arguments(parser: argparse.ArgumentParser) -> None:
    add_date(parser)
    add_job(parser, "Only this job.")
    parser.add_argument(
        "--to",
        metavar="VERSION",
        action="append",
        default=[],
        help="The version to make live. Repeat it for other jobs.",
    )


COMMANDS = (
    Command(
        "versions",
        "list the versions of a day",
        VERSIONS_HELP,
        print_versions,
        add_date,
        (*READING_ROOT, "timezone", "keep_work"),
    ),
    Command(
        "rollback",
        "undo a day's last change",
        ROLLBACK_HELP,
        run_rollback,
        _add_rollback_arguments,
        (*WRITING_ROOT, "timezone"),
    ),
)
