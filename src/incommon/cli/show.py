"""`show`: an id's matches, what two ids share, or a job's highlights."""

import argparse
import json
import sys
from collections.abc import Iterator
from datetime import date
from itertools import islice
from typing import TYPE_CHECKING

from incommon.cli.command import READING_ROOT, Command, add_job, open_root
from incommon.config.settings import Settings
from incommon.errors import Refusal
from incommon.terminal import format_table, print_escaped

if TYPE_CHECKING:
    from incommon.algorithms.answers.models import Answer, LabelledIds

MAX_IDS_PER_LINE = 12
INDENT = " " * 7
DESCRIPTION = """\
Prints what the published jobs say about an owner or an item, with the reasons.

  incommon show u42                      the best matches of u42, on the newest day
  incommon show pic_001 --date 20150801  the strongest relations of pic_001 on that day
  incommon show u42 u77                  what the two share, even if they are not a pair
  incommon show --item chat              the owners that have this item
  incommon show --job user_groups        without an id: the highlights, here groups by score
  incommon show --json -- -u42           as JSON; an id that starts with - follows --
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", nargs="?", help="An owner or an item.")
    parser.add_argument("other", metavar="OTHER", nargs="?", help="A second id, to compare with.")
    parser.add_argument("--date", help="As 20150801 or 2015-08-01. Default: the newest published.")
    add_job(parser, "Search only this job. Default: every job that has the id gives an answer.")
    parser.add_argument(
        "--limit", type=int, default=10, metavar="N", help="The maximum entries. Default: 10."
    )
    parser.add_argument("--item", action="store_true", help="List the owners of the item ID.")
    parser.add_argument(
        "--history",
        type=int,
        default=7,
        metavar="DAYS",
        help="Follow a group's size back through this many published days. Default: 7.",
    )
    parser.add_argument("--json", action="store_true", help="Print a list of answers as JSON.")


def run_show(arguments: argparse.Namespace, settings: Settings) -> None:
    from incommon.catalog.days import parse_day

    day = None if arguments.date is None else parse_day(arguments.date)
    (_print_highlights if arguments.id is None else _print_answers)(arguments, settings, day)


def _print_answers(arguments: argparse.Namespace, settings: Settings, day: date | None) -> None:
    from incommon.lookup.search import LookupRequest, search_outputs

    request = LookupRequest(
        arguments.id,
        arguments.other,
        day=day,
        job=arguments.job,
        limit=arguments.limit,
        is_item=arguments.item,
        history_days=arguments.history,
    )
    response = search_outputs(*open_root(settings), request)
    for problem in response.problems:
        print_escaped(f"incommon: {problem}", sys.stderr)
    if arguments.json:
        print(json.dumps([answer.to_json() for answer in response.answers], indent=2))
    else:
        shows_job = len(response.answers) > 1
        texts = ("\n".join(format_answer(answer, shows_job)) for answer in response.answers)
        print_escaped("\n\n".join(texts), sys.stdout)


def _print_highlights(arguments: argparse.Namespace, settings: Settings, day: date | None) -> None:
    from incommon.catalog.outputs import open_live_output
    from incommon.lookup.exports import export_highlights
    from incommon.lookup.search import make_lookup

    if not arguments.job or arguments.item:
        raise Refusal("give an ID to look up, or --job without --item for that job's highlights")
    if arguments.limit < 1:
        raise Refusal(f"the limit cannot be {arguments.limit}: expected 1 or more")
    settings, root = open_root(settings)
    with open_live_output(root, settings.get_job(arguments.job), day) as output:
        table = export_highlights(make_lookup(output))
        rows = list(islice(table.rows, arguments.limit))
    if arguments.json:
        print(json.dumps([dict(zip(table.columns, row, strict=True)) for row in rows], indent=2))
    else:
        lines = [f"{table.title} on {output.manifest.day}", *table.notes, ""]
        print_escaped("\n".join([*lines, *format_table(table.columns, rows)]), sys.stdout)


def format_answer(answer: Answer, shows_job: bool = False) -> Iterator[str]:
    """Yield the lines of `answer`. The ids in them are not escaped."""
    subject = f"{answer.noun.capitalize()} {answer.id}"
    subject = f"{answer.id} and {answer.other}" if answer.other else subject
    yield f"{subject} on {answer.day}" + (f", in {answer.job}" if shows_job else "")
    yield answer.summary
    if answer.filters:
        yield f"On this day, {'; '.join(answer.filters)}."
    if answer.caption or answer.lists:
        yield from ("", answer.caption) if answer.caption else ("",)
        max_ids = MAX_IDS_PER_LINE if answer.entries else None
        yield from (_format_ids(labelled, max_ids) for labelled in answer.lists)
    if answer.history and len(answer.history) > 1:
        yield from ("", "Size by day")
        for past in answer.history:
            yield f"{past.day}  {past.size:>9,}  {past.group_id or '(no group)'}"
    for entry in answer.entries:
        score = "" if entry.score is None else f"{entry.score:,.{entry.decimals}f}"
        yield ""
        yield "  ".join(filter(None, (score, entry.id, entry.note and f"({entry.note})")))
        yield from (INDENT + _format_ids(reason, MAX_IDS_PER_LINE) for reason in entry.reasons)
    if hidden_count := answer.total - len(answer.entries):
        yield from ("", f"And {hidden_count:,} more; --limit shows more of them.")


def _format_ids(labelled: LabelledIds, max_ids: int | None) -> str:
    count, ids = labelled.ids.count, labelled.ids.listed[:max_ids]
    heading = " ".join(filter(None, (labelled.label, labelled.subject, f"({count:,})")))
    suffix = f", and {count - len(ids):,} more" if count > len(ids) else ""
    return f"{labelled.heading or heading}: {', '.join(ids)}{suffix}"


COMMANDS = (
    Command(
        "show",
        "an id's matches, or what two ids share",
        DESCRIPTION,
        run_show,
        add_arguments,
        READING_ROOT,
    ),
)
