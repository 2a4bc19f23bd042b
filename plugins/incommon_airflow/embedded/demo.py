"""`incommon demo`: a week of sample logs through the real DAG, in a separate directory."""

import itertools
import json
import logging
import os
import shlex
import sys
from collections.abc import Mapping
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

from incommon.catalog.days import ONE_DAY, get_local_day, list_days
from incommon.catalog.manifest import Manifest
from incommon.catalog.outputs import PublishedOutput
from incommon.catalog.paths import get_live_directory
from incommon.config.settings import JobConfig
from incommon.config_loader import CONFIG_VARIABLE, ENV_PREFIX, load_settings
from incommon.errors import Refusal, RetryableError
from incommon.jobs import Job
from incommon.storage.folder import FolderStorage
from incommon.terminal import format_table
from incommon_airflow.embedded.home import AirflowHome
from incommon_airflow.embedded.launch import run_days
from incommon_airflow.embedded.samples import write_sample_logs

DIRECTORY = "incommon-demo"
HEADING = "# Made by `incommon demo`."
CONFIGURATION = f"""\
{HEADING} This directory contains only sample data, and can be deleted.
quiet_period = 0
method = "minhash"  # so that the page has a recall to chart
jobs = {json.dumps(list(Job))}
"""
PREVIEW_ROW_COUNT = 4


def run_demo(options: Mapping[str, Any], day_count: int = 7) -> None:
    if {"inbox", "root"} & options.keys():
        raise Refusal(f"the demo keeps its files in {DIRECTORY}/, apart from real ones")
    config = _write_config(Path(DIRECTORY).absolute())
    # The user's variables may point at real data.
    unset_names = [name for name in os.environ if name.startswith(ENV_PREFIX)]
    for name in unset_names:
        del os.environ[name]
    os.environ[CONFIG_VARIABLE] = str(config)
    inbox, root = config.with_name("inbox"), config.with_name("warehouse")
    options = {**options, "inbox": str(inbox), "root": str(root)}
    settings = load_settings(options)
    yesterday = get_local_day(datetime.now(UTC), settings.timezone) - ONE_DAY

    def publish_days(days: list[date], log_level: int) -> None:
        for day in days:
            write_sample_logs(inbox, day, (yesterday - day).days)
        if not run_days(AirflowHome(config), settings, days, options, log_level):
            raise RetryableError("the demo's run failed, for the reason above")

    *earlier_days, _ = list_days(yesterday - ONE_DAY * (day_count - 1), yesterday)
    publish_days([yesterday], logging.INFO)
    for job in settings.enabled_jobs:
        _print_preview(FolderStorage(root), job, yesterday)
    print(f"\nAdding {len(earlier_days)} earlier days, for the UI's charts ...", file=sys.stderr)
    publish_days(earlier_days, logging.WARNING)
    unset_options = [w for name in unset_names if name != CONFIG_VARIABLE for w in ("-u", name)]
    program = str(Path(sys.argv[0]).absolute())
    command = ["env", *unset_options, f"{CONFIG_VARIABLE}={config}", program, "up"]
    print(f"\n{day_count} days of results are in {root}. To see them in Airflow's UI:\n")
    print(f"    {shlex.join(command)}")


def _write_config(directory: Path) -> Path:
    """Return the demo's settings file. Refuse a `directory` that has other content."""
    config = directory / "incommon.toml"
    is_demo = config.exists() and config.read_text(errors="replace").startswith(HEADING)
    if not is_demo and directory.exists() and any(directory.iterdir()):
        raise Refusal(f"{directory} was not made by the demo. Run it from another directory")
    directory.mkdir(exist_ok=True)
    config.write_text(CONFIGURATION)
    return config


def _print_preview(root: FolderStorage, job: JobConfig, day: date) -> None:
    directory = get_live_directory(job.name, day)
    manifest = Manifest.load(root, directory)
    print(f"\n{job.title}: {manifest.counters['rows']:,} rows in {root.get_url(directory)}")
    rows = itertools.islice(PublishedOutput(root, job, directory, manifest).rows, PREVIEW_ROW_COUNT)
    for line in format_table([column.name for column in job.columns], list(rows)):
        print(f"  {line}", flush=True)
