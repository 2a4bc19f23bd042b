"""Cases in which every engine must give the command's rows."""

import subprocess
import sys

from incommon import api
from incommon.jobs import Job
from incommon.pipeline.steps import run_checks, run_steps
from incommon.registry import get_algorithm
from tests.support.algorithms import (
    compute_command_rows,
    create_staged_run,
    generate_set_lines,
    parse_rows,
)
from tests.support.configuration import get_job, read_stored_rows

SIMILAR, RELATIONS = Job.SIMILAR_USERS, Job.PICTURE_RELATIONS
# A low recall causes misses, which must be the same on every engine.
CASES = {
    "minhash": (SIMILAR, {"threshold": "0.5", "recall": "0.8"}),
    "linear top_k": (SIMILAR, {"hash_type": "linear", "top_k": "3", "min_items": "2"}),
    "exact": (SIMILAR, {"threshold": "0.5", "method": "exact"}),
    "estimate": (SIMILAR, {"method": "estimate"}),
    "relations": (RELATIONS, {}),
    "filtered relations": (RELATIONS, {"min_common": "2", "max_items": "15"}),
}
LINES = generate_set_lines(3000)


def format_arguments(values):
    return [f"--{name.replace('_', '-')}={value}" for name, value in values.items()]


def compute_expected_rows(directory, job, log, values):
    command = "similar" if job is SIMILAR else "relations"
    rows = compute_command_rows(directory, command, log, *format_arguments(values))
    assert rows
    return rows


def run_standalone_job(job, *arguments):
    return parse_rows(subprocess.check_output([sys.executable, "-m", f"mr_jobs.{job}", *arguments]))


def assert_ids_with_commas_are_stored(settings, job, directory):
    """Assert that the stored rows, as a lookup reads them, are those of the Python call."""
    table = directory / "day.csv"
    table.write_text("".join(f'"{o}, Jr.","{i}, the"\n' for o, items in LINES[:600] for i in items))
    run = create_staged_run(settings, job, table)
    run_steps(run)
    assert all(check.status == "passed" for check in run_checks(run))
    stored = read_stored_rows(run.storage, run.output_directory)
    result = api.run_algorithm(get_algorithm(get_job(job)), table, None, {"columns": "1,2"})
    expected = sorted(tuple(row.values()) for row in result.to_pylist())
    assert sorted(stored) == expected
    first_id = next(value for value in expected[0] if isinstance(value, str))
    assert sorted(stored.find_rows(first_id)) == [row for row in expected if first_id in row]
