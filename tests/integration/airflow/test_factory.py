"""The DAGs that the factory builds, and their timetable, without a scheduler."""

import itertools

import pendulum
import pytest
from airflow.timetables.base import TimeRestriction
from airflow.timetables.interval import CronDataIntervalTimetable

from incommon.errors import Refusal
from incommon.jobs import Job
from incommon_airflow.factory import make_dag
from incommon_airflow.timetable import WholeDays
from tests.support.configuration import get_job
from tests.support.fixtures.airflow import Project

ZONE = "America/New_York"
FINAL_STAGES = ["wait_for_output", "checks", "backup_and_publish"]


@pytest.fixture
def build_dag(tmp_path):
    return lambda dag_id, **settings: make_dag(
        dag_id, config=Project(tmp_path / dag_id).configure(**settings).home.config
    )


def get_edges(dag):
    return {
        (task.task_id, downstream_id)
        for task in dag.tasks
        for downstream_id in task.downstream_task_ids
    }


def get_asset_names(dag):
    return {asset.name for task in dag.tasks for asset in task.outlets}


def test_the_default_dag_keeps_its_ids_and_shape(build_dag):
    dag = build_dag("incommon_daily", jobs=["similar_users"])
    steps = {
        "similar_users": ["minhash_step1", "minhash_step2"],
        "picture_relations": ["picture_relations"],
    }
    expected = set()
    for job, step_names in steps.items():
        tasks = [f"{job}.{task}" for task in ["wait_for_log", "stage", *step_names, *FINAL_STAGES]]
        expected |= set(itertools.pairwise(["resolve_date", *tasks, "clean_up", "rebuild_stale"]))
    assert get_edges(dag) == expected
    assert get_asset_names(dag) == {"incommon_similar_users", "incommon_picture_relations"}


def test_jobs_on_one_input_share_its_sensor_and_staging(build_dag):
    dag = build_dag("all", jobs=list(Job))
    stages = {"app": "similar_users.stage", "pic": "picture_relations.stage"}
    assert {task for task in dag.task_ids if task.endswith(".stage")} == set(stages.values())
    assert sum(task.endswith(".wait_for_log") for task in dag.task_ids) == 2
    for job in map(get_job, Job):
        staging_task = dag.get_task(stages[job.input.name])
        assert f"{job}.{job.step_names[0]}" in staging_task.downstream_task_ids
        assert job.name in staging_task.job_names
        assert {f"{job}_{name}" for name in job.options.get_field_names()} < set(dag.params)
    assert "accept_drop" in dag.params and not {"root", "inbox", "take_over"} & set(dag.params)


def test_each_pipeline_has_its_own_settings_and_assets(build_dag):
    east, west = (
        build_dag("east", timezone="Asia/Tokyo", retries=1),
        build_dag("incommon", retries=5),
    )
    assert [dag.get_task("clean_up").retries for dag in (east, west)] == [1, 5]
    assert (east.timetable.zone, west.timetable.zone) == ("Asia/Tokyo", "UTC")
    assert get_asset_names(east) == {"east.similar_users", "east.picture_relations"}
    assert not get_asset_names(west) & get_asset_names(build_dag("incommon_daily"))


def test_a_relative_or_missing_settings_file_is_refused(tmp_path):
    with pytest.raises(Refusal, match="absolute"):
        make_dag("east", config="east.toml")
    with pytest.raises(Refusal, match=r"east\.toml"):
        make_dag("east", config=tmp_path / "east.toml")


def generate_runs(timetable, restriction):
    last = None
    while run := timetable.next_dagrun_info(
        last_automated_data_interval=last, restriction=restriction
    ):
        yield run
        last = run.data_interval


def test_the_timetable_continues_a_cron_timetable_without_a_gap_or_a_duplicate_id():
    cron_timetable, timetable = CronDataIntervalTimetable("0 0 * * *", ZONE), WholeDays(ZONE)
    first, last = (pendulum.datetime(2015, 3, day, tz=ZONE) for day in (7, 9))
    backfill = TimeRestriction(first, last, catchup=True)
    cron_runs, runs = (
        list(generate_runs(cron_timetable, backfill)),
        list(generate_runs(timetable, backfill)),
    )
    assert [run.data_interval for run in runs] == [run.data_interval for run in cron_runs]
    assert [run.run_after.isoformat() for run in runs] == [
        "2015-03-07T23:59:59-05:00",
        "2015-03-08T23:59:59-04:00",
        "2015-03-09T23:59:59-04:00",
    ]

    schedule = TimeRestriction(first, None, catchup=False)
    next_runs = [
        list(itertools.islice(generate_runs(candidate, schedule), 3))
        for candidate in (cron_timetable, timetable)
    ]
    assert next_runs[0] == next_runs[1] and len(next_runs[0]) == 3


def test_local_settings_of_the_first_release_are_migrated_and_keep_the_users_lines(tmp_path):
    home = Project(tmp_path).home
    home.create()
    file = home.directory / "config" / "airflow_local_settings.py"
    file.write_text("import incommon_airflow.sqlite_savepoints\nMINE = 1\n")
    home.create()
    exec(file.read_text(), names := {})
    assert names["MINE"] == 1
