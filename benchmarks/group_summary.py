"""The group summary, `profile` and a group's view on the page, on 1,000,000 users."""

import shutil
import tempfile
import time
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path
from statistics import median

from benchmarks import inputs
from benchmarks.inputs import FACTORY_APPS, WORK_DIRECTORY, generate_log
from benchmarks.measure import INCOMMON, OUTPUT, measure_once, require_success
from incommon.config_loader import make_settings

USER_COUNT, CLUSTER_SIZE, DAY_COUNT, REPEAT_COUNT = 1_000_000, 20_000, 7, 3
LAST_DAY = date(2015, 8, 7)

Rows = Iterator[dict[str, str]]


def compare_commands() -> Rows:
    """Alternate each command with its baseline, and compare the medians."""
    log, output = _write_log(CLUSTER_SIZE), ("-o", OUTPUT)
    plain_log = generate_log("apps", USER_COUNT)
    for name, *commands in (
        (
            "groups --summary; groups",
            ("groups", log, "--summary", *output),
            ("groups", log, *output),
        ),
        (
            "profile; similar, at 0.5",
            ("profile", plain_log),
            ("similar", plain_log, "--threshold=0.5", *output),
        ),
    ):
        rounds = [
            [require_success(measure_once(INCOMMON, *command)).seconds for command in commands]
            for _ in range(REPEAT_COUNT)
        ]
        seconds, baseline = map(median, zip(*rounds, strict=True))
        yield {
            "work": name,
            "time": f"{seconds:.2f} s; {baseline:.2f} s",
            "ratio": f"{seconds / baseline:.2f}×",
        }


def measure_group_view() -> Rows:
    """Time the page, without Airflow around it, from the click on the large group's id."""
    from playwright.sync_api import sync_playwright

    from tests.support.browser import serve_standalone_page

    with tempfile.TemporaryDirectory(dir=WORK_DIRECTORY) as root, serve_standalone_page() as server:
        server.settings = make_settings(root=root, jobs=("user_groups",))
        for days_ago in reversed(range(DAY_COUNT)):
            log = _write_log(CLUSTER_SIZE // 2 if days_ago else CLUSTER_SIZE)
            _publish_day(root, log, LAST_DAY - timedelta(days_ago))
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            for visit in ("first", "second"):
                page.goto(f"{server.url}/incommon/?{visit}")
                page.locator(".changes li").first.wait_for()
                started = time.perf_counter()
                page.locator(".best").get_by_role("link", name="farm0").dispatch_event("click")
                for part, selector in (("figures", "dl"), ("graph", "svg"), ("history", "table")):
                    page.wait_for_function(f"() => document.querySelector('#answers {selector}')")
                    seconds = time.perf_counter() - started
                    yield {"work": f"{visit} visit, to the {part}", "time": f"{seconds:.2f} s"}


def _publish_day(root: str, log: Path, day: date) -> None:
    from incommon.catalog.job_run import JobRun
    from incommon.jobs import Job
    from incommon.pipeline.publish import publish_output
    from incommon.pipeline.staging import stage_files
    from incommon.pipeline.steps import run_checks, run_steps
    from incommon.storage.folder import FolderStorage

    settings = make_settings(root=root, accept_drop=True)
    run = JobRun(settings, FolderStorage(Path(root)), Job.USER_GROUPS, day, str(day))
    stage_files([run], FolderStorage(log.parent), [log.name])
    for step in (run_steps, run_checks, publish_output):
        step(run)


def _write_log(cluster_size: int) -> Path:
    def generate_lines() -> Iterator[str]:
        with generate_log("apps", USER_COUNT).open() as base_lines:
            yield from base_lines
        apps = " ".join(f"farm-{app}" for app in FACTORY_APPS.split())
        yield from (f"farm{n} {apps} {100_000 + n}\n" for n in range(cluster_size))

    return inputs.write_cached_log(f"summary-farm-{USER_COUNT}-{cluster_size}", generate_lines)
