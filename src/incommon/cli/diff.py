"""`diff`: what has changed from one published day to another."""

import argparse
import sys
from functools import partial
from typing import TYPE_CHECKING

from incommon.cli.command import READING_ROOT, Command, add_job, open_root
from incommon.config.settings import Settings
from incommon.errors import Refusal
from incommon.registry import get_algorithm
from incommon.terminal import write_escaped

if TYPE_CHECKING:
    from incommon.lookup.diff import Comparison

READ_BYTES = 1 << 20
DESCRIPTION = """\
Prints the rows that were added, dropped and changed, each led by +, - or ~ and a tab.
A changed row is printed as the later day has it. A summary of each job goes to standard error.

  incommon diff 2015-08-02              from the published day before it
  incommon diff 2015-08-01 2015-08-08   from one day to another
  incommon diff 2015-08-02 --summary    how the groups changed, by their members

With --summary, a row is event, group_id, size, previous_group_ids, previous_size. The event is
new, grown, shrunk, changed, merged, split or dissolved. An unchanged group has no row.
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("day", metavar="DAY", help="As 2015-08-01 or 20150801.")
    parser.add_argument("later", metavar="LATER_DAY", nargs="?", help="The day to compare it with.")
    add_job(parser, "Compare only this job. Default: in turn, each that has both days.")
    parser.add_argument(
        "--summary", action="store_true", help="Print one row for each group that changed."
    )


def run_diff(arguments: argparse.Namespace, settings: Settings) -> None:
    from incommon.catalog.days import parse_day
    from incommon.catalog.outputs import NotFoundError
    from incommon.lookup.diff import find_directories, open_comparison

    day = parse_day(arguments.day)
    later_day = None if arguments.later is None else parse_day(arguments.later)
    if later_day and later_day < day:
        raise Refusal(f"{later_day} is before {day}: give the earlier day first")
    settings, root = open_root(settings)
    jobs = [settings.get_job(arguments.job)] if arguments.job else list(settings.all_jobs.values())
    if arguments.summary and not (jobs := [job for job in jobs if get_algorithm(job).summary]):
        raise Refusal(f"--summary compares groups, and does not apply to {arguments.job}")
    directories, absences = {}, []
    for job in jobs:
        try:
            directories[job] = find_directories(root, job, day, later_day)
        except NotFoundError as error:
            absences += [str(error)] if len(jobs) == 1 or job.name in settings.jobs else []
    if not directories:
        raise NotFoundError("; ".join(absences) or f"nothing to compare is published for {day}")
    for absence in absences:
        print(absence, file=sys.stderr)
    for job, (earlier, later) in directories.items():
        with open_comparison(root, job, earlier, later) as comparison:
            (_print_group_events if arguments.summary else _print_changed_rows)(comparison)
            sys.stdout.flush()


def _print_changed_rows(comparison: Comparison) -> None:
    _print_counts(comparison, comparison.find_changes())
    with comparison.open_changed_lines() as lines:
        write_escaped(iter(partial(lines.read, READ_BYTES), b""), sys.stdout.buffer)


def _print_group_events(comparison: Comparison) -> None:
    counts, events = comparison.find_group_events()
    _print_counts(comparison, counts)
    lines = (
        f"{event}\t{group_id}\t{size}\t{','.join(previous_ids)}\t{previous_size}\n".encode()
        for event, group_id, size, previous_ids, previous_size in events
    )
    write_escaped(lines, sys.stdout.buffer)


def _print_counts(comparison: Comparison, counts: dict[str, int]) -> None:
    message = f"{comparison.job}, {comparison.describe_counts(counts)}"
    if names := comparison.get_differing_settings():
        message += f". The days differ in the settings {', '.join(names)}"
    print(message, file=sys.stderr)


COMMANDS = (
    Command(
        "diff",
        "the rows that changed between two published days",
        DESCRIPTION,
        run_diff,
        add_arguments,
        READING_ROOT,
    ),
)
