"""`profile`: an input's statistics, and the result at each threshold."""

import argparse
import json
import sys
from collections.abc import Iterator
from dataclasses import fields
from typing import TYPE_CHECKING

from incommon.algorithms.groups.options import ProfileOptions
from incommon.cli.command import Command
from incommon.cli.files import add_input_arguments, create_run, print_message
from incommon.config.jobs import JobOptions
from incommon.config.settings import Settings
from incommon.jobs import Job
from incommon.registry import get_algorithm
from incommon.terminal import format_table, print_escaped

if TYPE_CHECKING:
    from incommon.algorithms.groups.profile import Profile

DESCRIPTION = """\
Describes a log: its counts, set sizes and most frequent items. For each threshold, it also
counts the pairs of `similar` and the groups of `groups`, from one exact join.

  incommon profile apps.log
  incommon profile apps.log --threshold 0.3        from a lower threshold up
  incommon profile apps.log --max-item-share 0.5   without the items that most owners hold
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="Print the profile as JSON.")
    names = ProfileOptions.get_public_names()
    add_input_arguments(parser, (field for field in fields(ProfileOptions) if field.name in names))


def print_profile(arguments: argparse.Namespace, settings: Settings) -> None:
    from incommon.algorithms.groups.profile import ProfileComputation, compute_profile

    # The configured filters apply, but not the configured threshold, which is yet to be chosen.
    job = settings.get_job(Job.USER_GROUPS)
    options = ProfileOptions.from_attributes(JobOptions.from_attributes(job.options))
    run = create_run(get_algorithm(job), options, arguments, settings, None, ProfileComputation())
    profile = compute_profile(*run.plan_job(run.read_inputs()))
    for line in run.describe_input():
        print_message(line)
    if arguments.json:
        print(json.dumps(profile, indent=2))
    else:
        print_escaped("\n".join(_format_profile(profile)), sys.stdout)


def _format_profile(profile: Profile) -> Iterator[str]:
    yield (
        f"{profile['owners']:,} owners ({profile['empty_owners']:,} without items), "
        f"{profile['items']:,} items, {profile['links']:,} links, "
        f"{profile['distinct_sets']:,} distinct sets"
    )
    if sizes := profile["set_sizes"]:
        yield "Set sizes: " + ", ".join(f"{name} {round(n, 1):,}" for name, n in sizes.items())
    if items := [
        (row["item"], row["owners"], f"{row['share']:6.1%}") for row in profile["common_items"]
    ]:
        yield from ("", *format_table(("item", "owners", " share"), items))
    columns = list(profile["thresholds"][0])
    yield from ("", *format_table(columns, [tuple(row.values()) for row in profile["thresholds"]]))


COMMANDS = (
    Command(
        "profile",
        "describe a log, and count its pairs and groups at each threshold",
        DESCRIPTION,
        print_profile,
        add_arguments,
    ),
)
