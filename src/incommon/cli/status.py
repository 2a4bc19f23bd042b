"""The command that lists the state of every stored day."""

import argparse
import json
import sys
from typing import TYPE_CHECKING

from incommon.cli.command import READING_ROOT, Command, open_root
from incommon.config.settings import Settings
from incommon.terminal import print_escaped

if TYPE_CHECKING:
    from incommon.lookup.history import JobState

DESCRIPTION = """\
Lists each day and job with its state, oldest first:

  published, flagged    the live output is up to date; if flagged, a check gave a warning
  stale                 a log in its window has changed since: `incommon run --stale`
  held_back, refused, failed, late, waiting, running
                        the newest run has not published; any earlier output stays live
  unreadable            its manifest is corrupt, or access to it is denied
"""


def print_status(arguments: argparse.Namespace, settings: Settings) -> None:
    from incommon.catalog.keyed_ids import ErasedIds
    from incommon.lookup.history import History

    settings, root = open_root(settings)
    rows = [
        {"day": str(day.day), "job": job_name, **_describe_state(state)}
        for day in reversed(History().load_days(settings, root, sys.maxsize).days)
        for job_name, state in day.jobs.items()
        if state.newest
    ]
    if arguments.json:
        print(json.dumps(rows, indent=2))
    else:
        width = max((len(row["job"]) for row in rows), default=0)
        for row in rows:
            detail = row["detail"].partition("\n")[0]
            line = f"{row['day']}  {row['job']:{width}}  {row['state']:10}  {detail}"
            print_escaped(line.rstrip(), sys.stdout)
    if not rows:
        print(f"{root.get_url('')} has no results", file=sys.stderr)
    for input_name in settings.all_inputs:
        if problem := ErasedIds(root, input_name).describe_pending_erasure():
            print(f"Note that {problem}", file=sys.stderr)


def _describe_state(state: JobState) -> dict[str, str]:
    """Readers get the live output, so its being stale takes precedence over a later attempt."""
    live, attempt = state.live, state.attempt
    if live and live.status == "stale":
        rerun = f"; the newest run is {attempt.status}" if attempt else ""
        return {"state": "stale", "detail": f"{live.stale_reason}{rerun}"}
    run = attempt or live
    assert run
    checks = run.manifest.checks if run.manifest else []
    detail = run.problem or "; ".join(
        f"{check.name}: {check.detail}" for check in checks if check.status != "passed"
    )
    return {"state": run.status, "detail": detail or (run.record.cause if run.record else "")}


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="Print day, job, state and detail.")


COMMANDS = (
    Command(
        "status",
        "list the state of each day and job",
        DESCRIPTION,
        print_status,
        _add_arguments,
        READING_ROOT,
    ),
)
