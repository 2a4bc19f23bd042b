"""Builds the daily DAG of a pipeline, from its settings and the order of the stages."""

from collections.abc import Callable
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

import pendulum
from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.sdk import DAG, BaseOperator, TaskGroup, TriggerRule, chain

from incommon.catalog.days import FIRST_DAY, get_day_start
from incommon.config.settings import InputConfig, JobConfig
from incommon.errors import Refusal
from incommon.pipeline.stages import INPUT_STAGES, Stage, list_job_stages
from incommon_airflow import operators
from incommon_airflow.notifiers import create_deadline_alert, notify_of_failure
from incommon_airflow.params import build_dag_params
from incommon_airflow.pipelines import TAG, Pipeline, list_dag_jobs
from incommon_airflow.task_context import RESOLVE_DATE, log_failure_cause
from incommon_airflow.timetable import WholeDays

OPERATOR_TYPES: dict[str, Callable[..., BaseOperator]] = {
    "sensor": operators.StageSensor,
    "compute": operators.ComputeOperator,
    "check": operators.StageOperator,
    "publish": operators.PublishOperator,
}


def make_dag(dag_id: str, config: str | Path | None = None, *, doc_md: str | None = None) -> DAG:
    """Build a pipeline's daily DAG. Assign the result to a global variable of a DAG file.

    Args:
        dag_id: The DAG's id, which also names its assets.
        config: The absolute path of the pipeline's settings file, which every Airflow component
            must be able to read. By default, the settings are those of the `incommon` command.
        doc_md: The Markdown text that Airflow's UI shows for the DAG.

    Example:
        dag = make_dag("incommon_europe", config=Path(__file__).with_name("europe.toml"))
    """
    if config is not None and not Path(config).is_absolute():
        raise Refusal(
            f"config must be an absolute path, such as Path(__file__).parent / {str(config)!r}"
        )
    pipeline = Pipeline(dag_id, None if config is None else Path(config))
    settings = pipeline.load_settings()
    jobs = list_dag_jobs(settings)
    with DAG(
        dag_id,
        description=f"{', '.join(job.title for job in jobs).capitalize()}, once a day",
        doc_md=doc_md,
        schedule=WholeDays(settings.timezone),
        start_date=pendulum.instance(get_day_start(FIRST_DAY, settings.timezone)),
        catchup=False,
        params=build_dag_params(settings, jobs),
        deadline=create_deadline_alert(pipeline, settings),
        default_args={
            **pipeline.default_args,
            "owner": "incommon",
            "retries": settings.retries,
            "retry_delay": timedelta(seconds=settings.retry_delay),
            "retry_exponential_backoff": 2,
            "max_retry_delay": timedelta(hours=1),
            "on_retry_callback": log_failure_cause,
            "on_failure_callback": [partial(notify_of_failure, pipeline), log_failure_cause],
        },
        tags={TAG},
    ) as dag:
        _add_tasks(dag_id, jobs)
    for task in dag.tasks:
        # A task inherits the DAG's params anyway. Serializing these copies takes over 0.5 s.
        for name in list(task.params):
            del task.params[name]
    return dag


def _add_tasks(dag_id: str, jobs: list[JobConfig]) -> None:
    """Add a group for each job. That of an input's first job also has the input's stages."""
    start = operators.ResolveDate(task_id=RESOLVE_DATE)
    # A disabled job is skipped. A failed one keeps its files, and fails the run.
    trigger_rule = TriggerRule.NONE_FAILED_MIN_ONE_SUCCESS
    end = operators.CleanUp(task_id="clean_up", trigger_rule=trigger_rule)
    TriggerDagRunOperator.partial(
        task_id="rebuild_stale", trigger_dag_id=dag_id, logical_date=None
    ).expand_kwargs(end.output)
    staging_tasks: dict[InputConfig, BaseOperator] = {}
    for job in jobs:
        with TaskGroup(job.name, tooltip=f"From the input {job.input}"):
            if job.input not in staging_tasks:
                job_names = [other.name for other in jobs if other.input == job.input]
                tasks = [
                    _create_task(stage, job_names, task_display_name=f"{stage.name} ({job.input})")
                    for stage in INPUT_STAGES
                ]
                chain(start, *tasks)
                staging_tasks[job.input] = tasks[-1]
            tasks = [_create_task(stage, [job.name]) for stage in list_job_stages(job)]
            chain(staging_tasks[job.input], *tasks, end)


def _create_task(stage: Stage, job_names: list[str], **kwargs: Any) -> BaseOperator:
    return OPERATOR_TYPES[stage.kind](
        task_id=stage.name, stage=stage, job_names=job_names, **kwargs
    )
