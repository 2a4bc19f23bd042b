"""The command `evaluate`: the quality of `recommend` on held-out links."""

import argparse
import json
from collections.abc import Iterator
from dataclasses import fields

from incommon.algorithms.recommend.options import EvaluationOptions, RecommendOptions
from incommon.algorithms.recommend.report import EvaluationReport
from incommon.cli.command import Command
from incommon.cli.files import add_input_arguments, create_run, print_message
from incommon.config.options import add_setting_arguments
from incommon.config.settings import Settings
from incommon.jobs import Job
from incommon.registry import get_algorithm

DESCRIPTION = """\
Measures how well `recommend` predicts links that it was not fitted on: Recall@K, NDCG@K and
catalogue coverage, beside a baseline that recommends the most popular items.

  incommon evaluate apps.log                          on a fifth of the links
  incommon evaluate monday.log --test friday.log      on the links that are new on Friday
  incommon evaluate apps.log --tune                   also prints better settings, as TOML
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--test",
        action="append",
        metavar="LOG",
        help="The links to predict. May be repeated. Default: a hold-out of the first logs.",
    )
    parser.add_argument("--json", action="store_true", help="Print the report as JSON.")
    add_setting_arguments(parser.add_argument, fields(EvaluationOptions))
    add_input_arguments(parser, fields(RecommendOptions))


def run_evaluation(arguments: argparse.Namespace, settings: Settings) -> None:
    from incommon.direct.recommend import evaluate_input

    options = EvaluationOptions.from_explicit(vars(arguments), arguments.test is not None)
    job = settings.get_job(Job.RECOMMENDED_APPS)
    run = create_run(get_algorithm(job), job.options, arguments, settings, arguments.test)
    report = evaluate_input(run, options, print_message)
    print(json.dumps(report, indent=2) if arguments.json else "\n".join(_format_report(report)))


def _format_report(report: EvaluationReport) -> Iterator[str]:
    yield f"Tested on {report['test_links']:,} links of {report['test_owners']:,} owners"
    if skipped_links := report["skipped_links"]:
        yield f"Skipped {skipped_links:,} links that are in the training data, or of other owners"
    headings = (f"Recall@{report['top_k']}", f"NDCG@{report['top_k']}", "Coverage")
    yield "\n" + " " * 12 + "".join(f"{heading:>13}" for heading in headings)
    for name, metrics in (("recommend", report), ("most popular", report["baseline"])):
        values = (metrics["recall"], metrics["ndcg"], metrics["coverage"])
        yield f"{name:12}" + "".join(f"{value:13.4f}" for value in values)
    if tuning := report.get("tuning"):
        yield (
            f"\n# For incommon.toml. Validation recall {tuning['best_recall']:.4f}; "
            f"{tuning['default_recall']:.4f} with the defaults."
        )
        yield f"[{Job.RECOMMENDED_APPS}]"
        yield from (f"{name} = {value}" for name, value in report["settings"].items())


COMMANDS = (
    Command(
        "evaluate",
        "measure the recommendations on held-out links, or tune them",
        DESCRIPTION,
        run_evaluation,
        add_arguments,
    ),
)
