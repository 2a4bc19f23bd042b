"""Airflow's operators and sensor for the stages in `incommon.pipeline.stages`."""

import re
from collections.abc import Sequence
from datetime import UTC, date, datetime
from typing import Any

from airflow.sdk import BaseOperator, BaseOperatorLink, BaseSensorOperator, Context
from airflow.sdk.exceptions import AirflowSensorTimeout

from incommon.catalog.attempts import record_attempts
from incommon.catalog.days import get_local_day, resolve_run_day
from incommon.catalog.job_run import JobRun
from incommon.catalog.versions import describe_live_output
from incommon.errors import Refusal
from incommon.pipeline import run_settings
from incommon.pipeline.rebuilds import find_stale_days, plan_rebuilds
from incommon.pipeline.stages import Stage, clean_up, describe_run, progress_log
from incommon.stored_jobs import validate_stored_jobs
from incommon_airflow.assets import output_asset
from incommon_airflow.observability import PublishedVersion
from incommon_airflow.task_context import REBUILDS_KEY, PipelineRun, translate_task_errors

GENERATED_NOTE = re.compile(r"Day \d{4}-\d\d-\d\d($|, (rebuilding|not as configured:|published) )")
MAX_NOTE_LENGTH = 1000
# If a sensor is queued again before its previous process has exited, the scheduler attributes
# that exit to the new process and uses up a retry.
MIN_POKE_INTERVAL_SECONDS = 10


class ResolveDate(BaseOperator):
    """Returns the run's day, and fails without a retry on a bad date, param, setting or root."""

    def execute(self, context: Context) -> str:
        run, remarks, rebuilds = PipelineRun(context), [], None
        with translate_task_errors(context):
            day, is_logical_date = _resolve_day(run)
            for name in set(run.settings.jobs) - set(run.dag.task_group.children):
                raise Refusal(f"this DAG has no tasks for {name}: add it to jobs in the settings")
            if is_logical_date:
                run_settings.validate_params_are_intended(
                    run.root, day, run.clear_count, run.options, run.is_backfill
                )
            validate_stored_jobs(run.settings.enabled_jobs, run.root)
            if run.is_rebuild:
                run_settings.validate_rebuild_options(run.options)
                rebuilds = plan_rebuilds(run.root, run.settings.enabled_jobs, day)
                context["ti"].xcom_push(key=REBUILDS_KEY, value=rebuilds)
                remarks.append(f"rebuilding {' and '.join(rebuilds) or 'nothing'}")
            remarks += describe_run(run.create_job_runs(run.settings.jobs, day, rebuilds))
        _write_note(context, ", ".join([f"Day {day}", *remarks]))
        progress_log.info(", ".join([f"{day} in {run.settings.timezone}", *remarks]))
        return day.isoformat()


def _resolve_day(run: PipelineRun) -> tuple[date, bool]:
    """Return the day, and whether the run has a logical date that no `date` param overrides."""
    requested_date = "" if (param := run.params.get("date")) is None else str(param)
    if run.is_rebuild and run.is_backfill:
        raise Refusal("stale does not apply to a backfill: any run rebuilds the stale days")
    if requested_date and run.is_backfill:
        raise Refusal(
            f"every run of this backfill would handle {requested_date}. Backfill the errored runs "
            "again, and override their params with a blank date"
        )
    logical_date, timezone = run.dag_run.logical_date, run.settings.timezone
    if run.is_backfill and logical_date:
        return get_local_day(logical_date, timezone), True
    day = resolve_run_day(requested_date, logical_date, run.dag_run.run_after, timezone)
    return day, bool(logical_date and not requested_date)


def _write_note(context: Context, note: str) -> None:
    """Replace the note of an earlier pass, and keep a user's lines. This needs Airflow 3.4."""
    if hasattr(context["ti"], "update_dagrun_note"):
        existing_note = getattr(context["dag_run"], "note", None) or ""
        user_lines = [line for line in existing_note.splitlines() if not GENERATED_NOTE.match(line)]
        context["ti"].update_dagrun_note("\n".join([*user_lines, note])[:MAX_NOTE_LENGTH])


class StageOperator(BaseOperator):
    """Runs `stage` for those of `job_names` that are enabled."""

    def __init__(self, *, stage: Stage, job_names: Sequence[str], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.stage, self.job_names = stage, job_names

    def execute(self, context: Context) -> None:
        with translate_task_errors(context):
            pipeline_run = PipelineRun(context)
            self.run_stage(pipeline_run.load_job_runs(self.job_names), pipeline_run)

    def run_stage(self, runs: list[JobRun], pipeline_run: PipelineRun) -> None:
        self.stage.run(runs, pipeline_run.create_stage_context())

    def on_kill(self) -> None:
        """Unwind the stage from Airflow's signal handler, which kills its YARN application."""
        raise SystemExit("the task was told to stop")


class StageSensor(BaseSensorOperator):
    """Pokes `stage` until it is no longer pending, and frees the worker slot between pokes."""

    def __init__(self, *, stage: Stage, job_names: Sequence[str], **kwargs: Any) -> None:
        super().__init__(mode="reschedule", **kwargs)
        self.stage, self.job_names, self.reason = stage, job_names, ""

    def execute(self, context: Context) -> None:
        with translate_task_errors(context):
            self.runs = PipelineRun(context).load_job_runs(self.job_names)
            try:
                super().execute(context)
            except AirflowSensorTimeout:
                cause = f"gave up waiting: {self.reason}"
                record_attempts(self.runs, self.task_id, "refused", cause)
                raise AirflowSensorTimeout(cause) from None

    def poke(self, context: Context) -> bool:
        if pending := self.stage.run(self.runs, PipelineRun(context).create_stage_context()):
            self.reason, self.timeout = pending.reason, pending.timeout_seconds
            self.poke_interval = max(pending.retry_seconds, MIN_POKE_INTERVAL_SECONDS)
        return not pending


class YarnApplicationLink(BaseOperatorLink):
    """Airflow shows the XCom under `xcom_key`, which the task pushes once it has the URL."""

    name = "YARN application"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        return str(operator.application_url)


class ComputeOperator(StageOperator):
    """Runs a stage that may start YARN applications, and links to the latest one."""

    operator_extra_links = (YarnApplicationLink(),)
    application_url = ""

    def run_stage(self, runs: list[JobRun], pipeline_run: PipelineRun) -> None:
        def set_link(_application_id: str, url: str) -> None:
            self.application_url = url
            pipeline_run.context["ti"].xcom_push(key=YarnApplicationLink().xcom_key, value=url)

        self.stage.run(runs, pipeline_run.create_stage_context(on_application=set_link))


class PublishOperator(StageOperator):
    """Publishes one job's output, and reports it as an asset event, as metrics and as lineage."""

    version: PublishedVersion | None = None

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.outlets = [output_asset(name, self.dag_id) for name in self.job_names]

    def run_stage(self, runs: list[JobRun], pipeline_run: PipelineRun) -> None:
        (run,), (asset,), self.version = runs, self.outlets, None
        super().run_stage(runs, pipeline_run)
        cause = "rebuild" if run.is_rebuild else "run"
        extra = describe_live_output(run.storage, run.job_name, run.day, cause)
        pipeline_run.context["outlet_events"][asset].extra = extra
        self.version = PublishedVersion.find(run)
        if self.version:
            self.version.emit_metrics(self.dag_id)

    def get_openlineage_facets_on_complete(self, _task_instance: Any) -> Any:
        """The OpenLineage provider calls this, if it is installed and configured."""
        return self.version and self.version.build_lineage()


class CleanUp(BaseOperator):
    """Applies retention, and returns for each stale day the run that `rebuild_stale` triggers."""

    def execute(self, context: Context) -> list[dict[str, Any]]:
        with translate_task_errors(context):
            run = PipelineRun(context)
            clean_up(run.load_job_runs(run.settings.jobs))
            # `incommon run` has no scheduler, so it starts the rebuilds itself.
            if run.is_rebuild or run.is_from_command:
                return []
            stale_days = find_stale_days(run.root, run.settings.enabled_jobs)
        conf = run_settings.select_rebuild_options(run.options) | {"stale": True}
        return [
            {
                "trigger_run_id": f"stale__{day}__{datetime.now(UTC):%Y%m%dT%H%M%S.%f}",
                "conf": conf | {"date": day.isoformat()},
            }
            for day in stale_days
        ]
