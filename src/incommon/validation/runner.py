"""Runs every check on a run's output, and has the checks of its file listing and counters."""

from collections.abc import Iterable, Iterator
from typing import Any

from incommon.catalog.job_run import JobRun
from incommon.catalog.manifest import CheckResult, Manifest
from incommon.catalog.paths import SUCCESS_FILE
from incommon.errors import Refusal
from incommon.formats.results import StoredRows, format_part_name
from incommon.formats.staged_sets import StagedSets
from incommon.storage.contract import FileInfo
from incommon.validation.advisories import check_coverage, check_ignored_ids, check_volume
from incommon.validation.database import open_database
from incommon.validation.input_volume import check_input
from incommon.validation.parts import CheckLimits, OutputParts
from incommon.validation.rows import RowChecks, make_check_result

DEFAULT_LIMITS = CheckLimits()


def check_output(
    run: JobRun, checks_type: type[RowChecks[Any]], limits: CheckLimits = DEFAULT_LIMITS
) -> list[CheckResult]:
    """Record the results in the manifest and return them. Raise Refusal if a check failed."""
    url = run.storage.get_url(run.output_directory)
    if not run.storage.stat(run.output_directory):
        raise Refusal(f"{url} does not exist: run the day again from staging")
    with run.record_step("checks") as manifest:
        manifest.recall = None
        results = [
            *check_input(run, manifest),
            *check_coverage(run, manifest),
            *check_ignored_ids(run, manifest),
            *(row_results := list(check_rows(run, manifest, checks_type, limits))),
        ]
        if row_results[0].status != "failed":
            results += check_volume(run, manifest)
        manifest.checks = results
    if manifest.failure_report:
        raise Refusal(f"{url} failed its checks:{manifest.failure_report}")
    return results


def check_rows(
    run: JobRun,
    manifest: Manifest,
    checks_type: type[RowChecks[Any]],
    limits: CheckLimits = DEFAULT_LIMITS,
) -> Iterator[CheckResult]:
    """Check the output against its own `_sets`. The first result is that of the check `parts`."""
    # Hadoop and Hive read every other file as rows.
    files = [f for f in run.storage.list(run.output_directory) if not f.name.startswith(("_", "."))]
    yield (result := _check_parts(run, manifest, files))
    if result.status == "failed":
        return
    with open_database() as database:
        job, part_count = run.job, manifest.counters["parts"]
        rows = StoredRows(
            run.storage, run.output_directory, job.columns, part_count, manifest.output_format
        )
        is_local = manifest.engine == "local"
        parts = OutputParts(rows, job.algorithm_columns, database, is_local, limits)
        options = job.options.from_mapping(manifest.settings)
        checks = checks_type(run, manifest, options, parts, database)
        yield _check_totals(manifest, files, checks.find_counter_violations())
        yield from checks.run_checks()


def _check_parts(run: JobRun, manifest: Manifest, files: list[FileInfo]) -> CheckResult:
    indices = range(manifest.counters["parts"])
    expected = {format_part_name(index, manifest.output_format) for index in indices}
    missing = sorted(expected - {file.name for file in files if not file.is_directory})
    has_marker = run.storage.stat(f"{run.output_directory}/{SUCCESS_FILE}")
    violations = [
        *(f"{name} is missing" for name in missing),
        *(f"{file.name} is unexpected" for file in files if file.name not in expected),
        *([] if has_marker else [f"{SUCCESS_FILE} is missing"]),
        *_find_staged_file_violations(StagedSets(run.storage, run.output_directory)),
    ]
    detail = f"all {len(expected):,} present, with the staged sets"
    return make_check_result("parts", violations, detail)


def _find_staged_file_violations(sets: StagedSets) -> list[str]:
    try:
        expected = sets.sizes
    except FileNotFoundError, ValueError:
        return ["the index of the staged sets is missing or damaged"]
    sizes = {file.path: file.size for file in sets.storage.list(sets.get_path())}
    return [f"{p} is missing or truncated" for p, size in expected.items() if sizes.get(p) != size]


def _check_totals(
    manifest: Manifest, files: list[FileInfo], counter_violations: Iterable[str]
) -> CheckResult:
    """This reads no row, so it covers an output of any size."""
    size, written = sum(file.size for file in files), manifest.counters["output_bytes"]
    violations = list(counter_violations)
    if size != written:
        violations.insert(0, f"the parts have {size:,} bytes, but the job wrote {written:,}")
    detail = f"{size:,} bytes, as the job reported with its {manifest.counters['rows']:,} rows"
    return make_check_result("totals", violations, detail)
