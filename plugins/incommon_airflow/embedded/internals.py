"""Every use of Airflow's private interfaces. Only the commands' subprocesses import this.

The public way to run a DAG without a scheduler is `dag.test()`, but a running scheduler would
adopt its run, it cannot be stopped or given a run id, its tasks write no log for the UI, and it
does not return a failed task's error.
"""

import asyncio
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any, cast

import httpx
from airflow.dag_processing.bundles.manager import DagBundlesManager
from airflow.dag_processing.dagbag import BundleDagBag, sync_bag_to_db
from airflow.models.dagrun import DagRun
from airflow.sdk import DAG
from airflow.sdk.api.datamodels._generated import TaskInstance
from airflow.sdk.execution_time import supervisor
from airflow.serialization.serialized_objects import DagSerialization
from airflow.utils.session import create_session
from airflow.utils.state import DagRunState, State, TaskInstanceState
from airflow.utils.types import DagRunTriggeredByType, DagRunType
from sqlalchemy import inspect, select

from incommon.errors import Refusal
from incommon_airflow.embedded.processes import FORK_CONTEXT

# A scheduler ignores a run until its `run_after`. There is no other way to exclude a run.
RUN_AFTER_OFFSET = timedelta(days=36_500)
ACTIVE_STATES = (TaskInstanceState.QUEUED, TaskInstanceState.RUNNING, TaskInstanceState.RESTARTING)


def has_tables() -> bool:
    with create_session() as session:
        return bool(inspect(session.get_bind()).has_table(DagRun.__tablename__))


def migrate_database() -> None:
    from airflow.utils.db import upgradedb

    upgradedb()


def register_dag(dag_id: str) -> DAG:
    """Parse the DAG directory and store its DAGs in the database, as the DAG processor does."""
    manager = DagBundlesManager()  # type: ignore[no-untyped-call]
    manager.sync_bundles_to_db()
    bundle = manager.get_bundle("dags-folder")
    bag = BundleDagBag(dag_folder=bundle.path, bundle_path=bundle.path, bundle_name=bundle.name)
    if dag_id not in bag.dags:
        causes = (error.strip().splitlines()[-1] for error in bag.import_errors.values())
        raise Refusal(f"{dag_id} did not load: {'; '.join(causes)}")
    sync_bag_to_db(bag, bundle.name, bundle.version)
    return cast(DAG, bag.dags[dag_id])


def build_task_api() -> None:
    """Initialize the in-process execution API with one request, so that forks share the result."""
    _merge_api_versions()
    # Airflow 3.2 would build it again for every task.
    supervisor.in_process_api_server = cache(supervisor.in_process_api_server)
    transport = httpx.ASGITransport(supervisor.in_process_api_server().app)

    async def send_request() -> None:
        async with httpx.AsyncClient(transport=transport) as client:
            await client.get("http://in-process.invalid/")

    asyncio.run(send_request())


def _merge_api_versions() -> None:
    """Keep only the latest API version, which in-process tasks use, and the mandatory first one.

    Airflow would generate every route for each of about ten versions, which takes seconds.
    """
    from airflow.api_fastapi.execution_api import versions

    latest, *_, first = all_versions = versions.bundle.versions
    changes = [change for version in all_versions for change in version.changes]
    for change in changes:
        change._bound_version_bundle = None
    merged = type(latest)(latest.value, *changes)
    versions.bundle = type(versions.bundle)(versions.bundle.head_version, merged, first)


def register_asset_event(name: str, extra: dict[str, Any]) -> bool:
    """Record an event without the REST API, which may be down. Return whether the asset exists."""
    from airflow.assets.manager import asset_manager
    from airflow.models.asset import AssetModel

    with create_session() as session:
        asset = session.scalar(select(AssetModel).filter_by(name=name).limit(1))
        if not asset:
            return False
        return bool(asset_manager.register_asset_change(asset=asset, extra=extra, session=session))


def list_in_process_runs(dag_id: str, run_id_prefix: str) -> list[str]:
    """Return the ids of the `InProcessDagRun`s that have begun and were not released."""
    conditions = DagRun.run_id.startswith(run_id_prefix), DagRun.run_after > datetime.now(UTC)
    query = select(DagRun.run_id).filter_by(dag_id=dag_id).where(*conditions)
    with create_session() as session:
        return list(session.scalars(query))


class InProcessDagRun:
    """A DAG run that this process's forks execute, and that schedulers ignore until `release`."""

    def __init__(self, dag: DAG, run_id: str) -> None:
        self.dag, self.run_id, self._queue_lock = dag, run_id, FORK_CONTEXT.Lock()
        # Not the database's copy: a DAG processor with other settings may have replaced that.
        self.serialized_dag = DagSerialization.deserialize_dag(DagSerialization.serialize_dag(dag))

    def begin(self, conf: Mapping[str, Any]) -> None:
        now = datetime.now(UTC)
        self.serialized_dag.create_dagrun(
            run_id=self.run_id,
            conf=dict(conf),
            run_after=now + RUN_AFTER_OFFSET,
            start_date=now,
            state=DagRunState.RUNNING,
            run_type=DagRunType.MANUAL,
            triggered_by=DagRunTriggeredByType.CLI,
        )

    def queue_next_task(self, previous: TaskInstance | None) -> tuple[str, TaskInstance | None]:
        """Queue one task that is ready by Airflow's rules. Return the run's state and that task.

        `previous` is the task that the calling worker has just executed.
        """
        with self._queue_lock, create_session(scoped=False) as session:
            run = self._load_run(session)
            if run.state != DagRunState.RUNNING:
                return run.state, None
            run.dag = self.serialized_dag
            # If that attempt is still active, it was cleared while it ran.
            attempt = previous and (previous.task_id, previous.try_number)
            for task in run.get_task_instances(state=ACTIVE_STATES, session=session):
                if (task.task_id, task.try_number) == attempt:
                    task.set_state(TaskInstanceState.FAILED, session=session)
            ready_tasks, _ = run.update_state(session=session, execute_callbacks=False)
            if not ready_tasks:
                return run.state, None
            # Finish one job before the next, so that the first result is published early.
            task_ids = list(self.dag.task_dict)
            task = min(ready_tasks, key=lambda task: task_ids.index(task.task_id))
            run.schedule_tis([task], session=session)
            session.refresh(task)
            task.state, task.queued_dttm = TaskInstanceState.QUEUED, datetime.now(UTC)
            # No mapped task runs here, and Airflow's releases store `map_index` differently.
            names = set(TaskInstance.model_fields) - {"map_index"}
            fields = {name: getattr(task, name) for name in names if hasattr(task, name)}
            return run.state, TaskInstance(map_index=-1, **fields)

    def execute_task(self, task_instance: TaskInstance) -> tuple[str, BaseException | None]:
        """Return the task's new state and its error, if any."""
        task = self.dag.get_task(task_instance.task_id)
        result = supervisor.run_task_in_process(ti=task_instance, task=task)
        return result.state, result.error

    def release(self) -> None:
        """Fail whatever is unfinished, and make this an ordinary run that can be cleared."""
        with create_session(scoped=False) as session:
            run = self._load_run(session)
            if run.state not in State.finished_dr_states:
                for task in run.get_task_instances(session=session):
                    if task.state and task.state not in State.finished:
                        task.set_state(TaskInstanceState.FAILED, session=session)
                run.set_state(DagRunState.FAILED)
            run.run_after = run.start_date or datetime.now(UTC)

    def _load_run(self, session: Any) -> DagRun:
        query = select(DagRun).filter_by(dag_id=self.dag.dag_id, run_id=self.run_id)
        return cast(DagRun, session.scalars(query).one())
