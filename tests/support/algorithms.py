"""Runs the jobs as commands and as the DAG's steps, and generates their input."""

import random
from datetime import date

from incommon.catalog.job_run import JobRun
from incommon.catalog.manifest import Manifest
from incommon.cli.main import main
from incommon.engines.base import DEFAULT_TUNING
from incommon.engines.factory import create_engine
from incommon.pipeline import steps
from incommon.pipeline.staging import stage_files
from incommon.pipeline.steps import run_checks
from incommon.storage.connect import open_storage
from incommon.storage.folder import FolderStorage

ENGINE_TUNING = DEFAULT_TUNING  # the fixture `set_partition_size` replaces it


def parse_rows(data):
    return sorted(data.decode().split("\n")[:-1])


def format_set_lines(lines):
    return "".join(" ".join([owner, *items]) + "\n" for owner, items in lines)


def compute_command_rows(directory, command, log, *options):
    """`log` is a path, or the text or bytes of one."""
    if isinstance(log, str | bytes):
        (directory / "log").write_bytes(log.encode() if isinstance(log, str) else log)
        log = directory / "log"
    assert main([command, str(log), "-o", str(directory / "rows"), *map(str, options)]) == 0
    return parse_rows((directory / "rows").read_bytes())


def create_staged_run(settings, job, log, tuning=None):
    run = JobRun(settings, open_storage(settings.root, settings), job, date(2015, 8, 1), "test")
    engine = create_engine(run, tuning=tuning or ENGINE_TUNING)
    stage_files([run], FolderStorage(log.parent), [log.name], engine)
    return run


def compute_engine_rows(settings, job, log):
    """Run what the DAG's tasks run, and return the rows and the manifest."""
    run = create_staged_run(settings, job, log)
    steps.run_steps(run, ENGINE_TUNING)
    run_checks(run)
    parts = [
        info.path for info in run.storage.list(run.output_directory) if info.name.startswith("part")
    ]
    rows = parse_rows(b"".join(map(run.storage.read, parts)))
    return rows, Manifest.load(run.storage, run.output_directory)


def generate_set_lines(owner_count, seed=0):
    """Return (owner, items) lines with duplicates, near-duplicates, empty sets and Chinese ids.

    One owner has two lines.
    """
    generator, lines = random.Random(seed), []
    apps = [f"应用{n}" if n % 7 == 0 else f"app:{n}" for n in range(300)]
    for index in range(owner_count):
        items = generator.sample(
            apps[: generator.choice([25, 300])], generator.choice([0, 2, 8, 12, 20])
        )
        if lines and generator.random() < 0.5:
            items = (
                generator.choice(lines)[1][generator.randrange(3) :]
                + items[: generator.randrange(2)]
            )
        lines.append((f"用户{index}" if index % 5 == 0 else f"u{index}", items))
    return [*lines, (lines[1][0], apps[:2])]
