"""A day with a window of seven, against staging all seven logs again."""

import random
import shutil
import sys
import time
from collections.abc import Iterator
from datetime import date
from pathlib import Path

from benchmarks.inputs import WORK_DIRECTORY, generate_log
from benchmarks.measure import measure_once, require_success
from incommon.config_loader import make_settings

USER_COUNT, DAY_COUNT, DAILY_FRACTION = 1_000_000, 7, 0.3
INBOX, ROOT = WORK_DIRECTORY / "window/inbox", WORK_DIRECTORY / "window/root"
CASES = {
    "as-one": "seven logs as one input, with no snapshot",
    "first": "a window of seven, none stored yet",
    "daily": "a window of seven, six of them stored",
}


def measure_windows() -> Iterator[dict[str, str]]:
    """Each is a whole process. The last reuses the snapshots of the one before it."""
    write_daily_logs(generate_log("apps", USER_COUNT))
    shutil.rmtree(ROOT, ignore_errors=True)
    for case, work in CASES.items():
        for snapshot in ROOT.glob(f"logs/app/2015080{DAY_COUNT}-*"):
            shutil.rmtree(snapshot)
        result = require_success(measure_once(sys.executable, "-m", "benchmarks.windows", case))
        yield {"staging": work, "time": result.time_text, "memory": result.memory_text}


def write_daily_logs(log: Path) -> None:
    """Write a log for each day, with a random subset of every user's apps."""
    INBOX.mkdir(parents=True, exist_ok=True)
    for day in range(1, DAY_COUNT + 1):
        path, draw = INBOX / f"t_app_2015080{day}.log", random.Random(day).random
        if not path.exists():
            with log.open() as lines, path.with_suffix(".tmp").open("w") as file:
                for user, *apps in map(str.split, lines):
                    file.write(
                        " ".join([user, *(a for a in apps if draw() < DAILY_FRACTION)]) + "\n"
                    )
            path.with_suffix(".tmp").rename(path)


def _stage_case(case: str) -> None:
    from incommon.catalog.job_run import JobRun
    from incommon.jobs import Job
    from incommon.pipeline import staging, window
    from incommon.storage.folder import FolderStorage

    settings, inbox = make_settings(window_days=DAY_COUNT, quiet_period=0), FolderStorage(INBOX)
    run = JobRun(settings, FolderStorage(ROOT), Job.SIMILAR_USERS, date(2015, 8, DAY_COUNT), case)
    polled = window.poll_window(run, inbox, time.time())
    assert isinstance(polled, window.Window)
    if case == "as-one":
        staging.stage_files(
            [run], inbox, [file.path for day in polled.files.values() for file in day]
        )
    else:
        staging.stage_window([run], polled)


if __name__ == "__main__":
    _stage_case(sys.argv[1])
