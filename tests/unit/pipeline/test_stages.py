"""A day's stages, run in the DAG's order without Airflow."""

from dataclasses import replace

import pytest

from incommon.catalog.attempts import Attempt
from incommon.config_loader import make_settings
from incommon.errors import Refusal
from incommon.pipeline.stages import INPUT_STAGES, StageContext, describe_run, list_job_stages
from incommon.records import read_record
from incommon.stored_jobs import add_stored_jobs
from tests.support.pipeline import PICTURES, USERS, run_day


def get_stage(run, name):
    return next(stage for stage in list_job_stages(run.job) if stage.name == name)


def load_attempt(pipeline):
    (file,) = pipeline.root.list(f"{USERS}/attempts")
    return read_record(Attempt, pipeline.root, file.path)


def test_a_day_logs_each_stages_summary_and_leaves_no_attempt(pipeline, caplog):
    pipeline.write_logs(1, text="ann a b c\nbob a b c d\n")
    with caplog.at_level("INFO", "incommon.report"):
        pipeline.run(1, window_days=1)

    summaries = [record.message for record in caplog.records if record.name == "incommon.report"]
    assert summaries[:3] == [
        f"{pipeline.get_path(1)}, 22 bytes",
        "2 lines, 2 owners, 4 items, 7 links, 0 bad lines",
        "2 owners prepared",
    ]
    assert summaries[-2:] == ["1 rows are live for 2015-08-01", "work directories removed"]
    assert not pipeline.root.list(f"{USERS}/attempts")


def test_the_input_sensor_records_waiting_and_then_lateness(pipeline):
    sensor, context = INPUT_STAGES[0], StageContext(lambda _: pipeline.inbox)
    pipeline.write_logs(2)

    pending = sensor.run([pipeline.create_run(2, quiet_period=3600)], context)
    attempt = load_attempt(pipeline)
    assert (attempt.task, attempt.state, attempt.cause) == (sensor.name, "waiting", pending.reason)

    pipeline.get_path(2).unlink()
    with pytest.raises(Refusal, match="t_app_20150802"):
        sensor.run([replace(pipeline.create_run(2), run_id=attempt.run_id)], context)
    assert load_attempt(pipeline).state == "late"


@pytest.mark.parametrize("stage", INPUT_STAGES, ids=lambda stage: stage.name)
def test_an_attempt_has_the_qualified_task_id_that_the_page_links_to(pipeline, stage):
    task_id = f"{USERS}.{stage.name}"
    with pytest.raises(Refusal, match="t_app_20150801"):
        stage.run([pipeline.create_run(1)], StageContext(lambda _: pipeline.inbox, task_id))
    assert load_attempt(pipeline).task == task_id


def test_the_output_sensor_waits_for_the_success_file(pipeline):
    pipeline.write_logs(1)
    run = pipeline.stage_input(pipeline.create_run(1))
    pending = get_stage(run, "wait_for_output").run([run], StageContext(lambda _: pipeline.inbox))
    assert pending.reason.endswith("_SUCCESS")


def test_the_checks_of_a_run_without_files_do_not_connect_to_the_inbox(pipeline):
    def refuse_connection(_settings):
        raise ConnectionRefusedError

    pipeline.write_logs(1)
    run = pipeline.compute_output(pipeline.create_run(1))
    with pytest.raises(ConnectionRefusedError):
        get_stage(run, "checks").run([run], StageContext(refuse_connection))

    pipeline.run(1)
    pipeline.get_path(1).unlink()  # The next run reads the snapshot.
    run = pipeline.compute_output(pipeline.create_run(1))
    get_stage(run, "checks").run([run], StageContext(refuse_connection))
    assert run.load_staged_manifest().checks


def test_a_run_names_the_jobs_that_published_the_day_before_and_are_now_off(pipeline):
    pipeline.write_logs(1)
    tables = {"job": {"copies": {"algorithm": "similar", "input": "app"}}}
    settings = make_settings(root=pipeline.settings.root, quiet_period=0, **tables)
    first_run = replace(pipeline.create_run(1), settings=settings, configured_settings=None)
    run_day([first_run, replace(first_run, job_name="copies")], pipeline.inbox)

    def describe_day(day, *jobs):
        settings = add_stored_jobs(make_settings(jobs=jobs), pipeline.root)
        run = replace(pipeline.create_run(day), settings=settings, configured_settings=None)
        return describe_run([run])

    assert describe_day(2, USERS) == ["published the day before but now off: copies"]
    assert describe_day(2, PICTURES) == [
        f"published the day before but now off: {USERS} and copies"
    ]
    assert describe_day(3, PICTURES) == []
