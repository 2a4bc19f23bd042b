"""Calls the configured Airflow notifier when a task fails or a run is late."""

import asyncio
import json
from datetime import timedelta
from importlib import import_module
from typing import Any

from airflow.sdk import (
    AsyncCallback,
    Context,
    DeadlineAlert,
    DeadlineReference,
    SyncCallback,
    conf,
)

from incommon.config.settings import Settings
from incommon.errors import Refusal
from incommon_airflow.pipelines import Pipeline

LOCAL_EXECUTOR = "LocalExecutor"


def notify_of_failure(pipeline: Pipeline, context: Context) -> None:
    """Airflow calls this when a task has failed and will not be retried."""
    task = context["ti"]
    cause = context.get("exception") or "its process was killed"
    problem = f"{task.dag_id}: {task.task_id} failed in run {task.run_id}: {cause}"
    _send_notification(pipeline, dict(context), problem)


def notify_of_lateness(context: dict[str, Any], **default_args: str) -> None:
    """Only scheduled runs can be late: a backfill or a manual run has no deadline."""
    run = context["dag_run"]
    if run["run_type"] == "scheduled":
        problem = f"{run['dag_id']}: run {run['dag_run_id']} is late: its state is {run['state']}"
        _send_notification(Pipeline.from_dag(run["dag_id"], default_args), context, problem)


async def notify_of_lateness_in_triggerer(context: dict[str, Any], **default_args: str) -> None:
    await asyncio.to_thread(notify_of_lateness, context, **default_args)


def create_deadline_alert(pipeline: Pipeline, settings: Settings) -> DeadlineAlert | None:
    """Return the alert for a late run, if a notifier is configured.

    A callback stops the scheduler if its executor cannot run callbacks, as with Kubernetes. So only
    the local executor gets it, by name. With any other, the triggerer runs it.
    """
    if not settings.notifier:
        return None
    # An invalid notifier must fail now, as an import error, and not when a run fails.
    _create_notifier(settings)
    callback: SyncCallback | AsyncCallback
    if conf.get("core", "executor") == LOCAL_EXECUTOR:
        callback = SyncCallback(notify_of_lateness, pipeline.default_args, LOCAL_EXECUTOR)
    else:
        callback = AsyncCallback(notify_of_lateness_in_triggerer, pipeline.default_args)
    return DeadlineAlert(
        reference=DeadlineReference.DAGRUN_QUEUED_AT,
        interval=timedelta(seconds=settings.late_after),
        callback=callback,
    )


def _send_notification(pipeline: Pipeline, context: dict[str, Any], problem: str) -> None:
    settings = pipeline.load_settings()
    if settings.notifier:
        _create_notifier(settings)(context | {"problem": problem})


def _create_notifier(settings: Settings) -> Any:
    module, _, name = str(settings.notifier).rpartition(".")
    try:
        notifier_type = getattr(import_module(module), name)
        return notifier_type(**json.loads(settings.notifier_arguments or "{}"))
    except (ImportError, AttributeError, TypeError) as error:
        raise Refusal(f"cannot create the notifier {settings.notifier}: {error}") from None
