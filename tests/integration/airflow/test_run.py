"""`incommon run` and `incommon rollback`, on a local directory."""

import gzip
import json
import os
import shutil
import signal
import subprocess
from dataclasses import replace
from datetime import date

import psutil
import pytest
from packaging.version import Version

from incommon.config_loader import make_settings
from incommon_airflow.embedded.home import get_airflow_version
from tests.support.fixtures.airflow import (
    TIMEOUT_SECONDS,
    Project,
    filter_running,
    kill_process_tree,
    read_until,
)
from tests.support.pipeline import Pipeline, run_day

USERS, PICTURES = "similar_users", "picture_relations"


@pytest.mark.long
def test_a_real_table_gives_its_published_answer(project, real_files):
    shutil.copy(real_files / "amazon_video.csv", project.inbox / "t_app_20000101.log")
    options = "--jobs similar_users --app-columns productID,userID --method exact --threshold 0.5"
    project = Project(project.directory)
    # In the same root, the other tests' days would fail the input volume check.
    project.root = project.directory / "large"
    project.run_command("run", "2000-01-01", "--root", "large", *options.split())

    answer_lines = (real_files / "amazon_video_pairs_0.5.csv").read_text().splitlines()
    expected = {frozenset(line.split(",")[:2]) for line in answer_lines if line[0].isdigit()}
    rows = [row.split("\t") for row in project.read_rows(USERS, "20000101")]
    assert len(rows) == 51_111
    assert {frozenset(row[1:]) for row in rows} == expected
    assert not (project.root / PICTURES / "meta" / "20000101").exists()


def test_a_range_reports_each_day_and_a_failed_job_does_not_block_the_other(project):
    project.write_logs("20150801", apps="")
    project.write_logs("20150802")
    compressed = gzip.compress((project.inbox / "t_pic_20150802.log").read_bytes())
    (project.inbox / "t_pic_20150802.log").unlink()
    (project.inbox / "t_pic_20150802.log.gz").write_bytes(compressed)
    (project.inbox / "t_pic_20150802.log.gz.md5").write_text("0123abcd not a picture\n")
    project.write_logs("20150803")
    (project.inbox / "t_pic_20150803.log").unlink()

    report = project.run_command("run", "20150801", "--to", "20150803", status=1).stderr

    assert "2015-08-01: FAILED\n2015-08-02: published\n2015-08-03: FAILED\n" in report
    assert f"there is no {project.inbox}/t_pic_20150803.log" in report
    assert "retried" not in report and "Traceback" not in report
    assert project.read_rows(PICTURES, "20150801") == ["q\tr\tp20150801"]
    assert project.read_rows(PICTURES, "20150802") == ["q\tr\tp20150802"]
    assert project.read_rows(USERS, "20150803") == ["0.250000\tann20150803\tbob20150803"]
    assert not (project.root / USERS / "meta" / "20150801").exists()
    assert project.get_run_states("2015-08-01") == ["failed"]
    assert not list(project.root.glob("*/work/20150802*"))

    runs = "select start_date, end_date from dag_run where run_id like 'run__2015-08-0%' order by 1"
    first, second, third = project.query_database(runs)
    assert third[0] >= min(first[1], second[1]), "three days ran at once"
    extras = [
        json.loads(extra) for (extra,) in project.query_database("select extra from asset_event")
    ]
    url = str(project.root / USERS / "meta" / "20150802")
    assert {"day": "2015-08-02", "url": url, "rows": 1, "cause": "run"} in extras


def test_options_reach_the_tasks_and_rollback_undoes_a_run(project):
    project.write_logs("20150901")
    other_project = Project(project.directory)
    other_project.root = project.directory / "other"
    project.run_command("run", "20150901", "--root", "other")
    refusal = project.run_command("rollback", "20150901", "--root", "other", status=1).stderr
    assert "nothing to roll back" in refusal

    project.run_command("run", "20150901", "--root", "other", "--threshold", "0.8", "--jobs", USERS)
    assert other_project.read_rows(USERS, "20150901") == []
    project.run_command("rollback", "2015-09-01", "--root", "other")
    assert other_project.read_rows(USERS, "20150901") == ["0.250000\tann20150901\tbob20150901"]
    assert other_project.read_rows(USERS, "20150901-old") == []
    assert other_project.read_rows(PICTURES, "20150901") == ["q\tr\tp20150901"]
    assert not list(project.root.glob("*/meta/20150901"))


@pytest.mark.long
def test_a_job_that_is_off_by_default_runs_on_the_staging_of_one_that_is_skipped(project):
    project.write_logs("20150915")
    pipeline = Pipeline(project.directory, make_settings(root=str(project.root)), PICTURES)
    project.write_logs("20150914")
    run = replace(pipeline.create_run(1, window_days=1), day=date(2015, 9, 14))
    run_day([run], pipeline.inbox)
    report = project.run_command("run", "20150915", "--jobs", "nearest_users").stderr
    remark = f"published the day before but now off: {PICTURES}"
    assert f"2015-09-15 in UTC, {remark}\n" in report
    if Version(get_airflow_version()) >= Version("3.4"):
        notes = project.query_database("select content from dag_run_note")
        assert (f"Day 2015-09-15, {remark}",) in notes
    pairs = [row.split("\t")[:2] for row in project.read_rows("nearest_users", "20150915")]
    assert pairs == [["ann20150915", "bob20150915"], ["bob20150915", "ann20150915"]]
    tasks = "select task_id, state from task_instance where run_id like 'run__2015-09-15%'"
    states = dict(project.query_database(tasks))
    assert states[f"{USERS}.stage"] == "success"
    assert states[f"{USERS}.minhash_step1"] == states[f"{PICTURES}.wait_for_log"] == "skipped"
    assert not (project.root / USERS / "meta" / "20150915").exists()


def test_the_sensor_waits_for_a_growing_log_and_ctrl_c_ends_the_run(project):
    project.write_logs("20151001")
    process = project.start_command(
        "run", "20151001", "--quiet-period", "1h", stderr=subprocess.PIPE
    )
    read_until(process, "t_pic_20151001.log")
    descendants = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal.SIGINT)

    assert process.wait(TIMEOUT_SECONDS) == 130
    assert not [child for child in descendants if child.is_running()]
    assert project.get_run_states("2015-10-01") == ["failed"]
    count_query = (
        "select count(*) from task_reschedule join task_instance on ti_id = task_instance.id "
        "where run_id like 'run__2015-10-01%'"
    )
    assert project.query_database(count_query)[0][0] <= 2, (
        "the sensors poked again before they were due"
    )


def test_jobs_run_concurrently_and_a_killed_worker_fails_the_run(project):
    project.write_logs("20151015")
    os.mkfifo(fifo := project.directory / "fifo")  # Staging the app log blocks on it.
    options = ["--similar-users-ignore-items", fifo, "--root", "concurrent"]
    process = project.start_command("run", "20151015", *options, stderr=subprocess.PIPE)
    read_until(process, "rows are live")
    (runner,) = psutil.Process(process.pid).children()
    (day_process,) = runner.children()
    workers = day_process.children()
    assert len(workers) == 2

    workers[0].kill()

    report = process.communicate(timeout=TIMEOUT_SECONDS)[1]
    assert process.returncode == 1 and "2015-10-15: FAILED: killed by signal 9" in report
    assert not filter_running(workers)
    assert project.get_run_states("2015-10-15") == ["failed"]
    assert [path.parts[-3] for path in project.directory.glob("concurrent/*/meta/*")] == [PICTURES]


def test_a_transient_error_is_retried(project):
    project.write_logs("20151101")
    blocking_file = project.directory / "blocked"
    blocking_file.write_text("a file where the root should be")
    options = ["--root", "blocked/root", "--jobs", PICTURES, "--retries", "10"]
    process = project.start_command("run", "20151101", *options, stderr=subprocess.PIPE)
    read_until(process, "will be retried")
    blocking_file.unlink()
    assert "2015-11-01: published" in process.communicate(timeout=TIMEOUT_SECONDS)[1]


@pytest.mark.long
@pytest.mark.parametrize("last_message", [" owners", "checks passed"])
def test_a_killed_run_loses_no_version(project, last_message):
    day = "20151201" if last_message == " owners" else "20151202"
    command = ["run", day, "--jobs", PICTURES]
    project.write_logs(day, pictures="first a b\n")
    project.run_command(*command)
    project.write_logs(day, pictures="second a b\n")
    process = project.start_command(*command, stderr=subprocess.PIPE)
    read_until(process, last_message)
    kill_process_tree(process.pid)
    process.wait()

    stored_parts = {
        part.read_bytes() for part in project.root.glob(f"{PICTURES}/*/{day}*/**/part-*")
    }
    assert b"a\tb\tfirst\n" in stored_parts
    project.run_command(*command)
    assert project.read_rows(PICTURES, day) == ["a\tb\tsecond"]
    assert project.read_rows(PICTURES, f"{day}-old") == ["a\tb\tfirst"]
    assert "running" not in project.get_run_states(f"2015-12-{day[6:]}")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["2015-02-30"], "not a date"),
        (["2999-01-01"], "future"),
        (["20150801", "--to", "29990101"], "future"),
        (["20150802", "--to", "20150801"], "before it starts"),
        (["20150801", "--threshold", "7"], "threshold"),
    ],
)
def test_a_bad_request_fails_before_airflow_starts(tmp_path, arguments, message):
    project = Project(tmp_path)
    assert message in project.run_command("run", *arguments, status=1).stderr
    assert not project.home.directory.exists()


def test_an_unknown_notifier_fails_before_any_task(project):
    report = project.run_command(
        "run", "20150801", "--notifier", "no.such.Notifier", status=1
    ).stderr
    assert "cannot create the notifier no.such.Notifier" in report
    assert "Traceback" not in report
