"""The stages of a day's run, their order, and the summary that each one logs. No Airflow here.

`INPUT_STAGES` run once for all jobs on an input, then `list_job_stages(job)` for each job, and
finally `clean_up`. Stages import the engines and the checks when they run, because NumPy and
DuckDB would slow every parse of the DAG.
"""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Literal

from incommon.catalog import attempts
from incommon.catalog.days import ONE_DAY
from incommon.catalog.job_run import JobRun
from incommon.catalog.manifest import Manifest
from incommon.catalog.paths import LISTING_FILE, SUCCESS_FILE
from incommon.catalog.versions import describe_live_output, find_live_directory
from incommon.config.option_style import format_options
from incommon.config.settings import JobConfig, Settings
from incommon.errors import Refusal, RetryableError, translate_memory_errors
from incommon.pipeline.inbox import DeadlineExceededError, PendingInput
from incommon.pipeline.run_settings import find_overrides
from incommon.pipeline.window import get_window_days, poll_window, validate_unchanged_since_staging
from incommon.storage.contract import ReadOnlyStorage

if TYPE_CHECKING:
    from incommon.engines.base import EngineTuning

# `incommon run` prints the first as its progress. The second reaches only the task's log.
progress_log = logging.getLogger("incommon.report")
detail_log = logging.getLogger("incommon.detail")

MAX_LISTED_FILES = 5
# The job has ended by then, so this allows only for a file system that lags.
OUTPUT_TIMEOUT_SECONDS = 120


@dataclass(frozen=True)
class StageContext:
    """What the caller provides to every stage.

    Attributes:
        connect_inbox: Opens the inbox. Only the stages that read it call this.
        task_id: The task that an attempt's record names. By default, the stage's name.
        on_application: Receives the id and the URL of each YARN application.
        clear_count: How often this run was cleared and started again.
        is_backfill: Whether a backfill created or cleared this run.
        staging_tuning: Replaces the engine's default sizes when the input is staged.
    """

    connect_inbox: Callable[[Settings], ReadOnlyStorage]
    task_id: str = ""
    on_application: Callable[[str, str], None] = lambda *_: None
    clear_count: int = 0
    is_backfill: bool = False
    staging_tuning: EngineTuning | None = None


@dataclass(frozen=True)
class Pending:
    """Run the sensor again after `retry_seconds`, and fail it `timeout_seconds` after its start."""

    reason: str
    retry_seconds: float
    timeout_seconds: float


@dataclass(frozen=True)
class Stage:
    """A task in a job's group. `execute` returns the summary, or a sensor's Pending."""

    name: str
    kind: Literal["sensor", "compute", "check", "publish"]
    execute: Callable[[Sequence[JobRun], StageContext], str | Pending]

    def run(self, runs: Sequence[JobRun], context: StageContext) -> Pending | None:
        """Execute the stage, log its summary, and record the state of `runs` under the root."""
        task_id = context.task_id or self.name
        if self.kind != "sensor":
            with attempts.track_attempts(runs, task_id), translate_memory_errors():
                progress_log.info(self.execute(runs, context))
            return None
        try:
            result = self.execute(runs, context)
        except (Refusal, PermissionError) as error:
            is_late = isinstance(error, DeadlineExceededError)
            attempts.record_attempts(runs, task_id, "late" if is_late else "refused", str(error))
            raise
        if isinstance(result, str):
            progress_log.info(result)
            return None
        progress_log.info(f"waiting: {result.reason}")
        attempts.record_attempts(runs, task_id, "waiting", result.reason)
        return result


def describe_run(runs: Sequence[JobRun]) -> list[str]:
    """Return how the job runs of one day differ from the configuration and from the day before."""
    remarks = []
    if overrides := {name: value for run in runs for name, value in find_overrides(run).items()}:
        remarks.append(f"not as configured: {format_options(**overrides)}")
    if runs and not (run := runs[0]).is_rebuild:
        disabled_jobs = [
            name
            for name in run.settings.all_jobs
            if name not in run.settings.jobs
            and find_live_directory(run.storage, name, run.day - ONE_DAY)
        ]
        if disabled_jobs:
            remarks.append(f"published the day before but now off: {' and '.join(disabled_jobs)}")
    return remarks


def wait_for_input(runs: Sequence[JobRun], context: StageContext) -> str | Pending:
    """Wait until the day's files, and those of the other days of its window, are complete."""
    run = runs[0]
    window = poll_window(run, context.connect_inbox(run.settings), time.time())
    if isinstance(window, PendingInput):
        # A missing input has its own deadline. This timeout is for one that never stops growing.
        timeout_seconds = run.settings.log_deadline + 2 * ONE_DAY.total_seconds()
        return Pending(window.reason, window.retry_seconds, timeout_seconds)
    files = window.files[run.day]
    lines = [f"{window.inbox.get_url(f.path)}, {f.size:,} bytes" for f in files[:MAX_LISTED_FILES]]
    if unlisted := files[MAX_LISTED_FILES:]:
        lines.append(f"and {len(unlisted):,} more files, {sum(f.size for f in unlisted):,} bytes")
    if len(window.files) > 1 or not files:
        lines.append(f"a window of {len(window.files)} days, from {min(window.files)} on")
    for line in lines[:-1]:
        progress_log.info(line)
    return lines[-1]


def stage_input(runs: Sequence[JobRun], context: StageContext) -> str:
    """Parse the input, in any format, into the sets that each job's later stages read."""
    from incommon.engines.base import DEFAULT_TUNING
    from incommon.engines.factory import create_engine
    from incommon.pipeline.staging import stage_window

    # The jobs of a rebuild may have been published with different settings for the input.
    groups: dict[tuple[int, bool], list[JobRun]] = {}
    for run in runs:
        groups.setdefault((get_window_days(run), run.job.input.items_are_owners), []).append(run)
    for group in groups.values():
        # A retry skips the sensor, and the files may be changing again.
        window = poll_window(group[0], context.connect_inbox(group[0].settings), time.time())
        if isinstance(window, PendingInput):
            raise RetryableError(f"the input is no longer complete: {window.reason}")
        tuning = context.staging_tuning or DEFAULT_TUNING
        stage_window(group, window, create_engine(group[0], context.on_application, tuning))
    manifests = []
    for run in runs:
        with suppress(Refusal):  # The first step of a refused job reports the refusal.
            manifests.append(run.load_staged_manifest())
    return _format_counters(manifests[0], "lines", "owners", "items", "links", "bad_lines")


def compute_step(step_name: str, runs: Sequence[JobRun], context: StageContext) -> str:
    """Run one step of the job's algorithm, in this process or on YARN."""
    from incommon.pipeline.steps import run_step

    (run,) = runs
    run_step(run, step_name, context.on_application)
    if step_name != run.job.step_names[-1]:
        return f"{_format_counters(run.load_staged_manifest(), 'owners')} prepared"
    return _format_counters(run.load_staged_manifest(), "rows", "output_bytes")


def wait_for_output(runs: Sequence[JobRun], _context: StageContext) -> str | Pending:
    (run,) = runs
    if run.storage.stat(path := f"{run.output_directory}/{SUCCESS_FILE}"):
        return "the job has finished writing"
    return Pending(f"there is no {run.storage.get_url(path)}", 0, OUTPUT_TIMEOUT_SECONDS)


def check_output(runs: Sequence[JobRun], context: StageContext) -> str:
    """Raise Refusal if the output is wrong, or if the input has changed since it was staged."""
    from incommon.pipeline.steps import run_checks

    (run,) = runs
    run.load_staged_manifest()
    if run.storage.stat(f"{run.work_directory}/{LISTING_FILE}"):
        validate_unchanged_since_staging(run, context.connect_inbox(run.settings), time.time())
    results = run_checks(run)
    for result in results:
        if result.status == "passed":
            detail_log.info(f"{result.name} passed: {result.detail}")
        else:
            progress_log.warning(f"{result.name} is {result.status}: {result.detail}")
    if flagged_count := sum(result.status == "flagged" for result in results):
        return f"no check failed: {len(results) - flagged_count} passed, {flagged_count} flagged"
    return f"{len(results)} of {len(results)} checks passed"


def backup_and_publish(runs: Sequence[JobRun], context: StageContext) -> str:
    """Make the output the day's live version, and keep the version that it replaces."""
    from incommon.pipeline.publish import publish_output

    (run,) = runs
    # A backfill creates a run for each day that it considers missing, and clears the others.
    is_for_missing_day = context.is_backfill and not context.clear_count
    outcome = publish_output(run, context.clear_count, may_replace=not is_for_missing_day)
    attempts.delete_attempt(run)
    remark = {
        "changed": "",
        "unchanged": "; this run changed nothing",
        "superseded": "; another run or a rollback has replaced the stale output",
    }[outcome]
    row_count = describe_live_output(run.storage, run.job_name, run.day, "run")["rows"] or 0
    return f"{row_count:,} rows are live for {run.day}{remark}"


def clean_up(runs: Sequence[JobRun]) -> None:
    """Delete the work directories of `runs`, and whatever is past its retention period."""
    from incommon.catalog.retention import apply_retention

    for run in runs:
        apply_retention(run)
    progress_log.info("work directories removed")


INPUT_STAGES = (
    Stage("wait_for_log", "sensor", wait_for_input),
    Stage("stage", "compute", stage_input),
)


def list_job_stages(job: JobConfig) -> list[Stage]:
    return [
        *(Stage(name, "compute", partial(compute_step, name)) for name in job.step_names),
        Stage("wait_for_output", "sensor", wait_for_output),
        Stage("checks", "check", check_output),
        Stage("backup_and_publish", "publish", backup_and_publish),
    ]


def _format_counters(manifest: Manifest, *names: str) -> str:
    return ", ".join(f"{manifest.counters[name]:,} {name.replace('_', ' ')}" for name in names)
