"""The command `erase`, which removes owners from everything stored."""

import argparse
import sys

from incommon.cli.command import WRITING_ROOT, Command
from incommon.cli.versions import announce_changes, open_root_as_stored
from incommon.config.cluster import ClusterOptions
from incommon.config.settings import Settings
from incommon.errors import Refusal

ERASE_HELP = """\
Removes owners from every stored version, snapshot and record, and keeps them out of all
later runs. Each version is computed again without them. This cannot be undone.

  incommon erase ann bob                      lists what would change
  incommon erase --ids-file opted_out.txt --input app --yes

If it is interrupted, run the same command again.
"""


def erase_owners(arguments: argparse.Namespace, settings: Settings) -> None:
    from incommon.catalog.versions import list_live_outputs
    from incommon.pipeline.erasure.eraser import Eraser, ErasureStep, assign_ids_to_inputs
    from incommon.pipeline.erasure.redaction import IdRedactor
    from incommon_airflow.embedded.home import AirflowHome
    from incommon_airflow.embedded.redaction import redact_home

    ids = _read_ids(arguments)
    settings, storage = open_root_as_stored(settings)
    if not storage.list(""):
        raise Refusal(f"{storage.get_url('')} has no results")
    if arguments.input:
        ids_by_input = {settings.get_input(arguments.input).name: ids}
    else:
        ids_by_input = assign_ids_to_inputs(settings, storage, ids)
    erasers = [Eraser(settings, storage, *entry) for entry in ids_by_input.items()]
    steps: list[ErasureStep] = []

    def report_step(step: ErasureStep) -> None:
        steps.append(step)
        print(f"{step.action} {storage.get_url(step.path)}", flush=True)

    try:
        for eraser in erasers:
            if arguments.yes:
                eraser.begin()
                eraser.erase(report_step)
            else:
                for step in eraser.list_steps():
                    report_step(step)
        home = AirflowHome.from_environment()
        for location in redact_home(home, IdRedactor(ids), is_dry_run=not arguments.yes):
            print(f"redact {location}")
        for eraser in erasers if arguments.yes else ():
            eraser.finish()
    finally:
        if arguments.yes:
            paths = {step.path for step in steps}
            outputs = [
                (job, day)
                for job in settings.all_jobs
                for day, directory in list_live_outputs(storage, job).items()
                if directory in paths
            ]
            announce_changes(settings, storage, outputs, "erase")
    inputs = " and ".join(f"the input {name}" for name in ids_by_input)
    count = f"{len(ids):,} id{'s' * (len(ids) != 1)}"
    if arguments.yes:
        print(f"Erased {count} from {inputs}.", file=sys.stderr)
    else:
        print(f"Nothing was changed. --yes erases {count} from {inputs}.", file=sys.stderr)
    print(f"Not reached: {'; '.join(_list_unreachable_locations(settings))}.", file=sys.stderr)


def _read_ids(arguments: argparse.Namespace) -> frozenset[str]:
    from incommon.engines.planner import read_ids

    ids = frozenset([*arguments.ids, *read_ids(arguments.ids_file)])
    if not ids:
        raise Refusal("no id was given: name some, or give --ids-file")
    for id in ids:
        if not id or id != id.encode(errors="replace").decode():
            raise Refusal(f"{id!r} is not an id: expected UTF-8 text that is not empty")
    return ids


def _list_unreachable_locations(settings: Settings) -> list[str]:
    id_lists = {job.options.ignore_owners for job in settings.all_jobs.values()}
    locations = [f"the inbox, {settings.inbox}", *sorted(filter(None, id_lists))]
    if settings.on_hadoop:
        locations.append("YARN's container logs, and HDFS snapshots")
    return [*locations, "the logs and database of any other Airflow", "copies and backups"]


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("ids", nargs="*", metavar="ID", help="An owner to erase.")
    parser.add_argument("--ids-file", metavar="FILE", help="A file of owners, one on each line.")
    parser.add_argument(
        "--input",
        metavar="NAME",
        help="The input to erase from. Required if several inputs hold an id, or none.",
    )
    parser.add_argument(
        "--yes", action="store_true", help="Erase. Without it, only list the changes."
    )


COMMANDS = (
    Command(
        "erase",
        "remove owners from everything stored",
        ERASE_HELP,
        erase_owners,
        _add_arguments,
        (*WRITING_ROOT, "inbox", *ClusterOptions.get_field_names()),
    ),
)
