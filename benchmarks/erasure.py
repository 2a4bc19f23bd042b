"""`incommon erase` of one id against a thousand, on copies of one warehouse."""

import shutil
import sys
import time
from collections.abc import Iterator
from datetime import date
from itertools import islice

from benchmarks.inputs import WORK_DIRECTORY, generate_log
from benchmarks.measure import measure_once, require_success
from incommon.catalog.job_run import JobRun
from incommon.config_loader import make_settings
from incommon.jobs import Job
from incommon.pipeline.publish import publish_output
from incommon.pipeline.staging import stage_window
from incommon.pipeline.steps import run_checks, run_steps
from incommon.pipeline.window import Window, poll_window
from incommon.storage.folder import FolderStorage

USER_COUNT = 1_000_000
DIRECTORY = WORK_DIRECTORY / "erasure"


def measure_erasure() -> Iterator[dict[str, str]]:
    """Each is a whole process that rewrites one snapshot and one version of `similar_users`."""
    log = generate_log("apps", USER_COUNT)
    shutil.rmtree(DIRECTORY, ignore_errors=True)
    (DIRECTORY / "inbox").mkdir(parents=True)
    (DIRECTORY / "inbox/t_app_20150801.log").hardlink_to(log)
    publish_day()
    with log.open() as lines:
        users = [line.split()[0] for line in islice(lines, 0, None, USER_COUNT // 1000)]
    for ids in (users[:1], users[:1000]):
        root = shutil.copytree(DIRECTORY / "root", DIRECTORY / str(len(ids)))
        command = ["erase", *ids, "--input", "app", "--yes", "--root", root]
        result = require_success(measure_once(f"{sys.prefix}/bin/incommon", *command))
        yield {"ids": f"{len(ids):,}", "time": result.time_text, "memory": result.memory_text}


def publish_day() -> None:
    settings, storage = (
        make_settings(window_days=2, quiet_period=0),
        FolderStorage(DIRECTORY / "root"),
    )
    run = JobRun(settings, storage, Job.SIMILAR_USERS, date(2015, 8, 1), "benchmark")
    window = poll_window(run, FolderStorage(DIRECTORY / "inbox"), time.time())
    assert isinstance(window, Window)
    stage_window([run], window)
    run_steps(run)
    run_checks(run)
    publish_output(run)
