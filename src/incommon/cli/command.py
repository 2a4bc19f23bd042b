"""The declaration of a subcommand. Its module imports heavy libraries only inside `action`."""

import argparse
from collections.abc import Callable
from dataclasses import dataclass

from incommon.config.settings import Settings
from incommon.storage.contract import Storage

# The settings for reading the root, and for modifying it.
READING_ROOT = ("root", "webhdfs_urls", "kerberos", "hdfs_timeout")
WRITING_ROOT = (*READING_ROOT, "output_group", "lock_timeout")


@dataclass(frozen=True)
class Command:
    """`settings` names the settings that it accepts as options. None means all of them."""

    name: str
    summary: str
    description: str
    action: Callable[[argparse.Namespace, Settings], None]
    add_arguments: Callable[[argparse.ArgumentParser], None] = lambda parser: None
    settings: tuple[str, ...] | None = ()


def open_root(settings: Settings) -> tuple[Settings, Storage]:
    """Open the root, and return `settings` with the jobs that only the root knows."""
    from incommon.storage.connect import open_storage
    from incommon.stored_jobs import add_stored_jobs

    root = open_storage(settings.root, settings)
    return add_stored_jobs(settings, root), root


def add_date(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("date", metavar="DATE", help="The day, as 2015-08-01 or 20150801.")


def add_job(parser: argparse.ArgumentParser, help_text: str) -> None:
    parser.add_argument("--job", metavar="JOB", help=help_text)
