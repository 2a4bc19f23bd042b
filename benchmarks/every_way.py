"""Every job through every interface, and the command on every input format."""

import gzip
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from playwright.sync_api import sync_playwright
from pyarrow import csv, orc, parquet

from benchmarks import on_hadoop
from benchmarks.at_scale import Case
from benchmarks.inputs import WORK_DIRECTORY, generate_log
from benchmarks.measure import INCOMMON, OUTPUT, measure_median, require_success
from incommon.catalog.manifest import Manifest
from incommon.jobs import Job
from incommon.storage.folder import FolderStorage
from tests.support.browser import log_in
from tests.support.configuration import get_job
from tests.support.fixtures.airflow import Project

SIZES, SEED = {"20150801": 1000, "20150802": 200_000}, 5
COMMANDS = {
    Job.SIMILAR_USERS: ["similar"],
    Job.PICTURE_RELATIONS: ["relations"],
    Job.NEAREST_USERS: ["nearest"],
    Job.RELATED_PICTURES: ["nearest", "--of=items"],
    Job.USER_GROUPS: ["groups"],
    Job.RECOMMENDED_APPS: ["recommend"],
}
IDS = {"app": "u123", "pic": "pic_0000123"}
CALL = """
import sys
from incommon import api, registry
api.run_algorithm(registry.find_algorithm(*sys.argv[1:3]), sys.argv[3], None, {})
"""

Times = dict[tuple[str, Job], dict[str, float]]


def measure_all_interfaces() -> Iterator[dict[str, str]]:
    """The DAG and Hadoop are from the log to checked output, without Airflow's own time."""
    times: Times = {(day, job): {} for day in SIZES for job in Job}
    for (day, job), row in times.items():
        for file_format, arguments in _write_formats(
            _get_log(day, get_job(job).input.name)
        ).items():
            row[file_format] = require_success(
                measure_median(INCOMMON, *COMMANDS[job], *arguments, "-o", OUTPUT)
            ).seconds
        log = _get_log(day, get_job(job).input.name)
        row["call"] = require_success(
            measure_median(sys.executable, "-c", CALL, get_job(job).algorithm, get_job(job).of, log)
        ).seconds
    with _publish_days(times) as project:
        _time_lookups(project, times)
    with on_hadoop.start_warm_cluster():
        for (day, job), row in times.items():
            started = time.perf_counter()
            on_hadoop.measure_incommon(Case("", job, _get_log(day, get_job(job).input.name)))
            row["Hadoop"] = time.perf_counter() - started
    for (day, job), row in times.items():
        yield {"job": job, "owners": f"{SIZES[day]:,}"} | {
            interface: f"{s:.2f}" for interface, s in row.items()
        }


def _get_log(day: str, input_name: str) -> Path:
    return generate_log(f"{input_name}s", SIZES[day], SEED)


def _write_formats(log: Path) -> dict[str, list[object]]:
    """JSON lines hold a list for each owner, and the other tables a row for each link."""
    gz, *tables = (
        log.with_suffix(f".{extension}") for extension in ("gz", "csv", "jsonl", "parquet", "orc")
    )
    if not gz.exists():
        fields = pc.split_pattern(pa.array(log.read_text().splitlines()), " ")
        owners, items = pc.list_element(fields, 0), pc.list_slice(fields, 1)
        links = pa.table(
            {"owner": owners.take(pc.list_parent_indices(items)), "item": items.flatten()}
        )
        csv.write_csv(links, tables[0])
        lists = pa.table({"owner": owners, "item": items}).to_pandas()
        lists.to_json(tables[1], orient="records", lines=True)
        parquet.write_table(links, tables[2])
        orc.write_table(links, tables[3])
        gz.write_bytes(gzip.compress(log.read_bytes(), 6))
    table_arguments = {table.suffix[1:]: [table, "--columns=owner,item"] for table in tables}
    return {"plain": [log], "gzip": [gz], **table_arguments}


@contextmanager
def _publish_days(times: Times) -> Iterator[Project]:
    with tempfile.TemporaryDirectory(dir=WORK_DIRECTORY) as directory:
        project = Project(Path(directory)).configure(jobs=list(Job), log_deadline=0)
        for day in SIZES:
            for input_name in IDS:
                (project.inbox / f"t_{input_name}_{day}.log").hardlink_to(_get_log(day, input_name))
            project.run_command("run", day)
        for (day, job), row in times.items():
            manifest = Manifest.load(FolderStorage(project.root), f"{job}/meta/{day}")
            row["DAG"] = sum(manifest.timings.values())
        yield project


def _time_lookups(project: Project, times: Times) -> None:
    with project.start_airflow() as airflow, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        (page,) = log_in(browser, airflow.url, airflow.user, airflow.password).pages
        airflow.wait_for_run(airflow.list_runs()[0]["dag_run_id"])  # yesterday's, which has no log
        for (day, job), row in times.items():
            page.goto("about:blank")
            started, query = time.perf_counter(), f"job={job}&id={IDS[get_job(job).input.name]}"
            page.goto(f"/incommon/#day={day[:4]}-{day[4:6]}-{day[6:]}&{query}")
            page.wait_for_function("() => /Has |Listed /.test(answers.innerText)")
            row["page"] = time.perf_counter() - started
