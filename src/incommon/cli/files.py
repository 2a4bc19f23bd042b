"""The commands that run one algorithm on files, without Airflow."""

import argparse
import gc
import os
import sys
import time
from collections.abc import Iterable
from dataclasses import Field, fields
from functools import partial
from typing import TYPE_CHECKING, Any

from incommon.algorithms.base import Algorithm, Computation
from incommon.cli.command import Command
from incommon.config.inputs import InputOptions
from incommon.config.jobs import JobOptions
from incommon.config.option_style import format_options
from incommon.config.options import add_setting_arguments
from incommon.config.settings import Settings
from incommon.jobs import PREDEFINED_JOBS
from incommon.registry import find_algorithm
from incommon.terminal import print_escaped

if TYPE_CHECKING:
    from incommon.direct.run import DirectRun

SIMILAR = """\
Writes a row for every pair of owners whose Jaccard similarity is at least `threshold`.
The distance is 1 minus the similarity.

  distance<TAB>user_a<TAB>user_b

  incommon similar apps.log.gz --threshold 0.5 --top-k 10 -o pairs.tsv
  incommon similar ratings.csv --columns user,product
"""
RELATIONS = """\
Writes a row for every pair of items that some owner holds together, with all such owners.

  picture_a<TAB>picture_b<TAB>owner,owner,...

  incommon relations links/ --min-common 3 --max-items 5000 -o common.tsv
"""
NEAREST = """\
Writes each owner's or each item's nearest neighbours, best first.

  id<TAB>other<TAB>score<TAB>shared

  incommon nearest pictures.log --of items --measure llr
  incommon nearest new_users.log --against apps.log
"""
GROUPS = """\
Writes a row for each owner that a chain of similar owners connects to another.

  group_id<TAB>size<TAB>user

  incommon groups apps.log --threshold 0.9 --min-size 50 -o groups.tsv
"""
RECOMMEND = """\
Writes the best items that each owner lacks, with the owner's item that contributes most.

  user<TAB>item<TAB>score<TAB>reason

  incommon recommend apps.log --top-k 5 -o recommendations.tsv
"""
LOG_HELP = "A file, a directory, an s3:// URL, or - for stdin. A table needs --columns."
# The arguments that only one command has, by its name.
EXTRA_ARGUMENTS: dict[str, tuple[str, dict[str, Any]]] = {
    "relations": (
        "--joined-key",
        {"action": "store_true", "help": "Concatenate the two items, as the textbook job does."},
    ),
    "nearest": (
        "--of",
        {
            "choices": ("owners", "items"),
            "help": "Compare owners by their items, or items by their owners. Default: owners.",
        },
    ),
    "groups": (
        "--summary",
        {"action": "store_true", "help": "Write one row for each group, by descending score."},
    ),
    "recommend": (
        "--owners",
        {"metavar": "FILE", "help": "Score only the owners in this id list. The fit uses all."},
    ),
}


def add_input_arguments(parser: argparse.ArgumentParser, job_fields: Iterable[Field[Any]]) -> None:
    """Add the input paths, the settings in `job_fields`, and the input settings."""
    parser.add_argument("logs", nargs="+", metavar="LOG", help=LOG_HELP)
    specific_first = sorted(job_fields, key=lambda each: each.name in JobOptions.get_field_names())
    for title, group in (
        ("job settings", specific_first),
        ("input settings", fields(InputOptions)),
    ):
        add_setting_arguments(parser.add_argument_group(title).add_argument, group)


def create_run(
    algorithm: Algorithm[Any],
    configured_options: JobOptions,
    arguments: argparse.Namespace,
    settings: Settings,
    other_logs: list[str] | None = None,
    computation: Computation[Any] | None = None,
) -> DirectRun:
    """Return a run on `arguments.logs`, with the explicit options applied over the configured."""
    from incommon.direct.run import DirectRun

    values = vars(arguments)
    options = configured_options.with_explicit_settings(values)
    input_options = InputOptions.for_command(settings.command_input_options, values)
    return DirectRun(
        algorithm, options, input_options, arguments.logs, other_logs, computation=computation
    )


def print_message(message: str) -> None:
    print_escaped(message, sys.stderr)


def _add_arguments(algorithm: Algorithm[Any], parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(against=None, joined_key=False, of=None, summary=False, owners=None)
    parser.add_argument(
        "-o",
        "--output",
        default="-",
        metavar="FILE",
        help="TSV, unless the name ends in .csv, .jsonl or .parquet. Default: stdout.",
    )
    if extra := EXTRA_ARGUMENTS.get(algorithm.name):
        parser.add_argument(extra[0], **extra[1])
    if algorithm.supports_against:
        parser.add_argument(
            "--against",
            action="append",
            metavar="LOG",
            help="Pair the ids of the first logs only with those of this one. May be repeated.",
        )
    add_input_arguments(parser, fields(algorithm.options_type))


def _run_algorithm(name: str, arguments: argparse.Namespace, settings: Settings) -> None:
    start_time, algorithm = time.monotonic(), find_algorithm(name, arguments.of)
    # The configured options are those of the algorithm's predefined job.
    [job] = (
        job
        for job in map(settings.get_job, PREDEFINED_JOBS)
        if (job.algorithm, job.of) == (name, algorithm.of)
    )
    algorithm = (arguments.summary and algorithm.summary) or algorithm
    # Imports dominate a small job. They create many objects and no garbage, and numpy's BLAS,
    # which nothing here uses, would keep a thread spinning.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.disable()
    try:
        selection = None
        if arguments.owners is not None:
            from incommon.direct.recommend import OwnerSelection

            selection = OwnerSelection(arguments.owners, arguments.output)
        run = create_run(algorithm, job.options, arguments, settings, arguments.against, selection)
        requested = run.options.to_json()
        run.write_file(arguments.output, arguments.joined_key)
    finally:
        gc.freeze()  # avoids a full collection at exit
        gc.enable()

    for line in run.describe_input():
        print_message(line)
    used, counters = run.options.to_json(), run.counters
    selected = {n: value for n, value in used.items() if n == "method" or value != requested[n]}
    suffix = f", with {format_options(**selected)}" if selected else ""
    print_message(
        f"{counters['owners']:,} owners, {counters['items']:,} items, {counters['rows']:,} rows "
        f"in {time.monotonic() - start_time:.1f} s{suffix}"
    )
    if short_count := counters["short_owners"]:
        print_message(
            f"{short_count:,} owners have too few candidates to get {used['top_k']:,} rows"
        )
    if selection and (message := selection.describe_unscored()):
        print_message(message)


COMMANDS = tuple(
    Command(
        name,
        summary,
        description,
        partial(_run_algorithm, name),
        partial(_add_arguments, find_algorithm(name)),
    )
    for name, summary, description in (
        ("similar", "find owners with similar sets", SIMILAR),
        ("relations", "find the owners of every pair of items", RELATIONS),
        ("nearest", "find each owner's or item's nearest neighbours", NEAREST),
        ("groups", "find groups of similar owners", GROUPS),
        ("recommend", "recommend items to each owner", RECOMMEND),
    )
)
