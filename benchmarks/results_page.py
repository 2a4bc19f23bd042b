"""The results page in Chromium with a year of days in a local directory, and `diff`."""

import shutil
import tempfile
import time
from collections.abc import Iterator
from copy import replace
from datetime import date, timedelta
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from benchmarks.inputs import WORK_DIRECTORY, generate_log
from benchmarks.measure import INCOMMON, measure_median, require_success
from incommon.catalog.manifest import Manifest
from incommon.catalog.paths import get_live_directory
from incommon.config_loader import make_settings
from incommon.jobs import Job
from incommon.storage.folder import FolderStorage
from tests.support.browser import log_in, look_up
from tests.support.fixtures.airflow import Project

DAY = date(2015, 8, 1)
DAY_BEFORE = DAY - timedelta(1)
JOBS = [Job(name) for name in make_settings().jobs]

Rows = Iterator[dict[str, str]]


def measure_results_page() -> Rows:
    with tempfile.TemporaryDirectory(dir=WORK_DIRECTORY) as directory:
        project = Project(Path(directory)).configure(log_deadline=0)
        _publish_year(project)
        yield from _measure_diffs(project)
        yield from _measure_visits(project)


def _publish_year(project: Project) -> None:
    """Publish one large day, the day before with 5% fewer lines, and 363 manifest copies."""
    logs = {"app": generate_log("apps", 1_000_000), "pic": generate_log("pics", 200_000)}
    for name, log in logs.items():
        (project.inbox / f"t_{name}_{DAY:%Y%m%d}.log").hardlink_to(log)
        earlier = project.inbox / f"t_{name}_{DAY_BEFORE:%Y%m%d}.log"
        with log.open() as lines, earlier.open("w") as file:
            file.writelines(line for number, line in enumerate(lines) if number % 20)
    for day in (DAY_BEFORE, DAY):
        project.run_command("run", day)
    root = FolderStorage(project.root)
    for job in JOBS:
        manifest = Manifest.load(root, get_live_directory(job, DAY))
        for day in (DAY - timedelta(days_ago) for days_ago in range(2, 365)):
            replace(manifest, day=str(day)).save(root, get_live_directory(job, day))


def _measure_diffs(project: Project) -> Rows:
    for job in JOBS:
        result = require_success(
            measure_median(INCOMMON, "diff", DAY, "--job", job, cwd=project.directory)
        )
        yield {
            "work": f"diff: {result.message}",
            "time": f"{result.time_text}, {result.memory_text}",
        }


def _measure_visits(project: Project) -> Rows:
    with project.start_airflow() as airflow, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        (page,) = log_in(browser, airflow.url, airflow.user, airflow.password).pages
        airflow.wait_for_run(airflow.list_runs()[0]["dag_run_id"])  # yesterday's, which has no log
        page.wait_for_load_state("networkidle")  # or the home page's requests would be timed
        started = time.perf_counter()
        for work in _browse_page(page):
            yield {"work": work, "time": f"{time.perf_counter() - started:.2f} s"}
            started = time.perf_counter()


def _browse_page(page: Page) -> Iterator[str]:
    """Yield the name of each step once its result is on the screen."""
    for visit in ("the first visit", "a later visit"):
        page.goto(f"/incommon/?{visit}#day={DAY}", wait_until="commit")
        page.wait_for_function("() => document.querySelector('#charts canvas')")
        yield f"{visit}, to the cards, the table and the charts"
    page.locator("#older").click()
    page.wait_for_function("() => document.querySelectorAll('#days tbody').length >= 365")
    yield "all 365 days"
    look_up(page, "u123456")
    page.wait_for_function("() => document.querySelector('#answers').innerText.includes('Has ')")
    yield "a look-up among 1,000,000 users"
