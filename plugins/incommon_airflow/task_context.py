"""Converts a task's Airflow context to the arguments of a stage, and errors in reverse."""

import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from functools import cached_property
from typing import Any

from airflow.sdk import Context
from airflow.sdk.exceptions import AirflowException, AirflowFailException, AirflowSkipException

from incommon.catalog.job_run import JobRun
from incommon.config.options import parse_boolean
from incommon.config.settings import Settings
from incommon.config_loader import config_file
from incommon.errors import IncommonError, Refusal, translate_memory_errors
from incommon.pipeline.rebuilds import Rebuild, apply_rebuild
from incommon.pipeline.stages import StageContext
from incommon.storage.contract import Storage
from incommon.stored_jobs import add_stored_jobs
from incommon_airflow.params import select_setting_params
from incommon_airflow.pipelines import Pipeline, connect_inbox, get_options_file

RESOLVE_DATE = "resolve_date"
REBUILDS_KEY = "rebuilds"  # of that task's XCom with the result of `plan_rebuilds`


@contextmanager
def translate_task_errors(context: Context) -> Iterator[None]:
    """Fail the task without a retry on Refusal or PermissionError. Airflow retries the rest."""
    try:
        with translate_memory_errors():
            yield
    except (IncommonError, PermissionError) as error:
        # Airflow 3.2 omits it for the callbacks of an in-process task.
        context["exception"] = error
        is_final = isinstance(error, Refusal | PermissionError)
        raise (AirflowFailException if is_final else AirflowException)(str(error)) from None


def log_failure_cause(context: Context) -> None:
    """Log the error's message after Airflow's traceback, so that it ends the task's log."""
    if error := context.get("exception"):
        task_log = logging.getLogger("airflow.task")
        task_log.info("::endgroup::")  # Callbacks run in a log group that the UI collapses.
        task_log.error("%s", error)


class PipelineRun:
    """One task's view of a run of a pipeline's DAG."""

    def __init__(self, context: Context) -> None:
        self.context, self.dag, self.dag_run = context, context["dag"], context["dag_run"]
        self.pipeline = Pipeline.from_dag(self.dag.dag_id, self.dag.default_args)
        self.params = {**context["params"], **(self.dag_run.conf or {})}
        self.is_backfill = bool(self.dag_run.run_type == "backfill")
        self.clear_count = self.dag_run.clear_number or 0
        # `incommon run` passes options in a file, so that triggering a run cannot choose `root`.
        self._options_file = get_options_file(config_file(), context["run_id"])
        self.is_from_command = self.pipeline == Pipeline() and self._options_file.exists()

    @property
    def is_rebuild(self) -> bool:
        try:
            return parse_boolean(self.params.get("stale") or False)
        except ValueError as error:
            raise Refusal(f"stale cannot be {self.params['stale']!r}: {error}") from None

    @cached_property
    def configured_settings(self) -> Settings:
        return self.pipeline.load_settings()

    @cached_property
    def options(self) -> dict[str, Any]:
        """The settings among the options of `incommon run`, overridden by the run's params."""
        options = json.loads(self._options_file.read_text()) if self.is_from_command else {}
        options.pop("stale", None)
        params = select_setting_params(self.configured_settings, self.params, self.dag.params)
        return {**options, **params}

    @cached_property
    def settings(self) -> Settings:
        if not self.options:
            return self.configured_settings
        return self.pipeline.load_settings(self.options)

    @cached_property
    def root(self) -> Storage:
        return self.pipeline.claim_root(self.settings, self.is_from_command)

    def create_stage_context(self, **overrides: Any) -> StageContext:
        overrides |= {"clear_count": self.clear_count, "is_backfill": self.is_backfill}
        return StageContext(connect_inbox, self.context["ti"].task_id, **overrides)

    def load_job_runs(self, job_names: Sequence[str]) -> list[JobRun]:
        """Return the runs of the enabled jobs among `job_names`. Skip the task if there is none."""
        if not (enabled_names := [name for name in job_names if name in self.settings.jobs]):
            raise AirflowSkipException(f"the setting jobs does not name {' or '.join(job_names)}")
        pull_xcom = self.context["ti"].xcom_pull
        if not (day := pull_xcom(task_ids=RESOLVE_DATE)):
            raise Refusal(f"this run has no day: clear {RESOLVE_DATE}")
        rebuilds = None
        if self.is_rebuild:
            rebuilds = pull_xcom(task_ids=RESOLVE_DATE, key=REBUILDS_KEY) or {}
        if runs := self.create_job_runs(enabled_names, date.fromisoformat(day), rebuilds):
            return runs
        raise AirflowSkipException(f"{day} has no stale output of {' or '.join(enabled_names)}")

    def create_job_runs(
        self, job_names: Sequence[str], day: date, rebuilds: dict[str, Rebuild] | None
    ) -> list[JobRun]:
        """Given `rebuilds`, only the jobs in it run, each with its recorded settings."""
        settings, run_id = add_stored_jobs(self.settings, self.root), self.context["run_id"]
        configured = self.configured_settings if self.options else None
        runs = {
            name: JobRun(settings, self.root, name, day, run_id, configured) for name in job_names
        }
        if rebuilds is None:
            return list(runs.values())
        return [
            apply_rebuild(run, rebuilds[name]) for name, run in runs.items() if name in rebuilds
        ]
