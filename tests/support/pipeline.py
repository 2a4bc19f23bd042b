"""A pipeline that runs the DAG's stages without Airflow."""

import random
from compression import zstd
from datetime import date
from itertools import count

import pyarrow.parquet

from incommon.catalog.job_run import JobRun
from incommon.catalog.manifest import Manifest
from incommon.catalog.paths import get_live_directory
from incommon.catalog.rollback import roll_back_day
from incommon.catalog.snapshots import SnapshotStore
from incommon.config_loader import make_settings
from incommon.formats.set_blocks import ESCAPES
from incommon.formats.staged_sets import StagedSets
from incommon.jobs import Job
from incommon.lookup.history import History
from incommon.pipeline.erasure.eraser import Eraser
from incommon.pipeline.rebuilds import apply_rebuild, find_stale_days, plan_rebuilds
from incommon.pipeline.stages import INPUT_STAGES, StageContext, clean_up, list_job_stages
from incommon.storage.connect import open_storage
from incommon.storage.folder import FolderStorage
from incommon.stored_jobs import add_stored_jobs
from tests.support import algorithms
from tests.support.algorithms import (
    compute_command_rows,
    format_set_lines,
    generate_set_lines,
    parse_rows,
)
from tests.support.configuration import get_job, override_settings, read_stored_rows

USERS, PICTURES = Job.SIMILAR_USERS, Job.PICTURE_RELATIONS
COMMANDS = {USERS: ["similar", "--method", "exact"], PICTURES: ["relations"]}


def generate_log(seed, users=120):
    """Return set lines in which each owner has a random 60% of its items."""
    generator = random.Random(seed)
    return format_set_lines(
        (owner, [item for item in items if generator.random() < 0.6])
        for owner, items in generate_set_lines(users)
    )


def to_date(day):
    return date(2015, 8, day)


def run_stages(stages, runs, inbox):
    context = StageContext(lambda _: inbox, staging_tuning=algorithms.ENGINE_TUNING)
    for stage in stages:
        pending = stage.run(runs, context)
        assert not pending, pending.reason


def run_day(runs, inbox):
    """Run every stage for the job `runs` of one day, in the DAG's order."""
    for input_config in dict.fromkeys(run.job.input for run in runs):
        run_stages(INPUT_STAGES, [run for run in runs if run.job.input == input_config], inbox)
    for run in runs:
        run_stages(list_job_stages(run.job), [run], inbox)
    clean_up(runs)


class Pipeline:
    """One job over days of August 2015, which are given by their numbers."""

    def __init__(self, directory, settings, job=USERS):
        self.directory, self.job, self.inbox = directory, job, FolderStorage(directory / "inbox")
        self.settings = override_settings(settings, window_days=3, quiet_period=0, method="exact")
        self.root, self.logs, self.run_ids = open_storage(settings.root, settings), {}, count()

    @property
    def store(self):
        return SnapshotStore(self.root, get_job(self.job).input.name)

    def configure(self, **settings):
        self.settings = override_settings(self.settings, **settings)

    def get_path(self, day, suffix=""):
        return self.inbox.root / f"t_{get_job(self.job).input.name}_201508{day:02d}.log{suffix}"

    def write_logs(self, *days, text=None):
        for day in days:
            self.logs[day] = text or generate_log(day)
            self.inbox.write(self.get_path(day).name, [self.logs[day].encode()])

    def write_ignore_list(self, *owners):
        (self.directory / "ignored").write_text("\n".join(owners))
        return {"ignore_owners": str(self.directory / "ignored")}

    def create_run(self, day, **options):
        settings, run_id = override_settings(self.settings, **options), f"run {next(self.run_ids)}"
        return JobRun(settings, self.root, self.job, to_date(day), run_id, self.settings)

    def stage_input(self, run):
        run_stages(INPUT_STAGES, [run], self.inbox)
        return run

    def stage_sets(self, day, **options):
        return dict(
            StagedSets(
                self.root, self.stage_input(self.create_run(day, **options)).output_directory
            )
        )

    def compute_output(self, run):
        """Run every stage before publishing."""
        run_stages(list_job_stages(run.job)[:-1], [self.stage_input(run)], self.inbox)
        return run

    def execute(self, run):
        run_day([run], self.inbox)
        return self.load_manifest(run.day.day)

    def run(self, day, **options):
        """Publish the day, and return its manifest."""
        return self.execute(self.create_run(day, **options))

    def create_rebuild(self, day):
        rebuilds = plan_rebuilds(self.root, [self.settings.get_job(self.job)], to_date(day))
        return apply_rebuild(self.create_run(day), rebuilds[self.job])

    def rebuild_stale_days(self):
        days = [day.day for day in find_stale_days(self.root, [self.settings.get_job(self.job)])]
        for day in days:
            self.execute(self.create_rebuild(day))
        return days

    def roll_back(self, day, job=None, to=()):
        return roll_back_day(self.settings, self.root, job, to_date(day), to)

    def erase(self, *ids):
        """Return the steps that were applied."""
        settings, applied = add_stored_jobs(self.settings, self.root), []
        eraser = Eraser(settings, self.root, self.store.input_name, frozenset(ids))
        eraser.begin()
        eraser.erase(applied.append)
        eraser.finish()
        return applied

    def load_manifest(self, day):
        return Manifest.load(self.root, get_live_directory(self.job, to_date(day)))

    def read_rows(self, directory):
        paths = read_stored_rows(self.root, directory).paths
        return parse_rows(b"".join(map(self.root.read, paths)))

    def get_states(self):
        days = History().load_days(make_settings(), self.root, 99).days
        return {day.day.day: live.status for day in days if (live := day.jobs[self.job].live)}

    def list_stale_days(self):
        return sorted(day for day, state in self.get_states().items() if state == "stale")

    def list_snapshot_days(self):
        return [day.day for day, ids in self.store.list_ids().items() for _ in ids]

    def assert_equals_command(self, manifest, days, *options):
        assert manifest.window == [f"2015-08-{day:02d}" for day in days]
        command, *command_options = COMMANDS[self.job]
        log = "".join(self.logs[day] for day in days)
        arguments = ["--layout", "sets", *command_options, *options]
        expected = compute_command_rows(self.directory, command, log, *arguments)
        assert (
            self.read_rows(get_live_directory(self.job, date.fromisoformat(manifest.day)))
            == expected
        )
        return expected


def find_files_containing(directory, text):
    """Return the files under `directory` in which `text` occurs once they are decompressed."""
    files = filter(lambda path: path.is_file(), sorted(directory.rglob("*")))
    return [path for path in files if text.encode() in read_decompressed(path)]


def read_decompressed(path):
    content = path.read_bytes()
    if content.startswith(b"PAR1"):
        return repr(pyarrow.parquet.read_table(path).to_pylist()).encode()
    if not content.startswith(b"incommon sets 2"):
        return content
    blocks = []
    for line in content.split(b"\n")[1:-1]:
        for plain, escaped in reversed(ESCAPES):
            line = line.replace(escaped, plain)
        blocks.append(zstd.decompress(line))
    return b"".join(blocks)
