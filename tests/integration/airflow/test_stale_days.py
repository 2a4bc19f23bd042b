"""Rebuilds, `status`, asset events and erasure, through the command and a real Airflow."""

import json

import pytest

from tests.support.fixtures.airflow import Project, wait_until
from tests.support.pipeline import find_files_containing

PICTURES = "picture_relations"


def get_states(project):
    rows = json.loads(project.run_command("status", "--json").stdout)
    assert {row["job"] for row in rows} == {PICTURES}
    return {row["day"][-2:]: row["state"] for row in rows if row["day"] < "2016"}


def get_event_causes(project):
    return [
        json.loads(extra)["cause"]
        for (extra,) in project.query_database("select extra from asset_event")
    ]


def test_the_commands_rebuild_roll_back_and_erase(tmp_path):
    project = Project(tmp_path).configure(window_days=2, jobs=[PICTURES])
    project.write_logs("20150801", pictures="first a b\n")
    project.write_logs("20150802", pictures="secret-7 a b\n")
    project.run_command("run", "20150801", "--to", "20150802")

    project.write_logs("20150801", pictures="corrected a b\n")
    assert "Rebuilding the stale 2015-08-02" in project.run_command("run", "20150801").stderr
    assert project.read_rows(PICTURES, "20150802") == ["a\tb\tcorrected,secret-7"]
    assert project.get_run_states("2015-08-02") == ["success", "success"]

    assert "Stale: 2015-08-02" in project.run_command("rollback", "20150801").stderr
    assert get_states(project) == {"01": "published", "02": "stale"}
    assert (
        "does not apply"
        in project.run_command("run", "--stale", "--min-common", 2, status=1).stderr
    )
    project.run_command("run", "--stale")
    assert project.read_rows(PICTURES, "20150802") == ["a\tb\tfirst,secret-7"]
    assert get_states(project) == {"01": "published", "02": "published"}

    project.write_logs("20150803", pictures="p a b\nsecret-7 \0\n")
    project.run_command("run", "20150803", status=1)
    assert get_states(project)["03"] == "refused"
    [task_log] = project.home.log_directory.glob("*/*2015-08-03*/*relations.stage/*.log")
    events = [json.loads(line) for line in task_log.read_text().splitlines()]
    last_event = [event for event in events if event["level"] == "error"][-1]
    assert "secret-7" in last_event["event"] and "exception" not in last_event
    assert find_files_containing(project.home.directory, "secret-7")

    project.run_command("erase", "secret-7", "--yes")
    assert project.read_rows(PICTURES, "20150802") == ["a\tb\tfirst"]
    assert {path.parent for path in find_files_containing(tmp_path, "secret-7")} == {project.inbox}
    assert [json.loads(line) for line in task_log.read_text().splitlines()]
    assert get_event_causes(project)[2:] == ["run", "rebuild", "rollback", "rebuild", "erase"]


@pytest.mark.long
def test_under_a_scheduler_a_correction_triggers_a_run_for_each_stale_day(tmp_path):
    project = Project(tmp_path).configure(window_days=3, jobs=[PICTURES])
    for day in ("20150801", "20150802", "20150803"):
        project.write_logs(day, pictures=f"p{day[-1]} a b\nq{day[-1]} a b\n")
    project.run_command("run", "20150801", "--to", "20150803", "--min-common", 3)
    project.write_logs("20150801", pictures="new-owner a b\n")

    with project.start_airflow() as airflow:
        assert airflow.wait_for_run(airflow.trigger_run({"date": "20150801"})) == "success"
        run_ids = sorted(r["dag_run_id"] for r in airflow.list_runs() if r["conf"].get("stale"))
        assert [run_id[:17] for run_id in run_ids] == ["stale__2015-08-02", "stale__2015-08-03"]
        assert list(map(airflow.wait_for_run, run_ids)) == ["success", "success"]
        assert project.read_rows(PICTURES, "20150802") == ["a\tb\tnew-owner,p2,q2"]
        run = airflow.call_api("GET", f"dags/{airflow.dag_id}/dagRuns/{run_ids[0]}")
        assert run["note"].endswith(f"rebuilding {PICTURES}, not as configured: min_common = 3")
        assert get_states(project) == dict.fromkeys(("01", "02", "03"), "published")

        note = {"note": "asked for by new-owner"}
        airflow.call_api("PATCH", f"dags/{airflow.dag_id}/dagRuns/{run_ids[0]}", note)
        assert "dag_run_note" in project.run_command("erase", "new-owner", "--yes").stdout
        wait_until(lambda: "erase" in get_event_causes(project), "the erasure's asset event")
        assert {path.parent for path in find_files_containing(tmp_path, "new-owner")} == {
            project.inbox
        }
