"""The commands that run the DAG or the embedded Airflow.

Each imports `incommon_airflow` when it runs, to keep the start-up of the other commands quick.
"""

import argparse
import os
import sys
import time
from datetime import UTC, date, datetime

from incommon.catalog.days import get_local_day, list_days, parse_day, validate_not_future
from incommon.cli.command import Command
from incommon.config.settings import Settings
from incommon.config_loader import serialize_options
from incommon.errors import Refusal, RetryableError

DEMO_HELP = """\
Writes sample logs, runs the daily DAG on them and shows a few results. Then it runs
the rest of a week, and prints the command that opens Airflow's UI on it.

Everything goes into ./incommon-demo/. Your own settings, inbox and results are not touched.
"""
RUN_HELP = """\
Runs the DAG for a day, or for each day of a range, and waits. It reads the day's files
from the inbox and publishes the checked results under the root. No scheduler is needed;
the runs show in the UI of `incommon up` all the same.

  incommon run 2015-08-01                     reads inbox/t_app_20150801.log and t_pic_...
  incommon run 2015-08-01 --to 2015-08-31     a month, two days at a time
  incommon run 20150801 --jobs similar_users --threshold 0.8
  incommon run --stale                        rebuild what `incommon status` shows as stale

Days that are stale afterwards are rebuilt too.
Any setting that applies is an option. The exit status is 1 if any day failed.
"""
UP_HELP = """\
Starts Airflow's scheduler and UI, on this machine's loopback address only. From then on
each day is run as soon as it has ended and its inputs have arrived. Ctrl-C stops everything.

Airflow's database, logs and secrets are in .incommon/, beside incommon.toml.
"""
AIRFLOW_HELP = """\
Runs Airflow's own command line on the installation that `incommon up` serves.

  incommon airflow dags list-runs incommon_daily
  incommon airflow dags trigger incommon_daily --conf '{"date": "2015-08-01"}'
  incommon airflow backfill create --dag-id incommon_daily \\
      --from-date 2015-08-01 --to-date 2015-08-03
"""


def run_demo_command(arguments: argparse.Namespace, settings: Settings) -> None:
    from incommon_airflow.embedded.demo import run_demo

    run_demo(serialize_options(arguments.explicit_settings))


def run_dag_command(arguments: argparse.Namespace, settings: Settings) -> None:
    from incommon.pipeline.run_settings import select_rebuild_options, validate_rebuild_options
    from incommon_airflow.embedded.home import AirflowHome
    from incommon_airflow.embedded.launch import run_days

    home, started_at = AirflowHome.from_environment(), time.monotonic()
    options = serialize_options(arguments.explicit_settings)
    is_range = arguments.date is not None or arguments.to is not None
    days = _parse_range(arguments, settings) if is_range or not arguments.stale else None
    stale_days, succeeded = [], True
    if arguments.stale:
        validate_rebuild_options(options)
        stale_days = [day for day in _find_stale_days(settings) if not days or day in days]
        if not stale_days:
            print("There is no stale day to rebuild", file=sys.stderr)
            return
    elif days:
        succeeded = run_days(home, settings, days, options)
        if any(config.options.window_days > 1 for config in settings.all_inputs.values()):
            stale_days = _find_stale_days(settings)
    if stale_days:
        print(f"Rebuilding the stale {', '.join(map(str, stale_days))}", file=sys.stderr)
        rebuild_options = select_rebuild_options(options) | {"stale": True}
        succeeded &= run_days(home, settings, stale_days, rebuild_options)
    if not succeeded:
        raise RetryableError(
            f"not everything was published. The tasks' logs are in {home.log_directory}"
        )
    seconds = time.monotonic() - started_at
    print(f"Done in {seconds:.0f} s. The results are in {settings.root}", file=sys.stderr)


def _parse_range(arguments: argparse.Namespace, settings: Settings) -> list[date]:
    if arguments.date is None:
        raise Refusal("run needs a DATE, or --stale")
    first = parse_day(arguments.date)
    last = first if arguments.to is None else parse_day(arguments.to)
    validate_not_future(last, get_local_day(datetime.now(UTC), settings.timezone))
    return list_days(first, last)


def _find_stale_days(settings: Settings) -> list[date]:
    from incommon.pipeline.rebuilds import find_stale_days
    from incommon.storage.connect import open_storage
    from incommon_airflow.outside_tasks import open_root_through_airflow

    if settings.on_hadoop and not settings.webhdfs_urls:
        root = open_root_through_airflow(settings)
    else:
        root = open_storage(settings.root, settings)
    return find_stale_days(root, settings.enabled_jobs)


def run_up_command(arguments: argparse.Namespace, settings: Settings) -> None:
    from incommon_airflow.embedded.home import USER, AirflowHome, get_ui_url
    from incommon_airflow.embedded.services import run_services

    def print_login() -> None:
        # Unless stderr is a terminal, it may be a log file that other users can read.
        password = home.password if sys.stderr.isatty() else f"in {home.password_file}"
        print(f"Airflow is ready at {get_ui_url(settings)}", file=sys.stderr)
        print(f"Log in as {USER}, with the password {password}", file=sys.stderr)
        print(f"Inputs are read from {settings.inbox}. Ctrl-C stops everything.", file=sys.stderr)

    home = AirflowHome.from_environment()
    home.create()
    environment = home.build_environment(settings, serialize_options(arguments.explicit_settings))
    print("Starting Airflow ...", file=sys.stderr)
    run_services(home, settings, environment, print_login)


def run_airflow_command(arguments: argparse.Namespace, settings: Settings) -> None:
    from incommon_airflow.embedded.home import AirflowHome
    from incommon_airflow.embedded.launch import AIRFLOW_COMMAND, prepare_database

    home = AirflowHome.from_environment()
    home.create()
    environment = home.build_environment(settings, serialize_options(arguments.explicit_settings))
    if not home.is_migrated:
        prepare_database(home, environment)
    os.execve(sys.executable, [*AIRFLOW_COMMAND, *(arguments.argv or ["--help"])], environment)


def _add_range_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("date", nargs="?", metavar="DATE", help="As 2015-08-01 or 20150801.")
    parser.add_argument("--to", metavar="DATE", help="The last day of a range.")
    parser.add_argument("--stale", action="store_true", help="Only rebuild the stale days.")


def _add_airflow_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("argv", nargs=argparse.REMAINDER, help="Passed to Airflow unchanged.")


COMMANDS = (
    Command(
        "demo", "run the whole pipeline on sample logs", DEMO_HELP, run_demo_command, settings=None
    ),
    Command(
        "run",
        "run the DAG for a day or a range, and wait",
        RUN_HELP,
        run_dag_command,
        _add_range_arguments,
        settings=None,
    ),
    Command("up", "start the scheduler and the UI", UP_HELP, run_up_command, settings=None),
    Command(
        "airflow",
        "Airflow's own commands, on that installation",
        AIRFLOW_HELP,
        run_airflow_command,
        _add_airflow_arguments,
        settings=None,
    ),
)
