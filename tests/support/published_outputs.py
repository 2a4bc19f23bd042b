"""Real outputs, made by staging, the engines, the checks and publishing."""

import random
import tempfile
import uuid
from dataclasses import replace
from datetime import date
from pathlib import Path

from incommon.catalog.job_run import JobRun
from incommon.jobs import Job
from incommon.lookup.search import LookupRequest, search_outputs
from incommon.pipeline.publish import publish_output
from incommon.pipeline.staging import stage_files
from incommon.pipeline.steps import run_checks, run_steps
from incommon.storage.connect import open_storage
from incommon.storage.folder import FolderStorage
from tests.support.configuration import override_settings

DAY = date(2015, 8, 1)
USERS, PICTURES = Job.SIMILAR_USERS, Job.PICTURE_RELATIONS
# Prefixes and suffixes of each other, patterns, markup, and a Unicode line separator.
ODD_IDS = ["1", "11", "12", "01", "a.c", "abc", ".*", "a\\", "(", "%b", "<script>", "'; --", "张三"]
ODD_IDS += ["x\u2028y", "0.000000"]
APPS = {"ann": set("abcd"), "bob": set("abcde"), "cat": set("ax")}
LINKS = {"p1": {"p2", "p3"}, "p4": {"p2", "p3", "p5"}}
# Two groups: near-duplicates, and a path in which only consecutive owners are similar.
CORE_ITEMS = {f"core{n}" for n in range(20)}
CLIQUE = {f"f{n:03d}": CORE_ITEMS | {f"own{n}"} for n in range(120)}
CHAIN = {f"c{n}": {str(n + k) for k in range(10)} for n in range(30)}


def make_clustered_sets(count=15, seed=1):
    """Return `count` clusters of owners with nearly equal sets, whose items are owners too."""
    generator = random.Random(seed)
    names = ODD_IDS + [f"id{number}" for number in range(6 * count - len(ODD_IDS))]
    owners, sets = iter(generator.sample(names, len(names))), {"empty": set()}
    for _ in range(count):
        items = [*generator.sample(names, 9), "hub"]
        sets |= {next(owners): set(generator.sample(items, size)) for size in (10, 10, 9, 9, 8, 7)}
    return sets


def format_log(sets):
    return "".join(",".join([owner, *sorted(items)]) + "\n" for owner, items in sets.items())


def compute_output(settings, job, sets, day=DAY):
    """Return a run that has computed its output, but has not been checked."""
    settings = override_settings(settings, delimiter=",", columns=("all",), header=False)
    run = JobRun(settings, open_storage(settings.root, settings), job, day, f"run {uuid.uuid4()}")
    with tempfile.TemporaryDirectory() as directory:
        inbox = FolderStorage(Path(directory))
        inbox.write("log", [format_log(sets).encode()])
        stage_files([run], inbox, ["log"])
    run_steps(run)
    return run


def _compute_for_hdfs(settings, job, sets, day):
    """Compute with the local engine and copy the run to HDFS, which avoids starting YARN."""
    storage = open_storage(settings.root, settings)
    with tempfile.TemporaryDirectory() as directory:
        run = compute_output(override_settings(settings, root=directory), job, sets, day)
        for file in filter(Path.is_file, Path(directory).rglob("*")):
            storage.write(str(file.relative_to(directory)), [file.read_bytes()])
    return replace(run, settings=settings, storage=storage)


def compute_and_check(settings, job, sets, day=DAY):
    run = (_compute_for_hdfs if settings.on_hadoop else compute_output)(settings, job, sets, day)
    run_checks(run)
    return run


def publish_sets(settings, job, sets, day=DAY):
    run = compute_and_check(settings, job, sets, day)
    publish_output(run)
    return run


def find_answer(run, *ids, **options):
    """Look `ids` up in the job of `run`, which is published."""
    request = LookupRequest(*ids, job=run.job_name, **options)
    (answer,) = search_outputs(run.settings, run.storage, request).answers
    return answer
